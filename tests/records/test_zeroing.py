"""What is exported of an echo, whatever its delay and whatever happens to the two sides."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import update

from corpus.audio.spans import Span
from corpus.custody.check import check
from corpus.custody.erase import erase, plan_erasure
from corpus.custody.restrict import restrict
from corpus.custody.seal import plan_seal, seal
from corpus.dataset.reader import Export
from corpus.export.write import export
from corpus.records.changes import save_edits
from corpus.records.rules import Edit
from corpus.store import tables
from tests.builders import RATE, add_call, annotate, approve_sides, in_sql, new_corpus, side_of, verify
from tests.calls import Echo, generate_call

REQUEST = {
    "seed": 1,
    "speakers": {"calibration": 0, "test": "rest"},
    "trials": {"pairing": "none"},
    "audio": {"edit": "full"},
}
ECHOES = st.builds(
    Echo,
    delay=st.floats(0, 2),
    gain_db=st.floats(-35, -6),
    decay=st.sampled_from([0, 0.3, 0.6]),
    end=st.sampled_from([None, 6, 10]),
)
STEPS = st.permutations(["release a", "release b", "restrict a", "lift a", "erase a"])


def export_samples(corpus, side):
    with tempfile.TemporaryDirectory() as folder:
        export(corpus, REQUEST, Path(folder, "out"), audio=True)
        return Export(Path(folder, "out")).samples(side)[0]


def measure_share(sound, exported):
    """The share of a sound's energy that lies where the export is not zero."""
    return np.sum(sound[exported != 0] ** 2) / np.sum(sound**2)


def keep_only(voice, start, end):
    part = np.zeros(len(voice))
    part[start:end] = voice[start:end]
    return part


def silence(sound, ranges, margin=0):
    sound = sound.copy()
    for start, end in ranges:
        sound[max(start - margin, 0) : end + margin] = 0
    return sound


def add_named_call(corpus, call, name):
    a, b = add_call(corpus, call.samples)
    annotate(corpus, a, "caller", [Span(*name, "anonymise")])
    annotate(corpus, b, "called")
    return a, b


def find_name(call):
    """The last half second of a's first turn, which the other party's answer follows."""
    _, end = call.turns[0][0]
    return end - RATE // 2, end


@settings(max_examples=40)
@given(seed=st.integers(0, 10**6), echo=ECHOES, steps=STEPS, release=st.sampled_from([verify, approve_sides]))
def test_no_order_of_work_exports_a_names_echo_or_an_erased_partys(seed, echo, steps, release):
    call = generate_call(seed, 30, into_b=[echo])
    name = find_name(call)
    name_echo = echo.apply(keep_only(call.voices[:, 0], *name))
    echo_outside_double_talk = silence(call.echoes[:, 1], call.turns[1], margin=RATE // 5)
    with tempfile.TemporaryDirectory() as folder, new_corpus(Path(folder, "lab")) as lab:
        a, b = add_named_call(lab, call, name)
        caller = side_of(lab, a).speaker
        done = []
        for step in steps:
            if "erase a" in done and step != "release b":
                continue
            if step.startswith("release"):
                release(lab, a if step == "release a" else b)
            elif step == "erase a":
                erase(lab, plan_erasure(lab, "speaker", caller), "asked")
            else:
                restrict(lab, caller, restricted=step == "restrict a")
            done.append(step)
            if "release b" in done:
                exported = export_samples(lab, b)
                assert measure_share(name_echo, exported) < 0.01
                if "erase a" in done or not side_of(lab, a).releasable:
                    assert measure_share(echo_outside_double_talk, exported) < 0.05


@settings(max_examples=10)
@given(seed=st.integers(0, 10**6), snr_db=st.floats(15, 45), erased=st.booleans())
def test_without_echo_a_partys_own_speech_away_from_spans_is_kept(seed, snr_db, erased):
    call = generate_call(seed, 30, snr_db=snr_db)
    start, end = name = find_name(call)
    with tempfile.TemporaryDirectory() as folder, new_corpus(Path(folder, "lab")) as lab:
        a, b = add_named_call(lab, call, name)
        approve_sides(lab, a, b)
        if erased:
            erase(lab, plan_erasure(lab, "speaker", side_of(lab, a).speaker), "asked")
        exported = export_samples(lab, b)
    speaking = silence(call.voices[:, 1], [(start, end + round(2.5 * RATE))]) != 0
    assert np.mean(exported[speaking] == call.samples[speaking, 1]) > 0.97


@pytest.mark.parametrize("delay", [0.3, 0.45, 0.7, 1.3, 2.0])
@pytest.mark.parametrize("marked_on", ["a", "b"])
def test_a_real_names_late_echo_is_not_exported_whichever_channel_it_is_marked_on(
    shared, tmp_path, delay, marked_on
):
    voices, _ = soundfile.read(shared / "formats/call/call_2ch_alaw.wav", dtype="int16")
    echo, name = Echo(delay, -15), (round(14.14 * RATE), round(15.16 * RATE))
    samples = voices.copy()
    samples[:, 1] = np.clip(voices[:, 1] + echo.apply(voices[:, 0]), -32768, 32767)
    with new_corpus(tmp_path / "lab") as lab:
        sides = dict(zip("ab", add_call(lab, samples), strict=True))
        for channel, side in sides.items():
            annotate(lab, side, channel, [Span(*name, "anonymise")] if channel == marked_on else [])
        approve_sides(lab, *sides.values())
        exported = export_samples(lab, sides["b"])
    assert measure_share(echo.apply(keep_only(voices[:, 0], *name)), exported) < 0.01


def test_a_name_that_is_found_after_sealing_loses_its_late_echo_too(lab):
    echo = Echo(1.5, -12)
    call = generate_call(3, 30, into_b=[echo])
    a, b = add_named_call(lab, call, find_name(call))
    approve_sides(lab, a, b)
    seal(lab, plan_seal(lab))
    end = call.turns[0][2][1]
    save_edits(
        lab, "annotate", [Edit(a, spans=[*side_of(lab, a).spans, Span(end - RATE // 2, end, "anonymise")])]
    )
    name_echo = echo.apply(keep_only(call.voices[:, 0], end - RATE // 2, end))
    assert measure_share(name_echo, export_samples(lab, b)) < 0.01


def test_speech_that_a_names_echo_takes_no_longer_counts_in_net_seconds(lab):
    call = generate_call(0, 30)
    a, b = add_call(lab, call.samples)
    whole = side_of(lab, b).measures["net_seconds"]
    start = call.turns[1][1][0]
    annotate(lab, a, "caller", [Span(start - RATE // 2, start - RATE // 10, "anonymise")])
    taken = min(call.turns[1][1][1] - start, 2.3 * RATE) / RATE
    assert whole - side_of(lab, b).measures["net_seconds"] == pytest.approx(taken, abs=0.3)


def test_moving_a_span_to_the_other_channel_in_sql_shows(lab):
    call = generate_call(0, 10)
    a, b = add_named_call(lab, call, find_name(call))
    approve_sides(lab, a, b)
    in_sql(lab, update(tables.spans).values(side=b))
    assert len(check(lab).faults) == 2
