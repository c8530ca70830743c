"""Finds where the samples of a WAV or SPHERE file really lie, whatever length its header claims.

Recorders that crash or stream leave a length of 0, or a guess. Decoders believe it, and lose audio in silence.
"""

import math
import re
import struct
from dataclasses import dataclass
from typing import IO

from corpus.errors import BadInput

_INTEGER, _FLOAT, _ALAW, _MULAW, _EXTENSIBLE = 1, 3, 6, 7, 0xFFFE  # WAV's format tags.
_WAV_CODECS = {  # By format tag and bytes of one sample.
    (_INTEGER, 1): "pcm_u8",
    (_INTEGER, 2): "pcm_s16",
    (_INTEGER, 3): "pcm_s24",
    (_INTEGER, 4): "pcm_s32",
    (_FLOAT, 4): "pcm_f32",
    (_FLOAT, 8): "pcm_f64",
    (_ALAW, 1): "pcm_alaw",
    (_MULAW, 1): "pcm_mulaw",
}
_SPHERE_LAWS = {"alaw": "pcm_alaw", "ulaw": "pcm_mulaw", "mu-law": "pcm_mulaw"}
_METADATA = re.compile(rb"LIST|id3 |ID3 |bext|iXML|axml|cue |smpl|afsp|DISP|JUNK|PEAK|_PMX")
_CHUNK_NAME = re.compile(rb"[\w ]{4}")
_MOST_CHUNKS = 1000

# Sizes, in bytes.
_CHUNK_HEADER = 8  # A name and a size.
_LONGEST_FORMAT_CHUNK = 40
_LONGEST_OTHER_CHUNK = 1 << 24
_LONGEST_PADDING = 4096
_LONGEST_METADATA = 1 << 16
_ID3V1 = 128


@dataclass(frozen=True)
class Layout:
    """The samples are `size` bytes from `start` on, and the header `promised` so many.

    Compressed samples have no `codec`.
    """

    codec: str | None
    rate: int
    channels: int
    start: int
    size: int
    promised: int | None = None
    bytes_a_second: int = 0


def read_layout(file: IO[bytes], length: int) -> Layout | None:
    """Reads the header of a file of `length` bytes. Gives None unless it is WAV or SPHERE."""
    file.seek(0)
    head = file.read(16)
    try:
        if head[:4] in (b"RIFF", b"RIFX", b"RF64", b"BW64") and head[8:12] == b"WAVE":
            return _read_wav(file, length, order=">" if head[:4] == b"RIFX" else "<")
        if head.startswith(b"NIST_1A"):
            return _read_sphere(file, length, start=int(head[8:]))
    except (struct.error, ValueError, KeyError):
        raise BadInput("Its header is damaged or cut short.") from None
    return None


def is_text(data: bytes) -> bool:
    """Tells text from audio, which is never this varied and yet nearly all ASCII."""
    is_utf16 = data.startswith((b"\xff\xfe<\0", b"<\0?\0x\0"))
    characters = data[::2] if is_utf16 else data.rstrip(b"\0")
    not_ascii = re.sub(rb"[ -~\t\r\n]", b"", characters)
    return len(set(characters)) > 10 and len(not_ascii) < len(characters) / 10


