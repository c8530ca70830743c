"""Reads the calls sheet, which has a provider's row for each file, and matches its rows with files."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from corpus.errors import BadInput, count
from corpus.formats.cells import CALL_COLUMNS, NOTHING, parse_channel
from corpus.formats.headers import header_key
from corpus.formats.tables import AS_SAVED, Sheet, SheetOptions, read_sheet
from corpus.intake.call_times import read_call_times
from corpus.intake.identifiers import Identifier, normalise
from corpus.intake.matching import FileIndex
from corpus.records.calls import CallDetails, Direction
from corpus.text import name_key

_IDENTIFIERS: dict[str, Identifier] = {
    "calling_number": "number",
    "called_number": "number",
    "imei": "imei",
    "imsi": "imsi",
}
_DIRECTIONS: dict[str, Direction | None] = {
    **dict.fromkeys(("out", "o", "outgoing", "outbound", "mo", "moc", "originating"), "out"),
    **dict.fromkeys(("in", "i", "incoming", "inbound", "mt", "mtc", "terminating"), "in"),
    "unknown": None,
}


class Call(NamedTuple):
    """One row of the sheet. Files with the same `case` and `call` are the channels of one recording."""

    case: str | None
    details: CallDetails
    call: str | None
    channel: int | None

    @property
    def key(self) -> tuple[str, str] | None:
        """What the rows of one recording have in common."""
        return ((self.case or "").casefold(), self.call) if self.call else None


@dataclass(frozen=True)
class Matched:
    """The files that can go in. A file whose row is bad, or could mean another file, waits for a better sheet."""

    calls: dict[Path, Call]
    without_row: list[Path]
    problems: list[str]
    notes: list[str]  # on rows without a file


@dataclass
class CallsSheet:
    """A sheet's rows as calls, with pseudonyms for identifiers. Bad rows are among the faults of `sheet`."""

    sheet: Sheet
    calls: list[Call]
    notes: list[str]
    joined: list[list[int]] = field(default_factory=list)  # the rows of each call that came as several files

    def match(self, paths: Sequence[Path]) -> Matched:
        """Gives each file of a delivery its row. No file of a call goes in without the others."""
        rows, without_file = self.find_rows(
            FileIndex([str(path.absolute()) for path in paths], one_delivery=True)
        )
        unusable = without_file | self.sheet.faulty
        for group in self.joined:
            blocked = [index for index in group if index in unusable]
            if blocked:
                for index in set(group).difference(blocked):
                    self.sheet.fault(index, f"waits for row {self.sheet.rows[blocked[0]]}, of the same call.")
        faulty = self.sheet.faulty
        names = self.sheet.text("file")
        return Matched(
            calls={paths[file]: self.calls[rows[file][0]] for file in rows if faulty.isdisjoint(rows[file])},
            without_row=[path for file, path in enumerate(paths) if file not in rows],
            problems=self.sheet.problems(),
            notes=[f'{self.sheet.where(index)}: no file "{names[index]}".' for index in sorted(without_file)],
        )

    def find_rows(self, files: FileIndex) -> tuple[dict[int, list[int]], set[int]]:
        """Gives the rows that could mean each file, and the rows that mean none. An unclear row is a fault."""
        names = self.sheet.text("file")
        found = files.find(filter(None, names))
        rows: defaultdict[int, list[int]] = defaultdict(list)
        without_file = set()
        held_back = set()
        for index, name in enumerate(names):
            if not name:
                continue
            positions = found[name]
            if not positions:
                without_file.add(index)
            elif len(positions) == 1:
                rows[positions[0]].append(index)
                first = rows[positions[0]][0]
                if self.calls[first] != self.calls[index]:
                    self.sheet.fault(
                        index, f'file "{name}" is also in row {self.sheet.rows[first]}, with other values.'
                    )
            else:
                self.sheet.fault(index, files.describe_ambiguity(name, positions))
                # Thousands of rows may share one list of thousands of namesakes. One row holds them all back.
                if id(positions) not in held_back:
                    held_back.add(id(positions))
                    for position in positions:
                        rows[position].append(index)
        return rows, without_file

    def merge_rows(self, indexes: Sequence[int]) -> tuple[str | None, CallDetails]:
        """Gives all that the rows of one call say of it, with the longest duration. Disagreement is a fault."""
        first = self.calls[indexes[0]]
        if len(indexes) == 1:
            return first.case, first.details
        merged: dict[str, Any] = {}
        for index in indexes:
            call = self.calls[index]
            for name, value in (*call.details._asdict().items(), ("case", call.case)):
                if value is None:
                    continue
                earlier = merged.setdefault(name, value)
                is_same = name_key(earlier) == name_key(value) if name == "case" else earlier == value
                if name == "duration":
                    merged[name] = max(earlier, value)
                elif not is_same:
                    self.sheet.fault(index, f"{name} differs from that in another row of the same call.")
        return merged.pop("case", None), CallDetails(**merged)

    def find_withheld(self) -> dict[str, set[int]]:
        """Gives, for each identifier, the rows which say that there is none. An empty cell does not say so."""
        faulty = self.sheet.faulty
        withheld = {}
        for name in _IDENTIFIERS:
            filled = (
                index for index, text in enumerate(self.sheet.text(name)) if text and text not in NOTHING
            )
            withheld[name] = {
                index for index in filled if getattr(self.calls[index].details, name) is None
            } - faulty
        return withheld

    def join_channels(self) -> None:
        """Finds the calls that came as several files, and gives each of their rows what any of them says."""
        groups = defaultdict(list)
        for index, call in enumerate(self.calls):
            if call.key:
                groups[call.key].append(index)
        # Left apart, each file would keep the echo of a name that is zeroed in the other.
        in_cases = {name for case, name in groups if case}
        for (_, name), group in groups.items():
            if name in in_cases and ("", name) in groups:
                for index in group:
                    self.sheet.fault(index, "case is given in only some rows of this call. Write it in all.")
        self.joined = [group for group in groups.values() if len(group) > 1]
        self._check_channels()
        for group in self.joined:
            case, details = self.merge_rows(group)
            for index in group:
                own = self.calls[index]
                self.calls[index] = own._replace(
                    case=case, details=details._replace(duration=own.details.duration)
                )

    def _check_channels(self) -> None:
        files, channels = self.sheet.text("file"), self.sheet.text("channel")
        for group in self.joined:
            first_rows: dict[int | None, int] = {}
            for index in group:
                if not channels[index]:
                    self.sheet.fault(index, "channel is empty, though the call has several files.")
                    continue
                first = first_rows.setdefault(self.calls[index].channel, index)
                if files[first] != files[index]:
                    row = self.sheet.rows[first]
                    self.sheet.fault(
                        index, f"channel {channels[index]} of this call is already in row {row}."
                    )


