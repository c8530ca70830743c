"""Reads the spans that a file marks: the rows of a sheet, or the chosen tiers of another tool's annotation."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

from corpus.errors import BadInput, Problems, count
from corpus.formats.annotation_parsers import MAX_ANNOTATION_BYTES, Tier, parse_tiers
from corpus.formats.cells import MAX_SECONDS, SPAN_COLUMNS, parse_channel
from corpus.formats.tables import (
    AS_SAVED,
    NAMED_SINGLY,
    Faults,
    Sheet,
    SheetOptions,
    missing_column,
    parse_sheet,
)
from corpus.formats.text_files import read_bytes

MarkKind = Literal["anonymise", "exclude"]

_KINDS: dict[str, MarkKind] = {
    **dict.fromkeys(("anonymise", "anonymize", "anonymised", "anonymized", "anon"), "anonymise"),
    **dict.fromkeys(("anonymisation", "anonymization"), "anonymise"),
    **dict.fromkeys(("exclude", "excluded", "exclusion"), "exclude"),
}
_KIND_AND_CHANNEL = re.compile(rf"({'|'.join(_KINDS)})(?:[ _.:-]+([a-z]|left|right))?")
_NEARLY_A_KIND = re.compile(r"\banon|n[iy]m[iy]|exclu")  # "anonymise 2", "to anonymise", "annonimise"
_WHOLE_MINUTES = re.compile(r"(?!0?0:00)\d\d?:\d\d:00")
_WITH_SECONDS = re.compile(r"\d\d?:\d\d:(?!00)\d\d")


class Mark(NamedTuple):
    """A span as a file gives it: in seconds, with whatever the file says of where it belongs."""

    file: str | None
    side: str | None
    channel: int | None
    start: float
    end: float
    kind: MarkKind


@dataclass(frozen=True)
class Choice:
    """What the user says of files of spans.

    tiers    the tiers, speakers or labels to take, by name or by their number in the file
    keep     the voice to keep: the others become exclude spans
    channel  from 0
    file     the recording, where the name of the file of spans does not tell
    """

    tiers: Sequence[str] = ()
    kind: MarkKind | None = None
    channel: int | None = None
    keep: Sequence[str] = ()
    file: str | None = None


AS_NAMED = Choice()


@dataclass(frozen=True)
class SpanFile:
    """What a file marks. `marks` has None for a bad row, and `faults` says by its index what is wrong."""

    marks: list[Mark | None]
    faults: Faults
    notes: list[str]
    lengths: dict[str | None, float] = field(default_factory=dict)
    """For each recording that an annotation is of, how far any of its tiers goes."""
    states_length: bool = False
    is_addressed: bool = False
    """Each row names its file or side."""


def read_span_file(path: Path, choice: Choice, options: SheetOptions = AS_SAVED) -> SpanFile:
    """Reads a sheet or an annotation, told apart by content, and notes the spans that are bad."""
    data = read_bytes(path)
    tiers = parse_tiers(path.name, data, options, choice.file)
    if tiers is None:
        sheet = parse_sheet(path.name, data, SPAN_COLUMNS, ["start"], options, by_name=True)
        found = _mark_rows(sheet, choice)
    else:
        found = _mark_tiers(path.name, tiers, choice)
    for index, mark in enumerate(found.marks):
        if mark and not 0 <= mark.start < mark.end < MAX_SECONDS:
            found.marks[index] = None
            found.faults.add(
                index, f"{mark.start:g} to {mark.end:g} s is no span: it needs 0 <= start < end."
            )
    return found


def read_marks(path: Path, choice: Choice, options: SheetOptions = AS_SAVED) -> list[Mark]:
    """Reads the spans of a file, or refuses it with all that is wrong."""
    found = read_span_file(path, choice, options)
    if found.faults:
        raise Problems(f"{path.name} cannot be used.", found.faults.lines())
    return list(filter(None, found.marks))


def read_tiers(path: Path) -> list[Tier]:
    """Reads all the tiers of an annotation, whatever they stand for."""
    tiers = parse_tiers(path.name, read_bytes(path, MAX_ANNOTATION_BYTES), AS_SAVED, None)
    if tiers is None:
        raise BadInput(f"{path.name} is not a TextGrid, an ELAN file, Audacity labels or RTTM.")
    return tiers


def parse_kind(text: str) -> MarkKind:
    kind = _KINDS.get(text.strip().casefold())
    if kind is None:
        raise BadInput(f'"{text}" is neither anonymise nor exclude.')
    return kind


def _mark_rows(sheet: Sheet, choice: Choice) -> SpanFile:
    is_addressed = "file" in sheet or "side" in sheet
    if choice.tiers or choice.keep:
        raise BadInput(
            f"{sheet.name} is a sheet, and has no tiers for --tier or --keep. Import it on its own."
        )
    if "end" not in sheet and "duration" not in sheet:
        raise missing_column(sheet.name, sheet.headers, "end")
    if "kind" not in sheet and not choice.kind:
        remedy = "Add one, or pass --kind anonymise or --kind exclude."
        raise BadInput(f'{sheet.name} has no column "kind".', remedy)
    if is_addressed and choice.file:
        raise BadInput(f"{sheet.name} names its files itself, so --file cannot apply.")
    starts = sheet.seconds("start", required=True)
    ends = _read_ends(sheet, starts)
    _refuse_minutes_as_hours(sheet)
    files = [file or None for file in sheet.text("file")]
    sides = sheet.words("side")
    channels = [choice.channel if own is None else own for own in sheet.parse("channel", parse_channel)]
    kinds = [own or choice.kind for own in sheet.parse("kind", parse_kind, required=not choice.kind)]
    for index, (file, side) in enumerate(zip(files, sides, strict=True)):
        if is_addressed and not (file or side):
            sheet.fault(index, "names no file and no side.")
    rows = zip(files, sides, channels, starts, ends, kinds, strict=True)
    marks: list[Mark | None] = list(map(Mark._make, rows))
    for index in sheet.faulty:
        marks[index] = None
    return SpanFile(marks, sheet.faults, sheet.notes, is_addressed=is_addressed)


def _read_ends(sheet: Sheet, starts: list[float | None]) -> list[float | None]:
    if "end" in sheet:
        return sheet.seconds("end", required=True)
    return [
        None if start is None or duration is None else round(start + duration, 9)  # 0.1 + 0.2 is 0.3
        for start, duration in zip(starts, sheet.seconds("duration", required=True), strict=True)
    ]


def _refuse_minutes_as_hours(sheet: Sheet) -> None:
    """Refuses what a spreadsheet makes of a typed 0:18, which is 0:18:00 and would zero the wrong minute."""
    clocks = [
        (index, name, text)
        for name in ("start", "end")
        for index, text in enumerate(sheet.text(name))
        if text.count(":") == 2
    ]
    if any(_WITH_SECONDS.fullmatch(text) for _, _, text in clocks):
        return
    for index, name, text in clocks:
        if _WHOLE_MINUTES.fullmatch(text):
            cause = "may be minutes and seconds that a spreadsheet took for hours and minutes"
            sheet.fault(index, f'{name} "{text}" {cause}. Write it in seconds.')


def _mark_tiers(name: str, tiers: list[Tier], choice: Choice) -> SpanFile:
    """Marks the tiers that are meant. Where that is unclear, it refuses with a list of the tiers."""
    try:
        found = [
            (tier, mark) for tier in _choose_tiers(tiers, choice) for mark in _mark_intervals(tier, choice)
        ]
    except BadInput as error:
        raise Problems(f"{name}: {error.problem} It has:", _describe_tiers(tiers), error.remedy) from None
    lengths: defaultdict[str | None, float] = defaultdict(float)
    for tier in tiers:
        ends = [interval.end for interval in tier.intervals]
        lengths[tier.file] = max(lengths[tier.file], tier.length or 0, *ends)
    notes = []
    if not found:
        notes.append(f"{name} gives no spans.")
    elif not choice.tiers and len(tiers) > 1:
        taken = dict.fromkeys(f'"{tier.name}" ({mark.kind})' for tier, mark in found)
        notes.append(f"{name}: took {', '.join(taken)}.")

    def locate(indexes: list[int]) -> list[tuple[int, str]]:
        if len(indexes) > NAMED_SINGLY:
            return [(indexes[0], f"{name}, {len(indexes):,} intervals")]
        named = {index: found[index] for index in indexes}
        return [
            (index, f'{name}, "{tier.name}" at {mark.start:g} s') for index, (tier, mark) in named.items()
        ]

    states_length = any(tier.length for tier in tiers)
    return SpanFile([mark for _, mark in found], Faults(locate), notes, dict(lengths), states_length)


def _mark_intervals(tier: Tier, choice: Choice) -> Iterator[Mark]:
    """Gives each interval a kind and a channel, from its label, its tier's name and the user's choice."""
    if tier.points:
        raise BadInput(f'"{tier.name}" is a tier of points, which have no length.')
    tier_kind, channel = _parse_title(tier.name)
    if channel is None:
        channel = choice.channel
    elif choice.channel not in (None, channel):
        raise BadInput(f'--channel contradicts the name of tier "{tier.name}".')
    for start, end, label in tier.intervals:
        kind, own_channel = _parse_title(label)
        if own_channel is None:
            own_channel = tier.channel if channel is None else channel
        elif channel not in (None, own_channel):
            other = "the name of its tier" if choice.channel is None else "--channel"
            raise BadInput(f'"{label}" at {start:g} s contradicts {other}.')
        if kind is None or tier_kind == "anonymise":  # no label weakens such a tier
            kind = tier_kind or choice.kind
        if choice.kind not in (None, kind):
            raise BadInput(
                f'"{tier.name}" says {kind} at {start:g} s, which contradicts --kind {choice.kind}.'
            )
        if kind is None and not choice.keep:
            remedy = "Pass --kind anonymise or --kind exclude."
            raise BadInput(f'what are the intervals of "{tier.name}"?', remedy)
        yield Mark(tier.file, None, own_channel, start, end, kind or "exclude")


def _parse_title(title: str) -> tuple[MarkKind | None, int | None]:
    """Gives the kind and the channel that a tier's name or a label states, as `exclude b` does."""
    match = _KIND_AND_CHANNEL.fullmatch(_fold(title))
    if not match:
        return None, None
    kind, channel = match.groups()
    return _KINDS[kind], parse_channel(channel) if channel else None


