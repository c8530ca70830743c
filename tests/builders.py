"""Corpora for tests and benchmarks. All sound and labels in them are generated."""

import hashlib
import io
import random
import secrets
import subprocess
from dataclasses import asdict
from unittest import mock

import numpy as np
import soundfile
from sqlalchemy import MetaData

from corpus.audio.analysis import analyse
from corpus.audio.frames import pack
from corpus.audio.measures import measure
from corpus.migrations import versions
from corpus.records import speakers
from corpus.records.attestation import digest_side
from corpus.records.calls import ensure_cases
from corpus.records.changes import save_edits
from corpus.records.deliveries import encrypt_file_name
from corpus.records.recording_rows import load_recordings, load_side
from corpus.records.rules import Edit
from corpus.records.stored_audio import open_released, pack_preamble
from corpus.store import log, tables
from corpus.store.corpus import Corpus
from corpus.store.creation import create_corpus
from corpus.store.database import batches, list_known_revisions, reading, writing
from corpus.store.ids import channel_name, new_id
from corpus.store.keys import Identity
from corpus.store.members import add_member

RATE = 8000
MARCH_2024 = 1_709_294_400


def new_corpus(folder, database="", **options):
    return create_corpus(
        folder,
        database_url=database,
        **{"region": "GB", "timezone": "Europe/London", "name": "manager", **options},
    )


def join(corpus, role, name=None, languages=()):
    """The corpus as a new member has it open. Their identity file is `.identity.path`."""
    name = name or role
    identity = Identity.load(corpus.folder.with_name(f"{corpus.folder.name}-people") / name)
    add_member(corpus, name, role, identity.public, languages)
    return Corpus.open(corpus.folder, identity)


def conversation(seconds=8, seed=0, echo=0.03):
    """Two buzzing voices that take turns every two seconds, `a` first, each echoing into the other's channel."""
    noise = np.random.default_rng(seed)
    time = np.arange(int(seconds * RATE)) / RATE
    voices = []
    for channel in range(2):
        phase = 2 * np.pi * np.cumsum(noise.uniform(100, 220) * (1 + 0.1 * np.sin(5 * time))) / RATE
        phase += np.cumsum(
            noise.normal(0, 0.05, len(time))
        )  # Two exact buzzes would pass for each other's echo.
        buzz = sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 15))
        turn = (time - 2 * channel) % 4
        voices.append(4000 * buzz * (1 + 0.5 * np.sin(25 * time)) * ((turn > 0.2) & (turn < 1.5)))
    clean = np.column_stack(voices)
    return np.rint(clean + echo * clean[:, ::-1] + noise.normal(0, 8, clean.shape)).astype(np.int16)


def add_call(corpus, samples=None, case=None, numbers=(None, None), start=None, name=None):
    """Stores a recording as ingest would, and gives its sides' ids."""
    samples = conversation(seed=secrets.randbits(32)) if samples is None else samples
    soundfile.write(wav := io.BytesIO(), samples, RATE, "PCM_16", format="WAV")
    sha256, frames = hashlib.sha256(wav.getvalue()).hexdigest(), analyse([samples], RATE, 32767)
    objects = [corpus.vault.put("source", data) for data in (wav.getvalue(), pack(frames))]
    hashed = [number and corpus.keys.pseudonym("number", number) for number in numbers]
    recording, ids = new_id(), [new_id() for _ in frames]
    with corpus.write() as tx:
        tx.keep(objects)
        row = _recording(recording, _delivery(tx), samples, objects[1].id) | {"start": start}
        row |= {"calling_number": hashed[0], "called_number": hashed[1]}
        tx.insert(tables.recordings, [row | {"case": case and ensure_cases(tx, [case])[case]}])
        sealed = encrypt_file_name(corpus.keys, sha256, name or f"{recording}.wav")
        original = {"sha256": sha256, "recording": recording, "name": sealed, "object": objects[0].id}
        tx.insert(tables.originals, [original])
        for index, id in enumerate(ids):
            side = {"id": id, "recording": recording, "channel": channel_name(index)}
            parties = {"number": hashed[index], "other_number": hashed[1 - index]}
            tx.insert(tables.sides, [side | parties | asdict(measure(frames[index], []))])
        tx.log("ingest", {}, ids)
    return ids


