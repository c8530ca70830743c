"""Connects to SQLite or PostgreSQL, runs transactions and large queries on either, and knows the schema's version."""

import pkgutil
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy import Connection, Engine
from sqlalchemy.exc import ArgumentError, DatabaseError, DataError, OperationalError

from corpus.disk import create_file
from corpus.errors import BadInput, CorpusError, Damaged, NotAllowed

__all__ = ["Connection"]  # for the annotations of code that may not import SQLAlchemy

Item = TypeVar("Item")
Query = sa.Select[*tuple[Any, ...]]

MOVED = "moved"
"""Stands for the schema's revision in an SQLite file whose corpus has moved to PostgreSQL."""

SQLITE_FILE = "corpus.sqlite"
SQLITE_ENDINGS = ("", "-wal", "-shm", "-journal")
WAL_LIMIT = 8 << 20
"""A commit that leaves the write-ahead log longer than this, in bytes, is followed by a checkpoint."""

_PAGE_SIZE = 8192
_EMPTIED_WAL = 3 * _PAGE_SIZE  # room for one small commit, with its headers
_SECONDS_BETWEEN_TRIES = 0.05
_SECONDS_TO_WAIT_FOR_LOCK = 600
_INSUFFICIENT_PRIVILEGE = "42501"  # PostgreSQL's code
# How the types of shared file systems begin, after any "fuse.".
_SHARES = (
    *("nfs", "cifs", "smb", "afp", "afs", "webdav", "davfs", "sshfs", "gvfsd-fuse"),  # of a network
    *("ceph", "lustre", "gpfs", "glusterfs", "beegfs", "fhgfs", "gfs2", "ocfs2"),  # of a cluster
    *("rclone", "s3fs", "gcsfuse"),  # of a cloud
    *("9p", "vboxsf", "virtiofs", "vmhgfs", "prl_fs", "drvfs", "grpcfuse"),  # of a virtual machine's host
)
_REMEDIES = {
    "readonly database": "Every member needs to write in the corpus's folder, since their work is logged there.",
    "password": "Give the password in ~/.pgpass or in PGPASSWORD.",
}
_PRAGMAS = (
    f"page_size={_PAGE_SIZE}",
    "journal_mode=WAL",
    "wal_autocheckpoint=0",  # see _checkpoint
    f"journal_size_limit={WAL_LIMIT}",
    "synchronous=FULL",
    "fullfsync=ON",
    "foreign_keys=ON",
    "secure_delete=ON",
    "temp_store=MEMORY",
    "cache_size=-65536",
)


def connect(folder: Path, url: str = "") -> Engine:
    """Opens the corpus's database: the server at `url`, or else the SQLite file in its folder."""
    if url:
        return _connect_to_server(url)
    refuse_network_share(folder)
    if not (folder / SQLITE_FILE).is_file():
        raise Damaged(f"{folder / SQLITE_FILE} is missing. `corpus restore` brings a backup back.")
    return sqlite_engine(folder / SQLITE_FILE)


def sqlite_engine(path: Path) -> Engine:
    create_file(path)  # SQLite itself would let others read it, and deny a group what the umask allows
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(path.absolute())),
        connect_args={"timeout": _SECONDS_TO_WAIT_FOR_LOCK, "isolation_level": None},
        hide_parameters=True,
    )
    sa.event.listen(engine, "connect", _prepare)
    return engine


def close_into_one_file(engine: Engine) -> None:
    """Folds the write-ahead log in, and closes. Closing alone would keep quiet about a full disk.

    It is only for a copy that no other program has open. `empty_wal` is for a corpus.
    """
    with explaining_errors(), engine.connect() as connection:
        connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
    engine.dispose()


def empty_wal(engine: Engine, patience: float) -> bool:
    """Cuts every old page off the write-ahead log. False if a reader still needs one after `patience` seconds.

    `wal_checkpoint(TRUNCATE)` would not do: when it cannot get the write lock, it checkpoints without it.
    """
    deadline = time.monotonic() + patience
    with explaining_errors(), closing(_connect_plainly(engine, patience)) as writer:
        writer.execute("PRAGMA journal_size_limit=0")
        while True:
            with _unless_busy():
                _checkpoint(engine, patience)
                # The first commit after a complete checkpoint starts the log again, and cuts it to the limit.
                writer.execute("PRAGMA user_version=0")
                if _measure_wal(engine) <= _EMPTIED_WAL:
                    return True
            if time.monotonic() > deadline:
                return False
            time.sleep(_SECONDS_BETWEEN_TRIES)


