"""What the three imports share: their options, their result, and their refusals."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from sqlalchemy import Connection, exists, select

from corpus.errors import BadInput, Problems, count
from corpus.formats.cells import parse_channel
from corpus.formats.tables import Faults
from corpus.intake.discovery import FileIndex
from corpus.parallel import Progress
from corpus.records.changes import Alongside, Edit, preview_edits, save_edits
from corpus.records.deliveries import OriginalFile, list_files
from corpus.records.recording import Recording, Side
from corpus.records.recording_rows import find_recordings_of, load_recordings
from corpus.store import tables
from corpus.store.corpus import Corpus
from corpus.store.ids import channel_name

Address = tuple[str | None, str | None, int | None]
"""A row's file, side and channel."""

_SIDES_SHOWN = 3


class NoSuchFile(BadInput):
    """Rows with this fault can be passed over."""


class StoredFiles:
    """The originals of the corpus, or of one delivery. Their names are decrypted only if a row names a file."""

    def __init__(self, corpus: Corpus, connection: Connection, delivery: str | None) -> None:
        self._corpus, self._connection, self._within = corpus, connection, None
        if delivery is not None:
            theirs = tables.recordings.c.delivery == delivery.strip().casefold()
            self._within = set(connection.scalars(select(tables.recordings.c.id).where(theirs)))
            if not self._within:
                raise BadInput(f'There is no delivery "{delivery}". `corpus deliveries` lists them.')

    @cached_property
    def files(self) -> list[OriginalFile]:
        if self._corpus.sealed:
            raise BadInput("This corpus is sealed, and no longer knows its files' names. Use a side column.")
        found = list_files(self._corpus, self._connection)
        return [file for file in found if self._within is None or file.recording in self._within]

    @cached_property
    def index(self) -> FileIndex:
        return FileIndex([file.path for file in self.files], the_sheets_own=self._within is not None)

    @cached_property
    def survivors(self) -> dict[str, OriginalFile]:
        """The sides that outlived their original when the other party was erased. Each is a file named by its id."""
        sides = tables.sides.c
        has_original = exists().where(tables.originals.c.recording == sides.recording)
        query = select(sides.id, sides.recording, sides.channel).where(~has_original).order_by(sides.id)
        return {
            id: OriginalFile(id, id, recording, channel)
            for id, recording, channel in self._connection.execute(query)
            if self._within is None or recording in self._within
        }

    def explain_absence(self, name: str, remedy: str = "") -> BadInput:
        """Says why no file has this name. Its rows cannot be passed over if it may be a survivor's."""
        if self.survivors:
            return BadInput(
                f'no file is known as "{name}". {self.describe_erasure()} If this is one of them, name it in a '
                "`side` column, or with --file for an annotation file. If not, leave this out of the import."
            )
        erased = " It may have been erased." if self._any_erased else ""
        return NoSuchFile(f"{self.index.absence(name)}{erased} {remedy}".strip())

    def describe_erasure(self) -> str:
        shown = ", ".join(list(self.survivors)[:_SIDES_SHOWN])
        more = " and more" if len(self.survivors) > _SIDES_SHOWN else ""
        return (
            f"An erasure destroyed the file name of {count(len(self.survivors), 'side')} that the corpus still "
            f"has ({shown}{more}); `corpus sides --reveal` shows no file there."
        )

    @cached_property
    def _any_erased(self) -> bool:
        return bool(self._connection.scalar(select(exists().where(tables.originals.c.object.is_(None)))))


