"""Says what a field is, and declares the columns that every side has beside its fields."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from corpus.errors import BadInput, did_you_mean

if TYPE_CHECKING:
    import pyarrow as pa

Owner = Literal["side", "speaker"]
Type = Literal["choice", "integer", "number", "code", "language", "text", "time"]
Value = str | int | float

STATES = ("new", "annotated", "verified", "discarded")
PSEUDONYMS = ("number", "other_number", "imei", "imsi")
REVIEWS = ("verified", "approved", "solo")


@dataclass(frozen=True)
class Field:
    name: str
    owner: Owner
    type: Type
    values: tuple[str, ...] = ()
    help: str = ""
    usual: Value | None = None


def _column(name: str, type: Type, help: str, values: tuple[str, ...] = ()) -> Field:
    return Field(name, "side", type, values, help)


DESCRIPTION = (
    _column("side", "text", "The side's random id"),
    _column("recording", "text", "The recording's random id"),
    _column("channel", "text", "a, b, ..."),
    _column("state", "choice", "How far annotation has come", STATES),
    _column("case", "integer", "The case's random number"),
    Field("speaker", "speaker", "text", help="The speaker's six random digits"),
    _column("number", "text", "Pseudonym of this party's telephone number"),
    _column("other_number", "text", "Pseudonym of the other party's telephone number"),
    _column("imei", "text", "Pseudonym of this party's handset"),
    _column("imsi", "text", "Pseudonym of this party's SIM"),
    _column("start", "time", "When the recording began"),
    _column("codec", "text", "The original's encoding"),
    _column("rate", "integer", "Samples a second"),
    _column("annotator", "text", "Who annotated it; missing for imported annotation"),
    _column("verifier", "text", "Who verified or approved it"),
    _column("review", "choice", "By a second listener, by a manager's word, or by its annotator", REVIEWS),
)
MEASURES = (
    _column("seconds", "number", "Gross length"),
    _column("zeroed_seconds", "number", "Length of the anonymise spans, from every channel"),
    _column("excluded_seconds", "number", "Length of the exclude spans"),
    _column("net_seconds", "number", "This party's speech, outside the spans"),
    _column("snr_db", "number", "Speech power over the noise floor"),
    _column("wada_snr_db", "number", "WADA SNR of this party's speech"),
    _column("clipping", "number", "Share of samples at the codec's full scale"),
)


class Fields:
    """A corpus's declared fields. `zone` is where a time without an offset is meant."""

    def __init__(self, declared: Iterable[Field], zone: str = "UTC") -> None:
        self._declared = tuple(declared)
        self.zone = zone
        self.side = tuple(field for field in self._declared if field.owner == "side")
        self.speaker = tuple(field for field in self._declared if field.owner == "speaker")
        self.columns = {field.name: field for field in (*DESCRIPTION, *MEASURES, *self._declared)}

    def __iter__(self) -> Iterator[Field]:
        return iter(self._declared)

    def column(self, name: str) -> Field:
        """Finds a field, or a column that every side has, by its name in any case and spacing."""
        spelled = "_".join(name.casefold().replace("-", " ").split())
        if spelled not in self.columns:
            raise BadInput(f'There is no field "{name}". {did_you_mean(spelled, self.columns)}')
        return self.columns[spelled]


def arrow_type(field: Field, zone: str = "UTC") -> "pa.DataType":
    """Gives a field's type in Arrow, and so in Parquet."""
    import pyarrow as pa

    types = {"integer": pa.int64(), "number": pa.float64(), "time": pa.timestamp("s", zone)}
    return types.get(field.type, pa.string())
