"""Dates and clock times. Whether the day or the month comes first is decided for a whole column."""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from typing import NamedTuple

from corpus.errors import BadInput
from corpus.formats.options import DateOrder

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_OFFSETS = {
    "z": 0,
    "utc": 0,
    "gmt": 0,
    "wet": 0,
    "west": 1,
    "bst": 1,
    "cet": 1,
    "cest": 2,
    "eet": 2,
    "eest": 3,
}
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
    r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?([-/., ]{1,2})(\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ]{1,2}(\d{4}|\d\d?)"
    r"(?:(?:t|_|,? (?:at |- )?)(.+))?",
    re.ASCII,
)
_COMPACT = re.compile(r"(\d{4})(\d\d)(\d\d)(?:[t_ -]?(\d\d):?(\d\d):?(\d\d)?(.*))?", re.ASCII)
_CLOCK = re.compile(
    r"(\d\d?)[:.h](\d\d)(?:[:.](\d\d)(?:[.,](\d+))?)? ?(?:([ap])\.?m\.?)? ?"
    r"(?:([a-z]{1,4})|(?:utc|gmt)?([+-])(\d\d?):?(\d\d)?)?",
    re.ASCII,
)
_SERIAL = re.compile(r"[2-7]\d{4}([.,]\d+)?", re.ASCII)
_UNIX = re.compile(r"(1\d{9})(?:\d{3}|[.,]\d+)?", re.ASCII)
_SPREADSHEET_DAY_0 = datetime.combine(date(1899, 12, 30), time())
_ORDERS: dict[DateOrder, tuple[int, int, int]] = {"dmy": (2, 1, 0), "mdy": (2, 0, 1), "ymd": (0, 1, 2)}
_YEARS = range(1970, 2100)


class _Parts(NamedTuple):
    numbers: tuple[int, int, int]
    orders: tuple[DateOrder, ...]
    clock: str | None


class DateColumn:
    """Parses the cells of one column. A result is naive where the cell gave no offset."""

    def __init__(self, where: str, texts: Iterable[str], order: DateOrder | None = None) -> None:
        self._iso: dict[str, datetime] = {}
        self._parts: dict[str, _Parts] = {}
        for text in texts:
            if moment := _iso(text):
                self._iso[text] = moment
            elif parts := _split(text):
                self._parts[text] = parts
        self._order = order or self._decide(where)

    def parse(self, text: str) -> datetime:
        try:
            if moment := self._iso.get(text):
                return moment
            if parts := self._parts.get(text):
                order = self._order if len(parts.orders) > 1 else parts.orders[0]
                if day := _day(parts.numbers, order):
                    return datetime.combine(day, parse_clock(parts.clock) if parts.clock else time())
            elif _SERIAL.fullmatch(text):
                return _SPREADSHEET_DAY_0 + timedelta(seconds=round(float(text.replace(",", ".")) * 86400))
            elif unix := _UNIX.fullmatch(text):
                return datetime.fromtimestamp(int(unix[1]), UTC)
        except BadInput:
            pass
        raise BadInput(f'"{text}" is not a date and time. Write it as 2024-03-11 13:05:16.')

    def _decide(self, where: str) -> DateOrder:
        open_cells = {parts[:2]: text for text, parts in self._parts.items() if len(parts.orders) > 1}
        readings = {
            text: days
            for (numbers, orders), text in open_cells.items()
            if (days := {order: day for order in orders if (day := _day(numbers, order))})
        }
        possible = [order for order in _ORDERS if all(order in days for days in readings.values())]
        if not possible:
            first, second = sorted({tuple(days): text for text, days in readings.items()}.items())[:2]
            raise BadInput(
                f'{where} mixes orders of day and month, as in "{first[1]}" and "{second[1]}".',
                "Correct it, or pass --dates dmy or --dates mdy to see the rows that differ.",
            )
        for text, days in readings.items():
            if len({days[order] for order in possible}) > 1:
                meanings = " or ".join(f"{days[order].day} {days[order]:%B %Y}" for order in possible)
                options = " or ".join(f"--dates {order}" for order in possible)
                raise BadInput(f'{where}: "{text}" could be {meanings}.', f"Pass {options}.")
        self._refuse_half_converted(where, [days[possible[0]] for days in readings.values()], possible[0])
        return possible[0]

    def _refuse_half_converted(self, where: str, typed: list[date], order: DateOrder) -> None:
        """A spreadsheet set to the other order converts the dates that it can, wrongly, and leaves the rest."""
        converted = self._iso.values()
        if (
            min((day.day for day in typed), default=0) > 12
            and all(moment.day <= 12 for moment in converted)
            and any(moment.day != moment.month for moment in converted)
        ):
            raise BadInput(
                f"{where} has dates up to the 12th in one form and later ones in another, so a spreadsheet "
                "may have swapped day and month.",
                f"Use the original file, or pass --dates {order} if all are right.",
            )


