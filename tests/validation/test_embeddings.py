import json

import numpy as np
import pandas as pd
import pytest

from corpus.dataset.clips import list_clips
from corpus.errors import BadInput, Damaged
from corpus.validation.embeddings import embed, read_embeddings, write_embeddings
from corpus.validation.scores import score
from tests.validation.exports import make_export


def test_the_baseline_runs_the_whole_loop_and_leaves_out_a_side_without_speech(cli, spoken):
    assert "under 2 s of speech: s5x0" in cli("embed", spoken.folder).stderr
    cli("score", spoken.folder, "--snorm")
    figures = json.loads(cli("evaluate", spoken.folder, "--format", "json").stdout)
    assert figures["cllr_min"] < 0.3
    assert figures["sizes"]["test"]["left_out"] == 11
    assert figures["systems"][0]["fitted_on"] == ["reference"]
    assert "It is not a casework system." in (spoken.folder / "validation/report.html").read_text()


def test_the_baseline_takes_no_labels_from_calibration_and_nothing_from_the_test(tmp_path):
    sizes = {"calibration": 7, "test": 2}
    export = make_export(tmp_path / "out", sizes, audio=True)
    expected = embed(export).of(export.clips("calibration"))
    other = make_export(tmp_path / "other", sizes | {"test": 1}, audio=True)
    other._sides["calibration"] = other.sides("calibration").set_column(1, "speaker", [list("ab" * 10 + "c")])
    assert embed(other).of(export.clips("calibration")) == pytest.approx(expected, abs=1e-12)


def test_audio_that_changed_since_the_export_is_refused(spoken):
    spoken.audio_path("s0x0").write_bytes(spoken.audio_path("s0x1").read_bytes())
    with pytest.raises(Damaged, match=r"s0x0\.wav has changed"):
        embed(spoken)


def test_embeddings_of_another_export_are_refused(spoken, export_elsewhere):
    write_embeddings(spoken, embed(spoken)).rename(export_elsewhere.folder / "embeddings.parquet")
    with pytest.raises(BadInput, match="another export"):
        read_embeddings(export_elsewhere)


@pytest.fixture
def export_elsewhere(tmp_path):
    return make_export(tmp_path / "elsewhere", {"test": 4, "reference": 4}, silent=["s0x0"])


WRITERS = {
    "keys.npz": lambda p, names, v: np.savez(p, **dict(zip(names, v, strict=True))),
    "two.npz": lambda p, names, v: np.savez(p, names=[f"audio/{name}.wav" for name in names], embeddings=v),
    "lists.parquet": lambda p, names, v: pd.DataFrame({"Side": names, "xvector": list(v)}).to_parquet(p),
    "wide.parquet": lambda p, names, v: (
        pd.DataFrame(v, columns=list("abcde")).assign(side=names).to_parquet(p)
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_embeddings_from_a_file_give_cosine_and_snorm_scores(export_elsewhere, tmp_path, name):
    export, names = export_elsewhere, list_clips(export_elsewhere)
    vectors = np.random.default_rng(0).normal(1, 1, (len(names), 5))
    WRITERS[name](tmp_path / name, names[::-1], vectors[::-1])
    embeddings, trials = read_embeddings(export, tmp_path / name), export.trial_rows("test")
    lengths = np.linalg.norm(vectors, axis=1)
    cosine = vectors @ vectors.T / np.outer(lengths, lengths)
    standard = (cosine - cosine[:, 12:].mean(axis=1, keepdims=True)) / cosine[:, 12:].std(
        axis=1, keepdims=True
    )
    for snorm, table in ((False, cosine), (True, (standard + standard.T) / 2)):
        expected = np.where(trials.known == 0, np.nan, table[trials.known, trials.questioned])
        assert score(export, embeddings, snorm).values["test"] == pytest.approx(expected, nan_ok=True)


def test_faulty_embedding_files_are_refused_by_name(cli, export, tmp_path):
    names = list_clips(export)
    vectors = np.ones((len(names), 3))
    np.savez(tmp_path / "good.npz", names=names, embeddings=vectors)
    vectors[5] = np.nan
    np.savez(tmp_path / "bad.npz", names=[names[1], *names[1:]], embeddings=vectors)
    np.savez(tmp_path / "pickled.npz", names=np.array(names, object), embeddings=vectors)
    np.savez(tmp_path / "ragged.npz", s0x0=np.ones(2), s0x1=np.ones(3))
    (tmp_path / "text.npz").write_text("words")

    def refusal(name, *options):
        return cli("score", export.folder, "--embeddings", tmp_path / name, *options, status=1).stderr

    assert all(
        part in refusal("bad.npz") for part in ("s0x0 has no", "s0x1 has 2", "s1x2 has an embedding that")
    )
    assert all("is not a Parquet or .npz" in refusal(f"{name}.npz") for name in ("pickled", "ragged", "text"))
    assert "at least 10 reference sides" in refusal("good.npz", "--snorm")
    assert "never overwritten" in refusal("good.npz", "--output", export.folder / "test.parquet")
