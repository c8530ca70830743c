"""The last step: only verified, anonymised material is left, and no key or date leads back to the calls."""

import secrets
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from sqlalchemy import Connection, bindparam, delete, func, select, update

from corpus.custody.check import check
from corpus.errors import CorpusError, Problems, Stale
from corpus.parallel import Progress, no_progress
from corpus.records import removal
from corpus.records.attestation import logged_change
from corpus.records.holding import held_sides
from corpus.records.recording_rows import load_recordings, save_recordings
from corpus.records.removal import drop_sides, forget_parties
from corpus.store import tables
from corpus.store.corpus import Corpus, Transaction
from corpus.store.database import batches, select_values
from corpus.store.members import sign_roster
from corpus.store.roster import Right
from corpus.store.scrub import scrub
from corpus.store.tables import claims, passes, visits
from corpus.subsets.trials import MIN_HOURS_APART

_HOUR = 3600


@dataclass(frozen=True)
class Sealing:
    """What is kept, and what is lost."""

    verified: int
    unverified: int
    originals: int
    names: int
    remarks: int
    backups: int
    restricted: int


def plan_seal(corpus: Corpus) -> Sealing:
    corpus.require(Right.MANAGE)
    with corpus.read() as connection:
        return _plan(connection)


def seal(corpus: Corpus, planned: Sealing, progress: Progress = no_progress) -> None:
    """On a sealed corpus it only finishes the sweep of the disk."""
    corpus.require(Right.MANAGE)
    if not corpus.sealed:
        if not planned.verified:
            raise CorpusError(
                "No side is verified, so sealing would destroy everything. Nothing was changed."
            )
        if faults := check(corpus, progress=progress).faults:
            raise Problems("Sealing destroys what a fault could be mended from, so mend these first:", faults)
        with corpus.write(Right.MANAGE) as tx:
            if corpus.sealed or _plan(tx.connection) != planned:
                raise Stale("The corpus changed after you saw what would be lost. Repeat the command.")
            with logged_change(tx, "seal", tx.connection.scalars(select(tables.sides.c.id)).all()):
                held = held_sides(tx.connection)
                _drop_unverified(tx)
                _require_still_held(tx.connection, held)
                _drop_sources_and_text(tx)
                _move_dates(tx)
                _renew_salts(tx)
            sign_roster(tx, "seal keys", {}, corpus.history.current.seats, seal=True)
    scrub(corpus)


def _plan(connection: Connection) -> Sealing:
    sides = tables.sides.c
    figures = (
        select(func.count()).where(sides.state == "verified"),
        select(func.count()).where(sides.state != "verified"),
        select(func.count(tables.originals.c.object)),
        select(func.count(tables.speaker_names.c.id)),
        select(func.count(sides.remarks)),
        select(func.count()).where(tables.log.c.action == "backup"),
        select(func.count()).where(tables.speakers.c.restricted),
    )
    return Sealing(*(connection.scalar(query) or 0 for query in figures))


def _drop_unverified(tx: Transaction) -> None:
    sides = tables.sides.c
    for batch in batches(
        set(tx.connection.scalars(select(sides.recording).where(sides.state != "verified")))
    ):
        found = load_recordings(tx.corpus, tx.connection, batch).values()
        gone = {side.id for recording in found for side in recording.sides if side.state != "verified"}
        pairs = [(old, drop_sides(old, gone)) for old in found]
        save_recordings(tx, pairs)
        forget_parties(tx, [new for _, new in pairs])
        removal.remove_sides(tx, gone)
        removal.remove_recordings(tx, [new.id for _, new in pairs if not new.sides], tombstones=False)


def _require_still_held(connection: Connection, held: set[str]) -> None:
    """A restricted speaker's numbers go with their unverified sides, and nothing could hold a side after that."""
    id = tables.sides.c.id
    freed = select_values(connection, id, id, held - held_sides(connection))
    if freed:
        raise Problems(
            "These sides may be a restricted speaker's, and sealing would destroy what holds them out of exports. "
            "Nothing was changed. Decide on them first: `corpus restrict --held` says why each is held.",
            sorted(freed),
        )


def _drop_sources_and_text(tx: Transaction) -> None:
    removal.remove_sources(tx, tx.connection.scalars(select(tables.recordings.c.id)).all(), tombstones=False)
    # Tombstones too: a hash would tell whoever has a call that it was once here.
    for table in (tables.originals, tables.speaker_names, claims, visits, passes):
        tx.execute(delete(table))
    removal.remove_unused(tx)
    tx.execute(update(tables.exports).values(withheld=None))  # a range of dates would give the shift away
    tx.execute(update(tables.cases).values(name=None))
    tx.execute(update(tables.sides).values(remarks=None, note=None))
    tx.execute(update(tables.log).where(tables.log.c.note.is_not(None)).values(note=None))


def _move_dates(tx: Transaction) -> None:
    calls, zone = tables.recordings, ZoneInfo(tx.corpus.settings.timezone)
    dated = (
        select(calls.c.id, calls.c.start, tables.sides.c.speaker)
        .join(tables.sides)
        .where(calls.c.start.is_not(None))
    )
    rows = tx.execute(dated.order_by(calls.c.start)).all()
    days = _days_to_move([(start, speaker) for _, start, speaker in rows], zone)
    tx.update(calls, ({"id": id, "start": _moved(start, days, zone)} for id, start, _ in rows))


def _renew_salts(tx: Transaction) -> None:
    """The log's earlier digests cover the true dates: with their salts, the shift could be found by trial."""
    renewed = update(tables.releases).where(tables.releases.c.side == bindparam("renewed"))
    for batch in batches(tx.connection.scalars(select(tables.releases.c.side)).all()):
        tx.execute(renewed, [{"renewed": side, "salt": secrets.token_hex(16)} for side in batch])


def _moved(start: int, days: int, zone: ZoneInfo) -> int:
    """By the calendar, so that calls keep their time of day and stay on one date together."""
    return int((datetime.fromtimestamp(start, zone) - timedelta(days)).timestamp())


def _days_to_move(calls: list[tuple[int, str]], zone: ZoneInfo) -> int:
    """A clock change between two calls of one night could carry them across the six hours that a trial needs."""
    earlier: dict[str, list[int]] = defaultdict(list)
    borderline, apart = [], MIN_HOURS_APART * _HOUR
    for start, speaker in calls:
        earlier[speaker] = [before for before in earlier[speaker] if start - before <= apart + 2 * _HOUR]
        borderline += [(before, start) for before in earlier[speaker] if start - before >= apart - 2 * _HOUR]
        earlier[speaker].append(start)

    def upset(days: int) -> int:
        gaps = (
            (last - first, _moved(last, days, zone) - _moved(first, days, zone)) for first, last in borderline
        )
        return sum((before >= apart) != (after >= apart) for before, after in gaps)

    drawn: list[tuple[int, int, int]] = []
    for _ in range(1000):
        days = 366 + secrets.randbelow(30 * 365)
        drawn.append((upset(days), len(drawn), days))
        if not drawn[-1][0]:
            break
    return min(drawn)[2]
