"""The corpus's account of its exports: what left, for whom and why, and what has become of it since."""

import hashlib
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from sqlalchemy import Connection, func, select

from corpus.dataset.manifest import LogHead, Manifest
from corpus.errors import Stale, count
from corpus.records.holding import held_sides
from corpus.records.repairs import find_zeroed
from corpus.store import log, tables
from corpus.store.corpus import Corpus
from corpus.store.ids import new_id
from corpus.store.roster import Right

BEGUN, WRITTEN = "export", "export written"


@dataclass(frozen=True)
class Particulars:
    """Free text, and conditions that the folder may not hold. It is kept under the release key."""

    purpose: str
    recipient: str
    withheld: Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class Exported:
    """One export. Without `written`, it was interrupted. The last four fields count its sides.

    zeroed_by_upgrade  sides whose exported audio has sound that `db upgrade` has since zeroed
    """

    export: str
    time: datetime
    member: str
    recipient: str
    purpose: str
    speakers: int
    sides: int
    audio: bool
    written: bool
    changed: int
    restricted: int
    erased: int
    zeroed_by_upgrade: int


def log_export(
    corpus: Corpus, seen: int, sides: Collection[str], facts: Mapping[str, object], particulars: Particulars
) -> str:
    """Before anything is written. Gives the export's id."""
    id = new_id(8)
    with corpus.write(Right.RELEASE) as tx:
        _require_unchanged(tx.connection, seen, sides)
        entries = tx.log(BEGUN, {"export": id, "sides": len(sides), **facts}, sides)
        texts = {"request": [particulars.purpose, particulars.recipient], "withheld": particulars.withheld}
        row: dict[str, object] = {"id": id, "first_entry": entries[0], "last_entry": entries[-1]}
        for name, value in texts.items():
            row[name] = corpus.keys.encrypt_text(json.dumps(value), _context(id, name), "release")
        tx.insert(tables.exports, [row])
    return id


def log_written(corpus: Corpus, seen: int, sides: Collection[str], manifest: Manifest) -> LogHead:
    """Just before the folder appears: a speaker may have been restricted while the audio was written."""
    with corpus.write(Right.RELEASE) as tx:
        _require_unchanged(tx.connection, seen, sides)
        tx.log(WRITTEN, {"export": manifest.export, "manifest": manifest_digest(manifest)})
        return LogHead(seq=tx.head.seq, hash=tx.head.hash)


def manifest_digest(manifest: Manifest) -> str:
    """Of what it says of the folder. Logged digests stand for good, so this list can never change."""
    facts = [manifest.corpus, manifest.export, manifest.request, manifest.withheld, manifest.audio]
    counts = {name: list(counts.model_dump().values())[:4] for name, counts in manifest.subsets.items()}
    return hashlib.sha256(
        log.to_canonical_json([*facts, counts, manifest.tables, manifest.files]).encode()
    ).hexdigest()


def particulars_of(corpus: Corpus, connection: Connection, id: str) -> Particulars:
    """Sealing the corpus destroys the withheld conditions."""
    row = connection.execute(select(tables.exports).where(tables.exports.c.id == id)).mappings().first()

    def opened(name: str) -> Any:
        return (
            row
            and row[name]
            and json.loads(corpus.keys.decrypt_text(row[name], _context(id, name), "release"))
        )

    purpose, recipient = opened("request") or ("", "")
    return Particulars(purpose, recipient, opened("withheld") or {})


def list_exports(corpus: Corpus) -> list[Exported]:
    """Oldest first. The list comes from the signed log, so deleting a row hides nothing."""
    corpus.require(Right.RELEASE)
    with corpus.read() as connection:
        first: dict[str, log.Entry] = {}
        sides: dict[str, list[str]] = {}
        for entry in log.read_entries(connection, tables.log.c.action == BEGUN):
            first.setdefault(id := entry.facts["export"], entry)
            sides.setdefault(id, []).extend(entry.marks)
        if not first:
            return []
        written = {e.facts["export"] for e in log.read_entries(connection, tables.log.c.action == WRITTEN)}
        changes = last_changes(connection, min(entry.seq for entry in first.values()))
        restricted = restrictions(connection)
        zeroed = find_zeroed(connection)
        members = dict(connection.execute(select(tables.members.c.id, tables.members.c.name)).all())
        found = []
        for id, entry in first.items():
            told = particulars_of(corpus, connection, id)
            free = [side for side in sides[id] if restricted.get(side) is False]
            erased = sum(side not in restricted for side in sides[id])
            with_audio = sides[id] if entry.facts["audio"] else []
            time = datetime.fromisoformat(entry.time).astimezone(ZoneInfo(corpus.settings.timezone))
            found.append(
                Exported(
                    *(id, time, members[entry.member], told.recipient, told.purpose),
                    speakers=entry.facts["speakers"],
                    sides=len(sides[id]),
                    audio=entry.facts["audio"],
                    written=id in written,
                    changed=sum(changes.get(side, 0) > entry.seq for side in free),
                    restricted=len(sides[id]) - len(free) - erased,
                    erased=erased,
                    zeroed_by_upgrade=sum(zeroed.get(side, 0) > entry.seq for side in with_audio),
                )
            )
    return found


def last_changes(connection: Connection, after: int) -> dict[str, int]:
    """For each side whose verified content has changed since that entry, the entry that last changed it."""
    index = tables.log_sides
    # Sealing signs every side anew, but what it leaves exports as before.
    seals = select(tables.log.c.seq).where(tables.log.c.action == "seal")
    query = select(index.c.side, func.max(index.c.seq)).group_by(index.c.side)
    return dict(
        connection.execute(query.where(index.c.attests, index.c.seq > after, index.c.seq.not_in(seals))).all()
    )


def restrictions(connection: Connection) -> dict[str, bool]:
    """For each side that exists, whether its speaker is restricted or, since it is held, may be."""
    query = select(tables.sides.c.id, tables.speakers.c.restricted).outerjoin_from(
        tables.sides, tables.speakers
    )
    held = held_sides(connection)
    return {side: bool(restricted) or side in held for side, restricted in connection.execute(query)}


def _require_unchanged(connection: Connection, seen: int, sides: Collection[str]) -> None:
    later = log.read_entries(connection, tables.log.c.seq > seen, tables.log.c.action != BEGUN)
    attested = {side for entry in later for side, mark in entry.marks.items() if mark is not None}
    if changed := attested.intersection(sides):
        raise Stale(
            f"Someone changed {count(len(changed), 'side')} of this export while it ran, so it was not "
            "written. Repeat the command."
        )
    # A side can become held without being changed, by a restriction or a correction elsewhere.
    held = held_sides(connection).intersection(sides)
    if held:
        raise Stale(
            f"While this export ran, {count(len(held), 'side')} of it turned out to be perhaps a restricted "
            "speaker's, so it was not written. Repeat the command."
        )


def _context(id: str, column: str) -> str:
    return f"the {column} of export {id}"
