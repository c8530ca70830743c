"""The work on one recording's files, away from the database: hash, encrypt, decode and measure."""

import hashlib
import io
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from corpus.audio.decode import RawFormat, open_audio
from corpus.audio.edit import side_by_side
from corpus.audio.frames import Frames, analyse, pack
from corpus.audio.measures import measure
from corpus.audio.stream import Audio, MaybeRaw, Samples, check_limits
from corpus.errors import BadInput
from corpus.records.deliveries import NewAudio, NewOriginal
from corpus.store.ids import channel_name
from corpus.store.vault import Vault, VaultFile, Writer

MOST_BYTES = 32 * 2**30

_READ_AT_ONCE = 16 << 20
_ENDS_TOGETHER = 2.0


@dataclass(frozen=True, slots=True)
class Part:
    """A file. `channel` is set where it is one channel of a call; `sha256` and `raw` by `identified`."""

    folder: str
    name: str
    channel: int | None = None
    sha256: str = ""
    raw: RawFormat | None = None

    @property
    def path(self) -> Path:
        return Path(self.folder, self.name)


def identified(part: Part, raw: RawFormat | None, alone: bool) -> Part:
    """With its hash. The header comes first, so that a huge file of the wrong kind is refused at once."""
    with _blamed(part), part.path.open("rb") as file:
        if file.seek(0, io.SEEK_END) > MOST_BYTES:
            raise BadInput(f"It is larger than the limit of {MOST_BYTES >> 30} GB. Split it.")
        try:
            with open_audio(file) as audio:
                raw = None
        except MaybeRaw:
            if raw is None:
                raise
            with open_audio(file, raw) as audio:
                pass
        file.seek(0)
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    channel = None if alone and (audio.channels > 1 or not part.channel) else part.channel
    return Part(part.folder, part.name, channel, sha256, raw)


def store(vault: Vault, parts: Sequence[Part], keep_samples: bool = False) -> NewAudio:
    """BadInput is a fault of a file's; OSError one of the vault's. Either way nothing is left behind."""
    with ExitStack() as undo, ExitStack() as files:

        def made(stored: VaultFile) -> VaultFile:
            undo.callback(vault.delete, stored.id)
            return stored

        originals, audios = [], []
        for part in parts:
            stored, content = _copy(vault, part)
            channel = None if part.channel is None else channel_name(part.channel)
            originals.append(
                NewOriginal(part.sha256, part.folder, part.name, channel, part.raw, made(stored))
            )
            # What is decoded is what was stored, even if the file changes meanwhile.
            file: IO[bytes] = io.BytesIO(content) if content else files.enter_context(vault.open(stored.id))
            with _blamed(part):
                audios.append(files.enter_context(open_audio(file, part.raw)))
        first, joined, notes = audios[0], parts[0].channel is not None, list[str]()
        blocks = _joined(parts, audios, notes) if joined else _blocks(parts[0], first)
        full_scale = min(audio.full_scale for audio in audios)
        if joined or keep_samples or not first.exact:
            with vault.writer("source") as writer:
                frames = analyse(_copied_to(writer, blocks), first.rate, full_scale)
            samples = made(writer.stored)
        else:
            frames, samples = analyse(blocks, first.rate, full_scale), None
        # Decoders differ in what they rescue from a damaged file, even of a lossless codec.
        if not samples and first.notes and not first.codec.startswith("pcm_"):
            files.close()
            undo.close()
            return store(vault, parts, keep_samples=True)
        notes += [note for audio in audios for note in audio.notes]
        sides = _sides(frames, [part.channel or 0 for part in parts] if joined else range(len(frames)), notes)
        result = NewAudio(
            originals=tuple(originals),
            codec="+".join(dict.fromkeys(audio.codec for audio in audios)),
            rate=first.rate,
            channels=len(frames),
            samples=frames[0].samples,
            samples_object=samples,
            frames_object=made(vault.put("source", pack(frames))),
            sides={channel: measure(side) for channel, side in sides.items()},
            silent=frozenset(channel for channel, side in sides.items() if side.silent),
            notes=tuple(notes),
        )
        undo.pop_all()
    return result


def _sides(frames: Sequence[Frames], delivered: Sequence[int], notes: list[str]) -> dict[str, Frames]:
    """The channels that were delivered, but for those that repeat another."""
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


def _copy(vault: Vault, part: Part) -> tuple[VaultFile, bytes | None]:
    """Into the vault. A file that was read in one piece is given back too."""
    digest, pieces, piece = hashlib.sha256(), 0, b""
    with vault.writer("source") as writer:
        for piece in _pieces(part):
            digest.update(piece)
            writer.write(piece)
            pieces += 1
        if digest.hexdigest() != part.sha256:
            raise BadInput(f"{part.name}: It changed while it was read. Is it still being copied?")
    return writer.stored, piece if pieces == 1 else None


def _pieces(part: Part) -> Iterator[bytes]:
    with _blamed(part), part.path.open("rb") as file:
        while piece := file.read(_READ_AT_ONCE):
            yield piece


def _blocks(part: Part, audio: Audio) -> Iterator[Samples]:
    with _blamed(part):
        yield from audio.blocks()


def _joined(parts: Sequence[Part], audios: Sequence[Audio], notes: list[str]) -> Iterator[Samples]:
    """Mono files as the channels of one recording. They are taken to start together."""
    names, rate = " and ".join(part.name for part in parts), audios[0].rate
    if any(audio.channels != 1 or audio.rate != rate for audio in audios):
        raise BadInput(f"{names}: Files that are the channels of one call must be mono, and of one rate.")
    lengths = [0] * len(parts)

    def counted(index: int) -> Iterator[Samples]:
        for block in _blocks(parts[index], audios[index]):
            lengths[index] += len(block)
            with _blamed(parts[index]):
                check_limits(rate, width, lengths[index])
            yield block

    columns = {part.channel or 0: counted(index) for index, part in enumerate(parts)}
    width = max(columns) + 1
    yield from side_by_side([columns.get(index, ()) for index in range(width)])
    if (difference := (max(lengths) - min(lengths)) / rate) > _ENDS_TOGETHER:
        notes.append(f"Its files differ by {difference:.1f} s in length, and were taken to start together.")


def _copied_to(writer: Writer, blocks: Iterator[Samples]) -> Iterator[Samples]:
    for block in blocks:
        writer.write(np.ascontiguousarray(block, "<i2"))
        yield block


@contextmanager
def _blamed(part: Part) -> Iterator[None]:
    """Whatever goes wrong inside is this file's fault, and is told under its name."""
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{part.name}: {error}") from None
    except OSError as error:
        raise BadInput(f"{part.name}: {error.strerror or error}.") from None
