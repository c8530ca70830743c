"""Reads a file's bytes within the stated limits, and decodes them as text."""

import codecs
import gzip
import zlib
from contextlib import suppress
from pathlib import Path

from corpus.errors import BadInput

MAX_BYTES = 1 << 30
MAX_ROWS = 20_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 100_000_000

_GZIP = b"\x1f\x8b"
_BYTE_ORDER_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}

# The code page of Windows in each region's main language, which is what Excel saves a CSV file in.
_WESTERN = "cp1252"
_OTHER_CODE_PAGES = {
    "cp874": "TH",
    "cp932": "JP",
    "cp936": "CN",
    "cp949": "KR",
    "cp950": "HK MO TW",
    "cp1250": "AL BA CZ HR HU MD ME PL RO RS SI SK TM XK",
    "cp1251": "BG BY KG KZ MK MN RU TJ UA",
    "cp1253": "CY GR",
    "cp1254": "AZ TR UZ",
    "cp1255": "IL",
    "cp1256": "AE AF BH DZ EG IQ IR JO KW LB LY MA MR OM PK PS QA SA SD SY TN YE",
    "cp1257": "EE LT LV",
    "cp1258": "VN",
}
_CODE_PAGE_OF = {region: page for page, regions in _OTHER_CODE_PAGES.items() for region in regions.split()}


def read_bytes(path: Path, limit: int = MAX_BYTES) -> bytes:
    """Reads a file, and unpacks it if it is gzip."""
    check_bytes(path.name, path.stat().st_size, limit)
    with path.open("rb") as file:
        source = gzip.GzipFile(fileobj=file) if file.peek().startswith(_GZIP) else file
        try:
            data = source.read(limit + 1)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise BadInput(f"{path.name} is a damaged gzip file: {error}.") from None
    check_bytes(path.name, len(data), limit)
    return data


def decode(name: str, data: bytes, encoding: str | None = None, region: str | None = None) -> str:
    """Decodes Unicode, or else the region's code page, unless `encoding` is given. Lines end in a line feed.

    Code pages cannot be told apart by a few names, so nothing is guessed from the text.
    """
    candidates = [encoding] if encoding else _list_encodings(data, region)
    for candidate in candidates:
        with suppress(UnicodeError, LookupError):
            text = data.decode(candidate).removeprefix("\N{BYTE ORDER MARK}")
            if "\0" not in text:
                return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    raise BadInput(
        f"{name} is not text in {' or '.join(candidates)}.",
        "Save it as UTF-8, or name its encoding with --encoding.",
    )


def _list_encodings(data: bytes, region: str | None) -> list[str]:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if data.startswith(mark):
            return [encoding]
    return ["utf-8", _CODE_PAGE_OF.get(region or "", _WESTERN)]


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
