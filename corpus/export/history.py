"""Logs each export, and lists what left, for whom and why, and what has become of it since."""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from corpus.dataset.manifest import LogHead, Manifest
from corpus.errors import Stale, count
from corpus.records import exports
from corpus.records.exports import BEGUN, WRITTEN, Particulars
from corpus.records.holding import find_held_sides
from corpus.records.repairs import find_zeroed
from corpus.store.corpus import Corpus
from corpus.store.database import Connection
from corpus.store.ids import new_id
from corpus.store.log import to_canonical_json
from corpus.store.roster import Right

_ID_LENGTH = 8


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


def list_exports(corpus: Corpus) -> list[Exported]:
    """Lists the exports, oldest first. The list comes from the signed log, so deleting a row hides nothing."""
    corpus.require(Right.RELEASE)
    with corpus.read() as connection:
        logged = exports.load_logged_exports(connection)
        if not logged:
            return []
        written = exports.find_written_exports(connection)
        changed_at = exports.find_last_changes(connection, min(one.entry.seq for one in logged.values()))
        zeroed_at = find_zeroed(connection)
        restricted = exports.find_restrictions(connection)
        members = exports.load_member_names(connection)
        found = []
        for id, export in logged.items():
            entry = export.entry
            particulars = exports.load_particulars(corpus, connection, id)
            existing = [side for side in export.sides if side in restricted]
            unrestricted = [side for side in existing if not restricted[side]]
            with_audio = export.sides if entry.facts["audio"] else []
            exported = Exported(
                export=id,
                time=datetime.fromisoformat(entry.time).astimezone(ZoneInfo(corpus.settings.timezone)),
                member=members[entry.member],
                recipient=particulars.recipient,
                purpose=particulars.purpose,
                speakers=entry.facts["speakers"],
                sides=len(export.sides),
                audio=entry.facts["audio"],
                written=id in written,
                changed=sum(changed_at.get(side, 0) > entry.seq for side in unrestricted),
                restricted=len(existing) - len(unrestricted),
                erased=len(export.sides) - len(existing),
                zeroed_by_upgrade=sum(zeroed_at.get(side, 0) > entry.seq for side in with_audio),
            )
            found.append(exported)
    return found


def log_begun(
    corpus: Corpus,
    planned_at: int,
    sides: Collection[str],
    facts: Mapping[str, object],
    particulars: Particulars,
) -> str:
    """Logs an export before anything of it is written, and gives its id."""
    id = new_id(_ID_LENGTH)
    with corpus.write(Right.RELEASE) as tx:
        _require_unchanged(tx.connection, planned_at, sides)
        entries = tx.log(BEGUN, {"export": id, "sides": len(sides), **facts}, sides)
        exports.save_export(corpus, tx, id, entries, particulars)
    return id


def log_written(corpus: Corpus, planned_at: int, sides: Collection[str], manifest: Manifest) -> LogHead:
    """Logs an export just before its folder appears, unless a speaker was restricted while it was written."""
    with corpus.write(Right.RELEASE) as tx:
        _require_unchanged(tx.connection, planned_at, sides)
        tx.log(WRITTEN, {"export": manifest.export, "manifest": digest_manifest(manifest)})
        return LogHead(seq=tx.head.seq, hash=tx.head.hash)


def digest_manifest(manifest: Manifest) -> str:
    """Digests what a manifest says of its folder. Logged digests stand for good, so this can never change."""
    counts = {
        name: [subset.speakers, subset.sides, subset.same_speaker_trials, subset.different_speaker_trials]
        for name, subset in manifest.subsets.items()
    }
    facts = [manifest.corpus, manifest.export, manifest.request, manifest.withheld, manifest.audio]
    text = to_canonical_json([*facts, counts, manifest.tables, manifest.files])
    return hashlib.sha256(text.encode()).hexdigest()


def _require_unchanged(connection: Connection, planned_at: int, sides: Collection[str]) -> None:
    changed = exports.find_attested_since(connection, planned_at).intersection(sides)
    if changed:
        raise Stale(
            f"Someone changed {count(len(changed), 'side')} of this export while it ran, so it was not "
            "written. Repeat the command."
        )
    # A side can become held without being changed, by a restriction or a correction elsewhere.
    held = find_held_sides(connection).intersection(sides)
    if held:
        raise Stale(
            f"While this export ran, {count(len(held), 'side')} of it turned out to be perhaps a restricted "
            "speaker's, so it was not written. Repeat the command."
        )
