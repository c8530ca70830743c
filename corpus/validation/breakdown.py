"""Finds the sides and speakers whose trials behave as they would under a wrong attribution."""

from collections.abc import Iterator
from functools import partial, reduce

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from corpus.arrays import Flags, Floats, Indices
from corpus.errors import BadInput, did_you_mean
from corpus.fields.declarations import Fields
from corpus.validation.metrics import LN10
from corpus.validation.pairs import numbered, pair_weights
from corpus.validation.results import Doubt, Figures, Group, Size, Speaker
from corpus.validation.trials import Trials

MOST_GROUPS = 400
_MOST_PLAIN_NUMBERS = 6
_ROLES = ("known", "questioned")


def by_speaker(
    llrs: ArrayLike, known_speaker: ArrayLike, questioned_speaker: ArrayLike, weights: ArrayLike | None = None
) -> tuple[Speaker, ...]:
    """Each speaker's own trials, against the different-speaker trials with them at either end."""
    speakers, known, questioned = numbered(known_speaker, questioned_speaker)
    values, same = np.asarray(llrs, np.float64), known == questioned
    trials = np.append(np.arange(len(same)), np.flatnonzero(~same))
    found = []
    for speaker, places in members(np.append(known, questioned[~same])):
        chosen = trials[places]
        own = int(same[chosen].sum())
        mass = None if weights is None else np.asarray(weights)[chosen]
        figures = Figures.of(values[chosen], same[chosen], mass) if 0 < own < len(chosen) else None
        found.append(Speaker(str(speakers[speaker]), own, len(chosen) - own, figures))
    return tuple(found)


