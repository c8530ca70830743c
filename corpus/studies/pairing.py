"""Which of an export's trials a listening test plays: the papers' rules, as wants and caps."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace

import numpy as np
import pandas as pd

from corpus.arrays import Flags, Indices
from corpus.errors import Problems, count
from corpus.studies.picking import Pick, Rule, Want, obstacles, pick, shortfalls, wanted

PAPERS_PAIRS = 20
_KINDS = ("same", "different")


@dataclass(frozen=True)
class Caps:
    """None is no limit. `per_speaker` counts stimuli, in same-speaker and in different-speaker pairs each."""

    per_speaker: int | None = None
    per_speaker_pair: int | None = None
    per_side: int | None = None
    f0_women: float | None = None
    f0_men: float | None = None

    def over(self, usual: "Caps") -> "Caps":
        """These, and the usual ones where these have none."""
        return replace(usual, **{name: cap for name, cap in asdict(self).items() if cap is not None})


PAPERS_CAPS = Caps(per_speaker=4, per_speaker_pair=2, per_side=1, f0_women=10, f0_men=15)


@dataclass(frozen=True)
class Candidates:
    """Trials in order of preference, with each end as a row of `sides`.

    `sides` has side, speaker, sex, `excerpts` (how many it can give), `f0` (its speaker's) and perhaps sentence.
    """

    sides: pd.DataFrame
    known: Indices
    questioned: Indices
    same: Flags

    def ends(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        values = self.sides[name].to_numpy()
        return values[self.known], values[self.questioned]

    def where(self, known: Flags, questioned: Flags, same: bool) -> Indices:
        """The trials of one kind whose ends are among these rows."""
        return np.flatnonzero(known[self.known] & questioned[self.questioned] & (self.same == same))


@dataclass(frozen=True)
class Chosen:
    pair: int
    block: int
    list_number: int


def rules_of(candidates: Candidates, caps: Caps, length: str, voices_once: bool = False) -> list[Rule]:
    """`length` words the rule that a side must hold an excerpt."""
    sides, same = candidates.sides, candidates.same
    speaker, side = (pd.factorize(sides[name])[0] for name in ("speaker", "side"))
    first, second = speaker[candidates.known], speaker[candidates.questioned]
    rules = [Rule.only(length, np.minimum(*candidates.ends("excerpts")) > 0), *_filters(candidates, caps)]
    if most := caps.per_speaker:
        name = f"at most {most} stimuli of a speaker in each kind of pair (--per-speaker)"
        rules.append(Rule.cap(name, 2 * first + same, 2 * second + same, most))
    if most := caps.per_speaker_pair:
        name = f"at most {most} pairs of the same two speakers (--per-speaker-pair)"
        both = pd.factorize(np.minimum(first, second) * len(sides) + np.maximum(first, second))[0]
        rules.append(Rule.cap(name, np.where(same, -1, both), np.full(len(same), -1), most))
    if most := caps.per_side:
        name = f"at most {most} from each side, and no speech twice (--per-side)"
        stock = sides["excerpts"].clip(1, most).groupby(side).min().to_numpy()
        rules.append(Rule.cap(name, side[candidates.known], side[candidates.questioned], stock))
    if voices_once:
        rules.append(Rule.cap("no voice twice for a listener", first, np.where(same, -1, second), 1, True))
    return rules


def by_sex(
    candidates: Candidates, sexes: list[str], rules: list[Rule], pairs: int | None
) -> tuple[list[Chosen], list[str]]:
    """So many same-speaker and as many different-speaker pairs for each sex, and notes.

    Without a number: the paper's 20, or else as many as the rules allow.
    """
    chosen: list[Chosen] = []
    faults, notes = [], []
    for sex in sexes:
        own = (candidates.sides["sex"] == sex).to_numpy()
        kinds = {f"{sex} {kind}-speaker pairs": candidates.where(own, own, kind == "same") for kind in _KINDS}

        def wants(number: int, kinds: dict[str, Indices] = kinds) -> list[Want]:
            return [Want(name, number, trials) for name, trials in kinds.items()]

        number = pairs or PAPERS_PAIRS
        while len(picks := pick(wants(number), rules)) < 2 * number and not pairs:
            number = len(picks) // 2
        if len(picks) < 2 * number:
            faults += [*shortfalls(wants(number), picks), *obstacles(wants(number), rules, len(picks))]
        elif not pairs and number < PAPERS_PAIRS:
            causes = obstacles(more := wants(number + 1), rules, len(pick(more, rules)))
            notes.append("\n  ".join([f"{count(number, f'{sex} pair')} of each kind, and no more.", *causes]))
        chosen += _chosen(wants(number), picks)
    if faults:
        raise Problems(f"No way to give each sex {count(pairs or 0, 'pair')} of each kind was found:", faults)
    if not chosen:
        raise Problems("No test can be made:", notes)
    return chosen, notes


def in_blocks(wants: list[Want], rules: list[Rule]) -> list[Chosen]:
    if len(picks := pick(wants, rules)) < wanted(wants):
        raise Problems(
            "No way to meet the recipe was found:",
            [*shortfalls(wants, picks), *obstacles(wants, rules, len(picks))],
        )
    return _chosen(wants, picks)


def _chosen(wants: list[Want], picks: list[Pick]) -> list[Chosen]:
    return [Chosen(pair, wants[place].block, wants[place].list_number) for place, pair in picks]


def _filters(candidates: Candidates, caps: Caps) -> Iterator[Rule]:
    sides = candidates.sides
    if "sentence" in sides:
        codes = pd.factorize(sides["sentence"])[0]
        first, second = codes[candidates.known], codes[candidates.questioned]
        yield Rule.only("two different sentences in a pair", (first != second) | (first < 0))
    men = (sides["sex"] == "male").to_numpy()
    for gap, who, own in ((caps.f0_women, "women", ~men), (caps.f0_men, "men", men)):
        if gap is not None and own.any():
            near = np.abs(np.subtract(*candidates.ends("f0"))) <= gap
            exempt = candidates.same | ~(own[candidates.known] | own[candidates.questioned])
            yield Rule.only(f"mean F0 within {gap:g} Hz between {who} (--f0-{who}, --any-f0)", near | exempt)
