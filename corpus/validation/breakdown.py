"""Breaks the test trials down by speaker and by condition, and finds what behaves like a wrong attribution."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from corpus.arrays import Floats, Indices
from corpus.dataset.reader import Role
from corpus.errors import BadInput, did_you_mean
from corpus.fields.declarations import Fields
from corpus.validation.metrics import LN10
from corpus.validation.pairs import number_speakers
from corpus.validation.results import Figures, Group, Size, Speaker, SuspectAttribution
from corpus.validation.scores import Trials

MOST_GROUPS = 400
MISLEADING_BY = 1.0
"""In log10 LR: where `limited` support ends."""
_USUAL_FIELDS = ("sex", "language", "noise")
_FEW_VALUES = 6


def count_trials(trials: Trials) -> Size:
    """Counts the trials of each class, and the speakers and sides in them."""
    speakers, sides = trials.used_sides[["speaker", "side"]].nunique()
    same = int(trials.same.sum())
    return Size(speakers, sides, same, len(trials) - same, trials.left_out)


def measure_speakers(trials: Trials, llrs: Floats, weights: Floats | None) -> tuple[Speaker, ...]:
    """Measures each speaker's own trials against the different-speaker trials with them at either end."""
    names, known, questioned = number_speakers(trials.known_speaker, trials.questioned_speaker)
    # A different-speaker trial is listed twice: for its known speaker, and for its questioned one.
    listed_trials = np.append(np.arange(len(trials)), np.flatnonzero(~trials.same))
    listed_speakers = np.append(known, questioned[~trials.same])
    speakers = []
    for speaker, positions in _group_positions(listed_speakers).items():
        chosen = listed_trials[positions]
        same = trials.same[chosen]
        figures = None
        if same.any() and not same.all():
            own_weights = None if weights is None else weights[chosen]
            figures = Figures.measure(llrs[chosen], same, own_weights)
        speakers.append(Speaker(str(names[speaker]), int(same.sum()), int((~same).sum()), figures))
    return tuple(speakers)


def choose_fields(trials: Trials) -> list[str]:
    """Chooses the fields to break down by when none is asked for: the usual ones, where they vary."""
    sides = trials.used_sides
    return [name for name in _USUAL_FIELDS if name in sides and 1 < sides[name].nunique() <= _FEW_VALUES]


def measure_groups(
    trials: Trials, llrs: Floats, by: str, fields: Fields, weighted: bool
) -> tuple[Group, ...]:
    """Measures the trials between each two values of `by`, as in `language`, `language,noise` or `questioned.noise`.

    Each group is weighted anew. Groups that mirror each other are also measured pooled.
    """
    labels = {role: _label_sides(trials.used_sides, by, role) for role in trials.ends}
    declared = [value for field in fields if field.name in by.casefold() for value in field.values]
    names = pd.Index(sorted(pd.concat(labels).unique(), key=partial(_rank_label, declared)))
    codes = {role: names.get_indexer(pd.Index(labels[role].reindex(trials.sides.index))) for role in labels}
    cell_of_trial = codes["known"][trials.known] * len(names) + codes["questioned"][trials.questioned]
    cells = {divmod(cell, len(names)): chosen for cell, chosen in _group_positions(cell_of_trial).items()}
    if len(cells) > MOST_GROUPS:
        raise BadInput(f'"{by}" gives {len(cells):,} groups of trials, and the limit is {MOST_GROUPS}.')

    def measure(row: int, column: int, chosen: Indices, pooled: bool) -> Group:
        group = trials.select(chosen)
        weights = group.weights if weighted else None
        figures = misleading = None
        if group.has_both_classes:
            figures = Figures.measure(llrs[chosen], group.same, weights)
        else:
            misleads = np.where(group.same, llrs[chosen] < 0, llrs[chosen] > 0)
            misleading = float(np.average(misleads, weights=weights))
        return Group(names[row], names[column], count_trials(group), figures, misleading, pooled)

    groups = [measure(row, column, chosen, pooled=False) for (row, column), chosen in cells.items()]
    for (row, column), chosen in cells.items():
        if row < column and (column, row) in cells:
            groups.append(measure(row, column, np.append(chosen, cells[column, row]), pooled=True))
    return tuple(groups)


def find_suspect_attributions(subset: str, trials: Trials, llrs: Floats) -> list[SuspectAttribution]:
    """Finds the sides and speakers whose trials behave as they would under a wrong attribution."""
    log10_lrs = llrs / LN10
    # Two voices count as alike from the lower quartile of the same-speaker trials.
    alike = max(MISLEADING_BY, float(np.quantile(log10_lrs[trials.same], 0.25)))
    sides = list(_find_suspect_sides(subset, trials, log10_lrs, alike))
    explained = {suspect.speaker for suspect in sides}
    speakers = _find_suspect_speakers(subset, trials, log10_lrs, alike)
    return sides + [suspect for suspect in speakers if suspect.resembles or suspect.speaker not in explained]