def parse_clock(text: str) -> time:
    """`13:05`, `1:05:16 PM`, `13:05:16+01:00`."""
    if match := _CLOCK.fullmatch(" ".join(text.casefold().split())):
        hour, minute, second, fraction, half, name, sign, hours, minutes = match.groups()
        try:
            zone = None
            if name:
                zone = timezone(timedelta(hours=_OFFSETS[name]))
            elif sign:
                zone = timezone(timedelta(hours=int(sign + hours), minutes=int(sign + (minutes or "0"))))
            of_day = int(hour) % 12 + 12 * (half == "p") if half and int(hour) <= 12 else int(hour)
            return time(of_day, int(minute), int(second or 0), int(f"{fraction or ''}000000"[:6]), zone)
        except (ValueError, KeyError):
            pass
    raise BadInput(f'"{text}" is not a time of day. Write it as 13:05:16.')


def instants(moment: datetime, zone: tzinfo) -> tuple[datetime, ...]:
    """What a time can mean, in UTC: nothing in the hour that clocks skip, two things in the hour they repeat."""
    if moment.tzinfo:
        return (moment.astimezone(UTC),)
    before, after = zone.utcoffset(moment), zone.utcoffset(moment.replace(fold=1))
    assert before is not None and after is not None
    wall = datetime.combine(moment, moment.time(), UTC)
    return (wall - before,) if before == after else (wall - before, wall - after) if before > after else ()


def _iso(text: str) -> datetime | None:
    # `fromisoformat` takes any character between date and time, and would read 13.05 as 13:00:00.05.
    if text[4:5] == "-" and (len(text) == 10 or (text[10:11] in " T" and text[13:14] == ":")):
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            return None
        return moment if moment.year in _YEARS else None
    return None


def _split(text: str) -> _Parts | None:
    typed = " ".join(text.casefold().split())
    if not (match := _DATE.fullmatch(typed)):
        if (match := _COMPACT.fullmatch(typed)) and int(match[1]) in _YEARS:
            clock = f"{match[4]}:{match[5]}:{match[6] or '00'}{match[7]}" if match[4] else None
            return _Parts((int(match[1]), int(match[2]), int(match[3])), ("ymd",), clock)
        return None
    first, mark, second, third, clock = match.groups()
    orders: tuple[DateOrder, ...] = ("dmy", "mdy")
    if first.isalpha():
        orders = ("mdy",)
    elif len(first) == 4:
        orders = ("ymd",)
    elif second.isalpha():
        orders = ("dmy",)
    elif mark == "-" and len(third) == 2:
        orders = ("dmy", "mdy", "ymd")
    return _Parts((_number(first), _number(second), int(third)), orders, clock)


def _number(part: str) -> int:
    if part.isdigit():
        return int(part)
    return next((number for number, month in enumerate(_MONTHS, 1) if month.startswith(part)), 0)


def _day(numbers: tuple[int, int, int], order: DateOrder) -> date | None:
    at_year, at_month, at_day = _ORDERS[order]
    year = numbers[at_year]
    if year < 100:
        year += 2000 if year < 70 else 1900
    try:
        return date(year, numbers[at_month], numbers[at_day]) if year in _YEARS else None
    except ValueError:
        return None
