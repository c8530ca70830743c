"""`corpus study populations`, `voice` and `phones`. The listening tests are in cli/study_listening.py."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from corpus.cli import study_listening
from corpus.cli.options import VALIDATION, Form, Format, Jobs, Model, Out, Scheduler, example
from corpus.cli.study_options import Figure, Output, Picture, Scores, Seed, show

app = typer.Typer()
study = typer.Typer(no_args_is_help=True, help="Study relevant populations, voices, phones and listeners.")
app.add_typer(study, name="study", rich_help_panel=VALIDATION, epilog=example("corpus study voice out"))
study.add_typer(study_listening.app)

_RECOGNISERS = "Recognisers"
_MOCK, _CASE = "Mock cases", "A real case"


class Similarity(StrEnum):
    embeddings = "embeddings"
    formants = "formants"


@study.command(
    rich_help_panel=_RECOGNISERS,
    epilog=example(
        "corpus study populations out --by region --similarity formants",
        "corpus study populations out --questioned call.wav --channel a --sex male",
    ),
)
def populations(
    out: Out,
    similarity: Annotated[
        Similarity, typer.Option(case_sensitive=False, help="What says who sounds alike.")
    ] = Similarity.embeddings,
    embeddings: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For similarity, instead of what `embed` wrote.")
    ] = None,
    sizes: Annotated[
        str | None,
        typer.Option(
            "--sizes",
            "--size",
            metavar="LIST",
            help="Speakers in a population, as in 10,20,30. For a real case, one.",
        ),
    ] = None,
    scores: Scores = None,
    by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FIELD", help="Also choose speakers who share this with the case.", rich_help_panel=_MOCK
        ),
    ] = None,
    repeats: Annotated[
        int,
        typer.Option(min=1, max=1000, metavar="N", help="Random draws of each size.", rich_help_panel=_MOCK),
    ] = 10,
    cases: Annotated[
        int,
        typer.Option(
            min=1, metavar="N", help="Questioned sides of each sex, at most.", rich_help_panel=_MOCK
        ),
    ] = 100,
    questioned: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Rank the speakers against this recording.", rich_help_panel=_CASE),
    ] = None,
    channel: Annotated[
        str | None, typer.Option(metavar="a|b", help="The speaker's channel in it.", rich_help_panel=_CASE)
    ] = None,
    spans: Annotated[
        Path | None, typer.Option(metavar="FILE", help="What to leave out of it.", rich_help_panel=_CASE)
    ] = None,
    sex: Annotated[
        str | None, typer.Option(metavar="female|male", help="Which speakers to rank.", rich_help_panel=_CASE)
    ] = None,
    model: Model = "baseline",
    seed: Seed = 0,
    output: Output = None,
    figure: Figure = Picture.svg,
    form: Format = Form.table,
    scheduler: Scheduler = None,
    jobs: Jobs = None,
) -> None:
    """Compare ways to choose a relevant population, or choose one for a case's questioned recording."""
    numbers = (sizes or "").replace(",", " ").split()
    if not all(text.isascii() and text.isdigit() and int(text[:9]) for text in numbers):
        raise typer.BadParameter("Give --sizes as numbers of speakers, as in 10,20,30.")
    if questioned and (by or scores or numbers[1:]):
        raise typer.BadParameter(
            "--by, --scores and several sizes are for mock cases, and not for --questioned."
        )
    if not questioned and (channel or spans or sex or model != "baseline"):
        raise typer.BadParameter("--channel, --spans, --sex and --model go with --questioned.")
    if embeddings and similarity is Similarity.formants:
        raise typer.BadParameter("Give either --embeddings or --similarity formants.")
    from corpus.cli.output import progress_bar
    from corpus.dataset.reader import Export
    from corpus.models.speaker import load_model
    from corpus.studies.folder import require_usable, usual_folder, write_study
    from corpus.studies.populations import Design, at_one_size, population_study
    from corpus.studies.ranking import REQUEST, rank_speakers, ranking_folder
    from corpus.studies.sides import Spread
    from corpus.validation.case import CaseFile
    from corpus.validation.embeddings import read_embeddings
    from corpus.validation.scores import read_scores

    export = Export(out)
    vectors = read_embeddings(export, embeddings) if similarity is Similarity.embeddings else None
    with progress_bar("Comparing") as progress:
        spread = Spread(scheduler, jobs, progress)
        if questioned:
            file, size = CaseFile(questioned, channel, spans), int(numbers[0]) if numbers else None
            found = rank_speakers(
                export, file, vectors, model=load_model(model), sex=sex, size=size, spread=spread
            )
            folder, table = output or ranking_folder(export, found), found.tables["speakers"]
            closing = f"Results: {folder}. Next: corpus plan {folder / REQUEST}"
            table = table[table["chosen"]].drop(columns="chosen") if form is Form.table else table
        else:
            folder = require_usable(output or usual_folder(export, "populations"), "populations")
            design = Design(tuple(map(int, numbers)), repeats, tuple(by or ()), cases, seed)
            found = population_study(export, read_scores(export, scores), vectors, design, spread)
            table, closing = found.tables["summary"], f"Results: {folder}"
            table = at_one_size(table) if form is Form.table else table
    write_study(found, folder, figure)
    show(found, table, form, closing)


