"""Zeroes, cuts, resamples and writes audio, a block at a time."""

import wave
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import zip_longest
from pathlib import Path
from typing import IO

import numpy as np

from corpus.audio.decode import Samples
from corpus.audio.spans import Range, support
from corpus.errors import BadInput

_MOST_WAV_BYTES = 2**32 - 64
_JOINED_BLOCK = 1 << 17


def zero_ranges(blocks: Iterable[Samples], ranges: Iterable[Range]) -> Iterator[Samples]:
    """Sets the samples in the ranges to exactly 0. The caller's arrays are left alone."""
    for block, parts in _locate_ranges(blocks, ranges):
        if parts:
            block = block.copy()
        for part in parts:
            block[part] = 0
        yield block


def keep_ranges(blocks: Iterable[Samples], ranges: Iterable[Range]) -> Iterator[Samples]:
    """Keeps only the samples in the ranges, end to end."""
    for block, parts in _locate_ranges(blocks, ranges):
        if parts:
            yield np.concatenate([block[part] for part in parts])


def resample(blocks: Iterable[Samples], rate: int, to_rate: int) -> Iterator[Samples]:
    """Converts mono blocks to another rate. Zero first: a filter smears a name past the edges of its span."""
    if rate == to_rate:
        yield from blocks
        return
    import soxr

    # In floating point, since soxr dithers 16-bit output: zeros would not stay 0, nor runs be repeatable.
    stream = soxr.ResampleStream(rate, to_rate, 1, dtype="float32")
    for block in blocks:
        yield round_samples(stream.resample_chunk(block.astype(np.float32)))
    yield round_samples(stream.resample_chunk(np.zeros(0, np.float32), last=True))


def round_samples(samples: np.ndarray) -> Samples:
    """Rounds to 16 bits, and clips what does not fit."""
    result: Samples = np.clip(np.rint(samples), -32768, 32767).astype(np.int16)
    return result


def regroup(blocks: Iterable[Samples], size: int) -> Iterator[Samples]:
    """Yields the same samples in blocks of exactly `size`, but for the last."""
    held: list[Samples] = []
    length = 0
    for block in blocks:
        while length + len(block) >= size:
            head, block = np.split(block, [size - length])
            yield np.concatenate([*held, head]) if held else head
            held.clear()
            length = 0
        if len(block):
            held.append(block)
            length += len(block)
    if held:
        yield np.concatenate(held)


def join_channels(channels: Sequence[Iterable[Samples]]) -> Iterator[Samples]:
    """Makes mono streams the columns of one. Those that end early go on as zeros."""
    streams = [regroup(blocks, _JOINED_BLOCK) for blocks in channels]
    ended: Samples = np.zeros(0, np.int16)
    for parts in zip_longest(*streams, fillvalue=ended):
        block = np.zeros((max(map(len, parts)), len(parts)), np.int16)
        for column, part in enumerate(parts):
            block[: len(part), column] = part.ravel()
        yield block


def write_wav(target: Path | IO[bytes], blocks: Iterable[Samples], rate: int) -> int:
    """Writes mono 16-bit PCM with a bare 44-byte header, to a path or a seekable file. Gives its length."""
    with ExitStack() as stack:
        file = stack.enter_context(target.open("wb")) if isinstance(target, Path) else target
        writer = stack.enter_context(wave.open(file, "wb"))
        writer.setparams((1, 2, rate, 0, "NONE", ""))
        for block in blocks:
            if 2 * (writer.tell() + len(block)) > _MOST_WAV_BYTES:
                raise BadInput("A side of more than 4 GB does not fit in a WAV file. Ask for a lower rate.")
            writer.writeframesraw(block.tobytes())
        return writer.tell()


def _locate_ranges(
    blocks: Iterable[Samples], ranges: Iterable[Range]
) -> Iterator[tuple[Samples, list[slice]]]:
    """Yields each block, with the parts of it that lie in the ranges."""
    merged = support(ranges)
    ends = [end for _, end in merged]
    offset = 0
    for block in blocks:
        parts = []
        index = bisect_right(ends, offset)
        while index < len(merged) and merged[index][0] < offset + len(block):
            start, end = merged[index]
            parts.append(slice(max(start - offset, 0), end - offset))
            index += 1
        yield block, parts
        offset += len(block)
