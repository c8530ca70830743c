import json
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import welch

from corpus.errors import BadInput
from corpus.studies.listening.excerpts import Treatment
from tests.studies.generated import sound_of
from tests.validation.exports import make_export, score_list

NOISE = np.random.default_rng(0).normal(0, 2000, 16000 * 12).astype(np.int16)


@given(st.lists(st.tuples(st.sampled_from("sssspxj"), st.integers(1, 40)), max_size=25), st.integers(2, 15))
def test_an_excerpt_holds_no_span_join_or_long_pause_and_overlaps_no_other(parts, tenths):
    """Speech, pauses, spans and joins, in steps of 30 ms."""
    timeline, segments, cut_out = "", [], 0
    for kind, steps in parts:
        start = len(timeline) * 0.03
        if kind == "j":
            cut_out += steps
            timeline += "j"
            continue
        timeline += kind * steps
        if kind != "p":
            row = {"start": start, "end": len(timeline) * 0.03, "source_start": start + cut_out * 0.03}
            segments.append(row | {"kind": "speech" if kind == "s" else "anonymise"})
    starts = Treatment(seconds=tenths / 10).find_starts(segments)
    for start in starts:
        heard = timeline[int(start / 0.03) : int((start + tenths / 10) / 0.03) + 1]
        assert set(heard) <= {"s", "p"} and "p" * 11 not in heard
    assert all(later - earlier > tenths / 10 - 1e-9 for earlier, later in pairwise(sorted(starts)))
    assert starts or "s" * (tenths * 4) not in timeline


def test_a_stimulus_has_the_length_level_and_fades_asked_for():
    treatment = Treatment(seconds=2, level=60, fade=0.05, rate=8000)
    made = treatment.make_stimulus(sound_of(NOISE, 16000), 1, False, 0).astype(float)
    assert len(made) == 16000
    assert 20 * np.log10(made[400:-400].std() / 32768 / 2e-5) == pytest.approx(60, abs=0.1)
    assert made[0] == made[-1] == 0
    assert max(made[:100].std(), made[-100:].std()) < 0.1 * made.std()


def test_the_telephone_passes_300_to_3400_hz_and_adds_noise_at_the_snr():
    def spectrum(snr):
        treatment = Treatment(seconds=10, rate=16000, snr=snr)
        made = treatment.make_stimulus(sound_of(NOISE, 16000), 0, True, 0).astype(float)
        return welch(made, nperseg=1600)[1]  # 10 Hz a bin

    clean, noisy = spectrum(100), spectrum(25)
    levels = 10 * np.log10(clean / clean[50:320].mean())
    assert levels[5:18].max() < -50 > levels[355:].max()
    assert levels[[30, 340]] == pytest.approx([-6, -6], abs=1.5)
    assert 10 * np.log10(noisy.mean() / noisy[400:].mean() - 1) == pytest.approx(25, abs=0.3)


def test_a_level_that_would_clip_is_refused():
    with pytest.raises(BadInput, match="Lower --level to 8"):
        Treatment(level=90).make_stimulus(sound_of(NOISE), 0, False, 0)


def test_each_file_is_the_keys_two_excerpts_around_a_pause(spoken, listening_test):
    folder = listening_test("--pause", 0.25, "--per-side", 2)
    key, trials = pd.read_parquet(folder / "key.parquet"), spoken.trials("test").to_pandas()
    truth = trials.set_index(["known_side", "questioned_side"]).same_speaker
    assert set(key["first"]) == {"known", "questioned"} and key.same_speaker.sum() == 3
    for row in key.to_dict("records"):
        assert truth[row["known"], row["questioned"]] == row["same_speaker"]
        samples = soundfile.read(folder / f"upload/{row['pair']}.wav")[0]
        assert len(samples) == 10000 and not samples[4000:6000].any()
        parts = samples[:4000], samples[6000:]
        for role, part in zip(
            ("known", "questioned"), parts[:: 1 if row["first"] == "known" else -1], strict=True
        ):
            source = spoken.samples(row[role])[0][int(np.ceil(row[f"{role}_start"] * 8000)) :][:4000]
            assert np.corrcoef(source, part)[0, 1] > 0.97