@study.command(rich_help_panel=_RECOGNISERS, epilog=example("corpus study voice out"))
def voice(
    out: Out,
    validation: Annotated[
        Path | None, typer.Option(metavar="DIR", help="For each speaker's Cllr, instead of OUT/validation.")
    ] = None,
    output: Output = None,
    figure: Figure = Picture.svg,
    form: Format = Form.table,
    scheduler: Scheduler = None,
    jobs: Jobs = None,
) -> None:
    """Measure each side's pitch, formants and voice quality, and map the speakers by them."""
    from corpus.cli.output import progress_bar
    from corpus.dataset.reader import Export
    from corpus.studies.folder import require_usable, usual_folder, write_study
    from corpus.studies.sides import Spread
    from corpus.studies.voice import by_sex, voice_study

    export = Export(out)
    folder = require_usable(output or usual_folder(export, "voice"), "voice")
    with progress_bar("Measuring") as progress:
        found = voice_study(export, validation, Spread(scheduler, jobs, progress))
    write_study(found, folder, figure)
    sides = found.tables["sides"]
    show(found, by_sex(sides) if form is Form.table else sides, form, f"Results: {folder}")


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
        typer.Option(
            "--class", metavar="NAME", help="Only vowels, nasals, approximants, fricatives or plosives."
        ),
    ] = None,
    controls: Annotated[
        int, typer.Option(min=1, max=20, metavar="N", help="Random copies for each class.")
    ] = 5,
    tier: Annotated[str | None, typer.Option(metavar="NAME", help='The tier, if not "phones".')] = None,
    partial: Annotated[
        bool,
        typer.Option("--partial", help="Leave out sides without a TextGrid, and trials without a score."),
    ] = False,
    model: Model = "baseline",
    copies_only: Annotated[
        bool,
        typer.Option("--copies-only", help="Stop after the copies, to score them with another recogniser."),
    ] = False,
    scores: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Run no model, and read this file in each copy's folder."),
    ] = None,
    seed: Seed = 0,
    output: Output = None,
    figure: Figure = Picture.svg,
    form: Format = Form.table,
    scheduler: Scheduler = None,
    jobs: Jobs = None,
) -> None:
    """Copy an export without each class of phones, and measure what that costs a recogniser."""
    if sum([copies_only, scores is not None, model != "baseline"]) > 1:
        raise typer.BadParameter("Give only one of --model, --copies-only and --scores.")
    if scores is not None and Path(scores).name != scores:
        raise typer.BadParameter("--scores takes the name of a file in each copy's folder, as in scores.csv.")
    import functools

    from corpus.cli.output import progress_bar
    from corpus.dataset.reader import Export
    from corpus.models.speaker import load_model
    from corpus.studies import phones as library
    from corpus.studies.folder import require_usable, usual_folder, write_study
    from corpus.studies.sides import Spread

    export = Export(out)
    folder = require_usable(output or usual_folder(export, "phones"), "phones")
    design = library.Design(tuple(classes or library.Design.classes), controls, tier, partial, seed)
    recogniser: library.Recogniser = functools.partial(library.run_model, load_model(model))
    if scores:
        recogniser = functools.partial(library.scored_elsewhere, scores, partial)
    with progress_bar("Copying" if copies_only else "Copying and scoring") as progress:
        spread = Spread(scheduler, jobs, progress)
        found = library.phone_study(
            export, textgrids, folder, design, None if copies_only else recogniser, spread
        )
    write_study(found, folder, figure)
    show(found, found.tables["overall"], form, f"Results: {folder}. Copies: {folder / library.COPIES}")
