"""The shared delivery, from its calls to an export, against the delivered files themselves."""

import csv
import io
import math
import shutil
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import soundfile

EVERYTHING = "[speakers]\ncalibration = 0\n[trials]\nsame_day = true\n[audio]\nedit = 'full'"


def sheet(shared, name):
    return list(csv.DictReader((shared / f"delivery/{name}.csv").read_text().splitlines()))


def origins(cli, lab):
    rows = csv.DictReader(io.StringIO(cli("-C", lab, "sides", "--reveal", "--format", "csv").stdout))
    return {row["side"]: (row["file"], row["channel"]) for row in rows}


def anonymised(shared, file, channel):
    """The source's samples, with the sheet's names on either channel zeroed."""
    samples = soundfile.read(shared / "delivery/calls" / file, dtype="int16")[0][:, "ab".index(channel)]
    for span in sheet(shared, "spans"):
        if (span["file"], span["kind"]) == (file, "anonymise"):
            samples[math.floor(Decimal(span["start"]) * 8000) : math.ceil(Decimal(span["end"]) * 8000)] = 0
    return samples


def subset(out, name):
    return pd.read_parquet(out / f"{name}.parquet")


def test_every_name_and_its_echo_are_zero_and_every_other_sample_is_the_sources(delivered, shared, cli):
    origin, out, zeros = origins(cli, delivered / "lab"), delivered / "out", 0
    echoes = subset(out, "spans").query("kind == 'echo'")
    names = [span for span in sheet(shared, "spans") if span["kind"] == "anonymise"]
    sides = pd.concat([subset(out, "calibration"), subset(out, "test")])
    for side in sides.itertuples():
        samples, rate = soundfile.read(out / side.audio, dtype="int16")
        assert rate == 8000
        file, channel = origin[side.side]
        expected = anonymised(shared, file, channel)
        assert np.count_nonzero(expected == 0) == round(side.zeroed_seconds * 8000)  # A-law has no zero
        in_call = [name for name in names if name["file"] == file]
        for echo in echoes[echoes.side == side.side].itertuples():
            assert any(
                float(n["start"]) - 0.1 < echo.start < echo.end < float(n["end"]) + 2.6 for n in in_call
            )
            expected[round(echo.start * 8000) : round(echo.end * 8000)] = 0
        assert np.array_equal(samples, expected)
        for end in (round(float(name["end"]) * 8000) for name in in_call if name["channel"] != channel):
            assert not samples[end : end + 4000].any()
        zeros += side.zeroed_seconds > 0
    assert len(sides) > 140 and zeros > 80


def test_no_speaker_is_in_two_subsets(delivered, shared, cli):
    origin = origins(cli, delivered / "lab")
    reader = {(row["file"], row["channel"]): row["speaker"] for row in sheet(shared, "labels")}
    calibration, test = (
        {reader[origin[side]] for side in subset(delivered / "out", name).side}
        for name in ("calibration", "test")
    )
    assert (len(calibration), calibration & test) == (15, set())
    assert len(test) >= 20


def test_with_one_side_approved_the_other_partys_echo_is_zeroed(delivered, shared, cli, tmp_path):
    lab, out = shutil.copytree(delivered / "unapproved", tmp_path / "lab"), tmp_path / "out"
    (tmp_path / "request.toml").write_text(EVERYTHING)
    cli("-C", lab, "approve", "--where", "channel=a", "--reason", "only the callers", "--yes")
    cli("-C", lab, "export", tmp_path / "request.toml", out, "--audio")
    origin, spans = origins(cli, lab), pd.read_parquet(out / "spans.parquet")
    other_speech = left = 0
    for side in subset(out, "test").itertuples():
        file, channel = origin[side.side]
        expected, samples = anonymised(shared, file, "a"), soundfile.read(out / side.audio, dtype="int16")[0]
        for span in spans[(spans.side == side.side) & (spans.kind == "echo")].itertuples():
            expected[round(span.start * 8000) : round(span.end * 8000)] = 0
        assert channel == "a" and np.array_equal(samples, expected)
        own, other, kept = (
            np.square(x[: len(x) // 400 * 400].reshape(-1, 400), dtype=float).mean(axis=1)
            for x in (anonymised(shared, file, "a"), anonymised(shared, file, "b"), samples)
        )
        theirs = (other > np.percentile(other, 95) / 10) & (other > 30 * own) & (own > 0)
        other_speech, left = other_speech + theirs.sum(), left + np.count_nonzero(kept[theirs])
    assert other_speech > 5000 and left / other_speech < 0.02


@pytest.fixture(scope="module")
def secrets(shared):
    found = set()
    for call in sheet(shared, "calls"):
        found |= {call["file"][:-4], call["case"], call["imei"][:14], call["imsi"]}
        found |= {
            call["calling_number"][1:],
            call["called_number"][1:],
            call["start"][:10],
            call["start"][11:],
        }
        found.add(call["start"][:10].replace("-", ""))
    for side in sheet(shared, "labels"):
        found |= {side["speaker"], side["remarks"]}
    return {text.casefold() for text in found if len(text) >= 5} | {"checked before delivery"}


def test_no_byte_of_the_export_identifies_anyone(delivered, shared, cli, secrets, tmp_path):
    request, out = tmp_path / "request.toml", tmp_path / "out"
    dated = "# for Juniper\n[sides]\nstart = { min = 2024-03-11 13:05:16 }"
    request.write_text((shared / "delivery/request.toml").read_text().replace("[sides]", dated))
    also = ("--also", "csv,kaldi,textgrid,rttm", "--for", "reader 27")
    cli("-C", delivered / "lab", "export", request, out, "--audio", *also)
    assert {"juniper", "2024-03-11", "13:05:16", "reader 27"} <= secrets
    texts = {"paths": " ".join(str(path.relative_to(out)) for path in out.rglob("*"))}
    for path in (path for path in out.rglob("*") if path.is_file()):
        data = path.read_bytes()
        if path.suffix == ".wav":  # the samples are compared above; there must be nothing beside them
            assert (data[36:40], int.from_bytes(data[40:44], "little")) == (b"data", len(data) - 44)
        elif path.suffix == ".parquet":  # compression would hide a name
            table = pq.read_table(path)
            assert not any("time" in str(kind) or "date" in str(kind) for kind in table.schema.types)
            texts[path.name] = data.decode("latin-1") + str(table.to_pydict())
        else:
            texts[str(path)] = data.decode()
    everything = "\n".join(texts.values()).casefold()
    assert [secret for secret in [*secrets, str(delivered).casefold()] if secret in everything] == []
