import csv
import gzip
import io
import subprocess
import sys
from datetime import datetime, time

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpus.errors import BadInput, Problems
from corpus.formats import table_parsers, text_files
from corpus.formats.tables import AS_SAVED, SheetOptions, parse_sheet, read_sheet

COLUMNS = {"file": ["filename"], "speaker": [], "start": []}
CLEAN = "file,speaker,start\none.wav,José,1.5\ntwo.wav,Zoë,20\n"


@pytest.fixture(params=["by the csv module", "by Arrow where it can"])
def read(request, monkeypatch):
    if request.param == "by the csv module":
        monkeypatch.setattr(table_parsers._Delimited, "_read_rectangle", lambda *_: None)

    def read(content, columns=COLUMNS, required=(), **options):
        data = content.encode() if isinstance(content, str) else content
        return parse_sheet("s.csv", data, columns, required, SheetOptions(**options))

    return read


def workbook(path, **worksheets):
    book = openpyxl.Workbook()
    for title, rows in worksheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", "\n\n , ,\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " | "),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", ";").replace("1.5", "1,5"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Calls, by file\n\nPrinted on Monday\n" + CLEAN,
        "File\n" + CLEAN,
        CLEAN.replace("file,speaker,start", " File Name ,SPEAKER,Start:"),
        CLEAN.replace("José", ' "José" '),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
    ],
)
def test_a_sheet_reads_the_same_however_it_was_saved(read, content):
    sheet = read(content)
    assert sheet.text("file") == ["one.wav", "two.wav"]
    assert sheet.column("speaker").to_pylist() == ["José", "Zoë"]
    assert sheet.seconds("start") == [1.5, 20]
    assert (sheet.problems(), sheet.unknown) == ([], [])


