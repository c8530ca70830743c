"""Measures a side's lengths, SNR and clipping, from its frames and spans. docs/audio.md defines each."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np

from corpus.arrays import Floats
from corpus.audio.frames import Frames
from corpus.audio.masks import Mask, spread, to_mask
from corpus.audio.spans import Span, merge_spans, total
from corpus.audio.vad import WORD_GAP, measure_noise_floor

_FEWEST_FRAMES = 10  # An SNR from less speech than this would be made up.
_ACTIVE_MARGIN = 10**1.59  # As in ITU-T P.56, speech is active within 15.9 dB of its level.
_GAMMA_SHAPE = 0.4  # WADA takes the amplitudes of clean speech to have this gamma distribution.
_WADA_DECIBELS = np.arange(-20.0, 101.0)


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
    """Measures a side. A frame that touches any span is left out, so zeros never count as a quiet line."""
    spans = list(spans)
    outside = ~to_mask(merge_spans(spans), frames.hop, len(frames.rows))
    speech = frames.speech & outside
    voiced = speech & frames.rows["voiced"]
    has_speech = np.count_nonzero(voiced) >= _FEWEST_FRAMES and not frames.silent
    samples_outside = _count_samples(frames, outside)
    return Measures(
        seconds=frames.samples / frames.rate,
        zeroed_seconds=total(merge_spans(spans, "anonymise")) / frames.rate,
        excluded_seconds=total(merge_spans(spans, "exclude")) / frames.rate,
        net_seconds=_count_samples(frames, speech) / frames.rate,
        snr_db=_measure_snr(frames, voiced, outside) if has_speech else None,
        wada_snr_db=_measure_wada_snr(frames, speech) if has_speech else None,
        clipping=int(frames.rows["clipped"][outside].sum()) / samples_outside if samples_outside else None,
    )


def look_up_wada_snr(statistic: float) -> float:
    """Gives the SNR, from -20 to 100 dB, at which log E|z| - E log|z| has this value (Kim and Stern 2008)."""
    return float(np.interp(statistic, _tabulate_wada(), _WADA_DECIBELS))


def _count_samples(frames: Frames, mask: Mask) -> int:
    samples = int(np.count_nonzero(mask)) * frames.hop
    if mask[-1]:
        samples -= -frames.samples % frames.hop  # The last frame may be short.
    return samples


def _measure_snr(frames: Frames, speech: Mask, outside: Mask) -> float | None:
    energy = frames.rows["energy"]
    noise = measure_noise_floor(energy[outside])
    level = energy[speech].mean(dtype=np.float64)
    active = speech & spread(speech & (energy > level / _ACTIVE_MARGIN), 0, WORD_GAP)  # Breaths fall out.
    power = float(energy[active].mean(dtype=np.float64))
    if not noise or power <= noise:
        return None
    return round(10 * math.log10(power / noise - 1), 2)


def _measure_wada_snr(frames: Frames, speech: Mask) -> float | None:
    def add_up(column: str) -> float:
        return float(frames.rows[column][speech].sum(dtype=np.float64))

    counted = add_up("counted")
    if not counted:
        return None
    return round(look_up_wada_snr(math.log(add_up("magnitudes") / counted) - add_up("logs") / counted), 2)


@cache
def _tabulate_wada() -> Floats:
    """Computes the statistic at each SNR, by quadrature over speech amplitudes s in noise n of unit variance."""
    # For small s, E|s + n| and E log|s + n| come from the density of z = |s + n| on a logarithmic grid.
    small = np.linspace(0, 12, 241)
    z = np.exp(np.arange(-16, 3.2, 0.03))
    density = (np.exp(-0.5 * (z - small[:, None]) ** 2) + np.exp(-0.5 * (z + small[:, None]) ** 2)) * z
    density /= density.sum(axis=1, keepdims=True)
    small_size = (density * z).sum(axis=1)
    small_log = (density * np.log(z)).sum(axis=1)

    # s has a row for each SNR, and a column for each point of the gamma distribution.
    gamma = np.exp(np.arange(-45, 4, 0.1))
    weights = gamma**_GAMMA_SHAPE * np.exp(-gamma)
    weights /= weights.sum()
    s = np.sqrt(10 ** (_WADA_DECIBELS[:, None] / 10) / (_GAMMA_SHAPE * (_GAMMA_SHAPE + 1))) * gamma

    # For large s, the first terms of their series are enough.
    large = np.maximum(s, small[-1])
    size = np.where(s < large, np.interp(s, small, small_size), s)
    log = np.where(s < large, np.interp(s, small, small_log), np.log(large) - 0.5 / large**2)
    table: Floats = np.log((size * weights).sum(axis=1)) - (log * weights).sum(axis=1)
    return np.maximum.accumulate(table)
