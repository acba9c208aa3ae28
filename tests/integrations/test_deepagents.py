import pytest
from deepagents import create_deep_agent
from deepagents.backends import CompositeBackend, FilesystemBackend, StateBackend
from deepagents.middleware.summarization import SummarizationMiddleware
from hosts import DeepAgents
from langgraph.checkpoint.memory import InMemorySaver
from scripted import play
from scripted_langchain import ScriptedChat

from mindfile import InvalidInputError
from mindfile.integrations.deepagents import MindfileBackend, MindfileMiddleware
from support import HOME, by_hand, stored, texts

ANNS = "people/ann/agents/support/MEMORY.md"
READ = ("read_file", {"file_path": "/memories/MEMORY.md"})
FILES = {
    "MEMORY.md": "- oars in shed\n- a.b\n",
    "memory/boats.md": "oars\nsails\noars again\n",
    "memory/old/[x].txt": "Oars\noars\n",
    "memory2/boats.md": "no oars\n",
}


@pytest.fixture
def files(ws, memory):
    for name, text in FILES.items():
        by_hand(ws, HOME + name, text)
    return MindfileBackend(memory)


@pytest.fixture
def reference(tmp_path):
    made = FilesystemBackend(tmp_path / "reference", virtual_mode=True)
    for name, text in FILES.items():
        made.write(f"/{name}", text)
    return made


def paths(entries):
    return sorted((entry["path"], entry.get("line"), entry.get("text")) for entry in entries)


@pytest.mark.parametrize("path", ["/", "/memory", "/memory/", "/memory/old"])
def test_it_finds_what_the_frameworks_own_backend_finds(files, reference, path):
    assert paths(files.ls(path).entries) == paths(reference.ls(path).entries)
    for glob in ("*.md", "**/*.txt", "old/*", "/boats.md", "*.{md,txt}"):
        assert paths(files.glob(glob, path).matches) == paths(reference.glob(glob, path).matches)
    for pattern, glob in [("oars", None), ("oars", "*.md"), ("a.b", None), ("o.rs", None)]:
        ours, theirs = (one.grep(pattern, path, glob).matches for one in (files, reference))
        assert paths(ours) == paths(theirs)


def test_reading_editing_and_deleting(ws, files):
    assert files.read("/memory/boats.md", 1, 1).file_data["content"] == "sails\n"
    assert "occurs 2 times" in files.edit("/memory/boats.md", "oars", "rope").error
    assert files.edit("/memory/boats.md", "oars", "rope", replace_all=True).occurrences == 2
    assert stored(ws, HOME + "memory/boats.md") == b"rope\nsails\nrope again\n"
    assert files.grep("rope", "/memory/boats.md", max_count=1).truncated
    assert not files.grep("rope", "/memory/boats.md", max_count=2).truncated
    assert not files.grep("ROPE", "/memory/boats.md").matches
    assert len(files.grep("ROPE", "/memory/boats.md", ignore_case=True).matches) == 2
    assert files.delete("/memory").path == "/memory"
    assert paths(files.glob("boats.md").matches) == [("/memory2/boats.md", None, None)]


def test_uploads_and_downloads_answer_one_by_one(files):
    uploads = files.upload_files([("/a.md", "thé".encode()), ("/b.png", b"\xff\xd8")])
    assert uploads[0].error is None and "not UTF-8" in uploads[1].error
    downloads = files.download_files(["/a.md", "/b.png", "/../x"])
    assert [one.error for one in downloads] == [None, "file_not_found", "permission_denied"]
    assert downloads[0].content == "thé".encode()


@pytest.mark.parametrize("path", ["/../other/MEMORY.md", "/@/people/bo/ABOUT.md", "/.mindfile"])
def test_a_path_out_of_reach_is_an_error_result(files, path):
    results = [files.ls(path), files.read(path), files.write(path, "x"), files.delete(path)]
    results += [files.edit(path, "a", "b"), files.glob("*", path), files.grep("a", path)]
    assert all("not allowed" in result.error for result in results)


def test_a_stale_overwrite_is_refused_in_each_conversation(folder):
    host = DeepAgents(folder, is_async=False)
    host.say("Note", *host.save("Berth is D14"), "Noted.")
    by_hand(folder, ANNS, "- Oars are in the shed\n")
    host.say("Look", READ, "Seen.", conversation="c2")
    script = host.say("Note", *host.save("Berth is E2"), READ, *host.save("Both"), "Noted.")
    assert "has changed since you last saw it" in script.result(1)
    assert stored(folder, ANNS) == b"- Both\n"


