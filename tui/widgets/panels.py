"""Draws the words around the picture: the heading, the player's bar, the three panels and the hints."""

from math import ceil
from textwrap import wrap

from rich.text import Text
from textual.geometry import Size, clamp

from corpus.annotation.editor import SideEditor
from corpus.annotation.player import SidePlayer
from corpus.annotation.session import Session
from corpus.audio.spans import Span, merge_spans, subtract
from corpus.errors import count
from corpus.fields.declarations import Field, Value
from corpus.records.side_search import SideRow, to_local_time
from corpus.text import escape_controls
from corpus.tui.bindings import COMMANDS, Keymap
from corpus.tui.theme import EXCLUDE, FAINT, GOOD, MUTED, SELECT, TEXT, VOICE, ZERO
from corpus.tui.widgets.lines import (
    Piece,
    draw_hints,
    fit,
    format_share,
    format_time,
    join,
    line,
    spread,
    wrap_text,
)

STATES = {"new": ("○", MUTED), "annotated": ("◐", VOICE), "verified": ("●", GOOD), "discarded": ("×", ZERO)}
WIDE_SCREEN = 110

_WIDE_PANEL = 50
_LABEL_WIDTH = 30
_METER_WIDTH = 20
_POINTER = ("▸ ", f"bold {VOICE}")
_WARNING = f"bold {EXCLUDE}"
_MODES = {
    "through": "▶ playing",
    "unheard": "▶ unheard",
    "excerpt": "▶ excerpt",
    "loop": "▶ looping",
    "comparing": "▶ compare",
}
# The commands that are hinted at, with the word for each where that is not its name. The last may not fit.
_HINTS = {
    "annotate": "play, zero, speaker, labels, finish=submit, undo, exclude, pass_on=pass on, "
    "select_start=select, compare, discard, faster, find",
    "verify": "play, finish=accept, zero, send_back=return, discard, compare, exclude, undo, speaker, labels, "
    "faster, find",
    "sealed": "play, zero, select_start=select, find, faster",
    "selection": "zero, exclude, select_end=end here, play_target=play, loop, deselect=drop, unmark",
    "empty": "finish=look again, find=find a side, again=last side, progress",
}


def draw_heading(session: Session, size: Size) -> list[Text]:
    wide = size.width >= WIDE_SCREEN
    colour = SELECT if session.stage == "verify" else VOICE
    badge = (f" {session.stage.upper()} ", f"bold reverse {colour}")
    about: list[Piece] = [session.corpus.settings.name]
    side = session.side
    if side:
        about = [(side.case, "bold")] if side.case else []
        start = to_local_time(side.corpus, side.stored.call["start"])
        if start:
            about.append(start.strftime("%a %d %b %Y %H:%M" if wide else "%d %b %Y %H:%M"))
        about += [draw_state(side.stored.state), (f"side {side.id}", MUTED)]
    done = f"{len(session.finished)} done "
    if wide:
        done = f"{session.corpus.me.name} · {done}"
    return [spread(line(badge, " ", join(about)), _link("progress", (done, MUTED)), size.width)]


def draw_note(side: SideEditor, width: int) -> list[Text]:
    """Shows why the side was returned or discarded, if it was."""
    stored = side.stored
    if not (stored.note or stored.returned or stored.state == "discarded"):
        return []
    badge = {"new": " Returned ", "discarded": " Discarded "}.get(stored.state, " Was returned ")
    first, *rest = wrap_text(side.note, width - len(badge) - 2)[:5] or [""]
    lines = [line((badge, f"{_WARNING} reverse"), " ", (first, EXCLUDE))]
    return lines + [line(" " * len(badge), " ", (text, EXCLUDE)) for text in rest]


def draw_first_pass(side: SideEditor) -> list[Text]:
    """Tells a verifier who annotated the side, and how much of it they heard."""
    stored = side.stored
    if side.visit.stage != "verify" or stored.state != "annotated":
        return []
    if side.needs_someone_else:
        return [
            line((" You annotated this side or chose its speaker, so someone else must verify it.", _WARNING))
        ]
    if stored.heard is None:
        return [line((" This annotation was imported.", MUTED))]
    annotator = next((row.annotator for row in side.siblings if row.side == side.id), None)
    text = f" {annotator or 'The annotator'} heard {format_share(stored.heard)} of this side."
    return [line((text, MUTED if stored.heard == 1 else _WARNING))]


