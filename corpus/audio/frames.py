"""What ingest keeps of every 30 ms of a side, so that no later edit has to read or judge its samples again."""

import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from corpus.audio.activity import WORD_GAP, judge
from corpus.audio.echo import ECHO_FRAMES, LONGEST_ECHO_FRAMES
from corpus.audio.edit import regrouped
from corpus.audio.masks import Mask, Powers, bridged, lasting, runs_with, spread, to_ranges, touched
from corpus.audio.scan import ROW, Rows, Scanner, hop_at
from corpus.audio.spans import Range, support
from corpus.audio.stream import Samples
from corpus.errors import CorpusError, Damaged

VERSION = 2
"""Of the analysis. It is stored with the frames."""

_HEADER = struct.Struct("<HIQb")
_FRAMES_AT_A_TIME, _MOST_SAMPLES_AT_A_TIME = 500, 1_500_000
_SHORTEST_PAUSE = 34  # frames: a second
_SILENT_BELOW = 20.0**2  # An idle A-law line flips between -8 and 8.


@dataclass(frozen=True, eq=False)
class Frames:
    """One side. `copy_of` is the index of an earlier channel that has the same signal."""

    rate: int
    samples: int
    rows: Rows
    copy_of: int | None = None
    version: int = VERSION

    @property
    def hop(self) -> int:
        """Samples in a frame. Frame i starts at sample i * hop."""
        return hop_at(self.rate)

    @property
    def level(self) -> Powers:
        """Each frame's RMS, as a share of 16-bit full scale."""
        level: Powers = np.sqrt(self.rows["energy"]) / 32768
        return level

    @property
    def speech(self) -> Mask:
        return self.rows["speech"]

    @property
    def sound(self) -> Mask:
        """Whatever stands out of the noise and is not echo: speech, but also a whisper or a tone."""
        sound: Mask = self.rows["sound"] | self.rows["speech"]
        return sound

    @property
    def silent(self) -> bool:
        return bool(self.rows["energy"].max(initial=0) < _SILENT_BELOW)

    def blanked(self, ranges: Iterable[Range]) -> "Frames":
        """With nothing left of the frames that touch these ranges."""
        rows = self.rows.copy()
        rows[touched(ranges, self.hop, len(rows))] = np.zeros((), ROW)
        return replace(self, rows=rows)


def analyse(blocks: Iterable[Samples], rate: int, full_scale: int) -> list[Frames]:
    """Frames for each column of the blocks. How the samples are divided into blocks makes no difference."""
    hop = hop_at(rate)
    scanners: list[Scanner] = []
    twins: list[tuple[int, int]] = []
    samples = 0
    for block in regrouped(blocks, hop * min(_FRAMES_AT_A_TIME, _MOST_SAMPLES_AT_A_TIME // hop)):
        columns = np.ascontiguousarray(block.reshape(len(block), -1).T)
        if not scanners:
            scanners = [Scanner(rate, full_scale) for _ in columns]
            twins = list(combinations(range(len(columns)), 2))
        twins = [(first, second) for first, second in twins if _same(columns[first], columns[second])]
        for scanner, column in zip(scanners, columns, strict=True):
            scanner.add(column)
        samples += len(block)
    copies = {second: first for first, second in reversed(twins)}
    channels = [scanner.rows() for scanner in scanners]
    for index, own in enumerate(channels):
        same = copies.get(index, index)
        judge(own, [rows for other, rows in enumerate(channels) if other != same and other not in copies])
    return [Frames(rate, samples, rows, copies.get(index)) for index, rows in enumerate(channels)]


def pack(sides: Sequence[Frames]) -> bytes:
    return b"".join(
        _HEADER.pack(side.version, side.rate, side.samples, -1 if side.copy_of is None else side.copy_of)
        + side.rows.tobytes()
        for side in sides
    )


def unpack(data: bytes) -> list[Frames]:
    sides, offset = [], 0
    while offset < len(data):
        version, rate, samples, copy_of = _HEADER.unpack_from(data, offset)
        if version < VERSION:
            raise CorpusError(
                "This audio was analysed by an earlier forensic-corpus. A manager must run `corpus db upgrade`."
            )
        if version > VERSION:
            raise Damaged(f"These frames are of version {version}, which needs a newer forensic-corpus.")
        rows = np.frombuffer(data, ROW, -(-samples // hop_at(rate)), offset + _HEADER.size)
        sides.append(Frames(rate, samples, rows, None if copy_of < 0 else copy_of, version))
        offset += _HEADER.size + rows.nbytes
    return sides


def speech_ranges(frames: Frames) -> list[Range]:
    """This party's speech: what `net_seconds` counts."""
    return to_ranges(frames.speech, frames.hop, frames.samples)


def echo_ranges(own: Frames, other: Frames) -> list[Range]:
    """Where only the other party speaks, so that this channel can hold nothing but their echo."""
    return to_ranges(_only_other(own, other), own.hop, own.samples)


def name_echo_ranges(own: Frames, other: Frames, names: Iterable[Range]) -> list[Range]:
    """What must be zeroed on `own` for good, given the ranges in which a name was spoken on `other`."""
    names = support(names)
    certain = [(start, min(end + ECHO_FRAMES * own.hop, own.samples)) for start, end in names]
    possible = spread(touched(names, own.hop, len(own.rows)), 0, LONGEST_ECHO_FRAMES) & ~_own_words(own)
    return support([*certain, *to_ranges(possible, own.hop, own.samples)])


def pause_ranges(own: Frames, others: Iterable[Frames]) -> list[Range]:
    """What a listener may skip: stretches with nothing above the noise but echo that `echo_ranges` covers."""
    uncovered = own.rows["echo"].copy()
    for other in others:
        uncovered &= ~_only_other(own, other)
    quiet = lasting(~(own.sound | uncovered), _SHORTEST_PAUSE)
    return to_ranges(~spread(~quiet, WORD_GAP, WORD_GAP), own.hop, own.samples)


def _only_other(own: Frames, other: Frames) -> Mask:
    # Any sound counts on their side, since WebRTC misses whispers; on ours, only speech and the
    # faint sounds that it begins and ends with hold off the zeros.
    theirs = spread(other.sound, 3, ECHO_FRAMES)
    return bridged(theirs, 10) & ~_own_words(own)


def _own_words(own: Frames) -> Mask:
    consonants = runs_with(bridged(own.sound, 2), own.speech) & spread(own.speech, WORD_GAP, WORD_GAP)
    return spread(bridged(consonants, WORD_GAP), 2, 2)


def _same(first: Samples, second: Samples) -> bool:
    """Equal but for dither or a lossy codec's rounding: the difference is 40 dB down, or a step or two."""
    signal = first.astype(np.float32)
    difference = signal - second
    lost, power = (np.einsum("i,i", values, values) for values in (difference, signal))
    return bool(lost <= 2 * len(signal) + 1e-4 * power)
