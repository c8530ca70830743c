"""Measures how far the corpus has come, and how much the second pass finds."""

from collections import Counter
from dataclasses import dataclass

from corpus.fields.declarations import STATES
from corpus.records.side_search import count_done_by_language, count_done_by_speaker, count_states
from corpus.records.visits import count_verifications
from corpus.store.corpus import Corpus


@dataclass(frozen=True)
class TeamProgress:
    """The corpus's progress.

    speakers       how many speakers have each number of finished sides
    languages      the finished sides, by language and proficiency
    verifications  those that were ended in `corpus verify`, of which `findings` says what the verifier did
    """

    states: dict[str, int]
    speakers: Counter[int]
    languages: Counter[tuple[str, str | None]]
    verifications: int
    findings: dict[str, int]


def measure_progress(corpus: Corpus) -> TeamProgress:
    with corpus.read() as connection:
        states = count_states(connection, restricted_too=True)
        speakers = Counter(count_done_by_speaker(connection).values())
        languages = count_done_by_language(corpus, connection)
        verifications = count_verifications(connection)
    findings = {
        "changed the speaker": verifications.changed_speaker,
        "added a span": verifications.added_span,
        "returned the side": verifications.returned,
        "discarded it": verifications.discarded,
    }
    by_state = {state: states[state] for state in STATES}
    return TeamProgress(by_state, speakers, languages, verifications.total, findings)
