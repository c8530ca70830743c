"""Finds who may be speaking on a side, proposes a speaker and labels, and splits a speaker in two."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from corpus.errors import BadInput, NotAllowed, Stale, count
from corpus.fields.declarations import Value
from corpus.records.calls import load_case_names
from corpus.records.changes import save_edits
from corpus.records.recording import Recording, Side
from corpus.records.recording_rows import load_sides
from corpus.records.rules import Edit
from corpus.records.side_search import (
    SideRow,
    count_done_by_speaker,
    count_shared_identifiers,
    read_latest_labels,
)
from corpus.records.speakers import (
    NewSpeaker,
    SpeakerName,
    create_speakers,
    draw_speaker_ids,
    find_restricted_speakers,
    find_sides_of,
    load_speaker_labels,
    load_speaker_names,
)
from corpus.records.visits import Stage
from corpus.records.waiting_sides import read_guessed_language
from corpus.store.corpus import Corpus
from corpus.store.database import Connection

_CLUES = {"number": "same number", "imei": "same handset", "imsi": "same SIM"}
_CARRIED_OVER = ("language", "proficiency")


@dataclass(frozen=True)
class Candidate:
    """A speaker who may be the one on a side.

    elsewhere    the name of their case, if that is not the side's
    sides        how many finished sides they have
    clues        how many of their sides share each of this side's identifiers
    other_party  whether they speak on another side of the same call
    """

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
        """What speaks against this speaker, and then what speaks for them."""
        phrases = []
        if self.other_party:
            phrases.append("the other party in this call")
        if self.elsewhere:
            phrases.append(f"in case {self.elsewhere}")
        if self.restricted:
            phrases.append("restricted")
        for index, (clue, sides) in enumerate(self.clues.items()):
            phrases.append(f"{_CLUES[clue]} in {count(sides, 'side')}" if index == 0 else _CLUES[clue])
        return phrases


def find_likely_speakers(
    corpus: Corpus, connection: Connection, recording: Recording, side: Side
) -> list[Candidate]:
    """Finds the speakers for whom there is evidence, and the side's own. The likeliest is first."""
    clues = count_shared_identifiers(connection, side)
    ids = {*clues, side.speaker} if side.speaker else set(clues)
    # Sealing destroys the names, and a speaker then goes by their number.
    unnamed = {id: SpeakerName(id, recording.case, id, alias=False) for id in ids}
    names = unnamed | _choose_names(load_speaker_names(corpus, connection, speakers=ids), recording.case)
    return _describe(corpus, connection, recording, side, clues, names)


def list_candidates(
    corpus: Corpus, connection: Connection, recording: Recording, side: Side, everywhere: bool = False
) -> list[Candidate]:
    """Lists those who are likely, then the rest of the case's speakers or, with `everywhere`, the corpus's."""
    clues = count_shared_identifiers(connection, side)
    names = load_speaker_names(corpus, connection, None if everywhere else [recording.case])
    names += load_speaker_names(corpus, connection, speakers={*clues, side.speaker or ""})
    return _describe(corpus, connection, recording, side, clues, _choose_names(names, recording.case))


def propose_speaker(likely: Iterable[Candidate], on_number: Iterable[SideRow]) -> Candidate | None:
    """Proposes the speaker of the side's number, if nothing points to anyone else, not even a discarded side.

    A telephone that people share calls for a choice.
    """
    with_clues = [candidate for candidate in likely if candidate.clues]
    heard_on_number = {side.speaker for side in on_number if side.speaker}
    if len(with_clues) != 1 or len(heard_on_number) > 1:
        return None
    only = with_clues[0]
    if "number" not in only.clues or only.other_party or only.elsewhere or only.restricted:
        return None
    return only


def propose_labels(
    corpus: Corpus, connection: Connection, side: str, speaker: Candidate | None
) -> dict[str, Value]:
    """Proposes each field's usual value, and the language of the speaker's latest side or else someone's guess."""
    labels = {field.name: field.usual for field in corpus.fields.side if field.usual is not None}
    if speaker:
        labels |= read_latest_labels(corpus, connection, speaker.speaker, _CARRIED_OVER)
    if "language" not in labels:
        guess = read_guessed_language(connection, side, "annotate")
        if guess:
            labels["language"] = guess
    return labels


def split_speaker(
    corpus: Corpus,
    stage: Stage,
    speaker: str,
    moving: Collection[str],
    name: str,
    labels: Mapping[str, Value],
) -> str:
    """Moves some of a speaker's sides to a new speaker, and gives the new one's id.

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


def _choose_names(names: Iterable[SpeakerName], case: int | None) -> dict[str, SpeakerName]:
    """Gives one name for each speaker: by preference one in this case, and no alias."""
    best_last = sorted(names, key=lambda name: (name.case == case, not name.alias))
    return {name.speaker: name for name in best_last}


def _describe(
    corpus: Corpus,
    connection: Connection,
    recording: Recording,
    side: Side,
    clues: Mapping[str, Counter[str]],
    names: Mapping[str, SpeakerName],
) -> list[Candidate]:
    """Makes a candidate of each named speaker. The likeliest is first."""
    labels = load_speaker_labels(corpus, connection, names)
    finished = count_done_by_speaker(connection, names)
    restricted = find_restricted_speakers(connection)
    other_parties = {other.speaker for other in recording.others(side)}
    in_other_cases = any(name.case != recording.case for name in names.values())
    cases = load_case_names(corpus, connection) if in_other_cases else {}
    candidates = [
        Candidate(
            speaker=id,
            name=name.text,
            case=name.case,
            elsewhere=None if name.case == recording.case else cases.get(name.case or 0, "(none)"),
            labels=labels.get(id, {}),
            sides=finished.get(id, 0),
            clues={clue: clues[id][clue] for clue in _CLUES if clue in clues.get(id, ())},
            other_party=id in other_parties,
            restricted=id in restricted,
        )
        for id, name in names.items()
    ]
    return sorted(candidates, key=_rank)


def _rank(candidate: Candidate) -> tuple[object, ...]:
    most_clues_first = [-candidate.clues.get(clue, 0) for clue in _CLUES]
    return candidate.other_party, most_clues_first, bool(candidate.elsewhere), candidate.name.casefold()
