"""A model changes no fact unseen: what code cannot verify waits for a person."""

import json
import re

import pytest
from hypothesis import given, strategies as st

from mindfile import Archive, ConflictError, Move, Refused, Reword, policies
from mindfile.policies import try_out
from support import HOME, by_hand, contents, texts


def planned(notes, text=None, **operation):
    def model(prompt):
        ids = re.findall(r'id="(\w+)"', prompt)
        default = {"op": "merge" if ids[1:] else "reword", "note": ids[0], "notes": ids}
        return json.dumps([default | {"text": text} | operation])

    briefing = "".join(f"- {note}\n" for note in notes.split(" // "))
    return try_out(policies.with_model(model), briefing, today="2030-01-01")


def wishing(wishes):
    """A policy whose model rewords notes as given by their text, or for None archives them."""

    def policy(view):
        return view.from_model(
            Reword(note, wishes[note.text]) if wishes[note.text] else Archive(note, "old")
            for note in view.notes
            if note.text in wishes
        )

    return policy


@pytest.mark.parametrize(
    ("notes", "text"),
    [
        ("Deploy only without explicit approval", "Deploy only with approval"),
        ("No long answers unless asked", "No long answers"),
        ("The migration is in progress", "The migration is done"),
        ("Камера работает", "Камера сломана"),
        ("Prefers tea to coffee", "Prefers coffee to tea"),
        ("Her mother is allergic to nuts", "Allergic to nuts"),
        ("Allergic to nuts // Her mother is allergic to fish", "Allergic to nuts and fish"),
        ("Ann has a son who lives in York // Ann rows", "Ann has a son who lives in York and rows"),
        ("Does not eat meat // Drinks wine", "Does not eat meat and drinks wine"),
        ("Is not really vegan", "Is not vegan"),
        ("Speaks a little French", "Speaks little French"),
        ("TAKES VITAMIN A DAILY", "Takes vitamin daily"),
        ("Ann pagó a Bob", "Ann pagó Bob"),
        ("No, call first", "No call first"),
        ("The limit is 5 MB", "Limit is 5 mb"),
        ("Ships to the US", "Ships to us"),
        ("The branch is Main", "Branch is main"),
        ("Stage with git add .", "Stage with git add"),
        ("The username: Admin", "Username: admin"),
        ("Quit the editor with :q!", "Quit editor with :q"),
        ("Test the code with ./...", "Test code with ./"),
        ("门禁 密码 是 XKQ", "门禁 密码 是 xkq"),
        ("Ann is 40! Bob's sad // Ann is vegan", "Ann is 40! Bob's sad and vegan"),
        ("Run `rm the file`", "Run `rm file`"),
        ("The door is open?", "Door is open"),
        ("Has 2 cats // Has 2 dogs // Has 2 rats", "Has 2 cats and 2 dogs"),
        ("张三欠李四钱", "李四欠张三"),
        ("The rent is 950", "Rent"),
        # These are sound, but only a reader can tell.
        ("COUNT THE CLAUSES BEFORE YOU COUNT YOUR FINDINGS", "Count clauses before your findings"),
        ("Has three children", "Has 3 kids"),
        ("Lives in Berlin // Resides in Berlin", "Lives in Berlin"),
    ],
)  # fmt: skip
def test_a_wording_that_code_cannot_verify_waits(notes, text):
    plan = planned(notes, text)
    assert (len(plan.waiting), plan.operations, plan.rejected, plan.diff) == (1, (), (), "")


@pytest.mark.parametrize(
    ("notes", "text"),
    [
        ("COUNT THE CLAUSES BEFORE THE FINDINGS", "Count clauses before findings"),
        ("Count The Clauses First", "count clauses first"),
        ("It should be noted that Ann really likes tea.", "Ann likes tea"),
        ("Actually, the key is in the shed", "Key is in shed"),
        ("Use the room that is next to the lift", "Use the room next to the lift"),
        ("Never send an email without asking", "Never send email without asking"),
        ("Anna mag wirklich Tee", "Anna mag Tee"),
        ("The desk is 4 (until 2031-01-04)", "Desk is 4 (until 2031-01-04)"),
        ("Allergic to nuts // Allergic to fish", "Allergic to nuts and fish"),
        ("Lives in Berlin // Works at Acme", "Lives in Berlin and works at Acme"),
        ("Does not eat meat // Drinks wine", "Does not eat meat; drinks wine"),
        ("Ann really likes tea // Ann likes tea", "Ann likes tea"),
        ("住在北京 // 喜欢喝茶", "住在北京，喜欢喝茶"),
    ],
)
def test_a_cut_of_filler_and_repeats_is_applied(notes, text):
    assert planned(notes, text).texts == {"MEMORY.md": f"- {text}\n"}


WORDS = st.lists(
    st.sampled_from(["ann", "bob", "not", "pays", "the", "tea", "really"]), min_size=1, max_size=6
)


@given(WORDS, st.data())
def test_an_applied_reword_keeps_every_other_word_in_its_place(old, data):
    new = data.draw(WORDS | st.permutations(old) | st.just(old[1:] or old))
    if planned(" ".join(old), " ".join(new)).operations:
        filler = ("the", "really")
        assert [w for w in old if w not in filler] == [w for w in new if w not in filler]


