from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from corpus.errors import BadInput
from corpus.formats.tables import SheetOptions
from corpus.intake import call_times
from corpus.intake.calls_sheet import read_calls
from corpus.records.calls import CallDetails, Party


def read_file(path, **options):
    return read_calls(
        path, "GB", "Europe/London", lambda kind, text: f"{kind}:{text}", SheetOptions(**options)
    )


@pytest.fixture
def read(tmp_path):
    def read(*lines, **options):
        (tmp_path / "calls.csv").write_text("\n".join(lines), encoding="utf-8")
        return read_file(tmp_path / "calls.csv", **options)

    return read


def utc(text):
    return datetime.fromisoformat(text + "Z").timestamp()


def find_held_back(matched, paths):
    return set(paths).difference(matched.calls, matched.without_row)


def test_the_sheet_as_a_spreadsheet_saved_it_gives_the_same_calls(shared):
    paths = sorted((shared / "delivery/calls").iterdir())
    clean, saved = (
        read_file(shared / "delivery" / name).match(paths) for name in ("calls.csv", "calls-as-saved.csv")
    )
    assert (len(saved.calls), saved.problems, saved.without_row, saved.notes) == (80, [], [], [])
    for ours, theirs in zip(saved.calls.values(), clean.calls.values(), strict=True):
        assert (ours.case.casefold(), ours[1:]) == (theirs.case.casefold(), theirs[1:])
    assert saved.calls[paths[0]].case == "Juniper"
    assert saved.calls[paths[0]].details[:5] == (
        *(utc("2024-03-11 13:05:16"), 41, "out"),
        *("number:+447700900500", "number:+447700900845"),
    )


@pytest.mark.parametrize(
    "start",
    [
        *(
            "2024-06-13 14:05:00",
            "2024-06-13T13:05Z",
            "2024-06-13 15:05:00+02:00",
            "2024/6/13 14.05",
            "2024-06-13 14.05",
        ),
        *(
            "13-06-2024 14:05:00",
            "13.6.24 14:05",
            "6/13/2024 2:05:00 PM",
            "13-Jun-24 13:05 UTC",
            "13/06/2024 08:35 -0430",
        ),
        *(
            "Thursday, June 13th, 2024 at 2:05 p.m.",
            "20240613140500",
            "20240613_1405",
            "45456.586805556",
            "1718283900",
        ),
        "2024-06-13 14:05:00.250",
    ],
)
def test_every_spelling_of_a_start_gives_the_same_moment(read, start):
    assert read("file;start", f"a;{start}").calls[0].details.start == utc("2024-06-13 13:05")


def test_the_date_may_have_a_column_of_its_own(read):
    [call] = read("File,Date,Start time,End time", "a,31/01/2024,23:59:30,00:01:00").calls
    assert (call.details.start, call.details.duration) == (utc("2024-01-31 23:59:30"), 90)


def test_one_date_settles_the_order_for_its_column(read):
    assert read("file,start", "a,02/03/2024", "b,02/13/2024").calls[0].details.start == utc(
        "2024-02-03 00:00"
    )
    assert read("file,start", "a,02/03/2024", "b,13/02/2024").calls[0].details.start == utc(
        "2024-03-02 00:00"
    )


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ("02/03/2024", "04/03/2024", "2 March 2024 or 3 February 2024. Pass --dates dmy or --dates mdy"),
        ("24-03-11", "24-03-12", "--dates dmy or --dates ymd"),
        ("13/03/2024", "03/14/2024", "mixes orders"),
        ("2024-12-03", "13/03/2024", "swapped day and month"),
    ],
)
def test_a_column_of_dates_that_could_be_read_two_ways_is_refused(read, first, second, message):
    with pytest.raises(BadInput, match=message):
        read("file,start", f"a,{first}", f"b,{second}")


def test_the_order_of_dates_can_be_given(read):
    calls = read("file,start", "a,02/03/2024", "b,13/03/2024", dates="mdy")
    assert (calls.calls[0].details.start, calls.sheet.faulty) == (utc("2024-02-03 00:00"), {1})


def test_calls_across_a_clock_change_keep_their_length(read):
    calls = read(
        "file,start,end",
        "spring,2024-03-31 00:59:00,2024-03-31 02:01:00",
        "autumn,2024-10-27 01:59:00,2024-10-27 01:01:00",
        "later,2024-10-27 01:59:00,2024-10-27 02:01:00",
    ).calls
    assert [call.details.duration for call in calls] == [120] * 3
    assert [f"{datetime.fromtimestamp(call.details.start, UTC):%H:%M}" for call in calls] == [
        "00:59",
        "00:59",
        "01:59",
    ]