def draw_player(player: SidePlayer, size: Size) -> list[Text]:
    """Shows what plays and how, and the share that has been heard. A setting stands out unless it is the usual."""
    side = player.side
    wide = size.width >= WIDE_SCREEN
    if player.problem:
        mode = ("× no sound", f"bold {ZERO}")
    elif player.mode:
        mode = (_MODES[player.mode], f"bold {GOOD}")
    else:
        mode = ("■ paused", MUTED)
    position = (format_time(player.position / side.rate, 1), "bold")
    length = (f"/{format_time(side.length / side.rate)}", MUTED)
    skipping = "skips pauses" if wide else "skips"
    version = "released" if player.released else "recorded"
    settings = [
        _draw_setting("faster", f"{side.visit.speed:g}×", usual=side.visit.speed == 1),
        _draw_setting("party", player.party, usual=player.party == "this side"),
        _draw_setting("skip", skipping if player.skipping else "no skip", usual=player.skipping),
        _draw_setting("released", f"as {version}" if wide else version, usual=not player.released),
    ]
    if player.gain_db:
        settings.insert(1, _draw_setting("softer", f"{player.gain_db:+} dB", usual=False))
    share = side.share_heard
    heard = line((f"heard {format_share(share):>4} ", GOOD if share == 1 else TEXT))
    if wide:
        filled = int(share * _METER_WIDTH)
        heard = line(("━" * filled, GOOD), ("╍" * (_METER_WIDTH - filled), FAINT), " ", heard)
    left = line(" ", _link("play", fit(mode, 11)), position, length, "  ", join(settings))
    return [spread(left, _link("unheard", heard), size.width)]


def draw_speaker(side: SideEditor, keymap: Keymap, size: Size) -> list[Text]:
    """Shows who speaks, and below that the sides around this one."""
    about = _describe_speaker(side, keymap, size.width)
    lines = [_link("speaker", fit(text, size.width)) for text in about if text]
    if size.height > 8:
        lines.append(line())
    here = next((index for index, row in enumerate(side.siblings) if row.side == side.id), 0)
    for row in side.siblings[_centre_on(here, len(side.siblings), size.height - len(lines))]:
        pointer = _POINTER if row.side == side.id else "  "
        lines.append(line(pointer, draw_side_row(row, size.width - 2), click=f"browsing.open({row.side!r})"))
    return lines


