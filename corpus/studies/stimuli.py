"""Builds a listening test from an export's trials: its sound files, its sheets and its key."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from corpus.arrays import Flags, Floats
from corpus.audio.stream import Samples
from corpus.dataset.clips import ClipAudio
from corpus.dataset.reader import Export
from corpus.disk import require_vacant, whole_folder
from corpus.errors import BadInput
from corpus.fields.conditions import Condition, conditions_from, parse_condition
from corpus.studies import excerpts, figures
from corpus.studies.excerpts import Treatment
from corpus.studies.folder import Study, write_study
from corpus.studies.listening_test import KEY, UPLOAD, Task
from corpus.studies.pairing import PAPERS_CAPS, Candidates, Caps, Chosen, by_sex, in_blocks, rules_of
from corpus.studies.picking import Want
from corpus.studies.recipe import Recipe
from corpus.studies.sides import HERE, Spread, column_name, map_by_sex, subset_sides
from corpus.studies.tracks import FEWEST_FRAMES, Analysis, analysis_rate, praat_version
from corpus.studies.upload import Container, require_rate, write_upload
from corpus.subsets.draws import drawn, shuffled
from corpus.validation.provenance import export_digest
from corpus.validation.scores import Scores, trial_subsets

Telephone = Literal["none", "questioned", "both"]
_ROLES = ("known", "questioned")


@dataclass(frozen=True)
class Design:
    """`pairs` is of each kind, for each sex. A `recipe` takes its place."""

    subset: str = "test"
    where: tuple[str, ...] = ()
    pairs: int | None = None
    recipe: Recipe | None = None
    caps: Caps = PAPERS_CAPS
    treatment: Treatment = field(default_factory=Treatment)
    telephone: Telephone = "none"
    task: Task = "same-different"
    pause: float = 1.0
    container: Container = "wav"
    seed: int = 0


def make_stimuli(
    export: Export,
    folder: Path,
    design: Design,
    hardest: Scores | None = None,
    spread: Spread = HERE,
    figure: str = "svg",
) -> Study:
    """At random, or the pairs that these scores find hardest. `folder` is never replaced: it takes the answers."""
    export.require_audio()
    require_vacant(folder)
    require_rate(design.container, design.treatment.rate)
    if not 0 <= design.pause <= 60:
        raise BadInput("--pause must be from 0 to 60.")
    if design.subset not in trial_subsets(export):
        raise BadInput(f'{export.folder} has no trials in a subset "{design.subset}", and a pair is a trial.')
    sides = subset_sides(export, design.subset)
    wanted = _matching(export, design, (parse_condition(text, export.fields) for text in design.where))
    if not wanted.any():
        raise BadInput(f"No side of the {design.subset} subset has {' and '.join(design.where)}.")
    starts = [design.treatment.starts(export.segments(clip).to_pylist()) for clip in sides["clip"]]
    # The two cuts of one side may hold the same speech at different times.
    most = np.where(sides["side"].duplicated(keep=False), 1, np.inf)
    sides["excerpts"] = np.minimum(list(map(len, starts)), most).astype(int)
    sides["f0"] = np.nan if design.caps.f0_women is design.caps.f0_men is None else _f0(export, sides, spread)
    candidates, scores = _candidates(export, design, sides, wanted, hardest)
    chosen, notes = _choose(export, design, candidates, wanted)
    about: dict[str, Any] = {
        "export": export_digest(export),
        "hardest_by": hardest.system.name if hardest else None,
    }
    about |= asdict(design) | {"recipe": design.recipe.model_dump() if design.recipe else None}
    if hardest and 4 * len(chosen) > wanted.sum() * (design.caps.per_side or np.inf):
        notes.append(
            "The test takes most of the sides, so it is little harder than at random. Ask for fewer pairs."
        )
    key = _key(design, candidates, scores, chosen, starts, json.dumps(about))
    sounds = _sounds(export, design, key, spread)
    pool = pd.DataFrame({"same_speaker": candidates.same, "score": scores})
    study = Study("stimuli", about, {KEY: key}, notes, partial(figures.stimuli, key, pool))
    with whole_folder(folder) as made:
        write_study(study, made, figure)
        write_upload(
            made / UPLOAD, key, sounds, design.treatment.rate, design.pause, design.task, design.container
        )
    return study


def counted(test: Study) -> pd.DataFrame:
    """The pairs of each kind, by list and sex."""
    key = test.tables[KEY].assign(different=~test.tables[KEY]["same_speaker"])
    kinds = {"same_speaker_pairs": ("same_speaker", "sum"), "different_speaker_pairs": ("different", "sum")}
    return key.groupby(["list", "sex"], as_index=False).agg(**kinds)


def _matching(export: Export, design: Design, conditions: Iterable[Condition]) -> Flags:
    table = export.sides(design.subset)
    mask = np.ones(len(table), bool)
    for condition in conditions:
        column_name(table.column_names, condition.column)
        mask &= condition.mask(table).to_numpy()
    return mask


def _f0(export: Export, sides: pd.DataFrame, spread: Spread) -> "pd.Series[float]":
    """Of each side's speaker: the mean of their sides' means."""
    rate = analysis_rate(export)
    key = f"mean f0 {praat_version()} {rate}"
    means = map_by_sex(export, sides, lambda sex: partial(_mean_f0, Analysis(sex, rate)), key, spread)
    return pd.Series(np.array(means), sides.index).groupby(sides["speaker"]).transform("mean")


def _mean_f0(analysis: Analysis, sound: ClipAudio) -> Floats:
    f0 = np.concatenate([[], *(passage.voiced[1] for passage in analysis.passages(sound))])
    return np.array(f0.mean() if len(f0) >= FEWEST_FRAMES else np.nan)


def _candidates(
    export: Export, design: Design, sides: pd.DataFrame, wanted: Flags, hardest: Scores | None
) -> tuple[Candidates, Floats]:
    """With their scores. Hardest are the least similar of one speaker, and the most similar of two."""
    trials = export.trial_rows(design.subset)
    order = shuffled(len(trials.known), design.seed, "pairs")
    order = order[(wanted[trials.known] & wanted[trials.questioned])[order]]
    scores = hardest.values[design.subset] if hardest else np.full(len(trials.known), np.nan)
    if hardest:
        scored = np.isfinite(scores)
        own, others = (scores[scored & kind] for kind in (trials.same_speaker, ~trials.same_speaker))
        if len(own) and len(others) and own.mean() < others.mean():
            raise BadInput(
                f"{hardest.system.name} scores one speaker lower than two. Give similarities, not distances."
            )
        order = order[scored[order]]
        order = order[np.argsort(np.where(trials.same_speaker, scores, -scores)[order], kind="stable")]
    ends = trials.known[order].astype(np.intp), trials.questioned[order].astype(np.intp)
    return Candidates(sides, *ends, trials.same_speaker[order]), scores[order]


def _choose(
    export: Export, design: Design, candidates: Candidates, wanted: Flags
) -> tuple[list[Chosen], list[str]]:
    treatment, recipe = design.treatment, design.recipe
    length = (
        f"{treatment.seconds:g} s of continuous speech (--seconds), with no pause over "
        f"{treatment.longest_pause:g} s (--longest-pause)"
    )
    rules = rules_of(candidates, design.caps, length, voices_once=recipe is not None)
    if recipe is None:
        return by_sex(candidates, sorted(set(candidates.sides["sex"][wanted])), rules, design.pairs)
    wants = []
    for number, line in enumerate(recipe.pair, 1):
        name = f"[[pair]] {number} ({'same speaker' if line.same_speaker else 'different speakers'})"
        try:
            both, *ends = (
                _matching(export, design, conditions_from(table, export.fields))
                for table in (line.both, line.known, line.questioned)
            )
        except BadInput as error:
            raise BadInput(f"The recipe's {name}: {error}") from None
        pairs = candidates.where(both & ends[0], both & ends[1], line.same_speaker)
        for block in range(recipe.blocks):
            wants.append(Want(name, line.count, pairs, block + 1, block // recipe.blocks_per_listener + 1))
    return in_blocks(wants, rules), []


def _key(
    design: Design,
    candidates: Candidates,
    scores: Floats,
    chosen: Sequence[Chosen],
    starts: Sequence[Sequence[float]],
    salt: str,
) -> pd.DataFrame:
    """A row a pair. Its name is a hash, so it tells nothing, and belongs to no other test."""
    sides, used, rows = candidates.sides, Counter[int](), []
    coins = drawn(np.array([one.pair for one in chosen], np.uint64), design.seed, "first") % 2
    for one, coin in zip(chosen, coins.tolist(), strict=True):
        ends = int(candidates.known[one.pair]), int(candidates.questioned[one.pair])
        row: dict[str, Any] = {
            "list": one.list_number,
            "block": one.block,
            "same_speaker": bool(candidates.same[one.pair]),
        }
        row |= {"sex": sides.at[ends[0], "sex"], "first": _ROLES[1 if design.task == "ratings" else coin]}
        for role, end in zip(_ROLES, ends, strict=True):
            row |= {role: sides.at[end, "clip"], f"{role}_speaker": sides.at[end, "speaker"]}
            row |= {f"{role}_start": starts[end][used[end] % sides["excerpts"][end]]}
            row |= {f"{role}_f0": sides.at[end, "f0"]}
            used[end] += 1
        name = "p" + hashlib.sha256(f"{salt} {row}".encode()).hexdigest()[:11]  # a letter keeps it text
        rows.append({"pair": name, **row, "score": scores[one.pair]})
    return pd.DataFrame(rows).sort_values(["list", "block", "pair"], ignore_index=True)


def _sounds(export: Export, design: Design, key: pd.DataFrame, spread: Spread) -> dict[str, list[Samples]]:
    """Each pair's two stimuli, in the order in which they are played."""
    cuts: dict[str, list[tuple[float, bool]]] = {}
    places: dict[str, list[tuple[str, int]]] = {}
    for row in key.to_dict("records"):
        for role in _ROLES if row["first"] == "known" else _ROLES[::-1]:
            own = cuts.setdefault(row[role], [])
            places.setdefault(row["pair"], []).append((row[role], len(own)))
            own.append((row[f"{role}_start"], design.telephone in (role, "both")))
    work = _Cut(design.treatment, design.seed, cuts)
    made = spread.map(export, work, f"stimuli {excerpts.VERSION} {work}", cuts)
    return {pair: [made[clip][place] for clip, place in ends] for pair, ends in places.items()}


@dataclass(frozen=True)
class _Cut:
    treatment: Treatment
    seed: int
    cuts: Mapping[str, Sequence[tuple[float, bool]]]

    def __call__(self, sound: ClipAudio) -> Samples:
        return np.array([self.treatment(sound, *cut, self.seed) for cut in self.cuts[sound.clip]])
