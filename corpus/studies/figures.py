"""Each study's figure, in the style of the validation report."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator, PercentFormatter

from corpus.validation.report.style import ACCENT, COLOURS, DIFFERENT, INK, MUTED, SAME, figure, save

_MOST_NAMED = 60
_METHODS = {
    "random": (MUTED, "o", "-"),
    "metadata": (ACCENT, "D", "-."),
    "most similar": (SAME, "s", ":"),
    "least similar": (DIFFERENT, "X", "--"),
}
_COSTS = LinearSegmentedColormap.from_list("costs", ["#9fd0ee", "#4a8fc0", "#a8508c", "#7a1500"])
_HATCHES = ("", "////", "....", "\\\\\\\\", "xxxx")


def populations(summary: pd.DataFrame, path: Path) -> None:
    """After Gerlach et al., Figures 2 and 3."""
    with figure(height=3.2) as drawn:
        sexes = summary.groupby("sex")
        for axes, (sex, rows) in zip(
            drawn.subplots(1, sexes.ngroups, sharey=True, squeeze=False)[0], sexes, strict=True
        ):
            for method, (colour, marker, line) in _METHODS.items():
                if len(own := rows[rows["method"] == method]):
                    axes.plot(
                        own["size"], own["cllr"], color=colour, marker=marker, ms=4, ls=line, label=method
                    )
                    axes.fill_between(
                        own["size"], own["cllr_low"], own["cllr_high"], color=colour, alpha=0.15, lw=0
                    )
                    axes.vlines(own["size"], own["cllr_low"], own["cllr_high"], color=colour, lw=0.7)
            title = f"{str(sex).capitalize()}: {rows['cases'].iloc[0]} mock cases"
            axes.set(title=title, xlabel=f"Speakers in the population, of {rows['superset'].iloc[0]}")
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        drawn.axes[0].set(ylabel="Cllr (mean, with its 95% interval)")
        _legend(drawn)
        save(drawn, path)


def ranking(speakers: pd.DataFrame, path: Path) -> None:
    with figure(height=2.9) as drawn:
        axes = drawn.subplots()
        for chosen, colour, marker, label in ((True, SAME, "o", "Chosen"), (False, MUTED, "x", "Not chosen")):
            own = speakers[speakers["chosen"] == chosen]
            axes.plot(own["rank"], own["similarity"], marker, color=colour, ms=4, label=label)
        if len(speakers) <= _MOST_NAMED:
            axes.set_xticks(speakers["rank"], speakers["speaker"], rotation=90, size=6.5)
        axes.set(xlabel="Speakers, from most to least alike", ylabel="Similarity to the recording")
        _legend(drawn)
        save(drawn, path)


def voice(sides: pd.DataFrame, path: Path) -> None:
    """After Hughes et al. 2024, Figure 3, above each speaker's F0."""
    with figure(height=6.2) as drawn:
        sexes = sides.groupby("sex")
        grid = drawn.subplots(2, sexes.ngroups, squeeze=False, height_ratios=[3, 2])
        shades = {"cmap": _COSTS, "norm": Normalize(0, max(sides["cllr"].fillna(0).max(), 0.01))}
        for (above, below), (sex, rows) in zip(grid.T, sexes, strict=True):
            rated, size = rows["cllr"].notna(), 18 if len(rows) < 300 else 5
            for axes, x, y in ((above, "lda_1", "lda_2"), (below, "f0_mean", "f0_sd")):
                hollow = {"fc": "none", "ec": MUTED, "lw": 0.5, "label": "Side of a speaker without a Cllr"}
                if not rated.all():
                    axes.scatter(rows[x][~rated], rows[y][~rated], size, **hollow)
                dots = axes.scatter(rows[x][rated], rows[y][rated], size, rows["cllr"][rated], lw=0, **shades)
            _name_speakers(above, rows.dropna(subset="lda_1"))
            above.set(
                title=f"{str(sex).capitalize()}: voice quality",
                xlabel="Discriminant 1",
                ylabel="Discriminant 2",
            )
            below.set(
                title=f"{str(sex).capitalize()}: pitch", xlabel="Mean F0 (Hz)", ylabel="Deviation of F0 (Hz)"
            )
        if sides["cllr"].notna().any():
            drawn.colorbar(
                dots, ax=grid, label="The speaker's Cllr", shrink=0.5, aspect=25
            ).outline.set_visible(False)
        _legend(drawn)
        save(drawn, path)


