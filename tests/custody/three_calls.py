"""Three calls in two cases, for the custody tests."""

from types import SimpleNamespace

from corpus.audio.spans import Span
from tests.builders import MARCH_2024, add_call, annotate, conversation, verify

SOURCES = [conversation(seed=seed) for seed in range(3)]
ASH_NAME, BIRCH_NAME = Span(4000, 6000, "anonymise"), Span(20_000, 22_000, "anonymise")
EVERYTHING = """
seed = 1
[speakers]
calibration = 0
test = "rest"
[trials]
same_day = true
[audio]
edit = "full"
"""


def fill(corpus):
    """Ash calls Birch, Ash calls someone who is not annotated yet, and in another case Cedar calls Damson."""
    calls = [("Elm", ("1", "2")), ("Elm", ("1", "3")), ("Oak", ("4", "5"))]
    (ash, birch), (ash_again, unknown), (cedar, damson) = (
        add_call(corpus, SOURCES[day], case, numbers, MARCH_2024 + day * 86400)
        for day, (case, numbers) in enumerate(calls)
    )
    speaker = annotate(corpus, ash, "Ash", [ASH_NAME], language="zul", remarks="about Ash")
    annotate(corpus, ash_again, "Ash", language="zul")
    annotate(corpus, birch, "Birch", [BIRCH_NAME], remarks="about Birch")
    annotate(corpus, cedar, "Cedar", [ASH_NAME])
    annotate(corpus, damson, "Damson", [BIRCH_NAME])
    verify(corpus, ash, birch, ash_again, cedar)
    request = corpus.folder.with_name("request.toml")
    request.write_text(EVERYTHING)
    sides = {
        "ash": ash,
        "birch": birch,
        "ash_again": ash_again,
        "unknown": unknown,
        "cedar": cedar,
        "damson": damson,
    }
    return SimpleNamespace(corpus=corpus, at=("-C", corpus.folder), speaker=speaker, request=request, **sides)
