"""What made a set of embeddings or scores. It travels in their files, and ends up in the report."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import TypeAdapter, ValidationError

from corpus.dataset.layout import MANIFEST
from corpus.dataset.reader import Export
from corpus.disk import file_sha256, whole_file
from corpus.errors import BadInput, Damaged

MIN_SPEECH = 2.0
"""Seconds. Below it a side gets no embedding: silence embeds alike, and would pass for one speaker."""
_KEY = b"forensic-corpus"


@dataclass(frozen=True)
class System:
    """`kind` is a model's, or `embeddings` or `scores` for a file from elsewhere."""

    kind: Literal["baseline", "onnx", "python", "embeddings", "scores"]
    name: str
    fingerprint: str
    export: str
    """The `export_digest` of what it was run on."""
    min_speech: float = 0
    skipped: tuple[str, ...] = ()
    """The clips with less speech than that."""
    fitted_on: tuple[str, ...] = ()
    """The subsets whose audio the baseline learned from."""
    snorm: bool = False

    def require_from(self, export: Export, path: Path, command: str) -> None:
        if self.export != export_digest(export):
            raise BadInput(f"{path} was made from another export. Run `corpus {command}` again.")


def export_digest(export: Export) -> str:
    return file_sha256(export.folder / MANIFEST)


def write_table(table: pa.Table, system: System, path: Path) -> None:
    metadata = (table.schema.metadata or {}) | {_KEY: TypeAdapter(System).dump_json(system)}
    with whole_file(path) as partial:
        pq.write_table(table.replace_schema_metadata(metadata), partial)


def system_of(path: Path) -> System | None:
    """None for any file that `write_table` did not write."""
    with path.open("rb") as file:
        try:
            described = (pq.read_schema(file).metadata or {}).get(_KEY)
            return TypeAdapter(System).validate_json(described) if described else None
        except pa.ArrowException:
            return None
        except ValidationError:
            raise Damaged(f"{path} does not say what made it. Write it again.") from None
