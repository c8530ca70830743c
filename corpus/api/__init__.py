"""The Python API, for notebooks. `corpus.api.validation` has scoring, calibration and metrics."""

from corpus.api.dataset import ExportFolder, read_export
from corpus.api.lab import Lab, PlanTables, open_corpus
from corpus.errors import BadInput, CorpusError, Damaged, NotAllowed
from corpus.export.reproduce import Reproduction
from corpus.subsets.selection import Unmet

__all__ = [
    "BadInput",
    "CorpusError",
    "Damaged",
    "ExportFolder",
    "Lab",
    "NotAllowed",
    "PlanTables",
    "Reproduction",
    "Unmet",
    "open_corpus",
    "read_export",
]
