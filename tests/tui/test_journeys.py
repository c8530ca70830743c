import pytest

from corpus.annotation.session import Session
from corpus.audio.spans import Span
from corpus.custody.check import check
from corpus.custody.restrict import restrict
from corpus.custody.seal import plan_seal, seal
from corpus.fields.conditions import parse_condition
from corpus.records.changes import save_edits
from corpus.records.rules import Edit
from tests.annotating import call
from tests.builders import annotate, join, released_samples, side_of, verify
from tests.sound import NoOutput


def only_a(corpus):
    return [parse_condition("channel=a", corpus.fields)]


@pytest.mark.parametrize("size", [(80, 24), (160, 48)])
def test_a_new_speaker_is_annotated_and_the_next_side_of_the_number_takes_one_key(lab, at_terminal, size):
    first, second = (call(lab, day=day)[0] for day in range(2))

    @at_terminal(lab, size=size, conditions=only_a(lab))
    async def _(user):
        await user.play(1.7)
        await user.do("zero")
        await user.listen()
        assert "All heard" in user.screen
        await user.do("finish")
        await user.answer("Ann")
        await user.choose("female")
        await user.do("finish")
        await user.answer("Turkish")
        await user.raise_label("noise")
        await user.do("finish")
        assert "Ann (proposed)" in user.screen and "same number in 1 side" in user.screen
        assert (await user.listen()).any()
        await user.do("finish")
        assert "Nothing to annotate now" in user.screen and "2 done" in user.screen

    one, two = side_of(lab, first), side_of(lab, second)
    assert [(side.state, side.heard, side.labels["language"]) for side in (one, two)] == [
        ("annotated", 1, "tur")
    ] * 2
    assert (one.speaker, one.speaker_labels) == (two.speaker, {"sex": "female"})
    assert (one.labels["noise"], two.labels["noise"]) == ("weak", "no")
    assert [(span.start < 1600, 12000 < span.end < 15000) for span in one.spans] == [(True, True)]


def test_a_verifier_returns_a_side_and_later_adds_a_span_and_accepts_it(lab, at_terminal):
    annotate(lab, side := call(lab)[0], "Ann", annotating=True)
    with join(lab, "annotator") as other:

        @at_terminal(other, "verify")
        async def _(user):
            await user.play()
            await user.do("send_back")
            await user.confirm()
            assert "Say what the annotator should change" in user.screen
            await user.answer("too noisy")

        @at_terminal(lab)
        async def _(user):
            assert "Returned  too noisy" in user.screen
            await user.play(1)
            await user.do("finish")
            assert "Returned, and not changed" in user.screen
            await user.confirm()
            await user.raise_label("noise")
            await user.do("finish")
            assert "Not all heard" in user.screen
            await user.choose("Submit regardless")

        @at_terminal(other, "verify")
        async def _(user):
            assert "manager heard 2" in user.screen and user.side.share_heard == 0
            assert "Was returned  too noisy" in user.screen
            await user.do("forward", "forward", "select_start", "forward", "select_end", "zero", "finish")
            await user.confirm()
            assert user.side.id == side
            await user.listen()
            await user.do("finish")
            assert "Accepted: Ann" in user.screen

    (span,) = side_of(lab, side).spans
    assert side_of(lab, side).state == "verified"
    assert not released_samples(lab, side)[span.start : span.end].any()
    assert not check(lab).faults


def test_speakers_are_found_heard_renamed_split_and_merged_across_cases(lab, at_terminal):
    sides = [call(lab, "7", day)[0] for day in range(3)]
    (original,) = {annotate(lab, side, "Gökhan") for side in sides}
    annotate(lab, call(lab, "8")[0], "Abe")
    abroad = annotate(lab, call(lab, "9", case="Birch")[0], "Uncle")
    new = call(lab, "1")[0]

    @at_terminal(lab, conditions=only_a(lab))
    async def _(user):
        await user.do("speaker")
        await user.type("gkhn")
        await user.move_down()
        await user.use("hear")
        assert "(1 of 3)" in user.screen and "Abe" not in user.screen
        assert (await user.listen(1)).any()
        await user.use("rename")
        await user.answer("Abe")
        assert 'was called "Abe"' in user.prose
        await user.type("l")
        await user.confirm()
        await user.type("abel")
        await user.use("split")
        await user.use("tick")
        await user.confirm()
        await user.answer("Abel")
        await user.choose("male")
        assert 'was called "Abel"' in user.prose
        await user.answer("Cain")
        await user.choose("male")
        await user.type("cain")
        await user.use("merge")
        await user.answer("unc")
        await user.choose("Merge;")
        await user.answer("abel")
        assert "Abel · male · 2 of 5" in user.screen
        assert user.side.share_heard == 0

    assert [side_of(lab, side).speaker for side in (*sides, new)] == [abroad, original, original, original]


