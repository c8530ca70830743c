import pytest
from sqlalchemy import update

from corpus.annotation.attribution import list_candidates, split_speaker
from corpus.annotation.session import Session
from corpus.annotation.supervision import measure_progress
from corpus.audio.spans import Span
from corpus.custody.check import check
from corpus.custody.seal import plan_seal, seal
from corpus.errors import BadInput, NotAllowed
from corpus.records.changes import save_edits
from corpus.records.rules import Edit, Unheard
from corpus.records.side_search import SideSearch
from corpus.records.speakers import create_speaker
from corpus.store import log, tables
from tests.annotating import call, change_settings
from tests.builders import annotate, released_samples, side_of, verify


@pytest.fixture
def session(lab):
    with Session(change_settings(lab), "annotate") as session:
        yield session


def entries(corpus, action):
    with corpus.read() as connection:
        return list(log.read_entries(connection, tables.log.c.action == action))


def test_a_known_number_proposes_its_speaker_and_labels_but_stores_them_only_on_submitting(lab, session):
    annotate(lab, call(lab, day=0)[0], "Ann", language="nld", proficiency="native")
    ann = annotate(lab, call(lab, day=1)[0], "Ann", language="tur", proficiency="poor", noise="strong")
    side = session.open(call(lab, day=2)[0])
    assert (side.speaker.name, side.speaker.evidence) == ("Ann", ["same number in 2 sides"])
    assert [side.labels[name] for name in ("language", "proficiency", "noise")] == ["tur", "poor", "no"]
    assert (side_of(lab, side.id).speaker, side_of(lab, side.id).labels) == (None, {})
    side.finish(regardless=True)
    stored = side_of(lab, side.id)
    assert (stored.state, stored.speaker, stored.labels["language"]) == ("annotated", ann, "tur")


def test_a_shared_number_or_one_from_another_case_proposes_nobody(lab, session):
    for day, name in enumerate(["Ann", "Bob", "Bob"]):
        annotate(lab, call(lab, "1", day)[0], name)
    side = session.open(call(lab, "1", 5)[0])
    assert (side.speaker, [one.name for one in side.likely]) == (None, ["Bob", "Ann"])
    annotate(lab, call(lab, "2", case="Birch")[0], "Cy")
    side = session.open(call(lab, "2", 5)[0])
    assert (side.speaker, side.likely[0].evidence) == (None, ["in case Birch", "same number in 1 side"])


def test_another_voice_on_a_discarded_side_of_the_number_also_calls_for_a_choice(lab, session):
    annotate(lab, call(lab, day=0)[0], "Ann")
    annotate(lab, lent := call(lab, day=1)[0], "Bob")
    session.open(lent).discard("Too much that identifies")
    assert session.open(call(lab, day=2)[0]).speaker is None


def test_the_cases_speakers_are_ranked_by_number_then_handset_and_the_other_party_is_last(lab, session):
    known = {name: call(lab, number)[0] for name, number in (("Abe", "7"), ("Handset", "8"), ("Number", "1"))}
    for name, side in known.items():
        annotate(lab, side, name)
    annotate(lab, call(lab, "9", case="Birch")[0], "Elsewhere")
    mine, theirs = call(lab, "1", 1)
    annotate(lab, theirs, "Aaron")
    with lab.write() as tx:
        tx.execute(
            update(tables.sides).where(tables.sides.c.id.in_([mine, known["Handset"]])).values(imei="h")
        )
    side = session.open(mine)
    with lab.read() as connection:
        found = list_candidates(lab, connection, side.recording, side.stored)
    assert [(one.name, one.evidence) for one in found] == [
        ("Number", ["same number in 1 side"]),
        ("Handset", ["same handset in 1 side"]),
        ("Abe", []),
        ("Aaron", ["the other party in this call"]),
    ]


def test_every_kind_of_edit_is_stored_at_once_undone_and_redone(lab, session):
    side = session.open(call(lab)[0])

    def stored():
        now = side_of(lab, side.id)
        return now.spans, now.speaker, now.labels, now.text(lab.keys, "remarks")

    states = [stored()]
    for edit, value in (
        (side.set_spans, [Span(5, 9, "anonymise")]),
        (side.attribute, create_speaker(lab, None, "Ann", {"sex": "female"})),
        (side.label, {"noise": "weak"}),
        (side.remark, "coughs"),
    ):
        edit(value)
        assert stored() != states[-1]
        states.append(stored())
    for state, what in zip(states[-2::-1], ["remarks", "labels", "speaker", "spans"], strict=True):
        assert (side.undo(), stored()) == (what, state)
    with pytest.raises(BadInput, match="nothing to undo"):
        side.undo()
    for state in states[1:]:
        side.redo()
        assert stored() == state


