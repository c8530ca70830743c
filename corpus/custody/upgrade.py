"""Brings a corpus's schema up to date, and repairs the recordings that an earlier release analysed."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from corpus.audio.analysis import analyse
from corpus.audio.decode import Samples, get_full_scale
from corpus.audio.edit import join_channels
from corpus.audio.frames import Frames, pack
from corpus.audio.masks import keep_runs_with, spread, to_mask, to_ranges
from corpus.audio.spans import Range, Span, merge_spans, subtract, support
from corpus.audio.vad import WORD_GAP
from corpus.errors import BadInput, Damaged, Stale
from corpus.parallel import Progress, map_in_processes, no_progress
from corpus.records import repairs
from corpus.records.deliveries import discard_unkept
from corpus.records.derived import Rewrite
from corpus.records.recording import Recording, Side
from corpus.records.recording_rows import load_recordings
from corpus.records.render import find_lasting_echo, find_unchecked_echo, measure_side
from corpus.records.rules import tidy_spans
from corpus.records.stored_audio import StoredAudio, read_source_blocks, write_releases, write_source
from corpus.store import migrate
from corpus.store.corpus import Corpus
from corpus.store.database import batches
from corpus.store.roster import Right
from corpus.store.vault import Vault, VaultFile

_LONGEST_ECHO_SECONDS = 2.5
_SHORTEST_USUAL_TURN_SECONDS = 1.4  # With the 0.85 s of zeros that 0.1.0 put around it.
_FEWEST_TURNS = 3
_LOUD_PERCENTILE = 90  # of the frames with speech
_OWN_VOICE_DB = -9  # From those loud frames. An echo is at least 6 dB below its source, and seldom so near.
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


@dataclass(frozen=True, kw_only=True)
class _Repair(Rewrite):
    """A recording that was analysed again. `zeroed` and `alone` name some of its sides, as in `repairs.Totals`."""

    zeroed: list[str]
    alone: list[str]


def upgrade_corpus(folder: Path, progress: Progress = no_progress) -> Upgrade:
    """Upgrades the schema, and repairs every recording that waits. Repeating it finishes an interrupted run."""
    result = Upgrade(copy=migrate.upgrade_schema(folder))
    with Corpus.open(folder) as corpus:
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
    repair = partial(_try_to_repair, corpus.vault)
    discard = partial(_discard_repair, corpus.vault)
    for batch in batches(pending, _RECORDINGS_AT_ONCE):
        with corpus.read() as connection:
            recordings = list(load_recordings(corpus, connection, batch).values())
        done: list[_Repair] = []
        try:
            for outcome in map_in_processes(repair, recordings, discard):
                if isinstance(outcome, _Repair):
                    done.append(_correct_reviews(outcome, unheard))
                else:
                    result.problems.append(outcome)
                progress(result.repaired + len(done) + len(result.problems), len(pending))
            if done:
                _commit(corpus, done)
        finally:
            discard_unkept(corpus, [file for one in done for file in one.files])
        result.repaired += len(done)


def _try_to_repair(vault: Vault, recording: Recording) -> _Repair | str:
    """Gives the repair, or why there is none: one damaged recording must not hold the others up."""
    try:
        return _reanalyse(vault, recording)
    except (Damaged, BadInput) as error:
        return f"recording {recording.id}: {error}"


def _discard_repair(vault: Vault, outcome: _Repair | str) -> None:
    if isinstance(outcome, _Repair):
        for file in outcome.files:
            vault.delete(file.id)


def _correct_reviews(repair: _Repair, unheard: Container[str]) -> _Repair:
    """Marks the sides that were accepted without being heard as approved."""
    sides = []
    for side in repair.new.sides:
        if side.state == "verified" and side.id in unheard:
            side = replace(side, review="approved")
        sides.append(side)
    return replace(repair, new=replace(repair.new, sides=tuple(sides)))


def _commit(corpus: Corpus, done: Sequence[_Repair]) -> None:
    as_read = {one.old.id: one.old for one in done}
    zeroed = [side for one in done for side in one.zeroed]
    alone = [side for one in done for side in one.alone]
    with corpus.write(Right.MANAGE) as tx:
        if load_recordings(corpus, tx.connection, as_read) != as_read:
            raise Stale("Someone changed a recording while it was repaired. Repeat the command to go on.")
        repairs.save_repairs(tx, done, zeroed, alone)


def _reanalyse(vault: Vault, old: Recording) -> _Repair:
    """Judges speech and echo again, from the source or else the anonymised audio. What was zero stays zero."""
    audio = StoredAudio(vault, old)
    channels = analyse(_read_channels(audio), old.rate, get_full_scale(old.codec))
    frames = {side.id: channels[side.index] for side in old.sides}

    alone = [side.id for side in old.sides if _has_lost_other_party(old, side)]
    sides = [_lose_echo(old, side, frames[side.id]) if side.id in alone else side for side in old.sides]
    new = replace(old, sides=tuple(sides))

    echo = {side.id: find_lasting_echo(new, side, frames) for side in sides}
    sides = [measure_side(side, frames[side.id], new.spans_on(side, echo[side.id])) for side in sides]
    new = replace(new, sides=tuple(sides))

    released_echo = {}
    for side in sides:
        if side.release:
            unchecked = find_unchecked_echo(new, side, frames)
            released_echo[side.id] = support([*side.release.echo, *echo[side.id], *unchecked])
    new, files = write_releases(audio, new, released_echo, frames)
    if old.has_source:
        new, source_files = _write_source(audio, new, channels)
        files += source_files

    echo.update(released_echo)
    zeroed = [side.id for side in old.sides if _gains_zeros(old, side, [*new.anonymised, *echo[side.id]])]
    return _Repair(old, new, files, zeroed=zeroed, alone=alone)


def _read_channels(audio: StoredAudio) -> Iterable[Samples]:
    recording = audio.recording
    if recording.has_source:
        return read_source_blocks(audio.vault, recording)
    indices = [side.index for side in recording.sides]
    left = dict(zip(indices, audio.blocks(recording.sides), strict=True))
    return join_channels([left.get(index, ()) for index in range(recording.channels)])


def _has_lost_other_party(recording: Recording, side: Side) -> bool:
    """Tells whether an erasure or the seal took a party whose echo this side has."""
    return len(recording.sides) < recording.channels and bool(recording.destroyed_echo(side))


def _lose_echo(recording: Recording, side: Side, frames: Frames) -> Side:
    """Adds to the side's lost echo whatever may be a late echo of a party whose channel is gone."""
    lost = [*side.lost, *_find_faint_sound(frames, recording.destroyed_echo(side))]
    longest_echo = round(_LONGEST_ECHO_SECONDS * recording.rate)
    for start, end in merge_spans(side.spans, "anonymise"):
        # That party's spans became this side's, and were zeroed in its samples.
        if _has_digital_silence(frames, (start, end)):
            lost.append((start, min(end + longest_echo, recording.samples)))
    # These may hold this party's own speech too, so they become spans, which an annotator can take back.
    suspect = [Span(*sound, "anonymise") for sound in _find_interrupting_sound(frames, side.lost)]
    return replace(side, lost=tuple(support(lost)), spans=tidy_spans([*side.spans, *suspect]))


