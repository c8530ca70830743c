"""Lists a corpus's sides, speakers, totals and log for people to read.

Revealing names takes the source key, and is logged.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from sqlalchemy import ColumnElement, Connection, Row, Table, func, select

from corpus.errors import BadInput, Damaged
from corpus.fields.conditions import Condition
from corpus.fields.declarations import STATES
from corpus.records.deliveries import list_files
from corpus.records.holding import find_held_sides
from corpus.records.query import get_side_column, select_sides
from corpus.records.recording import text_context
from corpus.records.speakers import find_restricted_speakers, load_speaker_labels, load_speaker_names
from corpus.store import log, tables
from corpus.store.corpus import Corpus
from corpus.store.database import Query
from corpus.store.roster import Right, list_members

REVEALED = ("file", "speaker_name", "remarks")

_ROWS_FETCHED_AT_ONCE = 2000


@dataclass(frozen=True)
class Listing:
    columns: Sequence[str]
    rows: Iterable[Sequence[Any]]


@dataclass(frozen=True)
class Tally:
    """The sides in one state."""

    sides: int = 0
    speakers: int = 0
    hours: float = 0.0
    net_hours: float = 0.0


@dataclass(frozen=True)
class Overview:
    """What `corpus status` shows."""

    states: dict[str, Tally]
    deliveries: int
    cases: int
    recordings: int
    speakers: int
    restricted_speakers: int
    held_sides: int
    silent_sides: int
    exports: int
    members: int
    last_backup: datetime | None
    one_key_no_backup: bool
    unswept: bool  # an erasure or the sealing was interrupted


def load_overview(corpus: Corpus) -> Overview:
    sides = tables.sides.c
    speakers = func.count(sides.speaker.distinct())
    hours = [func.coalesce(func.sum(seconds), 0) / 3600.0 for seconds in (sides.seconds, sides.net_seconds)]
    # Grouping by an expression keeps SQLite from walking the state index, which takes a lookup for each side.
    state = sides.state.concat("").label("grouped")
    by_state = select(state, func.count(), speakers, *hours).group_by(state)
    with corpus.read() as connection:
        tallies = {name: Tally(*figures) for name, *figures in connection.execute(by_state)}
        backup = connection.scalar(select(func.max(tables.log.c.time)).where(tables.log.c.action == "backup"))
        roster = corpus.history.current
        managers = [id for id in roster.memberships if roster.allows(id, Right.MANAGE)]
        last_destruction = max(log.find_last_entry(connection, action) for action in ("erase", "seal keys"))
        return Overview(
            states={name: tallies.get(name, Tally()) for name in STATES},
            deliveries=_count_rows(connection, tables.deliveries),
            cases=_count_rows(connection, tables.cases),
            recordings=_count_rows(connection, tables.recordings),
            speakers=connection.execute(select(speakers)).scalar_one(),
            restricted_speakers=_count_rows(connection, tables.speakers, tables.speakers.c.restricted),
            held_sides=len(find_held_sides(connection)),
            silent_sides=_count_rows(connection, tables.sides, sides.silent),
            exports=_count_rows(connection, tables.exports),
            members=len(roster.memberships),
            last_backup=_parse_log_time(corpus, backup) if backup else None,
            one_key_no_backup=not backup and len(managers) < 2,
            unswept=last_destruction > log.find_last_entry(connection, "swept"),
        )


def list_sides(
    corpus: Corpus,
    conditions: Sequence[Condition] = (),
    columns: Sequence[str] = (),
    reveal: bool = False,
    flagged: bool = False,
) -> Listing:
    """Lists sides in the order of time, with a recording's channels together. The rows stream.

    `flagged` keeps only those in which ingest noticed something, and says what.
    """
    sides, recordings = tables.sides.c, tables.recordings.c
    names = [name for name in columns or corpus.fields.columns if name not in REVEALED]
    needed = dict.fromkeys([*names, "side", "recording", "channel", "case", "speaker", "start"])
    query = select_sides(corpus, conditions, list(needed)).add_columns(sides.remarks)
    query = query.order_by(recordings.start.nulls_last(), sides.recording, sides.channel)
    if flagged:  # The underscores keep these apart from a laboratory's fields of the same names.
        query = query.add_columns(sides.silent.label("_silent"), recordings.notes.label("_notes"))
        query = query.where(sides.silent | recordings.notes.is_not(None))
        names += ["_silent", "_notes"]
    revealed = []
    if reveal:
        revealed = [name for name in REVEALED if name in columns] or list(REVEALED)
        _log_reveal(corpus, "sides")
    headers = [name.removeprefix("_") for name in names]
    return Listing(headers + revealed, _read_side_rows(corpus, query, names, revealed))


def list_speakers(corpus: Corpus, conditions: Sequence[Condition] = (), reveal: bool = False) -> Listing:
    """Lists the speakers who have a side that matches. The figures are of those sides.

    Revealing all speakers also lists those who have lost their sides, so that their names can be erased.
    """
    sides = tables.sides.c
    labels = [field.name for field in corpus.fields.speaker]
    figures = {
        "sides": func.count(),
        "verified": func.count().filter(sides.state == "verified"),
        "numbers": func.count(sides.number.distinct()),
        "net_seconds": func.sum(sides.net_seconds),
    }
    query = select_sides(corpus, conditions, ["speaker", *labels]).where(sides.speaker.is_not(None))
    query = query.group_by(*(get_side_column(corpus, name) for name in ["speaker", *labels]))
    columns = ["speaker", *labels, *figures, "restricted"]
    if reveal:
        columns.append("speaker_name")
        _log_reveal(corpus, "speakers")
    with corpus.read() as connection:
        restricted = find_restricted_speakers(connection)
        names = _load_names_by_case(corpus, connection) if reveal else {}
        found = {id: cells for id, *cells in connection.execute(query.add_columns(*figures.values()))}
        if not conditions:
            for id, stored in load_speaker_labels(corpus, connection, names.keys() - found.keys()).items():
                found[id] = [*map(stored.get, labels), 0, 0, 0, None]
    rows = []
    for id, (*cells, net_seconds) in sorted(found.items()):
        row = [id, *cells, None if net_seconds is None else round(net_seconds, 2), id in restricted]
        if reveal:
            distinct_names = dict.fromkeys(names.get(id, {}).values())
            row.append(" / ".join(distinct_names) or None)
        rows.append(row)
    return Listing(columns, rows)


def list_duplicates(corpus: Corpus) -> Listing:
    """Lists each number or handset that several speakers share, since they may be one person."""
    speaker = tables.sides.c.speaker
    rows = []
    with corpus.read() as connection:
        for kind, column in (("number", tables.sides.c.number), ("handset", tables.sides.c.imei)):
            shared = select(column).group_by(column).having(func.count(speaker.distinct()) > 1)
            query = select(column, speaker, func.count()).where(column.in_(shared), speaker.is_not(None))
            users: dict[str, dict[str, int]] = defaultdict(dict)
            for pseudonym, id, sides in connection.execute(query.group_by(column, speaker)):
                users[pseudonym][id] = sides
            for pseudonym, sides_of in users.items():
                rows.append((" ".join(sorted(sides_of)), kind, pseudonym, sum(sides_of.values())))
    return Listing(["speakers", "share", "pseudonym", "sides"], sorted(rows))


def read_log(
    corpus: Corpus, side: str | None = None, action: str | None = None, last: int | None = None
) -> Listing:
    """Lists the log's entries, oldest first. It shows what is stored; `check` proves it."""
    corpus.require(Right.MANAGE)
    entries = tables.log.c
    where = [entries.action == action] if action else []
    with corpus.read() as connection:
        if side:
            mentions = select(tables.log_sides.c.seq).where(tables.log_sides.c.side == side)
            if connection.scalar(mentions.limit(1)) is None:
                raise BadInput(f'The log knows no side "{side}".')
            where.append(entries.seq.in_(mentions))
        if last:
            newest = select(entries.seq).where(*where).order_by(entries.seq.desc()).limit(last)
            where.append(entries.seq >= min(connection.scalars(newest), default=0))
    columns = ["entry", "time", "member", "action", "sides", "details", "note"]
    return Listing(columns, _read_log_rows(corpus, where))


