"""Works out when each call of a calls sheet began and how long it took, also where the clocks change."""

import math
from collections.abc import Iterable
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpus.errors import BadInput
from corpus.formats.dates import DateColumn, DateOrder, find_instants, parse_clock
from corpus.formats.table_parsers import as_numpy
from corpus.formats.tables import Sheet
from corpus.records.calls import DURATION_TOLERANCE

Moment = datetime | time | None
"""What a cell says: a date and time, a time of day, or nothing."""

Times = NDArray[np.datetime64]

_MANY_ROWS = 20_000  # in a longer sheet, it pays to convert whole columns at once
_DAY = 86_400  # seconds
_LATEST = 4e9  # seconds since 1970: late in this century


def read_call_times(
    sheet: Sheet, zone: ZoneInfo, order: DateOrder | None
) -> tuple[list[int | None], list[float | None]]:
    """Gives the starts in seconds since 1970, and the durations: the sheet's own, or else from `end`."""
    durations = sheet.seconds("duration")
    starts: list[int | None] = [None] * len(sheet)
    rows: Iterable[tuple[int, Moment, Moment, Moment]]
    iso_columns = _read_iso_columns(sheet) if len(sheet) > _MANY_ROWS else None
    if iso_columns:
        began, ended = iso_columns
        starts, lengths, left = _convert_columns(began, ended, zone)
        durations = [
            length if given is None else given for given, length in zip(durations, lengths, strict=True)
        ]
        rows = [(index, None, began[index].item(), ended[index].item()) for index in left]
    else:
        days, begins, ends = (_parse_moments(sheet, name, order) for name in ("date", "start", "end"))
        rows = zip(range(len(sheet)), days, begins, ends, strict=True)
    for index, day, start, end in rows:
        try:
            local_start = _add_start_date(day, start)
            if local_start:
                starts[index], durations[index] = _convert_row(local_start, end, durations[index], zone)
        except BadInput as error:
            sheet.fault(index, str(error))
    return starts, durations


def _parse_moments(sheet: Sheet, name: str, order: DateOrder | None) -> list[Moment]:
    dates = DateColumn(f"{sheet.name}, column {name}", dict.fromkeys(sheet.text(name)), order)
    return sheet.parse(name, lambda text: parse_clock(text) if ":" in text[:3] else dates.parse(text))


def _add_start_date(day: Moment, start: Moment) -> datetime | None:
    if start is None:
        start = day
    if not isinstance(start, time):
        return start
    if not isinstance(day, datetime):
        raise BadInput("start has no date. Write it there, or in a column named date.")
    return datetime.combine(day, start)


def _convert_row(
    start: datetime, end: Moment, duration: float | None, zone: ZoneInfo
) -> tuple[int, float | None]:
    """Gives a call's start and duration. In the hour that the clocks repeat, its end may tell which start it was."""
    starts = find_instants(start, zone)
    if not starts:
        raise BadInput(
            f"start {start} never was in {zone}: the clocks went forward. Add its offset, as in {start}+00:00."
        )
    if end is not None and (duration is None or len(starts) > 1):
        end = _add_end_date(start, end)
        pairs = [
            (began, (ended - began).total_seconds()) for began in starts for ended in find_instants(end, zone)
        ]
        possible = [(began, length) for began, length in pairs if length >= 0]
        if not possible:
            raise BadInput(f"end {end} is not a time after start {start}.")
        if (
            duration is None
        ):  # Clocks change by an hour or so, and so the shortest is nearly always the true one.
            duration = min(length for _, length in possible)
        fitting = {began for began, length in possible if abs(length - duration) <= DURATION_TOLERANCE}
        if fitting:
            starts = tuple(fitting)
    if len(starts) > 1:
        either = " or ".join(began.astimezone(zone).isoformat(" ") for began in sorted(starts))
        raise BadInput(f"start {start} came twice in {zone}: the clocks went back. Write {either}.")
    return math.floor(starts[0].timestamp()), duration


def _add_end_date(start: datetime, end: datetime | time) -> datetime:
    """Puts a time of day on the day of the start, or on the next if the call ran past midnight."""
    if isinstance(end, datetime):
        return end
    day = start + timedelta(days=1) if start.hour - end.hour > 12 else start
    return datetime.combine(day, end, end.tzinfo or start.tzinfo)


def _read_iso_columns(sheet: Sheet) -> tuple[Times, Times] | None:
    """Gives `start` and `end` on the local clock, if every cell is a plausible ISO time without an offset."""
    if "date" in sheet or "start" not in sheet:
        return None
    columns = {"end": np.full(len(sheet), "NaT", "datetime64[s]")}
    for name in ("start", "end"):
        if name in sheet:
            try:
                seconds = as_numpy(sheet.column(name).cast(pa.timestamp("s")).cast(pa.int64()))
            except pa.ArrowInvalid:
                return None
            if seconds.min() < 0 or seconds.max() >= _LATEST:
                return None
            columns[name] = seconds.astype("datetime64[s]")
    return columns["start"], columns["end"]


def _convert_columns(
    began: Times, ended: Times, zone: ZoneInfo
) -> tuple[list[int | None], list[float | None], list[int]]:
    """Gives the starts and lengths of the calls that are far from a clock change, and the indexes of the others."""
    days, day_of_row = np.unique(began.astype("datetime64[D]"), return_inverse=True)
    steady = [_find_steady_offset(day, zone) for day in days.astype("datetime64[s]").tolist()]
    offsets = np.array(steady, "timedelta64[s]")[day_of_row]
    lengths = (ended - began) / np.timedelta64(1, "s")
    is_left = np.isnat(offsets) | (lengths < 0) | (lengths > _DAY)
    starts = (began - offsets).astype(np.int64).astype(object)
    starts[is_left] = None
    known_lengths = lengths.astype(object)
    known_lengths[is_left | np.isnan(lengths)] = None
    return starts.tolist(), known_lengths.tolist(), np.flatnonzero(is_left).tolist()


def _find_steady_offset(day: datetime, zone: ZoneInfo) -> timedelta | None:
    """Gives the zone's offset, or None if it changes between the day before and three days later."""
    offsets = {zone.utcoffset(day + timedelta(days=step)) for step in (-1, 1, 3)}
    return offsets.pop() if len(offsets) == 1 else None
