"""No commit can meet a checkpoint, which is what SQLite's WAL-reset bug needs."""

import sqlite3
from contextlib import closing

import pytest

from corpus.store import database
from tests.builders import every_byte

MEGABYTE = 1 << 20


@pytest.fixture
def engine(tmp_path):
    engine = database.sqlite_engine(tmp_path / "db")
    write(engine, "CREATE TABLE things (content)")
    yield engine
    engine.dispose()


def write(engine, statement=f"INSERT INTO things VALUES (randomblob({MEGABYTE}))"):
    with database.writing(engine) as connection:
        connection.exec_driver_sql(statement)


def test_sqlite_never_checkpoints_by_itself(engine, tmp_path, monkeypatch):
    monkeypatch.setattr(database, "WAL_LIMIT", 100 * MEGABYTE)
    for _ in range(20):
        write(engine)
    assert (tmp_path / "db").stat().st_size < MEGABYTE


def test_nobody_can_write_as_a_checkpoint_starts(engine, tmp_path, monkeypatch):
    connect, could_write = sqlite3.connect, []

    def try_writing(statement):
        if "wal_checkpoint" in statement:
            with closing(connect(tmp_path / "db", timeout=0)) as other:
                try:
                    could_write.append(bool(other.execute("BEGIN IMMEDIATE")))
                except sqlite3.OperationalError:
                    could_write.append(False)

    def traced(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(try_writing)
        return connection

    monkeypatch.setattr(sqlite3, "connect", traced)
    for _ in range(20):
        write(engine)
    assert database.empty_wal(engine, patience=1)
    assert len(could_write) >= 3 and not any(could_write)


def test_the_log_stays_short_and_shrinks_again_after_a_long_reader(engine, tmp_path):
    with database.reading(engine) as reader:
        reader.exec_driver_sql("SELECT * FROM things").all()
        for _ in range(20):
            write(engine)
    write(engine)
    for _ in range(30):
        write(engine)
        assert (tmp_path / "db-wal").stat().st_size < 10 * MEGABYTE
    with database.reading(engine) as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM things").scalar() == 51
        assert connection.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"


def test_emptying_the_log_removes_deleted_rows_once_no_reader_needs_them(engine, tmp_path):
    write(engine, "INSERT INTO things VALUES ('a secret')")
    with database.reading(engine) as reader:
        reader.exec_driver_sql("SELECT * FROM things").all()
        write(engine, "DELETE FROM things")
        assert not database.empty_wal(engine, patience=0)
    assert b"a secret" in (tmp_path / "db-wal").read_bytes()
    assert database.empty_wal(engine, patience=0)
    assert b"a secret" not in every_byte(tmp_path)
