"""Reads the default fields, and the file in which a laboratory declares its own."""

import re
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, field_validator
from pydantic import Field as Described

from corpus.errors import BadInput, Problems
from corpus.fields.declarations import DESCRIPTION, MEASURES, Field, Fields, Owner
from corpus.fields.values import fold_spelling, parse_value
from corpus.formats.toml import parse_toml, read_toml, validate_model

MAX_FIELDS = 200

# Columns of sheets, listings and exports, and the keys of the label tables.
RESERVED = {field.name for field in (*DESCRIPTION, *MEASURES)} | {
    *("id", "file", "remarks", "speaker_name", "name", "call", "end", "kind", "sides", "restricted"),
    *("day", "days", "known", "questioned", "audio", "weight", "subset", "replicate", "clip", "source_rate"),
}
# Rules of annotation and of trials are stated in terms of these.
REQUIRED = {"sex": ("speaker", "choice"), "language": ("side", "language"), "session": ("side", "code")}


class Declaration(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    type: Literal["choice", "integer", "number", "code", "language"]
    values: list[str] = Described([], description="The values of a choice")
    help: str = Described("", description="Shown in the annotator's form")
    usual: str | None = Described(None, description="Where the annotator's form starts")

    @field_validator("type", mode="before")
    @classmethod
    def _accept_any_case(cls, value: object) -> object:
        return fold_spelling(value) if isinstance(value, str) else value


class FieldsFile(BaseModel):
    """Fields beside the default set. One with a default's name replaces that default."""

    model_config = ConfigDict(extra="forbid")

    speaker: dict[str, Declaration] = {}
    side: dict[str, Declaration] = {}


def default_fields() -> Fields:
    text = files("corpus.schemas").joinpath("frits.toml").read_text(encoding="utf-8")
    return Fields(_parse_fields(parse_toml(text, "frits.toml"), "frits.toml"))


def read_fields(path: Path) -> Fields:
    """Gives the default fields, extended or overridden by the file's."""
    data = read_toml(path)
    if not data:
        raise BadInput(f"{path} is empty. To mean the default fields alone, write just [side] in it.")
    merged = {field.name: field for field in (*default_fields(), *_parse_fields(data, path))}
    if len(merged) > MAX_FIELDS:
        raise BadInput(f"{path} gives {len(merged)} fields. The limit is {MAX_FIELDS}.")
    return Fields(merged.values())


def _parse_fields(data: object, source: object) -> list[Field]:
    file = validate_model(FieldsFile, data, source)
    owners: dict[Owner, dict[str, Declaration]] = {"speaker": file.speaker, "side": file.side}
    fields: dict[str, Field] = {}
    problems = []
    for owner, declarations in owners.items():
        for name, declaration in declarations.items():
            try:
                field = _make_field(re.sub("[- ]", "_", fold_spelling(name)), owner, declaration)
                if field.name in fields:
                    raise BadInput("this name is declared twice.")
                fields[field.name] = field
            except BadInput as error:
                problems.append(f"{owner}.{name}: {error}")
    if problems:
        raise Problems(f"{source} cannot be used:", problems)
    return list(fields.values())


def _make_field(name: str, owner: Owner, declared: Declaration) -> Field:
    values = tuple(" ".join(value.split()) for value in declared.values)
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name):
        raise BadInput(
            "a name is up to 40 letters (a to z), digits and underscores, and starts with a letter."
        )
    if name in RESERVED:
        raise BadInput("the corpus has a column of that name. Choose another.")
    if name in REQUIRED and REQUIRED[name] != (owner, declared.type):
        raise BadInput("this must stay a {} field of type {}.".format(*REQUIRED[name]))
    if (declared.type == "choice") != bool(values):
        raise BadInput("a choice needs `values`, and no other type takes them.")
    if len({fold_spelling(value) for value in values}) < len(values):
        raise BadInput("two values differ only in case or spacing.")
    if any(not value or "," in value or not value.isprintable() for value in values):
        raise BadInput("a value is printable text without a comma, since commas separate values in --where.")
    field = Field(name, owner, declared.type, values, declared.help)
    if declared.usual is None:
        return field
    if declared.type == "code":
        raise BadInput("a code has no usual value, since it is stored only as a hash.")
    return replace(field, usual=parse_value(field, declared.usual))
