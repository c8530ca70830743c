"""A verified side was wholly heard by a second person, as the speaker whose it is now."""

import pytest
from sqlalchemy import update

from corpus.custody.check import check
from corpus.errors import BadInput, NotAllowed
from corpus.intake.import_labels import import_labels
from corpus.intake.importing import ImportOptions
from corpus.records.approval import approve, plan_approval
from corpus.records.attestation import logged_change
from corpus.records.changes import save_edits
from corpus.records.merging import merge_speakers
from corpus.records.rules import Edit
from corpus.store import log, tables
from tests.builders import add_call, annotate, join, new_corpus, released_samples, side_of, verify

B_SPEAKS = slice(18_000, 27_000)


def reviews(corpus, *sides):
    return [side_of(corpus, side).review for side in sides]


def verified_call(corpus, *names):
    sides = add_call(corpus)
    speakers = [annotate(corpus, side, name) for side, name in zip(sides, names, strict=True)]
    verify(corpus, *sides)
    return sides, speakers


def import_rows(corpus, folder, rows, **options):
    sheet = folder / "labels.csv"
    lines = [f"{side},{name},male,eng" for side, name in rows.items()]
    sheet.write_text("\n".join(["side,speaker,sex,language", *lines]))
    return import_labels(corpus, sheet, ImportOptions(**options))


@pytest.mark.parametrize("heard", [None, 0, 0.9999])
def test_a_side_that_was_not_wholly_heard_cannot_be_accepted(lab, heard):
    annotate(lab, side := add_call(lab)[0])
    with pytest.raises(NotAllowed, match="heard"):
        save_edits(lab, "verify", [Edit(side, step="accept", heard=heard)])
    assert side_of(lab, side).state == "annotated"


def test_only_a_manager_passes_an_unheard_side_and_the_log_does_not_round_the_share_up(lab):
    annotate(lab, side := add_call(lab)[0])
    passing = Edit(side, step="approve", heard=0.9999)
    with join(lab, "annotator") as other, pytest.raises(NotAllowed):
        save_edits(other, "verify", [passing])
    save_edits(lab, "verify", [passing])
    with lab.read() as connection:
        (entry,) = log.read_entries(connection, tables.log.c.action == "verify")
    assert (reviews(lab, side), entry.facts["heard"]) == (["approved"], 0.999)


def test_in_a_solo_corpus_unheard_own_work_is_approved_and_not_solo(tmp_path):
    with new_corpus(tmp_path / "lab", solo=True) as corpus:
        annotate(corpus, side := add_call(corpus)[0], annotating=True)
        approve(corpus, plan_approval(corpus), "no time")
        assert reviews(corpus, side) == ["approved"]


def test_whoever_moves_a_side_to_another_speaker_cannot_verify_it(lab):
    annotate(lab, side := add_call(lab)[0], "Ash")
    birch = annotate(lab, add_call(lab)[0], "Birch")
    with join(lab, "annotator") as mover:
        with pytest.raises(NotAllowed, match="someone else"):
            save_edits(mover, "verify", [Edit(side, speaker=birch, step="accept", heard=1)])
        save_edits(mover, "verify", [Edit(side, speaker=birch)])
        with pytest.raises(NotAllowed, match="someone else"):
            verify(mover, side)
    verify(lab, side)
    assert reviews(lab, side) == ["verified"]


def test_a_merge_sends_the_moved_sides_to_someone_else_and_zeroes_their_echo_meanwhile(lab):
    (kept_side, _), (kept, _) = verified_call(lab, "Ash", "Birch")
    (partner, moved), (_, merged) = verified_call(lab, "Cedar", "Ash again")
    annotate(lab, waiting := add_call(lab)[0], "Ash again")
    assert released_samples(lab, partner)[B_SPEAKS].any()
    with join(lab, "annotator") as merger:
        result = merge_speakers(merger, kept, merged)
        for side in (moved, waiting):
            with pytest.raises(NotAllowed, match="someone else"):
                verify(merger, side)
    assert (result.moved, result.verified) == (2, 1)
    assert reviews(lab, kept_side, partner, moved) == ["verified", "verified", None]
    assert not released_samples(lab, partner)[B_SPEAKS].any()
    verify(lab, moved)
    assert (side_of(lab, moved).speaker, check(lab).faults) == (kept, [])


