"""A wrong import, and then the right one."""

import pytest

from corpus.errors import Problems
from corpus.intake.import_calls import import_calls
from corpus.intake.import_labels import import_labels
from corpus.intake.import_spans import import_spans
from corpus.intake.importing import ImportOptions
from corpus.records.calls import load_case_names
from corpus.records.speakers import load_speaker_names
from tests.builders import add_call, new_corpus, side_of
from tests.intake.deliveries import REPLACE


@pytest.fixture
def lab(tmp_path, database):
    with new_corpus(tmp_path / "lab", database=database) as corpus:
        yield corpus


def names(lab):
    with lab.read() as connection:
        cases = load_case_names(lab, connection)
        return sorted((cases.get(name.case, ""), name.text) for name in load_speaker_names(lab, connection))


def test_a_withheld_number_replaces_a_wrong_one_and_an_empty_cell_does_not(lab, one, write):
    import_calls(lab, write("file,caller,called", "one,07700900123,07700900124"))
    right = write("file,caller,called", "one,Withheld,")
    with pytest.raises(Problems, match="calling_number is known in the corpus, and withheld here"):
        import_calls(lab, right)
    assert "empty: called_number in 1 row" in import_calls(lab, right, REPLACE).notes[0]
    a, b = (side_of(lab, side).call for side in one)
    assert (a["number"], b["other_number"]) == (None, None)
    assert b["number"] == lab.keys.pseudonym("number", "+447700900124")
    assert import_calls(lab, right).unchanged == 1


@pytest.mark.parametrize("wrong", ["", "Lrach"])
def test_a_speaker_who_leaves_a_case_does_not_get_a_namesakes_sides_there(lab, write, wrong):
    first, second = add_call(lab, name="1.wav"), add_call(lab, name="2.wav")
    import_calls(lab, write("file,case", f"1,{wrong}", f"2,{wrong}"))
    import_labels(lab, write("file,channel,speaker", "1,a,John"))
    import_calls(lab, write("file,case", "1,Larch"), REPLACE)
    import_labels(lab, write("file,channel,speaker", "2,a,John"))
    assert side_of(lab, first[0]).speaker != side_of(lab, second[0]).speaker
    assert names(lab) == sorted([("Larch", "John"), (wrong, "John")])


def test_a_misspelled_case_and_name_are_gone_once_corrected(lab, one, write, cli):
    import_labels(lab, write("file,channel,speaker", "one,a,Jonh", "one,b,Bo"))
    import_calls(lab, write("file,case", "one,Larch"), REPLACE)
    right = write("file,channel,speaker", "one,a,John")
    import_labels(lab, right, ImportOptions(dry_run=True, replace=True))
    assert names(lab) == [("Larch", "Bo"), ("Larch", "Jonh")]
    import_labels(lab, right, REPLACE)
    assert names(lab) == [("Larch", "Bo"), ("Larch", "John")]
    assert "in 1 case, 2 speakers" in cli("-C", lab.folder, "status").stdout
    cli("-C", lab.folder, "check")


def test_another_name_does_not_end_a_restriction(lab, one, write, cli):
    import_labels(lab, write("file,channel,speaker", "one,a,Al"))
    cli("-C", lab.folder, "restrict", "--speaker", side_of(lab, one[0]).speaker)
    with pytest.raises(Problems, match=r"row 2: .* is restricted"):
        import_labels(lab, write("file,channel,speaker", "one,a,Alan"), REPLACE)
    assert side_of(lab, one[0]).restricted


def test_what_replace_leaves_of_swapped_channels_is_pointed_out(lab, one, write):
    labels, spans = "file,channel,noise,remarks", "file,channel,start,end,kind"
    import_labels(lab, write(labels, "one,a,no,", "one,b,weak,a depot"))
    result = import_labels(lab, write(labels, "one,b,no,", "one,a,weak,a depot"), REPLACE)
    assert "empty: remarks in 1 row" in result.notes[0]
    import_spans(lab, [write(spans, "one,b,1,2,exclude")])
    assert one[1] in import_spans(lab, [write(spans, "one,a,1,2,exclude")], options=REPLACE).notes[0]
