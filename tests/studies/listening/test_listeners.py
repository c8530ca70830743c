"""Every listener here is simulated, but for those of the public set."""

import gzip
import json
import math
import statistics
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from corpus.errors import BadInput
from corpus.studies.listening.answers import Coding
from corpus.studies.listening.folder import ListeningTest
from corpus.studies.listening.listeners import study_listeners
from tests.validation.exports import make_export, score_list


def simulated_listeners(key, listeners=5, seed=0):
    """Their ratings lean the right way, and some reach 0 and 100."""
    random = np.random.default_rng(seed)
    rows = pd.concat(
        key[["pair", "same_speaker"]].assign(listener=f"simulated-{n}") for n in range(listeners)
    )
    for name, lean in {"similarity": 25, "sameness": 30, "typicality": 0}.items():
        rows[name] = random.normal(35 + lean * rows.same_speaker, 30).clip(0, 100).round()
    return rows.reset_index(drop=True)


def study_of(table, tmp_path, test=None, **coding):
    table.to_csv(tmp_path / "answers.csv", index=False)
    return study_listeners([tmp_path / "answers.csv"], test and ListeningTest(test), Coding(**coding))


def clamped(rating):
    return {0: 0.0001, 100: 0.9999}.get(rating, rating / 100)


def hull_eer(same, different):
    """Where the best mixture of two thresholds makes both errors equal."""
    points = [
        (sum(s < cut for s in same) / len(same), sum(d >= cut for d in different) / len(different))
        for cut in [*sorted({*same, *different}), math.inf]
    ]
    crossings = [(a, b) for a, b in combinations(points, 2) if a[0] - a[1] <= 0 <= b[0] - b[1]]
    return min(a[0] + (b[0] - a[0]) * (a[1] - a[0]) / (a[1] - a[0] + b[0] - b[1]) for a, b in crossings)


def test_figures_and_group_scores_match_those_worked_out_one_by_one(tmp_path):
    rows = simulated_listeners(
        pd.DataFrame({"pair": [f"q{n}" for n in range(30)], "same_speaker": np.arange(30) < 12})
    )
    assert {0, 50, 100} <= {*rows.sameness, *rows.similarity} and 0 in set(rows.typicality)
    tables, z = study_of(rows, tmp_path).tables, statistics.NormalDist().inv_cdf
    for found in tables["listeners"].itertuples():
        own = list(rows[rows.listener == found.listener].itertuples())
        ratios = [round(clamped(row.similarity) / clamped(row.typicality), 13) for row in own]
        said = [1 if row.sameness > 50 else 0.5 if row.sameness == 50 else 0 for row in own]
        hits, alarms = sum(said[:12]), sum(said[12:])
        costs = [math.log2(1 + 1 / r) / 12 for r in ratios[:12]] + [
            math.log2(1 + r) / 18 for r in ratios[12:]
        ]
        assert found.accuracy == pytest.approx((hits + 18 - alarms) / 30)
        assert found.d_prime == pytest.approx(z((hits + 0.5) / 13) - z((alarms + 0.5) / 19))
        assert found.cllr == pytest.approx(sum(costs) / 2)
        assert found.eer == pytest.approx(hull_eer(ratios[:12], ratios[12:]))
    for found in tables["scores"].itertuples():
        own = rows[rows.pair == found.pair]
        similar, typical = (
            statistics.median(map(clamped, own[name])) for name in ("similarity", "typicality")
        )
        assert found.score == pytest.approx(math.log(similar / typical))
    assert (len(tables["listeners"]), len(tables["scores"])) == (5, 30)


def test_bare_answers_give_figures_worked_out_by_hand(tmp_path):
    answers = ["same"] * 3 + ["Different"] * 4 + ["S"]
    rows = pd.DataFrame({"listener": "simulated", "same_speaker": [1] * 4 + [0] * 4, "answer": answers})
    (found,) = study_of(rows, tmp_path).tables["listeners"].itertuples()
    assert (found.accuracy, found.eer, found.criterion) == pytest.approx((0.75, 0.25, 0))
    assert found.d_prime == pytest.approx(2 * 0.5244005)
    # Among the other seven answers, a right one has the ratio (2.5/4) / (1.5/5), and a wrong one (0.5/4) / (3.5/5).
    assert found.cllr == pytest.approx(0.75 * math.log2(1 + 0.3 / 0.625) + 0.25 * math.log2(1 + 0.7 / 0.125))


