import json
from decimal import Decimal

import pytest

from corpus.errors import BadInput
from corpus.formats.annotations import Choice, read_marks, read_tiers


@pytest.fixture(scope="module")
def public(shared):
    expected = json.loads((shared / "formats/annotations.json").read_text(encoding="utf-8"))

    def of(folder):
        found = [
            (read_tiers(shared / "formats" / n), facts)
            for n, facts in expected.items()
            if n.startswith(folder)
        ]
        assert found
        return found

    return of


@pytest.fixture
def marks(tmp_path):
    def marks(text, **choice):
        (tmp_path / "x").write_text(text, encoding="utf-8")
        return [mark[2:] for mark in read_marks(tmp_path / "x", Choice(**choice))]

    return marks


def textgrid(*tiers, declared=None):
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "0 60 <exists>", str(len(tiers))]
    for name, intervals in tiers:
        lines.append(f'"IntervalTier" "{name}" 0 60 {declared or len(intervals)}')
        lines += [f'{start} {end} "{label}"' for start, end, label in intervals]
    return "\n".join(lines)


def elan(times, *tiers, media=""):
    """`times` by slot. A tier is its attributes and, for each annotation, two slots or its parent's id."""
    slots = "".join(f'<TIME_SLOT TIME_SLOT_ID="{n}" TIME_VALUE="{t}"/>' for n, t in enumerate(times))
    body = ""
    for number, (attributes, annotations) in enumerate(tiers):
        body += f"<TIER {attributes}>"
        for index, place in enumerate(annotations):
            if isinstance(place, str):
                body += f'<REF_ANNOTATION ANNOTATION_ID="a{number}{index}" ANNOTATION_REF="{place}"/>'
            else:
                refs = 'TIME_SLOT_REF1="{}" TIME_SLOT_REF2="{}"'.format(*place)
                body += f'<ALIGNABLE_ANNOTATION ANNOTATION_ID="a{number}{index}" {refs}/>'
        body += "</TIER>"
    slots = slots.replace(' TIME_VALUE="None"', "")
    return f"<ANNOTATION_DOCUMENT><HEADER>{media}</HEADER>{slots}{body}</ANNOTATION_DOCUMENT>"


def test_textgrids_read_as_praat_reads_them(public):
    for tiers, expected in public("textgrid"):
        assert [(t.name, t.points) for t in tiers] == [(e["name"], e["type"] == "point") for e in expected]
        for tier, facts in zip(tiers, expected, strict=True):
            labelled = [interval for interval in tier.intervals if interval.label]
            assert len(labelled) == facts["labelled"]
            assert list(labelled[0][tier.points :] if labelled else ()) == facts["first"]


def test_elan_files_read_as_pympi_reads_them(public):
    for tiers, expected in public("eaf"):
        assert {t.name: len(t.intervals) for t in tiers} == {
            n: sum(t.values()) for n, t in expected["tiers"].items()
        }
        assert all(interval.start < interval.end for tier in tiers for interval in tier.intervals)


def test_rttm_reads_as_pyannote_reads_it(public):
    for tiers, expected in public("rttm"):
        turns = [interval for tier in tiers for interval in tier.intervals]
        assert (len(turns), len({tier.file for tier in tiers})) == (expected["turns"], expected["files"])
        assert sum(turn.end - turn.start for turn in turns) == pytest.approx(expected["seconds"])


def test_audacity_labels_are_all_read(public):
    for [tier], expected in public("audacity"):
        start, end, label = expected["first"]
        assert (len(tier.intervals), tier.intervals[0]) == (
            expected["labels"],
            (float(start), float(end), label),
        )


def test_a_textgrid_with_more_intervals_than_it_declares_loses_none(marks):
    text = textgrid(
        ("anonymise", [(5e-05, 1, "IntervalTier"), (1, 2, ""), (2, 3, "Bo")]),
        ("x", [(0, 1, "a")]),
        declared=1,
    )
    assert marks(text) == [(None, 0.00005, 1, "anonymise"), (None, 2, 3, "anonymise")]


