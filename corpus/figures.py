"""Sets the look of every figure: made for print, and readable in grey and by the colour-blind."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

from corpus.disk import whole_file

# Okabe and Ito's colours.
SAME, DIFFERENT, ACCENT = "#0072b2", "#d55e00", "#009e73"
INK, MUTED, RULE = "#1b1f24", "#6b7280", "#e3e6ea"
COLOURS = (SAME, DIFFERENT, ACCENT, "#cc79a7", "#e69f00", "#56b4e9", INK)

FULL_WIDTH, HALF_WIDTH = 7.0, 3.45
"""In inches, on A4 paper."""

_SETTINGS: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": MUTED,
    "axes.grid": True,
    "axes.labelcolor": INK,
    "axes.linewidth": 0.6,
    "axes.prop_cycle": f"cycler('color', {list(COLOURS)})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 9,
    "axes.titleweight": "bold",
    "font.size": 8,
    "grid.color": RULE,
    "grid.linewidth": 0.6,
    "legend.frameon": False,
    "lines.linewidth": 1.5,
    "savefig.dpi": 200,
    "svg.hashsalt": "forensic-corpus",  # the same figure gives the same bytes
    "text.color": INK,
    "text.parse_math": False,  # a label may be a user's text
    "xtick.color": MUTED,
    "xtick.labelcolor": INK,
    "ytick.color": MUTED,
    "ytick.labelcolor": INK,
}


@contextmanager
def open_figure(width: float = FULL_WIDTH, height: float = 3.4) -> Iterator[Figure]:
    """Opens a figure, to be drawn and saved inside the block. It needs no screen, and leaves pyplot alone."""
    defaults: dict[Any, Any] = {key: mpl.rcParamsDefault[key] for key in mpl.rcParams if key != "backend"}
    with mpl.rc_context(defaults | _SETTINGS):
        yield Figure((width, height), layout="constrained")


def encode_svg(drawn: Figure) -> bytes:
    buffer = io.BytesIO()
    drawn.savefig(buffer, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return buffer.getvalue()


def save_figure(drawn: Figure, path: Path) -> None:
    """Saves a figure as SVG, PNG or PDF, by the path's ending."""
    with whole_file(path) as partial:
        if path.suffix == ".svg":
            partial.write_bytes(encode_svg(drawn))
        else:
            drawn.savefig(partial, format=path.suffix[1:])
