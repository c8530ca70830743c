import pytest

from corpus.errors import BadInput, Problems
from corpus.intake.import_labels import import_labels
from corpus.intake.importing import ImportOptions
from corpus.records.changes import save_edits
from corpus.records.recording_rows import load_side
from corpus.records.rules import Edit
from corpus.store import tables
from tests.builders import (
    add_call,
    annotate,
    side_of,
)
from tests.intake.deliveries import LABELS, REPLACE, SPANS, count_log_entries


def test_a_side_with_speaker_sex_and_language_becomes_annotated(lab, one, write):
    sheet = write(
        LABELS + ",Remarks,mood", "one.wav,left,Al,M,Turkish + NLD,Weak,a depot,x", "ONE,2,Bo,,NA,,,"
    )
    result = import_labels(lab, sheet)
    a, b = (side_of(lab, side) for side in one)
    assert (a.state, a.annotator, a.speaker_labels) == ("annotated", None, {"sex": "male"})
    assert (a.labels, a.text(lab.keys, "remarks")) == ({"language": "nld+tur", "noise": "weak"}, "a depot")
    assert (b.state, b.labels) == ("new", {}) and b.speaker not in (None, a.speaker)
    assert (result.changed, result.annotated, result.new_speakers) == (2, 1, 2) and '"mood"' in result.notes[
        0
    ]


def test_a_name_is_one_speaker_within_a_case_and_another_in_the_next(lab, one, write):
    two, three = add_call(lab, case="juniper", name="two.wav"), add_call(lab, case="Larch", name="three.wav")
    import_labels(lab, write("file,channel,speaker", "one,a,John  Doe", "two,b,JOHN DOE", "three,a,John Doe"))
    first, second, third = (side_of(lab, side).speaker for side in (one[0], two[1], three[0]))
    assert first == second != third


@pytest.mark.parametrize("name", ["Unknown", "Unknown male", "NN-man", "unidentified female speaker"])
def test_placeholders_do_not_become_one_speaker(lab, one, write, name):
    result = import_labels(lab, write("file,channel,speaker", f"one,a,{name}", "one,b,?"))
    assert (result.changed, result.new_speakers) == (0, 0) and "2 rows gave no speaker" in result.notes[0]


def test_every_bad_row_is_listed_at_once_and_nothing_is_stored(lab, one, write):
    before = count_log_entries(lab)
    rows = [
        "one,a,Al,male,eng,no",
        "one,b,Al,female,eng,",
        "gone,a,,,,",
        "one,c,,,,",
        "one,,,,,",
        "one,a,,,,loud",
    ]
    with pytest.raises(Problems) as refusal:
        import_labels(lab, write(LABELS, *rows, "one,a,Bo,,,weak"))
    causes = [
        '"male" for this speaker',
        "not in the corpus",
        "no side c",
        "needs a channel",
        "loud",
        "speaker differs",
    ]
    for row, (cause, problem) in enumerate(zip(causes, refusal.value.problems, strict=False), 3):
        assert problem.startswith(f"s.csv row {row}: ") and cause in problem
    assert "same speaker" in refusal.value.problems[6]
    assert "noise differs" in refusal.value.problems[7] and count_log_entries(lab) == before


def test_conflicting_labels_are_refused_until_replaced(lab, verified, write):
    sheet = write(LABELS, "one,a,Bo,f,eng,strong")
    with pytest.raises(
        Problems, match=r'(?s)--replace.*"Al" in the corpus.*"weak" in the corpus, and "strong"'
    ):
        import_labels(lab, sheet)
    assert side_of(lab, verified).state == "verified"
    result = import_labels(lab, sheet, REPLACE)
    side = side_of(lab, verified)
    assert (side.state, side.labels["noise"], result.unverified, len(result.replaced)) == (
        "annotated",
        "strong",
        1,
        2,
    )


def test_correcting_a_speakers_sex_leaves_the_side_verified(lab, verified, write):
    sheet = write("side,sex", f"{verified},female")
    with pytest.raises(Problems, match="in conflict"):
        import_labels(lab, sheet)
    import_labels(lab, sheet, REPLACE)
    assert (side_of(lab, verified).state, side_of(lab, verified).speaker_labels) == (
        "verified",
        {"sex": "female"},
    )


def test_an_annotated_side_cannot_get_a_speaker_without_a_sex(lab, verified, write):
    with pytest.raises(Problems, match=r"row 2.*needs the speaker's sex"):
        import_labels(lab, write("file,side,speaker", "one,a,Bo"), ImportOptions(dry_run=True, replace=True))


def test_an_import_does_not_submit_what_an_annotator_has_begun(lab, one, write):
    speaker = annotate(lab, one[1], "Al")
    save_edits(lab, "annotate", [Edit(one[1], step="discard", note="a second microphone")])
    save_edits(lab, "annotate", [Edit(one[0], speaker=speaker, labels={"language": "eng"})], annotating=True)
    import_labels(lab, write("file,channel,noise", "one,a,no"))
    assert side_of(lab, one[0]).state == "new"


@pytest.mark.parametrize("reveal", [[], ["--reveal"]])
def test_a_listing_of_sides_can_be_imported_again(lab, one, write, cli, reveal):
    import_labels(lab, write(LABELS + ",session,remarks", "one,a,Al,m,eng,no,Monday,=odd"))
    listing = cli("-C", lab.folder, "sides", "--format", "csv", *reveal).stdout
    result = import_labels(lab, write(listing))
    assert (result.changed, result.unchanged, result.new_speakers) == (0, 2, 0)


def test_namesakes_in_two_deliveries_need_the_delivery(lab, write):
    first, second = (add_call(lab, name="/usb/./1.wav") for _ in range(2))
    sheet = write("file,channel,noise", "1.wav,a,weak")
    with pytest.raises(Problems, match=r"2 deliveries.*--delivery"):
        import_labels(lab, sheet)
    with lab.read() as connection:
        rows = connection.execute(tables.recordings.select()).all()
    delivery = next(row.delivery for row in rows if row.id == load_side(lab, second[0]).id)
    import_labels(lab, sheet, ImportOptions(delivery=delivery))
    assert (side_of(lab, first[0]).labels, side_of(lab, second[0]).labels) == ({}, {"noise": "weak"})


def test_a_sheet_that_names_no_side_is_refused(lab, write):
    with pytest.raises(BadInput, match='no column "file"'):
        import_labels(lab, write("speaker,sex", "Al,m"))


def test_a_sheet_of_another_kind_is_refused(lab, one, write):
    with pytest.raises(BadInput, match="no column that this command stores"):
        import_labels(lab, write(SPANS, "one,a,1,2,exclude"))


def test_a_numeric_name_is_one_speaker_and_so_cannot_be_on_both_sides(lab, one, write):
    with pytest.raises(Problems, match=r"row 3: .* same speaker"):
        import_labels(lab, write("file,channel,speaker", "one,a,12", "one,b,12.0"))


def test_a_side_that_stays_new_is_told_what_it_lacks(lab, one, write):
    result = import_labels(
        lab, write("file,channel,speaker,Gender,language", "one,a,Al,M,en", "one,b,Bo,,en")
    )
    assert (result.annotated, result.notes) == (1, ["Still new, for want of the speaker's sex: 1 side."])
