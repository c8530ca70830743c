"""Finds the audio, or the annotation files, among what a delivery's folders hold."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from corpus.audio.decode import NotAudio, open_audio
from corpus.errors import BadInput, count
from corpus.store.settings import FILE as CORPUS_FILE

_LITTER = (
    *("thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "__macosx", "@eadir"),
    *("$recycle.bin", "system volume information", "lost+found"),
    *(".ds_store", ".directory", ".localized", ".fseventsd", ".temporaryitems", ".git"),
)
_LITTER_PREFIXES = ("._", "~$", ".~lock.", ".trash", ".spotlight-")
_ANNOTATIONS = (".textgrid", ".eaf", ".rttm", ".txt")
_SHEETS = (".csv", ".tsv", ".xls", ".xlsx", ".ods", ".parquet")
_DOCUMENTS = (
    *_ANNOTATIONS,
    *_SHEETS,
    *(".toml", ".json", ".xml", ".ini", ".log", ".pfsx", ".md5", ".sha1", ".sha256", ".lnk", ".url"),
    *(".md", ".rtf", ".pdf", ".doc", ".docx", ".odt", ".htm", ".html", ".jpg", ".jpeg", ".png"),
)


@dataclass
class Found:
    """What a search found. `files` has each file's absolute path, with the folder whose search led to it."""

    files: dict[str, str] = field(default_factory=dict)
    passed_over: int = 0
    problems: list[str] = field(default_factory=list)


def find_audio_files(paths: Iterable[Path], sheet: Path | None = None) -> Found:
    """Finds every file that is not plainly litter or a document, so that no call is left out unnamed."""
    found = Found()
    visited: set[Path] = set()
    sheet_path = _make_absolute(sheet) if sheet else None
    for given in paths:
        if not given.exists():
            raise BadInput(f"There is no file or folder {given}.")
        root = _make_absolute(given)
        folder = str(root if root.is_dir() else root.parent)
        for path in _walk(root, visited, found):
            if path == sheet_path or _is_document(path):
                found.passed_over += 1
            else:
                found.files.setdefault(str(path), folder)
    return found


def find_span_files(paths: Iterable[Path], problems: list[str], notes: list[str]) -> list[Path]:
    """Gives the files that are named, and the annotation files in and below the folders.

    One that is missed may leave a name audible, so `problems` and `notes` are told what was left out.
    """
    files = []
    for given in paths:
        if not given.is_dir():
            files.append(given)
            continue
        inside = list(_walk(given, set(), Found(problems=problems)))
        annotations = [path for path in inside if path.suffix.casefold() in _ANNOTATIONS]
        sheets = [path for path in inside if path.suffix.casefold() in _SHEETS]
        files += annotations
        if not annotations:
            problems.append(f"{given} holds no .TextGrid, .eaf, .rttm or .txt file. Name sheets one by one.")
        elif sheets:
            notes.append(
                f"Passed over {count(len(sheets), 'sheet')}, such as {sheets[0]}. A sheet is read only if it is named."
            )
    return files


def _make_absolute(path: Path) -> Path:
    """Removes any "..", but follows no link: a file keeps the name that the user knows."""
    return Path(os.path.normpath(path.absolute()))


def _walk(path: Path, visited: set[Path], found: Found) -> Iterator[Path]:
    """Gives the files at or below a path. It follows links, and enters no folder twice and no corpus."""
    name = path.name.casefold()
    try:
        if name in _LITTER or name.startswith(_LITTER_PREFIXES):
            found.passed_over += 1
        elif path.is_file():
            yield path
        elif not path.is_dir():
            found.problems.append(f"{path}: It is a broken link, a pipe or a device, not a file.")
        elif (path / CORPUS_FILE).is_file():
            found.passed_over += 1
        elif path.resolve() not in visited:
            visited.add(path.resolve())
            for child in sorted(child.name for child in path.iterdir()):
                yield from _walk(path / child, visited, found)
    except OSError as error:
        found.problems.append(f"{path}: {error.strerror}.")


def _is_document(path: Path) -> bool:
    """Tells a document by its extension, unless its content says otherwise."""
    if path.suffix.casefold() not in _DOCUMENTS:
        return False
    try:
        with open_audio(path):
            return False
    except NotAudio:
        return True
    except (BadInput, OSError):
        return path.stat().st_size == 0
