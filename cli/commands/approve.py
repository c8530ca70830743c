"""`corpus approve`."""

import typer

from corpus.cli.options import INTAKE, Reason, Where, Yes, conditions, example, open_corpus

app = typer.Typer()


@app.command(rich_help_panel=INTAKE, epilog=example('corpus approve --reason "checked before delivery"'))
def approve(context: typer.Context, reason: Reason, where: Where = None, yes: Yes = False) -> None:
    """Vouch for annotated sides that were checked elsewhere, so that they can be exported."""
    from corpus.cli.output import confirm, note, progress_bar, say
    from corpus.errors import count
    from corpus.records import approval

    corpus = open_corpus(context)
    planned = approval.plan_approval(corpus, conditions(where, corpus))
    if planned.own_work:
        note(f"Left out, as you annotated them yourself: {count(planned.own_work, 'side')}.")
    if planned.sharing_speaker:
        note(
            "Left out, as another side of the recording has the same speaker: "
            f"{count(planned.sharing_speaker, 'side')}. `corpus check` names them."
        )
    if not planned.sides:
        say("No annotated side waits for your approval." + " None matches --where." * bool(where))
        return
    note(
        f"This passes {count(planned.sides, 'side')} without a second listener. "
        f"{planned.without_spans:,} of them {'has' if planned.without_spans == 1 else 'have'} no anonymise span."
    )
    confirm("Approve them?", yes)
    with progress_bar("Anonymising") as progress:
        approval.approve(corpus, planned, reason, progress)
    say(f"Approved {count(planned.sides, 'side')}.")
