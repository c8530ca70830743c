"""Makes seeded draws that depend on ids alone: not on row order, the hash seed or numpy's version."""

import zlib

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpus.arrays import Indices

Keys = NDArray[np.uint64]


def to_keys(ids: pa.Array | pa.ChunkedArray) -> Keys:
    """Turns each id into a number to draw with."""
    return np.fromiter(map(zlib.crc32, ids.cast(pa.binary()).to_pylist()), np.uint64, len(ids))


def draw_numbers(keys: Keys, *seeds: object) -> Keys:
    """Draws a uniform 64-bit number for each key. Other seeds give other numbers."""
    salt = np.array([zlib.crc32(repr(seeds).encode())], np.uint64)
    return _mix(_mix(salt) + keys)


def draw_order(count: int, *seeds: object) -> Indices:
    """Draws an order for `count` things."""
    return np.argsort(draw_numbers(np.arange(count, dtype=np.uint64), *seeds), kind="stable")


def _mix(x: Keys) -> Keys:
    """Applies SplitMix64's output function (Steele, Lea and Flood 2014)."""
    x = x + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))
