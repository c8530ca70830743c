"""Queries, plans and trials on generated corpora of 100,000 and 1,000,000 sides.

Lhotse brings PyTorch. If it lives in another environment, name that interpreter in LHOTSE_PYTHON.
"""

import gzip
import json
import os
import pickle
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pyarrow.parquet as pq

from corpus.dataset.layout import TRIALS_SCHEMA
from corpus.dataset.writer import ExportWriter
from corpus.fields.conditions import parse_condition
from corpus.records.query import load_side_table
from corpus.store.corpus import Corpus
from corpus.store.database import SQLITE_FILE
from corpus.subsets.request import read_request
from corpus.subsets.selection import select
from tests.benchmarks.harness import Result, run_command, scratch, timed
from tests.builders import large_corpus

WHERE = ["language=tur", "noise=weak", "net_seconds>=30", "sex=male"]
COLUMNS = ["side", "recording", "speaker", "sex", "language", "noise", "seconds", "net_seconds", "snr_db"]
REQUEST = """
[sides]
net_seconds = { min = 20 }
noise = { not = "strong" }
[known]
language = ["nld", "nld-t"]
[questioned]
language = ["tur", "nld"]
"""
LHOTSE = """
import sys, time
from lhotse import SupervisionSet

def wanted(s):
    return s.language == "tur" and s.gender == "male" and s.custom["noise"] == "weak" and s.custom["net_seconds"] >= 30

times = []
for _ in range(3):
    start = time.perf_counter()
    found = [s for s in SupervisionSet.from_jsonl_lazy(sys.argv[1]).filter(wanted)]
    times.append(time.perf_counter() - start)
print(sorted(times)[1], len(found))
"""
TRIALS = """
import pathlib, pickle, sys
from tests.benchmarks.bench_subsets import trial_selection, write_trials
write_trials(trial_selection(*pickle.load(sys.stdin.buffer)), pathlib.Path(sys.argv[1]))
print(next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1])
"""


def run():
    with scratch() as folder:
        request = folder / "request.toml"
        request.write_text(REQUEST)
        with large_corpus(folder / "lab", 100_000, verified=1) as corpus:
            query = timed(lambda: _query(corpus), 9)
            results = [_beside_lhotse(corpus, folder, query), _trials(corpus, folder)]
            results += [_trial_memory(corpus, folder)] if sys.platform == "linux" else []
        plan = timed(lambda: run_command("-C", folder / "lab", "plan", request))
        results.append(Result("`plan` at 100,000 sides, whole process", plan, limit=2))
        with Corpus.open(_tenfold(folder / "lab", folder / "large")) as corpus:
            growth = timed(lambda: _query(corpus)) / query
        results.append(Result("The query, from 100,000 to 1,000,000 sides", growth, "x", limit=12))
        growth = timed(lambda: run_command("-C", folder / "large", "plan", request), 1) / plan
        return [*results, Result("`plan`, from 100,000 to 1,000,000 sides", growth, "x", limit=12)]


def _query(corpus):
    return load_side_table(corpus, [parse_condition(text, corpus.fields) for text in WHERE], COLUMNS)


def _beside_lhotse(corpus, folder, ours):
    """The manifest has the same columns and no others, which is Lhotse at its fastest."""
    what, manifest = "A selective query into Arrow at 100,000 sides", folder / "supervisions.jsonl.gz"
    with gzip.open(manifest, "wt") as file:
        for side in load_side_table(corpus, (), COLUMNS).to_pylist():
            segment = {"id": side["side"], "recording_id": side["recording"], "start": 0.0, "channel": 0}
            segment |= {"duration": side["seconds"], "speaker": side["speaker"], "gender": side["sex"]}
            custom = {name: side[name] for name in ("noise", "net_seconds", "snr_db")}
            print(json.dumps(segment | {"language": side["language"], "custom": custom}), file=file)
    python = os.environ.get("LHOTSE_PYTHON", sys.executable)
    peer = subprocess.run([python, "-c", LHOTSE, manifest], capture_output=True, text=True)
    if "No module named 'lhotse'" in peer.stderr:
        return Result(f"{what} (Lhotse is not installed)", ours)
    assert peer.returncode == 0, peer.stderr
    seconds, found = peer.stdout.split()
    assert int(found) == len(_query(corpus))
    return Result(what, ours, peer="Lhotse", theirs=float(seconds), speedup=20)


