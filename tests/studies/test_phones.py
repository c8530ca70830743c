import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from corpus.audio.spans import subtract, support, total
from corpus.dataset.reader import Export
from corpus.studies.phones.alignments import CLASSES, classify_labels
from corpus.studies.phones.copies import place_at_random
from tests.studies.generated import align, textgrid
from tests.validation.exports import score_list


def classes(labels):
    return set(classify_labels(Counter(labels.split())).values())


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("i ɪ e ɛ æ a ɑː ʊ ʉː ɐ ə ɜː ɝ əw aw aj ej ɔj ow aɪ ˈeɪ y ã ø̃ a˥˩ i:", "vowels"),
        ("m mʲ m̩ n n̩ ɱ ɲ ŋ", "nasals"),
        ("l ɫ ɫ̩ ʎ ɹ j w ʋ", "approximants"),
        ("f fʲ v θ ð s z ʃ ʒ ç c\u0327 h x ɣ", "fricatives"),
        ("p pʰ pʲ b t t̪ tʷ d c cʰ ɟ k g ɡ ʔ k͡p", "plosives"),
        ("tʃ d͡ʒ ts ɾ r", "other"),
        ("AA1 AH0 ER2 OY1 iy aw", "vowels"),
        ("Y W R L y", "approximants"),
        ("HH TH dh sh ZH", "fricatives"),
        ("ng m N", "nasals"),
        ("CH jh", "other"),
        ("sil sp spn", "silence"),
    ],
)
def test_phones_fall_in_the_papers_classes(labels, expected):
    assert classes(labels) == {expected}


def test_the_other_labels_decide_what_y_is():
    assert classify_labels(Counter(["y", "eh", "s"]))["y"] == "approximants"
    assert classify_labels(Counter(["y", "ə", "s"]))["y"] == "vowels"


@given(
    st.lists(st.integers(0, 3000), max_size=30), st.lists(st.integers(1, 200), max_size=20), st.integers(0, 9)
)
def test_a_control_takes_exactly_as_much_and_only_from_the_pool(edges, lengths, seed):
    pool = support(zip(sorted(edges)[::2], sorted(edges)[1::2], strict=False))
    lengths = np.array(lengths, np.intp)[np.cumsum(lengths) <= total(pool)]
    removed = place_at_random(pool, lengths, seed)
    assert total(removed) == lengths.sum()
    assert subtract(removed, pool) == []


def test_a_controls_pieces_have_the_classs_lengths_and_fall_anywhere():
    draws = [place_at_random([(0, 10**6)], np.array([300, 500, 900, 40]), seed) for seed in range(200)]
    assert {tuple(sorted(end - start for start, end in draw)) for draw in draws} == {(40, 300, 500, 900)}
    assert np.histogram([start for draw in draws for start, _ in draw], 4, (0, 10**6))[0].min() > 160


def test_a_copy_lacks_its_class_and_nothing_else_and_is_an_export(cli, spoken, tmp_path):
    phones = align(spoken, tmp_path / "aligned")
    cli("study", "phones", spoken.folder, tmp_path / "aligned", "--class", "nasals", "--copies-only")
    copies = spoken.folder / "studies/phones/copies"
    copy, controls = (
        Export(copies / "no-nasals"),
        [Export(copies / f"nasals-control-{n}") for n in range(1, 6)],
    )
    for clip, net_seconds in zip(
        copy.clips("test"), copy.sides("test")["net_seconds"].to_pylist(), strict=True
    ):
        samples, kept = spoken.samples(clip)[0], np.zeros(24000, bool)
        kept[2000:22000] = True
        for start, end, label in phones[clip]:
            kept[round(start * 8000) : round(end * 8000)] &= label not in ("N", "M")
        assert np.array_equal(copy.samples(clip)[0], samples[kept])
        assert net_seconds == kept.sum() / 8000
        assert {len(control.samples(clip)[0]) for control in controls} == {kept.sum()}
        assert len({control.samples(clip)[0].tobytes() for control in controls}) == (
            5 if kept.sum() < 20000 else 1
        )
        for row in controls[0].segments(clip).to_pylist():
            start, end, source = (round(row[name] * 8000) for name in ("start", "end", "source_start"))
            assert np.array_equal(
                controls[0].samples(clip)[0][start:end], samples[source : source + end - start]
            )
    assert copy.find_faults() == []
    cli("embed", copy.folder, "--min-speech", 1)
    cli("score", copy.folder)
    assert "altered copy: without nasals" in cli("evaluate", copy.folder).stderr


