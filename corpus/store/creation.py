"""Makes a new corpus."""

import getpass
import secrets
from pathlib import Path

from sqlalchemy import insert, inspect

from corpus.disk import make_folder
from corpus.errors import BadInput
from corpus.fields.declarations import Fields
from corpus.formats.fields_file import default_fields
from corpus.store import database, log, migrate, tables, unfinished
from corpus.store.corpus import VAULT, Corpus
from corpus.store.keys import KEY_NAMES, Identity, new_key
from corpus.store.labels import create_label_tables, store_fields
from corpus.store.members import parse_member_name, save_member, wrap_keys
from corpus.store.roster import Member, Roster, pin_roster, read_history
from corpus.store.settings import FILE, Settings, parse_region, parse_timezone, write_settings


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
    url = database_url
    saved_url = url and database.without_password(url)
    settings = Settings(
        folder.resolve().name, parse_region(region), parse_timezone(timezone), solo, saved_url
    )
    founder = Member(me.public.id, parse_member_name(name or getpass.getuser()), "manager")
    require_room(folder, me)
    if url:
        engine = database.connect(folder, url)
        _delete_unfinished_sqlite(folder)
    else:
        database.refuse_network_share(folder)
        unfinished.begin(folder)
        engine = database.sqlite_engine(folder / database.SQLITE_FILE)
    with database.writing(engine, foreign_keys=False) as connection:
        require_room(folder, me)  # another `init` may have finished while this one waited for the lock
        unfinished.drop_earlier_attempt(folder, connection)
        migrate.create_schema(connection)
        unfinished.begin(folder)
        make_folder(folder / VAULT)
        store_fields(connection, fields := fields or default_fields())
        create_label_tables(connection, fields)
        head = log.Head(0, "", 0)
        connection.execute(insert(tables.head), {"id": 1, **vars(head)})
        fixed = {key: getattr(settings, key) for key in ("region", "timezone", "solo")}
        founding = {"id": secrets.token_hex(16), "founder": founder.id, **fixed}
        roster = Roster(founding, {founder.id: save_member(connection, founder, me.public)})
        roster = wrap_keys(connection, roster, {name: {1: new_key()} for name in KEY_NAMES})
        log.append(connection, head, me, "init", {"roster": roster.as_details()}, {}, setup=True)
        pin_roster(me, folder, read_history(connection), anew=True)
        unfinished.leave_receipt(folder, connection)
    write_settings(folder, settings)
    unfinished.finish(folder)
    return Corpus(folder, settings, engine, me)


def require_room(folder: Path, me: Identity) -> None:
    if (folder / FILE).exists():
        raise BadInput(f"{folder} is already a corpus. Nothing was changed.")
    if folder.exists() and is_in_use(folder):
        raise BadInput(
            f"{folder} is not empty. A corpus needs a new or empty folder, with nothing plain in it."
        )
    if me.path and me.path.resolve().is_relative_to(folder.resolve()):
        raise BadInput("Your identity file would lie inside the corpus that it opens. Keep it elsewhere.")


def is_in_use(folder: Path) -> bool:
    """Whether the folder holds anything besides what an interrupted `init` leaves."""
    held = set(folder.iterdir())
    if (folder / unfinished.RECEIPTS).is_dir():
        held -= {folder / unfinished.RECEIPTS, *folder.glob(unfinished.PARTIAL_SETTINGS)}
        held -= {folder / f"{database.SQLITE_FILE}{ending}" for ending in database.SQLITE_ENDINGS}
        if (folder / VAULT).is_dir() and not any((folder / VAULT).iterdir()):
            held.remove(folder / VAULT)
    return bool(held)


def _delete_unfinished_sqlite(folder: Path) -> None:
    """Deletes the file of an attempt on SQLite, when the repeat is on PostgreSQL."""
    path = folder / database.SQLITE_FILE
    if path.exists():
        engine = database.sqlite_engine(path)
        with database.writing(engine, foreign_keys=False) as connection:
            unfinished.drop_earlier_attempt(folder, connection)
            if inspect(connection).get_table_names():
                raise BadInput(f"{path} holds data. A corpus needs a new or empty folder.")
    database.delete_sqlite(path)
