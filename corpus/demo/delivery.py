"""Stages synthetic voices as a delivery: two-channel A-law calls, with their sheets and a request."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import soundfile
from numpy.random import Generator

from corpus.audio.edit import rounded
from corpus.demo.voices import RATE, Sex, Signal, Voice, new_voice, on_the_day, speak
from corpus.disk import create_file, make_folder
from corpus.parallel import Progress, bounded_map, processes

REGION, ZONE = "GB", "Europe/London"
CHECKED_BEFORE = "2024-04-01"
"""Calls before this day count as checked. Those on it wait for a second listener, and later ones are new."""

_CASES = ("Alder", "Birch", "Cedar", "Damson")
_VOICES_A_CASE, _CALLS_A_VOICE = 10, 4
_SNR = {"no": 40, "weak": 28, "intermediate": 19}
_LEVEL = 1800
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
    """Always the same bytes, so that writing and ingesting it again adds nothing."""
    make_folder(folder / "calls")
    calls = list(_calls(folder / "calls"))
    sheets: dict[str, list[Row]] = {"calls": [], "labels": [], "spans": []}
    with processes() as pool:
        for done, rows in enumerate(bounded_map(_record, calls, pool), 1):
            for name, sheet in sheets.items():
                sheet += rows[name]
            progress(done, len(calls))
    for name, sheet in sheets.items():
        with create_file(folder / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(sheet[0]))
            writer.writeheader()
            writer.writerows(sheet)
    create_file(folder / "request.toml").write_text(_REQUEST, encoding="utf-8")


def _calls(folder: Path) -> Iterator[_Call]:
    random = np.random.default_rng(7)
    first_day = datetime.fromisoformat(CHECKED_BEFORE).replace(tzinfo=ZoneInfo(ZONE))
    for index, case in enumerate(_CASES):
        people = []
        for person in range(index * _VOICES_A_CASE, (index + 1) * _VOICES_A_CASE):
            sex: Sex = "female" if person % 2 else "male"
            # Ofcom keeps 07700 900000 to 900999 for fiction.
            number = f"07700900{100 + 21 * person}"
            people.append(_Party(f"voice {person + 1}", sex, number, new_voice(sex, random)))
        days = [*range(-7 * _CALLS_A_VOICE, 0, 7), 0, 3, 5]
        for day in days:
            order = random.permutation(len(people)) if day < 0 else random.choice(len(people), 2, False)
            for caller, called in order.reshape(-1, 2):
                start = first_day + timedelta(day, int(random.integers(8 * 3600, 22 * 3600)))
                path = folder / f"{start:%Y%m%d_%H%M%S}_{people[caller].number}.wav"
                yield _Call(path, case, start, (people[caller], people[called]), int(random.integers(2**32)))


def _record(call: _Call) -> dict[str, list[Row]]:
    """Writes the call, and gives its rows for each sheet."""
    random = np.random.default_rng(call.seed)
    clean, names = _converse(call, random)
    noises = [str(noise) for noise in random.choice(list(_SNR), 2, p=(0.4, 0.4, 0.2))]
    echo = np.roll(clean[:, ::-1], RATE // 20, axis=0) * random.choice([0, 0.04])
    hiss = random.normal(size=clean.shape) * [10 ** (-_SNR[noise] / 20) for noise in noises]
    soundfile.write(create_file(call.path), rounded(_LEVEL * (clean + echo + hiss)), RATE, "ALAW")

    file = {"file": call.path.name}
    row: Row = {
        **file,
        "case": call.case,
        "calling_number": call.parties[0].number,
        "called_number": call.parties[1].number,
        "start": f"{call.start:%Y-%m-%d %H:%M:%S}",
        "duration": round(len(clean) / RATE),
    }
    if f"{call.start:%Y-%m-%d}" > CHECKED_BEFORE:
        return {"calls": [row], "labels": [], "spans": []}
    labels: list[Row] = [
        {
            **file,
            "channel": channel,
            "speaker": party.name,
            "sex": party.sex,
            "language": "eng",
            "noise": noise,
        }
        for channel, party, noise in zip("ab", call.parties, noises, strict=True)
    ]
    return {"calls": [row], "labels": labels, "spans": [{**file, **name} for name in names]}


def _converse(call: _Call, random: Generator) -> tuple[Signal, list[Row]]:
    """The parties take turns. Some turns have a stretch that stands for a name."""
    voices = [on_the_day(party.voice, random) for party in call.parties]
    clean = np.zeros((45 * RATE, 2))
    names: list[Row] = []
    now, channel, end = 0.6, 1, random.uniform(30, 36)
    while now < end:
        turn = speak(voices[channel], random.uniform(2, 4.5), random) * random.lognormal(0, 0.15)
        clean[round(now * RATE) : round(now * RATE) + len(turn), channel] = turn
        if now < 1 or random.random() < 0.12:
            start = round(now + random.uniform(0.4, 1.2), 2)
            times = {"start": start, "end": round(start + random.uniform(0.4, 0.7), 2)}
            names.append({"channel": "ab"[channel], **times, "kind": "anonymise"})
        now, channel = now + len(turn) / RATE + random.uniform(0.2, 0.9), 1 - channel
    return clean[: round(now * RATE)], names
