"""A case's likelihood ratio, by the calibration and within the bounds that a validation established."""

import math
import string
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from corpus.dataset.clips import ClipAudio, agree
from corpus.dataset.reader import Export, Role
from corpus.disk import file_sha256
from corpus.errors import BadInput, count
from corpus.models.speaker import BASELINE, Model
from corpus.validation.bounds import Bounds
from corpus.validation.case import CaseFile, edited, read_case
from corpus.validation.embeddings import embed_sounds, read_embeddings
from corpus.validation.metrics import LN10
from corpus.validation.report.wording import seconds, verbal
from corpus.validation.results import Results
from corpus.validation.scores import cohort, cosines


@dataclass(frozen=True)
class Recording:
    """A case's file goes by its hash, since its name may identify."""

    role: Role
    sha256: str
    channel: str
    spans: int
    rate: int
    net_seconds: float


@dataclass(frozen=True)
class Comparison:
    """`log10_lr` is within the bounds. `outside` says how the case differs from what was validated."""

    scores: tuple[float, ...]
    log10_lr: float
    unbounded_log10_lr: float
    outside: tuple[str, ...]
    recordings: tuple[Recording, ...] = ()

    @property
    def bounded(self) -> bool:
        return self.log10_lr != self.unbounded_log10_lr

    @property
    def verbal(self) -> str:
        return verbal(self.log10_lr)


def compare_scores(
    results: Results, scores: Sequence[float], recordings: Sequence[Recording] = ()
) -> Comparison:
    """One score for each system that was validated, in the same order."""
    if len(scores) != len(results.systems):
        names = ", ".join(system.name for system in results.systems)
        raise BadInput(f"The validation takes {count(len(results.systems), 'score')}, from: {names}.")
    with np.errstate(over="ignore", invalid="ignore"):
        unbounded = float(results.calibration([scores])[0]) / LN10
    if not math.isfinite(unbounded):
        raise BadInput("A score must be a finite number.")
    bounded = float(Bounds(*results.bounds_log10)(unbounded))
    outside = tuple(_outside(results, scores, recordings))
    return Comparison(tuple(scores), bounded, unbounded, outside, tuple(recordings))


def compare_files(
    export: Export, results: Results, known: CaseFile, questioned: CaseFile, model: Model = BASELINE
) -> Comparison:
    """Both recordings go through the edit, the model and the scoring that the export's sides went through."""
    system, *fused = results.systems
    if fused or system.kind in ("scores", "embeddings"):
        names = " and ".join(system.name for system in results.systems)
        raise BadInput(f"The validation is of {names}. Score the case the same way, and pass --score.")
    embeddings = read_embeddings(export)
    if embeddings.system != replace(system, snorm=False):
        raise BadInput(
            f"The export was embedded again, with {embeddings.system.name}, after {system.name} was scored. "
            "Run `corpus score` and `corpus evaluate` again, or pass --score."
        )
    files: dict[Role, CaseFile] = {"known": known, "questioned": questioned}
    sides = {role: read_case(file) for role, file in files.items()}
    one, other = sides.values()
    if one.spans == other.spans and np.array_equal(one.samples, other.samples):
        raise BadInput("The known and the questioned recording are the same audio.")
    sounds = [edited(export, side, role, files[role].path.name) for role, side in sides.items()]
    others = cohort(export, embeddings) if system.snorm else None
    # One of the export's own sides goes along, to prove that the model still is what was validated.
    samples, rate = export.samples(control := embeddings.clips[0])
    vectors = embed_sounds(
        embeddings, model, [*sounds, ClipAudio(control, samples, rate, export.speech(control, rate))]
    )
    if not agree(vectors[2], embeddings.vectors[0]):
        raise BadInput(f"{model.name} no longer gives the embeddings that were validated. Validate it again.")
    score = cosines(vectors, np.array([0]), np.array([1]), others)
    recordings = [
        Recording(
            role,
            file_sha256(files[role].path),
            string.ascii_lowercase[side.channel],
            len(side.spans),
            side.frames.rate,
            len(sound.spoken) / sound.rate,
        )
        for (role, side), sound in zip(sides.items(), sounds, strict=True)
    ]
    found = compare_scores(results, score.tolist(), recordings)
    narrow = [
        f"The {recording.role} recording has {recording.rate:,} samples a second, outside what was validated: "
        f"{recording.role} sides have at least {least:,}."
        for recording in recordings
        if recording.rate < (least := min(export.true_rates(recording.role)))
    ]
    return replace(found, outside=(*found.outside, *narrow))


def _outside(results: Results, scores: Sequence[float], recordings: Sequence[Recording]) -> Iterator[str]:
    for system, score, (low, high) in zip(results.systems, scores, results.score_ranges, strict=True):
        if not low <= score <= high:
            yield (
                f"The score of {score:g} lies outside what was validated: the test scores of {system.name} "
                f"run from {low:.4g} to {high:.4g}."
            )
    if recordings and len({recording.sha256 for recording in recordings}) == 1:
        yield "Both voices are from one file, outside what was validated: no trial lies within one recording."
    for recording in recordings:
        low, high = results.speech_ranges[recording.role]
        if not low - 0.05 <= recording.net_seconds <= high + 0.05:
            yield (
                f"The {recording.role} recording has {recording.net_seconds:.1f} s of speech, outside what "
                f"was validated: {recording.role} test sides have {seconds(low, high)}."
            )
