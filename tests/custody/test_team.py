import multiprocessing
from collections import Counter

import pytest
import soundfile

from corpus.annotation.session import Session
from corpus.audio.spans import Span
from corpus.custody.check import check
from corpus.intake.ingest import ingest
from corpus.records.speakers import create_speaker
from corpus.store.corpus import Corpus
from tests.builders import add_call, all_rows, conversation, join, side_of

FORK = multiprocessing.get_context("fork")

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


def annotator(folder, identity, index, parties, start, ingested, done):
    """Annotates until the queue is empty and the ingest has ended, and verifies others' work between."""
    with (
        Corpus.open(folder, identity) as corpus,
        Session(corpus, "annotate") as session,
        Session(corpus, "verify") as second,
    ):
        start.wait()
        while True:
            last_round = ingested.is_set()
            if side := session.next():
                side.attribute(parties[side.stored.index])
                for spans in (1, 2):
                    side.set_spans(
                        [Span(1000 * n + index, 1000 * n + 500, "anonymise") for n in range(spans)]
                    )
                side.label({"language": "eng"})
                side.finish(regardless=True)
                done.put(("annotated", side.id, index))
            elif side := second.next():
                side.hear(side.sounding)
                side.finish()
                done.put(("verified", side.id, index))
            elif last_round:
                return
            else:
                ingested.wait(0.2)


def manager(folder, calls, start, ingested):
    start.wait()
    try:
        with Corpus.open(folder) as corpus:
            for call in sorted(calls.iterdir()):
                assert not ingest(corpus, [call]).problems
    finally:
        ingested.set()


def test_eight_annotators_and_an_ingest_lose_no_edit_and_share_no_side(lab, tmp_path):
    for seed in range(12):
        add_call(lab, conversation(4, seed))
        (folder := tmp_path / "calls" / str(seed % 4)).mkdir(parents=True, exist_ok=True)
        soundfile.write(folder / f"{seed}.wav", conversation(4, 100 + seed), 8000, "PCM_16")
    parties = [create_speaker(lab, None, name, {"sex": "male"}) for name in ("Ash", "Birch")]
    start, ingested, done = FORK.Barrier(9), FORK.Event(), FORK.SimpleQueue()
    team = [FORK.Process(target=manager, args=(lab.folder, tmp_path / "calls", start, ingested))]
    for index in range(8):
        with join(lab, "annotator", f"annotator {index}") as theirs:
            arguments = lab.folder, theirs.identity, index, parties, start, ingested, done
        team.append(FORK.Process(target=annotator, args=arguments))
    lab.close()  # a connection must not cross a fork
    for process in team:
        process.start()
    for process in team:
        process.join()
    assert [process.exitcode for process in team] == [0] * 9

    work = [done.get() for _ in iter(done.empty, True)]
    annotated = {side: index for what, side, index in work if what == "annotated"}
    assert len(annotated) == 48 and len(set(annotated.values())) > 1
    assert set(Counter((what, side) for what, side, _ in work).values()) == {1}
    for side, index in annotated.items():
        assert side_of(lab, side).spans == (
            Span(index, 500, "anonymise"),
            Span(1000 + index, 1500, "anonymise"),
        )
    verified = {side: index for what, side, index in work if what == "verified"}
    assert verified and all(annotated[side] != index for side, index in verified.items())
    assert {row["id"] for row in all_rows(lab)["sides"] if row["state"] == "verified"} == verified.keys()
    assert check(lab).faults == []
