"""Reads a request, and checks it against a corpus's fields.

The models up to `RequestFile` are the file's tables. Their names and docstrings go into request.schema.json.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, WithJsonSchema, model_validator
from pydantic import Field as Key

from corpus.dataset.layout import SUBSETS
from corpus.dataset.reader import Role
from corpus.errors import BadInput, Problems, did_you_mean
from corpus.fields.conditions import Condition, parse_condition_table
from corpus.fields.declarations import PSEUDONYMS, Field, Fields, Value
from corpus.fields.values import parse_value
from corpus.formats.toml import read_toml, validate_model

Edit = Literal["edited", "full", "speech"]
Pairing = Literal["all", "halves", "none"]
Linked = Literal["together", "independent"]
Scope = Literal["population", "sides", "known", "questioned"]

SCOPES: tuple[Scope, ...] = get_args(Scope)
ROLES: tuple[Role, ...] = get_args(Role)
SIDES_PER_SPEAKER = "sides"
MAX_REPLICATES = 200
MIN_CROP = 0.1
_LARGEST = 10**9
_IDENTIFYING = ("start", "annotator", "verifier", *PSEUDONYMS)

Source = Path | Mapping[str, Any]
"""A request file, or the same as data."""
FindCode = Callable[[Field, str], str]
"""Gives the hash under which the corpus stores a value of a field of type `code`."""
Model = TypeVar("Model", bound=BaseModel)


def _require_one_of(choices: object) -> BeforeValidator:
    def check(value: object) -> str:
        typed = str(value).strip().casefold()
        if typed not in get_args(choices):
            raise ValueError(f'cannot be "{value}". {did_you_mean(typed, get_args(choices))}')
        return typed

    return BeforeValidator(check)


def _parse_size(value: object) -> int | str:
    typed = str(value).strip().casefold().removesuffix(".0")
    if typed == "rest":
        return typed
    if not re.fullmatch("[0-9]{1,9}", typed):
        raise ValueError(f'write a number of speakers, or "rest", not "{value}".')
    return int(typed)


def _refuse_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("write a number, not true or false.")
    return value


def _parse_names(value: object) -> list[str]:
    names = value if isinstance(value, list) else [value]
    return [str(name).strip() for name in names]


def _check_quota_form(value: object) -> object:
    example = "as in { region = 5 } or { region = { north = 5, south = 8 } }"
    if not isinstance(value, dict) or len(value) > 1:
        raise ValueError(f"a quota is on one field, {example}.")
    for wanted in value.values():
        counts = list(wanted.values()) if isinstance(wanted, dict) else [wanted]
        if not counts or not all(type(count) is int and count > 0 for count in counts):
            raise ValueError(f"a quota is a number of speakers above 0, {example}.")
    return value


# What the JSON Schema says of a condition. `read_request` checks it against the corpus's fields.
_VALUE = {"type": ["string", "number", "boolean"]}
_VALUES = {"anyOf": [_VALUE, {"type": "array", "items": _VALUE, "minItems": 1}]}
_BOUNDS = {
    "type": "object",
    "properties": {"min": _VALUE, "max": _VALUE, "not": _VALUES},
    "additionalProperties": False,
}

Conditions = dict[str, Annotated[Any, WithJsonSchema({"anyOf": [*_VALUES["anyOf"], _BOUNDS]})]]
Whole = Annotated[int, Key(ge=0, le=_LARGEST), BeforeValidator(_refuse_boolean)]
Positive = Annotated[int, Key(ge=1, le=_LARGEST), BeforeValidator(_refuse_boolean)]
Size = Annotated[Annotated[int, Key(ge=0)] | Literal["rest"], BeforeValidator(_parse_size)]
Names = Annotated[list[str], BeforeValidator(_parse_names, list[str | int] | str | int)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _normalise_keys(cls, data: object) -> object:
        if not isinstance(data, dict):
            raise ValueError("this is a table: write its name in [brackets], with its keys below.")
        spelled = {"_".join(str(key).casefold().replace("-", " ").split()): data[key] for key in data}
        if len(spelled) < len(data):
            raise ValueError("two keys differ only in case or spacing.")
        return spelled


class Needs(_Table):
    """What a speaker must have to be in a subset."""

    min_sides: Positive | None = Key(default=None, description="Only speakers with this many matching sides")
    max_sides: Positive | None = Key(default=None, description="Take at most this many sides of a speaker")
    min_days: Positive | None = Key(default=None, description="Only speakers heard on this many days")


class Speakers(Needs):
    """How many speakers each subset gets. Subsets that take the rest share it evenly."""

    calibration: Size = "rest"
    test: Size = "rest"
    reference: Size = 0
    leave_out: Names = Key(default=[], description="Ids of speakers who must be in no subset")
    linked: Annotated[Linked, _require_one_of(Linked)] = Key(
        default="together", description="Whether speakers who share a number or handset stay in one subset"
    )


class Subset(Needs):
    """What one subset needs beyond, or instead of, what [speakers] says."""

    speakers: Names | None = Key(default=None, description="Ids of the subset's speakers")
    quota: Annotated[dict[str, int | dict[str, int]], BeforeValidator(_check_quota_form)] = Key(
        default={}, description="Speakers for each value of one field"
    )


class Calibration(Subset):
    """What the calibration subset needs, and how often it is drawn."""

    replicates: Annotated[int, Key(ge=1, le=MAX_REPLICATES), BeforeValidator(_refuse_boolean)] = Key(
        default=1, description="Random calibration sets for the one test set"
    )


class Trials(_Table):
    """Which pairs of sides are trials."""

    pairing: Annotated[Pairing, _require_one_of(Pairing)] = "all"
    same: Names = Key(default=["sex"], description="Fields on which both ends of a trial agree")
    same_day: bool = Key(default=False, description="Allow same-speaker trials within a day")
    different_numbers: bool = Key(
        default=False, description="Same-speaker trials only across telephone numbers"
    )
    min_gap_days: Whole = Key(default=0, description="Same-speaker trials only this many days apart")


class Balance(_Table):
    """What the subsets are matched on."""

    on: Names | None = Key(
        default=None, description='Fields, measures and "sides". By default, all that vary'
    )


class Cut(_Table):
    """How a side becomes an audio file."""

    edit: Annotated[Edit, _require_one_of(Edit)] = "edited"
    crop: Annotated[float, Key(ge=MIN_CROP, le=86400), BeforeValidator(_refuse_boolean)] | None = Key(
        default=None, description="Stop after this many seconds of the party's speech"
    )
    rate: Annotated[int, Key(ge=4000, le=192000)] | None = Key(default=None, description="Samples a second")


class Audio(Cut):
    """How sides become audio files. `known` and `questioned` override it for one end."""

    known: Cut = Cut()
    questioned: Cut = Cut()

    def cut(self, role: Role) -> Cut:
        general = self.model_dump(exclude={"known", "questioned"})
        return Cut(**general | getattr(self, role).model_dump(exclude_unset=True))


class RequestFile(_Table):
    """The conditions of a case, and the subsets wanted for it."""

    purpose: str = Key(
        default="", max_length=2000, description="Why. It is copied into the export: name nobody"
    )
    seed: Annotated[int, Key(ge=0, lt=2**63), BeforeValidator(_refuse_boolean)] = 0
    population: Conditions = Key(default={}, description="Conditions on speakers")
    sides: Conditions = Key(default={}, description="Conditions on every side")
    known: Conditions = Key(default={}, description="Conditions on the known end of a trial")
    questioned: Conditions = Key(default={}, description="Conditions on the questioned end of a trial")
    speakers: Speakers = Speakers()
    calibration: Calibration = Calibration()
    test: Subset = Subset()
    reference: Subset = Subset()
    trials: Trials = Trials()
    balance: Balance = Balance()
    audio: Audio = Audio()


@dataclass(frozen=True)
class ScopedCondition:
    """A condition, and the table that it stands in."""

    scope: Scope
    condition: Condition


@dataclass(frozen=True)
class Quota:
    """`counts` is one number for every value of the field, or a number for each listed value."""

    field: Field
    counts: int | Mapping[Value, int]


@dataclass(frozen=True)
class Request:
    """`file` is the request as written, and `conditions` are its conditions as parsed."""

    file: RequestFile
    fields: Fields
    conditions: tuple[ScopedCondition, ...]

    @property
    def subsets(self) -> list[str]:
        """Those that are to have speakers."""
        return [subset for subset in SUBSETS if self.size(subset) != 0]

    def subset(self, name: str) -> Subset:
        subset: Subset = getattr(self.file, name)
        return subset

    def size(self, subset: str) -> int | Literal["rest"] | None:
        """Gives a subset's number of speakers, or None where a quota decides it."""
        table = self.subset(subset)
        if subset not in self.file.speakers.model_fields_set:
            if table.quota:
                return None
            if table.speakers is not None:
                return len(set(table.speakers))
        size: int | Literal["rest"] = getattr(self.file.speakers, subset)
        return size

    def needs(self, subset: str) -> Needs:
        """Gives a subset's own needs, and those of [speakers] where it has none."""
        general = self.file.speakers.model_dump(include=set(Needs.model_fields))
        own = self.subset(subset).model_dump(include=set(Needs.model_fields), exclude_none=True)
        return Needs(**general | own)

    def needs_trial(self, subset: str) -> bool:
        """Tells whether each of a subset's speakers must have a same-speaker trial."""
        return self.has_trials(subset) and not self.file.trials.same_day

    def has_trials(self, subset: str) -> bool:
        return subset != "reference" and self.file.trials.pairing != "none"

    def quota(self, subset: str) -> Quota | None:
        for name, counts in self.subset(subset).quota.items():  # at most one
            field = self.fields.column(name)
            if isinstance(counts, int):
                return Quota(field, counts)
            return Quota(field, {parse_value(field, value): count for value, count in counts.items()})
        return None

    def cut(self, role: Role) -> Cut:
        return self.file.audio.cut(role)

    def conditions_in(self, *scopes: Scope) -> list[Condition]:
        return [scoped.condition for scoped in self.conditions if scoped.scope in scopes]

    def allows(self, column: str, value: Value) -> bool:
        """Tells whether the conditions let a side with this value of a choice be either end of a trial."""
        for role in ROLES:
            conditions = [
                one for one in self.conditions_in("population", "sides", role) if one.column == column
            ]
            if all((value in one.values) == (one.operator == "=") for one in conditions):
                return True
        return False

    def find_intended_differences(self, one: str, other: str) -> set[str]:
        """Finds the columns on which the request itself makes two subsets differ. Those are not balanced."""
        quotas = (self.quota(one), self.quota(other))
        columns = {quota.field.name for quota in quotas if quota}
        if self.needs(one) != self.needs(other):
            columns.add(SIDES_PER_SPEAKER)
        return columns

    def identifies(self, column: str) -> bool:
        """Tells whether a condition on a column holds a date, a name or a pseudonym, which no export may."""
        return self.fields.column(column).name in _IDENTIFYING

    def split_off_identifying(self) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
        """Gives the request as JSON data in two parts: what an export may hold, and the conditions that it may not."""
        data = self.file.model_dump(mode="json", exclude_unset=True)
        withheld: dict[str, dict[str, Any]] = {}
        for scope in SCOPES:
            for key in list(data.get(scope, ())):
                if self.identifies(key):
                    withheld.setdefault(scope, {})[key] = data[scope].pop(key)
        return data, withheld

    def replace_key(self, path: str, value: object) -> "Request":
        """Gives the same request with one key changed, as in `replace_key("trials.same_day", True)`."""
        return replace(self, file=_replace_key(self.file, path, value))


