from corpus.custody.restrict import restrict
from tests.builders import annotate, side_of
from tests.desks import call


def test_a_held_side_is_found_in_the_list_and_given_to_the_restricted_speaker(lab, sit):
    theirs, other = call(lab)
    ann = annotate(lab, theirs, "Ann")
    restrict(lab, ann, "a lawyer")
    held, its_other = call(lab, day=1)
    annotate(lab, other, "Ben")
    annotate(lab, its_other, "Ben")

    @sit(lab)
    async def _(user):
        assert "may be a restricted speaker's: 1 side" in user.screen
        await user.press("f", *"held", "enter")
        assert user.side.id == held and "Perhaps Ann (restricted)" in user.screen
        await user.press("v")
        assert "Ann is restricted" in user.screen
        await user.press("s", "down", "enter")
        assert side_of(lab, held).speaker == ann
