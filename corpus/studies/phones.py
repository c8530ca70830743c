"""What each class of phones is worth to a recogniser (Hughes et al. 2024, 2.4.1 and 2.6)."""

import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd

from corpus.audio.spans import total
from corpus.dataset.reader import Export
from corpus.errors import BadInput, count, did_you_mean
from corpus.models.speaker import Model
from corpus.parallel import bounded_map, threads
from corpus.studies import figures
from corpus.studies.alignments import read_alignments
from corpus.studies.copies import Copier, Removal
from corpus.studies.folder import Study, claim
from corpus.studies.phone_classes import CLASSES
from corpus.studies.sides import HERE, Spread, all_sides
from corpus.validation.embeddings import embed, write_embeddings
from corpus.validation.evaluate import Settings, evaluate
from corpus.validation.provenance import export_digest
from corpus.validation.scores import Scores, read_scores, score, trial_subsets, write_scores

COPIES = "copies"

Recogniser = Callable[[Export, Spread], Scores]
"""Scores the trials of one copy."""


@dataclass(frozen=True)
class Design:
    """With `partial`, sides without a TextGrid are left out of every copy."""

    classes: tuple[str, ...] = CLASSES
    controls: int = 5
    tier: str | None = None
    partial: bool = False
    seed: int = 0


def run_model(model: Model, copy: Export, spread: Spread) -> Scores:
    """What `corpus embed` and `corpus score` do, so that `corpus evaluate` can report on any copy."""
    embeddings = embed(copy, model, scheduler=spread.scheduler, jobs=spread.jobs, progress=spread.progress)
    write_embeddings(copy, embeddings)
    write_scores(copy, scores := score(copy, embeddings))
    return scores


def scored_elsewhere(name: str, partly: bool, copy: Export, spread: Spread) -> Scores:
    """From the file of this name in the copy's folder."""
    try:
        return read_scores(copy, copy.folder / name, partial=partly)
    except FileNotFoundError:
        raise BadInput(f"{copy.folder} has no {name}. Score every copy's audio, and repeat.") from None


def phone_study(
    export: Export,
    textgrids: Sequence[Path],
    folder: Path,
    design: Design,
    recogniser: Recogniser | None,
    spread: Spread = HERE,
) -> Study:
    """Writes the copies in `folder`, but for those already there. Without a recogniser, it stops at that."""
    export.require_audio()
    removals = [Removal(name, n) for name in _classes(design.classes) for n in range(design.controls + 1)]
    sides = _sides(export)
    alignments, notes = read_alignments(export, sides["seconds"], textgrids, design.tier, design.partial)
    copier = Copier(export, alignments, folder / COPIES, design.seed)
    unmade = copier.unmade(removals)
    claim(folder, "phones")
    _require_room(sides, len(unmade), folder)
    if recogniser and "test" not in trial_subsets(export):
        recogniser = None
        notes.append("The export has no test trials, so the copies were not evaluated.")
    batches = [list(group) for _, group in groupby(unmade, lambda removal: removal.phones)]
    steps = len(sides) * (len(batches) + len(removals) * bool(recogniser))
    for number, batch in enumerate(batches):
        copier.write(batch, spread.part(number * len(sides), steps).progress)
    copies = {removal: Export(folder / COPIES / removal.name) for removal in removals}
    removed = _removed(sides.loc[list(alignments)], copies)
    lost = (
        removed[removed["control"] == 0]
        .groupby("phones", sort=False)[["speech_seconds", "removed_seconds"]]
        .sum()
    )
    shares = (lost["removed_seconds"] / lost["speech_seconds"]).reset_index(name="share_removed")
    tables = {"overall": shares, "removed": removed}
    about = {"export": export_digest(export), "controls": design.controls, "seed": design.seed}
    if not recogniser:
        return Study("phones", about, tables, notes, partial(figures.removed, removed))
    costs: list[tuple[object, ...]] = []
    for _, group in groupby(removals, lambda removal: removal.phones):
        scores = {}
        for removal in group:
            done = len(sides) * (len(batches) + removals.index(removal))
            scores[removal] = recogniser(copies[removal], spread.part(done, steps))
            about["system"] = scores[removal].system.name
        costs += _costs(copies, scores, notes)
    tables["costs"] = pd.DataFrame(costs, columns=["phones", "control", "speaker", "cllr", "cllr_min", "eer"])
    changes = relative_changes(tables["costs"])
    overall = shares.merge(changes[changes["speaker"].isna()].drop(columns="speaker"))
    tables |= {"overall": overall, "speakers": changes.dropna(subset="speaker")}
    return Study("phones", about, tables, notes, partial(figures.phones, overall, tables["speakers"]))


