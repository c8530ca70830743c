import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from corpus.audio.spans import Span
from corpus.store.corpus import Corpus
from tests import builders

DAY = 86400
NAME = Span(5001, 7003, "anonymise")
TONE = Span(36000, 38000, "exclude")


@dataclass
class Small:
    """Six men in nine 16-second calls, each on a day of its own. Channel `a` has a name and a tone."""

    folder: Path
    samples: dict[str, np.ndarray]
    calls: list[list[str]]


@pytest.fixture(scope="session")
def built(tmp_path_factory, identity):
    small = Small(tmp_path_factory.mktemp("release") / "lab", {}, [])
    with builders.new_corpus(small.folder) as corpus:
        for number in range(9):
            samples, start = builders.conversation(16, seed=number), builders.MARCH_2024 + number * DAY
            sides = builders.add_call(corpus, samples, case="Juniper", start=start)
            for index, side in enumerate(sides):
                spans, name = [NAME, TONE] if index == 0 else [], f"voice {(2 * number + index) % 6}"
                builders.annotate(corpus, side, name, spans, noise="weak" if number < 3 else "no")
                small.samples[side] = samples[:, index]
            builders.verify(corpus, *sides)
            small.calls.append(sides)
    return small


@pytest.fixture
def small(built, tmp_path):
    """A copy to change, open as its manager."""
    with Corpus.open(shutil.copytree(built.folder, tmp_path / "lab")) as corpus:
        yield corpus


@pytest.fixture(scope="session")
def delivered(shared, cli, tmp_path_factory):
    """The six commands of the shared delivery's README. Gives the folder with `lab` and `out`."""
    folder, delivery = tmp_path_factory.mktemp("delivered"), shared / "delivery"
    lab = folder / "lab"
    cli("init", lab, "--region", "GB", "--timezone", "Europe/London", "--fields", delivery / "fields.toml")
    cli("-C", lab, "ingest", delivery / "calls", "--sheet", delivery / "calls.csv")
    cli("-C", lab, "import", "labels", delivery / "labels.csv")
    cli("-C", lab, "import", "spans", delivery / "spans.csv")
    shutil.copytree(lab, folder / "unapproved")
    cli("-C", lab, "approve", "--reason", "checked before delivery", "--yes")
    cli("-C", lab, "export", delivery / "request.toml", folder / "out", "--audio")
    return folder
