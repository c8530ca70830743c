"""Parses numbers, times, truth values and channels as people type them, and lists the headers that sheets use."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from string import ascii_lowercase

from corpus.errors import BadInput
from corpus.text import Verbatim

NOTHING = frozenset(("NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "NaN", "-"))
"""What programs and people write in a cell that has no value."""

_FILE = ("file name", "audio file", "audio", "path", "file path", "recording file", "wav")
_SIDE = {"file": _FILE, "channel": ("chan", "ch"), "side": ("side id",)}

CALL_COLUMNS = {
    "file": _FILE,
    "case": ("case name", "case id", "case number"),
    "calling_number": ("calling", "caller", "calling party", "calling party number", "caller number"),
    "called_number": ("called", "callee", "called party", "called party number", "dialled number"),
    "imei": ("imeisv",),
    "imsi": (),
    "date": ("start date", "call date"),
    "start": ("start time", "time", "begin", "begin time", "date time", "timestamp", "started"),
    "end": ("end time", "stop", "stop time", "ended"),
    "duration": ("duration s", "duration sec", "duration seconds"),
    "direction": ("call direction",),
    "call": ("call id",),
    "channel": (),
}
LABEL_COLUMNS = {**_SIDE, "speaker": (), "speaker_name": (), "remarks": ("remark",), "sex": ("gender",)}
SPAN_COLUMNS = {
    **_SIDE,
    "start": ("start s", "start sec", "start seconds", "start time", "begin", "begin time", "onset", "from"),
    "end": ("end s", "end sec", "end seconds", "end time", "stop", "to"),
    "duration": ("duration s", "duration sec", "duration seconds"),
    "kind": ("type",),
}


MAX_SECONDS = 1e9
"""No time in a recording comes near this."""

_PLAIN = re.compile(r"[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|inf|infinity|nan)", re.ASCII | re.IGNORECASE)
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}(?P<mark>[.,])\d{3}", re.ASCII)  # 1,234
_GROUPED = re.compile(  # 1 234 567,8
    r"(?P<whole>[+-]?[1-9]\d{0,2}(?P<group>[., '’\u00a0\u202f])\d{3}(?:(?P=group)\d{3})*)"
    r"(?:(?!(?P=group))(?P<mark>[.,])(?P<fraction>\d+))?",
    re.ASCII,
)
_CLOCK = re.compile(r"(?:(\d{1,4}):(?=[0-5]?\d:))?(\d{1,6}):([0-5]?\d(?:[.,]\d{1,20})?)", re.ASCII)
_UNIT = re.compile(r"(?<=\d)\s*(s|secs?|seconds?)$", re.IGNORECASE)

_TRUE = {"yes", "y", "true", "t", "1", "1.0", "1,0", "target", "tgt", "same", "ss"}
_FALSE = {"no", "n", "false", "f", "0", "0.0", "0,0", "nontarget", "non-target", "imp", "different", "ds"}
_CHANNELS = {
    **{letter: index for index, letter in enumerate(ascii_lowercase)},
    **{f"{index + 1}{zero}": index for index in range(26) for zero in ("", ".0", ",0")},
    **dict.fromkeys(("left", "l"), 0),
    **dict.fromkeys(("right", "r"), 1),
}


@dataclass(frozen=True)
class Notation:
    """How one column writes numbers: its decimal marks and thousands separators. It decides what 1,234 is."""

    decimal: frozenset[str]
    grouping: frozenset[str] = frozenset()

    @classmethod
    def infer(cls, texts: Iterable[str], separator: str) -> "Notation":
        """Infers it from the cells that can be read in only one way, or else from the sheet's separator."""
        decimal: set[str] = set()
        grouping: set[str] = set()
        ambiguous: set[str] = set()
        has_integers = False
        for text in texts:
            marks = {mark for mark in ".," if mark in text}
            if not marks:
                has_integers |= text.isdigit()
            elif _AMBIGUOUS.fullmatch(text):
                ambiguous |= marks
            elif grouped := _GROUPED.fullmatch(text):
                grouping.add(grouped["group"])
                decimal.update(grouped["mark"] or "")
            else:
                decimal |= marks
        if not decimal:
            # Spreadsheets separate with semicolons where the comma is the decimal mark.
            by_separator = separator == ";" and "," in ambiguous
            in_every_cell = ambiguous == {","} and not has_integers
            decimal = {"," if by_separator or in_every_cell else "."} - grouping
        return cls(frozenset(decimal), frozenset(grouping))

    def parse_number(self, text: str) -> float:
        typed = text.replace("−", "-")
        ambiguous = _AMBIGUOUS.fullmatch(typed)
        if ambiguous:
            mark = ambiguous["mark"]
            if (mark in self.decimal) == (mark in self.grouping):
                raise BadInput(
                    f'"{text}" could have a decimal mark or a thousands separator. '
                    "Write the column with decimal points and no separators."
                )
            return float(typed.replace(mark, "." if mark in self.decimal else ""))
        if _PLAIN.fullmatch(typed):
            return float(typed.replace(",", "."))
        grouped = _GROUPED.fullmatch(typed)
        if not grouped:
            raise BadInput(f'"{text}" is not a number.')
        whole = grouped["whole"].replace(grouped["group"], "")
        return float(f"{whole}.{grouped['fraction'] or 0}")

    def parse_seconds(self, text: str) -> float:
        """Parses seconds, `mm:ss.fff` or `h:mm:ss.fff`."""
        clock = _CLOCK.fullmatch(text)
        if clock:
            hours, minutes, rest = clock.groups("0")
            return float(int(hours) * 3600 + int(minutes) * 60 + Decimal(rest.replace(",", ".")))
        typed = _UNIT.sub("", text)
        if not (is_number(typed) or _GROUPED.fullmatch(typed)):
            raise BadInput(f'"{text}" is not a time. Write seconds (83.5) or minutes and seconds (1:23.5).')
        seconds = self.parse_number(typed)
        if not 0 <= seconds < MAX_SECONDS:
            raise BadInput(f'"{text}" is not a time in a recording.')
        return seconds


def is_number(text: str) -> bool:
    return _PLAIN.fullmatch(text.replace("−", "-")) is not None


def is_nothing(text: str) -> bool:
    """Tells whether a cell says that it has no value, as "NA" does."""
    return text in NOTHING and not isinstance(text, Verbatim)


def as_words(text: str) -> str:
    """Gives text with single spaces, and a whole number without the `.0` that pandas gives it."""
    if text.endswith(".0") and text[:-2].isdigit() and not isinstance(text, Verbatim):
        return text[:-2]
    return " ".join(text.split())


def parse_boolean(text: str) -> bool:
    typed = text.casefold()
    if typed not in _TRUE and typed not in _FALSE:
        raise BadInput(f'"{text}" is neither yes nor no. Write yes/no, true/false or 1/0.')
    return typed in _TRUE


def parse_channel(text: str) -> int:
    """Gives a channel's index: 0 for `a`, `1` or `left`."""
    typed = text.strip().casefold().removeprefix("channel").removeprefix("ch").strip()
    if typed not in _CHANNELS:
        raise BadInput(f'"{text}" is not a channel. Write a/b, 1/2 or left/right; the first is a or 1.')
    return _CHANNELS[typed]
