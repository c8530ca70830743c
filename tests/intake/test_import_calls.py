import pytest

from corpus.errors import Problems
from corpus.intake.import_calls import import_calls
from corpus.records.attestation import find_tampered
from corpus.records.recording_rows import load_sides
from tests.builders import (
    side_of,
)
from tests.intake.deliveries import REPLACE


def test_corrected_calls_keep_their_sides_verified_and_sound(lab, one, verified, write):
    header = "file,case,caller,called,imei,direction,duration"
    result = import_calls(lab, write(header, "one,JUNIPER,07700900123,999,35693803564380,out,60"))
    assert "says 60 s, but it holds 8.00 s" in result.notes[0]
    corrected = write(header, "one,,07700900124,,,in,")
    with pytest.raises(Problems, match=r"(?s)direction is out in the corpus.*calling_number is another"):
        import_calls(lab, corrected)
    import_calls(lab, corrected, REPLACE)
    a, b = (side_of(lab, side).call for side in one)
    assert a["number"] == b["other_number"] == lab.keys.pseudonym("number", "+447700900124")
    assert (a["imei"], b["imei"]) == (None, lab.keys.pseudonym("imei", "35693803564380"))
    with lab.read() as connection:
        assert (
            side_of(lab, verified).state,
            find_tampered(lab, connection, load_sides(lab, connection, one)),
        ) == (
            "verified",
            {},
        )
