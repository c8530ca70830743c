"""`corpus check`, `corpus backup` and `corpus restore`."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from corpus.cli.options import CUSTODY, example, open_corpus

if TYPE_CHECKING:
    from corpus.custody.witnesses import Witness
    from corpus.store.corpus import Corpus

app = typer.Typer()


@app.command(
    rich_help_panel=CUSTODY, epilog=example("corpus check", "corpus check --manifest out/manifest.json")
)
def check(
    context: typer.Context,
    manifest: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="An export or its manifest: finds a log that was cut short since."),
    ] = None,
    backup: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="A backup, to the same end. No passphrase is needed."),
    ] = None,
) -> None:
    """Prove the vault, the log and every verified side."""
    from corpus.custody.witnesses import backup_witness, manifest_witness

    corpus = open_corpus(context)
    _check(corpus, [*map(manifest_witness, manifest or ()), *map(backup_witness, backup or ())])


@app.command(rich_help_panel=CUSTODY, epilog=example("corpus backup /media/safe/lab-2027-01.backup"))
def backup(
    context: typer.Context, file: Annotated[Path, typer.Argument(help="A new file, on another disk.")]
) -> None:
    """Write the whole corpus to one file, under a passphrase (asked for, or CORPUS_BACKUP_PASSPHRASE)."""
    from corpus.cli.output import note, progress_bar, say
    from corpus.custody.backup import back_up, check_destination
    from corpus.errors import Problems, count

    corpus = open_corpus(context)
    check_destination(corpus, file)
    passphrase = _passphrase(twice=True)
    with progress_bar("Backing up") as progress:
        made = back_up(corpus, file, passphrase, progress)
    say(f"Backup {made.id} is in {file}, with {count(made.files, 'vault file')}.")
    note("The passphrase alone opens it, originals and names included. Keep the two apart.")
    if made.damaged:
        raise Problems("These vault files were already damaged or missing. Run `corpus check`:", made.damaged)


@app.command(rich_help_panel=CUSTODY, epilog=example("corpus restore /media/safe/lab-2027-01.backup lab"))
def restore(
    file: Annotated[Path, typer.Argument(help="What `corpus backup` wrote.")],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    name: Annotated[
        str | None, typer.Option(help="Your name in the log, if it does not know you yet.")
    ] = None,
) -> None:
    """Make a working corpus from a backup and its passphrase, with you as a manager."""
    from corpus.cli.output import note, progress_bar, say
    from corpus.cli.upgrading import run_upgrade
    from corpus.custody import restore as restoring
    from corpus.store.corpus import Corpus
    from corpus.store.identity import Identity

    restoring.check_restorable(file, folder, Identity.load())
    passphrase = _passphrase(twice=False)
    with progress_bar("Restoring") as progress:
        label = restoring.restore(file, folder, passphrase, name, progress=progress)
    with Corpus.open(folder) as corpus:
        say(f"Restored {folder} as it was at {label.time}, on SQLite, with {corpus.me.name} as a manager.")
        note(
            "Repeat every erasure, restriction and removal of a member that was made since: the backup has none."
        )
        run_upgrade(folder)
        _check(corpus, [])


def _check(corpus: "Corpus", witnesses: list["Witness"]) -> None:
    from corpus.cli.output import progress_bar, say
    from corpus.custody.check import check as prove
    from corpus.errors import CorpusError, count

    with progress_bar("Checking") as progress:
        found = prove(corpus, witnesses, progress)
    if found.faults:
        say("\n".join(found.faults))
        raise CorpusError(f"The check found {count(len(found.faults), 'fault')}.")
    entries = count(found.entries, "log entry", "log entries")
    say(f"Sound: {count(found.sides, 'side')}, {count(found.files, 'vault file')} and {entries}.")


def _passphrase(twice: bool) -> str:
    from getpass import getpass

    from corpus.errors import BadInput

    if given := os.environ.get("CORPUS_BACKUP_PASSPHRASE"):
        return given
    if not sys.stdin.isatty():
        raise BadInput("There is no terminal to ask for the passphrase. Set CORPUS_BACKUP_PASSPHRASE.")
    typed = getpass("Passphrase: ")
    if twice and getpass("Again: ") != typed:
        raise BadInput("The two passphrases differ. Nothing was written.")
    return typed
