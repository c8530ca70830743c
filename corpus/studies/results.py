"""Holds what a study found, and writes it to the study's folder."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from corpus.dataset.reader import Export
from corpus.disk import whole_file
from corpus.errors import BadInput

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ABOUT = "study.json"
MOST_SPEAKERS_ON_AN_AXIS = 60
"""A figure with more leaves their names out."""

_USE_ANOTHER_FOLDER = "Name a new folder with --output."


@dataclass(frozen=True)
class Study:
    """A study's results. `about` is what it takes to repeat it, and `draw` fills an empty figure.

    `texts` are files that a user may go on to edit, so they are never replaced by others.
    """

    name: str
    about: dict[str, Any]
    tables: dict[str, pd.DataFrame]
    notes: list[str]
    draw: Callable[["Figure"], None]
    texts: dict[str, str] = field(default_factory=dict)


def default_folder(export: Export, name: str) -> Path:
    return export.folder / "studies" / name


def read_about(folder: Path) -> dict[str, Any]:
    """Reads a study's settings and notes. They are empty where the folder is not a study's."""
    try:
        about = json.loads((folder / ABOUT).read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return {}
    return about if isinstance(about, dict) else {}


def require_usable(folder: Path, name: str) -> None:
    """Refuses a folder that holds anything but this study's own earlier results."""
    vacant = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
    if not vacant and read_about(folder).get("study") != name:
        raise BadInput(f"{folder} holds other files.", _USE_ANOTHER_FOLDER)


def claim_folder(folder: Path, name: str) -> None:
    """Marks the folder as this study's, so that an interrupted run can be repeated."""
    require_usable(folder, name)
    if not read_about(folder):
        _write_text(folder / ABOUT, json.dumps({"study": name}))


def write_study(study: Study, folder: Path, figure_format: str = "svg") -> None:
    """Writes the tables, texts and figure, in place of the same study's earlier ones."""
    claim_folder(folder, study.name)
    for name, text in study.texts.items():
        if (folder / name).exists() and (folder / name).read_bytes() != text.encode():
            raise BadInput(f"{folder / name} was edited, or is another case's.", _USE_ANOTHER_FOLDER)
    for name in read_about(folder).get("files", ()):
        (folder / Path(name).name).unlink(missing_ok=True)

    tables = {f"{name}.parquet": table for name, table in study.tables.items()}
    figure_name = f"{study.name}.{figure_format}"
    about = {"study": study.name, "version": version("forensic-corpus"), **study.about}
    about |= {"notes": study.notes, "files": [*tables, *study.texts, figure_name]}
    _write_text(folder / ABOUT, json.dumps(about, indent=1) + "\n")
    for name, table in tables.items():
        with whole_file(folder / name) as partial:
            table.to_parquet(partial, index=False)
    for name, text in study.texts.items():
        _write_text(folder / name, text)
    _write_figure(folder / figure_name, study)


def _write_text(path: Path, text: str) -> None:
    with whole_file(path) as partial:
        partial.write_bytes(text.encode())


def _write_figure(path: Path, study: Study) -> None:
    """Draws the figure, with one legend for all the panels that have none of their own."""
    from corpus.figures import open_figure, save_figure  # so that `study listen` loads no matplotlib

    with open_figure() as drawing:
        study.draw(drawing)
        entries: dict[str, Any] = {}
        for axes in drawing.axes:
            if axes.get_legend() is None:
                handles, labels = axes.get_legend_handles_labels()
                entries |= dict(zip(labels, handles, strict=True))
        if entries:
            drawing.legend(entries.values(), entries, loc="outside upper left", ncols=len(entries))
        save_figure(drawing, path)
