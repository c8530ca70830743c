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
from corpus.records.changes import save_edits
from corpus.records.listings import read_log
from corpus.records.recording_rows import load_side
from corpus.records.rules import Edit
from corpus.records.side_search import SideSearch
from corpus.store import tables
from tests.builders import add_call, all_rows, annotate, conversation, in_sql, side_of, verify


def add_alias_call(filled, numbers=("1", "6"), name="alias.wav"):
    """Someone on Ash's number, entered as Alder, calls Fir. Both sides are verified."""
    alder, fir = add_call(filled.corpus, None, "Yew", numbers, name=name)
    annotate(filled.corpus, alder, "Alder")
    annotate(filled.corpus, fir, "Fir")
    verify(filled.corpus, alder, fir)
    return alder, fir


def restrict_ash(filled, cli, *options, **expected):
    return cli(*filled.at, "restrict", "--speaker", filled.speaker, *options, **expected)


def held(filled, cli):
    rows = json.loads(cli(*filled.at, "restrict", "--held", "--format", "json").stdout)
    return {row["side"]: row["shares"] for row in rows}


def exported(filled, out):
    export(filled.corpus, filled.request, out)
    return set(Export(out).sides("test")["side"].to_pylist())


def test_a_side_on_the_number_and_the_side_with_its_echo_stay_out_of_exports(filled, cli, tmp_path):
    restrict_ash(filled, cli)
    alder, fir = add_alias_call(filled)
    assert exported(filled, tmp_path / "out") == {filled.birch, filled.cedar}
    assert held(filled, cli) == {alder: "number", fir: "echo"}
    assert "may be a restricted speaker's | 2 | 2 | 2 | 2 |" in (tmp_path / "out/README.md").read_text()
    assert json.loads(cli(*filled.at, "status", "--format", "json").stdout)["held_sides"] == 2
    restrict_ash(filled, cli, "--lift")
    assert {alder, fir} <= exported(filled, tmp_path / "lifted")
    assert "may be a restricted" not in (tmp_path / "lifted/README.md").read_text()


def test_restricting_lists_the_held_sides_and_a_managers_word_frees_them(filled, cli, tmp_path):
    alder, fir = add_alias_call(filled)
    told = restrict_ash(filled, cli).stdout
    assert alder in told and fir in told
    assert alder in restrict_ash(filled, cli, "--other-person", fir, "--reason", "heard", status=1).stderr
    assert "--reason" in restrict_ash(filled, cli, "--other-person", alder, status=1).stderr
    restrict_ash(filled, cli, "--other-person", alder, "--reason", "a woman's voice")
    assert exported(filled, tmp_path / "out") == {filled.birch, filled.cedar, alder, fir}
    assert "a woman's voice" in cli(*filled.at, "log", "--side", alder).stdout
    restrict_ash(filled, cli, "--lift")
    restrict_ash(filled, cli)
    assert (held(filled, cli), check(filled.corpus).faults) == ({}, [])


def test_giving_a_held_side_to_the_restricted_speaker_frees_the_other_party(filled, cli, tmp_path):
    alder, fir = add_alias_call(filled)
    restrict_ash(filled, cli)
    save_edits(filled.corpus, "annotate", [Edit(alder, speaker=filled.speaker)])
    assert exported(filled, tmp_path / "out") == {filled.birch, filled.cedar, fir}


def test_a_sheet_that_comes_later_holds_by_handset_and_by_sim(filled, cli, tmp_path):
    own, _ = add_call(filled.corpus, name="own.wav")
    save_edits(filled.corpus, "annotate", [Edit(own, speaker=filled.speaker)])
    restrict_ash(filled, cli)
    _, called = add_call(filled.corpus, name="handset.wav")
    undirected = add_call(filled.corpus, name="sim.wav")
    (tmp_path / "calls.csv").write_text(
        "file,direction,imei,imsi\n"
        "own.wav,out,490154203237518,234150999999999\n"
        "handset.wav,in,490154203237518,\n"
        "sim.wav,,,234150999999999\n"
    )
    assert held(filled, cli) == {}
    cli(*filled.at, "import", "calls", tmp_path / "calls.csv")
    assert held(filled, cli) == {called: "handset", undirected[0]: "SIM", undirected[1]: "SIM"}


