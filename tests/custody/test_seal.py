from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from corpus.audio.spans import Span
from corpus.custody import seal
from corpus.custody.check import check
from corpus.dataset.reader import Export
from corpus.errors import NotAllowed
from corpus.records.changes import save_edits
from corpus.records.recording_rows import load_side
from corpus.records.rules import Edit
from tests.builders import (
    all_rows,
    released_samples,
    side_of,
)
from tests.custody.three_calls import (
    ASH_NAME,
    ASH_SPEAKS,
    LATER_ECHO,
    erase_ash,
    keep_a_copy,
    on_disk,
)


def test_a_sealed_corpus_exports_as_before_and_holds_nothing_else(filled, cli, tmp_path):
    corpus = filled.corpus
    cli(*filled.at, "export", filled.request, tmp_path / "before", "--audio")
    keep_a_copy(corpus)
    old, old_vault = all_rows(corpus), corpus.vault
    refused = cli(*filled.at, "seal", input="yes\n", status=1).stderr
    assert "2 sides that nobody verified" in refused and "3 originals" in refused
    cli(*filled.at, "seal", input="lab\n")

    cli(*filled.at, "export", filled.request, tmp_path / "after", "--audio")
    before, after = (Export(tmp_path / name).manifest for name in ("before", "after"))
    assert after.tables == before.tables
    assert {n: h for n, h in after.files.items() if n.endswith(".wav")}.items() <= before.files.items()
    cli(*filled.at, "reproduce", tmp_path / "before")

    new, disk = all_rows(corpus), on_disk(corpus)
    secrets = [
        row[key]
        for name, key in (
            ("wrapped_keys", "wrapped"),
            ("speaker_names", "name"),
            ("cases", "name"),
            ("originals", "name"),
            ("sides", "remarks"),
        )
        for row in old[name]
    ]
    secrets += [
        row[key].encode()
        for name, key in (("releases", "salt"), ("originals", "sha256"))
        for row in old[name]
    ]
    assert [secret for secret in secrets if secret and secret in disk] == []
    assert {row["key"] for row in new["objects"]} == {"release"} and len(list(corpus.vault.ids())) == 4
    assert check(corpus).faults == []
    assert "pseudonym" not in corpus.keys.held
    assert not set(corpus.keys.held["source"].values()) & set(old_vault.keys.held["source"].values())
    local = ZoneInfo("Europe/London")
    moves = {
        datetime.fromtimestamp(a["start"], local) - datetime.fromtimestamp(b["start"], local)
        for a, b in zip(old["recordings"], new["recordings"], strict=True)
    }
    (move,) = moves
    assert move.days > 365 and move.seconds == 0


def test_after_sealing_only_more_can_be_taken_away(filled, cli, tmp_path):
    corpus = filled.corpus
    cli(*filled.at, "seal", "--yes")
    for refused in ({"labels": {"noise": "weak"}}, {"spans": []}, {"step": "return"}, {"remarks": "a name"}):
        with pytest.raises(NotAllowed, match="sealed"):
            save_edits(corpus, "annotate", [Edit(filled.ash, **refused)])
    for arguments in (["ingest", tmp_path], ["lookup", "--number", "112"], ["approve", "--reason", "x"]):
        assert "sealed" in cli(*filled.at, *arguments, status=1).stderr
    before = released_samples(corpus, filled.birch)
    save_edits(corpus, "verify", [Edit(filled.ash, spans=[ASH_NAME, Span(24_000, 25_000, "anonymise")])])
    after = released_samples(corpus, filled.birch)
    name_and_echo = slice(24_000, 29_000)
    assert before[name_and_echo].any() and not after[name_and_echo].any()
    assert np.array_equal(after, np.where(after == 0, 0, before))
    assert np.array_equal(after[:4000], before[:4000]) and np.array_equal(after[46_000:], before[46_000:])
    erase_ash(filled, cli)
    assert (
        before[LATER_ECHO].any()
        and not released_samples(corpus, filled.birch)[np.r_[ASH_SPEAKS, LATER_ECHO]].any()
    )
    assert check(corpus).faults == []


def test_a_corpus_with_a_fault_is_not_sealed(filled, cli):
    filled.corpus.vault.delete(side_of(filled.corpus, filled.ash).release.object)
    assert "is missing" in cli(*filled.at, "seal", "--yes", status=1).stderr
    assert load_side(filled.corpus, filled.ash).originals


def test_the_shift_never_moves_two_calls_across_six_hours(monkeypatch):
    night = [int(datetime(2024, 4, day, hour, 30, tzinfo=UTC).timestamp()) for day, hour in ((1, 21), (2, 3))]
    onto_a_clock_change = (datetime(2024, 4, 2) - datetime(2023, 3, 26)).days  # noqa: DTZ001
    draws = iter([onto_a_clock_change - 366, 0])
    monkeypatch.setattr(seal.secrets, "randbelow", lambda _: next(draws))
    assert seal._draw_shift([(start, "123456") for start in night], ZoneInfo("Europe/London")) == 366


def test_sealing_says_that_evidence_of_a_restricted_speaker_goes(filled, cli):
    assert "restricted" not in cli(*filled.at, "seal", input="no\n", status=1).stderr
    cli(*filled.at, "restrict", "--speaker", filled.speaker)
    assert "1 restricted speaker" in cli(*filled.at, "seal", input="no\n", status=1).stderr
