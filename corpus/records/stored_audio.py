"""Reads and writes a recording's audio in the vault.

Its source is the one sample array that is drawn, played, measured and zeroed, and takes the source key. A verified
side also has anonymised audio, which the release key opens: the length of its frames, the frames, and its samples.
"""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import tee
from operator import itemgetter
from typing import BinaryIO

import numpy as np

from corpus.audio.decode import Samples
from corpus.audio.edit import zero_ranges
from corpus.audio.frames import Frames, pack, unpack
from corpus.audio.spans import Range, Span, support
from corpus.errors import Damaged, NotAllowed
from corpus.records.recording import Recording, Release, Side
from corpus.store.vault import Vault, VaultFile

_BLOCK_SAMPLES = 1 << 19
_LENGTH_BYTES = 4
_SEALED = "This corpus is sealed: only its anonymised audio is left."


@dataclass(frozen=True)
class ReleasedAudio:
    """A verified side's anonymised audio, open for reading."""

    _packed_frames: bytes
    _file: BinaryIO

    @cached_property
    def frames(self) -> Frames:
        """They are blank wherever the audio is zeroed."""
        return unpack(self._packed_frames)[0]

    def blocks(self) -> Iterator[Samples]:
        """Gives the samples, once. Reading to the end proves that this is the file that was verified."""
        return (block[:, 0] for block in _read_pcm(self._file, channels=1))


@dataclass(frozen=True)
class StoredAudio:
    """What new audio is made from: the recording's source or, once that is destroyed, its sides' anonymised audio."""

    vault: Vault
    recording: Recording

    def frames(self) -> dict[str, Frames]:
        """Reads each side's frames."""
        if self.recording.has_source:
            channels = read_source_frames(self.vault, self.recording)
            return {side.id: channels[side.index] for side in self.recording.sides}
        found = {}
        for side in self.recording.sides:
            with open_released(self.vault, side) as released:
                found[side.id] = released.frames
        return found

    def blocks(self, sides: Sequence[Side]) -> list[Iterator[Samples]]:
        """Gives an iterator for each side, from one decoding. Read them in step."""
        if not self.recording.has_source:
            return [self._read_released(self.recording.side(side.id)) for side in sides]
        copies = tee(read_source_blocks(self.vault, self.recording), len(sides))
        return [
            map(itemgetter(np.s_[:, side.index]), blocks) for side, blocks in zip(sides, copies, strict=True)
        ]

    def zero(self, zeros: Mapping[str, Sequence[Range]]) -> Iterator[tuple[Samples, ...]]:
        """Gives a block of each side in `zeros` at a time, with that side's ranges zeroed."""
        streams = self.blocks([self.recording.side(id) for id in zeros])
        return zip(*map(zero_ranges, streams, zeros.values()), strict=True)

    def _read_released(self, side: Side) -> Iterator[Samples]:
        with open_released(self.vault, side) as released:
            yield from released.blocks()


def read_source_frames(vault: Vault, recording: Recording) -> list[Frames]:
    """Reads the frames of every channel."""
    if recording.frames_object is None:
        raise NotAllowed(_SEALED)
    return unpack(vault.read(recording.frames_object))


def read_source_blocks(vault: Vault, recording: Recording) -> Iterator[Samples]:
    """Reads the source as arrays of samples by channels."""
    length = 0
    for block in _decode_source(vault, recording):
        length += len(block)
        yield block
    if length != recording.samples:
        raise Damaged(
            f"Recording {recording.id} gives {length} samples, and had {recording.samples} at ingest."
        )


@contextmanager
def open_released(vault: Vault, side: Side) -> Iterator[ReleasedAudio]:
    if side.release is None:
        raise NotAllowed(f"Side {side.id} is not verified, so it has no anonymised audio.")
    with vault.open(side.release.object, side.release.sha256) as file:
        length = int.from_bytes(file.read(_LENGTH_BYTES))
        yield ReleasedAudio(file.read(length), file)


def list_released_spans(recording: Recording, side: Side) -> list[Span]:
    """Lists the spans of a side's anonymised audio. Those of kind anonymise and echo are zero in it."""
    return recording.spans_on(side, side.release.echo if side.release else ())


def pack_preamble(frames: Frames) -> bytes:
    """Gives what stands before the samples of anonymised audio."""
    packed = pack([frames])
    return len(packed).to_bytes(_LENGTH_BYTES) + packed


def write_releases(
    audio: StoredAudio, recording: Recording, echo: Mapping[str, list[Range]], frames: Mapping[str, Frames]
) -> tuple[Recording, list[VaultFile]]:
    """Writes the anonymised audio of each side in `echo`, with that echo and every anonymise span zeroed."""
    if not echo:
        return recording, []
    zeros = {id: support([*recording.anonymised, *echo[id]]) for id in echo}
    with ExitStack() as stack:
        writers = {id: stack.enter_context(audio.vault.writer("release")) for id in zeros}
        for id, writer in writers.items():
            writer.write(pack_preamble(frames[id].blank(zeros[id])))
        for blocks in audio.zero(zeros):
            for writer, block in zip(writers.values(), blocks, strict=True):
                writer.write(np.ascontiguousarray(block, "<i2"))
    sides = []
    for side in recording.sides:
        if side.id in writers:
            file = writers[side.id].stored
            side = replace(
                side, release=Release(file.id, file.sha256, tuple(echo[side.id]), secrets.token_hex(16))
            )
        sides.append(side)
    return replace(recording, sides=tuple(sides)), [writer.stored for writer in writers.values()]


def write_source(
    audio: StoredAudio, recording: Recording, zeros: Mapping[str, list[Range]], frames: Sequence[Frames]
) -> tuple[Recording, list[VaultFile]]:
    """Writes a source that holds only the sides in `zeros`, with those ranges gone from them for good.

    `frames` are those of every channel.
    """
    by_channel = {recording.side(id).index: ranges for id, ranges in zeros.items()}
    with audio.vault.writer("source") as writer:
        for columns in audio.zero(zeros):
            block = np.zeros((len(columns[0]), recording.channels), "<i2")
            for index, column in zip(by_channel, columns, strict=True):
                block[:, index] = column
            writer.write(block)
    everything = [(0, recording.samples)]
    blanked = [channel.blank(by_channel.get(index, everything)) for index, channel in enumerate(frames)]
    files = [writer.stored, audio.vault.put("source", pack(blanked))]
    return replace(recording, originals=(), samples_object=files[0].id, frames_object=files[1].id), files


def _decode_source(vault: Vault, recording: Recording) -> Iterator[Samples]:
    from corpus.audio.decode import RawFormat, open_audio

    if recording.samples_object:
        with vault.open(recording.samples_object) as file:
            yield from _read_pcm(file, recording.channels)
    elif recording.originals:
        (original,) = recording.originals
        raw = RawFormat.parse(original.raw) if original.raw else None
        with vault.open(original.object) as file, open_audio(file, raw) as audio:
            yield from audio.blocks()
    else:
        raise NotAllowed(_SEALED)


def _read_pcm(file: BinaryIO, channels: int) -> Iterator[Samples]:
    while data := file.read(2 * channels * _BLOCK_SAMPLES):
        yield np.frombuffer(data, "<i2").reshape(-1, channels)
