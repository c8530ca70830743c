"""Sides that may be a restricted speaker's wait for a person's word."""

import json

import pytest
from sqlalchemy import insert, update

from corpus.annotation.session import Session
from corpus.custody.check import check
from corpus.custody.restrict import mark_other_person, restrict
from corpus.dataset.reader import Export
from corpus.errors import Stale
from corpus.export.write import export
from corpus.records.changes import Edit, save_edits
from corpus.records.listings import read_log
from corpus.records.recording_rows import load_side
from corpus.records.side_search import SideSearch
from corpus.store import tables
from tests.builders import add_call, all_rows, annotate, conversation, in_sql, side_of, verify


def add_alias_call(scene, numbers=("1", "6"), name="alias.wav"):
    """Someone on Ash's number, entered as Alder, calls Fir. Both sides are verified."""
    alder, fir = add_call(scene.corpus, None, "Yew", numbers, name=name)
    annotate(scene.corpus, alder, "Alder")
    annotate(scene.corpus, fir, "Fir")
    verify(scene.corpus, alder, fir)
    return alder, fir


def restrict_ash(scene, cli, *options, **expected):
    return cli(*scene.at, "restrict", "--speaker", scene.speaker, *options, **expected)


def held(scene, cli):
    rows = json.loads(cli(*scene.at, "restrict", "--held", "--format", "json").stdout)
    return {row["side"]: row["shares"] for row in rows}


def exported(scene, out):
    export(scene.corpus, scene.request, out)
    return set(Export(out).sides("test")["side"].to_pylist())


def test_a_side_on_the_number_and_the_side_with_its_echo_stay_out_of_exports(scene, cli, tmp_path):
    restrict_ash(scene, cli)
    alder, fir = add_alias_call(scene)
    assert exported(scene, tmp_path / "out") == {scene.birch, scene.cedar}
    assert held(scene, cli) == {alder: "number", fir: "echo"}
    assert "may be a restricted speaker's | 2 | 2 | 2 | 2 |" in (tmp_path / "out/README.md").read_text()
    assert json.loads(cli(*scene.at, "status", "--format", "json").stdout)["held_sides"] == 2
    restrict_ash(scene, cli, "--lift")
    assert {alder, fir} <= exported(scene, tmp_path / "lifted")
    assert "may be a restricted" not in (tmp_path / "lifted/README.md").read_text()


def test_restricting_lists_the_held_sides_and_a_managers_word_frees_them(scene, cli, tmp_path):
    alder, fir = add_alias_call(scene)
    told = restrict_ash(scene, cli).stdout
    assert alder in told and fir in told
    assert alder in restrict_ash(scene, cli, "--other-person", fir, "--reason", "heard", status=1).stderr
    assert "--reason" in restrict_ash(scene, cli, "--other-person", alder, status=1).stderr
    restrict_ash(scene, cli, "--other-person", alder, "--reason", "a woman's voice")
    assert exported(scene, tmp_path / "out") == {scene.birch, scene.cedar, alder, fir}
    assert "a woman's voice" in cli(*scene.at, "log", "--side", alder).stdout
    restrict_ash(scene, cli, "--lift")
    restrict_ash(scene, cli)
    assert (held(scene, cli), check(scene.corpus).faults) == ({}, [])


def test_giving_a_held_side_to_the_restricted_speaker_frees_the_other_party(scene, cli, tmp_path):
    alder, fir = add_alias_call(scene)
    restrict_ash(scene, cli)
    save_edits(scene.corpus, "annotate", [Edit(alder, speaker=scene.speaker)])
    assert exported(scene, tmp_path / "out") == {scene.birch, scene.cedar, fir}


def test_a_sheet_that_comes_later_holds_by_handset_and_by_sim(scene, cli, tmp_path):
    own, _ = add_call(scene.corpus, name="own.wav")
    save_edits(scene.corpus, "annotate", [Edit(own, speaker=scene.speaker)])
    restrict_ash(scene, cli)
    _, called = add_call(scene.corpus, name="handset.wav")
    undirected = add_call(scene.corpus, name="sim.wav")
    (tmp_path / "calls.csv").write_text(
        "file,direction,imei,imsi\n"
        "own.wav,out,490154203237518,234150999999999\n"
        "handset.wav,in,490154203237518,\n"
        "sim.wav,,,234150999999999\n"
    )
    assert held(scene, cli) == {}
    cli(*scene.at, "import", "calls", tmp_path / "calls.csv")
    assert held(scene, cli) == {called: "handset", undirected[0]: "SIM", undirected[1]: "SIM"}


