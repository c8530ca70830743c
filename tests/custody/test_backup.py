import json
import shutil

import numpy as np
import pytest

from corpus.audio.spans import Span
from corpus.custody import backup
from corpus.custody.check import check
from corpus.errors import NotAllowed
from corpus.records.changes import save_edits
from corpus.records.rules import Edit
from corpus.store.corpus import Corpus
from tests.builders import all_rows, join, new_corpus, released_samples
from tests.custody.three_calls import SOURCES, fill


def test_the_passphrase_alone_restores_a_working_corpus(filled, cli, tmp_path, passphrase, monkeypatch):
    assert "no backup" in cli(*filled.at, "status").stderr
    listed = cli(*filled.at, "sides", "--reveal", "--format", "csv").stdout
    cli(*filled.at, "backup", file := tmp_path / "lab.backup")
    assert cli(*filled.at, "status").stderr == ""
    assert not any(plain in file.read_bytes() for plain in (b"SQLite", filled.ash.encode(), b"CORPUS-SECRET"))
    assert len(filled.corpus.history.current.memberships) == 1  # the recovery key is in the backup alone
    shutil.rmtree(filled.corpus.folder)

    monkeypatch.setenv("CORPUS_IDENTITY", str(tmp_path / "bare machine"))
    at = ("-C", tmp_path / "again")
    restored = cli("restore", file, at[1], "--name", "restorer")
    assert "Repeat every erasure" in restored.stderr and "Sound: 6 sides" in restored.stdout
    assert cli(*at, "sides", "--reveal", "--format", "csv").stdout == listed
    roles = {
        row["name"][:12]: row["role"]
        for row in json.loads(cli(*at, "member", "list", "--format", "json").stdout)
    }
    assert roles == {"manager": "manager", "recovery key": "removed", "restorer": "manager"}
    cli(*at, "export", filled.request, tmp_path / "out", "--audio")
    cli(*at, "check", "--backup", file)
    cli(*at, "backup", tmp_path / "second.backup")


def test_a_wrong_passphrase_or_a_damaged_backup_restores_nothing(tmp_path, cli, passphrase, monkeypatch):
    with new_corpus(tmp_path / "lab") as corpus:
        filled = fill(corpus)
    cli(*filled.at, "backup", file := tmp_path / "lab.backup")
    assert "never overwrites" in cli(*filled.at, "backup", file, status=1).stderr
    sound = file.read_bytes()
    for content, message in ((sound[:-1], "damaged or cut short"), (b"RIFF" + sound, "not a backup")):
        file.write_bytes(content)
        assert message in cli("restore", file, tmp_path / "again", status=1).stderr
    file.write_bytes(sound)
    monkeypatch.setenv("CORPUS_BACKUP_PASSPHRASE", "short")
    assert "not this backup's passphrase" in cli("restore", file, tmp_path / "again", status=1).stderr
    assert "10 characters" in cli(*filled.at, "backup", tmp_path / "weak", status=1).stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["lab", "lab.backup", "request.toml"]


def test_a_backup_is_whole_though_files_are_replaced_under_it(filled, cli, tmp_path, passphrase):
    late = [Edit(filled.unknown, spans=[Span(7000, 8000, "anonymise")])]

    def meanwhile(done, total):
        if late:
            save_edits(filled.corpus, "annotate", [late.pop(), Edit(filled.damson, step="accept", heard=1)])

    made = backup.back_up(filled.corpus, tmp_path / "lab.backup", "a test's own passphrase", meanwhile)
    assert made.damaged == []
    cli("restore", tmp_path / "lab.backup", tmp_path / "again")
    with Corpus.open(tmp_path / "again") as again:
        assert not released_samples(again, filled.ash_again)[7000:8000].any()
        assert len(list(again.vault.ids())) == made.files


def test_a_file_that_was_already_lost_is_named_and_the_rest_is_backed_up(filled, cli, tmp_path, passphrase):
    filled.corpus.vault.delete(lost := next(filled.corpus.vault.ids()))
    assert lost in cli(*filled.at, "backup", tmp_path / "lab.backup", status=1).stderr
    assert lost in cli("restore", tmp_path / "lab.backup", tmp_path / "again", status=1).stdout


def test_a_corpus_moves_to_postgresql_with_every_row(tmp_path, server, cli):
    with new_corpus(tmp_path / "lab") as corpus, join(corpus, "annotator") as still_open:
        filled = fill(corpus)
        before = all_rows(corpus)
        cli(*filled.at, "db", "move", server.new_database())
        with pytest.raises(NotAllowed, match="has moved"):
            save_edits(still_open, "annotate", [Edit(filled.unknown, remarks="would be lost")])
    assert not list(corpus.folder.glob("*.sqlite*"))
    with Corpus.open(corpus.folder) as moved:
        after = all_rows(moved)
        assert after["log"].pop()["action"] == "db move"
        assert after | {"head": 0} == before | {"head": 0}
        assert check(moved).faults == []
        assert np.array_equal(released_samples(moved, filled.ash)[:4000], SOURCES[0][:4000, 0])
