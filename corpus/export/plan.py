"""Plans a request against the corpus, and makes the tables that the terminal, the datasheet and the API show."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from corpus.dataset.layout import SUBSETS
from corpus.errors import BadInput, Problems
from corpus.fields.declarations import PSEUDONYMS, Field
from corpus.records import exports
from corpus.records.holding import find_held_sides
from corpus.records.query import load_side_table
from corpus.store.corpus import Corpus
from corpus.store.database import Connection
from corpus.store.log import read_head
from corpus.store.roster import Right
from corpus.subsets.diagnostics import Unmet
from corpus.subsets.eligibility import Cost
from corpus.subsets.request import SIDES_PER_SPEAKER, Request, Source, read_request
from corpus.subsets.selection import Selection, list_warnings, select

_LOADED_ONLY_IF_NAMED = ("channel", "state", "other_number", "annotator", "verifier")
_VERIFIED = "verified, and not restricted"
_NOT_HELD = "not held as one that may be a restricted speaker's"
_MAX_HINTS = 5
# Near enough for a digit too many or too few. The nearest to a merged speaker's random id is a stranger's.
_LIKENESS_OF_A_SLIP = 0.9


@dataclass(frozen=True)
class Plan:
    """What a request would give. `planned_at` is the last log entry that it took into account."""

    selection: Selection
    costs: tuple[Cost, ...]
    warnings: tuple[str, ...]
    planned_at: int

    @property
    def request(self) -> Request:
        return self.selection.request


@dataclass(frozen=True)
class PlanTable:
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]

    def to_records(self) -> list[dict[str, object]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]


def make_plan(corpus: Corpus, source: Source) -> Plan:
    """Plans a request, and writes nothing. Raises Unmet."""
    corpus.require(Right.RELEASE)
    with corpus.read() as connection:
        return make_plan_within(corpus, connection, source)


def make_plan_within(corpus: Corpus, connection: Connection, source: Source) -> Plan:
    """Plans a request within a view of the corpus that the caller holds."""
    request = read_request(source, corpus.fields, partial(_find_code, corpus, connection))
    _require_known_speakers(connection, request)
    _require_known_pseudonyms(connection, request)
    table = load_side_table(corpus, (), _list_columns(request), releasable=True, connection=connection)
    costs = _count_corpus_costs(connection, table)
    try:
        selection = select(table, request)
    except Unmet as unmet:
        reasons = unmet.reasons if len(table) else [_explain_no_sides(costs[-1])]
        raise Unmet(reasons, (*costs, *unmet.costs), unmet.relaxations) from None
    return Plan(selection, (*costs, *selection.costs), list_warnings(selection), read_head(connection).seq)


def tabulate_costs(costs: Iterable[Cost], shareable: bool = False) -> PlanTable:
    """Tabulates what each step cost. With `shareable`, a condition that could identify shows only its field."""
    rows = []
    for cost in costs:
        step = f"{cost.step.split()[0]} (withheld)" if shareable and cost.identifies else cost.step
        rows.append((cost.scope, step, cost.sides_lost, cost.speakers_lost, cost.sides, cost.speakers))
    return PlanTable(("table", "condition", "sides_lost", "speakers_lost", "sides", "speakers"), rows)


def tabulate_subsets(selection: Selection) -> PlanTable:
    rows = []
    for subset, counts in selection.counts.items():
        chosen = selection.subsets[subset]
        ends = int(chosen.known.sum()), int(chosen.questioned.sum())
        trials = counts.same_speaker_trials, counts.different_speaker_trials
        rows.append((subset, counts.speakers, counts.sides, *ends, *trials))
    columns = ("subset", "speakers", "sides", "known", "questioned")
    return PlanTable((*columns, "same_speaker_trials", "different_speaker_trials"), rows)


def tabulate_balance(selection: Selection) -> PlanTable:
    """Tabulates means or shares, and standardised mean differences from the test subset. None is undefined."""
    if not selection.balance:
        return PlanTable(("covariate",), [])
    rows = []
    for difference in selection.balance:
        label = f"{difference.covariate} (rare)" if difference.rare else difference.covariate
        figures = [*difference.means.values(), *difference.smd.values()]
        rows.append((label, *map(_round_figure, figures)))
    first = selection.balance[0]
    smd_columns = ["smd"] if len(first.smd) == 1 else [f"{subset}_smd" for subset in first.smd]
    return PlanTable(("covariate", *first.means, *smd_columns), rows)


def tabulate_linked(selection: Selection) -> PlanTable:
    """Tabulates the groups of linked speakers, with the subsets that they are in."""
    sides = selection.rules.sides
    subsets_of: dict[str, list[str]] = {}
    for subset, chosen in selection.subsets.items():
        for speaker in sides.count_by_speaker(chosen.rows).nonzero()[0]:
            subsets_of.setdefault(sides.speaker_ids[speaker], []).append(subset)
    rows = []
    for group in selection.linked:
        subsets = dict.fromkeys(subset for speaker in group for subset in subsets_of[speaker])
        rows.append((", ".join(group), ", ".join(subsets)))
    return PlanTable(("speakers", "subset"), rows)


def _round_figure(value: float) -> float | None:
    if not math.isfinite(value):
        return None
    return round(value, 3) + 0.0  # never shown as -0


def _list_columns(request: Request) -> list[str]:
    named = [scoped.condition.column for scoped in request.conditions]
    named += request.file.trials.same
    named += [name for name in request.file.balance.on or () if name.casefold() != SIDES_PER_SPEAKER]
    named += [name for subset in SUBSETS for name in request.subset(subset).quota]
    used = {request.fields.column(name).name for name in named}
    return [name for name in request.fields.columns if name in used or name not in _LOADED_ONLY_IF_NAMED]


def _count_corpus_costs(connection: Connection, releasable: pa.Table) -> list[Cost]:
    """Counts what the corpus's own rules cost, before any condition of the request."""
    every_side = exports.count_sides_and_speakers(connection)
    may_leave = len(releasable), pc.count_distinct(releasable["speaker"]).as_py()
    left = {"every side": every_side, _VERIFIED: may_leave}
    if find_held_sides(connection):
        left[_VERIFIED] = exports.count_sides_and_speakers(connection, verified_and_unrestricted=True)
        left[_NOT_HELD] = may_leave
    costs = []
    sides_before, speakers_before = every_side
    for step, (sides, speakers) in left.items():
        costs.append(Cost("corpus", step, sides_before - sides, speakers_before - speakers, sides, speakers))
        sides_before, speakers_before = sides, speakers
    return costs


