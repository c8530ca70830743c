"""Edits the side that is open in a session. Every edit is committed before it returns, and can be undone."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from corpus.annotation.attribution import Candidate, find_likely_speakers, propose_labels, propose_speaker
from corpus.annotation.tracks import Track, Tracks
from corpus.audio.spans import Range, Span, gaps, subtract, support, total
from corpus.errors import BadInput, Stale
from corpus.fields.declarations import Field, Value
from corpus.records.calls import load_case_names
from corpus.records.changes import save_edits
from corpus.records.recording import Recording, Side
from corpus.records.recording_rows import load_sides
from corpus.records.render import find_lasting_zeros
from corpus.records.rules import Edit, EditContext, Unheard, apply_edits, is_own_work, may_verify
from corpus.records.side_search import SideRow, list_sides_of, read_side_revision
from corpus.records.speakers import label_speakers
from corpus.records.visits import ClaimHolder, Visit
from corpus.records.waiting_sides import pass_on
from corpus.store.corpus import Corpus, Transaction
from corpus.store.database import Connection
from corpus.store.roster import Right

_SLIVER_SECONDS = 0.01  # A gap this short in what was heard does not count.


class SideEditor:
    """The open side, and a member's visit to it.

    stored      the side as it is stored, in `recording`
    speaker     the speaker that finishing would store: the side's own, or else the one proposed; `labels` likewise
    likely      the speakers for whom there is evidence
    siblings    the sides of its number on the first pass, or else of its speaker
    spans       all spans that bear on it; `zeroed` is what can never be released, and `sounding` is the rest
    unheard     what this member has yet to hear
    restarts    how often a verifier's listening has had to start afresh
    unverified  the channels that edits here have sent back to be verified
    lost        whether it has left the corpus, or someone took it after its claim expired
    """

    speaker: Candidate | None

    def __init__(
        self, corpus: Corpus, holder: ClaimHolder, visit: Visit, recording: Recording, tracks: Tracks
    ) -> None:
        self.corpus = corpus
        self.visit = visit
        self.tracks = tracks
        self.id = visit.side
        self.rate = recording.rate
        self.length = recording.samples
        self.restarts = 0
        self.unverified: list[str] = []
        self.lost = False
        self._holder = holder
        self._listening_logged = False
        self._undo: list[Side] = []
        self._redo: list[Side] = []
        self._visit_at_opening = replace(visit)
        self._side_at_opening = self._before_my_edits = recording.side(self.id)
        self._set_recording(recording)
        self._update_proposals()

    @property
    def track(self) -> Track:
        return self.tracks.by_side[self.id]

    @property
    def other_tracks(self) -> list[Track]:
        """The tracks of the recording's other sides that may be played."""
        others = self.recording.others(self.stored)
        return [self.tracks.by_side[side.id] for side in others if not side.restricted]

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
        """Whether it was returned, and nothing has been changed since it was opened."""
        return self.stored.returned and not self._undo

    def get_sound(self, track: Track) -> list[Range]:
        """Gives what may not be skipped. For a verifier that includes echo, which may be released later."""
        return track.not_silent if self.verifying else track.audible

    def find_zeros(self, side: Side) -> list[Range]:
        """Gives what can never be released of one of the recording's sides."""
        return find_lasting_zeros(self.recording, side, self.tracks.frames)

    def hear(self, ranges: Iterable[Range]) -> None:
        """Counts these ranges as heard."""
        self.visit.heard = support([*self.visit.heard, *ranges])
        left = subtract(self._to_hear, self.visit.heard)
        self.unheard = [(start, end) for start, end in left if end - start > _SLIVER_SECONDS * self.rate]

    def log_listening(self) -> None:
        """Logs, once, that this member listens to the recording. Call it before any of its sound is played."""
        if not self._listening_logged:
            with self.corpus.write(Right.ANNOTATE) as tx:
                tx.log("listen", {"stage": self.visit.stage}, list(self.tracks.by_side))
            self._listening_logged = True

    def save_place(self) -> None:
        """Saves the playhead and what has been heard, and renews the claim."""
        with self.corpus.write(Right.ANNOTATE) as tx:
            self._claim(tx)
            self.save_visit(tx, self.visit)
            outdated = self.verifying and self._is_outdated(tx.connection)
        if outdated:
            self.reload()
            raise Stale(f"Someone else has changed side {self.id}.")

    def save_visit(self, tx: Transaction, visit: Visit) -> None:
        """Saves the visit, but without a verifier's listening that no longer counts."""
        if self.verifying:
            waiting = self.stored.state == "annotated" and visit.outcome not in ("return", "discard")
            if not waiting or self._is_outdated(tx.connection):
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
        """Sets labels, given in their stored spellings. None clears one."""
        self._edit(Edit(self.id, labels=labels))

    def get_label(self, field: Field) -> Value | None:
        """Gives the label of the side, or of its speaker, for a field."""
        if field.owner == "side":
            return self.labels.get(field.name)
        return self.speaker.labels.get(field.name) if self.speaker else None

    def set_label(self, field: Field, value: Value | None) -> None:
        """Sets the label for a field. A speaker's holds for all their sides, and cannot be undone."""
        if field.owner == "side":
            self.label({field.name: value})
        elif self.speaker:
            with self.corpus.write(Right.ANNOTATE) as tx:
                label_speakers(tx, {self.speaker.speaker: {field.name: value}})
            self.reload()

    def remark(self, text: str) -> None:
        self._edit(Edit(self.id, remarks=text))

    def undo(self) -> str:
        """Undoes the last edit, and gives what went back: "spans", "speaker", "labels" or "remarks"."""
        return self._restore(self._undo, self._redo, "undo")

    def redo(self) -> str:
        return self._restore(self._redo, self._undo, "redo")

    def check_finishable(self) -> None:
        """Refuses now what would be refused even if the whole side had been heard."""
        corpus = self.corpus
        corpus.require_unsealed()
        if self.verifying:
            context = EditContext(
                corpus.me.id, corpus.keys, annotating=False, solo=corpus.settings.solo, sealed=False
            )
            apply_edits(self.recording, {self.id: Edit(self.id, step="accept", heard=1)}, context)

    def finish(self, regardless: bool = False) -> None:
        """Submits on the first pass, and accepts on the second.

        An annotator can submit `regardless` of what they have not heard. A verifier cannot.
        """
        self.check_finishable()
        if self.verifying:
            self._end(Edit(self.id, step="accept"))
            return
        if self.unheard and not regardless:
            raise Unheard(f"{total(self.unheard) / self.rate:.1f} s of this side have not been heard.")
        speaker = self.speaker.speaker if self.speaker else None
        self._end(Edit(self.id, step="submit", speaker=speaker, labels=self.labels))

    def approve(self) -> None:
        """Passes the side as it is, on a manager's word."""
        self.check_finishable()
        self._end(Edit(self.id, step="approve"))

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
        self._end(Edit(self.id, step="return", note=note))

    def discard(self, reason: str) -> None:
        self._end(Edit(self.id, step="discard", note=reason))

    def pass_on(self, language: str | None = None, whole_number: bool = False) -> int:
        """Passes on the side, or its whole number, with a guess at the language. Gives how many sides that is."""
        self.corpus.require_unsealed()
        with self.corpus.write(Right.ANNOTATE) as tx:
            self._claim(tx)
            self.save_visit(tx, replace(self.visit, outcome="pass"))
            number = pass_on(tx, self.visit.stage, self.id, language, whole_number)
        self.visit.outcome = "pass"
        return number

    def reload(self) -> None:
        """Reads the side again, after a change that was not made through this object."""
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
        self._set_recording(recording)
        self._update_proposals()

    @property
    def _annotating(self) -> bool:
        """Whether edits are first-pass work. A verifier's are too, on a side that nobody has submitted."""
        return not self.verifying or self.stored.state == "new"

    def _is_outdated(self, connection: Connection) -> bool:
        return read_side_revision(connection, self.id) != self.stored.revision

    def _restart_listening(self) -> None:
        if self.verifying:
            self.visit.heard = []
            self.visit.position = 0
            self.restarts += 1

    def _is_moving_back(self, edit: Edit) -> bool:
        """Tells whether a verifier's edit restores the speaker that someone else had chosen."""
        found = self._before_my_edits
        if self._annotating or is_own_work(found, self.corpus.me.id):
            return False
        return edit.speaker == found.speaker and self.stored.speaker != found.speaker

    def _claim(self, tx: Transaction) -> None:
        self.lost = True  # It stays so if the claim is refused.
        self._holder.claim(tx, self.id)
        self.lost = False

    def _edit(self, edit: Edit) -> None:
        before = self.stored
        self._write(edit)
        if self.stored.revision != before.revision and not self.corpus.sealed:
            self._undo.append(before)
            self._redo.clear()

    def _restore(self, source: list[Side], target: list[Side], verb: str) -> str:
        """Goes back to the last state in `source`, and puts the present one in `target`."""
        if not source:
            raise BadInput(f"There is nothing to {verb}.")
        now = self.stored
        then = source[-1]
        labels = {**dict.fromkeys(now.labels), **then.labels}  # None clears those that it did not have then.
        remarks = then.text(self.corpus.keys, "remarks")
        self._write(Edit(self.id, speaker=then.speaker, labels=labels, spans=then.spans, remarks=remarks))
        source.pop()
        target.append(now)
        for aspect in ("spans", "speaker", "labels"):
            if getattr(now, aspect) != getattr(then, aspect):
                return aspect
        return "remarks"

    def _end(self, edit: Edit) -> None:
        self._write(replace(edit, heard=self.share_heard))

    def _write(self, edit: Edit) -> None:
        before = self.stored
        visit = self._project_visit(edit)

        def claim_and_save_visit(tx: Transaction) -> None:
            self._claim(tx)
            self.save_visit(tx, visit)

        try:
            changed = save_edits(
                self.corpus,
                visit.stage,
                [replace(edit, revision=before.revision, moved_back=self._is_moving_back(edit))],
                annotating=self._annotating,
                in_transaction=claim_and_save_visit,
                details={"step": edit.step} if edit.step else None,
            )
        except Stale:
            self.reload()
            raise
        self.visit.outcome = visit.outcome
        self.visit.changed_speaker = visit.changed_speaker
        self.visit.added_span = visit.added_span
        self._note_unverified(changed[self.id])
        self._set_recording(changed[self.id])
        if not edit.step and (self.stored.speaker, self.stored.labels) != (before.speaker, before.labels):
            self._update_proposals()

    def _note_unverified(self, changed: Recording) -> None:
        for side in changed.sides:
            if side.state == "annotated" and self.recording.side(side.id).state == "verified":
                self.unverified.append(side.channel)
                if side.id == self.id:
                    self._restart_listening()

    def _project_visit(self, edit: Edit) -> Visit:
        """Gives the visit as it will be after the edit. An edit that was undone does not count as a correction."""
        spans = self.stored.spans if edit.spans is None else edit.spans
        grown = subtract((span.range for span in spans), (span.range for span in self._side_at_opening.spans))
        speaker = edit.speaker if isinstance(edit.speaker, str) else self.stored.speaker
        return replace(
            self.visit,
            outcome=edit.step,
            changed_speaker=self._visit_at_opening.changed_speaker
            or speaker != self._side_at_opening.speaker,
            added_span=self._visit_at_opening.added_span or bool(grown),
        )

    def _set_recording(self, recording: Recording) -> None:
        self.recording = recording
        self.stored = recording.side(self.id)
        self.spans = recording.spans_on(self.stored)
        self.zeroed = self.find_zeros(self.stored)
        self.sounding = gaps(self.zeroed, self.length)
        self._to_hear = subtract(self.get_sound(self.track), self.zeroed)
        self.hear([])

    def _update_proposals(self) -> None:
        corpus = self.corpus
        stored = self.stored
        with corpus.read() as connection:
            self.case = load_case_names(corpus, connection).get(self.recording.case or 0)
            self.siblings = self._list_siblings(connection)
            self.likely = find_likely_speakers(corpus, connection, self.recording, stored)
            self.speaker = next((one for one in self.likely if one.speaker == stored.speaker), None)
            self.labels = dict(stored.labels)
            if not self.verifying and stored.state in ("new", "discarded"):
                if self.speaker is None:
                    self.speaker = propose_speaker(self.likely, self.siblings)
                self.labels = propose_labels(corpus, connection, self.id, self.speaker) | self.labels

    def _list_siblings(self, connection: Connection) -> list[SideRow]:
        number = self.stored.call["number"]
        if number and not self.verifying:
            return list_sides_of(self.corpus, connection, "number", number)
        if self.stored.speaker:
            return list_sides_of(self.corpus, connection, "speaker", self.stored.speaker)
        return []
