"""Numbers, times, truth values and channels, as people type them."""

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


_PLAIN = re.compile(r"[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|inf|infinity|nan)", re.ASCII | re.IGNORECASE)
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)
_GROUPED = re.compile(
    r"([+-]?[1-9]\d{0,2}([., '’\u00a0\u202f])\d{3}(?:\2\d{3})*)(?:(?!\2)([.,])(\d+))?", re.ASCII
)
_CLOCK = re.compile(r"(?:(\d{1,4}):(?=[0-5]?\d:))?(\d{1,6}):([0-5]?\d(?:[.,]\d{1,20})?)", re.ASCII)
_UNIT = re.compile(r"(?<=\d)\s*(s|secs?|seconds?)$", re.IGNORECASE)

_TRUTH = {
    **dict.fromkeys(("yes", "y", "true", "t", "1", "1.0", "1,0", "target", "tgt", "same", "ss"), True),
    **dict.fromkeys(("no", "n", "false", "f", "0", "0.0", "0,0", "nontarget", "non-target", "imp"), False),
    **dict.fromkeys(("different", "ds"), False),
}
_CHANNELS = {
    **{letter: index for index, letter in enumerate(ascii_lowercase)},
    **{f"{index + 1}{zero}": index for index in range(26) for zero in ("", ".0", ",0")},
    "left": 0,
    "right": 1,
    "l": 0,
    "r": 1,
}


def is_number(text: str) -> bool:
    return _PLAIN.fullmatch(text.replace("−", "-")) is not None


@dataclass(frozen=True)
class Notation:
    """How one column writes numbers. It decides what 1,234 and 1.234 are."""

    decimal: frozenset[str] = frozenset(".")
    grouping: frozenset[str] = frozenset()

    @classmethod
    def of(cls, texts: Iterable[str], separator: str = "") -> "Notation":
        decimal: set[str] = set()
        grouping: set[str] = set()
        unsure: set[str] = set()
        whole = False
        for text in texts:
            marks = {mark for mark in ".," if mark in text}
            if not marks:
                whole |= text.isdigit()
            elif _EITHER.fullmatch(text):
                unsure |= marks
            elif grouped := _GROUPED.fullmatch(text):
                grouping.add(grouped[2])
                decimal.update(grouped[3] or "")
            else:
                decimal |= marks
        if not decimal:
            # Spreadsheets separate with semicolons where the comma is the decimal mark.
            commas = "," in unsure and (separator == ";" or not (whole or "." in unsure))
            decimal = {"," if commas else "."} - grouping
        return cls(frozenset(decimal), frozenset(grouping))

    def number(self, text: str) -> float:
        typed = text.replace("−", "-")
        if _EITHER.fullmatch(typed):
            mark = typed[-4]
            if (mark in self.decimal) == (mark in self.grouping):
                raise BadInput(
                    f'"{text}" could have a decimal mark or a thousands separator. '
                    "Write the column with decimal points and no separators."
                )
            return float(typed.replace(mark, "." if mark in self.decimal else ""))
        if _PLAIN.fullmatch(typed):
            return float(typed.replace(",", "."))
        if grouped := _GROUPED.fullmatch(typed):
            return float(f"{grouped[1].replace(grouped[2], '')}.{grouped[4] or 0}")
        raise BadInput(f'"{text}" is not a number.')

    def seconds(self, text: str) -> float:
        """Seconds, `mm:ss.fff` or `h:mm:ss.fff`."""
        if clock := _CLOCK.fullmatch(text):
            return float(int(clock[1] or 0) * 3600 + int(clock[2]) * 60 + Decimal(clock[3].replace(",", ".")))
        typed = _UNIT.sub("", text)
        if not (is_number(typed) or _GROUPED.fullmatch(typed)):
            raise BadInput(f'"{text}" is not a time. Write seconds (83.5) or minutes and seconds (1:23.5).')
        if not 0 <= (seconds := self.number(typed)) < 1e9:
            raise BadInput(f'"{text}" is not a time in a recording.')
        return seconds


def as_words(text: str) -> str:
    """With single spaces, and a whole number without the `.0` that pandas gives it."""
    if text.endswith(".0") and text[:-2].isdigit() and not isinstance(text, Verbatim):
        return text[:-2]
    return " ".join(text.split())


def is_nothing(text: str) -> bool:
    """Whether a cell says that it has no value, as "NA" does."""
    return text in NOTHING and not isinstance(text, Verbatim)


def parse_boolean(text: str) -> bool:
    if (truth := _TRUTH.get(text.casefold())) is None:
        raise BadInput(f'"{text}" is neither yes nor no. Write yes/no, true/false or 1/0.')
    return truth


def parse_channel(text: str) -> int:
    """0 for `a`, `1` or `left`."""
    typed = text.strip().casefold().removeprefix("channel").removeprefix("ch").strip()
    if (channel := _CHANNELS.get(typed)) is None:
        raise BadInput(f'"{text}" is not a channel. Write a/b, 1/2 or left/right; the first is a or 1.')
    return channel
