"""Decides which samples of a side are zero in its anonymised audio. Nothing here reads or writes.

`frames` are those of all the recording's sides, by side.
"""

from collections.abc import Mapping

from corpus.audio.frames import Frames, echo_ranges
from corpus.audio.spans import Range, support
from corpus.audio.zeroing import MarkedChannel, find_echo_of_names, find_echo_of_party
from corpus.records.recording import Recording, Side


def find_lasting_zeros(recording: Recording, side: Side, frames: Mapping[str, Frames]) -> list[Range]:
    """Gives the zeros that stay whatever becomes of the other sides. All else may one day be released."""
    return support([*recording.anonymised, *find_lasting_echo(recording, side, frames)])


def find_lasting_echo(recording: Recording, side: Side, frames: Mapping[str, Frames]) -> list[Range]:
    """Finds the echo of the other parties' names, and adds the echo that is already gone from the samples."""
    call = _mark_channels(recording, frames)
    names = find_echo_of_names(call[side.id], list(call.values()))
    return support([*names, *recording.destroyed_echo(side)])


def find_whole_echo(
    recording: Recording, side: Side, other: Side, frames: Mapping[str, Frames]
) -> list[Range]:
    """Finds all that must go from `side` when `other` is erased: the echo of their speech and of their names."""
    call = _mark_channels(recording, frames)
    names = find_echo_of_party(call[side.id], call[other.id], list(call.values()))
    return support([*names, *echo_ranges(frames[side.id], frames[other.id])])


def find_unchecked_echo(recording: Recording, side: Side, frames: Mapping[str, Frames]) -> list[Range]:
    """Finds the echo of parties who are not releasable: nobody has vouched that it holds no name."""
    found = []
    for other in recording.others(side):
        if not other.releasable:
            found += echo_ranges(frames[side.id], frames[other.id])
    return support(found)


def _mark_channels(recording: Recording, frames: Mapping[str, Frames]) -> dict[str, MarkedChannel]:
    return {side.id: MarkedChannel(frames[side.id], side.spans) for side in recording.sides}
