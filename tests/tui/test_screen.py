import asyncio

import numpy as np
import pytest
from textual.events import Key

from corpus.annotation.session import Session
from corpus.audio.spans import Span
from corpus.errors import BadInput, CorpusError
from corpus.fields.conditions import parse_condition
from corpus.records.changes import save_edits
from corpus.records.rules import Edit
from corpus.tui.app import AnnotatorApp
from corpus.tui.bindings import COMMANDS, Keymap, load_keymap
from corpus.tui.widgets.drawing import Cells, View, draw_bars, measure_peaks, measure_spectrum
from corpus.tui.widgets.lines import format_time
from tests.annotating import CALL, call
from tests.builders import add_call, annotate, side_of
from tests.sound import WoundOutput, tone

AWKWARD, SHOWN = "[b]A[/] [@click=app.quit]\x1b[2J", "[b]A[/] [@click=app.quit]\\x1b[2J"


def test_names_remarks_and_notes_show_as_typed(lab, at_terminal):
    side = call(lab, case=AWKWARD)[0]
    annotate(lab, side, f"n{AWKWARD}", remarks=f"r{AWKWARD}")
    save_edits(lab, "verify", [Edit(side, step="return", note=f"b{AWKWARD}")])

    @at_terminal(lab, size=(160, 48))
    async def _(user):
        assert all(f"{start}{SHOWN}" in user.screen for start in "nrb ")
        for command, expected in (
            ("speaker", f"Case {SHOWN}"),
            ("speaker", f"▸ n{SHOWN}"),
            ("remarks", f"r{SHOWN}"),
            ("find", "n[b]A[/]"),
        ):
            await user.do(command)
            assert expected in user.screen and "\x1b" not in user.screen
            await user.go_back()
        await user.do("finish")
        await user.choose("Submit it as it is")
        await user.choose("Submit regardless")
        assert f"Submitted: n{SHOWN}" in user.screen