def test_a_hasty_enter_gives_the_side_to_nobody(lab, at_terminal):
    annotate(lab, call(lab, "7")[0], "Roberta")
    new = call(lab, "1")[0]

    @at_terminal(lab, conditions=only_a(lab))
    async def _(user):
        await user.do("finish", "finish", "finish")
        assert "Who is speaking?" in user.screen
        await user.answer("Bert")
        assert "Bert is:" in user.screen and side_of(lab, new).speaker is None
        await user.go_back()
        await user.answer("rob")
        await user.do("speaker")
        await user.confirm()
        assert "Roberta · " in user.screen and "Who is speaking?" not in user.screen


def test_a_side_cannot_go_to_the_other_party_of_its_call_but_the_two_can_be_swapped(lab, at_terminal):
    mine, theirs = call(lab)
    ann = annotate(lab, theirs, "Ann")

    @at_terminal(lab)
    async def _(user):
        await user.attribute("Ann")
        assert "cannot be on both" in user.screen and "Swap" not in user.screen
        await user.type("y")
        await user.confirm()
        assert side_of(lab, mine).speaker is None
        await user.answer("Bob")
        await user.choose("male")
        bob = side_of(lab, mine).speaker
        await user.attribute("Ann")
        await user.choose("Swap")
        assert [side_of(lab, side).speaker for side in (mine, theirs)] == [ann, bob]


def test_a_verifier_who_has_not_heard_it_all_can_zero_the_rest_and_only_a_manager_can_pass_it(
    lab, at_terminal
):
    for day in range(2):
        annotate(lab, call(lab, day=day)[0], "Ann")
    passed = []
    with join(lab, "annotator") as other:

        @at_terminal(other, "verify")
        async def _(user):
            passed.append(user.side.id)
            await user.play(2)
            await user.do("finish")
            await user.type("y")
            assert "Not all heard" in user.screen and "Approve" not in user.screen
            await user.choose("Zero it")
            await user.do("finish")
            assert "Accepted: Ann" in user.screen

    @at_terminal(lab, "verify", output=NoOutput())
    async def _(user):
        passed.append(user.side.id)
        await user.do("finish")
        await user.choose("Approve it unheard")
        assert "Approved on your word, with 0% heard" in user.screen

    assert [side_of(lab, side).review for side in passed] == ["verified", "approved"]
    zeroed = released_samples(lab, passed[0])
    assert zeroed[2000:11_000].any() and not zeroed[34_000:43_000].any()


def test_a_verifier_who_moves_a_side_is_told_that_it_needs_someone_else_and_goes_on(lab, at_terminal):
    annotate(lab, side := call(lab)[0], "Ann")

    @at_terminal(lab, "verify")
    async def _(user):
        await user.create_speaker("Bob", "male")
        assert "someone else must verify it" in user.screen
        await user.do("undo")
        assert "someone else" not in user.screen
        await user.do("redo", "finish")
        assert "Your own work, which someone else must verify: 1 side" in user.screen

    assert side_of(lab, side).state == "annotated"


def test_a_verifier_is_told_when_a_change_by_someone_else_restarts_their_listening(lab, at_terminal):
    annotate(lab, side := call(lab)[0], "Ann")

    @at_terminal(lab, "verify")
    async def _(user):
        await user.play()
        save_edits(lab, "import labels", [Edit(side, labels={"noise": "strong"})])
        await user.do("finish")
        assert "starts afresh" in user.prose and "heard   0%" in user.screen


def test_a_manager_vouches_for_a_merge_in_the_list_of_speakers(lab, at_terminal):
    kept = annotate(lab, call(lab, "7")[0], "Abe")
    annotate(lab, side := call(lab, "8")[0], "Cain")
    verify(lab, side)

    @at_terminal(lab)
    async def _(user):
        await user.do("speaker")
        await user.type("cain")
        await user.use("merge")
        await user.answer("abe")
        await user.choose("Merge and vouch")
        await user.answer("same passport")

    assert (side_of(lab, side).speaker, side_of(lab, side).review) == (kept, "approved")


def test_a_side_on_a_restricted_speakers_number_says_so_and_does_not_list_their_sides(lab, at_terminal):
    restrict(lab, annotate(lab, call(lab)[0], "Ann"), "a lawyer")
    sides = [call(lab, day=day)[0] for day in (1, 2)]

    @at_terminal(lab, conditions=only_a(lab))
    async def _(user):
        assert "may be a restricted speaker's: 2 sides" in user.screen
        await user.find("held")
        assert "Perhaps Ann (restricted)" in user.screen and user.side.id == sides[0]
        await user.do("earlier_sibling")
        assert user.side.id == sides[1]
        await user.do("compare")
        assert "Ann is restricted" in user.screen
        await user.do("speaker")
        await user.move_down()
        await user.confirm()
        assert "has left the queue" in user.screen and "speaker's: 1 side" in user.screen


