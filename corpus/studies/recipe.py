"""A recipe file: which pairs make up each block of a listening test."""

from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from corpus.errors import BadInput
from corpus.formats.toml import read_toml, validated
from corpus.subsets.request import Conditions

MOST_PAIRS = 5000

_Count = Annotated[int, Field(ge=1, le=MOST_PAIRS)]


class Line(BaseModel):
    """So many pairs in each block, whose ends meet these conditions."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    same_speaker: bool
    count: _Count = 1
    both: Conditions = {}
    known: Conditions = {}
    questioned: Conditions = {}


class Recipe(BaseModel):
    """A listener hears one list, which is `blocks_per_listener` of the blocks."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    blocks: _Count = 1
    blocks_per_listener: _Count = 1
    pair: list[Line] = Field(min_length=1)


def read_recipe(path: Path) -> Recipe:
    recipe = validated(Recipe, read_toml(path), path)
    if recipe.blocks % recipe.blocks_per_listener:
        raise BadInput(
            f"{path}: blocks must be a multiple of blocks_per_listener, so that all lists are as long."
        )
    if (pairs := recipe.blocks * sum(line.count for line in recipe.pair)) > MOST_PAIRS:
        raise BadInput(f"{path} asks for {pairs:,} pairs, and the limit is {MOST_PAIRS:,}.")
    return recipe
