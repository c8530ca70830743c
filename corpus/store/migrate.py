"""Makes, upgrades and copies the database's schema, and changes the label tables when the fields change."""

import os
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.operations import Operations
from sqlalchemy import Connection, MetaData, func, insert, inspect, select, table, text

from corpus.errors import BadInput, CorpusError, Damaged, Problems, count
from corpus.fields.declarations import Field, Fields, Owner
from corpus.store import database, tables
from corpus.store.corpus import COPIES, Corpus, Transaction
from corpus.store.ids import new_id
from corpus.store.keys import Identity
from corpus.store.labels import (
    TABLE_NAMES,
    create_label_tables,
    label_check,
    label_column,
    load_fields,
    store_fields,
)
from corpus.store.roster import Right

_ROWS_AT_ONCE = 5000


@dataclass(frozen=True)
class SchemaStatus:
    """Where the database is, its schema and this release's, and how many recordings an upgrade left unrepaired."""

    database: str
    stored: str
    needed: str
    pending_repairs: int


def build_alembic_config(connection: Connection) -> Config:
    """Builds the settings with which Alembic runs our migrations on this connection."""
    config = Config(attributes={"connection": connection})
    options = {
        "path_separator": "os",
        "script_location": str(files("corpus.migrations")),
        "version_locations": os.pathsep.join(database.list_migration_folders()),
    }
    for name, value in options.items():
        config.set_main_option(name, value.replace("%", "%%"))
    return config


def create_schema(connection: Connection, revision: str = "head") -> None:
    """Makes the tables in an empty database, but for those of the labels."""
    if inspect(connection).get_table_names():
        raise BadInput("That database already has tables. A corpus needs an empty one of its own.")
    if not database.is_sqlite(connection) and connection.scalar(text("SHOW server_encoding")) != "UTF8":
        raise BadInput(
            "That database cannot hold every name and label. Make one with: createdb -E UTF8 -T template0"
        )
    command.upgrade(build_alembic_config(connection), revision)


def read_schema_status(folder: Path) -> SchemaStatus:
    with Corpus.open(folder, older_too=True) as corpus, corpus.read() as connection:
        corpus.require(Right.MANAGE)
        where = corpus.settings.database or str(folder / database.SQLITE_FILE)
        stored = database.read_revision(connection)
        needed = database.list_known_revisions()[-1]
        pending = _count_rows(connection, tables.pending_repairs.name) if stored == needed else 0
        return SchemaStatus(where, stored, needed, pending)


def upgrade_schema(folder: Path, identity: Identity | None = None) -> Path | None:
    """Runs the migrations, all or none. Gives the copy that was made first, or None if the schema was current."""
    with Corpus.open(folder, identity, older_too=True) as corpus, corpus.write_schema() as tx:
        old = database.read_revision(tx.connection)
        new = database.list_known_revisions()[-1]
        if old == new:
            return None
        copy = folder / COPIES / f"before-upgrade-from-{old}-{new_id(6)}.sqlite"
        with corpus.read() as source:
            copy_to_file(source, copy)
        before = _count_all_rows(tx.connection)
        try:
            command.upgrade(build_alembic_config(tx.connection), "head")
        except Exception as error:
            raise CorpusError(f"The upgrade failed, and nothing was changed: {error}") from error
        _require_intact(tx.connection, before)
        tx.log("db upgrade", {"from": old, "to": new}, setup=True)
    return copy


def apply_fields(corpus: Corpus, wanted: Fields) -> dict[str, list[str]]:
    """Changes the corpus's fields, and gives the names that were added, changed and removed. No label is lost."""
    with corpus.write_schema() as tx:
        corpus.require_unsealed()
        old = {field.name: field for field in corpus.fields}
        new = {field.name: field for field in wanted}
        problems = [loss for name in old for loss in _find_lost_labels(tx, old[name], new.get(name))]
        if problems:
            raise Problems("That would lose labels, so nothing was changed:", problems)
        changes = {
            "added": [name for name in new if name not in old],
            "changed": [name for name in new if name in old and old[name] != new[name]],
            "removed": [name for name in old if name not in new],
        }
        if list(old.values()) != list(new.values()):
            store_fields(tx.connection, wanted)
            before = _count_all_rows(tx.connection)
            for owner in TABLE_NAMES:
                _alter_label_table(tx, owner, wanted)
            _require_intact(tx.connection, before)
            tx.log("fields apply", changes, setup=True)
    return changes


