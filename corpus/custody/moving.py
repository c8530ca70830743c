"""Takes a corpus from SQLite to PostgreSQL."""

from dataclasses import replace

from sqlalchemy import Connection, select, text

from corpus.errors import BadInput
from corpus.store import database, log, schema, tables, unfinished
from corpus.store.corpus import Corpus
from corpus.store.migrate import copy_database
from corpus.store.roster import Right
from corpus.store.settings import write_settings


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
            if schema.stored_revision(old) == schema.MOVED:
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
    old.execute(text("UPDATE alembic_version SET version_num = :moved"), {"moved": schema.MOVED})
    log.append(old, log.read_head(old), corpus.identity, "db move", {}, {}, setup=True)
