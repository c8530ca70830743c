"""Names the files of an export folder, and gives the columns of its tables."""

from collections import Counter

import pyarrow as pa

MANIFEST = "manifest.json"
DATASHEET = "README.md"
SPANS = "spans.parquet"
SEGMENTS = "segments.parquet"

SUBSETS = ("calibration", "test", "reference")

SPANS_SCHEMA = pa.schema(
    {"side": pa.string(), "kind": pa.string(), "start": pa.float64(), "end": pa.float64()}
)
# `start` and `end` are seconds in the clip's file; `source_start` is `start` on the side's whole timeline.
SEGMENTS_SCHEMA = pa.schema(
    {
        "clip": pa.string(),
        "kind": pa.string(),
        "start": pa.float64(),
        "end": pa.float64(),
        "source_start": pa.float64(),
    }
)
_ID = pa.dictionary(pa.int32(), pa.string())
TRIALS_SCHEMA = pa.schema(
    {
        "known_side": _ID,
        "questioned_side": _ID,
        "known_speaker": _ID,
        "questioned_speaker": _ID,
        "same_speaker": pa.bool_(),
        "weight": pa.float64(),
    }
)


def sides_file(subset: str) -> str:
    return f"{subset}.parquet"


def trials_file(subset: str) -> str:
    return f"{subset}_trials.parquet"


def audio_file(clip: str) -> str:
    return f"audio/{clip}.wav"


def replicate_name(number: int) -> str:
    """Names a replicate. The first is the calibration subset itself, so that no reader pools them by accident."""
    return "calibration" if number == 1 else f"calibration_{number}"


def name_clips(sides: pa.Table) -> list[str]:
    """Names each row: by the side's id, with its role where the side has a row for each."""
    ids = sides["side"].to_pylist()
    rows_of_side = Counter(ids)
    names = []
    for side, known in zip(ids, sides["known"].to_pylist(), strict=True):
        role = "known" if known else "questioned"
        names.append(side if rows_of_side[side] == 1 else f"{side}-{role}")
    return names