def test_the_public_listeners_pooled_give_the_published_figures(shared, tmp_path):
    with gzip.open(next((shared / "scores").glob("listeners*"))) as file:
        rows = pd.read_csv(file).rename(columns={"score": "sameness"})
    assert len(study_of(rows, tmp_path, scale="1-10").tables["listeners"]) == 40
    (found,) = study_of(rows.assign(listener="all"), tmp_path, scale="1-10").tables["listeners"].itertuples()
    expected = json.loads((shared / "scores/expected.json").read_text())["listeners"]
    assert (found.eer, found.cllr_min) == pytest.approx((expected["eer"], expected["cllr_min"]), abs=1e-9)


def test_evaluate_calibrates_the_group_scores_and_fuses_them_with_a_recognisers(cli, tmp_path):
    export, test = make_export(tmp_path / "out", {"test": 12}, audio=True), tmp_path / "test"
    cli(
        "study", "stimuli", export.folder, "--any-f0", "--ratings", "--pairs", 12, "--per-side", 2, "-o", test
    )
    rows = simulated_listeners(pd.read_parquet(test / "key.parquet")).drop(columns="same_speaker")
    rows.to_excel(tmp_path / "answers.xlsx", index=False)
    score_list(export, 1.5).to_csv(tmp_path / "system.csv", index=False)
    cli("study", "listeners", test, tmp_path / "answers.xlsx")
    both = ("--scores", test / "listeners/scores.parquet", "--scores", tmp_path / "system.csv")
    results = json.loads(cli("evaluate", export.folder, *both, "--partial", "--format", "json").stdout)
    assert (
        results["sizes"]["test"]["same_speaker_trials"]
        == results["sizes"]["test"]["different_speaker_trials"]
        == 12
    )
    assert len(results["each_system"]) == 2 and min(results["calibration"]["slopes"]) > 0


def test_a_platforms_log_is_read_past_its_other_rows_and_buttons_are_never_guessed(listening_test, tmp_path):
    test = listening_test()
    key = pd.read_parquet(test / "key.parquet")
    answers = pd.DataFrame(
        {"Participant Private ID": 7, "pair": key.pair, "Zone Type": "response_button_text"}
    )
    answers["Response"] = np.where(key.same_speaker, "Same speaker", "Different speakers")
    playback = answers.assign(**{"Zone Type": "content_web_audio", "Response": "AUDIO STARTED"})
    gorilla = study_of(pd.concat([playback, answers]), tmp_path, test)
    assert list(gorilla.tables["listeners"].accuracy) == [1] and "6 rows with no answer" in gorilla.notes[0]
    buttons = pd.DataFrame(
        {"subject": "a", "stimulus": "audio/" + key.pair + ".wav", "response": 1 - key.same_speaker}
    )
    with pytest.raises(BadInput, match="--same"):
        study_of(buttons, tmp_path, test)
    assert list(study_of(buttons, tmp_path, test, same="0").tables["listeners"].accuracy) == [1]
    with pytest.raises(BadInput, match=r"rows 2-7: .*is not in the test"):
        study_of(buttons.assign(stimulus="p0123456789a.wav"), tmp_path, test, same="0")


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda rows: pd.concat([rows, rows[:1]]), "more than once: answers.csv row 2, answers.csv row 22"),
        (lambda rows: rows.assign(similarity=rows.similarity + 50), "is not from 0 to 100"),
        (lambda rows: rows.assign(typicality=rows.typicality / 100), "--scale"),
        (
            lambda rows: rows.assign(same_speaker=rows.listener == "simulated-0"),
            "of one speaker in some rows",
        ),
        (lambda rows: rows.drop(columns="same_speaker"), "name the test's folder"),
        (lambda rows: rows.drop(columns=["sameness", "typicality"]), "similarity=sameness"),
        (lambda rows: rows.assign(answer="perhaps"), "neither same nor different"),
        (lambda rows: rows[:0], "no answers"),
    ],
)
def test_answers_that_could_mislead_are_refused(tmp_path, change, said):
    rows = simulated_listeners(
        pd.DataFrame({"pair": list("abcd"), "same_speaker": [True, True, False, False]})
    )
    with pytest.raises(BadInput, match=said):
        study_of(change(rows), tmp_path)
