import csv
import hashlib
import io
import os
import shutil
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
import soundfile

from corpus.audio.decode import RawFormat
from corpus.custody.erase import erase, plan_erasure
from corpus.custody.seal import plan_seal, seal
from corpus.errors import BadInput, CorpusError, NotAllowed
from corpus.intake.ingest import ingest
from corpus.records.deliveries import list_deliveries, withdraw
from corpus.store import tables
from tests.builders import annotate, conversation, verify
from tests.intake.deliveries import column, samples_of, sheet, stored, vault_is_tidy, write


def test_the_delivery_goes_in_whole_and_leaves_nothing_readable(lab, shared, cli):
    delivery = shared / "delivery"
    result = cli("-C", lab.folder, "ingest", delivery / "calls", "--sheet", delivery / "calls.csv")
    assert "80 recordings, 160 sides" in result.stdout and not result.stderr
    recordings = stored(lab)
    everything = b"".join(path.read_bytes() for path in lab.folder.rglob("*") if path.is_file())
    rows = list(csv.DictReader((delivery / "calls.csv").read_text().splitlines()))
    for row in rows[::8]:
        recording, source = recordings[row["file"]], (delivery / "calls" / row["file"]).read_bytes()
        (original,) = recording.originals
        assert (lab.vault.read(original.object), original.sha256) == (
            source,
            hashlib.sha256(source).hexdigest(),
        )
        assert np.array_equal(
            samples_of(lab, recording), soundfile.read(io.BytesIO(source), dtype="int16")[0]
        )
        target = recording.sides[row["direction"] == "in"]
        assert recording.sides[0].call["number"] == lab.keys.pseudonym(
            "number", "+44" + row["calling_number"][1:]
        )
        assert [bool(side.call["imei"]) for side in recording.sides] == [s is target for s in recording.sides]
        secrets = [
            row["calling_number"][1:],
            row["called_number"][1:],
            row["imei"][:14],
            row["imsi"],
            row["case"],
        ]
        for secret in (*map(str.encode, secrets), row["file"][:15].encode(), source[90_000:90_032]):
            assert secret not in everything
    again = cli("-C", lab.folder, "ingest", delivery / "calls", "--sheet", delivery / "calls-as-saved.csv")
    assert "already there: 80 recordings" in again.stdout and len(list_deliveries(lab)) == 1


def test_a_bad_file_or_row_is_named_and_the_rest_goes_in(lab, calls, cli):
    for name in ("good", "rounded", "rowless", "short"):
        write(calls / f"{name}.wav")
    (calls / "broken.wav").write_text("This is no audio. " * 50)
    (calls / "empty.wav").touch()
    os.mkfifo(calls / "pipe.wav")
    rows = ["file,calling_number,duration", "good.wav,07700900001,5", "short.wav,,60", "gone.wav,,"]
    path = sheet(calls, *rows, "rounded.wav,4.41E+11,")
    errors = cli("-C", lab.folder, "ingest", calls, "--sheet", path, status=1).stderr
    for expected in (
        *("broken.wav: It is not audio", "empty.wav: It is empty", "pipe.wav: It is a broken link, a pipe"),
        *("row 5: calling_number", 'no file "gone.wav"', "rowless.wav: It has no row"),
        "short.wav: The sheet says 60 s, but it holds 4.00 s",
    ):
        assert expected in errors
    assert set(stored(lab)) == {"good.wav", "rowless.wav", "short.wav"}
    assert [note for note in column(lab, tables.recordings.c.notes) if note] == [
        "The sheet says 60 s, but it holds 4.00 s."
    ]
    assert ingest(lab, [calls], sheet(calls, *rows, "rounded.wav,07700900002,")).recordings == 1
    assert stored(lab)["rounded.wav"].sides[0].call["number"] and vault_is_tidy(lab)


def test_a_file_that_turns_out_damaged_leaves_nothing_in_the_vault(lab, calls):
    write(calls / "nan.wav", np.r_[np.zeros(300_000), np.nan], "FLOAT")
    assert "nan.wav: Its floating-point" in ingest(lab, [calls]).problems[0]
    assert not list(lab.vault.ids()) and not list_deliveries(lab)


def test_litter_and_documents_are_passed_over_but_audio_goes_by_content(lab, calls, tmp_path):
    for name in ("call.txt", "no extension", ".hidden.wav", "flac.wav", os.fsdecode(b"caf\xe9.wav")):
        write(calls / name, format="FLAC" if "flac" in name else "WAV")
    for name in (".DS_Store", "._call.txt", "Thumbs.db", "notes.TXT", "~$calls.xlsx", "calls.csv"):
        (calls / name).write_text("file\ncall.txt\n")
    (calls / "loop").symlink_to(calls)
    result = ingest(lab, [tmp_path, calls / "flac.wav", calls / "notes.TXT"])
    assert (result.recordings, result.problems, result.already_there) == (5, [], 0)
    assert stored(lab)["calls/flac.wav"].codec == "flac"


