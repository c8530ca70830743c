"""Files of spans: a sheet, a TextGrid, an ELAN file, Audacity labels or RTTM, told apart by content."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from corpus.errors import BadInput, Problems, count
from corpus.formats.annotation_tiers import (
    Tier,
    audacity_tiers,
    elan_tiers,
    is_audacity,
    is_rttm,
    rttm_tiers,
    textgrid_tiers,
)
from corpus.formats.cells import SPAN_COLUMNS, parse_channel
from corpus.formats.options import AS_SAVED, SheetOptions
from corpus.formats.tables import NAMED_SINGLY, Faults, Sheet, is_binary_sheet, missing_column, sheet_from
from corpus.formats.text_files import check_bytes, decode, read_bytes

MarkKind = Literal["anonymise", "exclude"]

_KINDS: dict[str, MarkKind] = {
    **dict.fromkeys(("anonymise", "anonymize", "anonymised", "anonymized", "anon"), "anonymise"),
    **dict.fromkeys(("anonymisation", "anonymization"), "anonymise"),
    **dict.fromkeys(("exclude", "excluded", "exclusion"), "exclude"),
}
_NAMED = re.compile(rf"({'|'.join(_KINDS)})(?:[ _.:-]+([a-z]|left|right))?")
_NEARLY_NAMED = re.compile(r"\banon|n[iy]m[iy]|exclu")  # "anonymise 2", "to anonymise", "annonimise"


class Mark(NamedTuple):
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


def parse_kind(text: str) -> MarkKind:
    if (kind := _KINDS.get(text.strip().casefold())) is None:
        raise BadInput(f'"{text}" is neither anonymise nor exclude.')
    return kind


def chosen_marks(name: str, tiers: list[Tier], choice: Choice) -> Iterator[tuple[Tier, list[Mark]]]:
    """Each tier that is meant, with its marks. Where that is unclear, the tiers are listed."""

    try:
        taken = _narrowed(tiers, choice.tiers)
        if choice.keep:
            taken = _other_voices(taken, tiers, choice.keep)
        elif not choice.tiers:
            taken = _obvious(tiers, choice.kind)
        channels = {tier.channel for tier in taken}
        for tier in taken:
            # An RTTM of one channel says 1, whichever channel it was made from.
            if choice.channel is None or len(channels) == 1 or tier.channel == choice.channel:
                yield tier, _marks(tier, choice)
    except BadInput as error:
        raise Problems(f"{name}: {error.problem} It has:", _listed(tiers), error.remedy) from None


def _marks(tier: Tier, choice: Choice) -> list[Mark]:
    if tier.points:
        raise BadInput(f'"{tier.name}" is a tier of points, which have no length.')
    named, channel = _meaning(tier.name)
    if channel is not None and choice.channel not in (None, channel):
        raise BadInput(f'--channel contradicts the name of tier "{tier.name}".')
    channel = choice.channel if channel is None else channel
    given = choice.kind or ("exclude" if choice.keep else None)
    marks = []
    for start, end, label in tier.intervals:
        labelled, own = _meaning(label)
        if own is not None and channel not in (None, own):
            other = "the name of its tier" if choice.channel is None else "--channel"
            raise BadInput(f'"{label}" at {start:g} s contradicts {other}.')
        said = named if named == "anonymise" else labelled or named
        if said and choice.kind and said != choice.kind:
            raise BadInput(
                f'"{tier.name}" says {said} at {start:g} s, which contradicts --kind {choice.kind}.'
            )
        if not (kind := said or given):
            raise BadInput(
                f'what are the intervals of "{tier.name}"?', "Pass --kind anonymise or --kind exclude."
            )
        side = next((one for one in (own, channel, tier.channel) if one is not None), None)
        marks.append(Mark(tier.file, None, side, start, end, kind))
    return marks


def _meaning(title: str) -> tuple[MarkKind | None, int | None]:
    """A tier or a label named `anonymise` or `exclude b` needs no options."""
    if not (match := _NAMED.fullmatch(_key(title))):
        return None, None
    return _KINDS[match[1]], parse_channel(match[2]) if match[2] else None


def _obvious(tiers: list[Tier], kind: MarkKind | None) -> list[Tier]:
    if named := [tier for tier in tiers if (meant := _meaning(tier.name)[0]) and kind in (None, meant)]:
        for tier in tiers:
            if tier.intervals and not _meaning(tier.name)[0] and _NEARLY_NAMED.search(_key(tier.name)):
                raise BadInput(f'is tier "{tier.name}" meant too?', "Rename it, or choose with --tier.")
        return named
    filled = [tier for tier in tiers if tier.intervals]
    if len({(tier.file, tier.channel) for tier in filled}) < len(filled):
        raise BadInput(
            "which tier is meant?", "Pass --tier NAME, or --keep NAME to exclude all other voices."
        )
    return filled


def _narrowed(tiers: list[Tier], names: Sequence[str]) -> list[Tier]:
    taken: dict[int, Tier] = {}
    labels = _by_label(tiers) if names and len(tiers) == 1 else []
    for name in names:
        found = [tier for tier in tiers if _key(tier.name) == _key(name)]
        found = found or [tier for tier in labels if _key(tier.name) == _key(name)]
        found = found or [tier for number, tier in enumerate(tiers, 1) if str(number) == name]
        if not found:
            raise BadInput(f'there is no tier "{name}".')
        taken |= {id(tier): tier for tier in found}
    return list(taken.values()) if names else tiers


def _other_voices(candidates: list[Tier], tiers: list[Tier], keep: Sequence[str]) -> list[Tier]:
    wanted = set(map(_key, keep))

    def is_kept(tier: Tier) -> bool:
        return not wanted.isdisjoint((_key(tier.name), _key(tier.voice)))

    if len(candidates) == 1 and not any(map(is_kept, tiers)):  # one tier of turns, labelled by who speaks
        tiers = candidates = _by_label(candidates)
    kept = {(tier.file, tier.voice or tier.name) for tier in tiers if is_kept(tier)}
    if lacking := {tier.file for tier in tiers} - {file for file, _ in kept}:
        files = ", ".join(sorted(filter(None, lacking)))
        raise BadInput(f'there is no tier or speaker "{keep[0]}"{f" for {files}" if files else ""}.')
    return [
        tier
        for tier in candidates
        if _meaning(tier.name)[0] or not (tier.points or (tier.file, tier.voice or tier.name) in kept)
    ]


def _by_label(tiers: list[Tier]) -> list[Tier]:
    intervals = defaultdict(list)
    for interval in tiers[0].intervals:
        intervals[_key(interval.label)].append(interval)
    return [replace(tiers[0], name=found[0].label, voice="", intervals=found) for found in intervals.values()]


def _listed(tiers: list[Tier]) -> Iterator[str]:
    several = len({tier.file for tier in tiers}) > 1
    for number, tier in enumerate(tiers, 1):
        labels = list(
            dict.fromkeys(" ".join(interval.label.split())[:20] for interval in tier.intervals[:20])
        )
        examples = f" ({', '.join(labels[:3])})" if any(labels) and labels != [tier.name] else ""
        size = count(len(tier.intervals), "point" if tier.points else "interval")
        yield f'{number}. "{tier.name}"{f" in {tier.file}" if several else ""}: {size}{examples}'


def _key(name: str) -> str:
    return " ".join(name.casefold().split())


MAX_ANNOTATION_BYTES = 128 << 20

_WHOLE_MINUTES = re.compile(r"(?!0?0:00)\d\d?:\d\d:00")
_WITH_SECONDS = re.compile(r"\d\d?:\d\d:(?!00)\d\d")


@dataclass(frozen=True)
class SpanFile:
    """`marks` has None for a bad row. What is wrong with one goes to `faults`, by its index."""

    marks: list[Mark | None]
    faults: Faults
    notes: list[str]
    lengths: dict[str | None, float] = field(default_factory=dict)
    """For each recording that an annotation is of, how far any of its tiers goes."""
    states_length: bool = False
    is_addressed: bool = False
    """Each row names its file or side."""


def read_tiers(path: Path) -> list[Tier]:
    if (tiers := _tiers(path.name, read_bytes(path, MAX_ANNOTATION_BYTES), AS_SAVED, None)) is None:
        raise BadInput(f"{path.name} is not a TextGrid, an ELAN file, Audacity labels or RTTM.")
    return tiers


def read_marks(path: Path, choice: Choice, options: SheetOptions = AS_SAVED) -> list[Mark]:
    """The spans of a file, or a refusal that lists all that is wrong with it."""
    found = read_span_file(path, choice, options)
    if found.faults:
        raise Problems(f"{path.name} cannot be used.", found.faults.lines())
    return list(filter(None, found.marks))


def read_span_file(path: Path, choice: Choice, options: SheetOptions = AS_SAVED) -> SpanFile:
    data = read_bytes(path)
    if (tiers := _tiers(path.name, data, options, choice.file)) is None:
        found = _from_sheet(path.name, data, choice, options)
    else:
        found = _from_tiers(path.name, tiers, choice)
    for index, mark in enumerate(found.marks):
        if mark and not 0 <= mark.start < mark.end < 1e9:
            found.marks[index] = None
            found.faults.add(
                index, f"{mark.start:g} to {mark.end:g} s is no span: it needs 0 <= start < end."
            )
    return found


def _tiers(name: str, data: bytes, options: SheetOptions, recording: str | None) -> list[Tier] | None:
    """None for what may be a sheet."""
    if is_binary_sheet(data):
        return None
    if data.startswith((b"ooBinaryFile", b'"Praat chronological')):
        raise BadInput(f'{name} is in a form that only Praat reads. There, use "Save as text file".')
    head = data[:10_000].replace(b"\0", b"").decode("ascii", "ignore").lstrip().replace("\r", "\n")
    parse: Callable[[str, str], list[Tier]]
    if not head and len(data) < 10_000 and name.casefold().endswith((".txt", ".rttm")):
        return []  # what Audacity and diarisers write where they found nothing
    if "ooTextFile" in head[:40]:
        parse = textgrid_tiers
    elif head.startswith("<"):
        parse = partial(elan_tiers, recording=recording)
    elif is_rttm(head):
        parse = rttm_tiers
    elif is_audacity(head):
        parse = audacity_tiers
    else:
        return None
    check_bytes(name, len(data), MAX_ANNOTATION_BYTES)
    return parse(name, decode(name, data, options.encoding, options.region))


def _from_tiers(name: str, tiers: list[Tier], choice: Choice) -> SpanFile:
    marks: list[Mark] = []
    titles: list[str] = []
    for tier, found in chosen_marks(name, tiers, choice) if tiers else ():
        marks += found
        titles += [tier.name] * len(found)
    lengths: dict[str | None, float] = {}
    for tier in tiers:
        ends = [tier.length or 0, lengths.get(tier.file, 0), *(interval.end for interval in tier.intervals)]
        lengths[tier.file] = max(ends)
    notes = [] if marks else [f"{name} gives no spans."]
    if marks and not choice.tiers and len(tiers) > 1:
        taken = ", ".join(
            dict.fromkeys(f'"{title}" ({mark.kind})' for title, mark in zip(titles, marks, strict=True))
        )
        notes.append(f"{name}: took {taken}.")

    def where(indexes: list[int]) -> list[tuple[int, str]]:
        if len(indexes) > NAMED_SINGLY:
            return [(indexes[0], f"{name}, {len(indexes):,} intervals")]
        return [(index, f'{name}, "{titles[index]}" at {marks[index].start:g} s') for index in indexes]

    return SpanFile(list(marks), Faults(where), notes, lengths, any(tier.length for tier in tiers))


def _from_sheet(name: str, data: bytes, choice: Choice, options: SheetOptions) -> SpanFile:
    sheet = sheet_from(name, data, SPAN_COLUMNS, ["start"], options, by_name=True)
    if choice.tiers or choice.keep:
        raise BadInput(f"{name} is a sheet, and has no tiers for --tier or --keep. Import it on its own.")
    if "end" not in sheet and "duration" not in sheet:
        raise missing_column(name, sheet.headers, "end")
    if "kind" not in sheet and not choice.kind:
        raise BadInput(
            f'{name} has no column "kind".', "Add one, or pass --kind anonymise or --kind exclude."
        )
    starts = sheet.seconds("start", required=True)
    ends = sheet.seconds("end" if "end" in sheet else "duration", required=True)
    _refuse_minutes_as_hours(sheet)
    if "end" not in sheet:
        ends = [
            None if a is None or b is None else round(a + b, 9) for a, b in zip(starts, ends, strict=True)
        ]
    files: list[str | None] = [file or None for file in sheet.text("file")]
    sides = sheet.words("side")
    channels = sheet.parse("channel", parse_channel)
    kinds = sheet.parse("kind", parse_kind, required=not choice.kind)
    addressed = "file" in sheet or "side" in sheet
    if addressed and choice.file:
        raise BadInput(f"{name} names its files itself, so --file cannot apply.")
    if addressed and None in files:
        for index, (file, side) in enumerate(zip(files, sides, strict=True)):
            if not (file or side):
                sheet.fault(index, "names no file and no side.")
    if choice.channel is not None:
        channels = [choice.channel if channel is None else channel for channel in channels]
    if choice.kind:
        kinds = [kind or choice.kind for kind in kinds]
    marks: list[Mark | None] = list(
        map(Mark._make, zip(files, sides, channels, starts, ends, kinds, strict=True))
    )
    for index in sheet.faulty:
        marks[index] = None
    return SpanFile(marks, sheet.faults, sheet.notes, is_addressed=addressed)


def _refuse_minutes_as_hours(sheet: Sheet) -> None:
    """A spreadsheet takes a typed 0:18 for 0:18:00. In a long call, that would zero the wrong minute."""
    clocks = [
        (index, name, text)
        for name in ("start", "end")
        if name in sheet
        for index, text in enumerate(sheet.text(name))
        if text.count(":") == 2
    ]
    if not any(_WITH_SECONDS.fullmatch(text) for _, _, text in clocks):
        for index, name, text in clocks:
            if _WHOLE_MINUTES.fullmatch(text):
                sheet.fault(
                    index,
                    f'{name} "{text}" may be minutes and seconds that a spreadsheet took for hours '
                    "and minutes. Write it in seconds.",
                )
