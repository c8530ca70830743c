"""Parses other tools' annotations into tiers: Praat's TextGrids, ELAN files, Audacity's labels and NIST's RTTM."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from pathlib import PureWindowsPath
from typing import NamedTuple, TypeVar
from urllib.parse import unquote
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from corpus.errors import BadInput, Problems, count
from corpus.formats.cells import parse_channel
from corpus.formats.tables import SheetOptions, is_binary_sheet
from corpus.formats.text_files import check_bytes, decode

MAX_ANNOTATION_BYTES = 128 << 20
_MAX_XML_DEPTH = 20
_BYTES_THAT_SHOW_THE_FORMAT = 10_000


class Interval(NamedTuple):
    """A labelled stretch, in seconds. A point ends where it starts."""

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
    """The sound's length, where the annotation states it."""


def parse_tiers(name: str, data: bytes, options: SheetOptions, recording: str | None) -> list[Tier] | None:
    """Parses an annotation, whose format is told by content. Gives None for what may be a sheet.

    `recording` chooses among the sounds that an ELAN file links.
    """
    if is_binary_sheet(data):
        return None
    if data.startswith((b"ooBinaryFile", b'"Praat chronological')):
        raise BadInput(f'{name} is in a form that only Praat reads. There, use "Save as text file".')
    # Without its zero bytes, UTF-16 begins as any other encoding does.
    head = data[:_BYTES_THAT_SHOW_THE_FORMAT].replace(b"\0", b"").decode("ascii", "ignore").lstrip()
    if not head and len(data) < _BYTES_THAT_SHOW_THE_FORMAT and name.casefold().endswith((".txt", ".rttm")):
        return []  # what Audacity and diarisers write where they found nothing
    _, first_line = next(_number_lines(head.replace("\r", "\n")), (0, ""))
    parse: Callable[[str, str], list[Tier]]
    if "ooTextFile" in head[:40]:
        parse = _parse_textgrid
    elif head.startswith("<"):
        parse = partial(_parse_elan, recording=recording)
    elif _RTTM_ROW.match(first_line):
        parse = _parse_rttm
    elif _AUDACITY_LABEL.fullmatch(first_line):
        parse = _parse_audacity
    else:
        return None
    check_bytes(name, len(data), MAX_ANNOTATION_BYTES)
    return parse(name, decode(name, data, options.encoding, options.region))


# Praat

_Token = TypeVar("_Token", str, float)
_PRAAT_TOKEN = re.compile(
    r'("(?:[^"]++|"")*+")'  # a string
    r"|([-+]?(?:\d++[.,]?\d*+|\.\d++)(?:[eE][-+]?\d{1,3})?)"  # a number
    r"|\[[^\]\n]{0,20}\]|!.*|[a-zA-Z]\w*",  # an index, a comment or a word, which Praat passes over too
    re.ASCII,
)


def _parse_textgrid(name: str, text: str) -> list[Tier]:
    """Parses the long or the short form. Unlabelled intervals are gaps, but unlabelled points count."""
    tokens: deque[str | float] = deque()
    for quoted, number in _PRAAT_TOKEN.findall(text):
        if quoted:
            tokens.append(quoted[1:-1].replace('""', '"'))
        elif number:
            tokens.append(float(number.replace(",", ".")) + 0.0)  # never -0.0
    tiers: list[Tier] = []

    def take(kind: type[_Token]) -> _Token:
        token = tokens.popleft() if tokens else None
        if not isinstance(token, kind):
            raise BadInput(f"{name} is damaged or cut short in tier {len(tiers) + 1}. See if Praat opens it.")
        return token

    _file_type, object_class = take(str), take(str)
    if object_class != "TextGrid":
        raise BadInput(
            f"{name} is a Praat file, but not a TextGrid. Select one TextGrid, and save it as text."
        )
    _start, length = take(float), take(float)
    declared_tiers = take(float) if tokens else 0
    while tokens or len(tiers) < declared_tiers:
        points = take(str) != "IntervalTier"
        title, _start, _end, declared = take(str), take(float), take(float), take(float)
        intervals = []
        # Scripts add intervals and forget the count, so a tier ends only where the next one begins.
        while tokens and isinstance(tokens[0], float):
            start = take(float)
            end = start if points else take(float)
            intervals.append(Interval(start, end, take(str).strip()))
        if len(intervals) < declared:
            raise BadInput(
                f'{name}: tier "{title}" holds {count(len(intervals), "interval")} and declares '
                f"{declared:,.0f}. The file may be cut short."
            )
        labelled = [interval for interval in intervals if interval.label or points]
        # The Montreal Forced Aligner names its tiers "SPEAKER - words".
        tiers.append(Tier(title, labelled, points, voice=title.partition(" - ")[0], length=length))
    return tiers


# ELAN