def _read_wav(file: IO[bytes], length: int, order: str) -> Layout:
    """`order` is that of the bytes, as `struct` writes it."""
    chunks, start, promised = _read_to_samples(file, length, order)
    if promised == 0xFFFFFFFF and b"ds64" in chunks:  # RF64 keeps its lengths there.
        (promised,) = struct.unpack_from("<Q", chunks[b"ds64"], 8)
    tag, channels, rate, bytes_a_second, align, bits = struct.unpack_from(order + "HHIIHH", chunks[b"fmt "])
    if tag == _EXTENSIBLE:
        (tag,) = struct.unpack_from(order + "I", chunks[b"fmt "], 24)
    width = 1 if tag in (_ALAW, _MULAW) else max(math.ceil(bits / 8), align // max(channels, 1))
    codec = _WAV_CODECS.get((tag, width))
    if codec:
        bytes_a_second = rate * channels * width
        if width > 1:
            codec += "be" if order == ">" else "le"
    elif order == ">":
        raise BadInput("It is a compressed big-endian WAV, which no decoder here reads. Convert it to PCM.")
    end = start + promised
    if end != length:
        latest = _find_end_of_samples(file, start, length, order)
        if latest < end or not _samples_end_at(file, end, length, order):
            end = latest
    return Layout(codec, rate, channels, start, end - start, promised, bytes_a_second)


def _read_to_samples(file: IO[bytes], length: int, order: str) -> tuple[dict[bytes, bytes], int, int]:
    """Gives the beginning of each chunk before the samples, and where they start, and their promised size."""
    chunks: dict[bytes, bytes] = {}
    start = 12
    for _ in range(_MOST_CHUNKS):
        file.seek(start)
        name, size = struct.unpack(order + "4sI", file.read(_CHUNK_HEADER))
        start += _CHUNK_HEADER
        if name == b"data":
            return chunks, start, size
        chunks[name] = file.read(min(size, _LONGEST_FORMAT_CHUNK))
        start = file.seek(min(start + size, length))
        # An odd chunk is followed by a byte of padding, which some writers leave out.
        if size % 2 and start < length and not file.read(1).isalpha():
            start += 1
    raise ValueError


def _samples_end_at(file: IO[bytes], end: int, length: int, order: str) -> bool:
    """Tells whether what follows `end` is nothing, padding or metadata, as opposed to more samples."""
    file.seek(end)
    following = file.read(_LONGEST_PADDING)
    left = length - end
    if left < _CHUNK_HEADER or (left < _LONGEST_PADDING and not following.strip(b"\0")):
        return True
    readings = [following]
    if end % 2:
        readings.append(following[1:])  # After a byte of padding.
    for chunk in readings:
        if left < _LONGEST_METADATA and is_text(chunk):  # Some recorders append the call's details.
            return True
        if chunk[:4] == b"RIFF" and chunk[8:12] == b"WAVE":
            raise BadInput("It is several WAV files run together. Split it.")
        if _METADATA.match(chunk) or chunk[:4] in (b"ID3\3", b"ID3\4") or _is_id3v1(chunk):
            return True
        if _CHUNK_NAME.match(chunk) and len(chunk) >= _CHUNK_HEADER:
            size = _read_chunk_size(chunk, 0, order)
            if 0 < size <= left - _CHUNK_HEADER:
                return size < _LONGEST_OTHER_CHUNK
    return False


def _find_end_of_samples(file: IO[bytes], start: int, length: int, order: str) -> int:
    """Gives the file's end, less any metadata there: its text could name someone, and must not pass as audio."""
    offset = file.seek(max(start, length - _LONGEST_METADATA))
    tail = file.read(_LONGEST_METADATA)
    if _is_id3v1(tail[-_ID3V1:]):
        tail = tail[:-_ID3V1]
    for match in _METADATA.finditer(tail, 0, len(tail) - 4):
        if match.start() + _CHUNK_HEADER + _read_chunk_size(tail, match.start(), order) <= len(tail):
            return offset + match.start()
    return offset + len(tail)


def _read_chunk_size(data: bytes, chunk_start: int, order: str) -> int:
    return int(struct.unpack_from(order + "4xI", data, chunk_start)[0])


def _is_id3v1(data: bytes) -> bool:
    return len(data) == _ID3V1 and data.startswith(b"TAG")


def _read_sphere(file: IO[bytes], length: int, start: int) -> Layout:
    if not file.tell() < start <= min(length, _LONGEST_METADATA):
        raise ValueError
    text = file.read(start - file.tell()).decode("latin-1").partition("end_head")[0]
    header = dict(re.findall(r"^(\w+) -\w+ (\S+)", text, re.MULTILINE))
    rate = round(float(header["sample_rate"]))
    channels = int(header.get("channel_count", 1))
    coding = header.get("sample_coding", "pcm").lower()
    codec = _SPHERE_LAWS.get(coding)
    width = 1 if codec else int(header.get("sample_n_bytes", 2))
    if coding == "pcm" and width in (2, 3, 4) and "shortpack" not in text:
        order = "le" if header.get("sample_byte_format", "01").startswith("0") else "be"
        codec = f"pcm_s{8 * width}{order}"
    size = length - start
    promised = None
    if codec and "sample_count" in header:
        promised = int(header["sample_count"]) * channels * width
    if promised == size * channels:  # The oldest two-channel corpora count the samples of both channels.
        promised = size
    return Layout(codec, rate, channels, start, size, promised, rate * channels * width)
