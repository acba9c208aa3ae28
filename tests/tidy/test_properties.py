"""Whatever a policy emits, no unnamed byte changes, no note is lost, and undo restores all."""

from collections import Counter

from hypothesis import given, strategies as st

from mindfile import Archive, Merge, Move, Reword, Workspace
from mindfile._text.blocks import notes_in
from mindfile._text.encoding import text_of
from support import HOME, Clock, by_hand, contents

BLOCKS = [
    "- plain words here N", "* starred words here N", "- same", "- same", "7. numbered words N",
    "- parent words N\n  - child\n    wrapped", "A paragraph of crème N\nand more", "# Top",
    "## Acme", "### Deep", "Under\n=====", "---", "```\n## hive N\n\n```", "    indented N",
    "| a | N |\n|---|---|\n| 1 | 2 |", "> quoted words N", "- kept N (pinned)", "<!-- note N -->",
    "- desk N (until 2020-01-01)", "  - loose N", "```\nnever closed N",
]  # fmt: skip
WORDS = ["x", "same", "# h", "a\n\nb", "```", "- a\n- b", "---", "<!--", "", "1. z"]
FILES = ["MEMORY.md", "memory/acme.md", "memory/b.md"]


@st.composite
def files(draw):
    blocks = draw(st.lists(st.sampled_from(BLOCKS), min_size=1, max_size=10))
    ends = st.sampled_from(["\n", "\n\n", "\n\n\n"])
    text = "".join(block.replace("N", str(n)) + draw(ends) for n, block in enumerate(blocks))
    text = draw(st.sampled_from(["", "---\ntitle: t\n---\n"])) + text
    text = draw(st.sampled_from([text, text.rstrip("\n"), text.replace("\n", "\r\n")]))
    return text.encode(draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"])))


def operations(notes):
    note, words = st.sampled_from(notes), st.sampled_from(WORDS)
    topic = st.sampled_from(["acme", "b", "New: one", "archive", ""])
    return st.one_of(
        st.builds(Archive, note, words),
        st.builds(Move, note, topic, pointer=st.booleans()),
        st.builds(Reword, note, words),
        note.map(lambda one: Reword(one, one.text.replace(" words", ""))),
        st.lists(note, max_size=3).map(lambda some: Merge(some, "; ".join(n.text for n in some))),
        st.builds(Merge, st.lists(note, max_size=3), words),
    )


def sources(data):
    return [block.source.rstrip("\n") for block in notes_in(text_of(data))]


def visible(ws):
    return {path: data for path, data in contents(ws).items() if path.startswith(HOME)}


def is_subsequence(few, many):
    rest = iter(many)
    return all(one in rest for one in few)


def saved_lines(data):
    codec = "utf-16" if data.startswith(b"\xff\xfe") else "latin-1"
    return data.removeprefix(b"\xef\xbb\xbf").decode(codec).splitlines(keepends=True)


@given(st.lists(files(), min_size=1, max_size=3), st.data())
def test_arbitrary_operations_lose_nothing(saved, data):
    ws = Workspace.in_memory(clock=Clock())
    memory = ws.agent("support")
    for name, content in zip(FILES, saved, strict=False):
        by_hand(ws, HOME + name, content)
    before, notes = visible(ws), memory.tidy.view().notes
    proposed = data.draw(st.lists(operations(notes), min_size=4, max_size=12)) if notes else []
    plan = memory.tidy.plan(lambda view: proposed)
    assert len(plan.operations) + len(plan.rejected) == len(proposed)
    change = plan.apply(reviewed=True)
    after = visible(ws)

    named = {(HOME + n.path, n.line - 1): n for one in plan.operations for n in one.notes}
    assert not any(note.pinned for note in named.values())
    has_pointer = any(getattr(one, "pointer", False) for one in plan.operations)
    has_move = any(isinstance(one, Move) for one in plan.operations)
    for path, old in before.items():
        blocks = notes_in(text_of(old))
        unnamed = [block for block in blocks if (path, block.start) not in named]
        assert is_subsequence([b.source.rstrip("\n") for b in unnamed], sources(after[path]))
        loose = {n for b in blocks if b not in unnamed for n in range(b.start, b.end)}
        if has_pointer:  # it asks for emptied headings to go
            loose = set(range(len(old))) - {n for b in unnamed for n in range(b.start, b.end)}
        kept = [s for n, s in enumerate(saved_lines(old)) if n not in loose and s.strip()]
        ended = [line for line in kept if line.endswith("\n")]
        assert is_subsequence(ended, saved_lines(after[path]))
        assert after[path] == old or unnamed != blocks or has_move

    had, has = (
        Counter(s for one in side.values() for s in sources(one)) for side in (before, after)
    )
    assert had <= has

    if change.changed:
        memory.journal.undo(change.id)
    assert visible(ws) == before


@given(st.lists(files(), min_size=1, max_size=3), st.integers(4, 30))
def test_the_default_policy_has_nothing_to_do_the_second_time(saved, max_lines):
    ws = Workspace.in_memory(clock=Clock(), settings={"max_lines": max_lines})
    for name, content in zip(FILES, saved, strict=False):
        by_hand(ws, HOME + name, content)
    tidy = ws.agent("support").tidy
    assert tidy.run().status in ("applied", "unchanged")
    assert tidy.run().status == "unchanged"
