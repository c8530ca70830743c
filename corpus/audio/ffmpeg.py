"""Compressed audio, through an FFmpeg that sees one nameless stream of bytes and can open nothing else."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import IO

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from corpus.audio.headers import is_text
from corpus.audio.stream import BLOCK, Audio, MaybeRaw, NotAudio, Samples, check_limits, length_note
from corpus.errors import BadInput, count

# No playlist or script (hls, concat, dash) is among the formats, and no protocol is called "none".
_CONFINED = {
    "format_whitelist": "wav,w64,nistsphere,flac,mp3,ogg,amr,mov,aac,matroska,asf,aiff,au,caf,shn",
    "protocol_whitelist": "none",
}
_STATES_ITS_LENGTH = ("flac", "ogg", "mov", "nistsphere", "aiff", "au", "caf")
_NAMES = {"amrnb": "amr_nb", "amrwb": "amr_wb", "g726": "adpcm_g726", "g726le": "adpcm_g726le"}
_LONGEST_PACKET = 10.0
_FEWEST_BYTES = 80  # 10 ms of a telephone line
_OPUS_RATES = (8000, 12000, 16000, 24000)
_NO_DECODER = "No decoder here reads its codec. Convert it to PCM WAV with its maker's tool."
_AUDIO_MAGIC = (b"RIFF", b"NIST_1A", b"fLaC", b"OggS", b"ID3", b"#!AMR", b"FORM", b"caff", b"\x1aE\xdf\xa3")
_ARCHIVE_MAGIC = (b"PK\3\4", b"\x1f\x8b\x08", b"7z\xbc\xaf", b"Rar!")


class _Nameless:
    """The first `end` bytes of a file. FFmpeg would take a name's extension as a hint."""

    def __init__(self, file: IO[bytes], end: int) -> None:
        self._file, self._end, self._position = file, end, 0

    def read(self, size: int) -> bytes:
        if self._position >= self._end:
            return b""
        self._file.seek(self._position)
        data = self._file.read(min(size, self._end - self._position))
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._end)[whence])
        return self._position

    def tell(self) -> int:
        return self._position


@contextmanager
def open_compressed(file: IO[bytes], end: int) -> Iterator[Audio]:
    """`end` is where the samples stop, which a WAV header may have wrong."""
    file.seek(0)
    head = file.read(4096)
    options = _CONFINED | ({"ignore_length": "1"} if head[8:12] == b"WAVE" else {})
    try:
        container = av.open(_Nameless(file, end), "r", container_options=options)
    except av.FFmpegError:
        raise _unreadable(head) from None
    with container:
        yield _audio(container, head, end)


def _unreadable(head: bytes) -> BadInput:
    """Only what is of no known kind may be taken for bare samples."""
    if head.startswith(_AUDIO_MAGIC) or head[4:8] == b"ftyp":
        return BadInput("Its header is damaged, or its recorder never finished it.")
    if head.startswith(_ARCHIVE_MAGIC):
        return NotAudio("It is not audio, but an archive. Unpack it.")
    if is_text(head):
        return NotAudio("It is not audio, but text.")
    if len(head) < _FEWEST_BYTES:
        return NotAudio("It is too short to be audio.")
    return MaybeRaw(
        "It is not audio in a known format.", "If it is A-law or mu-law without a header, pass --raw."
    )


def _audio(container: InputContainer, head: bytes, size: int) -> Audio:
    if not container.streams.audio:
        raise BadInput("It has no audio track.")
    if len(container.streams.audio) > 1:
        raise BadInput(f"It has {len(container.streams.audio)} audio tracks. Save each as a file of its own.")
    stream = container.streams.audio[0]
    if stream.codec_context is None:
        raise BadInput(_NO_DECODER)
    notes: list[str] = []
    frames = _frames(container, notes)
    try:
        opening = list(islice(frames, 20))
    except BadInput:
        # These two have no header, and a few bytes of anything can pass for one of their frames.
        if container.format.name in ("mp3", "aac"):
            raise _unreadable(head) from None
        raise
    if not opening:
        raise BadInput(_NO_DECODER if notes else "It holds no audio.")
    first = opening[0]
    codec, rate, channels = stream.codec_context.codec.canonical_name, first.rate, first.layout.nb_channels
    if codec == "opus":
        # Opus always decodes at 48 kHz. Its header has the rate that went in (RFC 7845, section 5.1).
        original = int.from_bytes((stream.codec_context.extradata or b"")[12:16], "little")
        rate = original if original in _OPUS_RATES else rate
    promised = None
    if stream.duration and stream.time_base and container.format.name.split(",")[0] in _STATES_ITS_LENGTH:
        promised = float(stream.duration * stream.time_base)
        # A length that the file is too small for is a wrong header, and no reason to refuse.
        if promised < size:
            check_limits(rate, channels, int(promised * rate))

    def decoded() -> Iterator[Samples | NDArray[np.float32]]:
        samples = 0
        for block in _blocks(chain(opening, frames), first.layout, rate):
            samples += len(block)
            yield block
        if promised is not None and abs(promised - samples / rate) > (0.001 if codec == "flac" else 0.3):
            notes.append(length_note(promised, samples / rate))

    return Audio(_NAMES.get(codec, codec), rate, channels, decoded(), notes)


def _frames(container: InputContainer, notes: list[str]) -> Iterator[av.AudioFrame]:
    """A damaged packet becomes silence, so that what follows keeps its time."""
    good = bad = 0
    lost = 0.0
    try:
        for packet in container.demux(container.streams.audio[0]):
            try:
                frames = packet.decode()
            except av.InvalidDataError:
                bad += 1
                if bad > 2 + good // 20:
                    raise BadInput("It is damaged: much of it cannot be decoded.") from None
                lost += min(float((packet.duration or 0) * (packet.time_base or 0)), _LONGEST_PACKET)
                continue
            good += 1
            if frames and (samples := round(lost * frames[0].rate)):
                yield _silence(frames[0], samples)
                lost = 0
            yield from frames
    except av.FFmpegError as error:
        raise BadInput(f"It cannot be decoded: {error.strerror}.") from None
    if bad:
        notes.append(f"{count(bad, 'damaged packet')} of {good + bad:,} could not be decoded.")


def _silence(like: av.AudioFrame, samples: int) -> av.AudioFrame:
    frame = av.AudioFrame(like.format.name, like.layout, samples)
    frame.rate, frame.time_base = like.rate, like.time_base
    for plane in frame.planes:
        plane.update(bytes(plane.buffer_size))
    return frame


def _blocks(
    frames: Iterator[av.AudioFrame], layout: av.AudioLayout, rate: int
) -> Iterator[Samples | NDArray[np.float32]]:
    channels = layout.nb_channels
    resampler = av.AudioResampler("flt", layout, rate, frame_size=BLOCK // channels)
    for frame in chain(frames, [None]):
        try:
            converted = resampler.resample(frame)
        except (ValueError, av.FFmpegError):
            raise BadInput("Its rate or channels change half-way. Split it there.") from None
        for block in converted:
            yield block.to_ndarray().astype(np.float32, copy=False).reshape(-1, channels)
