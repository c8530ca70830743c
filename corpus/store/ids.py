"""Makes random ids, since a sequence would tell the order in which calls or people came in."""

import secrets
import string
from collections.abc import Container

from corpus.errors import NotAllowed

# No letters that are mistaken for digits, and no "e", which makes a spreadsheet read a number.
_LETTERS = "abcdfghjkmnpqrstuvwxyz"
_SYMBOLS = _LETTERS + "23456789"
_MOST_DRAWS = 10_000


def new_id(length: int = 12) -> str:
    """Draws an id for a side, recording, delivery or export. It starts with a letter, so that it stays text."""
    draw = secrets.SystemRandom()
    return "".join([draw.choice(_LETTERS), *draw.choices(_SYMBOLS, k=length - 1)])


def new_number(digits: int, taken: Container[int]) -> int:
    """Draws a number for a speaker or a case: short enough to say aloud, and without a leading zero to lose."""
    lowest: int = 10 ** (digits - 1)
    for _ in range(_MOST_DRAWS):
        number = lowest + secrets.randbelow(9 * lowest)
        if number not in taken:
            return number
    raise NotAllowed(f"All numbers of {digits} digits are in use.")


def channel_name(index: int) -> str:
    return string.ascii_lowercase[index]


def channel_index(name: str) -> int:
    return string.ascii_lowercase.index(name)
