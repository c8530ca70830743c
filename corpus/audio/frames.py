"""What ingest keeps of every 30 ms of a side, so that no later edit has to read or judge its samples again."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from corpus.audio.coherence import LONGEST_DELAY
from corpus.audio.echo import DECAY, ORDINARY_DELAY, EchoPath, find_echo_times, find_own_sound, find_paths
from corpus.audio.edit import regrouped
from corpus.audio.masks import Mask, Powers, bridged, lasting, runs_with, spread, to_ranges, touched
from corpus.audio.scan import ROW, Rows, Scanner, hop_at
from corpus.audio.spans import Range, subtract, support
from corpus.audio.stream import Samples
from corpus.audio.vad import WORD_GAP, describe_channel, judge
from corpus.errors import CorpusError, Damaged

VERSION = 2
"""Of the analysis. It is stored with the frames."""

_HEADER = struct.Struct("<HIQBbH")  # version, rate, samples, channel, copy_of, and how many delays follow
_DELAY = struct.Struct("<BhII")
_NO_COPY = -1
_FRAMES_AT_A_TIME, _MOST_SAMPLES_AT_A_TIME = 500, 1_500_000
_SHORTEST_PAUSE = 34  # frames: a second
_LONGEST_REACH = LONGEST_DELAY + 1 + DECAY
_DELAY_HOLDS = 2000  # frames: a minute
_SOFT_ONSET = 3  # The frames by which a word may begin before it stands out of the noise.
_SHORTEST_SOUND = 3  # Noise stands out of its floor for a frame or two now and then.
_SHORTEST_KEPT = 10  # A scrap of this many frames between two echoes is zeroed with them.
_SILENT_BELOW = 20.0**2  # An idle A-law line flips between -8 and 8.


class EchoDelay(NamedTuple):
    """The echo of channel `source` comes `delay` frames late, for its frames from `start` to `end`."""

    source: int
    delay: int
    start: int
    end: int


@dataclass(frozen=True, eq=False)
class Frames:
    """One side. `channel` is its index, and `copy_of` that of an earlier channel with the same signal."""

    rate: int
    samples: int
    rows: Rows
    channel: int = 0
    copy_of: int | None = None
    delays: tuple[EchoDelay, ...] = ()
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
        return self.rows["sound"]

    @property
    def silent(self) -> bool:
        return bool(self.rows["energy"].max(initial=0) < _SILENT_BELOW)

    def blanked(self, ranges: Iterable[Range]) -> "Frames":
        """With nothing left of the frames that touch these ranges. The measured delays stay."""
        rows = self.rows.copy()
        rows[touched(ranges, self.hop, len(rows))] = np.zeros((), ROW)
        return replace(self, rows=rows)


def analyse(blocks: Iterable[Samples], rate: int, full_scale: int) -> list[Frames]:
    """Frames for each column of the blocks. How the samples are divided into blocks makes no difference."""
    scanners, copies, samples = _scan(blocks, rate, full_scale)
    channels = [describe_channel(scanner.rows(), scanner.whitened()) for scanner in scanners]
    paths: dict[tuple[int, int], list[EchoPath]] = {}
    originals = [index for index in range(len(channels)) if index not in copies]
    for first, second in combinations(originals, 2):
        paths[first, second], paths[second, first] = find_paths(channels[first], channels[second])

    sides = []
    for index, (scanner, channel) in enumerate(zip(scanners, channels, strict=True)):
        original = copies.get(index, index)
        sound, echo_times = channel.audible, np.zeros_like(channel.audible)
        delays: list[EchoDelay] = []
        for source in originals:
            if source != original:
                found = paths[source, original]
                sound = sound & find_own_sound(channel, channels[source], found)
                echo_times |= find_echo_times(channels[source], found)
                delays += _list_delays(source, found)
        rows = scanner.rows()
        judge(rows, channel, sound, echo_times)
        sides.append(Frames(rate, samples, rows, index, copies.get(index), tuple(delays)))
    return sides


def pack(sides: Sequence[Frames]) -> bytes:
    """The frames as they are stored."""
    parts = []
    for side in sides:
        copy_of = _NO_COPY if side.copy_of is None else side.copy_of
        parts.append(
            _HEADER.pack(side.version, side.rate, side.samples, side.channel, copy_of, len(side.delays))
        )
        parts += [_DELAY.pack(*delay) for delay in side.delays]
        parts.append(side.rows.tobytes())
    return b"".join(parts)


def unpack(data: bytes) -> list[Frames]:
    """Reads what `pack` wrote. Frames of another version are refused."""
    sides, offset = [], 0
    while offset < len(data):
        _require_this_version(int.from_bytes(data[offset : offset + 2], "little"))
        _, rate, samples, channel, copy_of, count = _HEADER.unpack_from(data, offset)
        delays_at = offset + _HEADER.size
        rows_at = delays_at + count * _DELAY.size
        delays = tuple(map(EchoDelay._make, _DELAY.iter_unpack(data[delays_at:rows_at])))
        rows = np.frombuffer(data, ROW, -(-samples // hop_at(rate)), rows_at)
        sides.append(Frames(rate, samples, rows, channel, None if copy_of == _NO_COPY else copy_of, delays))
        offset = rows_at + rows.nbytes
    return sides


def speech_ranges(frames: Frames) -> list[Range]:
    """This party's speech: what `net_seconds` counts."""
    return to_ranges(frames.speech, frames.hop, frames.samples)


