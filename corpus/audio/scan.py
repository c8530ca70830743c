"""The one pass over a channel's samples: WebRTC's voice decision and a few sums for every 30 ms."""

from itertools import repeat

import _webrtcvad
import numpy as np
from numpy.typing import NDArray

from corpus.audio.coherence import STEPS, Whitened, whiten
from corpus.audio.edit import rounded
from corpus.audio.masks import spread
from corpus.audio.stream import Samples

FRAME_SECONDS = 0.03
ROW = np.dtype(
    [
        ("energy", "<f4"),  # mean square, without DC; 0 where the samples are constant
        ("magnitudes", "<f4"),  # WADA's sums of |x| and log |x| over `counted` samples, in voiced frames only
        ("logs", "<f4"),
        ("counted", "<u2"),
        ("clipped", "<u2"),
        ("voiced", "?"),  # WebRTC's decision; the rest are those of activity.py
        ("sound", "?"),  # audible and no echo, or within words
        ("words", "?"),  # whatever may be this party's speech, however faint
        ("speech", "?"),  # what surely is
        ("echo", "?"),  # audible, but none of these
    ]
)
Rows = NDArray[np.void]

_VAD_RATE, _VAD_HOP, _VAD_MODE = 8000, 240, 2


def hop_at(rate: int) -> int:
    """Samples in a frame."""
    return round(rate * FRAME_SECONDS)


class Scanner:
    """Takes one channel in order, in whole frames but for the last block.

    `for_echo` keeps the whitened waveform too, which only a comparison with another channel needs.
    """

    def __init__(self, rate: int, full_scale: int, *, for_echo: bool) -> None:
        self._hop, self._full_scale = hop_at(rate), full_scale
        self._for_echo = for_echo
        self._rows, self._whitened = bytearray(), bytearray()
        # The extension is called directly: the wrapper class adds a quarter to the time of each frame.
        self._vad = _webrtcvad.create()
        _webrtcvad.init(self._vad)
        _webrtcvad.set_mode(self._vad, _VAD_MODE)

    def add(self, samples: Samples) -> None:
        if short := -len(samples) % self._hop:
            samples = np.concatenate([samples, np.zeros(short, np.int16)])
        frames = samples.reshape(-1, self._hop)
        values = frames.astype(np.float32)
        rows = np.zeros(len(frames), ROW)
        if frames.max() >= self._full_scale or frames.min() <= -self._full_scale:
            rows["clipped"] = np.count_nonzero(np.abs(values) >= self._full_scale, axis=1)

        means = np.einsum("ij->i", values) / self._hop
        if offset := round(float(np.sort(means)[len(means) // 2])):
            values -= offset
            means -= offset
        squares = np.vecdot(values, values) / self._hop
        energy = squares - means * means
        energy[energy <= 1e-5 * squares] = 0  # What rounding leaves of a constant.
        if short:
            energy[-1] = values[-1, :-short].var()
        rows["energy"] = energy

        # The VAD takes most of ingest's time, and is spared what lies at the noise floor, far from any sound.
        live = np.sort(energy[energy > 0])
        floor = live[len(live) // 20] if len(live) else 0
        if len(asked := np.flatnonzero(spread(energy > 2 * floor, 1, 2))):
            voiced = asked[self._voiced(frames[asked])]
            rows["voiced"][voiced] = True
            sizes = np.abs(values[voiced])
            self._add_wada(rows, voiced, sizes * (frames[voiced] != 0) if offset else sizes)
        self._rows += rows.tobytes()
        if self._for_echo:
            self._whitened += whiten(values).tobytes()

    def rows(self) -> Rows:
        return np.frombuffer(self._rows, ROW)

    def whitened(self) -> Whitened:
        return np.frombuffer(self._whitened, np.int8).reshape(-1, 2 * STEPS)

    def _voiced(self, frames: Samples) -> NDArray[np.bool_]:
        if self._hop != _VAD_HOP:
            import soxr

            narrow = soxr.resample(frames.ravel().astype(np.float32), self._hop, _VAD_HOP, quality="LQ")
            frames = rounded(np.resize(narrow, (len(frames), _VAD_HOP)))
        each = frames.view(f"V{2 * _VAD_HOP}").ravel().tolist()
        decisions = map(_webrtcvad.process, repeat(self._vad), repeat(_VAD_RATE), each, repeat(_VAD_HOP))
        return np.frombuffer(bytes(decisions), np.bool_)

    def _add_wada(self, rows: Rows, voiced: NDArray[np.intp], sizes: NDArray[np.float32]) -> None:
        rows["magnitudes"][voiced] = np.einsum("ij->i", sizes)
        if sizes.min(initial=1):
            rows["counted"][voiced] = self._hop
        else:
            zeros = sizes == 0
            rows["counted"][voiced] = self._hop - np.einsum("ij->i", zeros, dtype=np.uint16)
            sizes += zeros
        rows["logs"][voiced] = np.einsum("ij->i", np.log(sizes, out=sizes))
