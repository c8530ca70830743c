"""Runs a speaker model on an export's clips or a case's recordings, and reads and writes the embeddings."""

import base64
import zipfile
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import ArrayLike, NDArray

from corpus.arrays import Floats
from corpus.dataset.clips import ClipAudio, ClipIndex, map_clips
from corpus.dataset.reader import Export, hash_manifest
from corpus.disk import file_sha256
from corpus.errors import BadInput, Problems, abridge, count
from corpus.models.baseline import Projection
from corpus.models.speaker import BASELINE, Model
from corpus.parallel import Progress, bounded_map, no_progress, start_processes
from corpus.validation.provenance import System, read_system, write_with_system

EMBEDDINGS = "embeddings.parquet"
MIN_SPEECH = 2.0
"""Seconds. Below it a side gets no embedding: silence embeds alike, and would pass for one speaker."""
_LEAST_MIN_SPEECH = 0.5
_ENOUGH_SIDES_TO_FIT = 20
_FEWEST_SIDES_TO_FIT = 3
_PROJECTION_KEY = b"baseline"
_NAME_HEADERS = ("clip", "audio", "file", "side", "id", "name")


@dataclass(frozen=True)
class Embeddings:
    """A vector of length 1 for each of `clips`. Only the baseline has a `projection`."""

    system: System
    clips: tuple[str, ...]
    vectors: Floats
    projection: Projection | None = None

    @property
    def skipped(self) -> tuple[str, ...]:
        return self.system.skipped

    def of(self, clips: Iterable[str]) -> Floats:
        """Gives a row for each clip, which is NaN where the clip has no embedding."""
        row_of_clip = {clip: row for row, clip in enumerate(self.clips)}
        rows = np.array([row_of_clip.get(clip, -1) for clip in clips], np.intp)
        return np.where(rows[:, None] < 0, np.nan, self.vectors[rows])


