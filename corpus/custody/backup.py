"""Writes a whole corpus to one file, and makes a working corpus from that file and its passphrase.

The file is one plain line that says what it is, and then a tar stream that is encrypted under the passphrase. That
holds the vault's files, the settings, the database as an SQLite file, and a recovery key that opens them.
"""

import getpass
import glob
import io
import json
import secrets
import shutil
import tarfile
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from hashlib import file_digest
from pathlib import Path
from typing import IO, Any, BinaryIO

from cryptography.cobblestone import Cobblestone256Decryptor, Cobblestone256Encryptor
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.kdf.argon2 import Argon2id

from corpus import disk
from corpus.errors import BadInput, Damaged, Stale
from corpus.parallel import Progress, interruptible, no_progress
from corpus.records.derived import read_kept_hashes
from corpus.store import database, log, migrate
from corpus.store.corpus import COPIES, VAULT, Corpus
from corpus.store.creation import require_room
from corpus.store.ids import new_id
from corpus.store.keys import Identity, Keyring
from corpus.store.members import parse_member_name, save_member, sign_roster
from corpus.store.roster import Member, Right, list_members, pin_roster, read_history
from corpus.store.settings import FILE, write_settings
from corpus.store.vault import Vault

SHORTEST_PASSPHRASE = 10

_MAGIC = b"forensic-corpus backup 1 "
_RECOVERY_KEY = "recovery-key"
_LONGEST_LINE = 1000  # bytes, of the header or of the recovery key
_SALT_BYTES = 16
_BLOCK_BYTES = 1 << 18
_MEGABYTE = 1 << 20
_MOST_PASSES = 50  # over a vault that others keep changing


@dataclass(frozen=True)
class Backup:
    """A backup that was made. `damaged` names the vault files that were already missing or altered."""

    id: str
    files: int
    damaged: list[str]


@dataclass(frozen=True)
class BackupHeader:
    """A backup's plain first line. `seq` and `hash` are the log's head when the backup began."""

    id: str
    corpus: str
    time: str
    seq: int
    hash: str
    salt: str

    @property
    def line(self) -> bytes:
        return _MAGIC + json.dumps(asdict(self)).encode() + b"\n"


def require_destination(corpus: Corpus, path: Path) -> None:
    """Refuses a place where no backup should go. Call it before asking for a passphrase."""
    corpus.require(Right.MANAGE)
    if path.exists():
        raise BadInput(f"{path} exists. A backup never overwrites: give a new file name.")
    if not path.parent.is_dir():
        raise BadInput(f"There is no folder {path.parent}.")
    if path.resolve().is_relative_to(corpus.folder.resolve()):
        raise BadInput("A backup inside the corpus would be lost with it. Put it on another disk.")


@interruptible()
def back_up(corpus: Corpus, path: Path, passphrase: str, progress: Progress = no_progress) -> Backup:
    """Writes the corpus as it is at one moment, while others go on working. The file appears whole or not at all."""
    require_destination(corpus, path)
    if len(passphrase) < SHORTEST_PASSPHRASE:
        raise BadInput(
            f"The passphrase alone opens everything, so it needs {SHORTEST_PASSPHRASE} characters or more."
        )
    id = new_id(8)
    with corpus.write(Right.MANAGE) as tx:  # first, so that an erasure can name a backup that was interrupted
        tx.sweep()
        tx.log("backup begun", {"backup": id}, note=str(path.absolute()))
    header = BackupHeader(id, corpus.id, log.now(), tx.head.seq, tx.head.hash, secrets.token_hex(_SALT_BYTES))
    for left in path.parent.glob(f".{glob.escape(path.name)}.partial-*"):  # by a backup that was killed
        left.unlink()
    scratch = corpus.folder / COPIES / f"backup-{id}"
    try:
        disk.make_folder(scratch)
        with disk.whole_file(path) as partial, _write_archive(partial, header, passphrase) as tar:
            intact = _add_vault(corpus, tar, scratch / database.SQLITE_FILE, progress)
            recovery = _grant_recovery(corpus, scratch, id)
            _add_file(tar, _RECOVERY_KEY, io.BytesIO(recovery.text.encode()))
            for name in (FILE, database.SQLITE_FILE):
                tar.add(scratch / name, name)
    finally:
        disk.remove_folder(scratch)
    with corpus.write(Right.MANAGE) as tx:
        tx.log("backup", {"backup": id, "files": len(intact)})
    return Backup(id, len(intact), [file for file in intact if not intact[file]])


