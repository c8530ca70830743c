"""Drives FFmpeg for decode.py. FFmpeg sees one nameless stream of bytes, and can open nothing else."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import IO

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from corpus.errors import BadInput, count

_STATE_THEIR_LENGTH = ("flac", "ogg", "mov", "nistsphere", "aiff", "au", "caf")
_USUAL_NAMES = {"amrnb": "amr_nb", "amrwb": "amr_wb", "g726": "adpcm_g726", "g726le": "adpcm_g726le"}
_OPUS_RATES = (8000, 12000, 16000, 24000)
_FRAMES_TRIED = 20  # They are decoded at once, so that a file that is no audio is refused when it is opened.
_LONGEST_PACKET_SECONDS = 10.0
_GOOD_PACKETS_PER_DAMAGED = 20
_NO_DECODER = "No decoder here reads its codec. Convert it to PCM WAV with its maker's tool."


class UnknownFormat(Exception):
    """FFmpeg finds none of the allowed containers in the file."""


@dataclass(frozen=True)
class Stream:
    """A container's audio. `notes` tells of damage, and is complete once `blocks` is used up."""

    codec: str
    rate: int
    channels: int
    promised_seconds: float | None
    blocks: Iterator[NDArray[np.float32]]
    notes: list[str]


def open_container(file: IO[bytes], end: int, allowed: str) -> InputContainer:
    """Opens the first `end` bytes of a file, if they are in one of the `allowed` containers."""
    options = {"format_whitelist": allowed, "protocol_whitelist": "none"}  # No protocol is called "none".
    file.seek(8)
    if file.read(4) == b"WAVE":
        options["ignore_length"] = "1"  # The header's may be wrong, and `end` is right.
    try:
        return av.open(_NamelessFile(file, end), "r", container_options=options)
    except av.FFmpegError:
        raise UnknownFormat from None


def start_decoding(container: InputContainer, block_size: int) -> Stream:
    """Starts on the container's one audio track. A block has `block_size` samples over all channels."""
    tracks = container.streams.audio
    if not tracks:
        raise BadInput("It has no audio track.")
    if len(tracks) > 1:
        raise BadInput(f"It has {len(tracks)} audio tracks. Save each as a file of its own.")
    track = tracks[0]
    if track.codec_context is None:
        raise BadInput(_NO_DECODER)
    notes: list[str] = []
    frames = _decode_packets(container, notes)
    try:
        tried = list(islice(frames, _FRAMES_TRIED))
    except BadInput:
        # These two have no header, and a few bytes of anything can pass for one of their frames.
        if container.format.name in ("mp3", "aac"):
            raise UnknownFormat from None
        raise
    if not tried:
        raise BadInput(_NO_DECODER if notes else "It holds no audio.")

    codec = track.codec_context.codec.canonical_name
    rate = tried[0].rate
    if codec == "opus":
        # Opus always decodes at 48 kHz. Its header has the rate that went in (RFC 7845, section 5.1).
        original = int.from_bytes((track.codec_context.extradata or b"")[12:16], "little")
        if original in _OPUS_RATES:
            rate = original
    promised = None
    if track.duration and track.time_base and container.format.name.split(",")[0] in _STATE_THEIR_LENGTH:
        promised = float(track.duration * track.time_base)
    layout = tried[0].layout
    blocks = _convert_frames(chain(tried, frames), layout, rate, block_size)
    return Stream(_USUAL_NAMES.get(codec, codec), rate, layout.nb_channels, promised, blocks, notes)


def _decode_packets(container: InputContainer, notes: list[str]) -> Iterator[av.AudioFrame]:
    """Yields the decoded frames. A damaged packet becomes silence, so that what follows keeps its time."""
    good = damaged = 0
    lost_seconds = 0.0
    try:
        for packet in container.demux(container.streams.audio[0]):
            try:
                frames = packet.decode()
            except av.InvalidDataError:
                damaged += 1
                if damaged > 2 + good // _GOOD_PACKETS_PER_DAMAGED:
                    raise BadInput("It is damaged: much of it cannot be decoded.") from None
                if packet.duration and packet.time_base:
                    lost_seconds += min(float(packet.duration * packet.time_base), _LONGEST_PACKET_SECONDS)
                continue
            good += 1
            lost_samples = round(lost_seconds * frames[0].rate) if frames else 0
            if lost_samples:
                yield _make_silence(frames[0], lost_samples)
                lost_seconds = 0
            yield from frames
    except av.FFmpegError as error:
        raise BadInput(f"It cannot be decoded: {error.strerror}.") from None
    if damaged:
        notes.append(f"{count(damaged, 'damaged packet')} of {good + damaged:,} could not be decoded.")


def _make_silence(like: av.AudioFrame, samples: int) -> av.AudioFrame:
    frame = av.AudioFrame(like.format.name, like.layout, samples)
    frame.rate = like.rate
    frame.time_base = like.time_base
    for plane in frame.planes:
        plane.update(bytes(plane.buffer_size))
    return frame


def _convert_frames(
    frames: Iterator[av.AudioFrame], layout: av.AudioLayout, rate: int, block_size: int
) -> Iterator[NDArray[np.float32]]:
    resampler = av.AudioResampler("flt", layout, rate, frame_size=block_size // layout.nb_channels)
    for frame in chain(frames, [None]):  # None asks for what the resampler still holds.
        try:
            converted = resampler.resample(frame)
        except (ValueError, av.FFmpegError):
            raise BadInput("Its rate or channels change half-way. Split it there.") from None
        for block in converted:
            yield block.to_ndarray().astype(np.float32, copy=False).reshape(-1, layout.nb_channels)


class _NamelessFile:
    """The first `end` bytes of a file. FFmpeg would take a name's extension as a hint."""

    def __init__(self, file: IO[bytes], end: int) -> None:
        self._file = file
        self._end = end
        self._position = 0

    def read(self, size: int) -> bytes:
        if self._position >= self._end:
            return b""
        self._file.seek(self._position)
        data = self._file.read(min(size, self._end - self._position))
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._end}
        self._position = max(0, origins[whence] + offset)
        return self._position

    def tell(self) -> int:
        return self._position
