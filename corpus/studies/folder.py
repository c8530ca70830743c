"""What a study found, and the folder that holds it."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from corpus.dataset.reader import Export
from corpus.disk import whole_file
from corpus.errors import BadInput

ABOUT = "study.json"


@dataclass(frozen=True)
class Study:
    """`about` is what it takes to repeat the study. `draw` saves its figure at a path.

    `texts` are files that a user may go on to edit, so they are never replaced by others.
    """

    name: str
    about: dict[str, Any]
    tables: dict[str, pd.DataFrame]
    notes: list[str]
    draw: Callable[[Path], None]
    texts: dict[str, str] = field(default_factory=dict)


def usual_folder(export: Export, name: str) -> Path:
    return export.folder / "studies" / name


def read_about(folder: Path) -> dict[str, Any]:
    """Empty where the folder is not a study's."""
    try:
        about = json.loads((folder / ABOUT).read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return {}
    return about if isinstance(about, dict) else {}


def require_usable(folder: Path, name: str) -> Path:
    """A study replaces its own earlier results, and nothing else."""
    taken = folder.exists() and (not folder.is_dir() or any(folder.iterdir()))
    if taken and read_about(folder).get("study") != name:
        raise BadInput(f"{folder} holds other files. Name a new folder with --output.")
    return folder


def claim(folder: Path, name: str) -> None:
    """Marks the folder as this study's, so that an interrupted run can be repeated."""
    if not read_about(require_usable(folder, name)):
        _write_text(folder / ABOUT, json.dumps({"study": name}))


def write_study(study: Study, folder: Path, figure: str = "svg") -> None:
    claim(folder, study.name)
    for name, text in study.texts.items():
        if (folder / name).exists() and (folder / name).read_bytes() != text.encode():
            raise BadInput(
                f"{folder / name} was edited, or is another case's. Name a new folder with --output."
            )
    for name in read_about(folder).get("files", ()):
        (folder / Path(name).name).unlink(missing_ok=True)
    files = [*(f"{name}.parquet" for name in study.tables), *study.texts, f"{study.name}.{figure}"]
    about = {"study": study.name, "version": version("forensic-corpus"), **study.about}
    _write_text(folder / ABOUT, json.dumps(about | {"notes": study.notes, "files": files}, indent=1) + "\n")
    for name, table in study.tables.items():
        with whole_file(folder / f"{name}.parquet") as partial:
            table.to_parquet(partial, index=False)
    for name, text in study.texts.items():
        _write_text(folder / name, text)
    study.draw(folder / files[-1])


def _write_text(path: Path, text: str) -> None:
    with whole_file(path) as partial:
        partial.write_bytes(text.encode())
