"""Measures how the choice of a relevant population changes the likelihood ratios of mock cases.

The method is that of Gerlach et al. 2024. A mock case is a questioned side of the test subset, with its trials.
A run calibrates every case of one sex by one method, at one size of population.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.special import stdtrit

from corpus.arrays import Floats
from corpus.dataset.reader import Export, hash_manifest
from corpus.errors import BadInput, count
from corpus.figures import ACCENT, DIFFERENT, MUTED, SAME
from corpus.parallel import bounded_map, start_processes
from corpus.studies.populations import selection
from corpus.studies.populations.selection import METHODS, PAPERS_SIZE, Order, Superset
from corpus.studies.results import Study
from corpus.studies.sides import LOCAL, Workers, find_column, read_sides
from corpus.subsets.draws import draw_numbers, to_keys
from corpus.validation.embeddings import Embeddings
from corpus.validation.metrics import LN10, cllr
from corpus.validation.pairs import pair_weights
from corpus.validation.scores import Scores, Trials, list_trial_subsets, select_scored_trials

FEWEST_SPEAKERS = 3

_LARGEST_DEFAULT_SIZE = 100
_SIZE_STEPS = {0: 1, 12: 2, 25: 5, 50: 10}  # from so many speakers on, the step between the default sizes
_BATCHES = 16  # few and large, since each takes the superset's trials along to its process
_MEAN_LRS = {True: "same_speaker_log10_lr", False: "different_speaker_log10_lr"}
_LINE_STYLES = {
    "random": (MUTED, "o", "-"),
    "metadata": (ACCENT, "D", "-."),
    "most similar": (SAME, "s", ":"),
    "least similar": (DIFFERENT, "X", "--"),
}


@dataclass(frozen=True)
class Design:
    """The study's settings. `by` names the metadata's fields, and `cases` is for each sex.

    Without `sizes` they are 10, 20, ... 100, or in smaller steps where speakers are few.
    """

    sizes: tuple[int, ...] = ()
    repeats: int = 10
    by: tuple[str, ...] = ()
    cases: int = 100
    seed: int = 0


@dataclass(frozen=True)
class _Subset:
    """A subset's scored trials, and the voice of each row of their `sides`."""

    trials: Trials
    voices: Floats


@dataclass(frozen=True)
class _Experiment:
    """The plan for one sex. `trials` has the columns `case` (a row of `cases`), `score`, `same` and `weight`."""

    sex: str
    superset: Superset
    sizes: list[int]
    cases: pd.DataFrame
    trials: pd.DataFrame
    orders: list[Order]


def study_populations(
    export: Export, scores: Scores, embeddings: Embeddings | None, design: Design, workers: Workers = LOCAL
) -> Study:
    """Calibrates the scores on each method's populations. `embeddings`, or else formants, say who sounds alike."""
    if not {"calibration", "test"} <= set(list_trial_subsets(export)):
        raise BadInput(
            "This study takes mock cases from the test subset, and populations from the calibration subset. "
            f"{export.folder} lacks trials in one of them."
        )
    columns = list(read_sides(export, "test").columns)
    design = replace(design, by=tuple(find_column(columns, name) for name in design.by))

    def read_subset(name: str) -> _Subset:
        trials = replace(select_scored_trials(export, name, [scores]), sides=read_sides(export, name))
        return _Subset(trials, selection.measure_voices(export, trials.sides, embeddings, workers))

    calibration = read_subset("calibration")
    test = read_subset("test")
    notes: list[str] = []
    planned = [_plan(sex, calibration, test, design, notes) for sex in sorted(set(test.trials.sides["sex"]))]
    experiments = [experiment for experiment in planned if experiment]
    if not experiments:
        raise BadInput("\n".join(["No mock case can be calibrated.", *notes]))

    by_sex = []
    for number, experiment in enumerate(experiments):
        step = workers.for_step(number * _BATCHES, len(experiments) * _BATCHES)
        by_sex.append(_tabulate(experiment, _calibrate(experiment, step)))
    tables = {name: pd.concat([one[name] for one in by_sex], ignore_index=True) for name in by_sex[0]}
    summary = _summarise(tables["runs"])
    notes += _find_cautions(tables["runs"])
    about = {"export": hash_manifest(export), **asdict(design), "scores": scores.system.name}
    about["similarity"] = selection.name_similarity(embeddings)
    return Study("populations", about, {"summary": summary, **tables}, notes, partial(_draw, summary))


