"""The `corpus study` commands: populations, voice and phones, and the three for listening tests."""

import functools
import re
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from corpus.cli.options import (
    VALIDATION,
    Column,
    Encoding,
    Form,
    Format,
    Jobs,
    Model,
    Out,
    Scheduler,
    Where,
    Worksheet,
    example,
    gather_sheet_options,
)
from corpus.errors import CorpusError

if TYPE_CHECKING:
    import pandas as pd

    from corpus.dataset.reader import Export
    from corpus.studies.results import Study
    from corpus.studies.sides import Workers

app = typer.Typer()
study = typer.Typer(no_args_is_help=True, help="Study relevant populations, voices, phones and listeners.")
app.add_typer(study, name="study", rich_help_panel=VALIDATION, epilog=example("corpus study voice out"))

_RECOGNISERS = "Recognisers"
_LISTENING = "Listening tests"


class Similarity(StrEnum):
    embeddings = "embeddings"
    formants = "formants"


class Telephone(StrEnum):
    none = "none"
    questioned = "questioned"
    both = "both"


class FigureFormat(StrEnum):
    svg = "svg"
    png = "png"
    pdf = "pdf"


def _option(metavar: str | None, help: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, case_sensitive=False, **settings)


# Each of these makes an option in one panel of --help.
_mock_case = functools.partial(_option, rich_help_panel="Mock cases")
_real_case = functools.partial(_option, rich_help_panel="A real case")
_pairs = functools.partial(_option, rich_help_panel="Choosing pairs")
_sound = functools.partial(_option, rich_help_panel="The sound")
_cap = functools.partial(_pairs, "N", min=1, max=10_000)

Seed = Annotated[int, _option("N", "The same seed gives the same draws.", min=0)]
Output = Annotated[Path | None, _option("DIR", "Instead of the folder in OUT/studies.", "--output", "-o")]
Figure = Annotated[FigureFormat, _option(None, "The figure's file format.")]
Scores = Annotated[Path | None, _option("FILE", "A recogniser's scores, instead of what `score` wrote.")]


@study.command(
    rich_help_panel=_RECOGNISERS,
    epilog=example(
        "corpus study populations out --by region --similarity formants",
        "corpus study populations out --questioned call.wav --channel a --sex male",
    ),
)
def populations(
    out: Out,
    similarity: Annotated[Similarity, _option(None, "What says who sounds alike.")] = Similarity.embeddings,
    embeddings: Annotated[
        Path | None, _option("FILE", "For similarity, instead of what `embed` wrote.")
    ] = None,
    sizes: Annotated[
        str | None,
        _option(
            "LIST", "Speakers in a population, as in 10,20,30. For a real case, one.", "--sizes", "--size"
        ),
    ] = None,
    scores: Scores = None,
    by: Annotated[
        list[str] | None, _mock_case("FIELD", "Also choose speakers who share this with the case.")
    ] = None,
    repeats: Annotated[int, _mock_case("N", "Random draws of each size.", min=1, max=1000)] = 10,
    cases: Annotated[int, _mock_case("N", "Questioned sides of each sex, at most.", min=1)] = 100,
    questioned: Annotated[
        Path | None, _real_case("FILE", "Rank the speakers against this recording.")
    ] = None,
    channel: Annotated[str | None, _real_case("a|b", "The speaker's channel in it.")] = None,
    spans: Annotated[Path | None, _real_case("FILE", "What to leave out of it.")] = None,
    sex: Annotated[str | None, _real_case("female|male", "Which speakers to rank.")] = None,
    model: Model = "baseline",
    seed: Seed = 0,
    output: Output = None,
    figure: Figure = FigureFormat.svg,
    form: Format = Form.table,
    scheduler: Scheduler = None,
    jobs: Jobs = None,
) -> None:
    """Compare ways to choose a relevant population, or choose one for a case's questioned recording."""
    numbers = _parse_sizes(sizes or "")
    if questioned and (by or scores or len(numbers) > 1):
        raise typer.BadParameter(
            "--by, --scores and several sizes are for mock cases, and not for --questioned."
        )
    if not questioned and (channel or spans or sex or model != "baseline"):
        raise typer.BadParameter("--channel, --spans, --sex and --model go with --questioned.")
    if embeddings and similarity is Similarity.formants:
        raise typer.BadParameter("Give either --embeddings or --similarity formants.")
    from corpus.dataset.reader import Export
    from corpus.models.speaker import load_model
    from corpus.studies.populations import mock_cases, ranking
    from corpus.studies.results import write_study
    from corpus.validation.case import CaseFile
    from corpus.validation.embeddings import read_embeddings
    from corpus.validation.scores import read_scores

    export = Export(out)
    vectors = read_embeddings(export, embeddings) if similarity is Similarity.embeddings else None
    if questioned:
        file = CaseFile(questioned, channel, spans)
        size = numbers[0] if numbers else None
        with _show_progress("Comparing", scheduler, jobs) as workers:
            results = ranking.rank_speakers(
                export, file, vectors, model=load_model(model), sex=sex, size=size, workers=workers
            )
        folder = output or ranking.name_folder(export, results)
        table = results.tables["speakers"]
        brief = table[table["chosen"]].drop(columns="chosen")
        last_line = f"Results: {folder}. Next: corpus plan {folder / ranking.REQUEST}"
    else:
        folder = _choose_folder(export, "populations", output)
        design = mock_cases.Design(numbers, repeats, tuple(by or ()), cases, seed)
        with _show_progress("Comparing", scheduler, jobs) as workers:
            results = mock_cases.study_populations(
                export, read_scores(export, scores), vectors, design, workers
            )
        table = results.tables["summary"]
        brief = mock_cases.select_one_size(table)
        last_line = f"Results: {folder}"
    write_study(results, folder, figure)
    _show(results, brief if form is Form.table else table, form, [last_line])


