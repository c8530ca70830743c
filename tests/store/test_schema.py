import sqlite3
from types import SimpleNamespace

import pytest
from alembic import command
from sqlalchemy import text, update
from sqlalchemy.exc import IntegrityError

from corpus.audio.spans import Span
from corpus.custody.check import check
from corpus.errors import BadInput, CorpusError, NotAllowed, Problems
from corpus.formats.fields_file import default_fields, read_fields
from corpus.store import database as engines
from corpus.store import migrate, tables
from corpus.store.corpus import Corpus
from corpus.store.migrate import apply_fields
from tests.builders import (
    REBUILD_SIDES,
    add_call,
    add_migration,
    all_rows,
    annotate,
    join,
    new_corpus,
    side_of,
    verify,
)

OWN_FIELDS = """
[side.line]
type = "choice"
values = ["mobile", "it's \\"landline\\" 100% :x"]
[side.order]
type = "number"
[speaker.born]
type = "integer"
"""


def fields_from(tmp_path, toml):
    (path := tmp_path / "fields.toml").write_text(toml)
    return read_fields(path)


@pytest.fixture
def populated(tmp_path, database):
    with new_corpus(tmp_path / "lab", database=database, fields=fields_from(tmp_path, OWN_FIELDS)) as corpus:
        corpus.sides = [side for _ in range(2) for side in add_call(corpus, case="Elm", numbers=("1", "2"))]
        for side, name in zip(corpus.sides, ["Ash", "Birch", "Ash"], strict=False):
            annotate(corpus, side, name, spans=[Span(10, 900, "anonymise")], line="mobile", order=0.1)
        verify(corpus, *corpus.sides[:2])
        yield corpus


@pytest.fixture
def next_release(tmp_path, monkeypatch):
    return lambda body: add_migration(tmp_path, monkeypatch, body)


def test_the_migrations_give_the_tables_that_the_code_declares(lab):
    with lab.read() as connection:
        command.check(migrate.build_alembic_config(connection))
        connection.rollback()
    with pytest.raises(Exception, match="stray"), lab.write() as tx:
        tx.execute(text("ALTER TABLE sides ADD COLUMN stray TEXT"))
        command.check(migrate.build_alembic_config(tx.connection))


def test_sqlite_is_fully_synced_and_enforces_foreign_keys(tmp_path):
    with new_corpus(tmp_path / "lab") as corpus, corpus.read() as connection:
        asked = ("journal_mode", "synchronous", "foreign_keys")
        assert [connection.exec_driver_sql(f"PRAGMA {name}").scalar() for name in asked] == ["wal", 2, 1]


def test_constraints_hold_against_sql(populated):
    for table, values in (
        (tables.sides, {"state": "finished"}),
        (tables.sides, {"speaker": "000000"}),
        (tables.spans, {"stop": 0}),
        (populated.labels.side, {"line": "pigeon"}),
    ):
        with pytest.raises(IntegrityError), populated.write() as tx:
            tx.execute(update(table).values(values))


def test_every_row_survives_a_rebuild_of_the_sides_table(populated, next_release, cli):
    before = all_rows(populated)
    next_release(REBUILD_SIDES)
    assert "corpus db upgrade" in cli("-C", populated.folder, "status", status=1).stderr
    assert "needs 9000" in cli("-C", populated.folder, "db", "status").stdout
    cli("-C", populated.folder, "db", "upgrade")
    with Corpus.open(populated.folder) as upgraded:
        after = all_rows(upgraded)
        assert check(upgraded).faults == []
    assert {row.pop("added") for row in after["sides"]} == {None}
    assert after["log"].pop()["action"] == "db upgrade"
    assert all(before[name] for name in ("spans", "side_labels", "releases"))
    for name in before.keys() - {"head", "alembic_version"}:
        assert after[name] == before[name]
    (copy,) = (populated.folder / "copies").iterdir()
    with sqlite3.connect(copy) as old:
        assert old.execute("SELECT line, count(*) FROM side_labels").fetchall() == [("mobile", 3)]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (REBUILD_SIDES + "    1 / 0", "upgrade failed"),
        (REBUILD_SIDES + "    op.execute('DELETE FROM spans')", "lost rows of spans"),
    ],
    ids=["fails half-way", "loses rows"],
)
def test_a_bad_migration_changes_nothing(populated, next_release, body, message):
    before = all_rows(populated)
    next_release(body)
    with pytest.raises(CorpusError, match=message):
        migrate.upgrade_schema(populated.folder)
    assert all_rows(populated) == before