def draw_labels(side: SideEditor, size: Size) -> list[Text]:
    """Shows the labels and remarks. If not all labels fit, it shows the unusual ones and counts the rest."""
    remarks = wrap(escape_controls(side.remarks), size.width, max_lines=2)
    below = [_link("remarks", (part, f"italic {SELECT}")) for part in remarks]
    columns = max(size.width // _LABEL_WIDTH, 1)
    rows = max(size.height - len(remarks), 2)
    fields = list(side.corpus.fields.side)
    if len(fields) > columns * rows:
        notable = [field for field in fields if _is_notable(side, field)][: columns * (rows - 1)]
        below.insert(0, _count_labels(side, [field for field in fields if field not in notable]))
        fields = notable
    cells = [_draw_label(side, field, size.width // columns) for field in fields]
    rows = ceil(len(cells) / columns)
    return [line(*cells[row::rows]) for row in range(rows)] + below


def draw_spans(side: SideEditor, chosen: Span | None, keymap: Keymap, size: Size) -> list[Text]:
    if not side.spans:
        zero = f"Heard a name? {keymap.show('zero')} zeroes it."
        exclude = f"A tone or another voice? {keymap.show('exclude')}."
        return [line((text, MUTED)) for text in ("None yet.", "", zero, exclude)]
    lines = []
    here = side.spans.index(chosen) if chosen else 0
    for span in side.spans[_centre_on(here, len(side.spans), size.height)]:
        pointer = _POINTER if span == chosen else "  "
        kind = ("zero    ", ZERO) if span.kind == "anonymise" else ("exclude ", EXCLUDE)
        about = f" {(span.end - span.start) / side.rate:5.2f} s"
        if subtract([span.range], merge_spans(side.stored.spans, span.kind)) == [span.range]:
            about += " other"  # It was marked on the other side.
        start = format_time(span.start / side.rate, 2)
        lines.append(line(pointer, kind, start, (about, MUTED), click=f"spans.visit({span.start})"))
    return lines


def draw_key_hints(session: Session, keymap: Keymap, selecting: bool, size: Size) -> list[Text]:
    def draw(commands: str, width: int) -> Text:
        named = (command.partition("=") for command in commands.split(", "))
        return draw_hints(
            [(keymap.show(id), word or id, COMMANDS[id].action) for id, _, word in named], width
        )

    if not session.side:
        commands = _HINTS["empty"]
    elif session.corpus.sealed:
        commands = _HINTS["sealed"]
    else:
        commands = _HINTS["selection" if selecting else session.stage]
    right = draw("help, quit", size.width)
    return [spread(draw(commands, size.width - right.cell_len - 2), right, size.width)]


def draw_empty_queue(stage: str, reasons: list[str], size: Size) -> list[Text]:
    texts = [line((f"Nothing to {stage} now", "bold")), line()]
    texts += map(line, wrap_text("\n".join(reasons), size.width - 8))
    margin = [line()] * ((size.height - len(texts)) // 2)
    return margin + [line(" " * ((size.width - text.cell_len) // 2), text) for text in texts]


def draw_state(state: str) -> Text:
    glyph, colour = STATES[state]
    return line((f"{glyph} {state}", colour))


def draw_side_row(row: SideRow, width: int) -> Text:
    start = f"{row.start:%d %b %Y %H:%M}" if row.start else row.side
    about = line(start, (f" {format_time(row.seconds or 0):>5}  ", MUTED), row.name)
    if width < _WIDE_PANEL:
        return line(STATES[row.state], " ", about)
    return line(fit(draw_state(row.state), 12), about, (f"  {row.language or ''}", MUTED))


def format_field(field: Field) -> str:
    return field.name.replace("_", " ")


def draw_value(field: Field, value: Value | None) -> Text:
    """Shows a label's value, which stands out unless it is the usual one. Of a code, only the hash is known."""
    if value is None:
        return line(("–", FAINT))
    text = f"#{str(value)[:6]}" if field.type == "code" else str(value)
    return line((text, TEXT if value == field.usual else f"bold {VOICE}"))


def _link(command: str, piece: Piece) -> Text:
    return line(piece, click=COMMANDS[command].action)


def _centre_on(index: int, length: int, height: int) -> slice:
    """Gives the rows of a list that are in sight when the one at `index` is as near the middle as it can be."""
    top = clamp(index - height // 2, 0, max(length - height, 0))
    return slice(top, top + height)


def _draw_setting(command: str, text: str, usual: bool) -> Text:
    return _link(command, (text, MUTED if usual else f"bold {SELECT}"))


def _describe_speaker(side: SideEditor, keymap: Keymap, width: int) -> list[Text]:
    speaker = side.speaker
    if not speaker:
        names = [f"{one.name} (restricted)" if one.restricted else one.name for one in side.likely]
        guess = f"Perhaps {', '.join(names)}" if names else "Nothing points to a known speaker."
        advice = f"Press {keymap.show('speaker')}."
        return [line(("Who is this? ", _WARNING), (advice, MUTED)), line((guess, MUTED))]
    name = line((speaker.name, "bold"))
    if speaker.speaker != side.stored.speaker:
        name = line((speaker.name, _WARNING), (" (proposed)", EXCLUDE))
    enough = side.corpus.settings.sides_per_speaker
    if speaker.sides >= enough:
        sides = count(speaker.sides, "side")
    elif width >= _WIDE_PANEL:
        sides = f"{speaker.sides} of {enough} sides"
    else:
        sides = f"{speaker.sides} of {enough}"
    about = [(str(word), MUTED) for word in (*speaker.labels.values(), sides)]
    return [join([name, *about]), line((", ".join(speaker.evidence), MUTED))]


def _is_notable(side: SideEditor, field: Field) -> bool:
    return (
        field.name in ("language", "proficiency") or side.labels.get(field.name, field.usual) != field.usual
    )


def _count_labels(side: SideEditor, fields: list[Field]) -> Text:
    given = [field for field in fields if field.name in side.labels]
    usual = sum(side.labels[field.name] == field.usual for field in given)
    counts = {"more": len(given) - usual, "as usual": usual, "not set": len(fields) - len(given)}
    return _link("labels", (", ".join(f"{n} {word}" for word, n in counts.items() if n), MUTED))


def _draw_label(side: SideEditor, field: Field, width: int) -> Text:
    value = draw_value(field, side.labels.get(field.name))
    if field.name == "language" and field.name not in side.labels:
        value = line(("needed", _WARNING))
    label = line(fit((format_field(field), MUTED), 20), value)
    return line(fit(label, width), click=f"labels.edit({field.name!r})")
