"""The one way that sides change, for the terminal UI, imports and every command alike.

1. Read the recordings in one view, and apply the rules.
2. Measure the sides, and write any new anonymised audio to the vault.
3. Take the corpus-wide lock. If someone has changed one of the recordings meanwhile, start again.
4. Write the rows and the signed log entry, and commit.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

from sqlalchemy import Connection, select, update

from corpus.errors import Damaged, Problems, Stale
from corpus.parallel import Progress, map_in_processes, no_progress
from corpus.records.attestation import digest_side, find_tampered
from corpus.records.recording import Change, Recording, pair_sides
from corpus.records.recording_rows import advance_revisions, load_sides, save_recordings
from corpus.records.render import needs_rendering, render_recording
from corpus.records.rules import Edit, EditContext, apply_edits, find_missing_labels, find_sent_back
from corpus.records.speakers import find_restricted_speakers, load_speaker_labels
from corpus.store import tables
from corpus.store.corpus import Corpus, Transaction
from corpus.store.database import select_among
from corpus.store.roster import Right
from corpus.store.vault import Vault, VaultFile

_MOST_ATTEMPTS = 20
_LOGGED_ASPECTS = ("speaker", "labels", "spans", "remarks", "state", "restricted")


@dataclass(frozen=True)
class _Request:
    """The arguments of `save_edits`, which every attempt shares."""

    action: str
    edits: Mapping[str, Edit]
    annotating: bool
    in_transaction: Callable[[Transaction], None] | None
    details: Mapping[str, object]
    note: str | None

    @property
    def right(self) -> Right:
        if any(edit.needs_manager for edit in self.edits.values()):
            return Right.MANAGE
        return Right.ANNOTATE


def save_edits(
    corpus: Corpus,
    action: str,
    edits: Iterable[Edit],
    *,
    annotating: bool = False,
    in_transaction: Callable[[Transaction], None] | None = None,
    details: Mapping[str, object] | None = None,
    note: str | None = None,
    progress: Progress = no_progress,
) -> dict[str, Recording]:
    """Makes all the edits, one a side, or none. Gives each edited side's recording as it now is.

    action, details, note  go into the log, unless the edits change nothing
    annotating             true on the first pass in the terminal UI
    in_transaction         runs under the lock before the sides are saved: to create a speaker, or renew a claim
    """
    by_side = {edit.side: edit for edit in edits}
    details = dict(details or {})
    if len(by_side) == 1:
        (only,) = by_side.values()
        note = note or only.note
        if only.heard is not None:
            details["heard"] = math.floor(only.heard * 1000) / 1000  # rounded down, so that 1 means all
    request = _Request(action, by_side, annotating, in_transaction, details, note)
    corpus.require(request.right)
    for _ in range(_MOST_ATTEMPTS):
        saved = _attempt(corpus, request, progress)
        if saved is not None:
            return {
                side.id: recording for recording in saved for side in recording.sides if side.id in by_side
            }
    raise Stale("Others kept changing these sides. Nothing was changed. Try again.")


def preview_edits(
    corpus: Corpus, connection: Connection, edits: Mapping[str, Edit], annotating: bool = False
) -> list[Change]:
    """Gives the recordings before and after these edits, which go by side. Nothing is measured or written."""
    by_side = load_sides(corpus, connection, edits)
    gone = edits.keys() - by_side.keys()
    if gone:
        raise Stale(f"Side {min(gone)} is not in the corpus, or no longer. Nothing was changed.")
    to_approve = [side for side, edit in edits.items() if edit.step == "approve"]
    context = EditContext(
        member=corpus.me.id,
        keys=corpus.keys,
        annotating=annotating,
        solo=corpus.settings.solo,
        sealed=corpus.sealed,
        restricted=find_restricted_speakers(connection),
        first_pass=find_first_pass(connection, corpus.me.id, to_approve),
    )
    recordings = {recording.id: recording for recording in by_side.values()}
    return [(old, apply_edits(old, edits, context)) for _, old in sorted(recordings.items())]


def find_first_pass(connection: Connection, member: str, sides: Iterable[str]) -> set[str]:
    """Finds which of these sides the member annotated. One that they only moved is not among them."""
    own_work, mentions, log = tables.side_annotators, tables.log_sides, tables.log
    annotated = select(mentions).join(log).where(mentions.c.side == own_work.c.side)
    annotated = annotated.where(log.c.member == member, log.c.action == "annotate")
    query = select(own_work.c.side).where(own_work.c.member == member, annotated.exists())
    return {row.side for row in select_among(connection, query, own_work.c.side, sides)}


def _attempt(corpus: Corpus, request: _Request, progress: Progress) -> list[Recording] | None:
    """Gives the recordings as they are saved, or None if someone else changed one of them first."""
    with corpus.read() as connection:
        previewed = preview_edits(corpus, connection, request.edits, request.annotating)
        keys_and_fields = (corpus.keys, corpus.fields)
    unchanged = [old for old, new in previewed if old == new]
    changes = [(old, advance_revisions(old, new)) for old, new in previewed if old != new]
    if not changes and request.in_transaction is None:
        return unchanged
    new_files: list[VaultFile] = []
    try:
        changes = _render(corpus.vault, changes, new_files, progress)
        with corpus.write(request.right) as tx:
            if (corpus.keys, corpus.fields) != keys_and_fields or _any_outdated(tx.connection, previewed):
                return None
            saved = _save(tx, request, changes, new_files)
            new_files = []  # A commit that reports an error may yet have happened, so a sweep must decide.
        return unchanged + saved
    except Damaged:
        # A sealed side's audio is replaced when someone else zeroes more of it.
        with corpus.read() as connection:
            if _any_outdated(connection, previewed):
                return None
        raise
    finally:
        for file in new_files:
            corpus.vault.delete(file.id)


def _render(
    vault: Vault, changes: list[Change], new_files: list[VaultFile], progress: Progress
) -> list[Change]:
    """Brings measures and audio up to date. Each file joins `new_files` at once, so that a failure leaves none."""
    due = [(old, new) for old, new in changes if needs_rendering(old, new)]
    rendered = {}
    results = map_in_processes(partial(render_recording, vault), due, partial(_delete_files, vault))
    with closing(results):
        for recording, files in results:
            new_files += files
            rendered[recording.id] = recording
            progress(len(rendered), len(due))
    return [(old, rendered.get(old.id, new)) for old, new in changes]


def _delete_files(vault: Vault, rendering: tuple[Recording, list[VaultFile]]) -> None:
    _, files = rendering
    for file in files:
        vault.delete(file.id)


def _any_outdated(connection: Connection, changes: Sequence[Change]) -> bool:
    as_read = {old.id: old.revision for old, _ in changes}
    id, revision = tables.recordings.c["id", "revision"]
    return as_read != {
        row.id: row.revision for row in select_among(connection, select(id, revision), id, as_read)
    }


def _save(
    tx: Transaction, request: _Request, changes: list[Change], files: list[VaultFile]
) -> list[Recording]:
    tampered = find_tampered(tx.corpus, tx.connection, {s.id: old for old, _ in changes for s in old.sides})
    # This comes first, since a verifier who corrects their open side saves their own listening again.
    _forget_listening(tx, changes)
    if request.in_transaction:
        request.in_transaction(tx)
    changes = _refresh_speakers(tx, changes)
    _require_annotated_in_full(changes)
    marks = _attest(changes, tampered)
    tx.keep(files)
    save_recordings(tx, changes)
    if marks:
        tx.log(request.action, {**request.details, **_summarise(changes)}, note=request.note, marks=marks)
    return [new for _, new in changes]


def _forget_listening(tx: Transaction, changes: Iterable[Change]) -> None:
    """Makes every verifier hear the sides that are sent back from the start."""
    visits = tables.visits
    afresh = update(visits).where(visits.c.stage == "verify").values(heard=b"", position=0)
    tx.execute_among(
        afresh, visits.c.side, (side for old, new in changes for side in find_sent_back(old, new))
    )


def _refresh_speakers(tx: Transaction, changes: Sequence[Change]) -> list[Change]:
    """Gives each side its speaker's labels as they are under the lock."""
    speakers = {side.speaker for _, new in changes for side in new.sides if side.speaker}
    labels = load_speaker_labels(tx.corpus, tx.connection, speakers)
    restricted = find_restricted_speakers(tx.connection)
    refreshed = []
    for old, new in changes:
        sides = []
        for side in new.sides:
            speaker = side.speaker
            if speaker and (speaker not in labels or side.restricted != (speaker in restricted)):
                raise Stale(f"Speaker {speaker} has just been merged, restricted or erased. Try again.")
            current = labels[speaker] if speaker else {}
            sides.append(side if side.speaker_labels == current else replace(side, speaker_labels=current))
        refreshed.append((old, replace(new, sides=tuple(sides))))
    return refreshed


