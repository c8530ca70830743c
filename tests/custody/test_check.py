import pytest
from sqlalchemy import delete, insert, update

from corpus.custody.check import check
from corpus.errors import Damaged, Stale
from corpus.records import render, speakers
from corpus.records.changes import Edit, save_edits
from corpus.records.recording_rows import load_side
from corpus.store import log, tables
from tests.builders import all_rows, in_sql, side_of, verify


def only_fault(scene):
    (fault,) = check(scene.corpus).faults
    return fault


def files_of(scene, side):
    recording = load_side(scene.corpus, side)
    ids = recording.originals[0].object, recording.frames_object, recording.side(side).release.object
    return [scene.corpus.vault.path(id) for id in ids]


def test_a_sound_corpus_passes_even_with_a_file_that_was_never_committed(scene, cli):
    scene.corpus.vault.put("source", b"left by a crash")
    assert "Sound: 6 sides, 10 vault files" in cli(*scene.at, "check").stdout


def test_a_flipped_bit_or_a_missing_file_is_named(scene, cli):
    for path in files_of(scene, scene.ash):
        sound = path.read_bytes()
        path.write_bytes(sound[:-100] + bytes([sound[-100] ^ 1]) + sound[-99:])
        assert path.name in only_fault(scene)
        path.unlink()
        assert "is missing" in cli(*scene.at, "check", status=1).stdout
        path.write_bytes(sound)


def test_two_swapped_files_are_found_and_not_exported(scene, cli, tmp_path):
    one, other = files_of(scene, scene.ash)[2], files_of(scene, scene.birch)[2]
    contents = one.read_bytes(), other.read_bytes()
    one.write_bytes(contents[1])
    other.write_bytes(contents[0])
    assert len(check(scene.corpus).faults) == 2
    cli(*scene.at, "export", scene.request, tmp_path / "out", "--audio", status=1)
    assert not (tmp_path / "out").exists()


def test_two_originals_swapped_in_sql_are_found(scene):
    one, other = (load_side(scene.corpus, side).originals[0] for side in (scene.ash, scene.cedar))
    swap = [
        update(tables.originals).where(tables.originals.c.sha256 == a.sha256).values(object=b.object)
        for a, b in ((one, other), (other, one))
    ]
    in_sql(scene.corpus, *swap)
    assert ["not the file that was ingested" in fault for fault in check(scene.corpus).faults] == [True, True]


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
def test_an_edit_in_sql_is_found_and_its_side_is_not_exported(scene, what, cli, tmp_path):
    in_sql(scene.corpus, EDITS[what](scene))
    assert only_fault(scene).startswith(f"Side {scene.cedar}: its speaker, labels, spans")
    assert scene.cedar in cli(*scene.at, "export", scene.request, tmp_path / "out", status=1).stderr


def test_a_side_cannot_be_verified_in_sql(scene):
    in_sql(
        scene.corpus,
        update(t := tables.sides).where(t.c.id == scene.damson).values(state="verified", review="verified"),
    )
    assert "the log does not say so" in only_fault(scene)


def test_a_later_honest_change_does_not_bless_an_edit_in_sql_but_a_second_listen_does(scene):
    corpus = scene.corpus
    in_sql(corpus, EDITS["label"](scene))
    with corpus.write() as tx:
        speakers.label_speakers(tx, {side_of(corpus, scene.cedar).speaker: {"sex": "female"}})
    with pytest.raises(Damaged, match=scene.cedar):
        verify(corpus, scene.damson)
    assert scene.cedar in only_fault(scene)
    save_edits(corpus, "verify", [Edit(scene.cedar, step="return", note="changed from outside")])
    save_edits(corpus, "annotate", [Edit(scene.cedar, step="submit")], annotating=True)
    assert check(corpus).faults == []


def test_audio_that_was_stored_without_its_zeros_is_found(scene, monkeypatch):
    monkeypatch.setattr(render, "zeroed", lambda blocks, ranges: blocks)
    verify(scene.corpus, scene.damson)
    assert ["has sound inside a span" in fault for fault in check(scene.corpus).faults] == [True, True]


def drop_entries(corpus, where):
    in_sql(corpus, *(delete(table).where(where(table.c.seq)) for table in (tables.log_sides, tables.log)))


@pytest.mark.parametrize("which", [2, -1])
def test_a_deleted_log_row_is_found(scene, which):
    with scene.corpus.write() as tx:
        tx.log("listen", {}, [scene.ash])
    seq = all_rows(scene.corpus)["log"][which]["seq"]
    drop_entries(scene.corpus, lambda column: column == seq)
    assert only_fault(scene) == f"Log entry {seq} is missing."


def test_an_altered_entry_a_planted_member_and_a_deleted_side_are_found(scene):
    planted = {"id": "x", "name": "planted", "role": "manager", "key": "x"}
    in_sql(
        scene.corpus,
        update(tables.log).where(tables.log.c.seq == 5).values(time="2001-01-01T00:00:00Z"),
        insert(tables.members).values(planted),
        delete(tables.sides).where(tables.sides.c.id == scene.unknown),
    )
    entry, side, member = check(scene.corpus).faults
    assert "entry 5 was altered" in entry and scene.unknown in side and "planted" in member


@pytest.mark.parametrize("witness", ["--manifest", "--backup"])
def test_a_log_cut_short_is_found_with_a_manifest_or_a_backup(scene, witness, cli, tmp_path, passphrase):
    corpus, kept = scene.corpus, tmp_path / "kept"
    with corpus.read() as connection:
        head = log.read_head(connection)
    cli(*scene.at, *(["backup"] if witness == "--backup" else ["export", scene.request]), kept)
    cli(*scene.at, "check", witness, kept)
    in_sql(corpus, delete(tables.exports), update(tables.head).values(vars(head)))
    drop_entries(corpus, lambda column: column > head.seq)
    cli(*scene.at, "check")
    assert "cut short" in cli(*scene.at, "check", witness, kept, status=1).stdout
    for _ in range(3):
        cli(*scene.at, "sides", "--reveal")
    assert "cut short and continued" in cli(*scene.at, "check", witness, kept, status=1).stdout


def test_a_side_that_outlived_the_seal_is_missed_when_it_is_deleted(scene, cli):
    cli(*scene.at, "seal", "--yes")
    in_sql(scene.corpus, delete(tables.sides).where(tables.sides.c.id == scene.cedar))
    assert f"Side {scene.cedar} is gone" in only_fault(scene)


def test_listening_to_a_side_that_has_just_been_erased_is_refused_and_leaves_no_fault(scene, cli):
    cli(*scene.at, "erase", "--speaker", scene.speaker, "--reason", "an order", "--yes")
    with pytest.raises(Stale, match=scene.ash), scene.corpus.write() as tx:
        tx.log("listen", {}, [scene.ash, scene.birch])
    assert check(scene.corpus).faults == []
