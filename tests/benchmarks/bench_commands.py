"""Every command and API call on a corpus, at three sizes on both engines. It takes about twelve minutes.

CORPUS_BENCH_SIZES=100,5000 and CORPUS_BENCH_ENGINES=SQLite make it shorter.
"""

import os
from contextlib import chdir
from pathlib import Path
from unittest import mock

from sqlalchemy import select

from corpus import api
from corpus.store import tables
from corpus.store.keys import Identity
from tests.benchmarks.harness import Line, Result, scratch, time_and_memory, timed
from tests.builders import large_corpus
from tests.postgres import private_server

SIZES = [int(size) for size in os.environ.get("CORPUS_BENCH_SIZES", "100,5000,10000,100000").split(",")]
ENGINES = os.environ.get("CORPUS_BENCH_ENGINES", "SQLite,PostgreSQL").split(",")
SMALLER, LARGER = 10_000, 100_000

# Each speaker's sides are halved, so that the number of trials does not swamp the rest.
REQUEST = """
seed = 3
[sides]
net_seconds = { min = 5 }
[speakers]
calibration = SPEAKERS
test = SPEAKERS
[trials]
pairing = "halves"
[audio]
edit = "full"
"""
COMMANDS = {
    "status": "",
    "sides --where": "language=tur --where noise=weak",
    "sides --format csv": "",
    "sides --reveal": "",
    "speakers": "",
    "speakers --duplicates": "",
    "tabulate": "sex language",
    "fields show": "",
    "log": "",
    "log --side": "{side}",
    "lookup": "--number {number}",
    "request new": "",
    "plan": "request.toml",
    "export --audio": "request.toml out",
    "exports": "",
    "reproduce": "out",
    "import labels": "labels.csv --replace",
    "import spans": "spans.csv",
    "approve": "--reason checked --yes",
    "speakers merge": "{speaker} {other} --reason benchmark",
    "fields apply": "fields.toml",
    "member add": "newcomer --role annotator --key {key}",
    "member remove": "newcomer",
    "restrict": "--speaker {speaker}",
    "erase": "--speaker {speaker} --reason asked --yes",
    "check": "",
    "backup": "lab.backup",
    "restore": "lab.backup restored",
    "seal": "--yes",
}
CALLS = {
    "open_corpus": lambda lab: api.open_corpus("lab").close(),
    "Lab.sides": lambda lab: lab.sides(),
    "Lab.speakers": lambda lab: lab.speakers(),
    "Lab.plan": lambda lab: lab.plan("request.toml"),
}


def run():
    with private_server(durable=True) as server:
        cases = [(engine, size) for engine in ENGINES for size in SIZES]
        found = {
            case: _measure(case[1], server.new_database() if case[0] != "SQLite" else "") for case in cases
        }
    shown = [case for case in cases if case[1] != SMALLER]
    header = ("seconds", *(f"{engine} {size:,}" for engine, size in shown), f"MB at {max(SIZES):,}")
    results = [
        Line(header, (name, *(f"{found[case][name][0]:.2f}" for case in shown), _memory(found, name)))
        for name in found[cases[0]]
    ]
    for engine in ENGINES if {SMALLER, LARGER} <= set(SIZES) else ():
        small, large = found[engine, SMALLER], found[engine, LARGER]
        results.append(Result(f"`status` at {LARGER:,} sides, {engine}", large["`status`"][0], limit=1))
        for index, what, limit in ((0, "Time", 12), (1, "Memory", 10)):
            growth, name = max(
                (large[name][index] / small[name][index], name) for name in large if small[name][index]
            )
            results.append(
                Result(
                    f"{what} from {SMALLER:,} to {LARGER:,} sides, {engine}, at worst: {name}",
                    growth,
                    "x",
                    limit=limit,
                )
            )
    return results


def _memory(found, name):
    peak = max(found[engine, max(SIZES)][name][1] for engine in ENGINES)
    return f"{peak:.0f}" if peak else ""


def _measure(size, database):
    with (
        scratch() as folder,
        chdir(folder),
        mock.patch.dict(os.environ, CORPUS_BACKUP_PASSPHRASE="for a benchmark"),
    ):
        words = _prepare(size, database)
        with api.open_corpus("lab") as lab:
            calls = {f"`{name}()`": (timed(lambda call=call: call(lab)), 0) for name, call in CALLS.items()}
        commands = {
            f"`{name}`": time_and_memory("-C", "lab", *name.split(), *rest.format(**words).split())
            for name, rest in COMMANDS.items()
        }
    return commands | calls


def _prepare(size, database):
    """A tenth of the sides are relabelled, a tenth gain a span, and about a fifth are then approved."""
    with large_corpus(Path("lab"), size, own_audio=True, seed=size, database=database) as corpus:
        with corpus.read() as connection:
            verified = select(tables.sides.c.id, tables.sides.c.speaker).where(
                tables.sides.c.state == "verified"
            )
            sides = connection.execute(verified.order_by(tables.sides.c.id)).all()
            labels = corpus.labels.speaker
            men = connection.scalars(select(labels.c.id).where(labels.c.sex == "male")).all()
            calls = select(tables.sides.c.recording).where(tables.sides.c.speaker == men[0])
            met = set(
                connection.scalars(select(tables.sides.c.speaker).where(tables.sides.c.recording.in_(calls)))
            )
            stranger = next(
                man for man in men[1:] if man not in met
            )  # two parties to one call cannot be merged
        if database:  # as autovacuum does within a minute
            with corpus.write() as tx:
                tx.connection.exec_driver_sql("ANALYZE")
    tenth = size // 10
    Path("labels.csv").write_text("side,music\n" + "".join(f"{side},long\n" for side, _ in sides[:tenth]))
    Path("spans.csv").write_text(
        "side,start,end,kind\n" + "".join(f"{side},0.1,0.2,anonymise\n" for side, _ in sides[-tenth:])
    )
    Path("request.toml").write_text(REQUEST.replace("SPEAKERS", str(min(100, size // 25))))
    Path("fields.toml").write_text('[side.line]\ntype = "choice"\nvalues = ["mobile", "landline"]')
    key = Identity.generate().public
    return {
        "side": sides[0].id,
        "speaker": men[0],
        "other": stranger,
        "number": f"+447700{men[0]}",
        "key": key,
    }