class SideFinder:
    """Looks up all addresses at once, and loads their recordings."""

    def __init__(self, corpus: Corpus, connection: Connection, stored: StoredFiles) -> None:
        self._corpus, self._connection, self.stored = corpus, connection, stored
        self.recordings: dict[str, Recording] = {}

    def find(self, addresses: Iterable[Address]) -> dict[Address, Side | BadInput]:
        meant = {address: _as_meant(address) for address in addresses}
        owners = find_recordings_of(self._connection, {side for _, side, _ in meant.values() if side})
        names = [file for file, side, _ in meant.values() if file and not side]
        found = self.stored.index.find(names) if names else defaultdict(list)
        self.load(
            [*owners.values(), *(self.stored.files[hits[0]].recording for hits in found.values() if hits)]
        )
        places: dict[Address, Side | BadInput] = {}
        for address, (file, side, channel) in meant.items():
            try:
                if side:
                    places[address] = self._by_id(side, owners.get(side), channel)
                elif file:
                    places[address] = self.side_of(self.one_file(file, found[file]), channel)
                else:
                    raise BadInput("names no file and no side.")
            except BadInput as error:
                places[address] = error.with_traceback(None)
        return places

    def load(self, recordings: Iterable[str]) -> None:
        missing = set(recordings).difference(self.recordings)
        self.recordings |= load_recordings(self._corpus, self._connection, missing)

    def one_file(self, name: str, positions: list[int]) -> OriginalFile:
        if not positions:
            raise self.stored.explain_absence(name)
        if len(positions) > 1:
            raise BadInput(self.stored.index.ambiguity(name, positions))
        return self.stored.files[positions[0]]

    def side_of(self, file: OriginalFile, channel: int | None) -> Side:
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

    def _by_id(self, id: str, recording: str | None, channel: int | None) -> Side:
        if recording is None:
            raise BadInput(f'there is no side "{id}". `corpus sides` lists them.')
        side = self.recordings[recording].side(id)
        if channel not in (None, side.index):
            raise BadInput(f"side {id} is channel {side.channel}, which the row contradicts.")
        return side


def _as_meant(address: Address) -> Address:
    """Many call a channel a side."""
    file, side, channel = address
    if file and side and channel is None:
        try:
            return file, None, parse_channel(side)
        except BadInput:
            pass
    return file, side and side.casefold(), channel


@dataclass(frozen=True)
class ImportOptions:
    """How an import treats what is stored.

    replace       correct stored values that differ, where they would be refused
    delivery      look for files only in this delivery
    skip_missing  pass over rows whose file is not in the corpus, where they would be refused
    """

    dry_run: bool = False
    replace: bool = False
    delivery: str | None = None
    skip_missing: bool = False


AS_USUAL = ImportOptions()


@dataclass
class Imported:
    """What an import did or, on a dry run, would do. It counts sides; for calls, recordings."""

    changed: int = 0
    unchanged: int = 0
    annotated: int = 0
    """Sides that were new."""
    unverified: int = 0
    """Sides that must be verified again."""
    new_speakers: int = 0
    relabelled_speakers: int = 0
    replaced: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def refuse_faults(
    faults: Sequence[Faults], conflicts: Faults | None, options: ImportOptions, whole: Sequence[str] = ()
) -> None:
    """`whole` is what is wrong with whole files."""
    lines = [*whole, *(line for found in faults for line in found.lines())]
    causes = [count(len(lines), "problem")] if lines else []
    missing = any("is not in the corpus" in line for line in lines)
    if conflicts and not options.replace:
        lines += conflicts.lines()
        causes.append(
            f"{count(len(conflicts.indexes), 'row')} in conflict with the corpus (--replace corrects it)"
        )
    if causes:
        remedy = " --skip-missing passes over files that are not in the corpus." * missing
        raise Problems(f"Nothing was imported: {' and '.join(causes)}.{remedy}", lines)


def skipped_note(rows: int) -> list[str]:
    return [f"Passed over, since the file is not in the corpus: {count(rows, 'row')}."] if rows else []


def kept_note(columns: Mapping[str, int], options: ImportOptions) -> list[str]:
    """`columns` counts the empty cells that have a stored value, which someone who corrects may think gone."""
    listed = ", ".join(f"{name} in {count(rows, 'row')}" for name, rows in columns.items() if rows)
    return [f"Stored values stay where a cell is empty: {listed}."] if listed and options.replace else []


def apply_edits(
    corpus: Corpus,
    action: str,
    edits: Mapping[str, Edit],
    before: Mapping[str, Recording],
    result: Imported,
    options: ImportOptions,
    progress: Progress,
    alongside: Alongside | None = None,
) -> None:
    """Makes the edits, unless it is a dry run, and counts their effects. `before` goes by recording."""
    if options.dry_run:
        with corpus.read() as connection:
            after = {new.id: new for _, new in preview_edits(corpus, connection, edits)}
    else:
        changed = save_edits(corpus, action, edits.values(), in_transaction=alongside, progress=progress)
        after = {new.id: new for new in changed.values()}
    result.changed = len(edits)
    for id, new in after.items():
        was = {side.id: side.state for side in before[id].sides}
        for side in new.sides:
            if side.state == "annotated":
                result.annotated += was[side.id] == "new"
                result.unverified += was[side.id] == "verified"
