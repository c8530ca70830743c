"""Measures how well each listener tells voices apart, and scores each pair for the group.

The method is that of Hughes et al. on human and automatic voice comparison, 2.3 and 2.5.
"""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy.special import logit, ndtri

from corpus.arrays import Flags, Floats
from corpus.disk import file_sha256
from corpus.errors import BadInput, abridge, count
from corpus.figures import MUTED, SAME
from corpus.formats.tables import AS_SAVED, SheetOptions
from corpus.studies.listening.answers import RATINGS, Coding, read_answers
from corpus.studies.listening.folder import ListeningTest
from corpus.studies.results import Study
from corpus.validation.metrics import metrics

_LOWEST_RATING = 0.0001  # on a scale from 0 to 1, so that every logarithm is finite
_DECIMALS = 12  # ratios that are equal must tie, whatever the rounding of their logarithms
_MEASURES = ("accuracy", "hit_rate", "false_alarm_rate", "d_prime", "criterion", "eer", "cllr", "cllr_min")

# What the scores can be made from, which is called their basis.
_RATIO = "similarity over typicality"
_SAMENESS = "sameness"
_ANSWERS = "answers"


def study_listeners(
    sheets: Sequence[Path], test: ListeningTest | None, coding: Coding, options: SheetOptions = AS_SAVED
) -> Study:
    """Analyses the answers in these sheets, or else those that `corpus study listen` saved in the test."""
    if test and not sheets:
        sheets = test.answer_files()
        coding = Coding("0-100")
        options = AS_SAVED
    if not sheets:
        raise BadInput("There are no answers yet. Run `corpus study listen`, or name a sheet of answers.")
    answers, notes = read_answers(list(dict.fromkeys(sheets)), test, coding, options)
    answers[list(RATINGS)] = answers[list(RATINGS)].clip(_LOWEST_RATING, 1 - _LOWEST_RATING)
    basis = _choose_basis(answers)
    answers["score"] = _score(answers, basis)
    unscored = int(answers["score"].isna().sum())
    if unscored:
        notes.append(
            f"{count(unscored, 'row')} left out, for lack of what the scores are made from: {basis}."
        )
    answers = answers.dropna(subset="score")

    listeners = _tabulate_listeners(answers, basis)
    tables = {"listeners": listeners}
    about: dict[str, object] = {"scores": basis, "sheets_sha256": list(map(file_sha256, sheets))}
    if answers["pair"].notna().all():
        group = _score_for_group(answers, basis)
        tables["scores"] = group
        if group["same_speaker"].nunique() == 2:
            measured = metrics(group["score"], group["same_speaker"])
            about["group"] = {"pairs": len(group), "eer": measured.eer, "cllr_min": measured.cllr_min}
    else:
        notes.append('There are no group scores: they need a column "pair", or "known" and "questioned".')
    notes += _find_cautions(listeners, answers, test)
    return Study("listeners", about, tables, notes, partial(_draw, listeners))


def _choose_basis(answers: pd.DataFrame) -> str:
    """Chooses the paper's ratio, or else the next best that is given over half as often as the commonest."""
    given = {
        _RATIO: (answers["similarity"] + answers["typicality"]).count(),
        _SAMENESS: answers["sameness"].count(),
        _ANSWERS: answers["answer"].count(),
    }
    for basis, rows in given.items():
        if rows > max(given.values()) / 2:
            return basis
    raise BadInput(
        "A score takes both similarity and typicality, in one row.",
        'To judge similarity alone, read it as the rating of sameness: --column "similarity=sameness".',
    )


def _score(table: pd.DataFrame, basis: str) -> "pd.Series[float]":
    if basis == _RATIO:
        return pd.Series(np.log(table["similarity"] / table["typicality"]))
    if basis == _SAMENESS:
        return pd.Series(logit(table["sameness"]))
    return table["answer"]


def _score_for_group(answers: pd.DataFrame, basis: str) -> pd.DataFrame:
    """Gives each pair a score in natural logarithms, which still needs calibrating."""
    pairs = answers.groupby("pair")
    table = pairs[["known", "questioned", "same_speaker"]].first().assign(listeners=pairs.size())
    medians = pairs[list(RATINGS)].median()
    if basis == _ANSWERS:
        table["score"] = logit((pairs["answer"].sum() + 0.5) / (pairs.size() + 1))
    else:
        table["score"] = _score(medians, basis)
    return table.join(medians.add_prefix("median_")).dropna(axis=1, how="all").reset_index()


