"""The top and bottom lines of the screen, and what stands between them when the queue is empty."""

from rich.text import Text

from corpus.annotation.session import Session
from corpus.records.side_search import to_local_time
from corpus.tui.keys import Keymap
from corpus.tui.lines import apart, hints, joined, line, wrapped
from corpus.tui.palette import MUTED, SELECT, VOICE
from corpus.tui.panels import state

# Commands, with the word for each where that is not its name. A narrow screen shows the first few.
_HINTS = {
    "annotate": "play, zero, speaker, labels, finish=submit, undo, exclude, pass_on=pass on, "
    "select_start=select, compare, discard, faster, find",
    "verify": "play, finish=accept, zero, send_back=return, discard, compare, exclude, undo, speaker, labels, "
    "faster, find",
    "sealed": "play, zero, select_start=select, find, faster",
    "selection": "zero, exclude, select_end=end here, play_target=play, loop, deselect=drop, unmark",
    "empty": "finish=look again, find=find a side, again=last side, progress",
}


def heading(desk: Session, width: int) -> Text:
    wide = width >= 110
    badge = f" {desk.stage.upper()} ", f"bold reverse {SELECT if desk.stage == 'verify' else VOICE}"
    about = line(desk.corpus.settings.name)
    if side := desk.side:
        when = to_local_time(side.corpus, side.stored.call["start"])
        about = joined(
            [
                (side.case, "bold") if side.case else "",
                when.strftime("%a " * wide + "%d %b %Y %H:%M") if when else "",
                state(side.stored.state),
                (f"side {side.id}", MUTED),
            ]
        )
    who = f"{desk.corpus.me.name} · " * wide + f"{len(desk.finished)} done "
    return apart(line(badge, " ", about), line((who, MUTED), click="progress"), width)


def key_hints(desk: Session, keymap: Keymap, selecting: bool, width: int) -> Text:
    def shown(commands: str, room: int) -> Text:
        named = (command.partition("=") for command in commands.split(", "))
        return hints(((keymap.shown(id), word or id, id) for id, _, word in named), room)

    which = "sealed" if desk.corpus.sealed else "selection" if selecting else desk.stage
    right = shown("help, quit", width)
    return apart(shown(_HINTS[which if desk.side else "empty"], width - right.cell_len - 2), right, width)


def empty_queue(desk: Session, reasons: list[str], width: int, height: int) -> list[Text]:
    texts = [line((f"Nothing to {desk.stage} now", "bold")), line()]
    texts += map(line, wrapped("\n".join(reasons), width - 8))
    centred = [line(" " * ((width - text.cell_len) // 2), text) for text in texts]
    return [line()] * ((height - len(texts)) // 2) + centred
