import csv

import pytest
import soundfile

from corpus.errors import NotAllowed, Problems
from corpus.intake.import_calls import import_calls
from corpus.intake.import_labels import import_labels
from corpus.intake.import_spans import import_spans
from corpus.intake.importing import ImportOptions
from corpus.intake.ingest import ingest
from corpus.store import tables
from tests.builders import (
    add_call,
    conversation,
    join,
    new_corpus,
    side_of,
)
from tests.intake.deliveries import DRY_RUN, LABELS, REPLACE, SPANS, count_log_entries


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
        before, previewed = count_log_entries(lab), run(DRY_RUN)
        assert count_log_entries(lab) == before
        assert run(ImportOptions()) == previewed and previewed.changed == 1
        after = count_log_entries(lab)
        assert (run(ImportOptions()).unchanged, run(REPLACE).changed, count_log_entries(lab)) == (1, 0, after)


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
