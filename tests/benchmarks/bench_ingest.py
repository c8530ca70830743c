"""Ingest against a plain script, and its memory for many files and for a very long call."""

import csv
import os
import shutil
import statistics
import subprocess
import sys
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import soundfile

from tests.benchmarks.harness import SHARED, Result, run_command, scratch, time_and_memory, timed

PLAIN = Path(__file__).with_name("plain_ingest.py")
WHOLE_CALL = """
purpose = "One long call"
seed = 1
speakers = { calibration = 0, test = "rest" }
trials = { same_day = true }
audio = { edit = "full" }
"""


def run():
    if not shutil.which("sox"):
        raise SystemExit("The plain script needs sox.")
    paths = sorted((SHARED / "delivery/calls").iterdir())
    speech = np.concatenate([soundfile.read(path, dtype="int16")[0] for path in paths])
    return [
        compare_with_the_script(speech, files=132, seconds=300),
        compare_with_the_script(speech, files=990, seconds=40),
        measure_many_files(speech),
        *measure_one_long_call(speech),
    ]


def deliver(folder, speech, files, seconds):
    """Two-channel A-law calls, each cut from another place in the shared delivery, and their sheet."""
    (folder / "calls").mkdir()
    rows = list(csv.DictReader((SHARED / "delivery/calls.csv").read_text().splitlines()))
    with (folder / "calls.csv").open("w", newline="") as file:
        sheet = csv.DictWriter(
            file, [name for name in rows[0] if name not in ("end", "duration")], extrasaction="ignore"
        )
        sheet.writeheader()
        for index, row in enumerate(islice(cycle(rows), files)):
            sheet.writerow(row | {"file": f"{index}.wav"})
            at, left = index * 123_457 % len(speech), seconds * 8000
            with soundfile.SoundFile(folder / f"calls/{index}.wav", "w", 8000, 2, "ALAW") as call:
                while left:
                    call.write(piece := speech[at : at + left])
                    at, left = 0, left - len(piece)


def create_lab(folder):
    shutil.rmtree(lab := folder / "lab", ignore_errors=True)
    run_command("init", lab, "--region", "GB", "--timezone", "Europe/London")
    os.sync()
    return lab


def measure_peak_megabytes(*arguments):
    return time_and_memory(*arguments)[1]


def compare_with_the_script(speech, files, seconds):
    ours, theirs = [], []
    with scratch() as folder:
        deliver(folder, speech, files, seconds)
        calls, out = folder / "calls", folder / "out"
        for _ in range(3):
            create_lab(folder)
            ours.append(
                timed(
                    lambda: run_command("-C", folder / "lab", "ingest", calls, "--sheet", f"{calls}.csv"), 1
                )
            )
            theirs.append(timed(lambda: subprocess.run([sys.executable, PLAIN, calls, out], check=True), 1))
            shutil.rmtree(out)
    return Result(
        f"Ingest {2 * files * seconds / 3600:.0f} hours of sides, in calls of {seconds} s, with a sheet",
        statistics.median(ours),
        peer="sox, webrtcvad and SQLite, unencrypted",
        theirs=statistics.median(theirs),
        speedup=2,
    )


def measure_many_files(speech):
    peaks = []
    for files in (1000, 10_000):
        with scratch() as folder:
            deliver(folder, speech, files, 1)
            peaks.append(measure_peak_megabytes("-C", create_lab(folder), "ingest", folder / "calls"))
    return Result("Memory to ingest 10,000 files", peaks[1], "MB", "1,000 files", peaks[0], speedup=0.8)


def measure_one_long_call(speech):
    with scratch() as folder:
        deliver(folder, speech, 1, 6 * 3600)
        lab = create_lab(folder)
        (folder / "request.toml").write_text(WHOLE_CALL)
        (folder / "labels.csv").write_text(
            "file,channel,speaker,sex,language\n0.wav,a,A,male,eng\n0.wav,b,B,male,eng\n"
        )
        peaks = {"ingest": measure_peak_megabytes("-C", lab, "ingest", folder / "calls")}
        run_command("-C", lab, "import", "labels", folder / "labels.csv")
        peaks["approve"] = measure_peak_megabytes("-C", lab, "approve", "--reason", "benchmark", "--yes")
        peaks["export"] = measure_peak_megabytes(
            "-C", lab, "export", folder / "request.toml", folder / "out", "--audio"
        )
    return [
        Result(f"Memory to {step} a 6-hour stereo call", peak, "MB", limit=1000)
        for step, peak in peaks.items()
    ]
