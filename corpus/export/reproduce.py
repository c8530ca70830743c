"""Checks an export against its manifest and the log, and whether the corpus still gives it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from corpus.dataset import layout
from corpus.dataset.manifest import Manifest, digest_table, read_versions
from corpus.dataset.reader import Export
from corpus.errors import BadInput, CorpusError, count
from corpus.export.contents import Contents
from corpus.export.history import digest_manifest
from corpus.export.plan import make_plan_within
from corpus.parallel import Progress, no_progress
from corpus.records import exports
from corpus.store.corpus import Corpus
from corpus.store.database import Connection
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
    """Checks an export's files, and makes its tables again to compare. It writes and logs nothing."""
    corpus.require(Right.RELEASE)
    export = Export(out)
    manifest = export.manifest
    if manifest.corpus != corpus.id:
        raise BadInput(f"{out} was exported from another corpus. Name that one with -C.")
    if manifest.derived:
        raise BadInput(
            f"{out} is a study's copy ({manifest.derived}). Name the export that it was made from."
        )
    faults = export.find_faults(progress)
    with corpus.read() as connection:
        faults += _check_log(corpus, connection, manifest)
        causes = (*_list_changed_sides(connection, manifest), *_list_changed_setup(corpus, manifest))
        try:
            plan = make_plan_within(corpus, connection, _restore_request(corpus, connection, manifest))
            contents = Contents(corpus, connection, plan.selection)
        except CorpusError as error:
            return Reproduction(tuple(faults), (str(error),), causes)
    for _ in contents.make_clips():
        pass  # the tables need only the clips' measures
    # A field that was declared later is no difference, unless its labels change the split.
    fields = [field.name for field in manifest.fields if field.name in corpus.fields.columns]
    differing = [
        name
        for name, schema, batches in contents.make_tables(fields, manifest.audio)
        if digest_table(schema.names, batches) != manifest.tables.get(name)
    ]
    differences = [f"{name} would differ." for name in differing]
    for subset in export.subsets:
        if layout.sides_file(subset) in differing and not faults:
            now = contents.make_side_table(subset, fields, manifest.audio)
            differences += _compare_sides(subset, export.sides(subset), now)
    return Reproduction(tuple(faults), tuple(differences), causes if differences else ())


def _check_log(corpus: Corpus, connection: Connection, manifest: Manifest) -> list[str]:
    entry = exports.load_entry(connection, manifest.log.seq)
    if entry is None or entry.hash != manifest.log.hash or not corpus.history.vouches(entry, Right.RELEASE):
        return ["the log lacks this export's entry: it was cut short, or restored from an older backup"]
    if entry.action != exports.WRITTEN or entry.facts["manifest"] != digest_manifest(manifest):
        return [f"{layout.MANIFEST} has changed since it was exported"]
    return []


def _restore_request(corpus: Corpus, connection: Connection, manifest: Manifest) -> dict[str, Any]:
    """Gives the manifest's request, with the conditions that were withheld from it."""
    withheld = exports.load_particulars(corpus, connection, manifest.export).withheld
    if manifest.withheld and not withheld:
        raise BadInput(
            f"The corpus no longer has the request's conditions on {', '.join(manifest.withheld)}."
        )
    return manifest.request | {scope: {**manifest.request[scope], **withheld[scope]} for scope in withheld}


def _list_changed_sides(connection: Connection, manifest: Manifest) -> Iterator[str]:
    """Says what has happened to sides since the export began, its own sides first."""
    logged = exports.load_logged_exports(connection).get(manifest.export)
    exported = set(logged.sides if logged else ())
    since = logged.entry.seq if logged else manifest.log.seq
    changed_at = exports.find_last_changes(connection, since)
    actions = exports.load_actions(connection, since)
    restricted = exports.find_restrictions(connection)
    erased = exported - restricted.keys()
    sides_by_change = defaultdict(list)
    for side in sorted(changed_at.keys() | erased):
        if side not in restricted:
            change = "erased or withdrawn"
        elif restricted[side]:
            change = "restricted"
        else:
            change = f"last changed by `{actions[changed_at[side]]}`"
        noun = "exported side" if side in exported else "other side"
        sides_by_change[noun, change].append(side)
    for (noun, change), sides in sorted(sides_by_change.items()):
        yield f"{count(len(sides), noun)} {change}: {_name_some(sides)}."


def _list_changed_setup(corpus: Corpus, manifest: Manifest) -> Iterator[str]:
    if list(corpus.fields) != manifest.fields:
        yield "The corpus's fields have changed."
    for name, version in read_versions().items():
        if manifest.versions.get(name) != version:
            yield f"{name} was {manifest.versions.get(name)}, and is {version}."


def _compare_sides(subset: str, then: pa.Table, now: pa.Table) -> Iterator[str]:
    for column in ("speaker", "side"):
        old_ids, new_ids = set(then[column].to_pylist()), set(now[column].to_pylist())
        for verb, ids in (("lose", old_ids - new_ids), ("gain", new_ids - old_ids)):
            if ids:
                yield f"{subset} would {verb} {count(len(ids), column)}: {_name_some(sorted(ids))}."
    old = dict(zip(layout.name_clips(then), then.to_pylist(), strict=True))
    new = dict(zip(layout.name_clips(now), now.to_pylist(), strict=True))
    for column in then.column_names:
        if column in now.column_names:
            clips = [clip for clip in old if clip in new and old[clip][column] != new[clip][column]]
            if clips:
                yield f"{subset} would have another {column} for {count(len(clips), 'side')}: {_name_some(clips)}."


def _name_some(ids: Sequence[str]) -> str:
    shown = ", ".join(ids[:_IDS_SHOWN])
    return f"{shown} and more" if len(ids) > _IDS_SHOWN else shown