def read_request(source: Source, fields: Fields, find_code: FindCode | None = None) -> Request:
    """Reads a request, and reports all its faults together. A code's text is replaced by its hash."""
    if isinstance(source, Path):
        name, data = str(source), read_toml(source)
        if not data:
            raise BadInput(f"{source} is empty. `corpus request new` writes a request to start from.")
    else:
        name, data = "The request", dict(source)
    file = validate_model(RequestFile, data, name)
    problems: list[str] = []

    @contextmanager
    def checking(key: str) -> Iterator[None]:
        try:
            yield
        except BadInput as error:
            problems.append(f"{key}: {error}")

    conditions = []
    for scope in SCOPES:
        table = getattr(file, scope)
        for key in table:
            with checking(f"{scope}.{key}"):
                parsed = _parse_conditions(scope, key, table[key], fields)
                if find_code and fields.column(key).type == "code":
                    table[key] = _hash_codes(table[key], fields.column(key), find_code)
                    parsed = _parse_conditions(scope, key, table[key], fields)
                conditions += parsed
    request = Request(file, fields, tuple(conditions))
    with checking("trials"):
        _check_trials(request)
    with checking("balance.on"):
        _check_balance(request)
    for subset in SUBSETS:
        with checking(subset):
            _check_subset(request, subset)
    if not problems and not request.subsets:
        problems.append("speakers: every subset is 0, which leaves nothing to export.")
    if problems:
        raise Problems(f"{name} cannot be used:", problems)
    return request


