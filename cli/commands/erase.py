"""`corpus lookup`, `corpus restrict`, `corpus erase` and `corpus seal`."""

from typing import Annotated, TypeVar

import typer

from corpus.cli.options import CUSTODY, Form, Format, Reason, Yes, example, open_corpus

app = typer.Typer()

Key = TypeVar("Key", bound=str)


@app.command(rich_help_panel=CUSTODY, epilog=example('corpus lookup --number "07700 900500"'))
def lookup(
    context: typer.Context,
    number: Annotated[
        str | None, typer.Option(metavar="N", help="A telephone number, in any spelling.")
    ] = None,
    imei: Annotated[str | None, typer.Option(metavar="N", help="A handset.")] = None,
    imsi: Annotated[str | None, typer.Option(metavar="N", help="A SIM.")] = None,
    form: Format = Form.table,
) -> None:
    """Find a person's sides by their number, handset or SIM. It is logged."""
    from corpus.cli.output import show_rows
    from corpus.custody import lookup as finding
    from corpus.errors import BadInput
    from corpus.intake.identifiers import normalise

    given: dict[finding.Kind, str | None] = {"number": number, "imei": imei, "imsi": imsi}
    kind, text = _one_of(given)
    corpus = open_corpus(context)
    if (normalised := normalise(kind, text, corpus.settings.region)) is None:
        raise BadInput(f'"{text}" has no digits to look for.')
    listing = finding.lookup(corpus, kind, normalised)
    show_rows(listing.columns, listing.rows, form)


@app.command(
    rich_help_panel=CUSTODY,
    epilog=example(
        'corpus restrict --speaker 482913 --reason "objection pending"',
        "corpus restrict --held",
        'corpus restrict --speaker 482913 --other-person SIDE --reason "heard: a child"',
    ),
)
def restrict(
    context: typer.Context,
    speaker: Annotated[str | None, typer.Option(metavar="ID", help="The speaker's six digits.")] = None,
    reason: Reason = "",
    lift: Annotated[bool, typer.Option("--lift", help="End the restriction.")] = False,
    held: Annotated[
        bool, typer.Option("--held", help="Only list the sides that may be a restricted speaker's.")
    ] = False,
    other_person: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SIDE", help="Say that this held side is not the speaker's. Repeat it for more."
        ),
    ] = None,
    form: Format = Form.table,
) -> None:
    """Keep a speaker as evidence, but out of every export and queue, with the sides that may be theirs."""
    from corpus.cli.output import say, show_rows
    from corpus.custody import restrict as restricting
    from corpus.errors import count

    if sum([lift, held, bool(other_person)]) > 1:
        raise typer.BadParameter("Give at most one of --lift, --held and --other-person.")
    if held:
        listing = restricting.list_held(open_corpus(context), speaker)
        show_rows(listing.columns, listing.rows, form)
        return
    if speaker is None:
        raise typer.BadParameter("Name the speaker with --speaker.")
    corpus = open_corpus(context)
    if other_person:
        restricting.mark_other_person(corpus, speaker, other_person, reason)
        say(f"Marked as another person than speaker {speaker}: {', '.join(other_person)}")
    else:
        sides = count(restricting.restrict(corpus, speaker, reason, restricted=not lift), "side")
        state = "no longer restricted" if lift else "restricted"
        say(f"Speaker {speaker}, with {sides}, is {state}.")
    still_held = [row[0] for row in restricting.list_held(corpus, speaker).rows]
    if still_held:
        say(
            "These sides have the same number, handset or SIM, or the echo of a side that does, and are held out "
            f"of exports and queues: {', '.join(still_held)}\n"
            "Listen to them. Give a side to the speaker if it is theirs, and otherwise pass it as --other-person."
        )