def relative_changes(costs: pd.DataFrame) -> pd.DataFrame:
    """Cllr^R in per cent: negative where losing the class costs more than losing as much speech at random."""
    keys, controls = ["phones", "speaker"], costs["control"] > 0
    spread = {"control_cllr": "mean", "control_lowest": "min", "control_highest": "max"}
    random = costs[controls].groupby(keys, dropna=False, as_index=False)["cllr"].agg(**spread)  # type: ignore[call-overload]
    table: pd.DataFrame = costs.loc[~controls, [*keys, "cllr"]].merge(random, on=keys)
    return table.assign(relative_change=100 * (1 - table["cllr"] / table["control_cllr"]))


def _classes(typed: Sequence[str]) -> list[str]:
    names = [name.strip().casefold().removesuffix("s") + "s" for text in typed for name in text.split(",")]
    for name in names:
        if name not in CLASSES:
            raise BadInput(f'There is no class of phones "{name}". {did_you_mean(name, CLASSES)}')
    return [name for name in CLASSES if name in names]


def _sides(export: Export) -> pd.DataFrame:
    """By clip, with the lengths and rates of the files themselves. That finds damage before any copy is made."""

    def measured(clip: str) -> tuple[float, float, int]:
        samples, rate = export.samples(clip)
        return len(samples) / rate, total(export.speech(clip, rate)) / rate, rate

    speakers = all_sides(export).set_index("clip")["speaker"]
    with threads() as executor:
        rows = list(bounded_map(measured, speakers.index, executor))
    return pd.DataFrame(rows, speakers.index, ["seconds", "speech_seconds", "rate"]).assign(speaker=speakers)


def _require_room(sides: pd.DataFrame, copies: int, folder: Path) -> None:
    needed = 2 * copies * (sides["rate"] * sides["speech_seconds"]).sum()
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise BadInput(
            f"{count(copies, 'copy', 'copies')} may take {needed / 1e9:.1f} GB, and {folder} has {free / 1e9:.1f} GB. "
            "Name another disk with --output, or take one --class at a time."
        )


def _removed(aligned: pd.DataFrame, copies: Mapping[Removal, Export]) -> pd.DataFrame:
    """From the copies' own tables, a row for each aligned clip in each copy."""
    parts = []
    for removal, copy in copies.items():
        lost = aligned["speech_seconds"] - all_sides(copy).set_index("clip")["net_seconds"]
        own = aligned[["speaker", "speech_seconds"]].assign(removed_seconds=lost)
        parts.append(own.assign(phones=removal.phones, control=removal.control).reset_index())
    return pd.concat(parts, ignore_index=True)


def _costs(
    copies: Mapping[Removal, Export], scores: Mapping[Removal, Scores], notes: list[str]
) -> Iterator[tuple[object, ...]]:
    """Of one class and its controls, each calibrated by itself, on the trials that all of them score."""
    first = next(iter(scores))
    lacking = {
        subset: np.isnan([own.values[subset] for own in scores.values()]).any(axis=0)
        for subset in scores[first].values
    }
    if left_out := int(lacking["test"].sum()):
        notes.append(f"For {first.phones}, {count(left_out, 'test trial')} had no score, for want of speech.")
    for removal, own in scores.items():
        shared = {subset: np.where(lacking[subset], np.nan, values) for subset, values in own.values.items()}
        try:
            results = evaluate(copies[removal], [replace(own, values=shared)], Settings(resamples=0)).results
        except BadInput as error:
            raise BadInput(f"In the copy {removal.name}: {error}") from None
        found = {None: results.headline} | {speaker.speaker: speaker.figures for speaker in results.speakers}
        for speaker, of in found.items():
            if of:
                yield removal.phones, removal.control, speaker, of.cllr, of.cllr_min, of.eer
