"""How far the corpus has come, and how much the second pass finds."""

from collections import Counter
from dataclasses import dataclass

from sqlalchemy import func, select

from corpus.fields.declarations import STATES
from corpus.records.query import not_restricted, select_sides
from corpus.store.corpus import Corpus
from corpus.store.tables import sides, visits


@dataclass(frozen=True)
class TeamProgress:
    """`speakers` counts them by their number of sides. `verifications` are those that ended at a desk."""

    states: dict[str, int]
    speakers: Counter[int]
    languages: Counter[tuple[str, str | None]]
    verifications: int
    findings: dict[str, int]


def measure_progress(corpus: Corpus) -> TeamProgress:
    done = sides.c.state.in_(("annotated", "verified")), not_restricted()
    with corpus.read() as connection:
        by_state = select(sides.c.state, func.count()).group_by(sides.c.state)
        states = dict(connection.execute(by_state).all())
        speakers = Counter(connection.scalars(select(func.count()).where(*done).group_by(sides.c.speaker)))
        names = [name for name in ("language", "proficiency") if name in corpus.fields.columns]
        labelled = select_sides(corpus, columns=names).where(*done)
        labelled = labelled.group_by(*labelled.selected_columns).add_columns(func.count())
        languages = Counter(
            {(row[0], row[1] if len(names) > 1 else None): row[-1] for row in connection.execute(labelled)}
        )
        columns = visits.c.outcome, visits.c.changed_speaker, visits.c.added_span
        ended = select(*columns, func.count()).where(visits.c.stage == "verify", visits.c.outcome != "pass")
        rows = connection.execute(ended.group_by(*columns)).all()
    findings = {
        "changed the speaker": sum(row[-1] for row in rows if row.changed_speaker),
        "added a span": sum(row[-1] for row in rows if row.added_span),
        "returned the side": sum(row[-1] for row in rows if row.outcome == "return"),
        "discarded it": sum(row[-1] for row in rows if row.outcome == "discard"),
    }
    total = sum(row[-1] for row in rows)
    return TeamProgress(
        {state: states.get(state, 0) for state in STATES}, speakers, languages, total, findings
    )
