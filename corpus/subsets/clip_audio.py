"""Makes a clip from a side, as a request's [audio] table says: its samples, its timeline and its measures.

`Cutting.make_audio` is the one place where a clip's audio is made, for an export and for a case's recordings alike.
"""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import accumulate

from corpus.audio.decode import Samples
from corpus.audio.edit import keep_ranges, resample, zero_ranges
from corpus.audio.frames import Frames
from corpus.audio.masks import to_mask, to_ranges
from corpus.audio.measures import Measures, measure
from corpus.audio.spans import Range, Span, SpanKind, gaps, merge_spans, total
from corpus.subsets.request import Cut


@dataclass(frozen=True)
class Cutting:
    """A cut, applied to one side. `frames` may be None unless `needs_frames(cut)`; `speech` is then unknown."""

    cut: Cut
    rate: int
    samples: int
    spans: Sequence[Span]
    frames: Frames | None = None

    def make_audio(self, whole: Iterable[Samples]) -> Iterator[Samples]:
        """Makes the clip's samples from the whole side's: it zeroes, cuts, and then resamples.

        Zeroing comes first, so that no later step can spread a name. `whole` is read to its end.
        """
        zeros = merge_spans(self.spans, "anonymise", "echo")
        blocks = iter(whole)
        if self.cut.edit == "full":  # the other edits cut every span out
            blocks = zero_ranges(blocks, zeros)
        if self.kept != [(0, self.samples)]:
            blocks = keep_ranges(blocks, self.kept)
        if self.out_rate != self.rate:
            blocks = resample(blocks, self.rate, self.out_rate)
            # The filter rings a little way into each stretch of zeros.
            blocks = zero_ranges(
                blocks, [self._to_out_rate(start, end) for start, end, _ in self.place_in_clip(zeros)]
            )
        return blocks

    def measure_clip(self, whole: Measures) -> Measures:
        """Gives the clip's measures, from those of the whole side."""
        if self.cut.crop and self.frames is not None:
            rows = self.frames.rows[: math.ceil(self.end / self.frames.hop)]
            whole = measure(replace(self.frames, samples=self.end, rows=rows), self.spans)
        return replace(
            whole,
            seconds=total(self.kept) / self.rate,
            zeroed_seconds=self._count_seconds("anonymise"),
            excluded_seconds=self._count_seconds("exclude"),
        )

    def place_in_clip(self, ranges: Iterable[Range]) -> Iterator[tuple[int, int, int]]:
        """Finds what is kept of these ranges: each piece's start and end in the clip, and its start in the side."""
        ends = [end for _, end in self.kept]
        offsets = [0, *accumulate(end - start for start, end in self.kept)]
        for start, end in ranges:
            for index in range(bisect_right(ends, start), len(ends)):
                kept_start, kept_end = self.kept[index]
                if kept_start >= end:
                    break
                first = max(start, kept_start)
                shift = offsets[index] - kept_start
                yield first + shift, min(end, kept_end) + shift, first

    @property
    def out_rate(self) -> int:
        return self.cut.rate or self.rate

    @cached_property
    def speech(self) -> list[Range]:
        """The party's speech outside all spans, as `net_seconds` counts it, up to the crop."""
        assert self.frames is not None
        outside = ~to_mask(merge_spans(self.spans), self.frames.hop, len(self.frames.rows))
        ranges = to_ranges(self.frames.speech & outside, self.frames.hop, self.samples)
        remaining = round(self.cut.crop * self.rate) if self.cut.crop else self.samples
        for index, (start, end) in enumerate(ranges):
            if end - start >= remaining:
                return [*ranges[:index], (start, start + remaining)]
            remaining -= end - start
        return ranges

    @cached_property
    def end(self) -> int:
        """Where in the side the clip stops."""
        return self.speech[-1][1] if self.cut.crop and self.speech else self.samples

    @cached_property
    def kept(self) -> list[Range]:
        """The ranges of the side that make up the clip."""
        if self.cut.edit == "speech":
            return self.speech
        removed = merge_spans(self.spans) if self.cut.edit == "edited" else []
        return gaps(removed, self.end)

    def _count_seconds(self, kind: SpanKind) -> float:
        return (
            sum(end - start for start, end, _ in self.place_in_clip(merge_spans(self.spans, kind)))
            / self.rate
        )

    def _to_out_rate(self, start: int, end: int) -> Range:
        """Converts a range, rounding outward."""
        return start * self.out_rate // self.rate, math.ceil(Fraction(end * self.out_rate, self.rate))


def needs_frames(cut: Cut) -> bool:
    return cut.edit == "speech" or cut.crop is not None
