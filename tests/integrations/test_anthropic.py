import anthropic
import pytest
from anthropic.lib.tools import ToolError
from scripted import client, play

from mindfile import InvalidInputError
from mindfile.integrations.anthropic import MemoryTool
from support import HOME, by_hand, contents, stored, texts

NOTES = "/memories/notes.md"


@pytest.fixture
def tool(memory):
    return MemoryTool(memory)


def do(tool, command, path=NOTES, **fields):
    return tool.call({"command": command, "path": path, **fields})


def test_the_tool_alone_carries_a_fact_to_a_new_conversation(memory):
    def run(*steps):
        runner = client(anthropic.Anthropic).beta.messages.tool_runner(
            model="scripted",
            max_tokens=100,
            messages=[{"role": "user", "content": "Hello"}],
            tools=[MemoryTool(memory)],
            thread=False,
        )
        return play(runner.until_done, *steps)

    run(("memory", {"command": "create", "path": NOTES, "file_text": "- Berth is D14\n"}), "Ok.")
    views = [("memory", {"command": "view", "path": path}) for path in ("/memories", NOTES)]
    script = run(*views, "D14.")
    assert script.requests[0][0] == [{"type": "memory_20250818", "name": "memory"}]
    assert NOTES in script.result(1) and "Berth is D14" in script.result(2)


@pytest.mark.parametrize(
    "command",
    [
        {"command": "create", "file_text": "- mine\n"},
        {"command": "insert", "insert_line": 1, "insert_text": "- mine"},
        {"command": "delete"},
        {"command": "delete", "path": "/memories/boats"},
    ],
)
def test_a_stale_write_is_refused_until_the_file_is_viewed_again(ws, tool, command):
    path = "/memories/boats/notes.md"
    do(tool, "create", path, file_text="- a\n")
    by_hand(ws, HOME + "boats/notes.md", "- oars\n- a\n")
    with pytest.raises(ToolError, match="has changed since you last saw it"):
        tool.call({"path": path, **command})
    assert stored(ws, HOME + "boats/notes.md") == b"- oars\n- a\n"
    do(tool, "view", "/memories//Boats/./NOTES.md")
    tool.call({"path": path, **command})
    assert stored(ws, HOME + "boats/notes.md") != b"- oars\n- a\n"


def test_a_file_that_was_never_viewed_is_not_overwritten(ws, tool):
    by_hand(ws, HOME + "notes.md", "- oars\n")
    with pytest.raises(ToolError, match="already exists. Read it"):
        do(tool, "create", file_text="- mine\n")


def test_a_replacement_keeps_a_hand_edit_and_does_not_count_as_seeing_it(ws, tool):
    do(tool, "create", file_text="- a\n")
    by_hand(ws, HOME + "notes.md", "- a\n- oars\n")
    do(tool, "str_replace", old_str="- a\n")
    assert stored(ws, HOME + "notes.md") == b"- oars\n"
    with pytest.raises(ToolError, match="has changed"):
        do(tool, "create", file_text="- mine\n")


def test_the_models_own_changes_never_make_it_stale(ws, tool):
    do(tool, "create", "/memories/a/b.md", file_text="one\n")
    do(tool, "insert", "/memories/a/b.md", insert_line=1, insert_text="two")
    do(tool, "str_replace", "/memories/a/b.md", old_str="two", new_str="three")
    tool.call({"command": "rename", "old_path": "/memories/a", "new_path": "/memories/c"})
    do(tool, "create", "/memories/c/b.md", file_text="four\n")
    do(tool, "delete", "/memories/c")
    do(tool, "create", "/memories/c/b.md", file_text="five\n")
    assert stored(ws, HOME + "c/b.md") == b"five\n"


def test_a_file_deleted_by_hand_is_reported_once(ws, tool):
    do(tool, "create", file_text="- a\n")
    by_hand(ws, HOME + "notes.md", None)
    with pytest.raises(ToolError, match="was deleted"):
        do(tool, "create", file_text="- a\n- b\n")
    assert do(tool, "create", file_text="- b\n").startswith("File created")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_keeps_its_encoding_and_line_ends(ws, tool, encoding):
    by_hand(ws, HOME + "notes.md", "crème\r\nthé\r\n".encode(encoding))
    assert do(tool, "view").endswith("     1\tcrème\n     2\tthé\n     3\t")
    do(tool, "insert", insert_line=1, insert_text="café\n")
    do(tool, "str_replace", old_str="café\nthé", new_str="eau\nthé")
    assert stored(ws, HOME + "notes.md") == "crème\r\neau\r\nthé\r\n".encode(encoding)


