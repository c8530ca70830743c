from hypothesis import given
from hypothesis import strategies as st

from corpus.audio.spans import subtract, support, total

RANGES = st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40)), max_size=6)


def to_set(ranges):
    return {sample for start, end in ranges for sample in range(start, end)}


@given(RANGES, RANGES)
def test_subtracting_ranges_agrees_with_subtracting_sets_of_samples(ranges, removed):
    left = subtract(ranges, removed)
    assert to_set(left) == to_set(ranges) - to_set(removed)
    assert left == support(left)
    assert total(left) == len(to_set(left))
