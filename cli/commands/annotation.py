"""Defines `corpus annotate` and `corpus verify`, which run the terminal UI."""

import gc
import os
import sys
from typing import TYPE_CHECKING, Literal

import typer

from corpus.cli.options import ANNOTATORS, Where, example, open_corpus, parse_where

if TYPE_CHECKING:
    from corpus.annotation.session import Session

app = typer.Typer()


@app.command(
    rich_help_panel=ANNOTATORS, epilog=example("corpus annotate", "corpus annotate --where case=48213")
)
def annotate(context: typer.Context, where: Where = None) -> None:
    """Listen to new sides: say who speaks, zero what identifies, and label them."""
    _run_terminal(context, "annotate", where)


@app.command(
    rich_help_panel=ANNOTATORS, epilog=example("corpus verify", "corpus verify --where language=tur")
)
def verify(context: typer.Context, where: Where = None) -> None:
    """Listen to others' annotated sides as they will be released, and accept or return them."""
    _run_terminal(context, "verify", where)


def _run_terminal(context: typer.Context, stage: Literal["annotate", "verify"], where: Where) -> None:
    # Textual reads this on import. At its own 60 a second, a frame can wait 16 ms for its turn.
    os.environ.setdefault("TEXTUAL_FPS", "500")
    gc.disable()  # Imports make no garbage, and looking for it takes a fifth of their time.
    context.call_on_close(gc.enable)
    from corpus.cli.output import note
    from corpus.errors import CorpusError, count
    from corpus.tui.app import AnnotatorApp
    from corpus.tui.bindings import load_keymap

    def open_session() -> "Session":
        from corpus.annotation.session import Session

        corpus = open_corpus(context)
        session = context.with_resource(Session(corpus, stage, parse_where(where, corpus)))
        gc.freeze()
        gc.enable()
        return session

    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        open_session()  # Its refusals say more.
        raise CorpusError(f"`corpus {stage}` needs a terminal. Over SSH, use `ssh -t`.")
    terminal = AnnotatorApp(open_session, load_keymap())
    refusal = terminal.run()
    if refusal:
        raise refusal
    if terminal.return_code:
        raise typer.Exit(terminal.return_code)
    note(f"You finished {count(len(terminal.side_screen.session.finished), 'side')}. Everything is saved.")
