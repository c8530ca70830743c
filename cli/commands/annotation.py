"""`corpus annotate` and `corpus verify`."""

import gc
import os
import sys
from typing import TYPE_CHECKING, Literal

import typer

from corpus.cli.options import ANNOTATORS, Where, conditions, example, open_corpus

if TYPE_CHECKING:
    from corpus.annotation.session import Session
    from corpus.audio.playback import Player

app = typer.Typer()


@app.command(
    rich_help_panel=ANNOTATORS, epilog=example("corpus annotate", "corpus annotate --where case=48213")
)
def annotate(context: typer.Context, where: Where = None) -> None:
    """Listen to new sides: say who speaks, zero what identifies, and label them."""
    _sit(context, "annotate", where)


@app.command(
    rich_help_panel=ANNOTATORS, epilog=example("corpus verify", "corpus verify --where language=tur")
)
def verify(context: typer.Context, where: Where = None) -> None:
    """Listen to others' annotated sides as they will be released, and accept or return them."""
    _sit(context, "verify", where)


def _sit(context: typer.Context, stage: Literal["annotate", "verify"], where: list[str] | None) -> None:
    # Textual reads this on import. At its own 60 a second, a frame can wait 16 ms for its turn.
    os.environ.setdefault("TEXTUAL_FPS", "500")
    gc.disable()  # Imports make no garbage, and looking for it takes a fifth of their time.
    context.call_on_close(gc.enable)
    from corpus.cli.output import note
    from corpus.errors import CorpusError, count
    from corpus.tui.app import DeskApp
    from corpus.tui.keys import load_keymap

    def open_desk() -> "Session":
        from corpus.annotation.session import Session

        corpus = open_corpus(context)
        return context.with_resource(Session(corpus, stage, conditions(where, corpus)))

    def sit() -> "tuple[Session, Player]":
        from corpus.audio.playback import Player

        seat = open_desk(), Player()
        gc.freeze()
        gc.enable()
        return seat

    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        open_desk()  # Its refusals say more.
        raise CorpusError(f"`corpus {stage}` needs a terminal. Over SSH, use `ssh -t`.")
    terminal = DeskApp(sit, load_keymap())
    if refusal := terminal.run():
        raise refusal
    if terminal.return_code:
        raise typer.Exit(terminal.return_code)
    note(f"You finished {count(len(terminal.work.desk.finished), 'side')}. Everything is saved.")