def _has_digital_silence(frames: Frames, span: Range) -> bool:
    return not frames.rows["energy"][to_mask([span], frames.hop, len(frames.rows))].all()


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
    after_echo = spread(to_mask(known_echo, frames.hop, len(energy)), 0, reach)
    faint = keep_runs_with(~own_voice, after_echo) & spread(frames.sound, WORD_GAP, WORD_GAP)
    return to_ranges(faint, frames.hop, frames.samples)


def _find_interrupting_sound(frames: Frames, known_echo: Sequence[Range]) -> list[Range]:
    """Finds the sounds that cut known echo short, where that happened so often that they are echo themselves.

    Release 0.1.0 zeroed from the start of the other party's turn until this party spoke, and took a late echo for
    this party's speech. Its zeros then lasted only as long as the delay, where they otherwise last for a turn.
    """
    lengths = [(end - start) / frames.rate for start, end in known_echo]
    if len(lengths) < _FEWEST_TURNS or np.median(lengths) > _SHORTEST_USUAL_TURN_SECONDS:
        return []
    longest_echo = _LONGEST_ECHO_SECONDS * frames.rate
    cut_short = [(start, end) for start, end in known_echo if end - start < longest_echo]
    just_after = spread(to_mask(cut_short, frames.hop, len(frames.rows)), 0, WORD_GAP)
    utterances = spread(frames.sound, WORD_GAP, WORD_GAP)
    return to_ranges(keep_runs_with(utterances, just_after), frames.hop, frames.samples)


def _write_source(
    audio: StoredAudio, new: Recording, channels: Sequence[Frames]
) -> tuple[Recording, list[VaultFile]]:
    """Stores the new frames. Where a party was erased, the rest of their echo goes from the samples too."""
    if any(side.lost for side in new.sides):
        return write_source(audio, new, {side.id: list(side.lost) for side in new.sides}, channels)
    stored = audio.vault.put("source", pack(channels))
    return replace(new, frames_object=stored.id), [stored]


def _gains_zeros(old: Recording, side: Side, new_zeros: list[Range]) -> bool:
    old_echo = side.release.echo if side.release else side.lost
    return bool(subtract(new_zeros, [*old.anonymised, *old_echo]))
