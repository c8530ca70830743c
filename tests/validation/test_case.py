import io

import numpy as np
import pandas as pd
import pytest
import soundfile

from corpus.errors import BadInput
from corpus.validation.case import CaseFile, read_case


def audacity_labels(*labels):
    return "".join(f"0\t0.5\t{label}\n" for label in labels).encode()


def rttm(*speakers):
    return "".join(f"SPEAKER case 1 0 0.5 <NA> <NA> {speaker} <NA> <NA>\n" for speaker in speakers).encode()


def workbook(*worksheets):
    buffer = io.BytesIO()
    with pd.ExcelWriter(buffer, engine="openpyxl") as book:
        for name in worksheets:
            pd.DataFrame({"start": [0], "end": [1], "kind": ["exclude"]}).to_excel(
                book, sheet_name=name, index=False
            )
    return buffer.getvalue()


UNUSABLE_SPANS = {
    "no-kind.csv": (b"start,end\n0,0.5\n", 'no column "kind"'),
    "no-end.csv": (b"start,kind\n0,exclude\n", 'no column "end"'),
    "not-text.csv": (b"start,end,kind\n0,0.5,\x81\x8d\n", "is not text"),
    "labels.txt": (audacity_labels("interviewer"), "what are the intervals"),
    "voices.rttm": (rttm("ann", "bob"), "which tier is meant"),
    "nearly.rttm": (rttm("exclude", "anonymous"), "meant too"),
    "two.xlsx": (workbook("a", "b"), "on the worksheets"),
}


@pytest.mark.parametrize("name", UNUSABLE_SPANS)
def test_unusable_spans_are_refused_without_the_options_of_other_commands(tmp_path, name):
    content, problem = UNUSABLE_SPANS[name]
    soundfile.write(tmp_path / "case.wav", np.zeros(8000), 8000)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(BadInput, match=f"(?s){problem}.*For a case") as refusal:
        read_case(CaseFile(tmp_path / "case.wav", spans=tmp_path / name))
    assert " --" not in str(refusal.value)


def test_a_file_that_is_not_audio_is_refused_without_advice_for_ingest(tmp_path):
    (tmp_path / "case.al").write_bytes(bytes([0xD5, 0x00, 0x54, 0x81]) * 4000)
    with pytest.raises(BadInput, match=r"not audio in a known format\.$"):
        read_case(CaseFile(tmp_path / "case.al"))
