"""Measures what each class of phones is worth to a recogniser (Hughes et al. 2024, 2.4.1 and 2.6)."""

import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from corpus.audio.spans import total
from corpus.dataset.reader import Export, hash_manifest
from corpus.errors import BadInput, count, did_you_mean
from corpus.figures import COLOURS, INK, MUTED
from corpus.models.speaker import Model
from corpus.parallel import bounded_map, start_threads
from corpus.studies.phones.alignments import CLASSES, read_alignments
from corpus.studies.phones.copies import Copier, Removal
from corpus.studies.results import MOST_SPEAKERS_ON_AN_AXIS, Study, claim_folder
from corpus.studies.sides import LOCAL, Workers, read_all_sides
from corpus.validation.embeddings import embed, write_embeddings
from corpus.validation.evaluate import Settings, evaluate
from corpus.validation.scores import Scores, list_trial_subsets, read_scores, score, write_scores

COPIES = "copies"

Recogniser = Callable[[Export, Workers], Scores]
"""Scores the trials of one copy."""

_BYTES_A_SAMPLE = 2
_HATCHES = ("", "////", "....", "\\\\\\\\", "xxxx")


@dataclass(frozen=True)
class Design:
    """The study's settings. With `partial`, sides without a TextGrid are left out of every copy."""

    classes: tuple[str, ...] = CLASSES
    controls: int = 5
    tier: str | None = None
    partial: bool = False
    seed: int = 0


def study_phones(
    export: Export,
    textgrids: Sequence[Path],
    folder: Path,
    design: Design,
    recogniser: Recogniser | None,
    workers: Workers = LOCAL,
) -> Study:
    """Writes the copies that `folder` still lacks, and evaluates the recogniser, if there is one, on each."""
    export.require_audio()
    classes = _parse_classes(design.classes)
    removals = [Removal(name, control) for name in classes for control in range(design.controls + 1)]
    clips = _measure_clips(export)
    alignments, notes = read_alignments(export, clips["seconds"], textgrids, design.tier, design.partial)
    copier = Copier(export, alignments, folder / COPIES, design.seed)
    missing = copier.find_missing(removals)
    claim_folder(folder, "phones")
    _require_disk_space(clips, len(missing), folder)
    if recogniser and "test" not in list_trial_subsets(export):
        recogniser = None
        notes.append("The export has no test trials, so the copies were not evaluated.")

    # Progress counts a pass over the clips for each class that is copied, and for each copy that is scored.
    to_write = _group_by_class(missing)
    passes = len(to_write) + len(removals) if recogniser else len(to_write)
    steps = (workers.for_step(number * len(clips), passes * len(clips)) for number in range(passes))
    for of_class in to_write:
        copier.write(of_class, next(steps).progress)
    copies = {removal: Export(folder / COPIES / removal.name) for removal in removals}
    removed = _tabulate_removed(clips.loc[list(alignments)], copies)
    sums = removed.groupby(["phones", "control"], sort=False)[["removed_seconds", "speech_seconds"]].sum()
    shares = (sums["removed_seconds"] / sums["speech_seconds"]).reset_index(name="share_removed")
    overall = shares[shares["control"] == 0].drop(columns="control")
    about = {"export": hash_manifest(export), "controls": design.controls, "seed": design.seed}
    if not recogniser:
        tables = {"overall": overall, "removed": removed}
        return Study("phones", about, tables, notes, partial(_draw_shares, shares))

    rows: list[tuple[object, ...]] = []
    for of_class in _group_by_class(removals):
        scores = {removal: recogniser(copies[removal], next(steps)) for removal in of_class}
        about["system"] = scores[of_class[-1]].system.name
        rows += _evaluate_class(copies, scores, notes)
    costs = pd.DataFrame(rows, columns=["phones", "control", "speaker", "cllr", "cllr_min", "eer"])
    changes = _compare_with_controls(costs)
    overall = overall.merge(changes[changes["speaker"].isna()].drop(columns="speaker"))
    speakers = changes.dropna(subset="speaker")
    tables = {"overall": overall, "removed": removed, "costs": costs, "speakers": speakers}
    return Study("phones", about, tables, notes, partial(_draw_costs, overall, speakers))


