"""Runs a speaker model on an export's clips, and on a case's recordings in the same way."""

import base64
import zipfile
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import ArrayLike, NDArray

from corpus.arrays import Floats
from corpus.dataset.clips import ClipAudio, ClipIndex, listed, map_clips
from corpus.dataset.reader import Export
from corpus.disk import file_sha256
from corpus.errors import BadInput, Problems, count
from corpus.models.baseline import Projection
from corpus.models.speaker import BASELINE, Model
from corpus.parallel import Progress, bounded_map, no_progress, processes
from corpus.validation.provenance import MIN_SPEECH, System, export_digest, system_of, write_table

EMBEDDINGS = "embeddings.parquet"
_PROJECTION = b"baseline"


@dataclass(frozen=True)
class Embeddings:
    """`vectors` has a row of length 1 for each of `clips`."""

    system: System
    clips: tuple[str, ...]
    vectors: Floats
    projection: Projection | None = None

    @property
    def skipped(self) -> tuple[str, ...]:
        return self.system.skipped

    def of(self, clips: Iterable[str]) -> Floats:
        """A row for each, which is NaN where the clip has no embedding."""
        places = {clip: place for place, clip in enumerate(self.clips)}
        rows = np.array([places.get(clip, -1) for clip in clips], np.intp)
        return np.where(rows[:, None] < 0, np.nan, self.vectors[rows])


def unit(vectors: ArrayLike) -> Floats:
    rows = np.asarray(vectors, np.float64)
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))


def write_embeddings(export: Export, embeddings: Embeddings) -> Path:
    vectors = pa.FixedSizeListArray.from_arrays(embeddings.vectors.ravel(), embeddings.vectors.shape[1])
    table = pa.table({"clip": embeddings.clips, "embedding": vectors})
    if projection := embeddings.projection:
        rows = np.vstack([projection.centre, projection.matrix]).astype("<f8")
        table = table.replace_schema_metadata({_PROJECTION: base64.b64encode(rows.tobytes())})
    write_table(table, embeddings.system, path := export.folder / EMBEDDINGS)
    return path


def read_embeddings(export: Export, path: Path | None = None) -> Embeddings:
    """What `corpus embed` wrote, or a file from elsewhere, which must cover every side with speech."""
    if path is None and not (export.folder / EMBEDDINGS).exists():
        raise BadInput(f"{export.folder} has no embeddings yet. Run `corpus embed` on it.")
    path = path or export.folder / EMBEDDINGS
    try:
        if not (system := system_of(path)):
            return _matched(
                export, path, *(_from_npz(path) if zipfile.is_zipfile(path) else _from_parquet(path))
            )
        system.require_from(export, path, "embed")
        clips, vectors = _from_parquet(path)
    except (ValueError, TypeError, zipfile.BadZipFile, pa.ArrowException) as error:
        raise BadInput(
            f"{path} is not a Parquet or .npz file of embeddings of one length ({error})."
        ) from None
    projection = None
    if packed := pq.read_schema(path).metadata.get(_PROJECTION):
        rows = np.frombuffer(base64.b64decode(packed), "<f8").reshape(-1, vectors.shape[1])
        projection = Projection(rows[0], rows[1:])
    return Embeddings(system, tuple(clips), vectors, projection)


def _from_npz(path: Path) -> tuple[list[str], NDArray[Any]]:
    with np.load(path, allow_pickle=False) as file:
        arrays = dict(file)
    texts = [array for array in arrays.values() if array.dtype.kind in "US"]
    if len(arrays) == 2 and len(texts) == 1:
        return texts[0].astype(str).tolist(), next(
            array for array in arrays.values() if array is not texts[0]
        )
    return list(arrays), np.array([array.squeeze() for array in arrays.values()])


def _from_parquet(path: Path) -> tuple[list[str], NDArray[Any]]:
    table = pq.read_table(path)
    headers = {name.casefold(): name for name in table.column_names}
    named = [headers[name] for name in ("clip", "audio", "file", "side", "id", "name") if name in headers]
    lists = [field.name for field in table.schema if hasattr(field.type, "value_field")]
    numbers = [field.name for field in table.schema if pa.types.is_floating(field.type)]
    if not named or len(lists) > 1 or not (lists or numbers):
        raise BadInput(f'{path} needs a column "side", and one column of lists or a column a dimension.')
    vectors = (
        np.stack(table[lists[0]].to_numpy()) if lists else np.column_stack(table.select(numbers).columns)
    )
    return list(map(str, table[named[0]].to_pylist())), vectors