def require_restorable(path: Path, folder: Path, me: Identity) -> BackupHeader:
    """Refuses a file or a folder that will not do for a restore. Call it before asking for the passphrase."""
    require_room(folder, me)
    disk.require_vacant(folder)
    database.refuse_network_share(folder)
    return read_header(path)


def restore(
    path: Path, folder: Path, passphrase: str, name: str | None = None, progress: Progress = no_progress
) -> BackupHeader:
    """Makes a corpus on SQLite from a backup, with the restorer as a manager. It appears whole or not at all."""
    me = Identity.load()
    header = require_restorable(path, folder, me)
    with disk.whole_folder(folder) as partial:
        recovery = _unpack(path, partial, passphrase, progress)
        migrate.upgrade_schema(partial, recovery)
        with Corpus.open(partial, recovery) as corpus, corpus.write(Right.MANAGE) as tx:
            tx.sweep(older_than=0)
            restorer = _enrol_restorer(list_members(tx.connection, corpus.history), me, name, header)
            memberships = dict(corpus.history.current.memberships)
            del memberships[recovery.public.id]
            memberships[restorer.id] = save_member(tx.connection, restorer, me.public)
            sign_roster(tx, "restore", {"backup": header.id, "member": restorer.id}, memberships)
            history = read_history(tx.connection)
    pin_roster(me, folder, history, anew=True)
    return header


def read_header(path: Path) -> BackupHeader:
    with path.open("rb") as file:
        line = file.readline(_LONGEST_LINE)
    try:
        header = BackupHeader(**json.loads(line.removeprefix(_MAGIC)))
        if header.line == line and len(bytes.fromhex(header.salt)) == _SALT_BYTES and type(header.seq) is int:
            return header
    except (ValueError, TypeError):
        pass
    raise BadInput(f"{path} is not a backup that this release of forensic-corpus can read.")


def _add_vault(corpus: Corpus, tar: tarfile.TarFile, copy: Path, progress: Progress) -> dict[str, bool]:
    """Adds every file of one view of the database, and saves that view as `copy`. Says which files are intact.

    A file may be replaced before its turn comes. Then another pass adds what a later view needs.
    """
    intact: dict[str, bool] = {}
    vanished: set[str] = set()
    for _ in range(_MOST_PASSES):
        with corpus.read() as connection:
            needed = read_kept_hashes(connection)
            for id in vanished & needed.keys():  # it was not replaced, so it is lost
                intact[id] = False
            vanished = set()
            for done, (id, sha256) in enumerate(needed.items(), 1):
                if id not in intact:
                    try:
                        with corpus.vault.path(id).open("rb") as file:
                            intact[id] = file_digest(file, "sha256").hexdigest() == sha256
                            _add_file(tar, f"{VAULT}/{id}", file)
                    except FileNotFoundError:
                        vanished.add(id)
                progress(done, len(needed))
            if not vanished:
                migrate.copy_to_file(connection, copy)
                return {id: intact[id] for id in needed}
    raise Stale("The corpus changed faster than it could be copied. Try again.")


def _add_file(tar: tarfile.TarFile, name: str, content: BinaryIO) -> None:
    member = tarfile.TarInfo(name)
    member.size = content.seek(0, io.SEEK_END)
    content.seek(0)
    tar.addfile(member, content)


def _grant_recovery(corpus: Corpus, scratch: Path, backup_id: str) -> Identity:
    """Makes a new key a manager, but only in the backup's copy of the log. So it opens nothing written later."""
    settings = replace(corpus.settings, database="")
    shutil.copyfile(corpus.folder / FILE, disk.create_file(scratch / FILE))
    write_settings(scratch, settings)
    recovery = Identity.generate()
    me_without_pins = Identity.parse(corpus.identity.text)
    engine = database.sqlite_engine(scratch / database.SQLITE_FILE)
    with Corpus(scratch, settings, engine, me_without_pins) as copy, copy.write(Right.MANAGE) as tx:
        member = Member(recovery.public.id, f"recovery key {backup_id}", "manager")
        memberships = dict(copy.history.current.memberships)
        memberships[member.id] = save_member(tx.connection, member, recovery.public)
        sign_roster(tx, "recovery key", {"backup": backup_id}, memberships)
    database.close_into_one_file(engine)
    return recovery


