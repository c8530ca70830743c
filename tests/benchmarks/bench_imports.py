"""Reading and importing large sheets, beside plain scripts. All rows are generated.

The scripts know the sheet's exact form. Those that import write plain SQLite tables: they check no row,
encrypt nothing, measure nothing and sign no log.
"""

import csv
import hashlib
import random
import shutil
import sqlite3
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import openpyxl

from corpus.records.deliveries import encrypt_file_name
from corpus.store import tables
from tests.benchmarks.harness import Result, scratch, time_and_memory, timed
from tests.builders import large_corpus

ROWS = 1_000_000
CALLS_HEADER = [
    "file",
    "case",
    "calling_number",
    "called_number",
    "imei",
    "imsi",
    "start",
    "end",
    "direction",
]

OUR_SCORES = """
import sys, pathlib
from corpus.formats.tables import read_sheet
sheet = read_sheet(pathlib.Path(sys.argv[1]))
sheet.column(0), sheet.column(1), sheet.numbers(2), sheet.check()
"""
THEIR_SCORES = "import sys, pandas; pandas.read_csv(sys.argv[1], sep=' ', header=None)"
OUR_CALLS = """
import hmac, sys, pathlib
from corpus.intake.calls_sheet import read_calls
hashed = lambda kind, text: hmac.digest(b"key", text.encode(), "sha256").hex()
read_calls(pathlib.Path(sys.argv[1]), "GB", "Europe/London", hashed).sheet.check()
"""
THEIR_CALLS = """
import hmac, sys, pandas, phonenumbers
if sys.argv[1].endswith("xlsx"):
    calls = pandas.read_excel(sys.argv[1], dtype=str, engine="calamine")
else:
    calls = pandas.read_csv(sys.argv[1], dtype=str)
hashed = lambda text: hmac.digest(b"key", text.encode(), "sha256").hex()
e164 = lambda text: phonenumbers.format_number(phonenumbers.parse(text, "GB"), 0)
for name, spelled in dict(calling_number=e164, called_number=e164, imei=lambda t: t[:14], imsi=str).items():
    calls[name] = calls[name].map({text: hashed(spelled(text)) for text in calls[name].unique()})
for name in ("start", "end"):
    calls[name] = pandas.to_datetime(calls[name]).dt.tz_localize("Europe/London")
"""
INTO_SQLITE = """
import sqlite3
with sqlite3.connect(sys.argv[2]) as database:
    sides = pandas.read_sql("SELECT * FROM sides", database)
    rows = rows.merge(sides, on=[name for name in ("file", "channel") if name in rows])
    rows.to_sql("imported", database, index=False, if_exists="replace")
    database.execute("CREATE INDEX by_side ON imported (side)")
"""
THEIR_ROWS = "import sys, pandas; rows = pandas.read_csv(sys.argv[1])"


def run():
    with scratch() as folder:
        return [*_reading(folder), *_importing(folder, 200), *_importing(folder, 20_000)]


def _reading(folder):
    draw = random.Random(1)
    scores = folder / "scores.txt"
    scores.write_text(
        "".join(f"k{n // 2000:011} q{n % 2000:011} {draw.gauss(0, 3):.6f}\n" for n in range(4 * ROWS))
    )
    calls = _write(folder / "calls.csv", CALLS_HEADER, _calls(draw, ROWS))
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in (CALLS_HEADER, *_calls(draw, 30_000)):
        sheet.append(row)
    book.save(workbook := folder / "calls.xlsx")
    for what, path, ours, peer, theirs, repeats in (
        ("Read a list of 4,000,000 scores", scores, OUR_SCORES, "pandas", THEIR_SCORES, 3),
        (
            "Read and pseudonymise 1,000,000 calls, CSV",
            calls,
            OUR_CALLS,
            "pandas, phonenumbers",
            THEIR_CALLS,
            1,
        ),
        (
            "Read and pseudonymise 30,000 calls, XLSX",
            workbook,
            OUR_CALLS,
            "pandas, phonenumbers",
            THEIR_CALLS,
            1,
        ),
    ):
        yield Result(
            what, _script(ours, path, repeats=repeats), "s", peer, _script(theirs, path, repeats=repeats), 2
        )


