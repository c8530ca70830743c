import json
import shutil

import pytest

from corpus.audio.spans import Span
from corpus.custody.erase import erase, plan_erasure
from corpus.custody.restrict import restrict
from corpus.custody.seal import plan_seal, seal
from corpus.disk import file_sha256
from corpus.errors import BadInput
from corpus.export.history import list_exports
from corpus.export.reproduce import reproduce
from corpus.export.write import export
from corpus.records.changes import save_edits
from corpus.records.rules import Edit
from corpus.store.corpus import Corpus
from tests import builders

REQUEST = {"speakers": {"calibration": 0}, "audio": {"known": {"crop": 3}}}


@pytest.fixture
def out(small, tmp_path):
    export(small, REQUEST, tmp_path / "out", audio=True)
    return tmp_path / "out"


def since(corpus):
    (entry,) = list_exports(corpus)
    return entry.changed, entry.restricted, entry.erased


def test_work_that_touches_no_exported_side_changes_nothing(small, out, cli):
    builders.annotate(small, builders.add_call(small)[0])
    assert "still gives the same selection" in cli("-C", small.folder, "reproduce", out).stdout
    assert since(small) == (0, 0, 0)


def test_a_field_that_was_declared_later_changes_nothing(small, out, cli, tmp_path):
    (tmp_path / "fields.toml").write_text("[side.line]\ntype = 'choice'\nvalues = ['mobile', 'landline']")
    cli("-C", small.folder, "fields", "apply", tmp_path / "fields.toml")
    assert reproduce(small, out).same


def test_a_name_found_later_marks_both_sides_of_its_call(small, built, out, cli):
    save_edits(small, "annotate", [Edit(built.calls[2][1], spans=[Span(16000, 20000, "anonymise")])])
    assert since(small) == (2, 0, 0)
    text = cli("-C", small.folder, "reproduce", out, status=1).stdout
    assert "The folder is as it was exported" in text and "spans.parquet would differ" in text
    assert f"2 exported sides last changed by `annotate`: {', '.join(sorted(built.calls[2]))}." in text


def test_a_newly_verified_side_is_named_as_the_cause(small, out):
    side = builders.add_call(small, case="Juniper", start=builders.MARCH_2024 - 86400)[0]
    builders.annotate(small, side, "voice 0")
    builders.verify(small, side)
    result = reproduce(small, out)
    assert f"test would gain 1 side: {side}." in result.differences
    assert result.causes == (f"1 other side last changed by `verify`: {side}.",)


def test_restricted_and_erased_sides_are_marked(small, built, out):
    one, other = (builders.side_of(small, side).speaker for side in built.calls[0])
    restrict(small, one, "a court order")
    erase(small, plan_erasure(small, "speaker", other), "acquitted")
    assert since(small) == (0, 3, 3)
    result = reproduce(small, out)
    assert f"test would lose 2 speakers: {', '.join(sorted([one, other]))}." in result.differences
    assert [cause.split(":")[0] for cause in result.causes] == [
        "3 exported sides erased or withdrawn",
        "3 exported sides restricted",
    ]


def test_a_changed_file_is_found_even_if_the_manifest_was_made_to_fit(small, out):
    path = next((out / "audio").iterdir())
    path.write_bytes(path.read_bytes()[:-2])
    assert reproduce(small, out).faults == (f"audio/{path.name} has changed since it was exported",)
    manifest = json.loads((out / "manifest.json").read_text())
    manifest["files"][f"audio/{path.name}"] = file_sha256(path)
    (out / "manifest.json").write_text(json.dumps(manifest))
    assert reproduce(small, out).faults == ("manifest.json has changed since it was exported",)


def test_a_corpus_from_before_the_export_lacks_its_entry(built, out, tmp_path):
    with Corpus.open(shutil.copytree(built.folder, tmp_path / "older")) as older:
        assert "the log lacks this export's entry" in reproduce(older, out).faults[0]


def test_another_corpus_is_not_mistaken_for_a_changed_one(out, tmp_path):
    with builders.new_corpus(tmp_path / "other") as other, pytest.raises(BadInput, match="another corpus"):
        reproduce(other, out)


def test_a_condition_on_dates_stays_in_the_corpus_until_it_is_sealed(small, tmp_path):
    out = tmp_path / "out"
    manifest = export(small, {"sides": {"start": {"min": "2024-03-03"}}}, out).manifest
    assert (manifest.withheld, manifest.request) == (["sides.start"], {"sides": {}})
    assert reproduce(small, out).same
    seal(small, plan_seal(small))
    assert "no longer has the request's conditions on sides.start" in reproduce(small, out).differences[0]
