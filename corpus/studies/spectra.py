"""Voice quality in each voiced frame: harmonic amplitudes, harmonics-to-noise ratios and the cepstral peak."""

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy import fft

from corpus.arrays import Floats, Indices
from corpus.studies.tracks import PERIODS

HNR_BANDS = {"hnr05": 500, "hnr15": 1500, "hnr25": 2500, "hnr35": 3500}
AMPLITUDES = ("h1", "h2", "h4", "a1", "a2", "a3", "h2k", "h5k")
DIFFERENCES = ("h1_h2", "h2_h4", "h1_a1", "h1_a2", "h1_a3", "h4_h2k", "h2k_h5k")
QUALITIES = (*AMPLITUDES, *DIFFERENCES, *HNR_BANDS, "cpp", "energy_db")

# Hawks and Miller 1995: a formant's bandwidth as a polynomial in its frequency, below 500 Hz and above.
_LOW = (165.327516, -6.73636734e-1, 1.80874446e-3, -4.52201682e-6, 7.49514000e-9, -4.70219241e-12)
_HIGH = (15.8146139, 8.10159009e-2, -9.79728215e-5, 5.28725064e-8, -1.07099364e-11, 7.91528509e-16)
_TINY = 1e-14


def qualities(signal: Floats, rate: int, times: Floats, f0: Floats, formants: Floats) -> Floats:
    """A row a frame and a column for each of `QUALITIES`, in dB. `formants` begins with F1 to F3."""
    frames = _Frames(signal, rate, times, f0)
    harmonics = frames.harmonics()
    numbers = {f"h{n}": np.full(len(f0), float(n)) for n in (1, 2, 4)} | {"h2k": 2000 / f0, "h5k": 5000 / f0}
    numbers |= {f"a{n + 1}": formants[:, n] / f0 for n in range(3)}
    found = {}
    for name, near in numbers.items():
        number = np.rint(near).clip(1)
        level = _take(harmonics, np.nan_to_num(number - 1, nan=harmonics.shape[1]).astype(np.intp))
        # As in VoiceSauce: F3 is taken out only near it, and nothing at 5 kHz.
        for formant in formants.T[: {"a3": 3, "h2k": 3, "h5k": 0}.get(name, 2)]:
            level = level - boost(number * f0, formant, bandwidth(formant, f0), rate)
        found[name] = level
    for name in DIFFERENCES:
        found[name] = np.subtract(*(found[part] for part in name.split("_")))
    ratios, places = harmonics - frames.valleys(harmonics.shape[1]), frames.places(harmonics.shape[1])
    for name, edge in HNR_BANDS.items():
        found[name] = ratios.mean(axis=1, where=places <= edge)
    found |= {"cpp": frames.cepstral_prominence(), "energy_db": frames.energy}
    return np.column_stack([found[name] for name in QUALITIES])


def bandwidth(formant: Floats, f0: Floats) -> Floats:
    """By formula, since measured bandwidths are too erratic to correct by."""
    typical = np.where(formant < 500, polyval(formant, _LOW), polyval(formant, _HIGH))
    return np.asarray(typical * (1 + 0.25 * (f0 - 132) / 88))


def boost(frequency: Floats, formant: Floats, width: Floats, rate: int) -> Floats:
    """The dB that a formant adds at a frequency (Iseli, Shue and Alwan 2007)."""
    radius = np.exp(-np.pi * width / rate)

    def distance(hertz: Floats) -> Floats:
        return np.asarray(1 - 2 * radius * np.cos(2 * np.pi * hertz / rate) + radius**2)

    ratio = distance(formant) ** 2 / (distance(formant + frequency) * distance(formant - frequency))
    return np.asarray(10 * np.log10(ratio))


class _Frames:
    """Spectra of five periods under a Hamming window, scaled so that a full-scale sine peaks at 0 dB."""

    def __init__(self, signal: Floats, rate: int, times: Floats, f0: Floats) -> None:
        self.rate, self.f0, self.periods = rate, f0, rate / f0
        reach = int(PERIODS * self.periods.max() / 2) + 1
        padded = np.pad(signal.astype(np.float32), reach)
        frames = np.lib.stride_tricks.sliding_window_view(padded, 2 * reach)[(times * rate).astype(np.intp)]
        phase = np.outer((1 / PERIODS / self.periods).astype("f4"), np.arange(-reach, reach, dtype="f4"))
        window = (0.54 + 0.46 * np.cos(2 * np.pi * phase)) * (np.abs(phase) <= 0.5)
        mass = window.sum(axis=1, keepdims=True)
        frames -= (frames * window).sum(axis=1, keepdims=True) / mass
        self.energy = 10 * np.log10((frames**2 * window).sum(axis=1) / mass[:, 0] + _TINY)
        self.size = rate * 128 // 1000  # holds five periods at 40 Hz; the cepstrum's level depends on it
        spectra = fft.rfft(frames * (2 * window / mass), self.size)
        self.levels = 10 * np.log10(spectra.real**2 + spectra.imag**2 + np.float32(_TINY))
        self.levels[:, 0] = self.levels[:, 1]  # the hole that the mean left would spread over the cepstrum

    def places(self, count: int) -> Floats:
        """The frequencies of the first harmonics."""
        return np.outer(self.f0, np.arange(1, count + 1))

    def harmonics(self) -> Floats:
        """Each one's peak, within a tenth of F0 of its place. NaN past the highest frequency."""
        places = self.places(int(5000 / self.f0.min()) + 1)
        return np.asarray(np.max([self._at(places + step * self.f0[:, None]) for step in (-0.1, 0, 0.1)], 0))

    def valleys(self, count: int) -> Floats:
        """The mean level half-way to the harmonics on either side."""
        between = self._at(self.places(count + 1) - self.f0[:, None] / 2)
        return np.asarray((between[:, :-1] + between[:, 1:]) / 2)

    def cepstral_prominence(self) -> Floats:
        """The peak at the period, over a line fitted from 1 ms to half the frame (Hillenbrand et al. 1994)."""
        lags = np.arange(self.rate // 1000, int(PERIODS * self.periods.max() / 2) + 1)
        cepstra = 10 * np.log10(fft.irfft(self.levels, self.size)[:, lags] ** 2 + np.float32(_TINY))
        relative = np.outer(1 / self.periods, lags).astype(np.float32)
        fitted = relative <= PERIODS / 2
        peak = np.where(np.abs(relative - 1) <= 0.1, cepstra, -np.inf).argmax(axis=1)
        centred = (relative - relative.mean(axis=1, where=fitted, keepdims=True)) * fitted
        slope = (centred * cepstra).sum(axis=1) / (centred**2).sum(axis=1)
        return np.asarray(
            _take(cepstra, peak) - cepstra.mean(axis=1, where=fitted) - slope * _take(centred, peak)
        )

    def _at(self, hertz: Floats) -> Floats:
        return _take(self.levels, np.rint(hertz * self.size / self.rate).astype(np.intp))


def _take(rows: Floats, columns: Indices) -> Floats:
    """One column of each row, or several. NaN past the last."""
    wanted = columns.reshape(len(rows), -1)
    found = np.take_along_axis(rows, wanted.clip(max=rows.shape[1] - 1), axis=1)
    return np.where(wanted < rows.shape[1], found, np.nan).reshape(columns.shape)
