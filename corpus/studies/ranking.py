"""Ranks an export's speakers against a case's questioned recording, and writes a request for the most alike."""

import copy
import hashlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from corpus.dataset.reader import Export
from corpus.disk import file_sha256
from corpus.errors import BadInput, count, did_you_mean
from corpus.models.speaker import BASELINE, Model
from corpus.studies import figures
from corpus.studies.folder import Study, usual_folder
from corpus.studies.populations import PAPERS_SIZE
from corpus.studies.sides import HERE, Spread, all_sides
from corpus.studies.similarity import FORMANTS, Voices, distributions
from corpus.studies.tracks import Analysis, analysis_rate
from corpus.subsets.request import SCOPES, request_text
from corpus.validation.case import CaseFile, edited, read_case
from corpus.validation.embeddings import Embeddings, embed_sounds
from corpus.validation.provenance import export_digest

REQUEST = "request.toml"
FEWEST_TO_VALIDATE = 4


def rank_speakers(
    export: Export,
    file: CaseFile,
    embeddings: Embeddings | None,
    *,
    model: Model = BASELINE,
    sex: str | None = None,
    size: int | None = None,
    spread: Spread = HERE,
) -> Study:
    """Without `embeddings`, by formants. Without `size`, 30 speakers are chosen, or half if that is fewer."""
    sides = all_sides(export, [subset for subset in export.subsets if subset != "reference"])
    sex = _sex(sorted(set(sides["sex"])), sex)
    side = read_case(file)
    sound = edited(export, side, "questioned", file.path.name)
    voices = Voices.of(export, sides[sides["sex"] == sex], embeddings, spread)
    if embeddings:
        questioned = embed_sounds(embeddings, model, [sound])[0]
    elif np.isnan(questioned := distributions(Analysis(sex, analysis_rate(export)), sound)).any():
        raise BadInput(f"{file.path.name} has too little voiced speech to measure its formants.")
    alike = (voices.by_speaker() @ questioned).sort_values(ascending=False, kind="stable")
    size = size or max(min(PAPERS_SIZE, len(alike) // 2), FEWEST_TO_VALIDATE)
    if not FEWEST_TO_VALIDATE <= size <= len(alike):
        raise BadInput(
            f"{count(size, 'speaker')} cannot be chosen: a validation needs {FEWEST_TO_VALIDATE}, and the "
            f"export has {count(len(alike), f'{sex} speaker')}."
        )
    ranks = np.arange(1, len(alike) + 1)
    table = pd.DataFrame(
        {"rank": ranks, "speaker": alike.index, "similarity": alike.to_numpy(), "chosen": ranks <= size}
    )
    about = {
        "export": export_digest(export),
        "questioned_sha256": file_sha256(file.path),  # its name may identify
        "channel": side.channel + 1,
        "spans": len(side.spans),
        "sex": sex,
        "size": size,
        "similarity": embeddings.system.name if embeddings else FORMANTS,
    }
    request, lost = _request(export, list(alike.index[:size]))
    heading = f"# The {size} {sex} speakers most like a questioned recording, by {about['similarity']!r}.\n"
    notes = list(_too_alike(voices, alike))
    if lost:
        notes.append(
            f"The export does not hold its request's conditions on {', '.join(lost)}. Add them again."
        )
        heading += f"# {notes[-1]}\n"
    texts = {REQUEST: heading + request_text(request)}
    return Study("ranking", about, {"speakers": table}, notes, partial(figures.ranking, table), texts)


def ranking_folder(export: Export, ranking: Study) -> Path:
    """Named by what was ranked and how, so that one case's request never replaces another's."""
    return usual_folder(export, f"ranking-{hashlib.sha256(repr(ranking.about).encode()).hexdigest()[:10]}")


def _sex(sexes: list[str], typed: str | None) -> str:
    if typed is None and len(sexes) > 1:
        raise BadInput(f"The export has {' and '.join(sexes)} speakers. Say which to rank, with --sex.")
    if (sex := (typed or sexes[0]).casefold()) not in sexes:
        raise BadInput(f'The export has no speaker of the sex "{typed}". {did_you_mean(sex, sexes)}')
    return sex


def _request(export: Export, speakers: list[str]) -> tuple[dict[str, Any], list[str]]:
    """The export's own conditions, and those that it cannot give back.

    The speakers are all in the test subset, where `evaluate` both calibrates and validates on exactly them.
    """
    request, lost = copy.deepcopy(export.manifest.request), list(export.manifest.withheld)
    for scope in SCOPES:
        for key in [key for key in request.get(scope, ()) if export.fields.column(key).type == "code"]:
            del request[scope][key]  # it is hashed here, and would be hashed again
            lost.append(f"{scope}.{key}")
    request.pop("calibration", None)
    request["speakers"] = request.get("speakers", {}) | {"calibration": 0, "test": len(speakers)}
    request["test"] = {"speakers": speakers}
    return request, lost


def _too_alike(voices: Voices, alike: "pd.Series[float]") -> Iterator[str]:
    """The questioned speaker may be in the corpus, and must not be part of their own relevant population."""
    own = []
    for rows in voices.sides.reset_index().groupby("speaker").indices.values():
        vectors = voices.vectors[rows]
        own += list((vectors @ vectors.T)[np.triu_indices(len(vectors), 1)])
    if np.isfinite(own).any() and len(close := alike.index[alike >= np.nanquantile(own, 0.25)]):
        yield (
            f"As like the recording as one speaker's sides are like each other: {', '.join(close[:5])}. "
            "Make sure that nobody in the request is the questioned or the known speaker."
        )
