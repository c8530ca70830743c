"""Defines the commands with which a data manager looks after a corpus."""

import os
import sys
from enum import StrEnum
from getpass import getpass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from corpus.cli.options import CUSTODY, Form, Format, Reason, Yes, example, find_corpus_folder, open_corpus
from corpus.cli.output import ask, confirm, note, progress_bar, say, show_rows
from corpus.errors import BadInput, CorpusError, Problems, count

if TYPE_CHECKING:
    from corpus.custody.erase import Erasure
    from corpus.records.repairs import Totals
    from corpus.store.corpus import Corpus
    from corpus.store.integrity import LogReference

Option = TypeVar("Option", bound=str)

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
    _run_check(open_corpus(context), _read_log_references(manifest or [], backup or []))


@app.command(rich_help_panel=CUSTODY, epilog=example("corpus backup /media/safe/lab-2027-01.backup"))
def backup(
    context: typer.Context, file: Annotated[Path, typer.Argument(help="A new file, on another disk.")]
) -> None:
    """Write the whole corpus to one file, under a passphrase (asked for, or CORPUS_BACKUP_PASSPHRASE)."""
    from corpus.custody.backup import back_up, require_destination

    corpus = open_corpus(context)
    require_destination(corpus, file)
    passphrase = _ask_passphrase(twice=True)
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
    from corpus.custody import backup as restoring
    from corpus.store.corpus import Corpus
    from corpus.store.keys import Identity

    restoring.require_restorable(file, folder, Identity.load())
    passphrase = _ask_passphrase(twice=False)
    with progress_bar("Restoring") as progress:
        header = restoring.restore(file, folder, passphrase, name, progress=progress)
    with Corpus.open(folder) as corpus:
        say(f"Restored {folder} as it was at {header.time}, on SQLite, with {corpus.me.name} as a manager.")
        note(
            "Repeat every erasure, restriction and removal of a member that was made since: the backup has none."
        )
        _run_upgrade(folder)
        _run_check(corpus, [])


db = typer.Typer(no_args_is_help=True, help="Show, upgrade or move the database.")
app.add_typer(db, name="db", rich_help_panel=CUSTODY, epilog=example("corpus db status"))


@db.command(epilog=example("corpus db status"))
def status(context: typer.Context) -> None:
    """Show where the database is, and whether its schema is this release's."""
    from corpus.store.migrate import read_schema_status

    found = read_schema_status(find_corpus_folder(context))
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
    if not _run_upgrade(find_corpus_folder(context)):
        say("The corpus is up to date.")


@db.command(epilog=example("corpus db move postgresql://USER@HOST/NAME"))
def move(
    context: typer.Context, url: Annotated[str, typer.Argument(help="An empty PostgreSQL database.")]
) -> None:
    """Move the database from SQLite to PostgreSQL. The vault stays in the corpus's folder."""
    from corpus.cli.advice import advise_password
    from corpus.store.creation import move_database

    say(f"The database is now {move_database(open_corpus(context), url)}, and the SQLite file is gone.")
    advise_password(url)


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
    from corpus.custody.restrict import IdentifierKind
    from corpus.custody.restrict import lookup as look_up
    from corpus.intake.identifiers import normalise

    given: dict[IdentifierKind, str | None] = {"number": number, "imei": imei, "imsi": imsi}
    kind, text = _pick_one(given)
    corpus = open_corpus(context)
    normalised = normalise(kind, text, corpus.settings.region)
    if normalised is None:
        raise BadInput(f'"{text}" has no digits to look for.')
    listing = look_up(corpus, kind, normalised)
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
    from corpus.custody import restrict as restricting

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
    from corpus.custody import erase as erasing
    from corpus.records.removal import ErasureKind

    given: dict[ErasureKind, str | None] = {"speaker": speaker, "case": case, "recording": recording}
    kind, named = _pick_one(given)
    corpus = open_corpus(context)
    planned = erasing.plan_erasure(corpus, kind, named)
    if not planned.done:
        _warn_of_erasure(planned)
        confirm("Erase?", yes)
    with progress_bar("Erasing") as progress:
        erased = erasing.erase(corpus, planned, reason, progress)
    outcome = "was erased earlier, and nothing of that is left on the disk" if erased.done else "is erased"
    say(f"{kind.capitalize()} {erased.id} {outcome}.")
    for what, ids in (
        ("Exports that hold this data, to recall and destroy", erased.exports),
        ("Exports of the other parties' sides, where this party may echo", erased.echo_exports),
        ("Backups that hold this data, to replace", erased.backups),
        ("Sides that are no longer held, and can be exported", erased.freed),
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
    from corpus.custody import seal as sealing

    corpus = open_corpus(context)
    planned = sealing.plan_seal(corpus)
    name = corpus.settings.name
    if not corpus.sealed:
        note(
            f"Sealing keeps {count(planned.verified, 'verified side')}, anonymised. It destroys, for good:\n"
            f"  {count(planned.unverified, 'side')} that nobody verified\n"
            f"  {count(planned.originals, 'original')}, with the names of files and cases\n"
            f"  {count(planned.names, 'speaker name')}, {count(planned.remarks, 'remark')}, and every note and reason\n"
            "  the source and pseudonym keys, copies from before upgrades, and the true dates"
        )
        if planned.restricted:
            speakers = count(planned.restricted, "restricted speaker")
            note(f"That includes what is kept as evidence of {speakers}.")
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


@app.command(rich_help_panel=CUSTODY, epilog=example("corpus log --last 20", "corpus log --side SIDE"))
def log(
    context: typer.Context,
    side: Annotated[
        str | None, typer.Option(metavar="ID", help="One side's whole history, erased or not.")
    ] = None,
    action: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this action, such as export.")
    ] = None,
    last: Annotated[
        int | None, typer.Option(min=1, max=10**9, metavar="N", help="Only the newest N entries.")
    ] = None,
    form: Format = Form.table,
) -> None:
    """Show who did what, and when."""
    from corpus.records.listings import read_log

    listing = read_log(open_corpus(context), side, action, last)
    show_rows(listing.columns, listing.rows, form)


