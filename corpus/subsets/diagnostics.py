"""For a request that cannot be met: the single changes that would meet it."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from corpus.dataset.layout import SUBSETS
from corpus.errors import BadInput, count
from corpus.fields.conditions import Condition
from corpus.subsets.request import Needs, Request, Scoped
from corpus.subsets.sides import Sides

MAX_VALUES_TRIED = 12

Change = tuple[str, Request]


@dataclass(frozen=True)
class Relaxation:
    change: str
    speakers: int

    def __str__(self) -> str:
        return f"{self.change} gives {count(self.speakers, 'speaker')}"


@dataclass(frozen=True)
class _Ladder:
    """Ever looser forms of one part of a request. Only the first that meets it is worth telling."""

    rungs: Sequence[float]
    change: Callable[[float], Change]


def relaxations(sides: Sides, request: Request, supply: Callable[[Request], int | None]) -> list[Relaxation]:
    """`supply` gives the number of eligible speakers if a request can be met, and otherwise None."""

    def tried(change: Change) -> list[Relaxation]:
        try:
            speakers = supply(change[1])
        except BadInput:  # a looser condition can give a quota more values than it may have
            return []
        return [] if speakers is None else [Relaxation(change[0], speakers)]

    def climbed(ladder: _Ladder) -> list[Relaxation]:
        if not len(ladder.rungs) or not tried(ladder.change(ladder.rungs[-1])):
            return []
        first = bisect_left(ladder.rungs, True, key=lambda rung: bool(tried(ladder.change(rung))))
        return tried(ladder.change(ladder.rungs[first]))

    found = []
    for scoped in request.conditions:
        without = tried(_with(request, scoped, None))
        if scoped.condition.operator in ("=", "!="):
            wider = [r for c in _wider(sides, request, scoped) for r in tried(c)] if without else []
            found += sorted(wider, key=lambda relaxation: -relaxation.speakers)[:3] or without
        elif without:
            least = climbed(_bounds(sides, request, scoped))
            found += least + [r for r in without if not least or r.speakers > least[0].speakers]
    found += [relaxation for change in _rules(request) for relaxation in tried(change)]
    return found + [relaxation for ladder in _numbers(sides, request) for relaxation in climbed(ladder)]


def _with(request: Request, old: Scoped, new: Condition | None) -> Change:
    others = tuple(scoped for scoped in request.conditions if scoped is not old)
    if new is None:
        return f"[{old.scope}] without {old.condition}", replace(request, conditions=others)
    return f"[{old.scope}] {new}", replace(request, conditions=(*others, Scoped(old.scope, new)))


def _wider(sides: Sides, request: Request, scoped: Scoped) -> Iterator[Change]:
    """The condition with one more value let in."""
    condition = scoped.condition
    if request.fields.column(condition.column).type not in ("choice", "language") or not condition.values:
        return
    coded = sides.coded(condition.column)
    sizes = np.bincount(coded.codes[~sides.matching(condition) & (coded.codes >= 0)])
    for code in np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), MAX_VALUES_TRIED)]:
        value = coded.values[code].as_py()
        if condition.operator == "=":
            yield _with(request, scoped, replace(condition, values=(*condition.values, value)))
        elif others := tuple(other for other in condition.values if other != value):
            yield _with(request, scoped, replace(condition, values=others))


def _bounds(sides: Sides, request: Request, scoped: Scoped) -> _Ladder:
    condition = scoped.condition
    sign = 1 if condition.operator in (">=", ">") else -1
    rungs: list[float] = []
    if request.fields.column(condition.column).type != "time":
        failing = sides.numbers(condition.column)[~sides.matching(condition)]
        rungs = [sign * rung + 0.0 for rung in _round_numbers_below(sign * failing)]
    whole = request.fields.column(condition.column).type == "integer"

    def change(bound: float) -> Change:
        value = int(bound) if whole else bound
        return _with(request, scoped, Condition(condition.column, ">=" if sign > 0 else "<=", (value,)))

    return _Ladder(rungs, change)


def _round_numbers_below(values: np.ndarray) -> list[float]:
    """Each value rounded down, to a whole number or else to two digits; the largest first."""
    values = values[np.isfinite(values)]
    scale = 10 ** np.clip(1 - np.floor(np.log10(np.maximum(np.abs(values), 1e-6))), 0, None)
    rounded: list[float] = np.unique(np.floor(values * scale) / scale)[::-1].tolist()
    return rounded


def _set(request: Request, path: str, value: object) -> Change:
    table, key = path.rsplit(".", 1)
    shown = f"{value:g}" if isinstance(value, float) else str(value).lower().replace("'", '"')
    shown = f'"{shown}"' if isinstance(value, str) else shown
    return f"[{table}] {key} = {shown}", request.setting(path, value)


def _rules(request: Request) -> Iterator[Change]:
    trials = request.file.trials
    if not trials.same_day and not trials.min_gap_days:
        yield _set(request, "trials.same_day", True)
    if trials.different_numbers:
        yield _set(request, "trials.different_numbers", False)
    for name in trials.same:
        yield _set(request, "trials.same", [other for other in trials.same if other != name])
    for subset in (subset for subset in SUBSETS if request.subset(subset).quota):
        unbound = request.setting(f"{subset}.quota", {})
        replicated = subset == "calibration" and request.file.calibration.replicates > 1
        if (size := unbound.size(subset)) != 0 and not (size == "rest" and replicated):
            yield f"[{subset}] without its quota", unbound
    if request.file.speakers.linked == "together":
        yield _set(request, "speakers.linked", "independent")


def _numbers(sides: Sides, request: Request) -> Iterator[_Ladder]:
    def lower(path: str, value: int | None, least: int, most: int = 1 << 30) -> _Ladder:
        return _Ladder(range(min((value or 0) - 1, most), least - 1, -1), partial(_set, request, path))

    yield lower("trials.min_gap_days", request.file.trials.min_gap_days, 0)
    for table in ("speakers", *SUBSETS):
        needs: Needs = getattr(request.file, table)
        yield lower(f"{table}.min_sides", needs.min_sides, 1)
        yield lower(f"{table}.min_days", needs.min_days, 1)
    audio = request.file.audio
    for table, cut in (
        ("audio", audio),
        ("audio.known", audio.known),
        ("audio.questioned", audio.questioned),
    ):
        if cut.crop:
            shorter = [s for s in _round_numbers_below(sides.numbers("net_seconds")) if 0.1 <= s < cut.crop]
            yield _Ladder(shorter, partial(_set, request, f"{table}.crop"))
    for subset in SUBSETS:
        size, most = getattr(request.file.speakers, subset), len(sides.speaker_ids)
        if not (quotas := request.subset(subset).quota) and isinstance(size, int):
            yield lower(f"speakers.{subset}", size, 1, most)
        for name, counts in quotas.items():
            largest = counts if isinstance(counts, int) else max(counts.values())
            yield _Ladder(range(min(largest - 1, most), 0, -1), partial(_quota, request, subset, name))


def _quota(request: Request, subset: str, name: str, most: float) -> Change:
    counts = request.subset(subset).quota[name]
    lowered = most if isinstance(counts, int) else {value: min(n, most) for value, n in counts.items()}
    changed = request.setting(f"{subset}.quota", {name: lowered}).setting(f"speakers.{subset}", None)
    return f"[{subset}] a quota of at most {most} for each {name}", changed
