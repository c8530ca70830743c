"""Works on arrays that have a value for each frame, and converts between masks and ranges of samples.

scipy.ndimage could do most of this, but importing it takes longer than ingest spends here on hours of audio.
"""

import math
from collections.abc import Iterable
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from corpus.audio.spans import Range

Mask = NDArray[np.bool_]
Powers = NDArray[np.float32]
Value = TypeVar("Value", np.bool_, np.float32, np.int8)


def spread(values: NDArray[Value], before: int, after: int) -> NDArray[Value]:
    """Makes each value hold for `before` frames before it and `after` frames after it too. The greatest wins."""
    result = np.zeros(len(values) + before, values.dtype)
    result[: len(values)] = values
    width = 1
    while width <= before + after:  # Each round doubles the frames for which a value holds.
        step = min(width, before + after + 1 - width)
        result[step:] = np.maximum(result[step:], result[:-step])
        width += step
    return result[before:]


def cut_out(values: NDArray[Value], start: int, end: int) -> NDArray[Value]:
    """Copies the frames from `start` to `end`, with zeros for those outside the recording."""
    result = np.zeros(end - start, values.dtype)
    inside = values[max(start, 0) : max(end, 0)]
    offset = max(-start, 0)
    result[offset : offset + len(inside)] = inside
    return result


def shift(values: Powers, frames: int) -> Powers:
    """Moves the values later by `frames`, or earlier if that is negative. Zeros come in."""
    return cut_out(values, -frames, len(values) - frames)


def sum_rows(values: NDArray[np.float32]) -> Powers:
    """Sums each frame's values. For rows this short, einsum is faster than `sum`."""
    sums: Powers = np.einsum("ij->i", values)
    return sums


def keep_runs_with(mask: Mask, seeds: Mask) -> Mask:
    """Keeps only the runs of the mask that hold a seed."""
    run_numbers = np.cumsum(~mask)
    has_seed = np.zeros(len(mask) + 1, np.bool_)
    has_seed[run_numbers[seeds & mask]] = True
    result: Mask = mask & has_seed[run_numbers]
    return result


def bridge_gaps(mask: Mask, longest: int) -> Mask:
    """Fills the gaps of at most `longest` frames between two runs."""
    padded = cut_out(mask, 0, len(mask) + longest)
    return ~spread(~spread(padded, 0, longest), longest, 0)[: len(mask)]


def drop_short_runs(mask: Mask, shortest: int) -> Mask:
    """Keeps only the runs of at least `shortest` frames."""
    starts = ~spread(~mask, shortest - 1, 0)
    starts[max(len(mask) - shortest + 1, 0) :] = False
    return spread(starts, 0, shortest - 1)


def to_ranges(mask: Mask, hop: int, samples: int) -> list[Range]:
    """Gives the mask's runs as ranges of samples. A frame has `hop` samples, and the recording `samples`."""
    changes = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    edges = np.minimum(changes * hop, samples).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def to_mask(ranges: Iterable[Range], hop: int, frames: int) -> Mask:
    """Marks the frames that have a sample in any of the ranges."""
    mask = np.zeros(frames, np.bool_)
    for start, end in ranges:
        if start < end:
            mask[start // hop : math.ceil(end / hop)] = True
    return mask
