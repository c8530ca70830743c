"""On PostgreSQL, erasing and sealing prove that the deleted rows have left the server's files, or say why not."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from corpus.store import scrub
from tests.builders import all_rows, every_byte, new_corpus
from tests.custody.three_calls import fill
from tests.postgres import private_server

psycopg = pytest.importorskip("psycopg")


@pytest.fixture(scope="module")
def server(server):
    """A second private server, which allows prepared transactions and logical replication."""
    with private_server() as second:
        with connect(second.url("postgres")) as connection:
            connection.execute("ALTER SYSTEM SET max_prepared_transactions = 1")
            connection.execute("ALTER SYSTEM SET wal_level = logical")
            (programs,) = connection.execute("SELECT setting FROM pg_config WHERE name = 'BINDIR'").fetchone()
        restart = [Path(programs, "pg_ctl"), "restart", "--wait", "-D", "data", "--log", "log"]
        subprocess.run(restart, user=second.folder.owner(), cwd=second.folder, check=True)
        yield second


@pytest.fixture
def filled(tmp_path, server, monkeypatch):
    monkeypatch.setattr(scrub, "PATIENCE_MS", 300)
    with new_corpus(tmp_path / "lab", database=server.new_database()) as corpus:
        yield fill(corpus)


@pytest.fixture(params=["erase", "seal"])
def command(request, filled):
    """Its arguments, and the stored bytes that it must destroy."""
    rows = all_rows(filled.corpus)
    if request.param == "seal":
        names = [row["name"] for table in ("speaker_names", "originals", "cases") for row in rows[table]]
        return (*filled.at, "seal", "--yes"), names
    names = [row["name"] for row in rows["speaker_names"] if row["speaker"] == filled.speaker]
    number = filled.corpus.keys.pseudonym("number", "1").encode()
    return (*filled.at, "erase", "--speaker", filled.speaker, "--reason", "an order", "--yes"), [
        *names,
        number,
    ]


def connect(url):
    return psycopg.connect(url, autocommit=True)


def found_in_files(filled, traces, flush=True):
    """In all files of the database: tables, indexes, TOAST, catalogues, and those that wait to be deleted."""
    with connect(filled.corpus.settings.database) as connection:
        where = "SELECT current_setting('data_directory') || '/base/' || oid FROM pg_database"
        (folder,) = connection.execute(f"{where} WHERE datname = current_database()").fetchone()
        if flush:
            connection.execute("CHECKPOINT")
    content = every_byte(Path(folder))
    return [trace for trace in traces if trace in content]


@contextmanager
def transaction_elsewhere(server):
    with connect(server.url("postgres")) as connection, connection.transaction():
        connection.execute("SELECT pg_current_xact_id()")
        yield f'process {connection.info.backend_pid} in database "postgres"'


@contextmanager
def prepared_transaction(server):
    with connect(server.url("postgres")) as connection:
        connection.execute("BEGIN; SELECT pg_current_xact_id(); PREPARE TRANSACTION 'forgotten'")
        try:
            yield 'prepared transaction "forgotten"'
        finally:
            connection.execute("ROLLBACK PREPARED 'forgotten'")


@contextmanager
def replication_slot(server):
    with connect(server.url("postgres")) as connection:
        connection.execute("SELECT pg_create_logical_replication_slot('idle', 'pgoutput')")
        try:
            yield 'replication slot "idle"'
        finally:
            connection.execute("SELECT pg_drop_replication_slot('idle')")


@pytest.mark.parametrize("obstacle", [transaction_elsewhere, prepared_transaction, replication_slot])
def test_it_is_not_finished_while_the_server_keeps_the_rows(filled, server, cli, command, obstacle):
    arguments, traces = command
    with connect(filled.corpus.settings.database) as connection:
        connection.execute("ANALYZE")
    assert found_in_files(filled, traces) == traces
    with obstacle(server) as cause:
        told = " ".join(cli(*arguments, status=1).stderr.split())
        assert "Not finished" in told and cause in told
        assert "Repeat that command" in cli(*filled.at, "status").stderr
    cli(*arguments)
    assert found_in_files(filled, traces, flush=False) == []
    assert found_in_files(filled, traces) == []


def test_the_samples_in_the_planners_statistics_go_too(filled, cli, command):
    arguments, traces = command
    with connect(filled.corpus.settings.database) as connection:
        connection.execute("ANALYZE")
    cli(*arguments)
    assert found_in_files(filled, traces) == []


def test_a_cause_that_cannot_be_named_still_fails(filled, server, cli, command, monkeypatch):
    monkeypatch.setattr(scrub, "_find_obstacles", lambda *_: [])
    with transaction_elsewhere(server):
        assert "Not finished" in cli(*command[0], status=1).stderr


def test_the_databases_owner_needs_no_further_rights(tmp_path, server, cli):
    url = server.new_database()
    with connect(url) as connection:
        connection.execute(
            f"CREATE ROLE keeper LOGIN; ALTER DATABASE {connection.info.dbname} OWNER TO keeper"
        )
    with new_corpus(tmp_path / "lab", database=url.replace("corpus@", "keeper@")) as corpus:
        filled = fill(corpus)
        cli(*filled.at, "erase", "--case", "Oak", "--reason", "an order", "--yes")
        assert "is sealed" in cli(*filled.at, "seal", "--yes").stdout
