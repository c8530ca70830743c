"""Seals a corpus: only verified, anonymised sides are left, and no key or date leads back to the calls."""

import secrets
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from corpus.custody.check import check
from corpus.errors import CorpusError, Problems, Stale
from corpus.parallel import Progress, no_progress
from corpus.records import removal
from corpus.records.attestation import logged_change
from corpus.records.derived import Rewrite
from corpus.records.holding import find_held_sides
from corpus.records.recording_rows import find_recordings_of, load_recordings
from corpus.records.removal import Sealing
from corpus.store.corpus import Corpus, Transaction
from corpus.store.database import batches
from corpus.store.members import sign_roster
from corpus.store.roster import Right
from corpus.store.scrub import scrub
from corpus.subsets.trials import MIN_HOURS_APART

_TRIAL_GAP_SECONDS = MIN_HOURS_APART * 3600
_LARGEST_CLOCK_CHANGE_SECONDS = 2 * 3600
_SHORTEST_SHIFT_DAYS = 366
_POSSIBLE_SHIFTS = 30 * 365
_MOST_DRAWS = 1000


def plan_seal(corpus: Corpus) -> Sealing:
    """Counts what sealing would keep and destroy."""
    corpus.require(Right.MANAGE)
    with corpus.read() as connection:
        return removal.count_for_seal(connection)


def seal(corpus: Corpus, planned: Sealing, progress: Progress = no_progress) -> None:
    """Seals the corpus, if it is sound and still as planned. On a sealed one it only scrubs the disk again."""
    corpus.require(Right.MANAGE)
    if corpus.sealed:
        scrub(corpus)
        return
    if not planned.verified:
        raise CorpusError("No side is verified, so sealing would destroy everything. Nothing was changed.")
    faults = check(corpus, progress=progress).faults
    if faults:
        raise Problems("Sealing destroys what a fault could be mended from, so mend these first:", faults)
    with corpus.write(Right.MANAGE) as tx:
        if corpus.sealed or removal.count_for_seal(tx.connection) != planned:
            raise Stale("The corpus changed after you saw what would be lost. Repeat the command.")
        states = removal.read_side_states(tx.connection)
        with logged_change(tx, "seal", states):
            _remove_unverified(tx, {side for side, state in states.items() if state != "verified"})
            removal.remove_sources_and_text(tx)
            _shift_dates(tx)
        sign_roster(tx, "seal keys", {}, corpus.history.current.memberships, seal=True)
    scrub(corpus)


def _remove_unverified(tx: Transaction, unverified: set[str]) -> None:
    """Removes these sides, unless a restricted speaker's numbers would go with them and so end a hold."""
    held_before = find_held_sides(tx.connection) - unverified
    for batch in batches(set(find_recordings_of(tx.connection, unverified).values())):
        recordings = load_recordings(tx.corpus, tx.connection, batch).values()
        removal.save_remainders(tx, [Rewrite(old, removal.drop_sides(old, unverified)) for old in recordings])
    freed = held_before - find_held_sides(tx.connection)
    if freed:
        raise Problems(
            "These sides may be a restricted speaker's, and sealing would destroy what holds them out of exports. "
            "Nothing was changed. Decide on them first: `corpus restrict --held` says why each is held.",
            sorted(freed),
        )


def _shift_dates(tx: Transaction) -> None:
    zone = ZoneInfo(tx.corpus.settings.timezone)
    dated = removal.list_dated_sides(tx.connection)
    days = _draw_shift([(start, speaker) for _, start, speaker in dated], zone)
    removal.replace_dates(tx, {recording: _move_back(start, days, zone) for recording, start, _ in dated})


def _move_back(start: int, days: int, zone: ZoneInfo) -> int:
    """Moves a time by the calendar, so that calls keep their time of day and stay on one date together."""
    return int((datetime.fromtimestamp(start, zone) - timedelta(days)).timestamp())


def _draw_shift(calls: Iterable[tuple[int, str]], zone: ZoneInfo) -> int:
    """Draws the secret number of days by which dates go back. `calls` are starts with their speakers, in order.

    A clock change between two calls of one night could carry them across the gap that a trial needs. So it draws
    until no pair is carried across, or else takes the best draw.
    """
    borderline = _find_borderline_pairs(calls)
    crossings: dict[int, int] = {}
    for _ in range(_MOST_DRAWS):
        days = _SHORTEST_SHIFT_DAYS + secrets.randbelow(_POSSIBLE_SHIFTS)
        crossings[days] = 0
        for first, last in borderline:
            shifted_gap = _move_back(last, days, zone) - _move_back(first, days, zone)
            if (last - first >= _TRIAL_GAP_SECONDS) != (shifted_gap >= _TRIAL_GAP_SECONDS):
                crossings[days] += 1
        if not crossings[days]:
            break
    return min(crossings, key=lambda days: crossings[days])


def _find_borderline_pairs(calls: Iterable[tuple[int, str]]) -> list[tuple[int, int]]:
    """Finds the starts of two calls by one speaker whose gap is within a clock change of what a trial needs."""
    shortest = _TRIAL_GAP_SECONDS - _LARGEST_CLOCK_CHANGE_SECONDS
    longest = _TRIAL_GAP_SECONDS + _LARGEST_CLOCK_CHANGE_SECONDS
    recent: dict[str, list[int]] = defaultdict(list)
    pairs = []
    for start, speaker in calls:
        earlier = [before for before in recent[speaker] if start - before <= longest]
        pairs += [(before, start) for before in earlier if start - before >= shortest]
        recent[speaker] = [*earlier, start]
    return pairs
