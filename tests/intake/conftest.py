import pytest

from corpus.audio.spans import Span
from tests.builders import add_call, annotate, new_corpus, verify


@pytest.fixture
def lab(tmp_path):
    with new_corpus(tmp_path / "lab") as corpus:
        yield corpus


@pytest.fixture
def calls(tmp_path):
    (folder := tmp_path / "calls").mkdir()
    return folder


@pytest.fixture
def write(tmp_path):
    def write(*lines, name="s.csv"):
        (path := tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        path.write_text("\n".join(lines), encoding="utf-8")
        return path

    return write


@pytest.fixture
def one(lab):
    return add_call(lab, case="Juniper", name="/d/./one.wav")


@pytest.fixture
def verified(lab, one):
    annotate(lab, one[0], "Al", spans=[Span(8000, 16000, "anonymise")], noise="weak")
    verify(lab, one[0])
    return one[0]
