"""Lists every kind of vault file that holds a call's audio or is derived from it, and finds and destroys those files.

Erase, seal, withdraw, upgrade and check learn only from KINDS what a recording has in the vault, and a backup takes
every file that is kept. So a new kind needs a column that refers to `objects`, and one entry here.
"""

from collections.abc import Collection, Container, Sequence
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import Column, Connection, delete, select, update

from corpus.records.recording import Recording
from corpus.records.recording_rows import save_recordings
from corpus.store.corpus import Transaction
from corpus.store.database import Query, select_among
from corpus.store.tables import objects, originals, recordings, releases, sides
from corpus.store.vault import VaultFile


@dataclass(frozen=True, eq=False)
class FileKind:
    """One kind of vault file.

    column      refers to the file. Destroying the file empties the column or, if it may not be empty, deletes the row
    owner       holds, in the same row, the id of the side or recording that the file belongs to
    anonymised  whether it outlasts the source. Any other kind goes when the source is destroyed or made anew
    """

    name: str
    column: Column[str]
    belongs_to: Literal["recording", "side"]
    owner: Column[str]
    anonymised: bool = False

    def select_files(self) -> Query:
        """Builds a query for the id and the owner of each file of this kind."""
        return select(self.column, self.owner).where(self.column.is_not(None))


KINDS = (
    FileKind("original", originals.c.object, "recording", originals.c.recording),
    FileKind("samples", recordings.c.samples_object, "recording", recordings.c.id),
    FileKind("frames", recordings.c.frames_object, "recording", recordings.c.id),
    FileKind("anonymised audio", releases.c.object, "side", releases.c.side, anonymised=True),
)


@dataclass(frozen=True)
class OwnedFile:
    """A file in the vault, with the id of the side or recording that it belongs to."""

    id: str
    kind: FileKind
    owner: str

    def describe(self) -> str:
        return f"the {self.kind.name} of {self.kind.belongs_to} {self.owner}"


@dataclass(frozen=True)
class Rewrite:
    """A recording as it is stored and as it should be, with the vault files that were written for `new`."""

    old: Recording
    new: Recording
    files: Sequence[VaultFile] = ()


def read_kept_hashes(connection: Connection) -> dict[str, str]:
    """Gives the hash of every vault file that the corpus keeps, of whatever kind, by the file's id."""
    return dict(connection.execute(select(objects.c.id, objects.c.sha256).where(~objects.c.retired)).all())


def find_files(connection: Connection, recording_ids: Collection[str]) -> list[OwnedFile]:
    """Finds the files of these recordings and of their sides."""
    found = []
    for kind in KINDS:
        if kind.belongs_to == "side":
            query = kind.select_files().join(sides, sides.c.id == kind.owner)
            rows = select_among(connection, query, sides.c.recording, recording_ids)
        else:
            rows = select_among(connection, kind.select_files(), kind.owner, recording_ids)
        found += [OwnedFile(id, kind, owner) for id, owner in rows]
    return found


def save_rewrites(tx: Transaction, rewrites: Sequence[Rewrite]) -> None:
    """Stores each recording's new rows and source. Destroys the old source, and what was derived from it."""
    tx.keep([file for rewrite in rewrites for file in rewrite.files])
    save_recordings(tx, [(rewrite.old, rewrite.new) for rewrite in rewrites])
    rows = []
    spared: set[str | None] = set()
    for rewrite in rewrites:
        new = rewrite.new
        rows.append({"id": new.id, "samples_object": new.samples_object, "frames_object": new.frames_object})
        spared.update([new.samples_object, new.frames_object])
        spared.update(original.object for original in new.originals)
    destroy_sources(tx, [rewrite.new.id for rewrite in rewrites], spared)
    tx.update(recordings, rows)


def destroy_sources(tx: Transaction, recording_ids: Collection[str], spared: Container[object] = ()) -> None:
    """Destroys the files of these recordings and their sides that are neither anonymised nor spared.

    An original's hash stays as a tombstone, which keeps that file out for good.
    """
    files = find_files(tx.connection, recording_ids)
    _destroy(tx, [file for file in files if not file.kind.anonymised and file.id not in spared])
    leave_tombstone = update(originals).values(recording=None, channel=None, name=None, raw=None)
    tx.execute_among(
        leave_tombstone.where(originals.c.object.is_(None)), originals.c.recording, recording_ids
    )


def destroy_side_files(tx: Transaction, side_ids: Collection[str]) -> None:
    """Destroys every file that belongs to one of these sides."""
    for kind in KINDS:
        if kind.belongs_to == "side":
            rows = select_among(tx.connection, kind.select_files(), kind.owner, side_ids)
            _destroy(tx, [OwnedFile(id, kind, owner) for id, owner in rows])


def _destroy(tx: Transaction, files: Sequence[OwnedFile]) -> None:
    """Removes the references to these files. The files themselves are deleted after the commit."""
    for kind in KINDS:
        column = kind.column
        statement = update(column.table).values({column: None}) if column.nullable else delete(column.table)
        tx.execute_among(statement, column, [file.id for file in files if file.kind is kind])
    tx.retire(file.id for file in files)
