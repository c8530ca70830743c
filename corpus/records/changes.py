"""The one way that sides change: read, apply the rules, render, and only then lock, write and log."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

from sqlalchemy import Connection, delete, select, update

from corpus.errors import Damaged, Problems, Stale
from corpus.parallel import Progress, map_in_processes, no_progress
from corpus.records.attestation import digest_side, find_tampered
from corpus.records.recording import Recording, Side
from corpus.records.recording_rows import (
    advance_revisions,
    find_recordings_of,
    load_recordings,
    save_recordings,
)
from corpus.records.render import needs_rendering, render_recording
from corpus.records.rules import (
    KEEP,
    MANAGERS_STEPS,
    Edit,
    EditContext,
    apply_edits,
    find_missing_labels,
    find_sent_back,
)
from corpus.records.speakers import find_restricted_speakers, load_speaker_labels
from corpus.store import tables
from corpus.store.corpus import Corpus, Transaction
from corpus.store.database import batches
from corpus.store.roster import Right
from corpus.store.tables import visits
from corpus.store.vault import Vault, VaultFile

__all__ = ["KEEP", "Edit", "find_first_pass", "preview_edits", "save_changes", "save_edits"]

Alongside = Callable[[Transaction], None]
Pair = tuple[Recording, Recording]

_ATTEMPTS = 20
_ASPECTS = ("speaker", "labels", "spans", "remarks", "state", "restricted")


def save_edits(
    corpus: Corpus,
    action: str,
    edits: Iterable[Edit],
    *,
    annotating: bool = False,
    in_transaction: Alongside | None = None,
    details: Mapping[str, object] | None = None,
    note: str | None = None,
    progress: Progress = no_progress,
) -> dict[str, Recording]:
    """Makes all the edits, one a side, or none. Gives each edited side's recording as it now is.

    `in_transaction` runs first in the same transaction: to create the speakers, or to make sure of a claim.
    Edits that change nothing are not logged.
    """
    by_side = {
        edit.side: edit if edit.spans is None else replace(edit, spans=tuple(edit.spans)) for edit in edits
    }
    needs_manager = any(edit.step in MANAGERS_STEPS for edit in by_side.values())
    right = Right.MANAGE if needs_manager else Right.ANNOTATE
    if len(by_side) == 1:
        (only,) = by_side.values()
        if only.heard is not None:
            # Rounded down, so that 1 means all.
            details = {**(details or {}), "heard": math.floor(only.heard * 1000) / 1000}
        note = note or only.note

    def plan(connection: Connection) -> list[Pair]:
        return preview_edits(corpus, connection, by_side, annotating)

    found = save_changes(corpus, action, plan, right, in_transaction, details, note, progress)
    return {side.id: recording for recording in found for side in recording.sides if side.id in by_side}


def preview_edits(
    corpus: Corpus, connection: Connection, edits: Mapping[str, Edit], annotating: bool = False
) -> list[Pair]:
    """The recordings before and after these edits, by side; but for measures and audio. Nothing is written."""
    owners = find_recordings_of(connection, edits)
    if gone := edits.keys() - owners.keys():
        raise Stale(f"Side {min(gone)} is not in the corpus, or no longer. Nothing was changed.")
    solo, restricted = corpus.settings.solo, find_restricted_speakers(connection)
    approved = [side for side, edit in edits.items() if edit.step == "approve"]
    first_pass = find_first_pass(connection, corpus.me.id, approved)
    editor = EditContext(corpus.me.id, corpus.keys, annotating, solo, corpus.sealed, restricted, first_pass)
    found = load_recordings(corpus, connection, set(owners.values()))
    return [(old, apply_edits(old, edits, editor)) for old in found.values()]


def find_first_pass(connection: Connection, member: str, sides: Iterable[str]) -> set[str]:
    """Finds which of these sides the member annotated. One that they only moved is not among them."""
    own, mentions, log = tables.side_annotators, tables.log_sides, tables.log
    entries = select(mentions.c.side).join(log).where(log.c.member == member, log.c.action == "annotate")
    query = select(own.c.side).where(
        own.c.member == member, entries.where(mentions.c.side == own.c.side).exists()
    )
    return {
        side for batch in batches(sides) for side in connection.scalars(query.where(own.c.side.in_(batch)))
    }


def save_changes(
    corpus: Corpus,
    action: str,
    plan: Callable[[Connection], Iterable[Pair]],
    right: Right,
    in_transaction: Alongside | None = None,
    details: Mapping[str, object] | None = None,
    note: str | None = None,
    progress: Progress = no_progress,
) -> list[Recording]:
    """`plan` gives recordings as they are and as they should be. If one moves meanwhile, it is asked again."""
    corpus.require(right)
    for _ in range(_ATTEMPTS):
        with corpus.read() as connection:
            planned, keys, fields = list(plan(connection)), corpus.keys, corpus.fields
        same = [old for old, new in planned if old == new]
        if len(same) == len(planned) and in_transaction is None:
            return same
        pairs = [(old, advance_revisions(old, new)) for old, new in planned if old != new]
        objects: list[VaultFile] = []
        try:
            pairs = _render(corpus, pairs, objects, progress)
            with corpus.write(right) as tx:
                if (corpus.keys, corpus.fields) == (keys, fields) and _unmoved(tx.connection, planned):
                    stored = _store(tx, pairs, objects, in_transaction, action, details or {}, note)
                    objects = []  # a commit that reports an error may yet have happened: leave them to a sweep
                    return same + stored
        except Damaged:
            # A sealed side's audio is replaced when someone else zeroes more of it.
            with corpus.read() as connection:
                if _unmoved(connection, planned):
                    raise
        finally:
            for unused in objects:
                corpus.vault.delete(unused.id)
    raise Stale("Others kept changing these sides. Nothing was changed. Try again.")


def _render(corpus: Corpus, pairs: list[Pair], objects: list[VaultFile], progress: Progress) -> list[Pair]:
    due = [pair for pair in pairs if needs_rendering(*pair)]
    done: dict[str, Pair] = {}
    results = map_in_processes(partial(_rendered, corpus.vault), due, partial(_delete_rendered, corpus.vault))
    with closing(results):
        for (old, _), (new, made) in zip(due, results, strict=True):
            objects += made
            done[old.id] = old, new
            progress(len(done), len(due))
    return [done.get(pair[0].id, pair) for pair in pairs]


def _rendered(vault: Vault, pair: Pair) -> tuple[Recording, list[VaultFile]]:
    return render_recording(vault, *pair)


def _delete_rendered(vault: Vault, result: tuple[Recording, list[VaultFile]]) -> None:
    for unused in result[1]:
        vault.delete(unused.id)


def _unmoved(connection: Connection, pairs: Sequence[Pair]) -> bool:
    query = select(tables.recordings.c.id, tables.recordings.c.revision)
    return {old.id: old.revision for old, _ in pairs} == {
        id: revision
        for batch in batches(old.id for old, _ in pairs)
        for id, revision in connection.execute(query.where(tables.recordings.c.id.in_(batch)))
    }


def _store(
    tx: Transaction,
    pairs: list[Pair],
    objects: list[VaultFile],
    in_transaction: Alongside | None,
    action: str,
    details: Mapping[str, object],
    note: str | None,
) -> list[Recording]:
    tainted = find_tampered(
        tx.corpus, tx.connection, {side.id: old for old, _ in pairs for side in old.sides}
    )
    # Before `in_transaction`, in which a verifier who corrects their open side saves their own listening again.
    _forget_listening(tx, [side for old, new in pairs for side in find_sent_back(old, new)])
    if in_transaction:
        in_transaction(tx)
    pairs = [(old, new) for (old, _), new in zip(pairs, _with_speakers(tx, pairs), strict=True)]
    marks: dict[str, str | None] = {}
    changed: set[str] = set()
    for old, new in pairs:
        for before, side in ((old.side(side.id), side) for side in new.sides):
            if side.id in tainted and side.state == "verified":
                raise Damaged(
                    f"Side {side.id} was changed from outside: {tainted[side.id]}. Nothing was changed. "
                    "Return that side in `corpus verify`, so that it is checked again."
                )
            if side != before or side.id in tainted or digest_side(new, side) != digest_side(old, before):
                attests = "verified" in (before.state, side.state) or side.id in tainted
                marks[side.id] = digest_side(new, side) if attests else None
                changed.update(name for name in _ASPECTS if getattr(side, name) != getattr(before, name))
    tx.keep(objects)
    save_recordings(tx, pairs)
    _remove_annotators(tx, pairs)
    if marks:
        states = {
            side.state for old, new in pairs for side in new.sides if side.state != old.side(side.id).state
        }
        tx.log(
            action, {**details, "changed": sorted(changed), "states": sorted(states)}, note=note, marks=marks
        )
    return [new for _, new in pairs]


def _forget_listening(tx: Transaction, sides: Iterable[str]) -> None:
    """Makes every verifier hear these sides from the start."""
    afresh = update(visits).where(visits.c.stage == "verify").values(heard=b"", position=0)
    for batch in batches(sides):
        tx.execute(afresh.where(visits.c.side.in_(batch)))


def _remove_annotators(tx: Transaction, pairs: list[Pair]) -> None:
    """Deletes the rows of members who have undone their move of a side."""
    own = tables.side_annotators
    for old, new in pairs:
        for side in new.sides:
            for member in old.side(side.id).annotators - side.annotators:
                tx.execute(delete(own).where(own.c.side == side.id, own.c.member == member))


def _with_speakers(tx: Transaction, pairs: list[Pair]) -> list[Recording]:
    """With their speakers' labels as they are under the lock. An annotated side must have what trials need."""
    attributed = {side.speaker for _, new in pairs for side in new.sides if side.speaker}
    known, restricted = (
        load_speaker_labels(tx.corpus, tx.connection, attributed),
        find_restricted_speakers(tx.connection),
    )
    problems = []

    def completed(side: Side) -> Side:
        if side.speaker and (side.speaker not in known or (side.speaker in restricted) != side.restricted):
            raise Stale(f"Speaker {side.speaker} has just been merged, restricted or erased. Try again.")
        labels = known.get(side.speaker or "", {})
        if side.state in ("annotated", "verified") and (
            missing := find_missing_labels(side.speaker, labels, side.labels)
        ):
            problems.append(f"side {side.id} needs {' and '.join(missing)}")
        return side if labels == side.speaker_labels else replace(side, speaker_labels=labels)

    recordings = [replace(new, sides=tuple(map(completed, new.sides))) for _, new in pairs]
    if problems:
        raise Problems("Nothing was changed. To count as annotated:", problems)
    return recordings
