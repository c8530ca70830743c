"""Seeded walks through everything that changes a corpus, beside a model that predicts each result and refusal."""

import os
import tempfile
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, note, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from corpus.audio.spans import Span
from corpus.custody import erase, restrict, seal
from corpus.custody.check import check
from corpus.errors import CorpusError, NotAllowed
from corpus.fields.declarations import Field, Fields
from corpus.intake.import_calls import import_calls
from corpus.intake.import_labels import import_labels
from corpus.intake.import_spans import import_spans
from corpus.intake.importing import ImportOptions
from corpus.records.changes import save_edits
from corpus.records.merging import merge_speakers
from corpus.records.query import load_side_table
from corpus.records.recording_rows import load_side
from corpus.records.rules import Edit
from corpus.records.speakers import create_speaker
from corpus.store import members, tables
from corpus.store.migrate import apply_fields
from tests.builders import RATE, add_call, conversation, join, new_corpus, released_samples, side_of
from tests.custody.walk_model import Call, Side, Speaker, find_held, find_sharing

WALKS = int(os.environ.get("CORPUS_TEST_WALKS", "2"))

# How often each step is taken before sealing. Afterwards, each is taken once.
STEPS = {
    "accept": 6,
    "mark": 5,
    "restrict_or_lift": 5,
    "merge": 5,
    "annotate": 4,
    "mark_other_person": 4,
    "erase": 3,
    "ingest": 3,
    "approve": 3,
    "move": 3,
    "send_back": 3,
    "unmark": 3,
    "import_spans": 5,
    "import_labels": 2,
    "import_calls": 2,
    "change_members": 1,
    "apply_fields": 1,
}
STEPS_IN_A_WALK = sum(STEPS.values()) + 1 + len(STEPS)
TABLES = (tables.head, tables.sides, tables.speakers, tables.spans, tables.releases, tables.objects)

# Well inside each channel's turns in `conversation`.
SPEAKS = {"a": np.r_[3000:11_000, 35_000:43_000], "b": np.r_[19_000:27_000, 51_000:59_000]}
# How far before and after a name its echo may be zeroed.
FRAME, NAME_REACH = round(0.03 * RATE), round(2.5 * RATE)
NAMES = [Span(start, start + 1000, "anonymise") for start in (4000, 14_000, 20_000)]
COUGH = Span(40_000, 41_000, "exclude")
NUMBERS = [f"+44770090000{digit}" for digit in range(3)]
CASES = ["Elm", "Oak"]
ANNOTATORS = ["Ann", "Ben"]
MEMBERS = ["manager", *ANNOTATORS]
CORRECTING = ImportOptions(replace=True)

# Words from each refusal's message.
SEALED = "sealed"
FOR_MANAGERS = "That is for managers"
SHARED = "the same speaker"
NOT_ANNOTATED = "Only an annotated side"
ERASED_FILE = "An erasure destroyed the file name"


