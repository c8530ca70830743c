"""Parses the conditions of `--where` and of requests, and applies them in SQL and in Arrow alike."""

import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, Literal, cast
from zoneinfo import ZoneInfo

from corpus.errors import BadInput, did_you_mean
from corpus.fields.declarations import PSEUDONYMS, Field, Fields, Value
from corpus.fields.values import parse_value

if TYPE_CHECKING:
    import pyarrow as pa

Operator = Literal["=", "!=", ">=", "<=", ">", "<"]

_ORDER = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_BOUNDS: dict[str, Operator] = {"min": ">=", "max": "<=", "not": "!="}
_YES_OR_NO = {True: "yes", False: "no"}
_DIALLED = re.compile(r"[\d\W]+")
_SYNTAX = re.compile(r"\s*([\w -]+?)\s*(>=|<=|!=|==|=|>|<)\s*(.*?)\s*", re.DOTALL)


@dataclass(frozen=True)
class Condition:
    """A test of one column. Without values, `=` means "is missing" and `!=` means "is present".

    A missing label matches nothing else.
    """

    column: str
    operator: Operator
    values: tuple[Value | datetime, ...]

    def __str__(self) -> str:
        if not self.values:
            return f"{self.column} is {'missing' if self.operator == '=' else 'present'}"
        shown = (f"{value:.12g}" if isinstance(value, float) else str(value) for value in self.values)
        return f"{self.column} {self.operator} {', '.join(shown)}"

    def test(self, column: Any, missing: Any, among: Callable[[list[Any]], Any]) -> Any:
        """Builds the condition as an expression. SQLAlchemy and Arrow overload the same operators."""
        if not self.values:
            return missing if self.operator == "=" else ~missing
        if self.operator in _ORDER:
            return ~missing & _ORDER[self.operator](column, self.values[0])
        listed = among(list(self.values))
        return listed if self.operator == "=" else ~missing & ~listed

    def mask(self, table: "pa.Table") -> "pa.ChunkedArray":
        """Tells for each row whether it matches, never with a null."""
        import pyarrow.acero as acero
        import pyarrow.compute as pc

        column = pc.field(self.column)
        source = acero.Declaration("table_source", acero.TableSourceNodeOptions(table.select([self.column])))
        matches = acero.ProjectNodeOptions([self.test(column, column.is_null(), column.isin)])
        return acero.Declaration("project", matches, [source]).to_table(use_threads=False).column(0)


def parse_condition(text: str, fields: Fields) -> Condition:
    """Parses a condition as `--where` takes it."""
    match = _SYNTAX.fullmatch(text)
    if not match:
        raise BadInput(
            f'"{text}" is not a condition. Write language=tur,nld-t or "net_seconds>=30", in quotes.'
        )
    name, written_sign, values = match.groups()
    sign = cast(Operator, written_sign.replace("==", "="))
    texts = values.split(",") if values else []
    if sign in _ORDER:
        texts = [values]  # a comma is then a decimal mark
    return _make_condition(fields.column(name), sign, texts, fields.zone)


def parse_condition_table(table: Mapping[str, object], fields: Fields) -> tuple[Condition, ...]:
    """Parses a request's table, which gives each field a value, a list, `{ min, max, not }`, or "" for none."""
    conditions = []
    for name, wanted in table.items():
        field = fields.column(name)
        signed: list[tuple[Operator, object]] = [("=", wanted)]
        if isinstance(wanted, Mapping):
            signed = [(_parse_bound(name, key), value) for key, value in wanted.items()]
        for sign, value in signed:
            if value == [] or isinstance(value, Mapping) or (sign in _ORDER and isinstance(value, list)):
                raise BadInput(f"{name} needs a value, a list of values, or min, max or not with a value.")
            conditions.append(_make_condition(field, sign, _spell_values(value), fields.zone))
    return tuple(conditions)


def _parse_bound(name: str, key: str) -> Operator:
    if key.casefold() not in _BOUNDS:
        raise BadInput(f'{name} has an unknown key "{key}". {did_you_mean(key, _BOUNDS)}')
    return _BOUNDS[key.casefold()]


def _spell_values(wanted: object) -> list[str]:
    """Gives a request's value or list as it would be typed."""
    if wanted == "":
        return []
    values = wanted if isinstance(wanted, list) else [wanted]
    return [_YES_OR_NO[value] if isinstance(value, bool) else str(value) for value in values]


def _make_condition(field: Field, sign: Operator, texts: list[str], zone: str) -> Condition:
    if sign in _ORDER and (field.type not in ("integer", "number", "time") or not texts):
        raise BadInput(
            f"{field.name} cannot be compared with {sign}: that takes a numeric field and a value."
        )
    if field.name in PSEUDONYMS and any(_DIALLED.fullmatch(text) for text in texts):
        raise BadInput(
            f"{field.name} is stored as a pseudonym: give it as `corpus sides --columns all` shows it. "
            "A manager can find a person's sides with `corpus lookup`."
        )
    if field.type == "time" and texts:
        return _make_time_condition(field, sign, texts[0].strip(), zone)
    return Condition(field.name, sign, tuple(parse_value(field, text) for text in texts))


def _make_time_condition(field: Field, sign: Operator, text: str, zone: str) -> Condition:
    if sign not in _ORDER:
        raise BadInput(f"{field.name} is a time. Give a range, as in {field.name}>=2024-03-11.")
    try:
        moment = datetime.fromisoformat(text)
        if sign in ("<=", ">") and len(text) <= len("2024-03-11"):  # a bare date is its whole day
            moment += timedelta(days=1)
            sign = "<" if sign == "<=" else ">="
    except (ValueError, OverflowError):
        raise BadInput(
            f'{field.name} "{text}" is not a time. Write 2024-03-11 or 2024-03-11 13:05.'
        ) from None
    return Condition(field.name, sign, (moment.replace(tzinfo=moment.tzinfo or ZoneInfo(zone)),))
