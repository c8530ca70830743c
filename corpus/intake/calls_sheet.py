"""The calls sheet: a provider's row for each file, with its identifiers already pseudonymised."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple
from zoneinfo import ZoneInfo

from corpus.errors import BadInput, count
from corpus.formats.cells import CALL_COLUMNS, NOTHING, parse_channel
from corpus.formats.dates import DateColumn, instants, parse_clock
from corpus.formats.grid import as_numpy
from corpus.formats.headers import header_key
from corpus.formats.options import AS_SAVED, DateOrder, SheetOptions
from corpus.formats.tables import Sheet, read_sheet
from corpus.intake.discovery import FileIndex
from corpus.intake.identifiers import Identifier, normalise

if TYPE_CHECKING:
    from numpy.typing import NDArray

Moment = datetime | time | None

_DAY = 86_400
_WORTH_ARRAYS = 20_000
TOLERANCE = 2.0  # seconds by which two durations may differ


def call_times(
    sheet: Sheet, zone: str, order: DateOrder | None
) -> tuple[list[datetime | None], list[float | None]]:
    """Starts in UTC, and durations: the sheet's own, or else from `end`."""
    local, durations = ZoneInfo(zone), sheet.seconds("duration")
    starts: list[datetime | None] = [None] * len(sheet)
    cells: Iterable[tuple[int, Moment, Moment, Moment]]
    if len(sheet) > _WORTH_ARRAYS and "date" not in sheet and (walls := _iso_columns(sheet)):
        starts, lengths, cells = _at_once(*walls, local)
        durations = [
            length if given is None else given for given, length in zip(durations, lengths, strict=True)
        ]
    else:
        days, began, ended = (_moments(sheet, name, order) for name in ("date", "start", "end"))
        cells = zip(range(len(sheet)), days, began, ended, strict=True)
    for index, day, start, end in cells:
        try:
            starts[index], durations[index] = _timed(day, start, end, durations[index], local)
        except BadInput as error:
            sheet.fault(index, str(error))
    return starts, durations


def _iso_columns(sheet: Sheet) -> "tuple[NDArray[Any], NDArray[Any] | None] | None":
    """Start and end as seconds on the local clock, if every cell is an ISO time without an offset."""
    import pyarrow as pa

    def seconds(name: str) -> "NDArray[Any]":
        return as_numpy(sheet.column(name).cast(pa.timestamp("s")).cast(pa.int64()))

    try:
        starts, ends = seconds("start"), seconds("end") if "end" in sheet else None
    except pa.ArrowInvalid:
        return None
    plausible = all(one.min() >= 0 and one.max() < 4e9 for one in (starts, ends) if one is not None)
    return (starts, ends) if plausible else None


