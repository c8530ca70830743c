"""Adds or corrects the calls sheet's values after ingest: `corpus import calls`."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from corpus.errors import BadInput
from corpus.formats.cells import CALL_COLUMNS
from corpus.formats.tables import AS_SAVED, Faults, SheetOptions
from corpus.intake.calls_sheet import CallsSheet, read_calls
from corpus.intake.importing import AS_USUAL, Imported, ImportOptions, ImportRun
from corpus.intake.matching import NoSuchFile, SideFinder
from corpus.records.calls import (
    Correction,
    StoredCall,
    correct_calls,
    describe_wrong_duration,
    load_calls,
    load_case_names,
)
from corpus.store.corpus import Corpus
from corpus.text import name_key

_PARTY_COLUMNS = ("direction", "calling_number", "called_number", "imei", "imsi")


def import_calls(
    corpus: Corpus, path: Path, options: ImportOptions = AS_USUAL, reading: SheetOptions = AS_SAVED
) -> Imported:
    """Imports all the rows of a calls sheet, or none. An empty cell leaves the stored value as it is."""
    run = ImportRun(corpus, options)
    corpus.require_unsealed()
    calls = read_calls(path, corpus.settings.region, corpus.settings.timezone, corpus.keys.pseudonym, reading)
    calls.sheet.require_any(CALL_COLUMNS.keys() - {"file", "call", "channel"})
    run.result.notes += calls.notes
    with corpus.read() as connection:
        rows = _find_recordings(run, calls, SideFinder(corpus, connection, options.delivery))
        stored = load_calls(connection, rows)
        comparison = _Comparison(run, calls, load_case_names(corpus, connection))
    compared = (comparison.find_correction(stored[id], rows[id]) for id in rows)
    corrections = [correction for correction in compared if correction]
    run.refuse_problems(calls.sheet.problems(), comparison.conflicts)
    if corrections and not options.dry_run:
        run.result.notes += correct_calls(corpus, corrections)
    run.result.changed = len(corrections)
    run.result.unchanged = len(rows) - len(corrections)
    run.note_empty_cells()
    return run.result


def _find_recordings(run: ImportRun, calls: CallsSheet, finder: SideFinder) -> dict[str, list[int]]:
    """Gives the good rows of each recording that the sheet names."""
    sheet = calls.sheet
    names = sheet.text("file")
    rows_of_files, without_file = calls.find_rows(finder.index)
    for index in without_file:
        run.reject_row(sheet.faults, index, _explain_absence(finder, names[index]))
    run.note_skipped_rows()
    if without_file and finder.without_original:
        run.result.notes.append(_describe_erased_calls(finder))
    recordings = {
        index: finder.files[file].recording for file, rows in rows_of_files.items() for index in rows
    }
    for group in calls.joined:
        if len({recordings[index] for index in group if index in recordings}) > 1:
            for index in group:
                sheet.fault(
                    index, "this call's files were ingested apart. Withdraw them, and ingest with the sheet."
                )
    faulty = sheet.faulty
    good_rows = defaultdict(list)
    for index, recording in recordings.items():
        if index not in faulty:
            good_rows[recording].append(index)
    return good_rows


def _explain_absence(finder: SideFinder, name: str) -> BadInput:
    if finder.without_original:
        return NoSuchFile(finder.index.describe_absence(name), _describe_erased_calls(finder))
    return finder.explain_absence(name)


def _describe_erased_calls(finder: SideFinder) -> str:
    return (
        f"{finder.describe_erasure()} Such a call takes no row, which would bring the erased party's number back. "
        "Labels and spans reach its side by a `side` column."
    )


class _Comparison:
    """Compares a sheet with the stored calls. `conflicts` are the rows that contradict a stored value."""

    def __init__(self, run: ImportRun, calls: CallsSheet, case_names: Mapping[int, str]) -> None:
        self._run = run
        self._calls = calls
        self._case_names = case_names
        self._withheld = calls.find_withheld()
        self.conflicts = Faults(calls.sheet.places)

    def find_correction(self, stored: StoredCall, rows: list[int]) -> Correction | None:
        """Gives what these rows change in a call, or None if they say nothing new."""
        sheet = self._calls.sheet
        case, details = self._calls.merge_rows(rows)
        given: dict[str, Any] = {
            name: None for name, among in self._withheld.items() if among.intersection(rows)
        }
        given |= {name: value for name, value in details._asdict().items() if value is not None}
        old = stored.details._asdict()
        self._run.empty_cells.update(
            name for name in _PARTY_COLUMNS if old[name] and name in sheet and name not in given
        )
        new_case = self._find_new_case(stored, case, rows[0])
        changes = {name: value for name, value in given.items() if value != old[name]}
        if not changes and not new_case:
            return None
        for name, value in changes.items():
            if old[name] is not None:
                self.conflicts.add(rows[0], self._describe_conflict(name, old[name], value))
        note = describe_wrong_duration(changes.get("duration"), stored.seconds)
        if note:
            self._run.result.notes.append(f"{sheet.where(rows[0])}: {note}")
        return Correction(stored, stored.details._replace(**changes), new_case)

    def _find_new_case(self, stored: StoredCall, case: str | None, index: int) -> str | None:
        old_case = self._case_names.get(stored.case) if stored.case else None
        if case and old_case:
            if name_key(case) == name_key(old_case):
                return None
            self.conflicts.add(index, f'case is "{old_case}" in the corpus, and "{case}" here.')
        return case

    def _describe_conflict(self, name: str, old: Any, new: Any) -> str:
        if new is None:
            return f"{name} is known in the corpus, and withheld here."
        if name == "start":
            zone = ZoneInfo(self._run.corpus.settings.timezone)
            old, new = (f"{datetime.fromtimestamp(start, zone):%Y-%m-%d %H:%M:%S}" for start in (old, new))
        elif name == "duration":
            old, new = f"{old:g} s", f"{new:g} s"
        elif name != "direction":  # only its pseudonym is known
            return f"{name} is another in the corpus."
        return f"{name} is {old} in the corpus, and {new} here."
