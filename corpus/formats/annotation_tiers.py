"""Annotation with a line for each interval: Audacity's labels, and NIST's RTTM."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import PureWindowsPath
from typing import NamedTuple, TypeVar
from urllib.parse import unquote
from xml.parsers import expat

from corpus.errors import BadInput, Problems, count
from corpus.formats.cells import parse_channel


class Interval(NamedTuple):
    """In seconds. A point ends where it starts."""

    start: float
    end: float
    label: str


@dataclass(frozen=True)
class Tier:
    """A TextGrid's or ELAN's tier, an RTTM's speaker in one file, or Audacity's labels."""

    name: str
    intervals: list[Interval]
    points: bool = False
    voice: str = ""
    """Whose tier it is, where several tiers describe one speaker."""
    file: str | None = None
    """The recording, where the annotation names it."""
    channel: int | None = None
    length: float | None = None
    """Of the sound, where the annotation states it."""


Token = TypeVar("Token", str, float)

_TOKEN = re.compile(
    r'("(?:[^"]++|"")*+")|([-+]?(?:\d++[.,]?\d*+|\.\d++)(?:[eE][-+]?\d{1,3})?)|\[[^\]\n]{0,20}\]|!.*|[a-zA-Z]\w*',
    re.ASCII,
)


def textgrid_tiers(name: str, text: str) -> list[Tier]:
    """Without the unlabelled intervals, which are the gaps. Points count with or without a label."""
    tokens: deque[str | float] = deque(
        quoted[1:-1].replace('""', '"') if quoted else float(number.replace(",", ".")) + 0.0
        for quoted, number in _TOKEN.findall(text)
        if quoted or number
    )
    tiers: list[Tier] = []

    def take(kind: type[Token]) -> Token:
        if not tokens or not isinstance(token := tokens.popleft(), kind):
            raise BadInput(f"{name} is damaged or cut short in tier {len(tiers) + 1}. See if Praat opens it.")
        return token

    take(str)
    if take(str) != "TextGrid":
        raise BadInput(
            f"{name} is a Praat file, but not a TextGrid. Select one TextGrid, and save it as text."
        )
    _, length = take(float), take(float)
    declared_tiers = take(float) if tokens else 0
    while tokens or len(tiers) < declared_tiers:
        points, title = take(str) != "IntervalTier", take(str)
        _, _, declared = take(float), take(float), take(float)
        intervals = []
        # Scripts add intervals and forget the count, so a tier ends only where the next one begins.
        while tokens and isinstance(tokens[0], float):
            start = take(float)
            intervals.append(Interval(start, start if points else take(float), take(str).strip()))
        if len(intervals) < declared:
            raise BadInput(
                f'{name}: tier "{title}" holds {count(len(intervals), "interval")} and declares '
                f"{declared:,.0f}. The file may be cut short."
            )
        labelled = [interval for interval in intervals if interval.label or points]
        # The Montreal Forced Aligner names its tiers "SPEAKER - words".
        tiers.append(Tier(title, labelled, points, voice=title.partition(" - ")[0], length=length))
    return tiers


MAX_DEPTH = 20


@dataclass
class _Tier:
    attributes: dict[str, str]
    labels: dict[str, list[str]] = field(default_factory=dict)
    slots: dict[str, tuple[str, str]] = field(default_factory=dict)


class _Document:
    """Read as a stream, so that a hostile file is refused before it is expanded."""

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.media: list[dict[str, str]] = []
        self.times: dict[str, int | None] = {}
        self.tiers: list[_Tier] = []
        self.parents: dict[str, str] = {}
        self._open: list[str] = []
        self._label: list[str] = []
        parser = expat.ParserCreate()
        parser.StartDoctypeDeclHandler = self._refuse_doctype
        parser.StartElementHandler = self._start
        parser.EndElementHandler = lambda tag: self._open.pop()
        parser.CharacterDataHandler = self._text
        parser.Parse(text.lstrip(), True)

    def _refuse_doctype(self, *declaration: object) -> None:
        raise BadInput(f"{self.name} has a DOCTYPE, which can declare entities. ELAN writes none: remove it.")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        if not self._open and tag != "ANNOTATION_DOCUMENT":
            raise BadInput(f"{self.name} is XML, but not an ELAN file.")
        if len(self._open) >= MAX_DEPTH:
            raise BadInput(f"{self.name} is nested more than {MAX_DEPTH} deep, the limit.")
        self._open.append(tag)
        if tag == "TIME_SLOT":
            time = attributes.get("TIME_VALUE")
            self.times[attributes["TIME_SLOT_ID"]] = int(time) if time else None
        elif tag in ("ALIGNABLE_ANNOTATION", "REF_ANNOTATION"):
            id, tier = attributes["ANNOTATION_ID"], self.tiers[-1]
            if id in tier.labels:
                raise BadInput(f'{self.name} has two annotations with the id "{id}".')
            self._label = tier.labels[id] = []
            if tag == "REF_ANNOTATION":
                self.parents[id] = attributes["ANNOTATION_REF"]
            else:
                tier.slots[id] = attributes["TIME_SLOT_REF1"], attributes["TIME_SLOT_REF2"]
        elif tag == "TIER":
            self.tiers.append(_Tier(attributes))
        elif tag == "MEDIA_DESCRIPTOR":
            self.media.append(attributes)
        elif tag == "HEADER" and attributes.get("TIME_UNITS", "milliseconds") != "milliseconds":
            raise BadInput(f"{self.name} counts time in {attributes['TIME_UNITS']}, and not in milliseconds.")

    def _text(self, text: str) -> None:
        if self._open[-1] == "ANNOTATION_VALUE":
            self._label.append(text)


def elan_tiers(name: str, text: str, recording: str | None = None) -> list[Tier]:
    """Times are those of the linked sound. `recording` chooses it, where several are linked."""
    try:
        return _tiers(_Document(name, text), recording)
    except expat.ExpatError as error:
        raise BadInput(f"{name} is not well-formed XML: {error}.") from None
    except (LookupError, ValueError, OverflowError) as error:
        raise BadInput(f"{name} is a damaged ELAN file (at {error}). See if ELAN opens it.") from None


def _tiers(document: _Document, recording: str | None) -> list[Tier]:
    file, origin = _sound(document, recording)
    earlier, later = _aligned(document.times), _aligned(dict(reversed(document.times.items())))
    ranges: dict[str, tuple[int, int]] = {}
    for tier in document.tiers:
        # A slot without a time lies between the aligned ends of the chain of annotations that it is in.
        back = {end: start for start, end in tier.slots.values() if document.times[end] is None}
        on = {start: end for start, end in tier.slots.values() if document.times[start] is None}
        for id, (start, end) in tier.slots.items():
            if (last := later[_last(on, end)]) is None:
                raise BadInput(f'{document.name}: annotation "{id}" has no end. Align it in ELAN.')
            ranges[id] = earlier[_last(back, start)] or 0, last
    by_name = {tier.attributes["TIER_ID"]: tier.attributes for tier in document.tiers}
    above = {
        title: found["PARENT_REF"] for title, found in by_name.items() if found.get("PARENT_REF") in by_name
    }
    tiers = []
    for tier in document.tiers:
        intervals = []
        for id, label in tier.labels.items():
            begins, ends = ranges[_last(document.parents, id)]
            intervals.append(
                Interval((begins + origin) / 1000, (ends + origin) / 1000, "".join(label).strip())
            )
        root = _last(above, title := tier.attributes["TIER_ID"])
        voice = tier.attributes.get("PARTICIPANT") or by_name[root].get("PARTICIPANT") or root
        tiers.append(Tier(title, intervals, voice=voice, file=file))
    return tiers


def _sound(document: _Document, recording: str | None) -> tuple[str | None, int]:
    """The linked file's name, and the millisecond of it at which the annotation's clock starts."""
    audio = [media for media in document.media if media.get("MIME_TYPE", "").startswith("audio")]
    origins = {
        PureWindowsPath(unquote(media.get("MEDIA_URL") or media.get("RELATIVE_MEDIA_URL", ""))).name: int(
            media.get("TIME_ORIGIN") or 0
        )
        for media in audio or document.media
    }
    wanted = PureWindowsPath(recording or document.name).stem.casefold()
    named = [file for file in origins if PureWindowsPath(file).stem.casefold() == wanted]
    if len(files := named or list(origins)) > 1 and (not named or len({origins[file] for file in named}) > 1):
        raise BadInput(f"{document.name} links {' and '.join(files)}.", "Choose one with --file.")
    return (files[0] or None, origins[files[0]]) if files else (None, 0)


def _aligned(times: Mapping[str, int | None]) -> dict[str, int | None]:
    """Each slot's own time, or else that of the last slot before it that has one."""
    filled, last = {}, None
    for slot, time in times.items():
        filled[slot] = last = last if time is None else time
    return filled


