"""What an edit does to a recording and to the states of its sides. Nothing here reads or writes."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from itertools import combinations
from typing import Literal

from corpus.audio.spans import Span, SpanKind, covered, subtract
from corpus.errors import BadInput, NotAllowed, Stale
from corpus.fields.declarations import Value
from corpus.records.recording import Recording, Side, text_context
from corpus.store.keys import Keyring

Step = Literal["submit", "accept", "approve", "vouch", "return", "discard"]
"""To vouch is to approve a verified side's new speaker, in the edit that changes it."""

MANAGERS_STEPS = ("approve", "vouch")


class Keep(Enum):
    KEEP = "keep"


KEEP = Keep.KEEP


class Unheard(NotAllowed):
    """Some of the side's sound has not been heard."""


@dataclass(frozen=True, slots=True)
class Edit:
    """A change to one side. What is left out stays as it is.

    revision    what the edit was based on; if the side has moved on, it is refused as Stale
    labels      stored spellings (see labels.stored_value), laid over the side's; None clears one
    spans       all of this channel's anonymise and exclude spans
    step        taken after the rest; `note` says why a side is returned or discarded
    heard       the share of the side that was heard; accepting takes all of it
    moved_back  `speaker` undoes this member's own move, so the side is no longer their own work
    """

    side: str
    revision: int | None = None
    speaker: str | Keep | None = KEEP
    labels: Mapping[str, Value | None] = field(default_factory=dict)
    spans: Iterable[Span] | None = None
    remarks: str | None = None
    step: Step | None = None
    note: str | None = None
    heard: float | None = None
    moved_back: bool = False


@dataclass(frozen=True)
class EditContext:
    """The member who makes an edit, and the circumstances.

    annotating  true on the first pass in the terminal UI, which makes the side this member's own work
    first_pass  of the sides that are to be approved, those that this member annotated on the first pass
    """

    member: str
    keys: Keyring
    annotating: bool
    solo: bool
    sealed: bool
    restricted: Container[str]
    first_pass: Container[str] = ()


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


def apply_edits(recording: Recording, edits: Mapping[str, Edit], editor: EditContext) -> Recording:
    """`edits` by side. Revisions, measures and audio are left to whoever stores the result."""
    sides = [_content(recording, s, edits[s.id], editor) if s.id in edits else s for s in recording.sides]
    if any(map(_uncovers, recording.sides, sides)):
        if editor.sealed:
            raise NotAllowed("This corpus is sealed: what was zeroed is gone, and its span stays.")
        # A verifier who is listening to the other channel must not accept what they did not hear.
        sides = [
            replace(_unverified(new), revision=old.revision + 1) if old.state != "new" else new
            for old, new in zip(recording.sides, sides, strict=True)
        ]
    result = replace(
        recording, sides=tuple(_step(s, edits[s.id], editor) if s.id in edits else s for s in sides)
    )
    _require_distinct_speakers(recording, result)
    return result


def is_own_work(side: Side, member: str) -> bool:
    """Whether the member annotated the side, or moved it to another speaker."""
    return member in side.annotators


def may_verify(side: Side, member: str, solo: bool) -> bool:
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
    pairs = [(old.side(side.id), side) for side in new.sides]
    if any(_uncovers(before, after) for before, after in pairs):
        return [side.id for side in new.sides]
    return [after.id for before, after in pairs if _redescribes(before, after) or _sets_back(before, after)]


def find_missing_labels(
    speaker: str | None, speaker_labels: Mapping[str, object], labels: Mapping[str, object]
) -> list[str]:
    """What a side still needs to count as annotated."""
    needs = {
        "a speaker": speaker,
        "the speaker's sex": speaker_labels.get("sex"),
        "a language": labels.get("language"),
    }
    return [name for name, value in needs.items() if not value]


def tidy_spans(spans: Iterable[Span]) -> tuple[Span, ...]:
    """As spans are stored: in order, with those of one kind joined where they touch."""
    given = list(spans)
    kinds: tuple[SpanKind, ...] = ("anonymise", "exclude")
    return tuple(sorted(Span(*range, kind) for kind in kinds for range in covered(given, kind)))


