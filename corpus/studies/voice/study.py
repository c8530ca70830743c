"""Takes long-term measures of each side's voice, and maps the speakers by them (Hughes et al. 2024, 2.4.2)."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from corpus.arrays import Floats, Indices
from corpus.dataset.clips import ClipAudio
from corpus.dataset.reader import Export, hash_manifest
from corpus.errors import abridge, count
from corpus.figures import MUTED
from corpus.studies import tracks
from corpus.studies.results import Study
from corpus.studies.sides import LOCAL, Workers, read_all_sides
from corpus.studies.tracks import FEWEST_VOICED_FRAMES, STEP_SECONDS, Analysis
from corpus.studies.voice.quality import DIFFERENCES, HNR_BANDS, QUALITIES, measure_qualities
from corpus.validation.folder import METRICS, VALIDATION, read_validation

FORMANTS = ("f1", "f2", "f3", "f4", "b1", "b2", "b3", "b4")
MEASURES = ("voiced_seconds", "f0_mean", "f0_sd", "f0_median", *FORMANTS, *QUALITIES)
MAPPED = (*FORMANTS, *DIFFERENCES, *HNR_BANDS, "cpp")
"""The measures that the map is made from. The plain amplitudes are not among them: they follow a line's gain."""

_SMALLEST_SPREAD = 1e-4  # a direction in which a speaker's sides vary less is left out of the map
_REPEATS_A_MEASURE = 3  # with fewer sides beyond each speaker's first, the map is overfitted
_CLLR_COLOURS = LinearSegmentedColormap.from_list("cllr", ["#9fd0ee", "#4a8fc0", "#a8508c", "#7a1500"])


def study_voices(export: Export, validation: Path | None = None, workers: Workers = LOCAL) -> Study:
    """Measures and maps every side. `validation` is the folder with each speaker's Cllr, if not the export's own."""
    notes = []
    cllrs = {}
    if validation or (export.folder / VALIDATION / METRICS).exists():
        validated = read_validation(export, validation).results.speakers
        cllrs = {speaker.speaker: speaker.figures.cllr for speaker in validated if speaker.figures}
    else:
        notes.append("The map has no colours, since there is no Cllr yet. Run `corpus evaluate`, and repeat.")

    sides = read_all_sides(export)[["clip", "side", "speaker", "subset", "sex"]]
    measures = tracks.measure_sides(export, sides, measure_voice, "voice", workers)
    sides = sides.join(pd.DataFrame(measures, columns=MEASURES))
    sides = sides.assign(lda_1=np.nan, lda_2=np.nan, cllr=sides["speaker"].map(cllrs).astype(float))
    unvoiced = sides["clip"][sides["f0_mean"].isna()]
    if len(unvoiced):
        names = ", ".join(abridge(unvoiced, len(unvoiced), 5))
        notes.append(
            f"No measures for {count(len(unvoiced), 'side')} with too little voiced speech: {names}."
        )
    for sex, of_sex in sides.dropna(subset="f0_mean").groupby("sex"):
        sides.loc[of_sex.index, ["lda_1", "lda_2"]] = _map_sides(of_sex, str(sex), notes)

    rate = tracks.analysis_rate(export)
    if rate == tracks.NARROWBAND:
        notes.append("A telephone line weakens H1, H2 and F4. Compare those only between like channels.")
    averages = dict.fromkeys(["sex", "subset", "cllr"], "first") | dict.fromkeys(MEASURES[1:], "mean")
    speakers = sides.groupby("speaker", as_index=False).agg(averages)
    about = {"export": hash_manifest(export), "rate": rate, "analysis": tracks.analysis_version()}
    return Study("voice", about, {"sides": sides, "speakers": speakers}, notes, partial(_draw, sides))


def average_by_sex(sides: pd.DataFrame) -> pd.DataFrame:
    """Counts the speakers and sides of each sex, and gives their means of the best-known measures."""
    sexes = sides.groupby("sex")
    means = sexes[["f0_mean", "f0_sd", "f1", "f2", "f3", "h1_h2", "h1_a3", "hnr35", "cpp"]].mean()
    return sexes.agg(speakers=("speaker", "nunique"), sides=("side", "nunique")).join(means).reset_index()


def measure_voice(analysis: Analysis, sound: ClipAudio) -> Floats:
    """Gives a value for each of `MEASURES`, over the voiced frames."""
    parts = []
    for passage in analysis.split_speech(sound):
        times, f0 = passage.voiced_frames
        if len(f0):
            formants = passage.track_formants()
            qualities = measure_qualities(passage.signal, analysis.rate, times, f0, formants)
            parts.append(np.column_stack([f0, formants, qualities]))
    voiced_frames = sum(map(len, parts))
    if voiced_frames < FEWEST_VOICED_FRAMES:
        return np.append(voiced_frames * STEP_SECONDS, np.full(len(MEASURES) - 1, np.nan))
    frames = np.concatenate(parts)
    f0, others = frames[:, 0], frames[:, 1:]
    measured = np.isfinite(others).sum(axis=0)
    means = np.where(measured >= FEWEST_VOICED_FRAMES, np.nansum(others, axis=0) / measured.clip(1), np.nan)
    return np.append([voiced_frames * STEP_SECONDS, f0.mean(), f0.std(ddof=1), np.median(f0)], means)


