import json
import re
import tomllib

import pytest
import soundfile

from tests import builders


@pytest.fixture
def run(cli, small):
    return lambda *arguments, **options: cli("-C", small.folder, *arguments, **options)


@pytest.fixture
def request_file(tmp_path):
    def write(text):
        (tmp_path / "request.toml").write_text(text)
        return tmp_path / "request.toml"

    return write


def test_plan_shows_costs_sizes_trials_and_balance_and_warns(run, request_file):
    result = run("plan", request_file("[known]\nnoise = 'no'"))
    assert re.search(r"known +noise = no +6 +0 +12 +6", result.stdout)
    assert re.search(r"test +3 +9 +6 +9 +9 +\d+", result.stdout)
    assert "smd" in result.stdout and "The test subset has 3 speakers" in result.stderr


def test_plan_as_json_has_the_counts_that_export_then_writes(run, request_file, tmp_path):
    planned = json.loads(run("plan", request_file("seed = 2"), "--format", "json").stdout)
    run("export", tmp_path / "request.toml", tmp_path / "out")
    written = json.loads((tmp_path / "out/manifest.json").read_text())["subsets"]
    assert all(written[row["subset"]].items() <= row.items() for row in planned["subsets"])


@pytest.mark.parametrize("command", ["plan", "export"])
def test_an_unmet_request_fails_with_what_would_meet_it(run, request_file, tmp_path, command):
    out = [tmp_path / "out"] * (command == "export")
    result = run(command, request_file("[speakers]\ncalibration = 50"), *out, status=1)
    assert "calibration needs 50 speakers, and 6 qualify" in result.stderr
    assert "[speakers] calibration = 5 gives 6 speakers" in result.stderr
    assert not (tmp_path / "out").exists()


def test_an_empty_corpus_says_that_nothing_is_verified(cli, lab, request_file):
    assert (
        "Only verified sides leave"
        in cli("-C", lab.folder, "plan", request_file("seed = 1"), status=1).stderr
    )
    assert tomllib.loads(cli("-C", lab.folder, "request", "new").stdout)["seed"] == 1
    assert cli("-C", lab.folder, "tabulate", "sides", "snr_db", "--format", "json").stdout == "[]\n"


def test_a_refused_overwrite_is_not_logged_as_an_export(run, request_file, tmp_path):
    run("export", request_file("purpose = 'Case 7'"), tmp_path / "out", "--for", "Ada")
    run("export", tmp_path / "request.toml", tmp_path / "out", status=1)
    (entry,) = json.loads(run("exports", "--format", "json").stdout)
    assert (entry["recipient"], entry["purpose"], entry["sides"]) == ("Ada", "Case 7", 18)


def test_a_new_request_runs_as_it_is_and_with_each_offered_line(run, request_file, tmp_path):
    run("request", "new", tmp_path / "new.toml")
    run("request", "new", tmp_path / "new.toml", status=1)
    run("plan", tmp_path / "new.toml")
    text = (tmp_path / "new.toml").read_text()
    assert re.search(r'# noise = "no" +# no 12, weak 6', text)
    everything = re.sub(r"^# (\w+ = )", r"\1", text, flags=re.MULTILINE)
    assert "cannot be met" in run("plan", request_file(everything), status=1).stderr


def test_a_cases_recording_proposes_an_snr_range_and_a_crop_and_is_not_stored(run, small, tmp_path):
    call, spans = tmp_path / "suspect-smith.wav", tmp_path / "spans.csv"
    soundfile.write(call, builders.conversation(12), 8000)
    spans.write_text("start,end,kind\n0,4,exclude\n")
    stored = set(small.vault.ids())
    assert "Say which channel" in run("request", "new", "--like-known", call, status=1).stderr
    known = ("--like-known", call, "--known-channel", "a")
    questioned = ("--like-questioned", call, "--questioned-channel", "b", "--questioned-spans", spans)
    text = run("request", "new", *known, *questioned).stdout
    request = tomllib.loads(text)
    assert (request["audio"]["known"], request["audio"]["questioned"]) == ({"crop": 4}, {"crop": 2})
    assert request["known"]["snr_db"]["min"] < 53 < request["known"]["snr_db"]["max"]  # 3,770 over 8, RMS
    assert "smith" not in text and set(small.vault.ids()) == stored


def test_tabulate_crosses_two_fields_with_totals(run, small):
    builders.add_call(small)
    assert [line.split() for line in run("tabulate", "language", "noise").stdout.splitlines()] == [
        ["language", "no", "weak", "intermediate", "strong", "(missing)", "total"],
        ["eng", "12", "6", "0", "0", "0", "18"],
        ["(missing)", "0", "0", "0", "0", "2", "2"],
        ["total", "12", "6", "0", "0", "2", "20"],
    ]


def test_tabulate_counts_a_speaker_once_in_a_total(run):
    lines = [line.split()[:2] for line in run("tabulate", "noise", "--speakers").stdout.splitlines()]
    assert [lines[1], lines[2], lines[-1]] == [["no", "6"], ["weak", "6"], ["total", "6"]]


def test_tabulate_draws_durations_and_sides_per_speaker(run, small):
    builders.add_call(small)
    seconds = json.loads(run("tabulate", "seconds", "--format", "json").stdout)
    assert [(row["seconds"], row["sides"]) for row in seconds if row["sides"]] == [
        ("8 to 8.5", 2),
        ("16 to 16.5", 18),
    ]
    assert re.search(r"\n2 +6 +█{40}\n", run("tabulate", "sides", "--where", "noise=no").stdout)
