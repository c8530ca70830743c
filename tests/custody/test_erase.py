import json

import numpy as np
import soundfile
from sqlalchemy import text

from corpus.custody.check import check
from corpus.dataset.reader import Export
from corpus.records.changes import save_edits
from corpus.records.deliveries import list_deliveries, withdraw
from corpus.records.listings import read_log
from corpus.records.recording_rows import load_side
from corpus.records.rules import Edit
from corpus.records.stored_audio import read_source_blocks
from corpus.store import scrub
from tests.builders import (
    add_call,
    all_rows,
    annotate,
    in_sql,
    new_corpus,
    released_samples,
    side_of,
)
from tests.custody.three_calls import (
    ASH_NAME,
    ASH_SPEAKS,
    BIRCH_NAME,
    BIRCH_SPEAKS,
    LATER_ECHO,
    SOURCES,
    erase_ash,
    fill,
    keep_a_copy,
    on_disk,
)


def test_nothing_of_an_erased_speaker_is_left_on_the_disk(filled, cli):
    corpus, rows = filled.corpus, all_rows(filled.corpus)
    keep_a_copy(corpus)
    calls = [load_side(corpus, side) for side in (filled.ash, filled.ash_again)]
    theirs = [
        corpus.keys.pseudonym("number", "1").encode(),
        side_of(corpus, filled.ash).remarks,
        side_of(corpus, filled.ash).release.salt.encode(),
        *(row["name"] for row in rows["speaker_names"] if row["speaker"] == filled.speaker),
        *(row["name"] for row in rows["originals"] if row["recording"] in [call.id for call in calls]),
        *(id.encode() for call in calls for id in (call.originals[0].object, call.frames_object)),
        *(side.release.object.encode() for call in calls for side in call.sides if side.release),
    ]
    before = on_disk(corpus)
    assert all(trace in before for trace in theirs)
    erase_ash(filled, cli)
    after, rows = on_disk(corpus), all_rows(corpus)
    assert [trace for trace in theirs if trace in after] == []
    assert "zul" not in {row["language"] for row in rows["side_labels"]}
    assert {row["sha256"] for row in rows["originals"] if not row["object"]} == {
        c.originals[0].sha256 for c in calls
    }
    assert check(corpus).faults == []
    assert "a court's order" in cli(*filled.at, "log", "--side", filled.ash).stdout


def test_the_other_party_stays_usable_without_the_echo(filled, cli):
    erase_ash(filled, cli)
    corpus = filled.corpus
    source = np.concatenate(list(read_source_blocks(corpus.vault, load_side(corpus, filled.birch))))
    assert not source[:, 0].any()
    for samples in (source[:, 1], released_samples(corpus, filled.birch)):
        assert SOURCES[0][ASH_SPEAKS, 1].any() and not samples[ASH_SPEAKS].any()
        assert np.array_equal(samples[BIRCH_SPEAKS], SOURCES[0][BIRCH_SPEAKS, 1])
    birch = side_of(corpus, filled.birch)
    assert (birch.state, birch.spans, birch.text(corpus.keys, "remarks")) == (
        "verified",
        (ASH_NAME, BIRCH_NAME),
        "about Birch",
    )
    edit = Edit(filled.unknown, speaker=birch.speaker, labels={"language": "eng"}, step="submit")
    save_edits(corpus, "annotate", [edit])
    save_edits(corpus, "verify", [Edit(filled.unknown, step="accept", heard=1)])
    assert not released_samples(corpus, filled.unknown)[ASH_SPEAKS].any()
    assert check(corpus).faults == []


def test_an_erasure_names_its_copies_and_its_file_stays_out(filled, cli, tmp_path, passphrase):
    cli(*filled.at, "export", filled.request, tmp_path / "out")
    backup = cli(*filled.at, "backup", tmp_path / "lab.backup").stdout.split()[1]
    told = erase_ash(filled, cli).stdout
    logged = cli(*filled.at, "log", "--action", "erase").stdout
    for id in (Export(tmp_path / "out").manifest.export, backup):
        assert id in told and id in logged
    soundfile.write(tmp_path / "again.wav", SOURCES[0], 8000, "PCM_16")
    before = len(all_rows(filled.corpus)["sides"])
    assert "erased" in cli(*filled.at, "ingest", tmp_path / "again.wav", status=None).output
    assert len(all_rows(filled.corpus)["sides"]) == before


def test_erase_fails_while_a_reader_keeps_the_old_pages(filled, cli, monkeypatch):
    monkeypatch.setattr(scrub, "PATIENCE_MS", 50)
    with filled.corpus.read():
        assert "Not finished" in erase_ash(filled, cli, status=1).stderr
    assert "Repeat that command" in cli(*filled.at, "status").stderr
    erase_ash(filled, cli)
    assert filled.corpus.keys.pseudonym("number", "1").encode() not in on_disk(filled.corpus)
    assert "Repeat that command" not in cli(*filled.at, "status").stderr
    by_name = ("erase", "--case", "Oak", "--reason", "retention ended", "--yes")
    with filled.corpus.read():
        cli(*filled.at, *by_name, status=1)
    cli(*filled.at, *by_name)
    assert "known only by its number" in cli(*filled.at, *by_name, status=1).stderr


