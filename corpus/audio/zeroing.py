"""Works out where a channel may hold another's echo, which must be zeroed since it may hold a name.

Times are in 30 ms frames, and ranges in samples.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from corpus.audio.echo import DECAY, LONGEST_DELAY
from corpus.audio.frames import EchoDelay, Frames
from corpus.audio.masks import Mask, bridge_gaps, drop_short_runs, keep_runs_with, spread, to_mask, to_ranges
from corpus.audio.spans import Range, Span, merge_spans, subtract, support
from corpus.audio.vad import WORD_GAP

_ORDINARY_DELAY = 17  # Half a second. An echo this late is always allowed for, whether or not one was found.
_RINGING = DECAY + 1  # A frame more, since a delay is rounded to whole frames.
_SOFT_ONSET = 3  # A word may begin so long before it stands out of the noise.
_SHORTEST_SOUND = 3  # Noise stands out of its floor for a frame or two now and then.
_SHORTEST_SYLLABLE = 5
_LONGEST_SCRAP = 10  # A scrap this short between two echoes is zeroed with them.
_SHORTEST_PAUSE = 34  # A second.


@dataclass(frozen=True, eq=False)
class MarkedChannel:
    """A channel's frames, and the spans that were marked on it."""

    frames: Frames
    spans: Sequence[Span]

    @property
    def names(self) -> list[Range]:
        return merge_spans(self.spans, "anonymise")


def gather_spans(own: Iterable[Span], of_call: Iterable[Span], echo: Iterable[Range] = ()) -> list[Span]:
    """Gives every span that bears on a channel: the call's anonymise spans, its own exclude spans, and `echo`."""
    spans = [Span(start, end, "anonymise") for start, end in merge_spans(of_call, "anonymise")]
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
    return extend_names_over_echo(own.frames, other.frames, _find_names_spoken(other, call))


def find_possible_echo(own: Frames, other: Frames) -> list[Range]:
    """Finds where this channel may hold the other party's echo, and holds none of this party's words."""
    return to_ranges(_mask_possible_echo(own, other), own.hop, own.samples)


def extend_names_over_echo(own: Frames, other: Frames, names: Iterable[Range]) -> list[Range]:
    """Finds what must be zeroed on `own` for good, given the ranges in which a name was spoken on `other`.

    A brief echo, or one under this party's speech, can escape measurement. So everything goes for as long as any
    echo could last. It also goes from earlier on, where an echo was measured to come early.
    """
    names = support(names)
    zeros = _extend(names, LONGEST_DELAY, own)
    for found in _select_delays(own, other):
        elsewhere = [(0, found.start * own.hop), (found.end * own.hop, own.samples)]
        zeros += _extend(subtract(names, elsewhere), found.delay, own)
    return support(zeros)


def find_pauses(own: Frames, others: Iterable[Frames]) -> list[Range]:
    """Finds what a listener may skip: stretches with nothing above the noise but echo that would be zeroed.

    Without `others` no echo would be, so these are the stretches with nothing audible at all.
    """
    uncovered = own.rows["echo"].copy()
    for other in others:
        uncovered &= ~_mask_possible_echo(own, other)
    quiet = drop_short_runs(~(own.sound | uncovered), _SHORTEST_PAUSE)
    return to_ranges(~spread(~quiet, WORD_GAP, WORD_GAP), own.hop, own.samples)


def _find_names_spoken(channel: MarkedChannel, call: Sequence[MarkedChannel]) -> list[Range]:
    """Gives the channel's own anonymise spans, and its speech in those that were marked on another channel.

    Someone who listens to both parties, or a tool that knows no channels, marks a name on the wrong one.
    """
    frames = channel.frames
    names = channel.names
    for other in call:
        if other is not channel and other.names:
            marked = to_mask(other.names, frames.hop, len(frames.rows))
            speaking_alone = frames.speech & ~other.frames.speech
            spoken = drop_short_runs(marked & speaking_alone, _SHORTEST_SYLLABLE)
            names += to_ranges(spoken, frames.hop, frames.samples)
    return support(names)


def _select_delays(own: Frames, other: Frames) -> list[EchoDelay]:
    return [found for found in own.delays if found.source in (other.channel, other.copy_of)]


def _extend(ranges: Iterable[Range], delay: int, own: Frames) -> list[Range]:
    """Lengthens the ranges to hold their echo at any delay from none to this one."""
    before = max(1 - delay, 0) * own.hop
    after = (max(delay, 0) + _RINGING) * own.hop
    return [(max(start - before, 0), min(end + after, own.samples)) for start, end in ranges]


def _mask_possible_echo(own: Frames, other: Frames) -> Mask:
    """Marks all but this party's words where an echo is expected, and all but their sounds where one is possible."""
    delays = [found.delay for found in _select_delays(own, other)]
    before = _SOFT_ONSET - min([0, *delays])
    after = max([_ORDINARY_DELAY, *delays]) + _RINGING
    # Any sound counts on their side, since WebRTC misses whispers.
    expected = bridge_gaps(spread(other.sound, before, after), _LONGEST_SCRAP)
    possible = spread(other.sound, before, LONGEST_DELAY + _RINGING) & ~drop_short_runs(
        own.sound, _SHORTEST_SOUND
    )
    return (expected | possible) & ~_mask_own_words(own)


def _mask_own_words(own: Frames) -> Mask:
    """Marks what holds off the zeros: this party's words, and the faint sounds that they begin and end with."""
    words = own.rows["words"]
    with_consonants = keep_runs_with(bridge_gaps(own.sound, 2), words) & spread(words, WORD_GAP, WORD_GAP)
    return spread(bridge_gaps(with_consonants, WORD_GAP), 2, 2)
