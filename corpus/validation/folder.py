"""The whole way from an export with audio to its report, in one call."""

import hashlib
import io
import json
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import TypeAdapter

from corpus.dataset.reader import Export
from corpus.disk import file_sha256, whole_file
from corpus.errors import BadInput, Damaged
from corpus.parallel import Progress, no_progress
from corpus.validation.compare import Comparison
from corpus.validation.embeddings import embed, write_embeddings
from corpus.validation.evaluate import Evaluation, evaluate
from corpus.validation.report.page import report
from corpus.validation.results import Figures, Results
from corpus.validation.scores import score, write_scores

VALIDATION = "validation"
LLRS, SPEAKERS, METRICS, REPORT = "llrs.parquet", "speakers.parquet", "metrics.json", "report.html"

_FIGURES = [field.name for field in fields(Figures) if field.name != "intervals"]


def write_validation(export: Export, evaluation: Evaluation, folder: Path | None = None) -> Path:
    """Replaces an earlier validation's four files, and no others. Returns the report's path."""
    folder = folder or export.folder / VALIDATION
    earlier = (folder / METRICS).is_file() and b'"llrs_sha256"' in (folder / METRICS).read_bytes()
    if folder != export.folder / VALIDATION and folder.exists() and any(folder.iterdir()) and not earlier:
        raise BadInput(f"{folder} holds other files. Name a new folder, or that of an earlier validation.")
    results, llrs = evaluation.results, _parquet(evaluation.table)
    summary = {
        **{name: getattr(results.headline, name) for name in _FIGURES},
        "calibration_log_base": "e",
        "llrs_sha256": hashlib.sha256(llrs).hexdigest(),
        **asdict(results),
    }
    speakers = [
        {
            **{name: value for name, value in asdict(speaker).items() if name != "figures"},
            **{name: getattr(speaker.figures, name, None) for name in _FIGURES},
        }
        for speaker in results.speakers
    ]
    contents = {
        METRICS: (json.dumps(summary, indent=1) + "\n").encode(),
        LLRS: llrs,
        SPEAKERS: _parquet(pa.Table.from_pylist(speakers)),
        REPORT: report(export, evaluation).encode(errors="replace"),
    }
    (folder / REPORT).unlink(missing_ok=True)  # an interruption must not leave the old one beside new figures
    for name, content in contents.items():
        with whole_file(folder / name) as partial:
            partial.write_bytes(content)
    return folder / REPORT


def read_validation(export: Export, folder: Path | None = None) -> Evaluation:
    folder = folder or export.folder / VALIDATION
    if not (folder / METRICS).is_file():
        raise BadInput(f"There is no validation in {folder}. Run `corpus evaluate` first.")
    try:
        summary = json.loads((folder / METRICS).read_bytes())
        results = TypeAdapter(Results).validate_python(summary)
    except ValueError:
        raise Damaged(f"{folder / METRICS} is not as `corpus evaluate` wrote it. Run that again.") from None
    if file_sha256(folder / LLRS) != summary.get("llrs_sha256"):
        raise Damaged(f"{folder / LLRS} does not belong to {METRICS}. Run `corpus evaluate` again.")
    results.systems[0].require_from(export, folder, "evaluate")
    return Evaluation(results, pq.read_table(folder / LLRS))


def write_comparison(
    export: Export, evaluation: Evaluation, comparison: Comparison, folder: Path | None = None
) -> Path:
    """Named by its content, so that one case's report never replaces another's."""
    content = report(export, evaluation, comparison).encode(errors="replace")
    path = (
        folder or export.folder / VALIDATION
    ) / f"comparison-{hashlib.sha256(content).hexdigest()[:10]}.html"
    with whole_file(path) as partial:
        partial.write_bytes(content)
    return path


def _parquet(table: pa.Table) -> bytes:
    buffer = io.BytesIO()
    repeating = [name for name in table.column_names if not name.startswith("score") and "_lr" not in name]
    # Without the stored schema, dictionary columns read back as the plain text that they are.
    pq.write_table(table, buffer, store_schema=False, use_dictionary=repeating, write_statistics=False)
    return buffer.getvalue()


@dataclass(frozen=True)
class Validated:
    report: Path
    cllr: float
    eer: float


def validate(out: Path, progress: Progress = no_progress) -> Validated:
    """What `corpus embed`, `corpus score` and `corpus evaluate` do in turn, with the baseline."""
    export = Export(out)
    embeddings = embed(export, progress=progress)
    write_embeddings(export, embeddings)
    scores = score(export, embeddings)
    write_scores(export, scores)
    evaluation = evaluate(export, [scores])
    figures = evaluation.results.headline
    return Validated(write_validation(export, evaluation), figures.cllr, figures.eer)