def run_model(model: Model, copy: Export, workers: Workers) -> Scores:
    """Does what `corpus embed` and `corpus score` do, so that `corpus evaluate` can report on any copy."""
    embeddings = embed(copy, model, scheduler=workers.scheduler, jobs=workers.jobs, progress=workers.progress)
    write_embeddings(copy, embeddings)
    scores = score(copy, embeddings)
    write_scores(copy, scores)
    return scores


def read_saved_scores(name: str, allow_missing: bool, copy: Export, workers: Workers) -> Scores:
    """Reads the scores that another recogniser left in the copy's folder, in a file of this name."""
    try:
        return read_scores(copy, copy.folder / name, partial=allow_missing)
    except FileNotFoundError:
        raise BadInput(f"{copy.folder} has no {name}. Score every copy's audio, and repeat.") from None


def _parse_classes(typed: Sequence[str]) -> list[str]:
    """Gives the classes in the paper's order. They may be typed in the singular, and with commas between."""
    names = [name.strip().casefold().removesuffix("s") + "s" for text in typed for name in text.split(",")]
    for name in names:
        if name not in CLASSES:
            raise BadInput(f'There is no class of phones "{name}". {did_you_mean(name, CLASSES)}')
    return [name for name in CLASSES if name in names]


def _group_by_class(removals: Sequence[Removal]) -> list[list[Removal]]:
    return [list(group) for _, group in groupby(removals, lambda removal: removal.phones)]


def _measure_clips(export: Export) -> pd.DataFrame:
    """Takes each clip's lengths and rate from its file, which finds damage before any copy is made."""

    def measure(clip: str) -> tuple[float, float, int]:
        samples, rate = export.samples(clip)
        return len(samples) / rate, total(export.speech(clip, rate)) / rate, rate

    speakers = read_all_sides(export).set_index("clip")["speaker"]
    with start_threads() as executor:
        rows = list(bounded_map(measure, speakers.index, executor))
    return pd.DataFrame(rows, speakers.index, ["seconds", "speech_seconds", "rate"]).assign(speaker=speakers)


def _require_disk_space(clips: pd.DataFrame, copies: int, folder: Path) -> None:
    needed_gb = _BYTES_A_SAMPLE * copies * (clips["rate"] * clips["speech_seconds"]).sum() / 1e9
    free_gb = shutil.disk_usage(folder).free / 1e9
    if needed_gb > free_gb:
        raise BadInput(
            f"{count(copies, 'copy', 'copies')} may take {needed_gb:.1f} GB, and {folder} has {free_gb:.1f} GB.",
            "Name another disk with --output, or take one --class at a time.",
        )


def _tabulate_removed(clips: pd.DataFrame, copies: Mapping[Removal, Export]) -> pd.DataFrame:
    """Gives what each clip lost in each copy, by the copies' own tables."""
    parts = []
    for removal, copy in copies.items():
        lost = clips["speech_seconds"] - read_all_sides(copy).set_index("clip")["net_seconds"]
        part = clips[["speaker", "speech_seconds"]].assign(removed_seconds=lost)
        parts.append(part.assign(phones=removal.phones, control=removal.control).reset_index())
    return pd.concat(parts, ignore_index=True)


def _evaluate_class(
    copies: Mapping[Removal, Export], scores: Mapping[Removal, Scores], notes: list[str]
) -> Iterator[tuple[object, ...]]:
    """Evaluates one class and its controls, each calibrated by itself, on the trials that all of them score.

    Each copy gives a row for every speaker, and one without a speaker for all its trials.
    """
    first = next(iter(scores))
    unscored = {
        subset: np.isnan([own.values[subset] for own in scores.values()]).any(axis=0)
        for subset in scores[first].values
    }
    left_out = int(unscored["test"].sum())
    if left_out:
        notes.append(f"For {first.phones}, {count(left_out, 'test trial')} had no score, for want of speech.")
    for removal, own in scores.items():
        shared = {subset: np.where(unscored[subset], np.nan, values) for subset, values in own.values.items()}
        try:
            results = evaluate(copies[removal], [replace(own, values=shared)], Settings(resamples=0)).results
        except BadInput as error:
            raise error.locate(f"In the copy {removal.name}") from None
        by_speaker = {None: results.headline} | {one.speaker: one.figures for one in results.speakers}
        for speaker, figures in by_speaker.items():
            if figures:
                yield removal.phones, removal.control, speaker, figures.cllr, figures.cllr_min, figures.eer


