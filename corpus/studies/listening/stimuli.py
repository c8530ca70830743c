"""Builds a listening test from an export's trials: its key, its sounds and its figure."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from corpus.arrays import Flags, Floats
from corpus.audio.decode import Samples
from corpus.dataset.clips import ClipAudio
from corpus.dataset.reader import Export, hash_manifest
from corpus.disk import require_vacant, whole_folder
from corpus.errors import BadInput
from corpus.fields.conditions import Condition, parse_condition, parse_condition_table
from corpus.figures import DIFFERENT, SAME
from corpus.studies.listening import excerpts, pairs
from corpus.studies.listening.excerpts import Treatment
from corpus.studies.listening.folder import KEY, MP3_RATES, Container, ListeningTest, Task
from corpus.studies.listening.pairs import PAPERS_CAPS, Candidates, Caps, Recipe
from corpus.studies.listening.picking import Pick
from corpus.studies.results import Study, write_study
from corpus.studies.sides import LOCAL, Workers, find_column, read_sides
from corpus.studies.tracks import FEWEST_VOICED_FRAMES, Analysis, measure_sides
from corpus.subsets.draws import draw_numbers, draw_order
from corpus.subsets.request import Conditions
from corpus.validation.scores import Scores, list_trial_subsets

_Cuts = dict[str, list[tuple[float, bool]]]
"""For each clip: where each of its stimuli starts, and whether that goes through a telephone."""

_ROLES = ("known", "questioned")
_KIND_STYLES = ((True, SAME, "o", "Same speaker"), (False, DIFFERENT, "x", "Different speakers"))


@dataclass(frozen=True)
class Design:
    """The test's settings. `pairs` is of each kind, for each sex, and a `recipe` takes its place.

    The pairs' names are hashes of these fields, so renaming or reordering one changes every test.
    """

    subset: str = "test"
    where: tuple[str, ...] = ()
    pairs: int | None = None
    recipe: Recipe | None = None
    caps: Caps = PAPERS_CAPS
    treatment: Treatment = field(default_factory=Treatment)
    telephone: Literal["none", "questioned", "both"] = "none"
    task: Task = "same-different"
    pause: float = 1.0
    container: Container = "wav"
    seed: int = 0

    def __post_init__(self) -> None:
        rate = self.treatment.rate
        if self.container == "mp3" and rate not in MP3_RATES:
            raise BadInput(f"MP3 has no rate of {rate}. Use one of: {', '.join(map(str, MP3_RATES))}.")
        if not 0 <= self.pause <= 60:
            raise BadInput("--pause must be from 0 to 60.")


def make_test(
    export: Export,
    folder: Path,
    design: Design,
    hardest: Scores | None = None,
    workers: Workers = LOCAL,
    figure_format: str = "svg",
) -> Study:
    """Writes a test of random pairs, or of those that these scores find hardest.

    `folder` is never replaced, since it goes on to take the answers.
    """
    export.require_audio()
    require_vacant(folder)
    if design.subset not in list_trial_subsets(export):
        raise BadInput(f'{export.folder} has no trials in a subset "{design.subset}", and a pair is a trial.')
    eligible = _match_sides(export, design, (parse_condition(text, export.fields) for text in design.where))
    if not eligible.any():
        raise BadInput(f"No side of the {design.subset} subset has {' and '.join(design.where)}.")
    sides = _measure_sides(export, design, workers)
    candidates, scores = _rank_trials(export, design, sides, eligible, hardest)
    picks, notes = _choose_pairs(export, design, candidates, eligible)
    most_stimuli = eligible.sum() * (design.caps.per_side or np.inf)
    if hardest and 2 * len(picks) > most_stimuli / 2:
        notes.append(
            "The test takes most of the sides, so it is little harder than at random. Ask for fewer pairs."
        )

    hardest_by = hardest.system.name if hardest else None
    about = {"export": hash_manifest(export), "hardest_by": hardest_by, **asdict(design)}
    about["recipe"] = design.recipe.model_dump() if design.recipe else None
    key = _make_key(design, candidates, scores, picks, salt=json.dumps(about))
    sounds = _make_sounds(export, design, key, workers)
    trials = pd.DataFrame({"same_speaker": candidates.same, "score": scores})
    study = Study("stimuli", about, {KEY: key}, notes, partial(_draw, key, trials))
    with whole_folder(folder) as unfinished:
        write_study(study, unfinished, figure_format)
        ListeningTest(unfinished).write_upload(sounds, design.treatment.rate)
    return study


def count_pairs(test: Study) -> pd.DataFrame:
    """Counts the pairs of each kind, by list and sex."""
    key = test.tables[KEY]
    kinds = {"same_speaker_pairs": key["same_speaker"], "different_speaker_pairs": ~key["same_speaker"]}
    return key[["list", "sex"]].assign(**kinds).groupby(["list", "sex"], as_index=False).sum()


def _match_sides(export: Export, design: Design, conditions: Iterable[Condition]) -> Flags:
    table = export.sides(design.subset)
    mask = np.ones(len(table), bool)
    for condition in conditions:
        find_column(table.column_names, condition.column)
        mask &= condition.mask(table).to_numpy()
    return mask


def _measure_sides(export: Export, design: Design, workers: Workers) -> pd.DataFrame:
    """Reads the sides, and adds the `starts` of their excerpts, how many `excerpts` may be used, and `f0`."""
    sides = read_sides(export, design.subset)
    sides["starts"] = [
        design.treatment.find_starts(export.segments(clip).to_pylist()) for clip in sides["clip"]
    ]
    found = sides["starts"].map(len)
    cut_both_ways = sides["side"].duplicated(
        keep=False
    )  # the two may hold the same speech at different times
    sides["excerpts"] = np.where(cut_both_ways, found.clip(upper=1), found)
    sides["f0"] = np.nan
    if design.caps.f0_women is not None or design.caps.f0_men is not None:
        means = pd.Series(measure_sides(export, sides, _measure_mean_f0, "mean f0", workers), sides.index)
        sides["f0"] = means.groupby(sides["speaker"]).transform("mean")
    return sides


def _measure_mean_f0(analysis: Analysis, sound: ClipAudio) -> Floats:
    f0 = np.concatenate([[], *(passage.voiced_frames[1] for passage in analysis.split_speech(sound))])
    return np.array(f0.mean() if len(f0) >= FEWEST_VOICED_FRAMES else np.nan)


def _rank_trials(
    export: Export, design: Design, sides: pd.DataFrame, eligible: Flags, hardest: Scores | None
) -> tuple[Candidates, Floats]:
    """Gives the eligible sides' trials, and their scores, at random or with the hardest first.

    The hardest are the least similar of one speaker, and the most similar of two.
    """
    trials = export.trial_rows(design.subset)
    same = trials.same_speaker
    order = draw_order(len(same), design.seed, "pairs")
    order = order[eligible[trials.known[order]] & eligible[trials.questioned[order]]]
    scores = np.full(len(same), np.nan)
    if hardest:
        scores = hardest.values[design.subset]
        scored = np.isfinite(scores)
        of_one, of_two = scores[scored & same], scores[scored & ~same]
        if len(of_one) and len(of_two) and of_one.mean() < of_two.mean():
            raise BadInput(
                f"{hardest.system.name} scores one speaker lower than two. Give similarities, not distances."
            )
        order = order[scored[order]]
        ease = np.where(same, scores, -scores)
        order = order[np.argsort(ease[order], kind="stable")]
    known = trials.known[order].astype(np.intp)
    questioned = trials.questioned[order].astype(np.intp)
    return Candidates(sides, known, questioned, same[order]), scores[order]


def _choose_pairs(
    export: Export, design: Design, candidates: Candidates, eligible: Flags
) -> tuple[list[Pick], list[str]]:
    def match_sides(conditions: Conditions) -> Flags:
        return _match_sides(export, design, parse_condition_table(conditions, export.fields))

    length = (
        f"{design.treatment.seconds:g} s of continuous speech (--seconds), with no pause over "
        f"{design.treatment.longest_pause:g} s (--longest-pause)"
    )
    rules = pairs.make_rules(candidates, design.caps, length, voices_once=design.recipe is not None)
    if design.recipe:
        return pairs.choose_by_recipe(candidates, design.recipe, rules, match_sides), []
    sexes = sorted(set(candidates.sides["sex"][eligible]))
    return pairs.choose_by_sex(candidates, sexes, rules, design.pairs)


def _make_key(
    design: Design, candidates: Candidates, scores: Floats, picks: Sequence[Pick], salt: str
) -> pd.DataFrame:
    """Gives a row for each pair. Its name is a hash of the row, so it tells nothing and is in no other test."""
    sides = candidates.sides
    coins = draw_numbers(np.array([pick.pair for pick in picks], np.uint64), design.seed, "first") % 2
    times_used = Counter[int]()
    rows = []
    for (quota, pair), coin in zip(picks, coins.tolist(), strict=True):
        ends = {"known": int(candidates.known[pair]), "questioned": int(candidates.questioned[pair])}
        row: dict[str, Any] = {
            "list": quota.list_number,
            "block": quota.block,
            "same_speaker": bool(candidates.same[pair]),
            "sex": sides["sex"][ends["known"]],
            "first": "questioned" if design.task == "ratings" else _ROLES[coin],
        }
        for role, end in ends.items():
            row[role] = sides["clip"][end]
            row[f"{role}_speaker"] = sides["speaker"][end]
            row[f"{role}_start"] = sides["starts"][end][times_used[end] % sides["excerpts"][end]]
            row[f"{role}_f0"] = sides["f0"][end]
            times_used[end] += 1
        name = "p" + hashlib.sha256(f"{salt} {row}".encode()).hexdigest()[:11]  # a letter keeps it text
        rows.append({"pair": name, **row, "score": scores[pair]})
    return pd.DataFrame(rows).sort_values(["list", "block", "pair"], ignore_index=True)


def _make_sounds(
    export: Export, design: Design, key: pd.DataFrame, workers: Workers
) -> dict[str, dict[str, Samples]]:
    """Makes each pair's `first` and `second` stimulus, and its `audio`, which is both with a pause between."""
    cuts: _Cuts = defaultdict(list)
    played = defaultdict(list)  # by pair: each stimulus's clip, and its position among that clip's cuts
    for row in key.to_dict("records"):
        roles = _ROLES if row["first"] == "known" else _ROLES[::-1]
        for role in roles:
            clip = row[role]
            played[row["pair"]].append((clip, len(cuts[clip])))
            cuts[clip].append((row[f"{role}_start"], design.telephone in (role, "both")))
    cache_key = f"stimuli {excerpts.VERSION} {design.treatment} {design.seed} {dict(cuts)}"
    stimuli = workers.map(export, partial(_cut_stimuli, design.treatment, design.seed, cuts), cache_key, cuts)
    pause = np.zeros(round(design.pause * design.treatment.rate), np.int16)
    sounds = {}
    for pair, ends in played.items():
        first, second = (stimuli[clip][position] for clip, position in ends)
        sounds[pair] = {"audio": np.concatenate([first, pause, second]), "first": first, "second": second}
    return sounds