member = typer.Typer(
    no_args_is_help=True, help="Add, list, change and remove the people who can open the corpus."
)
app.add_typer(member, name="member", rich_help_panel=CUSTODY, epilog=example("corpus member list"))


class Role(StrEnum):
    manager = "manager"
    annotator = "annotator"
    analyst = "analyst"


Name = Annotated[str, typer.Argument(metavar="NAME", help="The member's name in the log.")]
Languages = Annotated[
    str | None, typer.Option(metavar="LIST", help="What they understand, as in nld,tur. The queue uses it.")
]
ROLE = typer.Option(case_sensitive=False, help="What they may do, and which keys they get.")


@member.command(
    epilog=example("corpus member add NAME --role annotator --key corpus1... --languages nld,tur")
)
def add(
    context: typer.Context,
    name: Name,
    role: Annotated[Role, ROLE],
    key: Annotated[str, typer.Option(metavar="KEY", help="What `corpus whoami --key` prints for them.")],
    languages: Languages = None,
) -> None:
    """Give someone a role, and the keys that go with it."""
    from corpus.store.keys import PublicKey
    from corpus.store.members import add_member

    added = add_member(
        open_corpus(context), name, role.value, PublicKey.parse(key), (languages or "").split(",")
    )
    say(f"{added.name} is a member, as {added.role}.")


@member.command("list", epilog=example("corpus member list"))
def list_(context: typer.Context, form: Format = Form.table) -> None:
    """List the members, present and removed."""
    from corpus.store.roster import Right, list_members

    corpus = open_corpus(context)
    corpus.require(Right.MANAGE)
    with corpus.read() as connection:
        found = list_members(connection, corpus.history)
    rows = ((m.name, m.role or "removed", ",".join(m.languages) or None, m.id) for m in found)
    show_rows(["name", "role", "languages", "fingerprint"], rows, form)


@member.command(epilog=example("corpus member change NAME --role analyst"))
def change(
    context: typer.Context, name: Name, role: Annotated[Role | None, ROLE] = None, languages: Languages = None
) -> None:
    """Change a member's role or languages."""
    from corpus.store.members import change_member

    if role is None and languages is None:
        raise typer.BadParameter("Give --role, --languages or both.")
    spoken = None if languages is None else languages.split(",")
    changed = change_member(open_corpus(context), name, role.value if role else None, spoken)
    say(f"{changed.name}: {changed.role}; languages: {', '.join(changed.languages) or 'none given'}.")


@member.command(epilog=example("corpus member remove NAME"))
def remove(context: typer.Context, name: Name) -> None:
    """Take a member's keys away, and write under new ones from now on."""
    from corpus.store.members import remove_member

    removed = remove_member(open_corpus(context), name)
    say(f"{removed.name} is no longer a member. What is stored from now on is under new keys.")
    note(
        "Keys that they copied still open what was stored before. End their access to the folder and database too."
    )


