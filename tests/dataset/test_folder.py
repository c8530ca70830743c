import hashlib
import json

import numpy as np
import pyarrow as pa
import pytest
import soundfile

from corpus.dataset import layout
from corpus.dataset.manifest import Counts, LogHead, Manifest, digest_table
from corpus.dataset.reader import Export
from corpus.dataset.writer import ExportWriter
from corpus.disk import whole_folder
from corpus.errors import BadInput, Damaged

SIDES = pa.table(
    {
        "side": ["s1", "s1", "s2"],
        "speaker": ["111111", "111111", "222222"],
        "known": [True, False, True],
        "questioned": [False, True, True],
    }
)
TRIALS = pa.table(
    [["s1", "s2"], ["s2", "s1"], ["111111", "222222"], ["222222", "111111"], [False, False], [0.5, 0.5]],
    layout.TRIALS_SCHEMA.names,
).cast(layout.TRIALS_SCHEMA)
SEGMENTS = pa.table(
    [["s2", "s2"], ["kept", "speech"], [0.0, 0.25], [1.0, 0.5], [2.0, 2.25]], schema=layout.SEGMENTS_SCHEMA
)


@pytest.fixture
def out(tmp_path):
    counts = Counts(speakers=2, sides=2, same_speaker_trials=0, different_speaker_trials=2)
    with whole_folder(tmp_path / "out") as folder:
        writer = ExportWriter(folder)
        writer.write_table("test.parquet", SIDES)
        writer.write_table("test_trials.parquet", TRIALS)
        writer.write_table(layout.SEGMENTS, SEGMENTS)
        writer.write_text(layout.DATASHEET, "# Datasheet\n")
        for clip in layout.name_clips(SIDES):
            soundfile.write(
                writer.create_file(layout.audio_file(clip)), np.arange(8000, dtype=np.int16), 8000
            )
        head = LogHead(seq=1, hash="00")
        writer.finish(Manifest(corpus="c", log=head, request={}, subsets={"test": counts}, audio=True))
    return tmp_path / "out"


def test_what_was_written_reads_back(out):
    export = Export(out)
    assert export.sides("test") == SIDES
    assert export.clips("test") == ["s1-known", "s1-questioned", "s2"]
    samples, rate = export.samples("s2")
    assert (samples.tolist(), rate) == (list(range(8000)), 8000)
    assert export.speech("s2", rate) == [(2000, 4000)]
    assert export.find_faults() == []


def test_a_trial_points_at_the_row_cut_for_its_role(out):
    rows = Export(out).trial_rows("test")
    assert (rows.known.tolist(), rows.questioned.tolist()) == ([0, 2], [2, 1])


def test_the_manifest_has_the_sha256_of_every_other_file(out):
    files = [path for path in out.rglob("*.*") if path.name != "manifest.json"]
    expected = {
        path.relative_to(out).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest() for path in files
    }
    assert json.loads((out / "manifest.json").read_text())["files"] == expected


def test_a_changed_missing_or_stray_file_is_named(out):
    (out / "test.parquet").write_bytes(b"edited")
    (out / "audio/s2.wav").rename(out / "audio/s3.wav")
    (out / "scores.csv").write_text("a recogniser's own file")
    assert Export(out).find_faults() == [
        "audio/s2.wav is missing",
        "test.parquet has changed since it was exported",
        "audio/s3.wav is not in the manifest",
    ]
    with pytest.raises(Damaged, match=r"test\.parquet has changed"):
        Export(out).sides("test")


def test_a_manifest_cannot_name_a_file_outside_the_folder(out):
    manifest = json.loads((out / "manifest.json").read_text())
    manifest["files"]["../elsewhere"] = "0" * 64
    (out / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(Damaged, match="not an export's manifest"):
        Export(out)


def test_a_folder_without_a_manifest_is_not_an_export(tmp_path):
    with pytest.raises(BadInput, match="not an export"):
        Export(tmp_path)


def test_a_folder_is_never_overwritten(out):
    with pytest.raises(BadInput, match="already exists"), whole_folder(out):
        pass
    assert Export(out).find_faults() == []


def test_a_failure_leaves_nothing(tmp_path):
    with pytest.raises(OSError, match="full"), whole_folder(tmp_path / "out") as folder:
        (folder / "half").touch()
        raise OSError("full")
    assert list(tmp_path.iterdir()) == []


def test_of_two_writers_of_one_folder_the_earlier_fails(tmp_path):
    with pytest.raises(BadInput), whole_folder(tmp_path / "out") as first:
        (first / "first").touch()
        with whole_folder(tmp_path / "out") as second:
            (second / "second").touch()
    assert [path.name for path in tmp_path.rglob("*")] == ["out", "second"]


def test_a_digest_follows_the_content_and_not_the_encoding():
    def digest(table, rows=None):
        return digest_table(table.column_names, table.to_batches(rows))

    table = pa.table({"text": ["a", None, "b"], "number": [0.0, None, 2.5], "flag": [True, False, True]})
    coded = table.set_column(0, "text", pa.DictionaryArray.from_arrays([1, None, 0], ["b", "a"]))
    assert digest(table) == digest(table, 1) == digest(coded, 2)
    others = [
        table.take([2, 1, 0]),
        table.set_column(1, "number", pa.array([None, 0.0, 2.5])),
        table.set_column(0, "text", pa.array(["a", "", "b"])),
        table.rename_columns(["words", "number", "flag"]),
    ]
    assert len({digest(other) for other in [table, *others]}) == 5