def _compare_with_controls(costs: pd.DataFrame) -> pd.DataFrame:
    """Gives the paper's relative change in Cllr, in per cent. Below 0, losing the class costs more than a control."""
    keys = ["phones", "speaker"]
    is_control = costs["control"] > 0
    controls = costs[is_control].groupby(keys, dropna=False)["cllr"]
    summary = controls.agg(control_cllr="mean", control_lowest="min", control_highest="max").reset_index()
    table: pd.DataFrame = costs.loc[~is_control, [*keys, "cllr"]].merge(summary, on=keys)
    return table.assign(relative_change=100 * (1 - table["cllr"] / table["control_cllr"]))


def _draw_shares(shares: pd.DataFrame, figure: Figure) -> None:
    """Draws how much of the speech each copy lacks."""
    figure.set_figheight(2.6)
    axes = figure.subplots()
    classes = shares[shares["control"] == 0]
    controls = shares[shares["control"] > 0]
    axes.bar(classes["phones"], classes["share_removed"], 0.6, color="#b7d7ea", label="The class")
    axes.plot(controls["phones"], controls["share_removed"], "_", color=INK, ms=18, label="Its controls")
    axes.set(ylabel="Share of the speech removed")
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.grid(False, axis="x")


def _draw_costs(overall: pd.DataFrame, speakers: pd.DataFrame, figure: Figure) -> None:
    """Draws each class's Cllr beside its controls', above the paper's Figure 2."""
    figure.set_figheight(5.6)
    above, below = figure.subplots(2, height_ratios=[2, 3])
    rows = np.arange(len(overall))
    mean = overall["control_cllr"]
    reach = np.clip([mean - overall["control_lowest"], overall["control_highest"] - mean], 0, None)
    above.errorbar(mean, rows, xerr=reach, fmt="o", color=MUTED, ms=4, lw=1, label="Controls: mean and range")
    above.plot(overall["cllr"], rows, "D", color=INK, ms=5, label="Without the class")
    above.set_yticks(rows, [f"{row.phones} ({row.relative_change:+z.0f}%)" for row in overall.itertuples()])
    above.set(xlabel="Cllr of all trials", xlim=(0, None), ylim=(len(rows) - 0.4, -0.6))

    changes = speakers.pivot_table("relative_change", "speaker", "phones").reindex(columns=overall["phones"])
    best_first = speakers.groupby("speaker")["control_cllr"].mean().sort_values().index
    _draw_speaker_changes(below, changes.loc[best_first].fillna(0))
    for axes in (above, below):
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=5, borderpad=0, columnspacing=1.4)


def _draw_speaker_changes(axes: Axes, changes: pd.DataFrame) -> None:
    """Stacks each speaker's changes, a column of `changes` a class: the positive up, and the negative down."""
    columns = np.arange(len(changes))
    top = bottom = np.zeros(len(changes))
    for (name, heights), colour, hatch in zip(changes.items(), COLOURS, _HATCHES, strict=False):
        base = np.where(heights > 0, top, bottom)
        axes.bar(columns, heights, bottom=base, color=colour, hatch=hatch, ec="white", lw=0, label=name)
        top = top + heights.clip(lower=0).to_numpy()
        bottom = bottom + heights.clip(upper=0).to_numpy()
    if len(changes) <= MOST_SPEAKERS_ON_AN_AXIS:
        axes.set_xticks(columns, changes.index, rotation=90, size=6.5)
    else:
        axes.set_xticks([])
    axes.axhline(0, color=INK, lw=0.7)
    axes.use_sticky_edges = False
    axes.set(xlabel="Speakers, from best to worst", xlim=(-0.8, len(changes) - 0.2))
    axes.set(ylabel="Relative change in Cllr\n(below 0, the class helps)")
    axes.yaxis.set_major_formatter(PercentFormatter(decimals=0))
    axes.grid(False, axis="x")