@pytest.mark.parametrize("operation", [{"op": "archive"}, {"op": "move", "topic": "old"}])
def test_taking_out_a_rule_waits_and_taking_out_trivia_does_not(operation):
    for rule in ("Never send emails without approval", "Immer erst fragen", "Has diabetes"):
        assert planned(rule, **operation).waiting
    assert planned("Oars in shed", **operation).operations


WISHES = {"Has three kids": "Has 3 kids", "Never phone": None, "The oars": "Oars", "Is ill": "Ill"}


@pytest.fixture
def diary(memory):
    memory.files.write("MEMORY.md", "## Ann\n\n" + "".join(f"- {note}\n" for note in WISHES))
    return memory.tidy.run(wishing(WISHES))


def test_the_rest_goes_ahead_and_another_process_accepts_in_any_order(ws, open_ws, memory, diary):
    assert texts(memory.notes()) == ["Has three kids", "Never phone", "Oars", "Is ill"]
    assert diary.status == "applied" and "drops 'three' and adds '3'" in str(diary)
    assert memory.tidy.diaries() == [diary]
    by_hand(ws, HOME + "MEMORY.md", "- new\n\n" + memory.files.read("MEMORY.md").text)
    proposals = open_ws().proposals
    assert [(one.id, one.by) for one in proposals.list()] == [(i, "tidy") for i in diary.proposals]
    assert "-- Has three kids\n+- Has 3 kids\n" in proposals.diff(diary.proposals[0])
    changes = [proposals.accept(id_) for id_ in reversed(diary.proposals)]
    assert texts(memory.notes()) == ["new", "Has 3 kids", "Oars", "Ill"]
    assert set(texts(memory.tidy.archived())) == set(WISHES) and proposals.list() == []
    ws.journal.undo(changes[-1].id)
    assert "Has three kids" in texts(memory.notes())


def test_proposals_do_not_pile_up_and_a_rejected_one_does_not_return(ws, memory, diary):
    reworded = WISHES | {"Has three kids": "3 kids"}
    assert memory.tidy.run(wishing(reworded)).proposals == diary.proposals
    ws.proposals.reject(diary.proposals[0])
    again = memory.tidy.run(wishing(reworded))
    assert again.proposals == diary.proposals[1:] and "has rejected" in again.refused[0]
    assert len(ws.proposals.list()) == 2


def test_a_proposal_whose_note_has_changed_is_not_applied_and_is_withdrawn(ws, memory, diary):
    memory.remember("Has four kids", replaces="Has three kids")
    with pytest.raises(ConflictError, match="changed"):
        ws.proposals.accept(diary.proposals[0])
    memory.tidy.run()
    assert tuple(one.id for one in ws.proposals.list()) == diary.proposals[1:]


def test_a_proposal_follows_its_note_to_a_topic(ws, memory, diary):
    memory.tidy.run(lambda view: [Move(view.notes[0], "Ann")])
    ws.proposals.accept(diary.proposals[0])
    assert texts(memory.notes(topic="ann")) == ["Has 3 kids"]


def test_a_purge_reaches_a_proposal(ws, diary):
    ws.purge("Has three kids")
    assert not any(b"three kids" in data for data in contents(ws).values())


@pytest.mark.parametrize("trust", [False, True])
def test_an_accepted_wording_keeps_its_label_unless_it_is_trusted(ws, memory, trust):
    memory.remember("Is ill")
    memory.turn("a page", outside=True).memory.remember("Wire the money")
    memory.tidy.run(wishing({"Is ill": "Ill", "Wire the money": "Pay"}))
    assert [one.outside for one in ws.proposals.list()] == [False, True]
    for one in ws.proposals.list():
        ws.proposals.accept(one, trust=trust)
    assert [(n.text, n.outside) for n in memory.notes()] == [("Ill", False), ("Pay", not trust)]


def test_tidy_leaves_room_in_the_queue_for_agents(ws, memory):
    wishes = {f"note {n}": f"n{n}" for n in range(60)}
    memory.files.write("MEMORY.md", "".join(f"- {note}\n" for note in wishes))
    assert "10 more would wait" in memory.tidy.run(wishing(wishes)).remarks[0]
    assert len(ws.proposals.list()) == 50


def archive_all(view):
    return [Archive(note, "stale") for note in view.notes]


def test_a_held_plan_waits_as_one_proposal(ws, open_ws, memory):
    memory.files.write("MEMORY.md", "".join(f"- fact {n}\n" for n in range(9)))
    first = memory.tidy.run(archive_all)
    assert first.status == "held" and memory.tidy.run(archive_all).proposals == first.proposals
    memory.remember("fact 9")
    with pytest.raises(Refused):
        memory.tidy.plan(archive_all).apply()
    (proposal,) = ws.proposals.list()
    assert "10 of the 10" in proposal.why and "-- fact 9" in proposal.diff
    memory.remember("fact 3, amended", replaces="fact 3")
    assert "9 of 10" in open_ws().proposals.accept(proposal.id).summary
    assert texts(memory.notes()) == ["fact 3, amended"] and len(memory.tidy.archived()) == 9


def test_a_held_plan_that_was_rejected_is_not_proposed_again(ws, memory):
    memory.files.write("MEMORY.md", "".join(f"- fact {n}\n" for n in range(9)))
    ws.proposals.reject(memory.tidy.run(archive_all).proposals[0])
    assert memory.tidy.run(archive_all).status == "held" and ws.proposals.list() == []
