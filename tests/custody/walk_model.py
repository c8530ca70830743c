"""What the walk expects of a corpus. It is written from the manual, and uses none of the product's rules."""

from dataclasses import dataclass, field


@dataclass(eq=False)
class Speaker:
    id: str
    sex: str
    restricted: bool = False


@dataclass(eq=False)
class Call:
    """`names` are all the anonymise spans that it has ever had."""

    id: str
    file: str
    sides: list = field(default_factory=list)
    names: set = field(default_factory=set)


@dataclass(eq=False)
class Side:
    """`authors` may not verify it. `strangers` are the speakers that a manager has said it is not."""

    id: str
    call: Call = field(repr=False)
    channel: str
    number: str
    source: object = field(repr=False)
    state: str = "new"
    returned: bool = False
    review: str | None = None
    speaker: Speaker | None = None
    spans: set = field(default_factory=set)
    authors: set = field(default_factory=set)
    strangers: set = field(default_factory=set)

    @property
    def others(self):
        return [side for side in self.call.sides if side is not self]

    @property
    def restricted(self):
        return self.speaker is not None and self.speaker.restricted

    @property
    def vouched_for(self):
        return self.state == "verified" and not self.restricted

    def meets(self, speaker):
        """Whether the other party, unless discarded, is this speaker."""
        return any(other.speaker is speaker and other.state != "discarded" for other in self.others)

    def set_state(self, state, review=None):
        self.state, self.review = state, review

    def unverify(self):
        if self.state == "verified":
            self.set_state("annotated")

    def move(self, speaker, member):
        if speaker is self.speaker:
            return
        if self.speaker is not None:
            self.authors.add(member)
        self.speaker = speaker
        self.unverify()


def find_sharing(sides):
    """Pairs of a side and the restricted speaker whose number it has."""
    return {
        (side, theirs.speaker)
        for theirs in sides
        for side in sides
        if theirs.restricted and side.number == theirs.number
        if not side.restricted and theirs.speaker not in side.strangers
    }


def find_held(sides):
    sharing = {side for side, _ in find_sharing(sides)}
    echoing = {other for side in sharing if side.state == "verified" for other in side.others}
    return sharing | {side for side in echoing if not side.restricted}
