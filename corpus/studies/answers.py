"""Reads listeners' answers: those that `corpus study listen` saved, or a sheet from elsewhere."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from corpus.dataset.clips import listed
from corpus.errors import BadInput, Problems, count
from corpus.formats.cells import is_number, parse_boolean
from corpus.formats.options import AS_SAVED, SheetOptions
from corpus.formats.tables import Sheet, missing_column, read_sheet
from corpus.studies.listening_test import ListeningTest

RATINGS = ("typicality", "similarity", "sameness")
RESPONSES = ("answer", *RATINGS)

_COLUMNS = {
    "listener": ["participant", "participant_id", "Participant Private ID", "subject", "subject_id"],
    "pair": ["Spreadsheet: pair", "stimulus", "audio"],
    "answer": ["response"],
    **dict.fromkeys([*RATINGS, "same_speaker", "known", "questioned"], ()),
    "event": ["Zone Type", "Response Type"],
}
_FILE = re.compile(r"(?:.*[/\\])?(p[0-9a-f]{11})(?:-[12])?(?:\.\w+)?", re.IGNORECASE)
_SCALE = re.compile(r"\s*(-?\d+(?:\.\d+)?)\s*(?:-|–|to|,)\s*(-?\d+(?:\.\d+)?)\s*")


@dataclass(frozen=True)
class Coding:
    """`scale` is the ratings' range, as in `1-7`, if not 0 to 100. `same` is the key or button for "same"."""

    scale: str | None = None
    same: str | None = None

    @property
    def range(self) -> tuple[float, float]:
        if self.scale is None:
            return 0, 100
        if not (match := _SCALE.fullmatch(self.scale)) or float(match[1]) >= float(match[2]):
            raise BadInput(f'"{self.scale}" is not a scale. Write its lowest and highest rating, as in 1-7.')
        return float(match[1]), float(match[2])


def read_answers(
    paths: Sequence[Path], test: ListeningTest | None, coding: Coding, options: SheetOptions = AS_SAVED
) -> tuple[pd.DataFrame, list[str]]:
    """A row an answer, and notes. `answer` is 1 for "same", and the ratings run from 0 to 1.

    A test's key says which pairs are of one speaker. Without a test, the sheets must.
    """
    notes: list[str] = []
    table = pd.concat([_read(path, test, coding, options, notes) for path in paths], ignore_index=True)
    if table.empty:
        raise BadInput("There are no answers yet.")
    named = table.dropna(subset="pair")
    faults = [
        f"{listener} answers {pair} more than once: {', '.join(rows['where'][:3])}."
        for (listener, pair), rows in named[named.duplicated(["listener", "pair"], keep=False)].groupby(
            ["listener", "pair"]
        )
    ]
    kinds = named.groupby("pair")["same_speaker"].nunique()
    faults += [
        f"{pair} is of one speaker in some rows, and of two in others." for pair in kinds.index[kinds > 1]
    ]
    if faults:
        raise Problems("The answers cannot be used:", listed(faults, len(faults)))
    return table.drop(columns="where"), notes


def _read(
    path: Path, test: ListeningTest | None, coding: Coding, options: SheetOptions, notes: list[str]
) -> pd.DataFrame:
    sheet = read_sheet(path, _COLUMNS, ["listener", "pair"] if test else ["listener"], options, by_name=True)
    if not test and "same_speaker" not in sheet:
        raise BadInput(f'{sheet.name} has no column "same_speaker". Add it, or name the test\'s folder too.')
    if not any(name in sheet for name in RESPONSES):
        raise missing_column(sheet.name, sheet.headers, "answer")
    # Gorilla and jsPsych also log instructions, playback and the end of the file.
    live = np.any([np.array(sheet.text(name), str) != "" for name in RESPONSES], axis=0)
    if "event" in sheet:
        live &= np.char.startswith(np.char.lower(np.array(sheet.text("event"), str)), "response")
    if "pair" in sheet and test:
        live &= np.array(sheet.text("pair"), str) != ""
    overlong = sheet.faulty
    table = pd.DataFrame({"listener": pd.Series(sheet.require("listener"), dtype=str), **_pairs(sheet, test)})
    table["answer"] = _answers(sheet, live, coding.same)
    for name in RATINGS:
        table[name] = _ratings(sheet, name, live, coding)
    if faulty := overlong | {index for index in sheet.faulty if live[index]}:
        raise Problems(f"{sheet.name} has {count(len(faulty), 'bad row')}.", sheet.problems(faulty))
    live &= table[list(RESPONSES)].notna().any(axis=1).to_numpy()
    if passed := int((~live).sum()):
        notes.append(f"{sheet.name}: {count(passed, 'row')} with no answer to a pair passed over.")
    table["where"] = list(map(sheet.where, range(len(sheet))))
    return table[live].astype({"same_speaker": bool})


