"""Chooses which of an export's trials a listening test plays: so many for each sex, or by a recipe file."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field

from corpus.arrays import Flags, Indices
from corpus.errors import BadInput, Problems, count
from corpus.formats.toml import read_toml, validate_model
from corpus.studies.listening import picking
from corpus.studies.listening.picking import NOTHING, Pick, Quota, Rule, pick_pairs
from corpus.subsets.request import Conditions

PAPERS_PAIRS = 20
MOST_PAIRS = 5000

_Count = Annotated[int, Field(ge=1, le=MOST_PAIRS)]


@dataclass(frozen=True)
class Caps:
    """The limits on a test's pairs, where None is no limit.

    `per_speaker` counts stimuli, in same-speaker and in different-speaker pairs each.
    """

    per_speaker: int | None = None
    per_speaker_pair: int | None = None
    per_side: int | None = None
    f0_women: float | None = None
    f0_men: float | None = None

    def fill_from(self, defaults: "Caps") -> "Caps":
        return replace(defaults, **{name: cap for name, cap in asdict(self).items() if cap is not None})


PAPERS_CAPS = Caps(per_speaker=4, per_speaker_pair=2, per_side=1, f0_women=10, f0_men=15)


class PairKind(BaseModel):
    """A recipe's `[[pair]]`: so many pairs in each block, whose ends meet these conditions."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    same_speaker: bool
    count: _Count = 1
    both: Conditions = {}
    known: Conditions = {}
    questioned: Conditions = {}


