import pytest

from corpus.errors import BadInput
from corpus.formats.annotations import Choice, read_marks
from corpus.formats.headers import read_mapping
from corpus.formats.tables import SheetOptions, read_sheet

NAMES = [
    (None, "cp1252", "Guðrún"),
    ("IS", "cp1252", "Þórður"),
    ("NL", "cp1252", "Zoë"),
    ("CZ", "cp1250", "Dvořák"),
    ("PL", "cp1250", "Małgosia"),
    ("UA", "cp1251", "Їжакевич"),
    ("GR", "cp1253", "Γιώργος"),
    ("TR", "cp1254", "Işık"),
    ("IL", "cp1255", "שרה"),
    ("MA", "cp1256", "محمد Hélène"),
    ("LT", "cp1257", "Žydrūnė"),
    ("TH", "cp874", "สมชาย"),
    ("JP", "cp932", "山田ソウ"),
    ("CN", "gbk", "王伟"),
    ("KR", "cp949", "김민준"),
    ("TW", "cp950", "許功蓋"),
]


@pytest.fixture
def read_speaker(tmp_path):
    def read(name, saved_as, **options):
        (tmp_path / "s.csv").write_bytes(f"file,speaker\r\na,{name}\r\n".encode(saved_as))
        sheet = read_sheet(tmp_path / "s.csv", ["file", "speaker"], ["file"], SheetOptions(**options))
        return sheet.text("speaker")[0]

    return read


@pytest.mark.parametrize(("region", "code_page", "name"), NAMES)
def test_text_is_unicode_or_else_in_the_code_page_of_the_region(read_speaker, region, code_page, name):
    for saved_as in (code_page, "utf-8", "utf-8-sig", "utf-16"):
        assert read_speaker(name, saved_as, region=region) == name


def test_a_named_encoding_goes_before_the_regions(read_speaker):
    assert read_speaker("Işık", "cp1254", region="CZ", encoding="cp1254") == "Işık"
    assert read_speaker("Işık", "utf-8-sig", encoding="utf-8") == "Işık"


@pytest.mark.parametrize(
    ("saved_as", "options", "tried"),
    [
        ("cp1250", {}, "utf-8 or cp1252"),
        ("cp1250", {"region": "IL"}, "utf-8 or cp1255"),
        ("cp1250", {"encoding": "utf-8"}, "utf-8"),
        ("utf-8", {"encoding": "klingon"}, "klingon"),
        ("utf-16-le", {"region": "CZ"}, "utf-8 or cp1250"),
    ],
)
def test_what_cannot_be_decoded_is_refused_with_the_option_that_helps(read_speaker, saved_as, options, tried):
    with pytest.raises(BadInput) as refusal:
        read_speaker("Šťastný", saved_as, **options)
    assert refusal.value.problem == f"s.csv is not text in {tried}."
    assert "--encoding" in refusal.value.remedy


def test_a_file_that_is_marked_as_unicode_is_never_read_in_a_code_page(tmp_path):
    (tmp_path / "s.csv").write_bytes("file,speaker\na,Zoë".encode("utf-8-sig")[:-1])
    with pytest.raises(BadInput, match=r"not text in utf-8\."):
        read_sheet(tmp_path / "s.csv")


def test_files_of_spans_and_of_mapped_headers_follow_the_region_too(tmp_path):
    (tmp_path / "a.txt").write_bytes("1\t2\tDvořák\n3\t4\tNovák\n".encode("cp1250"))
    marks = read_marks(tmp_path / "a.txt", Choice(keep=["Dvořák"]), SheetOptions(region="CZ"))
    assert [(mark.start, mark.kind) for mark in marks] == [(3, "exclude")]
    (tmp_path / "m.toml").write_bytes('[columns]\n"Případ" = "case"'.encode("cp1250"))
    assert read_mapping(tmp_path / "m.toml", "CZ") == {"Případ": "case"}