def _at_once(
    starts: "NDArray[Any]", ends: "NDArray[Any] | None", zone: ZoneInfo
) -> tuple[list[datetime | None], list[float | None], list[tuple[int, Moment, Moment, Moment]]]:
    """Starts and lengths of the calls that are far from a clock change, and the cells of the others."""
    import numpy as np

    def wall(seconds: int) -> datetime:
        return datetime.fromtimestamp(int(seconds), UTC).replace(tzinfo=None)

    days, of_rows = np.unique(starts // _DAY, return_inverse=True)
    around = [{zone.utcoffset(wall((day + step) * _DAY)) for step in (-1, 1, 3)} for day in days.tolist()]
    offsets = np.array([(min(filter(None, found), default=timedelta())).total_seconds() for found in around])
    hard = np.array([len(found) > 1 for found in around])[of_rows]
    lengths: list[float | None] = [None] * len(starts)
    if ends is not None:
        hard |= (ends < starts) | (ends > starts + _DAY)
        lengths = (ends - starts).astype(float).tolist()
    moments: list[datetime | None] = [
        datetime.fromtimestamp(at, UTC) for at in (starts - offsets[of_rows]).tolist()
    ]
    cells: list[tuple[int, Moment, Moment, Moment]] = []
    for index in np.flatnonzero(hard).tolist():
        moments[index] = lengths[index] = None
        cells.append((index, None, wall(starts[index]), None if ends is None else wall(ends[index])))
    return moments, lengths, cells


def _moments(sheet: Sheet, name: str, order: DateOrder | None) -> list[Moment]:
    column = DateColumn(f"{sheet.name}, column {name}", dict.fromkeys(sheet.text(name)), order)
    return sheet.parse(name, lambda text: parse_clock(text) if ":" in text[:3] else column.parse(text))


def _timed(
    day: Moment,
    start: Moment,
    end: Moment,
    duration: float | None,
    zone: ZoneInfo,
) -> tuple[datetime | None, float | None]:
    start = day if start is None else start
    if start is None:
        return None, duration
    if isinstance(start, time):
        if not isinstance(day, datetime):
            raise BadInput("start has no date. Write it there, or in a column named date.")
        start = datetime.combine(day, start)
    if not (starts := instants(start, zone)):
        raise BadInput(
            f"start {start} never was in {zone}: the clocks went forward. Add its offset, as in {start}+00:00."
        )
    if end is not None and (duration is None or len(starts) > 1):
        if isinstance(end, time):
            past_midnight = start.hour - end.hour > 12
            end = datetime.combine(start + timedelta(days=past_midnight), end, end.tzinfo or start.tzinfo)
        readings = [
            (began, (ended - began).total_seconds()) for began in starts for ended in instants(end, zone)
        ]
        if not (readings := [(began, length) for began, length in readings if length >= 0]):
            raise BadInput(f"end {end} is not a time after start {start}.")
        # Clocks change by an hour or so, and so the shortest reading is nearly always the true one.
        length = min(length for _, length in readings) if duration is None else duration
        starts = tuple({began for began, other in readings if abs(other - length) <= TOLERANCE}) or starts
        duration = length
    if len(starts) > 1:
        either = " or ".join(began.astimezone(zone).isoformat(" ") for began in sorted(starts))
        raise BadInput(f"start {start} came twice in {zone}: the clocks went back. Write {either}.")
    return starts[0].replace(microsecond=0) if starts[0].microsecond else starts[0], duration


Direction = Literal["in", "out"]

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


class Party(NamedTuple):
    """The pseudonyms of one side."""

    number: str | None
    other_number: str | None
    imei: str | None
    imsi: str | None


class Call(NamedTuple):
    """Files with the same `case` and `call` are the channels of one recording."""

    row: int
    case: str | None
    start: datetime | None
    duration: float | None
    direction: Direction | None
    calling_number: str | None
    called_number: str | None
    imei: str | None
    imsi: str | None
    call: str | None
    channel: int | None

    def stored(self) -> dict[str, Any]:
        """The recording's columns, but for its case."""
        columns = {name: getattr(self, name) for name in _DESCRIBED[1:]}
        return columns | {"start": self.start and int(self.start.timestamp())}

    def parties(self, a_is_target: bool = False) -> tuple[Party, Party]:
        """Channels a and b. The IMEI and IMSI are the target's, who is the caller of a call that goes out."""
        handset, nothing = (self.imei, self.imsi), (None, None)
        if a_is_target and self.direction is None:
            return Party(*nothing, *handset), Party(*nothing, *nothing)
        caller = Party(
            self.calling_number, self.called_number, *(handset if self.direction == "out" else nothing)
        )
        called = Party(
            self.called_number, self.calling_number, *(handset if self.direction == "in" else nothing)
        )
        return (called, caller) if a_is_target and self.direction == "in" else (caller, called)


_DESCRIBED = Call._fields[1:-2]


@dataclass(frozen=True)
class Matched:
    calls: dict[Path, Call]
    refused: set[Path]
    """Files whose row is bad or could mean another file. They wait for a corrected sheet."""
    problems: list[str]
    without_row: list[Path]
    without_file: list[str]


@dataclass(frozen=True)
class CallsSheet:
    sheet: Sheet
    calls: list[Call]
    joined: list[list[int]]
    """The rows of each call that came as several files."""
    notes: list[str]

    def withheld(self) -> dict[str, set[int]]:
        """For each identifier, the rows which say that there is none, as an empty cell does not."""
        faulty = self.sheet.faulty
        return {
            name: {
                index
                for index, (text, call) in enumerate(zip(self.sheet.text(name), self.calls, strict=True))
                if text and text not in NOTHING and getattr(call, name) is None and index not in faulty
            }
            for name in _IDENTIFIERS
        }

    def match(self, paths: Sequence[Path]) -> Matched:
        rows, lost = self.rows_of_files(
            FileIndex([str(path.absolute()) for path in paths], the_sheets_own=True)
        )
        unusable = lost | self.sheet.faulty
        for group in self.joined:
            if blocked := [index for index in group if index in unusable]:
                for index in set(group).difference(blocked):
                    self.sheet.fault(index, f"waits for row {self.calls[blocked[0]].row}, of the same call.")
        faulty = self.sheet.faulty
        refused = {position for position, indexes in rows.items() if not faulty.isdisjoint(indexes)}
        names = self.sheet.text("file")
        return Matched(
            calls={paths[at]: self.calls[indexes[0]] for at, indexes in rows.items() if at not in refused},
            refused={paths[position] for position in refused},
            problems=self.sheet.problems(),
            without_row=[path for position, path in enumerate(paths) if position not in rows],
            without_file=[f'{self.sheet.where(index)}: no file "{names[index]}".' for index in sorted(lost)],
        )

    def rows_of_files(self, files: FileIndex) -> tuple[dict[int, list[int]], set[int]]:
        """The rows that could mean each file, and the rows that mean none. Doubts become the sheet's faults."""
        names = self.sheet.text("file")
        found = files.find(filter(None, names))
        rows: defaultdict[int, list[int]] = defaultdict(list)
        lost, seen = set(), set()
        for index, name in enumerate(names):
            positions = found.get(name, [])
            if name and not positions:
                lost.add(index)
            elif len(positions) > 1:
                self.sheet.fault(index, files.ambiguity(name, positions))
                if id(positions) in seen:  # one bad row is enough to hold a file back
                    continue
                seen.add(id(positions))
            for position in positions:
                earlier = rows[position]
                if (
                    earlier
                    and len(positions) == 1
                    and (first := self.calls[earlier[0]])[1:] != self.calls[index][1:]
                ):
                    self.sheet.fault(index, f'file "{name}" is also in row {first.row}, with other values.')
                earlier.append(index)
        return rows, lost


def read_calls(
    path: Path,
    region: str,
    zone: str,
    pseudonym: Callable[[Identifier, str], str],
    options: SheetOptions = AS_SAVED,
) -> CallsSheet:
    """Bad rows are noted in `.sheet`. Only a sheet that cannot be used at all raises."""
    sheet = read_sheet(path, CALL_COLUMNS, ["file"], options, by_name=True)
    if sheet.unknown:
        sheet.require_any(CALL_COLUMNS.keys() - {"file", "channel"})
    sheet.require("file")

    def pseudonyms(column: str, kind: Identifier) -> list[str | None]:
        return sheet.parse(
            column, lambda text: (plain := normalise(kind, text, region)) and pseudonym(kind, plain)
        )

    starts, durations = call_times(sheet, zone, options.dates)
    joins = "call" in sheet and "channel" in sheet
    nothing = [None] * len(sheet)
    columns: list[Sequence[Any]] = [
        sheet.rows,
        sheet.words("case"),
        starts,
        durations,
        sheet.parse("direction", _direction),
        *(pseudonyms(column, kind) for column, kind in _IDENTIFIERS.items()),
        [call and call.casefold() for call in sheet.words("call")] if joins else nothing,
        sheet.parse("channel", parse_channel) if joins else nothing,
    ]
    calls = list(map(Call._make, zip(*columns, strict=True)))
    joined = _join(sheet, calls) if joins else []
    notes = sheet.notes
    if not joins and ("call" in sheet or "channel" in sheet):
        notes.append(
            f"{sheet.name}: files are joined only by both a call and a channel column; one is missing."
        )
    if undirected := sum(call.direction is None and bool(call.imei or call.imsi) for call in calls):
        notes.append(
            f"{sheet.name}: {count(undirected, 'row')} with an IMEI or IMSI but no direction. "
            "It takes a direction to tell which number is the target's."
        )
    return CallsSheet(sheet, calls, joined, notes)


def duration_note(duration: float | None, seconds: float) -> str | None:
    """What to record and report where the sheet and the audio disagree."""
    if duration is None or abs(duration - seconds) <= TOLERANCE:
        return None
    return f"The sheet says {duration:g} s, but it holds {seconds:.2f} s."


def _direction(text: str) -> Direction | None:
    if (key := header_key(text)) and key not in _DIRECTIONS:
        raise BadInput(f'"{text}" is neither in nor out.')
    return _DIRECTIONS.get(key)


def _join(sheet: Sheet, calls: list[Call]) -> list[list[int]]:
    """Gives every row of a call what any of them says."""
    groups: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    for index, call in enumerate(calls):
        if call.call:
            groups[(call.case or "").casefold(), call.call].append(index)
    # Left apart, each file would keep the echo of a name that is zeroed in the other.
    in_cases = {name for case, name in groups if case}
    for (_, name), group in groups.items():
        if name in in_cases and ("", name) in groups:
            for index in group:
                sheet.fault(index, "case is given in only some rows of this call. Write it in all.")
    joined = [group for group in groups.values() if len(group) > 1]
    files, channels = sheet.text("file"), sheet.text("channel")
    for group in joined:
        taken: dict[int | None, int] = {}
        for index in group:
            if not channels[index]:
                sheet.fault(index, "channel is empty, though the call has several files.")
            elif files[first := taken.setdefault(calls[index].channel, index)] != files[index]:
                sheet.fault(
                    index, f"channel {channels[index]} of this call is already in row {calls[first].row}."
                )
        shared: dict[str, Any] = {}
        for name in _DESCRIBED:
            for index in group:
                value = getattr(calls[index], name)
                if (
                    value is not None
                    and shared.setdefault(name, value) != value
                    and name not in ("case", "duration")
                ):
                    sheet.fault(index, f"{name} differs from that in another row of the same call.")
        shared.pop("duration", None)  # each file's own is compared with its audio
        for index in group:
            calls[index] = calls[index]._replace(**shared)
    return joined