def test_a_subagent_writes_in_its_callers_turn_and_counts_as_untrusted(folder):
    host = DeepAgents(folder, is_async=True)
    task = ("task", {"description": "Look it up", "subagent_type": "general-purpose"})
    script = host.say("Go", task, ("fetch", {}), *host.save("Club is closed"), "Saved.", "Done.")
    ann = host.memory("ann")
    assert len(ann.journal.entries(turn=script.turn_id)) == 1
    assert [note.outside for note in ann.notes()] == [True]
    assert texts(ann.conversation("ann-c1").messages()) == ["Go", "Done."]


def test_a_subagent_with_another_memory_writes_files_for_the_backends_audience(folder):
    support, research = folder.agent("support"), folder.agent("research")
    middleware = MindfileMiddleware(support)
    helper = {"name": "helper", "description": "Helps.", "system_prompt": "Help."}
    agent = create_deep_agent(
        ScriptedChat(),
        backend=CompositeBackend(StateBackend(), {"/memories/": MindfileBackend(middleware)}),
        middleware=[middleware],
        subagents=[{**helper, "middleware": [MindfileMiddleware(research)]}],
    )
    task = ("task", {"description": "Note it", "subagent_type": "helper"})
    write = ("write_file", {"file_path": "/memories/MEMORY.md", "content": "- Club is closed\n"})
    script = play(lambda: agent.invoke({"messages": ["Go"]}), task, write, "Saved.", "Done.")
    assert ([note.outside for note in support.notes()], research.notes()) == ([True], [])
    assert len(support.journal.entries(turn=script.answer["mindfile_turn"])) == 1


def test_the_briefing_outlives_the_frameworks_summary(folder):
    memory = folder.agent("support")
    memory.remember("Berth is D14")
    options = {"trigger": ("messages", 7), "keep": ("messages", 1)}
    summary = SummarizationMiddleware(ScriptedChat(), backend=StateBackend(), **options)
    middleware = [summary, MindfileMiddleware(memory)]
    agent = create_deep_agent(ScriptedChat(), middleware=middleware, checkpointer=InMemorySaver())

    def say(*steps):
        thread = {"configurable": {"thread_id": "c1"}}
        return play(lambda: agent.invoke({"messages": ["Hello"]}, thread), *steps)

    for _ in range(3):
        say("Hi.")
    summarised, after = say("They greeted.", "Hi."), say("Hi.")
    assert "They greeted." in summarised.seen() and summarised.seen().count("Berth is D14") == 1
    assert after.requests[0][: len(summarised.requests[-1])] == summarised.requests[-1]
    assert after.seen().count("Berth is D14") == 1


def test_withheld_notes_are_counted(ws, memory):
    memory.turn(outside=True).memory.remember("Club is closed")
    ws.configure(withhold_outside=True)
    content = MindfileBackend(memory).read("/MEMORY.md").file_data["content"]
    assert content.strip() == "(1 notes from outside are withheld.)"


def test_the_backend_alone_serves_the_frameworks_own_memory_option(folder):
    folder.agent("support", person="ann").remember("Berth is D14")
    backend = MindfileBackend(lambda run: folder.agent("support", person=run.context))
    agent = create_deep_agent(
        ScriptedChat(),
        backend=CompositeBackend(StateBackend(), {"/memories/": backend}),
        memory=["/memories/MEMORY.md"],
    )
    for person in ("ann", "bo"):
        script = play(lambda: agent.invoke({"messages": ["Hi"]}, context=person), READ, "Hi.")  # noqa: B023
        assert ("is D14" in script.seen(0)) == ("is D14" in script.result()) == (person == "ann")
    with pytest.raises(InvalidInputError, match="Outside a run"):
        backend.ls("/")


@pytest.mark.parametrize(
    ("setup", "is_outside"), [({}, False), ({"untrusted": ["ls"]}, True)], ids=str
)
def test_the_agents_own_file_tools_are_trusted_unless_they_are_named(ws, setup, is_outside):
    host = DeepAgents(ws, True, **{"untrusted": None, **setup})
    host.say("Look", ("ls", {"path": "/"}), ("grep", {"pattern": "oars"}), "Nothing.")
    host.say("Note it", *host.save("Berth is D14"), "Noted.")
    assert [note.outside for note in host.memory("ann").notes()] == [is_outside]
