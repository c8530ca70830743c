"""Measures voice quality in each voiced frame: harmonic amplitudes, harmonics-to-noise ratios and the cepstral peak."""

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy import fft

from corpus.arrays import Floats, Indices
from corpus.studies.tracks import PERIODS_A_FRAME

AMPLITUDES = {"h1": 2, "h2": 2, "h4": 2, "a1": 2, "a2": 2, "a3": 3, "h2k": 3, "h5k": 0}
"""Each with the number of formants, from F1 up, that it is corrected for, as in VoiceSauce."""
DIFFERENCES = ("h1_h2", "h2_h4", "h1_a1", "h1_a2", "h1_a3", "h4_h2k", "h2k_h5k")
HNR_BANDS = {"hnr05": 500, "hnr15": 1500, "hnr25": 2500, "hnr35": 3500}
QUALITIES = (*AMPLITUDES, *DIFFERENCES, *HNR_BANDS, "cpp", "energy_db")

# Hawks and Miller 1995: a formant's bandwidth as a polynomial in its frequency.
_BELOW_500_HZ = (165.327516, -6.73636734e-1, 1.80874446e-3, -4.52201682e-6, 7.49514000e-9, -4.70219241e-12)
_ABOVE_500_HZ = (15.8146139, 8.10159009e-2, -9.79728215e-5, 5.28725064e-8, -1.07099364e-11, 7.91528509e-16)
_HIGHEST_HARMONIC_HZ = 5000
_FFT_MILLISECONDS = 128  # holds five periods at 40 Hz; the cepstrum's level depends on it
_PEAK_TOLERANCE = 0.1  # a peak is sought within this share of F0, or of the period, from where it should be
_POWER_FLOOR = 1e-14


def measure_qualities(signal: Floats, rate: int, times: Floats, f0: Floats, formants: Floats) -> Floats:
    """Gives a row for each frame and a column for each of `QUALITIES`, in dB. `formants` begins with F1 to F3."""
    spectra = _Spectra(signal, rate, times, f0)
    harmonics = spectra.measure_harmonics()
    harmonic_count = harmonics.shape[1]
    frequencies: dict[str, Floats | int] = {"h1": f0, "h2": 2 * f0, "h4": 4 * f0, "h2k": 2000, "h5k": 5000}
    frequencies |= {"a1": formants[:, 0], "a2": formants[:, 1], "a3": formants[:, 2]}
    values = {}
    for name, corrections in AMPLITUDES.items():
        nearest = np.rint(frequencies[name] / f0).clip(1)
        column = np.nan_to_num(nearest - 1, nan=harmonic_count)  # without its formant, past the last
        level = _take_columns(harmonics, column.astype(np.intp))
        for formant in formants.T[:corrections]:
            level = level - _formant_gain(nearest * f0, formant, _estimate_bandwidth(formant, f0), rate)
        values[name] = level
    for name in DIFFERENCES:
        first, second = name.split("_")
        values[name] = values[first] - values[second]
    ratios = harmonics - spectra.measure_valleys(harmonic_count)
    for name, edge in HNR_BANDS.items():
        values[name] = ratios.mean(axis=1, where=spectra.harmonic_frequencies(harmonic_count) <= edge)
    values["cpp"] = spectra.measure_cepstral_prominence()
    values["energy_db"] = spectra.energy
    return np.column_stack([values[name] for name in QUALITIES])


def _estimate_bandwidth(formant: Floats, f0: Floats) -> Floats:
    """Uses Hawks and Miller's formula, since measured bandwidths are too erratic to correct by."""
    typical = np.where(formant < 500, polyval(formant, _BELOW_500_HZ), polyval(formant, _ABOVE_500_HZ))
    return np.asarray(typical * (1 + 0.25 * (f0 - 132) / 88))


def _formant_gain(frequency: Floats, formant: Floats, bandwidth: Floats, rate: int) -> Floats:
    """Gives the dB that a formant adds at a frequency (Iseli, Shue and Alwan 2007)."""
    radius = np.exp(-np.pi * bandwidth / rate)

    def distance(hertz: Floats) -> Floats:
        return np.asarray(1 - 2 * radius * np.cos(2 * np.pi * hertz / rate) + radius**2)

    ratio = distance(formant) ** 2 / (distance(formant + frequency) * distance(formant - frequency))
    return np.asarray(10 * np.log10(ratio))


