"""The list from which any side can be opened."""

from rich.text import Text

from corpus.errors import count
from corpus.records.side_search import PAGE, SideRow, SideSearch
from corpus.tui.dialogs import Actions, Dialog
from corpus.tui.lines import clock, fitted, line
from corpus.tui.palette import MUTED
from corpus.tui.panels import state

_HINT = "A name, case, file, side or state, or a condition such as language=tur"


class Finder(Dialog[str]):
    """It holds one page of the list at a time."""

    patience = 0.15

    def __init__(self, catalogue: SideSearch) -> None:
        super().__init__("Sides", typed="", hint=_HINT, rows=30)
        self._catalogue = catalogue
        self._pages: dict[int, list[SideRow]] = {}
        self.filter()

    def filter(self) -> None:
        self.length = 0
        first, self.length = self._catalogue.find(self.typed)
        self._pages = {0: first}

    def row(self, index: int, width: int) -> Text:
        if not (one := self._line(index)):
            return line()
        wide, case = width >= 100, self._catalogue.cases.get(one.case or 0, "")
        return line(
            fitted(state(one.state), 12),
            fitted(case, 14 if wide else 9),
            f" {one.start:%Y-%m-%d %H:%M}" if one.start else " " * 17,
            (f" {one.channel} {clock(one.seconds or 0):>7}  ", MUTED),
            fitted((one.name, "bold"), 22 if wide else 14),
            fitted(f" {one.language or ''}", 9),
            (f" {one.side}  {one.annotator or ''}" * wide, MUTED),
        )

    def status(self) -> Text:
        return line((count(self.length, "side"), MUTED))

    def actions(self) -> Actions:
        one = self._line(self.cursor) if self.length else None
        return {"enter": ("open", lambda: self.reply(one.side) if one else None)}

    def _line(self, index: int) -> SideRow | None:
        page, place = divmod(index, PAGE)
        if page not in self._pages:
            self._pages[page] = self._catalogue.find(self.typed, page)[0]
        return self._pages[page][place] if place < len(self._pages[page]) else None
