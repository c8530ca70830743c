import os
import random

import pytest

from corpus.errors import Damaged, NotAllowed
from corpus.store import vault as module
from corpus.store.keys import Keyring
from corpus.store.vault import Vault


@pytest.fixture
def vault(tmp_path):
    return Vault(tmp_path, Keyring({"source": {1: b"s" * 32}, "release": {1: b"r" * 32}}))


@pytest.mark.parametrize("size", [0, 1, 16384, 16385, 50_000, 100_000, 333_333])
def test_an_object_reads_back_from_any_position(vault, monkeypatch, size):
    monkeypatch.setattr(module, "_WINDOW", 50_000)
    draw = random.Random(size)
    data = draw.randbytes(size)
    stored = vault.put("source", data)
    with vault.open(stored.id, stored.sha256) as file:
        assert file.seek(0, os.SEEK_END) == size
        for _ in range(20):
            start, length = draw.randint(0, size), draw.randint(0, 70_000)
            file.seek(start)
            assert file.read(length) == data[start : start + length]


@pytest.mark.parametrize("position", [0, 4, 6, 20, 30_000, -1])
def test_a_flipped_bit_anywhere_is_refused(vault, position):
    path = vault.path(id := vault.put("source", bytes(40_000)).id)
    content = bytearray(path.read_bytes())
    content[position] ^= 2
    path.write_bytes(content)
    with pytest.raises((Damaged, NotAllowed)):
        vault.read(id)


def test_a_file_cut_short_or_under_another_name_is_refused(vault):
    one, other = (vault.put("source", bytes(40_000)).id for _ in range(2))
    vault.path(other).write_bytes(vault.path(one).read_bytes())
    os.truncate(vault.path(one), 20_000)
    for id in (one, other):
        with pytest.raises(Damaged, match=id):
            vault.read(id)


def test_a_failed_write_leaves_no_file(vault):
    with pytest.raises(ZeroDivisionError), vault.writer("source") as writer:
        writer.write(bytes(1 // 0))
    assert list(vault.ids()) == []


def test_an_id_from_the_database_cannot_name_another_file(vault):
    with pytest.raises(Damaged):
        vault.delete("../corpus.toml")


def test_sealed_text_opens_only_in_its_own_place_and_hides_its_length(vault):
    sealed = vault.keys.encrypt_text("Ann\0", "name 1")
    assert vault.keys.decrypt_text(sealed, "name 1") == "Ann\0"
    assert len(sealed) == len(vault.keys.encrypt_text("Bartholomew Longname", "name 2"))
    with pytest.raises(Damaged):
        vault.keys.decrypt_text(sealed, "name 2")


def test_a_pseudonym_depends_on_the_key_and_on_the_kind():
    one, other = (Keyring({"pseudonym": {1: key * 32}}) for key in (b"1", b"2"))
    made = [one.pseudonym("number", "1"), one.pseudonym("imei", "1"), other.pseudonym("number", "1")]
    assert len(set(made)) == 3
    assert one.pseudonym("number", "1") == made[0]
