"""Takes a corpus from SQLite to PostgreSQL."""

import os
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import Connection, MetaData, func, insert, inspect, select, table, text

from corpus.errors import BadInput, CorpusError, Damaged
from corpus.store import database, log, tables, unfinished
from corpus.store.corpus import COPIES, Corpus
from corpus.store.ids import new_id
from corpus.store.keys import Identity
from corpus.store.labels import create_label_tables, load_fields
from corpus.store.roster import Right
from corpus.store.settings import write_settings


def alembic_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("path_separator", "os")
    config.set_main_option("script_location", str(files("corpus.migrations")).replace("%", "%%"))
    config.set_main_option(
        "version_locations", os.pathsep.join(database.list_migration_folders()).replace("%", "%%")
    )
    return config


def create_schema(connection: Connection, revision: str = "head") -> None:
    if inspect(connection).get_table_names():
        raise BadInput("That database already has tables. A corpus needs an empty one of its own.")
    if not database.is_sqlite(connection) and connection.scalar(text("SHOW server_encoding")) != "UTF8":
        raise BadInput(
            "That database cannot hold every name and label. Make one with: createdb -E UTF8 -T template0"
        )
    command.upgrade(alembic_config(connection), revision)


@dataclass(frozen=True)
class SchemaStatus:
    """Where the database is, its schema and this release's, and how many recordings an upgrade left unrepaired."""

    database: str
    stored: str
    needed: str
    pending_repairs: int


def read_schema_status(folder: Path) -> SchemaStatus:
    with Corpus.open(folder, older_too=True) as corpus, corpus.read() as connection:
        corpus.require(Right.MANAGE)
        where = corpus.settings.database or str(folder / database.SQLITE_FILE)
        stored, needed = database.read_revision(connection), database.list_known_revisions()[-1]
        pending = 0
        if stored == needed:
            pending = connection.execute(
                select(func.count()).select_from(tables.pending_repairs)
            ).scalar_one()
        return SchemaStatus(where, stored, needed, pending)


def upgrade_schema(folder: Path, identity: Identity | None = None) -> Path | None:
    """All or nothing. Gives the copy that was made first, or None if the schema was current."""
    with Corpus.open(folder, identity, older_too=True) as corpus:
        corpus.require(Right.MANAGE)
        with corpus.write_schema() as tx:
            if (old := database.read_revision(tx.connection)) == (new := database.list_known_revisions()[-1]):
                return None
            copy = folder / COPIES / f"before-upgrade-from-{old}-{new_id(6)}.sqlite"
            with corpus.read() as source:
                copy_to_file(source, copy)
            before = count_rows(tx.connection)
            try:
                command.upgrade(alembic_config(tx.connection), "head")
            except Exception as error:
                raise CorpusError(f"The upgrade failed, and nothing was changed: {error}") from error
            require_intact(tx.connection, before)
            tx.log("db upgrade", {"from": old, "to": new}, setup=True)
    return copy


def count_rows(connection: Connection) -> dict[str, int]:
    names = inspect(connection).get_table_names()
    return {name: connection.scalar(select(func.count()).select_from(table(name))) or 0 for name in names}


def require_intact(connection: Connection, before: dict[str, int]) -> None:
    after = count_rows(connection)
    if emptied := [name for name, rows in before.items() if after.get(name, 0) < rows]:
        raise Damaged(f"That would have lost rows of {', '.join(emptied)}. Nothing was changed.")
    if database.is_sqlite(connection) and (
        row := connection.exec_driver_sql("PRAGMA foreign_key_check").first()
    ):
        raise Damaged(f"A row of {row[0]} would refer to one that is not in {row[2]}. Nothing was changed.")


def copy_database(source: Connection, target: Connection) -> None:
    """Every row, into an empty database on either engine."""
    create_schema(target, database.read_revision(source))
    create_label_tables(target, load_fields(source))
    found = MetaData()
    found.reflect(target)
    for copied in found.sorted_tables:
        if copied.name != "alembic_version":
            for rows in (
                source.execute(select(copied).execution_options(yield_per=5000)).mappings().partitions()
            ):
                target.execute(insert(copied), [dict(row) for row in rows])
    require_intact(target, count_rows(source))


def copy_to_file(source: Connection, path: Path) -> None:
    """What `source` sees, as an SQLite file that takes its name once it is whole."""
    path.parent.mkdir(exist_ok=True)
    engine = database.sqlite_engine(partial := path.with_suffix(".partial"))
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


def move_database(corpus: Corpus, url: str) -> str:
    """Moves the database, or finishes a move that was interrupted.

    Gives the address as it is saved. `corpus` is closed afterwards.
    """
    corpus.require(Right.MANAGE)
    saved = database.without_password(url)
    if not corpus.settings.database:
        _copy_and_switch(corpus, url)
    elif corpus.settings.database == saved:
        _retire_old_file(corpus)
    else:
        raise BadInput(
            f"This corpus is already on {corpus.settings.database}. To change servers, use pg_dump and "
            "pg_restore, and then `database` in corpus.toml."
        )
    corpus.close()
    database.delete_sqlite(corpus.folder / database.SQLITE_FILE)
    unfinished.finish(corpus.folder)
    return saved


def _copy_and_switch(corpus: Corpus, url: str) -> None:
    server = database.connect(corpus.folder, url)
    try:
        with corpus.write(Right.MANAGE) as tx:
            with database.writing(server) as target:
                unfinished.drop_earlier_attempt(corpus.folder, target)
                copy_database(tx.connection, target)
                log.append(target, tx.head, corpus.identity, "db move", {}, {})
                unfinished.leave_receipt(corpus.folder, target)
            write_settings(corpus.folder, replace(corpus.settings, database=database.without_password(url)))
            _mark_moved(corpus, tx.connection)
    finally:
        server.dispose()


def _retire_old_file(corpus: Corpus) -> None:
    """Marks the SQLite file as moved, where a move stopped just after corpus.toml had changed."""
    path = corpus.folder / database.SQLITE_FILE
    if not path.exists():
        return
    engine = database.sqlite_engine(path)
    try:
        with database.writing(engine) as old, corpus.read() as new:
            if database.read_revision(old) == database.MOVED:
                return
            head = log.read_head(old)
            if new.scalar(select(tables.log.c.hash).where(tables.log.c.seq == head.seq)) != head.hash:
                raise BadInput(
                    f"{path} holds work that is not on {corpus.settings.database}, from a program that was "
                    'still open. To keep that work, set database = "" in corpus.toml and repeat this command. '
                    "To do without it, delete that file."
                )
            _mark_moved(corpus, old)
    finally:
        engine.dispose()


def _mark_moved(corpus: Corpus, old: Connection) -> None:
    """Stops a program that still has the old file open from writing to it."""
    old.execute(text("UPDATE alembic_version SET version_num = :moved"), {"moved": database.MOVED})
    log.append(old, log.read_head(old), corpus.identity, "db move", {}, {}, setup=True)