@study.command(rich_help_panel=_RECOGNISERS, epilog=example("corpus study voice out"))
def voice(
    out: Out,
    validation: Annotated[
        Path | None, _option("DIR", "For each speaker's Cllr, instead of OUT/validation.")
    ] = None,
    output: Output = None,
    figure: Figure = FigureFormat.svg,
    form: Format = Form.table,
    scheduler: Scheduler = None,
    jobs: Jobs = None,
) -> None:
    """Measure each side's pitch, formants and voice quality, and map the speakers by them."""
    from corpus.dataset.reader import Export
    from corpus.studies.results import write_study
    from corpus.studies.voice.study import average_by_sex, study_voices

    export = Export(out)
    folder = _choose_folder(export, "voice", output)
    with _show_progress("Measuring", scheduler, jobs) as workers:
        results = study_voices(export, validation, workers)
    write_study(results, folder, figure)
    sides = results.tables["sides"]
    _show(results, average_by_sex(sides) if form is Form.table else sides, form, [f"Results: {folder}"])


@study.command(
    rich_help_panel=_RECOGNISERS,
    epilog=example(
        "corpus study phones out aligned", "corpus study phones out aligned --class vowels --copies-only"
    ),
)
def phones(
    out: Out,
    textgrids: Annotated[
        list[Path],
        typer.Argument(metavar="TEXTGRIDS...", help="Alignments of the export's audio: files, or folders."),
    ],
    classes: Annotated[
        list[str] | None,
        _option("NAME", "Only vowels, nasals, approximants, fricatives or plosives.", "--class"),
    ] = None,
    controls: Annotated[int, _option("N", "Random copies for each class.", min=1, max=20)] = 5,
    tier: Annotated[str | None, _option("NAME", 'The tier, if not "phones".')] = None,
    partial: Annotated[
        bool, _option(None, "Leave out sides without a TextGrid, and trials without a score.", "--partial")
    ] = False,
    model: Model = "baseline",
    copies_only: Annotated[
        bool, _option(None, "Stop after the copies, to score them with another recogniser.", "--copies-only")
    ] = False,
    scores: Annotated[
        str | None, _option("NAME", "Run no model, and read this file in each copy's folder.")
    ] = None,
    seed: Seed = 0,
    output: Output = None,
    figure: Figure = FigureFormat.svg,
    form: Format = Form.table,
    scheduler: Scheduler = None,
    jobs: Jobs = None,
) -> None:
    """Copy an export without each class of phones, and measure what that costs a recogniser."""
    if [copies_only, scores is not None, model != "baseline"].count(True) > 1:
        raise typer.BadParameter("Give only one of --model, --copies-only and --scores.")
    if scores is not None and Path(scores).name != scores:
        raise typer.BadParameter("--scores takes the name of a file in each copy's folder, as in scores.csv.")
    from corpus.dataset.reader import Export
    from corpus.models.speaker import load_model
    from corpus.studies.phones.study import COPIES, Design, read_saved_scores, run_model, study_phones
    from corpus.studies.results import write_study

    export = Export(out)
    folder = _choose_folder(export, "phones", output)
    design = Design(tuple(classes or Design.classes), controls, tier, partial, seed)
    if copies_only:
        recogniser = None
    elif scores:
        recogniser = functools.partial(read_saved_scores, scores, partial)
    else:
        recogniser = functools.partial(run_model, load_model(model))
    with _show_progress("Copying" if copies_only else "Copying and scoring", scheduler, jobs) as workers:
        results = study_phones(export, textgrids, folder, design, recogniser, workers)
    write_study(results, folder, figure)
    _show(results, results.tables["overall"], form, [f"Results: {folder}. Copies: {folder / COPIES}"])


