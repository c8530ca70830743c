"""Gives a case's likelihood ratio, by the calibration and within the bounds that a validation established."""

import math
import string
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from corpus.dataset.clips import ClipAudio, is_nearly_equal
from corpus.dataset.reader import Export, Role
from corpus.disk import file_sha256
from corpus.errors import BadInput, count
from corpus.models.speaker import BASELINE, Model
from corpus.validation.bounds import Bounds
from corpus.validation.case import CaseFile, edit_as_exported, read_case
from corpus.validation.embeddings import Embeddings, embed_sounds, read_embeddings
from corpus.validation.metrics import LN10
from corpus.validation.report.wording import format_seconds, verbal
from corpus.validation.results import Results
from corpus.validation.scores import score_pairs, select_cohort

_SPEECH_TOLERANCE = 0.05
"""Seconds: half of the last digit that is shown."""


@dataclass(frozen=True)
class Recording:
    """What the report says of a case's file. It goes by its hash, since its name may identify."""

    role: Role
    sha256: str
    channel: str
    spans: int
    rate: int
    net_seconds: float


@dataclass(frozen=True)
class Comparison:
    """A case's result. `log10_lr` is within the bounds, and `outside` says how the case differs from the validation."""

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
    """Calibrates and bounds a case's scores: one for each system that was validated, in the same order."""
    if len(scores) != len(results.systems):
        names = ", ".join(system.name for system in results.systems)
        raise BadInput(f"The validation takes {count(len(results.systems), 'score')}, from: {names}.")
    with np.errstate(over="ignore", invalid="ignore"):
        unbounded = float(results.calibration([scores])[0]) / LN10
    if not math.isfinite(unbounded):
        raise BadInput("A score must be a finite number.")
    bounded = float(Bounds(*results.bounds_log10)(unbounded))
    outside = (*_check_scores(results, scores), *_check_recordings(results, recordings))
    return Comparison(tuple(scores), bounded, unbounded, outside, tuple(recordings))


def compare_files(
    export: Export, results: Results, known: CaseFile, questioned: CaseFile, model: Model = BASELINE
) -> Comparison:
    """Puts two recordings through the edit, the model and the scoring that the export's sides went through."""
    embeddings = _read_validated_embeddings(export, results)
    files: dict[Role, CaseFile] = {"known": known, "questioned": questioned}
    sides = {role: read_case(file) for role, file in files.items()}
    one, other = sides.values()
    if one.spans == other.spans and np.array_equal(one.samples, other.samples):
        raise BadInput("The known and the questioned recording are the same audio.")
    sounds = []
    recordings = []
    for role, side in sides.items():
        path = files[role].path
        sound = edit_as_exported(export, side, role, path.name)
        channel = string.ascii_lowercase[side.channel]
        sounds.append(sound)
        recordings.append(
            Recording(role, file_sha256(path), channel, len(side.spans), side.frames.rate, sound.net_seconds)
        )
    score = _score_sounds(export, embeddings, model, sounds, results.systems[0].snorm)
    comparison = compare_scores(results, [score], recordings)
    return replace(comparison, outside=(*comparison.outside, *_check_rates(export, recordings)))


def _read_validated_embeddings(export: Export, results: Results) -> Embeddings:
    system = results.systems[0]
    if len(results.systems) > 1 or system.kind in ("scores", "embeddings"):
        names = " and ".join(system.name for system in results.systems)
        raise BadInput(f"The validation is of {names}.", "Score the case the same way, and pass --score.")
    embeddings = read_embeddings(export)
    if embeddings.system != replace(system, snorm=False):
        raise BadInput(
            f"The export was embedded again, with {embeddings.system.name}, after {system.name} was scored.",
            "Run `corpus score` and `corpus evaluate` again, or pass --score.",
        )
    return embeddings


def _score_sounds(
    export: Export, embeddings: Embeddings, model: Model, sounds: list[ClipAudio], snorm: bool
) -> float:
    """Embeds one of the export's own clips along with the case's two, to prove that the model has not changed."""
    cohort = select_cohort(export, embeddings) if snorm else None
    control = embeddings.clips[0]
    samples, rate = export.samples(control)
    control_sound = ClipAudio(control, samples, rate, export.speech(control, rate))
    vectors = embed_sounds(embeddings, model, [*sounds, control_sound])
    if not is_nearly_equal(vectors[-1], embeddings.vectors[0]):
        raise BadInput(f"{model.name} no longer gives the embeddings that were validated. Validate it again.")
    return float(score_pairs(vectors, np.array([0]), np.array([1]), cohort)[0])


# Each of these checks says how a case lies outside what was validated.


def _check_scores(results: Results, scores: Sequence[float]) -> Iterator[str]:
    for system, score, (low, high) in zip(results.systems, scores, results.score_ranges, strict=True):
        if not low <= score <= high:
            yield (
                f"The score of {score:g} lies outside what was validated: the test scores of {system.name} "
                f"run from {low:.4g} to {high:.4g}."
            )


def _check_recordings(results: Results, recordings: Sequence[Recording]) -> Iterator[str]:
    if len({recording.sha256 for recording in recordings}) == 1:
        yield "Both voices are from one file, outside what was validated: no trial lies within one recording."
    for recording in recordings:
        low, high = results.speech_ranges[recording.role]
        if not low - _SPEECH_TOLERANCE <= recording.net_seconds <= high + _SPEECH_TOLERANCE:
            yield (
                f"The {recording.role} recording has {recording.net_seconds:.1f} s of speech, outside what "
                f"was validated: {recording.role} test sides have {format_seconds(low, high)}."
            )


def _check_rates(export: Export, recordings: Sequence[Recording]) -> Iterator[str]:
    for recording in recordings:
        lowest = min(export.true_rates(recording.role))
        if recording.rate < lowest:
            yield (
                f"The {recording.role} recording has {recording.rate:,} samples a second, outside what was "
                f"validated: {recording.role} sides have at least {lowest:,}."
            )
