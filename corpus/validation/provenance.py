"""Records what made a set of embeddings or scores. That travels in their files, and ends up in the report."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import TypeAdapter, ValidationError

from corpus.dataset.reader import Export, hash_manifest
from corpus.disk import whole_file
from corpus.errors import BadInput, Damaged

_SYSTEM_KEY = b"forensic-corpus"


@dataclass(frozen=True)
class System:
    """A speaker recognition system. `kind` is a model's, or `embeddings` or `scores` for a file from elsewhere."""

    kind: Literal["baseline", "onnx", "python", "embeddings", "scores"]
    name: str
    fingerprint: str
    export: str
    """The `hash_manifest` of what it was run on."""
    min_speech: float = 0
    skipped: tuple[str, ...] = ()
    """The clips with less speech than that."""
    fitted_on: tuple[str, ...] = ()
    """The subsets whose audio the baseline learned from."""
    snorm: bool = False

    def require_from(self, export: Export, path: Path, command: str) -> None:
        """Refuses a file that was made from another export, and names the command that makes it anew."""
        if self.export != hash_manifest(export):
            raise BadInput(f"{path} was made from another export. Run `corpus {command}` again.")


def write_with_system(table: pa.Table, system: System, path: Path) -> None:
    """Writes a Parquet file whose metadata describes the system."""
    metadata = (table.schema.metadata or {}) | {_SYSTEM_KEY: TypeAdapter(System).dump_json(system)}
    with whole_file(path) as partial:
        pq.write_table(table.replace_schema_metadata(metadata), partial)


def read_system(path: Path) -> System | None:
    """Reads the system that a file describes, or gives None if `write_with_system` did not write it."""
    with path.open("rb") as file:
        try:
            described = (pq.read_schema(file).metadata or {}).get(_SYSTEM_KEY)
            return TypeAdapter(System).validate_json(described) if described else None
        except pa.ArrowException:
            return None
        except ValidationError:
            raise Damaged(f"{path} does not say what made it. Write it again.") from None