def test_a_newer_schema_stops_every_command(lab, cli):
    with lab.write() as tx:
        tx.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    for arguments in (["status"], ["db", "upgrade"]):
        assert "Install the newer" in cli("-C", lab.folder, *arguments, status=1).stderr


def test_fields_can_be_added_widened_retyped_and_removed_while_unused(populated, tmp_path):
    wider = OWN_FIELDS.replace('"mobile",', '"mobile", "voip",').replace('"integer"', '"code"')
    with join(populated, "annotator") as already_open:
        changes = apply_fields(populated, fields_from(tmp_path, wider + "[side.room]\ntype = 'code'"))
        assert changes == {"added": ["room"], "changed": ["born", "line"], "removed": []}
        annotate(already_open, populated.sides[3], line="voip", room="x")
    assert side_of(populated, populated.sides[0]).labels == {
        "language": "eng",
        "line": "mobile",
        "order": 0.1,
    }
    with pytest.raises(IntegrityError), populated.write() as tx:
        tx.execute(update(populated.labels.side).values(noise="deafening"))
    assert check(populated).faults == []
    without_born = wider.partition("[speaker.born]")[0] + "[side.room]\ntype = 'code'"
    assert apply_fields(populated, fields_from(tmp_path, without_born))["removed"] == ["born"]
    with populated.write() as tx:  # the rebuilt tables still follow their sides
        tx.delete(tables.sides.c.id, populated.sides[3:])
    assert len(all_rows(populated)["side_labels"]) == 3


def test_a_field_or_value_in_use_is_not_removed(populated, tmp_path):
    with pytest.raises(Problems, match="line is in use on 3 sides"):
        apply_fields(populated, default_fields())
    with pytest.raises(Problems, match='line "mobile" is in use on 3 sides'):
        apply_fields(populated, fields_from(tmp_path, OWN_FIELDS.replace('"mobile",', "")))


def test_sqlite_is_refused_on_a_network_share(tmp_path, monkeypatch):
    new_corpus(tmp_path / "moved there").close()
    mounts = [("/", "ext4"), (str(tmp_path), "nfs4"), (str(tmp_path / "local"), "ext4")]
    listed = [SimpleNamespace(mountpoint=place, fstype=kind, opts="rw") for place, kind in mounts]
    monkeypatch.setattr("psutil.disk_partitions", lambda all: listed)
    for attempt in (lambda: new_corpus(tmp_path / "lab"), lambda: Corpus.open(tmp_path / "moved there")):
        with pytest.raises(NotAllowed, match="PostgreSQL"):
            attempt()
    assert not (tmp_path / "lab").exists()
    new_corpus(tmp_path / "local" / "lab").close()


@pytest.mark.parametrize("url", ["postgresql://me:hunter2@db/lab", "postgres://me@db/lab?password=hunter2"])
def test_a_password_is_left_out_of_a_saved_address(url):
    assert engines.without_password(url) == "postgresql://me@db/lab"


def test_init_writes_no_password_and_takes_no_database_in_use(tmp_path, server, cli):
    url = server.new_database().replace("corpus@", "corpus:hunter2@")
    options = ("--region", "gb", "--timezone", "europe/london", "--database", url)
    assert "PGPASSWORD" in cli("init", tmp_path / "lab", *options).stderr
    assert "hunter2" not in (tmp_path / "lab/corpus.toml").read_text()
    latin = server.new_database("template0 ENCODING LATIN1 LOCALE 'C'")
    assert "UTF8" in cli("init", tmp_path / "other", *options[:-1], latin, status=1).stderr
    assert "already has tables" in cli("init", tmp_path / "other", *options, status=1).stderr


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("solo = false", "solo = true", "second listeners"),
        ('"GB"', '"NL"', "fixed at init"),
        ("min_seconds", "min_second", 'Did you mean "min_seconds"'),
        ("= 600", '= "long"', "must be a number"),
    ],
)
def test_settings_that_cannot_hold_are_refused(tmp_path, old, new, message):
    new_corpus(tmp_path / "lab").close()
    path = tmp_path / "lab/corpus.toml"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(BadInput, match=message):
        Corpus.open(tmp_path / "lab")
