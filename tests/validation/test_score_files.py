import json
import math
import re

import numpy as np
import pandas as pd
import pytest

from corpus.errors import BadInput
from corpus.validation.scores import read_scores
from tests.validation.exports import make_export, score_list


def read(export, path, **options):
    return np.concatenate(list(read_scores(export, path, **options).values.values()))


def matrix(scores):
    return scores.pivot(index="known", columns="questioned", values="score").rename_axis(
        index=None, columns=None
    )


def symmetric(scores):
    return matrix(pd.concat([scores, scores.rename(columns={"known": "questioned", "questioned": "known"})]))


def as_files(table, pattern):
    return table.rename(index=pattern.format, columns=pattern.format)


FORMS = {
    "list": lambda s, p: s.to_csv(p, index=False),
    "shuffled, with other columns": lambda s, p: (
        s.sample(frac=1, random_state=0).assign(n=1).iloc[:, ::-1].to_csv(p)
    ),
    "other headers": lambda s, p: s.to_csv(p, index=False, header=["File A", "File B", "PLDA"]),
    "kaldi": lambda s, p: s.to_csv(p, index=False, header=False, sep=" "),
    "kaldi with its key": lambda s, p: s.assign(k="nontarget").to_csv(p, index=False, header=False, sep=" "),
    "kaldi with speakers": lambda s, p: s.assign(known="100001-" + s.known).to_csv(
        p, index=False, header=False, sep=" "
    ),
    "score first": lambda s, p: s[["score", "known", "questioned"]].to_csv(
        p, index=False, header=False, sep="\t"
    ),
    "the other way round": lambda s, p: s[["questioned", "known", "score"]].to_csv(
        p, index=False, header=False
    ),
    "decimal commas": lambda s, p: s.to_csv(p, index=False, sep=";", decimal=","),
    "parquet": lambda s, p: s.to_parquet(p),
    "half a matrix": lambda s, p: matrix(s).to_csv(p),
    "half a matrix, turned": lambda s, p: matrix(s).T.to_csv(p),
    "symmetric, with words where no trial is": lambda s, p: symmetric(s).to_csv(p, na_rep="n/a"),
    "matrix of files": lambda s, p: as_files(symmetric(s), "C:\\Case 7\\{}.WAV").to_csv(
        p, index_label="Files"
    ),
    "matrix below a title": lambda s, p: p.write_text(
        "Comparison results\n\n" + as_files(matrix(s), "{}.wav").to_csv()
    ),
    "matrix in a workbook": lambda s, p: symmetric(s).to_excel(p, engine="openpyxl"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_scores(export, tmp_path, form):
    scores, path = score_list(export), tmp_path / ("scores.xlsx" if "workbook" in form else "scores.txt")
    FORMS[form](scores, path)
    assert read(export, path).tolist() == scores.score.tolist()


def test_where_a_matrix_differs_by_direction_rows_are_known_and_that_is_said(export, tmp_path):
    scores = score_list(export)
    turned = scores.rename(columns={"known": "questioned", "questioned": "known"}).assign(score=9)
    matrix(pd.concat([scores, turned])).to_csv(tmp_path / "m.csv")
    assert read(export, tmp_path / "m.csv").tolist() == scores.score.tolist()
    assert "taken as the known one" in read_scores(export, tmp_path / "m.csv").notes[0]


def test_a_side_cut_both_ways_is_found_by_its_id_or_by_its_file(tmp_path):
    export = make_export(tmp_path / "out", both_ways=True)
    scores = score_list(export)
    files = scores.assign(known=scores.known + "-known.wav", questioned=scores.questioned + "-questioned.wav")
    for table in (scores, files):
        matrix(table).to_csv(tmp_path / "m.csv")
        assert read(export, tmp_path / "m.csv").tolist() == scores.score.tolist()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda s: s[1:], r"s0x0 against s0x1: no score\n  1 trial in all"),
        (
            lambda s: s[(s.known != "s9x1") & (s.questioned != "s9x1")],
            r"s9x1 has no score at all\n  29 trials",
        ),
        (lambda s: pd.concat([s[:1], s]), r"s0x0 against s0x1: a repeated score \(rows 2 and 3\)"),
        (
            lambda s: s.assign(score=s.score.mask(s.index == 1, np.inf)),
            r"s0x0 against s0x2: no finite .*\(row 3\)",
        ),
        (lambda s: s.assign(score=s.score.mask(s.index == 1)), r"s0x0 against s0x2: no finite number"),
        (lambda s: s.assign(score=["error", *s.score[1:]]), r'(?s)s0x0 against s0x1: no finite.*"error"'),
        (lambda s: s.assign(known="a", questioned="b"), "s0x0"),
        (lambda s: s.assign(x=1).rename(columns={"score": "y"}), "give the columns to use"),
        (lambda s: s[:0], "s0x0"),
    ],
)
def test_faulty_scores_are_refused_by_name(export, tmp_path, spoil, message):
    spoil(score_list(export)).to_csv(tmp_path / "s.csv", index=False)
    with pytest.raises(BadInput, match=message) as refusal:
        read_scores(export, tmp_path / "s.csv")
    assert len(str(refusal.value).splitlines()) < 50


def test_partial_scores_may_lack_a_trial_but_not_be_infinite(export, tmp_path):
    scores = score_list(export)
    scores[2:].to_csv(tmp_path / "s.csv", index=False)
    assert np.isnan(read(export, tmp_path / "s.csv", partial=True)).nonzero()[0].tolist() == [0, 1]
    scores.assign(score=scores.score.mask(scores.index == 1, np.inf)).to_csv(tmp_path / "s.csv", index=False)
    with pytest.raises(BadInput, match="no finite number"):
        read(export, tmp_path / "s.csv", partial=True)


def test_the_metrics_command_gives_the_published_values(cli, shared, tmp_path):
    expected = json.loads((shared / "scores/expected.json").read_text())
    table = pd.read_csv(shared / "scores/tno2008.csv.gz")
    table["W"] = 1 / table.groupby(["condition", "same_speaker"]).score.transform("size")
    table.to_parquet(tmp_path / "weighted.parquet")
    for name, arguments in {
        "listeners": [shared / "scores/listeners.csv.gz"],
        "two-systems, fused": [shared / "scores/two-systems.csv.gz"],
        "tno2008, each condition weighted equally within its class": [
            tmp_path / "weighted.parquet",
            "--weight",
            "W",
        ],
    }.items():
        found = json.loads(cli("metrics", *arguments, "--format", "json").stdout)
        assert found == pytest.approx(expected[name], rel=1e-6)


def test_the_metrics_command_names_bad_rows_and_reads_base_ten(cli, tmp_path):
    (table := tmp_path / "t.csv").write_text("Score;Same speaker\n1,0;yes\n-1,0;no\n")
    assert json.loads(cli("metrics", table, "--log10", "--format", "json").stdout)["cllr"] == pytest.approx(
        math.log2(1.1)
    )
    table.write_text("score,same_speaker\n1,1\ninf,0\n2,maybe\n")
    assert re.search(r"(?s)row 3: score must be finite.*row 4", cli("metrics", table, status=1).stderr)
