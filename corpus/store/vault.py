"""Immutable, randomly named, encrypted files."""

import hashlib
import io
import os
import re
import secrets
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType
from typing import Any, BinaryIO

from cryptography.cobblestone import Cobblestone256Decryptor, Cobblestone256Encryptor
from cryptography.exceptions import InvalidTag

from corpus.disk import closed_to_others, make_folder, sync
from corpus.errors import Damaged
from corpus.store.keys import KEY_NAMES, KeyName, Keyring

_HEADER = struct.Struct(">4sBH")  # format, key, generation
_FORMAT = b"FCV1"
_ID = re.compile(r"[0-9a-f]{32}")
# A usual call fits in one window, so that a decoder can seek in it for free.
_WINDOW = 8 << 20


@dataclass(frozen=True, slots=True)
class VaultFile:
    """An object on disk. It is part of the corpus once a transaction keeps it."""

    id: str
    key: KeyName
    generation: int
    size: int
    sha256: str


@dataclass(frozen=True)
class Vault:
    folder: Path
    keys: Keyring

    def path(self, id: str) -> Path:
        if not _ID.fullmatch(id):
            raise Damaged("The database names a vault file that cannot be one.")
        return self.folder.joinpath(id[:2], id)

    def writer(self, key: KeyName) -> "Writer":
        """`with vault.writer(key) as w: w.write(data)`, and then `w.stored`."""
        return Writer(self, key)

    def put(self, key: KeyName, data: bytes) -> VaultFile:
        with self.writer(key) as writer:
            writer.write(data)
        return writer.stored

    def open(self, id: str, sha256: str | None = None) -> BinaryIO:
        """The content as a seekable file. With `sha256`, reading to the end also proves the file's hash."""
        return io.BufferedReader(_Reader(self, id, sha256))

    def read(self, id: str) -> bytes:
        with self.open(id) as file:
            return file.read()

    def delete(self, id: str) -> None:
        self.path(id).unlink(missing_ok=True)

    def ids(self) -> Iterator[str]:
        for _, _, names in os.walk(self.folder):
            yield from filter(_ID.fullmatch, names)


class Writer:
    stored: VaultFile

    def __init__(self, vault: Vault, key: KeyName) -> None:
        self._id, self._key, self._generation = secrets.token_hex(16), key, vault.keys.generation(key)
        self._cipher = Cobblestone256Encryptor(vault.keys.vault_key(key, self._generation), self._id.encode())
        self._hash = hashlib.sha256()
        self._path = vault.path(self._id)
        if not self._path.parent.is_dir():
            make_folder(self._path.parent)
            sync(vault.folder)
        self._file = open(self._path, "xb", opener=closed_to_others)  # noqa: SIM115
        self._put(_HEADER.pack(_FORMAT, KEY_NAMES.index(key), self._generation))

    def write(self, data: Any) -> None:
        """Bytes, or a contiguous array."""
        if (view := memoryview(data)).nbytes:
            self._put(self._cipher.update(view.cast("B")))

    def __enter__(self) -> "Writer":
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        try:
            with self._file:
                if error is None:
                    self._put(self._cipher.finalize())
                    self._file.flush()
                    os.fsync(self._file.fileno())
                    sync(self._path.parent)
                    size = self._file.tell()
                    self.stored = VaultFile(
                        self._id, self._key, self._generation, size, self._hash.hexdigest()
                    )
        finally:
            if not hasattr(self, "stored"):
                self._path.unlink(missing_ok=True)

    def _put(self, data: bytes) -> None:
        self._hash.update(data)
        self._file.write(data)


class _Reader(io.RawIOBase):
    """The cipher only streams, so a seek to before the current window starts again."""

    def __init__(self, vault: Vault, id: str, sha256: str | None) -> None:
        self._keys, self._id, self._sha256, self._position = vault.keys, id, sha256, 0
        try:
            self._file = vault.path(id).open("rb", buffering=0)
        except FileNotFoundError:
            raise Damaged(
                f"Vault file {id} is missing. If someone has just changed that side, repeat the command. "
                "Otherwise run `corpus check`."
            ) from None
        self._size = os.fstat(self._file.fileno()).st_size
        self._rewind()
        # A C decoder cannot pass an exception on, so damage should show before it reads.
        self._advance()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_END:
            while not self._ended:
                self._advance()
        self._position = max(0, offset + (0, self._position, self._start + len(self._window))[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position < self._start:
            self._rewind()
        while self._position >= self._start + len(self._window) and not self._ended:
            self._advance()
        first = self._position - self._start
        part = self._window[first : first + len(buffer)]
        buffer[: len(part)] = part
        self._position += len(part)
        return len(part)

    def close(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()
        super().close()

    def _rewind(self) -> None:
        self._file.seek(0)
        header = self._file.read(_HEADER.size)
        format, key, generation = _HEADER.unpack(header.ljust(_HEADER.size, b"\xff"))
        if format != _FORMAT or key >= len(KEY_NAMES):
            raise self._damage()
        secret = self._keys.vault_key(KEY_NAMES[key], generation)
        self._cipher = Cobblestone256Decryptor(secret, self._id.encode())
        self._hash = hashlib.sha256(header)
        self._start, self._window, self._ended = 0, memoryview(b""), False

    def _advance(self) -> None:
        data = self._file.read(min(_WINDOW, self._size))
        self._ended = not data or self._file.tell() >= self._size
        plain = memoryview(bytearray(len(data) + (1 << 16)))
        try:
            length = self._cipher.update_into(data, plain)
            last = self._cipher.finalize() if self._ended else b""
        except (InvalidTag, ValueError):
            raise self._damage() from None
        plain[length : length + len(last)] = last
        if self._sha256:
            self._hash.update(data)
            if self._ended and self._hash.hexdigest() != self._sha256:
                raise self._damage()
        self._start, self._window = self._start + len(self._window), plain[: length + len(last)]

    def _damage(self) -> Damaged:
        return Damaged(f"Vault file {self._id} is not what was stored. Run `corpus check`.")
