"""Opens audio by its content, whatever the file is called."""

import io
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO, Literal

import numpy as np
import soundfile
from numpy.typing import NDArray

from corpus.audio.headers import read_layout
from corpus.audio.stream import BLOCK, Audio, Samples, check_limits, length_note
from corpus.errors import BadInput

Law = Literal["alaw", "mulaw", "s16le"]

_LAWS: dict[str, Law] = {"alaw": "alaw", "mulaw": "mulaw", "ulaw": "mulaw", "s16le": "s16le"}
# libsndfile's name, and the bytes of one sample.
_SUBTYPES = {
    "alaw": ("ALAW", 1),
    "mulaw": ("ULAW", 1),
    "u8": ("PCM_U8", 1),
    "s16": ("PCM_16", 2),
    "s24": ("PCM_24", 3),
    "s32": ("PCM_32", 4),
    "f32": ("FLOAT", 4),
    "f64": ("DOUBLE", 8),
}


@dataclass(frozen=True)
class RawFormat:
    """What a file without a header cannot say for itself."""

    law: Law
    rate: int
    channels: int

    def __str__(self) -> str:
        return f"{self.law},{self.rate},{self.channels}"

    @classmethod
    def parse(cls, text: str) -> "RawFormat":
        """From `alaw,8000,2`."""
        match = re.fullmatch(r"(\w+)[,: ]+(\d{1,9})[,: ]+(\d{1,9})", text.strip().casefold().replace("-", ""))
        if not match or match[1] not in _LAWS:
            raise BadInput(f'"{text}" is not a law (alaw, mulaw or s16le), rate and channels: alaw,8000,1.')
        try:
            check_limits(int(match[2]), int(match[3]))
        except BadInput as error:
            raise error.locate(f'"{text}"') from None
        return cls(_LAWS[match[1]], int(match[2]), int(match[3]))


@contextmanager
def open_audio(source: Path | IO[bytes], raw: RawFormat | None = None) -> Iterator[Audio]:
    """A file object must be seekable. With `raw`, every byte is taken as a sample."""
    with ExitStack() as stack:
        file = stack.enter_context(source.open("rb")) if isinstance(source, Path) else source
        length = file.seek(0, io.SEEK_END)
        if not length:
            raise BadInput("It is empty.")
        if raw:
            yield _uncompressed(file, f"pcm_{raw.law}", raw.rate, raw.channels, 0, length)
            return
        layout = read_layout(file, length)
        if layout and layout.codec:
            audio = _uncompressed(file, layout.codec, layout.rate, layout.channels, layout.start, layout.size)
        else:
            from corpus.audio.ffmpeg import open_compressed

            audio = stack.enter_context(
                open_compressed(file, layout.start + layout.size if layout else length)
            )
        if layout and layout.promised is not None and layout.promised != layout.size:
            second = max(layout.bytes_a_second, 1)
            audio.notes.append(length_note(layout.promised / second, layout.size / second))
        yield audio


def _uncompressed(file: IO[bytes], codec: str, rate: int, channels: int, start: int, size: int) -> Audio:
    subtype, width = _SUBTYPES[codec.removeprefix("pcm_").removesuffix("le").removesuffix("be")]
    check_limits(rate, channels)
    samples = size // (width * channels)
    check_limits(rate, channels, samples)

    # Reading here, not in libsndfile's callbacks, lets a disk's or the vault's errors through.
    def decoded() -> Iterator[Samples | NDArray[np.float32]]:
        file.seek(start)
        step = BLOCK // channels
        for done in range(0, samples, step):
            wanted = min(step, samples - done) * width * channels
            if len(data := file.read(wanted)) < wanted:
                raise BadInput("It became shorter while it was read.")
            yield _convert(data, subtype, codec.endswith("be")).reshape(-1, channels)

    return Audio(codec, rate, channels, decoded())


def _convert(data: bytes, subtype: str, big_endian: bool) -> Samples | NDArray[np.float32]:
    if subtype == "PCM_16":
        return np.frombuffer(data, ">i2" if big_endian else "<i2").astype(np.int16)
    if subtype in ("ALAW", "ULAW") and len(data) % 2 == 0:
        return _pairs(subtype).take(np.frombuffer(data, np.uint16), mode="wrap").view(np.int16)
    return _libsndfile(data, subtype, big_endian)


@cache
def _pairs(subtype: str) -> NDArray[np.uint32]:
    """G.711 for two bytes at a time, which halves the look-ups."""
    samples = _libsndfile(np.arange(1 << 16, dtype=np.uint16).tobytes(), subtype, False)
    return (samples * 32768).astype(np.int16).view(np.uint32)


def _libsndfile(data: bytes, subtype: str, big_endian: bool) -> NDArray[np.float32]:
    samples: NDArray[np.float32]
    samples, _ = soundfile.read(
        io.BytesIO(data),
        dtype="float32",
        format="RAW",
        subtype=subtype,
        endian="BIG" if big_endian else "LITTLE",
        samplerate=8000,
        channels=1,
    )
    return samples