def test_going_on_unheard_takes_a_confirmation_and_the_share_is_logged(lab, session):
    annotate(lab, call(lab)[0])
    side = session.open(call(lab, day=1)[0])
    side.hear([(0, 3 * 8000)])
    with pytest.raises(Unheard):
        side.finish()
    assert side_of(lab, side.id).state == "new"
    side.finish(regardless=True)
    assert side_of(lab, side.id).heard == pytest.approx(0.5, abs=0.07)
    assert entries(lab, "annotate")[-1].facts["heard"] == pytest.approx(0.5, abs=0.07)


def test_listening_is_logged_once_a_side_and_for_each_comparison(lab, session):
    side, other = session.open(call(lab)[0]), call(lab)[0]
    side.log_listening()
    side.log_listening()
    session.load_to_compare(other)
    first, second = entries(lab, "listen")
    assert side.id in first.marks
    assert list(second.marks) == [other]


def test_splitting_gives_some_sides_to_a_new_speaker_and_has_them_verified_again(lab):
    sides = [call(lab, day=day)[0] for day in range(3)]
    (ann,) = {annotate(lab, side, "Ann") for side in sides}
    verify(lab, *sides)
    with pytest.raises(BadInput, match="leave at least one"):
        split_speaker(lab, "verify", ann, sides, "Her sister", {"sex": "female"})
    new = split_speaker(lab, "verify", ann, sides[1:], "Her sister", {"sex": "female"})
    after = [(side_of(lab, side).speaker, side_of(lab, side).state) for side in sides]
    assert after == [(ann, "verified"), (new, "annotated"), (new, "annotated")]


def test_progress_counts_what_the_second_pass_changed_but_not_what_it_undid(lab):
    sides = [call(lab, day=day)[0] for day in range(4)]
    for side, language in zip(sides, ["tur", "tur", "nld", "nld"], strict=True):
        annotate(lab, side, "Ann", language=language, proficiency="good")
    with Session(lab, "verify") as session:
        session.open(sides[0]).attribute(create_speaker(lab, None, "Bob", {"sex": "male"}))
        session.side.hand_over()
        session.open(sides[1]).set_spans([Span(1, 5, "anonymise")])
        session.side.approve()
        session.open(sides[2]).set_spans([Span(1, 5, "anonymise")])
        session.side.undo()
        session.side.discard("unsure")
    found = measure_progress(lab)
    assert found.states == {"new": 4, "annotated": 2, "verified": 1, "discarded": 1}
    assert found.speakers == {1: 1, 2: 1}
    assert found.languages == {("tur", "good"): 2, ("nld", "good"): 1}
    assert (found.verifications, list(found.findings.values())) == (3, [1, 1, 0, 1])


def test_the_list_is_filtered_by_names_states_and_conditions(lab):
    ann, bob = call(lab, case="Alder"), call(lab, day=1, case="Birch 100%")
    annotate(lab, ann[0], "Ann", language="tur")
    annotate(lab, bob[0], "Bob")
    save_edits(lab, "verify", [Edit(ann[0], step="return", note="listen again")])
    catalogue = SideSearch(lab)
    for text, expected in {
        "": ann + bob,
        "aNN": ann[:1],
        "birch new": bob[1:],
        "%": bob,
        "returned": ann[:1],
        "language=tur": ann[:1],
        bob[1]: bob[1:],
        "nobody": [],
    }.items():
        lines, total = catalogue.find(text)
        assert ([line.side for line in lines], total) == (expected, len(expected)), text


def test_in_a_sealed_corpus_a_span_found_later_is_zeroed_and_nothing_else_changes(lab):
    sides = call(lab)
    for side in sides:
        annotate(lab, side, side)
    verify(lab, *sides)
    seal(lab, plan_seal(lab))
    with Session(lab, "verify") as session:
        assert session.next() is None
        assert "sealed" in session.explain_empty()[0]
        side = session.open(SideSearch(lab).find("channel=a")[0][0].side)
        assert side.track.samples[4000:8000].any()
        side.log_listening()
        side.set_spans([Span(4000, 8000, "anonymise")])
        for refused in (lambda: side.set_spans([]), lambda: side.label({"noise": "weak"}), side.pass_on):
            with pytest.raises(NotAllowed, match="sealed"):
                refused()
    assert not any(released_samples(lab, side)[4000:8000].any() for side in sides)
    assert not check(lab).faults
