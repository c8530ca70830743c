"""A recording with its sides, as read at one moment. The rules act on a recording as a whole."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from corpus.audio.spans import Range, Span, merge_spans, support
from corpus.audio.zeroing import gather_spans
from corpus.fields.declarations import Value
from corpus.store.ids import channel_index
from corpus.store.keys import Keyring

State = Literal["new", "annotated", "verified", "discarded"]


@dataclass(frozen=True, slots=True)
class Release:
    """A verified side's anonymised audio, which is the vault's `object`. `echo` is zeroed beside the spans."""

    object: str
    sha256: str
    echo: tuple[Range, ...]
    salt: str


@dataclass(frozen=True, slots=True)
class Original:
    """A file as it was delivered. `channel` is set where it is one channel of its call, `raw` if it has no header."""

    sha256: str
    object: str
    channel: str | None
    raw: str | None


@dataclass(frozen=True, slots=True)
class Side:
    """One channel of a recording. A label that is missing has no key."""

    id: str
    recording: str
    channel: str
    state: State
    revision: int
    speaker: str | None
    restricted: bool
    speaker_labels: Mapping[str, Value]
    labels: Mapping[str, Value]
    spans: tuple[Span, ...]  # those that were marked on this channel
    lost: tuple[Range, ...]  # an erased party's echo, which is gone from the stored samples too
    measures: Mapping[str, float | None]
    call: Mapping[str, Any]  # the call's case and start, and the pseudonyms of this party and the other
    silent: bool
    annotator: str | None  # who submitted it last
    annotators: frozenset[str]  # everyone whose own work it is
    verifier: str | None
    review: str | None
    heard: float | None  # the share that its annotator heard
    returned: bool
    remarks: bytes | None  # encrypted
    note: bytes | None  # why it was returned or discarded, encrypted
    release: Release | None

    @property
    def index(self) -> int:
        """Its column in the recording's blocks, and its place in the recording's frames."""
        return channel_index(self.channel)

    @property
    def releasable(self) -> bool:
        return self.state == "verified" and not self.restricted

    def text(self, keys: Keyring, name: Literal["remarks", "note"]) -> str:
        """Decrypts the remarks or the note."""
        encrypted = self.remarks if name == "remarks" else self.note
        return keys.decrypt_text(encrypted, text_context(self.id, name)) if encrypted else ""


@dataclass(frozen=True, slots=True)
class Recording:
    """One call or interview. Its `revision` moves with every change to any of its sides."""

    id: str
    revision: int
    case: int | None
    codec: str
    rate: int
    channels: int
    samples: int
    samples_object: str | None  # decoded samples, where decoding an original would not give them again
    frames_object: str | None
    originals: tuple[Original, ...]
    sides: tuple[Side, ...]

    @property
    def has_source(self) -> bool:
        """False once the corpus is sealed: only each side's anonymised audio is left."""
        return self.frames_object is not None

    @property
    def anonymised(self) -> list[Range]:
        """The anonymise spans of all channels, which are zeroed on every one."""
        return merge_spans((span for side in self.sides for span in side.spans), "anonymise")

    def side(self, id: str) -> Side:
        return next(side for side in self.sides if side.id == id)

    def others(self, side: Side) -> list[Side]:
        return [other for other in self.sides if other.id != side.id]

    def spans_on(self, side: Side, echo: Iterable[Range] = ()) -> list[Span]:
        """Gives every span that bears on one side, with `echo` among them."""
        return gather_spans(side.spans, [span for one in self.sides for span in one.spans], echo)

    def destroyed_echo(self, side: Side) -> list[Range]:
        """Gives the zeroed echo that no stored audio can bring back."""
        if self.has_source or side.release is None:
            return support(side.lost)
        return support([*side.lost, *side.release.echo])


Change = tuple[Recording, Recording]
"""A recording as it was read, and as it should become."""


def pair_sides(changes: Iterable[Change]) -> list[tuple[Side, Side]]:
    """Gives each side that stays, as it was and as it becomes."""
    return [(old.side(side.id), side) for old, new in changes for side in new.sides]


def text_context(side: str, name: str) -> str:
    """Gives the context under which a side's remarks or note is encrypted."""
    return f"the {name} of side {side}"