def read_calls(
    path: Path,
    region: str,
    zone: str,
    pseudonym: Callable[[Identifier, str], str],
    options: SheetOptions = AS_SAVED,
) -> CallsSheet:
    """Reads a calls sheet, and pseudonymises its identifiers. Only a sheet that cannot be used at all is refused."""
    sheet = read_sheet(path, CALL_COLUMNS, ["file"], options, by_name=True)
    if sheet.unknown:
        sheet.require_any(CALL_COLUMNS.keys() - {"file", "channel"})
    sheet.require("file")

    def pseudonymise(kind: Identifier, text: str) -> str | None:
        identifier = normalise(kind, text, region)
        return pseudonym(kind, identifier) if identifier else None

    starts, durations = read_call_times(sheet, ZoneInfo(zone), options.dates)
    directions = sheet.parse("direction", _parse_direction)
    pseudonyms = [sheet.parse(column, partial(pseudonymise, kind)) for column, kind in _IDENTIFIERS.items()]
    details = map(CallDetails._make, zip(starts, durations, directions, *pseudonyms, strict=True))
    names: list[str | None] = [None] * len(sheet)
    channels: list[int | None] = [None] * len(sheet)
    notes = sheet.notes
    can_join = "call" in sheet and "channel" in sheet
    if can_join:
        names = [name.casefold() if name else None for name in sheet.words("call")]
        channels = sheet.parse("channel", parse_channel)
    elif "call" in sheet or "channel" in sheet:
        notes.append(
            f"{sheet.name}: files are joined only by both a call and a channel column; one is missing."
        )
    rows = zip(sheet.words("case"), details, names, channels, strict=True)
    result = CallsSheet(sheet, list(map(Call._make, rows)), notes)
    if can_join:
        result.join_channels()
    undirected = [call.details for call in result.calls if call.details.direction is None]
    with_handset = sum(1 for details in undirected if details.imei or details.imsi)
    if with_handset:
        notes.append(
            f"{sheet.name}: {count(with_handset, 'row')} with an IMEI or IMSI but no direction. "
            "It takes a direction to tell which number is the target's."
        )
    return result


def _parse_direction(text: str) -> Direction | None:
    key = header_key(text)
    if key and key not in _DIRECTIONS:
        raise BadInput(f'"{text}" is neither in nor out.')
    return _DIRECTIONS.get(key)
