"""The script that a laboratory would write instead of `corpus ingest`. It uses all cores, and encrypts nothing.

Usage: plain_ingest.py CALLS OUT
"""

import hashlib
import sqlite3
import subprocess
import sys
import wave
from functools import partial
from multiprocessing import Pool
from pathlib import Path

import numpy as np
import webrtcvad

# WADA's statistic at some SNRs. The size of the table makes no difference to the time.
STATISTICS, DECIBELS = (0.4094, 0.4618, 0.6673, 0.9558, 1.6268), (-20, 0, 10, 20, 100)


def measure_sides(out, path):
    sha256 = hashlib.sha256(path.read_bytes()).hexdigest()
    rows = []
    for channel in "12":
        target = out / f"{path.stem}-{channel}.wav"
        subprocess.run(["sox", "-D", path, "-e", "signed", "-b", "16", target, "remix", channel], check=True)
        with wave.open(str(target)) as file:
            data = file.readframes(file.getnframes())
        vad = webrtcvad.Vad(2)
        speech = sum(vad.is_speech(data[at : at + 480], 8000) for at in range(0, len(data) - 479, 480))
        sizes = np.maximum(np.abs(np.frombuffer(data, "<i2").astype(np.float32)), 1e-10)
        snr = np.interp(np.log(sizes.mean()) - np.log(sizes).mean(), STATISTICS, DECIBELS)
        rows.append((sha256, channel, len(data) / 16000, 0.03 * speech, float(snr)))
    return rows


def main(calls, out):
    out.mkdir()
    with sqlite3.connect(out / "sides.sqlite") as database, Pool() as pool:
        database.execute("CREATE TABLE sides (sha256, channel, seconds, net_seconds, snr)")
        for rows in pool.imap_unordered(partial(measure_sides, out), sorted(calls.iterdir())):
            database.executemany("INSERT INTO sides VALUES (?, ?, ?, ?, ?)", rows)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
