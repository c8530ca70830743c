"""A plan as tables, which the terminal, the datasheet and the Python API all show."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import Connection, distinct, func, select

from corpus.dataset.layout import SUBSETS
from corpus.errors import BadInput, Problems
from corpus.fields.declarations import PSEUDONYMS, Field
from corpus.records.holding import held_sides, not_restricted
from corpus.records.query import load_side_table
from corpus.store import tables
from corpus.store.corpus import Corpus
from corpus.store.log import read_head
from corpus.store.roster import Right
from corpus.subsets import selection as subsets
from corpus.subsets.eligibility import Cost
from corpus.subsets.request import Request, read_request
from corpus.subsets.selection import Selection, cautions

Source = Path | Mapping[str, Any]
"""A request file, or the same as data."""

_ONLY_IN_CONDITIONS = ("channel", "state", "other_number", "annotator", "verifier")
_VERIFIED = "verified, and not restricted"
_NOT_HELD = "not held as one that may be a restricted speaker's"


@dataclass(frozen=True)
class Plan:
    """`seen` is the last log entry that it took into account."""

    selection: subsets.Selection
    costs: tuple[Cost, ...]
    warnings: tuple[str, ...]
    seen: int

    @property
    def request(self) -> Request:
        return self.selection.request


def plan(corpus: Corpus, source: Source) -> Plan:
    corpus.require(Right.RELEASE)
    with corpus.read() as connection:
        return plan_within(corpus, connection, source)


def plan_within(corpus: Corpus, connection: Connection, source: Source) -> Plan:
    """Within a view of the corpus that the caller holds."""
    request = read_request(source, corpus.fields, partial(_stored_code, corpus, connection))
    _require_speakers(connection, request)
    _require_pseudonyms(connection, request)
    table = load_side_table(corpus, (), _columns(request), releasable=True, connection=connection)
    supply = _supply(connection, table)
    try:
        selection = subsets.select(table, request)
    except subsets.Unmet as unmet:
        reasons = unmet.reasons if len(table) else [_why_none(supply)]
        raise subsets.Unmet(reasons, (*supply, *unmet.costs), unmet.relaxations) from None
    return Plan(selection, (*supply, *selection.costs), cautions(selection), read_head(connection).seq)


def _columns(request: Request) -> list[str]:
    named = [*request.file.trials.same, *(request.file.balance.on or ())]
    used = {scoped.condition.column for scoped in request.conditions}
    used |= {request.fields.column(name).name for name in named if name.casefold() != "sides"}
    used |= {quota.field.name for subset in SUBSETS if (quota := request.quota(subset))}
    return [name for name in request.fields.columns if name in used or name not in _ONLY_IN_CONDITIONS]


def _supply(connection: Connection, releasable: pa.Table) -> list[Cost]:
    """What the corpus's own rules cost, before any condition of the request."""
    counted = select(func.count(), func.count(distinct(tables.sides.c.speaker)))
    left = {"every side": tuple(connection.execute(counted).one())}
    releasing = len(releasable), pc.count_distinct(releasable["speaker"]).as_py()
    if held_sides(connection):
        verified = counted.where(tables.sides.c.state == "verified", not_restricted())
        left[_VERIFIED] = tuple(connection.execute(verified).one())
        left[_NOT_HELD] = releasing
    else:
        left[_VERIFIED] = releasing
    costs = []
    sides_before, speakers_before = left["every side"]
    for step, (sides, speakers) in left.items():
        costs.append(Cost("corpus", step, sides_before - sides, speakers_before - speakers, sides, speakers))
        sides_before, speakers_before = sides, speakers
    return costs


def _why_none(supply: list[Cost]) -> str:
    if supply[-1].step == _NOT_HELD and supply[-1].sides_lost:
        return "Every verified side is restricted or held. A manager can list the held: `corpus restrict --held`."
    return "Only verified sides leave the corpus, and it has none."


def _stored_code(corpus: Corpus, connection: Connection, field: Field, text: str) -> str:
    """A code that matched nothing would make `not` a condition that silently lets everything through."""
    column = corpus.labels.of(field.owner).c[field.name]
    hashed = [corpus.keys.code(field.name, text)] if "source" in corpus.keys.held else []
    if stored := connection.scalar(select(column).where(column.in_([text, *hashed])).limit(1)):
        return str(stored)
    advice = "" if hashed else " A code is stored as a hash: give it as `corpus sides` shows it."
    raise BadInput(f'no side has "{text}".{advice}')


