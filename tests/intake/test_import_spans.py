import pytest

from corpus.audio.spans import Span
from corpus.errors import Problems
from corpus.formats.annotations import Choice
from corpus.intake.import_spans import import_spans
from corpus.intake.ingest import ingest
from corpus.records.recording_rows import load_side
from tests.builders import (
    add_call,
    released_samples,
    side_of,
)
from tests.intake.deliveries import REPLACE, SPANS


def test_spans_round_outward_and_are_zeroed_in_a_verified_side(lab, verified, write):
    result = import_spans(lab, [write(SPANS, "one,b,0:04.30001,4.40001,Anonymize")])
    recording = load_side(lab, verified)
    assert (recording.sides[1].spans, result.unverified) == ((Span(34400, 35201, "anonymise"),), 0)
    assert not released_samples(lab, verified)[34400:35201].any()


def test_a_span_past_the_end_is_an_error_but_a_rounded_end_is_not(lab, one, write):
    with pytest.raises(Problems) as refusal:
        import_spans(
            lab,
            [write(SPANS, "one,a,1,2,exclude", "one,a,7,8.1,exclude", "one,a,3,2,exclude", "one,a,1,2,x")],
        )
    assert [problem[:11] for problem in refusal.value.problems] == [f"s.csv row {row}" for row in (3, 4, 5)]
    assert "past the end of its audio at 8 s" in refusal.value.problems[0] and not side_of(lab, one[0]).spans
    import_spans(lab, [write(SPANS, "one,a,7,8.005,exclude")])
    assert side_of(lab, one[0]).spans == (Span(56000, 64000, "exclude"),)


def test_only_replace_narrows_a_span(lab, verified, write):
    sheet = write(SPANS, "one,a,1.5,2,anonymise")
    result = import_spans(lab, [sheet])
    assert result.changed == 0 and "--replace" in result.notes[0]
    result = import_spans(lab, [sheet], options=REPLACE)
    assert (side_of(lab, verified).spans, result.unverified) == ((Span(12000, 16000, "anonymise"),), 1)
    assert "from 1 to 1.5 s" in result.replaced[0]


def test_replacing_exclude_spans_leaves_anonymise_spans(lab, verified, write):
    import_spans(lab, [write(SPANS, "one,a,3,4,exclude")], options=REPLACE)
    assert [span.kind for span in side_of(lab, verified).spans] == ["anonymise", "exclude"]


def test_annotation_files_are_matched_by_name_and_by_folder_among_namesakes(lab, write):
    march, april = (add_call(lab, name=f"/d/./{month}/1.wav") for month in ("march", "april"))
    choice = Choice(kind="anonymise", channel=1)
    with pytest.raises(Problems, match=r"/d/april/1\.wav or /d/march/1\.wav"):
        import_spans(lab, [write("1\t2\tAl", name="1.txt")], choice)
    import_spans(lab, [write("1\t2\tAl", name="labels/april/1.txt").parents[1]], choice)
    assert (side_of(lab, march[1]).spans, side_of(lab, april[1]).spans) == (
        (),
        (Span(8000, 16000, "anonymise"),),
    )
    import_spans(
        lab, [write("1\t2\tAl", name="other.txt")], Choice(kind="exclude", channel=0, file="march/1")
    )
    assert len(side_of(lab, march[0]).spans) == 1


def test_an_annotation_much_longer_than_its_audio_is_refused(lab, one, write):
    grid = write(
        '"ooTextFile" "TextGrid" 0 60 <exists> 1 "IntervalTier" "anonymise a" 0 60 1 1 2 "Al"',
        name="one.TextGrid",
    )
    with pytest.raises(Problems, match=r"runs to 60 s, but one\.wav has only 8 s"):
        import_spans(lab, [grid])


def test_one_unclear_file_stops_them_all(lab, one, write):
    with pytest.raises(Problems, match=r"(?s)Nothing was imported.*one\.txt.*--kind"):
        import_spans(lab, [write(SPANS, "one,a,1,2,exclude"), write("1\t2\tAl", name="one.txt")])
    assert not side_of(lab, one[0]).spans


def test_public_annotations_land_on_their_own_audio(lab, shared):
    formats = shared / "formats"
    ingest(lab, [formats / "textgrid/mary.wav", formats / "eaf/fables_01_03_aesop_64kb.ogg"])
    for path, tier in (("textgrid/mary.TextGrid", "word"), ("eaf/fables_01_03_aesop_64kb.eaf", "Story")):
        assert import_spans(lab, [formats / path], Choice([tier], "anonymise", 0)).changed == 1


def test_no_annotation_in_a_folder_is_missed_without_a_word(lab, one, write, tmp_path):
    folder = write("1\t2\tanonymise a", name="in/one.txt").parent
    (folder / "linked").symlink_to(write("3\t4\tanonymise b", name="elsewhere/one.txt").parent)
    write(SPANS, "one,a,5,6,anonymise", name="in/more.csv")
    (folder / "share").symlink_to(tmp_path / "not mounted")
    with pytest.raises(Problems, match="share: It is a broken link"):
        import_spans(lab, [folder])
    (folder / "share").unlink()
    result = import_spans(lab, [folder])
    assert result.changed == 2 and "more.csv" in result.notes[0]
