"""Holds what the imports of calls, labels and spans share: their options, refusals, dry runs and result."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from corpus.errors import BadInput, Problems, count
from corpus.formats.tables import Faults
from corpus.intake.matching import NoSuchFile
from corpus.parallel import Progress, no_progress
from corpus.records.changes import preview_edits, save_edits
from corpus.records.recording import Recording
from corpus.records.rules import Edit
from corpus.store.corpus import Corpus, Transaction
from corpus.store.roster import Right

_MOST_ROWS_NAMED = 12  # for each value that is replaced


@dataclass(frozen=True)
class ImportOptions:
    """How an import treats what is stored."""

    dry_run: bool = False
    replace: bool = False  # correct stored values that differ, where they would be refused
    delivery: str | None = None  # look for files only in this delivery
    skip_missing: bool = False  # pass over rows whose file is not in the corpus, where they would be refused


AS_USUAL = ImportOptions()


@dataclass
class Imported:
    """What an import did or, on a dry run, would do. It counts sides; for calls, recordings."""

    changed: int = 0
    unchanged: int = 0
    annotated: int = 0  # sides that were new
    unverified: int = 0  # sides that must be verified again
    new_speakers: int = 0
    relabelled_speakers: int = 0
    replaced: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class ImportRun:
    """One import, from its first bad row to its `result`. Only a manager can start one."""

    def __init__(self, corpus: Corpus, options: ImportOptions, progress: Progress = no_progress) -> None:
        corpus.require(Right.MANAGE)
        self.corpus = corpus
        self.options = options
        self.result = Imported()
        self.empty_cells = Counter[str]()  # by column, the empty cells that have a stored value
        self._progress = progress
        self._rows_without_file = 0

    def reject_row(self, faults: Faults, index: int, error: BadInput) -> None:
        """Notes why a row means no side, unless the user has asked to pass over such rows."""
        if isinstance(error, NoSuchFile):
            self._rows_without_file += 1
            if self.options.skip_missing:
                return
        faults.add(index, str(error))

    def note_skipped_rows(self) -> None:
        if self.options.skip_missing and self._rows_without_file:
            rows = count(self._rows_without_file, "row")
            self.result.notes.append(f"Passed over, since the file is not in the corpus: {rows}.")

    def note_empty_cells(self) -> None:
        """Says which stored values stay, since someone who corrects a sheet may think that they are gone."""
        if self.options.replace and self.empty_cells:
            listed = ", ".join(f"{name} in {count(rows, 'row')}" for name, rows in self.empty_cells.items())
            self.result.notes.append(f"Stored values stay where a cell is empty: {listed}.")

    def refuse_problems(self, problems: Sequence[str], conflicts: Faults | None = None) -> None:
        """Refuses the whole import if anything is wrong. `conflicts` with the corpus are, unless they replace it."""
        lines = list(problems)
        causes = [count(len(problems), "problem")] if problems else []
        if conflicts and self.options.replace:
            self.result.replaced = conflicts.lines(at_most=_MOST_ROWS_NAMED)
        elif conflicts:
            lines += conflicts.lines()
            rows = count(len(conflicts.indexes), "row")
            causes.append(f"{rows} in conflict with the corpus (--replace corrects it)")
        if not causes:
            return
        summary = f"Nothing was imported: {' and '.join(causes)}."
        if self._rows_without_file and not self.options.skip_missing:
            summary += " --skip-missing passes over files that are not in the corpus."
        raise Problems(summary, lines)

    def save_edits(
        self,
        action: str,
        edits: Mapping[str, Edit],
        before: Mapping[str, Recording],
        in_transaction: Callable[[Transaction], None] | None = None,
    ) -> None:
        """Saves the edits, unless it is a dry run, and counts their effects. `before` goes by recording."""
        if self.options.dry_run:
            with self.corpus.read() as connection:
                after = [new for _, new in preview_edits(self.corpus, connection, edits)]
        else:
            saved = save_edits(
                self.corpus, action, edits.values(), in_transaction=in_transaction, progress=self._progress
            )
            after = list(saved.values())
        annotated = {side.id for recording in after for side in recording.sides if side.state == "annotated"}
        old_states = Counter(
            side.state for recording in before.values() for side in recording.sides if side.id in annotated
        )
        self.result.changed = len(edits)
        self.result.annotated = old_states["new"]
        self.result.unverified = old_states["verified"]