def format_request(data: Mapping[str, Any]) -> str:
    """Writes a request's data as TOML."""
    import tomlkit

    return tomlkit.dumps(data)


def _replace_key(model: Model, path: str, value: object) -> Model:
    key, _, rest = path.partition(".")
    if rest:
        value = _replace_key(getattr(model, key), rest, value)
    return model.model_copy(update={key: value})


def _parse_conditions(scope: Scope, key: str, written: object, fields: Fields) -> list[ScopedCondition]:
    field = fields.column(key)
    if scope == "population" and field.owner != "speaker":
        raise BadInput(f"{field.name} describes a side and not a speaker. Put it under [sides].")
    conditions = parse_condition_table({key: written}, fields)
    if not conditions:
        raise BadInput("give min, max or not.")
    return [ScopedCondition(scope, condition) for condition in conditions]


def _hash_codes(written: object, field: Field, find_code: FindCode) -> object:
    if isinstance(written, dict):
        return {key: _hash_codes(value, field, find_code) for key, value in written.items()}
    if isinstance(written, list):
        return [_hash_codes(value, field, find_code) for value in written]
    if written == "":  # a missing label
        return ""
    return find_code(field, str(parse_value(field, str(written))))


def _check_trials(request: Request) -> None:
    trials = request.file.trials
    for name in trials.same:
        field = request.fields.column(name)
        if field.type in ("number", "time") or field.name in ("side", "recording", "speaker"):
            raise BadInput(f"`same` takes labels that different speakers share, which {field.name} is not.")
    if trials.same_day and trials.min_gap_days:
        raise BadInput("same_day = true contradicts min_gap_days. Keep one of them.")