def _find_kind(tier: Tier) -> MarkKind | None:
    return _parse_title(tier.name)[0]


def _choose_tiers(tiers: list[Tier], choice: Choice) -> list[Tier]:
    if not tiers:
        return []
    chosen = _find_named_tiers(tiers, choice.tiers) if choice.tiers else tiers
    if choice.keep:
        chosen = _find_other_voices(chosen, tiers, choice.keep)
    elif not choice.tiers:
        chosen = _find_obvious_tiers(tiers, choice.kind)
    # An RTTM of one channel says 1, whichever channel it was made from.
    if choice.channel is None or len({tier.channel for tier in chosen}) == 1:
        return chosen
    return [tier for tier in chosen if tier.channel == choice.channel]


def _find_named_tiers(tiers: list[Tier], names: Sequence[str]) -> list[Tier]:
    """Finds tiers by name or by number. In a file with one tier, a name may be a label."""
    labels = _split_by_label(tiers[0]) if len(tiers) == 1 else []
    chosen: dict[int, Tier] = {}
    for name in names:
        found = (
            [tier for tier in tiers if _fold(tier.name) == _fold(name)]
            or [tier for tier in labels if _fold(tier.name) == _fold(name)]
            or [tier for number, tier in enumerate(tiers, 1) if str(number) == name]
        )
        if not found:
            raise BadInput(f'there is no tier "{name}".')
        chosen |= {id(tier): tier for tier in found}
    return list(chosen.values())


