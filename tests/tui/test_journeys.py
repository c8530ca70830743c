import pytest

from corpus.annotation.session import Session
from corpus.audio.spans import Span
from corpus.custody.check import check
from corpus.custody.restrict import restrict
from corpus.custody.seal import plan_seal, seal
from corpus.fields.conditions import parse_condition
from corpus.records.changes import Edit, save_edits
from tests.builders import annotate, join, released_samples, side_of, verify
from tests.desks import call
from tests.sound import NoOutput


def only_a(corpus):
    return [parse_condition("channel=a", corpus.fields)]


@pytest.mark.parametrize("size", [(80, 24), (160, 48)])
def test_a_new_speaker_is_annotated_and_the_next_side_of_the_number_takes_one_key(lab, sit, size):
    first, second = (call(lab, day=day)[0] for day in range(2))

    @sit(lab, size=size, conditions=only_a(lab))
    async def _(user):
        await user.press("space")
        await user.listen(1.7)
        await user.press("z")
        await user.listen()
        assert "All heard" in user.screen
        await user.press("enter", *"Ann", "enter", "f", "enter", *"Turkish", "enter")
        await user.press("l", "n", "right", "enter", "enter")
        assert "Ann (proposed)" in user.screen and "same number in 1 side" in user.screen
        assert (await user.listen()).any()
        await user.press("enter")
        assert "Nothing to annotate now" in user.screen and "2 done" in user.screen

    one, two = side_of(lab, first), side_of(lab, second)
    assert [(side.state, side.heard, side.labels["language"]) for side in (one, two)] == [
        ("annotated", 1, "tur")
    ] * 2
    assert (one.speaker, one.speaker_labels) == (two.speaker, {"sex": "female"})
    assert (one.labels["noise"], two.labels["noise"]) == ("weak", "no")
    assert [(span.start < 1600, 12000 < span.end < 15000) for span in one.spans] == [(True, True)]


def test_a_verifier_returns_a_side_and_later_adds_a_span_and_accepts_it(lab, sit):
    annotate(lab, side := call(lab)[0], "Ann", annotating=True)
    with join(lab, "annotator") as other:

        @sit(other, "verify")
        async def _(user):
            await user.press("space")
            await user.listen()
            await user.press("b", "enter")
            assert "Say what the annotator should change" in user.screen
            await user.press(*"too noisy", "enter")

        @sit(lab)
        async def _(user):
            assert "Returned  too noisy" in user.screen
            await user.press("space")
            await user.listen(1)
            await user.press("enter")
            assert "Returned, and not changed" in user.screen
            await user.press("enter", "l", "n", "right", "escape", "enter")
            assert "Not all heard" in user.screen
            await user.press("y")

        @sit(other, "verify")
        async def _(user):
            assert "manager heard 2" in user.screen and user.side.share_heard == 0
            assert "Was returned  too noisy" in user.screen
            await user.press("right", "right", "[", "right", "]", "z", "enter", "enter")
            assert user.side.id == side
            await user.listen()
            await user.press("enter")
            assert "Accepted: Ann" in user.screen

    (span,) = side_of(lab, side).spans
    assert side_of(lab, side).state == "verified"
    assert not released_samples(lab, side)[span.start : span.end].any()
    assert not check(lab).faults


def test_speakers_are_found_heard_renamed_split_and_merged_across_cases(lab, sit):
    sides = [call(lab, "7", day)[0] for day in range(3)]
    (original,) = {annotate(lab, side, "Gökhan") for side in sides}
    annotate(lab, call(lab, "8")[0], "Abe")
    abroad = annotate(lab, call(lab, "9", case="Birch")[0], "Uncle")
    new = call(lab, "1")[0]

    @sit(lab, conditions=only_a(lab))
    async def _(user):
        await user.press("s", *"gkhn", "down", "tab")
        assert "(1 of 3)" in user.screen and "Abe" not in user.screen
        assert (await user.listen(1)).any()
        await user.press("f2", "ctrl+u", *"Abe", "enter")
        assert 'was called "Abe"' in user.screen.replace("│", "").replace("\n", "")
        await user.press(*"l", "enter", *"abel", "f4", "space", "enter", *"Abel", "enter", "m")
        assert 'was called "Abel"' in user.screen.replace("│", "").replace("\n", "")
        await user.press("ctrl+u", *"Cain", "enter", "m")
        await user.press(*"cain", "f3", *"unc", "enter", "y", *"abel", "enter")
        assert "Abel · male · 2 of 5" in user.screen
        assert user.side.share_heard == 0

    assert [side_of(lab, side).speaker for side in (*sides, new)] == [abroad, original, original, original]


