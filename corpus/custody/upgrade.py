"""`db upgrade`: brings the schema up to date, and repairs the recordings that an earlier release analysed."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from corpus.audio.edit import side_by_side
from corpus.audio.frames import Frames, analyse, pack
from corpus.audio.masks import runs_with, spread, to_ranges, touched
from corpus.audio.spans import Range, Span, covered, subtract, support
from corpus.audio.stream import Audio, Samples
from corpus.audio.vad import WORD_GAP
from corpus.errors import BadInput, Damaged, Stale
from corpus.parallel import Progress, map_in_processes, no_progress
from corpus.records import repairs
from corpus.records.deliveries import discard_unkept
from corpus.records.recording import Recording, Side
from corpus.records.recording_rows import load_recordings
from corpus.records.render import StoredAudio, measure_side, write_releases, write_source
from corpus.records.rules import tidy_spans
from corpus.records.stored_audio import read_source_blocks
from corpus.records.zeroing import find_lasting_echo, find_unchecked_echo
from corpus.store import migrate
from corpus.store.corpus import Corpus
from corpus.store.database import batches
from corpus.store.keys import Identity
from corpus.store.roster import Right
from corpus.store.vault import Vault, VaultFile

_LONGEST_ECHO_SECONDS = 2.5
_SHORTEST_USUAL_TURN_SECONDS = 1.4  # With the 0.85 s of zeros that 0.1.0 put around it.
_FEWEST_TURNS = 3
_LOUD_PERCENTILE = 90  # of the frames with speech
_OWN_VOICE_DB = -9  # From those loud frames. An echo is at least 6 dB below its source, and seldom so near.


@dataclass(frozen=True)
class Reanalysis:
    """A recording before and after, and the vault files that `new` needs.

    zeroed  the sides of which more is zero now
    alone   the sides whose other party was already destroyed, so that its echo was judged by level only
    """

    old: Recording
    new: Recording
    objects: list[VaultFile]
    zeroed: list[str]
    alone: list[str]


def reanalyse(vault: Vault, old: Recording) -> Reanalysis:
    """Works from the source or, in a sealed corpus, from the anonymised audio. Whatever was zero stays zero."""
    material = StoredAudio(vault, old)
    channels = analyse(_read_channels(material), old.rate, _find_full_scale(old))
    frames = {side.id: channels[side.index] for side in old.sides}

    alone = [side.id for side in old.sides if _has_lost_other_party(old, side)]
    sides = [_lose_echo(old, side, frames[side.id]) if side.id in alone else side for side in old.sides]
    new = replace(old, sides=tuple(sides))

    lasting_echo = {side.id: find_lasting_echo(new, side, frames) for side in sides}
    sides = [measure_side(s, frames[s.id], new.spans_on(s, lasting_echo[s.id])) for s in sides]
    new = replace(new, sides=tuple(sides))

    echo = {
        side.id: support(
            [*side.release.echo, *lasting_echo[side.id], *find_unchecked_echo(new, side, frames)]
        )
        for side in sides
        if side.release
    }
    new, objects = write_releases(material, new, echo, frames)
    if old.has_source:
        new, source = _write_source(material, new, channels)
        objects += source

    zeroed = [side.id for side in old.sides if _gains_zeros(old, new, side, {**lasting_echo, **echo})]
    return Reanalysis(old, new, objects, zeroed, alone)


def _read_channels(material: StoredAudio) -> Iterable[Samples]:
    recording = material.recording
    if recording.has_source:
        return read_source_blocks(material.vault, recording)
    indices = [side.index for side in recording.sides]
    left = dict(zip(indices, material.blocks(recording.sides), strict=True))
    return side_by_side([left.get(index, ()) for index in range(recording.channels)])


def _find_full_scale(recording: Recording) -> int:
    """A call that came as several files may have several codecs, joined by "+"."""
    return min(Audio(codec, recording.rate, 1, iter(())).full_scale for codec in recording.codec.split("+"))


def _has_lost_other_party(recording: Recording, side: Side) -> bool:
    """Tells whether an erasure or the seal took a party whose echo this side has."""
    return len(recording.sides) < recording.channels and bool(recording.destroyed_echo(side))


def _lose_echo(recording: Recording, side: Side, frames: Frames) -> Side:
    """Adds to the side's lost echo whatever may be a late echo of a party whose channel is gone."""
    lost = [*side.lost, *_find_faint_sound(frames, recording.destroyed_echo(side))]
    longest_echo = round(_LONGEST_ECHO_SECONDS * recording.rate)
    for start, end in covered(side.spans, "anonymise"):
        # That party's spans became this side's, and were zeroed in its samples.
        if _has_digital_silence(frames, (start, end)):
            lost.append((start, min(end + longest_echo, recording.samples)))
    # These may hold this party's own speech too, so they become spans, which an annotator can take back.
    suspect = [Span(*sound, "anonymise") for sound in _find_interrupting_sound(frames, side.lost)]
    return replace(side, lost=tuple(support(lost)), spans=tidy_spans([*side.spans, *suspect]))


def _has_digital_silence(frames: Frames, span: Range) -> bool:
    return not frames.rows["energy"][touched([span], frames.hop, len(frames.rows))].all()


def _find_faint_sound(frames: Frames, known_echo: Iterable[Range]) -> list[Range]:
    """Finds the stretches that follow known echo, and are well below this party's own voice.

    Without the other channel no delay can be measured, and level is all that tells an echo.
    """
    energy = frames.rows["energy"]
    if not frames.speech.any():
        return to_ranges(frames.sound, frames.hop, frames.samples)
    loud = np.percentile(energy[frames.speech], _LOUD_PERCENTILE)
    own_voice = spread(energy > loud * 10 ** (_OWN_VOICE_DB / 10), WORD_GAP, WORD_GAP)
    reach = round(_LONGEST_ECHO_SECONDS * frames.rate / frames.hop)
    after_echo = spread(touched(known_echo, frames.hop, len(energy)), 0, reach)
    faint = runs_with(~own_voice, after_echo) & spread(frames.sound, WORD_GAP, WORD_GAP)
    return to_ranges(faint, frames.hop, frames.samples)


