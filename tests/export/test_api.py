import re
import tomllib
from pathlib import Path

import duckdb
import pytest
from pydantic import BaseModel

from corpus import api
from corpus.subsets import request
from corpus.subsets.request import read_request
from tests import builders

DOCS = Path(__file__).parents[2] / "docs"


def examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(), re.MULTILINE | re.DOTALL)


def test_the_manuals_examples_run_for_an_analyst(small, monkeypatch):
    with builders.join(small, "analyst") as analyst:
        monkeypatch.setenv("CORPUS_IDENTITY", str(analyst.identity.path))
    monkeypatch.chdir(small.folder.parent)
    names = {}
    for example in examples("python.md", "python"):
        exec(example, names)
    assert (len(names["sides"]), len(names["speakers"])) == (18, 6)
    assert set(names["plan"].sides.query("subset == 'test'").side) == set(names["clips"].side)
    assert names["figures"].cllr == pytest.approx(names["evaluation"].results.weighted.cllr)
    trials = names["trials"]
    assert (trials.known_speaker == trials.questioned_speaker).equals(trials.same_speaker.rename(None))
    assert len(duckdb.sql(*examples("exports.md", "sql")).fetchall()) == len(trials)


def test_the_manuals_request_is_valid_and_the_manual_has_every_key(small):
    (example,) = examples("requests.md", "toml")
    assert len(read_request(tomllib.loads(example), small.fields).conditions) == 5
    models = [m for m in vars(request).values() if isinstance(m, type) and issubclass(m, BaseModel)]
    keys = {key for model in models if model is not BaseModel for key in model.model_fields}
    assert {
        key for key in keys if not re.search(rf"`\[?{key}\b", (DOCS / "requests.md").read_text())
    } == set()


def test_an_annotator_reads_sides_and_neither_plans_nor_exports(small, monkeypatch, tmp_path):
    with builders.join(small, "annotator") as annotator:
        monkeypatch.setenv("CORPUS_IDENTITY", str(annotator.identity.path))
    with api.open_corpus(small.folder) as lab:
        assert lab.sides("noise=weak", columns=["Noise"]).to_dict("list") == {"noise": ["weak"] * 6}
        for call in (lambda: lab.plan({}), lambda: lab.export({}, tmp_path / "out"), lab.exports):
            with pytest.raises(api.NotAllowed):
                call()


def test_names_are_not_columns(small):
    with api.open_corpus(small.folder) as lab, pytest.raises(api.BadInput, match="no field"):
        lab.sides(columns=["speaker_name"])
