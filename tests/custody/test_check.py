import pytest
from sqlalchemy import delete, insert, update

from corpus.custody.check import check
from corpus.errors import Damaged, Stale
from corpus.records import speakers, stored_audio
from corpus.records.changes import save_edits
from corpus.records.recording_rows import load_side
from corpus.records.rules import Edit
from corpus.store import log, tables
from tests.builders import all_rows, in_sql, side_of, verify


def only_fault(filled):
    (fault,) = check(filled.corpus).faults
    return fault


def files_of(filled, side):
    recording = load_side(filled.corpus, side)
    ids = recording.originals[0].object, recording.frames_object, recording.side(side).release.object
    return [filled.corpus.vault.path(id) for id in ids]


def test_a_sound_corpus_passes_even_with_a_file_that_was_never_committed(filled, cli):
    filled.corpus.vault.put("source", b"left by a crash")
    assert "Sound: 6 sides, 10 vault files" in cli(*filled.at, "check").stdout


def test_a_flipped_bit_or_a_missing_file_is_named(filled, cli):
    for path in files_of(filled, filled.ash):
        sound = path.read_bytes()
        path.write_bytes(sound[:-100] + bytes([sound[-100] ^ 1]) + sound[-99:])
        assert path.name in only_fault(filled)
        path.unlink()
        assert "is missing" in cli(*filled.at, "check", status=1).stdout
        path.write_bytes(sound)


def test_two_swapped_files_are_found_and_not_exported(filled, cli, tmp_path):
    one, other = files_of(filled, filled.ash)[2], files_of(filled, filled.birch)[2]
    contents = one.read_bytes(), other.read_bytes()
    one.write_bytes(contents[1])
    other.write_bytes(contents[0])
    assert len(check(filled.corpus).faults) == 2
    cli(*filled.at, "export", filled.request, tmp_path / "out", "--audio", status=1)
    assert not (tmp_path / "out").exists()


def test_two_originals_swapped_in_sql_are_found(filled):
    one, other = (load_side(filled.corpus, side).originals[0] for side in (filled.ash, filled.cedar))
    swap = [
        update(tables.originals).where(tables.originals.c.sha256 == a.sha256).values(object=b.object)
        for a, b in ((one, other), (other, one))
    ]
    in_sql(filled.corpus, *swap)
    assert ["not the file that was ingested" in fault for fault in check(filled.corpus).faults] == [
        True,
        True,
    ]


EDITS = {
    "label": lambda s: update(t := s.corpus.labels.side).where(t.c.id == s.cedar).values(noise="weak"),
    "speaker's label": lambda s: (
        update(t := s.corpus.labels.speaker)
        .where(t.c.id == side_of(s.corpus, s.cedar).speaker)
        .values(sex="female")
    ),
    "speaker": lambda s: update(t := tables.sides).where(t.c.id == s.cedar).values(speaker=s.speaker),
    "measure": lambda s: update(t := tables.sides).where(t.c.id == s.cedar).values(snr_db=1),
    "span": lambda s: update(t := tables.spans).where(t.c.side == s.cedar).values(stop=5000),
    "other channel's span": lambda s: delete(t := tables.spans).where(t.c.side == s.damson),
    "date": lambda s: (
        update(t := tables.recordings).where(t.c.id == load_side(s.corpus, s.cedar).id).values(start=0)
    ),
}


@pytest.mark.parametrize("what", EDITS)
def test_an_edit_in_sql_is_found_and_its_side_is_not_exported(filled, what, cli, tmp_path):
    in_sql(filled.corpus, EDITS[what](filled))
    assert only_fault(filled).startswith(f"Side {filled.cedar}: its speaker, labels, spans")
    assert filled.cedar in cli(*filled.at, "export", filled.request, tmp_path / "out", status=1).stderr


def test_a_side_cannot_be_verified_in_sql(filled):
    in_sql(
        filled.corpus,
        update(t := tables.sides).where(t.c.id == filled.damson).values(state="verified", review="verified"),
    )
    assert "the log does not say so" in only_fault(filled)


