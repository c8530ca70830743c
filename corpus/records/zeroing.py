"""Decides which samples of a side are zero in its anonymised audio. Nothing here reads or writes.

`frames` are those of all the recording's sides, by side.
"""

from collections.abc import Mapping

from corpus.audio.frames import Frames, echo_ranges, name_echo_ranges
from corpus.audio.masks import lasting, to_ranges, touched
from corpus.audio.spans import Range, covered, subtract, support
from corpus.records.snapshot import Recording, Side

_SYLLABLE_FRAMES = 5


def zeroed_for_good(recording: Recording, side: Side, frames: Mapping[str, Frames]) -> list[Range]:
    """Gives the zeros that stay whatever becomes of the other sides. All else may one day be released."""
    return support([*recording.anonymised, *find_lasting_echo(recording, side, frames)])


def find_lasting_echo(recording: Recording, side: Side, frames: Mapping[str, Frames]) -> list[Range]:
    """Finds the echo of the other parties' names, and adds the echo that is already gone from the samples."""
    names = []
    for other in recording.others(side):
        names += find_name_echo(recording, side, other, frames)
    return support([*subtract(names, recording.anonymised), *recording.destroyed_echo(side)])


def find_name_echo(
    recording: Recording, side: Side, other: Side, frames: Mapping[str, Frames]
) -> list[Range]:
    """Finds where the names that `other` speaks may echo in `side`."""
    names = _find_names_spoken(recording, other, frames)
    if not names:
        return []
    return name_echo_ranges(frames[side.id], frames[other.id], names)


def find_unchecked_echo(recording: Recording, side: Side, frames: Mapping[str, Frames]) -> list[Range]:
    """Finds the echo of parties who are not releasable: nobody has vouched that it holds no name."""
    found = []
    for other in recording.others(side):
        if not other.releasable:
            found += echo_ranges(frames[side.id], frames[other.id])
    return support(found)


def _find_names_spoken(recording: Recording, side: Side, frames: Mapping[str, Frames]) -> list[Range]:
    """Gives the side's own anonymise spans, and its speech in those that were marked on another channel.

    Someone who listens to both parties, or a tool that knows no channels, marks a name on the wrong one.
    """
    own = frames[side.id]
    names = covered(side.spans, "anonymise")
    for other in recording.others(side):
        spans = covered(other.spans, "anonymise")
        if spans:
            marked = touched(spans, own.hop, len(own.rows))
            speaking_alone = own.speech & ~frames[other.id].speech
            names += to_ranges(lasting(marked & speaking_alone, _SYLLABLE_FRAMES), own.hop, own.samples)
    return support(names)
