"""Puts figures into digits and words, the same in the terminal and in the report. The verbal scale is here."""

import math
from decimal import ROUND_DOWN, Context, Decimal

from corpus.validation.results import Figures, Results

VERBAL_SCALE = ("limited", "moderate", "moderately strong", "strong", "very strong")
"""A step for each power of ten (Champod and Evett 2000)."""

_HEADLINE_TITLES = {
    "cllr": "Cllr",
    "cllr_min": "Cllr_min",
    "cllr_cal": "Cllr_cal",
    "eer": "EER",
    "misleading_same_speaker": "Same speaker, LR < 1",
    "misleading_different_speaker": "Different speakers, LR > 1",
}


def verbal(log10_lr: float) -> str:
    """Gives the words for the ratio as it is reported. One on a step, such as 10, takes the weaker words."""
    size = _round_ratio(log10_lr)
    if size == 1:
        return "no support for either proposition"
    step = min(math.ceil(size.log10()), len(VERBAL_SCALE))
    proposition = "the same speaker" if log10_lr > 0 else "different speakers"
    return f"{VERBAL_SCALE[step - 1]} support for {proposition}"


def format_ratio(log10_lr: float) -> str:
    """Gives `340` or `1/340`."""
    size = _round_ratio(log10_lr)
    text = f"{size.normalize():,f}"
    return f"1/{text}" if log10_lr < 0 and size > 1 else text


def format_seconds(least: float, most: float) -> str:
    """Gives `8.0 to 21.5 s`, or `6.0 s` where the two agree."""
    low, high = f"{least:.1f}", f"{most:.1f}"
    return f"{low} s" if low == high else f"{low} to {high} s"


def format_percent(share: float) -> str:
    """Gives a percentage with one decimal, or with as many as it takes not to look like 0."""
    decimals = 1
    if 0 < share < 0.001:
        decimals -= int(math.log10(100 * share))
    return f"{100 * share:.{decimals}f}%"


def tabulate_headline(results: Results) -> list[tuple[str, str, str]]:
    """Gives a row a measure: its title, its value with speaker-pair weights, and its value without."""
    return [
        (title, _format_figure(results.weighted, name), _format_figure(results.unweighted, name))
        for name, title in _HEADLINE_TITLES.items()
    ]


def _format_figure(figures: Figures, name: str) -> str:
    show = "{:.3f}".format if name.startswith("cllr") else format_percent
    value = show(getattr(figures, name))
    interval = getattr(figures.intervals, name, None)
    if not interval:
        return value
    return f"{value} ({show(interval[0])} to {show(interval[1])})"


def _round_ratio(log10_lr: float) -> Decimal:
    """Rounds the ratio or its inverse to two digits and towards 1, so that no evidence is overstated."""
    exponent = abs(log10_lr) + 1e-12  # or else the rounding in a logarithm could turn 100 into 99
    return Context(2, ROUND_DOWN).create_decimal(Decimal(10) ** Decimal(f"{exponent:.15f}"))
