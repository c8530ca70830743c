"""On a real Dask scheduler with two workers, which these tests start on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from corpus import parallel
from corpus.errors import BadInput, CorpusError
from corpus.models.speaker import load_model
from corpus.validation.embeddings import embed, read_embeddings

distributed = pytest.importorskip("distributed")

# It notes each call, and does what a file beside it says: stop or die at the tenth, or wait.
MODEL = """
import os, signal, time
from pathlib import Path

def embed(samples, rate):
    here = Path(__file__).parent
    with (here / "calls").open("a") as calls:
        calls.write(f"{os.getpid()} {samples[:9].tobytes().hex()}\\n")
    if len((here / "calls").read_text().splitlines()) >= 10:
        if (here / "fail").exists():
            raise RuntimeError("interrupted")
        while (here / "wait").exists():
            time.sleep(0.05)
        try:
            (here / "die").unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        except FileNotFoundError:
            pass
    return samples[:8] + (here / "new weights").exists()
"""


@contextmanager
def running_cluster(folder, workers=2):
    def start(program, *options):
        command = [
            sys.executable,
            "-m",
            f"distributed.cli.dask_{program}",
            "--host",
            "127.0.0.1",
            "--no-dashboard",
        ]
        with (folder / "log").open("a") as log:
            arguments = [*command, "--dashboard-address", "127.0.0.1:0", "--scheduler-file", file, *options]
            started.append(subprocess.Popen(arguments, stdout=log, stderr=log, cwd=folder))

    folder.mkdir()
    started, file = [], folder / "scheduler.json"
    try:
        start("scheduler", "--port", "0")
        for _ in range(workers):
            start("worker", "--nthreads", "1", "--no-nanny", "--local-directory", folder)
        with distributed.Client(scheduler_file=str(file), timeout=90, set_as_default=False) as client:
            until(lambda: len(client.nthreads()) == workers)
        yield SimpleNamespace(
            address=json.loads(file.read_text())["address"], scheduler=started[0], workers=started[1:]
        )
    finally:
        for process in started:
            process.kill()
            process.wait()


@pytest.fixture
def model(tmp_path):
    (tmp_path / "noting.py").write_text(MODEL)
    return load_model(f"{tmp_path}/noting.py:embed")


def calls(model):
    path = model.path.with_name("calls")
    return [line.split() for line in path.read_text().splitlines()] if path.exists() else []


def until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def forget(export):
    for path in export.folder.glob("cache/*/*"):
        path.unlink()


def test_a_cluster_gives_the_local_results_even_when_a_worker_is_killed(cli, spoken, model, tmp_path):
    local, local_baseline = embed(spoken, model), embed(spoken)
    forget(spoken)
    (tmp_path / "calls").unlink()
    with running_cluster(tmp_path / "cluster") as cluster:
        cli("embed", spoken.folder, "--scheduler", cluster.address)
        assert np.array_equal(read_embeddings(spoken).vectors, local_baseline.vectors)

        (tmp_path / "die").touch()
        remote = embed(spoken, model, scheduler=cluster.address)
        assert sorted(worker.poll() or 0 for worker in cluster.workers) == [-9, 0]
        assert {int(pid) for pid, _ in calls(model)} == {worker.pid for worker in cluster.workers}
        assert remote.clips == local.clips
        assert np.array_equal(remote.vectors, local.vectors)

        forget(spoken)
        (tmp_path / "calls").unlink()
        (tmp_path / "wait").touch()
        with ThreadPoolExecutor(1) as background, pytest.MonkeyPatch.context() as patch:
            patch.setattr(parallel, "_SECONDS_TO_CONNECT", 2)
            work = background.submit(embed, spoken, model, scheduler=cluster.address)
            until(lambda: len(calls(model)) >= 10)
            cluster.scheduler.kill()
            with pytest.raises(CorpusError, match="was lost"):
                work.result(60)
    (tmp_path / "wait").unlink()
    assert np.array_equal(embed(spoken, model).vectors, local.vectors)
    assert len(calls(model)) <= len(local.clips) + 4  # what was under way, and one to check the model


def test_finished_work_is_not_repeated_after_the_command_is_killed(spoken, model, tmp_path):
    (tmp_path / "wait").touch()
    arguments = ["embed", spoken.folder, "--model", f"{model.path}:embed", "--jobs", "1"]
    with subprocess.Popen([sys.executable, "-m", "corpus.cli", *arguments]) as command:
        try:
            until(lambda: len(list(spoken.folder.glob("cache/*/*.npy"))) == 9 and len(calls(model)) == 10)
        finally:
            command.kill()
    (tmp_path / "wait").unlink()
    assert len(embed(spoken, model).clips) == 44
    # Twice only the side that was under way, and the one that checks the model.
    assert sorted(Counter(side for _, side in calls(model)).values()) == [1] * 42 + [2, 2]


def test_a_result_cut_short_or_a_changed_model_is_worked_out_again(spoken, model, tmp_path):
    (tmp_path / "fail").touch()
    with pytest.raises(BadInput, match="interrupted"):
        embed(spoken, model, jobs=1)
    (tmp_path / "fail").unlink()
    expected, before = embed(spoken, model), len(calls(model))
    os.truncate(next(spoken.folder.glob("cache/*/s0x0*")), 130)
    assert np.array_equal(embed(spoken, model).vectors, expected.vectors)
    assert len(calls(model)) == before + 2
    (tmp_path / "new weights").touch()
    assert embed(spoken, model).vectors.min() > 0 > expected.vectors.min()
    model.path.write_text(MODEL.replace("samples[:8]", "samples[:7]"))
    assert embed(spoken, load_model(f"{model.path}:embed")).vectors.shape == (44, 7)


def test_a_scheduler_that_does_not_answer_or_has_no_workers_is_refused(cli, spoken, tmp_path, monkeypatch):
    with running_cluster(tmp_path / "cluster", workers=0) as cluster:
        assert (
            "has no workers" in cli("embed", spoken.folder, "--scheduler", cluster.address, status=1).stderr
        )
    monkeypatch.setattr(parallel, "_SECONDS_TO_CONNECT", 0.2)
    with socket.socket() as deaf:  # held, so that the port is nobody else's
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        assert (
            "No Dask scheduler answers"
            in cli("embed", spoken.folder, "--scheduler", address, status=1).stderr
        )


def test_ctrl_c_twice_ends_a_model_that_is_stuck(spoken, model, tmp_path):
    (tmp_path / "wait").touch()
    arguments = [sys.executable, "-m", "corpus.cli", "embed", spoken.folder, "--model", f"{model.path}:embed"]
    attentive = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job inherits SIG_IGN
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, preexec_fn=attentive) as command:
        try:
            until(lambda: len(calls(model)) >= 10)
            command.send_signal(signal.SIGINT)
            with pytest.raises(subprocess.TimeoutExpired):
                command.wait(1.5)
            command.send_signal(signal.SIGINT)
            assert "Traceback" not in command.communicate(timeout=60)[1]
        finally:
            command.kill()
    assert command.returncode == 130
