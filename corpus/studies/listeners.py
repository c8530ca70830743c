"""How well each listener tells voices apart, and the group's score for each pair (Hughes et al., 2.3 and 2.5)."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import logit, ndtri

from corpus.arrays import Flags, Floats
from corpus.dataset.clips import listed
from corpus.disk import file_sha256
from corpus.errors import BadInput, count
from corpus.formats.options import AS_SAVED, SheetOptions
from corpus.studies import figures
from corpus.studies.answers import RATINGS, Coding, read_answers
from corpus.studies.folder import Study
from corpus.studies.listening_test import ListeningTest
from corpus.validation.metrics import metrics

CLAMP = 0.0001
FIGURES = ("accuracy", "hit_rate", "false_alarm_rate", "d_prime", "criterion", "eer", "cllr", "cllr_min")
_RATIO, _SAMENESS, _ANSWERS = "similarity over typicality", "sameness", "answers"


def listener_study(
    sheets: Sequence[Path], test: ListeningTest | None, coding: Coding, options: SheetOptions = AS_SAVED
) -> Study:
    """Without sheets, the answers that `corpus study listen` saved in the test."""
    if not sheets and test:
        sheets, coding, options = test.answer_files(), Coding("0-100"), AS_SAVED
    if not sheets:
        raise BadInput("There are no answers yet. Run `corpus study listen`, or name a sheet of answers.")
    answers, notes = read_answers(list(dict.fromkeys(sheets)), test, coding, options)
    answers[list(RATINGS)] = answers[list(RATINGS)].clip(CLAMP, 1 - CLAMP)
    basis = _basis(answers)
    answers["score"] = _scores(answers, basis)
    if lacking := int(answers["score"].isna().sum()):
        notes.append(f"{count(lacking, 'row')} left out, for lack of what the scores are made from: {basis}.")
    answers = answers.dropna(subset="score")
    listeners = _by_listener(answers, basis)
    tables = {"listeners": listeners}
    about: dict[str, object] = {"scores": basis, "sheets_sha256": list(map(file_sha256, sheets))}
    if answers["pair"].notna().all():
        tables["scores"] = group = group_scores(answers, basis)
        if group["same_speaker"].nunique() == 2:
            found = metrics(group["score"], group["same_speaker"])
            about["group"] = {"pairs": len(group), "eer": found.eer, "cllr_min": found.cllr_min}
    else:
        notes.append('There are no group scores: they need a column "pair", or "known" and "questioned".')
    notes += _cautions(listeners, answers, test)
    return Study("listeners", about, tables, notes, partial(figures.listeners, listeners))


def group_scores(answers: pd.DataFrame, basis: str) -> pd.DataFrame:
    """A row a pair, in natural logarithms. They are scores, and need calibrating."""
    pairs = answers.groupby("pair")
    table = pairs[["known", "questioned", "same_speaker"]].first().assign(listeners=pairs.size())
    medians = pairs[list(RATINGS)].median()
    if basis == _ANSWERS:
        table["score"] = logit((pairs["answer"].sum() + 0.5) / (pairs.size() + 1))
    else:
        table["score"] = _scores(medians, basis)
    return table.join(medians.add_prefix("median_")).dropna(axis=1, how="all").reset_index()


def _basis(answers: pd.DataFrame) -> str:
    """The paper's ratio if it is there, or else the next best."""
    given = {
        _RATIO: (answers["similarity"] + answers["typicality"]).count(),
        _SAMENESS: answers["sameness"].count(),
        _ANSWERS: answers["answer"].count(),
    }
    for basis, rows in given.items():
        if 2 * rows > max(given.values()):
            return basis
    raise BadInput(
        "A score takes both similarity and typicality, in one row. To judge similarity alone, "
        'read it as the rating of sameness: --column "similarity=sameness".'
    )


def _scores(table: pd.DataFrame, basis: str) -> "pd.Series[float]":
    if basis == _RATIO:
        return pd.Series(np.log(table["similarity"] / table["typicality"]))
    return pd.Series(logit(table["sameness"])) if basis == _SAMENESS else table["answer"]


def _by_listener(answers: pd.DataFrame, basis: str) -> pd.DataFrame:
    """A listener's decision is their answer, or else the side of even odds that their rating is on."""
    leaning = _scores(answers, _SAMENESS).fillna(answers["score"]).round(12)
    decisions = answers["answer"].fillna((np.sign(leaning) + 1) / 2).to_numpy()
    same, scores, rows = answers["same_speaker"].to_numpy(), answers["score"].to_numpy(), []
    for listener, own in answers.groupby("listener").indices.items():
        row = {"listener": listener, "same_speaker_pairs": same[own].sum()}
        row |= {"different_speaker_pairs": (~same[own]).sum()}
        rows.append(row | _figures(same[own], decisions[own], scores[own], basis))
    rows.sort(key=lambda row: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(row["listener"])))
    return pd.DataFrame(rows, columns=[*list(rows[0])[:3], *FIGURES])


def _figures(same: Flags, decisions: Floats, scores: Floats, basis: str) -> dict[str, float]:
    """A rating at the very middle counts half each way."""
    found = {"accuracy": float(np.where(same, decisions, 1 - decisions).mean())}
    if same.all() or not same.any():
        return found
    # The log-linear rule keeps a perfect listener's d' finite (Hautus 1995).
    hits, alarms = (ndtri((decisions[kind].sum() + 0.5) / (kind.sum() + 1)) for kind in (same, ~same))
    found |= {"hit_rate": decisions[same].mean(), "false_alarm_rate": decisions[~same].mean()}
    found |= {"d_prime": hits - alarms, "criterion": -(hits + alarms) / 2}
    # Ratios that are equal must tie, whatever the rounding of their logarithms.
    ranked = metrics(scores.round(12), same)
    cost = metrics(_worth(same, decisions), same).cllr if basis == _ANSWERS else ranked.cllr
    return found | {"eer": ranked.eer, "cllr": cost, "cllr_min": ranked.cllr_min}


def _worth(same: Flags, answers: Floats) -> Floats:
    """Each bare answer's LLR: how often the listener gives it for either kind of pair, among their other pairs."""
    chances = []
    for kind in (same, ~same):
        said_same = (answers[kind].sum() - answers * kind + 0.5) / (kind.sum() - kind + 1)
        chances.append(np.where(answers == 1, said_same, 1 - said_same))
    return np.asarray(np.log(chances[0] / chances[1]))


def _cautions(listeners: pd.DataFrame, answers: pd.DataFrame, test: ListeningTest | None) -> Iterator[str]:
    if len(names := listeners["listener"][listeners["d_prime"].isna()]):
        yield f"Only accuracy is given for those who heard one kind of pair: {', '.join(listed(names, len(names), 5))}."
    if test:
        done = (
            answers.groupby(["listener", answers["pair"].map(test.key["list"]).rename("list")])
            .size()
            .reset_index()
        )
        short = done["listener"][done[0] < done["list"].map(test.key["list"].value_counts())].unique()
        if len(short):
            yield f"Counted, though they have not answered every pair: {', '.join(listed(short, len(short), 5))}."
