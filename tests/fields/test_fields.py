import pytest

from corpus.errors import BadInput
from corpus.fields.conditions import parse_condition, parse_condition_table
from corpus.fields.declarations import Field
from corpus.fields.values import parse_value
from corpus.formats.fields_file import default_fields, read_fields

FIELDS = default_fields()
AGE, WEIGHT = Field("age", "speaker", "integer"), Field("weight", "side", "number")


def field(name):
    return {"age": AGE, "weight": WEIGHT}.get(name) or FIELDS.column(name)


@pytest.mark.parametrize(
    ("name", "typed", "stored"),
    [
        ("sex", " F ", "female"),
        ("age_group", "Very_Young", "very young"),
        ("formal", "TRUE", "yes"),
        ("formal", "0", "no"),
        ("language", "Turkish + NLD-t", "nld-t+tur"),
        ("language", "dut", "nld"),
        ("language", "en", "eng"),
        ("age", "41.0", 41),
        ("weight", "-0,5", -0.5),
    ],
)
def test_a_value_as_people_type_it_has_one_stored_spelling(name, typed, stored):
    assert parse_value(field(name), typed) == stored


@pytest.mark.parametrize(
    ("name", "typed", "message"),
    [
        ("noise", "strnog", 'Did you mean "strong"'),
        ("music", "0", "cannot be"),
        ("language", "Elvish", "ISO 639-3"),
        ("age", "41.5", "whole number"),
        ("weight", "1,500", "thousands separator"),
        ("weight", "nan", "must be a number"),
    ],
)
def test_a_wrong_or_ambiguous_value_names_the_cause(name, typed, message):
    with pytest.raises(BadInput, match=message):
        parse_value(field(name), typed)


def test_a_request_and_where_give_the_same_conditions():
    table = {
        "language": ["tur", "nld-t"],
        "noise": {"not": "strong"},
        "net_seconds": {"min": 30},
        "music": "",
    }
    typed = ["language=tur,nld-t", "noise!=strong", "net_seconds>=30", "music="]
    assert parse_condition_table(table, FIELDS) == tuple(parse_condition(text, FIELDS) for text in typed)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("langauge=tur", 'Did you mean "language"'),
        ("noise>weak", "cannot be compared"),
        ("net_seconds", "in quotes"),
        ("number!=+44 7700 900500", "stored as a pseudonym"),
    ],
)
def test_a_bad_condition_says_how_to_write_it(text, message):
    with pytest.raises(BadInput, match=message):
        parse_condition(text, FIELDS)


def test_a_fields_file_extends_and_overrides_the_defaults(tmp_path):
    toml = (
        '[side."Line Kind"]\r\ntype = "Choice"\r\nvalues = ["a", "b"]\r\n[side.noise]\r\ntype = "number"\r\n'
    )
    (path := tmp_path / "fields.toml").write_text(toml, encoding="utf-8-sig")
    fields = read_fields(path)
    assert (fields.column("line kind").values, fields.column("noise").type) == (("a", "b"), "number")
    assert fields.column("sex") == FIELDS.column("sex")


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ('[side.state]\ntype = "code"', "column of that name"),
        ('[side.sex]\ntype = "code"', "must stay a speaker field"),
        ('[side.x]\ntype = "choice"', "needs `values`"),
        ('[side.x]\ntype = "choice"\nvalue = ["a"]', 'Did you mean "values"'),
        ('[side."x; DROP"]\ntype = "code"', "starts with a letter"),
        ("[side.x]\ntype\xa0= 'code'", r"not valid TOML.*'?type\\xa0="),
        ("\n", "is empty"),
    ],
)
def test_a_bad_fields_file_names_the_key(tmp_path, toml, message):
    (path := tmp_path / "fields.toml").write_text(toml)
    with pytest.raises(BadInput, match=message):
        read_fields(path)


def test_a_whole_number_is_never_rounded():
    assert parse_value(AGE, "999999999999999") == 999_999_999_999_999
    with pytest.raises(BadInput, match="15 digits"):
        parse_value(AGE, "9007199254740993")


def test_the_last_day_of_the_calendar_is_refused_with_a_message():
    with pytest.raises(BadInput, match="not a time"):
        parse_condition("start<=9999-12-31", FIELDS)
