import shutil

import pytest
from sqlalchemy import delete, insert, select, update

from corpus.errors import BadInput, Damaged, NotAllowed, Stale
from corpus.records.recording_rows import load_side
from corpus.records.stored_audio import read_source_blocks
from corpus.store import log, tables
from corpus.store.corpus import Corpus
from corpus.store.keys import Identity, PublicKey
from corpus.store.members import add_member, change_member, remove_member
from corpus.store.roster import Membership, Right, wrapping_context
from tests.builders import add_call, annotate, in_sql, join, new_corpus, released_samples, verify


def test_each_role_is_handed_only_its_keys(lab):
    held = {}
    for role in ("manager", "annotator", "analyst"):
        with join(lab, role, f"new {role}") as theirs, lab.read() as connection:
            wrapped = select(tables.wrapped_keys.c.name).where(tables.wrapped_keys.c.member == theirs.me.id)
            held[role] = set(connection.scalars(wrapped))
            assert set(theirs.keys.held) == held[role]
    assert held == {
        "manager": {"pseudonym", "source", "release"},
        "annotator": {"source", "release"},
        "analyst": {"release"},
    }


def test_an_analyst_opens_anonymised_audio_and_no_original(lab):
    side, _ = add_call(lab)
    annotate(lab, side)
    verify(lab, side)
    with join(lab, "analyst") as analyst:
        assert len(released_samples(analyst, side)) == 64_000
        recording = load_side(analyst, side)
        with pytest.raises(NotAllowed, match="source key"):
            next(read_source_blocks(analyst.vault, recording))
        # Nor does it help to pass the one key off as the other.
        analyst.keys.held["source"] = analyst.keys.held["release"]
        with pytest.raises(Damaged):
            analyst.vault.read(recording.originals[0].object)


def test_a_removed_member_is_shut_out_and_cannot_read_what_comes_after(lab):
    before, _ = add_call(lab)
    with join(lab, "annotator") as gone, join(lab, "annotator", "stays") as stays:
        kept_vault = gone.vault
        remove_member(lab, "annotator")
        with pytest.raises(NotAllowed, match="not a member"):
            gone.require(Right.READ)
        after, _ = add_call(lab)
        annotate(stays, after)
        verify(lab, after)
        recording = load_side(stays, after)
        for id in (recording.originals[0].object, recording.side(after).release.object):
            assert stays.vault.read(id)
            with pytest.raises(Damaged):
                kept_vault.read(id)
        assert stays.vault.read(load_side(stays, before).originals[0].object).startswith(b"RIFF")
    with lab.read() as connection:
        assert gone.me.id not in set(connection.scalars(select(tables.wrapped_keys.c.member)))


def test_an_object_under_a_key_that_someone_lost_meanwhile_is_not_kept(lab):
    join(lab, "annotator").close()
    early = lab.vault.put("source", b"written before the removal")
    change_member(lab, "annotator", "analyst")
    with pytest.raises(Stale, match="new keys"), lab.write() as tx:
        tx.keep([early])


def test_pseudonyms_and_codes_outlive_new_keys(lab):
    before = lab.keys.pseudonym("number", "+447700900500"), lab.keys.code("session", "one")
    join(lab, "manager", "second").close()
    remove_member(lab, "second")
    assert lab.keys.generation("source") == 2
    assert (lab.keys.pseudonym("number", "+447700900500"), lab.keys.code("session", "one")) == before


def test_the_last_manager_stays(lab):
    for leave in (lambda: remove_member(lab, "manager"), lambda: change_member(lab, "manager", "analyst")):
        with pytest.raises(NotAllowed, match="without a manager"):
            leave()
    with join(lab, "manager", "successor") as successor:
        remove_member(lab, "manager")
        successor.require(Right.MANAGE)
    with pytest.raises(NotAllowed):
        lab.require(Right.READ)


def test_a_member_row_written_in_sql_gains_nothing(lab):
    stranger = Identity.generate()
    row = {"id": stranger.public.id, "name": "stranger", "role": "manager", "key": str(stranger.public)}
    with join(lab, "analyst") as analyst:
        promoted = update(tables.members).where(tables.members.c.id == analyst.me.id).values(role="manager")
        in_sql(lab, insert(tables.members).values(row), promoted)
        with Corpus.open(lab.folder, analyst.identity) as again, pytest.raises(NotAllowed):
            again.require(Right.MANAGE)
    remove_member(lab, "analyst")  # hands every key out again
    with lab.read() as connection:
        assert set(connection.scalars(select(tables.wrapped_keys.c.member))) == {lab.me.id}
    with pytest.raises(NotAllowed, match="not a member"):
        Corpus.open(lab.folder, stranger)


def test_a_roster_that_no_manager_signed_is_refused(lab):
    with join(lab, "annotator") as annotator, annotator.write() as tx:
        roster = annotator.history.current
        roster.memberships[annotator.me.id] = Membership(annotator.identity.public, "manager", "")
        log.append(
            tx.connection, tx.head, annotator.identity, "member change", {"roster": roster.as_details()}, {}
        )
    with pytest.raises(Damaged, match="not a manager's signed"):
        Corpus.open(lab.folder)


def test_a_planted_key_is_refused(lab):
    planted = lab.identity.public.wrap(b"k" * 32, wrapping_context(lab.history.current, "source", 1))
    in_sql(
        lab, update(tables.wrapped_keys).where(tables.wrapped_keys.c.name == "source").values(wrapped=planted)
    )
    with pytest.raises(Damaged, match="not the corpus's"):
        Corpus.open(lab.folder)


def test_a_removal_cannot_be_undone_by_deleting_its_entry(lab):
    join(lab, "analyst").close()
    remove_member(lab, "analyst")
    in_sql(lab, delete(tables.log).where(tables.log.c.action == "member remove"))
    with pytest.raises(Damaged, match="that you have seen is gone"):
        Corpus.open(lab.folder)


def test_a_database_with_another_founder_is_refused_in_a_known_place(tmp_path):
    with (
        new_corpus(tmp_path / "lab") as real,
        new_corpus(tmp_path / "forged", identity=Identity.generate()) as forged,
    ):
        add_member(forged, "victim", "manager", real.identity.public)
    shutil.copy(tmp_path / "forged/corpus.sqlite", tmp_path / "lab")
    with pytest.raises(Damaged, match="another founder"):
        Corpus.open(tmp_path / "lab")


def test_a_mistyped_public_key_is_refused():
    text = str(Identity.generate().public)
    assert str(PublicKey.parse(f" {text[:50]}\n{text[50:].upper()} ")) == text
    for wrong in (text[:-1], text[:20] + ("a" if text[20] != "a" else "b") + text[21:], "", "é" * 119):
        with pytest.raises(BadInput, match="whoami --key"):
            PublicKey.parse(wrong)


def test_an_identity_is_private_and_is_never_overwritten(tmp_path):
    made = Identity.load(path := tmp_path / "new" / "identity")
    assert path.stat().st_mode & 0o777 == 0o600
    assert Identity.load(path).public == made.public
    path.chmod(0o644)
    with pytest.raises(NotAllowed, match="chmod 600"):
        Identity.load(path)
    path.write_text("my notes")
    with pytest.raises(BadInput, match="not an identity"):
        Identity.load(path)
    assert path.read_text() == "my notes"