def test_a_manager_can_vouch_for_a_merge_and_the_moved_sides_are_then_approved(lab, cli):
    (kept_side, _), (kept, _) = verified_call(lab, "Ash", "Birch")
    (_, moved), (_, merged) = verified_call(lab, "Cedar", "Ash again")
    annotate(lab, waiting := add_call(lab)[0], "Ash again")
    with join(lab, "annotator") as other, pytest.raises(NotAllowed):
        merge_speakers(other, kept, merged, "I am sure")
    with pytest.raises(BadInput, match="Say why"):
        merge_speakers(lab, kept, merged, " ")
    cli("-C", lab.folder, "speakers", "merge", kept, merged, "--reason", "one passport")
    assert reviews(lab, kept_side, moved, waiting) == ["verified", "approved", None]
    assert released_samples(lab, moved).any() and check(lab).faults == []


def test_a_manager_who_merged_by_command_or_import_can_approve_but_not_verify(lab, tmp_path):
    (_, _), (kept, _) = verified_call(lab, "Ash", "Birch")
    one, two = add_call(lab)[0], add_call(lab)[0]
    import_rows(lab, tmp_path, {one: "Cedar", two: "Damson"})
    verify(lab, one, two)
    merge_speakers(lab, kept, side_of(lab, one).speaker)
    import_rows(lab, tmp_path, {two: "Ash"}, replace=True)
    for side in (one, two):
        with pytest.raises(NotAllowed, match="someone else"):
            verify(lab, side)
    approve(lab, plan_approval(lab), "one passport")
    assert reviews(lab, one, two) == ["approved", "approved"]


def test_the_parties_of_a_call_cannot_become_one_speaker(lab, tmp_path):
    (a, b), (ash, birch) = verified_call(lab, "Ash", "Birch")
    for attempt in (
        lambda: merge_speakers(lab, ash, birch),
        lambda: merge_speakers(lab, ash, birch, "I am sure"),
        lambda: save_edits(lab, "annotate", [Edit(b, speaker=ash)]),
    ):
        with pytest.raises(BadInput, match=f"{a} and {b} .* same speaker"):
            attempt()
    for dry_run in (True, False):
        with pytest.raises(BadInput, match=r"row 2: .* same speaker"):
            import_rows(lab, tmp_path, {b: "Ash"}, replace=True, dry_run=dry_run)
    with pytest.raises(BadInput, match="same speaker"):
        import_rows(lab, tmp_path, dict.fromkeys(add_call(lab), "Cedar"))
    assert [side_of(lab, side).speaker for side in (a, b)] == [ash, birch]
    assert reviews(lab, a, b) == ["verified", "verified"]
    import_rows(lab, tmp_path, {a: "Birch", b: "Ash"}, replace=True)
    assert [side_of(lab, side).speaker for side in (a, b)] == [birch, ash]


def test_a_second_microphone_can_have_the_speaker_only_while_it_is_discarded(lab):
    (_, b), (ash, birch) = verified_call(lab, "Ash", "Birch")
    save_edits(lab, "verify", [Edit(b, step="discard", note="a second microphone")])
    merge_speakers(lab, ash, birch)
    with pytest.raises(BadInput, match="same speaker"):
        save_edits(lab, "annotate", [Edit(b, step="submit")], annotating=True)
    assert (side_of(lab, b).speaker, check(lab).faults) == (ash, [])


def test_a_stored_call_with_one_speaker_on_both_sides_is_named_and_can_be_mended(lab):
    (a, b), (ash, birch) = verified_call(lab, "Ash", "Birch")
    with lab.write() as tx, logged_change(tx, "speaker merge", [a, b]):
        tx.execute(update(tables.sides).where(tables.sides.c.id == b).values(speaker=ash))
    (fault,) = check(lab).faults
    assert f"{a} and {b}" in fault and ash in fault
    save_edits(lab, "annotate", [Edit(a, labels={"noise": "weak"})])
    with pytest.raises(BadInput, match="same speaker"):
        verify(lab, a)
    planned = plan_approval(lab)
    assert (planned.sides, planned.sharing_speaker) == (0, 1)
    save_edits(lab, "annotate", [Edit(b, speaker=birch)])
    verify(lab, a)
    assert check(lab).faults == []
