"""Reads a case's own recordings, and edits them as an export's sides were. Nothing of them is stored."""

import string
from dataclasses import dataclass
from itertools import chain
from pathlib import Path, PureWindowsPath

import numpy as np

from corpus.audio.analysis import analyse
from corpus.audio.decode import Samples, open_audio
from corpus.audio.edit import resample
from corpus.audio.frames import Frames
from corpus.audio.spans import Span, to_samples
from corpus.audio.zeroing import MarkedChannel, find_echo_of_names, gather_spans
from corpus.dataset.clips import ClipAudio
from corpus.dataset.reader import Export, Role
from corpus.errors import BadInput
from corpus.formats.annotations import Choice, Mark, read_marks
from corpus.formats.cells import parse_channel
from corpus.subsets.clip_audio import Cutting
from corpus.subsets.request import RequestFile


@dataclass(frozen=True)
class CaseFile:
    """One of a case's recordings. `channel` is as typed (`a`, `2`, `left`), and is needed where several hold sound.

    `spans` marks what to leave out, in any form that `corpus import spans` reads.
    """

    path: Path
    channel: str | None = None
    spans: Path | None = None


@dataclass(frozen=True)
class CaseSide:
    """The speaker's channel of a case's recording, with the spans that bear on it."""

    channel: int
    samples: Samples
    frames: Frames
    spans: list[Span]


def read_case(file: CaseFile) -> CaseSide:
    """Decodes and analyses a recording. The readers' remedies are dropped, since they name other commands' options."""
    try:
        with open_audio(file.path) as audio:
            blocks = list(audio.blocks())
    except BadInput as error:
        raise BadInput(f"{file.path}: {error.problem}") from None
    channels = analyse(blocks, audio.rate, audio.full_scale)
    channel = _choose_channel(file, channels)
    samples = np.concatenate([block[:, channel] for block in blocks])
    spans = _read_spans(file.spans, file.path, channel, channels) if file.spans else []
    return CaseSide(channel, samples, channels[channel], spans)


def edit_as_exported(export: Export, side: CaseSide, role: Role, name: str) -> ClipAudio:
    """Applies the export's edit, crop and rate for this role, and leaves no more bandwidth than its sides have."""
    cut = RequestFile.model_validate(export.manifest.request).audio.cut(role)
    rate = side.frames.rate
    widest = max(export.true_rates(role), default=rate)
    out_rate = cut.rate or min(rate, widest)
    narrowing_cut = cut.model_copy(update={"rate": widest if rate > widest else out_rate})
    cutting = Cutting(narrowing_cut, rate, len(side.samples), side.spans, side.frames)
    blocks = resample(cutting.make_audio([side.samples]), cutting.out_rate, out_rate)
    scale = out_rate / rate
    speech = [
        (round(start * scale), round(end * scale)) for start, end, _ in cutting.place_in_clip(cutting.speech)
    ]
    return ClipAudio(name, np.concatenate([side.samples[:0], *blocks]), out_rate, speech)


def _choose_channel(file: CaseFile, channels: list[Frames]) -> int:
    letters = string.ascii_lowercase[: len(channels)]
    if file.channel is not None:
        channel = parse_channel(file.channel)
        if channel >= len(channels):
            raise BadInput(f"{file.path} has no channel {file.channel}, only {', '.join(letters)}.")
        return channel
    live = [
        channel for channel, frames in enumerate(channels) if not frames.silent and frames.copy_of is None
    ]
    if len(live) > 1:
        listed = " and ".join(letters[channel] for channel in live)
        raise BadInput(f"{file.path} has sound on channels {listed}. Say which channel holds the speaker.")
    return live[0] if live else 0


def _read_spans(path: Path, recording: Path, channel: int, channels: list[Frames]) -> list[Span]:
    """Gives the spans that bear on the channel, by the rule that exports follow."""
    frames = channels[channel]
    by_channel: list[list[Span]] = [[] for _ in channels]
    for mark in _read_own_marks(path, recording):
        start, end = to_samples(mark.start, mark.end, frames.rate)
        if start >= frames.samples:
            raise BadInput(f"{path} has a span at {mark.start:g} s, past the end of {recording.name}.")
        span = Span(start, min(end, frames.samples), mark.kind)
        if mark.channel is not None and mark.channel < len(channels):
            by_channel[mark.channel].append(span)
        elif mark.channel is None or mark.kind == "anonymise":
            by_channel[channel].append(span)
    call = [MarkedChannel(*pair) for pair in zip(channels, by_channel, strict=True)]
    own = call[channel]
    # A channel that repeats another is no side in a corpus either.
    parties = [party for party in call if party is own or party.frames.copy_of is None]
    return gather_spans(own.spans, chain(*by_channel), find_echo_of_names(own, parties))


def _read_own_marks(path: Path, recording: Path) -> list[Mark]:
    try:
        marks = read_marks(path, Choice())
    except BadInput as error:
        remedy = 'For a case, give what to leave out the kind, tier or label "exclude" or "anonymise".'
        raise BadInput(f"{error.problem}\n{remedy}") from None
    own = [mark for mark in marks if _is_of_recording(mark, recording)]
    if marks and not own:
        raise BadInput(f"{path} has spans of other recordings, and none of {recording.name}.")
    return own


def _is_of_recording(mark: Mark, recording: Path) -> bool:
    if mark.file is None:
        return mark.side is None
    named = PureWindowsPath(mark.file.casefold())
    return recording.stem.casefold() in (named.name, named.stem)