def _parse_elan(name: str, text: str, recording: str | None) -> list[Tier]:
    try:
        return _read_elan_tiers(name, _parse_xml(name, text), recording)
    except expat.ExpatError as error:
        raise BadInput(f"{name} is not well-formed XML: {error}.") from None
    except (LookupError, ValueError, OverflowError) as error:
        raise BadInput(f"{name} is a damaged ELAN file (at {error}). See if ELAN opens it.") from None


def _parse_xml(name: str, text: str) -> Element:
    """Builds an ELAN file's tree, and refuses a hostile file before it is expanded."""
    tree = TreeBuilder()
    open_elements: list[Element] = []

    def refuse_doctype(*declaration: object) -> None:
        raise BadInput(f"{name} has a DOCTYPE, which can declare entities. ELAN writes none: remove it.")

    def open_element(tag: str, attributes: dict[str, str]) -> None:
        if not open_elements and tag != "ANNOTATION_DOCUMENT":
            raise BadInput(f"{name} is XML, but not an ELAN file.")
        if len(open_elements) >= _MAX_XML_DEPTH:
            raise BadInput(f"{name} is nested more than {_MAX_XML_DEPTH} deep, the limit.")
        if tag == "HEADER" and attributes.get("TIME_UNITS", "milliseconds") != "milliseconds":
            raise BadInput(f"{name} counts time in {attributes['TIME_UNITS']}, and not in milliseconds.")
        open_elements.append(tree.start(tag, attributes))

    parser = expat.ParserCreate()
    parser.StartDoctypeDeclHandler = refuse_doctype
    parser.StartElementHandler = open_element
    parser.EndElementHandler = lambda tag: tree.end(open_elements.pop().tag)
    parser.CharacterDataHandler = tree.data
    parser.Parse(text.lstrip(), True)
    return tree.close()


def _read_elan_tiers(name: str, document: Element, recording: str | None) -> list[Tier]:
    """Gives the tiers with the times of the linked sound. A dependent annotation has its parent's times."""
    file, origin = _find_linked_sound(name, document, recording)
    ranges = _find_ranges(name, document)
    parents = {
        annotation.attrib["ANNOTATION_ID"]: annotation.attrib["ANNOTATION_REF"]
        for annotation in document.iter("REF_ANNOTATION")
    }
    by_title = {tier.attrib["TIER_ID"]: tier.attrib for tier in document.iter("TIER")}
    above = {
        title: tier["PARENT_REF"] for title, tier in by_title.items() if tier.get("PARENT_REF") in by_title
    }
    tiers = []
    for tier in document.iter("TIER"):
        intervals: dict[str, Interval] = {}
        for annotation in tier.iter():
            if annotation.tag in ("ALIGNABLE_ANNOTATION", "REF_ANNOTATION"):
                id = annotation.attrib["ANNOTATION_ID"]
                if id in intervals:
                    raise BadInput(f'{name} has two annotations with the id "{id}".')
                start, end = ranges[_follow_links(parents, id)]
                label = annotation.findtext("ANNOTATION_VALUE", "").strip()
                intervals[id] = Interval((start + origin) / 1000, (end + origin) / 1000, label)
        title = tier.attrib["TIER_ID"]
        top = _follow_links(above, title)
        voice = tier.get("PARTICIPANT") or by_title[top].get("PARTICIPANT") or top
        tiers.append(Tier(title, list(intervals.values()), voice=voice, file=file))
    return tiers


def _find_linked_sound(name: str, document: Element, recording: str | None) -> tuple[str | None, int]:
    """Finds the sound's file name, and the millisecond of it at which the annotation's clock starts."""
    linked = list(document.iter("MEDIA_DESCRIPTOR"))
    audio = [media for media in linked if media.get("MIME_TYPE", "").startswith("audio")]
    origins = {}
    for media in audio or linked:
        url = media.get("MEDIA_URL") or media.get("RELATIVE_MEDIA_URL", "")
        origins[PureWindowsPath(unquote(url)).name] = int(media.get("TIME_ORIGIN") or 0)
    if not origins:
        return None, 0
    wanted = PureWindowsPath(recording or name).stem.casefold()
    named = [file for file in origins if PureWindowsPath(file).stem.casefold() == wanted]
    files = named or list(origins)
    if len(files) > 1 and len({origins[file] for file in named}) != 1:
        raise BadInput(f"{name} links {' and '.join(files)}.", "Choose one with --file.")
    return files[0] or None, origins[files[0]]