def by_fields(
    trials: Trials, llrs: Floats, by: str, fields: Fields, weighted: bool = True
) -> tuple[Group, ...]:
    """`by` is as in `language`, `language,noise` or `questioned.noise`. Each group is weighted anew."""
    known, questioned = (_labels(trials.used, by, role).reindex(trials.sides.index) for role in _ROLES)
    declared = [value for field in fields if field.name in by.casefold() for value in field.values]
    both = sorted(pd.concat([known, questioned]).dropna().unique(), key=partial(_rank, declared))
    left, right = (pd.Index(both).get_indexer(pd.Index(labels)) for labels in (known, questioned))
    cells = dict(members(left[trials.known] * len(both) + right[trials.questioned]))
    if len(cells) > MOST_GROUPS:
        raise BadInput(f'"{by}" gives {len(cells):,} groups of trials, and the limit is {MOST_GROUPS}.')
    speakers, _ = pd.factorize(trials.sides["speaker"])
    sides, _ = pd.factorize(trials.sides["side"])

    def group(cell: int, chosen: Indices, pooled: bool = False) -> Group:
        ends, same = np.stack([trials.known[chosen], trials.questioned[chosen]]), trials.same[chosen]
        weights = pair_weights(*speakers[ends]) if weighted else np.ones(len(chosen))
        people, files = (int(np.count_nonzero(np.bincount(ids[ends.ravel()]))) for ids in (speakers, sides))
        size = Size(people, files, int(same.sum()), int((~same).sum()))
        labels = both[cell // len(both)], both[cell % len(both)]
        if same.any() and not same.all():
            return Group(*labels, size, Figures.of(llrs[chosen], same, weights), pooled=pooled)
        return Group(*labels, size, None, _misleading(llrs[chosen], same, weights), pooled)

    groups = [group(cell, chosen) for cell, chosen in cells.items()]
    for cell, chosen in cells.items():
        if (mirror := cell % len(both) * len(both) + cell // len(both)) > cell and mirror in cells:
            groups.append(group(cell, np.append(chosen, cells[mirror]), pooled=True))
    return tuple(groups)


def members(codes: Indices) -> Iterator[tuple[int, Indices]]:
    """Each code that occurs, in order, with its places."""
    order = np.argsort(codes.astype(np.min_scalar_type(codes.max(initial=0))), kind="stable")
    starts = np.flatnonzero(np.diff(codes[order], prepend=-1))
    return zip(codes[order[starts]].tolist(), np.split(order, starts[1:]), strict=False)


def _rank(declared: list[str], label: str) -> list[tuple[int, str]]:
    """Choices go in their declared order, whole numbers by size, and the rest by the alphabet."""
    return [
        (declared.index(part) if part in declared else int(part) if part.isdecimal() else len(declared), part)
        for part in label.split(", ")
    ]


def _misleading(llrs: Floats, same: Flags, weights: Floats) -> float:
    return float(np.average(np.where(same, llrs < 0, llrs > 0), weights=weights))


def _labels(sides: pd.DataFrame, by: str, role: str) -> "pd.Series[str]":
    parts = []
    for term in by.split(","):
        end, _, name = "_".join(term.casefold().replace("-", " ").split()).rpartition(".")
        if end and end not in _ROLES:
            raise BadInput(f'"{term}": only known. or questioned. can come before a field.')
        if name not in sides.columns:
            raise BadInput(f'The export has no field "{name}". {did_you_mean(name, sides.columns)}')
        if end in ("", role):
            parts.append(_values(sides[name], sides[role] if end else None))
    if not parts:
        return pd.Series("any", sides.index)
    return reduce(lambda left, right: left + ", " + right, parts)


def _values(column: "pd.Series[float]", among: "pd.Series[bool] | None") -> "pd.Series[str]":
    """A measure is cut into thirds, by the sides that can stand at this end."""
    if pd.api.types.is_float_dtype(column) and column.nunique() > _MOST_PLAIN_NUMBERS:
        low, high = (
            float(f"{edge:.3g}")
            for edge in (column if among is None else column[among]).quantile([1 / 3, 2 / 3])
        )
        texts = np.select(
            [column <= low, column <= high, column > high],
            [f"lower (up to {low:g})", f"middle ({low:g} to {high:g})", f"upper (over {high:g})"],
            "missing",
        )
        return pd.Series(texts, column.index)
    return column.convert_dtypes().astype("string").fillna("missing")


MISLEADING_BY = 1.0
"""In log10 LR: where `limited` support ends."""


def doubts(subset: str, trials: Trials, llrs: Floats) -> list[Doubt]:
    """A side, if all its same-speaker trials mislead, and most by more than `MISLEADING_BY`. A speaker, if
    most of theirs do so and no one side accounts for it. Two speakers, if most of their trials together
    reach the lower quartile of the same-speaker trials."""
    side, side_names = pd.factorize(trials.sides["side"])
    speaker, names = pd.factorize(trials.sides["speaker"])
    speaker_of = np.zeros(len(side_names), np.intp)
    speaker_of[side] = speaker
    log10, (known, questioned) = llrs / LN10, (side[end] for end in (trials.known, trials.questioned))
    alike = max(MISLEADING_BY, float(np.quantile(log10[trials.same], 0.25)))
    same, found = trials.same, []

    own = pd.Series(np.tile(log10[same], 2)).groupby(np.append(known[same], questioned[same]))
    by_side = own.agg(["size", "median", "max"])
    odd = by_side[(by_side["max"] < 0) & (by_side["median"] < -MISLEADING_BY)]
    # Where every side of a speaker is odd, the trials cannot tell which is wrong.
    sound = set(speaker_of[by_side.index.difference(odd.index)])
    explained = set()
    for place, size, median in zip(odd.index, odd["size"], odd["median"], strict=True):
        if speaker_of[place] in sound:
            met = ~same & ((known == place) | (questioned == place))
            others = pd.Series(log10[met]).groupby(speaker_of[known[met] + questioned[met] - place]).median()
            resembles = (
                str(names[others.index.to_numpy()[others.argmax()]]) if others.max() >= alike else None
            )
            found.append(
                Doubt("side", subset, names[speaker_of[place]], size, median, side_names[place], resembles)
            )
            explained.add(speaker_of[place])

    left, right = speaker_of[known], speaker_of[questioned]
    pairs = pd.Series(log10).groupby(np.minimum(left, right) * len(names) + np.maximum(left, right))
    by_pair = pairs.agg(["size", "median"])
    twice = by_pair.index % (len(names) + 1) == 0
    by_pair = by_pair[np.where(twice, by_pair["median"] < -MISLEADING_BY, by_pair["median"] >= alike)]
    for key, size, median in zip(by_pair.index, by_pair["size"], by_pair["median"], strict=True):
        one, other = divmod(key, len(names))
        if one != other:
            found.append(Doubt("two speakers", subset, names[one], size, median, resembles=names[other]))
        elif one not in explained:
            found.append(Doubt("speaker", subset, names[one], size, median))
    return found