def select_one_size(summary: pd.DataFrame) -> pd.DataFrame:
    """Gives the paper's Table 1: for each sex, the size nearest to its 30 that leaves every method some choice."""
    parts: list[pd.DataFrame] = []
    for _, rows in summary.groupby("sex"):
        methods = rows.groupby("size")["method"].nunique()
        sizes = methods.index[methods == methods.max()].to_numpy()
        ideal = min(PAPERS_SIZE, (rows["superset"].iloc[0] + 1) / 2)
        parts.append(rows[rows["size"] == sizes[np.abs(sizes - ideal).argmin()]])
    return pd.concat(parts)[["sex", "size", "method", "cllr", *_MEAN_LRS.values(), "difference"]]


def _plan(
    sex: str, calibration: _Subset, test: _Subset, design: Design, notes: list[str]
) -> _Experiment | None:
    """Chooses the cases of one sex, and each method's orders of speakers. If it cannot, a note says why."""
    speaker_voices = selection.average_by_speaker(calibration.trials.sides, calibration.voices)
    candidates = calibration.trials.used_sides
    candidates = candidates[(candidates["sex"] == sex) & candidates["speaker"].isin(speaker_voices.index)]
    superset = Superset.from_trials(calibration.trials, pd.Index(sorted(set(candidates["speaker"]))))
    sizes = _choose_sizes(design.sizes, len(superset.speakers), sex)
    if not sizes:
        notes.append(
            f"The {sex} cases are left out: there are under {FEWEST_SPEAKERS} {sex} calibration speakers."
        )
        return None

    sides = test.trials.sides
    eligible = (sides["sex"] == sex) & ~np.isnan(test.voices[:, 0])
    if design.by:
        speaker_values = selection.find_usual_values(candidates, design.by).reindex(superset.speakers)
        side_values = selection.join_fields(sides, design.by)
        matched = side_values.map(speaker_values.value_counts()).fillna(0) >= sizes[0]
        unmatched = int((eligible & ~matched & sides["questioned"]).sum())
        if unmatched:
            notes.append(
                f"{count(unmatched, f'{sex} questioned side')} cannot be a case: under {sizes[0]} calibration "
                f"speakers share their {' and '.join(design.by)}."
            )
        eligible &= matched
    cases = _choose_cases(test.trials, eligible, design)
    trials = _select_trials(test.trials, cases, sex)
    if not selection.has_both_kinds(trials["same"].to_numpy()):
        notes.append(f"The {sex} cases are left out: they lack same-speaker or different-speaker trials.")
        return None

    # Each pool is a method, some cases, and the speakers among whom it draws for them.
    pools = [("random", np.arange(len(cases)), np.arange(len(superset.speakers)))]
    if design.by:
        for value in side_values[cases.index].unique():
            its_cases = np.flatnonzero(side_values[cases.index].isin([value]))
            pools.append(("metadata", its_cases, np.flatnonzero(speaker_values.isin([value]))))
    orders = [
        Order(method, repeat, its_cases, superset.shuffle(speakers, design.seed, method, repeat))
        for method, its_cases, speakers in pools
        for repeat in range(1, design.repeats + 1)
    ]
    # Similarity is to the questioned side alone: as in casework, nothing else of its speaker is known.
    similarity = test.voices[cases.index] @ speaker_voices.loc[superset.speakers].to_numpy().T
    for method, sort_keys in (("most similar", -similarity), ("least similar", similarity)):
        for case, keys in enumerate(sort_keys):
            orders.append(Order(method, 1, np.array([case]), np.argsort(keys, kind="stable")))
    return _Experiment(sex, superset, sizes, cases, trials, orders)


