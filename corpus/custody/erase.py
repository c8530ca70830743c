"""Removes a person, a case or a recording for good. The log keeps the fact."""

from collections.abc import Container
from dataclasses import dataclass, field, replace
from functools import partial

from corpus.audio.spans import support
from corpus.errors import BadInput, Stale
from corpus.parallel import Progress, bounded_map, no_progress, start_threads
from corpus.records import removal
from corpus.records.attestation import logged_change
from corpus.records.calls import load_case_names
from corpus.records.derived import Rewrite
from corpus.records.holding import find_held_sides, find_matches, find_pseudonyms
from corpus.records.recording import Recording
from corpus.records.recording_rows import find_recordings_of, load_recordings
from corpus.records.removal import ErasureKind
from corpus.records.render import find_whole_echo, render_recording
from corpus.records.stored_audio import StoredAudio, read_source_frames, write_source
from corpus.store import log
from corpus.store.corpus import Corpus, Transaction
from corpus.store.database import Connection
from corpus.store.roster import Right
from corpus.store.scrub import scrub
from corpus.store.vault import Vault
from corpus.text import name_key

_HOW_TO_FIND = {
    "speaker": "`corpus speakers --reveal` lists their numbers.",
    "case": "An erased case is known only by its number.",
    "recording": "`corpus sides --reveal --columns recording,file` lists their ids.",
}


@dataclass(frozen=True)
class Erasure:
    """What an erasure takes, and which exports and backups hold copies.

    echo_exports  hold only the other parties' sides, in which this party may be faintly heard
    lookalikes    other sides that `lookup` finds by this speaker's number, handset or SIM, which stay
    done          an earlier run deleted the rows, so only the scrubbing of the disk may be left
    freed         sides that were held for a number, handset or SIM that it took; known only afterwards
    """

    kind: ErasureKind
    id: str
    exports: list[str]
    echo_exports: list[str]
    backups: list[str]
    sides: frozenset[str] = frozenset()
    recordings: list[Recording] = field(default_factory=list)
    lookalikes: list[str] = field(default_factory=list)
    done: bool = False
    freed: tuple[str, ...] = ()

    @property
    def survivors(self) -> list[str]:
        """The other parties' sides of these recordings, which stay."""
        return [side.id for one in self.recordings for side in one.sides if side.id not in self.sides]

    @property
    def restricted(self) -> list[str]:
        """Other speakers who are kept as evidence, and whose sides or originals go too."""
        speakers = {side.speaker for one in self.recordings for side in one.sides if side.restricted}
        return sorted(speaker for speaker in speakers if speaker and speaker != self.id)


def plan_erasure(corpus: Corpus, kind: ErasureKind, named: str) -> Erasure:
    """Finds what erasing would take. A case is named by its number or its name, and the others by their id."""
    corpus.require(Right.MANAGE)
    id = named.strip()
    with corpus.read() as connection:
        if kind == "case":
            id = _find_case_number(corpus, connection, id)
        return _plan(corpus, connection, kind, id)


def erase(corpus: Corpus, planned: Erasure, reason: str, progress: Progress = no_progress) -> Erasure:
    """Carries an erasure out, and gives it as it turned out. It fails while anything is left on the disk."""
    corpus.require(Right.MANAGE)
    if not reason.strip():
        raise BadInput("Say why: --reason TEXT.")
    if planned.done:
        scrub(corpus)
        return planned
    remainders = []
    with start_threads() as executor:
        render = partial(_render_remainder, corpus.vault, planned.sides)
        for remainder in bounded_map(render, planned.recordings, executor):
            remainders.append(remainder)
            progress(len(remainders), len(planned.recordings))
    with corpus.write(Right.MANAGE) as tx:
        erasure = _plan(corpus, tx.connection, planned.kind, planned.id)
        if erasure.recordings != planned.recordings:
            raise Stale("Someone changed these sides meanwhile. Nothing was erased. Repeat the command.")
        held_before = find_held_sides(tx.connection) - erasure.sides
        _delete_rows(tx, erasure, remainders, reason)
        freed = held_before - find_held_sides(tx.connection)
    scrub(corpus)
    return replace(erasure, freed=tuple(sorted(freed)))


