"""Builds a small corpus from synthetic voices, by the same calls that a laboratory's own data goes through."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from corpus.demo.delivery import CHECKED_BEFORE, REGION, ZONE, write_delivery
from corpus.disk import create_file
from corpus.errors import BadInput, Problems
from corpus.export.write import export
from corpus.fields.conditions import parse_condition
from corpus.intake.import_labels import import_labels
from corpus.intake.import_spans import import_spans
from corpus.intake.ingest import ingest
from corpus.parallel import Progress, no_progress
from corpus.records.approval import approve, plan_approval
from corpus.store.corpus import Corpus
from corpus.store.creation import create_corpus, is_in_use
from corpus.validation.folder import validate

Steps = Callable[[str], AbstractContextManager[Progress]]
"""Takes the name of each step, and gives what its progress is reported to."""

_NOTICE = "Everything in this folder is synthetic: no voice, number or case is real. `corpus demo` made it.\n"


@dataclass(frozen=True)
class Demo:
    """Where a demo's files are. The plain ones lie inside the corpus, which would never do for real calls."""

    folder: Path

    @property
    def notice(self) -> Path:
        return self.folder / "SYNTHETIC.txt"

    @property
    def delivery(self) -> Path:
        return self.folder / "delivery"

    @property
    def request(self) -> Path:
        return self.delivery / "request.toml"

    @property
    def out(self) -> Path:
        return self.folder / "export"

    @property
    def report(self) -> Path:
        return self.out / "validation" / "report.html"


def build_demo(folder: Path, step: Steps = lambda _: nullcontext(no_progress)) -> Demo:
    """Builds a demo, or finishes one that was interrupted. It deletes nothing."""
    demo = Demo(folder)
    with _open_or_create(demo) as corpus:
        if not demo.out.exists():
            _fill_corpus(corpus, demo, step)
            with step("Exporting") as progress:
                export(corpus, demo.request, demo.out, audio=True, progress=progress)
    if not demo.report.exists():
        with step("Validating the baseline recogniser") as progress:
            validate(demo.out, progress)
    return demo


def _open_or_create(demo: Demo) -> Corpus:
    if demo.notice.is_file():
        return Corpus.open(demo.folder)
    if demo.folder.exists() and (not demo.folder.is_dir() or is_in_use(demo.folder)):
        raise BadInput(f"{demo.folder} is in use, and is not a demo. Name another folder: corpus demo DIR.")
    corpus = create_corpus(demo.folder, region=REGION, timezone=ZONE, solo=True)
    create_file(demo.notice).write_text(_NOTICE, encoding="utf-8")
    return corpus


def _fill_corpus(corpus: Corpus, demo: Demo, step: Steps) -> None:
    with step("Synthesising calls") as progress:
        write_delivery(demo.delivery, progress)
    with step("Ingesting") as progress:
        result = ingest(corpus, [demo.delivery / "calls"], demo.delivery / "calls.csv", progress=progress)
    if result.problems:
        raise Problems(f"{demo.delivery} holds files that are not the demo's:", result.problems)
    with step("Importing labels and spans"):
        import_labels(corpus, demo.delivery / "labels.csv")
        import_spans(corpus, [demo.delivery / "spans.csv"])
    with step("Anonymising") as progress:
        checked = plan_approval(corpus, [parse_condition(f"start<{CHECKED_BEFORE}", corpus.fields)])
        approve(corpus, checked, "synthetic voices with generated labels", progress)