def _read_log_references(manifests: list[Path], backups: list[Path]) -> list["LogReference"]:
    """Reads the log's head from exports and backups. A reader is loaded only if it is needed."""
    from corpus.store.integrity import LogReference

    references = []
    for path in manifests:
        from corpus.dataset.manifest import read_manifest

        manifest = read_manifest(path)
        references.append(LogReference(str(path), manifest.corpus, manifest.log.seq, manifest.log.hash))
    for path in backups:
        from corpus.custody.backup import read_header

        header = read_header(path)
        references.append(LogReference(str(path), header.corpus, header.seq, header.hash))
    return references


def _run_check(corpus: "Corpus", references: list["LogReference"]) -> None:
    from corpus.custody.check import check as check_corpus

    with progress_bar("Checking") as progress:
        found = check_corpus(corpus, references, progress)
    if found.faults:
        say("\n".join(found.faults))
        raise CorpusError(f"The check found {count(len(found.faults), 'fault')}.")
    entries = count(found.entries, "log entry", "log entries")
    say(f"Sound: {count(found.sides, 'side')}, {count(found.files, 'vault file')} and {entries}.")


def _run_upgrade(folder: Path) -> bool:
    """Upgrades a corpus, says what that found, and tells whether there was anything to do."""
    from corpus.cli.advice import warn_of_exports
    from corpus.custody.upgrade import upgrade_corpus
    from corpus.export.history import list_exports
    from corpus.store.corpus import Corpus

    with progress_bar("Repairing recordings") as progress:
        result = upgrade_corpus(folder, progress)
    if result.copy:
        say(f"Upgraded the schema. The database as it was is in {result.copy}, which you may delete.")
    if result.repaired:
        repaired = count(result.repaired, "recording")
        say(f"Judged the speech and echo of {repaired} again, and measured them anew.")
    if result.repaired or result.problems:
        _report_repairs(result.totals)
    with Corpus.open(folder) as corpus:
        warn_of_exports(list_exports(corpus))
    if result.problems:
        raise Problems(
            "These recordings could not be repaired, and cannot be exported. Put their vault files back from a "
            "copy and repeat `corpus db upgrade`, or remove them with `corpus erase --recording`:",
            result.problems,
        )
    return bool(result.copy or result.repaired)


def _report_repairs(totals: "Totals") -> None:
    if totals.zeroed:
        say(f"More echo is now zeroed in {count(len(totals.zeroed), 'side')}.")
    if totals.unheard:
        sides = " ".join(sorted(totals.unheard))
        say(f"Marked as approved, since the log shows that they were accepted unheard: {sides}")
    if totals.alone:
        sides = " ".join(sorted(totals.alone))
        say(
            "The other party of these sides was destroyed earlier, so a late echo could be told only by its level "
            f"and timing. Listen for a second voice, and for spans that took too much: {sides}"
        )


def _warn_of_erasure(planned: "Erasure") -> None:
    note(
        f"This destroys {count(len(planned.sides), 'side')} of {planned.kind} {planned.id}, and the originals of "
        f"{count(len(planned.recordings), 'recording')}. It cannot be undone."
    )
    if planned.survivors:
        note(f"{count(len(planned.survivors), 'side')} of other parties will stay, with the echo zeroed.")
    if planned.restricted:
        speakers = ", ".join(planned.restricted)
        note(f"That includes what is kept as evidence of restricted speakers: {speakers}")
    if planned.lookalikes:
        note(f"These sides have the same number, handset or SIM, and stay: {', '.join(planned.lookalikes)}")


def _ask_passphrase(twice: bool) -> str:
    given = os.environ.get("CORPUS_BACKUP_PASSPHRASE")
    if given:
        return given
    if not sys.stdin.isatty():
        raise BadInput("There is no terminal to ask for the passphrase. Set CORPUS_BACKUP_PASSPHRASE.")
    typed = getpass("Passphrase: ")
    if twice and getpass("Again: ") != typed:
        raise BadInput("The two passphrases differ. Nothing was written.")
    return typed


def _pick_one(options: dict[Option, str | None]) -> tuple[Option, str]:
    given = [(name, value) for name, value in options.items() if value is not None]
    if len(given) != 1:
        raise typer.BadParameter(f"Give exactly one of {', '.join(f'--{name}' for name in options)}.")
    return given[0]


def _advise_on_wal(database: str) -> None:
    if database:
        note("PostgreSQL's own WAL, its archives and its replicas keep the deleted rows for a time.")
