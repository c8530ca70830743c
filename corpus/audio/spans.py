"""Merges, subtracts and measures half-open ranges of samples. A span is a range that was marked."""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

SpanKind = Literal["anonymise", "exclude", "echo"]
Range = tuple[int, int]


@dataclass(frozen=True, order=True, slots=True)
class Span:
    start: int
    end: int
    kind: SpanKind

    @property
    def range(self) -> Range:
        return self.start, self.end


def to_samples(start: float | Decimal, end: float | Decimal, rate: int) -> Range:
    """Converts seconds to samples, rounding outward. Decimal arithmetic keeps 0.07 s at exactly 560 samples."""
    return math.floor(Decimal(str(start)) * rate), math.ceil(Decimal(str(end)) * rate)


def support(ranges: Iterable[Range]) -> list[Range]:
    """Gives the same samples as sorted ranges that neither touch nor overlap."""
    merged: list[Range] = []
    for start, end in sorted(ranges):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        elif start < end:
            merged.append((start, end))
    return merged


def merge_spans(spans: Iterable[Span], *kinds: SpanKind) -> list[Range]:
    """Gives the support of the spans of these kinds, or of all when none is named."""
    return support(span.range for span in spans if not kinds or span.kind in kinds)


def gaps(ranges: Iterable[Range], length: int) -> list[Range]:
    """Gives what the ranges leave of a recording of `length` samples."""
    return subtract([(0, length)], ranges)


def subtract(ranges: Iterable[Range], removed: Iterable[Range]) -> list[Range]:
    """Gives the samples of `ranges` that are not in `removed`."""
    holes = deque(support(removed))
    left: list[Range] = []
    for start, end in support(ranges):
        while holes and holes[0][0] < end:
            hole_start, hole_end = holes[0]
            if start < hole_start:
                left.append((start, hole_start))
            start = max(start, hole_end)
            if hole_end > end:
                break  # It may cut into the next range too.
            holes.popleft()
        if start < end:
            left.append((start, end))
    return left


def total(ranges: Iterable[Range]) -> int:
    """Counts the samples in the ranges, each once."""
    return sum(end - start for start, end in support(ranges))
