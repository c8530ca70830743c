"""An open corpus: its database, vault and keys as one member has them, and the transactions that write to it."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa

from corpus.errors import BadInput, Damaged, NotAllowed, Stale
from corpus.fields.declarations import Fields
from corpus.store import database, log, roster, tables
from corpus.store.database import batches, select_values
from corpus.store.keys import Identity, KeyName, Keyring, fingerprint
from corpus.store.labels import LabelTables, load_fields
from corpus.store.roster import Member, Right, RosterHistory
from corpus.store.settings import FILE, Settings, read_settings
from corpus.store.vault import Vault, VaultFile

VAULT = "vault"
COPIES = "copies"

_SIDES_PER_ENTRY = 500  # Proving one side should not mean reading an entry that lists a hundred thousand.
_ABANDONED_AFTER_SECONDS = 24 * 3600


class Corpus:
    """`me`, `history`, `keys`, `vault`, `fields` and `labels` follow other people's changes at each transaction."""

    me: Member
    history: RosterHistory
    keys: Keyring
    vault: Vault
    fields: Fields
    labels: LabelTables

    def __init__(
        self, folder: Path, settings: Settings, engine: sa.Engine, identity: Identity, older_too: bool = False
    ) -> None:
        self.folder = folder.absolute()
        self.settings = settings
        self.engine = engine
        self.identity = identity
        self._older_too = older_too
        with database.reading(engine) as connection:
            self._load_setup(connection)

    @classmethod
    def open(cls, folder: Path | str, identity: Identity | None = None, older_too: bool = False) -> Self:
        """Opens a corpus as the user, or as `identity`. Only `db` commands take one of an `older_too` schema."""
        folder = Path(folder)
        settings = read_settings(folder)
        engine = database.connect(folder, settings.database)
        try:
            return cls(folder, settings, engine, identity or Identity.load(), older_too)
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
        """Refuses a member without this right. It asks the database, since they may have been removed meanwhile."""
        with self.read():
            self._require_role(right)

    def require_unsealed(self) -> None:
        if self.sealed:
            raise NotAllowed(
                "This corpus is sealed. Only zeroing more, `restrict` and `erase` can change it."
            )

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """Gives one consistent view, whatever others commit meanwhile."""
        with database.reading(self.engine) as connection:
            self._follow_setup(connection, log.read_head(connection))
            yield connection

    def write(self, right: Right = Right.READ) -> AbstractContextManager["Transaction"]:
        """Holds the corpus-wide lock, and commits unless an error passes. Do no audio work and ask nothing inside."""
        return self._transact(right, foreign_keys=True)

    def write_schema(self) -> AbstractContextManager["Transaction"]:
        """Writes with foreign keys off, or rebuilding a table would empty the tables that cascade from it."""
        return self._transact(Right.MANAGE, foreign_keys=False)

    @contextmanager
    def _transact(self, right: Right, foreign_keys: bool) -> Iterator["Transaction"]:
        with database.writing(self.engine, foreign_keys) as connection:
            head = log.read_head(connection, lock=True)
            self._follow_setup(connection, head)
            self._require_role(right)
            transaction = Transaction(self, connection, head)
            transaction.forget_retired()
            yield transaction
        for id in transaction.retired:
            self.vault.delete(id)
        if transaction.head.setup != head.setup:
            with suppress(NotAllowed):  # a manager may remove themselves
                self.require(Right.READ)

    def _require_role(self, right: Right) -> None:
        if self.me.role not in right.value:
            roles = " and ".join(f"{role}s" for role in right.value)
            raise NotAllowed(f"That is for {roles}. Your role in this corpus is {self.me.role}.")

    def _follow_setup(self, connection: sa.Connection, head: log.Head) -> None:
        if head.setup > self._setup:
            self._load_setup(connection)

    def _load_setup(self, connection: sa.Connection) -> None:
        """Reads the members, keys and fields."""
        database.require_usable(connection, self._older_too)
        history = roster.read_history(connection)
        roster.pin_roster(self.identity, self.folder, history)
        self._require_founding_settings(history.current.founding)
        members = {member.id: member for member in roster.list_members(connection, history)}
        me = members.get(self.identity.public.id)
        if me is None or me.role is None:
            raise NotAllowed(
                f"You are not a member of this corpus (your identity file is {self.identity.path}). Send a "
                "manager what `corpus whoami --key` prints, so that they can run `corpus member add`."
            )
        self.keys = self._unwrap_keys(connection, history.current, roster.KEYS[me.role])
        self.me = me
        self.history = history
        self.vault = Vault(self.folder / VAULT, self.keys)
        self.fields = load_fields(connection, self.settings.timezone)
        self.labels = LabelTables(self.fields)
        self._setup: int = log.read_head(connection).setup

    def _require_founding_settings(self, founding: Mapping[str, Any]) -> None:
        for name in ("region", "timezone"):
            if getattr(self.settings, name) != founding[name]:
                raise BadInput(f'{FILE}: {name} was fixed at init. Set it back to "{founding[name]}".')
        if self.settings.solo and not founding["solo"]:
            raise BadInput(f"{FILE}: this corpus was made for second listeners. Set solo back to false.")

    def _unwrap_keys(
        self, connection: sa.Connection, current: roster.Roster, names: Iterable[KeyName]
    ) -> Keyring:
        mine = sa.select(tables.wrapped_keys).where(tables.wrapped_keys.c.member == self.identity.public.id)
        wrapped = {(row.name, row.generation): row.wrapped for row in connection.execute(mine)}
        keys: dict[KeyName, dict[int, bytes]] = {name: {} for name in names}
        for name in keys:
            for generation, signed_fingerprint in current.keys.get(name, {}).items():
                context = roster.wrapping_context(current, name, generation)
                key = self.identity.unwrap(wrapped.get((name, generation), b""), context)
                # Anyone can wrap a key of their own choosing to a member.
                if fingerprint(key) != signed_fingerprint:
                    raise Damaged(f"Your {name} key in the database is not the corpus's. Restore a backup.")
                keys[name][generation] = key
        return Keyring(keys)


