"""Selects stretches of the open side, and makes, adjusts and removes its spans."""

from typing import Literal

from corpus.annotation.player import SidePlayer
from corpus.audio.spans import Range, Span, SpanKind, merge_spans, subtract, support
from corpus.errors import BadInput

Edge = Literal["start", "end"]

_SPARE_SECONDS = 0.1


class Marking:
    """The selection and the chosen span, of which there is one at most. Make a new one for each side."""

    def __init__(self, player: SidePlayer) -> None:
        self._player = player
        self._side = player.side
        self._start: int | None = None
        self._end: int | None = None
        self._chosen: Span | None = None

    @property
    def selection(self) -> Range | None:
        """The selected range. While it has only a start, it ends at the playhead."""
        if self._start is None:
            return None
        end = self._player.position if self._end is None else self._end
        return min(self._start, end), max(self._start, end)

    @property
    def chosen(self) -> Span | None:
        """The chosen span. It follows the span as that grows or shrinks, by undo too."""
        was = self._chosen
        if was is None:
            return None
        alike = (span for span in self._side.spans if span.kind == was.kind)
        return next((span for span in alike if span.start < was.end and span.end > was.start), None)

    def get_target(self) -> Range:
        """Gives what a command acts on: the selection, or else the chosen span, or else the one at the playhead."""
        return self._get_selected() or self._require_span().range

    def select(self, start: int, end: int | None) -> None:
        self._start = start
        self._end = end
        self._chosen = None

    def clear(self) -> None:
        self._start = self._end = self._chosen = None

    def set_edge(self, edge: Edge) -> None:
        """Puts an edge of the selection at the playhead."""
        self._player.advance()
        here = self._player.position
        if edge == "start":
            self.select(here, self._end if self._end is not None and self._end > here else None)
        elif self._start is None:
            raise BadInput("Set the start of the selection first.")
        else:
            self.select(self._start, here)

    def choose_at(self, sample: int) -> None:
        self.clear()
        self._chosen = self._find_span_at(sample)

    def choose_next(self, backward: bool = False) -> Span:
        """Chooses the span after the chosen one, or else after the playhead. The first follows the last."""
        spans = self._side.spans
        if not spans:
            raise BadInput("This side has no spans.")
        if self.chosen:
            index = spans.index(self.chosen) + (-1 if backward else 1)
        else:
            passed = sum(span.start < self._player.position for span in spans)
            index = passed - 1 if backward else passed
        self.clear()
        self._chosen = spans[index % len(spans)]
        return self._chosen

    def choose_stretches(self) -> list[Range]:
        """Gives the selection, or else what was just heard, with some to spare."""
        self._player.advance()
        selected = self._get_selected()
        if selected:
            return [selected]
        stretches = self._player.list_just_heard()
        if not stretches:
            raise BadInput("Nothing has sounded before the playhead. Play on, or select a stretch.")
        return support(map(self._pad, stretches))

    def mark(self, kind: SpanKind, *stretches: Range) -> None:
        spans = [Span(*stretch, kind) for stretch in stretches]
        self._side.set_spans([*self._side.stored.spans, *spans])
        self.clear()
        self._chosen = spans[-1]

    def nudge(self, edge: Edge, samples: int) -> int:
        """Moves an edge of the target by some samples, and gives its new place."""
        start, end = self.get_target()
        if edge == "start":
            start = min(max(start + samples, 0), end - 1)
        else:
            end = max(min(end + samples, self._side.length), start + 1)
        self._reshape((start, end))
        return start if edge == "start" else end

    def widen(self, edge: Edge) -> int:
        """Takes in the stretch of sound before or after. Gives the edge's new place."""
        start, end = self.get_target()
        stretches = sorted(stretch for track in self._player.tracks for stretch in track.stretches)
        if edge == "start":
            before = [stretch for stretch in stretches if stretch[0] < start]
            return self.nudge(edge, self._pad(before[-1])[0] - start if before else 0)
        after = [stretch for stretch in stretches if stretch[1] > end]
        return self.nudge(edge, self._pad(after[0])[1] - end if after else 0)

    def remove(self) -> None:
        """Removes whatever is marked within the selection, or else the chosen span."""
        if self.selection:
            left = self._cut_from_spans([self.selection], ("anonymise", "exclude"))
        else:
            span = self._require_span()
            self._require_own([span.range], span.kind)
            left = self._cut_from_spans([span.range], (span.kind,))
        self._side.set_spans(left)
        self.clear()

    def _reshape(self, new: Range) -> None:
        if self.selection:
            self.select(*new)
            return
        old = self._require_span()
        lost = subtract([old.range], [new])
        if lost:
            self._require_own(lost, old.kind)
        gained = [Span(start, end, old.kind) for start, end in subtract([new], [old.range])]
        self._side.set_spans(self._cut_from_spans(lost, (old.kind,)) + gained)
        self._chosen = Span(*new, old.kind)

    def _cut_from_spans(self, ranges: list[Range], kinds: tuple[SpanKind, ...]) -> list[Span]:
        """Gives the side's own spans, with these ranges cut out of those of these kinds."""
        left = []
        for span in self._side.stored.spans:
            parts = subtract([span.range], ranges if span.kind in kinds else [])
            left += [Span(start, end, span.kind) for start, end in parts]
        return left

    def _get_selected(self) -> Range | None:
        """Gives the selection, unless it is empty."""
        selection = self.selection
        return selection if selection and selection[0] < selection[1] else None

    def _find_span_at(self, sample: int) -> Span | None:
        return next((span for span in self._side.spans if span.start <= sample < span.end), None)

    def _require_span(self) -> Span:
        span = self.chosen or self._find_span_at(self._player.position)
        if span is None:
            raise BadInput("Select a stretch, or choose a span, first.")
        return span

    def _require_own(self, ranges: list[Range], kind: SpanKind) -> None:
        """Refuses ranges that were marked only on another channel."""
        if subtract(ranges, merge_spans(self._side.stored.spans, kind)) == ranges:
            raise BadInput("That was marked on the other side of the call. Open that side to take it away.")

    def _pad(self, stretch: Range) -> Range:
        spare = round(_SPARE_SECONDS * self._side.rate)
        return max(stretch[0] - spare, 0), min(stretch[1] + spare, self._side.length)