@study.command(
    rich_help_panel=_LISTENING,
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
        int | None, _cap("Stimuli of a speaker, in each kind of pair. Otherwise 4.")
    ] = None,
    per_speaker_pair: Annotated[int | None, _cap("Pairs of two speakers. Otherwise 2.")] = None,
    per_side: Annotated[int | None, _cap("Stimuli from one side. Otherwise 1.")] = None,
    f0_women: Annotated[
        float | None, _pairs("HZ", "Between two women's mean F0. Otherwise 10.", min=0)
    ] = None,
    f0_men: Annotated[float | None, _pairs("HZ", "Between two men's mean F0. Otherwise 15.", min=0)] = None,
    any_f0: Annotated[bool, _pairs(None, "No limit on F0, which then needs no Praat.", "--any-f0")] = False,
    ratings: Annotated[
        bool, _option(None, "Listeners rate from 0 to 100, instead of same or different.", "--ratings")
    ] = False,
    seconds: Annotated[float, _sound("S", "The length of each stimulus.")] = 1.2,
    longest_pause: Annotated[float, _sound("S", "Within a stimulus.")] = 0.3,
    pause: Annotated[float, _sound("S", "Between the two stimuli.")] = 1.0,
    level: Annotated[float, _sound("DB", "RMS, as Praat gives it: 65 is 29 dB below full scale.")] = 65,
    fade: Annotated[float, _sound("S", "In and out.")] = 0.02,
    rate: Annotated[int, _sound("HZ", "Samples a second.")] = 8000,
    telephone: Annotated[
        Telephone, _sound(None, "Which stimuli get 300 to 3,400 Hz and noise.")
    ] = Telephone.none,
    snr: Annotated[float, _sound("DB", "Speech over the telephone's noise.")] = 25,
    mp3: Annotated[bool, _sound(None, "Instead of WAV.", "--mp3")] = False,
    seed: Seed = 0,
    output: Output = None,
    figure: Figure = FigureFormat.svg,
    form: Format = Form.table,
    scheduler: Scheduler = None,
    jobs: Jobs = None,
) -> None:
    """Make a listening test: pairs of stimuli, sheets for Gorilla and jsPsych, and the key."""
    if recipe and pairs:
        raise typer.BadParameter("Give either --pairs or --recipe.")
    if scores and not hardest:
        raise typer.BadParameter("--scores goes with --hardest.")
    if any_f0 and (f0_women is not None or f0_men is not None):
        raise typer.BadParameter("Give either --any-f0 or a limit on F0.")
    from corpus.dataset.reader import Export
    from corpus.studies.listening.excerpts import Treatment
    from corpus.studies.listening.folder import UPLOAD
    from corpus.studies.listening.pairs import PAPERS_CAPS, Caps, read_recipe
    from corpus.studies.listening.stimuli import Design, count_pairs, make_test
    from corpus.studies.results import default_folder
    from corpus.validation.scores import read_scores

    export = Export(out)
    caps = Caps(per_speaker, per_speaker_pair, per_side, f0_women, f0_men)
    if not recipe:
        caps = caps.fill_from(PAPERS_CAPS)
    if any_f0:
        caps = replace(caps, f0_women=None, f0_men=None)
    design = Design(
        subset=subset.casefold(),
        where=tuple(where or ()),
        pairs=pairs,
        recipe=read_recipe(recipe) if recipe else None,
        caps=caps,
        treatment=Treatment(seconds, longest_pause, level, fade, rate, snr),
        telephone=telephone.value,
        task="ratings" if ratings else "same-different",
        pause=pause,
        container="mp3" if mp3 else "wav",
        seed=seed,
    )
    folder = output or default_folder(export, "stimuli")
    hardest_by = read_scores(export, scores) if hardest else None
    with _show_progress("Measuring and cutting", scheduler, jobs) as workers:
        results = make_test(export, folder, design, hardest_by, workers, figure)
    last_lines = [
        f"Listeners may get {folder / UPLOAD}, and nothing beside it.",
        f"Next: corpus study listen {folder} --listener L01",
    ]
    _show(results, count_pairs(results), form, last_lines)


