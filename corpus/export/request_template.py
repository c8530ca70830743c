"""A commented request to start from, made from the corpus's own fields and the case's recordings."""

import math
import textwrap
from collections.abc import Iterator, Mapping

import pyarrow as pa
import pyarrow.compute as pc
import tomlkit

from corpus.audio.measures import Measures, measure
from corpus.dataset.reader import Role
from corpus.errors import BadInput, count
from corpus.fields.declarations import Field
from corpus.records.query import load_side_table
from corpus.store.corpus import Corpus
from corpus.store.roster import Right
from corpus.subsets.request import ROLES
from corpus.text import printable
from corpus.validation.case import CaseFile, read_case

SNR_MARGIN_DB = 5
"""The estimate can be 4 dB off, so a narrower range would only seem more exact."""
VALUES_SHOWN = 10

_MEASURES = ("net_seconds", "snr_db", "wada_snr_db", "clipping")
_RULES = """\
[speakers]                    # a number, or "rest": subsets that take the rest share it evenly
calibration = "rest"
test = "rest"
reference = 0                 # for score normalisation
# min_sides = 2               # these three also go under [calibration], [test] or [reference]
# max_sides = 7
# min_days = 2
# leave_out = []              # speakers' ids, such as a suspect's

[trials]
pairing = "all"               # or "halves": each speaker's sides are dealt into known and questioned
same = ["sex"]                # both ends agree on these; cross-sex trials flatter a system
same_day = false              # so do same-speaker trials within a day
# different_numbers = true
# min_gap_days = 7

[balance]                     # by default on every field that varies, net_seconds, snr_db and sides
# on = ["language", "snr_db", "sides"]

[audio]
edit = "edited"               # spans cut out; or "full" (zeroed, whole timeline), or "speech"
# rate = 8000
# crop = 20                   # seconds of speech; sides with less are left out
"""


def request_template(corpus: Corpus, like: Mapping[Role, CaseFile] | None = None) -> str:
    """It runs as it is. The case's recordings are measured, and neither stored nor named."""
    corpus.require(Right.RELEASE)
    measured = {role: _measured(file) for role, file in (like or {}).items()}
    fields = corpus.fields
    sides = load_side_table(
        corpus, (), ["speaker", *(field.name for field in fields), *_MEASURES], releasable=True
    )
    speakers = sides.group_by(["speaker", *(field.name for field in fields.speaker)]).aggregate([])
    lines = [
        f"# The corpus can release {count(len(sides), 'side')} of {count(len(speakers), 'speaker')}.",
        "# Take the # off the conditions of your case, and see what they cost with `corpus plan`.",
        '# A condition is a value, a list, { min = 1, max = 2 } or { not = "x" }.',
        "",
        'purpose = ""                  # goes into the export, so name nobody',
        "seed = 1",
        "",
        "[population]                  # conditions on speakers",
        *(line for field in fields.speaker for line in _offer(field, speakers)),
        "",
        "[sides]                       # conditions on every side",
        *(line for field in fields.side for line in _offer(field, sides)),
        *(line for name in _MEASURES for line in _offer(fields.columns[name], sides)),
    ]
    if unused := [field.name for field in fields if sides[field.name].null_count == len(sides)]:
        lines += [
            f"# {line}"
            for line in textwrap.wrap(f"Not labelled on any of these sides: {', '.join(unused)}.", 100)
        ]
    for role in ROLES:
        lines += ["", f"{f'[{role}]':30}# the same, for the {role} end of a trial only"]
        lines += _like(measured[role], sides) if role in measured else []
    lines += ["", _RULES]
    for role, measures in measured.items():
        lines += [f"[audio.{role}]", f"{f'crop = {_crop(measures)}':30}# as much speech as the case's", ""]
    return "\n".join(lines)


def _measured(file: CaseFile) -> Measures:
    side = read_case(file)
    measures = measure(side.frames, side.spans)
    if measures.net_seconds < 1:
        raise BadInput(f"{file.path} has less than a second of speech. Is that the speaker's channel?")
    return measures


def _crop(measures: Measures) -> int:
    return math.floor(measures.net_seconds)


def _like(measures: Measures, sides: pa.Table) -> Iterator[str]:
    snr = "no measurable SNR" if measures.snr_db is None else f"an SNR of {measures.snr_db:.1f} dB"
    yield f"# The case's recording has {measures.net_seconds:.1f} s of speech, and {snr}."
    alike = pc.field("net_seconds") >= _crop(measures)
    if measures.snr_db is not None:
        low, high = round(measures.snr_db) - SNR_MARGIN_DB, round(measures.snr_db) + SNR_MARGIN_DB
        alike &= (pc.field("snr_db") >= low) & (pc.field("snr_db") <= high)
        yield f"snr_db = {{ min = {low}, max = {high} }}"
    yield f"# The corpus has {count(len(sides.filter(alike)), 'side')} like it, with at least as much speech."


def _offer(field: Field, table: pa.Table) -> list[str]:
    """What the corpus has of a field, and a condition on it to start from."""
    column = table[field.name].drop_null()
    if not len(column):
        return []
    if field.type in ("number", "integer"):
        low, middle, high = (f"{value:.3g}" for value in pc.quantile(column, [0.05, 0.5, 0.95]).to_pylist())
        bound = pc.quantile(column, 0.5, interpolation="lower")[0].as_py()
        bound = round(bound, 0 if abs(bound) >= 10 else 3)
        example = "{ max = 0.01 }" if field.name == "clipping" else f"{{ min = {bound:.12g} }}"
        held = f"median {middle}; nine in ten from {low} to {high}"
    else:
        sizes = sorted((-row["counts"], row["values"]) for row in pc.value_counts(column).to_pylist())
        example = tomlkit.string(sizes[0][1]).as_string()
        held = ", ".join(f"{value} {-size:,}" for size, value in sizes[:VALUES_SHOWN])
        held += ", ..." * (len(sizes) > VALUES_SHOWN)
    first, *rest = textwrap.wrap(printable(held), 76)
    return [f"{f'# {field.name} = {example}':29} # {first}", *(f"{'#':29} # {line}" for line in rest)]