def _pairs(sheet: Sheet, test: ListeningTest | None) -> dict[str, object]:
    """Each row's pair, its ends and whether they are of one speaker."""
    if not test:
        ends = {role: pd.Series(sheet.words(role), dtype="string") for role in ("known", "questioned")}
        names = pd.Series(sheet.words("pair"), dtype="string").fillna(
            ends["known"] + " " + ends["questioned"]
        )
        return {"pair": names, "same_speaker": sheet.booleans("same_speaker"), **ends}

    def pair(text: str) -> str:
        if not (match := _FILE.fullmatch(text)) or (name := match[1].casefold()) not in test.key.index:
            raise BadInput(f'"{text[:40]}" is not in the test {test.folder}.')
        return name

    names = pd.Series(sheet.parse("pair", pair), dtype="string")
    key = test.key.reindex(names)
    return {"pair": names, **{name: key[name].to_numpy() for name in ("same_speaker", "known", "questioned")}}


def _answers(sheet: Sheet, live: np.ndarray, same: str | None) -> np.ndarray:
    given = {text.casefold() for text, kept in zip(sheet.text("answer"), live, strict=True) if kept}
    given -= {"", "na", "null"}  # a trial that timed out

    def plain(text: str) -> str:
        return f"{float(text.replace(',', '.')):g}" if is_number(text) else text.casefold()

    if same is not None and len(others := {plain(text) for text in given} - {plain(same)}) > 1:
        raise BadInput(f'{sheet.name} has several answers besides "{same}": {", ".join(sorted(others)[:6])}.')
    if same is None and any(is_number(text) or (len(text) == 1 and text not in "sdyn") for text in given):
        # A button's number or a key could mean either, and a wrong guess would turn every result around.
        raise BadInput(
            f"{sheet.name} gives answers as {', '.join(sorted(given)[:6])}. Say which means one speaker, with --same."
        )

    def answer(text: str) -> float:
        if (typed := text.casefold()) not in given:
            return np.nan
        if same is not None:
            return float(plain(text) == plain(same))
        word = typed.removesuffix("s").removesuffix(" speaker") if " " in typed else typed
        try:
            return float(parse_boolean({"s": "same", "d": "different"}.get(word, word)))
        except BadInput:
            raise BadInput(
                f'"{text[:40]}" is neither same nor different. --same names another word.'
            ) from None

    return np.array(sheet.parse("answer", answer), np.float64)


def _ratings(sheet: Sheet, name: str, live: np.ndarray, coding: Coding) -> np.ndarray:
    values, (low, high) = sheet.numbers(name, required=False), coding.range
    for index in np.flatnonzero((values < low) | (values > high)).tolist():
        sheet.fault(
            index, f"{name} {values[index]:g} is not from {low:g} to {high:g}. --scale names another range."
        )
    given = values[live & np.isfinite(values)]
    if coding.scale is None and len(given) and given.max() <= 10:
        raise BadInput(
            f"No {name} in {sheet.name} is over {given.max():g}. Give the range with --scale, as in 1-10."
        )
    return np.asarray((values - low) / (high - low))
