"""Work to interrupt: each job knows how to set itself up, run, and tell whether it is finished."""

import soundfile

from corpus.audio.spans import Span
from corpus.cli.app import app
from corpus.dataset.reader import Export
from corpus.records.changes import Edit, save_edits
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
from tests.custody.scene import ASH_NAME, SOURCES

DELIVERED = [conversation(seed=seed) for seed in range(10, 16)]
LATE_SPANS = [Span(start, start + 500, "anonymise") for start in range(7000, 11_000, 1000)]


def command(scene, *arguments):
    app([str(argument) for argument in (*scene.at, *arguments)])


class Job:
    def prepare(self, scene):
        pass

    def holds(self, scene, corpus, acknowledged):
        """Whatever was acknowledged before the interruption is there."""
        return not acknowledged


class Ingest(Job):
    def prepare(self, scene):
        scene.calls = scene.outside / "calls"
        scene.calls.mkdir()
        for index, samples in enumerate(DELIVERED):
            soundfile.write(scene.calls / f"{index}.wav", samples, 8000, "PCM_16")

    def run(self, scene, acknowledge):
        command(scene, "ingest", scene.calls)

    def finished(self, scene, corpus):
        return len(all_rows(corpus)["sides"]) == 6 + 2 * len(DELIVERED)


class Edits(Job):
    """Each renders two verified sides again."""

    def run(self, scene, acknowledge):
        with Corpus.open(scene.at[1]) as corpus:
            for span in LATE_SPANS:
                save_edits(
                    corpus, "annotate", [Edit(scene.ash, spans=[*side_of(corpus, scene.ash).spans, span])]
                )
                acknowledge()

    def holds(self, scene, corpus, acknowledged):
        samples, spans = released_samples(corpus, scene.birch), side_of(corpus, scene.ash).spans
        return all(
            span in spans and not samples[span.start : span.end].any() for span in LATE_SPANS[:acknowledged]
        )

    def finished(self, scene, corpus):
        return self.holds(scene, corpus, len(LATE_SPANS))


class Verification(Job):
    def prepare(self, scene):
        annotate(scene.corpus, scene.unknown, "Elder")

    def run(self, scene, acknowledge):
        with Corpus.open(scene.at[1]) as corpus:
            if side_of(corpus, scene.damson).state != "verified":
                save_edits(corpus, "verify", [Edit(scene.damson, step="accept", heard=1)])
        acknowledge()
        command(scene, "approve", "--reason", "checked", "--yes")

    def holds(self, scene, corpus, acknowledged):
        return not acknowledged or side_of(corpus, scene.damson).state == "verified"

    def finished(self, scene, corpus):
        return {row["state"] for row in all_rows(corpus)["sides"]} == {"verified"}


class Exporting(Job):
    def run(self, scene, acknowledge):
        if not (scene.root / "out").exists():
            command(scene, "export", scene.request, scene.root / "out", "--audio")

    def holds(self, scene, corpus, acknowledged):
        return not (scene.root / "out").exists() or self.finished(scene, corpus)

    def finished(self, scene, corpus):
        export = Export(scene.root / "out")
        logged = export.manifest.export in {row["id"] for row in all_rows(corpus)["exports"]}
        return logged and not export.faults() and not list(scene.root.glob(".*partial*"))


class Upgrade(Job):
    migration = REBUILD_SIDES

    def run(self, scene, acknowledge):
        command(scene, "db", "upgrade")

    def finished(self, scene, corpus):
        rows = all_rows(corpus)
        return rows["alembic_version"] == [{"version_num": "9000"}] and "added" in rows["sides"][0]


class Erase(Job):
    def prepare(self, scene):
        scene.trace = scene.corpus.keys.pseudonym("number", "1").encode()

    def run(self, scene, acknowledge):
        command(scene, "erase", "--speaker", scene.speaker, "--reason", "asked", "--yes")

    def finished(self, scene, corpus):
        rows = all_rows(corpus)
        swept = len(list(corpus.vault.ids())) == len(rows["objects"]) == 8
        return len(rows["sides"]) == 4 and swept and scene.trace not in every_byte(corpus.folder)


class Seal(Job):
    def run(self, scene, acknowledge):
        command(scene, "seal", "--yes")

    def finished(self, scene, corpus):
        return corpus.sealed and len(list(corpus.vault.ids())) == 4


class Removal(Job):
    def prepare(self, scene):
        with join(scene.corpus, "annotator") as annotator:
            scene.leaver = annotator.me.id

    def run(self, scene, acknowledge):
        command(scene, "member", "remove", "annotator")

    def finished(self, scene, corpus):
        holders = {row["member"] for row in all_rows(corpus)["wrapped_keys"]}
        return scene.leaver not in holders and corpus.keys.generation("release") == 2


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
