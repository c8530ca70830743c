"""An open corpus: its database, vault and keys, as one member has them."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

from sqlalchemy import (
    ColumnElement,
    Connection,
    CursorResult,
    Delete,
    Engine,
    Executable,
    Table,
    Update,
    bindparam,
    delete,
    insert,
    select,
    update,
)

from corpus.errors import BadInput, Damaged, NotAllowed, Stale
from corpus.fields.declarations import Fields
from corpus.store import database, log, tables
from corpus.store.database import batches, select_values
from corpus.store.keys import Identity, KeyName, Keyring, fingerprint
from corpus.store.labels import LabelTables, load_fields
from corpus.store.log import Head, read_head
from corpus.store.roster import (
    KEYS,
    Member,
    Right,
    RosterHistory,
    list_members,
    pin_roster,
    read_history,
    wrapping_context,
)
from corpus.store.settings import FILE, Settings, read_settings
from corpus.store.vault import Vault, VaultFile

# Proving one side should not mean reading an entry that lists a hundred thousand.
SIDES_PER_ENTRY = 500
ABANDONED_AFTER = 24 * 3600


class Transaction:
    def __init__(self, corpus: "Corpus", connection: Connection, head: log.Head) -> None:
        self.corpus, self.connection, self.head = corpus, connection, head
        self.retired: list[str] = []

    def execute(self, statement: Executable, parameters: Any = None) -> CursorResult[*tuple[Any, ...]]:
        return self.connection.execute(statement, parameters)

    def insert(self, table: Table, rows: Iterable[Mapping[str, Any]]) -> None:
        """Any number of rows, none too."""
        for batch in batches(rows):
            self.execute(insert(table), batch)

    def update(self, table: Table, rows: Iterable[Mapping[str, Any]]) -> None:
        """Rows with the same columns, `id` among them."""
        statement = update(table).where(table.c.id == bindparam("_id"))
        for batch in batches({"_id" if key == "id" else key: row[key] for key in row} for row in rows):
            self.execute(statement, batch)

    def execute_among(
        self, statement: Update | Delete, column: ColumnElement[Any], values: Iterable[object]
    ) -> None:
        """Runs the statement on the rows in which `column` has one of any number of values."""
        for batch in batches(values):
            self.execute(statement.where(column.in_(batch)))

    def delete(self, column: Any, values: Iterable[object]) -> None:
        """Deletes the rows in which `column` has one of these values."""
        self.execute_among(delete(column.table), column, values)

    def log(
        self,
        action: str,
        details: Mapping[str, object] | None = None,
        sides: Iterable[str] = (),
        note: str | None = None,
        setup: bool = False,
        marks: log.Marks | None = None,
    ) -> range:
        """Gives the entries' numbers. `details` can never be erased: ids and counts only. Text is the `note`.

        `sides` must exist, or `check` would miss them ever after. Only `marks` may name one that is gone.
        """
        first, named, id = self.head.seq + 1, dict.fromkeys(sides), tables.sides.c.id
        if gone := named.keys() - select_values(self.connection, id, id, named):
            raise Stale(f"Side {min(gone)} has just been erased or withdrawn. Open the recording again.")
        marks = {**named, **(marks or {})}
        for part in list(batches(marks.items(), SIDES_PER_ENTRY)) or [[]]:
            sealed = (
                self.corpus.keys.encrypt_text(note, log.note_context(self.head.seq + 1)) if note else None
            )
            self.head = log.append(
                self.connection,
                self.head,
                self.corpus.identity,
                action,
                details or {},
                dict(part),
                sealed,
                setup,
            )
        return range(first, self.head.seq + 1)

    def forget_notes(self, entries: Iterable[int]) -> None:
        """They are outside the chain, which stays whole."""
        for batch in batches(entries):
            self.execute(update(tables.log).where(tables.log.c.seq.in_(batch)).values(note=None))

    def keep(self, objects: Sequence[VaultFile]) -> None:
        """Call it before inserting the rows that refer to them."""
        for stored in objects:
            if stored.generation != self.corpus.keys.generation(stored.key):
                raise Stale("The corpus got new keys while this ran. Repeat the command.")
            if not self.corpus.vault.path(stored.id).exists():
                raise Stale("The vault was swept while this ran. Repeat the command.")
        self.insert(tables.objects, map(asdict, objects))

    def retire(self, ids: Iterable[str]) -> None:
        """Their files are deleted after the commit. Nothing may refer to them by then."""
        for batch in batches(ids):
            self.execute(update(tables.objects).where(tables.objects.c.id.in_(batch)).values(retired=True))
            self.retired += batch

    def forget_retired(self) -> None:
        """Finishes the deletions that earlier transactions committed to."""
        ids = self.connection.scalars(select(tables.objects.c.id).where(tables.objects.c.retired)).all()
        for id in ids:
            self.corpus.vault.delete(id)
        self.delete(tables.objects.c.id, ids)

    def sweep(self, older_than: float = ABANDONED_AFTER) -> int:
        """Deletes files that were never committed. A writer that still wanted one is told so by `keep`."""
        vault, swept = self.corpus.vault, 0
        for id in set(vault.ids()).difference(self.connection.scalars(select(tables.objects.c.id))):
            try:
                if not older_than or time.time() - vault.path(id).stat().st_mtime > older_than:
                    vault.delete(id)
                    swept += 1
            except FileNotFoundError:  # its writer gave up
                continue
        return swept


VAULT = "vault"
COPIES = "copies"


class Corpus:
    """`me`, `keys`, `vault`, `fields` and `labels` follow other people's changes at each transaction."""

    me: Member
    history: RosterHistory
    keys: Keyring
    vault: Vault
    fields: Fields
    labels: LabelTables

    def __init__(
        self, folder: Path, settings: Settings, engine: Engine, identity: Identity, older_too: bool = False
    ) -> None:
        self.folder, self.settings, self.engine, self.identity = folder.absolute(), settings, engine, identity
        self._older_too, self._setup = older_too, 0
        with database.reading(engine) as connection:
            self._load(connection)

    @classmethod
    def open(cls, folder: Path | str, identity: Identity | None = None, older_too: bool = False) -> Self:
        settings = read_settings(Path(folder))
        engine = database.connect(Path(folder), settings.database)
        try:
            return cls(Path(folder), settings, engine, identity or Identity.load(), older_too)
        except BaseException:
            engine.dispose()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self.engine.dispose()

    @property
    def id(self) -> str:
        return str(self.history.current.founding["id"])

    @property
    def sealed(self) -> bool:
        return self.history.current.sealed

    def require(self, right: Right) -> None:
        """Asks the database, since a long-running program's member may have been removed."""
        with self.read():
            self._require(right)

    def require_unsealed(self) -> None:
        if self.sealed:
            raise NotAllowed(
                "This corpus is sealed. Only zeroing more, `restrict` and `erase` can change it."
            )

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with database.reading(self.engine) as connection:
            self._follow(connection, read_head(connection))
            yield connection

    def write(self, right: Right = Right.READ) -> AbstractContextManager[Transaction]:
        """Holds the corpus-wide lock: do no audio work and ask nothing inside it."""
        return self._transaction(right, foreign_keys=True)

    def write_schema(self) -> AbstractContextManager[Transaction]:
        """With foreign keys on, rebuilding a table would empty the tables that cascade from it."""
        return self._transaction(Right.MANAGE, foreign_keys=False)

    def _follow(self, connection: Connection, head: Head) -> None:
        if head.setup > self._setup:
            self._load(connection)

    def _load(self, connection: Connection) -> None:
        database.require_usable(connection, self._older_too)
        history = read_history(connection)
        pin_roster(self.identity, self.folder, history)
        self._compare_settings(history)
        me = next((m for m in list_members(connection, history) if m.id == self.identity.public.id), None)
        if me is None or me.role is None:
            raise NotAllowed(
                f"You are not a member of this corpus (your identity file is {self.identity.path}). Send a "
                "manager what `corpus whoami --key` prints, so that they can run `corpus member add`."
            )
        self.keys = self._unwrap(connection, history, KEYS[me.role])
        self.me, self.history, self.vault = me, history, Vault(self.folder / VAULT, self.keys)
        self.fields = load_fields(connection, self.settings.timezone)
        self.labels = LabelTables(self.fields)
        self._setup = read_head(connection).setup

    @contextmanager
    def _transaction(self, right: Right, foreign_keys: bool) -> Iterator[Transaction]:
        with database.writing(self.engine, foreign_keys) as connection:
            head = read_head(connection, lock=True)
            self._follow(connection, head)
            self._require(right)
            transaction = Transaction(self, connection, head)
            transaction.forget_retired()
            yield transaction
        for id in transaction.retired:
            self.vault.delete(id)
        if transaction.head.setup != head.setup:
            with suppress(NotAllowed):  # a manager may remove themselves
                self.require(Right.READ)

    def _require(self, right: Right) -> None:
        if self.me.role not in right.value:
            roles = " and ".join(f"{role}s" for role in right.value)
            raise NotAllowed(f"That is for {roles}. Your role in this corpus is {self.me.role}.")

    def _compare_settings(self, history: RosterHistory) -> None:
        founding = history.current.founding
        for name in ("region", "timezone"):
            if getattr(self.settings, name) != founding[name]:
                raise BadInput(f'{FILE}: {name} was fixed at init. Set it back to "{founding[name]}".')
        if self.settings.solo and not founding["solo"]:
            raise BadInput(f"{FILE}: this corpus was made for second listeners. Set solo back to false.")

    def _unwrap(self, connection: Connection, history: RosterHistory, names: tuple[KeyName, ...]) -> Keyring:
        mine = select(tables.wrapped_keys).where(tables.wrapped_keys.c.member == self.identity.public.id)
        wrapped = {(row.name, row.generation): row.wrapped for row in connection.execute(mine)}
        roster, keys = history.current, dict[KeyName, dict[int, bytes]]()
        for name in names:
            for generation, signed in roster.keys.get(name, {}).items():
                context = wrapping_context(roster, name, generation)
                key = self.identity.unwrap(wrapped.get((name, generation), b""), context)
                # Anyone can wrap a key of their own choosing to a member.
                if fingerprint(key) != signed:
                    raise Damaged(f"Your {name} key in the database is not the corpus's. Restore a backup.")
                keys.setdefault(name, {})[generation] = key
        return Keyring(keys)
