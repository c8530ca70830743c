"""Analyses a recording in one pass over its samples, and gives the frames of each channel."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from corpus.arrays import Indices
from corpus.audio import echo, vad
from corpus.audio.decode import Samples
from corpus.audio.edit import regroup
from corpus.audio.frames import ROW, EchoDelay, Frames, Rows, compute_hop
from corpus.audio.masks import sum_rows, to_ranges
from corpus.audio.spans import Range

_FRAMES_AT_A_TIME = 500
_MOST_SAMPLES_AT_A_TIME = 1_500_000
_DELAY_HOLDS = 2000  # The frames before and after it was found for which a delay is kept: a minute.
_ROUNDING_ERROR = 1e-5  # The share of a constant's power that float32 may leave when its mean is taken off.


def analyse(blocks: Iterable[Samples], rate: int, full_scale: int) -> list[Frames]:
    """Gives the frames of each column of the blocks. How the samples are divided into blocks makes no difference."""
    scanners, copies, samples = _scan(blocks, rate, full_scale)
    channels = [vad.measure_channel(scanner.rows, scanner.whitened) for scanner in scanners]
    originals = [index for index in range(len(channels)) if index not in copies]
    paths: dict[tuple[int, int], list[echo.EchoPath]] = {}  # By source and target.
    for first, second in combinations(originals, 2):
        paths[first, second], paths[second, first] = echo.find_paths(channels[first], channels[second])

    sides = []
    for index, channel in enumerate(channels):
        original = copies.get(index, index)
        sound = channel.audible.copy()
        echo_times = np.zeros_like(sound)
        delays: list[EchoDelay] = []
        for source in originals:
            if source != original:
                found = paths[source, original]
                sound &= echo.find_own_sound(channel, channels[source], found)
                echo_times |= echo.find_echo_times(channels[source], found)
                delays += _list_delays(source, found)
        rows = scanners[index].rows
        vad.mark_speech(rows, channel, sound, echo_times)
        sides.append(Frames(rate, samples, rows, index, copies.get(index), tuple(delays)))
    return sides


def list_speech(frames: Frames) -> list[Range]:
    """Lists the ranges of this party's speech: what `net_seconds` counts."""
    return to_ranges(frames.speech, frames.hop, frames.samples)


class _Scanner:
    """Takes one channel's samples in order, and keeps a few sums and WebRTC's decision for each frame.

    With `for_echo` it keeps the whitened waveform too, which only a comparison with another channel needs.
    """

    def __init__(self, hop: int, full_scale: int, *, for_echo: bool) -> None:
        self._hop = hop
        self._full_scale = full_scale
        self._for_echo = for_echo
        self._detector = vad.VoiceDetector()
        self._rows = bytearray()
        self._whitened = bytearray()

    @property
    def rows(self) -> Rows:
        return np.frombuffer(self._rows, ROW)

    @property
    def whitened(self) -> echo.Whitened:
        return np.frombuffer(self._whitened, np.int8).reshape(-1, 2 * echo.STEPS)

    def add(self, samples: Samples) -> None:
        """Takes the next block. Only the last may end in the middle of a frame."""
        missing = -len(samples) % self._hop
        if missing:
            samples = np.concatenate([samples, np.zeros(missing, np.int16)])
        frames = samples.reshape(-1, self._hop)
        values = frames.astype(np.float32)
        rows = np.zeros(len(frames), ROW)
        if frames.max() >= self._full_scale or frames.min() <= -self._full_scale:
            rows["clipped"] = np.count_nonzero(np.abs(values) >= self._full_scale, axis=1)

        means = sum_rows(values) / self._hop
        dc_offset = round(float(np.sort(means)[len(means) // 2]))
        if dc_offset:
            values -= dc_offset
            means -= dc_offset
        squares = np.vecdot(values, values) / self._hop
        energy = squares - means * means
        energy[energy <= _ROUNDING_ERROR * squares] = 0
        if missing:
            energy[-1] = values[-1, :-missing].var()
        rows["energy"] = energy

        voiced = self._detector.find_voiced(frames, energy)
        rows["voiced"][voiced] = True
        magnitudes = np.abs(values[voiced])
        if dc_offset:
            magnitudes *= frames[voiced] != 0  # Digital silence stays zero.
        _add_wada_sums(rows, voiced, magnitudes)
        self._rows += rows.tobytes()
        if self._for_echo:
            self._whitened += echo.whiten(values).tobytes()


def _scan(
    blocks: Iterable[Samples], rate: int, full_scale: int
) -> tuple[list[_Scanner], dict[int, int], int]:
    """Gives a finished scanner for each channel, the earliest channel that each copy repeats, and the length."""
    hop = compute_hop(rate)
    scanners: list[_Scanner] = []
    alike: list[tuple[int, int]] = []
    samples = 0
    for block in regroup(blocks, hop * min(_FRAMES_AT_A_TIME, _MOST_SAMPLES_AT_A_TIME // hop)):
        columns = np.ascontiguousarray(block.reshape(len(block), -1).T)
        if not scanners:
            scanners = [_Scanner(hop, full_scale, for_echo=len(columns) > 1) for _ in columns]
            alike = list(combinations(range(len(columns)), 2))
        alike = [(first, second) for first, second in alike if _is_same(columns[first], columns[second])]
        for scanner, column in zip(scanners, columns, strict=True):
            scanner.add(column)
        samples += len(block)
    return scanners, {second: first for first, second in reversed(alike)}, samples


def _add_wada_sums(rows: Rows, voiced: Indices, magnitudes: NDArray[np.float32]) -> None:
    """Fills in what WADA needs of the voiced frames. Samples of 0 have no logarithm, and are not counted."""
    rows["magnitudes"][voiced] = sum_rows(magnitudes)
    rows["counted"][voiced] = magnitudes.shape[1]
    if magnitudes.min(initial=1) == 0:
        zeros = magnitudes == 0
        rows["counted"][voiced] -= zeros.sum(axis=1, dtype=np.uint16)
        magnitudes += zeros
    rows["logs"][voiced] = sum_rows(np.log(magnitudes, out=magnitudes))


def _is_same(first: Samples, second: Samples) -> bool:
    """Tells whether two channels differ only by dither or a codec's rounding: by a step or two, or 40 dB down."""
    signal = first.astype(np.float32)
    difference = signal - second
    signal_energy = np.einsum("i,i", signal, signal)
    return bool(np.einsum("i,i", difference, difference) <= 2 * len(signal) + 1e-4 * signal_energy)


def _list_delays(source: int, paths: Sequence[echo.EchoPath]) -> Iterator[EchoDelay]:
    """Yields each delay of these paths, from well before it was first found until well after it was last."""
    for delay in sorted({path.delay for path in paths}):
        start = min(path.start for path in paths if path.delay == delay) - _DELAY_HOLDS
        end = max(path.end for path in paths if path.delay == delay) + _DELAY_HOLDS
        yield EchoDelay(source, delay, max(start, 0), end)
