from corpus.subsets.selection import list_warnings
from tests.subsets.tables import chosen, speakers


def test_there_is_a_warning_below_30_speakers():
    assert [warning.split(".")[0] for warning in list_warnings(chosen(speakers(59)))] == [
        "The calibration subset has 29 speakers"
    ]


def test_a_language_that_no_side_has_gets_a_warning_with_the_nearest():
    selection = chosen(speakers(60, language="nld-t"), "[sides]\nlanguage = { not = 'nld-r' }")
    assert list_warnings(selection) == (
        '[sides] No verified side has language = nld-r. Did you mean "nld-t"?',
    )
