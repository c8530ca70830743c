"""The errors that users are meant to read: what was wrong, where, and what to do."""

from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice


class CorpusError(Exception):
    """A refusal. Its message is complete without a traceback.

    A `remedy` says what to do. Give it apart where it names a command's option, so that a caller with other
    options can put its own in its place.
    """

    def __init__(self, problem: str, remedy: str = "") -> None:
        super().__init__(problem, remedy)
        self.problem = problem
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.problem} {self.remedy}" if self.remedy else self.problem


class BadInput(CorpusError):
    """A file, value or request that cannot be used as it is."""

    def locate(self, where: str) -> "BadInput":
        """Gives the same error, with the name of a file or row before it."""
        return BadInput(f"{where}: {self.problem}", self.remedy)


class Problems(BadInput):
    """Several faults in one input, reported together so that one round of corrections is enough."""

    def __init__(self, summary: str, problems: Iterable[str], remedy: str = "") -> None:
        self.summary = summary
        self.problems = tuple(problems)
        super().__init__("\n  ".join([summary, *self.problems]), remedy)
        self.args = (summary, self.problems, remedy)  # what a worker process sends back

    def __str__(self) -> str:
        return f"{self.problem}\n{self.remedy}" if self.remedy else self.problem


class NotAllowed(CorpusError):
    """The member's role, or a rule of the corpus, forbids this."""


class Stale(CorpusError):
    """Someone else changed what this write was based on. Nothing was overwritten."""


class Damaged(CorpusError):
    """Stored data is missing, or is not what was written."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Gives a sentence with the nearest known word, or else with all of them."""
    options = list(known)
    close = get_close_matches(word.casefold(), options, n=1)
    if close:
        return f'Did you mean "{close[0]}"?'
    return f"Use one of: {', '.join(options)}."


def count(number: int, noun: str, plural: str | None = None) -> str:
    """Gives a number with its noun: `1 side`, `1,200 sides`."""
    if number != 1:
        noun = plural or f"{noun}s"
    return f"{number:,} {noun}"


def abridge(items: Iterable[str], total: int, most: int = 20, conjunction: str = "and") -> list[str]:
    """Gives the first of `total` items, followed by `and 12 more` if there are others."""
    first = list(islice(items, most))
    if total > len(first):
        first.append(f"{conjunction} {total - len(first):,} more")
    return first


def join_abridged(items: Iterable[str], total: int, most: int, conjunction: str = "and") -> str:
    """Gives `abridge` on one line: `a, b and 12 more`."""
    parts = abridge(items, total, most, conjunction)
    return " ".join([", ".join(parts[:most]), *parts[most:]])
