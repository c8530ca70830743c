"""An erasure takes a file's name, though the other party's side stays. Imports say so, and lose no span."""

import pytest
import soundfile

from corpus.audio.spans import Span
from corpus.records.recording_rows import load_side
from tests.builders import add_call, all_rows, annotate, conversation, new_corpus, side_of

TEXTGRID = """File type = "ooTextFile"
Object class = "TextGrid"

0 8 <exists> 1
"IntervalTier" "anonymise" 0 8 3
0 2 "" 2 3 "name" 3 8 ""
"""
ELAN = """<ANNOTATION_DOCUMENT><HEADER TIME_UNITS="milliseconds"/>
<TIME_ORDER><TIME_SLOT TIME_SLOT_ID="a" TIME_VALUE="2000"/><TIME_SLOT TIME_SLOT_ID="b" TIME_VALUE="3000"/></TIME_ORDER>
<TIER TIER_ID="anonymise"><ANNOTATION>
<ALIGNABLE_ANNOTATION ANNOTATION_ID="1" TIME_SLOT_REF1="a" TIME_SLOT_REF2="b"><ANNOTATION_VALUE>name</ANNOTATION_VALUE>
</ALIGNABLE_ANNOTATION></ANNOTATION></TIER></ANNOTATION_DOCUMENT>
"""
ANNOTATIONS = {
    "call.TextGrid": TEXTGRID,
    "call.eaf": ELAN,
    "call.rttm": "SPEAKER call 2 2.0 1.0 <NA> <NA> anonymise <NA> <NA>\n",
    "call.txt": "2.0\t3.0\tanonymise\n",
}
IMPORTS = [
    *(("spans", name, text) for name, text in ANNOTATIONS.items()),
    ("spans", "spans.csv", "file,channel,start,end,kind\ncall.wav,b,2,3,anonymise\n"),
    ("labels", "labels.csv", "file,channel,noise\ncall.wav,b,weak\n"),
]
LATE_NAME = Span(16_000, 24_000, "anonymise")


@pytest.fixture
def corpus(tmp_path):
    with new_corpus(tmp_path / "lab") as corpus:
        yield corpus


@pytest.fixture
def run(corpus, cli):
    return lambda *arguments, **expected: cli("-C", corpus.folder, *arguments, **expected)


@pytest.fixture
def survivor(corpus, run):
    erased, survivor = add_call(corpus, name="call.wav")
    run("erase", "--speaker", annotate(corpus, erased), "--reason", "an order", "--yes")
    return survivor


@pytest.mark.parametrize("options", [[], ["--skip-missing"]])
@pytest.mark.parametrize(("what", "name", "text"), IMPORTS, ids=[name for _, name, _ in IMPORTS])
def test_a_file_that_may_be_a_survivors_is_never_passed_over(
    run, survivor, tmp_path, what, name, text, options
):
    (tmp_path / name).write_text(text)
    told = " ".join(run("import", what, tmp_path / name, *options, status=1).stderr.split())
    assert "erasure" in told and "`side` column" in told and survivor in told
    assert "--skip-missing passes" not in told


@pytest.mark.parametrize("name", ANNOTATIONS)
def test_an_annotation_file_reaches_a_survivor_by_its_id(corpus, run, survivor, tmp_path, name):
    (tmp_path / name).write_text(ANNOTATIONS[name])
    run("import", "spans", tmp_path / name, "--file", survivor)
    assert side_of(corpus, survivor).spans == (LATE_NAME,)


def test_a_sheet_reaches_a_survivor_by_its_side_column(corpus, run, survivor, tmp_path):
    (tmp_path / "spans.csv").write_text(f"file,side,start,end,kind\ncall.wav,{survivor},2,3,anonymise\n")
    run("import", "spans", tmp_path / "spans.csv")
    assert side_of(corpus, survivor).spans == (LATE_NAME,)


def test_a_calls_sheet_names_the_erasure_also_when_it_passes_rows_over(run, survivor, tmp_path):
    (sheet := tmp_path / "calls.csv").write_text("file,calling_number\ncall.wav,07700900500\n")
    for result in (run("import", "calls", sheet, status=1), run("import", "calls", sheet, "--skip-missing")):
        told = " ".join(result.output.split())
        assert "erasure" in told and "`side` column" in told


def test_rows_can_be_passed_over_in_a_delivery_without_survivors(corpus, run, survivor, tmp_path):
    earlier = all_rows(corpus)["deliveries"]
    soundfile.write(tmp_path / "later.wav", conversation(), 8000, "PCM_16")
    run("ingest", tmp_path / "later.wav")
    (later,) = (row["id"] for row in all_rows(corpus)["deliveries"] if row not in earlier)
    (sheet := tmp_path / "labels.csv").write_text("file,channel,noise\nother.wav,b,weak\nlater.wav,a,weak\n")
    assert "Passed over" in run("import", "labels", sheet, "--skip-missing", "--delivery", later).output


def test_a_recording_that_was_erased_whole_can_be_passed_over(corpus, run, survivor, tmp_path):
    run("erase", "--recording", load_side(corpus, survivor).id, "--reason", "an order", "--yes")
    (sheet := tmp_path / "labels.csv").write_text("file,channel,noise\ncall.wav,b,weak\n")
    assert "may have been erased" in " ".join(run("import", "labels", sheet, status=1).stderr.split())
    run("import", "labels", sheet, "--skip-missing")