def _require_annotated_in_full(changes: Sequence[Change]) -> None:
    problems = []
    for _, side in pair_sides(changes):
        missing = find_missing_labels(side.speaker, side.speaker_labels, side.labels)
        if missing and side.state in ("annotated", "verified"):
            problems.append(f"side {side.id} needs {' and '.join(missing)}")
    if problems:
        raise Problems("Nothing was changed. To count as annotated:", problems)


def _attest(changes: Sequence[Change], tampered: Mapping[str, str]) -> dict[str, str | None]:
    """Gives the log's marks for the sides that change. A signature must never bless an edit from outside."""
    marks: dict[str, str | None] = {}
    for old, new in changes:
        for before, after in pair_sides([(old, new)]):
            if after.id in tampered and after.state == "verified":
                raise Damaged(
                    f"Side {after.id} was changed from outside: {tampered[after.id]}. Nothing was changed. "
                    "Return that side in `corpus verify`, so that it is checked again."
                )
            digest = digest_side(new, after)
            was_verified = before.state == "verified" or after.id in tampered
            # A span on another channel changes a side's digest, and not the side.
            if after != before or after.id in tampered or digest != digest_side(old, before):
                marks[after.id] = digest if digest or was_verified else None
    return marks


def _summarise(changes: Sequence[Change]) -> dict[str, list[str]]:
    """Says for the log which aspects of the sides changed, and which states they reached."""
    aspects: set[str] = set()
    states = set()
    for before, after in pair_sides(changes):
        aspects.update(name for name in _LOGGED_ASPECTS if getattr(after, name) != getattr(before, name))
        if after.state != before.state:
            states.add(after.state)
    return {"changed": sorted(aspects), "states": sorted(states)}
