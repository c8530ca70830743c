"""Fills the templates beside this file, for a report that is one HTML file and needs no network and no script."""

import base64

from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup

from corpus.dataset.reader import Export
from corpus.errors import count
from corpus.text import escape_controls
from corpus.validation.breakdown import MISLEADING_BY
from corpus.validation.compare import Comparison
from corpus.validation.evaluate import Evaluation
from corpus.validation.metrics import LN10, split_classes
from corpus.validation.report import wording
from corpus.validation.report.plots import Plots, draw_speakers

_FILTERS = {
    "count": count,
    "fixed": lambda value, places=3: f"{value:.{places}f}".replace("-", "−"),
    "figure": lambda value: f"{value:.6g}".replace("-", "−"),
    "percent": wording.format_percent,
    "printable": escape_controls,
    "ratio": wording.format_ratio,
    "seconds": wording.format_seconds,
    "thousands": "{:,}".format,
}


def render_report(export: Export, evaluation: Evaluation, comparison: Comparison | None = None) -> bytes:
    """Renders the validation report. With a comparison, the case comes first, and the validation is its basis."""
    results, table = evaluation.results, evaluation.table
    weights = None if results.weighting == "none" else table["weight"].to_numpy()
    plots = Plots(*split_classes(evaluation.llrs, table["same_speaker"].to_numpy(), weights))
    figures = {
        "tippett": plots.draw_tippett(results.bounds_log10, comparison.log10_lr if comparison else None),
        "density": plots.draw_density(),
        "det": plots.draw_det(),
        "ece": plots.draw_ece(),
        "speakers": draw_speakers(results.speakers, results.headline.cllr),
    }
    templates = Environment(
        loader=PackageLoader("corpus.validation", "report"),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
    )
    templates.filters |= _FILTERS
    page = templates.get_template("page.html").render(
        results=results,
        comparison=comparison,
        manifest=export.manifest,
        figures={
            name: f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
            for name, svg in figures.items()
        },
        as_strong=plots.measure_as_strong(comparison.log10_lr) if comparison else None,
        headline=wording.tabulate_headline(results),
        datasheet=_render_datasheet(export.datasheet()),
        scale=wording.VERBAL_SCALE,
        misleading_by=MISLEADING_BY,
        ln10=LN10,
    )
    return page.encode(errors="replace")


def _render_datasheet(text: str) -> Markup:
    """Renders Markdown without its title, and without HTML, links or images, since it holds a user's text."""
    markdown = MarkdownIt("commonmark", {"html": False})
    markdown.enable("table").disable(["image", "link", "autolink"])
    tokens = markdown.parse(text)
    if tokens and tokens[0].tag == "h1":
        del tokens[:3]  # the opening tag, the text and the closing tag
    for token in tokens:
        if token.type.startswith("heading"):
            token.tag = "h3"
    return Markup(markdown.renderer.render(tokens, markdown.options, {}))
