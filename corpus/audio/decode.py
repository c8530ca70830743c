"""Decodes an audio file into blocks of 16-bit samples. It goes by the content, whatever the file is called.

Uncompressed WAV and SPHERE are read here, and everything else by FFmpeg. To add a codec or a container, enter it in
the tables below.
"""

import io
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import IO, Literal

import numpy as np
from numpy.typing import NDArray

from corpus.audio.headers import Layout, is_text, read_layout
from corpus.errors import BadInput

Samples = NDArray[np.int16]
Decoded = Samples | NDArray[np.float32]
Law = Literal["alaw", "mulaw", "s16le"]

# What FFmpeg may open, with any codec inside. Never add a playlist or a script (hls, concat, dash).
_CONTAINERS = "wav,w64,nistsphere,flac,mp3,ogg,amr,mov,aac,matroska,asf,aiff,au,caf,shn"
_AUDIO_MAGIC = (b"RIFF", b"NIST_1A", b"fLaC", b"OggS", b"ID3", b"#!AMR", b"FORM", b"caff", b"\x1aE\xdf\xa3")
_ARCHIVE_MAGIC = (b"PK\3\4", b"\x1f\x8b\x08", b"7z\xbc\xaf", b"Rar!")
# The codecs that every version of every decoder decodes alike. Ingest stores the samples of all others.
_LOSSLESS = ("pcm_", "flac", "shorten", "alac")
# The codecs whose greatest sample is less than that of 16 bits.
_FULL_SCALE = {"pcm_alaw": 32256, "pcm_mulaw": 32124, "pcm_u8": 32512, "pcm_s8": 32512, "gsm_ms": 32760}
# The uncompressed codecs, with libsndfile's name and the bytes of one sample.
_UNCOMPRESSED = {
    "pcm_alaw": ("ALAW", 1),
    "pcm_mulaw": ("ULAW", 1),
    "pcm_u8": ("PCM_U8", 1),
    "pcm_s16": ("PCM_16", 2),
    "pcm_s24": ("PCM_24", 3),
    "pcm_s32": ("PCM_32", 4),
    "pcm_f32": ("FLOAT", 4),
    "pcm_f64": ("DOUBLE", 8),
}
_RAW_LAWS: dict[str, Law] = {"alaw": "alaw", "mulaw": "mulaw", "ulaw": "mulaw", "s16le": "s16le"}

_RATES = range(2_000, 384_001)
_MOST_CHANNELS = 26
_MOST_HOURS = 48  # Over all channels of a recording: a stereo call of a day.
_FEWEST_BYTES = 80  # 10 ms of a telephone line.
_HIGHEST_PEAK = 16  # Lossy decoders overshoot 1 a little. Far beyond that, the file is on another scale.
_BLOCK = 1 << 18  # The samples that are decoded at a time, over all channels.


class NotAudio(BadInput):
    """The file has no header of any known audio format."""


class MaybeRaw(NotAudio):
    """The file is nothing else that is known either, so it could be samples without a header."""


@dataclass(frozen=True)
class RawFormat:
    """The format of a file without a header."""

    law: Law
    rate: int
    channels: int

    def __str__(self) -> str:
        return f"{self.law},{self.rate},{self.channels}"

    @classmethod
    def parse(cls, text: str) -> "RawFormat":
        """Reads a text such as `alaw,8000,2`."""
        match = re.fullmatch(r"(\w+)[,: ]+(\d{1,9})[,: ]+(\d{1,9})", text.strip().casefold().replace("-", ""))
        if not match or match[1] not in _RAW_LAWS:
            raise BadInput(f'"{text}" is not a law (alaw, mulaw or s16le), rate and channels: alaw,8000,1.')
        raw = cls(_RAW_LAWS[match[1]], int(match[2]), int(match[3]))
        try:
            check_limits(raw.rate, raw.channels)
        except BadInput as error:
            raise error.locate(f'"{text}"') from None
        return raw


