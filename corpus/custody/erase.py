"""Removes a person, a case or a recording for good. The log keeps the fact."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from sqlalchemy import Connection, select

from corpus.custody.restrict import LIFTED, RESTRICTED
from corpus.errors import BadInput, Stale
from corpus.parallel import Progress, bounded_map, no_progress, threads
from corpus.records import removal
from corpus.records.attestation import logged_change
from corpus.records.calls import load_case_names
from corpus.records.holding import OTHER_PERSON, find_matches, find_pseudonyms, held_sides
from corpus.records.recording import Recording
from corpus.records.recording_rows import find_recordings_of, load_recordings, save_recordings
from corpus.records.removal import Remainder, forget_parties, render_remainder
from corpus.store import log, tables
from corpus.store.corpus import Corpus, Transaction
from corpus.store.roster import Right
from corpus.store.scrub import scrub
from corpus.text import name_key

ErasureKind = Literal["speaker", "case", "recording"]

_FINDING = {
    "speaker": "`corpus speakers --reveal` lists their numbers.",
    "case": "An erased case is known only by its number.",
    "recording": "`corpus sides --reveal --columns recording,file` lists their ids.",
}


@dataclass(frozen=True)
class Erasure:
    """What an erasure takes, and where copies are. With `done`, only the last sweep of the disk may be left.

    echo_exports  hold only the other parties' sides, in which this party may be faintly heard
    lookalikes    other sides that `lookup` finds by this speaker's number, handset or SIM, which stay
    freed         sides that were held for a number, handset or SIM that it took; known only afterwards
    """

    kind: ErasureKind
    id: str
    sides: frozenset[str]
    recordings: list[Recording]
    exports: list[str]
    echo_exports: list[str]
    backups: list[str]
    lookalikes: list[str]
    done: bool = False
    freed: tuple[str, ...] = ()

    @property
    def survivors(self) -> list[str]:
        return [side.id for found in self.recordings for side in found.sides if side.id not in self.sides]

    @property
    def restricted(self) -> list[str]:
        """Other speakers who are kept as evidence, and whose sides or originals go too."""
        held = {side.speaker for found in self.recordings for side in found.sides if side.restricted}
        return sorted(filter(None, held - {self.id}))


def plan_erasure(corpus: Corpus, kind: ErasureKind, named: str) -> Erasure:
    """A case is named by its number or its name."""
    corpus.require(Right.MANAGE)
    with corpus.read() as connection:
        return _plan(corpus, connection, kind, _id_of(corpus, connection, kind, named.strip()))


def erase(corpus: Corpus, planned: Erasure, reason: str, progress: Progress = no_progress) -> Erasure:
    """Gives the erasure as it was carried out. It raises until nothing is left on the disk."""
    corpus.require(Right.MANAGE)
    if not reason.strip():
        raise BadInput("Say why: --reason TEXT.")
    if not planned.done:
        shared = [
            old for old in planned.recordings if any(side.id not in planned.sides for side in old.sides)
        ]
        remainders = []
        with threads() as executor:
            for left in bounded_map(
                lambda old: render_remainder(corpus.vault, old, planned.sides), shared, executor
            ):
                remainders.append(left)
                progress(len(remainders), len(shared))
        with corpus.write(Right.MANAGE) as tx:
            now = _plan(corpus, tx.connection, planned.kind, planned.id)
            if now.recordings != planned.recordings:
                raise Stale("Someone changed these sides meanwhile. Nothing was erased. Repeat the command.")
            held = held_sides(tx.connection) - now.sides
            _remove(tx, now, remainders, reason)
            planned = replace(now, freed=tuple(sorted(held - held_sides(tx.connection))))
    scrub(corpus)
    return planned


def _remove(tx: Transaction, planned: Erasure, remainders: list[Remainder], reason: str) -> None:
    touched = [*planned.sides, *planned.survivors]
    removal.forget_notes(tx, set(touched))
    copies = {"exports": planned.exports, "echo_exports": planned.echo_exports, "backups": planned.backups}
    with logged_change(tx, "erase", touched, {planned.kind: planned.id, **copies}, reason):
        left = [found.new for found in remainders]
        tx.keep([stored for found in remainders for stored in found.objects])
        save_recordings(tx, [(found.old, found.new) for found in remainders])
        removal.remove_sides(tx, planned.sides)
        removal.remove_sources(tx, [new.id for new in left], tombstones=True)
        sources = (
            {"id": r.id, "samples_object": r.samples_object, "frames_object": r.frames_object} for r in left
        )
        tx.update(tables.recordings, sources)
        forget_parties(tx, left)
        if planned.kind == "speaker":
            tx.delete(tables.speakers.c.id, [planned.id])
            _forget_why_restricted(tx, planned.id)
        whole = {old.id for old in planned.recordings} - {new.id for new in left}
        removal.remove_recordings(tx, whole, tombstones=True)


def _id_of(corpus: Corpus, connection: Connection, kind: ErasureKind, named: str) -> str:
    if kind != "case":
        return named
    by_name = {name_key(name): str(id) for id, name in load_case_names(corpus, connection).items()}
    id = by_name.get(name_key(named), named)
    if id != named and named in by_name.values():
        raise BadInput(
            f'"{named}" is the number of one case and the name of case {id}. Erase its recordings instead.'
        )
    return id


def _plan(corpus: Corpus, connection: Connection, kind: ErasureKind, id: str) -> Erasure:
    sides, calls = tables.sides, tables.recordings
    key: str | int = id
    if kind == "case":
        key = int(id) if id.isdecimal() and len(id) < 10 else 0  # no case has the number 0
    table, column = {
        "speaker": (tables.speakers, sides.c.speaker),
        "case": (tables.cases, calls.c.case),
        "recording": (calls, calls.c.id),
    }[kind]
    if connection.scalar(select(table.c.id).where(table.c.id == key)) is None:
        return _earlier(connection, kind, id)
    erased = frozenset(connection.scalars(select(sides.c.id).join(calls).where(column == key)))
    owners = set(find_recordings_of(connection, erased).values())
    recordings = list(load_recordings(corpus, connection, owners).values())
    others = {side.id for recording in recordings for side in recording.sides} - erased
    entries, exports = log.find_entries_of(connection, erased), _exports(connection, erased)
    backups = tables.log.c.action.in_(["backup begun", "backup"]), tables.log.c.seq > min(entries, default=0)
    return Erasure(
        kind,
        id,
        erased,
        recordings,
        exports,
        [export for export in _exports(connection, others) if export not in exports],
        list(dict.fromkeys(entry.facts["backup"] for entry in log.read_entries(connection, *backups))),
        _lookalikes(connection, id, erased) if kind == "speaker" else [],
    )


def _lookalikes(connection: Connection, speaker: str, erased: frozenset[str]) -> list[str]:
    matches = find_matches(connection, find_pseudonyms(connection, [speaker]))
    return sorted({match.side.id for match in matches} - erased)


def _earlier(connection: Connection, kind: ErasureKind, id: str) -> Erasure:
    swept = log.find_last_entry(connection, "swept")
    for entry in log.read_entries(connection, tables.log.c.action == "erase"):
        facts = entry.facts
        # A case's name is gone by now, so a repeat that names a case means the one that is unfinished.
        if kind in facts and (
            facts[kind] == id or (kind == "case" and entry.seq > swept and not id.isdecimal())
        ):
            copies = facts["exports"], facts["echo_exports"], facts["backups"]
            return Erasure(kind, facts[kind], frozenset(), [], *copies, [], done=True)
    raise BadInput(f'There is no {kind} "{id}". {_FINDING[kind]}')


def _exports(connection: Connection, sides: Iterable[str]) -> list[str]:
    entries = log.find_entries_of(connection, sides)
    exports = connection.execute(select(tables.exports).order_by(tables.exports.c.first_entry))
    return [row.id for row in exports if not entries.isdisjoint(range(row.first_entry, row.last_entry + 1))]


def _forget_why_restricted(tx: Transaction, speaker: str) -> None:
    """By the speaker, since the sides that they had then may be someone else's by now."""
    found = log.read_entries(tx.connection, tables.log.c.action.in_([RESTRICTED, LIFTED, OTHER_PERSON]))
    tx.forget_notes([entry.seq for entry in found if entry.facts["speaker"] == speaker])
