import json
import re

import numpy as np
import pandas as pd
import pytest

from corpus.errors import BadInput
from corpus.validation.evaluate import Settings, evaluate
from corpus.validation.scores import read_scores
from tests.validation import peers
from tests.validation.exports import make_export, score_list

IN_CALIBRATION = 24 * 23 // 2


def evaluate_tables(export, *tables, partial=False, **settings):
    systems = []
    for number, table in enumerate(tables):
        table.to_csv(path := export.folder.parent / f"{number}.csv", index=False)
        systems.append(read_scores(export, path, partial=partial))
    return evaluate(export, systems, Settings(resamples=20, **settings))


def compute_cllr(trials, weighted=True):
    """Computes Cllr from its definition: a mean over pairs of speakers of the mean over their trials."""
    costs = np.log2(1 + 10 ** trials.log10_lr.where(~trials.same_speaker, -trials.log10_lr))
    if weighted:
        costs = costs.groupby([trials.same_speaker, trials.known_speaker, trials.questioned_speaker]).mean()
        return costs.groupby(level=0).mean().mean()
    return costs.groupby(trials.same_speaker).mean().mean()


@pytest.mark.parametrize("systems", [1, 2])
def test_calibration_is_trained_on_the_calibration_trials_and_applied_to_the_test(export, systems):
    tables = [score_list(export, 2, seed) for seed in range(systems)]
    scores, training = np.column_stack([table.score for table in tables]), export.trial_rows("calibration")
    peer = peers.fitted(scores[:IN_CALIBRATION], training.same_speaker, training.weight)
    done = evaluate_tables(export, *tables)
    assert done.llrs == pytest.approx(peer.decision_function(scores[IN_CALIBRATION:]), abs=1e-6)
    assert done.results.weighted.cllr == pytest.approx(compute_cllr(done.table.to_pandas()))
    assert all(done.results.weighted.cllr < alone.cllr for alone in done.results.each_system)
    assert len(done.results.each_system) == (systems if systems > 1 else 0)


def test_an_export_without_calibration_speakers_is_cross_validated(tmp_path):
    export = make_export(tmp_path / "out", {"test": 8})
    done = evaluate_tables(export, score_list(export, 2))
    trials = done.table.to_pandas()
    ends = trials.known_speaker.astype(int), trials.questioned_speaker.astype(int)
    expected = peers.fold_by_fold(*(column.to_numpy() for column in (trials.score, *ends, trials.weight)))
    assert done.llrs == pytest.approx(expected, abs=1e-6)
    assert (done.results.method, done.results.folds) == ("cross-validation", 36)


def test_what_is_left_of_partial_scores_is_weighted_anew_and_said(export):
    done = evaluate_tables(export, score_list(export).sample(frac=0.6, random_state=1), partial=True)
    trials, results = done.table.to_pandas(), done.results
    assert results.weighted.cllr == pytest.approx(compute_cllr(trials))
    assert results.unweighted.cllr == pytest.approx(compute_cllr(trials, weighted=False))
    assert abs(results.weighted.cllr - results.unweighted.cllr) > 1e-3
    assert f"{435 - len(trials)} of the 435 test trials had no score, and were left out." in results.cautions


def test_results_by_speaker_and_by_field_are_those_of_their_trials(export):
    done = evaluate_tables(export, score_list(export), by=("Language", "sex,questioned.snr_db"))
    trials, sides = done.table.to_pandas(), export.sides("test").to_pandas().set_index("side")
    for speaker in done.results.speakers:
        own = trials[
            (trials.known_speaker == speaker.speaker) | (trials.questioned_speaker == speaker.speaker)
        ]
        assert speaker.figures.cllr == pytest.approx(compute_cllr(own))
    known, questioned = (sides.language[trials[end]].to_numpy() for end in ("known_side", "questioned_side"))
    groups = {(g.known, g.questioned, g.pooled): g.figures.cllr for g in done.results.groups["Language"]}
    assert len(groups) == 5
    assert groups["nld", "tur", False] == pytest.approx(
        compute_cllr(trials[(known == "nld") & (questioned == "tur")])
    )
    assert groups["nld", "tur", True] == pytest.approx(compute_cllr(trials[known != questioned]))
    thirds = done.results.groups["sex,questioned.snr_db"]
    assert [(g.known, g.questioned.split(" (")[0]) for g in thirds] == [
        ("male", f"male, {third}") for third in ("lower", "middle", "upper")
    ]
    with pytest.raises(BadInput, match='Did you mean "language"'):
        evaluate_tables(export, score_list(export), by=("langauge",))


def test_a_wrong_attribution_is_listed_and_a_sound_export_has_none(tmp_path):
    export = make_export(tmp_path / "out", {"calibration": 12, "test": 12}, sides=4)
    scores = score_list(export, 0)

    def list_suspects(truth):
        person = [
            end.map(lambda side: truth.get(side, side.split("x")[0]))
            for end in (scores.known, scores.questioned)
        ]
        return set(
            map(
                str,
                evaluate_tables(
                    export, scores.assign(score=scores.score + 6 * (person[0] == person[1]))
                ).results.doubts,
            )
        )

    assert list_suspects({}) == set()
    assert list_suspects(
        {"s13x1": "s15", "s17x0": "z", "s17x1": "z", **{f"s20x{n}": "s21" for n in range(4)}}
    ) == {
        "Side s13x1 is unlike the other sides of speaker 100013, and may be speaker 100015.",
        "Speaker 100017 may be more than one person.",
        "Speakers 100020 and 100021 may be one person.",
    }
    assert list_suspects({"s2x3": "z"}) == {"Side s2x3 is unlike the other sides of speaker 100002."}


