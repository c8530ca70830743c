"""The words around the picture: the heading, the transport, and the speaker, label and span panels."""

from textwrap import wrap

from rich.text import Text

from corpus.annotation.editor import SideEditor
from corpus.annotation.marking import Marking
from corpus.annotation.player import SidePlayer
from corpus.audio.spans import covered, subtract
from corpus.errors import count
from corpus.fields.declarations import Field, Value
from corpus.records.side_search import SideRow
from corpus.text import printable
from corpus.tui.keys import Keymap
from corpus.tui.lines import apart, clock, fitted, joined, line, wrapped
from corpus.tui.palette import EXCLUDE, FAINT, GOOD, MUTED, SELECT, TEXT, VOICE, ZERO

STATES = {"new": ("○", MUTED), "annotated": ("◐", VOICE), "verified": ("●", GOOD), "discarded": ("×", ZERO)}

_MODES = {
    None: "■ paused",
    "through": "▶ playing",
    "unheard": "▶ unheard",
    "excerpt": "▶ excerpt",
    "loop": "▶ looping",
    "comparing": "▶ compare",
}
_LABEL_WIDTH = 30


def state(name: str) -> Text:
    glyph, colour = STATES[name]
    return line((f"{glyph} {name}", colour))


def title(field: Field) -> str:
    return field.name.replace("_", " ")


def shown(field: Field, value: Value | None) -> str:
    """Of a code, only its hash is known."""
    return "–" if value is None else f"#{str(value)[:6]}" if field.type == "code" else str(value)


def notice(side: SideEditor, width: int) -> list[Text]:
    """What someone before said or did, which this listener should know first."""
    return _note(side, width) + _first_pass(side)


def _note(side: SideEditor, width: int) -> list[Text]:
    stored = side.stored
    if not (stored.note or stored.returned or stored.state == "discarded"):
        return []
    word = {"new": " Returned ", "discarded": " Discarded "}.get(stored.state, " Was returned ")
    note = wrapped(side.note, width - len(word) - 2)[:5] or [""]
    badges = [(word, f"bold reverse {EXCLUDE}"), *[(" " * len(word), "")] * (len(note) - 1)]
    return [line(badge, " ", (text, EXCLUDE)) for badge, text in zip(badges, note, strict=True)]


def _first_pass(side: SideEditor) -> list[Text]:
    stored = side.stored
    if side.visit.stage != "verify" or stored.state != "annotated":
        return []
    if side.needs_someone_else:
        text = " You annotated this side or chose its speaker, so someone else must verify it."
        return [line((text, f"bold {EXCLUDE}"))]
    if stored.heard is None:
        return [line((" This annotation was imported.", MUTED))]
    who = next((one.annotator for one in side.siblings if one.side == side.id), None) or "The annotator"
    style = MUTED if stored.heard == 1 else f"bold {EXCLUDE}"
    return [line((f" {who} heard {percent(stored.heard)} of this side.", style))]


def percent(share: float) -> str:
    """Rounded down, so that 100% means all."""
    return f"{int(share * 100)}%"


def transport(listening: SidePlayer, width: int) -> Text:
    side, wide = listening.side, width >= 110

    def setting(text: str, usual: bool, command: str) -> Text:
        return line((text, MUTED if usual else f"bold {SELECT}"), click=command)

    mode = (_MODES[listening.mode], f"bold {GOOD}" if listening.mode else MUTED)
    if listening.problem:
        mode = ("× no sound", f"bold {ZERO}")
    times = (clock(listening.position / side.rate, 1), "bold"), (f"/{clock(side.length / side.rate)}", MUTED)
    skipping = ("skips pauses" if wide else "skips") if listening.skipping else "no skip"
    settings = [
        setting(f"{side.visit.speed:g}×", side.visit.speed == 1, "faster"),
        setting(f"{listening.gain_db:+} dB", False, "softer") if listening.gain_db else "",
        setting(listening.party, listening.party == "this side", "party"),
        setting(skipping, listening.skipping, "skip"),
        setting(
            "as " * wide + ("released" if listening.released else "recorded"),
            not listening.released,
            "released",
        ),
    ]
    share, cells = side.share_heard, 20 * wide
    meter = ("━" * int(share * cells), GOOD), ("╍" * (cells - int(share * cells)) + " " * wide, FAINT)
    heard = line(*meter, (f"heard {percent(share):>4} ", GOOD if share == 1 else TEXT), click="unheard")
    return apart(
        line(" ", line(fitted(mode, 11), click="play"), *times, "  ", joined(settings)), heard, width
    )


