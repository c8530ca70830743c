"""Draws the report's figures as SVG, in the style that the studies' figures share.

Each is drawn from a few hundred points, however many trials there are. `page` puts them in the report.
"""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy.ndimage import gaussian_filter1d
from scipy.special import ndtr, ndtri

from corpus.arrays import Floats
from corpus.figures import ACCENT, DIFFERENT, HALF_WIDTH, INK, MUTED, SAME, encode_svg, open_figure
from corpus.validation.metrics import LN10, Distribution, Hull, ScoreClass, measure_cross_entropy
from corpus.validation.results import Range, Speaker

_MOST_SPEAKERS_NAMED = 60
_POINTS = 1200
_MARGIN = 0.3
"""In log10 LR."""
_DASHED = (0, (4, 1.2))
_PALE_BLUE = "#b7d7ea"
_DET_TICKS = np.array([0.01, 0.1, 0.5, 2, 5, 10, 20, 40, 60, 80]) / 100


class Plots:
    """The plots of the test trials' natural-log likelihood ratios, which are shown to base 10."""

    def __init__(self, same: ScoreClass, different: ScoreClass) -> None:
        self.hull = Hull.from_classes(same, different)
        self.same = same.sort()
        self.different = different.sort()
        # One wild value must not squeeze the rest into a line.
        ends = np.array([np.quantile(trials.scores, [0.001, 0.999]) for trials in (same, different)]) / LN10
        self.low = min(ends.min(), -1) - _MARGIN
        self.high = max(ends.max(), 1) + _MARGIN

    def measure_as_strong(self, log10_lr: float) -> list[float]:
        """Gives the share of each class that lies at least as far from LR = 1, on the same side."""
        llr = log10_lr * LN10 * (1 - 1e-12)  # so that an equal trial counts, whatever the rounding
        if log10_lr > 0:
            return [1 - float(trials.share_below(llr)) for trials in (self.same, self.different)]
        return [float(trials.share_up_to(llr)) for trials in (self.same, self.different)]

    def draw_tippett(self, bounds_log10: Range, case_log10_lr: float | None) -> bytes:
        lower, upper = bounds_log10
        low, high = min(self.low, lower - _MARGIN), max(self.high, upper + _MARGIN)
        grid = np.linspace(low, high, _POINTS)
        same = self.same.share_up_to(grid * LN10)
        different = 1 - self.different.share_below(grid * LN10)
        with open_figure(height=3.3) as drawn:
            axes = drawn.subplots()
            axes.plot(grid, same, color=SAME, label="Same speaker: at or below")
            axes.plot(grid, different, color=DIFFERENT, ls=_DASHED, label="Different speakers: at or above")
            axes.axvspan(low, lower, color=MUTED, alpha=0.1, lw=0, label="Beyond the bounds")
            axes.axvspan(upper, high, color=MUTED, alpha=0.1, lw=0)
            _draw_lr_axis(axes, low, high)
            if case_log10_lr is not None:
                axes.axvline(case_log10_lr, color=INK, lw=1.6)
                badge = {"boxstyle": "round,pad=0.3", "fc": INK, "lw": 0}
                axes.text(
                    case_log10_lr, 0.55, "This case", color="white", ha="center", weight="bold", bbox=badge
                )
            axes.set(ylim=(-0.01, 1.01), ylabel="Share of trials")
            axes.yaxis.set_major_formatter(PercentFormatter(1))
            return _finish(drawn)

    def draw_density(self) -> bytes:
        edges, step = np.linspace(self.low, self.high, 401, retstep=True)
        centres = edges[1:] - step / 2
        with open_figure(height=2.3) as drawn:
            axes = drawn.subplots()
            for trials, colour, style, label in (
                (self.same, SAME, "-", "Same speaker"),
                (self.different, DIFFERENT, _DASHED, "Different speakers"),
            ):
                quartiles = np.quantile(trials.scores, [0.25, 0.75]) / LN10
                bandwidth = 0.9 * np.ptp(quartiles) / 1.34 * len(trials.scores) ** -0.2  # Silverman's rule
                histogram = np.diff(trials.share_up_to(edges * LN10)) / step
                density = gaussian_filter1d(histogram, max(bandwidth / step, 2), mode="constant")
                axes.fill_between(centres, density, color=colour, alpha=0.15, lw=0)
                axes.plot(centres, density, color=colour, ls=style, label=label)
            _draw_lr_axis(axes, self.low, self.high)
            axes.set(ylim=(0, None), ylabel="Density")
            return _finish(drawn)

    def draw_det(self) -> bytes:
        eer = self.hull.eer
        lowest_rate = 0.0001 if eer < 0.02 else 0.001
        highest_rate = 0.6 if eer < 0.3 else 0.9
        limits = ndtri([lowest_rate, highest_rate])
        false_alarms = ndtr(np.linspace(-4.5, 4.5, _POINTS))
        rejected = np.searchsorted(self.different.shares, 1 - false_alarms)
        misses = self.same.share_up_to(self.different.scores.take(rejected - 1, mode="clip"))
        hull_misses = np.interp(false_alarms, self.hull.false_alarms[::-1], self.hull.misses[::-1])
        with open_figure(HALF_WIDTH, 3.5) as drawn:
            axes = drawn.subplots()
            axes.plot(limits, limits, color=MUTED, lw=0.6, ls=":")
            axes.plot(ndtri(false_alarms), _to_probit(misses), color=SAME, label="Observed")
            axes.plot(
                ndtri(false_alarms), _to_probit(hull_misses), color=INK, lw=0.8, ls="--", label="Convex hull"
            )
            if eer > lowest_rate:
                axes.plot(ndtri(eer), ndtri(eer), "o", color=INK, ms=4)
            else:
                axes.text(0.5, 0.5, "Too few errors to draw", transform=axes.transAxes, ha="center")
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_ticks(ndtri(_DET_TICKS), [f"{100 * tick:g}" for tick in _DET_TICKS])
            axes.set(xlim=limits, ylim=limits, xlabel="False alarms (%)", ylabel="Misses (%)")
            return _finish(drawn)

    def draw_ece(self) -> bytes:
        log10_odds = np.linspace(-2.5, 2.5, 51)
        priors = 1 / (1 + 10**-log10_odds)
        same, different = _round_to_hundredths(self.same), _round_to_hundredths(self.different)
        uninformative = Hull(np.ones(1), np.ones(1))
        system = [measure_cross_entropy(same, different, prior) for prior in priors]
        best = [self.hull.measure_cross_entropy(prior) for prior in priors]
        neutral = [uninformative.measure_cross_entropy(prior) for prior in priors]
        with open_figure(HALF_WIDTH, 3.5) as drawn:
            axes = drawn.subplots()
            axes.plot(log10_odds, system, color=SAME, label="System")
            axes.plot(log10_odds, best, color=ACCENT, ls="--", label="Its best")
            axes.plot(log10_odds, neutral, color=INK, lw=1, ls=":", label="LR = 1")
            axes.set(
                xlim=(-2.5, 2.5), ylim=(0, None), xlabel="log₁₀ prior odds", ylabel="Cross-entropy (bits)"
            )
            return _finish(drawn)


