"""Putting many notes under their headings at once."""

import pytest
from hypothesis import given, strategies as st

from mindfile._text.blocks import SEPARATOR, lead_ins, parse
from mindfile._text.editing import is_unclosed
from mindfile._text.insert import NewNote, insert_notes
from mindfile._text.merge import merge_notes, merge_strictly

CASES = {
    "the same title under another heading": (
        "## A\n### Pay\n- a\n## B\n### Pay\n- b\n",
        [NewNote("- x\n", ("a", "PAY"))],
        "## A\n### Pay\n- a\n- x\n\n## B\n### Pay\n- b\n",
    ),
    "a new subsection": (
        "## A\n- a\n\n## B\n- b\n",
        [NewNote("- x\n", ("A", "C#")), NewNote("- y\n", ("A",))],
        "## A\n- a\n- y\n\n### C# #\n\n- x\n\n## B\n- b\n",
    ),
    "one new heading for notes that come apart": (
        "",
        [NewNote("- x\n", ("A", "P")), NewNote("- y\n", ("B",)), NewNote("- z\n", ("A",))],
        "## A\n\n- z\n\n### P\n\n- x\n\n## B\n\n- y\n",
    ),
    "an item under no lead-in": (
        "- a\n\nNever:\n- b",
        [NewNote("- x\n"), NewNote("- y\n", lead="Never:\n")],
        "- a\n- x\n\nNever:\n- b\n- y\n",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_where_notes_go(case):
    text, notes, expected = CASES[case]
    assert insert_notes(text, notes) == expected


LINES = [
    "", "", "text", "- item", "  - child", "    code", "  indented", "1. one", "# One", "## Two",
    "### Three", "===", "***", "```", "> quote", "| a | b |", "|---|---|", "<div>", "\nLead:\n",
]  # fmt: skip
DOCUMENTS = st.lists(st.sampled_from(LINES), max_size=12).map("\n".join)
PLACES = st.tuples(
    st.sampled_from(["- new{}\n", "new{}\n", "2. new{}\n", "```\nnew{}\n```\n"]),
    st.lists(st.sampled_from(["Two", "Three", "Four"]), max_size=3).map(tuple),
    st.sampled_from(["", "", "Lead:\n", "Other:\n"]),
)


@given(DOCUMENTS, st.lists(PLACES, max_size=5))
def test_each_note_gets_its_place_and_no_other_block_changes(text, places):
    notes = [NewNote(shape.format(n), *place) for n, (shape, *place) in enumerate(places)]
    before, after = parse(text), parse(insert_notes(text, notes))
    remaining = (block.key for block in after)
    assert all(block.key in remaining for block in before if block.source != SEPARATOR)
    found, leads = {block.source: block for block in after}, lead_ins(after)
    assert all(note.source in found for note in notes)
    if before and is_unclosed(before[-1].source):
        return
    for note in notes:
        block = found[note.source]
        assert note.trail in (block.headings, block.headings[1:])
        assert (leads[block.start].source if block.start in leads else "") == note.lead


@pytest.mark.parametrize(
    ("base", "one", "other", "merged"),
    [
        ("- a\n# S\n- b\n", "- a\n", "- a\n# S\n- b\n- c\n", ["a", "S", "c"]),
        ("- a\n\nNever:\n- b\n", "- a\n", "- a\n\nNever:\n- b\n- c\n", ["a", "Never:", "c"]),
        ("# S\n- a\n- b\n", "- a\n- b\n", "# S\n- A\n- b\n", ["A", "b"]),
        ("- a\n- b\n", "- a\n# S\n- b\n", "- a\n- B\n", ["a", "S", "B"]),
        ("# A\n# B\n- x\n", "# A\n- x\n# B\n", "# A\n# B\n- x\n- y\n", ["A", "x", "B", "y"]),
    ],
)
def test_a_merge_leaves_a_new_note_where_it_was_put_whichever_side_added_it(
    base, one, other, merged
):
    for ours, theirs in ((one, other), (other, one)):
        for text in (merge_notes(base, ours, theirs).text, merge_strictly(base, ours, theirs)):
            assert [block.text for block in parse(text)] == merged


def test_a_heading_that_outlives_its_removal_keeps_its_own_notes_and_takes_no_others():
    merged = merge_notes("## A\n- a\n", "## B\n- a\n- b\n", "Loose.\n\n- a\n").text
    assert merged == "Loose.\n\n## B\n- a\n- b\n"


def test_two_versions_of_a_note_stay_under_the_heading_that_was_put_above_one():
    merged = merge_notes("- Oars\n", "## Boat\n\n- Oars, two\n", "- Oars, old\n").text
    assert merged == "## Boat\n\n- Oars, old\n- Oars, two\n"