def _content(recording: Recording, old: Side, edit: Edit, editor: EditContext) -> Side:
    if edit.revision is not None and edit.revision != old.revision:
        raise Stale(f"Someone else has changed side {old.id}. Nothing was overwritten.")
    new = old
    if edit.speaker is not KEEP and edit.speaker != old.speaker:
        new = replace(new, speaker=edit.speaker, restricted=edit.speaker in editor.restricted)
    if edit.labels:
        new = replace(new, labels={k: v for k, v in {**old.labels, **edit.labels}.items() if v is not None})
    if edit.spans is not None:
        for span in (given := list(edit.spans)):
            if span.kind == "echo" or not 0 <= span.start < span.end <= recording.samples:
                raise BadInput(f"Side {old.id} has {recording.samples} samples, and cannot take {span}.")
        new = replace(new, spans=tidy_spans(given))
    if edit.remarks is not None and edit.remarks != old.text(editor.keys, "remarks"):
        new = replace(new, remarks=_sealed(old, "remarks", edit.remarks, editor))
    if new is old:
        return old
    redescribed = _redescribes(old, new)
    if editor.sealed and (redescribed or new.remarks != old.remarks):
        raise NotAllowed("This corpus is sealed. A side can only gain anonymise spans.")
    if edit.moved_back:
        new = replace(new, annotators=new.annotators - {editor.member})
    elif _makes_own_work(old, new, editor):
        new = replace(new, annotators=new.annotators | {editor.member})
    return _unverified(new) if redescribed else new


def _makes_own_work(old: Side, new: Side, editor: EditContext) -> bool:
    if old.speaker and new.speaker != old.speaker:
        return True  # Nobody has checked the new attribution, at whichever stage it was made.
    if not editor.annotating:
        return False
    return _redescribes(old, new) or _uncovers(old, new) or (old.state == "new" and new != old)


def _step(side: Side, edit: Edit, editor: EditContext) -> Side:
    if edit.step is None:
        return side
    if editor.sealed:
        raise NotAllowed("This corpus is sealed, so its sides keep their state. `corpus erase` removes one.")
    if edit.step == "accept" or edit.step in MANAGERS_STEPS:
        return _verified(side, edit, editor)
    if edit.step == "submit":
        return _submitted(side, edit, editor)
    if edit.step == "discard" and not (edit.note or "").strip():
        raise BadInput("Say why the side is discarded.")
    note = _sealed(side, "note", edit.note or "", editor)
    if edit.step == "discard":
        return replace(_unverified(side), state="discarded", returned=False, note=note)
    return replace(_unverified(side), state="new", returned=True, note=note)


def _submitted(side: Side, edit: Edit, editor: EditContext) -> Side:
    if side.state == "verified":
        return side
    if not editor.annotating:
        # Repeating an import must not undo a person's decision to return or discard.
        return replace(side, state="annotated") if side.state == "new" and not side.returned else side
    mine = replace(side, annotator=editor.member, annotators=side.annotators | {editor.member})
    # Why it was returned stays, so that the next verifier can hear whether that was mended.
    note = None if side.state == "discarded" else side.note
    return replace(mine, state="annotated", returned=False, note=note, heard=edit.heard)


def _verified(side: Side, edit: Edit, editor: EditContext) -> Side:
    if side.state != "annotated":
        raise Stale(f"Side {side.id} is {side.state}. Only an annotated side can be verified.")
    review = _decide_review(side, edit, editor)
    return replace(side, state="verified", verifier=editor.member, review=review, note=None)


def _decide_review(side: Side, edit: Edit, editor: EditContext) -> str:
    """Gives what exports will say of how the side was checked, or refuses to pass it."""
    if edit.step == "vouch":
        return "approved"
    if edit.step == "approve":
        if side.id in editor.first_pass:
            require_second_listener(side, editor.member, editor.solo)
        return "approved"
    require_second_listener(side, editor.member, editor.solo)
    if edit.heard != 1:
        raise Unheard(
            f"Side {side.id} has not been heard in full. Play the rest, or zero it. "
            "Only a manager can pass it as it is, by approving it."
        )
    return "solo" if is_own_work(side, editor.member) else "verified"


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
    """Whether the speaker, a label or an exclude span differs."""
    if (old.speaker, old.labels) != (new.speaker, new.labels):
        return True
    return old.spans is not new.spans and covered(old.spans, "exclude") != covered(new.spans, "exclude")


def _sets_back(old: Side, new: Side) -> bool:
    """Whether the side loses its verification, or is returned or discarded."""
    if new.state == old.state:
        return False
    return old.state == "verified" or new.state in ("new", "discarded")


def _unverified(side: Side) -> Side:
    return replace(side, state="annotated", verifier=None, review=None) if side.state == "verified" else side


def _uncovers(old: Side, new: Side) -> bool:
    if old.spans is new.spans:
        return False
    return bool(subtract(covered(old.spans, "anonymise"), covered(new.spans, "anonymise")))


def _sealed(side: Side, name: str, text: str, editor: EditContext) -> bytes | None:
    return editor.keys.encrypt_text(text, text_context(side.id, name)) if text else None
