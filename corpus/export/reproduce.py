"""Checks an export against its manifest and the log, and whether the corpus still gives it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
from sqlalchemy import Connection, select

from corpus.dataset import layout
from corpus.dataset.manifest import Manifest, table_digest, versions
from corpus.dataset.reader import Export
from corpus.errors import BadInput, CorpusError, count
from corpus.export.contents import Contents
from corpus.export.history import BEGUN, WRITTEN, last_changes, manifest_digest, particulars_of, restrictions
from corpus.export.plan import plan_within
from corpus.parallel import Progress, no_progress
from corpus.store import log, tables
from corpus.store.corpus import Corpus
from corpus.store.roster import Right

_IDS_SHOWN = 5


@dataclass(frozen=True)
class Reproduction:
    """`faults` are in the folder. `differences` are in what the request gives now, and `causes` may be why."""

    faults: tuple[str, ...]
    differences: tuple[str, ...]
    causes: tuple[str, ...]

    @property
    def same(self) -> bool:
        return not self.faults and not self.differences


def reproduce(corpus: Corpus, out: Path, progress: Progress = no_progress) -> Reproduction:
    """Writes and logs nothing."""
    corpus.require(Right.RELEASE)
    export = Export(out)
    manifest = export.manifest
    if manifest.corpus != corpus.id:
        raise BadInput(f"{out} was exported from another corpus. Name that one with -C.")
    if manifest.derived:
        raise BadInput(
            f"{out} is a study's copy ({manifest.derived}). Name the export that it was made from."
        )
    faults = export.faults(progress)
    with corpus.read() as connection:
        faults += _log_faults(corpus, connection, manifest)
        causes = tuple(_causes(corpus, connection, manifest))
        try:
            plan = plan_within(corpus, connection, _request(corpus, connection, manifest))
            contents = Contents(corpus, connection, plan.selection)
        except CorpusError as error:
            return Reproduction(tuple(faults), (str(error),), causes)
    for _ in contents.make(corpus.vault, None, False, no_progress):
        pass
    # A field that was declared later is no difference, unless its labels change the split.
    fields = [field.name for field in manifest.fields if field.name in corpus.fields.columns]
    differing = [
        name
        for name, schema, batches in contents.tables(fields, manifest.audio)
        if table_digest(schema.names, batches) != manifest.tables.get(name)
    ]
    differences = [f"{name} would differ." for name in differing]
    if differing and not faults:
        for subset in (subset for subset in export.subsets if layout.sides_file(subset) in differing):
            differences += _changes(
                subset, export.sides(subset), contents.side_table(subset, fields, manifest.audio)
            )
    return Reproduction(tuple(faults), tuple(differences), causes if differences else ())


def _log_faults(corpus: Corpus, connection: Connection, manifest: Manifest) -> list[str]:
    entry = next(log.read_entries(connection, tables.log.c.seq == manifest.log.seq), None)
    if entry is None or entry.hash != manifest.log.hash or not corpus.history.vouches(entry, Right.RELEASE):
        return ["the log lacks this export's entry: it was cut short, or restored from an older backup"]
    if entry.action != WRITTEN or entry.facts["manifest"] != manifest_digest(manifest):
        return [f"{layout.MANIFEST} has changed since it was exported"]
    return []


def _request(corpus: Corpus, connection: Connection, manifest: Manifest) -> dict[str, Any]:
    withheld = particulars_of(corpus, connection, manifest.export).withheld
    if manifest.withheld and not withheld:
        raise BadInput(
            f"The corpus no longer has the request's conditions on {', '.join(manifest.withheld)}."
        )
    return manifest.request | {scope: {**manifest.request[scope], **withheld[scope]} for scope in withheld}


def _causes(corpus: Corpus, connection: Connection, manifest: Manifest) -> Iterator[str]:
    begun = log.read_entries(connection, tables.log.c.action == BEGUN, tables.log.c.seq < manifest.log.seq)
    own = [entry for entry in begun if entry.facts["export"] == manifest.export]
    exported = {side for entry in own for side in entry.marks}
    since = own[0].seq if own else manifest.log.seq
    changes, restricted = last_changes(connection, since), restrictions(connection)
    later = select(tables.log.c.seq, tables.log.c.action).where(tables.log.c.seq > since)
    actions = dict(connection.execute(later).all())
    fates: dict[tuple[bool, str], list[str]] = {}
    for side in sorted(changes.keys() | (exported - restricted.keys())):
        if side not in restricted:
            fate = "erased or withdrawn"
        else:
            fate = "restricted" if restricted[side] else f"last changed by `{actions[changes[side]]}`"
        fates.setdefault((side not in exported, fate), []).append(side)
    for (other, fate), sides in sorted(fates.items()):
        yield f"{count(len(sides), 'other side' if other else 'exported side')} {fate}: {_some(sides)}."
    if list(corpus.fields) != manifest.fields:
        yield "The corpus's fields have changed."
    for name, version in versions().items():
        if manifest.versions.get(name) != version:
            yield f"{name} was {manifest.versions.get(name)}, and is {version}."


def _changes(subset: str, then: pa.Table, now: pa.Table) -> Iterator[str]:
    for column in ("speaker", "side"):
        old, new = (set(table[column].to_pylist()) for table in (then, now))
        for verb, ids in (("lose", old - new), ("gain", new - old)):
            if ids:
                yield f"{subset} would {verb} {count(len(ids), column)}: {_some(sorted(ids))}."
    before, after = _by_clip(then), _by_clip(now)
    for column in (column for column in then.column_names if column in now.column_names):
        if clips := [c for c in before if c in after and before[c][column] != after[c][column]]:
            yield f"{subset} would have another {column} for {count(len(clips), 'side')}: {_some(clips)}."


def _by_clip(table: pa.Table) -> Mapping[str, Mapping[str, object]]:
    return dict(zip(layout.clip_names(table), table.to_pylist(), strict=True))


def _some(ids: list[str]) -> str:
    return ", ".join(ids[:_IDS_SHOWN]) + (" and more" if len(ids) > _IDS_SHOWN else "")