def speaker_panel(side: SideEditor, keymap: Keymap, width: int, height: int) -> list[Text]:
    if speaker := side.speaker:
        enough = side.corpus.settings.sides_per_speaker
        has = f"{speaker.sides} of {enough}" if speaker.sides < enough else count(speaker.sides, "side")
        about = [
            *map(str, speaker.labels.values()),
            has + " sides" * (width >= 50 and speaker.sides < enough),
        ]
        certain = speaker.speaker == side.stored.speaker
        name = (
            (speaker.name, "bold")
            if certain
            else line((speaker.name, f"bold {EXCLUDE}"), (" (proposed)", EXCLUDE))
        )
        head = [
            joined([name, *((word, MUTED) for word in about)]),
            line((", ".join(speaker.evidence), MUTED)),
        ]
    else:
        names = ", ".join(one.name + " (restricted)" * one.restricted for one in side.likely)
        head = [
            line(("Who is this? ", f"bold {EXCLUDE}"), (f"Press {keymap.shown('speaker')}.", MUTED)),
            line((f"Perhaps {names}" if names else "Nothing points to a known speaker.", MUTED)),
        ]
    lines = [line(fitted(text, width), click="speaker") for text in head if text] + [line()] * (height > 8)
    here = next((index for index, one in enumerate(side.siblings) if one.side == side.id), 0)
    room = height - len(lines)
    top = min(max(here - room // 2, 0), max(len(side.siblings) - room, 0))
    for one in side.siblings[top : top + room]:
        mark = ("▸ ", f"bold {VOICE}") if one.side == side.id else "  "
        lines.append(line(mark, sibling(one, width - 2), click=f"open {one.side}"))
    return lines


def sibling(one: SideRow, width: int) -> Text:
    when = f"{one.start:%d %b %Y %H:%M}" if one.start else one.side
    wide = width >= 50
    progress = fitted(state(one.state), 12) if wide else (STATES[one.state][0] + " ", STATES[one.state][1])
    return line(
        progress,
        when,
        (f" {clock(one.seconds or 0):>5}  ", MUTED),
        one.name,
        (f"  {one.language or ''}" * wide, MUTED),
    )


def label_panel(side: SideEditor, width: int, height: int) -> list[Text]:
    """If they do not all fit, those that are not the usual ones."""
    fields, labels = list(side.corpus.fields.side), side.labels
    remarks = [
        line((part, f"italic {SELECT}"), click="remarks")
        for part in wrap(printable(side.remarks), width, max_lines=2)
    ]
    columns, rows = max(width // _LABEL_WIDTH, 1), max(height - len(remarks), 2)
    rest = []
    if len(fields) > columns * rows:
        telling = [
            f
            for f in fields
            if f.name in ("language", "proficiency") or labels.get(f.name, f.usual) != f.usual
        ]
        left = [field for field in fields if field not in telling[: columns * (rows - 1)]]
        usual = sum(field.name in labels and labels[field.name] == field.usual for field in left)
        unset = sum(field.name not in labels for field in left)
        parts = {"more": len(left) - usual - unset, "as usual": usual, "not set": unset}
        rest = [line((", ".join(f"{n} {word}" for word, n in parts.items() if n), MUTED), click="labels")]
        fields = [field for field in fields if field not in left]
    rows = -(-len(fields) // columns)
    cells = []
    for field in fields:
        value = labels.get(field.name)
        style = FAINT if value is None else TEXT if value == field.usual else f"bold {VOICE}"
        text = (
            ("needed", f"bold {EXCLUDE}")
            if value is None and field.name == "language"
            else (shown(field, value), style)
        )
        cell = line(fitted((title(field), MUTED), 20), text)
        cells.append(line(fitted(cell, width // columns), click=f"labels {field.name}"))
    return [line(*cells[row::rows]) for row in range(rows)] + rest + remarks


def span_panel(side: SideEditor, marking: Marking, keymap: Keymap, height: int) -> list[Text]:
    if not side.spans:
        zero, exclude = keymap.shown("zero"), keymap.shown("exclude")
        advice = ["None yet.", "", f"Heard a name? {zero} zeroes it.", f"A tone or another voice? {exclude}."]
        return [line((text, MUTED)) for text in advice]
    chosen, lines = marking.chosen, []
    top = min(
        max(side.spans.index(chosen) - height // 2, 0) if chosen else 0, max(len(side.spans) - height, 0)
    )
    for span in side.spans[top : top + height]:
        word = ("zero    ", ZERO) if span.kind == "anonymise" else ("exclude ", EXCLUDE)
        foreign = subtract([span.range], covered(side.stored.spans, span.kind)) == [span.range]
        length = f" {(span.end - span.start) / side.rate:5.2f} s" + " other" * foreign
        mark = ("▸ ", f"bold {VOICE}") if span == chosen else "  "
        lines.append(
            line(mark, word, clock(span.start / side.rate, 2), (length, MUTED), click=f"span {span.start}")
        )
    return lines