@dataclass
class Audio:
    """An open file. `notes` says what was irregular about it, and is complete once `blocks` is used up."""

    codec: str
    rate: int
    channels: int
    decoded: Iterator[Decoded]
    notes: list[str] = field(default_factory=list)

    @property
    def full_scale(self) -> int:
        return get_full_scale(self.codec)

    @property
    def exact(self) -> bool:
        """Whether every version of every decoder gives these same samples."""
        return self.codec.startswith(_LOSSLESS)

    def blocks(self) -> Iterator[Samples]:
        """Yields arrays with a row for each sample and a column for each channel. They can be read once."""
        length = 0
        peak = 0.0
        for block in self.decoded:
            length += len(block)
            check_limits(self.rate, self.channels, length)
            if block.dtype.kind == "f":
                peak = max(peak, _measure_peak(block))
                block = np.clip(np.rint(block * 32768.0), -32768, 32767)
            yield block.astype(np.int16, copy=False)
        if not length:
            raise BadInput("It holds no audio.")
        if 0 < peak * 32768 <= 0.5 and self.exact:
            raise BadInput("Its sound is too faint for 16 bits, and would be stored as silence. Amplify it.")


@contextmanager
def open_audio(source: Path | IO[bytes], raw: RawFormat | None = None) -> Iterator[Audio]:
    """Opens a path or a seekable file. With `raw`, every byte is taken as audio."""
    with ExitStack() as stack:
        file = stack.enter_context(source.open("rb")) if isinstance(source, Path) else source
        size = file.seek(0, io.SEEK_END)
        if not size:
            raise BadInput("It is empty.")
        if raw:
            layout: Layout | None = Layout(f"pcm_{raw.law}", raw.rate, raw.channels, start=0, size=size)
        else:
            layout = read_layout(file, size)
        if layout is None:
            yield _open_compressed(file, size, stack)
            return
        if layout.codec:
            audio = _open_uncompressed(file, layout.codec, layout)
        else:
            audio = _open_compressed(file, layout.start + layout.size, stack)
        if layout.promised is not None and layout.promised != layout.size:
            second = max(layout.bytes_a_second, 1)
            audio.notes.append(_describe_lengths(layout.promised / second, layout.size / second))
        yield audio


def get_full_scale(codec: str) -> int:
    """Gives the greatest sample that a codec can hold. Several codecs are joined by "+", and the least counts."""
    return min(_FULL_SCALE.get(name, 32767) for name in codec.split("+"))


def check_limits(rate: int, channels: int, samples: int = 0) -> None:
    """Refuses a rate, a number of channels or a length that no recording may have."""
    if rate not in _RATES:
        raise BadInput(
            f"It claims {rate:,} samples a second. The limits are {_RATES[0]:,} and {_RATES[-1]:,}."
        )
    if not 1 <= channels <= _MOST_CHANNELS:
        raise BadInput(f"It claims {channels:,} channels. The limits are 1 and {_MOST_CHANNELS}.")
    if samples * channels > _MOST_HOURS * 3600 * rate:
        raise BadInput(f"Its channels together are longer than the limit of {_MOST_HOURS} hours. Split it.")


def _open_uncompressed(file: IO[bytes], codec: str, layout: Layout) -> Audio:
    subtype, width = _UNCOMPRESSED[codec.removesuffix("le").removesuffix("be")]
    channels = layout.channels
    samples = layout.size // (width * max(channels, 1))
    check_limits(layout.rate, channels, samples)

    # Reading here, not in libsndfile's callbacks, lets a disk's or the vault's errors through.
    def decode() -> Iterator[Decoded]:
        file.seek(layout.start)
        step = _BLOCK // channels
        for done in range(0, samples, step):
            wanted = min(step, samples - done) * width * channels
            data = file.read(wanted)
            if len(data) < wanted:
                raise BadInput("It became shorter while it was read.")
            yield _convert(data, subtype, big_endian=codec.endswith("be")).reshape(-1, channels)

    return Audio(codec, layout.rate, channels, decode())


