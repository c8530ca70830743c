"""Reads a forced aligner's TextGrids, and sorts their phones into five broad classes (Hughes et al. 2024, 2.3)."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from corpus.arrays import Floats, Indices
from corpus.audio.spans import Range, support
from corpus.dataset.clips import ClipIndex
from corpus.dataset.reader import Export
from corpus.errors import BadInput, Problems, abridge, count
from corpus.formats.annotation_parsers import Tier
from corpus.formats.annotations import read_tiers
from corpus.parallel import bounded_map, start_processes

CLASSES = ("vowels", "nasals", "approximants", "fricatives", "plosives")
OTHER = "other"
"""Speech in none of the classes: affricates, as in the paper, and taps, trills and clicks."""
SILENCE = "silence"

_SPEECH_CLASSES = (*CLASSES, OTHER)
_SILENCES = {"", "sil", "sp", "spn", "pau", "<eps>", "<sil>", "<unk>", "<p:>", "_"}
_ARPABET = {
    "vowels": "aa ae ah ao aw ax axr ay eh er ey ih ix iy ow oy uh uw ux",
    "nasals": "m n ng em en eng nx",
    "approximants": "l r w y el wh",
    "fricatives": "f v th dh s z sh zh hh h hv",
    "plosives": "p b t d k g q",
    OTHER: "ch jh dx",
}
_IPA = {
    "vowels": "iyɨʉɯuɪʏʊeøɘɵɤoəɛœɜɞʌɔæɐaɶɑɒɚɝᵻᵿ",
    "nasals": "mɱnɳɲŋɴ",
    "approximants": "lɫɭʎʟɹɻjwɥɰʋ",
    "fricatives": "ɸβfvθðszʃʒʂʐɕʑçʝxɣχʁħʕhɦɬɮɧʍ",
    "plosives": "pbtdʈɖcɟkgɡqɢʔʡɓɗʄɠʛ",
    OTHER: "rɾɽʀʙⱱɺʦʣʧʤʨʥʘǀǃǂǁ",
}
_CLASS_OF_ARPABET = {label: name for name, labels in _ARPABET.items() for label in labels.split()}
_CLASS_OF_IPA = {letter: name for name, letters in _IPA.items() for letter in letters}
_MARK_CATEGORIES = ("Mn", "Lm", "Sk", "Nd", "No")  # Unicode's, for diacritics, length, stress and tone
_LENGTH_TOLERANCE_SECONDS = 0.1
_LARGEST_UNKNOWN_SHARE = 0.1  # of a tier's labels: with more, it is in some other alphabet


@dataclass(frozen=True)
class Alignment:
    """A clip's phones: for each, its start and end in seconds, and its class's number.

    `seconds` is the TextGrid's length, and `unknown` counts the labels that are in neither alphabet.
    """

    times: Floats
    classes: Indices
    seconds: float
    unknown: Counter[str]

    def find_ranges(self, rate: int, phone_class: str | None = None) -> list[Range]:
        """Finds the samples of one class, or of every phone."""
        times = self.times
        if phone_class:
            times = times[self.classes == _SPEECH_CLASSES.index(phone_class)]
        return support(map(tuple, np.rint(times * rate).astype(np.int64).tolist()))


UNALIGNED = Alignment(np.zeros((0, 2)), np.zeros(0, np.intp), 0, Counter())


def read_alignments(
    export: Export, seconds: "pd.Series[float]", paths: Sequence[Path], tier: str | None, allow_missing: bool
) -> tuple[dict[str, Alignment], list[str]]:
    """Gives each clip's alignment, and notes. A TextGrid must have its clip's name, and its length in `seconds`."""
    files = list(dict.fromkeys(_find_textgrids(paths)))
    index = ClipIndex(export)
    positions = index.find(file.name for file in files)
    file_of_clip: dict[str, Path] = {}
    faults = []
    for file, position in zip(files, positions.tolist(), strict=True):
        if position < 0:
            continue
        clip = index.clips[position]
        if clip in file_of_clip:
            faults.append(f"Both {file_of_clip[clip]} and {file} are of {clip}.")
        else:
            file_of_clip[clip] = file
    if not file_of_clip:
        raise BadInput(
            f"No TextGrid is named after one of the export's audio files, as in {index.clips[0]}.TextGrid. "
            f"Run the aligner on {export.folder / 'audio'}."
        )

    alignments = {}
    with start_processes() as executor:
        results = bounded_map(partial(_read_alignment, tier), file_of_clip.values(), executor)
        for (clip, file), result in zip(file_of_clip.items(), results, strict=True):
            if isinstance(result, str):
                faults.append(result)
            elif abs(result.seconds - seconds[clip]) > _LENGTH_TOLERANCE_SECONDS:
                faults.append(
                    f"{file.name} is {result.seconds:.1f} s long, and its audio {seconds[clip]:.1f} s. "
                    "Align the export's own audio, and not the original or another edit."
                )
            else:
                alignments[clip] = result
    faults = abridge(faults, len(faults))
    missing = [f"{clip} has no TextGrid." for clip in index.clips if clip not in file_of_clip]
    if missing and not allow_missing:
        faults += [*abridge(missing, len(missing), 10), "With --partial, sides without one are left out."]
    if faults:
        raise Problems("The alignments cannot be used:", faults)

    notes = []
    if missing:
        notes.append(f"{count(len(missing), 'side')} without a TextGrid left out.")
    strays = int((positions < 0).sum())
    if strays:
        notes.append(f"{count(strays, 'TextGrid')} of no side in this export passed over.")
    unknown = sum((alignment.unknown for alignment in alignments.values()), Counter[str]())
    if unknown:
        notes.append(f"Counted as speech of no class: {_list_commonest(unknown)}.")
    return alignments, notes


def classify_labels(counts: Mapping[str, int]) -> dict[str, str | None]:
    """Gives each label's class, or None. "y" is in both alphabets, so it takes the one that explains more labels."""

    def classify_all(classify: Callable[[str], str | None]) -> dict[str, str | None]:
        return {label: SILENCE if label.casefold() in _SILENCES else classify(label) for label in counts}

    def count_explained(classes: dict[str, str | None]) -> int:
        return sum(counts[label] for label in classes if classes[label])

    return max(classify_all(_classify_ipa), classify_all(_classify_arpabet), key=count_explained)


