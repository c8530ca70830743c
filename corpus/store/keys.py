"""The corpus's keys as one member holds them, and what is hashed or encrypted with them."""

import base64
import hashlib
import hmac
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Literal

from cryptography.exceptions import InvalidSignature, InvalidTag
from cryptography.hazmat.primitives import hashes, hpke
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand

from corpus.disk import make_folder, whole_file
from corpus.errors import BadInput, Damaged, NotAllowed

_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
_PUBLIC, _SECRET = "corpus1", "CORPUS-SECRET-1"


def to_base32(data: bytes) -> str:
    return base64.b32encode(data).decode().rstrip("=").lower()


def _spell(prefix: str, keys: bytes) -> str:
    """With a checksum: keys wrapped to a mistyped key could be opened by nobody."""
    return prefix + to_base32(keys + hashlib.sha256(keys).digest()[:6])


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
        return to_base32(hashlib.sha256(self.raw).digest())[:24]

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
        path = path or find_identity_file()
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


def find_identity_file() -> Path:
    if named := os.environ.get("CORPUS_IDENTITY"):
        return Path(named).expanduser()
    from platformdirs import user_config_path

    return user_config_path("forensic-corpus", appauthor=False) / "identity"


KeyName = Literal["pseudonym", "source", "release"]
KEY_NAMES: tuple[KeyName, ...] = ("pseudonym", "source", "release")

_OPENS = {"pseudonym": "hashes identifiers", "source": "opens originals and names", "release": "opens audio"}


def new_key() -> bytes:
    return os.urandom(32)


def fingerprint(key: bytes) -> str:
    return hashlib.sha256(_derived(key, "fingerprint")).hexdigest()


@lru_cache(maxsize=64)
def _derived(key: bytes, purpose: str) -> bytes:
    """No key serves two algorithms."""
    return HKDFExpand(hashes.SHA256(), 32, f"forensic-corpus {purpose}".encode()).derive(key)


@lru_cache(maxsize=16)
def _text_cipher(key: bytes) -> AESGCM:
    return AESGCM(_derived(key, "text"))


class Keyring:
    """A key gets a new generation when someone loses it. The newest writes; all of them read."""

    def __init__(self, keys: Mapping[KeyName, Mapping[int, bytes]]) -> None:
        self.held = {name: dict(generations) for name, generations in keys.items() if generations}

    def __repr__(self) -> str:
        return f"Keyring({', '.join(self.held)})"

    def generation(self, name: KeyName) -> int:
        return max(self._generations(name))

    def key(self, name: KeyName, generation: int) -> bytes:
        if (key := self._generations(name).get(generation)) is None:
            raise Damaged(f"This is encrypted under a {name} key that the corpus does not have.")
        return key

    def vault_key(self, name: KeyName, generation: int) -> bytes:
        return _derived(self.key(name, generation), "vault")

    def pseudonym(self, kind: str, normalised: str) -> str:
        """`kind` is number, imei or imsi."""
        return self._hash("pseudonym", kind, normalised)

    def code(self, field: str, text: str) -> str:
        """The stored form of a `code` label, from `parse_value`'s spelling of it."""
        return self._hash("source", field, text)

    def encrypt_text(self, text: str, context: str, name: KeyName = "source") -> bytes:
        """`context` names the row and column, so that a value cannot be moved to another."""
        generation, nonce = self.generation(name), os.urandom(12)
        plain = text.encode(errors="surrogatepass")
        # Padding hides whether a name has three letters or ten.
        padded = (plain + b"\x80").ljust((len(plain) // 32 + 1) * 32, b"\0")
        sealed = _text_cipher(self.key(name, generation)).encrypt(nonce, padded, context.encode())
        return generation.to_bytes(2) + nonce + sealed

    def decrypt_text(self, blob: bytes, context: str, name: KeyName = "source") -> str:
        cipher = _text_cipher(self.key(name, int.from_bytes(blob[:2])))
        try:
            padded = cipher.decrypt(blob[2:14], blob[14:], context.encode())
        except (InvalidTag, ValueError):
            raise Damaged(f"The encrypted text of {context} is damaged.") from None
        return padded.rstrip(b"\0")[:-1].decode(errors="surrogatepass")

    def _hash(self, name: KeyName, kind: str, text: str) -> str:
        # Always the first generation: equal values must stay equal.
        generations = self._generations(name)
        key = _derived(generations[min(generations)], "hash")
        return to_base32(hmac.digest(key, f"{kind}:{text}".encode(), "sha256")[:15])[:20]

    def _generations(self, name: KeyName) -> dict[int, bytes]:
        if name not in self.held:
            raise NotAllowed(f"You do not hold the {name} key, which {_OPENS[name]}.")
        return self.held[name]