def delete_sqlite(path: Path) -> None:
    for suffix in SQLITE_ENDINGS:
        path.with_name(path.name + suffix).unlink(missing_ok=True)


def without_password(url: str) -> str:
    """Gives the address as it may be saved and shown."""
    parsed = _parse_url(url).difference_update_query(["password", "sslpassword"])
    saved = sa.URL.create(
        "postgresql", parsed.username, None, parsed.host, parsed.port, parsed.database, parsed.query
    )
    return saved.render_as_string()


def has_password(url: str) -> bool:
    return _parse_url(url) != _parse_url(without_password(url))


def is_sqlite(connection: Connection | Engine) -> bool:
    return connection.dialect.name == "sqlite"


@contextmanager
def reading(engine: Engine) -> Iterator[Connection]:
    """Gives one consistent view, whatever others commit meanwhile."""
    with explaining_errors(), engine.connect() as connection:
        if is_sqlite(connection):
            connection.exec_driver_sql("BEGIN")
        else:
            connection.execution_options(isolation_level="REPEATABLE READ")
        yield connection


@contextmanager
def writing(engine: Engine, foreign_keys: bool = True) -> Iterator[Connection]:
    """Commits unless an error passes. On PostgreSQL the caller then locks the head row."""
    with explaining_errors(), engine.connect() as connection:
        try:
            if is_sqlite(connection):
                if not foreign_keys:  # has no effect after BEGIN
                    connection.exec_driver_sql("PRAGMA foreign_keys=OFF")
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection
            connection.commit()
        finally:
            if not foreign_keys:
                connection.invalidate()
    if is_sqlite(engine) and _measure_wal(engine) > WAL_LIMIT:
        # The commit stands whatever happens here. If another writer has the lock, the checkpoint falls to them.
        with suppress(sqlite3.OperationalError):
            _checkpoint(engine, patience=0)


@contextmanager
def explaining_errors() -> Iterator[None]:
    """Turns a full disk, a server that is down or a damaged file into a message. They are not the program's fault."""
    try:
        yield
    except DatabaseError as error:
        denied = getattr(error.orig, "sqlstate", None) == _INSUFFICIENT_PRIVILEGE
        damaged = type(error) is DatabaseError
        if not (denied or damaged or isinstance(error, OperationalError | DataError)):
            raise
        cause = str(error.orig).strip()
        advice = "".join(f"\n{remedy}" for sign, remedy in _REMEDIES.items() if sign in cause)
        raise CorpusError(f"The database cannot be used: {cause}{advice}") from None
    except UnicodeEncodeError:
        raise BadInput("That text is not valid Unicode. Check your terminal's encoding.") from None
    except sqlite3.OperationalError as error:  # from the driver's own copying and fetching
        raise CorpusError(f"The database cannot be used: {error}") from None


def batches(items: Iterable[Item], size: int = 5000) -> Iterator[list[Item]]:
    """Divides items into lists. The default size is what both engines take in one statement."""
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def select_among(
    connection: Connection, query: Query, column: sa.ColumnElement[Any], values: Iterable[object]
) -> list[sa.Row[*tuple[Any, ...]]]:
    """Gives the query's rows in which `column` has one of any number of values."""
    rows: list[sa.Row[*tuple[Any, ...]]] = []
    for batch in batches(values):
        rows += connection.execute(query.where(column.in_(batch)))
    return rows


def select_values(
    connection: Connection,
    wanted: sa.ColumnElement[Any],
    column: sa.ColumnElement[Any],
    values: Iterable[object],
) -> list[Any]:
    """Gives what `wanted` holds in the rows in which `column` has one of the values. Nulls are left out."""
    query = sa.select(wanted).where(wanted.is_not(None))
    return [row[0] for row in select_among(connection, query, column, values)]


