"""Keeps users' text from being obeyed by a terminal or altered by a spreadsheet, and compares names."""

import json
import re
from contextlib import suppress
from unicodedata import normalize

# Control characters, line separators, overrides of the writing direction, and undecodable bytes of a path.
_OBEYED = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_UNDECODABLE = re.compile("[\ud800-\udfff]")

MARK = "'"
"""Begins a cell that is text, whatever it looks like."""

_FORMULA_STARTS = ("=", "+", "-", "@")  # OWASP, "CSV Injection"
_KEPT_NUMBER = re.compile(r"0|[1-9][0-9]{0,10}")  # Excel rounds a longer one
_NUMBER_OR_DATE = re.compile(
    r"(?=\D*\d)(?:[\d\s.,:/()%$€£+-]|[ap]m?\b|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*|[etz])++",
    re.IGNORECASE,
)
_OTHER_VALUE = re.compile(r"true|false|na|n/a|<na>|null|nan|none|#.*[!?]|#n/a", re.IGNORECASE)


class Verbatim(str):
    """The text of a marked cell. It is never a missing value, a number or a spreadsheet's error."""

    __slots__ = ()


def escape_controls(text: str) -> str:
    """Spells out control characters, as in `\\x1b`."""
    if text.isprintable():
        return text
    return _OBEYED.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def to_cell(text: str, free: bool = False) -> str:
    """Spells text for a CSV file, so that no spreadsheet runs it and `from_cell` gives it back.

    `free` text, such as a name, is also marked where it would be taken for a number, a date or no value.
    """
    if text != text.strip() or escape_controls(text) != text:
        quoted = json.dumps(text, ensure_ascii=False)
        return MARK + _OBEYED.sub(lambda match: f"\\u{ord(match[0]):04x}", quoted)
    if text.startswith((*_FORMULA_STARTS, MARK)) or (free and _looks_like_a_value(text)):
        return MARK + text
    return text


def from_cell(cell: str) -> str:
    """Undoes `to_cell`, also in a cell that was edited since. Any other apostrophe stays, as in 't Hart."""
    if not cell.startswith(MARK):
        return cell
    text = cell.removeprefix(MARK)
    if text.startswith((*_FORMULA_STARTS, MARK)) or _looks_like_a_value(text):
        return Verbatim(text)
    if text.startswith('"'):
        with suppress(ValueError):
            unquoted = json.loads(text)
            if not _UNDECODABLE.search(unquoted):  # nothing could store it
                return Verbatim(unquoted)
    return cell


def list_readings(text: str) -> set[str]:
    """Gives all that a listing of this text can read back as. None of them is a change that somebody made."""
    # Release 0.1.0 spelled out control characters without marking the cell, and marked no apostrophe.
    old_cell = MARK + text if text.lstrip().startswith(_FORMULA_STARTS) else text
    without_mark = to_cell(text).removeprefix(MARK)  # some spreadsheets drop it
    return {text, from_cell(escape_controls(old_cell).strip()), from_cell(without_mark)}


def name_key(name: str) -> str:
    """Gives the form in which names are compared: those of cases, and of the speakers in one case."""
    return " ".join(normalize("NFKC", name).casefold().split())


def _looks_like_a_value(text: str) -> bool:
    if _KEPT_NUMBER.fullmatch(text):
        return False
    return bool(_NUMBER_OR_DATE.fullmatch(text) or _OTHER_VALUE.fullmatch(text))