def _require_pseudonyms(connection: Connection, request: Request) -> None:
    """A mistyped pseudonym matches no side, so `not` would let in the very calls that it names."""
    for scoped in request.conditions:
        if (name := scoped.condition.column) in PSEUDONYMS:
            column = tables.sides.c[name]
            if not set(scoped.condition.values) <= set(connection.scalars(select(column).distinct())):
                raise BadInput(
                    f"{scoped.scope}.{name} holds a value that no side has. It is stored as a pseudonym: give it "
                    "as `corpus sides` shows it. A manager can find a person's sides with `corpus lookup`."
                )


def _require_speakers(connection: Connection, request: Request) -> None:
    """A mistyped or merged id in `leave_out` would let the very speaker in."""
    if named := list(_named_speakers(request)):
        known = set(connection.scalars(select(tables.speakers.c.id)))
        if unknown := [(key, id) for key, id in named if id not in known]:
            hints = [_slip(id, known) for _, id in unknown[:5]] + [""] * len(unknown)
            problems = [
                f"{key}: there is no speaker {id}.{hint}"
                for (key, id), hint in zip(unknown, hints, strict=False)
            ]
            raise Problems("The request names speakers who do not exist, or were merged or erased:", problems)


def _slip(id: str, known: set[str]) -> str:
    """Only for a digit too many or too few. The nearest to a merged speaker's random id is a stranger's."""
    return "".join(f' Did you mean "{near}"?' for near in get_close_matches(id, sorted(known), 1, 0.9))


def _named_speakers(request: Request) -> Iterator[tuple[str, str]]:
    yield from (("speakers.leave_out", id) for id in request.file.speakers.leave_out)
    for subset in SUBSETS:
        yield from ((f"{subset}.speakers", id) for id in request.subset(subset).speakers or ())
    for scoped in request.conditions:
        if scoped.condition.column == "speaker":
            yield from ((f"{scoped.scope}.speaker", str(id)) for id in scoped.condition.values)


@dataclass(frozen=True)
class Section:
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]

    def records(self) -> list[dict[str, object]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]


def cost_section(costs: Iterable[Cost], shareable: bool = False) -> Section:
    """With `shareable`, a condition that could identify shows only its field."""
    rows = []
    for cost in costs:
        step = f"{cost.step.split()[0]} (withheld)" if shareable and cost.identifies else cost.step
        rows.append((cost.scope, step, cost.sides_lost, cost.speakers_lost, cost.sides, cost.speakers))
    return Section(("table", "condition", "sides_lost", "speakers_lost", "sides", "speakers"), rows)


def subset_section(selection: Selection) -> Section:
    columns = ("subset", "speakers", "sides", "known", "questioned")
    rows = []
    for subset, counts in selection.counts.items():
        cast, trials = selection.casts[subset], (counts.same_speaker_trials, counts.different_speaker_trials)
        ends = int(cast.known.sum()), int(cast.questioned.sum())
        rows.append((subset, counts.speakers, counts.sides, *ends, *trials))
    return Section((*columns, "same_speaker_trials", "different_speaker_trials"), rows)


def balance_section(selection: Selection) -> Section:
    """Means or shares, and standardised mean differences from the test subset. None is undefined."""
    if not selection.balance:
        return Section(("covariate",), [])
    first = selection.balance[0]
    smd = ["smd"] if len(first.smd) == 1 else [f"{subset}_smd" for subset in first.smd]
    rows = [
        (
            difference.covariate + (" (rare)" if difference.rare else ""),
            *(_figure(value) for value in (*difference.means.values(), *difference.smd.values())),
        )
        for difference in selection.balance
    ]
    return Section(("covariate", *first.means, *smd), rows)


def linked_section(selection: Selection) -> Section:
    sides, homes = selection.rules.sides, dict[str, list[str]]()
    for subset, cast in selection.casts.items() if selection.linked else ():
        for speaker in sides.per_speaker(cast.rows).nonzero()[0]:
            homes.setdefault(sides.speaker_ids[speaker], []).append(subset)
    rows = [
        (", ".join(group), ", ".join(dict.fromkeys(subset for speaker in group for subset in homes[speaker])))
        for group in selection.linked
    ]
    return Section(("speakers", "subset"), rows)


def _figure(value: float) -> float | None:
    return round(value, 3) + 0.0 if math.isfinite(value) else None