def _find_suspect_sides(
    subset: str, trials: Trials, log10_lrs: Floats, alike: float
) -> Iterator[SuspectAttribution]:
    """Finds the sides whose same-speaker trials all mislead, most of them by more than `MISLEADING_BY`."""
    side_of_row, side_names = pd.factorize(trials.sides["side"])
    speaker_of_side = trials.sides.drop_duplicates("side")["speaker"].to_numpy()
    known, questioned = side_of_row[trials.known], side_of_row[trials.questioned]

    both_ends = np.append(known[trials.same], questioned[trials.same])
    by_side = pd.Series(np.tile(log10_lrs[trials.same], 2)).groupby(both_ends).agg(["size", "median", "max"])
    misleads = (by_side["max"] < 0) & (by_side["median"] < -MISLEADING_BY)
    with_a_sound_side = set(speaker_of_side[by_side.index[~misleads]])
    for side, size, median, _ in by_side[misleads].itertuples():
        speaker = speaker_of_side[side]
        if speaker not in with_a_sound_side:  # then the trials cannot tell which side is wrong
            continue
        with_others = ~trials.same & ((known == side) | (questioned == side))
        other_sides = np.where(known == side, questioned, known)[with_others]
        medians = pd.Series(log10_lrs[with_others]).groupby(speaker_of_side[other_sides]).median()
        resembles = str(medians.idxmax()) if medians.max() >= alike else None
        yield SuspectAttribution("side", subset, speaker, size, median, side_names[side], resembles)


def _find_suspect_speakers(
    subset: str, trials: Trials, log10_lrs: Floats, alike: float
) -> Iterator[SuspectAttribution]:
    """Finds a speaker whose own trials mostly mislead, and two speakers whose trials mostly reach `alike`."""
    speaker_of_row, names = pd.factorize(trials.sides["speaker"])
    known, questioned = speaker_of_row[trials.known], speaker_of_row[trials.questioned]
    pair = np.minimum(known, questioned) * len(names) + np.maximum(known, questioned)
    by_pair = pd.Series(log10_lrs).groupby(pair).agg(["size", "median"])
    for key, size, median in by_pair.itertuples():
        one, other = divmod(key, len(names))
        if one == other and median < -MISLEADING_BY:
            yield SuspectAttribution("speaker", subset, names[one], size, median)
        elif one != other and median >= alike:
            yield SuspectAttribution("two speakers", subset, names[one], size, median, resembles=names[other])


def _group_positions(codes: Indices) -> dict[int, Indices]:
    """Gives each code that occurs, in order, with its positions."""
    positions: dict[Any, Any] = pd.Series(codes).groupby(codes).indices
    return dict(sorted(positions.items()))


def _rank_label(declared: list[str], label: str) -> list[tuple[int, str]]:
    """Puts choices in their declared order, whole numbers by size, and the rest by the alphabet."""
    ranks = []
    for value in label.split(", "):
        if value in declared:
            ranks.append((declared.index(value), value))
        elif value.isdecimal():
            ranks.append((int(value), value))
        else:
            ranks.append((len(declared), value))
    return ranks


def _label_sides(sides: pd.DataFrame, by: str, role: Role) -> "pd.Series[str]":
    """Labels each side with the values that `by` names for this end of a trial."""
    columns = []
    for term in by.split(","):
        words = term.casefold().replace("-", " ").split()
        end, _, name = "_".join(words).rpartition(".")
        if end not in ("", "known", "questioned"):
            raise BadInput(f'"{term}": only known. or questioned. can come before a field.')
        if name not in sides.columns:
            raise BadInput(f'The export has no field "{name}". {did_you_mean(name, sides.columns)}')
        if not end:
            columns.append(_label_values(sides[name], sides[name]))
        elif end == role:
            columns.append(_label_values(sides[name], sides[name][sides[role]]))
    if not columns:
        return pd.Series("any", sides.index)
    return pd.Series([", ".join(values) for values in zip(*columns, strict=True)], sides.index)


def _label_values(column: "pd.Series[float]", basis: "pd.Series[float]") -> list[str]:
    """Gives the values as text. A measure is cut into the thirds of `basis` instead."""
    if not pd.api.types.is_float_dtype(column) or column.nunique() <= _FEW_VALUES:
        return column.convert_dtypes().astype("string").fillna("missing").tolist()
    low, high = (float(f"{edge:.3g}") for edge in basis.quantile([1 / 3, 2 / 3]))
    thirds = [f"lower (up to {low:g})", f"middle ({low:g} to {high:g})", f"upper (over {high:g})"]
    return list(np.select([column <= low, column <= high, column > high], thirds, "missing").tolist())
