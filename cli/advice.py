"""Runs an upgrade for `db upgrade` and `restore`, and says what it found."""

from collections.abc import Iterable
from pathlib import Path

from corpus.cli.output import note, progress_bar, say
from corpus.custody.upgrade import upgrade_corpus
from corpus.errors import Problems, count
from corpus.export.history import Exported, list_exports
from corpus.records.repairs import Totals
from corpus.store.corpus import Corpus
from corpus.store.database import has_password


def advise_backup(corpus: Corpus) -> None:
    holder = corpus.identity.path if corpus.me.role == "manager" else "the manager's"
    note(
        f"The only key to this corpus is one identity file ({holder}), and there is no backup. If that file "
        "is lost, so is the corpus. A manager should run `corpus backup FILE`, or add a second manager."
    )


def advise_password(url: str) -> None:
    if url and has_password(url):
        note("The password was not saved. From now on, give it in ~/.pgpass or in PGPASSWORD.")


def run_upgrade(folder: Path) -> bool:
    """Tells whether there was anything to do."""
    with progress_bar("Repairing recordings") as progress:
        result = upgrade_corpus(folder, progress=progress)
    if result.copy:
        say(f"Upgraded the schema. The database as it was is in {result.copy}, which you may delete.")
    if result.repaired:
        say(
            f"Judged the speech and echo of {count(result.repaired, 'recording')} again, and measured them anew."
        )
    if result.repaired or result.problems:
        _report_sides(result.totals)
    with Corpus.open(folder) as corpus:
        warn_of_exports(list_exports(corpus))
    if result.problems:
        raise Problems(
            "These recordings could not be repaired, and cannot be exported. Put their vault files back from a "
            "copy and repeat `corpus db upgrade`, or remove them with `corpus erase --recording`:",
            result.problems,
        )
    return bool(result.copy or result.repaired)


def warn_of_exports(exports: Iterable[Exported]) -> None:
    """Names each export that holds audio which an upgrade has since zeroed."""
    for export in exports:
        if export.zeroed_by_upgrade:
            recipient = f" for {export.recipient}" if export.recipient else ""
            note(
                f"Export {export.export} of {export.time:%Y-%m-%d}{recipient} holds audio that is now zeroed, in "
                f"{count(export.zeroed_by_upgrade, 'side')}. It may be the echo of a name, or of an erased person. "
                "Have that export destroyed, and export again."
            )


def _report_sides(totals: Totals) -> None:
    if totals.zeroed:
        say(f"More echo is now zeroed in {count(len(totals.zeroed), 'side')}.")
    if totals.unheard:
        say(
            f"Marked as approved, since the log shows that they were accepted unheard: {_list(totals.unheard)}"
        )
    if totals.alone:
        say(
            "The other party of these sides was destroyed earlier, so a late echo could be told only by its level "
            f"and timing. Listen for a second voice, and for spans that took too much: {_list(totals.alone)}"
        )


def _list(sides: Iterable[str]) -> str:
    return " ".join(sorted(sides))