def _classify_arpabet(label: str) -> str | None:
    return _CLASS_OF_ARPABET.get(label.casefold().rstrip("012"))  # a digit marks stress


def _classify_ipa(label: str) -> str | None:
    letters = unicodedata.normalize("NFD", label).replace("c\u0327", "ç")
    letters = "".join(letter for letter in letters if letter in _CLASS_OF_IPA or not _is_mark(letter))
    match [_CLASS_OF_IPA.get(letter) for letter in letters]:
        case [only]:
            return only
        case ["vowels", *rest] if set(rest) == {"vowels"} or letters[1:] in ("j", "w"):  # a diphthong
            return "vowels"
        case ["plosives", "fricatives"] if letters[1] != "h":  # an affricate
            return OTHER
        case ["plosives", "plosives"]:
            return "plosives"
    return None


def _is_mark(letter: str) -> bool:
    return letter == ":" or unicodedata.category(letter) in _MARK_CATEGORIES


def _find_textgrids(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        if path.is_dir():
            yield from sorted(file for file in path.rglob("[!.]*") if file.suffix.casefold() == ".textgrid")
        elif path.exists():
            yield path
        else:
            raise BadInput(f"There is no {path}.")


def _read_alignment(tier_name: str | None, path: Path) -> Alignment | str:
    """Gives the file's alignment, or else what is wrong with it, so that all bad files are named at once."""
    try:
        tier = _read_phone_tier(path, tier_name)
    except BadInput as error:
        return str(error)
    counts = Counter(interval.label.strip() for interval in tier.intervals)
    classes = classify_labels(counts)
    unknown = Counter({label: times for label, times in counts.items() if not classes[label]})
    if unknown.total() > _LARGEST_UNKNOWN_SHARE * counts.total():
        return (
            f'{path.name}: the tier "{tier.name}" is in neither IPA nor ARPAbet: {_list_commonest(unknown)}.'
        )
    phones = [interval for interval in tier.intervals if classes[interval.label.strip()] != SILENCE]
    times = np.array([(start, end) for start, end, _ in phones], np.float64).reshape(-1, 2)
    numbers = [_SPEECH_CLASSES.index(classes[label.strip()] or OTHER) for _, _, label in phones]
    seconds = tier.length or float(times[:, 1].max(initial=0))
    return Alignment(times, np.array(numbers, np.intp), seconds, unknown)


def _read_phone_tier(path: Path, name: str | None) -> Tier:
    """Reads the one tier of this name. An aligner may put a speaker before it, as in "A - phones"."""
    names = (name.casefold(),) if name else ("phones", "phone")
    tiers = read_tiers(path)
    matches = []
    for tier in tiers:
        full_name = tier.name.casefold()
        if not tier.points and (full_name in names or full_name.split(" - ")[-1] in names):
            matches.append(tier)
    if len(matches) != 1:
        present = ", ".join(tier.name for tier in tiers) or "none"
        raise BadInput(
            f'{path.name} has {len(matches) or "no"} tiers named "{names[0]}", among {present}.',
            "Name the one with the phones with --tier.",
        )
    return matches[0]


def _list_commonest(labels: Counter[str]) -> str:
    return ", ".join(f'"{label[:20]}" ({times:,})' for label, times in labels.most_common(8))
