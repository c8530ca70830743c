"""Reads listeners' answers: those that `corpus study listen` saved, or a sheet from elsewhere."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd

from corpus.arrays import Flags, Floats
from corpus.errors import BadInput, Problems, abridge, count
from corpus.formats.cells import is_number, parse_boolean
from corpus.formats.tables import Sheet, SheetOptions, missing_column, read_sheet
from corpus.studies.listening.folder import ListeningTest

RATINGS = ("typicality", "similarity", "sameness")
RESPONSES = ("answer", *RATINGS)

_COLUMNS = {  # each with the other headers that Gorilla and jsPsych give it
    "listener": ["participant", "participant_id", "Participant Private ID", "subject", "subject_id"],
    "pair": ["Spreadsheet: pair", "stimulus", "audio"],
    "answer": ["response"],
    **dict.fromkeys([*RATINGS, "same_speaker", "known", "questioned"], ()),
    "event": ["Zone Type", "Response Type"],
}
_PAIR_OR_ITS_FILE = re.compile(r"(?:.*[/\\])?(p[0-9a-f]{11})(?:-[12])?(?:\.\w+)?", re.IGNORECASE)
_SCALE = re.compile(r"\s*(-?\d+(?:\.\d+)?)\s*(?:-|–|to|,)\s*(-?\d+(?:\.\d+)?)\s*")
_TIMED_OUT = {"", "na", "null"}
_CLEAR_INITIALS = "sdyn"  # of same, different, yes and no
_TOP_OF_A_SHORT_SCALE = 10  # ratings that never pass it are unlikely to be out of 100


@dataclass(frozen=True)
class Coding:
    """How a sheet codes answers. `scale` is the ratings' range, as in `1-7`; `same` is the button for "same"."""

    scale: str | None = None
    same: str | None = None

    def parse_scale(self) -> tuple[float, float]:
        if self.scale is None:
            return 0, 100
        match = _SCALE.fullmatch(self.scale)
        if not match or float(match[1]) >= float(match[2]):
            raise BadInput(f'"{self.scale}" is not a scale. Write its lowest and highest rating, as in 1-7.')
        return float(match[1]), float(match[2])


def read_answers(
    paths: Sequence[Path], test: ListeningTest | None, coding: Coding, options: SheetOptions
) -> tuple[pd.DataFrame, list[str]]:
    """Gives a row for each answer, and notes. `answer` is 1 for "same", and the ratings run from 0 to 1.

    A test's key says which pairs are of one speaker. Without a test, the sheets must.
    """
    required = ["listener", "pair"] if test else ["listener"]
    tables, notes = [], []
    for path in paths:
        sheet = read_sheet(path, _COLUMNS, required, options, by_name=True)
        tables.append(_parse_sheet(sheet, test, coding))
        others = len(sheet) - len(tables[-1])
        if others:
            notes.append(f"{sheet.name}: {count(others, 'row')} with no answer to a pair passed over.")
    answers = pd.concat(tables, ignore_index=True)
    if answers.empty:
        raise BadInput("There are no answers yet.")
    _require_consistent(answers.dropna(subset="pair"))
    return answers.drop(columns="where"), notes


def _require_consistent(answers: pd.DataFrame) -> None:
    faults = []
    repeated = answers[answers.duplicated(["listener", "pair"], keep=False)]
    for (listener, pair), rows in repeated.groupby(["listener", "pair"]):
        faults.append(f"{listener} answers {pair} more than once: {', '.join(rows['where'][:3])}.")
    kinds = answers.groupby("pair")["same_speaker"].nunique()
    for pair in kinds.index[kinds > 1]:
        faults.append(f"{pair} is of one speaker in some rows, and of two in others.")
    if faults:
        raise Problems("The answers cannot be used:", abridge(faults, len(faults)))


