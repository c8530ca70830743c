"""A file's bytes and text, within the stated limits."""

import gzip
import re
import zlib
from pathlib import Path

from corpus.errors import BadInput

MAX_BYTES = 1 << 30
MAX_ROWS = 20_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 100_000_000

# In order of preference. Other code pages cannot be told from Windows-1252 by a few names.
_ENCODINGS = ["utf_8", "ascii", "utf_16", "cp1252"]
_NOT_WESTERN = re.compile("[À-ÿ]{4}|[ðýþÐÝÞ]|[a-z][³¹][a-z]")


def read_bytes(path: Path, limit: int = MAX_BYTES) -> bytes:
    """The content, unpacked if it is gzip."""
    check_bytes(path.name, path.stat().st_size, limit)
    with path.open("rb") as file:
        try:
            data = (gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file).read(limit + 1)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise BadInput(f"{path.name} is a damaged gzip file: {error}.") from None
    check_bytes(path.name, len(data), limit)
    return data


def decode(name: str, data: bytes, encoding: str | None = None) -> str:
    """Text whose lines end in a line feed."""
    from charset_normalizer import from_bytes

    matches = from_bytes(
        data, cp_isolation=[encoding] if encoding else _ENCODINGS, threshold=100, preemptive_behaviour=False
    )
    best = min(matches, key=lambda match: 0 if encoding else _ENCODINGS.index(match.encoding), default=None)
    if best is None or "\0" in (text := str(best)):
        raise BadInput(
            f"{name} is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}. "
            "Save it as UTF-8, or name its encoding with --encoding."
        )
    if not encoding and best.encoding == "cp1252" and (odd := _NOT_WESTERN.search(text)):
        raise BadInput(
            f'{name} is not UTF-8, and as Windows-1252 it holds "{odd[0]}". Save it as UTF-8, or name its '
            "encoding, as in --encoding cp1254 (Turkish), cp1250 (Central European) or cp1251 (Cyrillic)."
        )
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def as_utf8(name: str, data: bytes, encoding: str | None = None) -> bytes:
    """The same as `decode`, encoded again. Millions of scores in plain ASCII need neither step."""
    if encoding is None and data.isascii() and b"\0" not in data and b"\r" not in data:
        return data
    return decode(name, data, encoding).encode()


def check_bytes(name: str, size: int, limit: int = MAX_BYTES) -> None:
    if size > limit:
        raise BadInput(f"{name} holds more than {limit >> 20:,} MB, the limit. Split it.")


def check_shape(name: str, rows: int, columns: int) -> None:
    for size, limit, what in (
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if size > limit:
            raise BadInput(f"{name} spans {size:,} {what}. The limit is {limit:,}.")
