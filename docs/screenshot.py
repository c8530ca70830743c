"""Makes annotate.svg from the demo corpus: `python docs/screenshot.py`.

Block characters become rectangles, so that the picture does not depend on the reader's fonts.
"""

import asyncio
import os
import re
import tempfile
from collections import defaultdict
from html import escape
from pathlib import Path

from rich.cells import cell_len
from rich.style import Style

from corpus.annotation.session import Session
from corpus.demo.build import build_demo
from corpus.records.side_search import SideSearch
from corpus.store.corpus import Corpus
from corpus.tui.app import AnnotatorApp
from corpus.tui.bindings import Keymap
from corpus.tui.theme import BACK, TEXT

WIDTH, HEIGHT, MARGIN = 8, 16, 10

# Left, top, width and height within a cell.
SHAPES = {block: (0, HEIGHT - 2 * n, WIDTH, 2 * n) for n, block in enumerate("▁▂▃▄▅▆▇█", 1)}
SHAPES |= {"─": (0, 8, 8, 1), "━": (0, 7, 8, 3), "╍": (1, 7, 5, 3), "┃": (3, 0, 2, 16), "▏": (0, 0, 1, 16)}
SHAPES |= {"│": (4, 0, 1, 16), "■": (0, 5, 8, 7)}
WORDS = re.compile("[!-~]+|.")


def draw_svg(rows, columns):
    """Draws rows, each a list of Rich segments."""
    backs, fores, texts = defaultdict(list), defaultdict(list), []
    for row, segments in enumerate(rows):
        x, y = 0, row * HEIGHT
        for text, style, _ in segments:
            style = style or Style()
            fore = style.color.get_truecolor().hex if style.color else TEXT
            back = style.bgcolor.get_truecolor().hex if style.bgcolor else BACK
            if style.reverse:
                fore, back = back, fore
            if back != BACK:
                backs[back].append(draw_rectangle(x, y, cell_len(text) * WIDTH, HEIGHT))
            font = ' font-weight="bold"' if style.bold else ""
            if style.italic:
                font += ' font-style="italic"'
            for word in WORDS.findall(text):
                if word in SHAPES:
                    left, top, width, height = SHAPES[word]
                    fores[fore].append(draw_rectangle(x + left, y + top, width, height))
                elif word != " ":
                    texts.append(f'<text x="{x}" y="{y + 12}" fill="{fore}"{font}>{escape(word)}</text>')
                x += cell_len(word) * WIDTH
    paths = [
        f'<path fill="{fill}" d="{"".join(d)}"/>' for layer in (backs, fores) for fill, d in layer.items()
    ]
    width, height = columns * WIDTH + 2 * MARGIN, len(rows) * HEIGHT + 2 * MARGIN
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-size="13.3"',
            ' font-family="DejaVu Sans Mono, Menlo, Consolas, monospace">',
            f'<rect width="{width}" height="{height}" rx="8" fill="{BACK}"/>',
            f'<g transform="translate({MARGIN} {MARGIN})"><g shape-rendering="crispEdges">',
            *paths,
            "</g>",
            *texts,
            "</g></svg>\n",
        ]
    )


def draw_rectangle(x, y, width, height):
    return f"M{x} {y}h{width}v{height}h-{width}z"


class Speakers:
    """Takes the sound, as fast as it is asked to."""

    latency = 0.0

    def open(self, rate, pull):
        self.play = lambda seconds: pull(round(seconds * rate))

    def close(self):
        pass


async def annotate(folder, columns=160, rows=46):
    """Listens to a side for a while, zeroes one stretch and excludes another."""
    speakers = Speakers()
    with Corpus.open(folder) as corpus, Session(corpus, "annotate") as session:
        app = AnnotatorApp(lambda: session, Keymap(), speakers)
        async with app.run_test(size=(columns, rows)) as pilot:
            await app.wait_until_ready()
            app.side_screen.open_side(SideSearch(corpus).find("new")[0][0].side)
            await pilot.press("+", "space")
            await app.wait_until_ready()
            for seconds, key in ((0.4, "["), (0.8, "z"), (1.4, "["), (0.9, "x"), (1.0, "escape")):
                speakers.play(seconds)
                await pilot.press(key)
                await app.wait_until_ready()
            await pilot.pause(0.2)
            # Textual has no public way to the rows of a screen.
            return draw_svg(app.screen._compositor.render_strips(), columns)


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(CORPUS_IDENTITY=f"{folder}/identity", LOGNAME="demo")
        os.environ.pop("NO_COLOR", None)
        build_demo(Path(folder, "demo"))
        picture = asyncio.run(annotate(Path(folder, "demo")))
    Path(__file__).with_name("annotate.svg").write_text(picture, encoding="utf-8")


if __name__ == "__main__":
    main()
