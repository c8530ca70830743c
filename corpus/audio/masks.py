"""Verbs on arrays with a value a frame, and the way between them and ranges of samples."""

from collections.abc import Iterable
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from corpus.audio.spans import Range

Mask = NDArray[np.bool_]
Powers = NDArray[np.float32]
Value = TypeVar("Value", np.bool_, np.float32, np.int8)


def spread(values: NDArray[Value], before: int, after: int) -> NDArray[Value]:
    """Each value also holds for `before` frames before it and `after` frames after it. The greatest wins."""
    result = np.zeros(len(values) + before, values.dtype)
    if not np.count_nonzero(values):
        return result[before:]
    result[: len(values)] = values
    width, wanted = 1, before + after + 1
    while width < wanted:
        step = min(width, wanted - width)
        result[step:] = np.maximum(result[step:], result[:-step])
        width += step
    return result[before:]


def shifted(values: Powers, frames: int) -> Powers:
    """Later by `frames`, or earlier if negative, with zeros coming in."""
    padding = np.zeros(abs(frames), values.dtype)
    if frames < 0:
        return np.concatenate([values, padding])[-frames:]
    return np.concatenate([padding, values])[: len(values)]


def excerpt(values: NDArray[Value], start: int, end: int) -> NDArray[Value]:
    """A copy of the frames from `start` to `end`, with zeros for those outside the recording."""
    result = np.zeros(end - start, values.dtype)
    inside = values[max(start, 0) : max(end, 0)]
    result[max(-start, 0) :][: len(inside)] = inside
    return result


def runs_with(mask: Mask, seeds: Mask) -> Mask:
    """Only the runs that hold a seed."""
    run = np.cumsum(~mask)
    seeded = np.zeros(len(mask) + 1, np.bool_)
    seeded[run[seeds & mask]] = True
    result: Mask = mask & seeded[run]
    return result


def bridged(mask: Mask, frames: int) -> Mask:
    """With inner gaps of at most `frames` filled."""
    padded = np.concatenate([mask, np.zeros(frames, np.bool_)])
    return ~spread(~spread(padded, 0, frames), frames, 0)[: len(mask)]


def lasting(mask: Mask, frames: int) -> Mask:
    """Only the runs of at least `frames`."""
    starts = ~spread(~mask, frames - 1, 0)
    starts[max(len(mask) - frames + 1, 0) :] = False
    return spread(starts, 0, frames - 1)


def to_ranges(mask: Mask, hop: int, samples: int) -> list[Range]:
    edges = np.minimum(np.flatnonzero(np.diff(mask, prepend=False, append=False)) * hop, samples).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def touched(ranges: Iterable[Range], hop: int, frames: int) -> Mask:
    """The frames that have a sample in any of the ranges."""
    mask = np.zeros(frames, np.bool_)
    for start, end in ranges:
        if start < end:
            mask[start // hop : -(-end // hop)] = True
    return mask
