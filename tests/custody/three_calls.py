"""Three calls in two cases, and ways to look for what is left of them on the disk."""

from types import SimpleNamespace

from corpus.audio.spans import Span
from corpus.store import migrate
from tests.builders import MARCH_2024, add_call, annotate, conversation, every_byte, verify

SOURCES = [conversation(seed=seed) for seed in range(3)]
ASH_NAME, BIRCH_NAME = Span(4000, 6000, "anonymise"), Span(20_000, 22_000, "anonymise")
ASH_SPEAKS, BIRCH_SPEAKS = slice(2000, 11_000), slice(50_000, 59_000)
LATER_ECHO = slice(36_000, 42_000)  # of Ash, far from any name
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


def erase_ash(filled, cli, **options):
    return cli(
        *filled.at, "erase", "--speaker", filled.speaker, "--reason", "a court's order", "--yes", **options
    )


def on_disk(corpus):
    """The corpus's folder and, on PostgreSQL, the files of its database."""
    if not corpus.settings.database:
        return every_byte(corpus.folder)
    with corpus.read() as connection:
        connection.exec_driver_sql("CHECKPOINT")
        where = "SELECT current_setting('data_directory') || '/base/' || oid FROM pg_database"
        files = connection.exec_driver_sql(f"{where} WHERE datname = current_database()").scalar()
    return every_byte(corpus.folder) + every_byte(corpus.folder / files)


def keep_a_copy(corpus):
    with corpus.read() as connection:
        migrate.copy_to_file(connection, corpus.folder / "copies" / "before-upgrade.sqlite")