def _find_case_number(corpus: Corpus, connection: Connection, named: str) -> str:
    numbers = {name_key(name): str(id) for id, name in load_case_names(corpus, connection).items()}
    number = numbers.get(name_key(named), named)
    if number != named and named in numbers.values():
        raise BadInput(
            f'"{named}" is the number of one case and the name of case {number}. Erase its recordings instead.'
        )
    return number


def _plan(corpus: Corpus, connection: Connection, kind: ErasureKind, id: str) -> Erasure:
    sides = removal.find_sides_to_erase(connection, kind, id)
    if sides is None:
        return _find_earlier_erasure(connection, kind, id)
    recording_ids = set(find_recordings_of(connection, sides).values())
    recordings = list(load_recordings(corpus, connection, recording_ids).values())
    survivors = {side.id for recording in recordings for side in recording.sides}.difference(sides)
    exports = removal.find_exports_of(connection, sides)
    echo_exports = [one for one in removal.find_exports_of(connection, survivors) if one not in exports]
    backups = removal.find_backups_of(connection, sides)
    lookalikes = []
    if kind == "speaker":
        matches = find_matches(connection, find_pseudonyms(connection, [id]))
        lookalikes = sorted({match.side.id for match in matches}.difference(sides))
    return Erasure(kind, id, exports, echo_exports, backups, frozenset(sides), recordings, lookalikes)


def _find_earlier_erasure(connection: Connection, kind: ErasureKind, id: str) -> Erasure:
    # A case's name is gone by now, so a repeat that names a case means the one that is unfinished.
    by_name = kind == "case" and not id.isdecimal()
    last_scrub = log.find_last_entry(connection, "swept")
    for entry in removal.read_erasures(connection):
        facts = entry.facts
        if kind not in facts:
            continue
        if facts[kind] == id or (by_name and entry.seq > last_scrub):
            return Erasure(
                kind, facts[kind], facts["exports"], facts["echo_exports"], facts["backups"], done=True
            )
    raise BadInput(f'There is no {kind} "{id}". {_HOW_TO_FIND[kind]}')


def _render_remainder(vault: Vault, gone: Container[str], old: Recording) -> Rewrite:
    """Writes the other parties' sides as a source of their own, with the erased party's echo zeroed."""
    new = removal.drop_sides(old, gone)
    if not new.sides:
        return Rewrite(old, new)
    audio = StoredAudio(vault, old)
    frames = audio.frames()
    erased = [side for side in old.sides if side.id in gone]
    sides = []
    for side in new.sides:
        lost = list(side.lost)
        for other in erased:
            lost += find_whole_echo(old, side, other, frames)
        sides.append(replace(side, lost=tuple(support(lost))))
    new, files = render_recording(vault, (old, replace(new, sides=tuple(sides))))
    if old.has_source:
        names = [span.range for side in erased for span in side.spans if span.kind == "anonymise"]
        zeros = {side.id: support([*side.lost, *names]) for side in new.sides}
        new, source_files = write_source(audio, new, zeros, read_source_frames(vault, old))
        files += source_files
    return Rewrite(old, new, files)


def _delete_rows(tx: Transaction, erasure: Erasure, remainders: list[Rewrite], reason: str) -> None:
    touched = {*erasure.sides, *erasure.survivors}
    removal.forget_notes(tx, touched)
    copies = {"exports": erasure.exports, "echo_exports": erasure.echo_exports, "backups": erasure.backups}
    with logged_change(tx, "erase", touched, {erasure.kind: erasure.id, **copies}, reason):
        removal.save_remainders(tx, remainders)
        if erasure.kind == "speaker":
            removal.remove_speaker(tx, erasure.id)