@pytest.mark.parametrize("options", [(), ("--mp3",)])
def test_nothing_that_listeners_get_gives_the_answer_away(listening_test, options):
    folder = listening_test(*options)
    key, upload = pd.read_parquet(folder / "key.parquet"), folder / "upload"
    sheet, variables = pd.read_csv(upload / "gorilla.csv"), json.loads((upload / "jspsych.json").read_text())
    assert (
        list(sheet.audio)
        == [row["stimulus"] for row in variables]
        == sorted(p.name for p in upload.glob("p*"))
    )
    assert len({(upload / name).stat().st_size for name in sheet.audio}) == 1
    assert (sheet.drop(columns=["pair", "audio"]).nunique() <= 1).all()
    everything = b"".join(path.name.encode() + path.read_bytes() for path in upload.iterdir())
    assert not any(word.encode() in everything for word in ["same", *key.known, *key.known_speaker])
    assert soundfile.read(upload / sheet.audio[0])[0].std() == pytest.approx(0.0356 / np.sqrt(2), rel=0.15)


def test_the_seed_decides_the_test_and_a_test_is_never_replaced(cli, spoken, tmp_path):
    def made(name, seed, status=0):
        options = ("--any-f0", "--telephone", "both", "--seed", seed, "-o", tmp_path / name)
        cli("study", "stimuli", spoken.folder, *options, status=status)
        return {path.name: path.read_bytes() for path in (tmp_path / name).glob("upload/p*")}

    first = made("first", 1)
    assert first == made("again", 1) == made("first", 2, status=1)
    assert not first.keys() & made("other", 2).keys()


def test_the_hardest_are_the_least_similar_of_one_speaker_and_the_most_similar_of_two(cli, spoken, tmp_path):
    scores = score_list(spoken)
    scores.to_csv(tmp_path / "scores.csv", index=False)
    command = (
        "study",
        "stimuli",
        spoken.folder,
        "--any-f0",
        "--hardest",
        "--scores",
        tmp_path / "scores.csv",
    )
    cli(*command, "--pairs", 2, "--per-side", 4, "--seconds", 0.5)
    key = pd.read_parquet(spoken.folder / "studies/stimuli/key.parquet")
    scores = scores[scores.known.isin(spoken.clips("test"))]
    same = scores.known.str[:2] == scores.questioned.str[:2]
    assert sorted(key.score[key.same_speaker]) == sorted(scores.score[same].nsmallest(2))
    assert sorted(key.score[~key.same_speaker]) == sorted(scores.score[~same].nlargest(2))
    score_list(spoken, -3).to_csv(tmp_path / "scores.csv", index=False)
    assert "not distances" in cli(*command, "-o", tmp_path / "new", status=1).stderr


def test_a_recipe_fills_each_block_and_gives_each_list_its_sheets(cli, tmp_path):
    export = make_export(tmp_path / "out", {"test": 8}, audio=True, both_ways=True)
    lines = (
        "[[pair]]\nsame_speaker = true\n[[pair]]\nsame_speaker = false\nknown = { snr_db = { min = 25 } }\n"
    )
    (tmp_path / "recipe.toml").write_text(f"blocks = 4\nblocks_per_listener = 2\n{lines}")
    cli(
        "study",
        "stimuli",
        export.folder,
        "--recipe",
        tmp_path / "recipe.toml",
        "--ratings",
        "-o",
        tmp_path / "t",
    )
    key = pd.read_parquet(tmp_path / "t/key.parquet")
    snr = pd.Series(export.sides("test")["snr_db"].to_numpy(), export.clips("test"))
    assert (
        key.groupby(["list", "block"]).same_speaker.agg(["sum", "size"]).to_numpy().tolist() == [[1, 2]] * 4
    )
    assert snr[key.known[~key.same_speaker]].min() >= 25 and set(key["first"]) == {"questioned"}
    for number, own in key.groupby("list"):
        assert len({*own.known_speaker, *own.questioned_speaker}) == 6
        assert list(pd.read_csv(tmp_path / f"t/upload/gorilla-{number}.csv")["second"]) == list(
            own.pair + "-2.wav"
        )


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (("--seconds", 5), "5 s of continuous speech"),
        (("--seconds", "nan"), "--seconds must be"),
        (("--pairs", 6), "--per-side"),
        (("--mp3", "--rate", 9000), "MP3 has no rate"),
        (("--subset", "reference"), "no trials"),
        (("--where", "snr_db>99"), "No side"),
        (("--hardest",), "no scores yet"),
    ],
)
def test_a_test_that_cannot_be_made_says_why_and_leaves_nothing(cli, spoken, options, said):
    assert said in cli("study", "stimuli", spoken.folder, "--any-f0", *options, status=1).stderr
    assert not (spoken.folder / "studies").exists()