@pytest.mark.parametrize(("distance", "caution"), [(30, "rule of succession"), (-3, "negative"), (0, "Cllr")])
def test_what_undermines_the_figures_is_said(export, distance, caution):
    assert any(
        caution in line for line in evaluate_tables(export, score_list(export, distance)).results.cautions
    )


def test_each_replicate_of_the_calibration_subset_is_tried(tmp_path):
    export = make_export(tmp_path / "out", {"calibration": 6, "calibration_2": 6, "test": 6})
    results = evaluate_tables(export, score_list(export)).results
    assert (
        results.replicates["calibration"].cllr
        == results.weighted.cllr
        != results.replicates["calibration_2"].cllr
    )


def test_a_replicate_that_repeats_another_is_not_shown(tmp_path, monkeypatch):
    export = make_export(tmp_path / "out", {"calibration": 6, "calibration_2": 6, "test": 6})
    scores = score_list(export)
    scores.to_csv(tmp_path / "s.csv")
    system, clips = read_scores(export, tmp_path / "s.csv"), export.clips
    monkeypatch.setattr(export, "clips", lambda subset: clips(subset.removesuffix("_2")))
    assert evaluate(export, [system], Settings(resamples=0)).results.replicates == {}


def test_scores_of_the_test_trials_alone_do_for_cross_validation(cli, export, tmp_path):
    score_list(export)[IN_CALIBRATION:].to_csv(tmp_path / "test.csv")
    command = ["evaluate", export.folder, "--scores", tmp_path / "test.csv"]
    assert "none of the calibration trials" in cli(*command, status=1).stderr
    assert "cross-validated" in cli(*command, "--cross-validate").stdout


def test_evaluate_writes_a_self_contained_report_and_compare_uses_it(cli, tmp_path):
    export = make_export(
        tmp_path / "out", purpose="<script>alert(1)</script> ![x](http://example.invalid/x) $a$"
    )
    score_list(export).to_csv(tmp_path / "<b>.csv", index=False)
    shown = cli("evaluate", export.folder, "--scores", tmp_path / "<b>.csv", "--by", "language").stdout
    folder = export.folder / "validation"
    figures, trials = (
        json.loads((folder / "metrics.json").read_text()),
        pd.read_parquet(folder / "llrs.parquet"),
    )
    page = (folder / "report.html").read_text()
    assert figures["cllr"] == pytest.approx(compute_cllr(trials))
    assert f"{compute_cllr(trials):.3f}" in shown
    assert f"is {compute_cllr(trials):.3f}" in page
    assert [*trials.columns[-2:]] == ["log10_lr", "bounded_log10_lr"]
    assert "<script" not in page
    assert "&lt;b&gt;.csv" in page
    assert "<td>generated</td>" in page
    assert page.count("<img") == 5
    assert all(link.startswith(("data:", "#")) for link in re.findall('(?:src|href)="([^"]*)', page))
    assert export.find_faults() == []

    middling = trials.loc[(trials.log10_lr - 0.5).abs().idxmin()]
    case = json.loads(cli("compare", export.folder, "--score", middling.score, "--format", "json").stdout)
    assert (case["log10_lr"], case["outside"]) == (pytest.approx(middling.log10_lr), [])
    assert case["verbal"] == "limited support for the same speaker"
    share = trials.weight[~trials.same_speaker & (trials.log10_lr >= middling.log10_lr)].sum()
    assert f"{share:.1%} of the different-speaker trials gave" in (folder / case["report"]).read_text()
    extreme = cli("compare", export.folder, "--score", -50)
    assert f"log10 LR {figures['bounds_log10'][0]:.2f}, held at the bound" in extreme.stdout
    assert "lies outside what was validated" in extreme.stderr
    assert len(list(folder.glob("comparison-*.html"))) == 2

    assert "finite" in cli("compare", export.folder, "--score", "nan", status=1).stderr
    assert "takes 1 score" in cli("compare", export.folder, "--score", 1, "--score", 2, status=1).stderr
    assert (
        "pass --score" in cli("compare", export.folder, "--known", "a", "--questioned", "b", status=1).stderr
    )
    cli("compare", export.folder, status=2)
    (folder / "llrs.parquet").write_bytes(b"")
    assert "does not belong" in cli("compare", export.folder, "--score", 1, status=1).stderr


def test_each_step_names_the_one_that_must_come_first(cli, export, tmp_path):
    for command, advice in [("embed", "--audio"), ("score", "corpus embed"), ("evaluate", "--scores FILE")]:
        assert advice in cli(command, export.folder, status=1).stderr
    assert "corpus evaluate" in cli("compare", export.folder, "--score", 1, status=1).stderr
    score_list(export).to_csv(tmp_path / "s.csv")
    refusal = cli("evaluate", export.folder, "--scores", tmp_path / "s.csv", "--output", tmp_path, status=1)
    assert "holds other files" in refusal.stderr
