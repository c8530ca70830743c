"""Hashes, encrypts, decodes and measures one recording's files. It runs in workers, away from the database."""

import hashlib
import io
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from corpus.audio.analysis import analyse
from corpus.audio.decode import Audio, MaybeRaw, RawFormat, Samples, check_limits, open_audio
from corpus.audio.edit import join_channels
from corpus.audio.frames import Frames, pack
from corpus.audio.measures import measure
from corpus.errors import BadInput
from corpus.records.deliveries import NewAudio, NewOriginal
from corpus.store.ids import channel_name
from corpus.store.vault import Vault, VaultFile, Writer

_MOST_GIGABYTES = 32
_BYTES_READ_AT_ONCE = 16 * 2**20
_LENGTH_TOLERANCE = 2.0  # seconds by which the files of one call may differ without a note


@dataclass(frozen=True, slots=True)
class DeliveredFile:
    """A file to take in. `channel` is set if it is one channel of a call. `identify_file` sets the rest."""

    folder: str
    name: str
    channel: int | None = None
    sha256: str = ""
    raw: RawFormat | None = None

    @property
    def path(self) -> Path:
        return Path(self.folder, self.name)

    @property
    def raw_text(self) -> str | None:
        return str(self.raw) if self.raw else None


def identify_file(file: DeliveredFile, raw: RawFormat | None, alone: bool) -> DeliveredFile:
    """Adds a file's hash, and `raw` if it has no header. `alone` says that its call has no other file.

    The header is read first, so that a huge file of the wrong kind is refused at once.
    """
    with _naming_errors(file), file.path.open("rb") as stream:
        if stream.seek(0, io.SEEK_END) > _MOST_GIGABYTES * 2**30:
            raise BadInput(f"It is larger than the limit of {_MOST_GIGABYTES} GB. Split it.")
        try:
            with open_audio(stream) as audio:
                raw = None
        except MaybeRaw:
            if raw is None:
                raise
            with open_audio(stream, raw) as audio:
                pass
        stream.seek(0)
        sha256 = hashlib.file_digest(stream, "sha256").hexdigest()
    is_whole_recording = alone and (audio.channels > 1 or file.channel == 0)
    return replace(file, channel=None if is_whole_recording else file.channel, sha256=sha256, raw=raw)


def store_audio(vault: Vault, files: Sequence[DeliveredFile], keep_samples: bool = False) -> NewAudio:
    """Puts a recording's files, its frames and, if decoding may not repeat them, its samples in the vault.

    BadInput is a fault of a file's, and OSError one of the vault's. Either way nothing is left behind.
    """
    with ExitStack() as undo, ExitStack() as opened:
        originals = []
        audios = []
        for file in files:
            stored, content = _copy_to_vault(vault, file)
            undo.callback(vault.delete, stored.id)
            channel = None if file.channel is None else channel_name(file.channel)
            originals.append(NewOriginal(file.sha256, file.folder, file.name, channel, file.raw_text, stored))
            # What is decoded is what was stored, even if the file changes meanwhile.
            stream = io.BytesIO(content) if content else opened.enter_context(vault.open(stored.id))
            with _naming_errors(file):
                audios.append(opened.enter_context(open_audio(stream, file.raw)))

        first = audios[0]
        notes: list[str] = []
        joined_channels = [file.channel for file in files if file.channel is not None]
        blocks = _join_blocks(files, audios, notes) if joined_channels else _read_blocks(files[0], first)
        full_scale = min(audio.full_scale for audio in audios)
        samples_object = None
        if joined_channels or keep_samples or not first.exact:
            with vault.writer("source") as writer:
                frames = analyse(_write_blocks(writer, blocks), first.rate, full_scale)
            samples_object = writer.stored
            undo.callback(vault.delete, samples_object.id)
        else:
            frames = analyse(blocks, first.rate, full_scale)
            # Decoders differ in what they rescue from a damaged file, even of a lossless codec.
            if first.notes and not first.codec.startswith("pcm_"):
                opened.close()
                undo.close()
                return store_audio(vault, files, keep_samples=True)

        frames_object = vault.put("source", pack(frames))
        undo.callback(vault.delete, frames_object.id)
        notes += [note for audio in audios for note in audio.notes]
        sides = _choose_sides(frames, joined_channels or range(len(frames)), notes)
        result = NewAudio(
            originals=tuple(originals),
            codec="+".join(dict.fromkeys(audio.codec for audio in audios)),
            rate=first.rate,
            channels=len(frames),
            samples=frames[0].samples,
            samples_object=samples_object,
            frames_object=frames_object,
            sides={channel: measure(side) for channel, side in sides.items()},
            silent=frozenset(channel for channel, side in sides.items() if side.silent),
            notes=tuple(notes),
        )
        undo.pop_all()
    return result


