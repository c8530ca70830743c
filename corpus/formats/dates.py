"""Parses dates and times of day. Whether the day or the month comes first is decided for a whole column."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from typing import Literal, NamedTuple

from corpus.errors import BadInput

DateOrder = Literal["dmy", "mdy", "ymd"]

_ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")
_YEARS = range(1970, 2100)
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_HOURS_AHEAD = {
    **dict.fromkeys(("z", "utc", "gmt", "wet"), 0),
    **dict.fromkeys(("west", "bst", "cet"), 1),
    **dict.fromkeys(("cest", "eet"), 2),
    "eest": 3,
}
_SPREADSHEET_DAY_0 = datetime.combine(date(1899, 12, 30), time())

_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
    r"(?P<first>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?P<separator>[-/., ]{1,2})"
    r"(?P<second>\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ]{1,2}(?P<third>\d{4}|\d\d?)"
    r"(?:(?:t|_|,? (?:at |- )?)(?P<clock>.+))?",
    re.ASCII,
)
_COMPACT = re.compile(
    r"(\d{4})(\d\d)(\d\d)(?:[t_ -]?(\d\d):?(\d\d):?(\d\d)?(.*))?", re.ASCII
)  # 20240311_1305
_CLOCK = re.compile(
    r"(?P<hour>\d\d?)[:.h](?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r" ?(?:(?P<half>[ap])\.?m\.?)? ?"
    r"(?:(?P<zone>[a-z]{1,4})|(?:utc|gmt)?(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?",
    re.ASCII,
)
_DAY_NUMBER = re.compile(r"[2-7]\d{4}([.,]\d+)?", re.ASCII)  # as a spreadsheet counts
_UNIX = re.compile(r"(1\d{9})(?:\d{3}|[.,]\d+)?", re.ASCII)  # seconds or milliseconds


class _WrittenDate(NamedTuple):
    """A date's three numbers as they were written, and the orders that its form allows."""

    numbers: tuple[int, int, int]
    orders: tuple[DateOrder, ...]
    clock: str | None

    def read_day(self, order: DateOrder) -> date | None:
        """Gives the day that the numbers mean in this order, if there is one."""
        year = self.numbers[order.index("y")]
        if year < 100:
            year += 1900 if year + 1900 in _YEARS else 2000
        if year in _YEARS:
            with suppress(ValueError):
                return date(year, self.numbers[order.index("m")], self.numbers[order.index("d")])
        return None


class DateColumn:
    """Parses the cells of one column. A result is naive where the cell gave no offset."""

    def __init__(self, where: str, texts: Iterable[str], order: DateOrder | None = None) -> None:
        self._iso: dict[str, datetime] = {}
        self._written: dict[str, _WrittenDate] = {}
        for text in texts:
            if moment := _parse_iso(text):
                self._iso[text] = moment
            elif written := _split_date(text):
                self._written[text] = written
        self._order = order or self._decide_order(where)

    def parse(self, text: str) -> datetime:
        if text in self._iso:
            return self._iso[text]
        if text in self._written:
            written = self._written[text]
            day = written.read_day(self._order if len(written.orders) > 1 else written.orders[0])
            if day:
                with suppress(BadInput):
                    return datetime.combine(day, parse_clock(written.clock) if written.clock else time())
        elif _DAY_NUMBER.fullmatch(text):
            return _SPREADSHEET_DAY_0 + timedelta(seconds=round(float(text.replace(",", ".")) * 86400))
        elif unix := _UNIX.fullmatch(text):
            return datetime.fromtimestamp(int(unix[1]), UTC)
        raise BadInput(f'"{text}" is not a date and time. Write it as 2024-03-11 13:05:16.')

    def _decide_order(self, where: str) -> DateOrder:
        """Finds the order that fits every cell, and refuses a column where that leaves a day open."""
        readings = self._list_readings()
        possible = [order for order in _ORDERS if all(order in days for days in readings.values())]
        if not possible:
            examples = {tuple(days): text for text, days in readings.items()}
            first, second = (examples[orders] for orders in sorted(examples)[:2])
            raise BadInput(
                f'{where} mixes orders of day and month, as in "{first}" and "{second}".',
                "Correct it, or pass --dates dmy or --dates mdy to see the rows that differ.",
            )
        for text, days in readings.items():
            if len({days[order] for order in possible}) > 1:
                meanings = " or ".join(f"{days[order].day} {days[order]:%B %Y}" for order in possible)
                options = " or ".join(f"--dates {order}" for order in possible)
                raise BadInput(f'{where}: "{text}" could be {meanings}.', f"Pass {options}.")
        order = possible[0]
        if self._is_half_converted([days[order] for days in readings.values()]):
            raise BadInput(
                f"{where} has dates up to the 12th in one form and later ones in another, so a spreadsheet "
                "may have swapped day and month.",
                f"Use the original file, or pass --dates {order} if all are right.",
            )
        return order

    def _list_readings(self) -> dict[str, dict[DateOrder, date]]:
        """Gives one cell for each date whose form allows several orders, with the day that each order gives."""
        examples = {(written.numbers, written.orders): text for text, written in self._written.items()}
        readings = {}
        for (_, orders), text in examples.items():
            days = {order: day for order in orders if (day := self._written[text].read_day(order))}
            if len(orders) > 1 and days:
                readings[text] = days
        return readings

    def _is_half_converted(self, typed: list[date]) -> bool:
        """Tells whether a spreadsheet set to the other order converted the dates that it could, wrongly."""
        converted = self._iso.values()
        return (
            min((day.day for day in typed), default=0) > len(_MONTHS)
            and all(moment.day <= len(_MONTHS) for moment in converted)
            and any(moment.day != moment.month for moment in converted)
        )


