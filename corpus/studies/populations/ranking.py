"""Ranks an export's speakers against a case's questioned recording, and writes a request for the most alike."""

import copy
import hashlib
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from corpus.arrays import Floats
from corpus.dataset.reader import Export, hash_manifest
from corpus.disk import file_sha256
from corpus.errors import BadInput, count, did_you_mean
from corpus.figures import MUTED, SAME
from corpus.models.speaker import BASELINE, Model
from corpus.studies.populations import selection
from corpus.studies.results import MOST_SPEAKERS_ON_AN_AXIS, Study, default_folder
from corpus.studies.sides import LOCAL, Workers, read_all_sides
from corpus.studies.tracks import Analysis, analysis_rate
from corpus.subsets.request import SCOPES, format_request
from corpus.validation.case import CaseFile, edit_as_exported, read_case
from corpus.validation.embeddings import Embeddings, embed_sounds

REQUEST = "request.toml"
FEWEST_TO_VALIDATE = 4

_SAME_SPEAKER_QUANTILE = 0.25  # of the similarities between one speaker's sides: above it, a warning


def rank_speakers(
    export: Export,
    file: CaseFile,
    embeddings: Embeddings | None,
    *,
    model: Model = BASELINE,
    sex: str | None = None,
    size: int | None = None,
    workers: Workers = LOCAL,
) -> Study:
    """Ranks the speakers of one sex by embeddings, or else by formants, and chooses the `size` most alike.

    Without a size it chooses 30, or half of them if that is fewer.
    """
    sides = read_all_sides(export, without="reference")
    sex = _choose_sex(sorted(set(sides["sex"])), sex)
    sides = sides[sides["sex"] == sex]
    case_side = read_case(file)
    sound = edit_as_exported(export, case_side, "questioned", file.path.name)
    voices = selection.measure_voices(export, sides, embeddings, workers)
    if embeddings:
        questioned = embed_sounds(embeddings, model, [sound])[0]
    else:
        questioned = selection.measure_formant_distributions(Analysis(sex, analysis_rate(export)), sound)
        if np.isnan(questioned).any():
            raise BadInput(f"{file.path.name} has too little voiced speech to measure its formants.")
    similarity = selection.average_by_speaker(sides, voices) @ questioned
    similarity = similarity.sort_values(ascending=False, kind="stable")

    size = _choose_size(size, len(similarity), sex)
    table = similarity.rename_axis("speaker").reset_index(name="similarity")
    table.insert(0, "rank", table.index + 1)
    table["chosen"] = table["rank"] <= size
    about = {
        "export": hash_manifest(export),
        "questioned_sha256": file_sha256(file.path),  # its name may identify
        "channel": case_side.channel + 1,
        "spans": len(case_side.spans),
        "sex": sex,
        "size": size,
        "similarity": selection.name_similarity(embeddings),
    }
    notes = _warn_of_same_speaker(sides, voices, similarity)
    request, lost = _make_request(export, list(similarity.index[:size]))
    heading = f"# The {size} {sex} speakers most like a questioned recording, by {about['similarity']!r}.\n"
    if lost:
        note = f"The export does not hold its request's conditions on {', '.join(lost)}. Add them again."
        notes.append(note)
        heading += f"# {note}\n"
    texts = {REQUEST: heading + format_request(request)}
    return Study("ranking", about, {"speakers": table}, notes, partial(_draw, table), texts)


def name_folder(export: Export, ranking: Study) -> Path:
    """Names a folder by what was ranked and how, so that one case's request never replaces another's."""
    return default_folder(export, f"ranking-{hashlib.sha256(repr(ranking.about).encode()).hexdigest()[:10]}")


def _choose_sex(sexes: list[str], typed: str | None) -> str:
    if typed is None and len(sexes) > 1:
        raise BadInput(f"The export has {' and '.join(sexes)} speakers.", "Say which to rank, with --sex.")
    sex = (typed or sexes[0]).casefold()
    if sex not in sexes:
        raise BadInput(f'The export has no speaker of the sex "{typed}". {did_you_mean(sex, sexes)}')
    return sex


def _choose_size(asked: int | None, speakers: int, sex: str) -> int:
    size = asked or max(min(selection.PAPERS_SIZE, speakers // 2), FEWEST_TO_VALIDATE)
    if not FEWEST_TO_VALIDATE <= size <= speakers:
        raise BadInput(
            f"{count(size, 'speaker')} cannot be chosen: a validation needs {FEWEST_TO_VALIDATE}, and the "
            f"export has {count(speakers, f'{sex} speaker')}."
        )
    return size


def _make_request(export: Export, speakers: list[str]) -> tuple[dict[str, Any], list[str]]:
    """Gives the export's own request for these speakers alone, and the conditions that it cannot give back.

    The speakers are all in the test subset, where `evaluate` both calibrates and validates on exactly them.
    """
    request = copy.deepcopy(export.manifest.request)
    lost = list(export.manifest.withheld)
    for scope in SCOPES:
        for name in list(request.get(scope, ())):
            if export.fields.column(name).type == "code":  # it is hashed here, and would be hashed again
                del request[scope][name]
                lost.append(f"{scope}.{name}")
    request.pop("calibration", None)
    request["speakers"] = request.get("speakers", {}) | {"calibration": 0, "test": len(speakers)}
    request["test"] = {"speakers": speakers}
    return request, lost


def _warn_of_same_speaker(sides: pd.DataFrame, voices: Floats, similarity: "pd.Series[float]") -> list[str]:
    """Names those who may be the questioned speaker, who must not be in their own relevant population."""
    within_speakers: list[float] = []
    for rows in sides.groupby("speaker").indices.values():
        own = voices[rows]
        within_speakers.extend((own @ own.T)[np.triu_indices(len(own), 1)])
    if not np.isfinite(within_speakers).any():
        return []
    close = similarity.index[similarity >= np.nanquantile(within_speakers, _SAME_SPEAKER_QUANTILE)]
    if close.empty:
        return []
    return [
        f"As like the recording as one speaker's sides are like each other: {', '.join(close[:5])}. "
        "Make sure that nobody in the request is the questioned or the known speaker."
    ]


def _draw(speakers: pd.DataFrame, figure: Figure) -> None:
    figure.set_figheight(2.9)
    axes = figure.subplots()
    for chosen, colour, marker, label in ((True, SAME, "o", "Chosen"), (False, MUTED, "x", "Not chosen")):
        own = speakers[speakers["chosen"] == chosen]
        axes.plot(own["rank"], own["similarity"], marker, color=colour, ms=4, label=label)
    if len(speakers) <= MOST_SPEAKERS_ON_AN_AXIS:
        axes.set_xticks(speakers["rank"], speakers["speaker"], rotation=90, size=6.5)
    axes.set(xlabel="Speakers, from most to least alike", ylabel="Similarity to the recording")