@study.command(
    rich_help_panel=_LISTENING, epilog=example("corpus study listen out/studies/stimuli --listener L01")
)
def listen(
    test: Annotated[Path, typer.Argument(metavar="TEST", help="The folder that `study stimuli` made.")],
    listener: Annotated[str, _option("CODE", "Who listens. They go on where they left off.")],
    list_number: Annotated[
        int | None,
        _option("N", "Of a recipe's lists. Otherwise the one that the fewest have begun.", "--list"),
    ] = None,
) -> None:
    """Take a listening test in the terminal. Every answer is saved at once."""
    from corpus.cli.output import note
    from corpus.studies.listening.folder import ListeningTest
    from corpus.studies.listening.session import ListenerSession

    session = ListenerSession(ListeningTest(test), listener, list_number)
    if session.pair:
        if not (sys.stdin.isatty() and sys.stdout.isatty()):
            raise CorpusError("`corpus study listen` needs a terminal. Over SSH, use `ssh -t`.")
        from corpus.audio.playback import Player
        from corpus.tui.listening_study import ListenApp

        with closing(Player()) as player:
            _, rate = session.test.read_sound(session.pair, "audio")
            player.prepare(rate)
            screen = ListenApp(session, player)
            screen.run()
        if screen.return_code:
            raise typer.Exit(screen.return_code)
    advice = "Repeat the command to go on." if session.pair else f"Next: corpus study listeners {test}"
    note(f"{session.listener} has answered {session.answered} of {len(session.pairs)} pairs. {advice}")


@study.command(
    rich_help_panel=_LISTENING,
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
        str | None, _option("VALUE", 'The button or key that means "same", as in 0 or f.')
    ] = None,
    scale: Annotated[str | None, _option("LOW-HIGH", "Of the ratings, if not 0-100.")] = None,
    output: Annotated[
        Path | None, _option("DIR", "Otherwise listeners, in the test, or SHEET-listeners.", "--output", "-o")
    ] = None,
    figure: Figure = FigureFormat.svg,
    form: Format = Form.table,
    column: Column = None,
    worksheet: Worksheet = None,
    encoding: Encoding = None,
) -> None:
    """Give each listener's accuracy, d', EER and Cllr, and group scores for `evaluate` to calibrate and fuse."""
    folders = [path for path in paths if path.is_dir()]
    sheets = [path for path in paths if not path.is_dir()]
    if len(folders) > 1:
        raise typer.BadParameter("Name one test's folder at most.")
    from corpus.studies.listening.answers import Coding
    from corpus.studies.listening.folder import ListeningTest
    from corpus.studies.listening.listeners import study_listeners
    from corpus.studies.results import write_study
    from corpus.validation.report.wording import format_percent

    test = ListeningTest(folders[0]) if folders else None
    default = test.folder / "listeners" if test else sheets[0].with_name(f"{sheets[0].stem}-listeners")
    folder = output or default
    options = gather_sheet_options(column, None, None, None, worksheet, encoding)
    results = study_listeners(sheets, test, Coding(scale, same), options)
    write_study(results, folder, figure)

    last_lines = []
    group = results.about.get("group")
    if group:
        figures = f"EER {format_percent(group['eer'])}, Cllr_min {group['cllr_min']:.3f}"
        last_lines.append(f"The group, on {group['pairs']:,} pairs: {figures}.")
    last_lines.append(f"Scores from: {results.about['scores']}. Results: {folder}")
    if group and "known" in results.tables["scores"]:
        scores = folder / "scores.parquet"
        last_lines.append(
            f"Next: corpus evaluate OUT --scores {scores} --partial --cross-validate -o NEW_FOLDER"
        )
    table = results.tables["listeners"]
    brief = table[["listener", "accuracy", "d_prime", "criterion", "eer", "cllr"]]
    _show(results, brief if form is Form.table else table, form, last_lines)


def _parse_sizes(text: str) -> tuple[int, ...]:
    words = text.replace(",", " ").split()
    if not all(re.fullmatch("0*[1-9][0-9]*", word) for word in words):
        raise typer.BadParameter("Give --sizes as numbers of speakers, as in 10,20,30.")
    return tuple(map(int, words))


def _choose_folder(export: "Export", name: str, output: Path | None) -> Path:
    """Gives the folder for a study's results, and refuses one that is taken before any work is done."""
    from corpus.studies.results import default_folder, require_usable

    folder = output or default_folder(export, name)
    require_usable(folder, name)
    return folder


@contextmanager
def _show_progress(description: str, scheduler: str | None, jobs: int | None) -> Iterator["Workers"]:
    """Gives workers that report to a progress bar."""
    from corpus.cli.output import progress_bar
    from corpus.studies.sides import Workers

    with progress_bar(description) as progress:
        yield Workers(scheduler, jobs, progress)


def _show(results: "Study", table: "pd.DataFrame", form: Form, last_lines: list[str]) -> None:
    """Prints a table and the study's notes. The last lines stay off standard output if a program is to read it."""
    from corpus.cli.output import note, say, show_rows

    cells = table.astype(object).where(table.notna(), None)
    show_rows(list(table.columns), cells.itertuples(index=False), form)
    for line in results.notes:
        note(f"Note: {line}")
    print_line = say if form is Form.table else note
    for line in last_lines:
        print_line(line)