def _convert(data: bytes, subtype: str, big_endian: bool) -> Decoded:
    if subtype == "PCM_16":
        return np.frombuffer(data, ">i2" if big_endian else "<i2").astype(np.int16)
    if subtype in ("ALAW", "ULAW") and len(data) % 2 == 0:
        return _tabulate_g711(subtype).take(np.frombuffer(data, np.uint16), mode="wrap").view(np.int16)
    return _run_libsndfile(data, subtype, big_endian)


@cache
def _tabulate_g711(subtype: str) -> NDArray[np.uint32]:
    """Gives the two samples of every pair of bytes. Pairs halve the look-ups."""
    samples = _run_libsndfile(np.arange(1 << 16, dtype=np.uint16).tobytes(), subtype, big_endian=False)
    return (samples * 32768).astype(np.int16).view(np.uint32)


def _run_libsndfile(data: bytes, subtype: str, big_endian: bool) -> NDArray[np.float32]:
    import soundfile

    endian = "BIG" if big_endian else "LITTLE"
    with soundfile.SoundFile(io.BytesIO(data), "r", _RATES[0], 1, subtype, endian, "RAW") as file:
        samples: NDArray[np.float32] = file.read(dtype="float32")
    return samples


def _open_compressed(file: IO[bytes], end: int, stack: ExitStack) -> Audio:
    """Opens the first `end` bytes of a file, until the stack is closed."""
    from corpus.audio import ffmpeg

    file.seek(0)
    head = file.read(4096)
    try:
        container = stack.enter_context(ffmpeg.open_container(file, end, _CONTAINERS))
        stream = ffmpeg.start_decoding(container, _BLOCK)
    except ffmpeg.UnknownFormat:
        raise _explain_unknown(head) from None
    check_limits(stream.rate, stream.channels)
    promised = stream.promised_seconds
    # More seconds than the file has bytes means a wrong header, which is no reason to refuse.
    if promised is not None and promised < end:
        check_limits(stream.rate, stream.channels, int(promised * stream.rate))

    def decode() -> Iterator[Decoded]:
        samples = 0
        for block in stream.blocks:
            samples += len(block)
            yield block
        seconds = samples / stream.rate
        tolerance = 0.001 if stream.codec == "flac" else 0.3  # Lossy codecs pad their audio.
        if promised is not None and abs(promised - seconds) > tolerance:
            stream.notes.append(_describe_lengths(promised, seconds))

    return Audio(stream.codec, stream.rate, stream.channels, decode(), stream.notes)


def _explain_unknown(head: bytes) -> BadInput:
    """Tells from its first bytes why a file cannot be read. Only one of no known kind may be bare samples."""
    if head.startswith(_AUDIO_MAGIC) or head[4:8] == b"ftyp":
        return BadInput("Its header is damaged, or its recorder never finished it.")
    if head.startswith(_ARCHIVE_MAGIC):
        return NotAudio("It is not audio, but an archive. Unpack it.")
    if is_text(head):
        return NotAudio("It is not audio, but text.")
    if len(head) < _FEWEST_BYTES:
        return NotAudio("It is too short to be audio.")
    remedy = "If it is A-law or mu-law without a header, pass --raw."
    return MaybeRaw("It is not audio in a known format.", remedy)


def _describe_lengths(promised: float, found: float) -> str:
    return f"Its header promises {promised:.2f} s, but it holds {found:.2f} s, which were taken."


def _measure_peak(block: Decoded) -> float:
    peak = float(np.abs(block).max(initial=0))
    if np.isnan(peak) or peak >= _HIGHEST_PEAK:
        raise BadInput("Its floating-point samples lie far outside -1 to 1. Normalise it.")
    return peak
