"""Merging by note, as a function of texts and between real clones."""

import itertools
import random
from collections import Counter

import pytest
from hypothesis import given, strategies as st

from git_support import git, overwrite
from mindfile._text.blocks import notes_in
from mindfile._text.merge import merge_notes, without_markers
from support import HOME, by_hand, stored

TABLE = "| a | b |\n|---|---|\n"
CASES = {
    "appends": ("- a\n", "- a\n- b\n", "- a\n- c", "- a\n- c\n- b\n"),
    "the same note": ("- a\n", "- a\n- b\n- c\n", "- b\n- a\n", "- b\n- c\n- a\n"),
    "neighbours": ("- a\n- b\n", "- A\n- b\n", "- a\n- B\n", "- A\n- B\n"),
    "paragraphs": ("a\n", "a\n\nb\n", "a\n\nc\n", "a\n\nc\n\nb\n"),
    "moved and removed": ("- a\n- b\n- c\n", "- b\n- c\n- a\n", "- b\n- c\n", "- b\n- c\n"),
    "moved, edited": ("- a\n- b\n- c\n", "- c\n- a\n- b\n", "- a\n- b\n- C\n", "- C\n- a\n- b\n"),
    "a new section": ("- a\n", "- a\n- b\n", "- a\n\n## S\n\n- c\n", "- a\n- b\n\n## S\n\n- c\n"),
    "the same section": ("", "## S\n\n- a\n", "## S\n\n- b\n", "## S\n\n- b\n- a\n"),
    "a renamed section": ("# S\n- a\n", "# S\n- b\n- a\n", "# T\n- a\n", "# T\n\n- b\n- a\n"),
    "a removed section": ("- a\n# S\n- b\n", "- a\n# S\n- b\n- c\n", "- a\n", "- a\n# S\n\n- c\n"),
    "one text in two sections": (
        "# A\n# B\n", "# A\n- x\n# B\n", "# A\n# B\n- x\n", "# A\n- x\n# B\n- x\n",
    ),
    "one text in two lists": (
        "A:\n- a\n\nB:\n- b\n", "A:\n- a\n- x\n\nB:\n- b\n", "A:\n- a\n\nB:\n- b\n- x\n",
        "A:\n- a\n- x\n\nB:\n- b\n- x\n",
    ),
    "two new lists": ("", "A:\n- x\n", "B:\n- x\n", "B:\n- x\n\nA:\n- x\n"),
    "a new list": ("- a\n", "- a\n- b\n", "- a\n\nNever:\n- c\n", "- a\n- b\n\nNever:\n- c\n"),
    "a log": ("", "- 09:00 a\n- 11:00 c\n", "- 10:00 b\n", "- 09:00 a\n- 10:00 b\n- 11:00 c\n"),
    "rows": (TABLE, TABLE + "| 1 | 2 |\n", TABLE + "| 3 | 4 |\n", TABLE + "| 3 | 4 |\n| 1 | 2 |\n"),
    "tags": (
        "---\ntags: [a]\n---\nx\n", "---\ntags: [a, b]\n---\nx\n", "---\ntags: [c]\n---\nx\n",
        "---\ntags: [c, b]\n---\nx\n",
    ),
    "headers": ("x\n", "---\na: p\n---\nx\n", "---\nb: q\n---\nx\n", "---\nb: q\na: p\n---\nx\n"),
}  # fmt: skip


@pytest.mark.parametrize("case", CASES)
def test_edits_that_do_not_clash(case):
    base, ours, theirs, merged = CASES[case]
    assert merge_notes(base, ours, theirs) == (merged, [])


def test_an_edit_outlives_a_removal():
    assert merge_notes("- a\n- b\n", "- a\n", "- a\n- B\n") == ("- a\n- B\n", [(None, "B")])


def test_a_clash_in_frontmatter_leaves_one_block_with_both():
    text, clashes = merge_notes(*(f"---\ntitle: {title}\n---\nx\n" for title in "ABC"))
    assert text == '---\ntitle: C\n# title: "B"\n---\nx\n' and len(clashes) == 1


@pytest.mark.parametrize(
    ("text", "cleaned"),
    [
        ("<<<<<<< a\none\n=======\ntwo\n>>>>>>> b\n", "one\n\ntwo\n"),
        ("- one\n=======\n- two\n>>>>>>> b\n", "- one\n- two\n"),
        ("<<<<<<< a\n- one\n=======\n- two\n", "- one\n- two\n"),
        ("Heading\n=======\n<<<<<<< a\n- one\n>>>>>>> b\n", "Heading\n=======\n- one\n"),
    ],
)
def test_markers_go_and_both_sides_stay(text, cleaned):
    assert without_markers(text, in_code=False) == cleaned


SHAPES = ["- n{}\n", "\np{}\n\n", "\n## h{}\n\n", "- n{0}\n  - child{0}\n", "\n```\nc{}\n```\n\n"]
DOCUMENT = st.lists(st.integers(0, 14), unique=True).map(
    lambda numbers: "".join(SHAPES[n % 5].format(n) for n in numbers)
)


@given(DOCUMENT, DOCUMENT, DOCUMENT)
def test_a_merge_has_what_both_kept_and_what_either_added(base, ours, theirs):
    text = merge_notes(base, ours, theirs).text
    old, mine, other, merged = (
        Counter(n.text for n in notes_in(t)) for t in (base, ours, theirs, text)
    )
    assert set(merged) == set((mine & other) | (mine - old) | (other - old))
    assert all(count == 1 for note, count in merged.items() if note in old)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_machines_converge_and_no_note_is_lost(machine, seed):
    chance, numbers = random.Random(seed), itertools.count()
    machines = [machine(f"m{n}", auto_commit=n == 0) for n in range(2 + seed % 2)]
    paths = [HOME + "MEMORY.md", HOME + "memory/acme.md", "wiki/a.md"]
    alive, removed, in_deleted_file = set(), set(), set()

    def lines_of(ws, path):
        return ws.files.read(path).text.splitlines() if ws.files.exists(path) else []

    for _ in range(36):
        ws, path, act = chance.choice(machines), chance.choice(paths), chance.random()
        lines = lines_of(ws, path)
        if act < 0.25:
            ws.git.sync()
            continue
        if act < 0.3 and lines:
            in_deleted_file.update(lines)
            ws.files.delete(path)
            continue
        if act < 0.6 and lines:
            removed.add(lines.pop(chance.randrange(len(lines))))
        if act > 0.4:
            lines.insert(chance.randint(0, len(lines)), note := f"- note é{next(numbers)}")
            alive.add(note)
        if act > 0.9:
            chance.shuffle(lines)
        text = "".join(f"{line}\n" for line in lines)
        if chance.random() < 0.3:
            by_hand(
                ws, path, text.replace("\n", "\r\n").encode(chance.choice(["cp1252", "utf-16"]))
            )
        else:
            overwrite(ws, path, text)
    for ws in [*machines, *machines]:
        ws.git.sync()
    assert len({git(ws.path, "rev-parse", "HEAD") for ws in machines}) == 1
    assert len({tuple(stored(ws, path) for path in paths) for ws in machines}) == 1
    assert {git(ws.path, "status", "--porcelain") for ws in machines} == {""}
    found = Counter(line for path in paths for line in lines_of(machines[0], path))
    assert alive - removed - in_deleted_file <= set(found) <= alive - (removed - in_deleted_file)
    assert set(found.values()) <= {1}
