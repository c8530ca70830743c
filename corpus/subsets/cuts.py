"""What an exported clip keeps of a side, and the measures and samples of what it keeps."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

from corpus.audio.edit import kept, resampled, zeroed
from corpus.audio.frames import Frames
from corpus.audio.masks import to_ranges, touched
from corpus.audio.measures import Measures, measure
from corpus.audio.spans import Range, Span, covered, gaps, total
from corpus.audio.stream import Samples
from corpus.subsets.request import Cut


@dataclass(frozen=True)
class Cutting:
    """`frames` may be None unless `needs_frames(cut)`; `speech` is then unknown too."""

    cut: Cut
    rate: int
    samples: int
    spans: Sequence[Span]
    frames: Frames | None = None

    @property
    def out_rate(self) -> int:
        return self.cut.rate or self.rate

    @cached_property
    def speech(self) -> list[Range]:
        """The party's speech outside all spans, as `net_seconds` counts it, up to the crop."""
        assert self.frames is not None
        outside = ~touched(covered(self.spans), self.frames.hop, len(self.frames.rows))
        ranges = to_ranges(self.frames.speech & outside, self.frames.hop, self.samples)
        left = round(self.cut.crop * self.rate) if self.cut.crop else self.samples
        for index, (start, end) in enumerate(ranges):
            if end - start >= left:
                return [*ranges[:index], (start, start + left)]
            left -= end - start
        return ranges

    @cached_property
    def end(self) -> int:
        return self.speech[-1][1] if self.cut.crop and self.speech else self.samples

    @cached_property
    def kept(self) -> list[Range]:
        """On the side's whole timeline."""
        if self.cut.edit == "speech":
            return self.speech
        return gaps(covered(self.spans) if self.cut.edit == "edited" else [], self.end)

    def placed(self, ranges: Iterable[Range]) -> Iterator[tuple[int, int, int]]:
        """What is kept of these ranges: start and end in the clip, and start on the whole timeline."""
        ends = [end for _, end in self.kept]
        offsets = [0, *accumulate(end - start for start, end in self.kept)]
        for start, end in ranges:
            index = bisect_right(ends, start)
            while index < len(ends) and self.kept[index][0] < end:
                first, last = max(start, self.kept[index][0]), min(end, ends[index])
                shift = offsets[index] - self.kept[index][0]
                yield first + shift, last + shift, first
                index += 1

    def measures(self, whole: Measures) -> Measures:
        """Of the clip, given those of the whole side."""
        if self.cut.crop and self.frames is not None:
            rows = self.frames.rows[: -(-self.end // self.frames.hop)]
            whole = measure(replace(self.frames, samples=self.end, rows=rows), self.spans)
        zeros, excluded = (
            sum(end - start for start, end, _ in self.placed(covered(self.spans, kind))) / self.rate
            for kind in ("anonymise", "exclude")
        )
        seconds = total(self.kept) / self.rate
        return replace(whole, seconds=seconds, zeroed_seconds=zeros, excluded_seconds=excluded)

    def blocks(self, whole: Iterable[Samples]) -> Iterator[Samples]:
        """The clip's samples at `out_rate`. It reads `whole` to the end."""
        zeros = covered(self.spans, "anonymise", "echo")
        blocks = zeroed(whole, zeros) if self.cut.edit == "full" else iter(whole)
        if self.kept != [(0, self.samples)]:
            blocks = kept(blocks, self.kept)
        if self.out_rate == self.rate:
            return blocks
        # The filter rings a little way into each stretch of zeros.
        up, down = self.out_rate, self.rate
        rung = [(start * up // down, -(-end * up // down)) for start, end, _ in self.placed(zeros)]
        return zeroed(resampled(blocks, self.rate, self.out_rate), rung)


def needs_frames(cut: Cut) -> bool:
    return cut.edit == "speech" or cut.crop is not None