def _unpack(path: Path, folder: Path, passphrase: str, progress: Progress) -> Identity:
    """Writes a backup's files into a folder. The recovery key is given back, and never written."""
    vault = Vault(folder / VAULT, Keyring({}))
    vault.folder.mkdir(disk.FOLDER_MODE)
    recovery = None
    for name, content in _read_archive(path, passphrase, progress):
        if name == _RECOVERY_KEY:
            recovery = Identity.parse(content.read(_LONGEST_LINE).decode("ascii", "replace"))
            continue
        in_vault = name not in (FILE, database.SQLITE_FILE)
        target = vault.path(name.removeprefix(f"{VAULT}/")) if in_vault else folder / name
        target.parent.mkdir(disk.FOLDER_MODE, exist_ok=True)
        with disk.create_file(target).open("wb") as file:
            shutil.copyfileobj(content, file, _BLOCK_BYTES)
    if recovery is None:
        raise Damaged(f"{path} has no recovery key.")
    return recovery


def _enrol_restorer(members: list[Member], me: Identity, name: str | None, header: BackupHeader) -> Member:
    for member in members:
        if member.id == me.public.id:
            return replace(member, role="manager")
    chosen = parse_member_name(name or getpass.getuser())
    if any(member.name.casefold() == chosen.casefold() for member in members):
        if name:
            raise BadInput(f'The log already knows someone as "{name}". Choose another name.')
        chosen = f"{chosen} (restored {header.id})"
    return Member(me.public.id, chosen, "manager")


@contextmanager
def _write_archive(path: Path, header: BackupHeader, passphrase: str) -> Iterator[tarfile.TarFile]:
    cipher = Cobblestone256Encryptor(_derive_key(header, passphrase), header.line)
    with path.open("wb") as file:
        file.write(header.line)
        with tarfile.open(fileobj=_EncryptingFile(file, cipher), mode="w|", bufsize=_BLOCK_BYTES) as tar:
            tar.copybufsize = _BLOCK_BYTES  # type: ignore[attr-defined]
            yield tar
        file.write(cipher.finalize())


def _read_archive(path: Path, passphrase: str, progress: Progress) -> Iterator[tuple[str, IO[bytes]]]:
    """Gives each file's name and content. Only when it ends without an error is the backup known to be whole."""
    header = read_header(path)
    megabytes = path.stat().st_size // _MEGABYTE
    with path.open("rb") as file:
        file.seek(len(header.line))
        plain = _DecryptingFile(file, Cobblestone256Decryptor(_derive_key(header, passphrase), header.line))
        try:
            with tarfile.open(fileobj=plain, mode="r|", bufsize=_BLOCK_BYTES) as tar:
                for member in tar:
                    progress(file.tell() // _MEGABYTE, megabytes)
                    content = tar.extractfile(member)
                    if content:
                        yield member.name, content
            while plain.read():
                pass
        except tarfile.TarError:
            raise Damaged(f"{path} is damaged.") from None


def _derive_key(header: BackupHeader, passphrase: str) -> bytes:
    # RFC 9106's second recommended setting, with four times its memory.
    salt = bytes.fromhex(header.salt)
    argon2 = Argon2id(salt=salt, length=32, iterations=3, lanes=4, memory_cost=256 * 1024)
    return argon2.derive(unicodedata.normalize("NFKC", passphrase).encode(errors="surrogateescape"))


class _EncryptingFile(io.RawIOBase):
    def __init__(self, file: BinaryIO, cipher: Cobblestone256Encryptor) -> None:
        self._file = file
        self._cipher = cipher

    def write(self, data: Any) -> int:
        self._file.write(self._cipher.update(data))
        return len(data)


class _DecryptingFile(io.RawIOBase):
    def __init__(self, file: BinaryIO, cipher: Cobblestone256Decryptor) -> None:
        self._file = file
        self._cipher = cipher
        self._begun = False
        self._ended = False

    def read(self, size: int = -1, /) -> bytes:
        """Gives the next piece, whatever `size` is: tarfile's stream takes pieces of any size."""
        plain = b""
        while not plain and not self._ended:
            data = self._file.read(_BLOCK_BYTES)
            self._ended = not data
            try:
                plain = self._cipher.update(data) if data else self._cipher.finalize()
            except (InvalidTag, ValueError):
                if self._begun:
                    raise Damaged("The backup is damaged or cut short. Nothing was restored.") from None
                raise BadInput("That is not this backup's passphrase, or the file is damaged.") from None
        self._begun = True
        return plain
