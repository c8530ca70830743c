"""Gathers the commands of `corpus`, and turns refusals into messages and exit codes."""

import gc
import os
import pkgutil
import stat
import sys
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from corpus.cli import commands
from corpus.cli.options import PANELS
from corpus.errors import CorpusError
from corpus.parallel import interruptible

_EXIT_CLOSED_PIPE = 141  # as a shell reports SIGPIPE


class Commands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        """Lists the commands in the order of the panels of --help."""
        panels = {name: getattr(command, "rich_help_panel", None) for name, command in self.commands.items()}
        order = {panel: index for index, panel in enumerate(PANELS)}
        return sorted(panels, key=lambda name: order.get(str(panels[name]), len(order)))

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if "-C" in args:
            ctx.fail("-C DIR goes before the command, as in: corpus -C lab status")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        try:
            result = super().invoke(ctx)
            sys.stdout.flush()
            return result
        except BrokenPipeError:
            # The reader has what it wanted. Python would complain again when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(_EXIT_CLOSED_PIPE) from None
        except (CorpusError, OSError) as error:
            from corpus.cli.output import note

            note(_describe_error(error))
            raise typer.Exit(1) from None


def _describe_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return str(error)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("forensic-corpus"))
        raise typer.Exit


# A traceback's locals could hold names or keys, so the decorated kind is off.
app = typer.Typer(name="corpus", cls=Commands, no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def declare_options(
    directory: Annotated[
        Path | None,
        typer.Option(
            "-C",
            metavar="DIR",
            help="The corpus. Otherwise CORPUS_DIR, or the nearest folder upward with a corpus.toml.",
        ),
    ] = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Build a pseudonymised corpus of recorded calls, and validate speaker recognition on it."""


for _module in pkgutil.iter_modules(commands.__path__):
    app.add_typer(import_module(f"{commands.__name__}.{_module.name}").app)


def main() -> None:
    gc.set_threshold(50_000, 100)  # at the defaults, collecting takes a third of any work on many rows
    # This also closes what a library or a user's model writes. The umask can be read only by setting it.
    os.umask(os.umask(0o077) | stat.S_IRWXO)
    with interruptible():
        app()
