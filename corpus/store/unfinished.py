"""Tells what an interrupted `init` or `db move` left from somebody's data, so that the command can be repeated.

Each fills a database and then writes corpus.toml, and can stop in between. So before it commits, it leaves a
receipt in the corpus's folder, named by the head of the new log. A database whose head has a receipt there was
filled from this folder, and nobody has worked in it since.
"""

import shutil
from pathlib import Path

from sqlalchemy import Connection, MetaData, inspect

from corpus.disk import create_file, make_folder, sync
from corpus.store import log, tables
from corpus.store.settings import FILE

RECEIPTS = ".unfinished"
PARTIAL_SETTINGS = f".{FILE}.partial-*"

# Once the desk's tables are defined, the metadata holds all that migrations make.
_OUR_TABLES = {*tables.claims.metadata.tables, "speaker_labels", "side_labels", "alembic_version"}


def begin(folder: Path) -> None:
    """Marks the folder as one in which a command has not finished."""
    make_folder(folder / RECEIPTS)
    sync(folder)


def leave_receipt(folder: Path, connection: Connection) -> None:
    """Records the database as it is about to be committed."""
    begin(folder)
    create_file(folder / RECEIPTS / log.read_head(connection).hash)
    sync(folder / RECEIPTS)


def drop_earlier_attempt(folder: Path, connection: Connection) -> None:
    """Drops the tables that an interrupted attempt from this folder committed. Any others stay as they are."""
    receipts = {path.name for path in (folder / RECEIPTS).glob("*")}
    if not receipts or not _OUR_TABLES.issubset(inspect(connection).get_table_names()):
        return
    if log.read_head(connection, lock=True).hash in receipts:
        found = MetaData()
        found.reflect(connection, only=sorted(_OUR_TABLES))
        found.drop_all(connection)


def finish(folder: Path) -> None:
    """Removes the receipts, once corpus.toml names the database."""
    for partial in folder.glob(PARTIAL_SETTINGS):
        partial.unlink()
    shutil.rmtree(folder / RECEIPTS, ignore_errors=True)
