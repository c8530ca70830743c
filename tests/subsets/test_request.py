import re

import pytest

from corpus.errors import BadInput
from corpus.subsets.request import read_request
from tests.subsets.tables import fields, request


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[questoined]", 'questoined: unknown key. Did you mean "questioned"?'),
        ("[trials]\nsameday = true", 'Did you mean "same_day"?'),
        ("[audio.known]\ncorp = 3", 'audio.known.corp: unknown key. Did you mean "crop"?'),
        ("[trials]\npairing = 'halfs'", 'Did you mean "halves"?'),
        ("[sides]\nnois = 'no'", 'Did you mean "noise"?'),
        ("[known]\nnoise = 'week'", 'Did you mean "weak"?'),
        ("[sides]\nnet_seconds = { minimum = 3 }", 'Did you mean "min"?'),
        ("[test]\nquota = { region = { nort = 3 } }", 'Did you mean "north"?'),
        ("[balance]\non = ['snr']", 'Did you mean "snr_db"?'),
        ("[trials]\nsame = ['sexx']", 'Did you mean "sex"?'),
        ("[sides]\nnet_seconds = {}", "give min, max or not"),
        ("[population]\nlanguage = 'tur'", "Put it under [sides]"),
        ("[speakers]\ntest = true", 'write a number of speakers, or "rest"'),
        ("[speakers]\ntest = -3", 'write a number of speakers, or "rest"'),
        ("speakers = 5", "this is a table"),
        ("[speakers]\ncalibration = 0\ntest = 0", "nothing to export"),
        ("[speakers]\nmax_sides = 1", "leaves no same-speaker trial"),
        ("[speakers]\nmax_sides = 2\n[test]\nmin_days = 3", "less than min_sides or min_days"),
        ("[reference]\nmax_sides = 1", "it has no speakers"),
        ("[calibration]\nreplicates = 3", "need a number of calibration speakers"),
        ("[trials]\nsame_day = true\nmin_gap_days = 3", "contradicts"),
        ("[test]\nquota = { region = 1, sex = 1 }", "a quota is on one field"),
        ("[test]\nquota = { snr_db = 1 }", "a quota takes a choice"),
        ("[audio]\ncrop = nan", "audio.crop"),
    ],
)
def test_a_faulty_request_is_refused_with_its_cause(text, message):
    with pytest.raises(BadInput, match=re.escape(message)):
        request(text)


def test_an_empty_file_is_not_a_request_for_everyone(tmp_path):
    (tmp_path / "request.toml").write_text("\n")
    with pytest.raises(BadInput, match="is empty"):
        read_request(tmp_path / "request.toml", fields())


def test_case_and_spacing_do_not_matter():
    typed = request(
        "[Sides]\nNoise = 'Weak'\n[Speakers]\nTest = 'REST'\n[Trials]\nSame-Day = true\nsame = 'Sex'"
    )
    assert [str(scoped.condition) for scoped in typed.conditions] == ["noise = weak"]
    assert (typed.size("test"), typed.file.trials.same_day) == ("rest", True)
