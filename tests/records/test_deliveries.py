import pytest

from corpus.errors import NotAllowed, Stale
from corpus.intake.ingest import ingest
from corpus.records.deliveries import list_deliveries, withdraw
from corpus.store import tables
from tests.builders import annotate, join, verify
from tests.intake.deliveries import column, sheet, stored, write


@pytest.fixture
def calls(tmp_path):
    (tmp_path / "calls").mkdir()
    return tmp_path / "calls"


@pytest.mark.parametrize("role", ["annotator", "analyst"])
def test_only_a_manager_ingests_or_withdraws(lab, calls, role):
    write(calls / "1.wav")
    ingest(lab, [calls])
    with join(lab, role) as other:
        with pytest.raises(NotAllowed):
            ingest(other, [calls])
        with pytest.raises(NotAllowed):
            withdraw(other, list_deliveries(lab))


def test_withdrawing_removes_one_delivery_whole_and_lets_its_files_in_again(lab, calls, cli):
    write(calls / "right/1.wav"), write(calls / "wrong/2.wav")
    ingest(lab, [calls / "right"])
    before = set(lab.vault.ids())
    wrong = ingest(lab, [calls / "wrong"], sheet(calls, "file,case", "2.wav,Mistake")).delivery
    side = stored(lab)["2.wav"].sides[0].id
    annotate(lab, side)
    verify(lab, side)
    lab.vault.put("source", b"left by an interrupted run")
    asked = cli("-C", lab.folder, "withdraw", wrong, input="n\n", status=1)
    assert "annotation of 1 side" in asked.stderr and len(stored(lab)) == 2
    cli("-C", lab.folder, "withdraw", wrong.upper(), "--yes")
    assert set(stored(lab)) == {"1.wav"} and set(lab.vault.ids()) == before
    assert not column(lab, tables.cases.c.id) and not column(lab, tables.speakers.c.id)
    assert wrong not in cli("-C", lab.folder, "deliveries").stdout
    assert "no delivery" in cli("-C", lab.folder, "withdraw", wrong, "--yes", status=1).stderr
    assert ingest(lab, [calls]).recordings == 1


def test_work_done_since_the_question_was_asked_is_not_withdrawn(lab, calls):
    write(calls / "1.wav")
    ingest(lab, [calls])
    listed = list_deliveries(lab)
    annotate(lab, stored(lab)["1.wav"].sides[0].id)
    with pytest.raises(Stale):
        withdraw(lab, listed)
    assert len(stored(lab)) == 1


def test_a_restricted_speaker_is_not_withdrawn(lab, calls, cli):
    write(calls / "1.wav")
    ingest(lab, [calls])
    speaker = annotate(lab, stored(lab)["1.wav"].sides[0].id)
    cli("-C", lab.folder, "restrict", "--speaker", speaker)
    with pytest.raises(NotAllowed, match=f"speaker {speaker}, who is restricted"):
        withdraw(lab, list_deliveries(lab))
    assert len(stored(lab)) == 1


@pytest.mark.parametrize("other", [("--channel-a", "target"), ("--raw", "mulaw,8000,1")])
def test_repeating_with_other_options_says_that_only_withdrawing_corrects_them(lab, calls, cli, other):
    write(calls / "1.al", subtype="ALAW", format="RAW")
    command = "-C", lab.folder, "ingest", calls, "--raw", "alaw,8000,2"
    cli(*command)
    assert "withdraw" not in cli(*command).stderr
    assert "1 recording. To correct that, `corpus withdraw`" in cli(*command, *other).stderr


def test_withdrawing_warns_of_a_side_whose_original_was_erased(lab, calls, cli):
    write(calls / "1.wav"), write(calls / "2.wav")
    delivery = ingest(lab, [calls]).delivery
    speaker = annotate(lab, stored(lab)["1.wav"].sides[0].id)
    cli("-C", lab.folder, "erase", "--speaker", speaker, "--reason", "an order", "--yes")
    asked = cli("-C", lab.folder, "withdraw", delivery, input="n\n", status=1)
    assert "1 side cannot be ingested again" in asked.stderr
