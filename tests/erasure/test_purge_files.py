import pytest

from mindfile import InvalidInputError, NotAllowedError, NotFoundError
from support import HOME, by_hand, contents, texts


def test_a_file_goes_with_its_history_under_every_name(ws, holders, check_journal):
    ws.files.write("agents/a/first-name.md", "- quokka one\n")
    ws.files.edit("agents/a/first-name.md", "quokka one", "wombat")
    ws.files.move("agents/a/first-name.md", "agents/a/second-name.md")
    moved = ws.files.move("agents/a/second-name.md", "wiki/third-name.md")
    ws.files.append("wiki/third-name.md", "- numbat\n")
    other = ws.files.write("wiki/other.md", "- stays\n")

    result = ws.purge(path="wiki/third-name.md")

    assert result.removed == ("wiki/third-name.md",)
    for word in ("quokka", "wombat", "numbat", "first-name", "second-name", "third-name"):
        assert holders(ws, word) == []
    check_journal(ws)
    assert not ws.journal.undo(moved.id).changed
    assert ws.journal.undo(other.id).changed


def test_another_file_of_an_earlier_name_keeps_its_history(ws, memory, holders, check_journal):
    memory.files.write("a.md", "- before it\n")
    memory.files.delete("a.md")
    memory.files.write("a.md", "- quokka\n")
    memory.files.move("a.md", "b.md")
    memory.files.write("a.md", "- after it\n")
    memory.purge(path="b.md")
    assert holders(ws, "quokka") == []
    versions = [change.files[0].after for change in memory.journal.history("a.md")]
    assert versions == ["- after it\n", None, "- before it\n"]
    check_journal(ws)


def test_a_deleted_file(ws, memory, holders):
    memory.files.write("Plan.md", "- quokka\n")
    deleted = memory.files.delete("Plan.md")
    assert memory.purge(path="plan.md").found
    assert holders(ws, "quokka") == []
    with pytest.raises(NotFoundError):
        memory.journal.undo(deleted.id)
    assert not memory.purge(path="plan.md").found


@pytest.mark.parametrize("is_journaled", [False, True])
def test_a_file_renamed_by_hand(ws, memory, holders, is_journaled):
    memory.files.write("a.md", "- wombat\n")
    memory.files.edit("a.md", "wombat", "quokka")
    by_hand(ws, HOME + "a.md", None)
    by_hand(ws, HOME + "b.md", "- quokka\n")
    by_hand(ws, HOME + "b.md~", "- quokka\n")
    if is_journaled:
        memory.journal.entries()
    memory.purge(path="b.md")
    assert holders(ws, "quokka") == holders(ws, "wombat") == []


def test_its_notes_leave_the_archive_and_the_past_of_other_files(ws, memory, holders):
    memory.remember("Quokka allergy is severe")
    memory.remember("Likes strong tea")
    memory.forget("Quokka allergy is severe")
    memory.files.write("memory/health.md", "- Quokka allergy is severe\n- Likes strong tea\n")
    memory.files.write("memory/archive.md", "- Quokka allergy is severe\n- Unrelated\n")
    result = memory.purge(path="memory/health.md")
    assert holders(ws, "quokka") == []
    assert texts(memory.notes()) == ["Likes strong tea"]
    assert texts(memory.notes(path="memory/archive.md")) == ["Unrelated"]
    assert ("copy", "MEMORY.md") in [(one.kind, one.path) for one in result.remaining]


def test_a_binary_file(ws, memory, holders):
    by_hand(ws, HOME + "scan.pdf", b"%PDF\0\1\2\3\4quokka")
    assert memory.purge(path="scan.pdf").removed == ("scan.pdf",)
    assert holders(ws, "quokka") == []


def test_the_rest_of_a_turn_can_be_undone(memory):
    with memory.turn("hi") as turn:
        turn.memory.remember("Likes tea")
        turn.memory.remember("Quokka", topic="pets")
    memory.purge(path="memory/pets.md")
    memory.journal.undo(turn.id)
    assert memory.files.list() == []


@pytest.mark.parametrize("id_", ["quokka", "Quokka Chat/1", "quokka" + "é" * 80])
@pytest.mark.parametrize("through_workspace", [False, True])
def test_a_conversation(ws, memory, holders, check_journal, id_, through_workspace):
    chat = memory.conversation(id_)
    chat.add("wombat", id="1")
    chat.add("numbat", id="2")
    rewound = chat.rewind("1")
    stem = rewound.paths[0].removeprefix("conversations/").removesuffix(".jsonl")
    memory.files.write(f"digests/{stem}.md", "About a bilby.\n")
    memory.conversation("other").add("stays")
    chat.messages()
    memory.recall.search("wombat")

    (ws if through_workspace else memory).purge(conversation=id_)

    for word in ("quokka", "wombat", "numbat", "bilby"):
        assert holders(ws, word) == []
    assert memory.conversations() == ["other"]
    assert not memory.recall.search("wombat")
    assert chat.add("anew", id="1").text == "anew"
    check_journal(ws)


def test_the_workspace_does_not_guess_between_conversations(ws):
    for person in ("ann", "bob"):
        ws.agent("support", person=person).conversation("1").add("hello")
    with pytest.raises(InvalidInputError, match="2 memories"):
        ws.purge(conversation="1")
    ws.purge(path="people/ann/agents/support/conversations/1.jsonl")
    assert ws.purge(conversation="1").removed == (
        "people/bob/agents/support/conversations/1.jsonl",
    )


@pytest.mark.parametrize(
    "path",
    ["@/AGENTS.md", "SOUL.md", f"@/{HOME}MEMORY.md", f"@/{HOME}conversations/c.jsonl", "@/x/y.md"],
)
def test_only_what_the_audience_may_write(ws, memory, path):
    memory.remember("Likes tea")
    memory.conversation("c").add("hello")
    before = contents(ws)
    with pytest.raises(NotAllowedError):
        ws.agent("support", person="ann").purge(path=path)
    assert contents(ws) == before


@pytest.mark.parametrize("path", ["mindfile.toml", HOME + "memory"])
def test_settings_and_folders_are_refused(ws, memory, path):
    memory.log("Sent the quote")
    with pytest.raises(InvalidInputError, match="Purge"):
        ws.purge(path=path)


@pytest.mark.parametrize("id_", ["one", "A long id " * 20], ids=["short", "long"])
def test_a_conversation_takes_those_of_its_sub_agents_along(ws, holders, check_journal, id_):
    for agent, level in (("support", 0), ("support", 1), ("research", 1), ("reader", 2)):
        memory = ws.agent(agent, person="ann")
        memory.turn("My bilby is ill", conversation=id_ + "/subagents" * level)
        memory.turn("Unrelated", conversation=id_ + "/other")
    bobs = ws.agent("research", person="bob").conversation(id_ + "/subagents")
    bobs.add("Not in her conversation")

    ws.purge(conversation=id_)

    assert holders(ws, "bilby") == []
    assert len(bobs.messages()) == len(memory.conversation(id_ + "/other").messages()) == 1
    check_journal(ws)


def test_a_handle_purges_the_sub_agents_in_its_own_memory_and_names_the_rest(ws, memory, holders):
    memory.conversation("one").add("My bilby is ill")
    memory.conversation("one/subagents").add("Look up bilby diseases")
    ws.agent("research").conversation("one/subagents").add("Read about the bilby")
    assert "sub-agent" in str(memory.purge(conversation="one"))
    assert [path.split("/")[1] for path in holders(ws, "bilby")] == ["research"]
    ws.purge(conversation="one")
    assert holders(ws, "bilby") == []
