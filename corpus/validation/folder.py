"""Writes and reads a validation's folder: its figures, tables and reports."""

import hashlib
import io
import json
from dataclasses import asdict, fields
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
from corpus.validation.report.page import render_report
from corpus.validation.results import Figures, Results
from corpus.validation.scores import score, write_scores

VALIDATION = "validation"
LLRS = "llrs.parquet"
SPEAKERS = "speakers.parquet"
METRICS = "metrics.json"
REPORT = "report.html"

_FIGURES = [field.name for field in fields(Figures) if field.name != "intervals"]


def write_validation(export: Export, evaluation: Evaluation, folder: Path | None = None) -> Path:
    """Replaces an earlier validation's four files, and no others. Returns the report's path."""
    usual_folder = export.folder / VALIDATION
    folder = folder or usual_folder
    if folder != usual_folder and _holds_other_files(folder):
        raise BadInput(f"{folder} holds other files. Name a new folder, or that of an earlier validation.")
    results = evaluation.results
    llrs = _encode_parquet(evaluation.table)
    summary = {
        **_list_figures(results.headline),
        "calibration_log_base": "e",
        "llrs_sha256": hashlib.sha256(llrs).hexdigest(),
        **asdict(results),
    }
    speakers = pa.Table.from_pylist(
        [asdict(speaker) | _list_figures(speaker.figures) for speaker in results.speakers]
    )
    contents = {
        METRICS: (json.dumps(summary, indent=1) + "\n").encode(),
        LLRS: llrs,
        SPEAKERS: _encode_parquet(speakers.drop_columns("figures")),
        REPORT: render_report(export, evaluation),
    }
    (folder / REPORT).unlink(missing_ok=True)  # an interruption must not leave the old one beside new figures
    for name, content in contents.items():
        with whole_file(folder / name) as partial:
            partial.write_bytes(content)
    return folder / REPORT


def read_validation(export: Export, folder: Path | None = None) -> Evaluation:
    """Reads what `write_validation` wrote, and checks that it belongs together and to this export."""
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
    """Writes a case's report under a name made from its content, so that it never replaces another's."""
    folder = folder or export.folder / VALIDATION
    content = render_report(export, evaluation, comparison)
    path = folder / f"comparison-{hashlib.sha256(content).hexdigest()[:10]}.html"
    with whole_file(path) as partial:
        partial.write_bytes(content)
    return path


def validate(out: Path, progress: Progress = no_progress) -> Path:
    """Does what `corpus embed`, `score` and `evaluate` do in turn, with the baseline. Returns the report's path."""
    export = Export(out)
    embeddings = embed(export, progress=progress)
    write_embeddings(export, embeddings)
    scores = score(export, embeddings)
    write_scores(export, scores)
    return write_validation(export, evaluate(export, [scores]))


def _holds_other_files(folder: Path) -> bool:
    if (folder / METRICS).is_file() and b'"llrs_sha256"' in (folder / METRICS).read_bytes():
        return False
    return folder.exists() and any(folder.iterdir())


def _list_figures(figures: Figures | None) -> dict[str, float | None]:
    return {name: getattr(figures, name, None) for name in _FIGURES}


def _encode_parquet(table: pa.Table) -> bytes:
    buffer = io.BytesIO()
    repeating = [name for name in table.column_names if not name.startswith("score") and "_lr" not in name]
    # Without the stored schema, dictionary columns read back as the plain text that they are.
    pq.write_table(table, buffer, store_schema=False, use_dictionary=repeating, write_statistics=False)
    return buffer.getvalue()
