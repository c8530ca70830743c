"""`db upgrade`: brings the schema up to date, and repairs the recordings that an earlier release analysed."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from corpus.custody.reanalysis import Reanalysis, reanalyse
from corpus.errors import BadInput, Damaged, Stale
from corpus.parallel import Progress, no_progress, spread
from corpus.records import repairs
from corpus.records.deliveries import discard_unkept
from corpus.records.snapshot import Recording, Side, load_recordings
from corpus.store import migrate
from corpus.store.corpus import Corpus
from corpus.store.database import batches
from corpus.store.identity import Identity
from corpus.store.roster import Right
from corpus.store.vault import Vault

# Each batch is committed by itself, so that an interrupted run keeps its work.
_RECORDINGS_AT_ONCE = 100


@dataclass
class Upgrade:
    """What an upgrade did. `totals` also counts the runs before it that were interrupted.

    copy      the database as it was, if its schema changed
    repaired  the number of recordings that this run repaired
    problems  why each of the others could not be
    """

    copy: Path | None = None
    repaired: int = 0
    problems: list[str] = field(default_factory=list)
    totals: repairs.Totals = field(default_factory=repairs.Totals)


def upgrade_corpus(
    folder: Path, identity: Identity | None = None, progress: Progress = no_progress
) -> Upgrade:
    """Repeating it finishes an interrupted run."""
    result = Upgrade(copy=migrate.upgrade(folder, identity))
    with Corpus.open(folder, identity) as corpus:
        with corpus.read() as connection:
            pending = repairs.list_pending(connection)
        if pending:
            _repair_all(corpus, pending, result, progress)
        with corpus.read() as connection:
            result.totals = repairs.read_totals(connection)
    return result


def _repair_all(corpus: Corpus, pending: Sequence[str], result: Upgrade, progress: Progress) -> None:
    with corpus.read() as connection:
        unheard = repairs.find_accepted_unheard(connection)
    for batch in batches(pending, _RECORDINGS_AT_ONCE):
        with corpus.read() as connection:
            recordings = list(load_recordings(corpus, connection, batch).values())
        done: list[Reanalysis] = []
        try:
            discard = partial(_delete_reanalysis, corpus.vault)
            for outcome in spread(partial(_try_reanalysis, corpus.vault), recordings, discard):
                if isinstance(outcome, Reanalysis):
                    done.append(outcome)
                else:
                    result.problems.append(outcome)
                progress(result.repaired + len(done) + len(result.problems), len(pending))
            _commit(corpus, done, unheard)
        finally:
            discard_unkept(corpus, [stored for one in done for stored in one.objects])
        result.repaired += len(done)


def _try_reanalysis(vault: Vault, recording: Recording) -> Reanalysis | str:
    """One damaged recording must not keep the others from being repaired."""
    try:
        return reanalyse(vault, recording)
    except (Damaged, BadInput) as error:
        return f"recording {recording.id}: {error}"


def _delete_reanalysis(vault: Vault, outcome: Reanalysis | str) -> None:
    if isinstance(outcome, Reanalysis):
        for unused in outcome.objects:
            vault.delete(unused.id)


def _commit(corpus: Corpus, done: Sequence[Reanalysis], unheard: Container[str]) -> None:
    if not done:
        return
    changes = []
    for one in done:
        sides = tuple(_correct_review(side, unheard) for side in one.new.sides)
        changes.append((one.old, replace(one.new, sides=sides)))
    with corpus.write(Right.MANAGE) as tx:
        as_read = {one.old.id: one.old for one in done}
        if load_recordings(corpus, tx.connection, as_read) != as_read:
            raise Stale("Someone changed a recording while it was repaired. Repeat the command to go on.")
        tx.keep([stored for one in done for stored in one.objects])
        zeroed = [side for one in done for side in one.zeroed]
        alone = [side for one in done for side in one.alone]
        repairs.save_repairs(tx, changes, zeroed, alone)


def _correct_review(side: Side, unheard: Container[str]) -> Side:
    if side.state == "verified" and side.id in unheard:
        return replace(side, review="approved")
    return side