def _last(links: dict[str, str], key: str) -> str:
    """Where the links lead. They are shortened on the way, so that no chain is walked twice."""
    passed: list[str] = []
    while key in links:
        if len(passed) > len(links):
            raise ValueError(f"{key}, which refers to itself")
        passed.append(key)
        key = links[key]
    links.update(dict.fromkeys(passed, key))
    return key


_TIME = r"-?\d{1,9}(?:[.,]\d{0,30})?(?:[eE][-+]?\d\d?)?"
_LABEL = re.compile(rf"({_TIME})[\t ]+({_TIME})(?:[\t ](.*))?", re.ASCII)
_NO_CHANNEL = ("0", "<NA>")
_RTTM_TYPES = (
    *("SPEAKER", "SPKR-INFO", "SEGMENT", "NOSCORE", "NO_RT_METADATA", "LEXEME", "NON-LEX", "NON-SPEECH"),
    *("FILLER", "EDIT", "IP", "SU", "CB", "A/P"),
)


def is_audacity(text: str) -> bool:
    return _LABEL.fullmatch(_first_line(text)) is not None


def is_rttm(text: str) -> bool:
    kind, *rest = _first_line(text).split() or [""]
    return (
        kind.upper() in _RTTM_TYPES and len(rest) > 3 and re.fullmatch(f"{_TIME}|<NA>", rest[2]) is not None
    )


