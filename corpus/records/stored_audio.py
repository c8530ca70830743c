"""A verified side's anonymised audio. The release key opens it, and it holds its own frames."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import BinaryIO

import numpy as np

from corpus.audio.frames import Frames, pack, unpack
from corpus.audio.spans import Span
from corpus.audio.stream import Samples
from corpus.errors import Damaged, NotAllowed
from corpus.records.recording import Recording, Side
from corpus.store.vault import Vault

BLOCK = 1 << 19


def read_source_frames(vault: Vault, recording: Recording) -> list[Frames]:
    """One a channel: index it with `Side.index`."""
    if recording.frames_object is None:
        raise _sealed()
    return unpack(vault.read(recording.frames_object))


def read_source_blocks(vault: Vault, recording: Recording) -> Iterator[Samples]:
    """Arrays of samples by channels. It takes the source key."""
    length = 0
    for block in _decoded(vault, recording):
        length += len(block)
        yield block
    if length != recording.samples:
        raise Damaged(
            f"Recording {recording.id} gives {length} samples, and had {recording.samples} at ingest."
        )


def read_pcm_blocks(file: BinaryIO, channels: int) -> Iterator[Samples]:
    while data := file.read(2 * channels * BLOCK):
        yield np.frombuffer(data, "<i2").reshape(-1, channels)


def _decoded(vault: Vault, recording: Recording) -> Iterator[Samples]:
    from corpus.audio.decode import RawFormat, open_audio

    if recording.samples_object:
        with vault.open(recording.samples_object) as file:
            yield from read_pcm_blocks(file, recording.channels)
    elif recording.originals:
        (original,) = recording.originals
        raw = RawFormat.parse(original.raw) if original.raw else None
        with vault.open(original.object) as file, open_audio(file, raw) as audio:
            yield from audio.blocks()
    else:
        raise _sealed()


def _sealed() -> NotAllowed:
    return NotAllowed("This corpus is sealed: only its anonymised audio is left.")


@dataclass(frozen=True)
class ReleasedAudio:
    _packed: bytes
    _file: BinaryIO

    @cached_property
    def frames(self) -> Frames:
        """Blank wherever the audio is zeroed."""
        return unpack(self._packed)[0]

    def blocks(self) -> Iterator[Samples]:
        """Mono, once. Reading to the end proves that this is the file that was verified."""
        return (block[:, 0] for block in read_pcm_blocks(self._file, 1))


@contextmanager
def open_released(vault: Vault, side: Side) -> Iterator[ReleasedAudio]:
    if side.release is None:
        raise NotAllowed(f"Side {side.id} is not verified, so it has no anonymised audio.")
    with vault.open(side.release.object, side.release.sha256) as file:
        yield ReleasedAudio(file.read(int.from_bytes(file.read(4))), file)


def list_released_spans(recording: Recording, side: Side) -> list[Span]:
    """Those of kind anonymise and echo are zero in its audio."""
    return recording.spans_on(side, side.release.echo if side.release else ())


def pack_preamble(frames: Frames) -> bytes:
    """What stands before the samples."""
    packed = pack([frames])
    return len(packed).to_bytes(4) + packed
