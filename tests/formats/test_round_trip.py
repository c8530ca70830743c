"""Every value that we write in a CSV file reads back as itself."""

import csv
import io
import re
from contextlib import nullcontext, redirect_stdout
from unittest import mock

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from corpus.cli.options import Form
from corpus.cli.output import show_rows
from corpus.formats import table_parsers
from corpus.formats.tables import AS_SAVED, parse_sheet
from corpus.records.merging import merge_speakers
from tests.builders import add_call, all_rows, annotate, new_corpus, side_of

COLUMNS = ["side", "speaker_name", "remarks"]
PIECES = [*"=+-@'\"\\,;| \t\r\n\0\x1b\x85\xa0\u2028\u202enu01.e/:%#!", "NA", "N/A", "TRUE", "\\n", "Mar", "é"]
TEXTS = st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map("".join) | st.text(min_size=1)


def listed(rows):
    with redirect_stdout(io.StringIO()) as output:
        show_rows(COLUMNS, rows, Form.csv)
    return output.getvalue()


def as_a_spreadsheet_saves(listing):
    """A model of one: it runs formulas, converts what looks like a value, and saves with semicolons."""

    def converted(cell):
        if cell.lstrip().startswith(("=", "+", "-", "@")):
            return "#NAME?"
        if re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)(e\d+)?\s*", cell, re.ASCII):
            return f"{float(cell):.11G}"
        if re.fullmatch(r"\d+[/:]\d+|\d+ ?Mar|Mar ?\d+|\d+%", cell, re.ASCII):
            return "45362"
        return cell.upper() if cell.lower() in ("true", "false") else cell

    saved = io.StringIO()
    csv.writer(saved, delimiter=";").writerows(
        map(converted, row) for row in csv.reader(io.StringIO(listing))
    )
    return saved.getvalue().encode("utf-8-sig")


def read(data):
    return parse_sheet("sides.csv", data, COLUMNS, (), AS_SAVED, by_name=True)


@settings(max_examples=300)
@given(st.lists(st.tuples(TEXTS, TEXTS), min_size=1, max_size=4), st.booleans(), st.booleans())
@example(
    [("+447700900500 user", "one,two,three\nfour,five,six"), ("007", "1e5"), ("3/4", "12.0")], True, False
)
@example([("'t Hart", "'=1"), ("NA", "-"), ("447700900500", '\'"a\\n"'), ("true", " C:\\new ")], True, True)
def test_names_and_remarks_read_back_as_themselves(texts, saved_again, without_arrow):
    listing = listed([f"s{index}", *pair] for index, pair in enumerate(texts))
    no_arrow = mock.patch.object(table_parsers._Delimited, "_read_rectangle", return_value=None)
    with no_arrow if without_arrow else nullcontext():
        sheet = read(as_a_spreadsheet_saves(listing) if saved_again else listing.encode())
    sheet.check()
    for name, wanted in zip(COLUMNS[1:], map(list, zip(*texts, strict=True)), strict=True):
        assert sheet.text(name) == sheet.parse(name, str) == sheet.column(name).to_pylist() == wanted
        assert sheet.words(name) == [" ".join(text.split()) for text in wanted]


def test_ordinary_text_and_our_own_ids_are_written_as_they_are():
    assert listed([["2024-03-11", "O'Brien 2", "see C:\\new"], ["1e5", "482913", None]]).splitlines()[1:] == [
        "2024-03-11,O'Brien 2,see C:\\new",
        "1e5,482913,",
    ]


@pytest.mark.parametrize(
    "cell", ["'t Hart", "'s-Hertogenbosch", "'", "C:\\new\\table", "'quoted'", "'90s man"]
)
def test_an_apostrophe_or_a_backslash_in_somebody_elses_sheet_stays(cell):
    assert read(f"side,remarks\ns1,{cell}\n".encode()).text("remarks") == [cell]


def test_a_marked_cell_still_loses_its_mark_after_it_was_edited():
    listing = listed([["s1", "+44 user", "one\ntwo"]]).replace("user", "user\tAsh").replace("\\n", " and ")
    sheet = read(listing.encode())
    assert sheet.text("speaker_name") + sheet.text("remarks") == ["+44 user\tAsh", "one and two"]


def test_a_listing_that_is_imported_unedited_keeps_a_merge(tmp_path, cli):
    with new_corpus(tmp_path / "lab") as corpus:
        sides = [add_call(corpus, case=case)[0] for case in ("Elm", "Oak")]
        speakers = [annotate(corpus, side, "+447700900500 user", remarks="- one\n- two") for side in sides]
        merge_speakers(corpus, *speakers)
        listing = cli("-C", corpus.folder, "sides", "--reveal", "--format", "csv").stdout
        before = all_rows(corpus)
        (tmp_path / "sides.csv").write_text(listing)
        cli("-C", corpus.folder, "import", "labels", tmp_path / "sides.csv", "--replace")
        assert all_rows(corpus) == before


# Each text, and its cell in a listing of release 0.1.0.
OLD_CELLS = {
    "+447700900500 user": "'+447700900500 user",
    "'t Hart": "'t Hart",
    "'=x": "'=x",
    "one\ttwo\nthree": "one\\ttwo\\nthree",
    "-a\x1bb": "'-a\\x1bb",
    "=C:\\new": "'=C:\\new",
    "12.0": "12.0",
    "007": "007",
    "NA": "NA",
}


@pytest.mark.parametrize("listing", ["as written", "saved again", "of release 0.1.0"])
def test_awkward_names_and_remarks_are_no_change_when_imported_again(tmp_path, cli, listing):
    with new_corpus(tmp_path / "lab") as corpus:
        rows = [COLUMNS]
        for text, cell in OLD_CELLS.items():
            side = add_call(corpus)[0]
            annotate(corpus, side, text, remarks=f"{text} ")
            rows.append([side, cell, f"{cell} "])
        written = cli(
            "-C",
            corpus.folder,
            "sides",
            "--reveal",
            "--format",
            "csv",
            "--columns",
            "side,speaker_name,remarks",
        ).stdout
        data = {
            "as written": written.encode(),
            "saved again": as_a_spreadsheet_saves(written),
            "of release 0.1.0": "\n".join(map(",".join, rows)).encode(),
        }
        (tmp_path / "sides.csv").write_bytes(data[listing])
        before = all_rows(corpus)
        cli("-C", corpus.folder, "import", "labels", tmp_path / "sides.csv", "--replace")
        assert all_rows(corpus) == before


def test_a_marked_cell_is_stored_though_it_looks_like_no_value(tmp_path, cli):
    with new_corpus(tmp_path / "lab") as corpus:
        side = add_call(corpus)[0]
        (tmp_path / "sides.csv").write_text(listed([[side, "NA", "-"]]))
        cli("-C", corpus.folder, "import", "labels", tmp_path / "sides.csv")
        assert side_of(corpus, side).speaker and side_of(corpus, side).text(corpus.keys, "remarks") == "-"