def test_without_colour_spans_speech_and_what_is_heard_still_differ(lab, at_terminal, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    side = call(lab)[0]
    spans = [Span(2000, 9000, "anonymise"), Span(40000, 60000, "exclude")]
    save_edits(lab, "verify", [Edit(side, spans=spans, step="return", note="look")])

    @at_terminal(lab)
    async def _(user):
        await user.play(1.9)
        assert not [mark for mark in ("zero", "╱exclude╱", "━", "╍", "▓", "▼") if mark not in user.screen]


@pytest.mark.parametrize("size", [(80, 24), (30, 8)])
def test_every_command_works_on_a_side_too_short_to_hold_a_word(lab, at_terminal, size):
    add_call(lab, CALL[:100, :1].repeat(2, axis=1))

    @at_terminal(lab, size=size)
    async def _(user):
        for command in [id for id in COMMANDS if id not in ("quit", "palette")]:
            await user.do(command)
            if not user.app.side_screen.is_active:
                await user.move_down()
                await user.go_back()
        assert "ANNOTATE" in user.screen


def test_help_lists_the_users_own_keys_and_the_palette_runs_commands(lab, at_terminal, tmp_path, monkeypatch):
    (tmp_path / "keys.toml").write_text('zero = "x"\nforward = ["j", "Shift+F5"]\n')
    monkeypatch.setenv("CORPUS_KEYS", str(tmp_path / "keys.toml"))
    call(lab)

    @at_terminal(lab, size=(160, 48), keymap=load_keymap())
    async def _(user):
        await user.press("j", "shift+f5", "j", "z", "x")
        assert [span.kind for span in user.side.spans] == ["anonymise"]
        await user.do("help")
        assert "x  Zero the selection" in user.screen and "   Exclude the selection" in user.screen
        await user.go_back()
        await user.do("palette")
        await user.type("undo")
        for search in [worker for worker in user.app.workers if worker.node is user.app.screen]:
            await search.wait()
        await user.confirm()
        await user.wait()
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
    def open_session():
        name = "quill" + "wort"  # noqa: F841
        raise error

    app = AnnotatorApp(open_session, Keymap())
    result = asyncio.run(app.run_async(headless=True))
    printed = capfd.readouterr().err
    assert app.return_code == 1 and "quillwort" not in printed
    assert result is error if isinstance(error, CorpusError) else "a fault" in printed


def test_a_crash_while_drawing_shows_no_local_variable(lab, capfd, monkeypatch):
    def draw(side, size):
        name = "quill" + "wort"  # noqa: F841
        raise RuntimeError("a fault")

    call(lab)
    monkeypatch.setattr("corpus.tui.widgets.panels.draw_labels", draw)
    with Session(lab, "annotate") as session:
        app = AnnotatorApp(lambda: session, Keymap(), WoundOutput())
        asyncio.run(app.run_async(headless=True))
    printed = capfd.readouterr().err
    assert app.return_code == 1 and "a fault" in printed and "quillwort" not in printed


def test_a_command_can_be_given_the_comma_or_no_key_at_all(lab, at_terminal, tmp_path, monkeypatch):
    (tmp_path / "keys.toml").write_text('exclude = ","\nzero = []\n')
    monkeypatch.setenv("CORPUS_KEYS", str(tmp_path / "keys.toml"))
    call(lab)

    @at_terminal(lab, size=(160, 48), keymap=load_keymap())
    async def _(user):
        await user.press("right", "z", ",")
        assert [span.kind for span in user.side.spans] == ["exclude"]
        assert ", exclude" in user.screen and "z zero" not in user.screen


def test_keys_typed_in_one_burst_act_in_order_and_on_the_side_that_they_were_meant_for(lab, at_terminal):
    first = call(lab)[0]
    second = call(lab, day=1)[0]
    name_and_correct = ["s", *"Zaxq", "backspace", "x", "enter", "m"]
    label_and_submit = ["enter", *"tur", "enter", "enter", "y"]
    remark_on_the_next = ["m", *"ac", "left", "b", "enter"]

    @at_terminal(lab)
    async def _(user):
        for key in name_and_correct + label_and_submit + remark_on_the_next:
            user.app.post_message(Key(key, None))
        await user.pilot.pause()
        await user.wait()
        assert (user.side.id, user.side.speaker.name, user.side.remarks) == (second, "Zaxx", "abc")

    stored = side_of(lab, first)
    assert (stored.state, stored.spans, stored.remarks) == ("annotated", (), None)


def test_a_double_click_on_an_answer_does_not_go_on_to_submit_the_side(lab, at_terminal):
    annotate(lab, call(lab)[0], "Ann")
    side = call(lab, day=1)[0]

    @at_terminal(lab, conditions=[parse_condition("channel=a", lab.fields)])
    async def _(user):
        await user.do("finish")
        await user.click("Play what I have not heard", times=2)
        assert "Not all heard" not in user.screen and side_of(lab, side).state == "new"


def test_the_screen_behind_a_dialog_stays_in_sight_but_takes_no_click(lab, at_terminal):
    call(lab)

    @at_terminal(lab, size=(160, 48))
    async def _(user):
        await user.do("remarks")
        await user.click("skips pauses")
        assert "Kept encrypted" in user.screen and user.app.side_screen.player.skipping


def test_the_list_of_sides_goes_on_past_its_first_page(lab, at_terminal, monkeypatch):
    for module in ("records.side_search", "tui.screens.browsing"):
        monkeypatch.setattr(f"corpus.{module}.PAGE", 4)
    sides = [side for day in range(8) for side in call(lab, day=day)]

    @at_terminal(lab, size=(80, 12))
    async def _(user):
        await user.do("find")
        for _ in sides[1:]:
            await user.move_down()
        await user.confirm()
        assert user.side.id == sides[-1]


def test_a_long_message_is_shown_whole_and_once(lab, at_terminal):
    call(lab)

    @at_terminal(lab)
    async def _(user):
        with user.app.side_screen.show_refusals():
            raise BadInput("First " + "word " * 30 + "last.")
        await user.wait()
        assert [user.screen.count(word) for word in ("! First", "word", "last.", "q quit")] == [1, 30, 1, 1]


def test_times_of_an_hour_or_more_show_their_hours():
    assert [format_time(59.96, 1), format_time(3599.6), format_time(21725.5, 2)] == [
        "1:00.0",
        "1:00:00",
        "6:02:05.50",
    ]


def test_a_tone_is_drawn_at_its_time_and_pitch():
    samples = np.concatenate([np.zeros(4000, np.int16), tone(3100, 0.5)])
    view = View.whole(8000, 10)
    decibels = measure_spectrum(samples, 8000, view, 4)
    assert decibels[:, 5:].argmax(axis=0).tolist() == [0] * 5 and not decibels[:, :5].any()
    cells = Cells.blank(2, 10)
    draw_bars(cells, measure_peaks(samples, view, 8000)[0])
    assert ["".join(map(chr, row)) for row in cells.char] == ["     █████"] * 2


def test_an_empty_corpus_keys_names_no_file(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setenv("CORPUS_KEYS", "")
    assert load_keymap().chosen == {}


def test_the_comma_can_be_written_by_its_name(tmp_path, monkeypatch):
    (tmp_path / "keys.toml").write_text('zero = "Comma"')
    monkeypatch.setenv("CORPUS_KEYS", str(tmp_path / "keys.toml"))
    assert load_keymap().chosen == {"zero": ["comma"]}
