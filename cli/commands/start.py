"""Declares the commands to start with: `corpus demo`, `corpus init` and `corpus whoami`."""

import shlex
import shutil
import sys
from contextlib import AbstractContextManager
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from corpus.cli.options import START, example, open_corpus

app = typer.Typer()


@app.command(rich_help_panel=START, epilog=example("corpus demo"))
def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to build it.")] = Path("demo"),
) -> None:
    """Build a small corpus from synthetic voices, export it and validate a recogniser on it."""
    from corpus.cli.output import note, progress_bar, say
    from corpus.demo.build import build_demo
    from corpus.parallel import Progress

    def start_step(name: str) -> AbstractContextManager[Progress]:
        note(f"{name} ...")
        return progress_bar(name)

    made = build_demo(folder, start_step)
    exports = (folder / f"export-{number}" for number in count(2))
    out = next(path for path in exports if not path.exists())
    say(f"The demo corpus is in {folder}. Its voices are synthetic, and its labels and numbers are made up.")
    say(f"  the calls and sheets that went in   {made.delivery}")
    say(f"  calibration and test sets           {made.out}")
    say(f"  validation report, for a browser    {made.report}")
    say("\nSome sides still wait to be annotated and verified. Try these:\n")
    for arguments in (
        ["status"],
        ["annotate"],
        ["verify"],
        ["sides", "--where", "noise=intermediate", "--where", "sex=female"],
        ["plan", made.request],
        ["export", made.request, out, "--audio"],
    ):
        say("  " + shlex.join([_spell_command(), "-C", str(folder), *map(str, arguments)]))


@app.command(rich_help_panel=START, epilog=example("corpus init lab --region GB --timezone Europe/London"))
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    region: Annotated[
        str, typer.Option(metavar="CODE", help="Where numbers without a country code are: GB, NL.")
    ],
    timezone: Annotated[str, typer.Option(metavar="ZONE", help="Where times without an offset are.")],
    fields: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Fields to add to the default set.")
    ] = None,
    database: Annotated[
        str, typer.Option(metavar="URL", help="An empty PostgreSQL database, for a team. Otherwise SQLite.")
    ] = "",
    solo: Annotated[bool, typer.Option("--solo", help="Let people verify their own work.")] = False,
    name: Annotated[str | None, typer.Option(help="Your name in the log. Otherwise your login name.")] = None,
) -> None:
    """Make an empty corpus, with you as its manager."""
    from corpus.cli.advice import advise_backup, advise_password
    from corpus.cli.output import note, say
    from corpus.formats.fields_file import read_fields
    from corpus.store.creation import create_corpus

    declared = read_fields(fields) if fields else None
    with create_corpus(
        folder, region=region, timezone=timezone, fields=declared, solo=solo, database_url=database, name=name
    ) as corpus:
        say(f"Made the corpus {folder}, with {corpus.me.name} as its manager.")
        advise_password(database)
        advise_backup(corpus)
    note(f"Next: corpus -C {shlex.quote(str(folder))} ingest FOLDER --sheet FILE")


@app.command(rich_help_panel=START, epilog=example("corpus whoami --key"))
def whoami(
    context: typer.Context,
    key: Annotated[
        bool, typer.Option("--key", help="Print only your public key, for a manager to add.")
    ] = False,
) -> None:
    """Show your identity, and your role in the corpus."""
    from corpus.cli.output import say
    from corpus.store.keys import Identity

    identity = Identity.load()
    if key:
        say(identity.public)
        return
    say(f"identity  {identity.path}\nkey       {identity.public}")
    me = open_corpus(context).me
    say(f"name      {me.name}\nrole      {me.role}\nlanguages {', '.join(me.languages) or '-'}")


def _spell_command() -> str:
    """Says how to call this installation, whose virtual environment may not be active."""
    own = shutil.which("corpus", path=Path(sys.executable).parent) or shutil.which(sys.argv[0])
    if own is None or own == shutil.which("corpus"):
        return "corpus"
    if Path.cwd() in Path(own).parent.parents:
        return str(Path(own).relative_to(Path.cwd()))
    return own
