"""Searches, lists and counts sides for the annotators' screens."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

from sqlalchemy import ColumnElement, Connection, false, func, or_, select

from corpus.fields.conditions import Condition, parse_condition
from corpus.fields.declarations import Value
from corpus.records.calls import load_case_names
from corpus.records.deliveries import list_files
from corpus.records.holding import find_held_sides, is_among, not_restricted
from corpus.records.query import select_sides
from corpus.records.recording import Side
from corpus.records.speakers import load_speaker_names
from corpus.store.corpus import Corpus
from corpus.store.database import select_among
from corpus.store.tables import recordings, sides
from corpus.text import name_key

PAGE = 100

_MOST_NAME_MATCHES = 5000  # A statement takes only so many values.
_ORDER = recordings.c.start, sides.c.recording, sides.c.channel
_IDENTIFIERS = ("number", "imei", "imsi")


@dataclass(frozen=True)
class SideRow:
    """A side as a list shows it. `name` is its speaker's."""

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


_COLUMNS = [field.name for field in fields(SideRow) if field.name != "name"]


class SideSearch:
    """Searches the sides that may be opened. Names are encrypted, so it reads them once and searches in memory."""

    def __init__(self, corpus: Corpus, conditions: Sequence[Condition] = ()) -> None:
        self._corpus = corpus
        self._conditions = conditions
        with corpus.read() as connection:
            self.cases = load_case_names(corpus, connection)

    def find(self, text: str, page: int = 0) -> tuple[list[SideRow], int]:
        """Gives one page and the total. Each word is a condition, a state, `held`, or part of a name or an id."""
        corpus = self._corpus
        conditions = list(self._conditions)
        words = []
        for word in text.split():
            if set(word) & set("=<>"):
                conditions.append(parse_condition(word, corpus.fields))
            else:
                words.append(name_key(word))
        with corpus.read() as connection:
            where = [not_restricted(), *(self._match_word(connection, word) for word in words)]
            matching = select_sides(corpus, conditions, ("side", "start")).where(*where)
            # The page is chosen first, so that the other tables are joined to its sides only.
            ids = connection.scalars(matching.order_by(*_ORDER).limit(PAGE).offset(page * PAGE)).all()
            rows = _read_rows(corpus, connection, sides.c.id.in_(ids), _ORDER)
            if page == 0 and len(ids) < PAGE:
                return rows, len(ids)
            if not words:  # Only they need the recordings, which are slow to join.
                matching = select_sides(corpus, conditions).where(*where)
            return rows, connection.scalar(matching.with_only_columns(func.count())) or 0

    def _match_word(self, connection: Connection, word: str) -> ColumnElement[bool]:
        if word == "returned":
            return sides.c.returned
        if word == "held":
            return is_among(find_held_sides(connection))
        if word in self._corpus.fields.columns["state"].values:
            return sides.c.state == word
        ids = sides.c.id, sides.c.recording, sides.c.speaker
        matches = [column.startswith(word, autoescape=True) for column in ids]
        for column, names in self._names.items():
            named = [id for name, id in names if word in name]
            matches.append(column.in_(named[:_MOST_NAME_MATCHES]))
        return or_(*matches)

    @cached_property
    def _names(self) -> dict[ColumnElement[Any], list[tuple[str, object]]]:
        """The names of cases, speakers and files, each with its id, by the column that holds such ids."""
        with self._corpus.read() as connection:
            speakers = load_speaker_names(self._corpus, connection)
            files = list(list_files(self._corpus, connection))
        return {
            recordings.c.case: [(name_key(name), id) for id, name in self.cases.items()],
            sides.c.speaker: [(name_key(name.text), name.speaker) for name in speakers],
            sides.c.recording: [(name_key(file.name), file.recording) for file in files],
        }


def list_sides_of(corpus: Corpus, connection: Connection, column: str, value: str) -> list[SideRow]:
    """Lists the sides of one `speaker` or `number` that may be opened, in order of time."""
    where = (sides.c[column] == value) & not_restricted()
    return _read_rows(corpus, connection, where, (recordings.c.start, sides.c.id))


