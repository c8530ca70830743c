"""Finds the file, and the side, that a row of a sheet means."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple, ParamSpec, TypeVar

from corpus.errors import BadInput, count, join_abridged
from corpus.formats.cells import parse_channel
from corpus.records.deliveries import (
    OriginalFile,
    find_delivered_recordings,
    has_erased_originals,
    list_files,
    list_sides_without_original,
)
from corpus.records.recording import Recording, Side
from corpus.records.recording_rows import find_recordings_of, load_recordings
from corpus.store.corpus import Corpus
from corpus.store.database import Connection
from corpus.store.ids import channel_name

Address = tuple[str | None, str | None, int | None]
"""A row's file, side and channel."""

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_EXTENSION = re.compile(r"\.(?=\d*[a-z])[a-z0-9]{1,5}$")
_MOST_NAMED = 3  # of the files or sides that a message is about
_MOST_CONSIDERED = 100  # of the namesakes from which a message picks those


class NoSuchFile(BadInput):
    """A row names a file that is not in the corpus. The user can have such rows passed over."""


class _Match(NamedTuple):
    positions: list[int]
    is_exact: bool = True  # False if the name has another extension or folder than these paths


class FileIndex:
    """Finds files by name, whatever the case or the kind of slash. Folders in a name choose among namesakes.

    A name may lack its extension or have another. It may have other folders, the provider's, only where the
    files are of `one_delivery`: in a whole corpus, may/1.wav is no name for march/1.wav.
    """

    def __init__(self, paths: Sequence[str], one_delivery: bool) -> None:
        self._paths = paths
        self._folded = [_fold(path) for path in paths]
        self._one_delivery = one_delivery
        self._indexes: dict[tuple[int, bool], dict[str, list[int]]] = {}

    def find(self, names: Iterable[str]) -> dict[str, list[int]]:
        """Gives, for each name, the position of every path that it could mean."""
        by_name = self._index_endings(0, by_stem=False)
        found = {}
        inexact = []
        for name in dict.fromkeys(names):
            found[name] = by_name.get(_fold(name), [])
            if len(found[name]) != 1:
                found[name], is_exact = self._match(name, allow_other_folders=self._one_delivery)
                if not is_exact and len(found[name]) == 1:
                    inexact.append(name)
        if inexact:  # such a name yields to any other that means the same file
            meanings = {_fold(name): positions[0] for name, positions in found.items() if len(positions) == 1}
            names_of_file = Counter(meanings.values())
            found |= {name: [] for name in inexact if names_of_file[found[name][0]] > 1}
        return found

    def find_nearest(self, name: str) -> list[int]:
        """Gives the namesakes that share most of this name's folders."""
        return self._match(name, allow_other_folders=True).positions

    def describe_absence(self, name: str) -> str:
        nearest = self.find_nearest(name)
        if not self._one_delivery and len(nearest) == 1 and not self.find([name])[name]:
            return (
                f'file "{name}" is not in the corpus, though {self._paths[nearest[0]]} is. '
                "If the sheet is that delivery's, pass --delivery."
            )
        return f'file "{name}" is not in the corpus.'

    def describe_ambiguity(self, name: str, positions: list[int]) -> str:
        paths = sorted({self._paths[position] for position in positions[:_MOST_CONSIDERED]})
        if len(paths) == 1:
            return f'file "{name}" came in {len(positions)} deliveries. Choose one with --delivery.'
        choices = paths[:_MOST_NAMED]
        if len(positions) > _MOST_NAMED:
            choices.append(f"{len(positions) - _MOST_NAMED:,} more")
        return f'file "{name}" could be {" or ".join(choices)}. Write it with its folder and extension.'

    def _match(self, name: str, allow_other_folders: bool) -> _Match:
        *parts, base = _fold(name).split("/")
        folders = [part for part in parts if part.strip(".")]
        # The name as it is, then as one that lacks its extension, then as one that has another.
        for ending, by_stem in ((base, False), (base, True), (_drop_extension(base), True)):
            positions = self._index_endings(0, by_stem).get(ending)
            if positions:
                break
        else:
            return _Match([])
        is_exact = ending == base
        for depth, folder in enumerate(reversed(folders), 1):
            ending = f"{folder}/{ending}"
            narrowed = self._index_endings(depth, by_stem).get(ending)
            if narrowed:
                positions = narrowed
            elif not allow_other_folders or (depth == 1 and folder in self._parent_folders):
                return _Match([])
            else:
                is_exact = False
                break
        return _Match(self._prefer_same_case(name, positions), is_exact)

    def _prefer_same_case(self, name: str, positions: list[int]) -> list[int]:
        """Lets capitals choose among paths that differ in nothing else."""
        if any(self._folded[position] != self._folded[positions[0]] for position in positions):
            return positions
        base = _drop_folders(name)
        return [
            position for position in positions if _drop_folders(self._paths[position]) == base
        ] or positions

    def _index_endings(self, folders: int, by_stem: bool) -> dict[str, list[int]]:
        """Gives the paths' positions by how they end: so many folders, and then the name or its stem."""
        if (folders, by_stem) not in self._indexes:
            index = defaultdict(list)
            paths = map(_drop_extension, self._folded) if by_stem else self._folded
            for position, path in enumerate(paths):
                index["/".join(path.split("/")[-folders - 1 :])].append(position)
            self._indexes[folders, by_stem] = index
        return self._indexes[folders, by_stem]

    @cached_property
    def _parent_folders(self) -> set[str]:
        return {_drop_folders(path.rpartition("/")[0]) for path in self._folded}