def removed(clips: pd.DataFrame, path: Path) -> None:
    sums = clips.groupby(["phones", "control"], sort=False)[["removed_seconds", "speech_seconds"]].sum()
    shares = (sums["removed_seconds"] / sums["speech_seconds"]).reset_index(name="share")
    with figure(height=2.6) as drawn:
        axes, own, controls = drawn.subplots(), shares[shares["control"] == 0], shares[shares["control"] > 0]
        axes.bar(own["phones"], own["share"], 0.6, color="#b7d7ea", label="The class")
        axes.plot(controls["phones"], controls["share"], "_", color=INK, ms=18, label="Its controls")
        axes.set(ylabel="Share of the speech removed")
        axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
        axes.grid(False, axis="x")
        _legend(drawn)
        save(drawn, path)


def phones(overall: pd.DataFrame, speakers: pd.DataFrame, path: Path) -> None:
    """After Hughes et al. 2024, Figure 2, below the Cllr that it comes from."""
    changes = speakers.pivot_table("relative_change", "speaker", "phones").reindex(columns=overall["phones"])
    changes = changes.loc[speakers.groupby("speaker")["control_cllr"].mean().sort_values().index].fillna(0)
    with figure(height=5.6) as drawn:
        above, below = drawn.subplots(2, height_ratios=[2, 3])
        places, middle = np.arange(len(overall)), overall["control_cllr"]
        reach = [
            (middle - overall["control_lowest"]).clip(lower=0),
            (overall["control_highest"] - middle).clip(lower=0),
        ]
        above.errorbar(
            middle, places, xerr=reach, fmt="o", color=MUTED, ms=4, lw=1, label="Controls: mean and range"
        )
        above.plot(overall["cllr"], places, "D", color=INK, ms=5, label="Without the class")
        labels = [f"{row.phones} ({row.relative_change:+z.0f}%)" for row in overall.itertuples()]
        above.set_yticks(places, labels)
        above.set(xlabel="Cllr of all trials", xlim=(0, None), ylim=(len(places) - 0.4, -0.6))
        _legend_above(above)
        up, down, places = np.zeros(len(changes)), np.zeros(len(changes)), np.arange(len(changes))
        for (name, heights), colour, hatch in zip(changes.items(), COLOURS, _HATCHES, strict=False):
            look = {"color": colour, "hatch": hatch, "ec": "white", "lw": 0, "label": name}
            below.bar(places, heights, bottom=np.where(heights > 0, up, down), **look)
            up, down = up + heights.clip(lower=0).to_numpy(), down + heights.clip(upper=0).to_numpy()
        named = len(changes) <= _MOST_NAMED
        below.set_xticks(places if named else [], changes.index if named else [], rotation=90, size=6.5)
        below.axhline(0, color=INK, lw=0.7)
        below.use_sticky_edges = False
        below.set(xlabel="Speakers, from best to worst", xlim=(-0.8, len(changes) - 0.2))
        below.set(ylabel="Relative change in Cllr\n(below 0, the class helps)")
        below.yaxis.set_major_formatter(PercentFormatter(decimals=0))
        below.grid(False, axis="x")
        _legend_above(below)
        save(drawn, path)


