import numpy as np
import pytest

from corpus.audio.spans import Span
from corpus.custody.check import check
from corpus.errors import BadInput, NotAllowed, Problems, Stale
from corpus.fields.declarations import Field, Fields
from corpus.records import changes, speakers
from corpus.records.approval import approve, plan_approval
from corpus.records.changes import save_edits
from corpus.records.merging import merge_speakers
from corpus.records.rules import Edit
from corpus.store import log
from corpus.store.migrate import apply_fields
from tests.builders import (
    add_call,
    annotate,
    conversation,
    join,
    new_corpus,
    released_samples,
    side_of,
    verify,
)

SOURCE = conversation()
NAME, OTHER_NAME = Span(4000, 6000, "anonymise"), Span(20_000, 22_000, "anonymise")
A_SPEAKS, B_SPEAKS = slice(6400, 11_000), slice(18_000, 27_000)


@pytest.fixture
def call(lab):
    """Both sides verified, with a name on each."""
    a, b = add_call(lab, SOURCE)
    annotate(lab, a, "Ash", [NAME])
    annotate(lab, b, "Birch", [OTHER_NAME])
    verify(lab, a, b)
    yield a, b
    assert check(lab).faults == []


def edit(corpus, side, **changed):
    save_edits(corpus, "annotate", [Edit(side, **changed)])


def states(corpus, sides):
    return [side_of(corpus, side).state for side in sides]


def assert_anonymised(samples, channel, own, others):
    """Names are zero, and so are 2.3 s after the other party's. 2.5 s after those, the source is back."""
    expected = SOURCE[:, channel].copy()
    for span in own:
        expected[span.start : span.end] = 0
    for span in others:
        expected[span.start : span.end + 18_400] = 0
        possible_echo = slice(span.start - 240, span.end + 20_000)
        expected[possible_echo][samples[possible_echo] == 0] = 0
    assert np.array_equal(samples, expected)


def entries(corpus):
    with corpus.read() as connection:
        return log.read_head(connection).seq


def test_a_name_and_its_echo_are_zero_and_all_else_is_the_source(lab, call):
    assert_anonymised(released_samples(lab, call[0]), 0, [NAME], [OTHER_NAME])
    assert_anonymised(released_samples(lab, call[1]), 1, [OTHER_NAME], [NAME])
    assert np.array_equal(released_samples(lab, call[0])[42_000:], SOURCE[42_000:, 0])


@pytest.mark.parametrize("step", ["return", "discard"])
def test_the_echo_of_a_party_who_is_not_verified_is_zeroed(lab, call, step):
    a, b = call
    edit(lab, b, step=step, note="in doubt")
    samples = released_samples(lab, a)
    assert SOURCE[B_SPEAKS, 0].any() and not samples[B_SPEAKS].any()
    assert np.array_equal(samples[A_SPEAKS], SOURCE[A_SPEAKS, 0])
    assert side_of(lab, a).state == "verified"
    assert side_of(lab, b).release is None


def test_a_wider_span_keeps_both_sides_verified_and_replaces_their_audio(lab, call):
    old = [lab.vault.path(side_of(lab, side).release.object) for side in call]
    edit(lab, call[1], spans=[OTHER_NAME, wider := Span(21_000, 25_000, "anonymise")])
    assert states(lab, call) == ["verified", "verified"]
    assert_anonymised(released_samples(lab, call[0]), 0, [NAME], [OTHER_NAME, wider])
    assert side_of(lab, call[0]).measures["zeroed_seconds"] == 7000 / 8000
    assert not any(path.exists() for path in old)


@pytest.mark.parametrize("spans", [[], [Span(20_001, 22_000, "anonymise")]])
def test_a_shrunk_span_takes_verification_from_every_channel(lab, call, spans):
    edit(lab, call[1], spans=spans)
    assert states(lab, call) == ["annotated", "annotated"]
    assert len(list(lab.vault.ids())) == 2  # the original and its frames


@pytest.mark.parametrize(
    "changed", [{"labels": {"noise": "weak"}}, {"spans": [NAME, Span(0, 80, "exclude")]}, {}]
)
def test_other_labels_exclude_spans_or_speaker_take_verification_from_that_side(lab, call, changed):
    edit(lab, call[0], **(changed or {"speaker": speakers.create_speaker(lab, None, "Elm", {"sex": "male"})}))
    assert states(lab, call) == ["annotated", "verified"]


def test_remarks_renaming_speaker_labels_and_gaining_sides_by_a_merge_keep_verification(lab, call):
    ash, elm = side_of(lab, call[0]).speaker, annotate(lab, add_call(lab)[0], "Elm")
    edit(lab, call[0], remarks="a cough")
    speakers.rename_speaker(lab, ash, None, "Rowan")
    with lab.write() as tx:
        speakers.label_speakers(tx, {ash: {"sex": "female"}})
    with pytest.raises(Problems, match="sex: female and male"):
        merge_speakers(lab, ash, elm)
    with lab.write() as tx:
        speakers.label_speakers(tx, {elm: {"sex": "female"}})
    assert merge_speakers(lab, ash, elm).moved == 1
    assert states(lab, call) == ["verified", "verified"]
    with lab.read() as connection:
        names = {
            name.text: name.alias for name in speakers.load_speaker_names(lab, connection, speakers=[ash])
        }
    assert names == {"Rowan": False, "Ash": True, "Elm": True}


