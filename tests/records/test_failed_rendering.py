import pytest

from corpus.errors import Damaged
from corpus.records.recording_rows import load_side
from tests.builders import add_call, annotate, new_corpus, verify


def test_a_bulk_change_that_fails_while_rendering_leaves_no_file_in_the_vault(tmp_path):
    with new_corpus(tmp_path / "lab") as corpus:
        sides = [add_call(corpus)[0] for _ in range(12)]
        for side in sides:
            annotate(corpus, side)
        for side in sides[::4]:
            corpus.vault.delete(load_side(corpus, side).frames_object)
        before = set(corpus.vault.ids())
        with pytest.raises(Damaged):
            verify(corpus, *sides)
        assert set(corpus.vault.ids()) == before