@app.command(
    rich_help_panel=CUSTODY, epilog=example('corpus erase --speaker 482913 --reason "court order 27/114"')
)
def erase(
    context: typer.Context,
    reason: Reason,
    speaker: Annotated[str | None, typer.Option(metavar="ID", help="Every side of this speaker.")] = None,
    case: Annotated[
        str | None, typer.Option(metavar="ID", help="Every recording of a case: its number or name.")
    ] = None,
    recording: Annotated[str | None, typer.Option(metavar="ID", help="One recording.")] = None,
    yes: Yes = False,
) -> None:
    """Destroy a speaker's, a case's or a recording's audio, names, labels and pseudonyms."""
    from corpus.cli.output import confirm, note, progress_bar, say
    from corpus.custody import erase as erasing
    from corpus.errors import count

    given: dict[erasing.Kind, str | None] = {"speaker": speaker, "case": case, "recording": recording}
    kind, named = _one_of(given)
    corpus = open_corpus(context)
    planned = erasing.plan_erasure(corpus, kind, named)
    if not planned.done:
        note(
            f"This destroys {count(len(planned.sides), 'side')} of {kind} {planned.id}, and the originals of "
            f"{count(len(planned.recordings), 'recording')}. It cannot be undone."
        )
        if planned.survivors:
            note(f"{count(len(planned.survivors), 'side')} of other parties will stay, with the echo zeroed.")
        if planned.restricted:
            note(
                f"That includes what is kept as evidence of restricted speakers: {', '.join(planned.restricted)}"
            )
        if planned.lookalikes:
            note(
                f"These sides have the same number, handset or SIM, and stay: {', '.join(planned.lookalikes)}"
            )
        confirm("Erase?", yes)
    with progress_bar("Erasing") as progress:
        done = erasing.erase(corpus, planned, reason, progress)
    outcome = "was erased earlier, and nothing of that is left on the disk" if done.done else "is erased"
    say(f"{kind.capitalize()} {done.id} {outcome}.")
    for what, ids in (
        ("Exports that hold this data, to recall and destroy", done.exports),
        ("Exports of the other parties' sides, where this party may echo", done.echo_exports),
        ("Backups that hold this data, to replace", done.backups),
        ("Sides that are no longer held, and can be exported", done.freed),
    ):
        if ids:
            say(f"{what}: {', '.join(ids)}")
    _advise_on_wal(corpus.settings.database)


@app.command(rich_help_panel=CUSTODY, epilog=example("corpus seal"))
def seal(
    context: typer.Context,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask for the corpus's name.")] = False,
) -> None:
    """Destroy all but the verified, anonymised material, and the keys that lead back to people."""
    from corpus.cli.output import ask, note, progress_bar, say
    from corpus.custody import seal as sealing
    from corpus.errors import CorpusError, count

    corpus = open_corpus(context)
    planned, name = sealing.plan_seal(corpus), corpus.settings.name
    if not corpus.sealed:
        note(
            f"Sealing keeps {count(planned.verified, 'verified side')}, anonymised. It destroys, for good:\n"
            f"  {count(planned.unverified, 'side')} that nobody verified\n"
            f"  {count(planned.originals, 'original')}, with the names of files and cases\n"
            f"  {count(planned.names, 'speaker name')}, {count(planned.remarks, 'remark')}, and every note and reason\n"
            "  the source and pseudonym keys, copies from before upgrades, and the true dates"
        )
        if planned.restricted:
            note(
                f"That includes what is kept as evidence of {count(planned.restricted, 'restricted speaker')}."
            )
        if not yes and ask(f'To seal, type the name of the corpus, "{name}":', "--yes") != name:
            raise CorpusError("That is not its name. Nothing was changed.")
    with progress_bar("Checking") as progress:
        sealing.seal(corpus, planned, progress)
    say(f"{name} is sealed.")
    if planned.backups:
        note(
            "Backups from before still hold everything. Make a new one, and destroy them: `corpus log --action backup`."
        )
    _advise_on_wal(corpus.settings.database)


def _one_of(options: dict[Key, str | None]) -> tuple[Key, str]:
    given = [(name, value) for name, value in options.items() if value is not None]
    if len(given) != 1:
        raise typer.BadParameter(f"Give exactly one of {', '.join(f'--{name}' for name in options)}.")
    return given[0]


def _advise_on_wal(database: str) -> None:
    from corpus.cli.output import note

    if database:
        note("PostgreSQL's own WAL, its archives and its replicas keep the deleted rows for a time.")