class Recipe(BaseModel):
    """Which pairs make up each block. A listener hears one list, which is `blocks_per_listener` of the blocks."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    blocks: _Count = 1
    blocks_per_listener: _Count = 1
    pair: list[PairKind] = Field(min_length=1)


@dataclass(frozen=True)
class Candidates:
    """The trials that could be pairs, in order of preference. `known` and `questioned` are rows of `sides`.

    `sides` has side, speaker, sex, `excerpts` (how many it can give), `f0` (its speaker's) and perhaps sentence.
    """

    sides: pd.DataFrame
    known: Indices
    questioned: Indices
    same: Flags

    def at_ends(self, by_side: "np.ndarray | pd.Series") -> tuple[np.ndarray, np.ndarray]:
        """Gives the values of each trial's known side, and those of its questioned side."""
        values = np.asarray(by_side)
        return values[self.known], values[self.questioned]

    def select(self, known: Flags, questioned: Flags, same: bool) -> Indices:
        """Gives the trials of one kind whose ends are among these sides."""
        return np.flatnonzero(known[self.known] & questioned[self.questioned] & (self.same == same))


def read_recipe(path: Path) -> Recipe:
    recipe = validate_model(Recipe, read_toml(path), path)
    if recipe.blocks % recipe.blocks_per_listener:
        raise BadInput(
            f"{path}: blocks must be a multiple of blocks_per_listener, so that all lists are as long."
        )
    pairs = recipe.blocks * sum(kind.count for kind in recipe.pair)
    if pairs > MOST_PAIRS:
        raise BadInput(f"{path} asks for {pairs:,} pairs, and the limit is {MOST_PAIRS:,}.")
    return recipe


def make_rules(candidates: Candidates, caps: Caps, length: str, voices_once: bool = False) -> list[Rule]:
    """Gives the papers' rules. `length` is the wording of the rule that each side must hold an excerpt."""
    sides = candidates.sides
    same = candidates.same
    known, questioned = candidates.at_ends(pd.factorize(sides["speaker"])[0])
    rules = [Rule.allow_only(length, np.minimum(*candidates.at_ends(sides["excerpts"])) > 0)]
    if "sentence" in sides:
        first, second = candidates.at_ends(pd.factorize(sides["sentence"])[0])
        unlabelled = first < 0
        rules.append(Rule.allow_only("two different sentences in a pair", (first != second) | unlabelled))
    rules += _make_f0_rules(candidates, caps)
    if caps.per_speaker:
        name = f"at most {caps.per_speaker} stimuli of a speaker in each kind of pair (--per-speaker)"
        shift = np.where(same, len(sides), 0)  # in same-speaker pairs, a speaker counts as another item
        rules.append(Rule(name, known + shift, questioned + shift, caps.per_speaker))
    if caps.per_speaker_pair:
        name = f"at most {caps.per_speaker_pair} pairs of the same two speakers (--per-speaker-pair)"
        both, _ = pd.factorize(np.minimum(known, questioned) * len(sides) + np.maximum(known, questioned))
        rules.append(Rule(name, np.where(same, NOTHING, both), None, caps.per_speaker_pair))
    if caps.per_side:
        name = f"at most {caps.per_side} from each side, and no speech twice (--per-side)"
        side, _ = pd.factorize(sides["side"])
        limits = sides["excerpts"].clip(1, caps.per_side).groupby(side).min().to_numpy()
        rules.append(Rule(name, *candidates.at_ends(side), limits))
    if voices_once:
        other = np.where(same, NOTHING, questioned)
        rules.append(Rule("no voice twice for a listener", known, other, limit=1, each_list=True))
    return rules


def choose_by_sex(
    candidates: Candidates, sexes: list[str], rules: list[Rule], pairs: int | None
) -> tuple[list[Pick], list[str]]:
    """Picks `pairs` same-speaker and as many different-speaker pairs for each sex, and gives notes too.

    Without a number it picks the paper's 20, or else as many as the rules allow.
    """
    chosen: list[Pick] = []
    faults: list[str] = []
    notes = []
    for sex in sexes:
        number = pairs or PAPERS_PAIRS
        while True:
            quotas = _make_sex_quotas(candidates, sex, number)
            picks = pick_pairs(quotas, rules)
            if pairs or len(picks) == 2 * number:
                break
            number = len(picks) // 2
        faults += _explain_shortfall(quotas, rules, picks)
        if not pairs and number < PAPERS_PAIRS:
            one_more = _make_sex_quotas(candidates, sex, number + 1)
            causes = picking.describe_obstacles(one_more, rules, len(pick_pairs(one_more, rules)))
            notes.append("\n  ".join([f"{count(number, f'{sex} pair')} of each kind, and no more.", *causes]))
        chosen += picks
    if faults:
        raise Problems(f"No way to give each sex {count(pairs or 0, 'pair')} of each kind was found:", faults)
    if not chosen:
        raise Problems("No test can be made:", notes)
    return chosen, notes


def choose_by_recipe(
    candidates: Candidates, recipe: Recipe, rules: list[Rule], match_sides: Callable[[Conditions], Flags]
) -> list[Pick]:
    """Picks the pairs of every block. `match_sides` tells which sides meet a table of conditions."""
    quotas = []
    for number, kind in enumerate(recipe.pair, 1):
        name = f"[[pair]] {number} ({'same speaker' if kind.same_speaker else 'different speakers'})"
        try:
            both, known, questioned = map(match_sides, (kind.both, kind.known, kind.questioned))
        except BadInput as error:
            raise error.locate(f"The recipe's {name}") from None
        pairs = candidates.select(both & known, both & questioned, kind.same_speaker)
        for block in range(recipe.blocks):
            quotas.append(Quota(name, kind.count, pairs, block + 1, block // recipe.blocks_per_listener + 1))
    picks = pick_pairs(quotas, rules)
    faults = _explain_shortfall(quotas, rules, picks)
    if faults:
        raise Problems("No way to meet the recipe was found:", faults)
    return picks


def _make_f0_rules(candidates: Candidates, caps: Caps) -> Iterator[Rule]:
    men = (candidates.sides["sex"] == "male").to_numpy()
    known_f0, questioned_f0 = candidates.at_ends(candidates.sides["f0"])
    for who, sides, widest_gap in (("women", ~men, caps.f0_women), ("men", men, caps.f0_men)):
        if widest_gap is not None and sides.any():
            name = f"mean F0 within {widest_gap:g} Hz between {who} (--f0-{who}, --any-f0)"
            applies = ~candidates.same & (sides[candidates.known] | sides[candidates.questioned])
            yield Rule.allow_only(name, ~applies | (np.abs(known_f0 - questioned_f0) <= widest_gap))


def _make_sex_quotas(candidates: Candidates, sex: str, number: int) -> list[Quota]:
    of_sex = (candidates.sides["sex"] == sex).to_numpy()
    return [
        Quota(f"{sex} same-speaker pairs", number, candidates.select(of_sex, of_sex, same=True)),
        Quota(f"{sex} different-speaker pairs", number, candidates.select(of_sex, of_sex, same=False)),
    ]


def _explain_shortfall(quotas: list[Quota], rules: list[Rule], picks: list[Pick]) -> list[str]:
    """Says which quotas are not met, and why. It gives nothing if they all are."""
    shortfalls = list(picking.describe_shortfalls(quotas, picks))
    if not shortfalls:
        return []
    return shortfalls + picking.describe_obstacles(quotas, rules, len(picks))
