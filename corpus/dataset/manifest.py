"""Describes and reads manifest.json, which says what an export holds and what it was made from."""

import hashlib
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from corpus.dataset.layout import MANIFEST
from corpus.errors import BadInput, Damaged
from corpus.fields import declarations

# Names from a manifest become paths, so none may lead out of the folder.
Relative = Annotated[str, Field(pattern=r"^[\w-][\w.+-]*(/[\w-][\w.+-]*)*$")]
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True)


class LogHead(_Part):
    """The log entry that records this export. A log that lacks it was cut short."""

    seq: int
    hash: str = Field(description="In hexadecimal")


class Counts(_Part):
    speakers: int
    sides: int
    same_speaker_trials: int
    different_speaker_trials: int


class Manifest(_Part):
    """What an export folder holds, and what it was made from."""

    format: Literal[1] = 1
    corpus: str = Field(description="The corpus's random id")
    export: str = Field(default="", description="The id under which `corpus exports` lists it")
    log: LogHead
    request: dict[str, Any] = Field(description="The request, less the conditions that could identify")
    withheld: list[str] = Field(
        default=[], description="The conditions left out of `request`, such as sides.start"
    )
    versions: dict[str, str] = {}
    fields: list[declarations.Field] = Field(default=[], description="The corpus's declared fields")
    subsets: dict[Relative, Counts] = {}
    audio: bool = False
    derived: str | None = Field(default=None, description="How a study changed its copy of an export")
    tables: dict[Relative, Sha256] = Field(default={}, description="A digest of each table's content")
    files: dict[Relative, Sha256] = Field(default={}, description="The SHA-256 of each file")


def read_versions() -> dict[str, str]:
    """Gives the version of everything that decides a selection or a sample."""
    packages = ("forensic-corpus", "numpy", "pyarrow", "soxr")
    return {"python": python_version(), **{name: version(name) for name in packages}}


def read_manifest(path: Path) -> Manifest:
    """Reads a manifest, given its file or its export's folder."""
    file = path / MANIFEST if path.is_dir() else path
    if not file.is_file():
        raise BadInput(f"{path} is not an export: there is no {MANIFEST}. `corpus export` makes one.")
    try:
        return Manifest.model_validate_json(file.read_bytes())
    except ValidationError as error:
        fault = error.errors()[0]
        if fault["loc"] == ("format",):
            raise BadInput(f"{file} was written by a newer release. Upgrade forensic-corpus.") from None
        where = ".".join(map(str, fault["loc"])) or "the file"
        raise Damaged(f"{file} is not an export's manifest ({where}: {fault['msg']}).") from None


class TableDigest:
    """The SHA-256 of each column's name and cells, which batch sizes and encodings do not change.

    A missing cell counts as zeros, and its row number is hashed apart.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self._columns = {name: (hashlib.sha256(), hashlib.sha256()) for name in names}
        self._rows = 0

    def update(self, batch: pa.RecordBatch) -> None:
        for name, (cells, missing) in self._columns.items():
            column = batch[name]
            cells.update(np.ascontiguousarray(_encode_cells(column)).data)
            if column.null_count:
                rows = self._rows + np.flatnonzero(column.is_null().to_numpy(zero_copy_only=False))
                missing.update(rows.astype("<i8").data)
        self._rows += batch.num_rows

    def hexdigest(self) -> str:
        whole = hashlib.sha256()
        for name, (cells, missing) in self._columns.items():
            whole.update(name.encode() + b"\0" + cells.digest() + missing.digest())
        return whole.hexdigest()


def digest_table(names: Iterable[str], batches: Iterable[pa.RecordBatch]) -> str:
    """Takes the `TableDigest` of a whole table."""
    digest = TableDigest(names)
    for batch in batches:
        digest.update(batch)
    return digest.hexdigest()


def _encode_cells(column: pa.Array) -> NDArray[Any]:
    """Gives a boolean one byte, a number eight little-endian ones, and a text the first eight of its SHA-256."""
    if pa.types.is_boolean(column.type):
        return np.asarray(column.fill_null(False)).view(np.uint8)
    if pa.types.is_integer(column.type):
        return np.asarray(column.fill_null(0), "<i8")
    if pa.types.is_floating(column.type):
        return np.asarray(column.fill_null(0), "<f8")
    coded = column.dictionary_encode()
    hashes = [hashlib.sha256(text.encode()).digest()[:8] for text in coded.dictionary.to_pylist()]
    indices = coded.indices.fill_null(len(hashes)) if coded.null_count else coded.indices
    return np.frombuffer(b"".join([*hashes, bytes(8)]), "<u8").take(np.asarray(indices))