def refuse_network_share(folder: Path) -> None:
    import psutil

    place = folder.resolve()
    mounts = [mount for mount in psutil.disk_partitions(all=True) if place.is_relative_to(mount.mountpoint)]
    shared = place.drive.startswith("\\\\")
    if mounts:
        innermost = max(
            reversed(mounts), key=lambda mount: len(mount.mountpoint)
        )  # of equals, the last mounted
        shared |= "remote" in innermost.opts.split(",")
        shared |= innermost.fstype.removeprefix("fuse.").startswith(_SHARES)
    if shared:
        raise NotAllowed(
            f"{folder} is on a network share, where SQLite can lose data. Keep the corpus on a local disk, or "
            "use PostgreSQL: `corpus init --database URL`, or `corpus db move URL` before you move the folder."
        )


def list_migration_folders() -> list[str]:
    return list(import_module("corpus.migrations.versions").__path__)


def list_known_revisions() -> list[str]:
    """Lists them by the migrations' file names, as in 0001_first.py, which spares importing Alembic."""
    return sorted(module.name.split("_")[0] for module in pkgutil.iter_modules(list_migration_folders()))


def read_revision(connection: Connection) -> str:
    if not sa.inspect(connection).has_table("alembic_version"):
        raise Damaged("The database holds no corpus. Check `database` in corpus.toml, or restore a backup.")
    return str(connection.scalar(sa.text("SELECT version_num FROM alembic_version")))


def require_usable(connection: Connection, older_too: bool = False) -> None:
    """Refuses a database whose schema is not this release's."""
    revision = read_revision(connection)
    known = list_known_revisions()
    if revision == MOVED:
        raise NotAllowed("The database has moved to PostgreSQL. Start this program again.")
    if revision not in known:
        raise NotAllowed(
            f"This corpus has schema {revision}, from a newer release than this one, which knows up to "
            f"{known[-1]}. Install the newer forensic-corpus."
        )
    if revision != known[-1] and not older_too:
        raise NotAllowed(
            f"This corpus has schema {revision}, and this release needs {known[-1]}. "
            "A manager brings it up to date with `corpus db upgrade`."
        )


def _checkpoint(engine: Engine, patience: float) -> None:
    """Copies the write-ahead log into the database, while another connection holds the write lock.

    Before 3.51.3, SQLite can lose a commit that is made just as a checkpoint starts (sqlite.org/wal.html, "The
    WAL-Reset Bug"). Its automatic checkpoints run without the write lock, so they are turned off.
    """
    with (
        closing(_connect_plainly(engine, patience)) as holder,
        closing(_connect_plainly(engine, patience)) as copier,
    ):
        holder.execute("BEGIN IMMEDIATE")
        copier.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()


def _connect_plainly(engine: Engine, patience: float) -> sqlite3.Connection:
    """Makes a connection outside the pool, which waits `patience` seconds for a lock."""
    connection = sqlite3.connect(str(engine.url.database), timeout=patience, isolation_level=None)
    _prepare(connection)
    return connection


def _prepare(connection: sqlite3.Connection, record: object = None) -> None:
    for pragma in _PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


@contextmanager
def _unless_busy() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        if not error.sqlite_errorname.startswith("SQLITE_BUSY"):
            raise


def _measure_wal(engine: Engine) -> int:
    try:
        return Path(f"{Path(str(engine.url.database)).resolve()}-wal").stat().st_size
    except FileNotFoundError:  # the last connection to close removes it
        return 0


def _parse_url(url: str) -> sa.URL:
    try:
        parsed = sa.make_url(url)
        if parsed.get_backend_name() in ("postgresql", "postgres"):
            return parsed.set(drivername="postgresql+psycopg")
    except (ArgumentError, ValueError):
        pass
    raise BadInput("A database is named as postgresql://USER@HOST/NAME.")


def _connect_to_server(url: str) -> Engine:
    try:
        return sa.create_engine(_parse_url(url), hide_parameters=True, pool_pre_ping=True)
    except ImportError:
        raise CorpusError(
            'PostgreSQL needs the "postgres" extra. In a copy of the source, run: pip install ".[postgres]"'
        ) from None
