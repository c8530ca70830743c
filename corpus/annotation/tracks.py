"""Loads a recording's sound into memory, with the pauses and stretches of sound of each side."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from corpus.audio.decode import Samples
from corpus.audio.frames import Frames
from corpus.audio.masks import bridge_gaps, drop_short_runs, spread, to_ranges
from corpus.audio.spans import Range, gaps, subtract
from corpus.audio.zeroing import find_pauses
from corpus.errors import BadInput
from corpus.records.recording import Recording
from corpus.records.stored_audio import StoredAudio
from corpus.store.vault import Vault

MOST_BYTES = 4 << 30
"""The most for one recording: six hours of stereo at 48 kHz."""
SMALL_BYTES = 256 << 20
"""Up to here, a second recording in memory is of no account."""

# A stretch ends at 150 ms of quiet, or of sound far weaker than what is around it. At 120 ms, it would
# often end between a first name and a surname.
_GAP_FRAMES = 5
_AROUND_FRAMES = 25
_DIP = 10 ** (-25 / 20)
# Anything briefer is a click or a breath, and belongs with the words before it if they are near.
_BRIEF_SECONDS = 0.2
_NEAR_SECONDS = 1.0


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
    """A recording's tracks and frames, by side. In a sealed corpus they are those of the anonymised audio."""

    by_side: Mapping[str, Track]
    frames: Mapping[str, Frames]

    @classmethod
    def load(cls, vault: Vault, recording: Recording, most_seconds: int | None = None) -> Self:
        """Decodes the recording or, with `most_seconds`, only its beginning."""
        length = min(most_seconds * recording.rate, recording.samples) if most_seconds else recording.samples
        _require_room(count_bytes(recording) * length // recording.samples)
        stored = StoredAudio(vault, recording)
        frames = stored.frames()
        tracks = {}
        for side, samples in zip(recording.sides, _read_channels(stored, length), strict=True):
            own = frames[side.id]
            others = [frames[other.id] for other in recording.others(side)]
            tracks[side.id] = Track(
                samples,
                peak=max(int(samples.max()), -int(samples.min())),
                audible=gaps(find_pauses(own, others), length),
                not_silent=gaps(find_pauses(own, []), length),
                stretches=_find_stretches(own),
            )
        return cls(tracks, frames)


def count_bytes(recording: Recording) -> int:
    """Gives the memory that a recording's tracks take."""
    return 2 * len(recording.sides) * recording.samples


def _read_channels(stored: StoredAudio, length: int) -> Samples:
    """Gives a row for each side, with its first `length` samples."""
    recording = stored.recording
    channels = np.empty((len(recording.sides), length), np.int16)
    done = 0
    for blocks in zip(*stored.blocks(recording.sides), strict=True):
        for channel, block in zip(channels, blocks, strict=True):
            channel[done : done + len(block)] = block[: length - done]
        done += len(blocks[0])
        # A whole recording is read past its last block, since the checks for damage come there.
        if length < recording.samples and done >= length:
            break
    return channels


def _require_room(size: int) -> None:
    if size <= SMALL_BYTES:
        return
    import psutil

    takes = f"Its recording takes {size / 2**30:.1f} GB of memory"
    if size > MOST_BYTES:
        raise TooLong(f"{takes}, and the limit is {MOST_BYTES >> 30} GB. A manager can ingest it in parts.")
    free = psutil.virtual_memory().available
    if size + SMALL_BYTES > free:
        raise TooLong(f"{takes}, and this machine has {free / 2**30:.1f} GB free.")


def _find_stretches(frames: Frames) -> list[Range]:
    """Finds the words between two breaks. Where a dip divides two, each takes half of it."""
    level = frames.level
    dips = drop_short_runs(level < _DIP * spread(level, _AROUND_FRAMES, _AROUND_FRAMES), _GAP_FRAMES)
    middles = [(start + end) // 2 for start, end in to_ranges(dips, frames.hop, frames.samples)]
    sounds = to_ranges(bridge_gaps(frames.sound, _GAP_FRAMES - 1), frames.hop, frames.samples)
    found: list[Range] = []
    for start, end in subtract(sounds, [(middle, middle + 1) for middle in middles]):
        brief = end - start < _BRIEF_SECONDS * frames.rate
        if found and brief and start - found[-1][1] < _NEAR_SECONDS * frames.rate:
            start = found.pop()[0]
        found.append((start, end))
    return found
