"""Makes sure that what was deleted is gone from the disk too."""

import shutil
import time

from sqlalchemy import Connection, inspect, text
from sqlalchemy.exc import OperationalError

from corpus.disk import sync
from corpus.errors import CorpusError
from corpus.store import database
from corpus.store.corpus import COPIES, Corpus
from corpus.store.roster import Right

PATIENCE_MS = 10_000

_POLL_SECONDS = 0.05
_LOCK_NOT_AVAILABLE = "55P03"
_STATISTICS = "pg_catalog.pg_statistic"

# What makes PostgreSQL keep the rows that transaction :newest, or an earlier one, deleted. A transaction that has
# written counts in any database of the server. One that only reads counts in this database, or on a replica.
_OBSTACLES = text("""
    WITH newest AS (SELECT age(CAST(:newest AS xid)) AS age)
    SELECT 'process ' || pid || coalesce(' in database "' || datname || '"', ' for a replica')
    FROM pg_stat_activity, newest
    WHERE pid != pg_backend_pid() AND (
        age(backend_xid) >= newest.age
        OR age(backend_xmin) >= newest.age AND coalesce(datname = current_database(), true)
    )
    UNION ALL
    SELECT 'prepared transaction "' || gid || '"' FROM pg_prepared_xacts, newest
    WHERE age(transaction) >= newest.age
    UNION ALL
    SELECT 'replication slot "' || slot_name || '"' FROM pg_replication_slots, newest
    WHERE age(xmin) >= newest.age OR age(catalog_xmin) >= newest.age
""")

# VACUUM (FULL, FREEZE) sets relfrozenxid to the oldest transaction whose deleted rows it had to keep.
_REWRITTEN = text("""
    SELECT pg_relation_filenode(oid) AS file, age(relfrozenxid) < age(CAST(:newest AS xid)) AS clean
    FROM pg_class WHERE oid = CAST(:name AS regclass)
""")

_SAMPLED_COLUMNS = text("""
    SELECT attname, format_type(atttypid, atttypmod)
    FROM pg_attribute JOIN pg_stats USING (attname) JOIN pg_class ON pg_class.oid = attrelid
    WHERE attrelid = CAST(:name AS regclass) AND tablename = relname AND schemaname = current_schema()
""")


class NotFinished(CorpusError):
    """The rows are deleted, but their old pages are still on the disk."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"Not finished: the rows are deleted, but are still on the disk, since {cause}")


def scrub(corpus: Corpus) -> None:
    """Deletes stray vault files and copies, and rewrites the database. It fails while an old row is left."""
    with corpus.write(Right.MANAGE) as tx:
        tx.sweep(older_than=0)
        if (corpus.folder / COPIES).exists():
            shutil.rmtree(corpus.folder / COPIES)
        if corpus.settings.database:
            database.delete_sqlite(corpus.folder / database.SQLITE_FILE)  # left by an interrupted move
    for folder in (corpus.folder, *corpus.vault.folder.glob("??")):
        sync(folder)
    with database.explaining_errors(), corpus.engine.connect() as connection:
        try:
            if database.is_sqlite(connection):
                _scrub_sqlite(connection)
            else:
                _scrub_postgres(connection)
        finally:
            connection.invalidate()  # its time limit must not pass to the next user
    with corpus.write(Right.MANAGE) as tx:
        tx.log("swept")


def _scrub_sqlite(connection: Connection) -> None:
    connection.exec_driver_sql("VACUUM")
    if not database.empty_wal(connection.engine, PATIENCE_MS / 1000):
        raise NotFinished("another program is reading the database. Close it, and repeat this command.")


def _scrub_postgres(connection: Connection) -> None:
    """Rewrites every table, with its indexes and TOAST. The server empties the old files as it commits."""
    connection.execution_options(isolation_level="AUTOCOMMIT")
    connection.exec_driver_sql(f"SET lock_timeout={PATIENCE_MS}")
    quote = connection.dialect.identifier_preparer.quote
    names = [quote(name) for name in inspect(connection).get_table_names()]
    try:
        newest = _wait_for_older_transactions(connection)
        for name in names:
            _rewrite(connection, name, newest)
            _renew_statistics(connection, name)
        _rewrite(connection, _STATISTICS, _wait_for_older_transactions(connection))
    except OperationalError as error:
        if getattr(error.orig, "sqlstate", None) != _LOCK_NOT_AVAILABLE:
            raise
        raise NotFinished(
            "another program is using the database. Close it, and repeat this command."
        ) from None


def _wait_for_older_transactions(connection: Connection) -> str:
    """Gives the id of a transaction that is later than every deletion so far. It gives up waiting in the end."""
    newest = str(connection.scalar(text("SELECT CAST(pg_current_xact_id() AS xid)")))
    deadline = time.monotonic() + PATIENCE_MS / 1000
    while _find_obstacles(connection, newest) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    return newest


def _find_obstacles(connection: Connection, newest: str) -> list[str]:
    return list(connection.scalars(_OBSTACLES, {"newest": newest}))


def _rewrite(connection: Connection, name: str, newest: str) -> None:
    """Copies a table to new files, and proves that no row went along that `newest` or an earlier one deleted."""
    before = connection.execute(_REWRITTEN, {"name": name, "newest": newest}).one()
    connection.exec_driver_sql(f"VACUUM (FULL, FREEZE) {name}")
    after = connection.execute(_REWRITTEN, {"name": name, "newest": newest}).one()
    if after.file == before.file:  # for anyone but the owner, it only warns
        owner = "the database's owner" if name == _STATISTICS else "the tables' owner"
        raise NotFinished(f"only {owner} can rewrite {name}. Repeat this command as that database user.")
    if not after.clean:
        obstacles = ", ".join(_find_obstacles(connection, newest))
        cause = obstacles or "an older transaction, or its setting vacuum_defer_cleanup_age"
        raise NotFinished(
            f"PostgreSQL keeps them for {cause}. Have the server's administrator end that, and repeat this command."
        )


def _renew_statistics(connection: Connection, name: str) -> None:
    """Replaces the planner's statistics, which hold samples of each column's values."""
    if connection.exec_driver_sql(f"SELECT EXISTS (SELECT FROM {name})").scalar():
        connection.exec_driver_sql(f"ANALYZE {name}")
        return
    # ANALYZE leaves an empty table's statistics as they were. Giving a column a type drops them.
    quote = connection.dialect.identifier_preparer.quote
    for column, type in connection.execute(_SAMPLED_COLUMNS, {"name": name}).all():
        connection.exec_driver_sql(f"ALTER TABLE {name} ALTER COLUMN {quote(column)} TYPE {type}")