class SideFinder:
    """Finds files and sides in the corpus, or in one delivery. `recordings` holds those that it has loaded.

    The files' names are decrypted only if a row names a file.
    """

    def __init__(self, corpus: Corpus, connection: Connection, delivery: str | None) -> None:
        self._corpus = corpus
        self._connection = connection
        self._delivered = None if delivery is None else set(find_delivered_recordings(connection, delivery))
        self.recordings: dict[str, Recording] = {}

    @cached_property
    def files(self) -> list[OriginalFile]:
        if self._corpus.sealed:
            raise BadInput("This corpus is sealed, and no longer knows its files' names. Use a side column.")
        return self._keep_delivered(list_files(self._corpus, self._connection))

    @cached_property
    def index(self) -> FileIndex:
        return FileIndex([file.path for file in self.files], one_delivery=self._delivered is not None)

    @cached_property
    def without_original(self) -> dict[str, OriginalFile]:
        """The sides whose file name went when the other party was erased, as files named by their ids."""
        return {
            side.name: side for side in self._keep_delivered(list_sides_without_original(self._connection))
        }

    def find_sides(self, addresses: Iterable[Address]) -> dict[Address, Side | BadInput]:
        """Gives each address's side, or why it has none. It loads all their recordings at once."""
        meant = {address: _interpret(address) for address in addresses}
        owners = find_recordings_of(self._connection, {side for _, side, _ in meant.values() if side})
        names = [file for file, side, _ in meant.values() if file and not side]
        positions = self.index.find(names) if names else {}
        self.load(owners.values())
        self.load(self.files[found[0]].recording for found in positions.values() if found)

        def find_side(file: str | None, side: str | None, channel: int | None) -> Side:
            if side:
                return self._get_side_by_id(side, owners.get(side), channel)
            if file:
                return self.get_side(self.get_only_file(file, positions[file]), channel)
            raise BadInput("names no file and no side.")

        return {address: attempt(find_side, *meant[address]) for address in meant}

    def load(self, recordings: Iterable[str]) -> None:
        missing = set(recordings).difference(self.recordings)
        if missing:
            self.recordings |= load_recordings(self._corpus, self._connection, missing)

    def get_only_file(self, name: str, positions: list[int]) -> OriginalFile:
        """Gives the file that the index found for a name. None, or several, is an error."""
        if not positions:
            raise self.explain_absence(name)
        if len(positions) > 1:
            raise BadInput(self.index.describe_ambiguity(name, positions))
        return self.files[positions[0]]

    def get_side(self, file: OriginalFile, channel: int | None) -> Side:
        """Gives a side of a file whose recording is loaded. Where there is only one, it needs no channel."""
        sides = self.recordings[file.recording].sides
        wanted = file.channel if channel is None else channel_name(channel)
        if file.channel not in (None, wanted):
            raise BadInput(f"{file.name} is channel {file.channel} of its call, and not channel {wanted}.")
        for side in sides:
            if side.channel == wanted or (wanted is None and len(sides) == 1):
                return side
        listed = " and ".join(side.channel for side in sides)
        if wanted is None:
            raise BadInput(f"needs a channel, since the recording has sides {listed}.")
        raise BadInput(f"{file.name} has no side {wanted}, only {listed}.")

    def explain_absence(self, name: str, remedy: str = "") -> BadInput:
        """Says why no file has this name. Its rows cannot be passed over if they may mean a side without one."""
        if self.without_original:
            return BadInput(
                f'no file is known as "{name}". {self.describe_erasure()} If this is one of them, name it in a '
                "`side` column, or with --file for an annotation file. If not, leave this out of the import."
            )
        problem = self.index.describe_absence(name)
        if self._has_erased_originals:
            problem += " It may have been erased."
        return NoSuchFile(problem, remedy)

    def describe_erasure(self) -> str:
        sides = self.without_original
        return (
            f"An erasure destroyed the file name of {count(len(sides), 'side')} that the corpus still has "
            f"({join_abridged(sides, len(sides), _MOST_NAMED)}); `corpus sides --reveal` shows no file there."
        )

    @cached_property
    def _has_erased_originals(self) -> bool:
        return has_erased_originals(self._connection)

    def _keep_delivered(self, files: Iterable[OriginalFile]) -> list[OriginalFile]:
        return [file for file in files if self._delivered is None or file.recording in self._delivered]

    def _get_side_by_id(self, id: str, recording: str | None, channel: int | None) -> Side:
        if recording is None:
            raise BadInput(f'there is no side "{id}". `corpus sides` lists them.')
        side = self.recordings[recording].side(id)
        if channel not in (None, side.index):
            raise BadInput(f"side {id} is channel {side.channel}, which the row contradicts.")
        return side


def attempt(
    find: Callable[Arguments, Result], *arguments: Arguments.args, **keywords: Arguments.kwargs
) -> Result | BadInput:
    """Gives what `find` gives, or else its refusal, so that all bad rows can be reported together."""
    try:
        return find(*arguments, **keywords)
    except BadInput as error:
        return error.with_traceback(None)


def _interpret(address: Address) -> Address:
    """Reads a side such as "a" or "left" as a channel, which is what many mean by it."""
    file, side, channel = address
    if not side:
        return address
    if file and channel is None:
        with suppress(BadInput):
            return file, None, parse_channel(side)
    return file, side.casefold(), channel


def _fold(path: str) -> str:
    # macOS stores é as two characters, and a sheet holds it as one.
    return unicodedata.normalize("NFC", path).casefold().replace("\\", "/")


def _drop_folders(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]


def _drop_extension(name: str) -> str:
    return _EXTENSION.sub("", name)
