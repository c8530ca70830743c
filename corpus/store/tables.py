"""The database's tables. Those for labels follow the fields, and are in labels.py.

A LargeBinary that is named for text (name, note, remarks, request) is encrypted: see `Keyring.encrypt_text`.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    column,
)

from corpus.fields.declarations import MEASURES, REVIEWS, STATES

NAMING = {
    "pk": "pk_%(table_name)s",
    "fk": "fk_%(table_name)s_%(column_0_name)s",
    "uq": "uq_%(table_name)s_%(column_0_N_name)s",
    "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    "ck": "ck_%(table_name)s_%(constraint_name)s",
}
metadata = MetaData(naming_convention=NAMING)


def _key(name: str, type: Any) -> Column[Any]:
    return Column(name, type, primary_key=True, autoincrement=False)


def _required(name: str, type: Any) -> Column[Any]:
    return Column(name, type, nullable=False)


def _flag(name: str) -> Column[bool]:
    return Column(name, Boolean, nullable=False, server_default="0")


def _part_of(name: str, owner: str, **options: Any) -> Column[Any]:
    """Makes a column whose row is deleted with its owner's."""
    return Column(name, ForeignKey(owner, ondelete="CASCADE"), nullable=False, **options)


def _member(primary_key: bool = False) -> Column[Any]:
    return Column("member", ForeignKey("members.id"), nullable=False, primary_key=primary_key)


def _one_of(name: str, values: tuple[str, ...]) -> CheckConstraint:
    return CheckConstraint(column(name).in_(values), name=name)


def _revision() -> Column[int]:
    return Column("revision", Integer, nullable=False, server_default="0")


# One row. Writers lock it. `setup` is the last entry that changed members, keys or fields.
head = Table(
    "head",
    metadata,
    _key("id", Integer),
    _required("seq", BigInteger),
    _required("hash", Text),
    _required("setup", BigInteger),
    CheckConstraint("id = 1", name="one_row"),
)

# What a member may do follows from the signed roster in the log, never from this row. A removed one has no role.
members = Table(
    "members",
    metadata,
    _key("id", Text),
    Column("name", Text, nullable=False, unique=True),
    Column("role", Text),
    _required("key", Text),
    Column("languages", Text, nullable=False, server_default=""),
    _one_of("role", ("manager", "annotator", "analyst")),
)

wrapped_keys = Table(
    "wrapped_keys",
    metadata,
    _part_of("member", "members.id", primary_key=True),
    _key("name", Text),
    _key("generation", Integer),
    _required("wrapped", LargeBinary),
)

log = Table(
    "log",
    metadata,
    _key("seq", BigInteger),
    _required("time", Text),
    _member(),
    Column("action", Text, nullable=False, index=True),
    _required("details", Text),
    _required("sides", Text),
    _required("previous", Text),
    _required("hash", Text),
    _required("signature", LargeBinary),
    Column("note", LargeBinary),  # outside the chain, so that it can be erased
)

# An index of log.sides. It has no key to sides, since a side's entries outlive it.
log_sides = Table(
    "log_sides",
    metadata,
    _key("side", Text),
    Column("seq", ForeignKey("log.seq"), primary_key=True),
    _flag("attests"),
    Index(None, "seq"),
    sqlite_with_rowid=False,
)

fields = Table(
    "fields",
    metadata,
    _key("name", Text),
    _required("position", Integer),
    _required("declaration", Text),
)

# `sha256` is of the encrypted file. A retired object is deleted once that is committed.
objects = Table(
    "objects",
    metadata,
    _key("id", Text),
    _required("key", Text),
    _required("generation", Integer),
    _required("size", BigInteger),
    _required("sha256", Text),
    _flag("retired"),
    Index(None, "retired"),
    sqlite_with_rowid=False,
)

deliveries = Table(
    "deliveries",
    metadata,
    _key("id", Text),
    _required("time", Text),
    _member(),
)

cases = Table("cases", metadata, _key("id", Integer), Column("name", LargeBinary))

# `samples_object` holds interleaved 16-bit samples, wherever decoding one original would not give them again.
recordings = Table(
    "recordings",
    metadata,
    _key("id", Text),
    Column("delivery", ForeignKey("deliveries.id"), nullable=False, index=True),
    Column("case", ForeignKey("cases.id"), index=True),
    _required("codec", Text),
    _required("rate", Integer),
    _required("channels", Integer),
    _required("samples", BigInteger),
    Column("notes", Text),  # what ingest noticed, such as a wrong length in the header; never a name
    Column("channel_a", Text, nullable=False, server_default="caller"),
    Column("calling_number", Text),
    Column("called_number", Text),
    Column("imei", Text),
    Column("imsi", Text),
    Column("start", BigInteger),  # seconds since 1970, UTC
    Column("duration", Double),  # according to the sheet
    Column("direction", Text),
    Column("samples_object", ForeignKey("objects.id"), index=True),
    Column("frames_object", ForeignKey("objects.id"), index=True),
    _revision(),
    _one_of("channel_a", ("caller", "target")),
    _one_of("direction", ("in", "out")),
    CheckConstraint("rate > 0 AND channels > 0 AND samples > 0", name="size"),
    sqlite_with_rowid=False,
)

