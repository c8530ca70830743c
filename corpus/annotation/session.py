"""Takes sides from the queue for one member, claims them, and opens each in an editor."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Self

from corpus.annotation.editor import SideEditor
from corpus.annotation.queue import Queue
from corpus.annotation.tracks import SMALL_BYTES, TooLong, Tracks, count_bytes
from corpus.errors import BadInput, CorpusError, Damaged, NotAllowed
from corpus.fields.conditions import Condition
from corpus.records.recording import Recording
from corpus.records.recording_rows import load_side, load_sides
from corpus.records.side_search import read_side_revision
from corpus.records.visits import (
    ClaimHolder,
    Stage,
    Visit,
    list_recent_languages,
    load_last_visit,
    release_orphans,
)
from corpus.records.waiting_sides import pass_on
from corpus.store.corpus import Corpus, Transaction
from corpus.store.roster import Right, list_members

_COMPARED_SECONDS = 600
_LIKELY_LANGUAGES = 8


class Session:
    """One member's session at one stage. At most one side is open at a time.

    with Session(corpus, "annotate") as session:
        while side := session.next():
            side.attribute(speaker)
            side.label({"language": "tur"})
            side.finish(regardless=True)
    """

    def __init__(self, corpus: Corpus, stage: Stage, conditions: Sequence[Condition] = ()) -> None:
        corpus.require(Right.ANNOTATE)
        self.corpus = corpus
        self.stage = stage
        self.conditions = conditions
        self.side: SideEditor | None = None
        self.finished: list[str] = []
        self._holder = ClaimHolder()
        self._queue = Queue(corpus, stage, conditions, self._holder)
        self._reader = ThreadPoolExecutor(1)
        self._ahead: dict[str, Future[Tracks]] = {}  # By recording. It has one at most.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def next(self) -> SideEditor | None:
        """Claims and opens the next side. If there is none, `explain_empty` explains."""
        previous = self.side
        with self.corpus.write(Right.ANNOTATE) as tx:
            self._leave(tx)
            side = self._queue.choose(tx.connection)
            if side is None:
                return None
            visit, recording = self._enter(tx, side)
        try:
            tracks = self._load_tracks(recording, previous)
            self.side = SideEditor(self.corpus, self._holder, visit, recording, tracks)
        except (Damaged, TooLong) as error:  # It would otherwise stand first in this member's queue for ever.
            with self.corpus.write(Right.ANNOTATE) as tx:
                pass_on(tx, self.stage, side, None, whole_number=False)
                self._holder.release(tx)
            raise type(error)(f"Side {side} cannot be opened, and was passed over. {error}") from None
        return self.side

    def open(self, side: str) -> SideEditor:
        """Opens any side that nobody else has claimed, whatever its state. On a refusal the open one stays open."""
        previous = self.side
        recording = load_side(self.corpus, side)
        _refuse_restricted(recording, side)
        tracks = self._load_tracks(recording, previous)
        try:
            with self.corpus.write(Right.ANNOTATE) as tx:
                self._leave(tx)
                visit, recording = self._enter(tx, side)
        except CorpusError:
            self.side = previous
            raise
        self.side = SideEditor(self.corpus, self._holder, visit, recording, tracks)
        return self.side

    def explain_empty(self) -> list[str]:
        with self.corpus.read() as connection:
            return self._queue.explain_empty(connection)

    def read_ahead(self) -> None:
        """Starts decoding the side that will probably come next."""
        if self.side is None or self.corpus.sealed:
            return
        with self.corpus.read() as connection:
            coming = self._queue.choose(connection, after=self.side.id)
            if coming is None:
                return
            recording = load_sides(self.corpus, connection, [coming])[coming]
        if recording.id != self.side.recording.id and count_bytes(recording) <= SMALL_BYTES:
            self._ahead = {recording.id: self._reader.submit(Tracks.load, self.corpus.vault, recording)}

    def load_to_compare(self, side: str) -> tuple[Recording, Tracks]:
        """Loads the beginning of another side, to compare a voice, and logs the listening."""
        recording = load_side(self.corpus, side)
        _refuse_restricted(recording, side)
        with self.corpus.write(Right.ANNOTATE) as tx:
            tx.log("listen", {"stage": self.stage, "comparing": True}, [side])
        return recording, Tracks.load(self.corpus.vault, recording, _COMPARED_SECONDS)

    def list_team_languages(self) -> list[str]:
        """Lists the languages that other members speak."""
        with self.corpus.read() as connection:
            members = list_members(connection, self.corpus.history)
        others = [member for member in members if member.role and member != self.corpus.me]
        return sorted({language for member in others for language in member.languages})

    def list_likely_languages(self) -> list[str]:
        """Lists the languages of the sides that this member had open last, then those that they speak."""
        with self.corpus.read() as connection:
            recent = list_recent_languages(self.corpus, connection, self.stage)
        return list(dict.fromkeys([*recent, *self.corpus.me.languages]))[:_LIKELY_LANGUAGES]

    def close(self) -> None:
        self._reader.shutdown(cancel_futures=True)
        # A member who was removed meanwhile cannot write; their claim expires.
        with suppress(NotAllowed), self.corpus.write(Right.ANNOTATE) as tx:
            self._leave(tx)

    def _leave(self, tx: Transaction) -> None:
        """Saves the place in the open side, if there is one, and gives up its claim."""
        side = self.side
        if side is None:
            release_orphans(tx)
        elif side.visit.outcome is None:
            if read_side_revision(tx.connection, side.id) is not None:  # It may have been erased.
                side.save_visit(tx, side.visit)
        elif side.visit.outcome != "pass" and side.id not in self.finished:
            self.finished.append(side.id)
        self._holder.release(tx)
        self.side = None

    def _enter(self, tx: Transaction, side: str) -> tuple[Visit, Recording]:
        """Claims a side, and takes up this member's earlier visit to it or starts one."""
        recording = load_sides(self.corpus, tx.connection, [side]).get(side)
        if recording is None:
            raise BadInput(f'There is no side "{side}".')
        _refuse_restricted(recording, side)
        self._holder.claim(tx, side)
        me = self.corpus.me.id
        visit = load_last_visit(tx.connection, me, self.stage, side) or Visit(side, me, self.stage)
        if visit.outcome:
            # A side that one has finished with, and that waits again, has been sent back since.
            waits_again = self.stage == "verify" and recording.side(side).state != "verified"
            if waits_again and visit.outcome != "pass":
                visit.heard = []
            visit.position = 0
            visit.outcome = None
        latest = load_last_visit(tx.connection, me, self.stage)
        if latest:
            visit.speed = latest.speed
        visit.save(tx)
        return visit, recording

    def _load_tracks(self, recording: Recording, previous: SideEditor | None) -> Tracks:
        """Decodes the recording, unless it was read ahead or is open already."""
        at_hand = None
        if recording.id in self._ahead:
            at_hand = self._ahead.pop(recording.id).result()
        elif previous and not self.corpus.sealed:  # Sealed audio changes with each span.
            at_hand = previous.tracks
        if at_hand and at_hand.by_side.keys() == {side.id for side in recording.sides}:
            return at_hand
        return Tracks.load(self.corpus.vault, recording)


def _refuse_restricted(recording: Recording, side: str) -> None:
    if recording.side(side).restricted:
        raise NotAllowed(f"The speaker of side {side} is restricted.")