def _choose_sides(frames: Sequence[Frames], delivered: Sequence[int], notes: list[str]) -> dict[str, Frames]:
    """Gives the channels that were delivered, but for those that repeat another."""
    sides = {}
    for index in delivered:
        channel, side = channel_name(index), frames[index]
        if side.copy_of is not None and side.copy_of in delivered:
            notes.append(
                f"Channel {channel} repeats channel {channel_name(side.copy_of)}: they are one side."
            )
            continue
        if side.silent:
            notes.append(f"Channel {channel} is silent.")
        sides[channel] = side
    return sides


def _copy_to_vault(vault: Vault, file: DeliveredFile) -> tuple[VaultFile, bytes | None]:
    """Gives the copy, and the content too if it was read in one piece: that spares decrypting it again."""
    digest = hashlib.sha256()
    content = None
    with vault.writer("source") as writer:
        for number, piece in enumerate(_read_pieces(file)):
            digest.update(piece)
            writer.write(piece)
            content = piece if number == 0 else None
        if digest.hexdigest() != file.sha256:
            raise BadInput(f"{file.name}: It changed while it was read. Is it still being copied?")
    return writer.stored, content


def _read_pieces(file: DeliveredFile) -> Iterator[bytes]:
    with _naming_errors(file), file.path.open("rb") as stream:
        while piece := stream.read(_BYTES_READ_AT_ONCE):
            yield piece


def _read_blocks(file: DeliveredFile, audio: Audio) -> Iterator[Samples]:
    with _naming_errors(file):
        yield from audio.blocks()


def _join_blocks(
    files: Sequence[DeliveredFile], audios: Sequence[Audio], notes: list[str]
) -> Iterator[Samples]:
    """Reads mono files as the channels of one recording. They are taken to start together."""
    rate = audios[0].rate
    if any(audio.channels != 1 or audio.rate != rate for audio in audios):
        names = " and ".join(file.name for file in files)
        raise BadInput(f"{names}: Files that are the channels of one call must be mono, and of one rate.")
    width = 1 + max(file.channel or 0 for file in files)
    lengths = dict.fromkeys(files, 0)

    def read_channel(file: DeliveredFile, audio: Audio) -> Iterator[Samples]:
        with _naming_errors(file):
            for block in audio.blocks():
                lengths[file] += len(block)
                check_limits(rate, width, lengths[file])
                yield block

    channels = {file.channel: read_channel(file, audio) for file, audio in zip(files, audios, strict=True)}
    yield from join_channels([channels.get(index, ()) for index in range(width)])
    difference = (max(lengths.values()) - min(lengths.values())) / rate
    if difference > _LENGTH_TOLERANCE:
        notes.append(f"Its files differ by {difference:.1f} s in length, and were taken to start together.")


def _write_blocks(writer: Writer, blocks: Iterator[Samples]) -> Iterator[Samples]:
    """Passes the blocks on, and writes each as it goes by."""
    for block in blocks:
        writer.write(np.ascontiguousarray(block, "<i2"))
        yield block


@contextmanager
def _naming_errors(file: DeliveredFile) -> Iterator[None]:
    """Takes whatever goes wrong inside for this file's fault, and puts its name before it."""
    try:
        yield
    except BadInput as error:
        raise error.locate(file.name) from None
    except OSError as error:
        raise BadInput(f"{file.name}: {error.strerror or error}.") from None
