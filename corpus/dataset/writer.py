"""Fills an export folder, and keeps account of it for the manifest."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from corpus.dataset.layout import MANIFEST
from corpus.dataset.manifest import Manifest, TableDigest
from corpus.disk import FOLDER_MODE, create_file, file_sha256


class ExportWriter:
    """Give it a folder from `disk.whole_folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._tables: dict[str, str] = {}
        self._files: dict[str, str] = {}

    def path(self, name: str) -> Path:
        """Where to write a file by other means. `finish` lists it."""
        folder = self.folder
        for part in name.split("/")[:-1]:  # never the folder itself, which may have been abandoned
            folder /= part
            folder.mkdir(FOLDER_MODE, exist_ok=True)
        return create_file(self.folder / name)

    def hashed(self, name: str, sha256: str) -> None:
        """Spares `finish` reading a file whose writer hashed it on the way."""
        self._files[name] = sha256

    def text(self, name: str, text: str) -> None:
        self.path(name).write_bytes(text.encode())

    def table(self, name: str, table: pa.Table) -> None:
        self.batches(name, table.schema, table.combine_chunks().to_batches(1 << 20))

    def batches(self, name: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
        with self.stream(name, schema) as write:
            for batch in batches:
                write(batch)

    @contextmanager
    def stream(self, name: str, schema: pa.Schema) -> Iterator[Callable[[pa.RecordBatch], None]]:
        """Each batch becomes a row group, and is encoded while the caller makes the next."""
        digest = TableDigest(schema.names)
        # Without the stored schema, dictionary columns read back as the plain text that they are.
        options = {"write_statistics": False, "store_schema": False, "write_batch_size": 1 << 14}
        with pq.ParquetWriter(self.path(name), schema, **options) as file, ThreadPoolExecutor(1) as encoder:
            # No thread starts before the first batch, so that whatever makes the batches can still fork.
            last: Future[None] = Future()
            last.set_result(None)

            def write(batch: pa.RecordBatch) -> None:
                nonlocal last
                digest.update(batch)
                last.result()
                last = encoder.submit(file.write_batch, batch)

            yield write
            last.result()
        self._tables[name] = digest.hexdigest()

    def listed(self, manifest: Manifest) -> Manifest:
        """With `files` and `tables` filled in from what the folder holds."""
        files = {}
        for parent, _, names in os.walk(self.folder):
            within = Path(parent).relative_to(self.folder).parts
            for name in names:
                relative = "/".join([*within, name])
                files[relative] = self._files.get(relative) or file_sha256(self.folder / relative)
        # A table copied as a file keeps the digest that it came with.
        tables = {name: digest for name, digest in (manifest.tables | self._tables).items() if name in files}
        listed = {"files": dict(sorted(files.items())), "tables": dict(sorted(tables.items()))}
        self._files = files
        return manifest.model_copy(update=listed)

    def finish(self, manifest: Manifest) -> Manifest:
        manifest = self.listed(manifest)
        self.text(MANIFEST, manifest.model_dump_json(indent=2) + "\n")
        return manifest
