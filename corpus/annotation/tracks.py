"""A recording's sound in memory, and what its frames say about each side."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from corpus.audio.frames import Frames
from corpus.audio.masks import bridge_gaps, drop_short_runs, spread, to_ranges
from corpus.audio.playback import Samples
from corpus.audio.spans import Range, subtract
from corpus.audio.zeroing import find_pauses
from corpus.errors import BadInput
from corpus.records.recording import Recording
from corpus.records.render import StoredAudio
from corpus.store.vault import Vault

# A stretch ends at 150 ms of quiet, or of sound far weaker than what is around it. At 120 ms, it would
# often end between a first name and a surname.
_GAP_FRAMES, _AROUND_FRAMES, _DIP = 5, 25, 10 ** (-25 / 20)
# Anything briefer is a click or a breath, and belongs with the words before it.
_BRIEF_SECONDS, _NEAR_SECONDS = 0.2, 1.0

MOST_BYTES = 4 << 30
"""Of one recording: six hours of stereo at 48 kHz."""
SMALL_BYTES = 256 << 20
"""Up to here, a second recording in memory is of no account."""


class TooLong(BadInput):
    """The recording does not fit in memory."""


@dataclass(frozen=True, eq=False)
class Track:
    """One side's sound.

    audible     all but the pauses that an annotator may skip, which may hold the other party's echo
    not_silent  all but the pauses that a verifier may skip, which hold nothing above the noise
    stretches   its sounds, whether or not they pass for speech
    """

    samples: Samples
    peak: int
    audible: list[Range]
    not_silent: list[Range]
    stretches: list[Range]


@dataclass(frozen=True, eq=False)
class Tracks:
    """By side. In a sealed corpus it is the anonymised audio."""

    tracks: Mapping[str, Track]
    frames: Mapping[str, Frames]

    @classmethod
    def load(cls, vault: Vault, recording: Recording, most_seconds: int | None = None) -> Self:
        """With `most_seconds`, only its beginning can be played."""
        length = min(most_seconds * recording.rate, recording.samples) if most_seconds else recording.samples
        _require_room(measure_size(recording) * length // recording.samples)
        material = StoredAudio(vault, recording)
        frames, tracks = material.frames(), {}
        channels, at = np.empty((len(recording.sides), length), np.int16), 0
        for blocks in zip(*material.blocks(recording.sides), strict=True):
            for channel, block in zip(channels, blocks, strict=True):
                channel[at : at + len(block)] = block[: length - at]
            if (at := at + len(blocks[0])) >= length < recording.samples:
                break
        for side, samples in zip(recording.sides, channels, strict=True):
            own, others = frames[side.id], [frames[id] for id in frames if id != side.id]
            tracks[side.id] = Track(
                samples,
                max(int(samples.max()), -int(samples.min())),
                subtract([(0, length)], find_pauses(own, others)),
                subtract([(0, length)], find_pauses(own, [])),
                find_stretches(own),
            )
        return cls(tracks, frames)


def measure_size(recording: Recording) -> int:
    """In bytes, as a tape."""
    return 2 * len(recording.sides) * recording.samples


def _require_room(size: int) -> None:
    if size <= SMALL_BYTES:
        return
    import psutil

    takes = f"Its recording takes {size / 2**30:.1f} GB of memory"
    if size > MOST_BYTES:
        raise TooLong(f"{takes}, and the limit is {MOST_BYTES >> 30} GB. A manager can ingest it in parts.")
    if size + SMALL_BYTES > (free := psutil.virtual_memory().available):
        raise TooLong(f"{takes}, and this machine has {free / 2**30:.1f} GB free.")


def find_stretches(frames: Frames) -> list[Range]:
    """The words between two breaks. Where a dip divides two, each takes half of it."""
    dips = drop_short_runs(
        frames.level < _DIP * spread(frames.level, _AROUND_FRAMES, _AROUND_FRAMES), _GAP_FRAMES
    )
    middles = [(start + end) // 2 for start, end in to_ranges(dips, frames.hop, frames.samples)]
    sounds = to_ranges(bridge_gaps(frames.sound, _GAP_FRAMES - 1), frames.hop, frames.samples)
    found: list[Range] = []
    for start, end in subtract(sounds, [(middle, middle + 1) for middle in middles]):
        brief = end - start < _BRIEF_SECONDS * frames.rate
        if found and brief and start - found[-1][1] < _NEAR_SECONDS * frames.rate:
            start = found.pop()[0]
        found.append((start, end))
    return found
