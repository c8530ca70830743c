"""Small generated exports, written without a corpus."""

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.signal import lfilter

from corpus.audio.edit import write_wav
from corpus.dataset import layout
from corpus.dataset.manifest import Counts, LogHead, Manifest
from corpus.dataset.reader import Export
from corpus.dataset.writer import ExportWriter
from corpus.disk import whole_folder

RATE = 8000


def hum(speaker, seconds, random):
    """Noise through resonances that are the speaker's own, give or take a little."""
    angles = np.random.default_rng(speaker).uniform(0.3, 2.6, 4) + random.normal(0, 0.05, 4)
    poles = 0.9 * np.exp(1j * np.append(angles, -angles))
    signal = lfilter([1], np.poly(poles).real, random.normal(size=round(seconds * RATE)))
    return (3000 * signal / signal.std()).astype(np.int16)


def make_export(
    folder, sizes=None, sides=3, audio=False, silent=(), both_ways=False, purpose="", request=None
):
    """Side `s7x1` is the second of speaker 100007. Those in `silent` hold half a second of speech."""
    random, first, counts, segments = np.random.default_rng(3), 0, {}, []
    with whole_folder(folder) as partial:
        writer = ExportWriter(partial)
        for subset, size in (sizes or {"calibration": 8, "test": 10}).items():
            rows = [(number, take) for number in range(first, first + size) for take in range(sides)]
            first += size
            table = pd.DataFrame(
                {
                    "side": [f"s{number}x{take}" for number, take in rows],
                    "speaker": [str(100_000 + number) for number, _ in rows],
                    "known": True,
                    "questioned": True,
                    "source_rate": RATE,
                    "rate": RATE,
                    "snr_db": random.uniform(10, 40, len(rows)),
                    "language": [("tur", "nld")[(number + take) % 2] for number, take in rows],
                    "sex": "male",
                }
            )
            table["net_seconds"] = np.where(table.side.isin(silent), 0.5, 2.5)
            trials = _trials(table if subset != "reference" else table[:0])
            same = int(trials.same_speaker.sum())
            counts[subset] = Counts(
                speakers=size,
                sides=len(rows),
                same_speaker_trials=same,
                different_speaker_trials=len(trials) - same,
            )
            if both_ways:
                table = pd.concat([table.assign(questioned=False), table.assign(known=False)])
            arrow = pa.Table.from_pandas(table, preserve_index=False)
            writer.write_table(layout.sides_file(subset), arrow)
            if subset != "reference":
                writer.write_table(
                    layout.trials_file(subset), pa.Table.from_pandas(trials, layout.TRIALS_SCHEMA)
                )
            for clip, row in zip(layout.name_clips(arrow), table.itertuples(), strict=True):
                if audio:
                    write_wav(
                        writer.create_file(layout.audio_file(clip)), [hum(int(row.speaker), 3, random)], RATE
                    )
                    segments.append((clip, "speech", 0.25, 0.25 + row.net_seconds, 0.25))
        if audio:
            writer.write_table(
                layout.SEGMENTS, pa.table(list(zip(*segments, strict=True)), layout.SEGMENTS_SCHEMA.names)
            )
        writer.write_text(
            layout.DATASHEET, f"# Datasheet\n\n{purpose}\n\n| a | b |\n| --- | --- |\n| generated | 1 |\n"
        )
        head, request = LogHead(seq=1, hash="00"), {"purpose": purpose, **(request or {})}
        writer.finish(Manifest(corpus="generated", log=head, request=request, subsets=counts, audio=audio))
    return Export(folder)


def score_list(export, distance=3.0, seed=0):
    """A generated score for every trial."""
    subsets = [subset for subset in export.subsets if subset != "reference"]
    trials = pd.concat([export.trials(subset).to_pandas() for subset in subsets], ignore_index=True)
    scores = distance * trials.same_speaker + np.random.default_rng(seed).normal(size=len(trials))
    ends = {role: trials[f"{role}_side"].astype(str) for role in ("known", "questioned")}
    return pd.DataFrame({**ends, "score": scores.round(6)})


def _trials(sides):
    known, questioned = np.triu_indices(len(sides), 1)
    ends = {"known": known, "questioned": questioned}
    trials = pd.DataFrame(
        {
            f"{role}_{name}": pd.Categorical(sides[name]).take(rows)
            for name in ("side", "speaker")
            for role, rows in ends.items()
        }
    )
    trials["same_speaker"] = trials.known_speaker == trials.questioned_speaker
    share = 1 / trials.groupby(["known_speaker", "questioned_speaker"]).same_speaker.transform("size")
    return trials.assign(weight=share / share.groupby(trials.same_speaker).transform("sum"))