def _tabulate_listeners(answers: pd.DataFrame, basis: str) -> pd.DataFrame:
    """Gives each listener's measures. A decision is their answer, or else the way that their rating leans."""
    leaning = _score(answers, _SAMENESS).fillna(answers["score"]).round(_DECIMALS)
    decisions = answers["answer"].fillna((np.sign(leaning) + 1) / 2).to_numpy()
    same = answers["same_speaker"].to_numpy()
    scores = answers["score"].to_numpy()
    rows = []
    for listener, own in answers.groupby("listener").indices.items():
        measures = _measure_listener(same[own], decisions[own], scores[own], basis)
        rows.append([listener, same[own].sum(), (~same[own]).sum(), *map(measures.get, _MEASURES)])
    rows.sort(key=lambda row: _pad_numbers(str(row[0])))
    table = pd.DataFrame(
        rows, columns=["listener", "same_speaker_pairs", "different_speaker_pairs", *_MEASURES]
    )
    return table.astype(dict.fromkeys(_MEASURES, float))


def _pad_numbers(name: str) -> str:
    """Makes L2 sort before L10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def _measure_listener(same: Flags, decisions: Floats, scores: Floats, basis: str) -> dict[str, float]:
    """Takes decisions of 1 for "same" and 0 for "different". A rating at the very middle is 0.5: half each way."""
    accuracy = float(np.where(same, decisions, 1 - decisions).mean())
    if same.all() or not same.any():
        return {"accuracy": accuracy}
    # The log-linear rule keeps a perfect listener's d' finite (Hautus 1995).
    hits, alarms = (ndtri((decisions[kind].sum() + 0.5) / (kind.sum() + 1)) for kind in (same, ~same))
    of_scores = metrics(scores.round(_DECIMALS), same)
    of_llrs = metrics(_convert_to_llrs(same, decisions), same) if basis == _ANSWERS else of_scores
    return {
        "accuracy": accuracy,
        "hit_rate": decisions[same].mean(),
        "false_alarm_rate": decisions[~same].mean(),
        "d_prime": hits - alarms,
        "criterion": -(hits + alarms) / 2,
        "eer": of_scores.eer,
        "cllr": of_llrs.cllr,
        "cllr_min": of_scores.cllr_min,
    }


def _convert_to_llrs(same: Flags, answers: Floats) -> Floats:
    """Gives each bare answer's LLR, by how often the listener gives it for either kind among their other pairs."""

    def estimate_chance(kind: Flags) -> Floats:
        others_said_same = answers[kind].sum() - np.where(kind, answers, 0)
        other_pairs = kind.sum() - np.where(kind, 1, 0)
        chance_of_same = (others_said_same + 0.5) / (other_pairs + 1)
        return np.asarray(np.where(answers == 1, chance_of_same, 1 - chance_of_same))

    return np.asarray(np.log(estimate_chance(same) / estimate_chance(~same)))


def _find_cautions(
    listeners: pd.DataFrame, answers: pd.DataFrame, test: ListeningTest | None
) -> Iterator[str]:
    one_kind = listeners["listener"][listeners["d_prime"].isna()]
    if len(one_kind):
        names = ", ".join(abridge(one_kind, len(one_kind), 5))
        yield f"Only accuracy is given for those who heard one kind of pair: {names}."
    if test:
        lists = test.key["list"]
        done = (
            answers.assign(list=answers["pair"].map(lists))
            .groupby(["listener", "list"], as_index=False)
            .size()
        )
        unfinished = done["listener"][done["size"] < done["list"].map(lists.value_counts())].unique()
        if len(unfinished):
            names = ", ".join(abridge(unfinished, len(unfinished), 5))
            yield f"Counted, though they have not answered every pair: {names}."


def _draw(listeners: pd.DataFrame, figure: Figure) -> None:
    figure.set_figheight(2.6)
    accuracy, rates, costs = figure.subplots(1, 3)
    accuracy.hist(listeners["accuracy"].round(9), np.linspace(-0.025, 1.025, 22), color=SAME, rwidth=0.9)
    accuracy.axvline(0.5, color=MUTED, lw=0.9, ls="--", label="Chance")
    accuracy.set(title="Accuracy", xlabel="Pairs answered rightly", ylabel="Listeners", xlim=(-0.03, 1.03))
    accuracy.yaxis.set_major_locator(MaxNLocator(integer=True))

    dots = {"color": SAME, "alpha": 0.6, "ms": 4.5, "mew": 0, "clip_on": False}
    rates.plot([0, 1], [0, 1], color=MUTED, lw=0.9, ls="--")
    rates.plot(listeners["false_alarm_rate"], listeners["hit_rate"], "o", label="A listener", **dots)
    rates.set(title='Answering "same"', xlabel="To different speakers", ylabel="To the same speaker")
    rates.set(xlim=(0, 1), ylim=(0, 1))

    costs.axhline(1, color=MUTED, lw=0.9, ls="--")
    costs.plot(listeners["eer"], listeners["cllr"], "o", **dots)
    costs.set(title="Scores", xlabel="EER", ylabel="Cllr")
    costs.set(xlim=(0, 0.5), ylim=(0, 1.1 * max(1, listeners["cllr"].max())))
    for axis in (accuracy.xaxis, rates.xaxis, rates.yaxis, costs.xaxis):
        axis.set_major_formatter(PercentFormatter(1, 0))
