"""`export --audio` against a sox script that zeroes and writes the same sides, on all cores."""

import csv
import os
import random
import shutil
import statistics
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import soundfile

from corpus.audio.spans import merge_spans
from corpus.parallel import count_cores
from corpus.records.listings import list_sides
from corpus.records.recording_rows import load_side
from corpus.records.stored_audio import list_released_spans
from corpus.store.corpus import Corpus
from tests.benchmarks.bench_ingest import create_lab, deliver
from tests.benchmarks.harness import SHARED, Result, run_command, scratch, timed

REQUEST = """
trials = { same_day = true }
audio = { edit = "full" }
"""


def run():
    if not shutil.which("sox"):
        raise SystemExit("The script needs sox.")
    paths = sorted((SHARED / "delivery/calls").iterdir())
    speech = np.concatenate([soundfile.read(path, dtype="int16")[0] for path in paths])
    return [_against_sox(speech, files=132, seconds=300), _against_sox(speech, files=990, seconds=40)]


def prepare(folder, speech, files, seconds):
    """An approved corpus with a name in every 40 s of a call. Gives each side's file, channel and zeros."""
    deliver(folder, speech, files, seconds)
    draw, lab = random.Random(1), create_lab(folder)
    starts = {
        f"{n}.wav": [at + draw.randint(1, 30) for at in range(0, seconds - 39, 40)] for n in range(files)
    }
    sheets = {
        "labels": [("file", "channel", "speaker", "sex", "language")]
        + [
            (file, channel, f"voice {channel}{draw.randrange(20)}", "male", "eng")
            for file in starts
            for channel in "ab"
        ],
        "spans": [("file", "channel", "start", "end", "kind")]
        + [(file, "a", start, start + 1, "anonymise") for file in starts for start in starts[file]],
    }
    run_command("-C", lab, "ingest", folder / "calls")
    for name, rows in sheets.items():
        with (folder / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows(rows)
        run_command("-C", lab, "import", name, folder / f"{name}.csv")
    run_command("-C", lab, "approve", "--reason", "generated labels", "--yes")
    (folder / "request.toml").write_text(REQUEST)
    with Corpus.open(lab) as corpus:
        rows = list_sides(corpus, (), ["side", "channel"], reveal=True).rows
        return {
            side: (folder / "calls" / file, channel, list_zeros(corpus, side))
            for side, channel, file, *_ in list(rows)
        }


def list_zeros(corpus, side):
    """The names and their echo, in samples."""
    recording = load_side(corpus, side)
    return merge_spans(list_released_spans(recording, recording.side(side)))


def sox_script(sides, out):
    """One sox for each side: `trim` drops the names and their echo, and `pad` puts as many zeros back."""

    def convert(side):
        file, channel, zeros = sides[side]
        cuts = [f"={edge}s" for stretch in zeros for edge in stretch]
        pads, dropped = [], 0
        for start, end in zeros:
            pads.append(f"{end - start}s@{start - dropped}s")
            dropped += end - start
        effects = ["remix", str("ab".index(channel) + 1), "trim", "0", *cuts, "pad", *pads]
        subprocess.run(["sox", "-D", file, "-b", "16", out / f"{side}.wav", *effects], check=True)

    out.mkdir()
    with ThreadPoolExecutor(count_cores()) as executor:
        list(executor.map(convert, sides))


def _against_sox(speech, files, seconds):
    with scratch() as folder:
        sides, ours, theirs = prepare(folder, speech, files, seconds), folder / "ours", folder / "theirs"
        export = ("-C", folder / "lab", "export", folder / "request.toml", ours, "--audio")
        times = {ours: [], theirs: []}
        for _ in range(3):
            for out, work in (
                (ours, lambda: run_command(*export)),
                (theirs, lambda: sox_script(sides, theirs)),
            ):
                shutil.rmtree(out, ignore_errors=True)
                os.sync()
                times[out].append(timed(work, 1))
        for side in list(sides)[:10]:
            both = [soundfile.read(out / f"{side}.wav", dtype="int16")[0] for out in (ours / "audio", theirs)]
            assert np.array_equal(*both)
    what = f"`export --audio` of {len(sides):,} sides, {len(sides) * seconds / 3600:.0f} hours"
    medians = [statistics.median(times[out]) for out in (ours, theirs)]
    return Result(what, medians[0], peer=f"{count_cores()} sox at a time", theirs=medians[1], speedup=2)
