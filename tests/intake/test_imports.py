import csv

import pytest
import soundfile

from corpus.audio.spans import Span
from corpus.errors import BadInput, NotAllowed, Problems
from corpus.formats.annotations import Choice
from corpus.intake.import_calls import import_calls
from corpus.intake.import_labels import import_labels
from corpus.intake.import_spans import import_spans
from corpus.intake.importing import ImportOptions
from corpus.intake.ingest import ingest
from corpus.records.attestation import load_and_find_tampered
from corpus.records.changes import Edit, save_edits
from corpus.records.recording_rows import load_side
from corpus.store import tables
from corpus.store.log import read_head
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

REPLACE, DRY_RUN = ImportOptions(replace=True), ImportOptions(dry_run=True)
LABELS = "file,channel,speaker,sex,language,noise"
SPANS = "file,channel,start,end,kind"


@pytest.fixture
def verified(lab, one):
    annotate(lab, one[0], "Al", spans=[Span(8000, 16000, "anonymise")], noise="weak")
    verify(lab, one[0])
    return one[0]


def entries(corpus):
    with corpus.read() as connection:
        return read_head(connection).seq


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
    before = entries(lab)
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
    assert "noise differs" in refusal.value.problems[7] and entries(lab) == before


def test_rows_of_files_that_are_not_there_can_be_passed_over(lab, one, write):
    options = ImportOptions(skip_missing=True)
    for result in (
        import_labels(lab, write("file,channel,noise", "one,a,no", "gone,a,no"), options),
        import_calls(lab, write("file,direction", "one,in", "gone,in"), options),
        import_spans(lab, [write(SPANS, "one,a,1,2,exclude", "gone,a,1,2,exclude")], options=options),
    ):
        assert result.changed == 1 and "1 row" in result.notes[0]


@pytest.fixture
def on_each_engine(tmp_path, database):
    with new_corpus(tmp_path / "lab", database=database) as corpus:
        yield corpus


def test_a_dry_run_tells_the_same_and_a_repeat_changes_nothing(on_each_engine, write):
    add_call(lab := on_each_engine, name="one.wav")
    labels, spans = write(LABELS, "one,a,Al,m,eng,no", name="l.csv"), write(SPANS, "one,a,1,2,anonymise")
    calls = write("file,case,caller,start", "one,Larch,07700900123,2024-03-11 13:05", name="c.csv")
    for run in (
        lambda options: import_calls(lab, calls, options),
        lambda options: import_labels(lab, labels, options),
        lambda options: import_spans(lab, [spans], options=options),
    ):
        before, previewed = entries(lab), run(DRY_RUN)
        assert entries(lab) == before
        assert run(ImportOptions()) == previewed and previewed.changed == 1
        after = entries(lab)
        assert (run(ImportOptions()).unchanged, run(REPLACE).changed, entries(lab)) == (1, 0, after)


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


def test_the_two_files_of_one_call_are_its_two_sides(lab, calls, write):
    for channel, name in enumerate("lr"):
        soundfile.write(calls / f"{name}.wav", conversation()[:, channel], 8000)
    ingest(lab, [calls], write("file,call,channel", "l.wav,7,a", "r.wav,7,b"))
    import_spans(lab, [write("SPEAKER r 1 1 1 <NA> <NA> anonymise <NA>", name="x.rttm")])
    with lab.read() as connection:
        assert side_of(lab, connection.scalar(tables.spans.select())).channel == "b"
    with pytest.raises(Problems, match=r"r\.wav is channel b"):
        import_labels(lab, write("file,channel,noise", "r.wav,a,no"))
    with pytest.raises(Problems, match="direction differs"):
        import_calls(lab, write("file,direction", "l.wav,in", "r.wav,out"))


def test_corrected_calls_keep_their_sides_verified_and_sound(lab, one, verified, write):
    header = "file,case,caller,called,imei,direction,duration"
    result = import_calls(lab, write(header, "one,JUNIPER,07700900123,999,35693803564380,out,60"))
    assert "says 60 s, but it holds 8.00 s" in result.notes[0]
    corrected = write(header, "one,,07700900124,,,in,")
    with pytest.raises(Problems, match=r"(?s)direction is out in the corpus.*calling_number is another"):
        import_calls(lab, corrected)
    import_calls(lab, corrected, REPLACE)
    a, b = (side_of(lab, side).call for side in one)
    assert a["number"] == b["other_number"] == lab.keys.pseudonym("number", "+447700900124")
    assert (a["imei"], b["imei"]) == (None, lab.keys.pseudonym("imei", "35693803564380"))
    with lab.read() as connection:
        assert (side_of(lab, verified).state, load_and_find_tampered(lab, connection, one)) == (
            "verified",
            {},
        )