def test_a_held_side_is_found_in_the_list_and_given_to_the_restricted_speaker(lab, at_terminal):
    theirs, other = call(lab)
    ann = annotate(lab, theirs, "Ann")
    restrict(lab, ann, "a lawyer")
    held, its_other = call(lab, day=1)
    annotate(lab, other, "Ben")
    annotate(lab, its_other, "Ben")

    @at_terminal(lab)
    async def _(user):
        assert "may be a restricted speaker's: 1 side" in user.screen
        await user.find("held")
        assert user.side.id == held and "Perhaps Ann (restricted)" in user.screen
        await user.do("compare")
        assert "Ann is restricted" in user.screen
        await user.do("speaker")
        await user.move_down()
        await user.confirm()
        assert side_of(lab, held).speaker == ann


def test_sides_are_passed_on_discarded_and_found_again_in_the_list(lab, at_terminal):
    for day in range(2):
        call(lab, "1", day)
    unsure = call(lab, "2", case="Birch")[0]

    @at_terminal(lab, conditions=only_a(lab))
    async def _(user):
        await user.do("pass_on")
        await user.answer("Klingonese")
        assert "is not a language" in user.screen
        await user.answer("rif")
        await user.choose("The whole number")
        assert "Passed on 2 sides" in user.screen
        await user.do("discard")
        await user.confirm()
        assert "someone who speaks rif: 2 sides" in user.screen
        await user.find("birch")
        assert user.side.id == unsure and "Discarded  Unsure who is speaking" in user.screen
        await user.do("progress")
        assert "─ Progress ─" in user.screen and "Sides by state" in user.screen


def test_without_a_sound_device_it_says_so_and_stays_usable(lab, at_terminal):
    annotate(lab, call(lab)[0])
    side = call(lab, day=1)[0]

    @at_terminal(lab, output=NoOutput(), conditions=only_a(lab))
    async def _(user):
        assert "no sound device" in user.screen and "× no sound" in user.screen
        await user.do("play", "forward", "zero", "start_earlier", "next_span", "finish")
        await user.choose("Submit regardless")

    assert (side_of(lab, side).state, side_of(lab, side).heard) == ("annotated", 0)
    assert len(side_of(lab, side).spans) == 1


def test_the_mouse_selects_marks_and_labels(lab, at_terminal):
    call(lab)

    @at_terminal(lab, size=(160, 48))
    async def _(user):
        await user.pilot.mouse_down(offset=(26, 14))
        await user.pilot.hover(offset=(45, 14))
        await user.pilot.mouse_up(offset=(45, 14))
        await user.wait()
        await user.click("exclude")
        scale = -(-64000 // 153)
        assert user.side.spans == [Span(20 * scale, 40 * scale, "exclude")]
        await user.pilot.click(offset=(106, 14))
        assert user.app.side_screen.player.position == 100 * scale
        await user.click("whisper")
        await user.click("strong")
        await user.click("esc done")
        assert side_of(lab, user.side.id).labels == {"noise": "strong"}
        assert "Spans" in user.screen


def test_a_stale_edit_is_refused_on_screen_and_a_lost_side_is_left(lab, at_terminal, monkeypatch):
    call(lab)

    @at_terminal(lab)
    async def _(user):
        first = user.side.id
        save_edits(lab, "import labels", [Edit(first, labels={"noise": "strong"})])
        await user.do("forward", "zero")
        assert "Someone else has changed" in user.screen and "strong" in user.screen
        monkeypatch.setattr("corpus.records.visits.time.time", lambda: 4e9)
        with join(lab, "annotator") as other, Session(other, "annotate") as theirs:
            theirs.open(first)
            await user.do("zero")
            assert "annotator has side" in user.screen and user.side.id != first
        assert side_of(lab, first).spans == ()


def test_in_a_sealed_corpus_zeroing_asks_first(lab, at_terminal):
    annotate(lab, side := call(lab)[0])
    verify(lab, side)
    seal(lab, plan_seal(lab))

    @at_terminal(lab, "verify")
    async def _(user):
        await user.find("")
        await user.do("forward", "zero")
        await user.confirm()
        await user.do("labels")
        assert "sealed" in user.screen and released_samples(lab, side)[2000:11000].any()
        await user.do("zero")
        await user.choose("Zero it")

    assert not released_samples(lab, side)[2000:11000].any()


def test_taking_a_span_away_says_that_the_other_side_lost_its_verification(lab, at_terminal):
    annotate(lab, other := call(lab)[1])
    verify(lab, other)

    @at_terminal(lab)
    async def _(user):
        await user.do("forward", "zero")
        assert side_of(lab, other).state == "verified"
        await user.do("undo")
        said = user.prose
        assert "No longer zeroed: 0:00." in said and "Side b must now be verified again" in said


def test_the_sound_waits_while_a_question_is_open(lab, at_terminal):
    call(lab)

    @at_terminal(lab)
    async def _(user):
        await user.do("play", "labels")
        assert not (await user.listen()).any() and user.side.share_heard == 0
        await user.go_back()
        assert (await user.listen()).any() and user.side.share_heard == 1