def test_erase_fails_for_a_database_user_who_cannot_rewrite_the_tables(tmp_path, server, cli):
    with new_corpus(tmp_path / "lab", database=server.new_database()) as corpus:
        filled = fill(corpus)
        in_sql(corpus, text("CREATE ROLE guest LOGIN"))
    as_owner = (settings := tmp_path / "lab/corpus.toml").read_text()
    settings.write_text(as_owner.replace("corpus@", "guest@"))
    assert "permission denied" in cli(*filled.at, "status", status=1).stderr
    in_sql(corpus, text("GRANT ALL ON ALL TABLES IN SCHEMA public TO guest"))
    corpus.close()
    assert "only the tables' owner" in erase_ash(filled, cli, status=1).stderr
    settings.write_text(as_owner)
    erase_ash(filled, cli)


def test_a_case_or_a_recording_goes_whole(filled, cli):
    options = ("--reason", "retention ended", "--yes")
    assert (
        "Nothing was changed"
        in cli(*filled.at, "erase", "--case", "oak", *options[:2], input="no\n", status=1).stderr
    )
    cli(*filled.at, "erase", "--case", "oak", *options)
    cli(*filled.at, "erase", "--recording", load_side(filled.corpus, filled.birch).id, *options)
    rows = all_rows(filled.corpus)
    assert {row["id"] for row in rows["sides"]} == {filled.ash_again, filled.unknown}
    assert ([row["id"] for row in rows["speakers"]], len(rows["cases"])) == ([filled.speaker], 1)
    assert (len(list(filled.corpus.vault.ids())), check(filled.corpus).faults) == (3, [])
    assert "no speaker" in cli(*filled.at, "erase", "--speaker", "123", *options, status=1).stderr


def test_a_restricted_speaker_neither_leaves_nor_echoes(filled, cli, tmp_path):
    cli(*filled.at, "restrict", "--speaker", filled.speaker, "--reason", "an objection")
    cli(*filled.at, "export", filled.request, tmp_path / "out")
    assert set(Export(tmp_path / "out").sides("test")["side"].to_pylist()) == {filled.birch, filled.cedar}
    assert not released_samples(filled.corpus, filled.birch)[np.r_[ASH_SPEAKS, LATER_ECHO]].any()
    cli(*filled.at, "restrict", "--speaker", filled.speaker, "--lift")
    assert np.array_equal(
        released_samples(filled.corpus, filled.birch)[LATER_ECHO], SOURCES[0][LATER_ECHO, 1]
    )
    assert check(filled.corpus).faults == []


def test_lookup_finds_a_number_in_any_spelling_and_logs_no_trace_of_it(lab, cli):
    found = [
        add_call(lab, numbers=("+447700900500", "+447700900845"))[0],
        add_call(lab, numbers=("9", "+447700900500"))[1],
    ]
    listed = json.loads(
        cli("-C", lab.folder, "lookup", "--number", "07700 900500", "--format", "json").stdout
    )
    assert {row["side"] for row in listed} == set(found)
    last = all_rows(lab)["log"][-1]
    assert (last["action"], last["details"], last["note"]) == ("lookup", '{"by":"number"}', None)
    assert check(lab).faults == []


def notes_in_the_log(corpus):
    return {row[-1] for row in read_log(corpus).rows} - {None}


def test_a_reason_goes_with_the_last_of_its_sides(filled, cli):
    save_edits(
        filled.corpus, "verify", [Edit(s, step="return") for s in (filled.ash, filled.ash_again)], note="Ash?"
    )
    options = ("--reason", "an order", "--yes")
    cli(*filled.at, "erase", "--recording", load_side(filled.corpus, filled.ash).id, *options)
    assert "Ash?" in notes_in_the_log(filled.corpus)
    cli(*filled.at, "erase", "--speaker", filled.speaker, *options)
    assert notes_in_the_log(filled.corpus) == {"an order"}


def test_why_a_speaker_was_restricted_goes_with_them(filled, cli):
    cli(*filled.at, "restrict", "--speaker", filled.speaker, "--reason", "Ash objects")
    cli(*filled.at, "restrict", "--speaker", filled.speaker, "--lift")
    annotate(filled.corpus, filled.ash_again, "Birch")
    erase_ash(filled, cli)
    assert notes_in_the_log(filled.corpus) == {"a court's order"}


def test_a_withdrawn_side_leaves_no_note_that_a_later_erasure_could_not_reach(filled):
    save_edits(filled.corpus, "verify", [Edit(filled.ash, step="return", note="says Ash at 0:02")])
    withdraw(filled.corpus, list_deliveries(filled.corpus))
    assert notes_in_the_log(filled.corpus) == set()


def test_an_erasure_names_one_channel_calls_with_the_speakers_number(filled, cli):
    (mixed,) = add_call(filled.corpus, SOURCES[0][:, :1], "Elm", ("9", "1"))
    assert f"and stay: {mixed}" in erase_ash(filled, cli).stderr


def test_a_speaker_who_has_lost_their_sides_can_be_found_and_erased(filled, cli):
    for side in (filled.ash, filled.ash_again):
        annotate(filled.corpus, side, "Elm")
    listed = json.loads(cli(*filled.at, "speakers", "--reveal", "--format", "json").stdout)
    (ash,) = (row for row in listed if row["speaker_name"] == "Ash")
    assert (ash["speaker"], ash["sex"], ash["sides"]) == (filled.speaker, "male", 0)
    erase_ash(filled, cli)
    assert "Ash" not in cli(*filled.at, "speakers", "--reveal").stdout


def test_erasing_one_party_says_that_a_restricted_partys_original_goes(filled, cli):
    birch = side_of(filled.corpus, filled.birch).speaker
    for speaker in (filled.speaker, birch):
        cli(*filled.at, "restrict", "--speaker", speaker)
    assert f"restricted speakers: {birch}\n" in erase_ash(filled, cli).stderr
