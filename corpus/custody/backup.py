"""Makes a working corpus from a backup and its passphrase, on SQLite."""

import getpass
import glob
import hashlib
import io
import secrets
import shutil
import tarfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from sqlalchemy import select

from corpus.custody.backup_file import BackupHeader, archived_files, read_header, writing_archive
from corpus.disk import (
    FOLDER_MODE,
    create_file,
    make_folder,
    remove_folder,
    require_vacant,
    whole_file,
    whole_folder,
)
from corpus.errors import BadInput, Damaged, Stale
from corpus.interrupts import interruptible
from corpus.parallel import Progress, no_progress
from corpus.store import database, log, migrate, tables
from corpus.store.corpus import COPIES, VAULT, Corpus
from corpus.store.creation import require_room
from corpus.store.ids import new_id
from corpus.store.keys import Identity, Keyring
from corpus.store.members import parse_member_name, save_member, sign_roster
from corpus.store.migrate import copy_to_file
from corpus.store.roster import Member, Right, list_members, pin_roster, read_history
from corpus.store.settings import FILE, write_settings
from corpus.store.vault import Vault

RECOVERY = "recovery-key"
SHORTEST_PASSPHRASE = 10


@dataclass(frozen=True)
class Backup:
    """`damaged` names vault files that were missing or altered before the backup."""

    id: str
    files: int
    damaged: list[str]


def check_destination(corpus: Corpus, path: Path) -> None:
    corpus.require(Right.MANAGE)
    if path.exists():
        raise BadInput(f"{path} exists. A backup never overwrites: give a new file name.")
    if not path.parent.is_dir():
        raise BadInput(f"There is no folder {path.parent}.")
    if path.resolve().is_relative_to(corpus.folder.resolve()):
        raise BadInput("A backup inside the corpus would be lost with it. Put it on another disk.")


@interruptible()
def back_up(corpus: Corpus, path: Path, passphrase: str, progress: Progress = no_progress) -> Backup:
    check_destination(corpus, path)
    if len(passphrase) < SHORTEST_PASSPHRASE:
        raise BadInput(
            f"The passphrase alone opens everything, so it needs {SHORTEST_PASSPHRASE} characters or more."
        )
    id = new_id(8)
    with corpus.write(Right.MANAGE) as tx:  # first, so that an erasure can name a backup that was interrupted
        tx.sweep()
        tx.log("backup begun", {"backup": id}, note=str(path.absolute()))
    label = BackupHeader(id, corpus.id, log.now(), tx.head.seq, tx.head.hash, secrets.token_hex(16))
    for left in path.parent.glob(f".{glob.escape(path.name)}.partial-*"):  # by a backup that was killed
        left.unlink()
    scratch = corpus.folder / COPIES / f"backup-{id}"
    try:
        make_folder(scratch)
        with (
            whole_file(path) as partial,
            partial.open("wb") as file,
            writing_archive(file, label, passphrase) as tar,
        ):
            files, damaged = _add_vault(corpus, tar, scratch / database.SQLITE_FILE, progress)
            _add(tar, RECOVERY, _grant_recovery(corpus, scratch, id).text.encode())
            for name in (FILE, database.SQLITE_FILE):
                tar.add(scratch / name, name)
    finally:
        remove_folder(scratch)
    with corpus.write(Right.MANAGE) as tx:
        tx.log("backup", {"backup": id, "files": files})
    return Backup(id, files, damaged)


def _add_vault(corpus: Corpus, tar: tarfile.TarFile, copy: Path, progress: Progress) -> tuple[int, list[str]]:
    """Goes round until it has every file of one view of the database, which it leaves in `copy`."""
    intact: dict[str, bool] = {}
    vanished: set[str] = set()
    live = select(tables.objects.c.id, tables.objects.c.sha256).where(~tables.objects.c.retired)
    for _ in range(50):
        with corpus.read() as connection:
            needed = dict(connection.execute(live).all())
            # A file that was replaced is not in a later view. One that still is, is lost.
            intact.update(dict.fromkeys(vanished & needed.keys(), False))
            vanished = set()
            for done, (id, sha256) in enumerate(needed.items(), 1):
                if id not in intact:
                    try:
                        intact[id] = _add_object(tar, corpus.vault.path(id)) == sha256
                    except FileNotFoundError:
                        vanished.add(id)
                progress(done, len(needed))
            if not vanished:
                copy_to_file(connection, copy)
                return len(needed), [id for id in needed if not intact[id]]
    raise Stale("The corpus changed faster than it could be copied. Try again.")