def _check_balance(request: Request) -> None:
    usable = [name for name, field in request.fields.columns.items() if field.type not in ("text", "time")]
    usable += ["codec", SIDES_PER_SPEAKER]
    for name in request.file.balance.on or ():
        if name.casefold() != SIDES_PER_SPEAKER and request.fields.column(name).name not in usable:
            raise BadInput(f"subsets cannot be balanced on {name}. {did_you_mean(name, usable)}")


def _check_subset(request: Request, subset: str) -> None:
    needs = request.needs(subset)
    size = request.size(subset)
    if size == 0 and request.subset(subset).model_fields_set:
        raise BadInput(f"it has no speakers. Give it some under [speakers], or remove [{subset}].")
    if needs.max_sides and size != 0:
        if needs.max_sides < max(needs.min_sides or 1, needs.min_days or 1):
            raise BadInput(f"max_sides = {needs.max_sides} is less than min_sides or min_days.")
        if needs.max_sides == 1 and request.needs_trial(subset):
            raise BadInput("max_sides = 1 leaves no same-speaker trial. Raise it, or set same_day = true.")
    if subset == "calibration" and request.file.calibration.replicates > 1 and size == "rest":
        raise BadInput("replicates need a number of calibration speakers under [speakers], or a quota.")
    for name, counts in request.subset(subset).quota.items():
        field = request.fields.column(name)
        if field.type not in ("choice", "language", "integer"):
            raise BadInput(f"a quota takes a choice, a language or an integer, which {field.name} is not.")
        if size == "rest":
            raise BadInput(f'its quota sets its size. Remove {subset} = "rest" from [speakers].')
        if isinstance(counts, dict) and len({parse_value(field, value) for value in counts}) < len(counts):
            raise BadInput(f"its quota lists a value of {field.name} twice.")