def _count_rows(connection: Connection, table: Table, *where: ColumnElement[bool]) -> int:
    return connection.execute(select(func.count()).select_from(table).where(*where)).scalar_one()


def _read_side_rows(
    corpus: Corpus, query: Query, names: list[str], revealed: list[str]
) -> Iterator[list[Any]]:
    positions = [query.selected_columns.keys().index(name) for name in names]
    start = names.index("start") if "start" in names else None
    zone = ZoneInfo(corpus.settings.timezone)
    with corpus.read() as connection:
        revealer = _Revealer(corpus, connection) if revealed else None
        for row in connection.execute(query.execution_options(yield_per=_ROWS_FETCHED_AT_ONCE)):
            cells = [row[position] for position in positions]
            if start is not None and cells[start] is not None:
                cells[start] = datetime.fromtimestamp(cells[start], zone)
            if revealer:
                texts = revealer.reveal(row)
                cells += [texts[name] for name in revealed]
            yield cells


class _Revealer:
    """Decrypts what identifies a side."""

    def __init__(self, corpus: Corpus, connection: Connection) -> None:
        self._keys = corpus.keys
        self._files = {(file.recording, file.channel): file.name for file in list_files(corpus, connection)}
        self._names = _load_names_by_case(corpus, connection)

    def reveal(self, row: Row[*tuple[Any, ...]]) -> dict[str, str | None]:
        file = self._files.get((row.recording, row.channel)) or self._files.get((row.recording, None))
        names = self._names.get(row.speaker, {})
        name_in_any_case = next(iter(names.values()), None)
        remarks = None
        if row.remarks:
            remarks = self._keys.decrypt_text(row.remarks, text_context(row.side, "remarks"))
        return {"file": file, "speaker_name": names.get(row.case, name_in_any_case), "remarks": remarks}