class Walk(RuleBasedStateMachine):
    def __init__(self, outcomes):
        super().__init__()
        self.outcomes = outcomes
        self.resources = ExitStack()
        self.folder = Path(self.resources.enter_context(tempfile.TemporaryDirectory()))
        self.sides = []
        self.sealed = False
        self.proved = None
        self.refused = False
        self.serial = count()

    def teardown(self):
        self.resources.close()

    @property
    def speakers(self):
        return list(dict.fromkeys(side.speaker for side in self.sides if side.speaker))

    def attempt(self, step, action, refusals):
        """Gives whether the action was done. `refusals` says of each refusal whether the model expects it."""
        expected = [words for words, applies in refusals.items() if applies]
        try:
            action()
        except CorpusError as error:
            given = [words for words in expected if words in str(error)]
            assert given, f"{step} was refused, and the model expected {expected or 'no refusal'}: {error}"
            self.outcomes[step, given[0]] += 1
            self.refused = True
            return False
        assert not expected, f"{step} was not refused: {expected}"
        self.outcomes[step, "done"] += 1
        return True

    def attempt_edit(self, step, member, edit, refusals):
        annotating = step == "annotate"
        action = "annotate" if annotating else "verify"
        corpus = self.corpora[member]
        return self.attempt(step, lambda: save_edits(corpus, action, [edit], annotating=annotating), refusals)

    def prefer(self, fitting, everything):
        """Chooses mostly among the fitting, so that rare cases and successes both come up."""
        return self.draw.choice(fitting if fitting and self.draw.random() < 0.75 else everything)

    def choose_side(self, state):
        return self.prefer([side for side in self.sides if side.state == state], self.sides)

    def choose_member(self):
        """Mostly the manager."""
        return self.draw.choice(["manager"] * 4 + ["Ann"])

    def write_sheet(self, **cells):
        path = self.folder / "sheet.csv"
        path.write_text(f"{','.join(cells)}\n{','.join(map(str, cells.values()))}\n")
        return path

    def remove(self, gone):
        """The other party keeps the names, which echo in their channel."""
        for side in gone:
            for other in side.others:
                other.spans |= side.spans - {COUGH}
            side.call.sides.remove(side)
            self.sides.remove(side)

    @initialize(solo=st.booleans(), draw=st.randoms(use_true_random=True))
    def found(self, solo, draw):
        self.solo, self.draw = solo, draw
        self.corpus = self.resources.enter_context(new_corpus(self.folder / "lab", solo=self.solo))
        self.corpora = {"manager": self.corpus}
        for name in ANNOTATORS:
            self.corpora[name] = self.resources.enter_context(join(self.corpus, "annotator", name))
        for _ in range(3):
            self.ingest()
        before, after = list(Counter(STEPS).elements()), list(STEPS)
        draw.shuffle(before)
        draw.shuffle(after)
        self.steps = iter([*before, "seal", *after])

    @rule()
    def take_a_step(self):
        """Steps are dealt like cards. As rules of their own, Hypothesis would leave many out of so few walks."""
        step = next(self.steps)
        note(step)
        if self.sides:
            getattr(self, step)()

    def ingest(self):
        """A call of two new speakers, annotated and mostly verified."""
        if self.sealed:
            return
        serial = next(self.serial)
        samples, numbers = conversation(seed=serial), self.draw.sample(NUMBERS, 2)
        ids = add_call(self.corpus, samples, self.draw.choice([*CASES, None]), numbers, name=f"{serial}.wav")
        recording = load_side(self.corpus, ids[0])
        call = Call(recording.id, f"{serial}.wav")
        call.sides = [Side(id, call, "ab"[at], numbers[at], samples[:, at]) for at, id in enumerate(ids)]
        self.sides += call.sides
        for side in call.sides:
            sex = self.draw.choice(["female", "male", "male", "male"])
            id = create_speaker(self.corpus, recording.case, f"Voice {next(self.serial)}", {"sex": sex})
            self.submit(side, Speaker(id, sex), "Ann")
            if self.draw.random() < 0.7:
                self.pass_as_heard(side, "Ben", heard=1)

    def annotate(self):
        self.submit(self.choose_side("new"), self.draw.choice(self.speakers), self.draw.choice(ANNOTATORS))

    def submit(self, side, speaker, member):
        edit = Edit(side.id, speaker=speaker.id, labels={"language": "eng"}, step="submit")
        if self.attempt_edit("annotate", member, edit, {SEALED: self.sealed, SHARED: side.meets(speaker)}):
            side.move(speaker, member)
            if side.state != "verified":
                side.set_state("annotated")
                side.returned = False
                side.authors.add(member)

    def move(self):
        side, speaker, member = (
            self.draw.choice(self.sides),
            self.draw.choice(self.speakers),
            self.draw.choice(MEMBERS),
        )
        refusals = {
            SEALED: self.sealed and speaker is not side.speaker,
            SHARED: side.state != "discarded" and side.meets(speaker),
        }
        if self.attempt_edit("move", member, Edit(side.id, speaker=speaker.id), refusals):
            side.move(speaker, member)

    def accept(self):
        self.pass_as_heard(
            self.choose_side("annotated"), self.draw.choice(MEMBERS), self.draw.choice([1, 1, 0.9])
        )

    def pass_as_heard(self, side, member, heard):
        refusals = {
            SEALED: self.sealed,
            NOT_ANNOTATED: side.state != "annotated",
            "someone else must verify": member in side.authors and not self.solo,
            "not been heard in full": heard < 1,
        }
        if self.attempt_edit("accept", member, Edit(side.id, step="accept", heard=heard), refusals):
            side.set_state("verified", "solo" if member in side.authors else "verified")

    def approve(self):
        side, member = self.choose_side("annotated"), self.choose_member()
        refusals = {
            SEALED: self.sealed,
            FOR_MANAGERS: member != "manager",
            NOT_ANNOTATED: side.state != "annotated",
        }
        if self.attempt_edit("approve", member, Edit(side.id, step="approve"), refusals):
            side.set_state("verified", "approved")

    def send_back(self):
        side, step = self.draw.choice(self.sides), self.draw.choice(["return", "discard"])
        refusals = {SEALED: self.sealed, SHARED: step == "return" and side.meets(side.speaker)}
        if self.attempt_edit("send back", "Ben", Edit(side.id, step=step, note="in doubt"), refusals):
            side.set_state("new" if step == "return" else "discarded")
            side.returned = step == "return"

    def mark(self):
        side = self.draw.choice(self.sides)
        self.set_spans("mark", side, side.spans | {self.draw.choice([*NAMES, COUGH])})

    def unmark(self):
        marked = [side for side in self.sides if side.spans]
        if marked:
            side = self.draw.choice(marked)
            self.set_spans("unmark", side, side.spans - {self.draw.choice(sorted(side.spans))})

    def set_spans(self, step, side, spans):
        uncovers = bool(side.spans - spans - {COUGH})
        excludes_otherwise = COUGH in side.spans ^ spans
        refusals = {SEALED: self.sealed and (uncovers or excludes_otherwise)}
        if self.attempt_edit(step, "Ben", Edit(side.id, spans=sorted(spans)), refusals):
            side.spans = spans
            side.call.names |= spans - {COUGH}
            if excludes_otherwise:
                side.unverify()
            if uncovers:
                for each in side.call.sides:
                    each.unverify()

    def import_spans(self):
        survivors = [side for side in self.sides if not side.others]
        side, name = self.prefer(survivors[:1] + self.sides[-1:], self.sides), self.draw.choice(NAMES)
        times = {"start": name.start / RATE, "end": name.end / RATE}
        sheet = self.write_sheet(file=side.call.file, channel=side.channel, kind="anonymise", **times)
        options = ImportOptions(skip_missing=True)
        refusals = {SEALED: self.sealed, ERASED_FILE: not side.others}
        if self.attempt(
            "import spans", lambda: import_spans(self.corpus, [sheet], options=options), refusals
        ):
            side.spans.add(name)
            side.call.names.add(name)

    def import_labels(self):
        side = self.draw.choice(self.sides)
        sheet = self.write_sheet(
            side=side.id, speaker=f"Voice {next(self.serial)}", sex="male", language="eng"
        )
        refusals = {SEALED: self.sealed, "is restricted": side.restricted}
        if self.attempt("import labels", lambda: import_labels(self.corpus, sheet, CORRECTING), refusals):
            side.move(Speaker(side_of(self.corpus, side.id).speaker, "male"), "manager")

    def import_calls(self):
        side, number = self.draw.choice(self.sides), self.draw.choice(NUMBERS)
        party = {"calling_number" if side.channel == "a" else "called_number": number}
        start = f"2024-03-{self.draw.randint(13, 28)} 12:00"
        sheet = self.write_sheet(file=side.call.file, case=self.draw.choice(CASES), start=start, **party)
        refusals = {SEALED: self.sealed, ERASED_FILE: not side.others}
        if self.attempt("import calls", lambda: import_calls(self.corpus, sheet, CORRECTING), refusals):
            side.number = number

    def merge(self):
        kept = self.draw.choice(self.speakers)
        alike = [one for one in self.speakers if one is not kept and one.sex == kept.sex]
        merged = self.prefer(alike, self.speakers)
        member, reason = self.choose_member(), self.draw.choice([None, "the same voice"])
        moving = [side for side in self.sides if side.speaker is merged]
        refusals = {
            SEALED: self.sealed,
            "two different speakers": kept is merged,
            FOR_MANAGERS: reason and member != "manager",
            "Correct one of them": kept.sex != merged.sex,
            "restrict both": kept.restricted != merged.restricted,
            SHARED: any(side.state != "discarded" and side.meets(kept) for side in moving),
        }
        corpus = self.corpora[member]
        if self.attempt("merge", lambda: merge_speakers(corpus, kept.id, merged.id, reason), refusals):
            for side in moving:
                stays_verified = reason and side.state == "verified"
                side.move(kept, member)
                if stays_verified:
                    side.set_state("verified", "approved")

    def restrict_or_lift(self):
        speaker, member = self.draw.choice(self.speakers), self.choose_member()

        def toggle():
            restrict.restrict(self.corpora[member], speaker.id, "an objection", not speaker.restricted)

        if self.attempt("restrict", toggle, {FOR_MANAGERS: member != "manager"}):
            speaker.restricted = not speaker.restricted

    def mark_other_person(self):
        sharing = find_sharing(self.sides)
        pairs = [(side, speaker) for side in self.sides for speaker in self.speakers]
        side, speaker = self.prefer([pair for pair in pairs if pair in sharing], pairs)

        def mark():
            restrict.mark_other_person(self.corpus, speaker.id, [side.id], "another voice")

        if self.attempt("other person", mark, {"held": (side, speaker) not in sharing}):
            side.strangers.add(speaker)

    def erase(self):
        chosen, member = self.draw.choice(self.sides), self.choose_member()
        if self.draw.random() < 0.7:
            kind, id = "speaker", chosen.speaker.id
            gone = [side for side in self.sides if side.speaker is chosen.speaker]
        else:
            kind, id = "recording", chosen.call.id
            gone = list(chosen.call.sides)
        corpus = self.corpora[member]

        def destroy():
            erase.erase(corpus, erase.plan_erasure(corpus, kind, id), "an order")

        if self.attempt("erase", destroy, {FOR_MANAGERS: member != "manager"}):
            self.remove(gone)

    def change_members(self):
        def add_and_remove():
            name = f"member {next(self.serial)}"
            join(self.corpus, "annotator", name).close()
            members.remove_member(self.corpus, name)

        self.attempt("change members", add_and_remove, {})

    def apply_fields(self):
        added = Field(f"extra_{next(self.serial)}", self.draw.choice(["side", "speaker"]), "number")
        fields = Fields([*(replace(field, help=added.name) for field in self.corpus.fields), added])
        self.attempt("apply fields", lambda: apply_fields(self.corpus, fields), {SEALED: self.sealed})

    def seal(self):
        kept = [side for side in self.sides if side.state == "verified"]
        freed = find_held(self.sides).intersection(kept) - find_held(kept)
        refusals = {"No side is verified": not kept and not self.sealed, "Decide on them first": freed}
        if self.attempt("seal", lambda: seal.seal(self.corpus, seal.plan_seal(self.corpus)), refusals):
            self.remove([side for side in self.sides if side not in kept])
            self.sealed = True

    @invariant()
    def the_corpus_is_as_the_model_says(self):
        with self.corpus.read() as connection:
            rows = {table.name: connection.execute(table.select()).mappings().all() for table in TABLES}
        assert not self.refused or rows == self.proved, "a refused step changed something"
        self.refused = False
        self.assert_rows(rows)
        if rows == self.proved:
            return
        self.proved = rows
        self.assert_who_may_leave()
        assert set(self.corpus.vault.ids()) == {row["id"] for row in rows["objects"] if not row["retired"]}
        for side in self.sides:
            if side.state == "verified":
                self.assert_audio(side)
        assert check(self.corpus).faults == []

    def assert_rows(self, rows):
        stored = {row["id"]: (row["state"], row["review"], row["speaker"]) for row in rows["sides"]}
        assert stored == {side.id: (side.state, side.review, side.speaker.id) for side in self.sides}
        marked = [row for row in rows["spans"] if row["kind"] != "echo"]
        spans = {(row["side"], Span(row["start"], row["stop"], row["kind"])) for row in marked}
        assert spans == {(side.id, span) for side in self.sides for span in side.spans}
        verified = {side.id for side in self.sides if side.state == "verified"}
        assert {row["side"] for row in rows["releases"]} == verified
        assert self.corpus.sealed == self.sealed

    def assert_who_may_leave(self):
        held = find_held(self.sides)
        assert {row[0] for row in restrict.list_held(self.corpus).rows} == {side.id for side in held}
        releasable = load_side_table(self.corpus, columns=["side"], releasable=True)["side"].to_pylist()
        assert set(releasable) == {side.id for side in self.sides if side.vouched_for and side not in held}

    def assert_audio(self, side):
        samples = released_samples(self.corpus, side.id)
        for party in side.call.sides:
            for name in party.spans - {COUGH}:
                assert not samples[name.start : name.end].any()
        if not any(other.vouched_for for other in side.others):
            assert not samples[SPEAKS["b" if side.channel == "a" else "a"]].any()
        unchanged = samples == side.source
        assert (unchanged | (samples == 0)).all()
        for name in side.call.names:
            unchanged[name.start - FRAME : name.end + NAME_REACH] = True
        assert unchanged[SPEAKS[side.channel]].all()