def test_a_folder_without_audio_is_refused(lab, calls):
    with pytest.raises(BadInput, match="no audio file"):
        ingest(lab, [calls])
    with pytest.raises(BadInput, match="no file or folder"):
        ingest(lab, [calls / "missing"])


def test_one_name_in_two_folders_is_two_recordings_and_one_file_under_two_names_is_one(lab, calls):
    write(calls / "march/1.wav"), write(calls / "april/1.wav")
    shutil.copy(calls / "march/1.wav", calls / "march/copy.wav")
    unclear = ingest(
        lab, [calls / "march/1.wav", calls / "april/1.wav"], sheet(calls, "file,case", "1.wav,X")
    )
    assert unclear.recordings == 0 and "1.wav" in unclear.problems[0]
    result = ingest(lab, [calls], sheet(calls, "file,case", "march/1.wav,X", "april/1.wav,Y"))
    assert (result.recordings, result.already_there) == (2, 1)
    assert len({recording.case for recording in stored(lab).values()}) == 2 and vault_is_tidy(lab)
    assert any("copy.wav" in note and "same file" in note for note in result.notes)


def test_identical_channels_are_one_side_and_a_silent_one_is_flagged(lab, calls):
    speech = conversation(4)[:, 0]
    write(calls / "twice.wav", np.column_stack([speech, speech]))
    write(calls / "silent.wav", np.column_stack([speech, 0 * speech]), "ALAW")
    notes = ingest(lab, [calls]).notes
    (only,), (loud, silent) = stored(lab)["twice.wav"].sides, stored(lab)["silent.wav"].sides
    assert only.channel == "a" and only.measures["net_seconds"] > 1 and len(notes) == 2
    assert (loud.silent, silent.silent, silent.measures["snr_db"]) == (False, True, None)


def test_lossy_audio_is_kept_as_it_was_decoded(lab, calls):
    write(calls / "call.mp3", None, "MPEG_LAYER_III", "MP3")
    ingest(lab, [calls])
    recording = stored(lab)["call.mp3"]
    expected, _ = soundfile.read(calls / "call.mp3")
    assert recording.samples_object and np.abs(samples_of(lab, recording) - 32768 * expected).max() < 2


def test_what_was_rescued_from_a_damaged_flac_is_kept_as_it_was_decoded(lab, calls):
    samples = write(calls / "call.flac", format="FLAC")
    os.truncate(calls / "call.flac", 30_000)
    assert any("promises 4.00 s" in note for note in ingest(lab, [calls]).notes)
    recording = stored(lab)["call.flac"]
    assert recording.samples_object and vault_is_tidy(lab)
    assert np.array_equal(samples_of(lab, recording), samples[: recording.samples])


def test_raw_is_for_the_files_without_a_header_only(lab, calls):
    raw, headed = write(calls / "call.raw", format="RAW"), write(calls / "call.wav")
    assert "--raw" in ingest(lab, [calls / "call.raw"]).problems[0]
    (calls / "README").write_text("The calls of March, from the provider's portal.")
    (calls / "unfinished.m4a").write_bytes(b"\0\0\0\x10ftypM4A \0\0\0\0" + raw.tobytes())
    shutil.make_archive(calls / "more", "zip", calls, "README")
    problems = ingest(lab, [calls], raw=RawFormat("s16le", 8000, 2)).problems
    assert [
        word in problem for word, problem in zip(("text", "archive", "never finished"), problems, strict=True)
    ] == 3 * [True]
    assert np.array_equal(samples_of(lab, stored(lab)["call.raw"]), raw)
    assert np.array_equal(samples_of(lab, stored(lab)["call.wav"]), headed)


def test_the_target_can_be_on_channel_a(lab, calls, cli):
    write(calls / "1.wav")
    path = sheet(calls, "file,calling_number,called_number,direction", "1.wav,07700900001,07700900002,in")
    cli("-C", lab.folder, "ingest", calls, "--sheet", path, "--channel-a", "target")
    assert stored(lab)["1.wav"].sides[0].call["number"] == lab.keys.pseudonym("number", "+447700900002")


def test_two_mono_files_of_one_call_are_one_recording(lab, calls):
    both = conversation(8)
    write(calls / "rx.wav", both[:40_000, 1])
    path = sheet(calls, "file,call,channel,calling_number", "rx.wav,7,b,", "tx.wav,7,a,07700900001")
    assert ingest(lab, [calls], path).recordings == 0
    write(calls / "tx.wav", both[:, 0])
    result = ingest(lab, [calls], path)
    assert (result.recordings, result.sides) == (1, 2) and "differ by 3.0 s" in result.notes[0]
    recording, both[40_000:, 1] = stored(lab)["rx.wav"], 0
    assert recording == stored(lab)["tx.wav"] and np.array_equal(samples_of(lab, recording), both)
    assert recording.sides[0].call["number"] == recording.sides[1].call["other_number"] is not None
    assert ingest(lab, [calls], path).already_there == 1


