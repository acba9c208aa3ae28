"""Files as people really save them."""

from datetime import date

import pytest

from mindfile import InvalidInputError
from support import HOME, by_hand, stored, texts

BRIEFING = HOME + "MEMORY.md"
TEXT = "# Notes\n\n- crème costs €5\n- tea\n"
SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "windows-1252": lambda text: text.encode("cp1252"),
}


@pytest.mark.parametrize("style", SAVED)
def test_any_encoding_loads_and_is_kept(ws, memory, style):
    by_hand(ws, BRIEFING, SAVED[style](TEXT))
    document = memory.files.read("MEMORY.md")
    assert (document.text, document.guessed) == (TEXT, style == "windows-1252")
    assert "> - crème costs €5\n" in memory.context().text
    assert "crème costs €5" in memory.recall.search("crème")[0].text
    assert [match.line for match in memory.files.search("€5$")] == [3]
    change = memory.remember("café")
    assert stored(ws, BRIEFING) == SAVED[style](TEXT + "- café\n")
    assert (change.files[0].before, change.files[0].after) == (TEXT, TEXT + "- café\n")
    memory.journal.undo(change.id)
    assert stored(ws, BRIEFING) == SAVED[style](TEXT)


def test_no_final_newline(ws, memory):
    by_hand(ws, BRIEFING, "- tea")
    memory.remember("milk")
    assert texts(memory.notes()) == ["tea", "milk"]


def test_text_that_the_old_encoding_cannot_hold_is_not_lost(ws, memory):
    by_hand(ws, BRIEFING, "- crème\n".encode("cp1252"))
    with pytest.raises(InvalidInputError, match="setting encoding"):
        memory.remember("猫")
    ws.configure(encoding="cp1252")
    memory.remember("猫")
    assert stored(ws, BRIEFING) == "- crème\n- 猫\n".encode()


@pytest.mark.parametrize(
    ("line", "key", "value"),
    [
        ("title: Plan: phase two", "title", "Plan: phase two"),
        ("description: see bug #4 first", "description", "see bug #4 first"),
        ("zip: 01234", "zip", "01234"),
        ("date: {{date}}", "date", "{{date}}"),
        ("on: no", "on", "no"),
        ("content: @name", "content", "@name"),
    ],
)
def test_frontmatter_values_stay_whole(ws, memory, line, key, value):
    by_hand(ws, HOME + "memory/plan.md", f"---\n{line}\n---\nBody\n")
    topic = memory.topics.get("plan")
    assert (topic.metadata, topic.text) == ({key: value}, "Body\n")
    memory.topics.write("plan", "New\n", version=topic.version, tags=["a"])
    assert memory.files.read("memory/plan.md").text == f"---\n{line}\ntags: [a]\n---\nNew\n"


@pytest.mark.parametrize(
    "text", ["---\ntitle: open\n\nBody\n", "---\nA rule first.\n\n---\nMore\n", '{"a": 1}\nx\n']
)
def test_what_only_looks_like_frontmatter_is_body(ws, memory, text):
    by_hand(ws, HOME + "memory/plan.md", text)
    topic = memory.topics.get("plan")
    assert (topic.title, topic.text, topic.metadata) == ("plan", text, {})
    memory.remember("added", topic="plan")
    assert memory.files.read("memory/plan.md").text == text + "\n- added\n"


def test_each_block_is_one_note(ws, memory):
    blocks = [
        "Bees\n====",
        "- nested\n  - child\n  - child two\n- wrapped\n  over two lines\n- [x] done",
        "1. first\n2. second",
        "| a | b |\n|---|---|\n| 1 | 2 |",
        "```\n## hive\n\n- not a note\n```",
        "## Bees",
        "A paragraph\nof two lines.",
    ]
    by_hand(ws, BRIEFING, "\n\n".join(blocks) + "\n")
    assert texts(memory.notes()) == [
        "nested\n- child\n- child two",
        "wrapped\nover two lines",
        "[x] done",
        "first",
        "second",
        blocks[3],
        blocks[4],
        blocks[6],
    ]
    assert {note.section for note in memory.notes()} == {"Bees"}
    memory.remember("queen", section="hive")
    assert memory.files.read("MEMORY.md").text.endswith("lines.\n\n## hive\n\n- queen\n")
    memory.forget("wrapped over two lines")
    assert "child two\n- [x] done" in memory.files.read("MEMORY.md").text


def test_dated_names_are_logs_only_if_the_date_is_real(ws, memory):
    for name in ("2030-03-10-pier", "2030-03-10-0005", "2030-13-45"):
        by_hand(ws, f"{HOME}memory/{name}.md", f"- in {name}\n")
    assert memory.logs.days() == [date(2030, 3, 10)]
    assert memory.logs.read("2030-03-10") == "- in 2030-03-10-0005\n\n- in 2030-03-10-pier\n"
    assert [topic.name for topic in memory.topics.list()] == ["2030-13-45"]


def test_clutter_breaks_nothing(ws, memory):
    clutter = {
        "state.json": b'{"kiln": 1}',
        "old.md.bak": b"- kiln",
        ".DS_Store": b"\0\0\0\1Bud1\xff",
        "photo.png": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\xff\xd8",
        "huge.md": b"- kiln\n" * 750_000,
        "kiln.md": b"- the kiln is hot\n",
    }
    for name, data in clutter.items():
        by_hand(ws, f"{HOME}memory/{name}", data)
    by_hand(ws, HOME + "memory.md", "- lower case\n")
    assert memory.turn("hello").context.text.count("lower case") == 1
    memory.remember("more")
    assert stored(ws, HOME + "memory.md") == b"- lower case\n- more\n"
    assert [file.path for file in memory.files.list("memory.md")] == ["memory.md"]
    assert {t.name: bool(t.problem) for t in memory.topics.list()} == {"huge": True, "kiln": False}
    assert set(memory.files.search("kiln").skipped) == {"memory/huge.md", "memory/photo.png"}
    hits = memory.recall.search("kiln")
    assert texts(hits) == ["the kiln is hot"]
    assert "4 MiB" in hits.skipped["memory/huge.md"]


@pytest.mark.parametrize("text", ["می\u200cخواهم", "👩\u200d🔬 at work", "a\u2028b", "cre\u0300me"])
def test_invisible_characters_are_kept(memory, text):
    memory.remember(text)
    assert texts(memory.notes()) == [text]
    assert all(part in memory.context().text for part in text.split("\u2028"))


def test_a_topic_needs_no_link_from_the_briefing(ws, memory):
    by_hand(ws, HOME + "memory/clients/Acme Corp.md", "Acme wants invoices by post.\n")
    assert memory.topics.get("clients/acme corp").path == "memory/clients/Acme Corp.md"
    context = memory.context("How does Acme want invoices?")
    assert "> memory/clients/Acme Corp.md" in context.text
    assert texts(context.recalled) == ["Acme wants invoices by post."]