def walk(number=1):
    """Gives how often each step was done, or met each refusal."""
    outcomes = Counter()
    # Shrinking would replay a failing walk hundreds of times.
    options = settings(
        max_examples=WALKS,
        stateful_step_count=STEPS_IN_A_WALK,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
        report_multiple_bugs=False,
    )
    run_state_machine_as_test(seed(number)(lambda: Walk(outcomes)), settings=options)
    return outcomes


def find_untried(outcomes):
    """The steps that were only ever refused, and the main refusals that never came up."""
    done = {step for step, outcome in outcomes if outcome == "done"}
    met = {outcome for _, outcome in outcomes}
    main_refusals = {SEALED, FOR_MANAGERS, SHARED, NOT_ANNOTATED, ERASED_FILE}
    return ({step for step, _ in outcomes} - done) | (main_refusals - met)


def test_every_step_has_the_result_or_the_refusal_that_the_model_predicts():
    outcomes = Counter()
    # What a seed gives depends on the version of Hypothesis, so it takes as many as are needed.
    for number in range(1, 6):
        outcomes += walk(number)
        if not find_untried(outcomes):
            break
    assert find_untried(outcomes) == set()


def test_the_walk_fails_if_erasing_is_always_refused(monkeypatch):
    def refuse(*_):
        raise NotAllowed("Not today.")

    monkeypatch.setattr(erase, "erase", refuse)
    with pytest.raises(AssertionError, match="erase was refused"):
        walk()
