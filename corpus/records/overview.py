"""What a corpus holds, in figures."""

from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from sqlalchemy import ColumnElement, Connection, Table, func, select

from corpus.fields.declarations import STATES
from corpus.records.holding import held_sides
from corpus.store import tables
from corpus.store.corpus import Corpus
from corpus.store.log import last_entry
from corpus.store.roster import Right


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


def overview(corpus: Corpus) -> Overview:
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
            deliveries=_rows(connection, tables.deliveries),
            cases=_rows(connection, tables.cases),
            recordings=_rows(connection, tables.recordings),
            speakers=connection.scalar(select(func.count(sides.speaker.distinct()))) or 0,
            restricted_speakers=_rows(connection, tables.speakers, tables.speakers.c.restricted),
            held_sides=len(held_sides(connection)),
            silent_sides=_rows(connection, tables.sides, sides.silent),
            exports=_rows(connection, tables.exports),
            members=len(roster.seats),
            last_backup=datetime.fromisoformat(backup).astimezone(ZoneInfo(corpus.settings.timezone))
            if backup
            else None,
            unswept=max(last_entry(connection, "erase"), last_entry(connection, "seal keys"))
            > last_entry(connection, "swept"),
            one_key_no_backup=not backup and sum(roster.allows(id, Right.MANAGE) for id in roster.seats) < 2,
        )


def _rows(connection: Connection, table: Table, *where: ColumnElement[bool]) -> int:
    return connection.scalar(select(func.count()).select_from(table).where(*where)) or 0