def copy_database(source: Connection, target: Connection) -> None:
    """Copies the schema and every row into an empty database, on either engine."""
    create_schema(target, database.read_revision(source))
    create_label_tables(target, load_fields(source))
    schema = MetaData()
    schema.reflect(target)
    for copied in schema.sorted_tables:
        if copied.name != "alembic_version":
            rows = source.execute(select(copied).execution_options(yield_per=_ROWS_AT_ONCE))
            for batch in rows.mappings().partitions():
                target.execute(insert(copied), [dict(row) for row in batch])
    _require_intact(target, _count_all_rows(source))


def copy_to_file(source: Connection, path: Path) -> None:
    """Copies what `source` sees to an SQLite file, which takes its name once it is whole."""
    path.parent.mkdir(exist_ok=True)
    partial = path.with_suffix(".partial")
    engine = database.sqlite_engine(partial)
    try:
        if database.is_sqlite(source):
            with engine.connect() as target:
                source.connection.backup(target.connection.driver_connection)
        else:
            with database.writing(engine, foreign_keys=False) as target:
                copy_database(source, target)
        database.close_into_one_file(engine)
        partial.rename(path)
    finally:
        engine.dispose()
        database.delete_sqlite(partial)


def _find_lost_labels(tx: Transaction, old: Field, new: Field | None) -> list[str]:
    column = tx.corpus.labels.of(old.owner).c[old.name]
    if new is not None and (old.owner, old.type) == (new.owner, new.type):
        dropped = [value for value in old.values if value not in new.values]
        used = tx.execute(select(column, func.count()).where(column.in_(dropped)).group_by(column))
        return [f'{old.name} "{value}" is in use on {count(uses, old.owner)}.' for value, uses in used]
    uses = tx.execute(select(func.count(column))).scalar_one()
    if not uses:
        return []
    change = "be left out" if new is None else f"become a {new.owner} field of type {new.type}"
    return [f"{old.name} is in use on {count(uses, old.owner)}, so it cannot {change}."]


def _alter_label_table(tx: Transaction, owner: Owner, wanted: Fields) -> None:
    """Drops and then adds columns and checks, in two passes, so that a column can come back with another type."""
    old = [field for field in tx.corpus.fields if field.owner == owner]
    new = [field for field in wanted if field.owner == owner]
    kept_columns = {(f.name, f.type) for f in old} & {(f.name, f.type) for f in new}
    kept_checks = {(f.name, f.values) for f in old} & {(f.name, f.values) for f in new}
    name = TABLE_NAMES[owner]
    operations = Operations(MigrationContext.configure(tx.connection))
    with operations.batch_alter_table(name, copy_from=tx.corpus.labels.of(owner)) as batch:
        for field in old:
            if field.values and (field.name, field.values) not in kept_checks:
                batch.drop_constraint(str(label_check(field).name), type_="check")
            if (field.name, field.type) not in kept_columns:
                batch.drop_column(field.name)
    with operations.batch_alter_table(name, table_kwargs={"sqlite_with_rowid": False}) as batch:
        for field in new:
            if (field.name, field.type) not in kept_columns:
                batch.add_column(label_column(field))
            if field.values and (field.name, field.values) not in kept_checks:
                check = label_check(field)
                batch.create_check_constraint(str(check.name), check.sqltext)


def _count_rows(connection: Connection, name: str) -> int:
    return connection.execute(select(func.count()).select_from(table(name))).scalar_one()


def _count_all_rows(connection: Connection) -> dict[str, int]:
    return {name: _count_rows(connection, name) for name in inspect(connection).get_table_names()}


def _require_intact(connection: Connection, rows_before: dict[str, int]) -> None:
    rows_after = _count_all_rows(connection)
    shrunk = [name for name, rows in rows_before.items() if rows_after.get(name, 0) < rows]
    if shrunk:
        raise Damaged(f"That would have lost rows of {', '.join(shrunk)}. Nothing was changed.")
    if database.is_sqlite(connection):
        row = connection.exec_driver_sql("PRAGMA foreign_key_check").first()
        if row:
            raise Damaged(
                f"A row of {row.table} would refer to one that is not in {row.parent}. Nothing was changed."
            )
