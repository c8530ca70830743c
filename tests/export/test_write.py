import json
import os
import signal
import subprocess
import sys
import tracemalloc
from dataclasses import astuple

import numpy as np
import pytest
from markdown_it import MarkdownIt
from sqlalchemy import update

from corpus.api import open_corpus, read_export
from corpus.audio.analysis import analyse
from corpus.audio.measures import measure
from corpus.custody.restrict import restrict
from corpus.custody.seal import plan_seal, seal
from corpus.dataset.reader import Export
from corpus.errors import BadInput, Damaged, NotAllowed, Stale
from corpus.export.history import list_exports
from corpus.export.plan import make_plan
from corpus.export.reproduce import reproduce
from corpus.export.write import export
from corpus.records.changes import save_edits
from corpus.records.labels import to_stored_value
from corpus.records.rules import Edit
from corpus.store import log, tables
from corpus.subsets.clip_audio import Cutting
from corpus.subsets.diagnostics import Unmet
from corpus.subsets.request import Cut
from tests import builders
from tests.export.conftest import NAME, TONE

ALL = {"speakers": {"calibration": 0}}


def exported(corpus, out, audio=True, **tables):
    export(corpus, ALL | tables, out, audio=audio)
    return read_export(out)


def head(corpus):
    with corpus.read() as connection:
        return log.read_head(connection)


def test_edited_audio_is_the_source_without_its_spans(small, built, tmp_path):
    out, (a, b) = exported(small, tmp_path / "out"), built.calls[0]
    name, tone = np.r_[NAME.start : NAME.end], np.r_[TONE.start : TONE.end]
    assert np.array_equal(out.audio(a)[0], np.delete(built.samples[a], np.r_[name, tone]))
    echo = out.spans().query("side == @b and kind == 'echo'")
    assert echo.start.min() > NAME.start / 8000 - 0.1 and 0.5 < echo.end.max() - NAME.end / 8000 < 2.6
    echoes = [np.r_[round(row.start * 8000) : round(row.end * 8000)] for row in echo.itertuples()]
    assert np.array_equal(out.audio(b)[0], np.delete(built.samples[b], np.concatenate([name, *echoes])))
    assert out.sides("test").seconds[a] == len(out.audio(a)[0]) / 8000
    assert out.spans().set_index("side").loc[a].values.tolist() == [
        ["anonymise", 0.625125, 0.875375],
        ["exclude", 4.5, 4.75],
    ]


def test_segments_lead_from_a_clip_back_to_the_whole_timeline(small, built, tmp_path):
    out, side = exported(small, tmp_path / "out"), built.calls[0][0]
    clip, rows = out.audio(side)[0], out.export.segments(side).to_pylist()
    assert {row["kind"] for row in rows} == {"kept", "speech"}
    for row in rows:
        start, end, source = (round(row[key] * 8000) for key in ("start", "end", "source_start"))
        assert np.array_equal(clip[start:end], built.samples[side][source : source + end - start])


def test_speech_is_as_long_as_net_seconds_says(small, built, tmp_path):
    out, side = exported(small, tmp_path / "out"), built.calls[0][0]
    export(small, ALL | {"audio": {"edit": "speech"}}, tmp_path / "speech", audio=True)
    speech = read_export(tmp_path / "speech").audio(side)[0]
    assert len(speech) / 8000 == out.sides("test").net_seconds[side] == pytest.approx(4 * 1.3 - 0.5, abs=0.5)


def test_a_side_cut_two_ways_has_a_row_and_a_file_for_each_and_measures_of_that_file(small, built, tmp_path):
    request = ALL | {"sides": {"net_seconds": {"min": 4}}, "audio": {"questioned": {"crop": 2}}}
    export(small, request, tmp_path / "out", audio=True)
    out, side = read_export(tmp_path / "out"), built.calls[0][1]
    sides, whole, cropped = out.sides("test"), f"{side}-known", f"{side}-questioned"
    assert (len(sides), set(sides[sides.questioned].net_seconds)) == (36, {2})
    assert sides.net_seconds[whole] > 4
    samples = out.audio(cropped)[0]
    assert np.array_equal(samples, out.audio(whole)[0][: len(samples)])
    assert sides.seconds[cropped] == len(samples) / 8000
    assert sum(end - start for start, end in out.export.speech(cropped, 8000)) == 16000
    assert sides.snr_db[cropped] == pytest.approx(measure(analyse([samples], 8000, 32767)[0]).snr_db, abs=2)
    trials = out.trials("test")
    assert all(trials.known_clip.str.endswith("-known") & trials.questioned_clip.str.endswith("-questioned"))


