"""Who may be speaking on a side, and why one would think so."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from sqlalchemy import Connection, func, select

from corpus.errors import BadInput, NotAllowed, Stale, count
from corpus.fields.declarations import Value
from corpus.records.calls import load_case_names
from corpus.records.changes import Edit, save_edits
from corpus.records.recording import Recording, Side
from corpus.records.recording_rows import load_sides
from corpus.records.speakers import (
    NewSpeaker,
    SpeakerName,
    create_speakers,
    draw_speaker_ids,
    find_sides_of,
    load_speaker_labels,
    load_speaker_names,
)
from corpus.records.visits import Stage
from corpus.store.corpus import Corpus
from corpus.store.database import batches
from corpus.store.tables import sides, speakers


def split_speaker(
    corpus: Corpus,
    stage: Stage,
    speaker: str,
    moving: Collection[str],
    name: str,
    labels: Mapping[str, Value],
) -> str:
    """Gives these of the speaker's sides to a new speaker, and gives that speaker.

    The sides become this member's own work, so someone else verifies them again.
    """
    with corpus.read() as connection:
        (new,) = draw_speaker_ids(connection, 1)
        theirs = set(find_sides_of(connection, [speaker]))
        found = load_sides(corpus, connection, moving)
    if not theirs.issuperset(moving):
        raise Stale("Someone else has given one of these sides another speaker. Nothing was changed.")
    if not moving or theirs.issubset(moving):
        raise BadInput("Choose some of the speaker's sides, and leave at least one.")
    if any(recording.side(side).restricted for side, recording in found.items()):
        raise NotAllowed("This speaker is restricted. A manager must lift that first.")
    created = NewSpeaker(new, found[min(moving)].case, name, labels)
    save_edits(
        corpus,
        "speaker split",
        [Edit(side, recording.side(side).revision, speaker=new) for side, recording in found.items()],
        annotating=stage == "annotate",
        in_transaction=lambda tx: create_speakers(tx, [created]),
        details={"speaker": speaker, "new": new},
    )
    return new


_CLUES = {"number": "same number", "imei": "same handset", "imsi": "same SIM"}
_NOT_DISCARDED = sides.c.state != "discarded"


@dataclass(frozen=True)
class Candidate:
    """`clues` counts the speaker's sides that share each identifier. `elsewhere` names their case, if another."""

    speaker: str
    name: str
    case: int | None
    elsewhere: str | None
    labels: Mapping[str, Value]
    sides: int
    clues: Mapping[str, int]
    other_party: bool
    restricted: bool

    @property
    def evidence(self) -> list[str]:
        said = [f"{_CLUES[clue]} in {count(number, 'side')}" for clue, number in self.clues.items()]
        said[1:] = [_CLUES[clue] for clue in list(self.clues)[1:]]
        warnings = {
            "the other party in this call": self.other_party,
            f"in case {self.elsewhere}": self.elsewhere,
            "restricted": self.restricted,
        }
        return [warning for warning, applies in warnings.items() if applies] + said


def find_likely_speakers(
    corpus: Corpus, connection: Connection, recording: Recording, side: Side
) -> list[Candidate]:
    """The speakers for whom there is evidence, and the side's own. The likeliest is first."""
    clues = _clues(connection, side)
    ids = set(clues) | ({side.speaker} if side.speaker else set())
    return _described(
        corpus, connection, recording, side, clues, load_speaker_names(corpus, connection, speakers=ids), ids
    )


def list_candidates(
    corpus: Corpus, connection: Connection, recording: Recording, side: Side, everywhere: bool = False
) -> list[Candidate]:
    """Those who are likely, then the rest of the case's speakers, or of the corpus's."""
    clues = _clues(connection, side)
    names = load_speaker_names(corpus, connection, None if everywhere else [recording.case])
    names += load_speaker_names(corpus, connection, speakers={*clues, side.speaker or ""})
    return _described(corpus, connection, recording, side, clues, names, {name.speaker for name in names})


def propose_speaker(found: list[Candidate], on_number: set[str]) -> Candidate | None:
    """Only when nothing points to anyone else, not even a discarded side: a shared telephone calls for a choice."""
    rivals = [candidate for candidate in found if candidate.clues]
    if len(rivals) != 1 or len(on_number) > 1 or "number" not in (only := rivals[0]).clues:
        return None
    return None if only.other_party or only.elsewhere or only.restricted else only


def _clues(connection: Connection, side: Side) -> dict[str, Counter[str]]:
    known = {clue: side.call[clue] for clue in _CLUES if side.call[clue]}
    clues: dict[str, Counter[str]] = defaultdict(Counter)
    # A SIM turns up with its number or handset, and is not worth an index of its own.
    for searched in ("number", "imei"):
        if searched not in known:
            continue
        columns = [sides.c.speaker, *sides.c[*_CLUES]]
        query = select(func.count(), *columns).where(sides.c[searched] == known[searched]).group_by(*columns)
        query = query.where(sides.c.id != side.id, sides.c.speaker.is_not(None), _NOT_DISCARDED)
        for number, speaker, *values in connection.execute(query):
            shared = [
                clue for clue, value in zip(_CLUES, values, strict=True) if value and value == known.get(clue)
            ]
            if shared[0] == searched:
                clues[speaker].update(dict.fromkeys(shared, number))
    return clues


def _described(
    corpus: Corpus,
    connection: Connection,
    recording: Recording,
    side: Side,
    clues: Mapping[str, Counter[str]],
    names: Iterable[SpeakerName],
    ids: set[str],
) -> list[Candidate]:
    best = {
        name.speaker: name for name in sorted(names, key=lambda n: (n.case == recording.case, not n.alias))
    }
    labels = load_speaker_labels(corpus, connection, ids)
    counted = select(sides.c.speaker, func.count()).where(sides.c.state.in_(("annotated", "verified")))
    counts = {
        speaker: number
        for batch in batches(ids)
        for speaker, number in connection.execute(
            counted.where(sides.c.speaker.in_(batch)).group_by(sides.c.speaker)
        )
    }
    restricted = set(connection.scalars(select(speakers.c.id).where(speakers.c.restricted)))
    cases = (
        load_case_names(corpus, connection) if any(n.case != recording.case for n in best.values()) else {}
    )
    parties = {other.speaker for other in recording.sides if other.id != side.id}
    found = []
    for id in ids:
        name = best.get(id) or SpeakerName(id, recording.case, id, alias=False)  # sealing destroys names
        elsewhere = None if name.case == recording.case else cases.get(name.case or 0, "(none)")
        shared = {clue: clues[id][clue] for clue in _CLUES if id in clues and clues[id][clue]}
        about = labels.get(id, {}), counts.get(id, 0), shared, id in parties, id in restricted
        found.append(Candidate(id, name.text, name.case, elsewhere, *about))
    return sorted(found, key=_order)


def _order(candidate: Candidate) -> tuple[object, ...]:
    weights = [-candidate.clues.get(clue, 0) for clue in _CLUES]
    return candidate.other_party, *weights, bool(candidate.elsewhere), candidate.name.casefold()
