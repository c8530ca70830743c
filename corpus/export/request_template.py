"""Makes a commented request to start from, out of the corpus's own fields and the case's recordings."""

import math
import textwrap
from collections import Counter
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
from corpus.text import escape_controls
from corpus.validation.case import CaseFile, read_case

SNR_MARGIN_DB = 5
"""The estimate can be 4 dB off, so a narrower range would only seem more exact."""
VALUES_SHOWN = 10

_COMMENT_COLUMN = 30
_LINE_WIDTH = 100
_REMARK_WIDTH = 76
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


def make_template(corpus: Corpus, like: Mapping[Role, CaseFile]) -> str:
    """Makes a request that runs as it is. The case's recordings are measured, and neither stored nor named."""
    corpus.require(Right.RELEASE)
    measured = {role: _measure_case(file) for role, file in like.items()}
    fields = corpus.fields
    columns = ["speaker", *(field.name for field in fields), *_MEASURES]
    sides = load_side_table(corpus, (), columns, releasable=True)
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
    ]
    for field in fields.speaker:
        lines += _suggest_condition(field, speakers)
    lines += ["", _add_comment("[sides]", "conditions on every side")]
    for field in [*fields.side, *(fields.columns[name] for name in _MEASURES)]:
        lines += _suggest_condition(field, sides)
    unused = [field.name for field in fields if sides[field.name].null_count == len(sides)]
    if unused:
        remark = f"Not labelled on any of these sides: {', '.join(unused)}."
        lines += [f"# {line}" for line in textwrap.wrap(remark, _LINE_WIDTH)]
    for role in ROLES:
        lines += ["", _add_comment(f"[{role}]", f"the same, for the {role} end of a trial only")]
        if role in measured:
            lines += _match_case(measured[role], sides)
    lines += ["", _RULES]
    for role, measures in measured.items():
        crop = f"crop = {math.floor(measures.net_seconds)}"
        lines += [f"[audio.{role}]", _add_comment(crop, "as much speech as the case's"), ""]
    return "\n".join(lines)


def _measure_case(file: CaseFile) -> Measures:
    side = read_case(file)
    measures = measure(side.frames, side.spans)
    if measures.net_seconds < 1:
        raise BadInput(f"{file.path} has less than a second of speech. Is that the speaker's channel?")
    return measures


def _match_case(measures: Measures, sides: pa.Table) -> Iterator[str]:
    """Gives the conditions that make sides like a case's recording, and says how many are."""
    snr = "no measurable SNR" if measures.snr_db is None else f"an SNR of {measures.snr_db:.1f} dB"
    yield f"# The case's recording has {measures.net_seconds:.1f} s of speech, and {snr}."
    alike = pc.field("net_seconds") >= math.floor(measures.net_seconds)
    if measures.snr_db is not None:
        low, high = round(measures.snr_db) - SNR_MARGIN_DB, round(measures.snr_db) + SNR_MARGIN_DB
        alike &= (pc.field("snr_db") >= low) & (pc.field("snr_db") <= high)
        yield f"snr_db = {{ min = {low}, max = {high} }}"
    yield f"# The corpus has {count(len(sides.filter(alike)), 'side')} like it, with at least as much speech."


def _suggest_condition(field: Field, table: pa.Table) -> list[str]:
    """Gives a condition on a field to start from, beside a summary of what the corpus has of it."""
    column = table[field.name].drop_null()
    if not len(column):
        return []
    if field.type in ("number", "integer"):
        low, median, high = pc.quantile(column, [0.05, 0.5, 0.95]).to_pylist()
        summary = f"median {median:.3g}; nine in ten from {low:.3g} to {high:.3g}"
        bound = pc.quantile(column, 0.5, interpolation="lower")[0].as_py()
        bound = round(bound, 0 if abs(bound) >= 10 else 3)
        example = "{ max = 0.01 }" if field.name == "clipping" else f"{{ min = {bound:.12g} }}"
    else:
        commonest = Counter(sorted(column.to_pylist())).most_common()
        summary = ", ".join(f"{value} {size:,}" for value, size in commonest[:VALUES_SHOWN])
        if len(commonest) > VALUES_SHOWN:
            summary += ", ..."
        example = tomlkit.string(commonest[0][0]).as_string()
    first, *rest = textwrap.wrap(escape_controls(summary), _REMARK_WIDTH)
    return [_add_comment(f"# {field.name} = {example}", first), *(_add_comment("#", line) for line in rest)]


def _add_comment(line: str, comment: str) -> str:
    return f"{line} ".ljust(_COMMENT_COLUMN) + f"# {comment}"