def draw_speakers(speakers: Sequence[Speaker], overall_cllr: float) -> bytes:
    """Draws each speaker's Cllr and Cllr_min, after Hughes et al. 2024, Figure 1."""
    rows = sorted((one.figures.cllr, one.figures.cllr_min, one.speaker) for one in speakers if one.figures)
    cllrs = [cllr for cllr, _, _ in rows]
    minima = [cllr_min for _, cllr_min, _ in rows]
    named = len(rows) <= _MOST_SPEAKERS_NAMED
    names = [name for _, _, name in rows] if named else []
    with open_figure(height=2.9) as drawn:
        axes = drawn.subplots()
        for heights, colour, label in ((cllrs, _PALE_BLUE, "Cllr cal"), (minima, SAME, "Cllr min")):
            if named:
                axes.bar(range(len(rows)), heights, color=colour, label=label)
            else:
                axes.stairs(heights, np.arange(len(rows) + 1) - 0.5, fill=True, color=colour, label=label)
        axes.axhline(overall_cllr, color=INK, lw=0.9, ls="--", label="Cllr of all trials")
        axes.set_xticks(range(len(names)), names, rotation=90, size=6.5)
        axes.set(xlim=(-0.8, len(rows) - 0.2), xlabel="Speakers, from best to worst", ylabel="Cllr")
        axes.grid(False, axis="x")
        return _finish(drawn)


def _draw_lr_axis(axes: Axes, low: float, high: float) -> None:
    axes.axvline(0, color=MUTED, lw=0.7)
    axes.set(xlim=(low, high), xlabel="log₁₀ likelihood ratio")
    axes.xaxis.set_major_locator(MaxNLocator(14, integer=True, steps=[1, 2, 5, 10]))


def _finish(drawn: Figure) -> bytes:
    """Puts the legend on one line above the plot, and gives the figure as SVG."""
    drawn.axes[0].legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderpad=0, columnspacing=1.4)
    return encode_svg(drawn)


def _round_to_hundredths(trials: Distribution) -> ScoreClass:
    """Joins the trials whose LLRs round to the same hundredth into one, with their weight."""
    hundredths, starts = np.unique(np.rint(trials.scores * 100), return_index=True)
    return ScoreClass(hundredths / 100, np.diff(trials.shares[starts], append=1))


def _to_probit(rates: Floats) -> Floats:
    return np.asarray(ndtri(rates.clip(1e-9, 1 - 1e-9)))
