"""Holds what ingest keeps of every 30 ms of a side, so that no later edit has to read or judge its samples again."""

import math
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpus.audio.masks import Mask, Powers, to_mask
from corpus.audio.spans import Range
from corpus.errors import CorpusError, Damaged

VERSION = 2
"""The version of the analysis, which is stored with the frames."""

ROW = np.dtype(
    [
        ("energy", "<f4"),  # mean square, without DC; 0 where the samples are constant
        ("magnitudes", "<f4"),  # WADA's sums of |x| and log |x| over `counted` samples, in voiced frames only
        ("logs", "<f4"),
        ("counted", "<u2"),
        ("clipped", "<u2"),  # samples at full scale
        ("voiced", "?"),  # WebRTC's decision
        ("sound", "?"),  # audible and no echo, or within words: speech, but also a whisper or a tone
        ("words", "?"),  # whatever may be this party's speech, however faint
        ("speech", "?"),  # what surely is
        ("echo", "?"),  # audible, but none of these
    ]
)
Rows = NDArray[np.void]

_FRAME_SECONDS = 0.03
_HEADER = struct.Struct("<HIQBbH")  # version, rate, samples, channel, copy_of, and how many delays follow
_DELAY = struct.Struct("<BhII")
_NO_COPY = -1
_SILENT_BELOW = 20.0**2  # An idle A-law line flips between -8 and 8.


class EchoDelay(NamedTuple):
    """The echo of channel `source` comes `delay` frames late, for its frames from `start` to `end`."""

    source: int
    delay: int
    start: int
    end: int


@dataclass(frozen=True, eq=False)
class Frames:
    """One side's frames. `channel` is its index, and `copy_of` that of an earlier channel with the same signal."""

    rate: int
    samples: int
    rows: Rows
    channel: int = 0
    copy_of: int | None = None
    delays: tuple[EchoDelay, ...] = ()
    version: int = VERSION

    @property
    def hop(self) -> int:
        """The samples in a frame. Frame i starts at sample i * hop."""
        return compute_hop(self.rate)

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
        return self.rows["sound"]

    @property
    def silent(self) -> bool:
        return bool(self.rows["energy"].max(initial=0) < _SILENT_BELOW)

    def blank(self, ranges: Iterable[Range]) -> "Frames":
        """Gives a copy with nothing left of the frames that touch these ranges. The measured delays stay."""
        rows = self.rows.copy()
        rows[to_mask(ranges, self.hop, len(rows))] = np.zeros((), ROW)
        return replace(self, rows=rows)


def compute_hop(rate: int) -> int:
    return round(rate * _FRAME_SECONDS)


def pack(sides: Sequence[Frames]) -> bytes:
    """Gives the frames as they are stored: for each side a header, its delays and its rows."""
    parts = []
    for side in sides:
        copy_of = _NO_COPY if side.copy_of is None else side.copy_of
        header = _HEADER.pack(side.version, side.rate, side.samples, side.channel, copy_of, len(side.delays))
        delays = b"".join(_DELAY.pack(*delay) for delay in side.delays)
        parts += [header, delays, side.rows.tobytes()]
    return b"".join(parts)


def unpack(data: bytes) -> list[Frames]:
    """Reads what `pack` wrote. Frames of another version are refused."""
    sides = []
    offset = 0
    while offset < len(data):
        _require_this_version(int.from_bytes(data[offset : offset + 2], "little"))
        _, rate, samples, channel, copy_of, delay_count = _HEADER.unpack_from(data, offset)
        delays_at = offset + _HEADER.size
        rows_at = delays_at + delay_count * _DELAY.size
        delays = tuple(EchoDelay(*values) for values in _DELAY.iter_unpack(data[delays_at:rows_at]))
        rows = np.frombuffer(data, ROW, math.ceil(samples / compute_hop(rate)), rows_at)
        sides.append(Frames(rate, samples, rows, channel, None if copy_of == _NO_COPY else copy_of, delays))
        offset = rows_at + rows.nbytes
    return sides


def _require_this_version(version: int) -> None:
    if version < VERSION:
        raise CorpusError(
            "This audio was analysed by an earlier forensic-corpus. A manager must run `corpus db upgrade`."
        )
    if version > VERSION:
        raise Damaged(f"These frames are of version {version}, which needs a newer forensic-corpus.")
