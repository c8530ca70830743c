"""Gathers validation's public functions. A log likelihood ratio (LLR) is a natural logarithm.

On an export, in the order of use: `embed` its audio, `score` its trials, `evaluate` the scores, and `write_validation`.
Then `compare_scores` gives a case's likelihood ratio from its score, and `compare_files` from its two recordings.

On arrays of scores: `calibrate` and `cross_validate` give LLRs. `metrics` gives their cost (`cllr`), the least that
calibration could reach (`cllr_min`) and the equal error rate (`eer`), and `bootstrap` gives intervals for those. `elub`
gives the empirical lower and upper bound on the ratios that the trials support, and `verbal` the words for a ratio.
"""

from corpus.models.speaker import load_model
from corpus.validation.bootstrap import bootstrap
from corpus.validation.bounds import elub
from corpus.validation.calibration import calibrate
from corpus.validation.case import CaseFile
from corpus.validation.compare import compare_files, compare_scores
from corpus.validation.embeddings import embed, read_embeddings, write_embeddings
from corpus.validation.evaluate import Settings, evaluate
from corpus.validation.folder import read_validation, write_validation
from corpus.validation.folds import cross_validate
from corpus.validation.metrics import cllr, cllr_min, eer, metrics
from corpus.validation.pairs import pair_weights
from corpus.validation.report.wording import verbal
from corpus.validation.scores import read_scores, score, write_scores

__all__ = [
    "CaseFile",
    "Settings",
    "bootstrap",
    "calibrate",
    "cllr",
    "cllr_min",
    "compare_files",
    "compare_scores",
    "cross_validate",
    "eer",
    "elub",
    "embed",
    "evaluate",
    "load_model",
    "metrics",
    "pair_weights",
    "read_embeddings",
    "read_scores",
    "read_validation",
    "score",
    "verbal",
    "write_embeddings",
    "write_scores",
    "write_validation",
]
