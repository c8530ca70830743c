"""Writes synthetic voices as a delivery: two-channel A-law calls, with their sheets and a request."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import soundfile
from numpy.random import Generator

from corpus.audio.edit import round_samples
from corpus.demo.voices import RATE, Sex, Signal, Voice, draw_voice, speak, vary_voice
from corpus.disk import create_file, make_folder
from corpus.parallel import Progress, bounded_map, start_processes

REGION = "GB"
ZONE = "Europe/London"
CHECKED_BEFORE = "2024-04-01"
"""Calls before this day count as checked. Those on it wait for a second listener, and later ones are new."""

_CASES = ("Alder", "Birch", "Cedar", "Damson")
_VOICES_A_CASE = 10
_DAYS_WHEN_ALL_CALL = (-28, -21, -14, -7)  # counted from CHECKED_BEFORE
_DAYS_WITH_ONE_CALL = (0, 3, 5)
_SNR_DB = {"no": 40, "weak": 28, "intermediate": 19}
_SPEECH_RMS = 1800
_ECHO_DELAY = RATE // 20
_REQUEST = """\
purpose = "A demonstration on synthetic voices"
seed = 7

[sides]
net_seconds = { min = 5 }

[speakers]
calibration = 20
test = "rest"
"""

Row = dict[str, object]


@dataclass(frozen=True)
class _Party:
    name: str
    sex: Sex
    number: str
    voice: Voice


@dataclass(frozen=True)
class _Call:
    path: Path
    case: str
    start: datetime
    parties: tuple[_Party, _Party]
    seed: int


def write_delivery(folder: Path, progress: Progress) -> None:
    """Writes the same bytes each time, so that ingesting them again adds nothing."""
    make_folder(folder / "calls")
    calls = list(_plan_calls(folder / "calls"))
    sheets: dict[str, list[Row]] = {"calls": [], "labels": [], "spans": []}
    with start_processes() as pool:
        for done, rows in enumerate(bounded_map(_write_call, calls, pool), 1):
            for name, sheet in sheets.items():
                sheet += rows[name]
            progress(done, len(calls))
    for name, sheet in sheets.items():
        with create_file(folder / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(sheet[0]))
            writer.writeheader()
            writer.writerows(sheet)
    create_file(folder / "request.toml").write_text(_REQUEST, encoding="utf-8")


def _plan_calls(folder: Path) -> Iterator[_Call]:
    random = np.random.default_rng(7)
    day_0 = datetime.fromisoformat(CHECKED_BEFORE).replace(tzinfo=ZoneInfo(ZONE))
    for index, case in enumerate(_CASES):
        people = [_draw_party(index * _VOICES_A_CASE + place, random) for place in range(_VOICES_A_CASE)]
        for day in _DAYS_WHEN_ALL_CALL + _DAYS_WITH_ONE_CALL:
            if day in _DAYS_WHEN_ALL_CALL:
                order = random.permutation(len(people))
            else:
                order = random.choice(len(people), 2, replace=False)
            for caller, called in order.reshape(-1, 2):
                start = day_0 + timedelta(days=day, seconds=int(random.integers(8 * 3600, 22 * 3600)))
                path = folder / f"{start:%Y%m%d_%H%M%S}_{people[caller].number}.wav"
                yield _Call(path, case, start, (people[caller], people[called]), int(random.integers(2**32)))


def _draw_party(index: int, random: Generator) -> _Party:
    sex: Sex = "female" if index % 2 else "male"
    number = f"07700900{100 + 21 * index}"  # Ofcom keeps 07700 900000 to 900999 for fiction
    return _Party(f"voice {index + 1}", sex, number, draw_voice(sex, random))


def _write_call(call: _Call) -> dict[str, list[Row]]:
    """Writes the call, and gives its rows for each sheet."""
    random = np.random.default_rng(call.seed)
    clean, spans = _converse(call, random)
    noises = random.choice(list(_SNR_DB), 2, p=(0.4, 0.4, 0.2)).tolist()
    echo = np.roll(clean[:, ::-1], _ECHO_DELAY, axis=0) * random.choice([0, 0.04])
    hiss = random.normal(size=clean.shape) * [10 ** (-_SNR_DB[noise] / 20) for noise in noises]
    soundfile.write(create_file(call.path), round_samples(_SPEECH_RMS * (clean + echo + hiss)), RATE, "ALAW")

    row: Row = {
        "file": call.path.name,
        "case": call.case,
        "calling_number": call.parties[0].number,
        "called_number": call.parties[1].number,
        "start": f"{call.start:%Y-%m-%d %H:%M:%S}",
        "duration": round(len(clean) / RATE),
    }
    if f"{call.start:%Y-%m-%d}" > CHECKED_BEFORE:
        return {"calls": [row], "labels": [], "spans": []}
    labels = []
    for channel, party, noise in zip("ab", call.parties, noises, strict=True):
        side: Row = {"file": call.path.name, "channel": channel}
        labels.append(side | {"speaker": party.name, "sex": party.sex, "language": "eng", "noise": noise})
    return {"calls": [row], "labels": labels, "spans": spans}


def _converse(call: _Call, random: Generator) -> tuple[Signal, list[Row]]:
    """Lets the parties take turns, and gives a span for each stretch that stands for a name."""
    voices = [vary_voice(party.voice, random) for party in call.parties]
    clean = np.zeros((45 * RATE, 2))
    spans: list[Row] = []
    last_turn = random.uniform(30, 36)
    now = 0.6
    channel = 1  # the called party answers, with a name
    while now < last_turn:
        turn = speak(voices[channel], random.uniform(2, 4.5), random) * random.lognormal(0, 0.15)
        clean[round(now * RATE) : round(now * RATE) + len(turn), channel] = turn
        if not spans or random.random() < 0.12:
            start = round(now + random.uniform(0.4, 1.2), 2)
            end = round(start + random.uniform(0.4, 0.7), 2)
            side: Row = {"file": call.path.name, "channel": "ab"[channel]}
            spans.append(side | {"start": start, "end": end, "kind": "anonymise"})
        now = now + len(turn) / RATE + random.uniform(0.2, 0.9)
        channel = 1 - channel
    return clean[: round(now * RATE)], spans