def _choose_sizes(asked: Sequence[int], speakers: int, sex: str) -> list[int]:
    if not asked:
        step = max(step for fewest, step in _SIZE_STEPS.items() if speakers >= fewest)
        sizes = range(step, min(speakers, _LARGEST_DEFAULT_SIZE) + 1, step)
        return [size for size in sizes if size >= FEWEST_SPEAKERS]
    if min(asked) < FEWEST_SPEAKERS:
        raise BadInput(f"A population needs at least {FEWEST_SPEAKERS} speakers.")
    if max(asked) > speakers:
        raise BadInput(
            f"A population of {max(asked):,} cannot be drawn from {count(speakers, f'{sex} calibration speaker')}. "
            "Ask for smaller sizes, or export more calibration speakers."
        )
    return sorted(set(asked))


def _choose_cases(test: Trials, eligible: "pd.Series[bool]", design: Design) -> pd.DataFrame:
    """Draws questioned sides that have a same-speaker trial, from as many speakers as it can."""
    sides = test.sides[eligible & test.sides.index.isin(test.questioned[test.same])]
    draws = draw_numbers(to_keys(pa.array(sides["side"], pa.string())), design.seed, "cases")
    sides = sides.iloc[np.argsort(draws)]
    one_of_each_speaker_first = np.argsort(sides.groupby("speaker").cumcount(), kind="stable")
    return sides.iloc[one_of_each_speaker_first[: design.cases]].sort_index()


def _select_trials(test: Trials, cases: pd.DataFrame, sex: str) -> pd.DataFrame:
    """Gives the cases' trials against known sides of the same sex, weighted anew."""
    case = cases.index.get_indexer(pd.Index(test.questioned))
    kept = (case >= 0) & (test.sides["sex"] == sex).to_numpy()[test.known]
    trials = pd.DataFrame({"case": case[kept], "score": test.scores[kept, 0], "same": test.same[kept]})
    return trials.assign(weight=pair_weights(test.known_speaker[kept], test.questioned_speaker[kept]))


def _calibrate(experiment: _Experiment, workers: Workers) -> Floats:
    """Runs `Superset.calibrate_populations` on every order, in other processes."""
    size = math.ceil(len(experiment.orders) / _BATCHES)
    batches = [experiment.orders[first : first + size] for first in range(0, len(experiment.orders), size)]
    work = partial(experiment.superset.calibrate_populations, experiment.sizes)
    fits = []
    with start_processes(workers.jobs) as executor:
        for batch in bounded_map(work, batches, executor):
            fits.append(batch)
            workers.progress(len(fits), _BATCHES)
    return np.concatenate(fits)


def _tabulate(experiment: _Experiment, fits: Floats) -> dict[str, pd.DataFrame]:
    """Makes the tables of runs, of the cases in each run, and of the populations' members."""
    case, score, same, weight = (column.to_numpy() for _, column in experiment.trials.items())
    mean_scores = experiment.trials.groupby(["case", "same"])["score"].mean().unstack()
    names = {name: experiment.cases[name].to_numpy() for name in ("side", "speaker")}
    runs, cases = [], []
    for run, (slope, offset, separated) in _group_by_run(experiment, fits):
        row = run | {"superset": len(experiment.superset.speakers), "cases": len(experiment.cases)}
        if not np.isnan(slope).any():  # a run counts only if it has a population for every case
            llrs = slope[case] * score + offset[case]
            row |= {"cllr": cllr(llrs, same, weight), "separated": separated.mean()}
            case_means = {}
            for kind, name in _MEAN_LRS.items():
                row[name] = np.average(llrs[same == kind], weights=weight[same == kind]) / LN10
                # A calibration is linear, so a case's mean LLR is that of its mean score.
                case_means[name] = (slope * mean_scores[kind].to_numpy() + offset) / LN10
            cases.append(pd.DataFrame(run | names | case_means | {"slope": slope, "offset": offset}))
        runs.append(row)
    if not cases:
        raise BadInput(f"No {experiment.sex} population has both same-speaker and different-speaker trials.")
    members = [
        {
            "sex": experiment.sex,
            "method": order.method,
            "repeat": order.repeat,
            "cases": list(names["side"][order.cases]),
            "speakers": list(experiment.superset.speakers[order.speakers[: max(experiment.sizes)]]),
        }
        for order in experiment.orders
    ]
    return {"runs": pd.DataFrame(runs), "cases": pd.concat(cases), "members": pd.DataFrame(members)}


