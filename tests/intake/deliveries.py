"""Makes small deliveries, and looks at what ingest and the imports made of them."""

import os

import numpy as np
import soundfile
from sqlalchemy import select

from corpus.intake.importing import ImportOptions
from corpus.records.deliveries import list_files
from corpus.records.recording_rows import load_recordings
from corpus.records.stored_audio import read_source_blocks
from corpus.store import tables
from corpus.store.log import read_head
from tests.builders import conversation

REPLACE = ImportOptions(replace=True)
DRY_RUN = ImportOptions(dry_run=True)
LABELS = "file,channel,speaker,sex,language,noise"
SPANS = "file,channel,start,end,kind"


def write(path, samples=None, subtype="PCM_16", format="WAV", rate=8000):
    samples = conversation(4, seed=int.from_bytes(os.fsencode(path))) if samples is None else samples
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        soundfile.write(file, samples, rate, subtype, format=format)
    return samples


def sheet(calls, *lines):
    (path := calls / "calls.csv").write_text("\n".join(lines))
    return path


def stored(lab):
    """Each file's recording."""
    with lab.read() as connection:
        names = {file.name: file.recording for file in list_files(lab, connection)}
        recordings = load_recordings(lab, connection, set(names.values()))
    return {name: recordings[id] for name, id in names.items()}


def samples_of(lab, recording):
    return np.concatenate(list(read_source_blocks(lab.vault, recording)))


def column(lab, column):
    with lab.read() as connection:
        return connection.scalars(select(column)).all()


def vault_is_tidy(lab):
    with lab.write():
        pass
    return set(lab.vault.ids()) == set(column(lab, tables.objects.c.id))


def count_log_entries(corpus):
    with corpus.read() as connection:
        return read_head(connection).seq