def test_a_side_with_too_little_speech_for_the_crop_does_not_leave_shorter(small):
    with pytest.raises(Unmet, match=r"\[audio\] crop = \d"):
        make_plan(small, {"audio": {"crop": 30}})


def test_at_another_rate_a_name_is_still_exactly_zero(small, built, tmp_path):
    export(small, ALL | {"audio": {"edit": "full", "rate": 16000}}, tmp_path / "out", audio=True)
    out, side = read_export(tmp_path / "out"), built.calls[0][0]
    samples, rate = out.audio(side)
    assert (rate, len(samples), out.sides("test").rate[side]) == (16000, 16 * 16000, 16000)
    assert out.sides("test").source_rate[side] == 8000
    assert not samples[2 * NAME.start : 2 * NAME.end].any()
    assert np.corrcoef(samples[16000::2], built.samples[side][8000:])[0, 1] > 0.999


def test_the_same_request_gives_the_same_files_and_the_same_tables_without_audio(small, tmp_path):
    request = {"seed": 3, "audio": {"crop": 3, "rate": 16000}}
    first, second = (export(small, request, tmp_path / name, audio=True).manifest for name in "ab")
    assert first.files == second.files
    export(small, request, tmp_path / "c")
    with_audio, without = (read_export(tmp_path / name).sides("test") for name in "ac")
    assert with_audio.drop(columns="audio").equals(without.drop(columns="audio"))
    assert without.audio.isna().all()


def test_the_manifest_holds_the_corpus_id_and_the_head_of_the_log(small, tmp_path):
    exported(small, tmp_path / "out", audio=False)
    manifest = json.loads((tmp_path / "out/manifest.json").read_text())
    assert (manifest["corpus"], *manifest["log"].values()) == (small.id, *astuple(head(small))[:2])


def test_planning_writes_nothing(small):
    before = head(small)
    assert make_plan(small, {}).selection.counts["test"].speakers == 3
    assert head(small) == before


def test_unverified_sides_and_restricted_speakers_never_leave(small, built, tmp_path):
    save_edits(small, "annotate", [Edit(unverified := built.calls[0][0], labels={"noise": "strong"})])
    restrict(small, speaker := builders.side_of(small, built.calls[0][1]).speaker, "a court order")
    sides = exported(small, tmp_path / "out").sides("test")
    assert len(sides) == 18 - 1 - 3
    assert unverified not in sides.index and speaker not in set(sides.speaker)


def test_a_speaker_restricted_while_the_audio_is_written_does_not_leave(small, built, tmp_path):
    def meanwhile(done, total):
        if done == total:
            restrict(small, builders.side_of(small, built.calls[0][1]).speaker, "a court order")

    with pytest.raises(Stale):
        export(small, ALL, tmp_path / "exports/out", audio=True, progress=meanwhile)
    assert list((tmp_path / "exports").iterdir()) == []
    assert [entry.written for entry in list_exports(small)] == [False]


def test_a_side_edited_in_sql_is_refused(small, built, tmp_path):
    with small.write() as tx:
        tx.execute(update(tables.spans).where(tables.spans.c.side == built.calls[0][0]).values(stop=38001))
    with pytest.raises(Damaged, match=built.calls[0][0]):
        export(small, ALL, tmp_path / "out")
    assert not (tmp_path / "out").exists() and list_exports(small) == []


def test_a_flipped_bit_past_the_crop_is_refused(small, built, tmp_path):
    path = small.vault.path(builders.side_of(small, built.calls[4][0]).release.object)
    data = bytearray(path.read_bytes())
    data[-100] ^= 1
    path.write_bytes(data)
    with pytest.raises(Damaged, match=f"Side {built.calls[4][0]}"):
        export(small, {"audio": {"crop": 1}}, tmp_path / "exports/out", audio=True)
    assert list((tmp_path / "exports").iterdir()) == []


def test_a_sealed_corpus_exports_as_before(small, tmp_path):
    before = export(small, {}, tmp_path / "before", audio=True).manifest
    seal(small, plan_seal(small))
    assert export(small, {}, tmp_path / "after", audio=True).manifest.files == before.files
    assert reproduce(small, tmp_path / "before").same
    assert [entry.changed for entry in list_exports(small)] == [0, 0]


def test_an_analyst_exports_and_an_annotator_does_not(small, tmp_path):
    with builders.join(small, "analyst") as analyst, builders.join(small, "annotator") as annotator:
        export(analyst, {"purpose": "Case 7"}, tmp_path / "out", audio=True, recipient="Ada")
        assert [astuple(entry)[2:7] for entry in list_exports(analyst)] == [
            ("analyst", "Ada", "Case 7", 6, 18)
        ]
        assert reproduce(analyst, tmp_path / "out").same
        with pytest.raises(NotAllowed):
            export(annotator, {}, tmp_path / "refused")


