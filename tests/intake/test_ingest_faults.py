import errno
import os
import signal
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
import soundfile
from sqlalchemy.exc import OperationalError

from corpus.errors import BadInput, CorpusError
from corpus.intake.ingest import ingest
from corpus.intake.storing import DeliveredFile, identify_file, store_audio
from corpus.store import tables
from corpus.store.corpus import Transaction
from tests.builders import conversation
from tests.intake.deliveries import column, samples_of, stored, vault_is_tidy, write


def repeat_finishes(lab, calls, number):
    result = ingest(lab, [calls])
    assert not result.problems and result.recordings + result.already_there == number
    recordings = stored(lab)
    assert len(recordings) == number and len(column(lab, tables.sides.c.id)) == 2 * number
    for name, recording in recordings.items():
        assert np.array_equal(samples_of(lab, recording), soundfile.read(calls / name, dtype="int16")[0])


# Commits after every recording, and dies, with its workers, at the nth call of one function.
KILLED = """
import os, signal, sys
from itertools import count
from pathlib import Path
from pkgutil import resolve_name
from corpus.intake import ingest
from corpus.store.corpus import Corpus

lab, calls, owner, name, nth = sys.argv[1:]
owner, counter = resolve_name(owner), count(1)
real = getattr(owner, name)
setattr(owner, name, lambda *a, **k: os.killpg(0, signal.SIGKILL) if next(counter) == int(nth) else real(*a, **k))
ingest._COMMIT_RECORDINGS = 1
ingest.ingest(Corpus.open(lab), [Path(calls)])
"""


@pytest.mark.parametrize(
    "moment",
    [
        ("os", "fsync", 7),
        ("corpus.store.corpus:Transaction", "log", 3),
        ("sqlalchemy:Connection", "commit", 4),
    ],
    ids=lambda moment: moment[1],
)
def test_a_killed_run_is_finished_by_repeating_it(lab, calls, moment):
    for index in range(24):
        write(calls / f"{index}.wav")
    command = [sys.executable, "-c", KILLED, *map(str, (lab.folder, calls, *moment))]
    assert subprocess.run(command, start_new_session=True).returncode == -signal.SIGKILL
    repeat_finishes(lab, calls, 24)
    with lab.write() as tx:
        tx.sweep(older_than=0)
    assert vault_is_tidy(lab)


@pytest.mark.parametrize("full", ["vault", "database"])
def test_a_full_disk_stops_the_run_cleanly_and_repeating_finishes_it(lab, calls, full):
    for index in range(40):
        write(calls / f"{index}.wav")
    sync = os.fsync

    def filling(descriptor):
        if len(list(lab.vault.ids())) > 30:
            raise OSError(errno.ENOSPC, "The disk is full")
        sync(descriptor)

    refusal = OperationalError("INSERT", None, Exception("The disk is full"))
    fault = (
        mock.patch("os.fsync", filling)
        if full == "vault"
        else mock.patch.object(Transaction, "log", side_effect=refusal)
    )
    # Only forked workers share the mock, and an earlier test may have left a thread.
    forking = mock.patch("threading.active_count", return_value=1)
    with fault, forking, pytest.raises(CorpusError, match=r"(?s)disk is full.*Repeating"):
        ingest(lab, [calls])
    assert vault_is_tidy(lab) and bool(stored(lab)) == (full == "vault")
    repeat_finishes(lab, calls, 40)


def test_two_runs_at_once_store_each_file_once(lab, calls):
    for index in range(20):
        write(calls / f"{index}.wav")
    command = [sys.executable, "-m", "corpus.cli", "-C", lab.folder, "ingest", calls]
    runs = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [run.wait() for run in runs] == [0, 0] and vault_is_tidy(lab)
    assert ingest(lab, [calls]).already_there == len(stored(lab)) == 20


def test_a_file_that_changes_while_it_is_read_is_left_out(lab, calls):
    write(calls / "1.wav")
    file = identify_file(DeliveredFile(str(calls), "1.wav"), None, alone=True)
    write(calls / "1.wav", conversation(5))
    with pytest.raises(BadInput, match="changed while it was read"):
        store_audio(lab.vault, [file])
    assert not list(lab.vault.ids())