def parse_clock(text: str) -> time:
    """Parses a time of day, such as `13:05`, `1:05:16 PM` or `13:05:16+01:00`."""
    clock = _CLOCK.fullmatch(" ".join(text.casefold().split()))
    if clock:
        hour = int(clock["hour"])
        if clock["half"] and hour <= 12:
            hour = hour % 12 + (12 if clock["half"] == "p" else 0)
        microsecond = int((clock["fraction"] or "").ljust(6, "0")[:6])
        with suppress(ValueError, KeyError):
            return time(
                hour, int(clock["minute"]), int(clock["second"] or 0), microsecond, _read_offset(clock)
            )
    raise BadInput(f'"{text}" is not a time of day. Write it as 13:05:16.')


def find_instants(moment: datetime, zone: tzinfo) -> tuple[datetime, ...]:
    """Gives what a time can mean, in UTC: nothing in the hour that clocks skip, two in the hour they repeat."""
    if moment.tzinfo:
        return (moment.astimezone(UTC),)
    before = zone.utcoffset(moment)
    after = zone.utcoffset(moment.replace(fold=1))
    assert before is not None and after is not None
    if before < after:
        return ()
    wall = datetime.combine(moment, moment.time(), UTC)
    return (wall - before,) if before == after else (wall - before, wall - after)


def _read_offset(clock: re.Match[str]) -> timezone | None:
    if clock["zone"]:
        return timezone(timedelta(hours=_HOURS_AHEAD[clock["zone"]]))
    if not clock["sign"]:
        return None
    offset = timedelta(hours=int(clock["hours"]), minutes=int(clock["minutes"] or 0))
    return timezone(-offset if clock["sign"] == "-" else offset)


def _parse_iso(text: str) -> datetime | None:
    # `fromisoformat` takes any character between date and time, and would read 13.05 as 13:00:00.05.
    if text[4:5] == "-" and (len(text) == 10 or (text[10:11] in " T" and text[13:14] == ":")):
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            return None
        return moment if moment.year in _YEARS else None
    return None


def _split_date(text: str) -> _WrittenDate | None:
    typed = " ".join(text.casefold().split())
    match = _DATE.fullmatch(typed)
    if not match:
        return _split_compact_date(typed)
    first, separator, second, third, clock = match.groups()
    orders: tuple[DateOrder, ...] = ("dmy", "mdy")
    if first.isalpha():
        orders = ("mdy",)
    elif len(first) == 4:
        orders = ("ymd",)
    elif second.isalpha():
        orders = ("dmy",)
    elif separator == "-" and len(third) == 2:
        orders = _ORDERS
    return _WrittenDate((_read_number(first), _read_number(second), int(third)), orders, clock)


def _split_compact_date(typed: str) -> _WrittenDate | None:
    match = _COMPACT.fullmatch(typed)
    if not match or int(match[1]) not in _YEARS:
        return None
    year, month, day, hour, minute, second, rest = match.groups()
    clock = f"{hour}:{minute}:{second or '00'}{rest}" if hour else None
    return _WrittenDate((int(year), int(month), int(day)), ("ymd",), clock)


def _read_number(part: str) -> int:
    """Gives the number of digits or of a month's name, and 0 for any other word."""
    if part.isdigit():
        return int(part)
    return next((number for number, month in enumerate(_MONTHS, 1) if month.startswith(part)), 0)