def _add_object(tar: tarfile.TarFile, path: Path) -> str:
    with path.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        member = tarfile.TarInfo(f"{VAULT}/{path.name}")
        member.size = file.tell()
        file.seek(0)
        tar.addfile(member, file)
    return sha256


def _add(tar: tarfile.TarFile, name: str, data: bytes) -> None:
    member = tarfile.TarInfo(name)
    member.size = len(data)
    tar.addfile(member, io.BytesIO(data))


def _grant_recovery(corpus: Corpus, scratch: Path, id: str) -> Identity:
    """Only the backup's copy of the log makes the recovery key a manager, so it opens nothing written later."""
    shutil.copyfile(corpus.folder / FILE, create_file(scratch / FILE))
    write_settings(scratch, settings := replace(corpus.settings, database=""))
    recovery, unpinned = Identity.generate(), Identity.parse(corpus.identity.text)
    engine = database.sqlite_engine(scratch / database.SQLITE_FILE)
    with Corpus(scratch, settings, engine, unpinned) as copy, copy.write(Right.MANAGE) as tx:
        member = Member(recovery.public.id, f"recovery key {id}", "manager")
        seats = {**copy.history.current.seats, member.id: save_member(tx.connection, member, recovery.public)}
        sign_roster(tx, "recovery key", {"backup": id}, seats)
    database.close_into_one_file(engine)
    return recovery


def check_restorable(path: Path, folder: Path, me: Identity) -> BackupHeader:
    require_room(folder, me)
    require_vacant(folder)
    database.refuse_network_share(folder)
    return read_header(path)


def restore(
    path: Path,
    folder: Path,
    passphrase: str,
    name: str | None = None,
    me: Identity | None = None,
    progress: Progress = no_progress,
) -> BackupHeader:
    """The folder appears whole or not at all, with the restorer as a manager."""
    me = me or Identity.load()
    label = check_restorable(path, folder, me)
    with whole_folder(folder) as partial:
        recovery = _unpack(path, partial, passphrase, progress)
        migrate.upgrade_schema(partial, recovery)
        with Corpus.open(partial, recovery) as corpus, corpus.write(Right.MANAGE) as tx:
            tx.sweep(older_than=0)
            member = _enrolled(list_members(tx.connection, corpus.history), me, name, label)
            seats = {
                id: held for id, held in corpus.history.current.seats.items() if id != recovery.public.id
            }
            seats[member.id] = save_member(tx.connection, member, me.public)
            sign_roster(tx, "restore", {"backup": label.id, "member": member.id}, seats)
            history = read_history(tx.connection)
    pin_roster(me, folder, history, anew=True)
    return label


def _unpack(path: Path, folder: Path, passphrase: str, progress: Progress) -> Identity:
    """The recovery key stays in memory."""
    vault, recovery = Vault(folder / VAULT, Keyring({})), None
    vault.folder.mkdir(FOLDER_MODE)
    for name, content in archived_files(path, passphrase, progress):
        if name == RECOVERY:
            recovery = Identity.parse(content.read(1000).decode("ascii", "replace"))
        elif name in (FILE, database.SQLITE_FILE):
            _write(content, folder / name)
        else:
            _write(content, vault.path(name.removeprefix(f"{VAULT}/")))
    if recovery is None:
        raise Damaged(f"{path} has no recovery key.")
    return recovery


def _write(content: BinaryIO, path: Path) -> None:
    path.parent.mkdir(FOLDER_MODE, exist_ok=True)
    with create_file(path).open("wb") as file:
        shutil.copyfileobj(content, file, 1 << 18)


def _enrolled(members: list[Member], me: Identity, name: str | None, label: BackupHeader) -> Member:
    if known := next((member for member in members if member.id == me.public.id), None):
        return replace(known, role="manager")
    taken, chosen = (
        {member.name.casefold() for member in members},
        parse_member_name(name or getpass.getuser()),
    )
    if chosen.casefold() in taken:
        if name:
            raise BadInput(f'The log already knows someone as "{name}". Choose another name.')
        chosen = f"{chosen} (restored {label.id})"
    return Member(me.public.id, chosen, "manager")
