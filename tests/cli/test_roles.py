"""Every role against every command and API call."""

import shutil

import pytest
import soundfile

from corpus import api
from corpus.errors import NotAllowed
from corpus.store.keys import Identity
from tests.builders import all_rows, conversation, join, new_corpus, side_of
from tests.custody.three_calls import fill
from tests.generated import commands

EVERYONE = {"manager", "annotator", "analyst"}
ANNOTATORS, ANALYSTS, MANAGERS = {"manager", "annotator"}, {"manager", "analyst"}, {"manager"}

TABLE = {
    "whoami": EVERYONE,
    "status": EVERYONE,
    "sides": EVERYONE,
    "speakers": EVERYONE,
    "speakers --duplicates": EVERYONE,
    "tabulate sex language": EVERYONE,
    "fields show": EVERYONE,
    "sides --reveal": ANNOTATORS,
    "speakers --reveal": ANNOTATORS,
    "speakers merge {speaker} {other}": ANNOTATORS,
    "annotate": ANNOTATORS,
    "verify": ANNOTATORS,
    "request new": ANALYSTS,
    "plan request.toml": ANALYSTS,
    "export request.toml again": ANALYSTS,
    "exports": ANALYSTS,
    "reproduce out": ANALYSTS,
    "member add newcomer --role analyst --key {key}": MANAGERS,
    "member list": MANAGERS,
    "member change annotator --role manager": MANAGERS,
    "member remove analyst": MANAGERS,
    "fields apply fields.toml": MANAGERS,
    "db status": MANAGERS,
    "db upgrade": MANAGERS,
    "db move not-an-address": MANAGERS,
    "ingest call.wav": MANAGERS,
    "deliveries": MANAGERS,
    "withdraw {delivery} --yes": MANAGERS,
    "import calls calls.csv": MANAGERS,
    "import labels labels.csv": MANAGERS,
    "import spans spans.csv": MANAGERS,
    "approve --reason checked --yes": MANAGERS,
    "log": MANAGERS,
    "check": MANAGERS,
    "lookup --number 07700900500": MANAGERS,
    "backup lab.backup": MANAGERS,
    "restrict --speaker {speaker}": MANAGERS,
    "restrict --held": MANAGERS,
    "restrict --speaker {speaker} --other-person none --reason heard": MANAGERS,
    "erase --speaker {speaker} --reason asked --yes": MANAGERS,
    "seal --yes": MANAGERS,
}
# What stops a member who may run these: the test has no terminal, names no server, and has no held side.
NEXT_REFUSAL = {
    "annotate": "needs a terminal",
    "verify": "needs a terminal",
    "db move": "postgresql://",
    "restrict --speaker {speaker} --other-person": "is not held",
}
WITHOUT_A_CORPUS = {"demo", "init", "restore", "embed", "score", "evaluate", "compare", "metrics", "study"}

CALLS = {
    "sides": (EVERYONE, []),
    "speakers": (EVERYONE, []),
    "close": (EVERYONE, []),
    "plan": (ANALYSTS, ["request.toml"]),
    "export": (ANALYSTS, ["request.toml", "again"]),
    "exports": (ANALYSTS, []),
    "reproduce": (ANALYSTS, ["out"]),
}


@pytest.fixture(scope="module")
def prepared(tmp_path_factory, cli):
    folder = tmp_path_factory.mktemp("roles")
    with new_corpus(folder / "lab") as corpus:
        filled = fill(corpus)
        people = {"manager": corpus.identity.path, "stranger": folder / "stranger"}
        for name in ("annotator", "analyst", "removed"):
            with join(corpus, "manager" if name == "removed" else name, name) as theirs:
                people[name] = theirs.identity.path
        cli(*filled.at, "member", "remove", "removed")
        cli(*filled.at, "export", filled.request, folder / "out")
        for seed, name in enumerate(["taken.wav", "call.wav"], 20):
            soundfile.write(folder / name, conversation(seed=seed), 8000, "PCM_16")
        earlier = all_rows(corpus)["deliveries"]
        cli(*filled.at, "ingest", folder / "taken.wav")
        (delivery,) = (row["id"] for row in all_rows(corpus)["deliveries"] if row not in earlier)
        words = {
            "speaker": filled.speaker,
            "other": side_of(corpus, filled.cedar).speaker,
            "delivery": delivery,
        }
    for name, text in {
        "fields.toml": '[side.room]\ntype = "code"',
        "calls.csv": "file,case\ntaken.wav,Pine",
        "labels.csv": f"side,noise\n{filled.unknown},weak",
        "spans.csv": f"side,start,end,kind\n{filled.unknown},1,2,anonymise",
    }.items():
        (folder / name).write_text(text)
    return folder, people, words | {"key": Identity.generate().public}


@pytest.fixture
def everyone(prepared, tmp_path, monkeypatch):
    """Becomes each person in turn, in a fresh copy of the folder."""
    folder, people, _ = prepared
    monkeypatch.setenv("CORPUS_BACKUP_PASSPHRASE", "a test's own passphrase")

    def turns():
        for name, identity in people.items():
            monkeypatch.chdir(shutil.copytree(folder, tmp_path / name))
            monkeypatch.setenv("CORPUS_IDENTITY", str(identity))
            yield name, "That is for" if name in EVERYONE else "not a member"

    return turns()


def test_the_table_has_every_command_and_call():
    on_a_corpus = [" ".join(words) for words, _ in commands() if words[0] not in WITHOUT_A_CORPUS]
    assert [
        name for name in on_a_corpus if not any(f"{line} ".startswith(f"{name} ") for line in TABLE)
    ] == []
    assert {name for name in vars(api.Lab) if not name.startswith("_")} == CALLS.keys()


@pytest.mark.parametrize("line", TABLE)
def test_a_command_is_open_to_its_roles_alone(line, everyone, prepared, cli, tmp_path):
    stopped = next((why for name, why in NEXT_REFUSAL.items() if line.startswith(name)), None)
    for name, refusal in everyone:
        allowed, database = name in TABLE[line], tmp_path / name / "lab/corpus.sqlite"
        before = database.read_bytes()
        result = cli(
            "-C", "lab", *line.format(**prepared[2]).split(), status=int(not allowed or bool(stopped))
        )
        if not allowed:
            assert refusal in result.stderr and database.read_bytes() == before
        elif stopped:
            assert stopped in result.stderr


@pytest.mark.parametrize("call", CALLS)
def test_an_api_call_is_open_to_its_roles_alone(call, everyone):
    roles, arguments = CALLS[call]
    allowed = set()
    for name, refusal in everyone:
        try:
            with api.open_corpus("lab") as lab:
                getattr(lab, call)(*arguments)
            allowed.add(name)
        except NotAllowed as error:
            assert refusal in str(error)
    assert allowed == roles