def test_an_edit_that_changes_nothing_is_not_logged(lab, call):
    before = entries(lab)
    edit(lab, call[0], spans=[NAME, NAME], labels={"language": "eng"}, remarks="", step="submit")
    assert entries(lab) == before


def test_one_name_in_two_cases_is_two_people(lab):
    sides = [add_call(lab, case=case)[0] for case in ("Elm", "Oak", " ELM")]
    elm, oak, again = (annotate(lab, side, "John") for side in sides)
    assert elm == again != oak


def test_nobody_verifies_or_approves_their_own_work(lab):
    a, b = add_call(lab)
    annotate(lab, a, annotating=True)
    annotate(lab, b, "Birch")
    with join(lab, "annotator") as other:
        save_edits(
            other, "annotate", [Edit(a, step="submit")], annotating=True
        )  # a second hand does not free the first
    with pytest.raises(NotAllowed, match="someone else"):
        verify(lab, a)
    planned = plan_approval(lab)
    assert (planned.sides, planned.own_work, planned.without_spans) == (1, 1, 1)
    approve(lab, planned, "checked elsewhere")
    with join(lab, "annotator", "third") as third:
        verify(third, a)
    assert [side_of(lab, side).review for side in (a, b)] == ["verified", "approved"]


def test_in_a_solo_corpus_own_work_is_marked_as_such(tmp_path):
    with new_corpus(tmp_path / "lab", solo=True) as corpus:
        side, _ = add_call(corpus)
        annotate(corpus, side, annotating=True)
        verify(corpus, side)
        assert side_of(corpus, side).review == "solo"


def test_a_stale_edit_overwrites_nothing_but_the_other_channel_is_free(lab):
    a, b = add_call(lab)
    edit(lab, a, revision=0, spans=[NAME])
    edit(lab, b, revision=0, spans=[OTHER_NAME])
    with pytest.raises(Stale):
        edit(lab, a, revision=0, spans=[])
    assert side_of(lab, a).spans == (NAME,)


def test_a_verifier_cannot_accept_after_the_other_channel_lost_a_span(lab):
    a, b = add_call(lab)
    annotate(lab, a)
    edit(lab, b, spans=[OTHER_NAME])
    heard = side_of(lab, a).revision
    edit(lab, b, spans=[])
    with pytest.raises(Stale):
        edit(lab, a, revision=heard, step="accept", heard=1)


def test_a_span_marked_while_a_side_is_being_rendered_is_zeroed_in_it(lab, monkeypatch):
    a, b = add_call(lab, SOURCE)
    annotate(lab, a)
    rendered = changes.render_recording

    def interrupted(*arguments):
        monkeypatch.setattr(changes, "render_recording", rendered)
        result = rendered(*arguments)
        edit(lab, b, spans=[Span(7000, 8000, "anonymise")])
        return result

    monkeypatch.setattr(changes, "render_recording", interrupted)
    verify(lab, a)
    assert not released_samples(lab, a)[7000:8000].any()
    assert len(list(lab.vault.ids())) == 3


def test_a_refused_verification_leaves_no_audio_for_analysts(lab):
    side, _ = add_call(lab)
    annotate(lab, side)

    def claim_lost(tx):
        raise Stale("taken")

    with pytest.raises(Stale):
        save_edits(lab, "verify", [Edit(side, step="accept", heard=1)], in_transaction=claim_lost)
    assert len(list(lab.vault.ids())) == 2


def test_a_bad_edit_among_good_ones_changes_nothing(lab):
    a, b = add_call(lab)
    for bad, error in (
        (Edit(b, step="submit"), "needs a speaker"),
        (Edit(b, spans=[Span(0, 64_001, "exclude")]), "64000"),
    ):
        with pytest.raises(BadInput, match=error):
            save_edits(lab, "import", [Edit(a, spans=[NAME]), bad])
    assert side_of(lab, a).spans == ()


def test_a_label_whose_field_or_value_has_just_been_removed_is_refused(lab, call):
    usual, speaker = list(lab.fields), side_of(lab, call[0]).speaker
    apply_fields(lab, Fields([*usual, Field("line", "side", "choice", ("mobile",))]))
    for labels in ({"line": "landline"}, {"handset": "old"}):
        with pytest.raises(Stale, match="fields"):
            save_edits(lab, "annotate", [Edit(call[0], labels=labels)])
    with pytest.raises(Stale, match="fields"), lab.write() as tx:
        speakers.label_speakers(tx, {speaker: {"born": 1970}})
    assert check(lab).faults == []
