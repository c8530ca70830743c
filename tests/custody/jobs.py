"""Work to interrupt: each job knows how to set itself up, run, and tell whether it is finished."""

import soundfile

from corpus.audio.spans import Span
from corpus.cli.app import app
from corpus.dataset.reader import Export
from corpus.records.changes import save_edits
from corpus.records.rules import Edit
from corpus.store.corpus import Corpus
from tests.builders import (
    REBUILD_SIDES,
    all_rows,
    annotate,
    conversation,
    every_byte,
    join,
    released_samples,
    side_of,
)
from tests.custody.three_calls import ASH_NAME, SOURCES

DELIVERED = [conversation(seed=seed) for seed in range(10, 16)]
LATE_SPANS = [Span(start, start + 500, "anonymise") for start in range(7000, 11_000, 1000)]


def command(filled, *arguments):
    app([str(argument) for argument in (*filled.at, *arguments)])


class Job:
    def prepare(self, filled):
        pass

    def holds(self, filled, corpus, acknowledged):
        """Whatever was acknowledged before the interruption is there."""
        return not acknowledged


class Ingest(Job):
    def prepare(self, filled):
        filled.calls = filled.outside / "calls"
        filled.calls.mkdir()
        for index, samples in enumerate(DELIVERED):
            soundfile.write(filled.calls / f"{index}.wav", samples, 8000, "PCM_16")

    def run(self, filled, acknowledge):
        command(filled, "ingest", filled.calls)

    def finished(self, filled, corpus):
        return len(all_rows(corpus)["sides"]) == 6 + 2 * len(DELIVERED)


class Edits(Job):
    """Each renders two verified sides again."""

    def run(self, filled, acknowledge):
        with Corpus.open(filled.at[1]) as corpus:
            for span in LATE_SPANS:
                save_edits(
                    corpus, "annotate", [Edit(filled.ash, spans=[*side_of(corpus, filled.ash).spans, span])]
                )
                acknowledge()

    def holds(self, filled, corpus, acknowledged):
        samples, spans = released_samples(corpus, filled.birch), side_of(corpus, filled.ash).spans
        return all(
            span in spans and not samples[span.start : span.end].any() for span in LATE_SPANS[:acknowledged]
        )

    def finished(self, filled, corpus):
        return self.holds(filled, corpus, len(LATE_SPANS))


class Verification(Job):
    def prepare(self, filled):
        annotate(filled.corpus, filled.unknown, "Elder")

    def run(self, filled, acknowledge):
        with Corpus.open(filled.at[1]) as corpus:
            if side_of(corpus, filled.damson).state != "verified":
                save_edits(corpus, "verify", [Edit(filled.damson, step="accept", heard=1)])
        acknowledge()
        command(filled, "approve", "--reason", "checked", "--yes")

    def holds(self, filled, corpus, acknowledged):
        return not acknowledged or side_of(corpus, filled.damson).state == "verified"

    def finished(self, filled, corpus):
        return {row["state"] for row in all_rows(corpus)["sides"]} == {"verified"}


class Exporting(Job):
    def run(self, filled, acknowledge):
        if not (filled.root / "out").exists():
            command(filled, "export", filled.request, filled.root / "out", "--audio")

    def holds(self, filled, corpus, acknowledged):
        return not (filled.root / "out").exists() or self.finished(filled, corpus)

    def finished(self, filled, corpus):
        export = Export(filled.root / "out")
        logged = export.manifest.export in {row["id"] for row in all_rows(corpus)["exports"]}
        return logged and not export.find_faults() and not list(filled.root.glob(".*partial*"))


class Upgrade(Job):
    migration = REBUILD_SIDES

    def run(self, filled, acknowledge):
        command(filled, "db", "upgrade")

    def finished(self, filled, corpus):
        rows = all_rows(corpus)
        return rows["alembic_version"] == [{"version_num": "9000"}] and "added" in rows["sides"][0]


class Erase(Job):
    def prepare(self, filled):
        filled.trace = filled.corpus.keys.pseudonym("number", "1").encode()

    def run(self, filled, acknowledge):
        command(filled, "erase", "--speaker", filled.speaker, "--reason", "asked", "--yes")

    def finished(self, filled, corpus):
        rows = all_rows(corpus)
        swept = len(list(corpus.vault.ids())) == len(rows["objects"]) == 8
        return len(rows["sides"]) == 4 and swept and filled.trace not in every_byte(corpus.folder)


class Seal(Job):
    def run(self, filled, acknowledge):
        command(filled, "seal", "--yes")

    def finished(self, filled, corpus):
        return corpus.sealed and len(list(corpus.vault.ids())) == 4


class Removal(Job):
    def prepare(self, filled):
        with join(filled.corpus, "annotator") as annotator:
            filled.leaver = annotator.me.id

    def run(self, filled, acknowledge):
        command(filled, "member", "remove", "annotator")

    def finished(self, filled, corpus):
        holders = {row["member"] for row in all_rows(corpus)["wrapped_keys"]}
        return filled.leaver not in holders and corpus.keys.generation("release") == 2


JOBS = {
    job.__name__.lower(): job()
    for job in (Ingest, Edits, Verification, Exporting, Upgrade, Erase, Seal, Removal)
}

# Stretches that are in no anonymised audio: as a call has them, and as one channel does.
PLAIN_AUDIO = [
    form.tobytes()
    for samples in (SOURCES[0], SOURCES[2], *DELIVERED)
    for form in (
        samples[ASH_NAME.start : ASH_NAME.start + 16],
        samples[ASH_NAME.start : ASH_NAME.start + 32, 0],
    )
]
