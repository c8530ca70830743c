"""Runs every command of docs/studies.md on the public delivery's export. The listeners are simulated."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from corpus.dataset.reader import Export
from corpus.studies.listening.folder import ListeningTest
from corpus.studies.listening.session import ListenerSession
from tests.studies.generated import align, export_delivery

pytest.importorskip("parselmouth")

PAGE = (Path(__file__).parents[2] / "docs/studies.md").read_text(encoding="utf-8")


def simulate_listeners():
    """Two who rate in the terminal, and nine whose answers come as a sheet."""
    random, test = np.random.default_rng(0), ListeningTest(Path("rated"))
    for name in ("L01", "simulated"):
        session = ListenerSession(test, name)
        while session.pair:
            lean = 40 * test.key.same_speaker[session.pair]
            session.answer(
                dict(
                    zip(
                        ["typicality", "similarity", "sameness"],
                        random.integers(20, 60, 3) + np.array([0, lean, lean]),
                        strict=True,
                    )
                ),
                2,
                9,
            )
    key = pd.read_parquet("out/studies/stimuli/key.parquet")
    rows = pd.concat(key.assign(listener=f"simulated-{n}") for n in range(9))
    rows["Response"] = np.where(rows.same_speaker ^ (random.random(len(rows)) < 0.3), "same", "different")
    rows[["listener", "pair", "Response"]].to_csv("gorilla-answers.csv", index=False)


def test_the_pages_commands_run_on_the_delivery(cli, shared, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    export = Export(export_delivery(cli, shared / "delivery", tmp_path))
    align(export, tmp_path / "aligned")
    shutil.copyfile(shared / "formats/call/call_2ch_alaw.wav", "call.wav")
    Path("blocks.toml").write_text(re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1])
    said = {}
    for command in "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)).splitlines():
        if " listen " in command:
            assert "needs a terminal" in cli(*shlex.split(command)[1:], status=1).stderr
            simulate_listeners()
        said[command] = cli(*shlex.split(command)[1:]).stdout

    assert re.search(r"test +10 ", said["corpus -C lab plan ranked/request.toml"])
    summary = pd.read_parquet("out/studies/populations/summary.parquet")
    assert summary.groupby("sex").method.nunique().to_dict() == {"female": 4, "male": 4}
    voices = pd.read_parquet("out/studies/voice/sides.parquet")
    pitch = voices.groupby("sex").f0_mean.median()
    assert 100 < pitch["male"] < 150 < 170 < pitch["female"] < 230
    assert voices[["lda_1", "lda_2", "cpp", "h1_a3"]].notna().all(axis=None)
    assert voices.cllr.notna().equals(voices.subset == "test")
    key = pd.read_parquet("out/studies/stimuli/key.parquet")
    f0 = voices.groupby("speaker").f0_mean.mean()
    assert (
        abs(key.known_speaker.map(f0) - key.questioned_speaker.map(f0))
        <= key.sex.map({"female": 10, "male": 15})
    ).all()
    removed = pd.read_parquet("out/studies/phones/removed.parquet").groupby("clip").removed_seconds
    assert (removed.size() == 6).all() and (removed.min() == removed.max()).all() and removed.min().min() > 0
    # These generated alignments fall anywhere, so their "vowels" are no more than another control.
    assert abs(pd.read_parquet("out/studies/phones/overall.parquet").relative_change[0]) < 50
    assert len(pd.read_parquet("fused/llrs.parquet")) == len(key) == 24
