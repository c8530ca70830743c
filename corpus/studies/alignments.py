"""Reads a forced aligner's TextGrids, and finds each clip's among them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from corpus.arrays import Floats, Indices
from corpus.audio.spans import Range, support
from corpus.dataset.clips import ClipIndex, listed
from corpus.dataset.reader import Export
from corpus.errors import BadInput, Problems, count
from corpus.formats.annotation_tiers import Tier
from corpus.formats.annotations import read_tiers
from corpus.parallel import bounded_map, processes
from corpus.studies.phone_classes import CLASSES, OTHER, SILENCE, classes_of

_KINDS = (*CLASSES, OTHER)
_SECONDS_OFF = 0.1
_MOST_UNKNOWN = 0.1


@dataclass(frozen=True)
class Alignment:
    """A row of `times` and one of `kinds` for each phone. Times are seconds in the clip's file."""

    times: Floats
    kinds: Indices
    seconds: float
    unknown: Counter[str]

    def ranges(self, rate: int, name: str | None = None) -> list[Range]:
        """Of one class, or of every phone."""
        times = self.times if name is None else self.times[self.kinds == _KINDS.index(name)]
        return support(map(tuple, np.rint(times * rate).astype(np.int64).tolist()))


UNALIGNED = Alignment(np.zeros((0, 2)), np.zeros(0, np.intp), 0, Counter())


def read_alignments(
    export: Export,
    seconds: "pd.Series[float]",
    paths: Sequence[Path],
    tier: str | None = None,
    partial_set: bool = False,
) -> tuple[dict[str, Alignment], list[str]]:
    """By clip, and notes. Every clip needs one TextGrid of its length in `seconds`, unless `partial_set`."""
    files, names = list(dict.fromkeys(_textgrids(paths))), ClipIndex(export)
    of_clip: dict[str, Path] = {}
    faults, strays = [], 0
    for file, place in zip(files, names.find(file.name for file in files).tolist(), strict=True):
        if place < 0:
            strays += 1
        elif of_clip.setdefault(names.clips[place], file) != file:
            faults.append(f"Both {of_clip[names.clips[place]]} and {file} are of {names.clips[place]}.")
    if not of_clip:
        raise BadInput(
            f"No TextGrid is named after one of the export's audio files, as in {names.clips[0]}.TextGrid. "
            f"Run the aligner on {export.folder / 'audio'}."
        )
    found = {}
    with processes() as executor:
        for clip, read in zip(
            of_clip, bounded_map(partial(_read, tier), of_clip.values(), executor), strict=True
        ):
            if isinstance(read, str):
                faults.append(read)
            elif abs(read.seconds - seconds[clip]) > _SECONDS_OFF:
                faults.append(
                    f"{of_clip[clip].name} is {read.seconds:.1f} s long, and its audio {seconds[clip]:.1f} s. "
                    "Align the export's own audio, and not the original or another edit."
                )
            else:
                found[clip] = read
    missing = [f"{clip} has no TextGrid." for clip in names.clips if clip not in of_clip]
    lines = listed(faults, len(faults))
    if missing and not partial_set:
        lines += [*listed(missing, len(missing), 10), "With --partial, sides without one are left out."]
    if lines:
        raise Problems("The alignments cannot be used:", lines)
    notes = [f"{count(len(missing), 'side')} without a TextGrid left out."] * bool(missing)
    notes += [f"{count(strays, 'TextGrid')} of no side in this export passed over."] * bool(strays)
    if unknown := sum((alignment.unknown for alignment in found.values()), Counter[str]()):
        notes.append(f"Counted as speech of no class: {_commonest(unknown)}.")
    return found, notes


def _textgrids(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        if path.is_dir():
            yield from sorted(file for file in path.rglob("[!.]*") if file.suffix.casefold() == ".textgrid")
        elif path.exists():
            yield path
        else:
            raise BadInput(f"There is no {path}.")


def _read(tier: str | None, path: Path) -> Alignment | str:
    """Or what is wrong with the file, so that all bad files are named at once."""
    try:
        phones = _phone_tier(path, read_tiers(path), tier)
    except BadInput as error:
        return str(error)
    counts = Counter(interval.label.strip() for interval in phones.intervals)
    classes = classes_of(counts)
    unknown = Counter({label: times for label, times in counts.items() if not classes[label]})
    if unknown.total() > _MOST_UNKNOWN * counts.total():
        return f'{path.name}: the tier "{phones.name}" is in neither IPA nor ARPAbet: {_commonest(unknown)}.'
    rows = np.array(
        [
            (start, end, _KINDS.index(kind))
            for start, end, label in phones.intervals
            if (kind := classes[label.strip()] or OTHER) != SILENCE
        ]
    ).reshape(-1, 3)
    seconds = phones.length or float(rows[:, 1].max(initial=0))
    return Alignment(rows[:, :2], rows[:, 2].astype(np.intp), seconds, unknown)


def _phone_tier(path: Path, tiers: list[Tier], name: str | None) -> Tier:
    wanted = (name.casefold(),) if name else ("phones", "phone")
    found = [
        tier
        for tier in tiers
        if not tier.points and {tier.name.casefold(), tier.name.casefold().rpartition(" - ")[2]} & set(wanted)
    ]
    if len(found) != 1:
        raise BadInput(
            f'{path.name} has {len(found) or "no"} tiers named "{wanted[0]}", among '
            f"{', '.join(tier.name for tier in tiers) or 'none'}. Name the one with the phones with --tier."
        )
    return found[0]


def _commonest(labels: Counter[str]) -> str:
    return ", ".join(f'"{label[:20]}" ({times:,})' for label, times in labels.most_common(8))
