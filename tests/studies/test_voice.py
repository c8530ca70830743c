from importlib import metadata

import numpy as np
import pandas as pd
import pytest

from corpus.dataset.clips import ClipAudio
from corpus.studies.populations.selection import measure_formant_distributions
from corpus.studies.tracks import Analysis
from corpus.studies.voice.study import MEASURES, fit_discriminants, measure_voice
from tests.studies.generated import buzz, sound_of

pytest.importorskip("parselmouth")

VOWEL = ((600, 60), (1400, 80), (2400, 110), (3300, 200))


def measured(samples, sex="male", rate=8000):
    return dict(
        zip(MEASURES, measure_voice(Analysis(sex, min(rate, 16000)), sound_of(samples, rate)), strict=True)
    )


@pytest.mark.parametrize("telephone", [False, True])
@pytest.mark.parametrize(
    ("sex", "f0"),
    [("male", f0) for f0 in (55, 85, 120, 180, 270)] + [("female", f0) for f0 in (90, 165, 220, 320)],
)
def test_f0_is_within_two_per_cent_even_where_a_telephone_took_the_fundamental(sex, f0, telephone):
    found = measured(buzz(f0, formants=VOWEL, slope=6, noise=150, vibrato=0.05, telephone=telephone), sex)
    assert found["f0_mean"] == pytest.approx(f0, rel=0.02)
    assert found["f0_sd"] == pytest.approx(f0 * 0.05 / np.sqrt(2), rel=0.15)


def test_a_pitch_below_the_range_for_women_is_found_only_in_a_man():
    assert measured(buzz(60))["f0_mean"] == pytest.approx(60, rel=0.02)
    assert np.isnan(measured(buzz(60), "female")["f0_mean"])


def test_only_the_partys_own_speech_is_measured_however_long():
    own, echo = buzz(110, 20), buzz(240, 3)
    speech = [(0, len(own)), (len(own) + len(echo), 2 * len(own) + len(echo))]
    seconds, mean, deviation, *_ = measure_voice(
        Analysis("male", 8000), ClipAudio("", np.r_[own, echo, own], 8000, speech)
    )
    assert (seconds, mean) == pytest.approx((40, 110), rel=0.01)
    assert deviation < 0.5


@pytest.mark.parametrize("speech", [[], [(0, 400)], [(0, 16000)]])
def test_a_side_without_voice_has_no_measures(speech):
    sound = ClipAudio("", np.zeros(16000, np.int16), 8000, speech)
    assert np.isnan(measure_voice(Analysis("male", 8000), sound)[1:]).all()
    assert np.isnan(measure_formant_distributions(Analysis("male", 8000), sound)).all()


@pytest.mark.parametrize("rate", [8000, 44100])
def test_formants_are_those_that_the_voice_was_made_with(rate):
    formants = VOWEL + ((4400, 250), (5500, 300)) * (rate > 8000)
    found = measured(buzz(100, rate=rate, formants=formants, slope=6, vibrato=0.05), rate=rate)
    assert [found[f"f{n}"] for n in (1, 2, 3, 4)] == pytest.approx([600, 1400, 2400, 3300], rel=0.04)
    assert np.isnan(found["h2k_h5k"]) == (rate == 8000)


@pytest.mark.parametrize("slope", [4, 9])
def test_corrected_harmonics_give_the_slope_of_the_source_whatever_the_vowel(slope):
    for first in (500, 700):
        found = measured(buzz(100, formants=((first, 60), *VOWEL[1:]), slope=slope))
        assert (found["h1_h2"], found["h2_h4"]) == pytest.approx((slope, slope), abs=1.5)


def test_hnr_is_that_of_the_added_noise_and_cpp_falls_with_it():
    clean, noisy = (measured(buzz(125, 4, noise=noise)) for noise in (300, 950))
    # 29 equal harmonics. A Hamming window of 320 samples lets through 1.363 bins of noise,
    # and the mean of a noise bin in dB lies 2.51 dB below its mean power.
    expected = 10 * np.log10(1500**2 / 29 / (300**2 * 1.363 / 160)) + 2.51
    assert clean["hnr35"] == pytest.approx(expected, abs=1)
    assert clean["hnr35"] - noisy["hnr35"] == pytest.approx(10, abs=1)
    assert clean["cpp"] > noisy["cpp"] + 3


def test_a_lines_gain_moves_the_amplitudes_and_nothing_that_is_mapped():
    samples = buzz(130, formants=VOWEL, slope=6, noise=60)
    quiet, loud = measured(samples), measured(samples * 4)
    for name in ("h1", "a3", "energy_db"):
        assert loud[name] - quiet[name] == pytest.approx(12.04, abs=0.01)
    for name in ("h1_a3", "hnr15", "cpp", "f2"):
        assert loud[name] == pytest.approx(quiet[name], abs=0.01)


def test_formant_distributions_overlap_more_for_one_tract_than_for_two():
    def of(scale, f0):
        formants = [(centre * scale, width) for centre, width in VOWEL]
        return measure_formant_distributions(
            Analysis("male", 8000), sound_of(buzz(f0, formants=formants, slope=6, vibrato=0.1))
        )

    own, again, other = of(1, 100), of(1, 115), of(1.12, 100)
    assert own @ own == pytest.approx(1)
    assert own @ again > 0.95 > 0.8 > own @ other


def test_the_map_is_scikit_learns_lda():
    analysis = pytest.importorskip("sklearn.discriminant_analysis")
    random = np.random.default_rng(1)
    speakers = random.integers(0, 12, 90)
    values = (random.normal(size=(12, 6))[speakers] + random.normal(size=(90, 6))) @ random.normal(
        size=(6, 6)
    )
    ours = (values - values.mean(axis=0)) @ fit_discriminants(values, speakers)
    theirs = analysis.LinearDiscriminantAnalysis(n_components=2).fit_transform(values, speakers)
    assert np.abs(np.corrcoef(ours.T, theirs.T).diagonal(2)) == pytest.approx(1, abs=1e-9)
    assert (
        (ours - pd.DataFrame(ours).groupby(speakers).transform("mean")) ** 2
    ).sum().to_numpy() == pytest.approx(78)


def test_without_praat_the_extra_is_named(cli, spoken, monkeypatch):
    monkeypatch.setattr("corpus.studies.tracks.metadata.version", lambda _: metadata.distribution("absent"))
    assert '"praat" extra' in cli("study", "voice", spoken.folder, status=1).stderr


def test_unvoiced_sides_are_named_and_results_replace_only_their_own_kind(cli, spoken, tmp_path):
    said = cli("study", "voice", spoken.folder, "--figure", "png").stderr
    assert "too little voiced speech" in said and "corpus evaluate" in said
    cli("study", "voice", spoken.folder)
    assert [path.name for path in (spoken.folder / "studies/voice").glob("voice.*")] == ["voice.svg"]
    assert "holds other files" in cli("study", "voice", spoken.folder, "-o", tmp_path, status=1).stderr
