"""Takes one listener through a listening test. Every answer is on the disk before the next pair plays."""

import csv
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa

from corpus.disk import make_folder, whole_file
from corpus.errors import BadInput, Damaged, Stale
from corpus.formats.tables import read_sheet
from corpus.studies.listening.answers import RESPONSES
from corpus.studies.listening.folder import ANSWERS, ListeningTest
from corpus.subsets.draws import draw_numbers, to_keys

_COLUMNS = ("listener", "list", "block", "pair", *RESPONSES, "plays", "seconds")
_LISTENER_CODE = re.compile(r"[^\W_][\w-]{0,39}")


class ListenerSession:
    """One listener's pairs, in their own order, and their answers so far. It goes on where they left off."""

    def __init__(self, test: ListeningTest, listener: str, list_number: int | None = None) -> None:
        if not _LISTENER_CODE.fullmatch(listener):
            raise BadInput(
                "Name the listener with a code of up to 40 letters, digits and hyphens, as in L07."
            )
        self.test = test
        self.path = test.folder / ANSWERS / f"{listener.casefold()}.csv"
        self._rows = self._read_rows(self.path)
        self.listener = self._rows[0]["listener"] if self._rows else listener
        self.list_number = self._choose_list(list_number)
        pairs = test.key[test.key["list"] == self.list_number]
        draws = draw_numbers(to_keys(pa.array(pairs.index)), test.seed, listener.casefold())
        self.pairs: list[str] = list(pairs.assign(draw=draws).sort_values(["block", "draw"]).index)
        for pair in self.pairs:
            for path in test.sound_paths(pair).values():
                if not path.is_file():
                    raise Damaged(f"{path} is missing. Copy the test's folder again.")
        make_folder(self.path.parent)

    @property
    def answered(self) -> int:
        return len(self._rows)

    @property
    def pair(self) -> str | None:
        """The next pair to answer, or None at the end."""
        done = {row["pair"] for row in self._rows}
        return next((pair for pair in self.pairs if pair not in done), None)

    def answer(self, responses: Mapping[str, object], plays: int, seconds: float) -> None:
        """Saves the responses to the next pair, with how often it was played and how long that took."""
        if self._read_rows(self.path) != self._rows:
            raise Stale(f"{self.listener} is answering in another terminal. Start again to go on from there.")
        pair = self.pair
        assert pair is not None
        block = self.test.key.at[pair, "block"]
        row = {"listener": self.listener, "list": self.list_number, "block": block, "pair": pair}
        row |= {**responses, "plays": plays, "seconds": f"{seconds:.2f}"}
        rows = [*self._rows, {name: str(row.get(name, "")) for name in _COLUMNS}]
        with whole_file(self.path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, _COLUMNS, lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)
        self._rows = rows

    def _choose_list(self, asked: int | None) -> int:
        """Gives the list that the listener began, or else the one asked for, or else the least begun."""
        lists = self.test.key["list"]
        if asked is not None and asked not in set(lists):
            raise BadInput(f"The test has no list {asked}. Its lists run from 1 to {lists.max()}.")
        if self._rows:
            own = int(lists[self._rows[0]["pair"]])
            if asked not in (None, own):
                raise BadInput(f"{self.listener} began list {own}, and may hear the same voices in another.")
            return own
        if asked:
            return asked
        if lists.nunique() == 1:
            return 1
        first_rows = (row for path in self.test.answer_files() for row in self._read_rows(path)[:1])
        begun = Counter(lists[row["pair"]] for row in first_rows)
        return int(min(sorted(set(lists)), key=lambda number: begun[number]))

    def _read_rows(self, path: Path) -> list[dict[str, str]]:
        if not path.exists():
            return []
        sheet = read_sheet(path, _COLUMNS, ["listener", "pair"], by_name=True)
        for index, pair in enumerate(sheet.text("pair")):
            if pair not in self.test.key.index:
                sheet.fault(index, "its pair is not in this test.")
        sheet.check()
        columns = {name: sheet.text(name) for name in _COLUMNS}
        return [{name: cells[index] for name, cells in columns.items()} for index in range(len(sheet))]
