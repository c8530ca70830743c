"""The report's figures, as SVG. Each is drawn from a few hundred points, however many trials there are."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy.ndimage import gaussian_filter1d
from scipy.special import ndtr, ndtri

from corpus.arrays import Floats
from corpus.validation.metrics import LN10, Hull, ScoreClass, cross_entropy
from corpus.validation.report.style import ACCENT, DIFFERENT, HALF_WIDTH, INK, MUTED, SAME, figure, svg
from corpus.validation.results import Range, Speaker

MOST_SPEAKERS_NAMED = 60
_POINTS = 1200
_LOG_LR = "log₁₀ likelihood ratio"
_DET_TICKS = np.array([0.01, 0.1, 0.5, 2, 5, 10, 20, 40, 60, 80]) / 100


class Plots:
    """Of natural-log likelihood ratios, shown to base 10."""

    def __init__(self, same: ScoreClass, different: ScoreClass) -> None:
        self.hull = Hull.of(same, different)
        self.same, self.different = same.in_order(), different.in_order()
        # One wild value must not squeeze the rest into a line.
        ends = np.concatenate(
            [np.quantile(scores, [0.001, 0.999]) for scores, _ in (self.same, self.different)]
        )
        self.low, self.high = min(ends.min() / LN10, -1) - 0.3, max(ends.max() / LN10, 1) + 0.3

    def tippett(self, bounds: Range, case: float | None = None) -> bytes:
        """`bounds` and `case` are log10."""
        low, high = min(self.low, bounds[0] - 0.3), max(self.high, bounds[1] + 0.3)
        grid = np.linspace(low, high, _POINTS)
        with figure(height=3.3) as drawn:
            axes = drawn.subplots()
            axes.plot(grid, _below(self.same, grid * LN10), color=SAME, label="Same speaker: at or below")
            above = 1 - _below(self.different, grid * LN10, inclusive=False)
            axes.plot(grid, above, color=DIFFERENT, ls=(0, (4, 1.2)), label="Different speakers: at or above")
            axes.axvspan(low, bounds[0], color=MUTED, alpha=0.1, lw=0, label="Beyond the bounds")
            axes.axvspan(bounds[1], high, color=MUTED, alpha=0.1, lw=0)
            axes.axvline(0, color=MUTED, lw=0.7)
            if case is not None:
                axes.axvline(case, color=INK, lw=1.6)
                box = {"boxstyle": "round,pad=0.3", "fc": INK, "lw": 0}
                axes.text(case, 0.55, "This case", color="white", ha="center", weight="bold", bbox=box)
            axes.set(xlim=(low, high), ylim=(-0.01, 1.01), xlabel=_LOG_LR, ylabel="Share of trials")
            axes.yaxis.set_major_formatter(PercentFormatter(1))
            axes.xaxis.set_major_locator(MaxNLocator(14, integer=True, steps=[1, 2, 5, 10]))
            _legend(axes, 3)
            return svg(drawn)

    def as_strong(self, log10_lr: float) -> list[float]:
        """The share of each class that lies at least as far from LR = 1, on the same side."""
        at, high = np.array(log10_lr * LN10 * (1 - 1e-12)), log10_lr > 0
        return [abs(high - float(_below(ordered, at, not high))) for ordered in (self.same, self.different)]

    def density(self) -> bytes:
        edges, step = np.linspace(self.low, self.high, 401, retstep=True)
        with figure(height=2.3) as drawn:
            axes = drawn.subplots()
            for ordered, colour, style, label in (
                (self.same, SAME, "-", "Same speaker"),
                (self.different, DIFFERENT, (0, (4, 1.2)), "Different speakers"),
            ):
                quartiles = np.quantile(ordered[0], [0.25, 0.75]) / LN10
                width = 0.9 * np.ptp(quartiles) / 1.34 * len(ordered[0]) ** -0.2  # Silverman's rule
                heights = np.diff(_below(ordered, edges * LN10)) / step
                heights = gaussian_filter1d(heights, max(width / step, 2), mode="constant")
                axes.fill_between(edges[1:] - step / 2, heights, color=colour, alpha=0.15, lw=0)
                axes.plot(edges[1:] - step / 2, heights, color=colour, ls=style, label=label)
            axes.axvline(0, color=MUTED, lw=0.7)
            axes.set(xlim=(self.low, self.high), ylim=(0, None), xlabel=_LOG_LR, ylabel="Density")
            axes.xaxis.set_major_locator(MaxNLocator(14, integer=True, steps=[1, 2, 5, 10]))
            _legend(axes, 2)
            return svg(drawn)

    def det(self) -> bytes:
        eer = self.hull.eer
        least, most = 0.0001 if eer < 0.02 else 0.001, 0.6 if eer < 0.3 else 0.9
        limits, rates = ndtri([least, most]), ndtr(np.linspace(-4.5, 4.5, _POINTS))
        (others, shares), (misses, false_alarms) = self.different, self.hull.errors
        thresholds = others[np.searchsorted(shares, 1 - rates).clip(1, len(others)) - 1]
        with figure(HALF_WIDTH, 3.5) as drawn:
            axes = drawn.subplots()
            axes.plot(limits, limits, color=MUTED, lw=0.6, ls=":")
            axes.plot(ndtri(rates), _probit(_below(self.same, thresholds)), color=SAME, label="Observed")
            on_hull = np.interp(rates, false_alarms[::-1], misses[::-1])
            axes.plot(ndtri(rates), _probit(on_hull), color=INK, lw=0.8, ls="--", label="Convex hull")
            if eer > least:
                axes.plot(ndtri(eer), ndtri(eer), "o", color=INK, ms=4)
            else:
                axes.text(0.5, 0.5, "Too few errors to draw", transform=axes.transAxes, ha="center")
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_ticks(ndtri(_DET_TICKS), [f"{100 * tick:g}" for tick in _DET_TICKS])
            axes.set(xlim=limits, ylim=limits, xlabel="False alarms (%)", ylabel="Misses (%)")
            _legend(axes, 2)
            return svg(drawn)

    def ece(self) -> bytes:
        odds = np.linspace(-2.5, 2.5, 51)
        priors = 1 / (1 + 10**-odds)
        same, different = _condensed(self.same), _condensed(self.different)
        neutral = Hull(np.ones(1), np.ones(1))
        with figure(HALF_WIDTH, 3.5) as drawn:
            axes = drawn.subplots()
            axes.plot(odds, [cross_entropy(same, different, p) for p in priors], color=SAME, label="System")
            axes.plot(
                odds, list(map(self.hull.cross_entropy, priors)), color=ACCENT, ls="--", label="Its best"
            )
            axes.plot(odds, list(map(neutral.cross_entropy, priors)), color=INK, lw=1, ls=":", label="LR = 1")
            axes.set(
                xlim=(-2.5, 2.5), ylim=(0, None), xlabel="log₁₀ prior odds", ylabel="Cross-entropy (bits)"
            )
            _legend(axes, 3)
            return svg(drawn)


def speakers_plot(speakers: Sequence[Speaker], overall: float) -> bytes:
    """After Hughes et al. 2024, Figure 1."""
    rows = sorted((s.figures.cllr, s.figures.cllr_min, s.speaker) for s in speakers if s.figures)
    cllr, least = np.array([row[:2] for row in rows]).reshape(-1, 2).T
    places, named = np.arange(len(rows)), len(rows) <= MOST_SPEAKERS_NAMED
    with figure(height=2.9) as drawn:
        axes = drawn.subplots()
        for heights, colour, label in ((cllr, "#b7d7ea", "Cllr cal"), (least, SAME, "Cllr min")):
            if named:
                axes.bar(places, heights, color=colour, label=label)
            else:
                axes.stairs(heights, np.arange(len(rows) + 1) - 0.5, fill=True, color=colour, label=label)
        axes.axhline(overall, color=INK, lw=0.9, ls="--", label="Cllr of all trials")
        axes.set_xticks(
            places if named else [], [row[2] for row in rows] if named else [], rotation=90, size=6.5
        )
        axes.set(xlim=(-0.8, len(rows) - 0.2), xlabel="Speakers, from best to worst", ylabel="Cllr")
        axes.grid(False, axis="x")
        _legend(axes, 3)
        return svg(drawn)


def _below(ordered: tuple[Floats, Floats], values: Floats, inclusive: bool = True) -> Floats:
    scores, shares = ordered
    return shares[np.searchsorted(scores, values, "right" if inclusive else "left")]


def _condensed(ordered: tuple[Floats, Floats]) -> ScoreClass:
    """Trials within a hundredth of each other, as one."""
    scores, shares = ordered
    starts = np.flatnonzero(np.diff(np.rint(scores * 100), prepend=-np.inf))
    return ScoreClass(np.rint(scores[starts] * 100) / 100, np.diff(shares[starts], append=1))


def _probit(rates: Floats) -> Floats:
    return np.asarray(ndtri(rates.clip(1e-9, 1 - 1e-9)))


def _legend(axes: Axes, columns: int) -> None:
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, borderpad=0, columnspacing=1.4)
