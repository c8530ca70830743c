"""Long-term measures of each side's voice, and a map of them (Hughes et al. 2024, 2.4.2)."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from corpus.arrays import Floats, Indices
from corpus.dataset.clips import ClipAudio, listed
from corpus.dataset.reader import Export
from corpus.errors import count
from corpus.studies import figures
from corpus.studies.folder import Study
from corpus.studies.sides import HERE, Spread, all_sides, map_by_sex
from corpus.studies.spectra import DIFFERENCES, HNR_BANDS, QUALITIES, qualities
from corpus.studies.tracks import FEWEST_FRAMES, NARROW, STEP, Analysis, analysis_rate, praat_version
from corpus.validation.folder import METRICS, VALIDATION, read_validation
from corpus.validation.provenance import export_digest

FORMANTS = ("f1", "f2", "f3", "f4", "b1", "b2", "b3", "b4")
MEASURES = ("voiced_seconds", "f0_mean", "f0_sd", "f0_median", *FORMANTS, *QUALITIES)
MAPPED = (*FORMANTS, *DIFFERENCES, *HNR_BANDS, "cpp")
"""Not the plain amplitudes, which follow a line's gain."""


def voice_study(export: Export, validation: Path | None = None, spread: Spread = HERE) -> Study:
    """`validation` is the folder that gives each speaker's Cllr, if not the export's own."""
    costs, notes = _speaker_costs(export, validation)
    sides, rate = all_sides(export), analysis_rate(export)
    about = {"export": export_digest(export), "rate": rate, "analysis": praat_version()}
    rows = map_by_sex(
        export,
        sides,
        lambda sex: partial(measure, Analysis(sex, rate)),
        f"voice {about['analysis']} {rate}",
        spread,
    )
    table = sides[["clip", "side", "speaker", "subset", "sex"]].join(pd.DataFrame(rows, columns=MEASURES))
    table = table.assign(lda_1=np.nan, lda_2=np.nan, cllr=table["speaker"].map(costs).astype(float))
    if len(silent := table["clip"][table["f0_mean"].isna()]):
        names = ", ".join(listed(silent, len(silent), 5))
        notes.append(f"No measures for {count(len(silent), 'side')} with too little voiced speech: {names}.")
    for sex, group in table.dropna(subset="f0_mean").groupby("sex"):
        notes += _place(table, group, str(sex))
    if rate == NARROW:
        notes.append("A telephone line weakens H1, H2 and F4. Compare those only between like channels.")
    averages = dict.fromkeys(["sex", "subset", "cllr"], "first") | dict.fromkeys(MEASURES[1:], "mean")
    speakers = table.groupby("speaker", as_index=False).agg(averages)
    return Study("voice", about, {"sides": table, "speakers": speakers}, notes, partial(figures.voice, table))


def by_sex(sides: pd.DataFrame) -> pd.DataFrame:
    """Means of the best-known measures."""
    sexes, shown = (
        sides.groupby("sex"),
        ["f0_mean", "f0_sd", "f1", "f2", "f3", "h1_h2", "h1_a3", "hnr35", "cpp"],
    )
    return sexes[["speaker", "side"]].nunique().add_suffix("s").join(sexes[shown].mean()).reset_index()


def measure(analysis: Analysis, sound: ClipAudio) -> Floats:
    """One value for each of `MEASURES`: means over the voiced frames."""
    parts = [np.zeros((0, 1 + len(FORMANTS) + len(QUALITIES)))]
    for passage in analysis.passages(sound):
        times, f0 = passage.voiced
        if len(f0):
            formants = passage.formants()
            found = qualities(passage.signal, analysis.rate, times, f0, formants)
            parts.append(np.column_stack([f0, formants, found]))
    frames = np.concatenate(parts)
    if len(frames) < FEWEST_FRAMES:
        return np.append(len(frames) * STEP, np.full(len(MEASURES) - 1, np.nan))
    f0, rest = frames[:, 0], frames[:, 1:]
    known = np.isfinite(rest).sum(axis=0)
    means = np.where(known >= FEWEST_FRAMES, np.nansum(rest, axis=0) / known.clip(1), np.nan)
    return np.append([len(f0) * STEP, f0.mean(), f0.std(ddof=1), np.median(f0)], means)


def discriminants(values: Floats, speakers: Indices) -> Floats:
    """A matrix to the two directions that best part the speakers, in units of a speaker's own spread."""
    means = pd.DataFrame(values).groupby(speakers).transform("mean").to_numpy()
    scale = values.std(axis=0).clip(1e-12)
    within = (values - means) / scale / np.sqrt(len(values) - len(np.unique(speakers)))
    _, spreads, axes = np.linalg.svd(within, full_matrices=False)
    whiten = axes[spreads > 1e-4].T / spreads[spreads > 1e-4] / scale[:, None]
    matrix = whiten @ np.linalg.svd((means - values.mean(axis=0)) @ whiten, full_matrices=False)[2][:2].T
    # Either sign would do, and linear algebra libraries differ in which they give.
    return np.asarray(matrix * np.sign(matrix[np.abs(matrix).argmax(axis=0), np.arange(matrix.shape[1])]))


def _place(table: pd.DataFrame, group: pd.DataFrame, sex: str) -> Iterator[str]:
    """Fills in the map for the sides of one sex."""
    values = group[list(MAPPED)].dropna(axis=1, thresh=len(group) // 2 + 1)
    values = values.fillna(values.mean()) - values.mean()
    once = ~group["side"].duplicated()
    speakers, names = pd.factorize(group["speaker"][once])
    matrix = np.zeros((0, 0))
    if (spare := len(speakers) - len(names)) >= 2 and len(names) >= 3:
        matrix = discriminants(values[once].to_numpy(), speakers)
    if matrix.shape[1] < 2:
        yield f"There is no map of {sex} voices: it takes three speakers, and two with a second side."
        return
    table.loc[group.index, ["lda_1", "lda_2"]] = values.to_numpy() @ matrix
    if spare < 3 * values.shape[1]:
        yield f"With only {len(speakers)} {sex} sides, the map parts speakers better than it would on new ones."


def _speaker_costs(export: Export, folder: Path | None) -> tuple[dict[str, float], list[str]]:
    if folder is None and not (export.folder / VALIDATION / METRICS).exists():
        return {}, ["The map has no colours, since there is no Cllr yet. Run `corpus evaluate`, and repeat."]
    speakers = read_validation(export, folder).results.speakers
    return {speaker.speaker: speaker.figures.cllr for speaker in speakers if speaker.figures}, []
