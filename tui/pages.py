"""Pages to read: the keys, and the corpus's progress."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest

from rich.text import Text

from corpus.annotation.supervision import TeamProgress
from corpus.errors import count
from corpus.store.corpus import Corpus
from corpus.tui.dialogs import Actions, Dialog
from corpus.tui.keys import GROUPS, Keymap
from corpus.tui.lines import fitted, line
from corpus.tui.palette import EXCLUDE, GOOD, MUTED, RULE, VOICE
from corpus.tui.panels import STATES

Section = list[Text]

_COLUMN = 66
_BAR = 25


class Page(Dialog[None]):
    """Two columns of sections, one under the other on a narrow screen."""

    def __init__(self, heading: str, left: Sequence[Section], right: Sequence[Section], width: int) -> None:
        first, second = (
            [text for section in column for text in (*section, line())] for column in (left, right)
        )
        wide = width >= 2 * _COLUMN + 5
        pairs = zip_longest(first, second, fillvalue=line())
        self._page = (
            [line(fitted(one, _COLUMN), other) for one, other in pairs] if wide else first + second
        )[:-1]
        self._hidden = 0
        super().__init__(heading, rows=len(self._page))

    def lines(self, width: int, height: int) -> list[Text]:
        self._hidden = max(self.length - height, 0)
        return [line(" ", text) for text in self._page[self.cursor : self.cursor + height]]

    def move(self, step: int) -> None:
        self.cursor = max(min(self.cursor + step, self._hidden), 0)

    def actions(self) -> Actions:
        scrolls = {"↑↓": ("scroll", lambda: self.move(10))} if self._hidden else {}
        return {**scrolls, **dict.fromkeys(("enter", "q", "?", "i"), ("", lambda: self.reply(None)))}


def help_page(keymap: Keymap, width: int) -> Page:
    listen, mark, describe, go_on = (
        [_title(name), *(line((f"{keymap.shown(one.id):>10}  ", f"bold {VOICE}"), one.help) for one in group)]
        for name, group in GROUPS.items()
    )
    mouse = {"click": "Move the playhead, or choose a span", "drag": "Select", "wheel": "Zoom"}
    pointing = [_title("Mouse"), *(line((f"{key:>10}  ", VOICE), does) for key, does in mouse.items())]
    return Page("Keys", [listen, describe, pointing], [mark, go_on], width)


def progress_page(corpus: Corpus, progress: TeamProgress, width: int) -> Page:
    enough = corpus.settings.sides_per_speaker
    states = {
        f"{STATES[name][0]} {name}": (number, STATES[name][1]) for name, number in progress.states.items()
    }
    top = min(max(enough, 1), 10)
    speakers = {count(sides, "side"): (progress.speakers[sides], VOICE) for sides in range(1, top)}
    speakers[f"{top} or more"] = sum(n for sides, n in progress.speakers.items() if sides >= top), GOOD
    findings = {name: (number, EXCLUDE) for name, number in progress.findings.items()}
    left = [
        _bars("Sides by state", states, sum(progress.states.values())),
        _bars(f"Speakers by number of sides (the aim is {enough})", speakers, progress.speakers.total()),
    ]
    right = [
        _languages(corpus, progress),
        _bars(
            f"What the second listener did, in {count(progress.verifications, 'verification')}",
            findings,
            progress.verifications,
        ),
    ]
    return Page("TeamProgress", left, right, width)


def _title(text: str) -> Text:
    return line((text, "bold"))


def _bars(heading: str, rows: Mapping[str, tuple[int, str]], total: int) -> Section:
    lines = [_title(heading)]
    for name, (number, colour) in rows.items():
        share = number / max(total, 1)
        filled = max(round(share * _BAR), bool(number))
        bar = ("━" * filled, colour), ("─" * (_BAR - filled), RULE)
        lines.append(line(f"  {name:21}", *bar, f"{number:8,}", (f"{share:5.0%}", MUTED)))
    return lines


def _languages(corpus: Corpus, progress: TeamProgress) -> Section:
    field = corpus.fields.columns.get("proficiency")
    levels: list[str | None] = [*(field.values if field else ())]
    levels += {level for _, level in progress.languages} - set(levels)
    table = {
        language: [progress.languages[language, level] for level in levels]
        for language, _ in progress.languages
    }
    heads = "".join(f"{(level or 'not set')[:8]:>9}" for level in [*levels, "all"])
    lines = [_title("Sides by language and proficiency"), line((f"{'':16}{heads}", MUTED))]
    for language, numbers in sorted(table.items(), key=lambda row: -sum(row[1])):
        cells = "".join(f"{number:9,}" if number else f"{'·':>9}" for number in numbers)
        lines.append(line("  ", fitted(language, 14), cells, (f"{sum(numbers):9,}", "bold")))
    return lines
