"""Fills a new database and makes it a corpus's own: for `init`, and for `db move` from SQLite to PostgreSQL.

Each fills the database and then writes corpus.toml, and can be interrupted in between. So that the command can be
repeated, it leaves a receipt in the corpus's folder before it commits, named by the head of the new log. A database
whose head has a receipt there was filled from this folder, and nobody has worked in it since.
"""

import getpass
import secrets
import shutil
from dataclasses import replace
from pathlib import Path

from sqlalchemy import Connection, MetaData, insert, inspect, select, text

from corpus.disk import create_file, make_folder, sync
from corpus.errors import BadInput
from corpus.fields.declarations import Fields
from corpus.formats.fields_file import default_fields
from corpus.store import database, log, migrate, tables
from corpus.store.corpus import VAULT, Corpus
from corpus.store.keys import KEY_NAMES, Identity, new_key
from corpus.store.labels import TABLE_NAMES, create_label_tables, store_fields
from corpus.store.members import parse_member_name, save_member, wrap_keys
from corpus.store.roster import Member, Right, Roster, pin_roster, read_history
from corpus.store.settings import FILE, Settings, parse_region, parse_timezone, write_settings

_RECEIPTS = ".unfinished"
_PARTIAL_SETTINGS = f".{FILE}.partial-*"
_OUR_TABLES = {*tables.metadata.tables, *TABLE_NAMES.values(), "alembic_version"}


def create_corpus(
    folder: Path,
    *,
    region: str,
    timezone: str,
    fields: Fields | None = None,
    solo: bool = False,
    database_url: str = "",
    name: str | None = None,
    identity: Identity | None = None,
) -> Corpus:
    """Makes a corpus and opens it. `name` is the founder's, and by default their login name.

    An attempt that was interrupted can be repeated, with the same settings or others.
    """
    me = identity or Identity.load()
    saved_url = database.without_password(database_url) if database_url else ""
    settings = Settings(
        folder.resolve().name, parse_region(region), parse_timezone(timezone), solo, saved_url
    )
    founder = Member(me.public.id, parse_member_name(name or getpass.getuser()), "manager")
    fields = fields or default_fields()
    require_room(folder, me)
    if database_url:
        engine = database.connect(folder, database_url)
        _delete_unfinished_sqlite(folder)
    else:
        database.refuse_network_share(folder)
        _mark_unfinished(folder)
        engine = database.sqlite_engine(folder / database.SQLITE_FILE)
    with database.writing(engine, foreign_keys=False) as connection:
        require_room(folder, me)  # another `init` may have finished while this one waited for the lock
        _drop_earlier_attempt(folder, connection)
        migrate.create_schema(connection)
        _mark_unfinished(folder)
        make_folder(folder / VAULT)
        store_fields(connection, fields)
        create_label_tables(connection, fields)
        _begin_log(connection, settings, founder, me)
        pin_roster(me, folder, read_history(connection), anew=True)
        _leave_receipt(folder, connection)
    write_settings(folder, settings)
    _remove_receipts(folder)
    return Corpus(folder, settings, engine, me)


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
    _remove_receipts(corpus.folder)
    return saved


def require_room(folder: Path, me: Identity) -> None:
    """Refuses a folder in which no new corpus may be made."""
    if (folder / FILE).exists():
        raise BadInput(f"{folder} is already a corpus. Nothing was changed.")
    if folder.exists() and is_in_use(folder):
        raise BadInput(
            f"{folder} is not empty. A corpus needs a new or empty folder, with nothing plain in it."
        )
    if me.path and me.path.resolve().is_relative_to(folder.resolve()):
        raise BadInput("Your identity file would lie inside the corpus that it opens. Keep it elsewhere.")


def is_in_use(folder: Path) -> bool:
    """Tells whether the folder holds anything besides what an interrupted `init` leaves."""
    held = set(folder.iterdir())
    if (folder / _RECEIPTS).is_dir():
        held -= {folder / _RECEIPTS, *folder.glob(_PARTIAL_SETTINGS)}
        held -= {folder / f"{database.SQLITE_FILE}{ending}" for ending in database.SQLITE_ENDINGS}
        if (folder / VAULT).is_dir() and not any((folder / VAULT).iterdir()):
            held.remove(folder / VAULT)
    return bool(held)


def _begin_log(connection: Connection, settings: Settings, founder: Member, me: Identity) -> None:
    """Makes the corpus's keys, and writes the first entry, whose roster has only the founder."""
    head = log.Head(seq=0, hash="", setup=0)
    connection.execute(insert(tables.head), {"id": 1, **vars(head)})
    fixed = {"region": settings.region, "timezone": settings.timezone, "solo": settings.solo}
    founding = {"id": secrets.token_hex(16), "founder": founder.id, **fixed}
    roster = Roster(founding, {founder.id: save_member(connection, founder, me.public)})
    roster = wrap_keys(connection, roster, {name: {1: new_key()} for name in KEY_NAMES})
    log.append(connection, head, me, "init", {"roster": roster.as_details()}, {}, setup=True)


def _delete_unfinished_sqlite(folder: Path) -> None:
    """Deletes the file of an attempt on SQLite, when the repeat is on PostgreSQL."""
    path = folder / database.SQLITE_FILE
    if path.exists():
        engine = database.sqlite_engine(path)
        with database.writing(engine, foreign_keys=False) as connection:
            _drop_earlier_attempt(folder, connection)
            if inspect(connection).get_table_names():
                raise BadInput(f"{path} holds data. A corpus needs a new or empty folder.")
    database.delete_sqlite(path)


def _copy_and_switch(corpus: Corpus, url: str) -> None:
    server = database.connect(corpus.folder, url)
    try:
        with corpus.write(Right.MANAGE) as tx:
            with database.writing(server) as target:
                _drop_earlier_attempt(corpus.folder, target)
                migrate.copy_database(tx.connection, target)
                log.append(target, tx.head, corpus.identity, "db move", {}, {})
                _leave_receipt(corpus.folder, target)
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


def _mark_unfinished(folder: Path) -> None:
    make_folder(folder / _RECEIPTS)
    sync(folder)


def _leave_receipt(folder: Path, connection: Connection) -> None:
    _mark_unfinished(folder)
    create_file(folder / _RECEIPTS / log.read_head(connection).hash)
    sync(folder / _RECEIPTS)


def _drop_earlier_attempt(folder: Path, connection: Connection) -> None:
    """Drops the tables that an interrupted attempt from this folder committed. Any others stay as they are."""
    receipts = {path.name for path in (folder / _RECEIPTS).glob("*")}
    if not receipts or not _OUR_TABLES.issubset(inspect(connection).get_table_names()):
        return
    if log.read_head(connection, lock=True).hash in receipts:
        schema = MetaData()
        schema.reflect(connection, only=sorted(_OUR_TABLES))
        schema.drop_all(connection)


def _remove_receipts(folder: Path) -> None:
    for partial in folder.glob(_PARTIAL_SETTINGS):
        partial.unlink()
    shutil.rmtree(folder / _RECEIPTS, ignore_errors=True)