def _men(corpus, trials):
    """As many sides as give that many trials, and their fields."""
    men = load_side_table(corpus, [parse_condition("sex=male", corpus.fields)]).sort_by("speaker")
    return men.take(np.arange(round(2.01 * trials**0.5))), corpus.fields


def trial_selection(sides, fields):
    """By halves, so that a cross-merge has no pair to throw away."""
    data = {"speakers": {"calibration": 0}, "trials": {"pairing": "halves", "same_day": True}}
    return select(sides, read_request(data, fields))


def write_trials(selection, folder):
    ExportWriter(folder).write_batches("ours.parquet", TRIALS_SCHEMA, selection.trials("test"))


def _cross_merge(sides, path):
    known, questioned = (
        sides.loc[sides[role], ["side", "speaker", "recording"]].add_prefix(f"{role}_")
        for role in ("known", "questioned")
    )
    trials = known.merge(questioned, how="cross")
    trials = trials[trials.pop("known_recording") != trials.pop("questioned_recording")]
    trials["same_speaker"] = trials["known_speaker"] == trials["questioned_speaker"]
    inverse = 1 / trials.groupby(["known_speaker", "questioned_speaker"])["same_speaker"].transform("size")
    trials["weight"] = inverse / inverse.groupby(trials["same_speaker"]).transform("sum")
    trials[TRIALS_SCHEMA.names].to_parquet(path, index=False)


def _trials(corpus, folder):
    selection = trial_selection(*_men(corpus, 10**7))
    sides = selection.sides("test").to_pandas()
    ours = timed(lambda: write_trials(selection, folder))
    theirs = timed(lambda: _cross_merge(sides, folder / "theirs.parquet"))
    weights = [pq.read_table(folder / f"{who}.parquet", columns=["weight"])[0] for who in ("ours", "theirs")]
    assert np.allclose(*weights, rtol=1e-9, atol=0)
    what = f"Writing {len(weights[0]) / 1e6:.1f} million trials, with weights"
    return Result(what, ours, peer="pandas cross-merge", theirs=theirs, speedup=2)


def _trial_memory(corpus, folder):
    """In a process that reads no corpus, which would take more than the trials do."""
    command = [sys.executable, "-c", TRIALS, folder]
    few, many = (
        int(subprocess.check_output(command, input=pickle.dumps(_men(corpus, trials)))) / 1024
        for trials in (10**7, 10**8)
    )
    return Result("Peak memory for 100 million trials", many, "MB", "10 million", few, speedup=0.8)


def _tenfold(lab, large):
    """Nine more copies of each row under new ids: enough to query and plan, but not to export."""
    shutil.copytree(lab, large)
    renamed = {"id", "recording", "speaker", "number", "other_number"}
    with closing(sqlite3.connect(large / SQLITE_FILE)) as database, database:
        database.execute("PRAGMA cache_size=-1000000")
        copies = "(" + " UNION ALL ".join(f"SELECT '{n}' AS copy" for n in range(1, 10)) + ")"
        for table in ("speakers", "speaker_labels", "recordings", "sides", "side_labels"):
            names = [row[1] for row in database.execute(f"PRAGMA table_info({table})")]
            columns = ", ".join(f'"{name}"' + " || copy" * (name in renamed) for name in names)
            database.execute(f"INSERT INTO {table} SELECT {columns} FROM {table}, {copies}")
    return large
