import csv
import math
from dataclasses import fields
from statistics import median

import numpy as np
import pytest
import soundfile

from corpus.audio.analysis import analyse, list_speech
from corpus.audio.edit import resample, round_samples
from corpus.audio.measures import Measures, look_up_wada_snr, measure
from corpus.audio.spans import Span, to_samples, total
from corpus.audio.zeroing import find_possible_echo
from corpus.fields.declarations import MEASURES
from tests.builders import conversation
from tests.calls import generate_call


def frames_of(samples, rate=8000):
    return analyse([round_samples(samples)], rate, 32256)[0]


def sides(calls):
    return [(side, row) for _, frames, rows in calls for side, row in zip(frames, rows, strict=True)]


def test_the_measures_are_those_that_are_declared():
    assert [field.name for field in fields(Measures)] == [field.name for field in MEASURES]


def test_snr_is_within_4_db_of_the_added_noise_on_every_side(calls):
    errors = [measure(side).snr_db - float(row["added_noise_snr_db"]) for side, row in sides(calls)]
    assert len(errors) == 160 and max(map(abs, errors)) <= 4


def test_net_speech_fills_most_of_a_partys_turns_and_no_more(calls):
    shares = [measure(side).net_seconds / float(row["turn_seconds"]) for side, row in sides(calls)]
    assert max(shares) <= 1.05 and median(shares) >= 0.75


def test_net_speech_is_close_to_the_transcribed_turns_of_every_conversation(shared):
    turns = list(csv.DictReader((shared / "conversations/transcripts.csv").read_text().splitlines()))
    shares = []
    for path in sorted((shared / "conversations/calls").iterdir()):
        frames = analyse([soundfile.read(path, dtype="int16")[0]], 8000, 32256)
        for channel, side in zip("ab", frames, strict=True):
            own = [row for row in turns if (row["file"], row["channel"]) == (path.name, channel)]
            transcribed = sum(float(row["end"]) - float(row["start"]) for row in own)
            shares.append(measure(side).net_seconds / transcribed)
    assert len(shares) == 40 and min(shares) >= 0.75 and max(shares) <= 1.15


