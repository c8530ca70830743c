"""Backs a corpus up while people work. The passphrase alone opens the backup, through a recovery key in it."""

import glob
import hashlib
import io
import secrets
import shutil
import tarfile
from dataclasses import dataclass, replace
from pathlib import Path

from sqlalchemy import select

from corpus.custody.archive import Label, writing_archive
from corpus.disk import create_file, make_folder, remove_folder, whole_file
from corpus.errors import BadInput, Stale
from corpus.interrupts import interruptible
from corpus.parallel import Progress, no_progress
from corpus.store import database, log, tables
from corpus.store.corpus import COPIES, VAULT, Corpus
from corpus.store.identity import Identity
from corpus.store.ids import new_id
from corpus.store.members import Member, seat, sign_roster
from corpus.store.migrate import copy_to_file
from corpus.store.roster import Right
from corpus.store.settings import FILE, write_settings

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
    label = Label(id, corpus.id, log.now(), tx.head.seq, tx.head.hash, secrets.token_hex(16))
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
        seats = {**copy.history.current.seats, member.id: seat(tx.connection, member, recovery.public)}
        sign_roster(tx, "recovery key", {"backup": id}, seats)
    database.close_into_one_file(engine)
    return recovery