def _load_names_by_case(corpus: Corpus, connection: Connection) -> dict[str, dict[int | None, str]]:
    """Gives each speaker's name in each case that knows them."""
    names: dict[str, dict[int | None, str]] = defaultdict(dict)
    for name in load_speaker_names(corpus, connection):
        names[name.speaker].setdefault(name.case, name.text)
    return names


def _log_reveal(corpus: Corpus, listing: str) -> None:
    with corpus.write(Right.ANNOTATE) as tx:
        tx.log("reveal", {"listing": listing})


def _read_log_rows(corpus: Corpus, where: list[ColumnElement[bool]]) -> Iterator[list[object]]:
    with corpus.read() as connection:
        names = {member.id: member.name for member in list_members(connection, corpus.history)}
        for entry in log.read_entries(connection, *where):
            try:
                details = _describe_facts(entry.facts, names)
                time = _parse_log_time(corpus, entry.time)
                sides = len(entry.marks)
            except (ValueError, TypeError):
                raise Damaged(f"Log entry {entry.seq} cannot be read. Run `corpus check`.") from None
            note = corpus.keys.decrypt_text(entry.note, log.note_context(entry.seq)) if entry.note else None
            yield [entry.seq, time, names.get(entry.member, entry.member), entry.action, sides, details, note]


def _describe_facts(facts: Mapping[str, Any], member_names: Mapping[str, str]) -> str | None:
    parts = []
    for key, value in facts.items():
        if key == "roster" or value == []:
            continue
        if key == "member":
            value = member_names.get(value)
        elif isinstance(value, list):
            value = " ".join(map(str, value))
        parts.append(f"{key}: {value}")
    return ", ".join(parts) or None


def _parse_log_time(corpus: Corpus, text: str) -> datetime:
    return datetime.fromisoformat(text).astimezone(ZoneInfo(corpus.settings.timezone))
