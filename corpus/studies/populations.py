"""How the choice of a relevant population changes the likelihood ratios of mock cases (Gerlach et al. 2024)."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from corpus.arrays import Floats
from corpus.dataset.reader import Export
from corpus.errors import BadInput, count
from corpus.parallel import bounded_map, processes
from corpus.studies import figures
from corpus.studies.folder import Study
from corpus.studies.mock_cases import (
    METHODS,
    Order,
    Superset,
    joined,
    mock_cases,
    random_orders,
    similarity_orders,
    usual_values,
)
from corpus.studies.sides import HERE, Spread, column_name, subset_sides
from corpus.studies.similarity import FORMANTS, Voices
from corpus.validation.embeddings import Embeddings
from corpus.validation.metrics import LN10, cllr
from corpus.validation.pairs import pair_weights
from corpus.validation.provenance import export_digest
from corpus.validation.scores import Scores, trial_subsets
from corpus.validation.trials import Trials, scored_trials

FEWEST_SPEAKERS = 3
PAPERS_SIZE = 30
_BATCHES = 16
_MEANS = ["same_speaker_log10_lr", "different_speaker_log10_lr"]


@dataclass(frozen=True)
class Design:
    """Without `sizes`: 10, 20, ... 100, or smaller steps where speakers are few. `cases` is for each sex."""

    sizes: tuple[int, ...] = ()
    repeats: int = 10
    by: tuple[str, ...] = ()
    cases: int = 100
    seed: int = 0


@dataclass(frozen=True)
class _Experiment:
    """For one sex. `trials` has `case` (a row of `cases`), `score`, `same` and `weight`."""

    sex: str
    superset: Superset
    sizes: list[int]
    cases: pd.DataFrame
    trials: pd.DataFrame
    orders: list[Order]


def population_study(
    export: Export, scores: Scores, embeddings: Embeddings | None, design: Design, spread: Spread = HERE
) -> Study:
    """`scores` are calibrated. `embeddings` say who sounds alike; without them, formants do."""
    if not {"calibration", "test"} <= set(trial_subsets(export)):
        raise BadInput(
            "This study takes mock cases from the test subset, and populations from the calibration subset. "
            f"{export.folder} lacks trials in one of them."
        )
    pool, test = (
        replace(scored_trials(export, subset, [scores]), sides=subset_sides(export, subset))
        for subset in ("calibration", "test")
    )
    design = replace(design, by=tuple(column_name(list(test.sides.columns), name) for name in design.by))
    others, own = (Voices.of(export, trials.sides, embeddings, spread) for trials in (pool, test))
    notes: list[str] = []
    planned = (_plan(sex, pool, test, others, own, design, notes) for sex in sorted(set(test.sides["sex"])))
    if not (experiments := list(filter(None, planned))):
        raise BadInput("\n".join(["No mock case can be calibrated.", *notes]))
    parts: dict[str, list[pd.DataFrame]] = {"runs": [], "cases": [], "members": []}
    for experiment, fits in zip(experiments, _fitted(experiments, spread), strict=True):
        for name, table in zip(parts, (*_outcomes(experiment, fits), _members(experiment)), strict=True):
            table.insert(0, "sex", experiment.sex)
            parts[name].append(table)
    tables = {name: pd.concat(found, ignore_index=True) for name, found in parts.items()}
    summary = _summary(tables["runs"])
    about = {"export": export_digest(export), **asdict(design), "scores": scores.system.name}
    about["similarity"] = embeddings.system.name if embeddings else FORMANTS
    notes += _cautions(tables["runs"])
    return Study(
        "populations", about, {"summary": summary, **tables}, notes, partial(figures.populations, summary)
    )


def at_one_size(summary: pd.DataFrame) -> pd.DataFrame:
    """The paper's Table 1: for each sex, the size nearest to its 30 that leaves every method some choice."""
    parts: list[pd.DataFrame] = []
    for _, rows in summary.groupby("sex"):
        methods = rows.groupby("size")["method"].nunique()
        sizes = methods.index[methods == methods.max()].to_numpy()
        wanted = min(PAPERS_SIZE, rows["superset"].iloc[0] / 2 + 0.5)
        parts.append(rows[rows["size"] == sizes[np.abs(sizes - wanted).argmin()]])
    return pd.concat(parts)[["sex", "size", "method", "cllr", *_MEANS, "difference"]]