def _find_interrupting_sound(frames: Frames, known_echo: Sequence[Range]) -> list[Range]:
    """Finds the sounds that cut known echo short, where that happened so often that they are echo themselves.

    Release 0.1.0 zeroed from the start of the other party's turn until this party spoke, and took a late echo for
    this party's speech. Its zeros then lasted only as long as the delay, where they otherwise last for a turn.
    """
    lengths = [(end - start) / frames.rate for start, end in known_echo]
    if len(lengths) < _FEWEST_TURNS or np.median(lengths) > _SHORTEST_USUAL_TURN_SECONDS:
        return []
    cut_short = [
        (start, end)
        for (start, end), seconds in zip(known_echo, lengths, strict=True)
        if seconds < _LONGEST_ECHO_SECONDS
    ]
    just_after = spread(touched(cut_short, frames.hop, len(frames.rows)), 0, WORD_GAP)
    utterances = spread(frames.sound, WORD_GAP, WORD_GAP)
    return to_ranges(runs_with(utterances, just_after), frames.hop, frames.samples)


def _write_source(
    material: StoredAudio, new: Recording, channels: Sequence[Frames]
) -> tuple[Recording, list[VaultFile]]:
    """Stores the new frames. Where a party was erased, the rest of their echo goes from the samples too."""
    if any(side.lost for side in new.sides):
        return write_source(material, new, {side.id: list(side.lost) for side in new.sides}, channels)
    stored = material.vault.put("source", pack(channels))
    return replace(new, frames_object=stored.id), [stored]


def _gains_zeros(old: Recording, new: Recording, side: Side, new_echo: Mapping[str, list[Range]]) -> bool:
    old_echo = side.release.echo if side.release else side.lost
    return bool(subtract([*new.anonymised, *new_echo[side.id]], [*old.anonymised, *old_echo]))


# Each batch is committed by itself, so that an interrupted run keeps its work.
_RECORDINGS_AT_ONCE = 100


@dataclass
class Upgrade:
    """What an upgrade did. `totals` also counts the runs before it that were interrupted.

    copy      the database as it was, if its schema changed
    repaired  the number of recordings that this run repaired
    problems  why each of the others could not be
    """

    copy: Path | None = None
    repaired: int = 0
    problems: list[str] = field(default_factory=list)
    totals: repairs.Totals = field(default_factory=repairs.Totals)


def upgrade_corpus(
    folder: Path, identity: Identity | None = None, progress: Progress = no_progress
) -> Upgrade:
    """Repeating it finishes an interrupted run."""
    result = Upgrade(copy=migrate.upgrade_schema(folder, identity))
    with Corpus.open(folder, identity) as corpus:
        with corpus.read() as connection:
            pending = repairs.list_pending(connection)
        if pending:
            _repair_all(corpus, pending, result, progress)
        with corpus.read() as connection:
            result.totals = repairs.read_totals(connection)
    return result


def _repair_all(corpus: Corpus, pending: Sequence[str], result: Upgrade, progress: Progress) -> None:
    with corpus.read() as connection:
        unheard = repairs.find_accepted_unheard(connection)
    for batch in batches(pending, _RECORDINGS_AT_ONCE):
        with corpus.read() as connection:
            recordings = list(load_recordings(corpus, connection, batch).values())
        done: list[Reanalysis] = []
        try:
            discard = partial(_delete_reanalysis, corpus.vault)
            for outcome in map_in_processes(partial(_try_reanalysis, corpus.vault), recordings, discard):
                if isinstance(outcome, Reanalysis):
                    done.append(outcome)
                else:
                    result.problems.append(outcome)
                progress(result.repaired + len(done) + len(result.problems), len(pending))
            _commit(corpus, done, unheard)
        finally:
            discard_unkept(corpus, [stored for one in done for stored in one.objects])
        result.repaired += len(done)


def _try_reanalysis(vault: Vault, recording: Recording) -> Reanalysis | str:
    """One damaged recording must not keep the others from being repaired."""
    try:
        return reanalyse(vault, recording)
    except (Damaged, BadInput) as error:
        return f"recording {recording.id}: {error}"


def _delete_reanalysis(vault: Vault, outcome: Reanalysis | str) -> None:
    if isinstance(outcome, Reanalysis):
        for unused in outcome.objects:
            vault.delete(unused.id)


def _commit(corpus: Corpus, done: Sequence[Reanalysis], unheard: Container[str]) -> None:
    if not done:
        return
    changes = []
    for one in done:
        sides = tuple(_correct_review(side, unheard) for side in one.new.sides)
        changes.append((one.old, replace(one.new, sides=sides)))
    with corpus.write(Right.MANAGE) as tx:
        as_read = {one.old.id: one.old for one in done}
        if load_recordings(corpus, tx.connection, as_read) != as_read:
            raise Stale("Someone changed a recording while it was repaired. Repeat the command to go on.")
        tx.keep([stored for one in done for stored in one.objects])
        zeroed = [side for one in done for side in one.zeroed]
        alone = [side for one in done for side in one.alone]
        repairs.save_repairs(tx, changes, zeroed, alone)


def _correct_review(side: Side, unheard: Container[str]) -> Side:
    if side.state == "verified" and side.id in unheard:
        return replace(side, review="approved")
    return side
