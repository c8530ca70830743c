"""A person's identity, which is kept outside every corpus, and the corpus's keys as that member holds them."""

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

KeyName = Literal["pseudonym", "source", "release"]
KEY_NAMES: tuple[KeyName, ...] = ("pseudonym", "source", "release")

_PURPOSES = {
    "pseudonym": "hashes identifiers",
    "source": "opens originals and names",
    "release": "opens audio",
}
_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
_PUBLIC_PREFIX = "corpus1"
_SECRET_PREFIX = "CORPUS-SECRET-1"
_KEY_BYTES = 32  # An identity is two keys: one signs, and one opens what is wrapped to it.
_CHECKSUM_BYTES = 6
_GENERATION_BYTES = 2
_NONCE_BYTES = 12
_PADDING_BYTES = 32


def to_base32(data: bytes) -> str:
    return base64.b32encode(data).decode().rstrip("=").lower()


def _spell_keys(prefix: str, keys: bytes) -> str:
    """Spells keys as text. A checksum catches typing slips, since nobody could open what is wrapped to one."""
    return prefix + to_base32(keys + hashlib.sha256(keys).digest()[:_CHECKSUM_BYTES])


def _read_keys(prefix: str, text: str) -> bytes | None:
    with suppress(ValueError):
        keys = base64.b32decode(text.removeprefix(prefix), casefold=True)[: 2 * _KEY_BYTES]
        if len(keys) == 2 * _KEY_BYTES and _spell_keys(prefix, keys) == text:
            return keys
    return None


@dataclass(frozen=True)
class PublicKey:
    """What others know a person by."""

    raw: bytes

    @classmethod
    def parse(cls, text: str) -> "PublicKey":
        keys = _read_keys(_PUBLIC_PREFIX, "".join(text.split()).casefold())
        if keys is None:
            raise BadInput("That is not a whole public key. Its owner prints it with `corpus whoami --key`.")
        return cls(keys)

    def __str__(self) -> str:
        return _spell_keys(_PUBLIC_PREFIX, self.raw)

    @cached_property
    def id(self) -> str:
        return to_base32(hashlib.sha256(self.raw).digest())[:24]

    def has_signed(self, message: bytes, signature: bytes) -> bool:
        try:
            Ed25519PublicKey.from_public_bytes(self.raw[:_KEY_BYTES]).verify(signature, message)
        except InvalidSignature:
            return False
        return True

    def wrap(self, key: bytes, context: str) -> bytes:
        return _SUITE.encrypt(key, X25519PublicKey.from_public_bytes(self.raw[_KEY_BYTES:]), context.encode())


class Identity:
    """A person's private keys. `path` is None for an identity that lives only in memory."""

    def __init__(self, secret: bytes, path: Path | None = None) -> None:
        self.path = path
        self.text = _spell_keys(_SECRET_PREFIX, secret)
        self._signing = Ed25519PrivateKey.from_private_bytes(secret[:_KEY_BYTES])
        self._opening = X25519PrivateKey.from_private_bytes(secret[_KEY_BYTES:])
        halves = self._signing.public_key(), self._opening.public_key()
        self.public = PublicKey(b"".join(half.public_bytes_raw() for half in halves))

    @classmethod
    def generate(cls) -> "Identity":
        return cls(os.urandom(2 * _KEY_BYTES))

    @classmethod
    def parse(cls, text: str, path: Path | None = None) -> "Identity":
        secret = _read_keys(_SECRET_PREFIX, text.strip())
        if secret is None:
            raise BadInput(f"{path} is not an identity file, or is damaged. It was left as it is.")
        return cls(secret, path)

    @classmethod
    def load(cls, path: Path | None = None) -> "Identity":
        """Loads the user's own identity, which is made on first use."""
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


def new_key() -> bytes:
    return os.urandom(_KEY_BYTES)


def fingerprint(key: bytes) -> str:
    return hashlib.sha256(_derive_key(key, "fingerprint")).hexdigest()


@lru_cache(maxsize=64)
def _derive_key(key: bytes, purpose: str) -> bytes:
    """Derives a key for one purpose, so that no key serves two algorithms."""
    return HKDFExpand(hashes.SHA256(), _KEY_BYTES, f"forensic-corpus {purpose}".encode()).derive(key)


@lru_cache(maxsize=16)
def _make_text_cipher(key: bytes) -> AESGCM:
    return AESGCM(_derive_key(key, "text"))


class Keyring:
    """The corpus's keys that one member holds.

    A key gets a new generation when a member loses it. The newest encrypts, and all of them decrypt.
    """

    def __init__(self, keys: Mapping[KeyName, Mapping[int, bytes]]) -> None:
        self.held = {name: dict(generations) for name, generations in keys.items() if generations}

    def __repr__(self) -> str:
        return f"Keyring({', '.join(self.held)})"

    def generation(self, name: KeyName) -> int:
        return max(self._get_generations(name))

    def key(self, name: KeyName, generation: int) -> bytes:
        key = self._get_generations(name).get(generation)
        if key is None:
            raise Damaged(f"This is encrypted under a {name} key that the corpus does not have.")
        return key

    def vault_key(self, name: KeyName, generation: int) -> bytes:
        return _derive_key(self.key(name, generation), "vault")

    def pseudonym(self, kind: str, normalised: str) -> str:
        """Hashes an identifier. `kind` is number, imei or imsi."""
        return self._hash("pseudonym", kind, normalised)

    def code(self, field: str, text: str) -> str:
        """Hashes a `code` label, from `parse_value`'s spelling of it."""
        return self._hash("source", field, text)

    def encrypt_text(self, text: str, context: str, name: KeyName = "source") -> bytes:
        """Encrypts a name or a note. `context` names its row and column, so that it cannot be moved to another."""
        generation = self.generation(name)
        nonce = os.urandom(_NONCE_BYTES)
        # Padding hides whether a name has three letters or ten. It is one byte 0x80, and then zeros.
        padded = text.encode(errors="surrogatepass") + b"\x80"
        padded += bytes(-len(padded) % _PADDING_BYTES)
        encrypted = _make_text_cipher(self.key(name, generation)).encrypt(nonce, padded, context.encode())
        return generation.to_bytes(_GENERATION_BYTES) + nonce + encrypted

    def decrypt_text(self, blob: bytes, context: str, name: KeyName = "source") -> str:
        generation, rest = blob[:_GENERATION_BYTES], blob[_GENERATION_BYTES:]
        cipher = _make_text_cipher(self.key(name, int.from_bytes(generation)))
        try:
            padded = cipher.decrypt(rest[:_NONCE_BYTES], rest[_NONCE_BYTES:], context.encode())
        except (InvalidTag, ValueError):
            raise Damaged(f"The encrypted text of {context} is damaged.") from None
        return padded.rstrip(b"\0")[:-1].decode(errors="surrogatepass")

    def _hash(self, name: KeyName, kind: str, text: str) -> str:
        """Hashes under the key's first generation, since equal values must stay equal."""
        generations = self._get_generations(name)
        key = _derive_key(generations[min(generations)], "hash")
        return to_base32(hmac.digest(key, f"{kind}:{text}".encode(), "sha256")[:15])[:20]

    def _get_generations(self, name: KeyName) -> dict[int, bytes]:
        if name not in self.held:
            raise NotAllowed(f"You do not hold the {name} key, which {_PURPOSES[name]}.")
        return self.held[name]
