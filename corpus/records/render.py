"""Brings a changed recording's measures and anonymised audio up to date."""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from itertools import tee

import numpy as np

from corpus.audio.edit import zeroed
from corpus.audio.frames import Frames, pack
from corpus.audio.measures import measure
from corpus.audio.spans import Range, Span, support
from corpus.audio.stream import Samples
from corpus.records.recording import Recording, Release, Side
from corpus.records.stored_audio import open_released, pack_preamble, read_source_blocks, read_source_frames
from corpus.records.zeroing import find_lasting_echo, find_unchecked_echo
from corpus.store.vault import Vault, VaultFile


@dataclass(frozen=True)
class StoredAudio:
    """What audio is made from: the source or, once that is destroyed, each side's anonymised audio."""

    vault: Vault
    recording: Recording

    def frames(self) -> dict[str, Frames]:
        if self.recording.has_source:
            frames = read_source_frames(self.vault, self.recording)
            return {side.id: frames[side.index] for side in self.recording.sides}
        found = {}
        for side in self.recording.sides:
            with open_released(self.vault, side) as released:
                found[side.id] = released.frames
        return found

    def blocks(self, sides: Sequence[Side]) -> list[Iterator[Samples]]:
        """An iterator a side, from one decoding. Read them in step."""
        if not self.recording.has_source:
            return [self._released(self.recording.side(side.id)) for side in sides]
        copies = tee(read_source_blocks(self.vault, self.recording), len(sides))
        return [_channel(blocks, side.index) for blocks, side in zip(copies, sides, strict=True)]

    def _released(self, side: Side) -> Iterator[Samples]:
        with open_released(self.vault, side) as released:
            yield from released.blocks()


def needs_rendering(old: Recording, new: Recording) -> bool:
    def bearing(recording: Recording) -> list[object]:
        return [(s.spans, s.lost, s.state == "verified", s.releasable) for s in recording.sides]

    return bearing(old) != bearing(new)


def render_recording(vault: Vault, old: Recording, new: Recording) -> tuple[Recording, list[VaultFile]]:
    """Gives `new` with its measures and releases, and the objects that those need."""
    material = StoredAudio(vault, old)
    frames = material.frames()
    sides = []
    due = {}
    for side in new.sides:
        lasting_echo = find_lasting_echo(new, side, frames)
        spans = new.spans_on(side, lasting_echo)
        before = old.side(side.id)
        if spans != old.spans_on(before, find_lasting_echo(old, before, frames)):
            side = measure_side(side, frames[side.id], spans)
        if side.state == "verified":
            echo = support([*lasting_echo, *find_unchecked_echo(new, side, frames)])
            if side.release is None or list(side.release.echo) != echo or old.anonymised != new.anonymised:
                due[side.id] = echo
        else:
            side = replace(side, release=None)
        sides.append(side)
    return write_releases(material, replace(new, sides=tuple(sides)), due, frames)


def measure_side(side: Side, frames: Frames, spans: Sequence[Span]) -> Side:
    return replace(side, measures=asdict(measure(frames, spans)))


def write_releases(
    material: StoredAudio, recording: Recording, echo: Mapping[str, list[Range]], frames: Mapping[str, Frames]
) -> tuple[Recording, list[VaultFile]]:
    """Writes the anonymised audio of each side in `echo`, with that echo and every anonymise span zeroed."""
    sides = [recording.side(id) for id in echo]
    if not sides:
        return recording, []
    zeros = {id: support([*recording.anonymised, *echo[id]]) for id in echo}
    streams = [zeroed(blocks, zeros[s.id]) for s, blocks in zip(sides, material.blocks(sides), strict=True)]
    with ExitStack() as stack:
        writers = [stack.enter_context(material.vault.writer("release")) for _ in sides]
        for side, writer in zip(sides, writers, strict=True):
            writer.write(pack_preamble(frames[side.id].blanked(zeros[side.id])))
        for blocks in zip(*streams, strict=True):
            for writer, block in zip(writers, blocks, strict=True):
                writer.write(np.ascontiguousarray(block, "<i2"))
    objects = [writer.stored for writer in writers]
    releases = {
        side.id: Release(stored.id, stored.sha256, tuple(echo[side.id]), secrets.token_hex(16))
        for side, stored in zip(sides, objects, strict=True)
    }
    all_sides = (replace(side, release=releases.get(side.id, side.release)) for side in recording.sides)
    return replace(recording, sides=tuple(all_sides)), objects


def write_source(
    material: StoredAudio, recording: Recording, zeros: Mapping[str, list[Range]], frames: Sequence[Frames]
) -> tuple[Recording, list[VaultFile]]:
    """Writes a source that holds only the recording's sides, with `zeros` (by side) gone from them for good.

    `frames` are those of every channel.
    """
    sides = recording.sides
    streams = [zeroed(blocks, zeros[s.id]) for s, blocks in zip(sides, material.blocks(sides), strict=True)]
    with material.vault.writer("source") as writer:
        for columns in zip(*streams, strict=True):
            block = np.zeros((len(columns[0]), recording.channels), "<i2")
            for side, column in zip(sides, columns, strict=True):
                block[:, side.index] = column
            writer.write(block)
    by_channel = {side.index: zeros[side.id] for side in sides}
    everything = [(0, recording.samples)]
    blanked = [channel.blanked(by_channel.get(index, everything)) for index, channel in enumerate(frames)]
    samples, packed = writer.stored, material.vault.put("source", pack(blanked))
    return replace(recording, originals=(), samples_object=samples.id, frames_object=packed.id), [
        samples,
        packed,
    ]


def _channel(blocks: Iterator[Samples], index: int) -> Iterator[Samples]:
    return (block[:, index] for block in blocks)