def audacity_tiers(name: str, text: str) -> list[Tier]:
    intervals, problems = [], []
    for number, line in _lines(text):
        if match := _LABEL.fullmatch(line):
            intervals.append(
                Interval(float(_time(match[1])), float(_time(match[2])), (match[3] or "").strip())
            )
        elif not line.startswith("\\"):  # the frequencies of the label above
            problems.append(f"{name} line {number}: is not a start, an end and a label.")
    if problems:
        raise Problems(f"{name} is not as Audacity exports labels.", problems)
    return [Tier("labels", intervals)]


def rttm_tiers(name: str, text: str) -> list[Tier]:
    """A tier for each speaker of each channel of each file."""
    turns: defaultdict[tuple[str, str, str], list[Interval]] = defaultdict(list)
    problems = []
    for number, line in _lines(text):
        cells = line.split("\t") if line.count("\t") >= 7 else line.split()
        try:
            if cells[0].upper() == "SPEAKER" and 8 <= len(cells) <= 10:
                if cells[2] not in _NO_CHANNEL:
                    parse_channel(cells[2])
                start = _time(cells[3])
                interval = Interval(float(start), float(start + _time(cells[4])), cells[7])
                turns[cells[1], cells[2], cells[7]].append(interval)
            elif cells[0].upper() not in _RTTM_TYPES[1:]:
                raise BadInput("is not a SPEAKER row of 8 to 10 columns. A name cannot hold a space.")
        except BadInput as error:
            problems.append(f"{name} line {number}: {error}")
    if problems:
        raise Problems(f"{name} is not valid RTTM.", problems)
    # RTTM counts channels from 1. Some programs write 0 in every row, and a few count from it.
    written = {channel for _, channel, _ in turns}
    channels = {text: None if text in _NO_CHANNEL else parse_channel(text) for text in written}
    if "0" in written and len(written) > 1:
        channels |= {text: int(text) for text in written if text.isdigit()}
    return [
        Tier(speaker, intervals, file=file, channel=channels[channel])
        for (file, channel, speaker), intervals in turns.items()
    ]


def _time(text: str) -> Decimal:
    if not re.fullmatch(_TIME, text, re.ASCII):
        raise BadInput(f'"{text}" is not a time in seconds.')
    return Decimal(text.replace(",", "."))


def _first_line(text: str) -> str:
    return next((line for _, line in _lines(text[:10_000])), "")


def _lines(text: str) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(text.split("\n"), 1):
        if (line := line.strip()) and not line.startswith((";;", "#")):
            yield number, line