def stimuli(key: pd.DataFrame, trials: pd.DataFrame, path: Path) -> None:
    """Where the chosen pairs lie among the trials, and how often each speaker is heard."""
    scored, pitched = trials["score"].notna().any(), key["known_f0"].notna().any()
    with figure(height=2.9) as drawn:
        panels = iter(_panels(drawn, 1 + int(scored) + int(pitched)))
        heard, by_pitch, by_score = next(panels), next(panels) if pitched else None, next(panels, None)
        ends = key.melt("same_speaker", ["known_speaker", "questioned_speaker"])
        times = pd.crosstab(ends["value"], ends["same_speaker"]).reindex(columns=[True, False], fill_value=0)
        times = times.iloc[np.lexsort([-times[True], -times.sum(axis=1)])]
        for same, colour, marker, label in (
            (True, SAME, "o", "Same speaker"),
            (False, DIFFERENT, "x", "Different speakers"),
        ):
            own = key[key["same_speaker"] == same]
            heard.bar(
                np.arange(len(times)),
                times[same],
                bottom=0 if same else times[True],
                color=colour,
                label=label,
            )
            if by_pitch:
                by_pitch.plot(
                    own["known_f0"], own["questioned_f0"] - own["known_f0"], marker, color=colour, ms=3.5
                )
                by_pitch.set(
                    title="Pitch", xlabel="Known speaker's mean F0 (Hz)", ylabel="The other's, less that (Hz)"
                )
            if by_score and len(pool := trials["score"][trials["same_speaker"] == same].dropna()):
                by_score.hist(pool, 30, density=True, histtype="stepfilled", color=colour, alpha=0.3, lw=0)
                rug = np.full(len(own), 0.04 if same else 0.1)
                by_score.plot(
                    own["score"], rug, marker, color=colour, ms=3.5, transform=by_score.get_xaxis_transform()
                )
                by_score.set(title="Chosen among all trials", xlabel="Score", ylabel="Density", yticks=[])
        heard.set(title="Stimuli of each speaker", xlabel=f"{len(times)} speakers", xticks=[])
        heard.yaxis.set_major_locator(MaxNLocator(integer=True))
        _legend(drawn)
        save(drawn, path)


def listeners(table: pd.DataFrame, path: Path) -> None:
    with figure(height=2.6) as drawn:
        accuracy, rates, costs = _panels(drawn, 3)
        accuracy.hist(
            table["accuracy"].round(9), list(np.linspace(-0.025, 1.025, 22)), color=SAME, rwidth=0.9
        )
        accuracy.axvline(0.5, color=MUTED, lw=0.9, ls="--", label="Chance")
        accuracy.set(
            title="Accuracy", xlabel="Pairs answered rightly", ylabel="Listeners", xlim=(-0.03, 1.03)
        )
        accuracy.yaxis.set_major_locator(MaxNLocator(integer=True))
        dots: dict[str, Any] = {"color": SAME, "alpha": 0.6, "ms": 4.5, "mew": 0, "clip_on": False}
        rates.plot([0, 1], [0, 1], color=MUTED, lw=0.9, ls="--")
        rates.plot(table["false_alarm_rate"], table["hit_rate"], "o", label="A listener", **dots)
        rates.set(title='Answering "same"', xlabel="To different speakers", ylabel="To the same speaker")
        rates.set(xlim=(0, 1), ylim=(0, 1))
        costs.axhline(1, color=MUTED, lw=0.9, ls="--")
        costs.plot(table["eer"], table["cllr"], "o", **dots)
        costs.set(
            title="Scores",
            xlabel="EER",
            ylabel="Cllr",
            xlim=(0, 0.5),
            ylim=(0, 1.1 * max(1, table["cllr"].max())),
        )
        for axis in (accuracy.xaxis, rates.xaxis, rates.yaxis, costs.xaxis):
            axis.set_major_formatter(PercentFormatter(1, 0))
        _legend(drawn)
        save(drawn, path)


def _name_speakers(axes: Axes, sides: pd.DataFrame) -> None:
    """Ties each side to its speaker's centre, and names the speakers with the highest Cllr."""
    centres = sides.groupby("speaker")[["lda_1", "lda_2", "cllr"]].mean()
    own = centres.loc[sides["speaker"]]
    spokes = (
        np.column_stack([sides[n], own[n], np.full(len(own), np.nan)]).ravel() for n in ("lda_1", "lda_2")
    )
    axes.plot(*spokes, color=MUTED, lw=0.4, alpha=0.6, zorder=0.9)
    tops, halo = sides.groupby("speaker")["lda_2"].max(), [withStroke(linewidth=1.5, foreground="white")]
    for speaker in centres.dropna().nlargest(5, "cllr").index:
        place = centres["lda_1"][speaker], tops[speaker]
        axes.annotate(
            speaker, place, (0, 4), textcoords="offset points", ha="center", size=6, path_effects=halo
        )


def _panels(drawn: Figure, count: int) -> list[Axes]:
    return list(drawn.subplots(1, count, squeeze=False)[0])


def _legend(drawn: Figure) -> None:
    """One for all panels."""
    entries = {
        label: handle
        for axes in drawn.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if entries:
        drawn.legend(entries.values(), entries, loc="outside upper left", ncols=len(entries))


def _legend_above(axes: Axes) -> None:
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=5, borderpad=0, columnspacing=1.4)
