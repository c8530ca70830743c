"""A file that is not Unicode is read as a spreadsheet saves it in the corpus's region."""

import csv

import pytest

from corpus.audio.spans import Span
from corpus.records.calls import load_case_names
from corpus.store.corpus import Corpus
from tests.builders import side_of
from tests.intake.deliveries import write


@pytest.mark.parametrize(
    ("region", "code_page", "name"), [("CZ", "cp1250", "Dvořák"), ("IS", "cp1252", "Guðrún")]
)
def test_ingest_and_every_import_read_the_code_page_of_the_region(
    cli, calls, tmp_path, region, code_page, name
):
    def save(file, *lines):
        (tmp_path / file).write_text("\r\n".join(lines), encoding=code_page)
        return tmp_path / file

    def run(*command):
        return cli("-C", lab, *command).stdout

    def read_cases():
        with Corpus.open(lab) as corpus, corpus.read() as connection:
            return list(load_case_names(corpus, connection).values())

    lab = tmp_path / "lab"
    cli("init", lab, "--region", region, "--timezone", "UTC")
    write(calls / f"{name}.wav")

    run("ingest", calls, "--sheet", save("calls.csv", "file;case", f"{name}.wav;{name}"))
    assert read_cases() == [name]

    mapping = save("mapping.toml", "[columns]", f'"{name}" = "case"')
    run(
        "import",
        "calls",
        save("c.csv", f"file;{name}", f"{name};{name} 2"),
        "--mapping",
        mapping,
        "--replace",
    )
    assert read_cases() == [f"{name} 2"]

    run("import", "labels", save("labels.csv", "file;channel;speaker", f"{name};a;{name}"))
    side, _ = csv.DictReader(run("sides", "--reveal", "--format", "csv").splitlines())
    assert side["speaker_name"] == name

    run("import", "spans", save("spans.csv", "file;channel;start;end;kind", f"{name};a;1;2;anonymise"))
    run(
        "import",
        "spans",
        save(f"{name}.txt", f"3\t3.5\t{name}"),
        "--tier",
        name,
        "--kind",
        "exclude",
        "--channel",
        "a",
    )
    with Corpus.open(lab) as corpus:
        assert side_of(corpus, side["side"]).spans == (
            Span(8000, 16000, "anonymise"),
            Span(24000, 28000, "exclude"),
        )
