"""The selection, and the ways in which it and the spans are made and adjusted."""

from typing import Literal

from corpus.annotation.player import SidePlayer
from corpus.audio.spans import Range, Span, SpanKind, subtract, support
from corpus.errors import BadInput

Edge = Literal["start", "end"]

SPARE_SECONDS = 0.1


class Marking:
    """The target of a command is the selection or, without one, the chosen span. Make one for each side."""

    def __init__(self, listening: SidePlayer) -> None:
        self._listening, self._side = listening, listening.side
        self._start: int | None = None
        self._end: int | None = None
        self._chosen: Span | None = None

    @property
    def selection(self) -> Range | None:
        """While it has only a start, it ends at the playhead."""
        if self._start is None:
            return None
        end = self._listening.position if self._end is None else self._end
        return min(self._start, end), max(self._start, end)

    @property
    def chosen(self) -> Span | None:
        """It follows the span as that grows or shrinks, by undo too."""
        if not (was := self._chosen):
            return None
        alike = (span for span in self._side.spans if span.kind == was.kind)
        return next((span for span in alike if span.start < was.end and span.end > was.start), None)

    def target(self) -> Range:
        if (selection := self.selection) and selection[0] < selection[1]:
            return selection
        return self._span().range

    def select(self, start: int, end: int | None) -> None:
        self._start, self._end, self._chosen = start, end, None

    def clear(self) -> None:
        self._start = self._end = self._chosen = None

    def set_edge(self, edge: Edge) -> None:
        self._listening.advance()
        here = self._listening.position
        if edge == "start":
            self.select(here, self._end if self._end is not None and self._end > here else None)
        elif self._start is None:
            raise BadInput("Set the start of the selection first.")
        else:
            self.select(self._start, here)

    def choose_at(self, sample: int) -> None:
        self.clear()
        self._chosen = next((span for span in self._side.spans if span.start <= sample < span.end), None)

    def choose_next(self, backward: bool = False) -> Span:
        if not (spans := self._side.spans):
            raise BadInput("This side has no spans.")
        if chosen := self.chosen:
            index = spans.index(chosen) + (-1 if backward else 1)
        else:
            index = sum(span.start < self._listening.position for span in spans) - backward
        self.clear()
        self._chosen = spans[index % len(spans)]
        return self._chosen

    def to_mark(self) -> list[Range]:
        """The selection or else what was just heard, with some to spare."""
        self._listening.advance()
        if (selection := self.selection) and selection[0] < selection[1]:
            return [selection]
        if not (stretches := self._listening.just_heard()):
            raise BadInput("Nothing has sounded before the playhead. Play on, or select a stretch.")
        return support(map(self._spared, stretches))

    def mark(self, kind: SpanKind, *stretches: Range) -> None:
        spans = [Span(*stretch, kind) for stretch in stretches]
        self._side.set_spans([*self._side.stored.spans, *spans])
        self.clear()
        self._chosen = spans[-1]

    def nudge(self, edge: Edge, samples: int) -> int:
        """Gives the edge's new place."""
        start, end = self.target()
        if edge == "start":
            start = min(max(start + samples, 0), end - 1)
        else:
            end = max(min(end + samples, self._side.length), start + 1)
        self._reshape((start, end))
        return start if edge == "start" else end

    def widen(self, edge: Edge) -> int:
        """Takes in the stretch of sound before or after. Gives the edge's new place."""
        start, end = self.target()
        stretches = sorted(stretch for track in self._listening.tracks for stretch in track.stretches)
        if edge == "start":
            before = [stretch for stretch in stretches if stretch[0] < start]
            return self.nudge(edge, self._spared(before[-1])[0] - start if before else 0)
        after = [stretch for stretch in stretches if stretch[1] > end]
        return self.nudge(edge, self._spared(after[0])[1] - end if after else 0)

    def remove(self) -> None:
        """The chosen span, or whatever is marked within the selection."""
        own = self._side.stored.spans
        selection = self.selection
        gone, kind = (selection, None) if selection else (self._own_span().range, self._span().kind)
        self._side.set_spans(
            Span(*left, span.kind)
            for span in own
            for left in subtract([span.range], [gone] if kind in (None, span.kind) else [])
        )
        self.clear()

    def _reshape(self, new: Range) -> None:
        if self.selection:
            self.select(*new)
            return
        old = self._span()
        lost = subtract([old.range], [new])
        if lost:
            self._own_span(lost)
        kept = [
            Span(*left, span.kind)
            for span in self._side.stored.spans
            for left in subtract([span.range], lost if span.kind == old.kind else [])
        ]
        self._side.set_spans([*kept, *(Span(*gained, old.kind) for gained in subtract([new], [old.range]))])
        self._chosen = Span(*new, old.kind)

    def _span(self) -> Span:
        here = self._listening.position
        under = (span for span in self._side.spans if span.start <= here < span.end)
        if not (span := self.chosen or next(under, None)):
            raise BadInput("Select a stretch, or choose a span, first.")
        return span

    def _own_span(self, part: list[Range] | None = None) -> Span:
        """Refuses where the span, or that part of it, comes only from another channel."""
        span = self._span()
        own = [one.range for one in self._side.stored.spans if one.kind == span.kind]
        if subtract(wanted := part or [span.range], own) == wanted:
            raise BadInput("That was marked on the other side of the call. Open that side to take it away.")
        return span

    def _spared(self, stretch: Range) -> Range:
        spare = round(SPARE_SECONDS * self._side.rate)
        return max(stretch[0] - spare, 0), min(stretch[1] + spare, self._side.length)