def test_a_code_leaves_only_as_its_hash_and_one_that_matches_nothing_is_refused(small, built, tmp_path):
    code = to_stored_value(small, small.fields.column("session"), "Jo's kitchen")
    save_edits(
        small, "annotate", [Edit(side, labels={"session": code}, step="submit") for side in built.calls[0]]
    )
    builders.verify(small, *built.calls[0])
    request = ALL | {"sides": {"session": "Jo's Kitchen"}, "trials": {"same_day": True}}
    manifest = export(small, request, tmp_path / "out").manifest
    assert (manifest.request["sides"], manifest.subsets["test"].sides) == ({"session": code}, 2)
    assert "kitchen" not in Export(tmp_path / "out").datasheet().casefold()
    with builders.join(small, "analyst") as analyst:
        assert reproduce(analyst, tmp_path / "out").same
        with pytest.raises(BadInput, match="stored as a hash"):
            make_plan(analyst, {"sides": {"session": {"not": "Jo's kitchen"}}})


def test_a_telephone_number_that_is_not_a_pseudonym_is_refused(delivered):
    with open_corpus(delivered / "lab") as lab:
        with pytest.raises(BadInput, match="stored as a pseudonym"):
            lab.plan({"sides": {"number": {"not": "07700900500"}}})
        sides = lab.sides().dropna(subset="number")
        left = lab.plan(ALL | {"sides": {"number": {"not": (number := sides.number.iloc[0])}}}).sides
        assert len(left) == (sides.number != number).sum()


def test_a_mistyped_speaker_to_leave_out_is_refused_with_the_nearest(small, built):
    speaker = builders.side_of(small, built.calls[0][0]).speaker
    with pytest.raises(BadInput, match=f'Did you mean "{speaker}"'):
        make_plan(small, {"speakers": {"leave_out": [speaker + "0"]}})
    with pytest.raises(BadInput, match=r"no speaker \d{6}\.$"):
        make_plan(small, {"speakers": {"leave_out": [speaker[:5] + str((int(speaker[5]) + 1) % 10)]}})


def test_a_purpose_stays_text_in_the_datasheet(small, tmp_path):

    purpose = "<img src=x> ![a](http://b) *c* _d_ `e` &amp;"
    html = MarkdownIt().render(exported(small, tmp_path / "out", False, purpose=purpose).datasheet())
    assert "<p>Purpose: &lt;img src=x&gt; ![a](http://b) *c* _d_ `e` &amp;amp;</p>" in html


KILLED = """
import os, signal, sys
from pathlib import Path
from corpus.export.write import export
from corpus.store.corpus import Corpus

def die(done, total):
    if done == 9:
        os.kill(os.getpid(), signal.SIGKILL)

export(Corpus.open(sys.argv[1]), {}, Path(sys.argv[2]), audio=True, progress=die)
"""


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_killed_export_is_logged_and_absent_and_a_repeat_leaves_only_the_whole(small, tmp_path):
    out = tmp_path / "exports/out"
    assert subprocess.run([sys.executable, "-c", KILLED, small.folder, out]).returncode == -signal.SIGKILL
    assert not out.exists() and list(out.parent.rglob("*.wav"))
    export(small, {}, out, audio=True)
    assert list(out.parent.iterdir()) == [out] and Export(out).find_faults() == []
    assert [(entry.sides, entry.written) for entry in list_exports(small)] == [(18, False), (18, True)]


def test_a_long_side_is_cut_in_flat_memory():

    block, hours = np.ones(1 << 19, np.int16), 6
    blocks = hours * 3600 * 8000 // len(block)
    tracemalloc.start()
    cutting = Cutting(Cut(), 8000, blocks * len(block), [NAME, TONE])
    length = sum(map(len, cutting.make_audio(block for _ in range(blocks))))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (length, peak < 10e6) == (blocks * len(block) - 2002 - 2000, True)


def test_both_engines_export(lab, tmp_path):
    for day in range(2):
        sides = builders.add_call(lab, start=builders.MARCH_2024 + day * 86400)
        for side, name in zip(sides, "AB", strict=True):
            builders.annotate(lab, side, name)
        builders.verify(lab, *sides)
    counts = export(lab, ALL, tmp_path / "out", audio=True).manifest.subsets["test"]
    assert (counts.same_speaker_trials, counts.different_speaker_trials) == (2, 2)
    assert reproduce(lab, tmp_path / "out").same
    assert [entry.changed for entry in list_exports(lab)] == [0]
