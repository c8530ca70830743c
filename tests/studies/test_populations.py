import tomllib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from corpus.audio.edit import write_wav
from corpus.errors import BadInput
from corpus.studies.populations.mock_cases import Design, study_populations
from corpus.validation.embeddings import Embeddings, normalise_rows
from corpus.validation.provenance import System
from corpus.validation.scores import score
from tests.validation.exports import hum, make_export


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    """An export of 24 calibration and 6 test speakers, with generated embeddings and their scores."""
    export, random = (
        make_export(tmp_path_factory.mktemp("p") / "out", {"calibration": 24, "test": 6}),
        np.random.default_rng(0),
    )
    clips = (*export.clips("calibration"), *export.clips("test"))
    vectors = normalise_rows(
        random.normal(size=(30, 6)).repeat(3, axis=0) + 0.8 * random.normal(size=(90, 6))
    )
    embeddings = Embeddings(System("embeddings", "generated", "", ""), clips, vectors)
    return export, score(export, embeddings), embeddings


@pytest.fixture(scope="module")
def tables(simulated):
    return study_populations(*simulated, Design(sizes=(8, 12, 24), repeats=4, by=("Language",))).tables


def scored(simulated, subset):
    export, scores, _ = simulated
    trials = export.trials(subset).to_pandas().assign(score=scores.values[subset])
    return trials.astype(dict.fromkeys(trials.select_dtypes("category"), str))


def balanced(trials):
    share = 1 / trials.groupby(["known_speaker", "questioned_speaker"]).score.transform("size")
    return share / share.groupby(trials.same_speaker).transform("sum")


@pytest.mark.parametrize("method", ["random", "metadata", "most similar", "least similar"])
def test_cllr_and_table_1_match_scikit_learn_on_the_same_populations(simulated, tables, method):
    models = pytest.importorskip("sklearn.linear_model")
    pool, test, parts = scored(simulated, "calibration"), scored(simulated, "test"), []
    for row in tables["members"].query("method == @method and repeat == 1").itertuples():
        own = pool[
            pool.known_speaker.isin(row.speakers[:12]) & pool.questioned_speaker.isin(row.speakers[:12])
        ]
        model = models.LogisticRegression(C=np.inf, tol=1e-10).fit(
            own[["score"]], own.same_speaker, balanced(own)
        )
        cases = test[test.questioned_side.isin(row.cases)]
        parts.append(cases.assign(llr=model.decision_function(cases[["score"]])))
    trials = pd.concat(parts, ignore_index=True)
    weights, same = balanced(trials), trials.same_speaker
    run = tables["runs"].query("method == @method and repeat == 1 and size == 12").iloc[0]
    assert run.cllr == pytest.approx(
        weights @ np.log2(1 + np.exp(np.where(same, -1, 1) * trials.llr)) / 2, rel=1e-5
    )
    means = (weights * trials.llr / np.log(10)).groupby(same).sum()
    assert [run.different_speaker_log10_lr, run.same_speaker_log10_lr] == pytest.approx(list(means), rel=1e-5)


def test_similar_speakers_are_ranked_by_the_questioned_side_alone(simulated, tables):
    export, _, embeddings = simulated
    speakers = export.sides("calibration")["speaker"].to_pylist()
    for row in tables["members"].query("method.str.endswith('similar')").itertuples():
        alike = pd.Series(embeddings.of(export.clips("calibration")) @ embeddings.of(row.cases)[0], speakers)
        ranked = alike.groupby(level=0).mean().sort_values(ascending=row.method == "least similar")
        assert row.speakers == list(ranked.index)


def test_a_metadata_population_shares_the_cases_value_and_stops_where_it_runs_out(simulated, tables):
    export = simulated[0]
    usual = export.sides("calibration").to_pandas().groupby("speaker").language.agg(lambda own: own.mode()[0])
    cases = export.sides("test").to_pandas().set_index("side").language
    for row in tables["members"].query("method == 'metadata'").itertuples():
        assert len({*usual[row.speakers], *cases[row.cases]}) == 1
    assert list(tables["summary"].query("method == 'metadata'")["size"]) == [8, 12]


def test_intervals_are_over_the_repeats_and_the_whole_superset_leaves_no_choice(tables):
    runs = tables["runs"].query("method == 'random' and size == 12").cllr
    row = tables["summary"].query("method == 'random' and size == 12").iloc[0]
    assert runs.nunique() == 4
    assert (row.cllr_low, row.cllr_high) == pytest.approx(stats.t.interval(0.95, 3, runs.mean(), runs.sem()))
    assert np.ptp(tables["runs"].query("size == 24").cllr) < 1e-9


def test_the_seed_decides_the_draws_and_few_cases_come_from_different_speakers(simulated):
    design = Design(sizes=(8,), repeats=2, cases=5)
    first, again, other = (
        study_populations(*simulated, replace(design, seed=seed)).tables for seed in (1, 1, 2)
    )
    assert first["runs"].equals(again["runs"]) and not first["runs"].equals(other["runs"])
    assert first["cases"].side.nunique() == first["cases"].speaker.nunique() == 5


def test_a_size_that_cannot_be_drawn_is_refused(simulated):
    with pytest.raises(BadInput, match="25 cannot be drawn from 24 male calibration speakers"):
        study_populations(*simulated, Design(sizes=(10, 25)))


def test_a_cases_recording_ranks_its_own_speaker_first_and_its_name_is_not_kept(cli, tmp_path):
    request = {"seed": 3, "sides": {"snr_db": {"min": 5}}, "calibration": {"replicates": 2}}
    export = make_export(tmp_path / "out", {"calibration": 5, "test": 5}, audio=True, request=request)
    random = np.random.default_rng(1)
    parts = [hum(100_007, 0.5, random) * np.hanning(4000) ** 0.25 * (n % 3 > 0) for n in range(30)]
    write_wav(tmp_path / "john smith.wav", [np.concatenate(parts).astype(np.int16)], 8000)
    cli("embed", export.folder)
    said = cli(
        "study", "populations", export.folder, "--questioned", tmp_path / "john smith.wav", "--size", 4
    )
    (folder,) = (export.folder / "studies").iterdir()
    ranked, written = (
        pd.read_parquet(folder / "speakers.parquet"),
        tomllib.loads((folder / "request.toml").read_text()),
    )
    assert ranked.speaker[0] == "100007" and "100007" in said.stderr
    assert written["test"] == {"speakers": list(ranked.speaker[:4])}
    assert (written["sides"], written["speakers"]["calibration"], "calibration" in written) == (
        request["sides"],
        0,
        False,
    )
    assert not any(b"smith" in path.read_bytes() for path in folder.iterdir())
    (folder / "request.toml").write_text("# edited")
    again = ("study", "populations", export.folder, "--questioned", tmp_path / "john smith.wav", "--size", 4)
    assert "was edited" in cli(*again, status=1).stderr
    assert (folder / "request.toml").read_text() == "# edited"