@pytest.mark.parametrize("cut", [3, 8, 30])
def test_a_textgrid_that_was_cut_short_is_refused(marks, cut):
    with pytest.raises(BadInput, match="cut short"):
        marks(textgrid(("anonymise", [(0, 1, "Al"), (2, 3, "Bo")]))[:-cut])


def test_tiers_named_for_a_kind_and_channel_need_no_options(marks):
    text = textgrid(
        ("Anonymize_b", [(1, 2, "x")]), ("words", [(0, 9, "y")]), ("exclude left", [(3, 4, "tone")])
    )
    assert marks(text) == [(1, 1, 2, "anonymise"), (0, 3, 4, "exclude")]


@pytest.mark.parametrize(
    ("choice", "question"),
    [
        ({"kind": "exclude"}, "which tier"),
        ({"tiers": ["names"]}, "--kind"),
        ({"tiers": ["nams"]}, "no tier"),
        ({"keep": ["Cy"]}, "no tier"),
    ],
)
def test_where_it_is_unclear_the_tiers_are_listed(marks, choice, question):
    with pytest.raises(BadInput, match=r'(?s)1\. "names": 1 interval \(Al\).*2\. "words"') as refusal:
        marks(textgrid(("names", [(1, 2, "Al")]), ("words", [(0, 9, "y")])), **choice)
    assert question in str(refusal.value)


def test_a_repeated_tier_name_takes_all_and_a_number_takes_one(marks):
    text = textgrid(("Mary", [(1, 2, "x")]), ("Mary", [(3, 4, "y")]))
    assert len(marks(text, tiers=["mary"], kind="exclude")) == 2
    assert marks(text, tiers=["2"], kind="exclude", channel=1) == [(1, 3, 4, "exclude")]


def test_what_a_file_calls_anonymise_is_never_merely_excluded(marks):
    with pytest.raises(BadInput, match="contradicts --kind exclude"):
        marks("1\t2\tanonymise\n3\t4\ttone\n", kind="exclude")


@pytest.mark.parametrize(
    "text",
    [
        textgrid(("Al - words", [(0, 2, "hi")]), ("Al - phones", [(0, 2, "h")]), ("Bo", [(1.5, 3, "yes")])),
        textgrid(("turns", [(0, 1.5, "Al"), (1.5, 3, "Bo")])),
        "0,000\t2,000\tAl\n\\\t100\t200\n1,500\t3,000\tBo\n",
        ";; turns\nSPKR-INFO x 0 <NA> <NA> <NA> unknown Al\n"
        "SPEAKER x 0 0 2 <NA> <NA> Al\nSPEAKER x 0 1.5 1.5 <NA> <NA> Bo <NA>",
        elan(
            [0, 1500, 2000, 3000],
            ('TIER_ID="Al"', [(0, 2)]),
            ('TIER_ID="gloss" PARENT_REF="Al"', ["a00"]),
            ('TIER_ID="Bo"', [(1, 3)]),
        ),
    ],
)
def test_keeping_one_voice_excludes_the_other_with_their_overlap(marks, text):
    assert marks(text, keep=["al"]) == [(None, 1.5, 3, "exclude")]


def test_an_rttm_turn_ends_exactly_and_on_its_channel(marks):
    [(channel, _, end, _)] = marks("SPEAKER x 2 0.1 0.2 <NA> <NA> anonymise <NA> <NA>")
    assert (channel, Decimal(str(end))) == (1, Decimal("0.3"))


def test_every_bad_line_of_an_rttm_is_named(marks):
    with pytest.raises(BadInput, match=r"(?s)line 2.*line 3"):
        marks("SPEAKER x 1 0 1 - - a\nSPEAKER my file 1 0 1 - - a\nSPEEKER x 1 0 1 - - a", kind="exclude")


def test_a_label_without_length_is_refused(marks):
    with pytest.raises(BadInput, match="at 2 s: 2 to 2 s is no span"):
        marks("2\t2\tname", kind="anonymise")


