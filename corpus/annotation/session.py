"""One person's sitting: it takes sides from the queue, one at a time. It needs no screen."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import Self

from sqlalchemy import select

from corpus.annotation.editor import SideEditor
from corpus.annotation.queue import Queue
from corpus.annotation.tracks import SMALL_BYTES, TooLong, Tracks, measure_size
from corpus.errors import BadInput, CorpusError, Damaged, NotAllowed
from corpus.fields.conditions import Condition
from corpus.records.queue import pass_on
from corpus.records.recording import Recording
from corpus.records.recording_rows import load_side, load_sides
from corpus.records.visits import ClaimHolder, Stage, Visit, last_visit, release_orphans
from corpus.store.corpus import Corpus, Transaction
from corpus.store.roster import Right, list_members
from corpus.store.tables import visits

_COMPARED_SECONDS = 600


class Session:
    """
    with Desk(corpus, "annotate") as desk:
        while side := desk.next():
            side.attribute(speaker)
            side.label({"language": "tur"})
            side.finish(regardless=True)
    """

    def __init__(self, corpus: Corpus, stage: Stage, conditions: Sequence[Condition] = ()) -> None:
        corpus.require(Right.ANNOTATE)
        self.corpus, self.stage, self.conditions = corpus, stage, conditions
        self.side: SideEditor | None = None
        self.finished: list[str] = []
        self._holder = ClaimHolder()
        self._queue = Queue(corpus, stage, conditions, self._holder)
        self._reader = ThreadPoolExecutor(1)
        self._ahead: tuple[str, Future[Tracks]] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def next(self) -> SideEditor | None:
        """Claims the next side. If there is none, `why_empty` explains."""
        previous = self.side
        with self.corpus.write(Right.ANNOTATE) as tx:
            self._leave(tx)
            if not (side := self._queue.choose(tx.connection)):
                return None
            visit, recording = self._enter(tx, side)
        try:
            return self._open(visit, recording, self._tape(recording, previous))
        except (Damaged, TooLong) as error:  # It would otherwise stand first in this member's queue for ever.
            with self.corpus.write(Right.ANNOTATE) as tx:
                pass_on(tx, self.stage, side, None, whole_number=False)
                self._holder.release(tx)
            raise type(error)(f"Side {side} cannot be opened, and was passed over. {error}") from None

    def open(self, side: str) -> SideEditor:
        """Any side that nobody else holds, whatever its state. On a refusal the open one stays open."""
        previous, recording = self.side, load_side(self.corpus, side)
        _refuse_restricted(recording, side)
        tape = self._tape(recording, previous)
        try:
            with self.corpus.write(Right.ANNOTATE) as tx:
                self._leave(tx)
                visit, recording = self._enter(tx, side)
        except CorpusError:
            self.side = previous
            raise
        return self._open(visit, recording, tape)

    def why_empty(self) -> list[str]:
        with self.corpus.read() as connection:
            return self._queue.why_empty(connection)

    def read_ahead(self) -> None:
        """Starts decoding the side that will probably come next."""
        if self.side and not self.corpus.sealed:
            with self.corpus.read() as connection:
                if coming := self._queue.choose(connection, after=self.side.id):
                    recording = load_sides(self.corpus, connection, [coming])[coming]
                    if recording.id != self.side.recording.id and measure_size(recording) <= SMALL_BYTES:
                        reading = self._reader.submit(Tracks.load, self.corpus.vault, recording)
                        self._ahead = recording.id, reading

    def tape_to_compare(self, side: str) -> tuple[Recording, Tracks]:
        """The beginning of another side, to hear a voice. That is logged."""
        recording = load_side(self.corpus, side)
        _refuse_restricted(recording, side)
        with self.corpus.write(Right.ANNOTATE) as tx:
            tx.log("listen", {"stage": self.stage, "comparing": True}, [side])
        return recording, Tracks.load(self.corpus.vault, recording, _COMPARED_SECONDS)

    def team_languages(self) -> list[str]:
        """Those that other members speak."""
        with self.corpus.read() as connection:
            others = [
                m for m in list_members(connection, self.corpus.history) if m.role and m != self.corpus.me
            ]
        return sorted({language for member in others for language in member.languages})

    def likely_languages(self) -> list[str]:
        """Those of the sides that this member had open last, then the ones that they speak."""
        labels = self.corpus.labels.side
        recent = select(labels.c.language).join_from(visits, labels, labels.c.id == visits.c.side)
        recent = recent.where(visits.c.member == self.corpus.me.id, visits.c.stage == self.stage)
        with self.corpus.read() as connection:
            used = connection.scalars(recent.order_by(visits.c.time.desc()).limit(100)).all()
        return list(filter(None, dict.fromkeys([*used, *self.corpus.me.languages])))[:8]

    def close(self) -> None:
        self._reader.shutdown(cancel_futures=True)
        # A member who was removed meanwhile cannot write; their claim expires.
        with suppress(NotAllowed), self.corpus.write(Right.ANNOTATE) as tx:
            self._leave(tx)

    def _leave(self, tx: Transaction) -> None:
        if side := self.side:
            if side.visit.outcome is None and side.id in load_sides(self.corpus, tx.connection, [side.id]):
                side.save_visit(tx, side.visit)
            elif side.visit.outcome not in (None, "pass") and side.id not in self.finished:
                self.finished.append(side.id)
        else:
            release_orphans(tx)
        self._holder.release(tx)
        self.side = None

    def _enter(self, tx: Transaction, side: str) -> tuple[Visit, Recording]:
        if not (recording := load_sides(self.corpus, tx.connection, [side]).get(side)):
            raise BadInput(f'There is no side "{side}".')
        _refuse_restricted(recording, side)
        self._holder.claim(tx, side)
        me = self.corpus.me.id
        visit = last_visit(tx.connection, me, self.stage, side) or Visit(side, me, self.stage)
        if visit.outcome:
            # A side that one has finished with, and that waits again, has been sent back since.
            waits_again = self.stage == "verify" and recording.side(side).state != "verified"
            if waits_again and visit.outcome != "pass":
                visit.heard = []
            visit = replace(visit, position=0, outcome=None)
        if latest := last_visit(tx.connection, me, self.stage):
            visit.speed = latest.speed
        visit.save(tx)
        return visit, recording

    def _tape(self, recording: Recording, previous: SideEditor | None) -> Tracks:
        """The one that was read ahead or is open already, if it will do. Sealed audio changes with each span."""
        tape = previous.tape if previous and not self.corpus.sealed else None
        if (ahead := self._ahead) and ahead[0] == recording.id:
            self._ahead = None
            tape = ahead[1].result()
        if tape and tape.tracks.keys() == {side.id for side in recording.sides}:
            return tape
        return Tracks.load(self.corpus.vault, recording)

    def _open(self, visit: Visit, recording: Recording, tape: Tracks) -> SideEditor:
        self.side = SideEditor(self.corpus, self._holder, visit, recording, tape)
        return self.side


def _refuse_restricted(recording: Recording, side: str) -> None:
    if recording.side(side).restricted:
        raise NotAllowed(f"The speaker of side {side} is restricted.")