def _group_by_run(experiment: _Experiment, fits: Floats) -> Iterator[tuple[dict[str, object], Floats]]:
    """Gives what names each run, and its fits with a column for each case.

    A method stops at the size that every case can still fill.
    """
    repeats = defaultdict(list)
    for order, fit in zip(experiment.orders, fits, strict=True):
        repeats[order.method, order.repeat].append((order, fit))
    for (method, repeat), fitted_orders in repeats.items():
        by_case = np.full((len(experiment.cases), *fits.shape[1:]), np.nan)
        for order, fit in fitted_orders:
            by_case[order.cases] = fit
        for position, size in enumerate(experiment.sizes):
            if all(size <= len(order.speakers) for order, _ in fitted_orders):
                run = {"sex": experiment.sex, "method": method, "size": size, "repeat": repeat}
                yield run, by_case[:, position].T


def _summarise(runs: pd.DataFrame) -> pd.DataFrame:
    """Gives the means over the repeats, and the 95% confidence interval of the mean Cllr."""
    groups = runs.dropna().groupby(["sex", "size", "method", "superset", "cases"])
    summary = pd.DataFrame({"repeats": groups.size(), "cllr": groups["cllr"].mean()})
    margin = groups["cllr"].sem() * stdtrit(summary["repeats"] - 1, 0.975)
    summary["cllr_low"] = (summary["cllr"] - margin).clip(lower=0)
    summary["cllr_high"] = summary["cllr"] + margin
    summary = summary.join(groups[list(_MEAN_LRS.values())].mean())
    summary["difference"] = summary[_MEAN_LRS[True]] - summary[_MEAN_LRS[False]]
    summary["separated"] = groups["separated"].mean()
    table = summary.reset_index()
    return table.iloc[np.lexsort([table["method"].map(METHODS.index), table["size"], table["sex"]])]


def _find_cautions(runs: pd.DataFrame) -> Iterator[str]:
    failed = int(runs["cllr"].isna().sum())
    if failed:
        yield f"{failed:,} of {len(runs):,} runs are left out: a population lacked one kind of trial."
    separated = runs["separated"].mean()
    if separated:
        yield (
            f"In {max(separated, 0.01):.0%} of the populations the scores separate the two kinds of trial, so the "
            "slope comes from the rule of succession. The column `separated` says where."
        )
    fewest = runs["superset"].min()
    if fewest < 2 * PAPERS_SIZE:
        yield f"With as few as {fewest} speakers to choose from, the methods choose much the same populations."


def _draw(summary: pd.DataFrame, figure: Figure) -> None:
    """Draws Cllr against the population's size, after the paper's Figures 2 and 3."""
    figure.set_figheight(3.2)
    sexes = summary.groupby("sex")
    panels = figure.subplots(1, sexes.ngroups, sharey=True, squeeze=False)[0]
    for axes, (sex, rows) in zip(panels, sexes, strict=True):
        for method, (colour, marker, line) in _LINE_STYLES.items():
            own = rows[rows["method"] == method]
            if len(own):
                interval = own["size"], own["cllr_low"], own["cllr_high"]
                axes.plot(own["size"], own["cllr"], color=colour, marker=marker, ms=4, ls=line, label=method)
                axes.fill_between(*interval, color=colour, alpha=0.15, lw=0)
                axes.vlines(*interval, color=colour, lw=0.7)
        axes.set_title(f"{str(sex).capitalize()}: {rows['cases'].iloc[0]} mock cases")
        axes.set_xlabel(f"Speakers in the population, of {rows['superset'].iloc[0]}")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    panels[0].set_ylabel("Cllr (mean, with its 95% interval)")