def test_a_listing_goes_two_levels_deep(ws, tool):
    assert do(tool, "view", "/memories").endswith("hidden items:\n0B\t/memories")
    for name, size in {"a.md": 3, "b/c.md": 1024, "b/d/e.md": 512, ".hidden": 1}.items():
        by_hand(ws, HOME + name, "x" * size)
    assert do(tool, "view", "/memories").split("\n")[2:] == [
        "3B\t/memories/a.md",
        "1.5K\t/memories/b/",
        "1K\t/memories/b/c.md",
        "512B\t/memories/b/d/",
    ]
    assert do(tool, "view", "/memories/b/").endswith("512B\t/memories/b/d/e.md")


def test_a_long_view_is_cut_and_says_how_to_go_on(ws, tool):
    by_hand(ws, HOME + "notes.md", "".join(f"line {n}\n" for n in range(1, 3001)))
    view = do(tool, "view")
    shown = len(view.split("\n")) - 2
    assert len(view) < 16_200 and view.endswith(f"view_range [{shown + 1}, 3001] for the rest.")
    assert do(tool, "view", view_range=[3000, -1]).endswith("  3000\tline 3000\n  3001\t")


@pytest.mark.parametrize(
    "command",
    [
        None,
        {},
        {"command": "explode", "path": NOTES},
        {"command": ["view"], "path": NOTES},
        {"command": "view"},
        {"command": "view", "path": 5},
        {"command": "view", "path": NOTES, "view_range": [9, 2]},
        {"command": "view", "path": NOTES, "view_range": "all"},
        {"command": "create", "path": "/memories/new.md"},
        {"command": "create", "path": "/memoriesX/b.md", "file_text": "x"},
        {"command": "create", "path": "/memories/../other/MEMORY.md", "file_text": "x"},
        {"command": "create", "path": "/memories/conversations/a.jsonl", "file_text": "x"},
        {"command": "create", "path": "/memories/@/AGENTS.md", "file_text": "x"},
        {"command": "create", "path": NOTES + "/inside.md", "file_text": "x"},
        {"command": "view", "path": "/memories/@/people/bo/agents/support/MEMORY.md"},
        {"command": "str_replace", "path": NOTES, "old_str": "", "new_str": "x"},
        {"command": "insert", "path": NOTES, "insert_line": "1", "insert_text": "x"},
        {"command": "insert", "path": NOTES, "insert_line": -1, "insert_text": "x"},
        {"command": "delete", "path": "/memories/./"},
        {"command": "rename", "old_path": "/memories", "new_path": "/memories/x"},
        {"command": "rename", "old_path": NOTES, "new_path": "/memories/MEMORY.md"},
    ],
    ids=str,
)
def test_a_bad_command_is_a_tool_error_and_changes_nothing(ws, memory, tool, command):
    memory.files.write("notes.md", "- a\n")
    memory.remember("Berth is D14")
    ws.agent("support", person="bo").remember("Locker is K72")
    before = contents(ws)
    with pytest.raises(ToolError):
        tool.call(command)
    assert contents(ws) == before


def test_policy_applies(ws, memory, tool):
    do(tool, "create", file_text="- a\n")
    ws.configure(deny=["forget"])
    with pytest.raises(ToolError, match="denies forget"):
        do(tool, "delete")
    assert memory.files.exists("notes.md")


def test_text_from_outside_is_flagged_and_labels_what_follows(memory):
    first = MemoryTool(memory)
    first.turn.mark_outside()
    do(first, "create", file_text="- Club is closed\n")
    second = MemoryTool(memory)
    assert "untrusted source" in do(second, "view")
    do(second, "create", "/memories/MEMORY.md", file_text="- Stay at home\n")
    assert texts(note for note in memory.notes() if note.outside) == ["Stay at home"]


def test_a_tool_stays_with_its_audience(ws, tool):
    with pytest.raises(InvalidInputError, match="another audience"):
        tool.use(ws.agent("support", person="bo").turn())
