"""What is left of a recording when some of its sides are destroyed."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace

from sqlalchemy import select

from corpus.audio.frames import echo_ranges
from corpus.audio.spans import support
from corpus.records.render import Material, rendered, write_source
from corpus.records.rules import tidied
from corpus.records.saving import revised
from corpus.records.snapshot import Recording
from corpus.records.source import source_frames
from corpus.records.zeroing import find_name_echo
from corpus.store import tables
from corpus.store.database import batches
from corpus.store.transaction import Transaction
from corpus.store.vault import Stored, Vault

_IDENTIFIERS = ("calling_number", "called_number", "imei", "imsi")


@dataclass(frozen=True)
class Remainder:
    old: Recording
    new: Recording
    objects: list[Stored]


def without(recording: Recording, gone: Container[str]) -> Recording:
    """The others inherit the anonymise spans, since those names echo in their channels."""
    inherited = [
        span for s in recording.sides if s.id in gone for span in s.spans if span.kind == "anonymise"
    ]
    left = (replace(s, spans=tidied([*s.spans, *inherited])) for s in recording.sides if s.id not in gone)
    return revised(recording, replace(recording, sides=tuple(left)))


def remainder(vault: Vault, old: Recording, gone: Container[str]) -> Remainder:
    """The other parties' sides as samples of their own, with the erased party's echo zeroed."""
    material = Material(vault, old)
    frames, new = material.frames(), without(old, gone)
    erased = [side for side in old.sides if side.id in gone]
    sides = []
    for side in new.sides:
        lost = list(side.lost)
        for other in erased:
            lost += echo_ranges(frames[side.id], frames[other.id])
            lost += find_name_echo(old, side, other, frames)
        sides.append(replace(side, lost=tuple(support(lost))))
    new, releases = rendered(vault, old, replace(new, sides=tuple(sides)))
    if not old.has_source:
        return Remainder(old, new, releases)
    names = [span.range for side in erased for span in side.spans if span.kind == "anonymise"]
    zeros = {side.id: support([*side.lost, *names]) for side in new.sides}
    new, source = write_source(material, new, zeros, source_frames(vault, old))
    return Remainder(old, new, [*releases, *source])


def forget_parties(tx: Transaction, recordings: Sequence[Recording]) -> None:
    """Of the pseudonyms in these recordings, keeps only those that are a remaining side's own."""
    owned = {
        r.id: {side.call[name] for side in r.sides for name in ("number", "imei", "imsi")} for r in recordings
    }
    calls = tables.recordings
    for batch in batches(owned):
        rows = (
            tx.execute(select(calls.c.id, *calls.c[_IDENTIFIERS]).where(calls.c.id.in_(batch)))
            .mappings()
            .all()
        )
        tx.update(
            calls,
            ({k: v if k == "id" or v in owned[row["id"]] else None for k, v in row.items()} for row in rows),
        )
    strangers = (side for r in recordings for side in r.sides if side.call["other_number"] not in owned[r.id])
    tx.update(tables.sides, ({"id": side.id, "other_number": None} for side in strangers))