def _find_ranges(name: str, document: Element) -> dict[str, tuple[int, int]]:
    """Finds the first and last millisecond of each annotation that has time slots of its own."""
    times = {slot.attrib["TIME_SLOT_ID"]: slot.get("TIME_VALUE") for slot in document.iter("TIME_SLOT")}
    earlier = _carry_times(times.items())
    later = _carry_times(reversed(times.items()))
    ranges = {}
    for tier in document.iter("TIER"):
        slots = {
            found.attrib["ANNOTATION_ID"]: (found.attrib["TIME_SLOT_REF1"], found.attrib["TIME_SLOT_REF2"])
            for found in tier.iter("ALIGNABLE_ANNOTATION")
        }
        # A slot without a time lies between the aligned ends of the chain of annotations that it is in.
        backward = {end: start for start, end in slots.values() if not times[end]}
        forward = {start: end for start, end in slots.values() if not times[start]}
        for id, (start, end) in slots.items():
            last = later.get(_follow_links(forward, end))
            if last is None:
                raise BadInput(f'{name}: annotation "{id}" has no end. Align it in ELAN.')
            ranges[id] = earlier.get(_follow_links(backward, start), 0), last
    return ranges


def _carry_times(times: Iterable[tuple[str, str | None]]) -> dict[str, int]:
    """Gives each slot its own time, or else that of the last slot before it that has one."""
    carried = {}
    last = None
    for slot, time in times:
        last = time or last
        if last:
            carried[slot] = int(last)
    return carried


def _follow_links(links: dict[str, str], key: str) -> str:
    """Gives where the links lead. They are shortened on the way, so that no chain is walked twice."""
    passed: list[str] = []
    while key in links:
        if len(passed) > len(links):
            raise ValueError(f"{key}, which refers to itself")
        passed.append(key)
        key = links[key]
    links.update(dict.fromkeys(passed, key))
    return key


# Audacity and RTTM, which have a line for each interval

_TIME = r"-?\d{1,9}(?:[.,]\d{0,30})?(?:[eE][-+]?\d\d?)?"
_AUDACITY_LABEL = re.compile(rf"({_TIME})[\t ]+({_TIME})(?:[\t ](.*))?", re.ASCII)
_OTHER_RTTM_TYPES = (
    "SPKR-INFO|SEGMENT|NOSCORE|NO_RT_METADATA|LEXEME|NON-LEX|NON-SPEECH|FILLER|EDIT|IP|SU|CB|A/P"
)
_RTTM_ROW = re.compile(rf"(?i:SPEAKER|{_OTHER_RTTM_TYPES})\s+\S+\s+\S+\s+(?:{_TIME}|<NA>)\s+\S")
_RTTM_COLUMNS = range(8, 11)
_NO_CHANNEL = ("0", "<NA>")


def _parse_audacity(name: str, text: str) -> list[Tier]:
    intervals = []
    problems = []
    for number, line in _number_lines(text):
        match = _AUDACITY_LABEL.fullmatch(line)
        if match:
            start, end, label = match.groups("")
            intervals.append(Interval(float(_parse_time(start)), float(_parse_time(end)), label.strip()))
        elif not line.startswith("\\"):  # the frequencies of the label above
            problems.append(f"{name} line {number}: is not a start, an end and a label.")
    if problems:
        raise Problems(f"{name} is not as Audacity exports labels.", problems)
    return [Tier("labels", intervals)]


def _parse_rttm(name: str, text: str) -> list[Tier]:
    """Gives a tier for each speaker of each channel of each file."""
    turns: defaultdict[tuple[str, str, str], list[Interval]] = defaultdict(list)
    channels: dict[str, int | None] = {}
    problems = []
    for number, line in _number_lines(text):
        cells = line.split("\t")
        if len(cells) < _RTTM_COLUMNS.start:
            cells = line.split()
        try:
            if cells[0].upper() == "SPEAKER" and len(cells) in _RTTM_COLUMNS:
                _, file, channel, onset, duration, _, _, speaker = cells[: _RTTM_COLUMNS.start]
                channels[channel] = None if channel in _NO_CHANNEL else parse_channel(channel)
                start = _parse_time(onset)
                end = start + _parse_time(duration)
                turns[file, channel, speaker].append(Interval(float(start), float(end), speaker))
            elif not re.fullmatch(_OTHER_RTTM_TYPES, cells[0].upper()):
                raise BadInput("is not a SPEAKER row of 8 to 10 columns. A name cannot hold a space.")
        except BadInput as error:
            problems.append(f"{name} line {number}: {error}")
    if problems:
        raise Problems(f"{name} is not valid RTTM.", problems)
    # RTTM counts channels from 1. Some programs write 0 in every row, and a few count from it.
    if "0" in channels and len(channels) > 1:
        channels |= {channel: int(channel) for channel in channels if channel.isdigit()}
    return [
        Tier(speaker, intervals, file=file, channel=channels[channel])
        for (file, channel, speaker), intervals in turns.items()
    ]


def _parse_time(text: str) -> Decimal:
    if not re.fullmatch(_TIME, text, re.ASCII):
        raise BadInput(f'"{text}" is not a time in seconds.')
    return Decimal(text.replace(",", "."))


def _number_lines(text: str) -> Iterator[tuple[int, str]]:
    """Gives each line that is neither empty nor a comment, with its number."""
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line and not line.startswith((";;", "#")):
            yield number, line
