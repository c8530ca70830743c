"""Makes calls and settings for the tests of annotation."""

from dataclasses import replace

import numpy as np

from corpus.store.settings import write_settings
from tests.builders import MARCH_2024, add_call, conversation

CALL = conversation()
"""Eight seconds. `a` speaks from 0.2 to 1.5 s and from 4.2 to 5.5 s; `b` two seconds later."""


def change_settings(corpus, **settings):
    """Changes corpus.toml. Short test calls count as long enough unless told otherwise."""
    corpus.settings = replace(corpus.settings, **{"min_seconds": 1, **settings})
    write_settings(corpus.folder, corpus.settings)
    return corpus


def call(corpus, number="1", day=0, other=None, samples=CALL, case="Alder", hour=0):
    """Both sides' ids. The samples differ a little each time, since an original is stored only once."""
    samples = samples.copy()
    samples[:8] = np.random.default_rng().integers(-9, 9, samples[:8].shape)
    return add_call(corpus, samples, case, (number, other), MARCH_2024 + 86400 * day + 3600 * hour)


def submit(side, speaker=None):
    if speaker:
        side.attribute(speaker)
    if "language" not in side.labels:
        side.label({"language": "eng"})
    side.finish(regardless=True)
    return side.id