def test_a_word_about_one_restricted_speaker_is_none_about_another(scene, cli):
    alder, _ = add_alias_call(scene)
    (mixed,) = add_call(scene.corpus, conversation()[:, :1], "Elm", ("9", "1"))
    other = side_of(scene.corpus, alder).speaker
    for speaker in (scene.speaker, other):
        restrict(scene.corpus, speaker)
    mark_other_person(scene.corpus, other, [mixed], "heard")
    assert held(scene, cli) == {mixed: "number"}
    mark_other_person(scene.corpus, scene.speaker, [mixed], "heard")
    cli(*scene.at, "speakers", "merge", scene.speaker, other)
    assert (held(scene, cli), check(scene.corpus).faults) == ({}, [])


def test_the_queue_passes_over_a_held_side_which_can_still_be_opened(scene, cli):
    annotate(scene.corpus, scene.unknown, "Elder")
    (mixed,) = add_call(scene.corpus, conversation()[:, :1], "Elm", ("1", "9"))
    restrict_ash(scene, cli)
    with Session(scene.corpus, "annotate") as desk:
        assert desk.next() is None
        assert "may be a restricted speaker's: 1 side" in " ".join(desk.why_empty())
        assert desk.open(mixed).id == mixed
    assert [line.side for line in SideSearch(scene.corpus).find("held")[0]] == [mixed]


def test_an_export_is_not_written_if_a_side_becomes_held_while_it_runs(scene, tmp_path):
    add_alias_call(scene)
    request = {
        "seed": 1,
        "speakers": {"calibration": 0, "test": "rest"},
        "sides": {"case": load_side(scene.corpus, add_alias_call(scene, name="again.wav")[0]).case},
        "trials": {"pairing": "none"},
    }

    def restrict_meanwhile(*_):
        restrict(scene.corpus, scene.speaker)

    with pytest.raises(Stale, match="restricted speaker"):
        export(scene.corpus, request, tmp_path / "out", audio=True, progress=restrict_meanwhile)
    assert not (tmp_path / "out").exists()


def test_a_word_that_no_manager_signed_is_a_fault_and_frees_nothing(scene, cli, tmp_path):
    alder, _ = add_alias_call(scene)
    again, _ = add_alias_call(scene, name="again.wav")
    restrict_ash(scene, cli)
    mark_other_person(scene.corpus, scene.speaker, [again], "heard")
    (signed,) = all_rows(scene.corpus)["other_persons"]
    for entry in (signed["entry"], 1):
        in_sql(scene.corpus, insert(tables.other_persons).values(signed | {"side": alder, "entry": entry}))
        (fault,) = check(scene.corpus).faults
        assert alder in fault
        assert alder in cli(*scene.at, "export", scene.request, tmp_path / "out", status=1).stderr
        in_sql(scene.corpus, tables.other_persons.delete().where(tables.other_persons.c.side == alder))
    in_sql(scene.corpus, update(tables.other_persons).values(speaker=side_of(scene.corpus, alder).speaker))
    assert again in check(scene.corpus).faults[0]


def test_a_sealed_corpus_holds_and_frees_sides_too(scene, cli, tmp_path):
    alder, fir = add_alias_call(scene)
    cli(*scene.at, "seal", "--yes")
    restrict_ash(scene, cli)
    assert exported(scene, tmp_path / "out") == {scene.birch, scene.cedar}
    restrict_ash(scene, cli, "--other-person", alder, "--reason", "heard")
    assert {alder, fir} <= exported(scene, tmp_path / "freed")


def test_sealing_is_refused_where_it_would_end_a_hold(scene, cli):
    lookalike, _ = add_alias_call(scene, numbers=("5", "6"))
    restrict(scene.corpus, side_of(scene.corpus, scene.damson).speaker)
    assert lookalike in cli(*scene.at, "seal", "--yes", status=1).stderr
    assert lookalike in held(scene, cli) and load_side(scene.corpus, scene.damson).originals


def test_an_erasure_names_the_sides_that_it_frees_and_forgets_the_reasons(scene, cli):
    alder, fir = add_alias_call(scene)
    again, _ = add_alias_call(scene, name="again.wav")
    restrict_ash(scene, cli)
    mark_other_person(scene.corpus, scene.speaker, [again], "not Ash")
    told = cli(*scene.at, "erase", "--speaker", scene.speaker, "--reason", "an order", "--yes").stdout
    assert f"no longer held, and can be exported: {', '.join(sorted([alder, fir]))}\n" in told
    assert {row[-1] for row in read_log(scene.corpus).rows} == {None, "an order"}