@pytest.mark.parametrize(("seconds", "size"), [(0.05, 3000), (0.5, 150)], ids=["click", "breath"])
def test_a_click_or_a_breath_is_sound_but_not_speech(seconds, size):
    samples = np.r_[generate_call(0, snr_db=50).samples[:, 0], np.zeros(16000)]
    envelope = np.hanning(round(seconds * 8000))
    start = len(samples) - 8000
    samples[start : start + len(envelope)] = (
        size * envelope * np.random.default_rng(0).normal(size=len(envelope))
    )
    frames = frames_of(samples)
    assert frames.sound[start // 240 :].any() and not frames.speech[start // 240 :].any()


def test_a_quiet_or_whispered_side_has_as_much_speech_as_a_loud_one():
    voice = generate_call(0).voices[:, 0]
    random = np.random.default_rng(0)
    noise, whisper = random.normal(0, 3, len(voice)), voice * random.normal(0, 0.1, len(voice))
    loud = measure(frames_of(voice + noise)).net_seconds
    for other in (voice / 20, whisper):
        assert measure(frames_of(other + noise)).net_seconds == pytest.approx(loud, rel=0.1)


def test_both_hold_with_the_deliverys_spans_too(calls, shared):
    marked = list(csv.DictReader((shared / "delivery/spans.csv").read_text().splitlines()))
    errors, shares = [], []
    for side, row in sides(calls):
        spans = [
            Span(*to_samples(span["start"], span["end"], 8000), span["kind"])
            for span in marked
            if span["file"] == row["file"]
            and (span["kind"] == "anonymise" or span["channel"] == row["channel"])
        ]
        found = measure(side, spans)
        errors.append(abs(found.snr_db - float(row["added_noise_snr_db"])))
        shares.append(found.net_seconds / float(row["turn_seconds"]))
    assert max(errors) <= 4 and max(shares) <= 1.05 and median(shares) >= 0.75


def test_a_span_moves_the_snrs_as_cutting_its_audio_out_would(calls):
    for samples, frames, _ in calls[:20]:
        start, end = 7 * 8000 + 160, 8 * 8000 + 560
        spanned = measure(frames[0], [Span(start, end, "anonymise")])
        blanked = measure(frames[0].blank([(start, end)]), [Span(start, end, "anonymise")])
        cut = measure(frames_of(np.delete(samples, slice(start, end), axis=0)))
        assert spanned == blanked and spanned.zeroed_seconds == 1.05
        assert spanned.snr_db == pytest.approx(cut.snr_db, abs=0.5)
        assert spanned.wada_snr_db == pytest.approx(cut.wada_snr_db, abs=1.5)


def test_zeroed_echo_leaves_the_speech_and_is_not_taken_for_a_quiet_line(calls):
    for _, (own, other), _ in calls:
        echo = find_possible_echo(own, other)
        before, after = measure(own), measure(own.blank(echo), [Span(*range, "echo") for range in echo])
        assert after.net_seconds == before.net_seconds == pytest.approx(total(list_speech(own)) / 8000)
        assert (after.zeroed_seconds, after.excluded_seconds) == (0, 0)
        assert after.snr_db == pytest.approx(before.snr_db, abs=1.5)


def test_zeros_dc_and_rate_in_the_source_change_little(calls):
    samples = calls[2][0][:, 1]
    plain = measure(frames_of(samples))
    padded, offset = frames_of(np.r_[np.zeros(240_000), samples]), frames_of(samples + 900.0)
    wide = frames_of(np.concatenate(list(resample([samples], 8000, 22050))), 22050)
    for found in map(measure, (padded, offset, wide)):
        assert found.snr_db == pytest.approx(plain.snr_db, abs=1)
        assert found.wada_snr_db == pytest.approx(plain.wada_snr_db, abs=2)
        assert found.net_seconds == pytest.approx(plain.net_seconds, rel=0.1)


@pytest.mark.parametrize(("statistic", "decibels"), [(0.4618, 0), (0.6673, 10), (0.9558, 20)])
def test_wadas_table_has_the_known_values(statistic, decibels):
    assert look_up_wada_snr(statistic) == pytest.approx(decibels, abs=0.02)


@pytest.mark.parametrize("decibels", [5, 15, 30])
def test_wada_recovers_the_snr_of_its_own_model(decibels):
    random = np.random.default_rng(0)
    speech = random.gamma(0.4, size=10**6) * random.choice([-1, 1], 10**6)
    sizes = np.abs(speech / speech.std() + random.normal(0, 10 ** (-decibels / 20), 10**6))
    assert look_up_wada_snr(math.log(sizes.mean()) - np.log(sizes).mean()) == pytest.approx(decibels, abs=0.2)


def test_clipping_counts_samples_at_the_codecs_full_scale_outside_the_spans():
    samples = conversation(6)[:, 0]
    samples[:120], samples[30000:30120] = 32256, -32256
    assert measure(frames_of(samples)).clipping == 240 / 48000
    found = measure(frames_of(samples), [Span(0, 24000, "exclude")])
    assert (found.clipping, found.excluded_seconds) == (120 / 24000, 3)


@pytest.mark.parametrize("samples", [np.zeros(8000), np.full(8000, 8), np.tile([8, -8], 4000), np.ones(1)])
def test_a_silent_side_has_no_snr(samples):
    frames = frames_of(samples)
    found = measure(frames)
    assert frames.silent and (found.net_seconds, found.snr_db, found.wada_snr_db) == (0, None, None)


def test_a_side_that_is_all_span_has_only_lengths():
    found = measure(frames_of(conversation(4)), [Span(0, 32000, "anonymise")])
    assert found == Measures(4, 4, 0, 0, None, None, None)


@pytest.mark.parametrize(
    ("hertz", "on", "period"), [((425,), 1, 5), ((400, 450), 0.4, 0.6), ((440, 480), 2, 6)]
)
def test_ringing_is_not_speech(hertz, on, period):
    time = np.arange(18 * 8000) / 8000
    ringing = sum(np.sin(2 * np.pi * each * time) for each in hertz) * ((time - 0.11) % period < on)
    assert (
        measure(frames_of(3000 * ringing + np.random.default_rng(0).normal(0, 20, len(time)))).net_seconds
        == 0
    )