def to_local_time(corpus: Corpus, start: int | None) -> datetime | None:
    return None if start is None else datetime.fromtimestamp(start, ZoneInfo(corpus.settings.timezone))


def is_done() -> ColumnElement[bool]:
    """A condition on sides: the first pass has finished them."""
    return sides.c.state.in_(("annotated", "verified"))


def read_side_revision(connection: Connection, side: str) -> int | None:
    revision: int | None = connection.scalar(select(sides.c.revision).where(sides.c.id == side))
    return revision


def read_latest_labels(
    corpus: Corpus, connection: Connection, speaker: str, names: Iterable[str]
) -> dict[str, Value]:
    """Reads those of the named labels that the speaker's latest finished side has."""
    labels = corpus.labels.side
    columns = [labels.c[name] for name in names if name in labels.c]
    query = select(*columns).join_from(labels, sides, labels.c.id == sides.c.id).join(recordings)
    query = query.where(sides.c.speaker == speaker, is_done()).order_by(
        recordings.c.start.desc().nulls_last()
    )
    latest = connection.execute(query.limit(1)).mappings().first()
    return {name: value for name, value in latest.items() if value} if latest else {}


def count_shared_identifiers(connection: Connection, side: Side) -> dict[str, Counter[str]]:
    """Counts, for each speaker, their other sides that have this side's "number", "imei" or "imsi"."""
    known = {name: side.call[name] for name in _IDENTIFIERS if side.call[name]}
    # A SIM turns up with its number or handset, and is not worth an index of its own.
    searched = [sides.c[name] == value for name, value in known.items() if name != "imsi"]
    columns = sides.c["speaker", *_IDENTIFIERS]
    query = select(*columns, func.count().label("sides")).where(or_(false(), *searched)).group_by(*columns)
    query = query.where(sides.c.id != side.id, sides.c.speaker.is_not(None), sides.c.state != "discarded")
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for row in connection.execute(query).mappings():
        for name, value in known.items():
            if row[name] == value:
                counts[row["speaker"]][name] += row["sides"]
    return dict(counts)


def count_states(connection: Connection, restricted_too: bool) -> Counter[str]:
    query = select(sides.c.state, func.count()).group_by(sides.c.state)
    if not restricted_too:
        query = query.where(not_restricted())
    return Counter(dict(connection.execute(query).all()))


def count_done_by_speaker(connection: Connection, speakers: Iterable[str] | None = None) -> dict[str, int]:
    """Counts the finished sides of these speakers, or else of all who are not restricted."""
    query = select(sides.c.speaker, func.count()).where(is_done()).group_by(sides.c.speaker)
    if speakers is None:
        return dict(connection.execute(query.where(not_restricted())).all())
    return {row[0]: row[1] for row in select_among(connection, query, sides.c.speaker, speakers)}


def count_done_by_language(corpus: Corpus, connection: Connection) -> Counter[tuple[str, str | None]]:
    """Counts the finished sides that are not restricted, by language and, where that is a field, proficiency."""
    names = [name for name in ("language", "proficiency") if name in corpus.fields.columns]
    query = select_sides(corpus, columns=names).where(is_done(), not_restricted())
    query = query.group_by(*query.selected_columns).add_columns(func.count().label("sides"))
    rows = connection.execute(query).mappings()
    return Counter({(row["language"], row.get("proficiency")): row["sides"] for row in rows})


def _read_rows(
    corpus: Corpus, connection: Connection, where: ColumnElement[bool], order: Iterable[ColumnElement[Any]]
) -> list[SideRow]:
    rows = connection.execute(select_sides(corpus, columns=_COLUMNS).where(where).order_by(*order)).all()
    known = load_speaker_names(corpus, connection, speakers={row.speaker for row in rows if row.speaker})
    names = {name.speaker: name.text for name in reversed(known)}  # So that no alias hides a name.
    found = []
    for row in rows:
        values = row._asdict()
        values["start"] = to_local_time(corpus, row.start)
        found.append(SideRow(**values, name=names.get(row.speaker, row.speaker or "")))
    return found