def _plan(
    sex: str, pool: Trials, test: Trials, others: Voices, own: Voices, design: Design, notes: list[str]
) -> _Experiment | None:
    candidates = pool.used[(pool.used["sex"] == sex) & pool.used["speaker"].isin(others.by_speaker().index)]
    superset = Superset.of(pool, pd.Index(sorted(set(candidates["speaker"]))))
    if not (sizes := _sizes(design.sizes, len(superset.speakers), sex)):
        notes.append(
            f"The {sex} cases are left out: there are under {FEWEST_SPEAKERS} {sex} calibration speakers."
        )
        return None
    of_sex = test.sides["sex"] == sex
    able = of_sex & ~np.isnan(own.vectors[:, 0])
    if design.by:
        theirs = usual_values(candidates, design.by).reindex(superset.speakers)
        values = joined(test.sides, design.by)
        matched = values.map(theirs.value_counts()).fillna(0) >= sizes[0]
        if unmatched := int((able & ~matched & test.sides["questioned"]).sum()):
            notes.append(
                f"{count(unmatched, f'{sex} questioned side')} cannot be a case: under {sizes[0]} calibration "
                f"speakers share their {' and '.join(design.by)}."
            )
        able &= matched
    cases = mock_cases(test, able, design.cases, design.seed)
    case = cases.index.get_indexer(pd.Index(test.questioned))
    kept = (case >= 0) & of_sex.to_numpy()[test.known]
    if test.same[kept].all() or not test.same[kept].any():
        notes.append(f"The {sex} cases are left out: they lack same-speaker or different-speaker trials.")
        return None
    weights = pair_weights(test.known_speaker[kept], test.questioned_speaker[kept])
    trials = {"case": case[kept], "score": test.scores[kept, 0], "same": test.same[kept], "weight": weights}
    everyone, draws = np.arange(len(superset.speakers)), (superset, design.repeats, design.seed)
    orders = random_orders("random", np.arange(len(cases)), everyone, *draws)
    for value in values[cases.index].unique() if design.by else ():
        alike = (np.flatnonzero(series.isin([value])) for series in (values[cases.index], theirs))
        orders += random_orders("metadata", next(alike), next(alike), *draws)
    orders += similarity_orders(own.vectors[cases.index], others, superset)
    return _Experiment(sex, superset, sizes, cases, pd.DataFrame(trials), orders)


def _sizes(asked: Sequence[int], speakers: int, sex: str) -> list[int]:
    if not asked:
        step = 10 if speakers >= 50 else 5 if speakers >= 25 else 2 if speakers >= 12 else 1
        return [size for size in range(step, min(speakers, 100) + 1, step) if size >= FEWEST_SPEAKERS]
    if min(asked) < FEWEST_SPEAKERS:
        raise BadInput(f"A population needs at least {FEWEST_SPEAKERS} speakers.")
    if max(asked) > speakers:
        raise BadInput(
            f"A population of {max(asked):,} cannot be drawn from {count(speakers, f'{sex} calibration speaker')}. "
            "Ask for smaller sizes, or export more calibration speakers."
        )
    return sorted(set(asked))


