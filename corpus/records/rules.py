"""What an edit does to a recording and to the states of its sides, and who may verify. Nothing here reads or writes."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from itertools import combinations
from typing import Literal

from corpus.audio.spans import Span, SpanKind, merge_spans, subtract
from corpus.errors import BadInput, NotAllowed, Stale
from corpus.fields.declarations import Value
from corpus.records.labels import overlay_labels
from corpus.records.recording import Recording, Side, pair_sides, text_context
from corpus.store.keys import Keyring

Step = Literal["submit", "accept", "approve", "vouch", "return", "discard"]
"""To vouch is to approve a verified side's new speaker, in the edit that changes it."""


class Keep(Enum):
    """Stands for the speaker that a side has, since None means no speaker."""

    KEEP = "keep"


KEEP = Keep.KEEP


class Unheard(NotAllowed):
    """Some of the side's sound has not been heard."""


@dataclass(frozen=True, slots=True)
class Edit:
    """A change to one side. What is left out stays as it is."""

    side: str
    revision: int | None = None  # what the edit was based on; if the side has moved on, it is refused
    speaker: str | Keep | None = KEEP
    labels: Mapping[str, Value | None] = field(default_factory=dict)  # laid over the side's; None clears one
    spans: Sequence[Span] | None = None  # all of this channel's anonymise and exclude spans
    remarks: str | None = None
    step: Step | None = None  # taken after the rest
    note: str | None = None  # why the side is returned or discarded
    heard: float | None = None  # the share of the side that was heard; accepting takes all of it
    moved_back: bool = False  # `speaker` undoes this member's own move, so the side is no longer their work
    restricted: bool | None = None  # its speaker is restricted, or no longer, in the same transaction

    @property
    def needs_manager(self) -> bool:
        return self.step in ("approve", "vouch") or self.restricted is not None


@dataclass(frozen=True)
class EditContext:
    """The member who makes an edit, and the circumstances."""

    member: str
    keys: Keyring
    annotating: bool  # on the first pass in the terminal UI, which makes the side this member's own work
    solo: bool
    sealed: bool
    restricted: Container[str] = ()  # speakers
    first_pass: Container[
        str
    ] = ()  # of the sides to approve, those that this member annotated on the first pass


@dataclass(frozen=True)
class SharedSpeaker:
    """Two sides of one recording that have the same speaker."""

    recording: str
    speaker: str
    sides: tuple[str, str]

    def explain(self, verb: str = "have") -> str:
        return (
            f"Sides {' and '.join(self.sides)} of recording {self.recording} {verb} the same speaker, "
            f"{self.speaker}. Each party needs a speaker of their own. "
            "If both channels do hold one person, discard one of the sides."
        )


def apply_edits(old: Recording, edits: Mapping[str, Edit], context: EditContext) -> Recording:
    """Applies the edits, which go by side. Revisions, measures and audio are left to whoever saves the result."""
    sides = {side.id: side for side in old.sides}
    edited = [id for id in sides if id in edits]
    for id in edited:
        sides[id] = _change_content(sides[id], edits[id], old.samples, context)
    if any(_uncovers(side, sides[side.id]) for side in old.sides):
        if context.sealed:
            raise NotAllowed("This corpus is sealed: what was zeroed is gone, and its span stays.")
        for id, side in sides.items():
            if side.state != "new":
                # The revision moves, so that a verifier of another channel cannot accept what they did not hear.
                sides[id] = replace(_unverify(side), revision=side.revision + 1)
    for id in edited:
        sides[id] = _take_step(sides[id], edits[id], context)
    new = replace(old, sides=tuple(sides.values()))
    _require_distinct_speakers(old, new)
    return new


def is_own_work(side: Side, member: str) -> bool:
    """Tells whether the member annotated the side, or moved it to another speaker."""
    return member in side.annotators


def may_verify(side: Side, member: str, solo: bool) -> bool:
    """Nobody verifies their own work, unless the corpus is solo."""
    return solo or not is_own_work(side, member)