def annotate(corpus, side, name="Speaker", spans=None, sex="male", annotating=False, remarks=None, **labels):
    """Attributes the side to the speaker of that name in its case, and submits it. Gives the speaker's id."""
    case = load_side(corpus, side).case
    with corpus.read() as connection:
        known = {
            found.text: found.speaker for found in speakers.load_speaker_names(corpus, connection, [case])
        }
    speaker = known.get(name) or speakers.create_speaker(corpus, case, name, {"sex": sex})
    labels = {"language": "eng", **labels}
    edit = Edit(side, speaker=speaker, labels=labels, spans=spans, remarks=remarks, step="submit")
    save_edits(corpus, "annotate", [edit], annotating=annotating)
    return speaker


def verify(corpus, *sides):
    save_edits(corpus, "verify", [Edit(side, step="accept", heard=1) for side in sides])


def approve_sides(corpus, *sides):
    save_edits(corpus, "approve", [Edit(side, step="approve") for side in sides])


def side_of(corpus, side):
    return load_side(corpus, side).side(side)


def released_samples(corpus, side):
    with open_released(corpus.vault, side_of(corpus, side)) as released:
        return np.concatenate(list(released.blocks()))


def in_sql(corpus, *statements):
    """As someone with access to the database, and no key, could."""
    with writing(corpus.engine) as connection:
        for statement in statements:
            connection.execute(statement)


def all_rows(corpus):
    """By table, in the order of their keys."""
    with reading(corpus.engine) as connection:
        (found := MetaData()).reflect(connection)
        return {
            name: [
                dict(row)
                for row in connection.execute(table.select().order_by(*table.primary_key)).mappings()
            ]
            for name, table in found.tables.items()
        }


REBUILD_SIDES = """
    with op.batch_alter_table("sides", recreate="always" if op.get_bind().dialect.name == "sqlite" else "auto") as b:
        b.add_column(sa.Column("added", sa.Text))
"""


def add_migration(folder, monkeypatch, body):
    """As the next release might. `body` is that of its `upgrade`."""
    (folder := folder / "versions").mkdir()
    head = "import sqlalchemy as sa\nfrom alembic import op\n"
    head += f"revision, down_revision = '9000', {list_known_revisions()[-1]!r}"
    (folder / "9000_test.py").write_text(f"{head}\ndef upgrade():{body}")
    monkeypatch.setattr(versions, "__path__", [*versions.__path__, str(folder)])


