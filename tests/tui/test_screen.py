import asyncio

import numpy as np
import pytest

from corpus.audio.spans import Span
from corpus.errors import BadInput, CorpusError
from corpus.records.changes import Edit, save_edits
from corpus.tui import pictures
from corpus.tui.app import DeskApp
from corpus.tui.canvas import Cells
from corpus.tui.keys import COMMANDS, load_keymap
from corpus.tui.lines import clock
from corpus.tui.view import View
from tests.builders import add_call, annotate
from tests.desks import CALL, call
from tests.sound import tone

AWKWARD, SHOWN = "[b]A[/] [@click=app.quit]\x1b[2J", "[b]A[/] [@click=app.quit]\\x1b[2J"


def test_names_remarks_and_notes_show_as_typed(lab, sit):
    side = call(lab, case=AWKWARD)[0]
    annotate(lab, side, f"n{AWKWARD}", remarks=f"r{AWKWARD}")
    save_edits(lab, "verify", [Edit(side, step="return", note=f"b{AWKWARD}")])

    @sit(lab, size=(160, 48))
    async def _(user):
        assert all(f"{start}{SHOWN}" in user.screen for start in "nrb ")
        for keys, expected in (
            ("s", f"Case {SHOWN}"),
            ("s", f"▸ n{SHOWN}"),
            ("m", f"r{SHOWN}"),
            ("f", "n[b]A[/]"),
        ):
            await user.press(keys)
            assert expected in user.screen and "\x1b" not in user.screen
            await user.press("escape")
        await user.press("enter", "y", "y")
        assert f"Submitted: n{SHOWN}" in user.screen


def test_without_colour_spans_speech_and_what_is_heard_still_differ(lab, sit, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    side = call(lab)[0]
    spans = [Span(2000, 9000, "anonymise"), Span(40000, 60000, "exclude")]
    save_edits(lab, "verify", [Edit(side, spans=spans, step="return", note="look")])

    @sit(lab)
    async def _(user):
        await user.press("space")
        await user.listen(1.9)
        assert not [mark for mark in ("zero", "╱exclude╱", "━", "╍", "▓", "▼") if mark not in user.screen]


@pytest.mark.parametrize("size", [(80, 24), (30, 8)])
def test_every_command_works_on_a_side_too_short_to_hold_a_word(lab, sit, size):
    add_call(lab, CALL[:100, :1].repeat(2, axis=1))

    @sit(lab, size=size)
    async def _(user):
        for command in [id for id in COMMANDS if id not in ("quit", "palette")]:
            user.app.work.run(command)
            await user.app.settled()
            if user.app.work.box.dialog:
                await user.press("down", "escape")
        await user.settle()
        assert "ANNOTATE" in user.screen


def test_help_lists_the_users_own_keys_and_the_palette_runs_commands(lab, sit, tmp_path, monkeypatch):
    (tmp_path / "keys.toml").write_text('zero = "x"\nforward = ["j", "Shift+F5"]\n')
    monkeypatch.setenv("CORPUS_KEYS", str(tmp_path / "keys.toml"))
    call(lab)

    @sit(lab, size=(160, 48), keymap=load_keymap())
    async def _(user):
        await user.press("j", "shift+f5", "j", "z", "x")
        assert [span.kind for span in user.side.spans] == ["anonymise"]
        await user.press("?")
        assert "x  Zero the selection" in user.screen and "   Exclude the selection" in user.screen
        await user.press("escape", "ctrl+p", *"undo")
        await user.app.workers.wait_for_complete()
        await user.press("enter")
        await user.settle()
        assert user.side.spans == []


@pytest.mark.parametrize(
    ("text", "message"),
    [('zeroo = "j"', 'Did you mean "zero"'), ('zero = "jj"', "cannot be 'jj'"), ("zero = 1", "cannot be 1"),
     ('zero = "j"\nundo = "j"', "both zero and undo")],
)  # fmt: skip
def test_a_mistake_in_the_keys_file_is_named(tmp_path, monkeypatch, text, message):
    (tmp_path / "keys.toml").write_text(text)
    monkeypatch.setenv("CORPUS_KEYS", str(tmp_path / "keys.toml"))
    with pytest.raises(BadInput, match=message):
        load_keymap()


@pytest.mark.parametrize("error", [CorpusError("not a member"), RuntimeError("a fault")])
def test_a_refusal_to_open_is_the_result_and_a_crash_shows_no_local_variable(error, capfd):
    def sit():
        name = "quill" + "wort"  # noqa: F841
        raise error

    app = DeskApp(sit)
    result = asyncio.run(app.run_async(headless=True))
    printed = capfd.readouterr().err
    assert app.return_code == 1 and "quillwort" not in printed
    assert result is error if isinstance(error, CorpusError) else "a fault" in printed


def test_a_long_message_is_shown_whole_and_once(lab, sit):
    call(lab)

    @sit(lab)
    async def _(user):
        user.app.act(lambda: user.app.work.say("First " + "word " * 30 + "last.", refusal=True))
        await user.settle()
        assert [user.screen.count(word) for word in ("! First", "word", "last.", "q quit")] == [1, 30, 1, 1]


def test_times_of_an_hour_or_more_show_their_hours():
    assert [clock(59.96, 1), clock(3599.6), clock(21725.5, 2)] == ["1:00.0", "1:00:00", "6:02:05.50"]


def test_a_tone_is_drawn_at_its_time_and_pitch():
    samples = np.concatenate([np.zeros(4000, np.int16), tone(3100, 0.5)])
    view = View.whole(8000, 10)
    decibels = pictures.spectrum(samples, 8000, view, 4)
    assert decibels[:, 5:].argmax(axis=0).tolist() == [0] * 5 and not decibels[:, :5].any()
    pictures.bars(cells := Cells(2, 10), pictures.heights(pictures.peaks(samples, view)[0], 8000))
    assert ["".join(map(chr, row)) for row in cells.char] == ["     █████"] * 2