def embed(
    export: Export,
    model: Model = BASELINE,
    *,
    min_speech: float = MIN_SPEECH,
    scheduler: str | None = None,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> Embeddings:
    """Embeds every clip. The model hears only a party's own speech: no pause, no echo, and nothing of a span."""
    if not _LEAST_MIN_SPEECH <= min_speech < np.inf:
        raise BadInput(f"The least speech for an embedding must be {_LEAST_MIN_SPEECH} s or more.")
    results = map_clips(
        export,
        partial(_run_model, model, min_speech),
        f"embedding {model.name} {model.fingerprint} {min_speech:g}",
        recheck=model.kind == "python",  # its weights can change while its module does not
        scheduler=scheduler,
        jobs=jobs,
        progress=progress,
    )
    outputs = {clip: output for clip, output in results.items() if output.size}
    if not outputs:
        raise BadInput(f"No side of {export.folder} has {min_speech:g} s of speech.")
    lengths = {len(output) for output in outputs.values()}
    if len(lengths) > 1:
        raise BadInput(f"The model {model.name} gave vectors of {min(lengths)} to {max(lengths)} numbers.")
    fitted_on, projection = _fit_baseline(export, outputs) if model.kind == "baseline" else ((), None)
    skipped = tuple(clip for clip in results if clip not in outputs)
    system = System(
        model.kind, model.name, model.fingerprint, hash_manifest(export), min_speech, skipped, fitted_on
    )
    return Embeddings(system, tuple(outputs), _finish_vectors(outputs.values(), projection), projection)


def embed_sounds(embeddings: Embeddings, model: Model, sounds: Sequence[ClipAudio]) -> Floats:
    """Embeds more recordings as `embeddings` were made, and refuses any other model."""
    system = embeddings.system
    if system.kind == "embeddings":
        raise BadInput(f"The embeddings came from {system.name}, so there is no model to run on a recording.")
    same_function = model.name.partition(":")[2] == system.name.partition(":")[2]  # a file may be renamed
    if model.kind != system.kind or not same_function:
        raise BadInput(f"The export was embedded with {system.name}.", "Name that model with --model.")
    if model.fingerprint != system.fingerprint:
        raise BadInput(f"{model.name} is not the {system.name} that embedded the export: its file differs.")
    for sound in sounds:
        if sound.net_seconds < system.min_speech:
            raise BadInput(
                f"{sound.clip} has {sound.net_seconds:.1f} s of speech, "
                f"and an embedding needs {system.min_speech:g} s."
            )
    with start_processes(1) as executor:  # as in `embed`, the model is never loaded in this process
        outputs = list(bounded_map(partial(_run_model, model, system.min_speech), sounds, executor))
    return _finish_vectors(outputs, embeddings.projection)


def write_embeddings(export: Export, embeddings: Embeddings) -> Path:
    """Writes the embeddings into the export's folder, in place of earlier ones."""
    vectors = pa.FixedSizeListArray.from_arrays(embeddings.vectors.ravel(), embeddings.vectors.shape[1])
    table = pa.table({"clip": embeddings.clips, "embedding": vectors})
    if embeddings.projection:
        rows = np.vstack([embeddings.projection.centre, embeddings.projection.matrix]).astype("<f8")
        table = table.replace_schema_metadata({_PROJECTION_KEY: base64.b64encode(rows.tobytes())})
    path = export.folder / EMBEDDINGS
    write_with_system(table, embeddings.system, path)
    return path


def read_embeddings(export: Export, path: Path | None = None) -> Embeddings:
    """Reads what `corpus embed` wrote, or a file from elsewhere, which must cover every side with speech."""
    if path is None and not (export.folder / EMBEDDINGS).exists():
        raise BadInput(f"{export.folder} has no embeddings yet. Run `corpus embed` on it.")
    path = path or export.folder / EMBEDDINGS
    system = read_system(path)
    try:
        names, vectors = _read_npz(path) if not system and zipfile.is_zipfile(path) else _read_parquet(path)
        vectors = vectors.astype(np.float64)
    except (ValueError, TypeError, zipfile.BadZipFile, pa.ArrowException) as error:
        raise BadInput(
            f"{path} is not a Parquet or .npz file of embeddings of one length ({error})."
        ) from None
    if not system:
        return _match_to_clips(export, path, names, vectors)
    system.require_from(export, path, "embed")
    projection = None
    packed = pq.read_schema(path).metadata.get(_PROJECTION_KEY)
    if packed:
        rows = np.frombuffer(base64.b64decode(packed), "<f8").reshape(-1, vectors.shape[1])
        projection = Projection(rows[0], rows[1:])
    return Embeddings(system, tuple(names), vectors, projection)


def normalise_rows(vectors: ArrayLike) -> Floats:
    """Scales each row to length 1."""
    rows = np.asarray(vectors, np.float64)
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))


def _run_model(model: Model, min_speech: float, sound: ClipAudio) -> NDArray[np.float32]:
    """Gives the model's output, or an empty array where there is too little speech."""
    if sound.net_seconds < min_speech:
        return np.zeros(0, np.float32)
    try:
        return model(sound.spoken, sound.rate)
    except BadInput as error:
        raise error.locate(f"While embedding {sound.clip}") from None


def _finish_vectors(outputs: Iterable[NDArray[Any]], projection: Projection | None) -> Floats:
    return normalise_rows(projection(outputs) if projection else list(outputs))