def test_a_later_honest_change_does_not_bless_an_edit_in_sql_but_a_second_listen_does(filled):
    corpus = filled.corpus
    in_sql(corpus, EDITS["label"](filled))
    with corpus.write() as tx:
        speakers.label_speakers(tx, {side_of(corpus, filled.cedar).speaker: {"sex": "female"}})
    with pytest.raises(Damaged, match=filled.cedar):
        verify(corpus, filled.damson)
    assert filled.cedar in only_fault(filled)
    save_edits(corpus, "verify", [Edit(filled.cedar, step="return", note="changed from outside")])
    save_edits(corpus, "annotate", [Edit(filled.cedar, step="submit")], annotating=True)
    assert check(corpus).faults == []


def test_audio_that_was_stored_without_its_zeros_is_found(filled, monkeypatch):
    monkeypatch.setattr(stored_audio, "zero_ranges", lambda blocks, ranges: blocks)
    verify(filled.corpus, filled.damson)
    assert ["has sound inside a span" in fault for fault in check(filled.corpus).faults] == [True, True]


def drop_entries(corpus, where):
    in_sql(corpus, *(delete(table).where(where(table.c.seq)) for table in (tables.log_sides, tables.log)))


@pytest.mark.parametrize("which", [2, -1])
def test_a_deleted_log_row_is_found(filled, which):
    with filled.corpus.write() as tx:
        tx.log("listen", {}, [filled.ash])
    seq = all_rows(filled.corpus)["log"][which]["seq"]
    drop_entries(filled.corpus, lambda column: column == seq)
    assert only_fault(filled) == f"Log entry {seq} is missing."


def test_an_altered_entry_a_planted_member_and_a_deleted_side_are_found(filled):
    planted = {"id": "x", "name": "planted", "role": "manager", "key": "x"}
    in_sql(
        filled.corpus,
        update(tables.log).where(tables.log.c.seq == 5).values(time="2001-01-01T00:00:00Z"),
        insert(tables.members).values(planted),
        delete(tables.sides).where(tables.sides.c.id == filled.unknown),
    )
    entry, side, member = check(filled.corpus).faults
    assert "entry 5 was altered" in entry and filled.unknown in side and "planted" in member


@pytest.mark.parametrize("option", ["--manifest", "--backup"])
def test_a_log_cut_short_is_found_with_a_manifest_or_a_backup(filled, option, cli, tmp_path, passphrase):
    corpus, kept = filled.corpus, tmp_path / "kept"
    with corpus.read() as connection:
        head = log.read_head(connection)
    cli(*filled.at, *(["backup"] if option == "--backup" else ["export", filled.request]), kept)
    cli(*filled.at, "check", option, kept)
    in_sql(corpus, delete(tables.exports), update(tables.head).values(vars(head)))
    drop_entries(corpus, lambda column: column > head.seq)
    cli(*filled.at, "check")
    assert "cut short" in cli(*filled.at, "check", option, kept, status=1).stdout
    for _ in range(3):
        cli(*filled.at, "sides", "--reveal")
    assert "cut short and continued" in cli(*filled.at, "check", option, kept, status=1).stdout


def test_a_side_that_outlived_the_seal_is_missed_when_it_is_deleted(filled, cli):
    cli(*filled.at, "seal", "--yes")
    in_sql(filled.corpus, delete(tables.sides).where(tables.sides.c.id == filled.cedar))
    assert f"Side {filled.cedar} is gone" in only_fault(filled)


def test_listening_to_a_side_that_has_just_been_erased_is_refused_and_leaves_no_fault(filled, cli):
    cli(*filled.at, "erase", "--speaker", filled.speaker, "--reason", "an order", "--yes")
    with pytest.raises(Stale, match=filled.ash), filled.corpus.write() as tx:
        tx.log("listen", {}, [filled.ash, filled.birch])
    assert check(filled.corpus).faults == []
