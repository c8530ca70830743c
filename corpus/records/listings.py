"""Rows of sides and of speakers for people to read. Revealing names takes the source key, and is logged."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from sqlalchemy import ColumnElement, Connection, Select, Table, func, select

from corpus.errors import BadInput, Damaged
from corpus.fields.conditions import Condition
from corpus.fields.declarations import STATES
from corpus.records.deliveries import list_files
from corpus.records.holding import held_sides
from corpus.records.query import get_side_column, select_sides
from corpus.records.recording import text_context
from corpus.records.speakers import find_restricted_speakers, load_speaker_labels, load_speaker_names
from corpus.store import log, tables
from corpus.store.corpus import Corpus
from corpus.store.log import find_last_entry
from corpus.store.roster import Right, list_members


@dataclass(frozen=True)
class Listing:
    columns: Sequence[str]
    rows: Iterable[Sequence[Any]]


@dataclass(frozen=True)
class Tally:
    sides: int = 0
    speakers: int = 0
    hours: float = 0.0
    net_hours: float = 0.0


@dataclass(frozen=True)
class Overview:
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
    unswept: bool


def load_overview(corpus: Corpus) -> Overview:
    sides, log = tables.sides.c, tables.log.c
    hours = (func.coalesce(func.sum(seconds), 0) / 3600.0 for seconds in (sides.seconds, sides.net_seconds))
    # Grouping by an expression keeps SQLite from walking the state index, which takes a lookup for each side.
    state = sides.state.concat("").label("grouped")
    by_state = select(state, func.count(), func.count(sides.speaker.distinct()), *hours).group_by(state)
    with corpus.read() as connection:
        found = {name: Tally(*figures) for name, *figures in connection.execute(by_state)}
        backup = connection.scalar(select(func.max(log.time)).where(log.action == "backup"))
        roster = corpus.history.current
        return Overview(
            {state: found.get(state, Tally()) for state in STATES},
            deliveries=_count_rows(connection, tables.deliveries),
            cases=_count_rows(connection, tables.cases),
            recordings=_count_rows(connection, tables.recordings),
            speakers=connection.scalar(select(func.count(sides.speaker.distinct()))) or 0,
            restricted_speakers=_count_rows(connection, tables.speakers, tables.speakers.c.restricted),
            held_sides=len(held_sides(connection)),
            silent_sides=_count_rows(connection, tables.sides, sides.silent),
            exports=_count_rows(connection, tables.exports),
            members=len(roster.seats),
            last_backup=datetime.fromisoformat(backup).astimezone(ZoneInfo(corpus.settings.timezone))
            if backup
            else None,
            unswept=max(find_last_entry(connection, "erase"), find_last_entry(connection, "seal keys"))
            > find_last_entry(connection, "swept"),
            one_key_no_backup=not backup and sum(roster.allows(id, Right.MANAGE) for id in roster.seats) < 2,
        )


def _count_rows(connection: Connection, table: Table, *where: ColumnElement[bool]) -> int:
    return connection.scalar(select(func.count()).select_from(table).where(*where)) or 0


def read_log(
    corpus: Corpus, side: str | None = None, action: str | None = None, last: int | None = None
) -> Listing:
    """Oldest first. It shows what is stored; `check` proves it."""
    corpus.require(Right.MANAGE)
    where = [tables.log.c.action == action] if action else []
    with corpus.read() as connection:
        if side:
            mentions = select(tables.log_sides.c.seq).where(tables.log_sides.c.side == side)
            if connection.scalar(mentions.limit(1)) is None:
                raise BadInput(f'The log knows no side "{side}".')
            where.append(tables.log.c.seq.in_(mentions))
        if last:
            newest = select(tables.log.c.seq).where(*where).order_by(tables.log.c.seq.desc()).limit(last)
            where.append(tables.log.c.seq >= min(connection.scalars(newest), default=0))
    return Listing(["entry", "time", "member", "action", "sides", "details", "note"], _rows(corpus, where))


def _rows(corpus: Corpus, where: list[Any]) -> Iterator[list[object]]:
    zone = ZoneInfo(corpus.settings.timezone)
    with corpus.read() as connection:
        names = {member.id: member.name for member in list_members(connection, corpus.history)}
        for entry in log.read_entries(connection, *where):
            try:
                facts = {key: value for key, value in entry.facts.items() if key != "roster" and value != []}
                time, sides = datetime.fromisoformat(entry.time).astimezone(zone), len(entry.marks)
            except (ValueError, TypeError):
                raise Damaged(f"Log entry {entry.seq} cannot be read. Run `corpus check`.") from None
            if "member" in facts:
                facts["member"] = names.get(facts["member"])
            details = ", ".join(f"{key}: {_plain(value)}" for key, value in facts.items())
            note = entry.note and corpus.keys.decrypt_text(entry.note, log.note_context(entry.seq))
            yield [
                entry.seq,
                time,
                names.get(entry.member, entry.member),
                entry.action,
                sides,
                details or None,
                note,
            ]


def _plain(value: object) -> str:
    return " ".join(map(str, value)) if isinstance(value, list) else str(value)


REVEALED = ("file", "speaker_name", "remarks")


def list_sides(
    corpus: Corpus,
    conditions: Sequence[Condition] = (),
    columns: Sequence[str] = (),
    reveal: bool = False,
    flagged: bool = False,
) -> Listing:
    """In the order of time, a recording's channels together. The rows stream.

    `flagged` keeps only those in which ingest noticed something, and says what.
    """
    sides, calls = tables.sides.c, tables.recordings.c
    names = [name for name in columns or corpus.fields.columns if name not in REVEALED]
    asked = [name for name in REVEALED if name in columns]
    revealed = (asked or list(REVEALED)) if reveal else []
    keys = ["side", "recording", "channel", "case", "speaker", "start"]
    query = select_sides(corpus, conditions, list(dict.fromkeys([*names, *keys])))
    query = query.add_columns(sides.remarks, sides.silent.label("_silent"), calls.notes.label("_notes"))
    query = query.order_by(calls.start.nulls_last(), sides.recording, sides.channel)
    if flagged:
        query = query.where(sides.silent | calls.notes.is_not(None))
        names += ["_silent", "_notes"]
    if reveal:
        _log_reveal(corpus, "sides")
    shown = [name.removeprefix("_") for name in names]
    return Listing([*shown, *revealed], _side_rows(corpus, query, names, revealed))


def list_speakers(corpus: Corpus, conditions: Sequence[Condition] = (), reveal: bool = False) -> Listing:
    """Those with a side that matches; the figures are of those sides.

    Revealing all speakers also lists those who have lost their sides, so that their names can be erased.
    """
    sides, labels = tables.sides.c, [field.name for field in corpus.fields.speaker]
    figures = {
        "sides": func.count(),
        "verified": func.count().filter(sides.state == "verified"),
        "numbers": func.count(sides.number.distinct()),
        "net_seconds": func.sum(sides.net_seconds),
    }
    query = select_sides(corpus, conditions, ["speaker", *labels]).where(sides.speaker.is_not(None))
    query = query.group_by(*(get_side_column(corpus, name) for name in ["speaker", *labels]))
    if reveal:
        _log_reveal(corpus, "speakers")
    with corpus.read() as connection:
        restricted = find_restricted_speakers(connection)
        names = _names(corpus, connection) if reveal else {}
        found = {row[0]: row[1:] for row in connection.execute(query.add_columns(*figures.values()))}
        if not conditions:
            for id, known in load_speaker_labels(corpus, connection, names.keys() - found.keys()).items():
                found[id] = (*map(known.get, labels), 0, 0, 0, None)
    rows = []
    for id, (*cells, net_seconds) in sorted(found.items()):
        row = [id, *cells, net_seconds and round(net_seconds, 2), id in restricted]
        if reveal:
            row.append(" / ".join(dict.fromkeys(names.get(id, {}).values())) or None)
        rows.append(row)
    return Listing(["speaker", *labels, *figures, "restricted", *["speaker_name"] * reveal], rows)


def list_duplicates(corpus: Corpus) -> Listing:
    """Speakers who share a number or a handset may be one person. A row for each thing that is shared."""
    sides, rows = tables.sides.c, []
    with corpus.read() as connection:
        for what, column in (("number", sides.number), ("handset", sides.imei)):
            shared = select(column).group_by(column).having(func.count(sides.speaker.distinct()) > 1)
            query = select(column, sides.speaker, func.count()).where(
                column.in_(shared), sides.speaker.is_not(None)
            )
            users: dict[str, dict[str, int]] = defaultdict(dict)
            for pseudonym, speaker, number in connection.execute(query.group_by(column, sides.speaker)):
                users[pseudonym][speaker] = number
            rows += [
                (" ".join(sorted(by)), what, pseudonym, sum(by.values())) for pseudonym, by in users.items()
            ]
    return Listing(["speakers", "share", "pseudonym", "sides"], sorted(rows))


def _side_rows(
    corpus: Corpus, query: Select[*tuple[Any, ...]], names: list[str], reveal: list[str]
) -> Iterator[list[Any]]:
    places = list(map(query.selected_columns.keys().index, names))
    zone, when = ZoneInfo(corpus.settings.timezone), names.index("start") if "start" in names else None
    with corpus.read() as connection:
        originals = (
            {(f.recording, f.channel): f.name for f in list_files(corpus, connection)} if reveal else {}
        )
        known = _names(corpus, connection) if reveal else {}
        for row in connection.execute(query.execution_options(yield_per=2000)):
            cells = [row[place] for place in places]
            if when is not None and cells[when] is not None:
                cells[when] = datetime.fromtimestamp(cells[when], zone)
            if reveal:
                by_case = known.get(row.speaker, {})
                texts = {
                    "file": originals.get((row.recording, row.channel))
                    or originals.get((row.recording, None)),
                    "speaker_name": by_case.get(row.case) or next(iter(by_case.values()), None),
                    "remarks": row.remarks
                    and corpus.keys.decrypt_text(row.remarks, text_context(row.side, "remarks")),
                }
                cells += [texts[name] for name in reveal]
            yield cells


def _names(corpus: Corpus, connection: Connection) -> dict[str, dict[int | None, str]]:
    names: dict[str, dict[int | None, str]] = defaultdict(dict)
    for name in load_speaker_names(corpus, connection):
        names[name.speaker].setdefault(name.case, name.text)
    return names


def _log_reveal(corpus: Corpus, what: str) -> None:
    with corpus.write(Right.ANNOTATE) as tx:
        tx.log("reveal", {"listing": what})
