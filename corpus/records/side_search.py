"""Sides as lines of a list: a speaker's, a number's, or whichever match a filter."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from sqlalchemy import ColumnElement, Connection, Select, false, func

from corpus.fields.conditions import Condition, parse_condition
from corpus.records.calls import load_case_names
from corpus.records.deliveries import list_files
from corpus.records.holding import held_sides, is_among, not_restricted
from corpus.records.query import select_sides
from corpus.records.speakers import load_speaker_names
from corpus.store.corpus import Corpus
from corpus.store.tables import recordings, sides
from corpus.text import name_key

PAGE = 100

_COLUMNS = (
    "side",
    "channel",
    "state",
    "start",
    "seconds",
    "case",
    "speaker",
    "language",
    "annotator",
    "number",
)
_MATCHES = 5000


@dataclass(frozen=True)
class SideRow:
    side: str
    channel: str
    state: str
    start: datetime | None
    seconds: float
    case: int | None
    speaker: str | None
    language: str | None
    annotator: str | None
    number: str | None
    name: str


def to_local_time(corpus: Corpus, start: int | None) -> datetime | None:
    return None if start is None else datetime.fromtimestamp(start, ZoneInfo(corpus.settings.timezone))


def list_sides_of(corpus: Corpus, connection: Connection, column: str, value: str) -> list[SideRow]:
    """The sides of one `speaker` or `number` that may be opened, in order of time."""
    query = select_sides(corpus, columns=_COLUMNS).where(sides.c[column] == value, not_restricted())
    return _lines(corpus, connection, query.order_by(recordings.c.start, sides.c.id))


class SideSearch:
    """Every side that may be opened. Names are encrypted, so it reads them once and searches in memory."""

    def __init__(self, corpus: Corpus, conditions: Sequence[Condition] = ()) -> None:
        self._corpus, self._conditions = corpus, conditions
        with corpus.read() as connection:
            self.cases = load_case_names(corpus, connection)
        self._named: list[tuple[Any, list[tuple[str, object]]]] | None = None

    def find(self, text: str, page: int = 0) -> tuple[list[SideRow], int]:
        """One page and the total. Each word is a condition, a state, `held`, or part of a name or an id."""
        corpus, words = self._corpus, text.split()
        plain = [word for word in words if not set(word) & set("=<>")]
        typed = [parse_condition(word, corpus.fields) for word in words if word not in plain]
        conditions = [*self._conditions, *typed]
        with corpus.read() as connection:
            where = [not_restricted(), *(self._matching(connection, name_key(word)) for word in plain)]
            matching = select_sides(corpus, conditions, ("side", "start")).where(*where)
            order = recordings.c.start, sides.c.recording, sides.c.channel
            ids = connection.scalars(matching.order_by(*order).limit(PAGE).offset(page * PAGE)).all()
            query = select_sides(corpus, columns=_COLUMNS).where(sides.c.id.in_(ids)).order_by(*order)
            counted = matching if plain else select_sides(corpus, conditions).where(*where)
            total = (
                connection.scalar(counted.with_only_columns(func.count()))
                if page or len(ids) == PAGE
                else len(ids)
            )
            return _lines(corpus, connection, query), total or 0

    def _matching(self, connection: Connection, word: str) -> ColumnElement[bool]:
        corpus = self._corpus
        if word == "returned":
            return sides.c.returned == True  # noqa: E712
        if word == "held":
            return is_among(held_sides(connection))
        if word in corpus.fields.columns["state"].values:
            return sides.c.state == word
        if self._named is None:
            self._named = [
                (recordings.c.case, [(name_key(name), id) for id, name in self.cases.items()]),
                (
                    sides.c.speaker,
                    [(name_key(n.text), n.speaker) for n in load_speaker_names(corpus, connection)],
                ),
                (
                    sides.c.recording,
                    [(name_key(f.name), f.recording) for f in list_files(corpus, connection)],
                ),
            ]
        matching: ColumnElement[bool] = false()
        for column in (sides.c.id, sides.c.recording, sides.c.speaker):
            matching |= column.startswith(word, autoescape=True)
        for column, named in self._named:
            matching |= column.in_([id for name, id in named if word in name][:_MATCHES])
        return matching


def _lines(corpus: Corpus, connection: Connection, query: Select[Any]) -> list[SideRow]:
    rows = connection.execute(query).all()
    named = load_speaker_names(corpus, connection, speakers={row.speaker for row in rows if row.speaker})
    names = {name.speaker: name.text for name in reversed(named)}
    return [
        SideRow(
            **{**row._asdict(), "start": to_local_time(corpus, row.start)},
            name=names.get(row.speaker, row.speaker or ""),
        )
        for row in rows
    ]