def _fit_baseline(export: Export, statistics: dict[str, NDArray[Any]]) -> tuple[tuple[str, ...], Projection]:
    """Fits on as few subsets as will do, and names them. The test subset comes last, to be as new as a case.

    Labels are used in the reference subset alone. Learned from the calibration speakers, they would make
    those trials look easy, and the calibration far too sure of itself.
    """
    fitted_on: list[str] = []
    speaker_of_clip: dict[str, str] = {}
    for subset in ("reference", "calibration", "test"):
        if subset in export.subsets and len(speaker_of_clip) < _ENOUGH_SIDES_TO_FIT:
            rows = zip(export.clips(subset), export.sides(subset)["speaker"].to_pylist(), strict=True)
            with_speech = {clip: speaker for clip, speaker in rows if clip in statistics}
            if with_speech:
                fitted_on.append(subset)
                speaker_of_clip |= with_speech
    if len(speaker_of_clip) < _FEWEST_SIDES_TO_FIT:
        raise BadInput(f"The baseline cannot learn from {count(len(speaker_of_clip), 'side')} with speech.")
    labels = None
    if fitted_on == ["reference"]:
        _, labels = np.unique(list(speaker_of_clip.values()), return_inverse=True)
    return tuple(fitted_on), Projection.fit(np.array([statistics[clip] for clip in speaker_of_clip]), labels)


def _read_npz(path: Path) -> tuple[list[str], NDArray[Any]]:
    """Reads one array of names and one of vectors, or else a vector under each name."""
    with np.load(path, allow_pickle=False) as file:
        arrays = dict(file)
    texts = [array for array in arrays.values() if array.dtype.kind in "US"]
    numbers = [array for array in arrays.values() if array.dtype.kind not in "US"]
    if len(texts) == len(numbers) == 1:
        return texts[0].astype(str).tolist(), numbers[0]
    return list(arrays), np.array([array.squeeze() for array in arrays.values()])


def _read_parquet(path: Path) -> tuple[list[str], NDArray[Any]]:
    """Reads a column of names, and one column of lists or a column a dimension."""
    table = pq.read_table(path)
    headers = {header.casefold(): header for header in table.column_names}
    of_names = [headers[header] for header in _NAME_HEADERS if header in headers]
    of_lists = [field.name for field in table.schema if hasattr(field.type, "value_field")]
    of_numbers = [field.name for field in table.schema if pa.types.is_floating(field.type)]
    if not of_names or len(of_lists) > 1 or not (of_lists or of_numbers):
        raise BadInput(f'{path} needs a column "side", and one column of lists or a column a dimension.')
    names = [str(name) for name in table[of_names[0]].to_pylist()]
    if of_lists:
        return names, np.stack(table[of_lists[0]].to_numpy())
    return names, np.column_stack(table.select(of_numbers).columns)


def _match_to_clips(export: Export, path: Path, names: list[str], vectors: Floats) -> Embeddings:
    """Finds the one usable vector of each clip that has enough speech."""
    if vectors.ndim != 2 or len(vectors) != len(names):
        raise BadInput(f"{path} must hold one vector for each name.")
    net_seconds: dict[str, float] = {}
    for subset in export.subsets:
        seconds_of_row = export.sides(subset)["net_seconds"].to_numpy()
        net_seconds.update(zip(export.clips(subset), seconds_of_row, strict=True))
    clips = tuple(clip for clip, seconds in net_seconds.items() if seconds >= MIN_SPEECH)
    skipped = tuple(clip for clip, seconds in net_seconds.items() if seconds < MIN_SPEECH)

    index = ClipIndex(export)
    clip_of_row = {row: index.clips[place] for row, place in enumerate(index.find(names)) if place >= 0}
    vector_of_clip = {clip: vectors[row] for row, clip in clip_of_row.items()}
    times = Counter(clip_of_row.values())
    faults = []
    for clip in clips:
        if times[clip] != 1:
            faults.append(f"{clip} has {times[clip] or 'no'} embeddings.")
        elif not (np.isfinite(vector_of_clip[clip]).all() and vector_of_clip[clip].any()):
            faults.append(f"{clip} has an embedding that is all 0, or not finite.")
    if faults:
        raise Problems(f"{path} does not fit {export.folder}:", abridge(faults, len(faults)))
    system = System("embeddings", path.name, file_sha256(path), hash_manifest(export), MIN_SPEECH, skipped)
    chosen = np.reshape([vector_of_clip[clip] for clip in clips], (-1, vectors.shape[1]))
    return Embeddings(system, clips, normalise_rows(chosen))
