"""`corpus study stimuli`, `listen` and `listeners`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from corpus.cli.options import (
    Column,
    Encoding,
    Form,
    Format,
    Jobs,
    Out,
    Scheduler,
    Where,
    Worksheet,
    example,
    sheet_options,
)
from corpus.cli.study_options import Figure, Output, Picture, Scores, Seed, show

app = typer.Typer()

_PANEL = "Listening tests"


class Telephone(StrEnum):
    none = "none"
    questioned = "questioned"
    both = "both"


def _pairs(metavar: str | None, help: str, *names: str, **limits: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel="Choosing pairs", **limits)


def _sound(metavar: str | None, help: str, *names: str, **limits: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel="The sound", **limits)


@app.command(
    rich_help_panel=_PANEL,
    epilog=example(
        "corpus study stimuli out --hardest --mp3",
        "corpus study stimuli out --recipe blocks.toml --ratings --seconds 10 --telephone questioned",
    ),
)
def stimuli(
    out: Out,
    hardest: Annotated[
        bool, _pairs(None, "By a recogniser's scores, and not at random.", "--hardest")
    ] = False,
    scores: Scores = None,
    pairs: Annotated[
        int | None, _pairs("N", "Of each kind, for each sex. Otherwise up to 20.", min=1, max=1000)
    ] = None,
    recipe: Annotated[
        Path | None, _pairs("FILE", "Blocks of pairs by their fields. Then no cap holds unless you give it.")
    ] = None,
    subset: Annotated[str, _pairs("NAME", "Whose trials the pairs are.")] = "test",
    where: Where = None,
    per_speaker: Annotated[
        int | None, _pairs("N", "Stimuli of a speaker, in each kind of pair. Otherwise 4.", min=1, max=10_000)
    ] = None,
    per_speaker_pair: Annotated[
        int | None, _pairs("N", "Pairs of two speakers. Otherwise 2.", min=1, max=10_000)
    ] = None,
    per_side: Annotated[
        int | None, _pairs("N", "Stimuli from one side. Otherwise 1.", min=1, max=10_000)
    ] = None,
    f0_women: Annotated[
        float | None, _pairs("HZ", "Between two women's mean F0. Otherwise 10.", min=0)
    ] = None,
    f0_men: Annotated[float | None, _pairs("HZ", "Between two men's mean F0. Otherwise 15.", min=0)] = None,
    any_f0: Annotated[bool, _pairs(None, "No limit on F0, which then needs no Praat.", "--any-f0")] = False,
    ratings: Annotated[
        bool, typer.Option("--ratings", help="Listeners rate from 0 to 100, instead of same or different.")
    ] = False,
    seconds: Annotated[float, _sound("S", "The length of each stimulus.")] = 1.2,
    longest_pause: Annotated[float, _sound("S", "Within a stimulus.")] = 0.3,
    pause: Annotated[float, _sound("S", "Between the two stimuli.")] = 1.0,
    level: Annotated[float, _sound("DB", "RMS, as Praat gives it: 65 is 29 dB below full scale.")] = 65,
    fade: Annotated[float, _sound("S", "In and out.")] = 0.02,
    rate: Annotated[int, _sound("HZ", "Samples a second.")] = 8000,
    telephone: Annotated[
        Telephone, _sound(None, "Which stimuli get 300 to 3,400 Hz and noise.", case_sensitive=False)
    ] = Telephone.none,
    snr: Annotated[float, _sound("DB", "Speech over the telephone's noise.")] = 25,
    mp3: Annotated[bool, _sound(None, "Instead of WAV.", "--mp3")] = False,
    seed: Seed = 0,
    output: Output = None,
    figure: Figure = Picture.svg,
    form: Format = Form.table,
    scheduler: Scheduler = None,
    jobs: Jobs = None,
) -> None:
    """Make a listening test: pairs of stimuli, sheets for Gorilla and jsPsych, and the key."""
    if recipe and pairs:
        raise typer.BadParameter("Give either --pairs or --recipe.")
    if scores and not hardest:
        raise typer.BadParameter("--scores goes with --hardest.")
    if any_f0 and (f0_women, f0_men) != (None, None):
        raise typer.BadParameter("Give either --any-f0 or a limit on F0.")
    from dataclasses import replace

    from corpus.cli.output import progress_bar
    from corpus.dataset.reader import Export
    from corpus.studies.excerpts import Treatment
    from corpus.studies.folder import usual_folder
    from corpus.studies.listening_test import UPLOAD
    from corpus.studies.pairing import PAPERS_CAPS, Caps
    from corpus.studies.recipe import read_recipe
    from corpus.studies.sides import Spread
    from corpus.studies.stimuli import Design, counted, make_stimuli
    from corpus.validation.scores import read_scores

    export = Export(out)
    caps = Caps(per_speaker, per_speaker_pair, per_side, f0_women, f0_men).over(
        Caps() if recipe else PAPERS_CAPS
    )
    design = Design(
        subset=subset.casefold(),
        where=tuple(where or ()),
        pairs=pairs,
        recipe=read_recipe(recipe) if recipe else None,
        caps=replace(caps, f0_women=None, f0_men=None) if any_f0 else caps,
        treatment=Treatment(seconds, longest_pause, level, fade, rate, snr),
        telephone=telephone.value,
        task="ratings" if ratings else "same-different",
        pause=pause,
        container="mp3" if mp3 else "wav",
        seed=seed,
    )
    folder, system = (
        output or usual_folder(export, "stimuli"),
        read_scores(export, scores) if hardest else None,
    )
    with progress_bar("Measuring and cutting") as progress:
        made = make_stimuli(export, folder, design, system, Spread(scheduler, jobs, progress), figure)
    shared = f"Listeners may get {folder / UPLOAD}, and nothing beside it."
    show(made, counted(made), form, shared, f"Next: corpus study listen {folder} --listener L01")


@app.command(rich_help_panel=_PANEL, epilog=example("corpus study listen out/studies/stimuli --listener L01"))
def listen(
    test: Annotated[Path, typer.Argument(metavar="TEST", help="The folder that `study stimuli` made.")],
    listener: Annotated[
        str, typer.Option(metavar="CODE", help="Who listens. They go on where they left off.")
    ],
    list_number: Annotated[
        int | None,
        typer.Option(
            "--list", metavar="N", help="Of a recipe's lists. Otherwise the one that the fewest have begun."
        ),
    ] = None,
) -> None:
    """Take a listening test in the terminal. Every answer is saved at once."""
    from corpus.cli.output import note
    from corpus.errors import CorpusError
    from corpus.studies.listening.session import ListenerSession
    from corpus.studies.listening_test import ListeningTest

    sitting = ListenerSession(ListeningTest(test), listener, list_number)
    if sitting.pair:
        if not (sys.stdin.isatty() and sys.stdout.isatty()):
            raise CorpusError("`corpus study listen` needs a terminal. Over SSH, use `ssh -t`.")
        from contextlib import closing

        from corpus.audio.playback import Player
        from corpus.tui.listen import ListenApp

        with closing(Player()) as player:
            player.prepare(sitting.test.sound(sitting.pair, "audio")[1])
            (screen := ListenApp(sitting, player)).run()
        if screen.return_code:
            raise typer.Exit(screen.return_code)
    following = "Repeat the command to go on." if sitting.pair else f"Next: corpus study listeners {test}"
    note(f"{sitting.listener} has answered {sitting.answered} of {len(sitting.pairs)} pairs. {following}")


@app.command(
    rich_help_panel=_PANEL,
    epilog=example(
        "corpus study listeners out/studies/stimuli", "corpus study listeners out/studies/stimuli gorilla.csv"
    ),
)
def listeners(
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="[TEST] [SHEET]...", help="A test's folder, sheets of answers, or both."),
    ],
    same: Annotated[
        str | None, typer.Option(metavar="VALUE", help='The button or key that means "same", as in 0 or f.')
    ] = None,
    scale: Annotated[
        str | None, typer.Option(metavar="LOW-HIGH", help="Of the ratings, if not 0-100.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="DIR", help="Otherwise listeners, in the test, or SHEET-listeners."
        ),
    ] = None,
    figure: Figure = Picture.svg,
    form: Format = Form.table,
    column: Column = None,
    worksheet: Worksheet = None,
    encoding: Encoding = None,
) -> None:
    """Give each listener's accuracy, d', EER and Cllr, and group scores for `evaluate` to calibrate and fuse."""
    folders, sheets = [path for path in paths if path.is_dir()], [path for path in paths if not path.is_dir()]
    if folders[1:]:
        raise typer.BadParameter("Name one test's folder at most.")
    from corpus.studies.answers import Coding
    from corpus.studies.folder import write_study
    from corpus.studies.listeners import listener_study
    from corpus.studies.listening_test import ListeningTest
    from corpus.validation.report.wording import percent

    test = ListeningTest(folders[0]) if folders else None
    folder = output or (
        test.folder / "listeners" if test else sheets[0].with_name(f"{sheets[0].stem}-listeners")
    )
    found = listener_study(
        sheets, test, Coding(scale, same), sheet_options(column, None, None, None, worksheet, encoding)
    )
    write_study(found, folder, figure)
    table, closing = found.tables["listeners"], [f"Scores from: {found.about['scores']}. Results: {folder}"]
    if group := found.about.get("group"):
        closing.insert(
            0,
            f"The group, on {group['pairs']:,} pairs: EER {percent(group['eer'])}, Cllr_min {group['cllr_min']:.3f}.",
        )
    if group and "known" in found.tables["scores"]:
        closing.append(
            f"Next: corpus evaluate OUT --scores {folder / 'scores.parquet'} --partial --cross-validate -o NEW_FOLDER"
        )
    brief = table[["listener", "accuracy", "d_prime", "criterion", "eer", "cllr"]]
    show(found, brief if form is Form.table else table, form, *closing)
