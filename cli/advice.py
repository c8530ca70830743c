"""Gives the advice that several commands share."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from corpus.cli.output import note
from corpus.errors import count
from corpus.store.corpus import Corpus
from corpus.store.database import has_password

if TYPE_CHECKING:
    from corpus.export.history import Exported


def advise_backup(corpus: Corpus) -> None:
    holder = corpus.identity.path if corpus.me.role == "manager" else "the manager's"
    note(
        f"The only key to this corpus is one identity file ({holder}), and there is no backup. If that file "
        "is lost, so is the corpus. A manager should run `corpus backup FILE`, or add a second manager."
    )


def advise_password(url: str) -> None:
    if url and has_password(url):
        note("The password was not saved. From now on, give it in ~/.pgpass or in PGPASSWORD.")


def warn_of_exports(exports: Iterable["Exported"]) -> None:
    """Names each export that holds audio which an upgrade has since zeroed."""
    for export in exports:
        if export.zeroed_by_upgrade:
            recipient = f" for {export.recipient}" if export.recipient else ""
            note(
                f"Export {export.export} of {export.time:%Y-%m-%d}{recipient} holds audio that is now zeroed, in "
                f"{count(export.zeroed_by_upgrade, 'side')}. It may be the echo of a name, or of an erased person. "
                "Have that export destroyed, and export again."
            )
