"""Two voices that were taken for one speaker."""

from collections.abc import Collection, Mapping

from corpus.annotation.stages import Stage
from corpus.errors import BadInput, NotAllowed, Stale
from corpus.fields.declarations import Value
from corpus.records.changes import Edit, change
from corpus.records.snapshot import load_sides
from corpus.records.speakers import NewSpeaker, create_speakers, free_ids, sides_of
from corpus.store.corpus import Corpus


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
        (new,) = free_ids(connection, 1)
        theirs = set(sides_of(connection, [speaker]))
        found = load_sides(corpus, connection, moving)
    if not theirs.issuperset(moving):
        raise Stale("Someone else has given one of these sides another speaker. Nothing was changed.")
    if not moving or theirs.issubset(moving):
        raise BadInput("Choose some of the speaker's sides, and leave at least one.")
    if any(recording.side(side).restricted for side, recording in found.items()):
        raise NotAllowed("This speaker is restricted. A manager must lift that first.")
    created = NewSpeaker(new, found[min(moving)].case, name, labels)
    change(
        corpus,
        "speaker split",
        [Edit(side, recording.side(side).revision, speaker=new) for side, recording in found.items()],
        annotating=stage == "annotate",
        alongside=lambda tx: create_speakers(tx, [created]),
        details={"speaker": speaker, "new": new},
    )
    return new
