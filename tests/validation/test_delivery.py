"""The whole loop on real speech, as a laboratory would run it."""

import csv
import io
import json
import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr

from corpus.dataset.reader import Export
from corpus.studies.tracks import analysis_rate
from corpus.validation.case import CaseFile, edit_as_exported, read_case


@pytest.fixture(scope="module")
def lab(cli, shared, tmp_path_factory):
    lab, delivery = tmp_path_factory.mktemp("delivery") / "lab", shared / "delivery"
    cli("init", lab, "--region", "GB", "--timezone", "Europe/London", "--fields", delivery / "fields.toml")
    cli("-C", lab, "ingest", delivery / "calls", "--sheet", delivery / "calls.csv")
    for sheet in ("labels", "spans"):
        cli("-C", lab, "import", sheet, delivery / f"{sheet}.csv")
    cli("-C", lab, "approve", "--reason", "checked before delivery", "--yes")
    return lab


def export_and_validate(cli, lab, request, out, *scoring):
    cli("-C", lab, "export", request, out, "--audio")
    cli("embed", out)
    cli("score", out, *scoring)
    return json.loads(cli("evaluate", out, "--format", "json").stdout)


def test_the_baseline_is_informative_and_a_case_takes_the_same_way_as_a_trial(cli, lab, shared, tmp_path):
    delivery, out = shared / "delivery", tmp_path / "out"
    figures = export_and_validate(cli, lab, delivery / "request.toml", out)
    # Ids are random, so each corpus has another split, and 15 speakers now and then calibrate badly.
    assert json.loads(cli("evaluate", out, "--cross-validate", "--format", "json").stdout)["cllr"] < 0.7
    assert figures["cllr_min"] < 0.5

    request = tmp_path / "cropped.toml"
    request.write_text(
        "[speakers]\ncalibration = 10\ntest = 10\nreference = 8\n"
        '[audio.known]\nedit = "speech"\n[audio.questioned]\ncrop = 6\nrate = 16000\n'
    )
    export_and_validate(cli, lab, request, out := tmp_path / "cropped", "--snorm")
    listing = cli("-C", lab, "sides", "--reveal", "--format", "csv").stdout
    sides = {row["side"]: row for row in csv.DictReader(io.StringIO(listing))}

    def arguments(role, side):
        file = delivery / "calls" / sides[side]["file"].rpartition("/")[2]
        options = [f"--{role}", file, f"--{role}-channel", sides[side]["channel"]]
        if file.name in (delivery / "spans.csv").read_text():  # a sheet of other calls alone is refused
            options += [f"--{role}-spans", delivery / "spans.csv"]
        return options

    trials = pd.read_parquet(out / "validation/llrs.parquet")
    for trial in trials.groupby("same_speaker").head(1).itertuples():
        files = *arguments("known", trial.known_side), *arguments("questioned", trial.questioned_side)
        case = json.loads(cli("compare", out, *files, "--format", "json").stdout)
        assert case["scores"] == pytest.approx([trial.score], abs=1e-6)
        assert case["log10_lr"] == pytest.approx(trial.bounded_log10_lr, abs=1e-5)
        assert files[1].stem not in (out / case["report"]).read_text()

    one_call = (
        "--known",
        files[1],
        "--known-channel",
        "a",
        "--questioned",
        files[1],
        "--questioned-channel",
        "b",
    )
    assert "from one file" in cli("compare", out, *one_call).stderr

    samples, rate = soundfile.read(files[1])
    soundfile.write(
        short := tmp_path / "short.wav", soxr.resample(samples[: 14 * rate, 0], rate, 44100), 44100
    )
    soundfile.write(silent := tmp_path / "silent.wav", 0 * samples[:, 0], rate)
    shutil.copy(short, copy := tmp_path / "copy.wav")
    for known, questioned, message in [
        (files[1], short, "Say which channel"),
        (silent, short, "silent.wav has 0.0 s of speech"),
        (copy, short, "the same audio"),
        (request, short, "cropped.toml"),
    ]:
        assert message in cli("compare", out, "--known", known, "--questioned", questioned, status=1).stderr


def test_resampling_an_export_upward_does_not_make_it_wideband(cli, lab, tmp_path):
    request, out = tmp_path / "request.toml", tmp_path / "out"
    request.write_text("[speakers]\ncalibration = 6\ntest = 6\n[audio]\nrate = 16000\n")
    export_and_validate(cli, lab, request, out)
    assert analysis_rate(Export(out)) == 8000

    known, questioned, *_ = sorted((out / "audio").iterdir())
    samples = soundfile.read(known)[0]
    soundfile.write(narrow := tmp_path / "narrow.wav", soxr.resample(samples, 16000, 8000), 8000)
    assert "samples a second" not in cli("compare", out, "--known", narrow, "--questioned", questioned).stderr

    whistle = 0.05 * np.sin(2 * np.pi * 6000 / 16000 * np.arange(len(samples)))
    soundfile.write(wide := tmp_path / "wide.wav", samples + whistle, 16000)
    heard = edit_as_exported(Export(out), read_case(CaseFile(wide)), "known", "wide")
    assert heard.rate == 16000
    assert np.std(heard.samples[: len(samples) - 2] / 32768 - samples[:-2]) < whistle.std() / 10


def test_a_case_is_refused_any_model_but_the_one_validated(cli, lab, shared, tmp_path):
    (tmp_path / "weights").write_text("0")
    (tmp_path / "own.py").write_text(
        "from pathlib import Path\n"
        "def embed(x, rate): return x[:9] + int(Path(__file__).with_name('weights').read_text()) + 0.01\n"
    )
    out, model = tmp_path / "out", ["--model", f"{tmp_path}/own.py:embed"]
    cli("-C", lab, "export", shared / "delivery/request.toml", out, "--audio")
    for command in (["embed", out, *model], ["score", out], ["evaluate", out]):
        cli(*command)
    known, questioned, *_ = sorted((out / "audio").iterdir())
    case = ["compare", out, "--known", known, "--questioned", questioned]
    soundfile.write(
        narrow := tmp_path / "narrow.wav", soxr.resample(soundfile.read(known)[0], 8000, 6000), 6000
    )
    assert "has 6,000 samples a second, outside" in cli(*case, *model, "--known", narrow).stderr
    assert "none of" in cli(*case, *model, "--known-spans", shared / "delivery/spans.csv", status=1).stderr
    assert "Name that model with --model" in cli(*case, status=1).stderr
    (tmp_path / "weights").write_text("1")
    assert "no longer gives the embeddings" in cli(*case, *model, status=1).stderr
    cli("embed", out)
    assert "was embedded again" in cli(*case, status=1).stderr
