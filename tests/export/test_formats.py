"""Exports as other tools read them."""

import csv
import json
import shutil
import tomllib
from pathlib import Path

import duckdb
import jsonschema
import pandas as pd
import pytest
import soundfile
from praatio import textgrid

from corpus.errors import BadInput
from corpus.export.write import export
from corpus.fields.declarations import Field, Fields
from corpus.formats.annotations import read_tiers
from corpus.formats.fields_file import default_fields
from corpus.schemas.generate import generate_schemas
from corpus.store.corpus import Corpus
from tests import builders

ROOT = Path(__file__).parents[2]
REQUEST = {"audio": {"edit": "full", "questioned": {"crop": 3}}}


@pytest.fixture(scope="module")
def out(built, tmp_path_factory):

    folder = tmp_path_factory.mktemp("formats")
    with Corpus.open(shutil.copytree(built.folder, folder / "lab")) as corpus:
        export(corpus, REQUEST, folder / "out", audio=True, also=["csv,Kaldi", "textgrid, rttm"])
    return folder / "out"


def test_duckdb_joins_trials_to_sides_in_parquet_and_in_csv(out):
    for suffix in ("parquet", "csv"):
        query = f"""
            SELECT same_speaker, round(sum(weight), 9), bool_and((k.speaker = q.speaker) = same_speaker)
            FROM '{out}/test_trials.{suffix}'
            JOIN '{out}/test.{suffix}' k ON k.side = known_side AND k.known
            JOIN '{out}/test.{suffix}' q ON q.side = questioned_side AND q.questioned GROUP BY 1 ORDER BY 1"""
        assert duckdb.sql(query).fetchall() == [(False, 1, True), (True, 1, True)]


@pytest.mark.parametrize("name", ["calibration", "test_trials", "spans", "reference"])
def test_pandas_reads_the_same_from_csv_as_from_parquet(out, name):
    expected = pd.read_parquet(out / f"{name}.parquet")
    found = pd.read_csv(out / f"{name}.csv", dtype=expected.dtypes.to_dict())
    pd.testing.assert_frame_equal(found, expected)


def test_a_label_that_a_spreadsheet_would_run_stays_text(tmp_path):
    fields = Fields([*default_fields(), Field("device", "side", "choice", ("=1+1", "plain"))])
    with builders.new_corpus(tmp_path / "lab", fields=fields) as corpus:
        builders.annotate(corpus, side := builders.add_call(corpus)[0], device="=1+1")
        builders.verify(corpus, side)
        request = {"speakers": {"calibration": 0}, "trials": {"same_day": True}}
        export(corpus, request, tmp_path / "out", also=["csv"])
    assert pd.read_csv(tmp_path / "out/test.csv").device.tolist() == ["'=1+1"]
    assert pd.read_parquet(tmp_path / "out/test.parquet").device.tolist() == ["=1+1"]


def test_the_lir_tables_have_a_source_a_hypothesis_and_a_role(out):
    trials = list(csv.DictReader((out / "lir/trials.csv").read_text().splitlines()))
    assert {(t["hypothesis"], t["source_id"] == t["questioned_source_id"]) for t in trials} == {
        ("1", True),
        ("0", False),
    }
    roles = pd.read_csv(out / "lir/sides.csv", dtype=str).groupby("role").source_id.agg(set)
    assert roles["train"] == set(pd.read_parquet(out / "calibration.parquet").speaker)
    assert roles["test"] == {trial["source_id"] for trial in trials if trial["role"] == "test"}


def test_lir_itself_reads_them(out):
    from lir.data.datasets import feature_data_csv as reader

    columns = {
        "source_id_column": "source_id",
        "label_column": "hypothesis",
        "role_assignment_column": "role",
    }
    ignored = ["known_side", "questioned_side", "questioned_source_id"]
    data = reader.FeatureDataCsvFileParser(out / "lir/trials.csv", ignore_columns=ignored, **columns)
    assert data.get_instances().labels.sum() == 18


def test_kaldis_lists_are_sorted_and_agree_with_each_other_and_the_trials(out):
    lists = {path.name: path.read_text().splitlines() for path in (out / "kaldi/test").iterdir()}
    assert all(lines == sorted(lines) for name, lines in lists.items() if name != "trials")
    speaker, audio, length = (dict(map(str.split, lists[name])) for name in ("utt2spk", "wav.scp", "utt2dur"))
    assert [(u, s) for s, *spoken in map(str.split, lists["spk2utt"]) for u in spoken] == list(
        speaker.items()
    )
    assert all(soundfile.info(out / audio[u]).duration == float(length[u]) for u in speaker)
    assert lists["trials"] == [
        f"{t.known_speaker}-{t.known_side}-known {t.questioned_speaker}-{t.questioned_side}-questioned "
        + ("target" if t.same_speaker else "nontarget")
        for t in pd.read_parquet(out / "test_trials.parquet").itertuples()
    ]
    assert {word for line in lists["trials"] for word in line.split()[:2]} <= speaker.keys()


def test_praatio_and_praat_read_the_spans_and_speech_of_a_clip(out, built):
    clip = f"{built.calls[0][0]}-questioned"
    path = str(out / f"textgrid/{clip}.TextGrid")
    grid = textgrid.openTextgrid(path, includeEmptyIntervals=False, reportingMode="error")
    assert grid.maxTimestamp == soundfile.info(out / f"audio/{clip}.wav").duration
    assert [tuple(entry) for entry in grid.getTier("anonymise").entries] == [
        (0.625125, 0.875375, "anonymise")
    ]
    assert sum(end - start for start, end, _ in grid.getTier("speech").entries) == pytest.approx(3)
    praat = pytest.importorskip("parselmouth", reason="the praat extra is not installed")
    assert praat.praat.call(praat.read(path), "Get number of intervals", 2) == 3


def test_rttm_has_the_partys_speech_under_their_id(out):
    side = pd.read_parquet(out / "test.parquet").iloc[0]
    (tier,) = read_tiers(out / "rttm" / Path(side.audio).with_suffix(".rttm").name)
    assert tier.name == side.speaker
    assert float(sum(i.end - i.start for i in tier.intervals)) == pytest.approx(side.net_seconds)


@pytest.mark.parametrize(
    ("also", "message"), [("txtgrid", 'Did you mean "textgrid"'), ("kaldi", "Add --audio")]
)
def test_a_format_that_cannot_be_written_is_refused_first(small, tmp_path, also, message):
    with pytest.raises(BadInput, match=message):
        export(small, {}, tmp_path / "out", also=[also])


def test_the_json_schemas_have_not_drifted_from_the_models():
    stale = [
        path.name
        for path, text in generate_schemas().items()
        if json.loads(path.read_text()) != json.loads(text)
    ]
    assert stale == [], "run: python -m corpus.schemas.generate"


def test_the_json_schemas_accept_real_files_and_refuse_a_misspelt_key(out):
    schemas = {path.name.split(".")[0]: json.loads(path.read_text()) for path in generate_schemas()}
    jsonschema.validate(json.loads((out / "manifest.json").read_text()), schemas["manifest"])
    for path in [*(ROOT / "docs/requests").iterdir(), ROOT / "schemas/frits.toml"]:
        kind = "fields" if path.name == "fields.toml" or path.parent.name == "schemas" else "request"
        jsonschema.validate(tomllib.loads(path.read_text()), schemas[kind])
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"sides": {"net_seconds": {"minimum": 3}}}, schemas["request"])