def test_a_hasty_enter_gives_the_side_to_nobody(lab, sit):
    annotate(lab, call(lab, "7")[0], "Roberta")
    new = call(lab, "1")[0]

    @sit(lab, conditions=only_a(lab))
    async def _(user):
        await user.press("enter", "enter", "enter")
        assert "Who is speaking?" in user.screen
        await user.press(*"Bert", "enter")
        assert "Bert is:" in user.screen and side_of(lab, new).speaker is None
        await user.press("escape", *"rob", "enter", "s", "enter")
        assert "Roberta · " in user.screen and "Who is speaking?" not in user.screen


def test_a_side_cannot_go_to_the_other_party_of_its_call_but_the_two_can_be_swapped(lab, sit):
    mine, theirs = call(lab)
    ann = annotate(lab, theirs, "Ann")

    @sit(lab)
    async def _(user):
        await user.press("s", *"Ann", "enter")
        assert "cannot be on both" in user.screen and "Swap" not in user.screen
        await user.press("y", "enter")
        assert side_of(lab, mine).speaker is None
        await user.press(*"Bob", "enter", "m")
        bob = side_of(lab, mine).speaker
        await user.press("s", *"Ann", "enter", "w")
        assert [side_of(lab, side).speaker for side in (mine, theirs)] == [ann, bob]


def test_a_verifier_who_has_not_heard_it_all_can_zero_the_rest_and_only_a_manager_can_pass_it(lab, sit):
    for day in range(2):
        annotate(lab, call(lab, day=day)[0], "Ann")
    passed = []
    with join(lab, "annotator") as other:

        @sit(other, "verify")
        async def _(user):
            passed.append(user.side.id)
            await user.press("space")
            await user.listen(2)
            await user.press("enter", "y")
            assert "Not all heard" in user.screen and "Approve" not in user.screen
            await user.press("z", "enter")
            assert "Accepted: Ann" in user.screen

    @sit(lab, "verify", output=NoOutput())
    async def _(user):
        passed.append(user.side.id)
        await user.press("enter", "y")
        assert "Approved on your word, with 0% heard" in user.screen

    assert [side_of(lab, side).review for side in passed] == ["verified", "approved"]
    zeroed = released_samples(lab, passed[0])
    assert zeroed[2000:11_000].any() and not zeroed[34_000:43_000].any()


def test_a_verifier_who_moves_a_side_is_told_that_it_needs_someone_else_and_goes_on(lab, sit):
    annotate(lab, side := call(lab)[0], "Ann")

    @sit(lab, "verify")
    async def _(user):
        await user.press("s", *"Bob", "enter", "m")
        assert "someone else must verify it" in user.screen
        await user.press("u")
        assert "someone else" not in user.screen
        await user.press("U", "enter")
        assert "Your own work, which someone else must verify: 1 side" in user.screen

    assert side_of(lab, side).state == "annotated"


def test_a_verifier_is_told_when_a_change_by_someone_else_restarts_their_listening(lab, sit):
    annotate(lab, side := call(lab)[0], "Ann")

    @sit(lab, "verify")
    async def _(user):
        await user.press("space")
        await user.listen()
        save_edits(lab, "import labels", [Edit(side, labels={"noise": "strong"})])
        await user.press("enter")
        assert "starts afresh" in " ".join(user.screen.split()) and "heard   0%" in user.screen


def test_a_manager_vouches_for_a_merge_in_the_list_of_speakers(lab, sit):
    kept = annotate(lab, call(lab, "7")[0], "Abe")
    annotate(lab, side := call(lab, "8")[0], "Cain")
    verify(lab, side)

    @sit(lab)
    async def _(user):
        await user.press("s", *"cain", "f3", *"abe", "enter", "v", *"same passport", "enter")

    assert (side_of(lab, side).speaker, side_of(lab, side).review) == (kept, "approved")


def test_a_side_on_a_restricted_speakers_number_says_so_and_does_not_list_their_sides(lab, sit):
    restrict(lab, annotate(lab, call(lab)[0], "Ann"), "a lawyer")
    sides = [call(lab, day=day)[0] for day in (1, 2)]

    @sit(lab, conditions=only_a(lab))
    async def _(user):
        assert "may be a restricted speaker's: 2 sides" in user.screen
        await user.press("f", *"held", "enter")
        assert "Perhaps Ann (restricted)" in user.screen and user.side.id == sides[0]
        await user.press("pageup")
        assert user.side.id == sides[1]
        await user.press("v")
        assert "Ann is restricted" in user.screen
        await user.press("s", "down", "enter")
        assert "has left the queue" in user.screen and "speaker's: 1 side" in user.screen