def _matched(export: Export, path: Path, texts: list[str], given: NDArray[Any]) -> Embeddings:
    vectors = given.astype(np.float64)
    if vectors.ndim != 2 or len(vectors) != len(texts):
        raise BadInput(f"{path} must hold one vector for each name.")
    names = ClipIndex(export)
    speech = np.zeros(len(names.clips))
    for subset, places in names.of_rows.items():
        speech[places] = export.sides(subset)["net_seconds"].to_numpy()
    found = names.find(texts).tolist()
    rows, times = {place: row for row, place in enumerate(found)}, Counter(found)
    usable = np.asarray(np.isfinite(vectors).all(axis=1) & vectors.any(axis=1))
    wanted, faults = np.flatnonzero(speech >= MIN_SPEECH).tolist(), []
    for place in wanted:
        if times[place] != 1:
            faults.append(f"{names.clips[place]} has {times[place] or 'no'} embeddings.")
        elif not usable[rows[place]]:
            faults.append(f"{names.clips[place]} has an embedding that is all 0, or not finite.")
    if faults:
        raise Problems(f"{path} does not fit {export.folder}:", listed(faults, len(faults)))
    skipped = tuple(names.clips[place] for place in np.flatnonzero(speech < MIN_SPEECH))
    system = System("embeddings", path.name, file_sha256(path), export_digest(export), MIN_SPEECH, skipped)
    clips = tuple(names.clips[place] for place in wanted)
    return Embeddings(system, clips, unit(vectors[[rows[place] for place in wanted]]))


_LEAST_MIN_SPEECH = 0.5
_FEWEST_SIDES_TO_FIT = 20


def embed(
    export: Export,
    model: Model = BASELINE,
    *,
    min_speech: float = MIN_SPEECH,
    scheduler: str | None = None,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> Embeddings:
    """The model hears only a party's own speech: no pause, no echo, and nothing of a span."""
    if not _LEAST_MIN_SPEECH <= min_speech < np.inf:
        raise BadInput(f"The least speech for an embedding must be {_LEAST_MIN_SPEECH} s or more.")
    key = f"embedding {model.name} {model.fingerprint} {min_speech:g}"
    work = _Embed(model, min_speech)
    recheck = model.kind == "python"  # its weights can change while its module does not
    results = map_clips(export, work, key, recheck=recheck, scheduler=scheduler, jobs=jobs, progress=progress)
    if not (made := {clip: result for clip, result in results.items() if result.size}):
        raise BadInput(f"No side of {export.folder} has {min_speech:g} s of speech.")
    if len(shapes := {result.shape for result in made.values()}) > 1:
        lengths = sorted(shape[0] for shape in shapes)
        raise BadInput(f"The model {model.name} gave vectors of {lengths[0]} to {lengths[-1]} numbers.")
    fitted_on, projection = _fit_baseline(export, made) if model.kind == "baseline" else ((), None)
    skipped = tuple(clip for clip in results if clip not in made)
    system = System(
        model.kind, model.name, model.fingerprint, export_digest(export), min_speech, skipped, fitted_on
    )
    return Embeddings(system, tuple(made), _vectors(list(made.values()), projection), projection)


def embed_sounds(embeddings: Embeddings, model: Model, sounds: Sequence[ClipAudio]) -> Floats:
    """A row for each, which can be scored against `embeddings`."""
    system = embeddings.system
    if system.kind == "embeddings":
        raise BadInput(f"The embeddings came from {system.name}, so there is no model to run on a recording.")
    if model.name.partition(":")[2] != system.name.partition(":")[2] or model.kind != system.kind:
        raise BadInput(f"The export was embedded with {system.name}. Name that model with --model.")
    if model.fingerprint != system.fingerprint:
        raise BadInput(f"{model.name} is not the {system.name} that embedded the export: its file differs.")
    for sound in sounds:
        if (seconds := len(sound.spoken) / sound.rate) < system.min_speech:
            raise BadInput(
                f"{sound.clip} has {seconds:.1f} s of speech, and an embedding needs {system.min_speech:g} s."
            )
    with processes(1) as executor:  # as in `embed`, the model is never loaded in this process
        results = list(bounded_map(_Embed(model, system.min_speech), sounds, executor))
    return _vectors(results, embeddings.projection)


@dataclass(frozen=True)
class _Embed:
    model: Model
    min_speech: float

    def __call__(self, sound: ClipAudio) -> NDArray[np.float32]:
        if len(speech := sound.spoken) < self.min_speech * sound.rate:
            return np.zeros(0, np.float32)
        try:
            return self.model(speech, sound.rate)
        except BadInput as error:
            raise BadInput(f"While embedding {sound.clip}: {error}") from None


def _vectors(results: Sequence[NDArray[Any]], projection: Projection | None) -> Floats:
    return unit(projection(np.array([rows[:1] for rows in results])) if projection else np.array(results))


def _fit_baseline(export: Export, made: dict[str, NDArray[Any]]) -> tuple[tuple[str, ...], Projection]:
    """On as few subsets as will do, and the test subset last: it should be as new to the model as a case.

    Labels are used in the reference subset alone. Learned from the calibration speakers, they would make
    those trials look easy, and the calibration far too sure of itself.
    """
    used: list[str] = []
    speakers: dict[str, str] = {}
    for subset in (name for name in ("reference", "calibration", "test") if name in export.subsets):
        rows = zip(export.clips(subset), export.sides(subset)["speaker"].to_pylist(), strict=True)
        if found := {clip: speaker for clip, speaker in rows if clip in made}:
            used.append(subset)
            speakers |= found
        if len(speakers) >= _FEWEST_SIDES_TO_FIT:
            break
    if len(speakers) < 3:
        raise BadInput(f"The baseline cannot learn from {count(len(speakers), 'side')} with speech.")
    labels = np.unique(list(speakers.values()), return_inverse=True)[1] if used == ["reference"] else None
    return tuple(used), Projection.fit(np.array([made[clip] for clip in speakers]), labels)
