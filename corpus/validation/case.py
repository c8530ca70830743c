"""A case's own recordings, measured and edited as an export's sides were. Nothing of them is stored."""

import re
import string
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import numpy as np

from corpus.audio.decode import open_audio
from corpus.audio.edit import resampled
from corpus.audio.frames import Frames, analyse
from corpus.audio.spans import Span, to_samples
from corpus.audio.stream import Samples
from corpus.audio.zeroing import MarkedChannel, find_echo_of_names, gather_spans
from corpus.dataset.clips import ClipAudio
from corpus.dataset.reader import Export, Role
from corpus.errors import BadInput
from corpus.formats.annotations import Choice, Mark, read_marks
from corpus.formats.cells import parse_channel
from corpus.subsets.cuts import Cutting
from corpus.subsets.request import RequestFile


@dataclass(frozen=True)
class CaseFile:
    """`channel` is as typed (`a`, `2`, `left`), and is needed where several channels hold sound.
    `spans` marks what to leave out, in any form that `corpus import spans` reads."""

    path: Path
    channel: str | None = None
    spans: Path | None = None


@dataclass(frozen=True)
class CaseSide:
    channel: int
    samples: Samples
    frames: Frames
    spans: list[Span]


def read_case(file: CaseFile) -> CaseSide:
    try:
        with open_audio(file.path) as audio:
            blocks = list(audio.blocks())
    except BadInput as error:
        raise BadInput(f"{file.path}: {_without_options(error)}") from None
    sides = analyse(blocks, audio.rate, audio.full_scale)
    channel = _channel(file, sides)
    samples = np.concatenate([block[:, channel] for block in blocks])
    return CaseSide(channel, samples, sides[channel], _spans(file, channel, sides))


def edited(export: Export, side: CaseSide, role: Role, name: str) -> ClipAudio:
    """With the request's edit, crop and rate for this role, and no more bandwidth than its sides have."""
    cut, rate = RequestFile.model_validate(export.manifest.request).audio.cut(role), side.frames.rate
    widest = max(export.true_rates(role), default=rate)
    out_rate = cut.rate or min(rate, widest)
    first = cut.model_copy(update={"rate": widest if rate > widest else out_rate})
    cutting = Cutting(first, rate, len(side.samples), side.spans, side.frames)
    blocks = resampled(cutting.blocks([side.samples]), cutting.out_rate, out_rate)
    scale = out_rate / rate
    speech = [(round(start * scale), round(end * scale)) for start, end, _ in cutting.placed(cutting.speech)]
    return ClipAudio(name, np.concatenate([side.samples[:0], *blocks]), out_rate, speech)


def _without_options(error: BadInput) -> str:
    """The readers' advice names options of `ingest` and `import`, which a case's files do not have."""
    return re.sub(r"(?<=[.?]) [^.?\n]* --\w[^.\n]*\.", "", str(error))


def _channel(file: CaseFile, sides: list[Frames]) -> int:
    names = string.ascii_lowercase[: len(sides)]
    if file.channel is not None:
        if (channel := parse_channel(file.channel)) >= len(sides):
            raise BadInput(f"{file.path} has no channel {file.channel}, only {', '.join(names)}.")
        return channel
    live = [index for index, side in enumerate(sides) if not side.silent and side.copy_of is None]
    if len(live) > 1:
        listed = " and ".join(names[index] for index in live)
        raise BadInput(f"{file.path} has sound on channels {listed}. Say which channel holds the speaker.")
    return live[0] if live else 0


def _is_of(mark: Mark, path: Path) -> bool:
    if mark.file is None:
        return mark.side is None
    named = PureWindowsPath(mark.file.casefold())
    return path.stem.casefold() in (named.name, named.stem)


def _spans(file: CaseFile, channel: int, sides: list[Frames]) -> list[Span]:
    """Gives the spans that bear on the channel, by the rule that exports follow."""
    if file.spans is None:
        return []
    try:
        marks = read_marks(file.spans, Choice())
    except BadInput as error:
        advice = 'For a case, give what to leave out the kind, tier or label "exclude" or "anonymise".'
        raise BadInput(f"{_without_options(error)}\n{advice}") from None
    if marks and not (marks := [mark for mark in marks if _is_of(mark, file.path)]):
        raise BadInput(f"{file.spans} has spans of other recordings, and none of {file.path.name}.")
    frames = sides[channel]
    marked: list[list[Span]] = [[] for _ in sides]
    for mark in marks:
        start, end = to_samples(mark.start, mark.end, frames.rate)
        if start >= frames.samples:
            raise BadInput(f"{file.spans} has a span at {mark.start:g} s, past the end of {file.path.name}.")
        span = Span(start, min(end, frames.samples), mark.kind)
        if mark.channel is not None and mark.channel < len(sides):
            marked[mark.channel].append(span)
        elif mark.channel is None or mark.kind == "anonymise":
            marked[channel].append(span)
    call = [MarkedChannel(side, spans) for side, spans in zip(sides, marked, strict=True)]
    echo = find_echo_of_names(call[channel], [one for one in call if _is_a_party(one, call[channel])])
    return gather_spans(marked[channel], [span for spans in marked for span in spans], echo)


def _is_a_party(channel: MarkedChannel, own: MarkedChannel) -> bool:
    """A channel that repeats another is no side in a corpus either."""
    return channel is own or channel.frames.copy_of is None