def fit_discriminants(values: Floats, speakers: Indices) -> Floats:
    """Gives the matrix onto the two directions that best part the speakers, in units of a speaker's own spread."""
    means = pd.DataFrame(values).groupby(speakers).transform("mean").to_numpy()
    scale = values.std(axis=0).clip(1e-12)
    within = (values - means) / scale / np.sqrt(len(values) - len(np.unique(speakers)))
    _, spreads, directions = np.linalg.svd(within, full_matrices=False)
    kept = spreads > _SMALLEST_SPREAD
    whiten = directions[kept].T / spreads[kept] / scale[:, None]
    _, _, between = np.linalg.svd((means - values.mean(axis=0)) @ whiten, full_matrices=False)
    matrix = whiten @ between[:2].T
    # Either sign would do, and linear algebra libraries differ in which they give.
    largest = matrix[np.abs(matrix).argmax(axis=0), np.arange(matrix.shape[1])]
    return np.asarray(matrix * np.sign(largest))


def _map_sides(sides: pd.DataFrame, sex: str, notes: list[str]) -> Floats:
    """Gives the place on the map of each side of one sex, or NaN and a note if they are too few."""
    values = sides[list(MAPPED)].dropna(axis=1, thresh=len(sides) // 2 + 1)
    values = values.fillna(values.mean()) - values.mean()
    first_cut = ~sides["side"].duplicated()  # a side may be exported both as known and as questioned
    speakers, names = pd.factorize(sides["speaker"][first_cut])
    repeats = len(speakers) - len(names)
    matrix = None
    if len(names) >= 3 and repeats >= 2:
        matrix = fit_discriminants(values[first_cut].to_numpy(), speakers)
    if matrix is None or matrix.shape[1] < 2:
        notes.append(f"There is no map of {sex} voices: it takes three speakers, and two with a second side.")
        return np.full((len(sides), 2), np.nan)
    if repeats < _REPEATS_A_MEASURE * values.shape[1]:
        notes.append(
            f"With only {len(speakers)} {sex} sides, the map parts speakers better than it would on new ones."
        )
    return np.asarray(values.to_numpy() @ matrix)


def _draw(sides: pd.DataFrame, figure: Figure) -> None:
    """Draws the map, after the paper's Figure 3, above each side's F0."""
    figure.set_figheight(6.2)
    sexes = sides.groupby("sex")
    grid = figure.subplots(2, sexes.ngroups, squeeze=False, height_ratios=[3, 2])
    shades = {"cmap": _CLLR_COLOURS, "norm": Normalize(0, max(sides["cllr"].fillna(0).max(), 0.01))}
    hollow = {"fc": "none", "ec": MUTED, "lw": 0.5, "label": "Side of a speaker without a Cllr"}
    for (above, below), (sex, rows) in zip(grid.T, sexes, strict=True):
        rated = rows[rows["cllr"].notna()]
        unrated = rows[rows["cllr"].isna()]
        size = 18 if len(rows) < 300 else 5
        for axes, x, y in ((above, "lda_1", "lda_2"), (below, "f0_mean", "f0_sd")):
            if len(unrated):
                axes.scatter(unrated[x], unrated[y], size, **hollow)
            dots = axes.scatter(rated[x], rated[y], size, rated["cllr"], lw=0, **shades)
        _mark_speakers(above, rows.dropna(subset="lda_1"))
        title = str(sex).capitalize()
        above.set(title=f"{title}: voice quality", xlabel="Discriminant 1", ylabel="Discriminant 2")
        below.set(title=f"{title}: pitch", xlabel="Mean F0 (Hz)", ylabel="Deviation of F0 (Hz)")
    if sides["cllr"].notna().any():
        bar = figure.colorbar(dots, ax=grid, label="The speaker's Cllr", shrink=0.5, aspect=25)
        bar.outline.set_visible(False)


def _mark_speakers(axes: Axes, sides: pd.DataFrame) -> None:
    """Ties each side to its speaker's centre, and names the five speakers with the highest Cllr."""
    centres = sides.groupby("speaker")[["lda_1", "lda_2", "cllr"]].mean()
    own_centres = centres.loc[sides["speaker"]]
    gaps = np.full(len(sides), np.nan)  # they break one line into a spoke for each side
    x, y = (np.column_stack([sides[name], own_centres[name], gaps]).ravel() for name in ("lda_1", "lda_2"))
    axes.plot(x, y, color=MUTED, lw=0.4, alpha=0.6, zorder=0.9)
    tops = sides.groupby("speaker")["lda_2"].max()
    halo = [withStroke(linewidth=1.5, foreground="white")]
    for speaker in centres.dropna().nlargest(5, "cllr").index:
        top = centres["lda_1"][speaker], tops[speaker]
        axes.annotate(
            speaker, top, (0, 4), textcoords="offset points", ha="center", size=6, path_effects=halo
        )
