"""An `init` or a `db move` that was killed can be repeated in place, and the repeat destroys nobody's data."""

import shutil
from types import SimpleNamespace
from unittest import mock

import pytest
from sqlalchemy import text

from corpus.custody.check import check
from corpus.errors import BadInput, NotAllowed
from corpus.store.corpus import Corpus
from corpus.store.creation import move_database
from corpus.store.database import connect
from tests.builders import add_call, all_rows, in_sql, new_corpus
from tests.custody.kills import attempt
from tests.custody.test_crashes import KILLS

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")

LAST_STEPS = 26  # from before the first commit to the end


def killed(work, root, step=None):
    root.mkdir(exist_ok=True)
    return attempt(SimpleNamespace(run=lambda *_: work()), SimpleNamespace(root=root), at_step=step)


def moments(steps):
    """A sample of the steps, dense near the end. With CORPUS_TEST_KILLS=25, all of those last ones."""
    last = range(steps - LAST_STEPS, steps + 1, max(1, 6 // KILLS))
    return [*range(1, last[0], max(1, last[0] // KILLS)), *last]


def interrupted_before_its_settings(module, work):
    with (
        mock.patch(f"{module}.write_settings", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        work()


def test_an_init_that_is_killed_at_any_step_can_be_repeated(tmp_path, database, request):
    def init(root):
        url = database and request.getfixturevalue("server").new_database()
        return lambda: new_corpus(root / "lab", database=url).close()

    for step in moments(killed(init(tmp_path / "whole"), tmp_path / "whole").steps):
        root = tmp_path / str(step)
        work = init(root)
        killed(work, root, step)
        if not (root / "lab" / "corpus.toml").exists():
            work()
            assert not list((root / "lab").glob(".*")), step
        with Corpus.open(root / "lab") as corpus:
            add_call(corpus)
            assert check(corpus).faults == []


def test_a_repeated_init_may_name_other_settings_and_the_other_engine(tmp_path, database, server):
    folder = tmp_path / "lab"
    interrupted_before_its_settings("corpus.store.creation", lambda: new_corpus(folder, database=database))
    other = "" if database else server.new_database()
    with new_corpus(folder, database=other, region="NL") as corpus:
        assert corpus.history.current.founding["region"] == "NL"
        assert (folder / "corpus.sqlite").exists() == (not other)


def test_a_repeated_init_spares_a_corpus_that_lost_its_settings(tmp_path, lab, database):
    add_call(lab)
    before = all_rows(lab)
    (lab.folder / "corpus.toml").unlink()
    (lab.folder / ".unfinished").mkdir()
    with pytest.raises(BadInput, match="not empty"):
        new_corpus(lab.folder, database=database)
    shutil.rmtree(lab.folder / "vault")
    with pytest.raises(BadInput, match="already has tables"):
        new_corpus(lab.folder, database=database)
    assert all_rows(lab) == before


def test_a_repeat_on_postgres_spares_another_corpus_and_other_tables(tmp_path, server):
    mine, theirs = server.new_database(), server.new_database()
    interrupted_before_its_settings(
        "corpus.store.creation", lambda: new_corpus(tmp_path / "a", database=mine)
    )
    with new_corpus(tmp_path / "theirs", database=theirs) as other, new_corpus(tmp_path / "b") as moving:
        before = all_rows(other)
        with pytest.raises(BadInput, match="already has tables"):
            new_corpus(tmp_path / "a", database=theirs)
        url = server.new_database()
        interrupted_before_its_settings("corpus.store.creation", lambda: move_database(moving, url))
        for taken in (theirs, mine):
            with pytest.raises(BadInput, match="already has tables"):
                move_database(moving, taken)
        assert all_rows(other) == before
    target = SimpleNamespace(engine=connect(tmp_path, mine))
    in_sql(target, text("CREATE TABLE ledger AS SELECT 7 AS amount"))
    with pytest.raises(BadInput, match="already has tables"):
        new_corpus(tmp_path / "a", database=mine)
    assert all_rows(target)["ledger"] == [{"amount": 7}]
    target.engine.dispose()


def test_a_move_to_postgres_that_is_killed_at_any_step_can_be_repeated(tmp_path, server):
    with new_corpus(tmp_path / "lab") as corpus:
        add_call(corpus)

    def move(root):
        shutil.copytree(corpus.folder, root / "lab")
        url = server.new_database()
        return lambda: move_database(Corpus.open(root / "lab"), url)

    for step in moments(killed(move(tmp_path / "whole"), tmp_path / "whole").steps):
        root = tmp_path / str(step)
        work = move(root)
        killed(work, root, step)
        with Corpus.open(root / "lab") as meanwhile:
            add_call(meanwhile)
        work()
        assert {path.name for path in (root / "lab").iterdir()} == {"corpus.toml", "vault"}, step
        with Corpus.open(root / "lab") as moved:
            assert moved.settings.database and len(all_rows(moved)["sides"]) == 4
            assert check(moved).faults == []


@pytest.mark.parametrize("worked_on", [False, True])
def test_a_repeated_move_to_postgres_minds_a_program_that_has_the_old_file_open(tmp_path, server, worked_on):
    url = server.new_database()
    with new_corpus(tmp_path / "lab") as still_open:
        with (
            mock.patch("corpus.store.creation._mark_moved", side_effect=KeyboardInterrupt),
            pytest.raises(KeyboardInterrupt),
        ):
            move_database(still_open, url)
        with Corpus.open(tmp_path / "lab") as corpus:
            if worked_on:
                add_call(still_open)
                with pytest.raises(BadInput, match="holds work"):
                    move_database(corpus, url)
                assert (tmp_path / "lab" / "corpus.sqlite").exists()
            else:
                move_database(corpus, url)
                with pytest.raises(NotAllowed, match="has moved"):
                    add_call(still_open)
