"""`corpus db`."""

from typing import Annotated

import typer

from corpus.cli.options import CUSTODY, corpus_folder, example, open_corpus

app = typer.Typer()
db = typer.Typer(no_args_is_help=True, help="Show, upgrade or move the database.")
app.add_typer(db, name="db", rich_help_panel=CUSTODY, epilog=example("corpus db status"))


@db.command(epilog=example("corpus db status"))
def status(context: typer.Context) -> None:
    """Show where the database is, and whether its schema is this release's."""
    from corpus.cli.output import say
    from corpus.errors import count
    from corpus.store.migrate import schema_status

    found = schema_status(corpus_folder(context))
    if found.stored != found.needed:
        advice = f"this release needs {found.needed}: run `corpus db upgrade`"
    elif found.pending_repairs:
        advice = f"{count(found.pending_repairs, 'recording')} not yet repaired: run `corpus db upgrade`"
    else:
        advice = "up to date"
    say(f"database  {found.database}\nschema    {found.stored} ({advice})")


@db.command(epilog=example("corpus db upgrade"))
def upgrade(context: typer.Context) -> None:
    """Bring a corpus of an earlier release up to date, and repair its audio. Repeat it if it is interrupted."""
    from corpus.cli.output import say
    from corpus.cli.upgrading import run_upgrade

    if not run_upgrade(corpus_folder(context)):
        say("The corpus is up to date.")


@db.command(epilog=example("corpus db move postgresql://USER@HOST/NAME"))
def move(
    context: typer.Context, url: Annotated[str, typer.Argument(help="An empty PostgreSQL database.")]
) -> None:
    """Move the database from SQLite to PostgreSQL. The vault stays in the corpus's folder."""
    from corpus.cli.advice import advise_password
    from corpus.cli.output import say
    from corpus.custody.moving import move_database

    say(f"The database is now {move_database(open_corpus(context), url)}, and the SQLite file is gone.")
    advise_password(url)