def _fitted(experiments: Sequence[_Experiment], spread: Spread) -> Iterator[Floats]:
    """Few, large batches, since each takes the superset's trials along to its process."""
    with processes(spread.jobs) as executor:
        for number, experiment in enumerate(experiments):
            orders, step = experiment.orders, -(-len(experiment.orders) // _BATCHES)
            batches = (orders[first : first + step] for first in range(0, len(orders), step))
            fits = []
            for found in bounded_map(
                partial(experiment.superset.calibrations, experiment.sizes), batches, executor
            ):
                fits.append(found)
                spread.progress(number * _BATCHES + len(fits), len(experiments) * _BATCHES)
            yield np.concatenate(fits)


def _outcomes(experiment: _Experiment, fits: Floats) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row a run, and a row a case in each run. A run counts only if it has a population for every case."""
    case, score, same, weight = (column.to_numpy() for _, column in experiment.trials.items())
    shape = len(experiment.cases), len(experiment.sizes), 3
    of_run: dict[tuple[str, int], Floats] = {}
    reach: dict[str, int] = {}
    for order, fit in zip(experiment.orders, fits, strict=True):
        of_run.setdefault((order.method, order.repeat), np.full(shape, np.nan))[order.cases] = fit
        reach[order.method] = min(reach.get(order.method, len(order.speakers)), len(order.speakers))
    # A calibration is linear, so a case's mean LLR is that of its mean score.
    mean_scores = experiment.trials.groupby(["same", "case"])["score"].mean().unstack().to_numpy()[::-1]
    runs, cases = [], []
    for (method, repeat), by_size in of_run.items():
        for size, (slope, offset, separated) in zip(
            experiment.sizes, by_size.transpose(1, 2, 0), strict=True
        ):
            if size > reach[method]:
                continue
            run = {"method": method, "size": size, "repeat": repeat}
            runs.append(run | {"superset": len(experiment.superset.speakers), "cases": shape[0]})
            if not np.isnan(slope).any():
                llrs = slope[case] * score + offset[case]
                means = [np.average(llrs[kind], weights=weight[kind]) / LN10 for kind in (same, ~same)]
                runs[-1] |= {"cllr": cllr(llrs, same, weight), "separated": separated.mean()}
                runs[-1] |= dict(zip(_MEANS, means, strict=True))
                own = dict(zip(_MEANS, (slope * mean_scores + offset) / LN10, strict=True))
                names = {name: experiment.cases[name].to_numpy() for name in ("side", "speaker")}
                cases.append(pd.DataFrame(run | names | own | {"slope": slope, "offset": offset}))
    if not cases:
        raise BadInput(f"No {experiment.sex} population has both same-speaker and different-speaker trials.")
    return pd.DataFrame(runs), pd.concat(cases)


def _members(experiment: _Experiment) -> pd.DataFrame:
    """The speakers of each order, up to the largest size."""
    sides, speakers = experiment.cases["side"].to_numpy(), experiment.superset.speakers
    rows = [
        (
            order.method,
            order.repeat,
            list(sides[order.cases]),
            list(speakers[order.speakers[: experiment.sizes[-1]]]),
        )
        for order in experiment.orders
    ]
    return pd.DataFrame(rows, columns=["method", "repeat", "cases", "speakers"])


def _summary(runs: pd.DataFrame) -> pd.DataFrame:
    """Means over the repeats, and the 95% confidence interval of the mean Cllr."""
    groups = runs.dropna().groupby(["sex", "size", "method", "superset", "cases"])
    summary = groups[["cllr", *_MEANS, "separated"]].mean()
    margin = groups["cllr"].sem() * stdtrit(groups.size() - 1, 0.975)
    summary.insert(0, "repeats", groups.size())
    summary.insert(2, "cllr_low", (summary["cllr"] - margin).clip(lower=0))
    summary.insert(3, "cllr_high", summary["cllr"] + margin)
    summary.insert(6, "difference", summary[_MEANS[0]] - summary[_MEANS[1]])
    table = summary.reset_index()
    return table.iloc[np.lexsort([table["method"].map(METHODS.index), table["size"], table["sex"]])]


def _cautions(runs: pd.DataFrame) -> Iterator[str]:
    if failed := int(runs["cllr"].isna().sum()):
        yield f"{failed:,} of {len(runs):,} runs are left out: a population lacked one kind of trial."
    if share := runs["separated"].mean():
        yield (
            f"In {max(share, 0.01):.0%} of the populations the scores separate the two kinds of trial, so the "
            "slope comes from the rule of succession. The column `separated` says where."
        )
    if (fewest := runs["superset"].min()) < 2 * PAPERS_SIZE:
        yield f"With as few as {fewest} speakers to choose from, the methods choose much the same populations."
