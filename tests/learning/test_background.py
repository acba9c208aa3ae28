"""The setting `learn`, in `maintain` and `check`, and what is stored of a run."""

import pytest

from mindfile import Workspace
from mindfile.testing import fact
from support import HOME, contents, stored, texts

VEGAN = fact("Is vegan", "I am vegan")
DATA = ".mindfile/spaces/"


def test_maintain_learns_from_idle_conversations_only_if_it_is_on(ws, memory, model, clock):
    handles = [
        memory,
        ws.agent("support", person="Ann"),
        ws.agent("support", person="bo", channel="x"),
    ]
    for handle in handles:
        handle.turn("I am vegan", conversation="c").reply("Noted.")
    clock.advance(minutes=9)
    ws.configure(learn=True)
    assert not ws.maintain().learned
    clock.advance(minutes=1)
    ws.configure(learn=False)
    assert not ws.maintain().learned
    ws.configure(learn=True)
    model.reply(*[[VEGAN]] * 3)
    report = ws.maintain()
    assert f"learned from {HOME}conversations/c.jsonl. Facts: 1 kept." in str(report)
    assert [texts(one.notes()) for one in handles] == [["Is vegan"], ["Is vegan"], ["bo: Is vegan"]]
    assert str(ws.maintain()) == "Nothing was due." and len(model.prompts) == 3


def test_a_channel_is_learned_under_the_policy_of_the_agent_that_spoke(ws, model, clock):
    ws.configure(learn=True)
    ws.configure("careful", approve_writes=True)
    memory = ws.agent("careful", person="bo", channel="x")
    memory.turn("I am vegan", conversation="c").reply("Noted.")
    clock.advance(hours=1)
    model.reply([VEGAN])
    assert ws.maintain().to_review == {"channels/x/MEMORY.md": 1} and not memory.notes()


def test_the_later_of_two_conversations_wins(ws, memory, model, clock):
    ws.configure(learn=True)
    for name, town in (("z", "Leeds"), ("a", "York")):
        memory.turn(f"I live in {town}", conversation=name)
        clock.advance(hours=1)
    model.reply(
        [fact("Lives in Leeds", "in Leeds")],
        [fact("Lives in York", "in York", replaces="Lives in Leeds")],
    )
    ws.maintain()
    assert texts(memory.notes()) == ["Lives in York"]


def test_two_hosts_at_once_make_one_call(ws, open_ws, memory, model, clock):
    ws.configure(learn=True, digest=False, backup=False)
    memory.turn("I am vegan", conversation="c")
    clock.advance(hours=1)
    model.reply(lambda _: (open_ws(model=model).maintain(), [VEGAN])[1])
    assert ws.maintain().learned and len(model.prompts) == 1


def test_a_conversation_that_keeps_failing_is_tried_ever_less_often(ws, memory, model, clock):
    ws.configure(learn=True)
    memory.turn("I am vegan", conversation="c")
    model.reply(*["Sorry"] * 4, [VEGAN])
    tasks = []
    for _ in range(12):
        clock.advance(minutes=5)
        tasks += [failure.task for failure in ws.maintain().failures]
    assert tasks == ["learn"] * 4
    clock.advance(hours=1)
    assert ws.maintain().learned


def test_before_a_compaction_it_learns_but_not_in_every_turn(ws, memory, model, clock, caplog):
    memory.turn("I am vegan", conversation="c")
    assert memory.before_compaction("c") is None
    ws.configure(learn=True)
    model.reply([VEGAN], OSError("down"))
    assert memory.before_compaction("c").kept
    memory.turn("And more", conversation="c")
    assert memory.before_compaction("c") is None and len(model.prompts) == 1
    clock.advance(minutes=10)
    assert memory.before_compaction("c") is None and "down" in caplog.text


def test_check_says_when_it_is_on_and_cannot_run(ws, open_ws, memory, clock):
    assert not open_ws().check()
    ws.configure("support", learn=True)
    assert not ws.check()
    (finding,) = open_ws().check()
    assert finding.kind == "learning" and "'support', but there is no model" in finding.message
    memory.turn("I am vegan")
    clock.advance(hours=1)
    assert open_ws(settings={"backup": False}).maintain().learning_waiting == 1
    ws.configure(deny=["write"])
    assert "deny" in memory.check()[0].message and ws.maintain().ok


def test_old_diaries_go(ws, memory, hear, clock):
    hear("I am vegan", VEGAN)
    clock.advance(days=91)
    assert [one.what for one in ws.maintain().trimmed if one.what == "diaries"]
    assert not memory.learning_diaries() and memory.why("Is vegan").sources


def test_purging_a_learned_note_takes_its_source_and_its_diary_line(ws, memory, hear):
    job = fact("Is interviewing at Norvik Marine", "a chat with Norvik Marine about a job")
    hear("I am vegan. I have a chat with Norvik Marine about a job.", VEGAN, job)
    memory.purge(memory.notes()[1])
    assert not [path for path, data in contents(ws).items() if b"Norvik" in data]
    assert stored(ws, DATA + HOME + "sources").count(b"source ") == 1
    assert memory.why("Is vegan").sources[0].quote == "I am vegan"


def test_a_source_follows_a_purge_of_some_of_its_words(memory, hear):
    hear(
        "I met Torvald Eike at the chess club",
        fact("Knows Torvald Eike from chess", "Eike at the chess"),
    )
    memory.purge("Torvald Eike")
    assert memory.why(memory.notes()[0]).sources[0].quote == "I met (purged) at the chess club"


def test_purging_a_conversation_takes_all_that_learning_stored_of_it(ws, memory, hear):
    hear("I am vegan. I fear geese.", VEGAN, fact("Fears 9 geese", "I fear geese"))
    memory.purge(conversation="c")
    assert not [path for path, data in contents(ws).items() if b"geese" in data or "/c." in path]
    assert not stored(ws, DATA + HOME + "sources") and not memory.why("Is vegan").sources


def test_an_erasure_reaches_what_was_learned_in_a_channel(ws, model, hear):
    ann, bob = (ws.agent("support", person=one, channel="x") for one in ("ann", "bob"))
    hear("I am vegan", VEGAN, to=ann)
    hear("I fear geese", fact("Fears geese", "I fear geese"), fact("Fears 9 swans", "fear"), to=bob)
    ws.erase(person="bob")
    assert not [path for path, data in contents(ws).items() if b"swans" in data]
    assert stored(ws, DATA + "channels/x/sources").count(b"source ") == 1
    assert not ann.learn("c").kept and len(model.prompts) == 2


@pytest.mark.parametrize("agent", [None, "support"])
def test_a_backup_and_an_export_have_it_all(ws, model, hear, tmp_path, agent):
    hear("I am vegan", VEGAN, to=ws.agent("support", person="ann"))
    exported = ws.export_person("ann").files
    assert all(any(path.endswith(end) for path in exported) for end in ("sources", "c.diary"))
    ws.backup(tmp_path / "b.zip", agent=agent)
    with Workspace.restore(tmp_path / "b.zip", tmp_path / "new", model=model) as restored:
        ann = restored.agent("support", person="ann")
        assert ann.why("Is vegan").sources and ann.learning_diaries()
        assert not ann.learn("c").kept and len(model.prompts) == 1
