"""Makes a working corpus from a backup and its passphrase, on SQLite."""

import getpass
import shutil
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from corpus.custody.archive import Label, archived_files, read_label
from corpus.custody.backup import RECOVERY
from corpus.disk import FOLDER_MODE, create_file, require_vacant, whole_folder
from corpus.errors import BadInput, Damaged
from corpus.parallel import Progress, no_progress
from corpus.store import database, migrate
from corpus.store.corpus import VAULT, Corpus
from corpus.store.founding import require_room
from corpus.store.identity import Identity
from corpus.store.keys import Keyring
from corpus.store.members import Member, checked_name, list_members, seat, sign_roster
from corpus.store.pins import pin
from corpus.store.roster import Right, read_history
from corpus.store.settings import FILE
from corpus.store.vault import Vault


def check_restorable(path: Path, folder: Path, me: Identity) -> Label:
    require_room(folder, me)
    require_vacant(folder)
    database.refuse_network_share(folder)
    return read_label(path)


def restore(
    path: Path,
    folder: Path,
    passphrase: str,
    name: str | None = None,
    me: Identity | None = None,
    progress: Progress = no_progress,
) -> Label:
    """The folder appears whole or not at all, with the restorer as a manager."""
    me = me or Identity.load()
    label = check_restorable(path, folder, me)
    with whole_folder(folder) as partial:
        recovery = _unpack(path, partial, passphrase, progress)
        migrate.upgrade(partial, recovery)
        with Corpus.open(partial, recovery) as corpus, corpus.write(Right.MANAGE) as tx:
            tx.sweep(older_than=0)
            member = _enrolled(list_members(tx.connection, corpus.history), me, name, label)
            seats = {
                id: held for id, held in corpus.history.current.seats.items() if id != recovery.public.id
            }
            seats[member.id] = seat(tx.connection, member, me.public)
            sign_roster(tx, "restore", {"backup": label.id, "member": member.id}, seats)
            history = read_history(tx.connection)
    pin(me, folder, history, anew=True)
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


def _enrolled(members: list[Member], me: Identity, name: str | None, label: Label) -> Member:
    if known := next((member for member in members if member.id == me.public.id), None):
        return replace(known, role="manager")
    taken, chosen = {member.name.casefold() for member in members}, checked_name(name or getpass.getuser())
    if chosen.casefold() in taken:
        if name:
            raise BadInput(f'The log already knows someone as "{name}". Choose another name.')
        chosen = f"{chosen} (restored {label.id})"
    return Member(me.public.id, chosen, "manager")
