import csv
import hashlib
import io
import socket
import struct

import av
import numpy as np
import pytest
import soundfile

from corpus.audio.decode import NotAudio, RawFormat, get_full_scale, open_audio
from corpus.errors import BadInput, Damaged

SAMPLES = np.random.default_rng(0).integers(-20000, 20000, (8000, 2), dtype=np.int16)
DETAILS = "<call><from>07700900123</from><name>Zoë</name></call>"
TITLE = b"LIST" + struct.pack("<I", 28) + b"INFOINAM" + struct.pack("<I", 16) + b"Call with Anneke"


def written(samples=SAMPLES, subtype="PCM_16", format="WAV", rate=8000, **options):
    soundfile.write(file := io.BytesIO(), samples, rate, subtype, format=format, **options)
    return file.getvalue()


def decoded(source, raw=None):
    with open_audio(io.BytesIO(source) if isinstance(source, bytes) else source, raw) as audio:
        return np.concatenate(list(audio.blocks())), audio


def promising(wav, size):
    at = wav.index(b"data") + 4
    return wav[:at] + struct.pack("<I", size) + wav[at + 4 :]


def test_every_public_file_gives_its_known_samples(shared):
    rows = list(csv.DictReader((shared / "formats/audio.csv").read_text().splitlines()))
    assert len(rows) > 50
    for row in rows:
        try:
            samples, audio = decoded(shared / "formats" / row["file"])
        except BadInput:
            assert row["may_refuse"] == "yes", row["file"]
            continue
        assert samples.any() or row["file"] == "amr/test-nb.amr", row["file"]  # its packets are all zeros
        if row["may_refuse"] == "no":
            # The list has FFmpeg's names, and FFmpeg takes a big-endian WAV for a little-endian one.
            assert audio.codec == ("pcm_s16be" if "RIFX" in row["file"] else row["codec"])
            assert audio.channels == int(row["channels"]), row["file"]
            assert row["rate"] in ("", str(audio.rate)), row["file"]
            assert len(samples) / audio.rate == pytest.approx(float(row["seconds"]), abs=0.15), row["file"]
            assert row["md5_s16le"] in ("", hashlib.md5(samples.tobytes()).hexdigest()), row["file"]
            damaged = any(word in row["file"] for word in ("stream_", "truncated", "unclosed", "zero_data"))
            assert bool(audio.notes) == damaged, row["file"]


@pytest.mark.parametrize(
    ("format", "subtype", "endian"),
    [
        *(
            ("WAV", s, e)
            for s in ("PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")
            for e in ("LITTLE", "BIG")
        ),
        *(
            (f, s, "FILE")
            for f in ("WAVEX", "RF64", "W64", "FLAC", "AIFF", "AU", "CAF")
            for s in ("PCM_16", "PCM_24")
        ),
        ("NIST", "PCM_16", "BIG"),
        ("NIST", "PCM_24", "LITTLE"),
    ],
)
def test_lossless_formats_give_back_the_samples(format, subtype, endian):
    source = SAMPLES / 32768 if subtype in ("FLOAT", "DOUBLE") else SAMPLES
    samples, audio = decoded(written(source, subtype, format, endian=endian))
    assert np.array_equal(samples, SAMPLES)
    assert audio.exact and not audio.notes


@pytest.mark.parametrize("format", ["WAV", "FLAC"])
@pytest.mark.parametrize("channels", [1, 3, 8])
def test_channels_keep_their_order(format, channels):
    source = np.random.default_rng(1).integers(-9000, 9000, (100_001, channels), dtype=np.int16)
    assert np.array_equal(decoded(written(source, format=format))[0], source)


@pytest.mark.parametrize("size", [0, 1000, 31_000, 32_004, 0x7FFFFFFF, 0xFFFFFFFF])
@pytest.mark.parametrize("tail", [b"", TITLE, b"TAG" + b"Anneke".ljust(125)])
def test_a_wrong_length_gives_the_audio_that_is_there_and_none_of_the_metadata(size, tail):
    samples, audio = decoded(promising(written(), size) + tail)
    assert np.array_equal(samples, SAMPLES)
    assert "holds 1.00 s" in audio.notes[0]