def test_a_lone_file_of_channel_b_is_the_called_party(lab, calls):
    samples = write(calls / "rx.wav", conversation(4)[:, 1])
    ingest(lab, [calls], sheet(calls, "file,call,channel,called_number", "rx.wav,7,b,07700900002"))
    (side,) = (recording := stored(lab)["rx.wav"]).sides
    assert side.channel == "b" and side.call["number"]
    assert np.array_equal(samples_of(lab, recording)[:, side.index], samples)


def test_files_that_cannot_be_joined_are_refused(lab, calls):
    a, b = conversation(4).T
    write(calls / "1a.wav", a), write(calls / "1b.wav", b, rate=16000)
    write(calls / "2a.wav", a[1:]), write(calls / "2b.wav", b[1:])
    ingest(lab, [calls / "2a.wav"])
    rows = [f"{call}{channel}.wav,{call},{channel}" for call in "12" for channel in "ab"]
    result = ingest(lab, [calls], sheet(calls, "file,call,channel", *rows))
    assert result.recordings == 0 and vault_is_tidy(lab)
    assert "of one rate" in min(result.problems) and "withdraw its delivery" in max(result.problems)


def test_a_file_stays_out_once_a_party_to_it_is_erased(lab, calls):
    write(calls / "1.wav")
    ingest(lab, [calls])
    speaker = annotate(lab, stored(lab)["1.wav"].sides[0].id)
    erase(lab, plan_erasure(lab, "speaker", speaker), "a court order")
    before = set(lab.vault.ids())
    (calls / "1.wav").rename(calls / "renamed.wav")
    result = ingest(lab, [calls])
    assert result.recordings == 0 and "erased" in result.notes[0] and set(lab.vault.ids()) == before


def test_a_corpus_that_is_sealed_before_or_during_a_run_takes_nothing_in(lab, calls):
    write(calls / "1.wav")
    ingest(lab, [calls])
    annotate(lab, side := stored(lab)["1.wav"].sides[0].id)
    verify(lab, side)
    write(calls / "2.wav")

    def seal_at_the_end(done, total):
        if done == total:
            seal(lab, plan_seal(lab))

    with pytest.raises(CorpusError, match="sealed"):
        ingest(lab, [calls], progress=seal_at_the_end)
    with pytest.raises(NotAllowed, match="sealed"):
        ingest(lab, [calls])
    with pytest.raises(NotAllowed, match="sealed"):
        withdraw(lab, list_deliveries(lab))
    assert column(lab, tables.sides.c.id) == [side] and vault_is_tidy(lab)


def test_a_sheet_of_another_kind_stops_the_ingest(lab, calls):
    write(calls / "1.wav")
    with pytest.raises(BadInput, match="no column that this command stores"):
        ingest(lab, [calls], sheet(calls, "file,channel,speaker", "1.wav,a,Al"))
    assert not stored(lab)


def test_a_marker_file_is_not_taken_for_bare_samples(lab, calls):
    (calls / "READY").write_text("ok\n")
    assert "too short" in ingest(lab, [calls], raw=RawFormat("alaw", 8000, 1)).problems[0]


def test_the_files_of_one_call_are_not_left_apart_without_a_word(lab, calls):
    for seed, name in enumerate(("1l", "1r", "2l", "2r")):
        write(calls / f"{name}.wav", conversation(4, seed=seed)[:, 0])
    rows = "1l,Larch,1,a", "1r,,1,b", "2l,Larch,2,a", "2r,Lrach,2,b"
    result = ingest(lab, [calls], sheet(calls, "file,case,call,channel", *rows))
    assert set(stored(lab)) == {"2l.wav", "2r.wav"} and "only some rows" in result.problems[0]
    assert sum("one side only" in note for note in result.notes) == 2


def test_an_interrupted_ingest_says_how_to_go_on(lab, calls, cli):
    with mock.patch("corpus.intake.ingest.find_audio_files", side_effect=KeyboardInterrupt):
        assert "repeating the command" in cli("-C", lab.folder, "ingest", calls, status=130).stderr


def test_ingest_without_a_sheet_loads_no_library_that_only_sheets_need(lab, calls):
    write(calls / "1.wav")
    command = [sys.executable, "-X", "importtime", "-m", "corpus.cli", "-C", lab.folder, "ingest", calls]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    assert "corpus.intake.storing" in loaded
    assert loaded.isdisjoint(["pyarrow", "pandas", "phonenumbers"])