def require_second_listener(side: Side, member: str, solo: bool) -> None:
    if not may_verify(side, member, solo):
        raise NotAllowed(
            f"You annotated side {side.id} or chose its speaker, so someone else must verify it."
        )


def find_shared_speakers(recording: Recording) -> list[SharedSpeaker]:
    """Finds the pairs of sides that have one speaker. A discarded side, such as a second microphone, may."""
    in_use = [side for side in recording.sides if side.state != "discarded"]
    return [
        SharedSpeaker(recording.id, one.speaker, (one.id, other.id))
        for one, other in combinations(in_use, 2)
        if one.speaker and one.speaker == other.speaker
    ]


def find_newly_shared_speakers(old: Recording, new: Recording) -> list[SharedSpeaker]:
    """Leaves out the pairs that were stored already, so that such a recording can still be worked on."""
    stored = {shared.sides for shared in find_shared_speakers(old)}
    return [shared for shared in find_shared_speakers(new) if shared.sides not in stored]


def find_sent_back(old: Recording, new: Recording) -> list[str]:
    """Finds the sides for which no verifier's listening from before this change counts any longer."""
    pairs = pair_sides([(old, new)])
    if any(_uncovers(before, after) for before, after in pairs):
        return [side.id for side in new.sides]
    return [after.id for before, after in pairs if _redescribes(before, after) or _sets_back(before, after)]


def find_missing_labels(
    speaker: str | None, speaker_labels: Mapping[str, object], labels: Mapping[str, object]
) -> list[str]:
    """Names what a side still needs to count as annotated."""
    needs = {
        "a speaker": speaker,
        "the speaker's sex": speaker_labels.get("sex"),
        "a language": labels.get("language"),
    }
    return [name for name, value in needs.items() if not value]


def tidy_spans(spans: Iterable[Span]) -> tuple[Span, ...]:
    """Puts spans as they are stored: in order, with those of one kind joined where they touch."""
    spans = list(spans)
    kinds: tuple[SpanKind, ...] = ("anonymise", "exclude")
    return tuple(sorted(Span(start, end, kind) for kind in kinds for start, end in merge_spans(spans, kind)))


def _change_content(old: Side, edit: Edit, samples: int, context: EditContext) -> Side:
    if edit.revision is not None and edit.revision != old.revision:
        raise Stale(f"Someone else has changed side {old.id}. Nothing was overwritten.")
    new = old
    if edit.speaker is not KEEP and edit.speaker != old.speaker:
        new = replace(new, speaker=edit.speaker, restricted=edit.speaker in context.restricted)
    if edit.restricted is not None:
        new = replace(new, restricted=edit.restricted)
    if edit.labels:
        new = replace(new, labels=overlay_labels(old.labels, edit.labels))
    if edit.spans is not None:
        for span in edit.spans:
            if span.kind == "echo" or not 0 <= span.start < span.end <= samples:
                raise BadInput(f"Side {old.id} has {samples} samples, and cannot take {span}.")
        new = replace(new, spans=tidy_spans(edit.spans))
    if edit.remarks is not None and edit.remarks != old.text(context.keys, "remarks"):
        new = replace(new, remarks=_encrypt(edit.remarks, old, "remarks", context.keys))
    if new is old:
        return old
    redescribed = _redescribes(old, new)
    if context.sealed and (redescribed or new.remarks != old.remarks):
        raise NotAllowed("This corpus is sealed. A side can only gain anonymise spans.")
    if edit.moved_back:
        new = replace(new, annotators=new.annotators - {context.member})
    elif _makes_own_work(old, new, context):
        new = replace(new, annotators=new.annotators | {context.member})
    return _unverify(new) if redescribed else new


def _makes_own_work(old: Side, new: Side, context: EditContext) -> bool:
    if old.speaker and new.speaker != old.speaker:
        return True  # Nobody has checked the new attribution, at whichever stage it was made.
    if not context.annotating:
        return False
    if old.state == "new":
        return new != old
    return _redescribes(old, new) or _uncovers(old, new)