def _explain_no_sides(last: Cost) -> str:
    if last.step == _NOT_HELD and last.sides_lost:
        return "Every verified side is restricted or held. A manager can list the held: `corpus restrict --held`."
    return "Only verified sides leave the corpus, and it has none."


def _find_code(corpus: Corpus, connection: Connection, field: Field, text: str) -> str:
    """Finds a code's stored hash. One that no side has is refused, since `not` would then let everything in."""
    if "source" in corpus.keys.held:
        spellings, advice = [text, corpus.keys.code(field.name, text)], ""
    else:
        spellings, advice = [text], " A code is stored as a hash: give it as `corpus sides` shows it."
    stored = exports.find_label_among(corpus, connection, field, spellings)
    if not stored:
        raise BadInput(f'no side has "{text}".{advice}')
    return stored


def _require_known_pseudonyms(connection: Connection, request: Request) -> None:
    """Refuses a mistyped pseudonym, with which `not` would let in the very calls that it names."""
    for scoped in request.conditions:
        column = scoped.condition.column
        if column in PSEUDONYMS and set(scoped.condition.values) - exports.load_pseudonyms(
            connection, column
        ):
            raise BadInput(
                f"{scoped.scope}.{column} holds a value that no side has. It is stored as a pseudonym: give it "
                "as `corpus sides` shows it. A manager can find a person's sides with `corpus lookup`."
            )


def _require_known_speakers(connection: Connection, request: Request) -> None:
    """Refuses a mistyped or merged id, with which `leave_out` would let the very speaker in."""
    named = [("speakers.leave_out", id) for id in request.file.speakers.leave_out]
    for subset in SUBSETS:
        named += [(f"{subset}.speakers", id) for id in request.subset(subset).speakers or ()]
    for scoped in request.conditions:
        if scoped.condition.column == "speaker":
            named += [(f"{scoped.scope}.speaker", str(id)) for id in scoped.condition.values]
    if not named:
        return
    known = exports.load_speaker_ids(connection)
    problems: list[str] = []
    for key, id in named:
        if id not in known:
            near = get_close_matches(id, known, 1, _LIKENESS_OF_A_SLIP) if len(problems) < _MAX_HINTS else []
            hint = f' Did you mean "{near[0]}"?' if near else ""
            problems.append(f"{key}: there is no speaker {id}.{hint}")
    if problems:
        raise Problems("The request names speakers who do not exist, or were merged or erased:", problems)
