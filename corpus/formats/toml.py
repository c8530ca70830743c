"""Reads the TOML files that users write, with errors that name the key."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, get_args

from corpus.errors import BadInput, Problems, did_you_mean

if TYPE_CHECKING:
    from pydantic import BaseModel

Model = TypeVar("Model", bound="BaseModel")

MAX_BYTES = 4 << 20


def read_toml(path: Path) -> dict[str, Any]:
    return parse_toml(read_toml_text(path), path)


def read_toml_text(path: Path) -> str:
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise BadInput(f"{path} is larger than {MAX_BYTES >> 20} MB, the limit for a TOML file.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise BadInput(
            f"{path} is not UTF-8 text, as TOML must be. Save it with the encoding UTF-8."
        ) from None


def parse_toml(text: str, source: object) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        problem = f"{source} is not valid TOML: {error}."
        number = re.search(r"at line (\d+)", str(error))
        if number:
            line = re.split(r"\r?\n", text)[int(number[1]) - 1]
            # ascii() shows what pasting brings along: no-break spaces and curly quotes.
            problem += f" That line is {line[:200]!a}"
        raise BadInput(problem) from None
    except RecursionError:
        raise BadInput(f"{source} is nested too deeply.") from None


def validate_model(model: type[Model], data: object, source: object) -> Model:
    """Fills a model from a file's data, or refuses the file with every key that is wrong."""
    from pydantic import ValidationError

    try:
        return model.model_validate(data)
    except ValidationError as error:
        problems = []
        for fault in error.errors():
            *parents, last = map(str, fault["loc"] or ("the file",))
            if fault["type"] == "extra_forbidden":
                reason = f"unknown key. {did_you_mean(last, _list_keys(model, parents))}"
            else:
                reason = fault["msg"].removeprefix("Value error, ")
            problems.append(f"{'.'.join([*parents, last])}: {reason}")
        raise Problems(f"{source} cannot be used:", problems) from None


def _list_keys(model: type["BaseModel"], path: list[str]) -> list[str]:
    """Lists the keys that the table at this path may have."""
    keys = {info.alias or name: info for name, info in model.model_fields.items()}
    for depth, step in enumerate(path):
        inner = next(_find_models(keys[step].annotation), None) if step in keys else None
        if inner:
            return _list_keys(inner, path[depth + 1 :])
    return list(keys)


def _find_models(annotation: Any) -> Iterator[type["BaseModel"]]:
    if hasattr(annotation, "model_fields"):
        yield annotation
    for argument in get_args(annotation):
        yield from _find_models(argument)
