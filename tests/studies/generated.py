"""Generated material for the studies: voices of known pitch, alignments, and the delivery's export."""

import zlib

import numpy as np
from scipy.signal import butter, sosfilt

from corpus.dataset.clips import ClipAudio, list_clips

ARPABET = ("AH0", "IY1", "AA1", "EH2", "N", "M", "L", "W", "S", "F", "T", "K", "CH")


def buzz(f0, seconds=2.0, rate=8000, formants=(), slope=0.0, noise=0.0, vibrato=0.0, telephone=False, seed=0):
    """Harmonics that fall by `slope` dB an octave, through resonators, with white noise of that RMS."""
    times = np.arange(round(seconds * rate)) / rate
    cycles = np.cumsum(f0 * (1 + vibrato * np.sin(2 * np.pi * 2 * times))) / rate
    signal = np.zeros(len(times))
    for number in range(1, int(0.48 * rate / f0 / (1 + vibrato))):
        gain, z = 10 ** (-slope * np.log2(number) / 20), np.exp(2j * np.pi * number * f0 / rate)
        for centre, width in formants:
            pole = np.exp((-np.pi * width + 2j * np.pi * centre) / rate)
            gain = gain * abs(1 - pole) ** 2 / ((1 - pole / z) * (1 - pole.conjugate() / z))
        signal += abs(gain) * np.cos(2 * np.pi * number * cycles + np.angle(gain))
    if telephone:
        signal = sosfilt(butter(6, [300, 3400], "bandpass", fs=rate, output="sos"), signal)
    signal = 1500 * signal / signal.std() + np.random.default_rng(seed).normal(0, noise, len(times))
    return np.rint(signal).astype(np.int16)


def sound_of(samples, rate=8000):
    return ClipAudio("generated", samples, rate, [(0, len(samples))])


def textgrid(intervals, seconds, tiers=("phones",)):
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", 0, seconds, "<exists>", len(tiers)]
    for tier in tiers:
        lines += ['"IntervalTier"', f'"{tier}"', 0, seconds, len(intervals)]
        lines += [part for start, end, label in intervals for part in (start, end, f'"{label}"')]
    return "\n".join(map(str, lines)) + "\n"


def align(export, folder, labels=ARPABET):
    """Random phones of 30 to 150 ms all through each clip. Returns them by clip."""
    folder.mkdir()
    made = {}
    for clip in list_clips(export):
        samples, rate = export.samples(clip)
        random, seconds = np.random.default_rng(zlib.crc32(clip.encode())), len(samples) / rate
        edges = np.cumsum(random.integers(3, 16, int(seconds * 34))) / 100
        edges = [0, *edges[edges < seconds].tolist(), seconds]
        made[clip] = list(zip(edges, edges[1:], random.choice([*labels, "sil"], len(edges)), strict=False))
        (folder / f"{clip}.TextGrid").write_text(textgrid(made[clip], seconds), encoding="utf-8")
    return made


def export_delivery(run, delivery, folder):
    """The public delivery, up to a validation of its export in `folder / "out"`."""
    lab, out = folder / "lab", folder / "out"
    run("init", lab, "--region", "GB", "--timezone", "Europe/London", "--fields", delivery / "fields.toml")
    run("-C", lab, "ingest", delivery / "calls", "--sheet", delivery / "calls.csv")
    run("-C", lab, "import", "labels", delivery / "labels.csv")
    run("-C", lab, "import", "spans", delivery / "spans.csv")
    run("-C", lab, "approve", "--reason", "checked before delivery", "--yes")
    run("-C", lab, "export", delivery / "request.toml", out, "--audio")
    for command in ("embed", "score", "evaluate"):
        run(command, out)
    return out
