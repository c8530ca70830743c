"""The backup file: one plain line that says what it is, then a tar stream encrypted under a passphrase."""

import io
import json
import tarfile
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, BinaryIO

from cryptography.cobblestone import Cobblestone256Decryptor, Cobblestone256Encryptor
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.kdf.argon2 import Argon2id

from corpus.errors import BadInput, Damaged
from corpus.parallel import Progress

_MAGIC = b"forensic-corpus backup 1 "
_BLOCK = 1 << 18


@dataclass(frozen=True)
class BackupHeader:
    """`seq` and `hash` are the log's head when the backup began."""

    id: str
    corpus: str
    time: str
    seq: int
    hash: str
    salt: str

    @property
    def line(self) -> bytes:
        return _MAGIC + json.dumps(asdict(self)).encode() + b"\n"


def read_header(path: Path) -> BackupHeader:
    with path.open("rb") as file:
        line = file.readline(1000)
    try:
        label = BackupHeader(**json.loads(line.removeprefix(_MAGIC)))
        if label.line == line and len(bytes.fromhex(label.salt)) == 16 and type(label.seq) is int:
            return label
    except (ValueError, TypeError):
        pass
    raise BadInput(f"{path} is not a backup that this release of forensic-corpus can read.")


@contextmanager
def writing_archive(file: BinaryIO, label: BackupHeader, passphrase: str) -> Iterator[tarfile.TarFile]:
    file.write(label.line)
    cipher = Cobblestone256Encryptor(_key(label, passphrase), label.line)
    with tarfile.open(fileobj=_Encrypting(file, cipher), mode="w|", bufsize=_BLOCK) as tar:
        tar.copybufsize = _BLOCK  # type: ignore[attr-defined]
        yield tar
    file.write(cipher.finalize())


def archived_files(path: Path, passphrase: str, progress: Progress) -> Iterator[tuple[str, BinaryIO]]:
    """Each file's name and content. Only when it ends without an error is the backup known to be whole."""
    label, megabytes = read_header(path), path.stat().st_size >> 20
    with path.open("rb") as file:
        file.seek(len(label.line))
        plain = _Decrypting(file, Cobblestone256Decryptor(_key(label, passphrase), label.line))
        try:
            with tarfile.open(fileobj=plain, mode="r|", bufsize=_BLOCK) as tar:
                for member in tar:
                    progress(file.tell() >> 20, megabytes)
                    if content := tar.extractfile(member):
                        yield member.name, content  # type: ignore[misc]
            while plain.read(_BLOCK):
                pass
        except tarfile.TarError:
            raise Damaged(f"{path} is damaged.") from None


def _key(label: BackupHeader, passphrase: str) -> bytes:
    # RFC 9106's second recommended setting, with four times its memory.
    stretch = Argon2id(
        salt=bytes.fromhex(label.salt), length=32, iterations=3, lanes=4, memory_cost=256 * 1024
    )
    return stretch.derive(unicodedata.normalize("NFKC", passphrase).encode(errors="surrogateescape"))


class _Encrypting(io.RawIOBase):
    def __init__(self, file: BinaryIO, cipher: Cobblestone256Encryptor) -> None:
        self._file, self._cipher = file, cipher

    def write(self, data: Any) -> int:
        self._file.write(self._cipher.update(data))
        return len(data)


class _Decrypting(io.RawIOBase):
    def __init__(self, file: BinaryIO, cipher: Cobblestone256Decryptor) -> None:
        self._file, self._cipher, self._begun, self._ended = file, cipher, False, False

    def read(self, size: int = -1, /) -> bytes:
        """tarfile's stream takes pieces of any size."""
        plain = b""
        while not plain and not self._ended:
            data = self._file.read(_BLOCK)
            self._ended = not data
            try:
                plain = self._cipher.update(data) if data else self._cipher.finalize()
            except (InvalidTag, ValueError):
                if self._begun:
                    raise Damaged("The backup is damaged or cut short. Nothing was restored.") from None
                raise BadInput("That is not this backup's passphrase, or the file is damaged.") from None
        self._begun = True
        return plain