def test_the_relative_change_sets_a_class_against_the_mean_of_its_controls(cli, spoken, tmp_path):
    align(spoken, tmp_path / "aligned")
    command = ("study", "phones", spoken.folder, tmp_path / "aligned", "--class", "vowel", "--controls", 2)
    cli(*command, "--copies-only")
    folder, overall, speakers = spoken.folder / "studies/phones", [], []
    assert "has no theirs.csv" in cli(*command, "--scores", "theirs.csv", status=1).stderr
    for seed, name in enumerate(["no-vowels", "vowels-control-1", "vowels-control-2"]):
        copy = folder / "copies" / name
        score_list(spoken, 3 if seed else 1, seed).to_csv(copy / "theirs.csv", index=False)
        overall.append(
            float(
                cli("evaluate", copy, "--scores", copy / "theirs.csv", "--format", "csv")
                .stdout.splitlines()[1]
                .split(",")[2]
            )
        )
        speakers.append(pd.read_parquet(copy / "validation/speakers.parquet").set_index("speaker")["cllr"])
    cli(*command, "--scores", "theirs.csv")
    for name, (own, first, second) in {"overall": overall, "speakers": speakers}.items():
        random = (first + second) / 2
        found = pd.read_parquet(folder / f"{name}.parquet")["relative_change"].to_numpy()
        assert found == pytest.approx(np.atleast_1d((random - own) / random * 100))
    assert pd.read_parquet(folder / "overall.parquet")["relative_change"][0] < -50
    assert "another seed" in cli(*command, "--seed", 1, status=1).stderr
    assert (folder / "copies/no-vowels/theirs.csv").exists()


def test_an_interrupted_study_makes_only_the_copies_that_it_lacks(cli, spoken, tmp_path):
    align(spoken, tmp_path / "aligned")
    command = ("study", "phones", spoken.folder, tmp_path / "aligned", "--class", "nasals", "--copies-only")
    cli(*command)
    kept, lost = (
        spoken.folder / "studies/phones/copies" / name for name in ("no-nasals", "nasals-control-3")
    )
    written, files = (kept / "manifest.json").stat().st_mtime_ns, Export(lost).manifest.files
    shutil.rmtree(lost)
    cli(*command)
    assert ((kept / "manifest.json").stat().st_mtime_ns, Export(lost).manifest.files) == (written, files)


def test_every_unusable_alignment_is_named_before_anything_is_written(cli, spoken, tmp_path):
    folder = tmp_path / "aligned"
    align(spoken, folder)
    (folder / "s0x0.TextGrid").unlink()
    (folder / "s0x1.TextGrid").write_text(textgrid([(0, 9, "AH0")], 9))
    (folder / "s0x2.TextGrid").write_text(textgrid([(0, 1, "@U"), (1, 3, "tS")], 3))
    (folder / "s1x0.TextGrid").write_text(textgrid([(0, 3, "N")], 3, ["A - phones", "B - phones"]))
    (folder / "s1x1.TextGrid").write_text("not an alignment")
    said = cli("study", "phones", spoken.folder, folder, status=1).stderr
    for cause in (
        "s0x0 has no TextGrid",
        "9.0 s long",
        "neither IPA nor ARPAbet",
        "2 tiers",
        "s1x1.TextGrid",
    ):
        assert cause in said
    assert not (spoken.folder / "studies").exists()


def test_with_partial_a_side_without_an_alignment_is_in_no_copy(cli, spoken, tmp_path):
    align(spoken, tmp_path / "aligned", ["a"] * 20 + ["ŋ"])
    (tmp_path / "aligned/s5x0.TextGrid").unlink()
    options = ("--class", "nasals", "--controls", 1, "--partial")
    said = cli("study", "phones", spoken.folder, tmp_path / "aligned", *options).stderr
    assert "1 side without a TextGrid" in said and "test trials had no score" in said
    assert not len(Export(spoken.folder / "studies/phones/copies/no-nasals").samples("s5x0")[0])


def test_on_a_real_alignment_each_control_loses_as_much_as_its_class(cli, shared, tmp_path):
    source, lab, out = shared / "formats/textgrid/acoustic_corpus", tmp_path / "lab", tmp_path / "out"
    (tmp_path / "labels.csv").write_text("file,speaker,sex,language\nacoustic_corpus.wav,reader,male,eng\n")
    request = '[speakers]\ncalibration = 0\n[trials]\nsame_day = true\n[audio]\nedit = "full"\n'
    (tmp_path / "request.toml").write_text(request)
    cli("init", lab, "--region", "GB", "--timezone", "UTC")
    cli("-C", lab, "ingest", source.with_suffix(".wav"))
    cli("-C", lab, "import", "labels", tmp_path / "labels.csv")
    cli("-C", lab, "approve", "--reason", "public", "--yes")
    cli("-C", lab, "export", tmp_path / "request.toml", out, "--audio")
    (clip,) = Export(out).clips("test")
    shutil.copyfile(source.with_suffix(".TextGrid"), tmp_path / f"{clip}.TextGrid")
    said = cli("study", "phones", out, tmp_path / f"{clip}.TextGrid").stderr
    assert "not evaluated" in said and "no class" not in said
    speech, lost = total(Export(out).speech(clip, 16000)), {}
    for name in CLASSES:
        folders = [
            out / "studies/phones/copies" / copy
            for copy in (f"no-{name}", *(f"{name}-control-{n}" for n in range(1, 6)))
        ]
        (lost[name],) = {speech - soundfile.info(folder / f"audio/{clip}.wav").frames for folder in folders}
    assert max(lost, key=lost.get) == "vowels"
    assert min(lost.values()) > 0.03 * speech
