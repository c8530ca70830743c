"""Decides what is zero in a side's anonymised audio, and brings that audio and the side's measures up to date.

`frames` are always those of all the recording's sides, by side.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace

from corpus.audio.frames import Frames
from corpus.audio.measures import measure
from corpus.audio.spans import Range, Span, support
from corpus.audio.zeroing import MarkedChannel, find_echo_of_names, find_echo_of_party, find_possible_echo
from corpus.records.recording import Change, Recording, Side, pair_sides
from corpus.records.stored_audio import StoredAudio, write_releases
from corpus.store.vault import Vault, VaultFile


def needs_rendering(old: Recording, new: Recording) -> bool:
    """Tells whether the change can bear on any side's audio or measures."""

    def describe(recording: Recording) -> list[object]:
        return [
            (side.spans, side.lost, side.state == "verified", side.releasable) for side in recording.sides
        ]

    return describe(old) != describe(new)


def render_recording(vault: Vault, change: Change) -> tuple[Recording, list[VaultFile]]:
    """Gives the changed recording with its measures and releases, and the new files that those need."""
    old, new = change
    audio = StoredAudio(vault, old)
    frames = audio.frames()
    sides = []
    to_release = {}
    for before, side in pair_sides([change]):
        lasting_echo = find_lasting_echo(new, side, frames)
        spans = new.spans_on(side, lasting_echo)
        if spans != old.spans_on(before, find_lasting_echo(old, before, frames)):
            side = measure_side(side, frames[side.id], spans)
        if side.state == "verified":
            echo = support([*lasting_echo, *find_unchecked_echo(new, side, frames)])
            if side.release is None or list(side.release.echo) != echo or old.anonymised != new.anonymised:
                to_release[side.id] = echo
        else:
            side = replace(side, release=None)
        sides.append(side)
    return write_releases(audio, replace(new, sides=tuple(sides)), to_release, frames)


def measure_side(side: Side, frames: Frames, spans: Sequence[Span]) -> Side:
    return replace(side, measures=asdict(measure(frames, spans)))


def find_lasting_zeros(recording: Recording, side: Side, frames: Mapping[str, Frames]) -> list[Range]:
    """Finds the zeros that stay whatever becomes of the other sides. All else may one day be released."""
    return support([*recording.anonymised, *find_lasting_echo(recording, side, frames)])


def find_lasting_echo(recording: Recording, side: Side, frames: Mapping[str, Frames]) -> list[Range]:
    """Finds the echo of the other parties' names, and adds the echo that is already gone from the samples."""
    call = _mark_channels(recording, frames)
    names = find_echo_of_names(call[side.id], list(call.values()))
    return support([*names, *recording.destroyed_echo(side)])


def find_unchecked_echo(recording: Recording, side: Side, frames: Mapping[str, Frames]) -> list[Range]:
    """Finds the echo of parties who are not releasable: nobody has vouched that it holds no name."""
    found = []
    for other in recording.others(side):
        if not other.releasable:
            found += find_possible_echo(frames[side.id], frames[other.id])
    return support(found)


def find_whole_echo(
    recording: Recording, side: Side, other: Side, frames: Mapping[str, Frames]
) -> list[Range]:
    """Finds all that must go from `side` when `other` is erased: the echo of their speech and of their names."""
    call = _mark_channels(recording, frames)
    names = find_echo_of_party(call[side.id], call[other.id], list(call.values()))
    return support([*names, *find_possible_echo(frames[side.id], frames[other.id])])


def _mark_channels(recording: Recording, frames: Mapping[str, Frames]) -> dict[str, MarkedChannel]:
    return {side.id: MarkedChannel(frames[side.id], side.spans) for side in recording.sides}
