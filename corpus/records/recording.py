"""A recording with its sides, as read at one moment. The rules act on a recording as a whole."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from corpus.audio.spans import Range, Span, covered, support
from corpus.audio.zeroing import gather_spans
from corpus.fields.declarations import Value
from corpus.store.ids import channel_index
from corpus.store.keys import Keyring

State = Literal["new", "annotated", "verified", "discarded"]


CALL = ("case", "start", "number", "other_number", "imei", "imsi")


@dataclass(frozen=True, slots=True)
class Release:
    """A verified side's anonymised audio. `echo` is where the other party's echo was zeroed, outside the spans."""

    object: str
    sha256: str
    echo: tuple[Range, ...]
    salt: str


@dataclass(frozen=True, slots=True)
class Original:
    sha256: str
    object: str
    channel: str | None
    raw: str | None


@dataclass(frozen=True, slots=True)
class Side:
    """`spans` are those marked on this channel. `lost` is an erased party's echo, gone for good.

    Labels that are missing have no key. `call` has the columns in CALL.
    """

    id: str
    recording: str
    channel: str
    state: State
    revision: int
    speaker: str | None
    restricted: bool
    speaker_labels: Mapping[str, Value]
    labels: Mapping[str, Value]
    spans: tuple[Span, ...]
    lost: tuple[Range, ...]
    measures: Mapping[str, float | None]
    call: Mapping[str, Any]
    silent: bool
    annotator: str | None
    annotators: frozenset[str]
    verifier: str | None
    review: str | None
    heard: float | None
    returned: bool
    remarks: bytes | None
    note: bytes | None
    release: Release | None

    @property
    def index(self) -> int:
        """Its column in the recording's blocks, and its place in the recording's frames."""
        return channel_index(self.channel)

    @property
    def releasable(self) -> bool:
        return self.state == "verified" and not self.restricted

    def text(self, keys: Keyring, name: Literal["remarks", "note"]) -> str:
        blob = getattr(self, name)
        return keys.decrypt_text(blob, text_context(self.id, name)) if blob else ""


@dataclass(frozen=True, slots=True)
class Recording:
    id: str
    revision: int
    case: int | None
    codec: str
    rate: int
    channels: int
    samples: int
    samples_object: str | None
    frames_object: str | None
    originals: tuple[Original, ...]
    sides: tuple[Side, ...]

    def side(self, id: str) -> Side:
        return next(side for side in self.sides if side.id == id)

    def others(self, side: Side) -> list[Side]:
        return [other for other in self.sides if other.id != side.id]

    @property
    def has_source(self) -> bool:
        """False once the corpus is sealed: only each side's anonymised audio is left."""
        return self.frames_object is not None

    def destroyed_echo(self, side: Side) -> list[Range]:
        """Gives the zeroed echo that no stored audio can bring back."""
        if self.has_source or side.release is None:
            return support(side.lost)
        return support([*side.lost, *side.release.echo])

    @property
    def anonymised(self) -> list[Range]:
        """A name echoes into the other channel, so these are zeroed on every one."""
        return covered((span for side in self.sides for span in side.spans), "anonymise")

    def spans_on(self, side: Side, echo: Iterable[Range] = ()) -> list[Span]:
        """Every span that bears on one side: all channels' anonymise spans, its own others, and `echo`."""
        return gather_spans(side.spans, [span for one in self.sides for span in one.spans], echo)


def text_context(side: str, name: str) -> str:
    return f"the {name} of side {side}"
