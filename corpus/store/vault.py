"""The vault: encrypted files that have random names, and never change."""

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
_HELD_BACK = 1 << 16  # room for what the cipher kept from the window before


@dataclass(frozen=True, slots=True)
class VaultFile:
    """A file that has been written. It is part of the corpus once a transaction keeps it."""

    id: str
    key: KeyName
    generation: int
    size: int
    sha256: str


@dataclass(frozen=True)
class Vault:
    """A folder of such files, as one member's keys open it."""

    folder: Path
    keys: Keyring

    def path(self, id: str) -> Path:
        if not _ID.fullmatch(id):
            raise Damaged("The database names a vault file that cannot be one.")
        return self.folder.joinpath(id[:2], id)

    def writer(self, key: KeyName) -> "Writer":
        """Starts a new file. Write to it in a `with` block, after which the writer has it as `stored`."""
        return Writer(self, key)

    def put(self, key: KeyName, data: bytes) -> VaultFile:
        with self.writer(key) as writer:
            writer.write(data)
        return writer.stored

    def open(self, id: str, sha256: str | None = None) -> BinaryIO:
        """Opens the content as a seekable file. With `sha256`, reading to the end also proves the file's hash."""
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
    """Encrypts a new file. It is synced if the `with` block ends well, and deleted if not."""

    stored: VaultFile

    def __init__(self, vault: Vault, key: KeyName) -> None:
        self._id = secrets.token_hex(16)
        self._key = key
        self._generation = vault.keys.generation(key)
        self._cipher = Cobblestone256Encryptor(vault.keys.vault_key(key, self._generation), self._id.encode())
        self._hash = hashlib.sha256()
        self._path = vault.path(self._id)
        if not self._path.parent.is_dir():
            make_folder(self._path.parent)
            sync(vault.folder)
        self._file = open(self._path, "xb", opener=closed_to_others)  # noqa: SIM115
        self._put(_HEADER.pack(_FORMAT, KEY_NAMES.index(key), self._generation))

    def write(self, data: Any) -> None:
        """Writes bytes, or a contiguous array."""
        view = memoryview(data)
        if view.nbytes:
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
    """Decrypts a window at a time. The cipher only streams, so a seek to before the window starts again."""

    def __init__(self, vault: Vault, id: str, sha256: str | None) -> None:
        self._keys = vault.keys
        self._id = id
        self._sha256 = sha256
        self._position = 0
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
            offset += self._start + len(self._window)
        elif whence == os.SEEK_CUR:
            offset += self._position
        self._position = max(0, offset)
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
            raise self._explain_damage()
        secret = self._keys.vault_key(KEY_NAMES[key], generation)
        self._cipher = Cobblestone256Decryptor(secret, self._id.encode())
        self._hash = hashlib.sha256(header)
        self._start = 0
        self._window = memoryview(b"")
        self._ended = False

    def _advance(self) -> None:
        data = self._file.read(min(_WINDOW, self._size))
        self._ended = not data or self._file.tell() >= self._size
        plain = memoryview(bytearray(len(data) + _HELD_BACK))
        try:
            length = self._cipher.update_into(data, plain)
            last = self._cipher.finalize() if self._ended else b""
        except (InvalidTag, ValueError):
            raise self._explain_damage() from None
        plain[length : length + len(last)] = last
        if self._sha256:
            self._hash.update(data)
            if self._ended and self._hash.hexdigest() != self._sha256:
                raise self._explain_damage()
        self._start += len(self._window)
        self._window = plain[: length + len(last)]

    def _explain_damage(self) -> Damaged:
        return Damaged(f"Vault file {self._id} is not what was stored. Run `corpus check`.")