def test_elans_time_origin_shifts_the_spans(marks):
    media = '<MEDIA_DESCRIPTOR MEDIA_URL="file:///v.mp4" MIME_TYPE="video/mp4" TIME_ORIGIN="9"/>'
    media += '<MEDIA_DESCRIPTOR MEDIA_URL="file:///a%20b.wav" MIME_TYPE="audio/x-wav" TIME_ORIGIN="2500"/>'
    assert marks(elan([1000, 1250], ('TIER_ID="anonymise"', [(0, 1)]), media=media)) == [
        (None, 3.5, 3.75, "anonymise")
    ]


def test_a_slot_without_a_time_widens_to_the_aligned_slots_of_its_own_tier(marks):
    tiers = ('TIER_ID="anonymise"', [(0, 2), (2, 3), (3, 5)]), ('TIER_ID="other"', [(1, 4)])
    assert marks(elan([1000, 1900, None, None, 2100, 4000], *tiers)) == [(None, 1, 4, "anonymise")] * 3


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            '<!DOCTYPE a [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><ANNOTATION_DOCUMENT>&b;</ANNOTATION_DOCUMENT>',
            "entities",
        ),
        ("<ANNOTATION_DOCUMENT>" + "<a>" * 100_000, "nested more than 20"),
        ("<ANNOTATION_DOCUMENT><TIER", "not well-formed"),
        ("<html/>", "not an ELAN file"),
        (elan([0], ('TIER_ID="t"', [(0, 7)])), "damaged"),
        (elan([], ('TIER_ID="t"', ["a01", "a00"])), "refers to itself"),
        (elan([0, None], ('TIER_ID="t"', [(0, 1)])), "has no end"),
    ],
    ids=lambda value: value[:20],
)
def test_xml_that_is_deep_laden_or_damaged_is_refused(marks, text, cause):
    with pytest.raises(BadInput, match=cause):
        marks(text)


def test_a_sheet_of_spans_may_give_clock_times_and_durations(marks):
    assert marks("Begin;Duration;Channel\n1:02,5;0,1;right\n", kind="exclude") == [(1, 62.5, 62.6, "exclude")]


def test_minutes_that_a_spreadsheet_took_for_hours_are_refused(marks):
    with pytest.raises(BadInput, match=r'row 2: start "00:18:00" may be minutes and seconds'):
        marks("start,end\n00:18:00,00:19:00\n00:00:20.5,00:00:21.5\n", kind="anonymise")
    assert marks("start,end\n00:18:00,00:18:02\n", kind="anonymise") == [(None, 1080, 1082, "anonymise")]


def test_an_empty_file_is_no_sheet_of_spans(marks):
    with pytest.raises(BadInput, match="holds no table"):
        marks("")


def test_a_label_may_name_its_kind_and_channel(marks):
    text = "1\t2\tAnonymize b\n3\t4\texclude left"
    assert marks(text) == [(1, 1, 2, "anonymise"), (0, 3, 4, "exclude")]
    with pytest.raises(BadInput, match="contradicts --kind"):
        marks(text, kind="exclude")
    with pytest.raises(BadInput, match="contradicts --channel"):
        marks(text, channel=0)


@pytest.mark.parametrize("name", ["anonymise 2", "Anonymise (callee)", "annonimise b", "to exclude"])
def test_a_tier_that_is_nearly_named_for_a_kind_is_not_left_out(marks, name):
    tiers = f'"IntervalTier" "anonymise a" 0 9 1 1 2 "Al" "IntervalTier" "{name}" 0 9 1 3 4 "Bo"'
    with pytest.raises(BadInput, match="meant too"):
        marks(f'"ooTextFile" "TextGrid" 0 9 <exists> 2 {tiers}')


@pytest.mark.parametrize(
    "content",
    [
        "1\t2\tSmith\n",
        "start,end\n1,2\n",
        "from when,to when\n1,2\n",
        "SPEAKER c 1 0 1 <NA> <NA> Al <NA> <NA>\nSPEAKER c 1 1 1 <NA> <NA> Bo <NA> <NA>\n",
    ],
)
def test_advice_that_names_an_option_is_kept_apart_from_the_problem(tmp_path, content):
    (tmp_path / "c.txt").write_text(content)
    with pytest.raises(BadInput) as refusal:
        read_marks(tmp_path / "c.txt", Choice())
    assert "--" in refusal.value.remedy and "--" not in refusal.value.problem
