"""Figures as a reader sees them, the same in the terminal and in the report."""

import math
from decimal import ROUND_DOWN, Context, Decimal

from corpus.validation.results import Figures, Results

VERBAL_SCALE = ("limited", "moderate", "moderately strong", "strong", "very strong")
"""A step for each power of ten (Champod and Evett 2000)."""


def ratio(log10_lr: float) -> str:
    """`340` or `1/340`."""
    size = _rounded(log10_lr)
    text = f"{size.normalize():,f}"
    return f"1/{text}" if log10_lr < 0 and size > 1 else text


def verbal(log10_lr: float) -> str:
    """The words for the ratio as it is reported. One on a step, such as 10, takes the weaker words."""
    if (size := _rounded(log10_lr)) == 1:
        return "no support for either proposition"
    strength = VERBAL_SCALE[min(math.ceil(size.log10()), len(VERBAL_SCALE)) - 1]
    return f"{strength} support for {'the same speaker' if log10_lr > 0 else 'different speakers'}"


def _rounded(log10_lr: float) -> Decimal:
    """The ratio or its inverse, to two digits and towards 1, so that no evidence is overstated."""
    return Context(2, ROUND_DOWN).create_decimal(Decimal(10) ** Decimal(f"{abs(log10_lr) + 1e-12:.15f}"))


def seconds(least: float, most: float) -> str:
    return " to ".join(dict.fromkeys([f"{least:.1f}", f"{most:.1f}"])) + " s"


def percent(share: float) -> str:
    return (
        f"{100 * share:.1f}%"
        if share >= 0.001 or not share
        else f"{100 * share:.{1 - int(math.log10(100 * share))}f}%"
    )


def headline(results: Results) -> list[tuple[str, str, str]]:
    """A row a measure: its name, its value with speaker-pair weights, and its value without."""

    def cell(figures: Figures, name: str) -> str:
        shown = percent if name == "eer" or name.startswith("misleading") else "{:.3f}".format
        interval = getattr(figures.intervals, name, None)
        return shown(getattr(figures, name)) + (f" ({' to '.join(map(shown, interval))})" if interval else "")

    titles = {
        "cllr": "Cllr",
        "cllr_min": "Cllr_min",
        "cllr_cal": "Cllr_cal",
        "eer": "EER",
        "misleading_same_speaker": "Same speaker, LR < 1",
        "misleading_different_speaker": "Different speakers, LR > 1",
    }
    return [
        (title, cell(results.weighted, name), cell(results.unweighted, name))
        for name, title in titles.items()
    ]
