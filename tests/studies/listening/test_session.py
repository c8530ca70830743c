import asyncio

import numpy as np
import pandas as pd
import pytest
import soundfile

from corpus.audio.playback import Player
from corpus.errors import BadInput, Stale
from corpus.studies.listening.folder import ListeningTest
from corpus.studies.listening.session import ListenerSession
from corpus.tui.listening_study import ListenApp
from tests.sound import NoOutput, WoundOutput


def take_test(folder, steps, output=None):
    """`steps(app, session, press, wind)` plays the listener."""
    output = output or WoundOutput()
    session = ListenerSession(ListeningTest(folder), "L01")
    app = ListenApp(session, Player(output))

    async def run():
        async with app.run_test() as pilot:
            await steps(app, session, pilot.press, output.wind)

    asyncio.run(run())


def saved(folder):
    return pd.read_csv(folder / "answers/l01.csv")


def test_a_pair_is_heard_to_its_end_then_answered_and_saved_at_once(cli, listening_test):
    folder = listening_test()
    truth = ListeningTest(folder).key.same_speaker

    async def first_visit(app, session, press, wind):
        await press("enter")
        heard = wind(1.9)
        await press("s")
        assert app.message == "Listen to the end first." and not session.path.exists()
        played = np.concatenate([heard, wind(0.1)])[:, 0]
        assert np.array_equal(played, soundfile.read(folder / f"upload/{session.pair}.wav", dtype="int16")[0])
        await press("space", "d" if truth[session.pair] else "s")
        assert list(saved(folder).plays) == [2]
        await press("s", "s")  # a key held down answers nothing unheard
        assert len(saved(folder)) == 1

    async def second_visit(app, session, press, wind):
        await press("enter")
        while session.pair:
            wind(2)
            await press("S" if truth[session.pair] else "D")

    take_test(folder, first_visit)
    assert "have not answered every pair: L01" in cli("study", "listeners", folder).stderr
    take_test(folder, second_visit)
    assert sorted(saved(folder).pair) == list(truth.index)
    assert "answered 6 of 6" in cli("study", "listen", folder, "--listener", "l01").stderr
    cli("study", "listeners", folder)
    assert list(pd.read_parquet(folder / "listeners/listeners.parquet").accuracy) == [5 / 6]


def test_typicality_is_rated_before_the_second_voice_plays(listening_test):
    folder = listening_test("--ratings")

    async def steps(app, session, press, wind):
        await press("enter")
        wind(0.5)
        assert not wind(1).any()
        await press("enter")
        assert "Type a number" in app.message
        await press("7", "5", "enter")
        second = soundfile.read(folder / f"upload/{session.pair}-2.wav", dtype="int16")[0]
        assert np.array_equal(wind(0.5)[:, 0], second)
        await press("1", "0", "0", "up", "enter", "f", "left", "down", "right", "enter")

    take_test(folder, steps)
    assert saved(folder)[["typicality", "similarity", "sameness", "plays"]].to_numpy().tolist() == [
        [75, 100, 41, 3]
    ]


def test_without_a_sound_device_nothing_can_be_answered(listening_test):
    async def steps(app, session, press, wind):
        await press("enter")
        assert app.message == "There is no sound device."
        await press("s")
        assert not session.answered

    take_test(listening_test(), steps, NoOutput())


def test_listeners_get_their_own_order_and_cannot_overwrite_each_other(listening_test):
    test = ListeningTest(listening_test())
    first, twin = ListenerSession(test, "L01"), ListenerSession(test, "l01")
    assert first.pairs == twin.pairs != ListenerSession(test, "L02").pairs
    first.answer({"answer": "same"}, 1, 2)
    with pytest.raises(Stale):
        twin.answer({"answer": "different"}, 1, 2)
    assert list(saved(test.folder).answer) == ["same"]
    for name in ("../key", "=1+1", ""):
        with pytest.raises(BadInput, match="a code"):
            ListenerSession(test, name)


def test_new_listeners_spread_over_the_lists_and_stay_on_theirs(cli, spoken, tmp_path):
    (tmp_path / "recipe.toml").write_text("blocks = 2\n[[pair]]\nsame_speaker = true\ncount = 2\n")
    cli("study", "stimuli", spoken.folder, "--recipe", tmp_path / "recipe.toml", "-o", tmp_path / "test")
    test, lists = ListeningTest(tmp_path / "test"), []
    for name in "abcb":
        session = ListenerSession(test, name)
        session.answer({"answer": "same"}, 1, 2)
        lists.append(session.list_number)
    assert lists == [1, 2, 1, 2]
    with pytest.raises(BadInput, match="began list 1"):
        ListenerSession(test, "a", 2)


def test_a_tick_that_comes_after_stopping_in_mid_sound_does_no_harm(listening_test):
    opened = []

    async def steps(app, session, press, wind):
        opened.append((app, session))
        await press("enter")
        wind(0.5)

    take_test(listening_test(), steps)
    ((app, session),) = opened
    app.follow()
    assert session.answered == 0
