"""A request, checked against a corpus's fields."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import pydantic
from pydantic import BaseModel, BeforeValidator, ConfigDict, WithJsonSchema, model_validator

from corpus.dataset.layout import SUBSETS
from corpus.dataset.reader import Role
from corpus.errors import BadInput, Problems, did_you_mean
from corpus.fields.conditions import Condition, conditions_from
from corpus.fields.declarations import PSEUDONYMS, Field, Fields, Value
from corpus.fields.values import parse_value
from corpus.formats.toml import read_toml, validated

MAX_REPLICATES = 200

Edit = Literal["edited", "full", "speech"]
Pairing = Literal["all", "halves", "none"]
Linked = Literal["together", "independent"]


def _one_of(choices: object) -> BeforeValidator:
    def check(value: object) -> str:
        if (typed := str(value).strip().casefold()) not in get_args(choices):
            raise ValueError(f'cannot be "{value}". {did_you_mean(typed, get_args(choices))}')
        return typed

    return BeforeValidator(check)


def _size(value: object) -> int | str:
    typed = str(value).strip().casefold().removesuffix(".0")
    if typed != "rest" and not (typed.isascii() and typed.isdigit() and len(typed) < 10):
        raise ValueError(f'write a number of speakers, or "rest", not "{value}".')
    return typed if typed == "rest" else int(typed)


def _number(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("write a number, not true or false.")
    return value


def _listed(value: object) -> list[str]:
    return [str(item).strip() for item in (value if isinstance(value, list) else [value])]


def _quota(value: object) -> object:
    example = "as in { region = 5 } or { region = { north = 5, south = 8 } }"
    if not isinstance(value, dict) or len(value) > 1:
        raise ValueError(f"a quota is on one field, {example}.")
    for wanted in value.values():
        counts = list(wanted.values()) if isinstance(wanted, dict) else [wanted]
        if not counts or not all(type(count) is int and count > 0 for count in counts):
            raise ValueError(f"a quota is a number of speakers above 0, {example}.")
    return value


_VALUE = {"type": ["string", "number", "boolean"]}
_VALUES = {"anyOf": [_VALUE, {"type": "array", "items": _VALUE, "minItems": 1}]}
_BOUNDS = {
    "type": "object",
    "properties": {"min": _VALUE, "max": _VALUE, "not": _VALUES},
    "additionalProperties": False,
}

Conditions = dict[str, Annotated[Any, WithJsonSchema({"anyOf": [*_VALUES["anyOf"], _BOUNDS]})]]
Whole = Annotated[int, pydantic.Field(ge=0, le=10**9), BeforeValidator(_number)]
Positive = Annotated[int, pydantic.Field(ge=1, le=10**9), BeforeValidator(_number)]
Size = Annotated[Annotated[int, pydantic.Field(ge=0)] | Literal["rest"], BeforeValidator(_size)]
Names = Annotated[list[str], BeforeValidator(_listed, list[str | int] | str | int)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _any_spelling(cls, data: object) -> object:
        if not isinstance(data, dict):
            raise ValueError("this is a table: write its name in [brackets], with its keys below.")
        spelled = {"_".join(str(key).casefold().replace("-", " ").split()): data[key] for key in data}
        if len(spelled) < len(data):
            raise ValueError("two keys differ only in case or spacing.")
        return spelled


class Needs(_Table):
    min_sides: Positive | None = pydantic.Field(
        default=None, description="Only speakers with this many matching sides"
    )
    max_sides: Positive | None = pydantic.Field(
        default=None, description="Take at most this many sides of a speaker"
    )
    min_days: Positive | None = pydantic.Field(
        default=None, description="Only speakers heard on this many days"
    )


class Speakers(Needs):
    """How many speakers each subset gets. Subsets that take the rest share it evenly."""

    calibration: Size = "rest"
    test: Size = "rest"
    reference: Size = 0
    leave_out: Names = pydantic.Field(default=[], description="Ids of speakers who must be in no subset")
    linked: Annotated[Linked, _one_of(Linked)] = pydantic.Field(
        default="together", description="Whether speakers who share a number or handset stay in one subset"
    )


class Subset(Needs):
    """What one subset needs beyond, or instead of, what [speakers] says."""

    speakers: Names | None = pydantic.Field(default=None, description="Ids of the subset's speakers")
    quota: Annotated[dict[str, int | dict[str, int]], BeforeValidator(_quota)] = pydantic.Field(
        default={}, description="Speakers for each value of one field"
    )


class Calibration(Subset):
    """What the calibration subset needs, and how often it is drawn."""

    replicates: Annotated[int, pydantic.Field(ge=1, le=MAX_REPLICATES), BeforeValidator(_number)] = (
        pydantic.Field(default=1, description="Random calibration sets for the one test set")
    )


class Trials(_Table):
    """Which pairs of sides are trials."""

    pairing: Annotated[Pairing, _one_of(Pairing)] = "all"
    same: Names = pydantic.Field(default=["sex"], description="Fields on which both ends of a trial agree")
    same_day: bool = pydantic.Field(default=False, description="Allow same-speaker trials within a day")
    different_numbers: bool = pydantic.Field(
        default=False, description="Same-speaker trials only across telephone numbers"
    )
    min_gap_days: Whole = pydantic.Field(
        default=0, description="Same-speaker trials only this many days apart"
    )


class Balance(_Table):
    """What the subsets are matched on."""

    on: Names | None = pydantic.Field(
        default=None, description='Fields, measures and "sides". By default, all that vary'
    )


class Cut(_Table):
    """How a side becomes an audio file."""

    edit: Annotated[Edit, _one_of(Edit)] = "edited"
    crop: Annotated[float, pydantic.Field(ge=0.1, le=86400), BeforeValidator(_number)] | None = (
        pydantic.Field(default=None, description="Stop after this many seconds of the party's speech")
    )
    rate: Annotated[int, pydantic.Field(ge=4000, le=192000)] | None = pydantic.Field(
        default=None, description="Samples a second"
    )


class Audio(Cut):
    """How sides become audio files. `known` and `questioned` override it for one end."""

    known: Cut = Cut()
    questioned: Cut = Cut()

    def cut(self, role: Literal["known", "questioned"]) -> Cut:
        general = self.model_dump(exclude={"known", "questioned"})
        return Cut(**general | getattr(self, role).model_dump(exclude_unset=True))


class RequestFile(_Table):
    """The conditions of a case, and the subsets wanted for it."""

    purpose: str = pydantic.Field(
        default="", max_length=2000, description="Why. It is copied into the export: name nobody"
    )
    seed: Annotated[int, pydantic.Field(ge=0, lt=2**63), BeforeValidator(_number)] = 0
    population: Conditions = pydantic.Field(default={}, description="Conditions on speakers")
    sides: Conditions = pydantic.Field(default={}, description="Conditions on every side")
    known: Conditions = pydantic.Field(default={}, description="Conditions on the known end of a trial")
    questioned: Conditions = pydantic.Field(
        default={}, description="Conditions on the questioned end of a trial"
    )
    speakers: Speakers = Speakers()
    calibration: Calibration = Calibration()
    test: Subset = Subset()
    reference: Subset = Subset()
    trials: Trials = Trials()
    balance: Balance = Balance()
    audio: Audio = Audio()


Scope = Literal["population", "sides", "known", "questioned"]
SCOPES: tuple[Scope, ...] = ("population", "sides", "known", "questioned")
ROLES: tuple[Role, ...] = ("known", "questioned")
SIDES_PER_SPEAKER = "sides"
_PRIVATE = ("start", "annotator", "verifier", *PSEUDONYMS)

Stored = Callable[[Field, str], str]


@dataclass(frozen=True)
class Scoped:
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
    conditions: tuple[Scoped, ...]

    def subset(self, name: str) -> Subset:
        subset: Subset = getattr(self.file, name)
        return subset

    def size(self, subset: str) -> int | Literal["rest"] | None:
        """None where a quota decides it."""
        table = self.subset(subset)
        if subset not in self.file.speakers.model_fields_set:
            if table.quota:
                return None
            if table.speakers is not None:
                return len(set(table.speakers))
        size: int | Literal["rest"] = getattr(self.file.speakers, subset)
        return size

    def needs(self, subset: str) -> Needs:
        tables = (self.subset(subset), self.file.speakers)
        return Needs(
            **{key: getattr(tables[0], key) or getattr(tables[1], key) for key in Needs.model_fields}
        )

    def needs_trial(self, subset: str) -> bool:
        return self.has_trials(subset) and not self.file.trials.same_day

    def has_trials(self, subset: str) -> bool:
        return subset != "reference" and self.file.trials.pairing != "none"

    def quota(self, subset: str) -> Quota | None:
        for name, counts in self.subset(subset).quota.items():
            field = self.fields.column(name)
            if isinstance(counts, int):
                return Quota(field, counts)
            return Quota(field, {parse_value(field, value): count for value, count in counts.items()})
        return None

    def sets_apart(self, one: str, other: str) -> set[str]:
        """What the request itself makes different between two subsets. Matching it would distort the split."""
        fixed = {quota.field.name for subset in (one, other) if (quota := self.quota(subset))}
        return fixed if self.needs(one) == self.needs(other) else fixed | {SIDES_PER_SPEAKER}

    def cut(self, role: Role) -> Cut:
        return self.file.audio.cut(role)

    def identifies(self, column: str) -> bool:
        """Whether a condition on it holds a date, a name or a pseudonym that no export may."""
        return self.fields.column(column).name in _PRIVATE

    def parted(self) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
        """The request as JSON data: what an export may hold, and the conditions that it may not."""
        data = self.file.model_dump(mode="json", exclude_unset=True)
        withheld: dict[str, dict[str, Any]] = {}
        for scope in SCOPES:
            for key in [key for key in data.get(scope, ()) if self.identifies(key)]:
                withheld.setdefault(scope, {})[key] = data[scope].pop(key)
        return data, withheld

    def setting(self, path: str, value: object) -> "Request":
        """The same request with one rule changed, as in `setting("trials.same_day", True)`."""

        def changed(model: Any, keys: list[str]) -> BaseModel:
            inner = changed(getattr(model, keys[0]), keys[1:]) if keys[1:] else value
            copy: BaseModel = model.model_copy(update={keys[0]: inner})
            return copy

        return replace(self, file=changed(self.file, path.split(".")))  # type: ignore[arg-type]


def read_request(source: Path | Mapping[str, Any], fields: Fields, stored: Stored | None = None) -> Request:
    """From a file, or the same as data. `stored` gives a code's hash, which replaces its text."""
    data, name = (read_toml(source), source) if isinstance(source, Path) else (dict(source), "The request")
    if not data and isinstance(source, Path):
        raise BadInput(f"{source} is empty. `corpus request new` writes a request to start from.")
    file = validated(RequestFile, data, name)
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
                found = _conditions(scope, key, table[key], fields)
                if stored and (field := fields.column(key)).type == "code":
                    table[key] = _hashed(table[key], field, stored)
                    found = _conditions(scope, key, table[key], fields)
                conditions += [Scoped(scope, condition) for condition in found]
    request = Request(file, fields, tuple(conditions))
    with checking("trials"):
        _check_trials(request)
    with checking("balance.on"):
        _check_balance(request)
    for subset in SUBSETS:
        with checking(subset):
            _check_subset(request, subset)
    if not problems and all(request.size(subset) == 0 for subset in SUBSETS):
        problems.append("speakers: every subset is 0, which leaves nothing to export.")
    if problems:
        raise Problems(f"{name} cannot be used:", problems)
    return request


def request_text(data: Mapping[str, Any]) -> str:
    """A request's data as TOML."""
    import tomlkit

    return tomlkit.dumps(data)


def _conditions(scope: Scope, key: str, wanted: object, fields: Fields) -> tuple[Condition, ...]:
    field = fields.column(key)
    if scope == "population" and field.owner != "speaker":
        raise BadInput(f"{field.name} describes a side and not a speaker. Put it under [sides].")
    if not (conditions := conditions_from({key: wanted}, fields)):
        raise BadInput("give min, max or not.")
    return conditions


def _hashed(wanted: object, field: Field, stored: Stored) -> object:
    if isinstance(wanted, dict):
        return {key: _hashed(value, field, stored) for key, value in wanted.items()}
    if isinstance(wanted, list):
        return [_hashed(value, field, stored) for value in wanted]
    return "" if wanted == "" else stored(field, str(parse_value(field, str(wanted))))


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
    needs, size = request.needs(subset), request.size(subset)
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
