"""One entry in the registry is all that a new kind of vault file needs."""

import pytest
from sqlalchemy import Column, ForeignKey, MetaData, Table, select

from corpus.custody.backup import back_up, restore
from corpus.custody.check import check
from corpus.custody.erase import erase, plan_erasure
from corpus.custody.seal import plan_seal, seal
from corpus.custody.upgrade import upgrade_corpus
from corpus.records import derived
from corpus.records.deliveries import list_deliveries, withdraw
from corpus.store import tables
from corpus.store.corpus import Corpus
from tests.builders import new_corpus, side_of
from tests.custody.three_calls import fill

WORDS = Table(
    "words",
    MetaData(),
    Column("side", ForeignKey(tables.sides.c.id, ondelete="CASCADE"), primary_key=True),
    Column("object", ForeignKey(tables.objects.c.id), nullable=False),
)


def test_every_column_that_refers_to_a_vault_file_is_registered():
    referring = [
        str(column)
        for table in tables.metadata.tables.values()
        for column in table.columns
        if column.references(tables.objects.c.id)
    ]
    assert sorted(str(kind.column) for kind in derived.KINDS) == sorted(referring)


@pytest.fixture
def filled(tmp_path, monkeypatch):
    """Three calls, of which two have a file of a new kind for each side."""
    words = derived.FileKind("words", WORDS.c.object, "side", WORDS.c.side)
    monkeypatch.setattr(derived, "KINDS", (*derived.KINDS, words))
    with new_corpus(tmp_path / "lab") as corpus:
        with corpus.write() as tx:
            WORDS.create(tx.connection)
        filled = fill(corpus)
        sides = [filled.ash, filled.birch, filled.cedar, filled.damson]
        filled.words = {side: corpus.vault.put("source", b"this is Ash") for side in sides}
        with corpus.write() as tx:
            tx.keep(list(filled.words.values()))
            tx.insert(WORDS, [{"side": side, "object": file.id} for side, file in filled.words.items()])
        yield filled


def assert_words_left(filled, sides):
    with filled.corpus.read() as connection:
        assert set(connection.scalars(select(WORDS.c.side))) == sides
    assert {
        side for side, file in filled.words.items() if filled.corpus.vault.path(file.id).exists()
    } == sides
    assert check(filled.corpus).faults == []


def test_erasing_a_party_destroys_what_was_derived_from_either_side_of_their_call(filled):
    erase(filled.corpus, plan_erasure(filled.corpus, "speaker", filled.speaker), "asked")
    assert_words_left(filled, {filled.cedar, filled.damson})


def test_sealing_destroys_a_new_kind(filled):
    seal(filled.corpus, plan_seal(filled.corpus))
    assert_words_left(filled, set())


def test_withdrawing_destroys_a_new_kind(filled):
    withdraw(filled.corpus, list_deliveries(filled.corpus))
    assert_words_left(filled, set())


def test_a_repair_destroys_what_was_derived_from_that_recording(filled):
    recording = side_of(filled.corpus, filled.cedar).recording
    with filled.corpus.write() as tx:
        tx.insert(tables.pending_repairs, [{"recording": recording}])
    upgrade_corpus(filled.corpus.folder)
    assert_words_left(filled, {filled.ash, filled.birch})


def test_a_backup_holds_a_new_kind_and_a_check_names_one_that_is_lost(filled, tmp_path):
    file = filled.words[filled.ash].id
    back_up(filled.corpus, tmp_path / "lab.backup", "a test's own passphrase")
    filled.corpus.vault.delete(file)
    assert check(filled.corpus).faults == [f"Vault file {file}, the words of side {filled.ash}, is missing."]
    restore(tmp_path / "lab.backup", tmp_path / "restored", "a test's own passphrase")
    with Corpus.open(tmp_path / "restored") as restored:
        assert restored.vault.read(file) == b"this is Ash"
