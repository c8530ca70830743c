"""Fills an export folder, and keeps account of it for the manifest."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from corpus.dataset.layout import MANIFEST
from corpus.dataset.manifest import Manifest, TableDigest
from corpus.disk import FOLDER_MODE, create_file, file_sha256

_ROWS_IN_GROUP = 2**20
# Without the stored schema, dictionary columns read back as the plain text that they are.
_PARQUET_OPTIONS = {"write_statistics": False, "store_schema": False, "write_batch_size": 2**14}


class ExportWriter:
    """Writes an export's files into a folder from `disk.whole_folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._tables: dict[str, str] = {}
        self._files: dict[str, str] = {}

    def create_file(self, name: str) -> Path:
        """Creates an empty file, to be filled by other means. `finish` lists it."""
        folder = self.folder
        for part in name.split("/")[:-1]:  # never the folder itself, which may have been abandoned
            folder /= part
            folder.mkdir(FOLDER_MODE, exist_ok=True)
        return create_file(self.folder / name)

    def note_hash(self, name: str, sha256: str) -> None:
        """Notes the hash of a file whose writer took it on the way, so that `finish` need not read the file."""
        self._files[name] = sha256

    def write_text(self, name: str, text: str) -> None:
        self.create_file(name).write_bytes(text.encode())

    def write_table(self, name: str, table: pa.Table) -> None:
        self.write_batches(name, table.schema, table.combine_chunks().to_batches(_ROWS_IN_GROUP))

    def write_batches(self, name: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
        with self.open_table(name, schema) as write:
            for batch in batches:
                write(batch)

    @contextmanager
    def open_table(self, name: str, schema: pa.Schema) -> Iterator[Callable[[pa.RecordBatch], None]]:
        """Gives a function that adds a batch to a Parquet table, as a row group.

        A batch is encoded while the caller makes the next. No thread starts before the first, so that whatever
        makes the batches can still fork.
        """
        digest = TableDigest(schema.names)
        encoding: Future[None] = Future()
        encoding.set_result(None)

        def write(batch: pa.RecordBatch) -> None:
            nonlocal encoding
            digest.update(batch)
            encoding.result()
            encoding = encoder.submit(file.write_batch, batch)

        with (
            pq.ParquetWriter(self.create_file(name), schema, **_PARQUET_OPTIONS) as file,
            ThreadPoolExecutor(1) as encoder,
        ):
            yield write
            encoding.result()
        self._tables[name] = digest.hexdigest()

    def list_files(self, manifest: Manifest) -> Manifest:
        """Fills in the manifest's `files` and `tables` from what the folder holds."""
        paths = {
            path.relative_to(self.folder).as_posix(): path
            for path in self.folder.rglob("*")
            if path.is_file()
        }
        self._files = {name: self._files.get(name) or file_sha256(paths[name]) for name in sorted(paths)}
        # A table copied as a file keeps the digest that it came with.
        digests = manifest.tables | self._tables
        tables = {name: digests[name] for name in self._files if name in digests}
        return manifest.model_copy(update={"files": dict(self._files), "tables": tables})

    def finish(self, manifest: Manifest) -> Manifest:
        """Lists the files in the manifest, and writes it."""
        manifest = self.list_files(manifest)
        self.write_text(MANIFEST, manifest.model_dump_json(indent=2) + "\n")
        return manifest
