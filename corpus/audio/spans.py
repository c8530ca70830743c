"""Half-open ranges of samples, and the few exact verbs on them."""

import math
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
    """Seconds to samples, rounded outward. Decimal arithmetic keeps 0.07 s at exactly 560 samples."""
    return math.floor(Decimal(str(start)) * rate), math.ceil(Decimal(str(end)) * rate)


def support(ranges: Iterable[Range]) -> list[Range]:
    """The same samples as sorted ranges that neither touch nor overlap."""
    merged: list[Range] = []
    for start, end in sorted(ranges):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        elif start < end:
            merged.append((start, end))
    return merged


def covered(spans: Iterable[Span], *kinds: SpanKind) -> list[Range]:
    """The support of the spans of these kinds, or of all when none is named."""
    return support(span.range for span in spans if not kinds or span.kind in kinds)


def gaps(ranges: Iterable[Range], length: int) -> list[Range]:
    return subtract([(0, length)], ranges)


def subtract(ranges: Iterable[Range], removed: Iterable[Range]) -> list[Range]:
    holes, first = support(removed), 0
    left: list[Range] = []
    for start, end in support(ranges):
        while first < len(holes) and holes[first][1] <= start:
            first += 1
        index = first
        while index < len(holes) and holes[index][0] < end:
            if start < holes[index][0]:
                left.append((start, holes[index][0]))
            start = holes[index][1]
            index += 1
        if start < end:
            left.append((start, end))
    return left


def total(ranges: Iterable[Range]) -> int:
    return sum(end - start for start, end in support(ranges))
