"""Works out what the spans on all channels of a call mean for one of them. A name echoes into the others."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from corpus.audio.frames import Frames, name_echo_ranges
from corpus.audio.masks import lasting, to_ranges, touched
from corpus.audio.spans import Range, Span, covered, subtract, support

_SYLLABLE_FRAMES = 5


@dataclass(frozen=True, eq=False)
class MarkedChannel:
    """A channel's frames, and the spans that were marked on it."""

    frames: Frames
    spans: Sequence[Span]

    @property
    def names(self) -> list[Range]:
        return covered(self.spans, "anonymise")


def gather_spans(own: Iterable[Span], of_call: Iterable[Span], echo: Iterable[Range] = ()) -> list[Span]:
    """Gives every span that bears on a channel: the call's anonymise spans, its own exclude spans, and `echo`."""
    spans = [Span(start, end, "anonymise") for start, end in covered(of_call, "anonymise")]
    spans += [span for span in own if span.kind == "exclude"]
    spans += [Span(start, end, "echo") for start, end in echo]
    return sorted(spans)


def find_echo_of_names(own: MarkedChannel, call: Sequence[MarkedChannel]) -> list[Range]:
    """Finds where the other parties' names may echo in one of the call's channels, outside the spans themselves."""
    echo = []
    for other in call:
        if other is not own:
            echo += find_echo_of_party(own, other, call)
    return subtract(echo, [name for channel in call for name in channel.names])


def find_echo_of_party(
    own: MarkedChannel, other: MarkedChannel, call: Sequence[MarkedChannel]
) -> list[Range]:
    """Finds where the names that are spoken on `other` may echo in `own`."""
    return name_echo_ranges(own.frames, other.frames, _find_names_spoken(other, call))


def _find_names_spoken(channel: MarkedChannel, call: Sequence[MarkedChannel]) -> list[Range]:
    """Gives the channel's own anonymise spans, and its speech in those that were marked on another channel.

    Someone who listens to both parties, or a tool that knows no channels, marks a name on the wrong one.
    """
    frames = channel.frames
    names = channel.names
    for other in call:
        if other is not channel and other.names:
            marked = touched(other.names, frames.hop, len(frames.rows))
            speaking_alone = frames.speech & ~other.frames.speech
            names += to_ranges(lasting(marked & speaking_alone, _SYLLABLE_FRAMES), frames.hop, frames.samples)
    return support(names)
