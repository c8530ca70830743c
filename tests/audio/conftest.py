import csv

import pytest
import soundfile

from corpus.audio.analysis import analyse


@pytest.fixture(scope="session")
def calls(shared):
    """For each call of the delivery: its samples, its frames, and each channel's row of truth.csv."""
    truth = list(csv.DictReader((shared / "delivery/truth.csv").read_text().splitlines()))
    found = []
    for rows in zip(truth[::2], truth[1::2], strict=True):
        samples, rate = soundfile.read(shared / "delivery/calls" / rows[0]["file"], dtype="int16")
        found.append((samples, analyse([samples], rate, 32256), rows))
    return found