@given(
    st.lists(st.tuples(*[st.text('aé;," \n1', max_size=4).map("x{}x".format)] * 3), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
)
def test_whatever_the_csv_module_writes_is_read_back_or_refused(rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([COLUMNS, *rows])
    if any(line.count(separator) > 1 for row in rows for cell in row for line in cell.split("\n")[1:]):
        return
    sheet = parse_sheet("s", text.getvalue().encode(), COLUMNS, (), AS_SAVED)
    assert list(zip(*map(sheet.text, COLUMNS), strict=True)) == rows


def test_every_bad_cell_is_named_with_the_row_that_a_spreadsheet_shows(read):
    sheet = read("Title,,\n\nfile,speaker,start\na,,x\n\nb,,2\nc,,\n")
    sheet.numbers("start")
    with pytest.raises(Problems) as refusal:
        sheet.check()
    assert refusal.value.problems == (
        's.csv row 4: start "x" is not a number.',
        "s.csv row 7: start is empty.",
    )


def test_many_rows_with_one_fault_share_a_line(read):
    sheet = read("file,start\n" + "a,x\n" * 7 + "a,1\na,x\n")
    sheet.numbers("start")
    assert sheet.problems() == ['s.csv rows 2-8, 10: start "x" is not a number.']
    assert sheet.faults.lines(at_most=6)[0].startswith("s.csv rows 2-7 and 2 more: ")


def test_a_second_table_does_not_turn_the_first_into_a_title(read):
    sheet = read("file,start\na,1\n\nfile,start,speaker\nb,2,Bo\n")
    assert (sheet.text("file"), sheet.faulty) == (["a", "file", "b"], {1, 2})


def test_a_row_with_more_cells_than_the_header_is_a_fault(read):
    assert read("file,start\na,1,5\nb,2,\n").faulty == {0}


@pytest.mark.parametrize("last", ["c,3,Cy", 'c,3,Cy"'])
def test_a_stray_quotation_mark_does_not_swallow_rows(read, last):
    with pytest.raises(BadInput, match=r"row 2.*quotation mark"):
        read(f'file,start,speaker\na,1,"Al\nb,2,Bo\n{last}\n')


@pytest.mark.parametrize("ending", ["", "\n"])
def test_a_quotation_mark_that_is_still_open_at_the_end_is_refused(read, ending):
    with pytest.raises(BadInput, match="row 3: a quotation mark is never closed"):
        read(f'file,speaker\na,Al\nb,"Bo{ending}')


def test_a_row_may_begin_with_a_space_before_a_quotation_mark(read):
    assert read('file,speaker\na,Al\n "b",Bo\n').text("file") == ["a", "b"]


def test_arrow_is_loaded_only_to_read_a_sheet_and_pandas_never(tmp_path):
    (tmp_path / "even.csv").write_text(CLEAN + ",,\n", encoding="utf-8")
    (tmp_path / "ragged.csv").write_text(CLEAN + "\n'=a\nb,,1,2\n", encoding="utf-8")
    code = """
import sys, pathlib
from corpus.formats.annotations import read_span_file
from corpus.formats.tables import read_sheet
assert "pyarrow" not in sys.modules
for path in pathlib.Path(sys.argv[1]).glob("*.csv"):
    sheet = read_sheet(path, ["file", "start", "side"], by_name=True)
    sheet.column("file"), sheet.text("file"), sheet.words("side"), sheet.seconds("start")
print("pyarrow" in sys.modules, "pandas" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True) == "True False\n"


def test_unknown_columns_are_reported_and_can_be_mapped(read):
    sheet = read("Opname,Mast,file\na,b,c\n", columns=COLUMNS)
    assert (sheet.text("file"), sheet.unknown) == (["c"], ["Opname", "Mast"])
    sheet = parse_sheet("s", b"Opname,file\na,c\n", COLUMNS, (), SheetOptions({"opname": "File"}))
    assert (sheet.text("file"), sheet.unknown) == (["a"], ["file"])


def test_two_columns_with_one_meaning_are_refused(read):
    with pytest.raises(BadInput, match=r"column 1.*column 3.*could be file"):
        read("file,start,File\na,1,b\n")


def test_a_missing_column_is_named_beside_those_that_are_there(read):
    with pytest.raises(BadInput, match=r'no column "file".*"Opname", "Begin".*--column'):
        read("Opname;Begin\na;1\n", required=["file"])


@pytest.mark.parametrize(
    "content", ["a b 0.5\nc d -1e3\n", " a  b\t0.5 \nc d   -1e3\n", "a b 0,5\nc d -1000,0\n"]
)
def test_a_kaldi_list_has_no_header(read, content):
    sheet = read(content, columns=["score"])
    assert sheet.headers == ("", "", "")
    assert (sheet.text(0), sheet.text(1), list(sheet.numbers(2))) == (["a", "c"], ["b", "d"], [0.5, -1000])


@pytest.mark.parametrize(
    "content",
    ["Scores\n;x 1;y\na;1,5;2\nb;3;4\n", '"x 1","y"\n"a",1.5,2\n"b",3,4\n', "\tx 1\ty\na\t1.5\t2\nb\t3\t4"],
)
def test_a_matrix_is_read_by_position(read, content):
    sheet = read(content, columns=["score"])
    assert (sheet.headers, sheet.text(0)) == (("", "x 1", "y"), ["a", "b"])
    assert [list(sheet.numbers(column)) for column in (1, 2)] == [[1.5, 3], [2, 4]]


@pytest.mark.parametrize("title", ["", "Scores of 3 sides, by system X\n"])
def test_a_triangle_of_scores_keeps_its_header(read, title):
    sheet = read(title + ",a,b,c\na,,,\nb,1.5,,\nc,2,,\nd,3,4,\n", columns=["score"])
    assert (sheet.headers, sheet.text(2), sheet.problems()) == (("", "a", "b", "c"), ["", "", "", "4"], [])


def test_truth_values_are_read_in_their_usual_spellings(read):
    sheet = read("n,same\n1,Yes\n2,FALSE\n3,1\n4,nontarget\n", columns=["n", "same"])
    assert list(sheet.booleans("same")) == [True, False, True, False]
    sheet.booleans("n")
    assert sheet.faulty == {1, 2, 3}


def test_gzip_is_unpacked(tmp_path):
    (tmp_path / "s").write_bytes(gzip.compress(CLEAN.encode()))
    assert read_sheet(tmp_path / "s", COLUMNS).text("speaker") == ["José", "Zoë"]


def test_a_workbook_gives_its_typed_cells_as_text(tmp_path):
    rows = [[], [], [None, "Calls"], [None, *COLUMNS], [None, 447700900123, "#REF!", time(0, 1, 2, 500000)]]
    rows.append([None, 1.25, True, datetime.fromisoformat("2024-03-11 13:05")])
    sheet = read_sheet(workbook(tmp_path / "s.csv", notes=[["Read me"]], calls=rows), COLUMNS)
    assert list(sheet.rows) == [5, 6]
    assert [sheet.text(name) for name in COLUMNS] == [
        ["447700900123", "1.25"],
        ["#REF!", "True"],
        ["00:01:02.500000", "2024-03-11 13:05:00"],
    ]


def test_a_cell_that_is_merged_downward_counts_for_each_row(tmp_path):
    path = workbook(
        tmp_path / "s.xlsx", s=[[], [None, *COLUMNS], [None, "a", "Al"], [None, "b"], [None, "c"]]
    )
    book = openpyxl.load_workbook(path)
    book["s"].merge_cells("C3:C4")
    book.save(path)
    assert read_sheet(path, COLUMNS).text("speaker") == ["Al", "Al", ""]


def test_of_two_likely_worksheets_one_must_be_chosen(tmp_path):
    path = workbook(tmp_path / "s.xlsx", March=[list(COLUMNS), ["a"]], April=[["file", "start"], ["b"]])
    with pytest.raises(BadInput, match=r'"March", "April".*--worksheet'):
        read_sheet(path, COLUMNS)
    assert read_sheet(path, COLUMNS, options=SheetOptions(worksheet="april")).text("file") == ["b"]


def test_a_cell_in_a_far_corner_of_a_worksheet_is_refused_before_it_is_loaded(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "file"
    book.save(tmp_path / "s.xlsx")
    with pytest.raises(BadInput, match="limit"):
        read_sheet(tmp_path / "s.xlsx", COLUMNS)


def test_parquet_keeps_its_numbers_exact(tmp_path):
    table = pa.table(
        {"File": ["a", None, "c"], "start": [0.1 + 0.2, None, 1e-300], "speaker": [7, None, None]}
    )
    pq.write_table(table, tmp_path / "s")
    sheet = read_sheet(tmp_path / "s", COLUMNS)
    assert (list(sheet.rows), sheet.text("speaker")) == ([1, 3], ["7", ""])
    assert np.array_equal(sheet.numbers("start"), [0.1 + 0.2, 1e-300])


@pytest.mark.parametrize(
    "content",
    [b"", b"\n\n", b"PK\x03\x04junk", b"PAR1junk", b"RIFF\0\0\0\0\x81", b"\x1f\x8bjunk", b"\xd0\xcf\x11\xe0"],
)
def test_what_is_no_table_is_refused_by_name(tmp_path, content):
    (tmp_path / "s.csv").write_bytes(content)
    with pytest.raises(BadInput, match=r"^s\.csv "):
        read_sheet(tmp_path / "s.csv", COLUMNS)


def test_a_sheet_past_the_limits_is_refused(tmp_path, read):
    with (tmp_path / "s.csv").open("wb") as file:
        file.truncate(text_files.MAX_BYTES + 1)
    with pytest.raises(BadInput, match="1,024 MB"):
        read_sheet(tmp_path / "s.csv")
    with pytest.raises(BadInput, match="20,001 columns"):
        read("file,start" + ",x" * 19_999)


@pytest.mark.parametrize("form", ["titled triangle", "as R writes it"])
def test_a_matrix_with_gaps_keeps_its_header(tmp_path, form):
    names = [f"side{letter}" for letter in "abcdefghij"]
    if form == "titled triangle":
        rows = [
            ["Session: x", " 2024"],
            [],
            ["", *names],
            *([name, *["0.5"] * n] for n, name in enumerate(names, 1)),
        ]
        rows = [",".join(row) for row in rows]
    else:
        rows = [
            " ".join(names),
            *(" ".join([name, *["NA"] * (10 - n), *["0.5"] * n]) for n, name in enumerate(names)),
        ]
    (path := tmp_path / "scores.txt").write_text("\n".join(rows))
    sheet = read_sheet(path)
    assert list(sheet.headers[1:]) == sheet.text(0) == names
