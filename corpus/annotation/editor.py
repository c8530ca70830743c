"""The side that is open at a desk. Every edit is committed before it returns, and can be undone."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from sqlalchemy import Connection, select

from corpus.annotation import attribution
from corpus.annotation.tracks import Track, Tracks
from corpus.audio.spans import Range, Span, gaps, subtract, support, total
from corpus.errors import BadInput, NotAllowed, Stale
from corpus.fields.declarations import Field, Value
from corpus.records.calls import load_case_names
from corpus.records.changes import Edit, save_edits
from corpus.records.queue import guessed_language, pass_on
from corpus.records.recording import Recording, Side
from corpus.records.recording_rows import load_sides
from corpus.records.rules import Step, Unheard, may_verify, require_second_listener
from corpus.records.side_search import SideRow, list_sides_of
from corpus.records.speakers import label_speakers
from corpus.records.visits import ClaimHolder, Visit
from corpus.records.zeroing import find_lasting_zeros
from corpus.store.corpus import Corpus, Transaction
from corpus.store.roster import Right
from corpus.store.tables import recordings, sides

_CARRIED_OVER = ("language", "proficiency")
_SLIVER_SECONDS = 0.01


class SideEditor:
    """`speaker` and `labels` are what finishing would store: the side's own, or else what is proposed.

    It is `lost` once it has left the corpus, or someone has taken it after its claim expired. Edits add to
    `unverified` the channels that they send back to be verified. `restarts` counts the times that a
    verifier's listening has had to start afresh.
    """

    speaker: attribution.Candidate | None
    labels: dict[str, Value]
    likely: list[attribution.Candidate]
    siblings: list[SideRow]
    unheard: list[Range]

    def __init__(
        self, corpus: Corpus, holder: ClaimHolder, visit: Visit, recording: Recording, tape: Tracks
    ) -> None:
        self.corpus, self.visit, self.tape, self.id = corpus, visit, tape, visit.side
        self.rate, self.length = recording.rate, recording.samples
        self._holder, self._logged, self.lost = holder, False, False
        self.unverified: list[str] = []
        self.restarts = 0
        self._undo: list[Side] = []
        self._redo: list[Side] = []
        self._opened, self._earlier = recording.side(self.id), replace(visit)
        self._before_my_edits = self._opened
        self._take(recording)
        self._consult()

    @property
    def track(self) -> Track:
        return self.tape.tracks[self.id]

    @property
    def other_sides(self) -> list[Side]:
        """The recording's other sides that may be played."""
        return [side for side in self.recording.others(self.stored) if not side.restricted]

    @property
    def other_tracks(self) -> list[Track]:
        return [self.tape.tracks[side.id] for side in self.other_sides]

    @property
    def verifying(self) -> bool:
        return self.visit.stage == "verify"

    @property
    def needs_someone_else(self) -> bool:
        """Whether it waits to be verified, and is this verifier's own work."""
        waiting = self.verifying and self.stored.state == "annotated"
        return waiting and not may_verify(self.stored, self.corpus.me.id, self.corpus.settings.solo)

    @property
    def remarks(self) -> str:
        return self.stored.text(self.corpus.keys, "remarks")

    @property
    def note(self) -> str:
        """Why it was returned or discarded."""
        return self.stored.text(self.corpus.keys, "note")

    @property
    def share_heard(self) -> float:
        return 1 - total(self.unheard) / max(total(self._to_hear), 1)

    @property
    def left_as_returned(self) -> bool:
        """It was returned, and nothing has been changed since it was opened."""
        return self.stored.returned and not self._undo

    def sound_of(self, track: Track) -> list[Range]:
        """Gives what may not be skipped. For a verifier that includes echo, which may be released later."""
        return track.not_silent if self.verifying else track.audible

    def zeroed_on(self, side: Side) -> list[Range]:
        """Gives what can never be released of one of the recording's sides."""
        return find_lasting_zeros(self.recording, side, self.tape.frames)

    def hear(self, ranges: Iterable[Range]) -> None:
        self.visit.heard = support([*self.visit.heard, *ranges])
        left = subtract(self._to_hear, self.visit.heard)
        self.unheard = [(start, end) for start, end in left if end - start > _SLIVER_SECONDS * self.rate]

    def log_listening(self) -> None:
        """Call it before any sound of this recording is played."""
        if not self._logged:
            with self.corpus.write(Right.ANNOTATE) as tx:
                tx.log("listen", {"stage": self.visit.stage}, list(self.tape.tracks))
            self._logged = True

    def save_place(self) -> None:
        """Saves the playhead and what has been heard, and renews the claim."""
        with self.corpus.write(Right.ANNOTATE) as tx:
            self._claim(tx)
            self.save_visit(tx, self.visit)
            outdated = self.verifying and self._changed_elsewhere(tx.connection)
        if outdated:
            self.reload()
            raise Stale(f"Someone else has changed side {self.id}.")

    def save_visit(self, tx: Transaction, visit: Visit) -> None:
        """Saves the visit, but without a verifier's listening that no longer counts."""
        if self.verifying:
            waiting = self.stored.state == "annotated" and visit.outcome not in ("return", "discard")
            if not waiting or self._changed_elsewhere(tx.connection):
                visit = replace(visit, heard=[], position=0)
        visit.save(tx)

    def set_spans(self, spans: Iterable[Span]) -> None:
        self._edit(Edit(self.id, spans=tuple(spans)))

    def zero_unheard(self) -> None:
        """Puts anonymise spans over all that has not been heard."""
        self.set_spans([*self.stored.spans, *(Span(start, end, "anonymise") for start, end in self.unheard)])

    def attribute(self, speaker: str) -> None:
        self._edit(Edit(self.id, speaker=speaker))

    def swap_speakers(self, other: Side) -> None:
        """Exchanges speakers with another side of the recording. It cannot be undone, but can be repeated."""
        edits = [
            Edit(self.id, self.stored.revision, speaker=other.speaker),
            Edit(other.id, other.revision, speaker=self.stored.speaker),
        ]
        try:
            save_edits(
                self.corpus, self.visit.stage, edits, annotating=self._annotating, in_transaction=self._claim
            )
        finally:
            self.reload()

    def label(self, labels: Mapping[str, Value | None]) -> None:
        """Stored spellings; None clears one."""
        self._edit(Edit(self.id, labels=labels))

    def value(self, field: Field) -> Value | None:
        """Of a field of the side's, or of its speaker's."""
        labels = self.labels if field.owner == "side" else self.speaker.labels if self.speaker else {}
        return labels.get(field.name)

    def set_value(self, field: Field, value: Value | None) -> None:
        """A speaker's label holds for all their sides, and is not undone."""
        if field.owner == "side":
            self.label({field.name: value})
        elif self.speaker:
            with self.corpus.write(Right.ANNOTATE) as tx:
                label_speakers(tx, {self.speaker.speaker: {field.name: value}})
            self.reload()

    def remark(self, text: str) -> None:
        self._edit(Edit(self.id, remarks=text))

    def undo(self) -> str:
        """Gives what went back: "spans", "speaker", "labels" or "remarks"."""
        return self._restore(self._undo, self._redo, "undo")

    def redo(self) -> str:
        return self._restore(self._redo, self._undo, "redo")

    def check_finishable(self) -> None:
        """Whatever listening cannot mend."""
        self.corpus.require_unsealed()
        if self.verifying:
            if self.stored.state != "annotated":
                raise NotAllowed(f"This side is {self.stored.state}. Only an annotated side can be accepted.")
            require_second_listener(self.stored, self.corpus.me.id, self.corpus.settings.solo)

    def finish(self, regardless: bool = False) -> None:
        """Submits on the first pass, and accepts on the second.

        An annotator can submit `regardless` of what they have not heard. A verifier cannot.
        """
        self.check_finishable()
        if self.verifying:
            self._end("accept", Edit(self.id))
            return
        if self.unheard and not regardless:
            raise Unheard(f"{total(self.unheard) / self.rate:.1f} s of this side have not been heard.")
        speaker = self.speaker.speaker if self.speaker else None
        self._end("submit", Edit(self.id, speaker=speaker, labels=self.labels))

    def approve(self) -> None:
        """Passes the side as it is, on a manager's word."""
        self.check_finishable()
        self._end("approve", Edit(self.id))

    def hand_over(self) -> None:
        """Ends a verifier's visit to a side that is their own work, and leaves it for someone else."""
        if not self.visit.changed_speaker:
            return  # Progress counts every visit that has ended as a verification.
        with self.corpus.write(Right.ANNOTATE) as tx:
            self.save_visit(tx, replace(self.visit, outcome="move"))
        self.visit.outcome = "move"

    def send_back(self, note: str) -> None:
        if not note.strip():
            raise BadInput("Say what the annotator should change.")
        self._end("return", Edit(self.id, note=note))

    def discard(self, reason: str) -> None:
        self._end("discard", Edit(self.id, note=reason))

    def pass_on(self, language: str | None = None, whole_number: bool = False) -> int:
        """Gives the number of sides passed on."""
        self.corpus.require_unsealed()
        with self.corpus.write(Right.ANNOTATE) as tx:
            self._claim(tx)
            self.save_visit(tx, replace(self.visit, outcome="pass"))
            number = pass_on(tx, self.visit.stage, self.id, language, whole_number)
        self.visit.outcome = "pass"
        return number

    def reload(self) -> None:
        """After a change that was not made through this object."""
        with self.corpus.read() as connection:
            recording = load_sides(self.corpus, connection, [self.id]).get(self.id)
        if recording is None:
            self.lost = True
            return
        if recording.side(self.id).revision != self.stored.revision:
            self._undo.clear()
            self._redo.clear()
            self._before_my_edits = recording.side(self.id)
            self._restart_listening()
        self._take(recording)
        self._consult()

    @property
    def _annotating(self) -> bool:
        """Whether edits are first-pass work. A verifier's are too, on a side that nobody has submitted."""
        return not self.verifying or self.stored.state == "new"

    def _changed_elsewhere(self, connection: Connection) -> bool:
        revision: int | None = connection.scalar(select(sides.c.revision).where(sides.c.id == self.id))
        return revision != self.stored.revision

    def _restart_listening(self) -> None:
        if self.verifying:
            self.visit.heard = []
            self.visit.position = 0
            self.restarts += 1

    def _moves_back(self, edit: Edit) -> bool:
        """Whether a verifier's edit restores the speaker that someone else had chosen."""
        found = self._before_my_edits
        if self._annotating or self.corpus.me.id in found.annotators:
            return False
        return edit.speaker == found.speaker and self.stored.speaker != found.speaker

    def _claim(self, tx: Transaction) -> None:
        self.lost = True
        self._holder.claim(tx, self.id)
        self.lost = False

    def _edit(self, edit: Edit) -> None:
        before = self.stored
        self._write(edit)
        if self.stored.revision != before.revision and not self.corpus.sealed:
            self._undo.append(before)
            self._redo.clear()

    def _restore(self, source: list[Side], target: list[Side], verb: str) -> str:
        if not source:
            raise BadInput(f"There is nothing to {verb}.")
        now, then = self.stored, source[-1]
        labels = {**dict.fromkeys(now.labels), **then.labels}
        remarks = then.text(self.corpus.keys, "remarks")
        self._write(Edit(self.id, speaker=then.speaker, labels=labels, spans=then.spans, remarks=remarks))
        source.pop()
        target.append(now)
        differing = (
            name for name in ("spans", "speaker", "labels") if getattr(now, name) != getattr(then, name)
        )
        return next(differing, "remarks")

    def _end(self, step: Step, edit: Edit) -> None:
        self._write(replace(edit, step=step, heard=self.share_heard))

    def _write(self, edit: Edit) -> None:
        before, visit = self.stored, self._visit_after(edit)

        def alongside(tx: Transaction) -> None:
            self._claim(tx)
            self.save_visit(tx, visit)

        try:
            changed = save_edits(
                self.corpus,
                visit.stage,
                [replace(edit, revision=before.revision, moved_back=self._moves_back(edit))],
                annotating=self._annotating,
                in_transaction=alongside,
                details={"step": edit.step} if edit.step else None,
            )
        except Stale:
            self.reload()
            raise
        vars(self.visit).update(vars(visit))
        verified = {side.id for side in self.recording.sides if side.state == "verified"}
        if before.state == "verified" and changed[self.id].side(self.id).state == "annotated":
            self._restart_listening()
        self._take(changed[self.id])
        self.unverified += [
            s.channel for s in self.recording.sides if s.id in verified and s.state == "annotated"
        ]
        if not edit.step and (self.stored.speaker, self.stored.labels) != (before.speaker, before.labels):
            self._consult()

    def _visit_after(self, edit: Edit) -> Visit:
        """An edit that was undone does not count as a correction."""
        spans = self.stored.spans if edit.spans is None else edit.spans
        grown = subtract((span.range for span in spans), (span.range for span in self._opened.spans))
        speaker = edit.speaker if isinstance(edit.speaker, str) else self.stored.speaker
        return replace(
            self.visit,
            outcome=edit.step,
            changed_speaker=self._earlier.changed_speaker or speaker != self._opened.speaker,
            added_span=self._earlier.added_span or bool(grown),
        )

    def _take(self, recording: Recording) -> None:
        self.recording, self.stored = recording, recording.side(self.id)
        self.spans = recording.spans_on(self.stored)
        self.zeroed = self.zeroed_on(self.stored)
        self.sounding = gaps(self.zeroed, self.length)
        self._to_hear = subtract(self.sound_of(self.track), self.zeroed)
        self.hear([])

    def _consult(self) -> None:
        corpus, stored = self.corpus, self.stored
        with corpus.read() as connection:
            self.likely = attribution.find_likely_speakers(corpus, connection, self.recording, stored)
            own = next((one for one in self.likely if one.speaker == stored.speaker), None)
            proposing = self.visit.stage == "annotate" and stored.state in ("new", "discarded")
            by_number = self.visit.stage == "annotate" and stored.call["number"]
            group = ("number", by_number) if by_number else ("speaker", stored.speaker)
            self.siblings = list_sides_of(corpus, connection, *group) if group[1] else []
            heard_there = {line.speaker for line in self.siblings if line.speaker}
            self.speaker = own or (
                attribution.propose_speaker(self.likely, heard_there) if proposing else None
            )
            self.labels = {**(self._start(connection) if proposing else {}), **stored.labels}
            self.case = load_case_names(corpus, connection).get(self.recording.case or 0)

    def _start(self, connection: Connection) -> dict[str, Value]:
        """Where the form starts."""
        corpus, table = self.corpus, self.corpus.labels.side
        start = {field.name: field.usual for field in corpus.fields.side if field.usual is not None}
        if self.speaker:
            carried = [table.c[name] for name in _CARRIED_OVER if name in table.c]
            query = select(*carried).join_from(table, sides, table.c.id == sides.c.id).join(recordings)
            query = query.where(
                sides.c.speaker == self.speaker.speaker, sides.c.state.in_(("annotated", "verified"))
            )
            last = connection.execute(query.order_by(recordings.c.start.desc().nulls_last()).limit(1)).first()
            start |= {name: value for name, value in (last._asdict() if last else {}).items() if value}
        if "language" not in start and (guess := guessed_language(connection, self.id, "annotate")):
            start["language"] = guess
        return start