# A row without an object is all that is left of an erased file, which is never taken in again.
originals = Table(
    "originals",
    metadata,
    _key("sha256", Text),
    Column("recording", ForeignKey("recordings.id", ondelete="SET NULL"), index=True),
    Column("channel", Text),  # where the file is one channel of its recording
    Column("name", LargeBinary),
    Column("object", ForeignKey("objects.id"), index=True),
    Column("raw", Text),  # law,rate,channels of a file without a header
    sqlite_with_rowid=False,
)

speakers = Table("speakers", metadata, _key("id", Text), _flag("restricted"))

# A speaker has a name in each case that knows them. A merge keeps the other's as aliases, for imports.
speaker_names = Table(
    "speaker_names",
    metadata,
    _key("id", Text),
    _part_of("speaker", "speakers.id", index=True),
    Column("case", ForeignKey("cases.id", ondelete="CASCADE"), index=True),
    _required("name", LargeBinary),
    _flag("alias"),
)

sides = Table(
    "sides",
    metadata,
    _key("id", Text),
    _part_of("recording", "recordings.id"),
    _required("channel", Text),
    Column("state", Text, nullable=False, server_default="new"),
    Column("speaker", ForeignKey("speakers.id"), index=True),
    Column("number", Text),
    Column("other_number", Text),
    Column("imei", Text, index=True),
    Column("imsi", Text),
    *(Column(measure.name, Double) for measure in MEASURES),
    _flag("silent"),
    Column("annotator", ForeignKey("members.id")),
    Column("verifier", ForeignKey("members.id")),
    Column("review", Text),
    Column("heard", Double),  # the share that its annotator heard
    _flag("returned"),
    Column("remarks", LargeBinary),
    Column("note", LargeBinary),  # why it was returned or discarded
    _revision(),
    UniqueConstraint("recording", "channel"),
    _one_of("state", STATES),
    _one_of("review", REVIEWS),
    CheckConstraint("state != 'verified' OR (speaker IS NOT NULL AND review IS NOT NULL)", name="verified"),
    # The queue reads these two, and hardly ever the table.
    Index("ix_sides_queue", "number", "state", "speaker", "seconds", "net_seconds"),
    Index("ix_sides_returned", "returned"),
    sqlite_with_rowid=False,
)

# Everyone who annotated a side, and so may not verify it.
side_annotators = Table(
    "side_annotators",
    metadata,
    _part_of("side", "sides.id", primary_key=True),
    _member(primary_key=True),
    sqlite_with_rowid=False,
)

# In samples. An `echo` row is an erased party's echo, which is gone from the stored samples too.
spans = Table(
    "spans",
    metadata,
    _part_of("side", "sides.id", primary_key=True),
    _key("kind", Text),
    _key("start", BigInteger),
    _key("stop", BigInteger),
    _one_of("kind", ("anonymise", "exclude", "echo")),
    CheckConstraint("0 <= start AND start < stop", name="order"),
    sqlite_with_rowid=False,
)

# A verified side's anonymised audio. `echo` is where the other party's echo was zeroed, as pairs of int64.
releases = Table(
    "releases",
    metadata,
    _part_of("side", "sides.id", primary_key=True),
    Column("object", ForeignKey("objects.id"), nullable=False, index=True),
    _required("echo", LargeBinary),
    _required("salt", Text),
)

# Its sides are those of its log entries. `request` (its purpose and recipient) and `withheld` (conditions that
# the folder may not hold) are under the release key.
exports = Table(
    "exports",
    metadata,
    _key("id", Text),
    Column("first_entry", ForeignKey("log.seq"), nullable=False),
    Column("last_entry", ForeignKey("log.seq"), nullable=False),
    _required("request", LargeBinary),
    Column("withheld", LargeBinary),
)

# Recordings whose speech and echo an earlier release judged. `db upgrade` judges them again, and empties this.
pending_repairs = Table(
    "pending_repairs",
    metadata,
    _part_of("recording", "recordings.id", primary_key=True),
)

# Sides that share a restricted speaker's number, handset or SIM, and that log `entry` says are another person's.
other_persons = Table(
    "other_persons",
    metadata,
    _part_of("side", "sides.id", primary_key=True),
    _part_of("speaker", "speakers.id", primary_key=True),
    Column("entry", ForeignKey("log.seq"), nullable=False),
)


# The last three tables hold the annotators' work in hand. None of it is evidence.

# `holder` is one running program. Times are seconds since 1970.
claims = Table(
    "claims",
    metadata,
    _part_of("side", "sides.id", primary_key=True),
    _member(),
    _required("holder", Text),
    _required("expires", Double),
)

# Where a member left a side. `heard` is pairs of int64; `outcome` is missing while the side is still open.
visits = Table(
    "visits",
    metadata,
    _part_of("side", "sides.id", primary_key=True),
    _member(primary_key=True),
    _key("stage", Text),
    _required("time", Double),
    _required("position", BigInteger),
    _required("speed", Double),
    _required("heard", LargeBinary),
    Column("outcome", Text),
    _required("changed_speaker", Boolean),
    _required("added_span", Boolean),
    Index(None, "member", "stage", "time"),
)

# Who passed a side on. `language` is the last guess at it, and the same in all of a side's rows.
passes = Table(
    "passes",
    metadata,
    _part_of("side", "sides.id", primary_key=True),
    _member(primary_key=True),
    _key("stage", Text),
    Column("language", Text),
)