@dataclass
class Transaction:
    """A write under the corpus-wide lock: its rows, its log entries, and the vault files that it keeps or retires."""

    corpus: Corpus
    connection: sa.Connection
    head: log.Head
    retired: list[str] = field(default_factory=list)

    def execute(self, statement: sa.Executable, parameters: Any = None) -> sa.CursorResult[*tuple[Any, ...]]:
        return self.connection.execute(statement, parameters)

    def execute_among(
        self, statement: sa.Update | sa.Delete, column: sa.ColumnElement[Any], values: Iterable[object]
    ) -> None:
        """Runs the statement on the rows in which `column` has one of any number of values."""
        for batch in batches(values):
            self.execute(statement.where(column.in_(batch)))

    def insert(self, table: sa.Table, rows: Iterable[Mapping[str, Any]]) -> None:
        """Inserts any number of rows, or none."""
        for batch in batches(rows):
            self.execute(sa.insert(table), batch)

    def update(self, table: sa.Table, rows: Iterable[Mapping[str, Any]]) -> None:
        """Updates rows by their `id`. All must have the same columns."""
        # SQLAlchemy would take a parameter called "id" for a column to set.
        statement = sa.update(table).where(table.c.id == sa.bindparam("_id"))
        for batch in batches(map(dict, rows)):
            for row in batch:
                row["_id"] = row.pop("id")
            self.execute(statement, batch)

    def delete(self, column: Any, values: Iterable[object]) -> None:
        """Deletes the rows in which `column` has one of these values."""
        self.execute_among(sa.delete(column.table), column, values)

    def log(
        self,
        action: str,
        details: Mapping[str, object] | None = None,
        sides: Iterable[str] = (),
        note: str | None = None,
        setup: bool = False,
        marks: log.Marks | None = None,
    ) -> range:
        """Adds to the signed log, and gives the numbers of the new entries.

        details  can never be erased, so they hold ids and counts only; text goes in the encrypted `note`
        sides    must exist, or `check` would miss them ever after; only `marks` may name one that is gone
        setup    tells other programs to read the members, keys and fields again
        """
        named: dict[str, str | None] = dict.fromkeys(sides)
        gone = named.keys() - select_values(self.connection, tables.sides.c.id, tables.sides.c.id, named)
        if gone:
            raise Stale(f"Side {min(gone)} has just been erased or withdrawn. Open the recording again.")
        named.update(marks or {})
        first = self.head.seq + 1
        parts = [dict(part) for part in batches(named.items(), _SIDES_PER_ENTRY)]
        for part in parts or [{}]:
            context = log.note_context(self.head.seq + 1)
            encrypted = self.corpus.keys.encrypt_text(note, context) if note else None
            self.head = log.append(
                self.connection,
                self.head,
                self.corpus.identity,
                action,
                details or {},
                part,
                encrypted,
                setup,
            )
        return range(first, self.head.seq + 1)

    def forget_notes(self, entries: Iterable[int]) -> None:
        """Deletes these entries' notes. They are outside the chain, which stays whole."""
        self.execute_among(sa.update(tables.log).values(note=None), tables.log.c.seq, entries)

    def keep(self, files: Sequence[VaultFile]) -> None:
        """Makes new vault files part of the corpus. Call it before inserting the rows that refer to them."""
        for file in files:
            if file.generation != self.corpus.keys.generation(file.key):
                raise Stale("The corpus got new keys while this ran. Repeat the command.")
            if not self.corpus.vault.path(file.id).exists():
                raise Stale("The vault was swept while this ran. Repeat the command.")
        self.insert(tables.objects, map(asdict, files))

    def retire(self, ids: Iterable[str]) -> None:
        """Has these vault files deleted after the commit. Nothing may refer to them by then."""
        ids = list(ids)
        self.execute_among(sa.update(tables.objects).values(retired=True), tables.objects.c.id, ids)
        self.retired += ids

    def forget_retired(self) -> None:
        """Finishes the deletions that earlier transactions committed to."""
        ids = self.connection.scalars(sa.select(tables.objects.c.id).where(tables.objects.c.retired)).all()
        for id in ids:
            self.corpus.vault.delete(id)
        self.delete(tables.objects.c.id, ids)

    def sweep(self, older_than: float = _ABANDONED_AFTER_SECONDS) -> None:
        """Deletes vault files that were never committed. A writer that still wanted one is told so by `keep`."""
        vault = self.corpus.vault
        for id in set(vault.ids()).difference(self.connection.scalars(sa.select(tables.objects.c.id))):
            with suppress(FileNotFoundError):  # its writer gave up
                if older_than == 0 or time.time() - vault.path(id).stat().st_mtime > older_than:
                    vault.delete(id)