def test_a_time_that_the_clocks_skipped_or_repeated_needs_its_offset(read):
    skipped, repeated = read("file,start", "a,2024-03-31 01:30", "b,2024-10-27 01:30").sheet.problems()
    assert "went forward" in skipped
    assert "2024-10-27 01:30:00+01:00 or 2024-10-27 01:30:00+00:00" in repeated


@pytest.mark.parametrize("header", ["file,start,end,duration", "file,start,unknown,duration"])
@pytest.mark.parametrize("first", ["2024-03-26", "2024-10-22"])
def test_a_large_sheet_gives_the_same_times_as_a_small_one(read, monkeypatch, first, header):
    starts = [datetime.fromisoformat(first) + timedelta(minutes=37 * n) for n in range(400)]
    lines = [header]
    lines += [
        f"{n},{at},{at + timedelta(minutes=n % 90 - 1)},{n if n % 5 == 0 else ''}"
        for n, at in enumerate(starts)
    ]
    small = read(*lines)
    monkeypatch.setattr(call_times, "_MANY_ROWS", 0)
    large = read(*lines)
    assert (large.calls, large.sheet.problems()) == (small.calls, small.sheet.problems())


def test_numbered_empty_rows_repeated_headers_and_placeholders_are_nothing(read):
    calls = read(
        "n,file,case,start,duration", "1,a,NA,-,n/a", "2,,,,", "n,file,case,start,duration", "3,b,,,x,y"
    )
    assert list(calls.sheet.rows) == [2, 5]
    assert [(call.case, call.details) for call in calls.calls] == [(None, CallDetails())] * 2
    assert calls.sheet.faulty == {1}


def test_the_handset_belongs_to_the_target(read):
    out, into = read(
        "file,caller,called,imei,direction",
        "a,101,102,35693803564380,Out",
        "b,101,102,35693803564380,incoming",
    ).calls
    one, two, imei = "number:+44101", "number:+44102", "imei:35693803564380"
    assert (
        out.details.split_parties("caller")
        == out.details.split_parties("target")
        == {"a": Party(one, two, imei, None), "b": Party(two, one, None, None)}
    )
    caller, target = Party(one, two, None, None), Party(two, one, imei, None)
    assert into.details.split_parties("caller") == {"a": caller, "b": target}
    assert into.details.split_parties("target") == {"a": target, "b": caller}


def test_a_bad_row_holds_back_its_own_file_and_no_other(read):
    sheet = read("file,calling_number,mast", "a.wav,4.41E+11,x", "b.wav,999,", "gone.wav,999,", "b.wav,999,y")
    paths = [Path(name) for name in ("a.wav", "b.wav", "c.wav")]
    matched = sheet.match(paths)
    assert (list(matched.calls), find_held_back(matched, paths), matched.without_row) == (
        [Path("b.wav")],
        {Path("a.wav")},
        [Path("c.wav")],
    )
    assert matched.problems[0].startswith('calls.csv row 2: calling_number "4.41E+11" was rounded')
    assert matched.notes == ['calls.csv row 4: no file "gone.wav".']
    assert '"mast"' in sheet.notes[0]


def test_a_row_that_could_mean_two_files_is_refused(read):
    paths = [Path("/d/march/1.wav"), Path("/d/april/1.wav")]
    matched = read("file,case", "1.wav,X").match(paths)
    assert (matched.calls, find_held_back(matched, paths)) == ({}, set(paths))
    assert "april" in matched.problems[0] and "march" in matched.problems[0]
    matched = read("file,case", r"April\1.wav,Y", "march/1,X").match(paths)
    assert [matched.calls[path].case for path in paths] == ["X", "Y"]


def test_two_rows_that_disagree_about_a_file_are_refused(read):
    paths = [Path("1.wav")]
    assert find_held_back(read("file,case", "1.wav,X", "1.WAV,Y").match(paths), paths) == {Path("1.wav")}


def test_the_files_of_one_call_share_what_their_rows_say(read):
    left, right = read("file,call,channel,caller", "l.wav,7,left,999", "r.wav,7,2,").calls
    assert (left.channel, right.channel, right.details.calling_number) == (0, 1, "number:+44999")


@pytest.mark.parametrize("second", ["r.wav,7,a,999", "r.wav,7,,999", "r.wav,7,b,112", "gone.wav,7,b,999"])
def test_no_half_of_a_call_goes_in_without_the_other(read, second):
    paths = [Path("l.wav"), Path("r.wav")]
    matched = read("file,call,channel,caller", "l.wav,7,a,999", second).match(paths)
    assert not matched.calls and Path("l.wav") in find_held_back(matched, paths)