def test_a_speaker_is_still_known_by_name_after_their_call_gets_a_case(lab, write):
    first, second = add_call(lab, name="1.wav"), add_call(lab, name="2.wav")
    import_labels(lab, write("file,channel,speaker", "1,a,Al"))
    import_calls(lab, write("file,case", "1,Larch", "2,Larch"))
    import_labels(lab, write("file,channel,speaker", "2,a,Al"))
    assert side_of(lab, first[0]).speaker == side_of(lab, second[0]).speaker


def test_only_a_manager_imports(lab, one, write):
    sheet = write(SPANS, "one,a,1,2,exclude")
    with join(lab, "annotator") as theirs:
        for run, argument in ((import_calls, sheet), (import_labels, sheet), (import_spans, [sheet])):
            with pytest.raises(NotAllowed):
                run(theirs, argument)


def test_a_sheet_that_names_no_side_is_refused(lab, write):
    with pytest.raises(BadInput, match='no column "file"'):
        import_labels(lab, write("speaker,sex", "Al,m"))


def test_a_sheet_of_another_kind_is_refused(lab, one, write):
    with pytest.raises(BadInput, match="no column that this command stores"):
        import_labels(lab, write(SPANS, "one,a,1,2,exclude"))


def test_a_numeric_name_is_one_speaker_and_so_cannot_be_on_both_sides(lab, one, write):
    with pytest.raises(Problems, match=r"row 3: .* same speaker"):
        import_labels(lab, write("file,channel,speaker", "one,a,12", "one,b,12.0"))


def test_a_mapping_can_be_saved_and_used_again(lab, one, write, cli, tmp_path):
    sheet, saved = write("Opname;A-number", "one;07700900123"), tmp_path / "provider.toml"
    mapped = "--column", "opname=file", "--column", "A-number=calling_number"
    command = "-C", lab.folder, "import", "calls", sheet
    assert "Would change 1 recording" in cli(*command, *mapped, "--save-mapping", saved, "--dry-run").stdout
    assert "Changed 1 recording" in cli(*command, "--mapping", saved).stdout
    assert "is not a mapping" in cli(*command, *mapped, "--save-mapping", sheet, status=1).stderr


def test_the_delivery_gives_the_same_sides_with_its_sheet_imported_afterwards(shared, cli, tmp_path):
    delivery, lab = shared / "delivery", tmp_path / "lab"
    cli("init", lab, "--region", "GB", "--timezone", "Europe/London", "--fields", delivery / "fields.toml")
    cli("-C", lab, "ingest", delivery / "calls")
    assert (
        "Changed 80 recordings." in cli("-C", lab, "import", "calls", delivery / "calls-as-saved.csv").stdout
    )
    assert "80 already as given" in cli("-C", lab, "import", "calls", delivery / "calls.csv").stdout
    assert "New speakers: 40." in cli("-C", lab, "import", "labels", delivery / "labels.csv").stdout
    cli("-C", lab, "import", "spans", delivery / "spans.csv")
    listed = csv.DictReader(cli("-C", lab, "sides", "--reveal", "--format", "csv").stdout.splitlines())
    sides = {(side["file"], side["channel"]): side for side in listed}
    for row in csv.DictReader((delivery / "labels.csv").read_text(encoding="utf-8").splitlines()):
        row |= {"speaker_name": row.pop("speaker"), "state": "annotated"}
        assert row.items() <= sides[row["file"], row["channel"]].items()
    zeroed = float(sides["20240311_162158_07700900281.wav", "a"]["zeroed_seconds"])
    assert zeroed == pytest.approx((18.602 - 18.019) + (23.59 - 22.72), abs=0.001)


def test_a_side_that_stays_new_is_told_what_it_lacks(lab, one, write):
    result = import_labels(
        lab, write("file,channel,speaker,Gender,language", "one,a,Al,M,en", "one,b,Bo,,en")
    )
    assert (result.annotated, result.notes) == (1, ["Still new, for want of the speaker's sex: 1 side."])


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
