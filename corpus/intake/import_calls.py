"""`import calls`: adds or corrects the calls sheet's values after ingest."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from corpus.formats.cells import CALL_COLUMNS
from corpus.formats.options import AS_SAVED, SheetOptions
from corpus.formats.tables import Faults
from corpus.intake.calls_sheet import CallsSheet, duration_note, read_calls
from corpus.intake.importing import (
    AS_USUAL,
    Imported,
    ImportOptions,
    StoredFiles,
    kept_note,
    refuse_faults,
    skipped_note,
)
from corpus.records.calls import Correction, StoredCall, correct_calls, load_calls, load_case_names
from corpus.store.corpus import Corpus
from corpus.store.roster import Right
from corpus.text import name_key

_DURATION_NOTE = re.compile(r" ?The sheet says \S+ s, but it holds \S+ s\.")
_OF_PARTIES = ("direction", "calling_number", "called_number", "imei", "imsi")


def import_calls(
    corpus: Corpus, path: Path, options: ImportOptions = AS_USUAL, reading: SheetOptions = AS_SAVED
) -> Imported:
    """All or nothing. An empty cell leaves the stored value as it is."""
    corpus.require(Right.MANAGE)
    corpus.require_unsealed()
    zone = corpus.settings.timezone
    calls = read_calls(path, corpus.settings.region, zone, corpus.keys.pseudonym, reading)
    calls.sheet.require_any(CALL_COLUMNS.keys() - {"file", "call", "channel"})
    result = Imported(notes=calls.notes)
    with corpus.read() as connection:
        rows = _rows_by_recording(calls, StoredFiles(corpus, connection, options.delivery), options, result)
        stored, cases = load_calls(connection, rows), load_case_names(corpus, connection)
    comparison = _Comparison(calls, cases, ZoneInfo(zone), result.notes)
    corrections = [found for id in rows if (found := comparison.correction(stored[id], rows[id]))]
    refuse_faults([calls.sheet.faults], comparison.conflicts, options)
    if corrections and not options.dry_run:
        result.notes += correct_calls(corpus, corrections)
    result.changed, result.unchanged = len(corrections), len(rows) - len(corrections)
    result.replaced = comparison.conflicts.lines(at_most=12)
    result.notes += kept_note(comparison.kept, options)
    return result


def _rows_by_recording(
    calls: CallsSheet, stored: StoredFiles, options: ImportOptions, result: Imported
) -> dict[str, list[int]]:
    sheet, names = calls.sheet, calls.sheet.text("file")
    of_files, lost = calls.rows_of_files(stored.index)
    if options.skip_missing:
        result.notes += skipped_note(len(lost))
        if lost and stored.survivors:
            result.notes.append(_explain_survivors(stored))
    else:
        for index in lost:
            sheet.fault(index, _explain_absence(stored, names[index]))
    files = {index: stored.files[position] for position in of_files for index in of_files[position]}
    for group in calls.joined:
        if len({files[index].recording for index in group if index in files}) > 1:
            for index in group:
                sheet.fault(
                    index, "this call's files were ingested apart. Withdraw them, and ingest with the sheet."
                )
    rows, faulty = defaultdict(list), sheet.faulty
    for index, file in files.items():
        if index not in faulty:
            rows[file.recording].append(index)
    return rows


def _explain_absence(stored: StoredFiles, name: str) -> str:
    if stored.survivors:
        return f"{stored.index.absence(name)} {_explain_survivors(stored)}"
    return str(stored.explain_absence(name))


def _explain_survivors(stored: StoredFiles) -> str:
    return (
        f"{stored.describe_erasure()} Such a call takes no row, which would bring the erased party's number back. "
        "Labels and spans reach its side by a `side` column."
    )


class _Comparison:
    def __init__(self, calls: CallsSheet, cases: Mapping[int, str], zone: ZoneInfo, notes: list[str]) -> None:
        self._calls, self._sheet, self._withheld = calls.calls, calls.sheet, calls.withheld()
        self._cases, self._zone, self._notes = cases, zone, notes
        self.kept = Counter[str]()
        self.conflicts = Faults(calls.sheet.places)

    def correction(self, stored: StoredCall, rows: list[int]) -> Correction | None:
        """None where the rows say nothing new."""
        given, old = self._given(rows), stored.columns
        self.kept.update(
            name for name in _OF_PARTIES if old[name] and name in self._sheet and name not in given
        )
        case, old_case = given.pop("case", None), self._cases.get(stored.case or 0)
        if case and old_case:
            if case == old_case or name_key(case) == name_key(old_case):
                case = None
            else:
                self.conflicts.add(rows[0], f'case is "{old_case}" in the corpus, and "{case}" here.')
        differing = {name: value for name, value in given.items() if value != old[name]}
        if not differing and not case:
            return None
        for name, value in differing.items():
            if old[name] is not None:
                self.conflicts.add(rows[0], self._difference(name, old[name], value))
        new = {**old, **differing}
        if "duration" in differing:
            if note := duration_note(new["duration"], stored.seconds):
                self._notes.append(f"{self._sheet.where(rows[0])}: {note}")
            new["notes"] = f"{_DURATION_NOTE.sub('', old['notes'] or '')} {note or ''}".strip() or None
        call = self._calls[rows[0]]._replace(**{name: new[name] for name in _OF_PARTIES})
        a, b = call.parties(stored.a_is_target)
        return Correction(stored, new, {"a": a._asdict(), "b": b._asdict()}, case)

    def _given(self, rows: list[int]) -> dict[str, Any]:
        given: dict[str, Any] = {}
        for index in rows:
            call = self._calls[index]
            for name, value in (*call.stored().items(), ("case", call.case)):
                if value is None or (earlier := given.setdefault(name, value)) == value:
                    continue
                if name == "duration":
                    given[name] = max(earlier, value)
                elif name != "case" or name_key(earlier) != name_key(value):
                    self._sheet.fault(index, f"{name} differs from that in another row of the same call.")
        return {name: None for name, among in self._withheld.items() if not among.isdisjoint(rows)} | given

    def _difference(self, name: str, old: Any, new: Any) -> str:
        if new is None:
            return f"{name} is known in the corpus, and withheld here."
        if name == "start":
            old, new = (
                f"{datetime.fromtimestamp(time, self._zone):%Y-%m-%d %H:%M:%S}" for time in (old, new)
            )
        elif name == "duration":
            old, new = f"{old:g} s", f"{new:g} s"
        elif name != "direction":  # only its pseudonym is known
            return f"{name} is another in the corpus."
        return f"{name} is {old} in the corpus, and {new} here."
