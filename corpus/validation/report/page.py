"""The validation report: one HTML file that needs no other, no network and no script."""

import base64
from importlib.resources import files

from jinja2 import Environment, FunctionLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup

from corpus.dataset.reader import Export
from corpus.errors import count
from corpus.text import printable
from corpus.validation.breakdown import MISLEADING_BY
from corpus.validation.compare import Comparison
from corpus.validation.evaluate import Evaluation
from corpus.validation.metrics import LN10, split_one
from corpus.validation.report import wording
from corpus.validation.report.plots import Plots, speakers_plot

_WORST_SPEAKERS = 8
_MOST_DOUBTS = 40


def report(export: Export, evaluation: Evaluation, comparison: Comparison | None = None) -> str:
    """With a comparison, the case's likelihood ratio comes first, and the validation follows as its basis."""
    results, table = evaluation.results, evaluation.table
    weights = None if results.weighting == "none" else table["weight"].to_numpy()
    plots = Plots(*split_one(evaluation.llrs, table["same_speaker"].to_numpy(), weights))
    rated = [speaker for speaker in results.speakers if speaker.figures]
    rated.sort(key=lambda speaker: -speaker.figures.cllr if speaker.figures else 0)
    figures = {
        "tippett": plots.tippett(results.bounds_log10, comparison.log10_lr if comparison else None),
        "density": plots.density(),
        "det": plots.det(),
        "ece": plots.ece(),
        "speakers": speakers_plot(results.speakers, results.headline.cllr),
    }
    return (
        _templates()
        .get_template("page.html")
        .render(
            results=results,
            comparison=comparison,
            manifest=export.manifest,
            figures={
                name: f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
                for name, svg in figures.items()
            },
            as_strong=plots.as_strong(comparison.log10_lr) if comparison else None,
            headline=wording.headline(results),
            worst=rated[:_WORST_SPEAKERS],
            unrated=len(results.speakers) - len(rated),
            doubts=results.doubts[:_MOST_DOUBTS],
            datasheet=_from_markdown(export.datasheet()),
            scale=wording.VERBAL_SCALE,
            misleading_by=MISLEADING_BY,
            ln10=LN10,
        )
    )


def _templates() -> Environment:
    environment = Environment(
        loader=FunctionLoader(
            lambda name: (files("corpus.validation.report") / name).read_text(encoding="utf-8")
        ),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "count": count,
        "fixed": lambda value, places=3: f"{value:.{places}f}".replace("-", "−"),
        "figure": lambda value: f"{value:.6g}".replace("-", "−"),
        "percent": wording.percent,
        "printable": printable,
        "ratio": wording.ratio,
        "seconds": wording.seconds,
        "thousands": "{:,}".format,
    }
    return environment


def _from_markdown(text: str) -> Markup:
    """Without raw HTML, links or images, since a request's purpose is a user's text. Its title is dropped."""
    markdown = (
        MarkdownIt("commonmark", {"html": False}).enable("table").disable(["image", "link", "autolink"])
    )
    tokens = markdown.parse(text)
    tokens = tokens[3:] if tokens and tokens[0].tag == "h1" else tokens
    for token in tokens:
        if token.type.startswith("heading"):
            token.tag = "h3"
    return Markup(markdown.renderer.render(tokens, markdown.options, {}))
