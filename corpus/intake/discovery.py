"""Finds the audio, or the annotation, among what a delivery's folders hold."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from corpus.audio.decode import open_audio
from corpus.audio.stream import NotAudio
from corpus.errors import BadInput, count
from corpus.store.settings import FILE as CORPUS_FILE

_EXTENSION = re.compile(r"\.(?=\d*[a-z])[a-z0-9]{1,5}$")


class FileIndex:
    """Finds files by name, whatever the case or the kind of slash. Folders in a name choose among namesakes.

    A name may lack its extension or have another. It may have other folders, the provider's, only where the
    files are known to be `the_sheets_own`: in a whole corpus, may/1.wav is no name for march/1.wav.
    """

    def __init__(self, paths: Sequence[str], the_sheets_own: bool) -> None:
        self._paths, self._lenient = paths, the_sheets_own
        self._folded = list(map(_fold, paths))
        self._by_ending: dict[tuple[int, bool], dict[str, list[int]]] = {}
        self._ambiguities: dict[str, str] = {}

    def find(self, names: Iterable[str]) -> dict[str, list[int]]:
        """For each name, the position of every path that it could mean."""
        found: dict[str, list[int]] = {}
        doubtful, by_name = [], self._endings(0, stems=False)
        for name in dict.fromkeys(names):
            if len(exact := by_name.get(_fold(name), [])) == 1:
                found[name] = exact
            else:
                found[name], sure = self._nearest(name, self._lenient)
                if not sure and len(found[name]) == 1:
                    doubtful.append(name)
        if doubtful:  # such a name yields to any other that means the same file
            spellings = {_fold(name): hits[0] for name, hits in found.items() if len(hits) == 1}
            claims = Counter(spellings.values())
            found |= {name: [] for name in doubtful if claims[found[name][0]] > 1}
        return found

    def nearest(self, name: str) -> list[int]:
        """The namesakes that share most of this name's folders."""
        return self._nearest(name, lenient=True)[0]

    def absence(self, name: str) -> str:
        if not self._lenient and len(near := self.nearest(name)) == 1 and not self.find([name])[name]:
            return (
                f'file "{name}" is not in the corpus, though {self._paths[near[0]]} is. '
                "If the sheet is that delivery's, pass --delivery."
            )
        return f'file "{name}" is not in the corpus.'

    def ambiguity(self, name: str, positions: list[int]) -> str:
        if name not in self._ambiguities:
            paths = list(dict.fromkeys(self._paths[position] for position in positions[:100]))
            if len(paths) == 1:
                remedy = f"came in {len(positions)} deliveries. Choose one with --delivery."
            else:
                more = f" or {len(positions) - 3:,} more" if len(positions) > 3 else ""
                remedy = f"could be {' or '.join(sorted(paths)[:3])}{more}. Write it with its folder and extension."
            self._ambiguities[name] = f'file "{name}" {remedy}'
        return self._ambiguities[name]

    def _nearest(self, name: str, lenient: bool) -> tuple[list[int], bool]:
        """Also whether nothing in the name speaks against them."""
        *parts, base = _fold(name).split("/")
        folders = [part for part in parts if part.strip(".")]
        for ending, stems in ((base, False), (base, True), (_stem(base), True)):
            if positions := self._endings(0, stems).get(ending):
                break
        else:
            return [], True
        sure = ending == base
        for depth, folder in enumerate(reversed(folders), 1):
            ending = f"{folder}/{ending}"
            if not (deeper := self._endings(depth, stems).get(ending)):
                if not lenient or (depth == 1 and folder in self._folders):
                    return [], True
                sure = False
                break
            positions = deeper
        if len(positions) > 1 and all(self._folded[at] == self._folded[positions[0]] for at in positions):
            positions = [
                at for at in positions if _base(self._paths[at]) == _base(name)
            ] or positions  # by case
        return positions, sure

    def _endings(self, folders: int, stems: bool) -> dict[str, list[int]]:
        """The paths by their name, or its stem, after so many folders."""
        if (folders, stems) not in self._by_ending:
            positions = self._by_ending[folders, stems] = defaultdict(list)
            for position, path in enumerate(map(_stem, self._folded) if stems else self._folded):
                positions["/".join(path.rsplit("/", folders + 1)[-folders - 1 :])].append(position)
        return self._by_ending[folders, stems]

    @cached_property
    def _folders(self) -> set[str]:
        return {_base(path.rpartition("/")[0]) for path in self._folded}


