"""Other users of the machine get no access to what we write, and a team's group keeps what its umask allows."""

import os
import stat
import subprocess
import sys

import pytest

from corpus.api import open_corpus
from corpus.custody.backup import back_up, restore
from corpus.demo.build import build_demo
from corpus.disk import whole_file, whole_folder
from corpus.formats.headers import write_mapping
from corpus.store.keys import Identity
from tests.builders import new_corpus
from tests.custody.three_calls import fill

PASSPHRASE = "ten characters or more"


@pytest.fixture(params=[0o022, 0o002], ids=oct)
def umask(request):
    before = os.umask(request.param)
    yield request.param
    assert os.umask(before) == request.param


def wrong_modes(folder, umask):
    modes = {path: path.stat().st_mode & 0o777 for path in folder.rglob("*")}
    assert modes
    return {
        str(path): oct(mode)
        for path, mode in modes.items()
        if mode != (0o770 if path.is_dir() else 0o660) & ~umask
    }


def test_a_corpus_its_export_its_backup_and_its_restored_copy_are_closed_to_others(tmp_path, umask):
    (team := tmp_path / "team").mkdir()
    team.chmod(0o2770)
    with new_corpus(team / "labs" / "lab") as corpus:
        request = fill(corpus).request.rename(tmp_path / "request.toml")
        with open_corpus(corpus.folder) as lab:
            lab.export(request, team / "exports" / "out", audio=True, also="csv,kaldi,textgrid,rttm")
        back_up(corpus, team / "lab.backup", PASSPHRASE)
        restore(team / "lab.backup", team / "restored", PASSPHRASE)
        write_mapping(team / "provider.toml", {"A-number": "calling_number"})
        assert wrong_modes(team, umask) == {}
    if sys.platform == "linux":
        assert all(path.stat().st_mode & stat.S_ISGID for path in team.rglob("*") if path.is_dir())


@pytest.mark.parametrize("umask", [0o022], indirect=True)
def test_the_demo_with_its_embeddings_scores_and_report_is_closed_to_others(tmp_path, umask):
    assert build_demo(tmp_path / "demo").report.is_file()
    assert wrong_modes(tmp_path, umask) == {}


def test_what_is_partial_is_closed_from_its_first_moment(tmp_path, umask):
    with whole_file(tmp_path / "new" / "file"), whole_folder(tmp_path / "folder") as partial:
        assert wrong_modes(tmp_path, umask) == {}
        (partial / "by a library").write_text("plain")
    assert wrong_modes(tmp_path, umask) == {}


def test_an_identity_is_closed_to_the_group_too(tmp_path, umask):
    assert Identity.load(tmp_path / "people" / "me").path.stat().st_mode & 0o777 == 0o600


def test_a_command_closes_whatever_it_writes(tmp_path, umask):
    new_corpus(tmp_path / "lab").close()
    command = [sys.executable, "-m", "corpus.cli", "-C", "lab", "request", "new", "request.toml"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert (tmp_path / "request.toml").exists() and wrong_modes(tmp_path, umask) == {}