class _Spectra:
    """Each frame's spectrum, of five periods under a Hamming window. A full-scale sine peaks at 0 dB."""

    def __init__(self, signal: Floats, rate: int, times: Floats, f0: Floats) -> None:
        self.rate = rate
        self.f0 = f0
        self.periods = rate / f0
        self.fft_size = rate * _FFT_MILLISECONDS // 1000
        # Every frame is cut as long as the longest, and its window is 0 beyond its own five periods.
        self.half_frame = half = int(PERIODS_A_FRAME * self.periods.max() / 2) + 1
        padded = np.pad(signal.astype(np.float32), half)
        frames = np.lib.stride_tricks.sliding_window_view(padded, 2 * half)[(times * rate).astype(np.intp)]
        phase_step = (1 / PERIODS_A_FRAME / self.periods).astype(np.float32)
        phase = np.outer(phase_step, np.arange(-half, half, dtype=np.float32))
        window = (0.54 + 0.46 * np.cos(2 * np.pi * phase)) * (np.abs(phase) <= 0.5)
        window_sum = window.sum(axis=1, keepdims=True)
        frames -= (frames * window).sum(axis=1, keepdims=True) / window_sum
        self.energy = _to_decibels((frames**2 * window).sum(axis=1) / window_sum[:, 0])
        spectra = fft.rfft(frames * (2 * window / window_sum), self.fft_size)
        self.levels = _to_decibels(spectra.real**2 + spectra.imag**2)
        self.levels[:, 0] = self.levels[:, 1]  # the hole that the mean left would spread over the cepstrum

    def harmonic_frequencies(self, count: int) -> Floats:
        return np.outer(self.f0, np.arange(1, count + 1))

    def measure_harmonics(self) -> Floats:
        """Gives each harmonic's peak level, or NaN past the highest frequency."""
        frequencies = self.harmonic_frequencies(int(_HIGHEST_HARMONIC_HZ / self.f0.min()) + 1)
        shifts = (-_PEAK_TOLERANCE, 0, _PEAK_TOLERANCE)
        levels = [self._read_levels(frequencies + shift * self.f0[:, None]) for shift in shifts]
        return np.asarray(np.max(levels, axis=0))

    def measure_valleys(self, count: int) -> Floats:
        """Gives for each harmonic the mean level half-way to its two neighbours."""
        between = self._read_levels(self.harmonic_frequencies(count + 1) - self.f0[:, None] / 2)
        return np.asarray((between[:, :-1] + between[:, 1:]) / 2)

    def measure_cepstral_prominence(self) -> Floats:
        """Gives the peak at the period, over a line fitted from 1 ms to half the frame (Hillenbrand et al. 1994)."""
        lags = np.arange(self.rate // 1000, self.half_frame)
        cepstra = _to_decibels(fft.irfft(self.levels, self.fft_size)[:, lags] ** 2)
        in_periods = np.outer(1 / self.periods, lags).astype(np.float32)
        peak = np.where(np.abs(in_periods - 1) <= _PEAK_TOLERANCE, cepstra, -np.inf).argmax(axis=1)
        fitted = in_periods <= PERIODS_A_FRAME / 2
        centred = (in_periods - in_periods.mean(axis=1, where=fitted, keepdims=True)) * fitted
        slope = (centred * cepstra).sum(axis=1) / (centred**2).sum(axis=1)
        over_mean = _take_columns(cepstra, peak) - cepstra.mean(axis=1, where=fitted)
        return np.asarray(over_mean - slope * _take_columns(centred, peak))

    def _read_levels(self, hertz: Floats) -> Floats:
        return _take_columns(self.levels, np.rint(hertz * self.fft_size / self.rate).astype(np.intp))


def _to_decibels(power: Floats) -> Floats:
    return np.asarray(10 * np.log10(power + _POWER_FLOOR))


def _take_columns(rows: Floats, columns: Indices) -> Floats:
    """Takes one column of each row, or several. A column past the last gives NaN."""
    wanted = columns.reshape(len(rows), -1)
    values = np.take_along_axis(rows, wanted.clip(max=rows.shape[1] - 1), axis=1)
    return np.where(wanted < rows.shape[1], values, np.nan).reshape(columns.shape)