def _find_obvious_tiers(tiers: list[Tier], kind: MarkKind | None) -> list[Tier]:
    """Finds the tiers that are named for a kind, or else the only one of each side."""
    filled = [tier for tier in tiers if tier.intervals]
    named = [tier for tier in tiers if _find_kind(tier) and kind in (None, _find_kind(tier))]
    if named:
        for tier in filled:
            if not _find_kind(tier) and _NEARLY_A_KIND.search(_fold(tier.name)):
                raise BadInput(f'is tier "{tier.name}" meant too?', "Rename it, or choose with --tier.")
        return named
    if len({(tier.file, tier.channel) for tier in filled}) < len(filled):
        raise BadInput(
            "which tier is meant?", "Pass --tier NAME, or --keep NAME to exclude all other voices."
        )
    return filled


def _find_other_voices(candidates: list[Tier], tiers: list[Tier], keep: Sequence[str]) -> list[Tier]:
    """Finds the candidates that are not of a kept voice, and those that are named for a kind."""
    wanted = set(map(_fold, keep))

    def is_wanted(tier: Tier) -> bool:
        return _fold(tier.name) in wanted or _fold(tier.voice) in wanted

    def is_other_voice(tier: Tier) -> bool:
        return not tier.points and (tier.file, tier.voice or tier.name) not in kept

    if len(candidates) == 1 and not any(map(is_wanted, tiers)):  # one tier of turns, labelled by who speaks
        tiers = candidates = _split_by_label(candidates[0])
    kept = {(tier.file, tier.voice or tier.name) for tier in tiers if is_wanted(tier)}
    lacking = {tier.file for tier in tiers} - {file for file, _ in kept}
    if lacking:
        files = ", ".join(sorted(filter(None, lacking)))
        where = f" for {files}" if files else ""
        raise BadInput(f'there is no tier or speaker "{keep[0]}"{where}.')
    return [tier for tier in candidates if _find_kind(tier) or is_other_voice(tier)]


def _split_by_label(tier: Tier) -> list[Tier]:
    by_label = defaultdict(list)
    for interval in tier.intervals:
        by_label[_fold(interval.label)].append(interval)
    return [replace(tier, name=found[0].label, voice="", intervals=found) for found in by_label.values()]


def _describe_tiers(tiers: list[Tier]) -> Iterator[str]:
    """Gives a line for each tier, with the beginnings of its first few labels."""
    several_files = len({tier.file for tier in tiers}) > 1
    for number, tier in enumerate(tiers, 1):
        beginnings = (" ".join(interval.label.split())[:20] for interval in tier.intervals[:20])
        labels = list(dict.fromkeys(beginnings))
        where = f" in {tier.file}" if several_files else ""
        size = count(len(tier.intervals), "point" if tier.points else "interval")
        examples = f" ({', '.join(labels[:3])})" if any(labels) and labels != [tier.name] else ""
        yield f'{number}. "{tier.name}"{where}: {size}{examples}'


def _fold(name: str) -> str:
    return " ".join(name.casefold().split())