def _importing(folder, sides):
    lab, plain = folder / f"lab{sides}", folder / f"plain{sides}.sqlite"
    named = _corpus(lab, sides)
    with sqlite3.connect(plain) as database:
        database.execute("CREATE TABLE sides (side TEXT PRIMARY KEY, file TEXT, channel TEXT)")
        database.executemany("INSERT INTO sides VALUES (?, ?, ?)", named)
    database.close()
    for kind, (path, rows) in _sheets(folder, named).items():
        shutil.copytree(lab, copy := folder / "copy")
        ours, _ = time_and_memory("-C", copy, "import", kind, path, "--replace")
        shutil.rmtree(copy)
        script = THEIR_CALLS + "rows = calls" if kind == "calls" else THEIR_ROWS
        theirs = _script(script + INTO_SQLITE, path, plain, repeats=1)
        yield Result(
            f"`import {kind}`: {rows:,} rows, {sides:,} sides", ours, "s", "pandas, sqlite3", theirs, 2
        )


def _corpus(folder, sides):
    """Each side's id, file and channel."""
    with large_corpus(folder, sides, verified=0) as corpus, corpus.write() as tx:
        found = tx.execute(tables.sides.select()).all()
        names = {id: f"call{n:07}.wav" for n, id in enumerate({side.recording for side in found})}
        hashes = {id: hashlib.sha256(id.encode()).hexdigest() for id in names}
        encrypted = {
            id: encrypt_file_name(corpus.keys, hashes[id], f"/calls/./{name}") for id, name in names.items()
        }
        tx.insert(
            tables.originals, ({"sha256": hashes[id], "recording": id, "name": encrypted[id]} for id in names)
        )
    return sorted(
        ((side.id, names[side.recording], side.channel) for side in found), key=lambda side: side[1:]
    )


def _sheets(folder, named):
    draw = random.Random(2)
    labels = [
        (file, channel, f"name {n % 7}", ("male", "female")[n % 7 % 2], draw.choice(["nld", "tur"]), "weak")
        for n, (_, file, channel) in enumerate(named)
    ]
    spans = [
        (file, channel, start := round(draw.uniform(0, 1.9), 3), round(start + 0.02, 3), "anonymise")
        for _, file, channel in named
        for _ in range(5)
    ]
    sheets = {
        "calls": (CALLS_HEADER, list(_calls(draw, len(named) // 2, seconds=2))),
        "labels": (["file", "channel", "speaker", "sex", "language", "noise"], labels),
        "spans": (["file", "channel", "start", "end", "kind"], spans),
    }
    return {
        kind: (_write(folder / f"{kind}.csv", header, rows), len(rows))
        for kind, (header, rows) in sheets.items()
    }


def _calls(draw, count, seconds=90):
    """A target has about 200 calls, and each other number about five. The clocks do not change."""
    first = datetime(2024, 4, 1, tzinfo=UTC)
    for n in range(count):
        target, other = draw.randrange(count // 200 + 1), draw.randrange(count // 5 + 1)
        numbers = [f"074{target * 7919 % 10**8:08}", f"079{other * 7919 % 10**8:08}"]
        start = first + timedelta(seconds=draw.randrange(200 * 86400))
        times = [str(moment)[:19] for moment in (start, start + timedelta(seconds=seconds))]
        handset = [f"35{target + 1:012}7", f"23415{target + 1:010}"]
        out = draw.random() < 0.5
        yield [
            f"call{n:07}.wav",
            f"case {target // 20}",
            *numbers[:: 1 if out else -1],
            *handset,
            *times,
            "out" if out else "in",
        ]


def _write(path, header, rows):
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows(rows)
    return path


def _script(source, *arguments, repeats):
    return timed(lambda: subprocess.run([sys.executable, "-c", source, *arguments], check=True), repeats)