def echo_ranges(own: Frames, other: Frames) -> list[Range]:
    """Where this channel may hold the other party's echo, and holds none of this party's words."""
    return to_ranges(_find_possible_echo(own, other), own.hop, own.samples)


def name_echo_ranges(own: Frames, other: Frames, names: Iterable[Range]) -> list[Range]:
    """What must be zeroed on `own` for good, given the ranges in which a name was spoken on `other`.

    A brief echo, or one under this party's speech, can escape measurement. So everything goes for as long as any
    echo could last. It also goes from earlier on, where an echo was measured to come early.
    """
    names = support(names)
    zeros = _extend(names, LONGEST_DELAY, own)
    for found in _select_delays(own, other):
        elsewhere = [(0, found.start * own.hop), (found.end * own.hop, own.samples)]
        zeros += _extend(subtract(names, elsewhere), found.delay, own)
    return support(zeros)


def pause_ranges(own: Frames, others: Iterable[Frames]) -> list[Range]:
    """What a listener may skip: stretches with nothing above the noise but echo that `echo_ranges` covers.

    Without `others` no echo is covered, so these are the stretches with nothing audible at all.
    """
    uncovered = own.rows["echo"].copy()
    for other in others:
        uncovered &= ~_find_possible_echo(own, other)
    quiet = lasting(~(own.sound | uncovered), _SHORTEST_PAUSE)
    return to_ranges(~spread(~quiet, WORD_GAP, WORD_GAP), own.hop, own.samples)


def _scan(blocks: Iterable[Samples], rate: int, full_scale: int) -> tuple[list[Scanner], dict[int, int], int]:
    """A finished scanner for each channel, the earlier channel that each copy repeats, and the length."""
    hop = hop_at(rate)
    scanners: list[Scanner] = []
    twins: list[tuple[int, int]] = []
    samples = 0
    for block in regrouped(blocks, hop * min(_FRAMES_AT_A_TIME, _MOST_SAMPLES_AT_A_TIME // hop)):
        columns = np.ascontiguousarray(block.reshape(len(block), -1).T)
        if not scanners:
            scanners = [Scanner(rate, full_scale, for_echo=len(columns) > 1) for _ in columns]
            twins = list(combinations(range(len(columns)), 2))
        twins = [(first, second) for first, second in twins if _is_same(columns[first], columns[second])]
        for scanner, column in zip(scanners, columns, strict=True):
            scanner.add(column)
        samples += len(block)
    return scanners, {second: first for first, second in reversed(twins)}, samples


def _is_same(first: Samples, second: Samples) -> bool:
    """Equal but for dither or a lossy codec's rounding: the difference is 40 dB down, or a step or two."""
    signal = first.astype(np.float32)
    difference = signal - second
    lost, power = (np.einsum("i,i", values, values) for values in (difference, signal))
    return bool(lost <= 2 * len(signal) + 1e-4 * power)


def _list_delays(source: int, paths: Sequence[EchoPath]) -> Iterator[EchoDelay]:
    """Each delay of these paths, from well before it was first found until well after it was last."""
    for delay in sorted({path.delay for path in paths}):
        alike = [path for path in paths if path.delay == delay]
        start = min(path.start for path in alike) - _DELAY_HOLDS
        end = max(path.end for path in alike) + _DELAY_HOLDS
        yield EchoDelay(source, delay, max(start, 0), end)


def _require_this_version(version: int) -> None:
    if version < VERSION:
        raise CorpusError(
            "This audio was analysed by an earlier forensic-corpus. A manager must run `corpus db upgrade`."
        )
    if version > VERSION:
        raise Damaged(f"These frames are of version {version}, which needs a newer forensic-corpus.")


def _select_delays(own: Frames, other: Frames) -> list[EchoDelay]:
    return [found for found in own.delays if found.source in (other.channel, other.copy_of)]


def _extend(ranges: Iterable[Range], delay: int, own: Frames) -> list[Range]:
    """The ranges, lengthened to hold their echo at any delay from none to this one."""
    # A frame more on each side, since a delay is rounded to whole frames.
    before = max(1 - delay, 0) * own.hop
    after = (max(delay, 0) + 1 + DECAY) * own.hop
    return [(max(start - before, 0), min(end + after, own.samples)) for start, end in ranges]


def _find_possible_echo(own: Frames, other: Frames) -> Mask:
    """Where an echo is expected, all but this party's words. Where one is merely possible, all but their sounds."""
    delays = [found.delay for found in _select_delays(own, other)]
    before = _SOFT_ONSET - min([0, *delays])
    after = max([ORDINARY_DELAY, *delays]) + 1 + DECAY
    # Any sound counts on their side, since WebRTC misses whispers.
    expected = bridged(spread(other.sound, before, after), _SHORTEST_KEPT)
    possible = spread(other.sound, before, _LONGEST_REACH) & ~lasting(own.sound, _SHORTEST_SOUND)
    return (expected | possible) & ~_find_own_words(own)


def _find_own_words(own: Frames) -> Mask:
    """What holds off the zeros: this party's words, and the faint sounds that they begin and end with."""
    words = own.rows["words"]
    with_consonants = runs_with(bridged(own.sound, 2), words) & spread(words, WORD_GAP, WORD_GAP)
    return spread(bridged(with_consonants, WORD_GAP), 2, 2)