def test_a_word_about_one_restricted_speaker_is_none_about_another(filled, cli):
    alder, _ = add_alias_call(filled)
    (mixed,) = add_call(filled.corpus, conversation()[:, :1], "Elm", ("9", "1"))
    other = side_of(filled.corpus, alder).speaker
    for speaker in (filled.speaker, other):
        restrict(filled.corpus, speaker)
    mark_other_person(filled.corpus, other, [mixed], "heard")
    assert held(filled, cli) == {mixed: "number"}
    mark_other_person(filled.corpus, filled.speaker, [mixed], "heard")
    cli(*filled.at, "speakers", "merge", filled.speaker, other)
    assert (held(filled, cli), check(filled.corpus).faults) == ({}, [])


def test_the_queue_passes_over_a_held_side_which_can_still_be_opened(filled, cli):
    annotate(filled.corpus, filled.unknown, "Elder")
    (mixed,) = add_call(filled.corpus, conversation()[:, :1], "Elm", ("1", "9"))
    restrict_ash(filled, cli)
    with Session(filled.corpus, "annotate") as session:
        assert session.next() is None
        assert "may be a restricted speaker's: 1 side" in " ".join(session.explain_empty())
        assert session.open(mixed).id == mixed
    assert [line.side for line in SideSearch(filled.corpus).find("held")[0]] == [mixed]


def test_an_export_is_not_written_if_a_side_becomes_held_while_it_runs(filled, tmp_path):
    add_alias_call(filled)
    request = {
        "seed": 1,
        "speakers": {"calibration": 0, "test": "rest"},
        "sides": {"case": load_side(filled.corpus, add_alias_call(filled, name="again.wav")[0]).case},
        "trials": {"pairing": "none"},
    }

    def restrict_meanwhile(*_):
        restrict(filled.corpus, filled.speaker)

    with pytest.raises(Stale, match="restricted speaker"):
        export(filled.corpus, request, tmp_path / "out", audio=True, progress=restrict_meanwhile)
    assert not (tmp_path / "out").exists()


def test_a_word_that_no_manager_signed_is_a_fault_and_frees_nothing(filled, cli, tmp_path):
    alder, _ = add_alias_call(filled)
    again, _ = add_alias_call(filled, name="again.wav")
    restrict_ash(filled, cli)
    mark_other_person(filled.corpus, filled.speaker, [again], "heard")
    (signed,) = all_rows(filled.corpus)["other_persons"]
    for entry in (signed["entry"], 1):
        in_sql(filled.corpus, insert(tables.other_persons).values(signed | {"side": alder, "entry": entry}))
        (fault,) = check(filled.corpus).faults
        assert alder in fault
        assert alder in cli(*filled.at, "export", filled.request, tmp_path / "out", status=1).stderr
        in_sql(filled.corpus, tables.other_persons.delete().where(tables.other_persons.c.side == alder))
    in_sql(filled.corpus, update(tables.other_persons).values(speaker=side_of(filled.corpus, alder).speaker))
    assert again in check(filled.corpus).faults[0]


def test_a_sealed_corpus_holds_and_frees_sides_too(filled, cli, tmp_path):
    alder, fir = add_alias_call(filled)
    cli(*filled.at, "seal", "--yes")
    restrict_ash(filled, cli)
    assert exported(filled, tmp_path / "out") == {filled.birch, filled.cedar}
    restrict_ash(filled, cli, "--other-person", alder, "--reason", "heard")
    assert {alder, fir} <= exported(filled, tmp_path / "freed")


def test_sealing_is_refused_where_it_would_end_a_hold(filled, cli):
    lookalike, _ = add_alias_call(filled, numbers=("5", "6"))
    restrict(filled.corpus, side_of(filled.corpus, filled.damson).speaker)
    assert lookalike in cli(*filled.at, "seal", "--yes", status=1).stderr
    assert lookalike in held(filled, cli) and load_side(filled.corpus, filled.damson).originals


def test_an_erasure_names_the_sides_that_it_frees_and_forgets_the_reasons(filled, cli):
    alder, fir = add_alias_call(filled)
    again, _ = add_alias_call(filled, name="again.wav")
    restrict_ash(filled, cli)
    mark_other_person(filled.corpus, filled.speaker, [again], "not Ash")
    told = cli(*filled.at, "erase", "--speaker", filled.speaker, "--reason", "an order", "--yes").stdout
    assert f"no longer held, and can be exported: {', '.join(sorted([alder, fir]))}\n" in told
    assert {row[-1] for row in read_log(filled.corpus).rows} == {None, "an order"}