def every_byte(folder):
    """Of every file in it, names included."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    # Closing a file drops the locks that SQLite holds on it in this process, so another one reads.
    content = subprocess.run(["cat", *files], check=True, capture_output=True).stdout
    return content + b"".join(bytes(path.relative_to(folder)) for path in files)


def large_corpus(folder, sides, verified=0.8, seed=0, own_audio=False, **options):
    """Rows written in bulk: about seven sides a speaker, and a sound log.

    Measures are drawn at random, and every recording has the same sound: two seconds, in vault files that all
    share, so that verified sides cannot be edited or erased; or with `own_audio` a quarter second, in its own.
    """
    corpus, draw = new_corpus(folder, **options), random.Random(seed)
    samples = conversation(0.25 if own_audio else 2)
    frames = analyse([samples], RATE, 32767)
    source = samples.tobytes(), pack(frames)
    shared = [corpus.vault.put("source", data) for data in source]
    audio = pack_preamble(frames[0]) + samples[:, 0].tobytes()
    shared.append(corpus.vault.put("release", audio))
    with corpus.write() as tx, mock.patch("os.fsync"):
        tx.keep([] if own_audio else shared)
        delivery = _delivery(tx)
        cases = list(ensure_cases(tx, [f"case {n}" for n in range(sides // 280 + 1)]).values())
        people = [
            speakers.NewSpeaker(
                id, cases[n % len(cases)], f"voice {n}", {"sex": draw.choice(["female", "male"])}
            )
            for n, id in enumerate(speakers.draw_speaker_ids(tx.connection, max(sides // 7, 2)))
        ]
        speakers.create_speakers(tx, people)
        blank = _recording("", delivery, samples, shared[1].id) | {"samples_object": shared[0].id}
        for batch in batches(range(sides // 2), 2500):
            recordings, rows, labels = [], [], []
            for _ in batch:
                first = draw.randrange(len(people))
                step = (
                    len(cases) * draw.randint(1, 9) % len(people) or 1
                )  # to someone else, mostly in that case
                pair = [people[first], people[(first + step) % len(people)]]
                numbers = [corpus.keys.pseudonym("number", f"+447700{person.id}") for person in pair]
                call = {
                    "id": new_id(),
                    "case": pair[0].case,
                    "start": MARCH_2024 + draw.randrange(365 * 86400),
                }
                recordings.append(blank | call | {"calling_number": numbers[0], "called_number": numbers[1]})
                for index, person in enumerate(pair):
                    state = "verified" if draw.random() < verified else draw.choice(["new", "annotated"])
                    row = {"id": new_id(), "recording": call["id"], "channel": channel_name(index)}
                    row |= {"number": numbers[index], "other_number": numbers[1 - index]}
                    rows.append(row | _side(draw, state, person.id, corpus.me.id))
                    if state != "new":
                        labels.append({"id": row["id"], **_labels(draw, corpus.fields)})
            for row in recordings if own_audio else ():
                tx.keep(own := [corpus.vault.put("source", data) for data in source])
                row |= {"samples_object": own[0].id, "frames_object": own[1].id}
            for table, new in (
                (tables.recordings, recordings),
                (tables.sides, rows),
                (corpus.labels.side, labels),
            ):
                tx.insert(table, new)
            done = [row["id"] for row in rows if row["state"] == "verified"]
            files = [corpus.vault.put("release", audio) if own_audio else shared[2] for _ in done]
            tx.keep(files if own_audio else [])
            releases = zip(done, files, strict=True)
            tx.insert(
                tables.releases,
                ({"side": s, "object": f.id, "echo": b"", "salt": new_id()} for s, f in releases),
            )
            loaded = load_recordings(corpus, tx.connection, [row["id"] for row in recordings]).values()
            tx.log("approve", marks={s.id: digest_side(r, s) or None for r in loaded for s in r.sides})
    return corpus


def _delivery(tx):
    tx.insert(tables.deliveries, [{"id": (id := new_id(8)), "time": log.now(), "member": tx.corpus.me.id}])
    return id


def _recording(id, delivery, samples, frames):
    shape = {"codec": "pcm_s16le", "rate": RATE, "channels": samples.shape[1], "samples": len(samples)}
    return {"id": id, "delivery": delivery, "frames_object": frames, **shape}


def _side(draw, state, speaker, manager):
    seconds, snr = round(draw.lognormvariate(4.6, 0.7), 3), round(draw.gauss(28, 8), 2)
    measures = {"seconds": seconds, "net_seconds": round(seconds * draw.uniform(0.2, 0.6), 2), "snr_db": snr}
    measures |= {"zeroed_seconds": 0.0, "excluded_seconds": 0.0, "wada_snr_db": snr - 2, "clipping": 0.0}
    review = {"verifier": manager, "review": "approved"}
    review = review if state == "verified" else dict.fromkeys(review)
    return {"state": state, "speaker": None if state == "new" else speaker, **measures, **review}


def _labels(draw, fields):
    usual = {
        f.name: f.usual if f.usual and draw.random() < 0.8 else draw.choice(f.values)
        for f in fields.side
        if f.values
    }
    return usual | {"language": draw.choices(["nld", "tur", "nld-t", "nld+tur", "ara"], [5, 3, 2, 1, 1])[0]}