def _cut_stimuli(treatment: Treatment, seed: int, cuts: _Cuts, sound: ClipAudio) -> Samples:
    return np.array([treatment.make_stimulus(sound, start, phone, seed) for start, phone in cuts[sound.clip]])


def _draw(key: pd.DataFrame, trials: pd.DataFrame, figure: Figure) -> None:
    """Draws how often each speaker is heard and, where they are known, the pairs' pitch and scores."""
    figure.set_figheight(2.9)
    panels = [partial(_draw_speakers, key)]
    if key["known_f0"].notna().any():
        panels.append(partial(_draw_pitch, key))
    if trials["score"].notna().any():
        panels.append(partial(_draw_scores, key, trials))
    for draw_panel, axes in zip(panels, figure.subplots(1, len(panels), squeeze=False)[0], strict=True):
        draw_panel(axes)


def _draw_speakers(key: pd.DataFrame, axes: Axes) -> None:
    ends = key.melt("same_speaker", ["known_speaker", "questioned_speaker"])
    times = pd.crosstab(ends["value"], ends["same_speaker"]).reindex(columns=[True, False], fill_value=0)
    times = times.iloc[np.lexsort([-times[True], -times.sum(axis=1)])]
    for same, colour, _, label in _KIND_STYLES:
        bottom = 0 if same else times[True]
        axes.bar(np.arange(len(times)), times[same], bottom=bottom, color=colour, label=label)
    axes.set(title="Stimuli of each speaker", xlabel=f"{len(times)} speakers", xticks=[])
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))


def _draw_pitch(key: pd.DataFrame, axes: Axes) -> None:
    for same, colour, marker, _ in _KIND_STYLES:
        own = key[key["same_speaker"] == same]
        axes.plot(own["known_f0"], own["questioned_f0"] - own["known_f0"], marker, color=colour, ms=3.5)
    axes.set(title="Pitch", xlabel="Known speaker's mean F0 (Hz)", ylabel="The other's, less that (Hz)")


def _draw_scores(key: pd.DataFrame, trials: pd.DataFrame, axes: Axes) -> None:
    for same, colour, marker, _ in _KIND_STYLES:
        scores = trials["score"][trials["same_speaker"] == same].dropna()
        if len(scores):
            axes.hist(scores, 30, density=True, histtype="stepfilled", color=colour, alpha=0.3, lw=0)
            chosen = key["score"][key["same_speaker"] == same]
            heights = np.full(len(chosen), 0.04 if same else 0.1)
            axes.plot(chosen, heights, marker, color=colour, ms=3.5, transform=axes.get_xaxis_transform())
    axes.set(title="Chosen among all trials", xlabel="Score", ylabel="Density", yticks=[])