def _fold(path: str) -> str:
    # macOS stores é as two characters, and a sheet holds it as one.
    return (path if path.isascii() else unicodedata.normalize("NFC", path)).casefold().replace("\\", "/")


def _base(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]


def _stem(name: str) -> str:
    return _EXTENSION.sub("", name)


_LITTER = frozenset(
    (
        *("thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "__macosx", "@eadir"),
        *("$recycle.bin", "system volume information", "lost+found"),
        *(".ds_store", ".directory", ".localized", ".fseventsd", ".temporaryitems", ".git"),
    )
)
_LITTER_PREFIXES = ("._", "~$", ".~lock.", ".trash", ".spotlight-")
_ANNOTATIONS = (".textgrid", ".eaf", ".rttm", ".txt")
_SHEETS = (".csv", ".tsv", ".xls", ".xlsx", ".ods", ".parquet")
_DOCUMENTS = frozenset(
    (
        *_ANNOTATIONS,
        *_SHEETS,
        *(".toml", ".json", ".xml", ".ini", ".log", ".pfsx", ".md5", ".sha1", ".sha256", ".lnk", ".url"),
        *(".md", ".rtf", ".pdf", ".doc", ".docx", ".odt", ".htm", ".html", ".jpg", ".jpeg", ".png"),
    )
)


@dataclass
class Found:
    """`files` has each file's absolute path, and where in that its name begins: below the folder that was named."""

    files: dict[str, int] = field(default_factory=dict)
    passed_over: int = 0
    problems: list[str] = field(default_factory=list)


def find_files(paths: Iterable[Path], sheet: Path | None = None) -> Found:
    """Whatever is not plainly litter or a document is taken for audio, so that no call is left out unnamed."""
    found = Found()
    visited: set[Path] = set()
    sheet_path = sheet and os.path.normpath(sheet.absolute())
    for given in paths:
        if not given.exists():
            raise BadInput(f"There is no file or folder {given}.")
        root = Path(os.path.normpath(given.absolute()))
        name_at = len(str(root if root.is_dir() else root.parent).rstrip(os.sep)) + 1
        for path in _walk(root, visited, found):
            if path == sheet_path or _is_document(Path(path)):
                found.passed_over += 1
            else:
                found.files.setdefault(path, name_at)
    return found


def span_files(paths: Iterable[Path], problems: list[str], notes: list[str]) -> list[Path]:
    """The files, and the annotation files in and below the folders. One that is missed may leave a name audible."""
    files = []
    for given in paths:
        if not given.is_dir():
            files.append(given)
            continue
        inside = list(map(Path, _walk(given, set(), Found(problems=problems))))
        files += (annotations := [path for path in inside if path.suffix.casefold() in _ANNOTATIONS])
        if not annotations:
            problems.append(f"{given} holds no .TextGrid, .eaf, .rttm or .txt file. Name sheets one by one.")
        elif sheets := [path for path in inside if path.suffix.casefold() in _SHEETS]:
            notes.append(
                f"Passed over {count(len(sheets), 'sheet')}, such as {sheets[0]}. A sheet is read only if it is named."
            )
    return files


def _walk(place: Path, visited: set[Path], found: Found) -> Iterator[str]:
    name = place.name.casefold()
    try:
        if name in _LITTER or name.startswith(_LITTER_PREFIXES):
            found.passed_over += 1
        elif place.is_file():
            yield str(place)
        elif not place.is_dir():
            found.problems.append(f"{place}: It is a broken link, a pipe or a device, not a file.")
        elif (place / CORPUS_FILE).is_file():
            found.passed_over += 1
        elif (real := place.resolve()) not in visited:
            visited.add(real)
            for child in sorted(child.name for child in place.iterdir()):
                yield from _walk(place / child, visited, found)
    except OSError as error:
        found.problems.append(f"{place}: {error.strerror}.")


def _is_document(path: Path) -> bool:
    """By its extension, unless its content says otherwise."""
    if path.suffix.casefold() not in _DOCUMENTS:
        return False
    try:
        with open_audio(path):
            return False
    except NotAudio:
        return True
    except (BadInput, OSError):
        return not path.stat().st_size
