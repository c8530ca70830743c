from collections import Counter
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpus.errors import Problems
from corpus.studies.listening.pairs import (
    PAPERS_CAPS,
    Candidates,
    Caps,
    Recipe,
    choose_by_recipe,
    choose_by_sex,
    make_rules,
)
from corpus.studies.listening.picking import Quota, pick_pairs

SEXES = ["female", "male"]


def generated(speakers, takes, seed, spread=40, excerpts=(0, 1, 1, 2, 3), sentences=4):
    """Every pair of sides, even across the sexes, in a random order."""
    random, speaker = np.random.default_rng(seed), np.arange(speakers).repeat(takes)
    sides = pd.DataFrame(
        {
            "side": np.arange(len(speaker)),
            "speaker": speaker,
            "sex": np.array(SEXES)[speaker % 2],
            "f0": (150 + random.uniform(0, spread, speakers))[speaker],
            "excerpts": random.choice(excerpts, len(speaker)),
            "sentence": random.integers(0, sentences, len(speaker)),
        }
    )
    known, questioned = random.permutation(np.transpose(np.triu_indices(len(sides), 1))).T
    return Candidates(sides, known, questioned, speaker[known] == speaker[questioned])


def ends_of(candidates, chosen):
    rows = list(candidates.sides.itertuples())
    return [(rows[candidates.known[one.pair]], rows[candidates.questioned[one.pair]]) for one in chosen]


def check_caps(pairs, caps):
    assert len({(a.side, b.side) for a, b in pairs}) == len(pairs)
    for a, b in pairs:
        assert a.sentence != b.sentence and a.excerpts and b.excerpts
        assert abs(a.f0 - b.f0) <= (caps.f0_men if a.sex == "male" else caps.f0_women)
    for end, times in Counter(end for pair in pairs for end in pair).items():
        assert times <= min(caps.per_side, end.excerpts)
    heard = Counter((end.speaker, a.speaker == b.speaker) for a, b in pairs for end in (a, b))
    met = Counter(frozenset([a.speaker, b.speaker]) for a, b in pairs if a.speaker != b.speaker)
    assert max(heard.values(), default=0) <= caps.per_speaker
    assert max(met.values(), default=0) <= caps.per_speaker_pair


any_caps = st.builds(
    Caps, st.integers(1, 6), st.integers(1, 3), st.integers(1, 3), st.floats(0, 40), st.floats(0, 40)
)


@given(st.integers(4, 12), st.integers(2, 4), st.integers(0, 999), any_caps, st.none() | st.integers(1, 4))
def test_every_cap_holds_or_the_refusal_names_a_cause(speakers, takes, seed, caps, number):
    candidates = generated(speakers, takes, seed)
    try:
        chosen, _ = choose_by_sex(candidates, SEXES, make_rules(candidates, caps, "long enough"), number)
    except Problems as refusal:
        assert "In the way" in str(refusal) or "too few such trials" in str(refusal)
        return
    pairs = ends_of(candidates, chosen)
    check_caps(pairs, caps)
    kinds = Counter((a.sex, a.speaker == b.speaker) for a, b in pairs)
    assert pairs and all(a.sex == b.sex for a, b in pairs)
    assert all(kinds[sex, True] == kinds[sex, False] == (number or kinds[sex, True]) for sex in SEXES)


@given(st.integers(0, 999), st.integers(1, 3), st.integers(1, 2), any_caps)
def test_no_listener_hears_a_voice_twice(seed, lists, blocks, caps):
    candidates = generated(16, 3, seed, spread=5, excerpts=(2, 3))
    men = (candidates.sides.sex == "male").to_numpy()
    kinds = {"men": candidates.select(men, men, True), "women": candidates.select(~men, ~men, False)}
    quotas = [
        Quota(name, 1, kinds[name], n + 1, n // blocks + 1) for n in range(lists * blocks) for name in kinds
    ]
    picks = pick_pairs(quotas, make_rules(candidates, caps, "", voices_once=True))
    pairs = ends_of(candidates, picks)
    check_caps(pairs, caps)
    voices = [
        (quota.list_number, one)
        for (quota, _), (a, b) in zip(picks, pairs, strict=True)
        for one in {a.speaker, b.speaker}
    ]
    assert len(set(voices)) == len(voices)
    assert all(pair in quota.pairs for quota, pair in picks)


def test_the_papers_design_is_met_with_its_ten_speakers_of_each_sex():
    candidates = generated(20, 16, 0, spread=14, excerpts=(1,), sentences=16)
    chosen, notes = choose_by_sex(candidates, SEXES, make_rules(candidates, PAPERS_CAPS, ""), None)
    check_caps(ends_of(candidates, chosen), PAPERS_CAPS)
    assert (len(chosen), notes) == (80, [])


@given(st.integers(0, 999))
def test_as_many_are_found_as_trying_every_choice_finds(seed):
    candidates = generated(8, 1, seed, spread=30, excerpts=(1,), sentences=9)
    rules, everyone = make_rules(candidates, Caps(per_side=1, f0_women=8, f0_men=8), ""), np.ones(8, bool)
    sides = candidates.sides.itertuples()
    legal = [
        {a.side, b.side}
        for a, b in combinations(sides, 2)
        if abs(a.f0 - b.f0) <= 8 and a.sentence != b.sentence
    ]
    most = max(n for n in range(5) for some in combinations(legal, n) if len(set().union(*some)) == 2 * n)
    assert len(pick_pairs([Quota("", 4, candidates.select(everyone, everyone, False))], rules)) == most


@pytest.mark.parametrize(
    ("caps", "named"),
    [
        (Caps(per_speaker=2), "--per-speaker)"),
        (Caps(per_speaker_pair=1), "--per-speaker-pair"),
        (Caps(per_side=1), "--per-side"),
        (Caps(f0_women=0), "--f0-women"),
    ],
)
def test_the_rule_in_the_way_is_named_and_no_other(caps, named):
    candidates = generated(6, 4, 0, excerpts=(9,), sentences=999)
    with pytest.raises(Problems) as refusal:
        choose_by_sex(
            candidates,
            ["female"],
            make_rules(candidates, caps.fill_from(Caps(99, 99, 99, 99, 99)), "long"),
            4,
        )
    (cause,) = [line for line in refusal.value.problems if "found" not in line]
    assert named in cause and cause.count("(--") == 1


def test_a_block_that_needs_more_voices_than_there_are_is_refused():
    candidates, everyone = generated(4, 3, 0, excerpts=(1,), sentences=999), np.ones(12, bool)
    recipe = Recipe(pair=[{"same_speaker": False, "count": 3}])
    with pytest.raises(Problems, match=r"(?s)\(different speakers\): 2 of 3 found.*no voice twice"):
        choose_by_recipe(candidates, recipe, make_rules(candidates, Caps(), "", True), lambda _: everyone)


def test_two_rules_that_bar_the_same_pairs_are_named_together():
    candidates = generated(6, 4, 0, excerpts=(0,), sentences=1)
    with pytest.raises(Problems) as refusal:
        choose_by_sex(candidates, ["female"], make_rules(candidates, Caps(9, 9, 9), "long"), 1)
    assert refusal.value.problems[-1] == "In the way together: long; and two different sentences in a pair"
