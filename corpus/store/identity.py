"""A person's private keys, kept outside every corpus, and the public key that others know them by."""

import base64
import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from cryptography.exceptions import InvalidSignature, InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from corpus.disk import make_folder, whole_file
from corpus.errors import BadInput, Damaged, NotAllowed

_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
_PUBLIC, _SECRET = "corpus1", "CORPUS-SECRET-1"


def base32(data: bytes) -> str:
    return base64.b32encode(data).decode().rstrip("=").lower()


def _spell(prefix: str, keys: bytes) -> str:
    """With a checksum: keys wrapped to a mistyped key could be opened by nobody."""
    return prefix + base32(keys + hashlib.sha256(keys).digest()[:6])


def _read(prefix: str, text: str) -> bytes | None:
    with suppress(ValueError):
        keys = base64.b32decode(text.removeprefix(prefix), casefold=True)[:64]
        if len(keys) == 64 and _spell(prefix, keys) == text:
            return keys
    return None


@dataclass(frozen=True)
class PublicKey:
    raw: bytes

    @classmethod
    def parse(cls, text: str) -> "PublicKey":
        if (keys := _read(_PUBLIC, "".join(text.split()).casefold())) is None:
            raise BadInput("That is not a whole public key. Its owner prints it with `corpus whoami --key`.")
        return cls(keys)

    def __str__(self) -> str:
        return _spell(_PUBLIC, self.raw)

    @cached_property
    def id(self) -> str:
        return base32(hashlib.sha256(self.raw).digest())[:24]

    def signed(self, message: bytes, signature: bytes) -> bool:
        try:
            Ed25519PublicKey.from_public_bytes(self.raw[:32]).verify(signature, message)
        except InvalidSignature:
            return False
        return True

    def wrap(self, key: bytes, context: str) -> bytes:
        return _SUITE.encrypt(key, X25519PublicKey.from_public_bytes(self.raw[32:]), context.encode())


class Identity:
    """`path` is None for one that lives only in memory."""

    def __init__(self, secret: bytes, path: Path | None = None) -> None:
        self.path = path
        self.text = _spell(_SECRET, secret)
        self._signing = Ed25519PrivateKey.from_private_bytes(secret[:32])
        self._opening = X25519PrivateKey.from_private_bytes(secret[32:])
        halves = self._signing.public_key(), self._opening.public_key()
        self.public = PublicKey(b"".join(half.public_bytes_raw() for half in halves))

    @classmethod
    def generate(cls) -> "Identity":
        return cls(os.urandom(64))

    @classmethod
    def parse(cls, text: str, path: Path | None = None) -> "Identity":
        if (secret := _read(_SECRET, text.strip())) is None:
            raise BadInput(f"{path} is not an identity file, or is damaged. It was left as it is.")
        return cls(secret, path)

    @classmethod
    def load(cls, path: Path | None = None) -> "Identity":
        """The user's own, which is made on first use."""
        path = path or default_path()
        if not path.exists():
            make_folder(path.parent.parent)
            path.parent.mkdir(mode=0o700, exist_ok=True)
            with suppress(FileExistsError), whole_file(path, overwrite=False, mode=0o600) as partial:
                partial.write_text(cls.generate().text + "\n")
        with path.open(encoding="ascii", errors="replace") as file:
            identity = cls.parse(file.read(1000), path)
        if os.name == "posix" and path.stat().st_mode & 0o077:
            raise NotAllowed(f"Others can read your identity file. Run: chmod 600 {path}")
        return identity

    def sign(self, message: bytes) -> bytes:
        return self._signing.sign(message)

    def unwrap(self, wrapped: bytes, context: str) -> bytes:
        try:
            return _SUITE.decrypt(wrapped, self._opening, context.encode())
        except (InvalidTag, ValueError):
            raise Damaged("One of your keys in the database is damaged. Restore a backup.") from None


def default_path() -> Path:
    if named := os.environ.get("CORPUS_IDENTITY"):
        return Path(named).expanduser()
    from platformdirs import user_config_path

    return user_config_path("forensic-corpus", appauthor=False) / "identity"
