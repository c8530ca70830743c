"""Selects a request's subsets from the side table, and warns of what weakens them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np
import pyarrow as pa

from corpus.dataset.layout import SUBSETS, replicate_name
from corpus.dataset.manifest import Counts
from corpus.errors import count
from corpus.subsets.assignment import assign_replicate, assign_speakers, split_into_groups
from corpus.subsets.balance import Difference, balance_subsets, find_covariates, measure_difference
from corpus.subsets.diagnostics import diagnose
from corpus.subsets.eligibility import Cost, Eligibility
from corpus.subsets.request import Request
from corpus.subsets.sides import Sides, SubsetSides
from corpus.subsets.trials import PairRules, list_trials

FEW_SPEAKERS = 30
"""The low end of the sizes that are recommended for a relevant population."""
LARGE_DIFFERENCE = 0.25
_VALUES_SEARCHED = 1000


@dataclass(frozen=True)
class Selection:
    """`subsets` and `counts` have calibration, test and reference, and then any further calibration replicates."""

    request: Request
    rules: PairRules
    subsets: Mapping[str, SubsetSides]
    counts: Mapping[str, Counts]
    costs: tuple[Cost, ...]
    balance: tuple[Difference, ...]
    linked: tuple[tuple[str, ...], ...]

    def sides(self, subset: str) -> pa.Table:
        """Gives the subset's rows of the side table, with `day`, `known` and `questioned`.

        `day` counts from the speaker's first side in any subset, so that no date leaves.
        """
        sides, chosen = self.rules.sides, self.subsets[subset]
        selected = np.concatenate([one.rows for one in self.subsets.values()])
        dated = selected[sides.dated[selected]]
        first_date = np.full(len(sides.speaker_ids), sides.date.max(initial=0))
        np.minimum.at(first_date, sides.speaker[dated], sides.date[dated])
        day = sides.date[chosen.rows] - first_date[sides.speaker[chosen.rows]]
        table = sides.take(chosen.rows).append_column("day", pa.array(day, mask=~sides.dated[chosen.rows]))
        table = table.append_column("known", pa.array(chosen.known))
        return table.append_column("questioned", pa.array(chosen.questioned))

    def trials(self, subset: str) -> Iterator[pa.RecordBatch]:
        if self.request.has_trials(subset):
            yield from list_trials(self.rules, self.subsets[subset], self.request.file.seed)


def select(table: pa.Table, request: Request) -> Selection:
    """Selects from the side table of everything that may leave. Raises Unmet."""
    sides = Sides(table)
    eligibility = Eligibility(sides, request)
    assignment = assign_speakers(eligibility)
    if assignment is None:
        raise diagnose(eligibility)
    covariates = find_covariates(sides, request, eligibility.gather_sides(assignment, *SUBSETS).rows)
    assignment = balance_subsets(eligibility, assignment, covariates)
    subsets = {subset: eligibility.gather_sides(assignment, subset) for subset in SUBSETS}
    replicates = request.file.calibration.replicates
    if replicates > 1:  # all are plain random draws, so the first replaces the balanced calibration set
        for number in range(1, replicates + 1):
            replicate = assign_replicate(eligibility, assignment, number)
            subsets[replicate_name(number)] = eligibility.gather_sides(replicate, "calibration")

    compared = {name: subsets[name].rows for name in ("calibration", "reference", "test") if subsets[name]}
    differences = []
    if len(compared) > 1:
        differences = [measure_difference(sides, covariate, compared) for covariate in covariates]
    return Selection(
        request,
        eligibility.rules,
        subsets,
        counts={name: _count_subset(eligibility, name, chosen) for name, chosen in subsets.items()},
        costs=eligibility.list_costs(),
        balance=tuple(differences),
        linked=tuple(_list_linked(sides, subsets)),
    )


def list_warnings(selection: Selection) -> tuple[str, ...]:
    """Lists what an analyst should know about a request that can be met."""
    checks = (_warn_of_sizes, _warn_of_imbalance, _warn_of_links, _warn_of_absent_values)
    return tuple(warning for check in checks for warning in check(selection))


def _count_subset(eligibility: Eligibility, subset: str, chosen: SubsetSides) -> Counts:
    same = different = 0
    if eligibility.request.has_trials(subset):
        same, different = eligibility.rules.count_trials(chosen)
    speakers = eligibility.sides.count_speakers(chosen.rows)
    return Counts(
        speakers=speakers, sides=len(chosen), same_speaker_trials=same, different_speaker_trials=different
    )


def _list_linked(sides: Sides, subsets: Mapping[str, SubsetSides]) -> Iterator[tuple[str, ...]]:
    rows = np.concatenate([chosen.rows for chosen in subsets.values()])
    for group in split_into_groups(np.unique(sides.speaker[rows]), sides.linked_group):
        if len(group) > 1:
            yield tuple(sides.speaker_ids[speaker] for speaker in group)


def _warn_of_sizes(selection: Selection) -> Iterator[str]:
    for subset in selection.request.subsets:
        counts = selection.counts[subset]
        if counts.speakers < FEW_SPEAKERS:
            yield (
                f"The {subset} subset has {count(counts.speakers, 'speaker')}. "
                f"Below {FEW_SPEAKERS}, results depend much on who was drawn."
            )
        if selection.request.has_trials(subset):
            if not counts.same_speaker_trials:
                yield f"The {subset} subset has no same-speaker trial."
            if not counts.different_speaker_trials:
                yield f"The {subset} subset has no different-speaker trial."
    replicates = [chosen for name, chosen in selection.subsets.items() if name.startswith("calibration")]
    distinct = len({chosen.rows.tobytes() for chosen in replicates})
    if distinct < len(replicates):
        yield (
            f"The {len(replicates)} replicates come to only {count(distinct, 'distinct calibration set')}: "
            "there are few speakers to spare."
        )


def _warn_of_imbalance(selection: Selection) -> Iterator[str]:
    if not selection.balance:
        return
    *others, base = selection.balance[0].means
    for subset in others:
        intended = selection.request.find_intended_differences(subset, base)
        uneven = [
            difference.covariate
            for difference in selection.balance
            if abs(difference.smd[subset]) > LARGE_DIFFERENCE
            and not (difference.rare or difference.column in intended)
        ]
        if uneven:
            yield (
                f"The {subset} and {base} subsets differ by more than {LARGE_DIFFERENCE} standard deviations "
                f"on: {'; '.join(uneven)}."
            )


def _warn_of_links(selection: Selection) -> Iterator[str]:
    if selection.linked:
        speakers = count(sum(map(len, selection.linked)), "speaker")
        together = selection.request.file.speakers.linked == "together"
        where = "are kept in one subset" if together else "may be in different subsets"
        yield (
            f"{speakers} share a number or handset with another, and may be one person. They {where}, and "
            "their trials with each other count as different-speaker."
        )


def _warn_of_absent_values(selection: Selection) -> Iterator[str]:
    """Warns of a slip such as nld-r for nld-t, which a field without a list of values cannot refuse."""
    request = selection.request
    for scoped in request.conditions:
        column = scoped.condition.column
        if request.fields.column(column).type in ("language", "text") and not request.identifies(column):
            present = selection.rules.sides.encode(column).values.to_pylist()
            for value in sorted(map(str, set(scoped.condition.values).difference(present))):
                near = get_close_matches(value, present[:_VALUES_SEARCHED], n=1)
                hint = f' Did you mean "{near[0]}"?' if near else ""
                yield f"[{scoped.scope}] No verified side has {column} = {value}.{hint}"
