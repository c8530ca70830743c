"""CORPUS_TEST_KILLS is the number of kills for each job on each engine. 25 gives 200 on each engine."""

import os
import random
import shutil
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import pytest

from corpus.custody.check import check
from corpus.store.corpus import Corpus
from corpus.store.settings import write_settings
from tests.builders import add_migration, every_byte, new_corpus
from tests.custody.jobs import JOBS, PLAIN_AUDIO
from tests.custody.kills import attempt
from tests.custody.three_calls import fill

KILLS = int(os.environ.get("CORPUS_TEST_KILLS", 2))

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


@pytest.fixture(params=JOBS)
def job(request):
    return JOBS[request.param]


@pytest.fixture
def staged(job, tmp_path, request, monkeypatch):
    """Gives a function that prepares the job's corpus on an engine, and that a function that copies it."""

    def stage(database):
        with new_corpus(tmp_path / "lab", database=database) as corpus:
            filled = fill(corpus)
            filled.outside = tmp_path
            job.prepare(filled)
        if hasattr(job, "migration"):
            add_migration(tmp_path, monkeypatch, job.migration)

        def copy(root):
            shutil.copytree(corpus.folder, root / "lab")
            if database:
                name = database.partition("?")[0].rpartition("/")[2]
                url = request.getfixturevalue("server").new_database(template=name)
                write_settings(root / "lab", replace(corpus.settings, database=url))
            return SimpleNamespace(**vars(filled) | {"root": root, "at": ("-C", root / "lab")})

        return copy

    return stage


def assert_recovers(job, filled, outcome):
    left = every_byte(filled.root)
    assert not any(stretch in left for stretch in PLAIN_AUDIO)
    with Corpus.open(filled.at[1], older_too=True) as corpus:
        assert check(corpus).faults == []
        assert job.holds(filled, corpus, outcome.acknowledged)
        assert outcome.status != 0 or job.finished(filled, corpus)
    assert attempt(job, filled).status == 0
    with Corpus.open(filled.at[1]) as corpus:
        assert job.finished(filled, corpus)
        assert check(corpus).faults == []


def test_a_kill_at_any_moment_loses_nothing_and_a_repeat_finishes(job, staged, database, tmp_path):
    copy, draw = staged(database), random.Random(type(job).__name__ + str(bool(database)))
    whole = attempt(job, copy(tmp_path / "whole"))
    assert whole.status == 0
    killed = tried = 0
    while killed < KILLS:
        tried += 1
        assert tried < 10 * KILLS + 10
        # By the clock too, to land inside a write, a commit or a vacuum.
        moment = (
            {"after": draw.uniform(0, whole.seconds)}
            if killed % 3 == 2
            else {"at_step": draw.randint(1, whole.steps)}
        )
        outcome = attempt(job, filled := copy(tmp_path / f"try {tried}"), **moment)
        assert outcome.status in (0, -9), moment
        killed += outcome.status == -9
        assert_recovers(job, filled, outcome)
        shutil.rmtree(filled.root)


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=12m", "tmpfs", disk], capture_output=True
    ).returncode:
        pytest.skip("mounting a small file system takes root")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_is_a_refusal_that_loses_nothing(job, staged, small_disk):
    copy, refused = staged(""), 0
    for index, kilobytes in enumerate([64, 200, 0, 36, 120, 400, 800, 1600][: max(2, KILLS)]):
        filled = copy(small_disk / str(index))
        (filler := small_disk / "filler").write_bytes(
            bytes(shutil.disk_usage(small_disk).free - 1024 * kilobytes)
        )
        outcome = attempt(job, filled)
        assert outcome.status in (0, 1)
        refused += outcome.status
        filler.unlink()
        assert_recovers(job, filled, outcome)
        shutil.rmtree(filled.root)
    assert refused