def _parse_sheet(sheet: Sheet, test: ListeningTest | None, coding: Coding) -> pd.DataFrame:
    """Gives the rows that answer a pair. A bad cell in any other row is no fault."""
    if not test and "same_speaker" not in sheet:
        raise BadInput(f'{sheet.name} has no column "same_speaker". Add it, or name the test\'s folder too.')
    if not any(name in sheet for name in RESPONSES):
        raise missing_column(sheet.name, sheet.headers, "answer")
    # Gorilla and jsPsych also log instructions, playback and the end of the file.
    is_response = np.any([np.array(sheet.text(name), str) != "" for name in RESPONSES], axis=0)
    if "event" in sheet:
        is_response &= np.array([text.lower().startswith("response") for text in sheet.text("event")], bool)
    if test:
        is_response &= np.array(sheet.text("pair"), str) != ""

    overlong_rows = sheet.faulty  # the only fault that is known before any cell is parsed
    listeners = pd.Series(sheet.require("listener"), dtype=str)
    pairs = _look_up_pairs(sheet, test) if test else _parse_pairs(sheet)
    table = pd.DataFrame({"listener": listeners, **pairs})
    table["answer"] = _parse_answers(sheet, is_response, coding.same)
    for name in RATINGS:
        table[name] = _parse_ratings(sheet, name, is_response, coding)
    faulty = overlong_rows | {index for index in sheet.faulty if is_response[index]}
    if faulty:
        raise Problems(f"{sheet.name} has {count(len(faulty), 'bad row')}.", sheet.problems(faulty))
    table["where"] = [sheet.where(index) for index in range(len(sheet))]
    return table[is_response].dropna(subset=list(RESPONSES), how="all").astype({"same_speaker": bool})


def _parse_pairs(sheet: Sheet) -> dict[str, object]:
    """Reads each row's pair from the sheet itself. A pair without a name is named after its two ends."""
    known, questioned, names = (
        pd.Series(sheet.words(column), dtype="string") for column in ("known", "questioned", "pair")
    )
    names = names.fillna(known + " " + questioned)
    same = sheet.booleans("same_speaker")
    return {"pair": names, "same_speaker": same, "known": known, "questioned": questioned}


def _look_up_pairs(sheet: Sheet, test: ListeningTest) -> dict[str, object]:
    """Finds each row's pair in the test's key."""

    def parse_name(text: str) -> str:
        match = _PAIR_OR_ITS_FILE.fullmatch(text)
        if not match or match[1].casefold() not in test.key.index:
            raise BadInput(f'"{text[:40]}" is not in the test {test.folder}.')
        return match[1].casefold()

    names = pd.Series(sheet.parse("pair", parse_name), dtype="string")
    key = test.key.reindex(names)
    return {"pair": names, **{name: key[name].to_numpy() for name in ("same_speaker", "known", "questioned")}}


def _parse_answers(sheet: Sheet, is_response: Flags, same: str | None) -> Floats:
    """Gives 1 for "same", 0 for "different", and NaN for no answer."""
    given = {text.casefold() for text in compress(sheet.text("answer"), is_response)} - _TIMED_OUT
    if same is not None:
        others = sorted({_normalise(text) for text in given} - {_normalise(same)})
        if len(others) > 1:
            raise BadInput(f'{sheet.name} has several answers besides "{same}": {", ".join(others[:6])}.')
    elif any(map(_is_button_or_key, given)):
        # It could mean either, and a wrong guess would turn every result around.
        raise BadInput(
            f"{sheet.name} gives answers as {', '.join(sorted(given)[:6])}.",
            "Say which means one speaker, with --same.",
        )

    def parse_answer(text: str) -> float:
        if text.casefold() not in given:
            return np.nan
        if same is not None:
            return float(_normalise(text) == _normalise(same))
        return float(_means_same(text))

    return np.array(sheet.parse("answer", parse_answer), np.float64)


def _normalise(text: str) -> str:
    return f"{float(text.replace(',', '.')):g}" if is_number(text) else text.casefold()


def _is_button_or_key(text: str) -> bool:
    return is_number(text) or (len(text) == 1 and text not in _CLEAR_INITIALS)


def _means_same(text: str) -> bool:
    word = text.casefold()
    if " " in word:  # as in "different speakers"
        word = word.removesuffix("s").removesuffix(" speaker")
    try:
        return parse_boolean({"s": "same", "d": "different"}.get(word, word))
    except BadInput:
        raise BadInput(
            f'"{text[:40]}" is neither same nor different.', "--same names another word."
        ) from None


def _parse_ratings(sheet: Sheet, name: str, is_response: Flags, coding: Coding) -> Floats:
    values = sheet.numbers(name, required=False)
    low, high = coding.parse_scale()
    for index in np.flatnonzero((values < low) | (values > high)).tolist():
        sheet.fault(
            index, f"{name} {values[index]:g} is not from {low:g} to {high:g}. --scale names another range."
        )
    given = values[is_response & np.isfinite(values)]
    if coding.scale is None and len(given) and given.max() <= _TOP_OF_A_SHORT_SCALE:
        raise BadInput(
            f"No {name} in {sheet.name} is over {given.max():g}.", "Give the range with --scale, as in 1-10."
        )
    return np.asarray((values - low) / (high - low))
