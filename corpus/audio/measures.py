"""A side's measures, from its frames and spans."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from corpus.audio.frames import Frames
from corpus.audio.masks import Mask, spread, touched
from corpus.audio.spans import Span, covered, total
from corpus.audio.vad import WORD_GAP, noise_floor

_SHAPE = 0.4
_DECIBELS = np.arange(-20.0, 101.0)


def wada_snr(statistic: float) -> float:
    """The SNR at which log E|z| - E log|z| has this value, between -20 and 100 dB."""
    return float(np.interp(statistic, _table(), _DECIBELS))


@cache
def _table() -> NDArray[np.float64]:
    """The statistic at each SNR, by quadrature over speech amplitudes s in noise n of unit variance."""
    # E|s + n| and E log|s + n|, from the density of |s + n| on a logarithmic grid.
    near = np.linspace(0, 12, 241)
    z = np.exp(np.arange(-16, 3.2, 0.03))
    density = (np.exp(-0.5 * (z - near[:, None]) ** 2) + np.exp(-0.5 * (z + near[:, None]) ** 2)) * z
    density /= density.sum(axis=1, keepdims=True)
    near_size, near_log = (density * z).sum(axis=1), (density * np.log(z)).sum(axis=1)

    gamma = np.exp(np.arange(-45, 4, 0.1))
    weights = gamma**_SHAPE * np.exp(-gamma)
    weights /= weights.sum()
    s = np.sqrt(10 ** (_DECIBELS[:, None] / 10) / (_SHAPE * (_SHAPE + 1))) * gamma
    far = np.maximum(s, near[-1])
    size = np.where(s < far, np.interp(s, near, near_size), s)
    log = np.where(s < far, np.interp(s, near, near_log), np.log(far) - 0.5 / far**2)
    table: NDArray[np.float64] = np.log((size * weights).sum(axis=1)) - (log * weights).sum(axis=1)
    return np.maximum.accumulate(table)


_FEWEST_FRAMES = 10
"""An SNR from less speech than this would be made up."""


@dataclass(frozen=True)
class Measures:
    seconds: float
    zeroed_seconds: float
    excluded_seconds: float
    net_seconds: float
    snr_db: float | None
    wada_snr_db: float | None
    clipping: float | None


def measure(frames: Frames, spans: Iterable[Span] = ()) -> Measures:
    """A frame that touches a span of any kind is left out, so zeros never count as a quiet line."""
    spans = list(spans)
    outside = ~touched(covered(spans), frames.hop, len(frames.rows))
    speech = frames.speech & outside
    enough = np.count_nonzero(speech & frames.rows["voiced"]) >= _FEWEST_FRAMES and not frames.silent
    left = _samples(frames, outside)
    return Measures(
        seconds=frames.samples / frames.rate,
        zeroed_seconds=total(covered(spans, "anonymise")) / frames.rate,
        excluded_seconds=total(covered(spans, "exclude")) / frames.rate,
        net_seconds=_samples(frames, speech) / frames.rate,
        snr_db=_snr(frames, speech & frames.rows["voiced"], outside) if enough else None,
        wada_snr_db=_wada(frames, speech) if enough else None,
        clipping=int(frames.rows["clipped"][outside].sum()) / left if left else None,
    )


def _samples(frames: Frames, mask: Mask) -> int:
    missing_from_last = -frames.samples % frames.hop
    return int(np.count_nonzero(mask)) * frames.hop - missing_from_last * bool(mask[-1])


def _snr(frames: Frames, speech: Mask, outside: Mask) -> float | None:
    energy = frames.rows["energy"]
    noise = noise_floor(energy[outside])
    # As in ITU-T P.56, speech is active within 15.9 dB of its level and for 0.2 s after. Breaths fall out.
    level = energy[speech].mean(dtype=np.float64)
    active = speech & spread(speech & (energy > level / 10**1.59), 0, WORD_GAP)
    power = float(energy[active].mean(dtype=np.float64))
    return round(10 * math.log10(power / noise - 1), 2) if noise and power > noise else None


def _wada(frames: Frames, speech: Mask) -> float | None:
    counted, magnitudes, logs = (
        float(frames.rows[name][speech].sum(dtype=np.float64)) for name in ("counted", "magnitudes", "logs")
    )
    return round(wada_snr(math.log(magnitudes / counted) - logs / counted), 2) if counted else None
