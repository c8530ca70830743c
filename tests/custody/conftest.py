import pytest

from tests.custody.three_calls import fill


@pytest.fixture
def filled(lab):
    return fill(lab)


@pytest.fixture
def passphrase(monkeypatch):
    monkeypatch.setenv("CORPUS_BACKUP_PASSPHRASE", "a test's own passphrase")