def test_sides_are_passed_on_discarded_and_found_again_in_the_list(lab, sit):
    for day in range(2):
        call(lab, "1", day)
    doubtful = call(lab, "2", case="Birch")[0]

    @sit(lab, conditions=only_a(lab))
    async def _(user):
        await user.press("n", *"Klingonese", "enter")
        assert "is not a language" in user.screen
        await user.press("ctrl+u", *"rif", "enter", "n")
        assert "Passed on 2 sides" in user.screen
        await user.press("d", "enter")
        assert "someone who speaks rif: 2 sides" in user.screen
        await user.press("f", *"birch", "enter")
        assert user.side.id == doubtful and "Discarded  Unsure who is speaking" in user.screen
        await user.press("i")
        assert "Sides by state" in user.screen


def test_without_a_sound_device_it_says_so_and_stays_usable(lab, sit):
    annotate(lab, call(lab)[0])
    side = call(lab, day=1)[0]

    @sit(lab, output=NoOutput(), conditions=only_a(lab))
    async def _(user):
        assert "no sound device" in user.screen and "× no sound" in user.screen
        await user.press("space", "right", "z", "comma", "tab", "enter", "y")

    assert (side_of(lab, side).state, side_of(lab, side).heard) == ("annotated", 0)
    assert len(side_of(lab, side).spans) == 1


def test_the_mouse_selects_marks_and_labels(lab, sit):
    call(lab)

    @sit(lab, size=(160, 48))
    async def _(user):
        await user.pilot.mouse_down(offset=(26, 14))
        await user.pilot.hover(offset=(45, 14))
        await user.pilot.mouse_up(offset=(45, 14))
        await user.settle()
        await user.click("exclude")
        scale = -(-64000 // 153)
        assert user.side.spans == [Span(20 * scale, 40 * scale, "exclude")]
        await user.pilot.click(offset=(106, 14))
        assert user.app.work.listening.position == 100 * scale
        await user.click("whisper")
        await user.click("strong")
        await user.click("esc done")
        assert side_of(lab, user.side.id).labels == {"noise": "strong"}
        assert "Spans" in user.screen


def test_a_stale_edit_is_refused_on_screen_and_a_lost_side_is_left(lab, sit, monkeypatch):
    call(lab)

    @sit(lab)
    async def _(user):
        first = user.side.id
        save_edits(lab, "import labels", [Edit(first, labels={"noise": "strong"})])
        await user.press("right", "z")
        assert "Someone else has changed" in user.screen and "strong" in user.screen
        monkeypatch.setattr("corpus.records.visits.time.time", lambda: 4e9)
        with join(lab, "annotator") as other, Session(other, "annotate") as theirs:
            theirs.open(first)
            await user.press("z")
            assert "annotator has side" in user.screen and user.side.id != first
        assert side_of(lab, first).spans == ()


def test_in_a_sealed_corpus_zeroing_asks_first(lab, sit):
    annotate(lab, side := call(lab)[0])
    verify(lab, side)
    seal(lab, plan_seal(lab))

    @sit(lab, "verify")
    async def _(user):
        await user.press("f", "enter", "right", "z", "enter", "l")
        assert "sealed" in user.screen and released_samples(lab, side)[2000:11000].any()
        await user.press("z", "y")

    assert not released_samples(lab, side)[2000:11000].any()


def test_taking_a_span_away_says_that_the_other_side_lost_its_verification(lab, sit):
    annotate(lab, other := call(lab)[1])
    verify(lab, other)

    @sit(lab)
    async def _(user):
        await user.press("right", "z")
        assert side_of(lab, other).state == "verified"
        await user.press("u")
        said = " ".join(user.screen.split())
        assert "No longer zeroed: 0:00." in said and "Side b must now be verified again" in said


def test_the_sound_waits_while_a_question_is_open(lab, sit):
    call(lab)

    @sit(lab)
    async def _(user):
        await user.press("space", "l")
        assert not (await user.listen()).any() and user.side.share_heard == 0
        await user.press("escape")
        assert (await user.listen()).any() and user.side.share_heard == 1