@pytest.mark.parametrize(
    "tail", [TITLE, TITLE[:-5], bytes(512), b"wxyz\4\0\0\0Anne", *map(DETAILS.encode, ("utf-8", "utf-16"))]
)
def test_metadata_and_padding_after_the_samples_are_no_mismatch(tail):
    samples, audio = decoded(written() + tail)
    assert np.array_equal(samples, SAMPLES) and not audio.notes


@pytest.mark.parametrize("subtype", ["GSM610", "IMA_ADPCM", "MS_ADPCM"])
@pytest.mark.parametrize("size", [0, 520, 0x7FFFFFFF])
def test_a_wrong_length_loses_no_compressed_audio(subtype, size):
    whole = written(SAMPLES[:, 0], subtype)
    samples, audio = decoded(promising(whole, size))
    assert np.array_equal(samples, decoded(whole)[0]) and len(samples) >= 8000
    assert audio.notes and not audio.exact


@pytest.mark.parametrize("format", ["FLAC", "NIST", "AIFF"])
def test_a_file_cut_in_half_says_so(format):
    whole = written(long := np.tile(SAMPLES, (10, 1)), format=format)
    samples, audio = decoded(whole[: len(whole) // 2])
    assert 35_000 < len(samples) <= 40_000 and np.array_equal(samples, long[: len(samples)])
    assert any("promises 10.00 s" in note for note in audio.notes)


@pytest.mark.parametrize(("law", "subtype"), [("A-law", "ALAW"), ("mu-law", "ULAW")])
def test_headerless_audio_needs_its_format(law, subtype):
    data = written(SAMPLES[:7999, 0], subtype, "RAW")
    with pytest.raises(NotAudio, match="--raw") as refusal:
        decoded(data)
    assert "--raw" not in refusal.value.problem
    expected, _ = soundfile.read(io.BytesIO(written(SAMPLES[:7999, 0], subtype)), dtype="int16")
    assert np.array_equal(decoded(data, RawFormat.parse(f"{law}, 8000, 1"))[0][:, 0], expected)


@pytest.mark.parametrize("text", ["alaw", "gsm,8000,1", "alaw,8,1", "alaw,8000,0", "alaw,1,8000"])
def test_a_raw_format_that_makes_no_sense_is_refused(text):
    with pytest.raises(BadInput, match=text):
        RawFormat.parse(text)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "empty"),
        (written()[:30], "header is damaged"),
        (written()[:44], "no audio"),
        (written() + written(), "several WAV files"),
        (written(rate=1), "samples a second"),
        (written(rate=10**8), "samples a second"),
        (written(np.zeros((10, 200))), "200 channels"),
        (written().replace(b"\1\0\2\0", b"\1\0\0\0", 1), "0 channels"),
        (written(SAMPLES * 1.0, "FLOAT"), "outside -1 to 1"),
        (written(SAMPLES * np.nan, "FLOAT"), "outside -1 to 1"),
        (written(SAMPLES * 1e-10, "FLOAT"), "too faint"),
        (b"RIFF\0\0\0\0WAVE" + bytes(10**6), "header is damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_file_is_refused_with_its_cause(data, message):
    with pytest.raises(BadInput, match=message):
        decoded(data)


def test_a_file_longer_than_the_limit_is_refused_before_it_is_read(tmp_path):
    with (path := tmp_path / "days.wav").open("wb") as file:
        file.write(promising(written(subtype="ALAW"), 0))
        file.truncate(25 * 3600 * 16000)
    with pytest.raises(BadInput, match="48 hours"), open_audio(path):
        pass


def test_damage_anywhere_gives_samples_or_a_refusal():
    random = np.random.default_rng(2)
    kinds = [("WAV", "ALAW"), ("WAV", "MS_ADPCM"), ("RF64", "PCM_16"), ("NIST", "ULAW"), ("FLAC", "PCM_16")]
    outcomes = set()
    for format, subtype in [*kinds, ("OGG", "OPUS"), ("MP3", "MPEG_LAYER_III")]:
        whole = np.frombuffer(written(SAMPLES[:2000], subtype, format), np.uint8)
        for _ in range(40):
            data = whole[: random.integers(1, 3 * len(whole))].copy()
            data[random.integers(0, min(len(data), 150), 2)] = random.integers(0, 256, 2)
            try:
                outcomes.add(len(decoded(data.tobytes())[0]) > 0)
            except BadInput:
                outcomes.add("refused")
    assert outcomes == {True, "refused"}


def test_a_playlist_is_not_followed_to_a_file_or_a_server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.mp3").write_bytes(written(subtype="MPEG_LAYER_III", format="MP3"))
    (script := tmp_path / "list.ffconcat").write_text("ffconcat version 1.0\nfile other.mp3\n")
    with av.open(str(script)) as unconfined:
        assert next(unconfined.decode(audio=0)).samples
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        lists = [script]
        for index, target in enumerate(["other.mp3", f"http://127.0.0.1:{server.getsockname()[1]}/a.mp3"]):
            lists.append(path := tmp_path / f"{index}.m3u8")
            path.write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{target}\n#EXT-X-ENDLIST\n")
        for path in lists:
            with pytest.raises(NotAudio):
                decoded(path)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("format", ["WAV", "FLAC"])
def test_a_failing_read_is_never_taken_for_the_end(format):
    class Failing(io.BytesIO):
        def read(self, size=-1):
            if self.tell() > 400_000:
                raise Damaged("unreadable")
            return super().read(size)

    with pytest.raises(Damaged):
        decoded(Failing(written(np.tile(SAMPLES, (50, 1)), format=format)))


def test_two_streams_in_one_ogg_file_are_both_read():
    once = written(subtype="VORBIS", format="OGG")
    samples, _ = decoded(once + written(SAMPLES[::-1], "VORBIS", "OGG"))
    assert len(samples) == pytest.approx(16000, abs=600)


def test_a_rate_that_changes_half_way_is_refused():
    parts = [written(np.tile(SAMPLES, (3, 1)), "MPEG_LAYER_III", "MP3", rate) for rate in (8000, 16000)]
    with pytest.raises(BadInput, match="change half-way"):
        decoded(b"".join(parts))


def test_what_follows_a_damaged_packet_keeps_its_time():
    whole = written(np.tile(SAMPLES, (20, 1)) // 4, "MPEG_LAYER_III", "MP3")
    with av.open(io.BytesIO(whole)) as container:
        at = list(container.demux())[100].pos + 4
    samples, audio = decoded(whole[:at] + b"\xff" * 16 + whole[at + 16 :])
    assert "1 damaged packet" in audio.notes[0]
    assert np.array_equal(samples[80_000:], decoded(whole)[0][80_000:])


def test_a_flac_header_that_promises_years_gives_the_second_that_is_there():
    data = bytearray(written(format="FLAC"))
    data[21] |= 0x0F
    samples, audio = decoded(bytes(data))
    assert np.array_equal(samples, SAMPLES) and "holds 1.00 s" in audio.notes[0]


@pytest.mark.parametrize(
    ("format", "codec"), [("matroska", "flac"), ("asf", "wmav2"), ("mp4", "alac"), ("adts", "aac")]
)
def test_other_containers_give_their_tone(format, codec):
    tone = np.rint(8000 * np.sin(2 * np.pi * 440 * np.arange(32000) / 16000)).astype(np.int16)
    with av.open(file := io.BytesIO(), "w", format) as container:
        stream = container.add_stream(codec, 16000, layout="mono", bit_rate=48000)
        frame = av.AudioFrame.from_ndarray(tone[None], "s16", "mono")
        frame.rate, frame.pts = 16000, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    samples, audio = decoded(file.getvalue())
    assert (audio.codec, audio.rate) == (codec, 16000) and len(samples) == pytest.approx(32000, abs=2400)
    assert np.abs(np.fft.rfft(samples[8000:24000, 0])).argmax() == 440


def test_a_call_of_two_codecs_clips_where_the_narrower_one_does():
    greatest = soundfile.read(io.BytesIO(written(np.full(8, 32767, np.int16), "ULAW")), dtype="int16")[
        0
    ].max()
    assert get_full_scale("pcm_s16le+pcm_mulaw") == greatest < get_full_scale("flac")


def test_a_title_in_an_old_encoding_does_no_harm():
    tagged = written(SAMPLES[:, 0], "GSM610").replace(
        b"data", TITLE.replace(b"Anneke", b"Zo\xeb\xff\xe9!") + b"data", 1
    )
    assert len(decoded(tagged)[0]) == 8000
