"""A provider's headers, mapped to ours: as typed in an option, and as saved in a file."""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path

from corpus.disk import create_file
from corpus.errors import BadInput
from corpus.sheets.files import decode, read_bytes

_MAX_BYTES = 1 << 20


def parse_mapping(pairs: Iterable[str]) -> dict[str, str]:
    mapping = {}
    for pair in pairs:
        header, _, column = pair.rpartition("=")
        if not header.strip():
            raise BadInput(
                f'"{pair}" maps nothing. Write the sheet\'s header first: "A-number=calling_number".'
            )
        mapping[header.strip()] = column.strip()
    return mapping


def read_mapping(path: Path) -> dict[str, str]:
    try:
        columns = tomllib.loads(decode(path.name, read_bytes(path, _MAX_BYTES))).get("columns")
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BadInput(f"{path} is not valid TOML: {error}.") from None
    if not isinstance(columns, dict) or not all(isinstance(column, str) for column in columns.values()):
        raise BadInput(f'{path} needs a table [columns], with lines such as "A-number" = "calling_number".')
    return columns


def write_mapping(path: Path, mapping: Mapping[str, str]) -> None:
    """Replaces an earlier mapping, and no other kind of file."""
    import tomlkit

    if path.exists():
        try:
            read_mapping(path)
        except BadInput:
            raise BadInput(f"{path} exists and is not a mapping. Choose another name.") from None
    create_file(path).write_text(tomlkit.dumps({"columns": dict(mapping)}), encoding="utf-8")