def _take_step(side: Side, edit: Edit, context: EditContext) -> Side:
    if edit.step is None:
        return side
    if context.sealed:
        raise NotAllowed("This corpus is sealed, so its sides keep their state. `corpus erase` removes one.")
    if edit.step == "submit":
        return _submit(side, edit, context)
    if edit.step in ("return", "discard"):
        return _reject(side, edit, context)
    if side.state != "annotated":
        raise Stale(f"Side {side.id} is {side.state}. Only an annotated side can be verified.")
    review = _decide_review(side, edit, context)
    return replace(side, state="verified", verifier=context.member, review=review, note=None)


def _submit(side: Side, edit: Edit, context: EditContext) -> Side:
    if side.state == "verified":
        return side
    if not context.annotating:
        # Repeating an import must not undo a person's decision to return or discard.
        untouched = side.state == "new" and not side.returned
        return replace(side, state="annotated") if untouched else side
    # Why it was returned stays, so that the next verifier can hear whether that was mended.
    note = None if side.state == "discarded" else side.note
    side = replace(side, annotator=context.member, annotators=side.annotators | {context.member})
    return replace(side, state="annotated", returned=False, note=note, heard=edit.heard)


def _reject(side: Side, edit: Edit, context: EditContext) -> Side:
    """Returns the side to the annotators, or discards it."""
    reason = edit.note or ""
    side = replace(_unverify(side), note=_encrypt(reason, side, "note", context.keys))
    if edit.step == "return":
        return replace(side, state="new", returned=True)
    if not reason.strip():
        raise BadInput("Say why the side is discarded.")
    return replace(side, state="discarded", returned=False)


def _decide_review(side: Side, edit: Edit, context: EditContext) -> str:
    """Gives what exports will say of how the side was checked, or refuses to pass it."""
    if edit.step == "accept" or side.id in context.first_pass:
        require_second_listener(side, context.member, context.solo)
    if edit.step != "accept":
        return "approved"
    if edit.heard != 1:
        raise Unheard(
            f"Side {side.id} has not been heard in full. Play the rest, or zero it. "
            "Only a manager can pass it as it is, by approving it."
        )
    return "solo" if is_own_work(side, context.member) else "verified"


def _require_distinct_speakers(old: Recording, new: Recording) -> None:
    """Refuses to give two sides one speaker, and to verify a side that was stored so."""
    newly_shared = find_newly_shared_speakers(old, new)
    if newly_shared:
        raise BadInput(f"{newly_shared[0].explain('would have')} Nothing was changed.")
    for shared in find_shared_speakers(new):
        for side in shared.sides:
            if new.side(side).state == "verified" and old.side(side).state != "verified":
                raise BadInput(shared.explain())


def _redescribes(old: Side, new: Side) -> bool:
    """Tells whether the speaker, a label or an exclude span differs."""
    if (old.speaker, old.labels) != (new.speaker, new.labels):
        return True
    return old.spans != new.spans and merge_spans(old.spans, "exclude") != merge_spans(new.spans, "exclude")


def _uncovers(old: Side, new: Side) -> bool:
    """Tells whether sound that was zeroed no longer is."""
    if old.spans == new.spans:
        return False
    return bool(subtract(merge_spans(old.spans, "anonymise"), merge_spans(new.spans, "anonymise")))


def _sets_back(old: Side, new: Side) -> bool:
    """Tells whether the side loses its verification, or is returned or discarded."""
    if new.state == old.state:
        return False
    return old.state == "verified" or new.state in ("new", "discarded")


def _unverify(side: Side) -> Side:
    if side.state != "verified":
        return side
    return replace(side, state="annotated", verifier=None, review=None)


def _encrypt(text: str, side: Side, name: str, keys: Keyring) -> bytes | None:
    return keys.encrypt_text(text, text_context(side.id, name)) if text else None
