"""Laws of the pure text functions, on generated input."""

from hypothesis import example, given, strategies as st
from unidiff import PatchSet

from mindfile._language.sentences import sentence_spans
from mindfile._text import blocks, diffs, editing, encoding, frontmatter, insert, names

LINES = [
    "", "", "text", "more text", "- item", "- other", "  - child", "  wrapped", "    code",
    "1. one", "2) two", "# One", "## Two", "## Two ##", "===", "---", "***", "```", "~~~",
    "* star", "> quote",
    "| a | b |", "|---|---|", "a | b", "<!--", "-->", "<div>", "<pre>", "</pre>", "- [x] done", "-",
    "[a]: b", "- ```", "\ttab", " ", "- 09:30 logged", "- # x",
]  # fmt: skip
documents = st.lists(st.sampled_from(LINES), max_size=14).map(
    lambda lines: "Top\n\n" + "\n".join(lines)
)
texts = st.text("ab\n\r\x0c\u2028-+ ", max_size=30)
words = st.lists(st.sampled_from(LINES), min_size=1, max_size=4).map("\n".join).filter(str.strip)


def keys(text):
    return [block.key for block in blocks.parse(text) if block.source != blocks.SEPARATOR]


@given(documents)
def test_parsing_in_pieces_equals_parsing_whole(text):
    whole, _ = blocks._spans(text)
    assert [block[:4] for block in blocks.parse(text)] == [span[:4] for span in whole]
    assert "".join(block.source for block in blocks.parse(text)).split() == text.split()


@given(st.text("-*+_#`>|<[]x1. \t\xa0", max_size=7), st.sampled_from(["", "- ", "* ", "+ "]))
@example("- -", "- ")
@example("*\t*", "* ")
@example("**x**", "- ")
def test_a_single_line_reads_as_the_parser_has_it(rest, bullet):
    line = f"{bullet}{rest}\n"
    assert blocks._spans(line)[0] == blocks._spans(line + " ")[0]  # too long for the short cut


@given(documents, words, st.sampled_from([None, "Two", "New"]))
def test_adding_a_note_leaves_every_other_block(text, note, section):
    after = insert.add_note(text, note, section)
    remaining = iter(keys(after))
    assert all(key in remaining for key in keys(text))
    assert len(blocks.notes_in(after)) == len(blocks.notes_in(text)) + 1


@given(documents, st.data())
def test_removing_notes_leaves_every_other_block(text, data):
    gone = data.draw(st.sets(st.sampled_from(blocks.notes_in(text)), min_size=1, max_size=3))
    rest = [block.key for block in blocks.parse(text) if block not in gone]
    assert keys(editing.remove_blocks(text, gone)) == rest


@given(documents, words, st.data())
def test_replacing_a_note_leaves_every_other_block(text, note, data):
    old = data.draw(st.sampled_from(blocks.notes_in(text)))
    before, after = keys(text), keys(editing.replace_note(text, old, note.strip()))
    at = blocks.parse(text).index(old)
    assert after[:at] + after[at + 1 :] == before[:at] + before[at + 1 :]


@given(texts, texts)
def test_hunks_replay_both_ways_and_parse(old, new):
    hunks, lines = diffs.make_hunks(old, new), diffs.split_lines(old)
    diffs.replay(lines, hunks)
    assert "".join(lines) == new
    diffs.replay(lines, hunks, backwards=True)
    assert "".join(lines) == old
    patch = PatchSet(diffs.unified("a.md", hunks, created=False, deleted=False))
    assert patch.added - patch.removed == len(diffs.split_lines(new)) - len(lines)


@given(st.randoms(use_true_random=True))
def test_long_texts_replay_too(random):
    old = [f"{random.randrange(900)}\n" for _ in range(700)]
    new = [line if random.random() < 0.8 else "x\n" * random.randrange(3) for line in old]
    diffs.replay(old, diffs.make_hunks("".join(old), "".join(new)))
    assert "".join(old) == "".join(new)


@given(st.binary(max_size=20), st.sampled_from([b"", b"\xef\xbb\xbf", b"\xff\xfe", "é".encode()]))
def test_decoding_loses_no_byte(tail, head):
    raw = encoding.from_bytes(head + tail)
    assert raw is None or encoding.to_bytes(raw.text, raw.encoding) == head + tail


@given(st.text(max_size=20), st.lists(st.text(max_size=8), max_size=3))
def test_a_frontmatter_value_stays_data(value, items):
    text = frontmatter.update(
        "---\n# kept\nzip: 01234\n---\nBody\n", {"title": value, "list": items}
    )
    assert frontmatter.split(text) == ({"zip": "01234", "title": value, "list": items}, "Body\n")
    assert "# kept\n" in text


@given(st.text(min_size=1, max_size=30), st.text(min_size=1, max_size=30))
def test_ids_map_to_names_one_to_one(one, other):
    name = names.name_of_id(one)
    assert names.is_portable(name)
    assert "/" not in name
    assert name[0] != "."
    assert names.is_hashed(name) or names.id_of_name(name) == one
    assert (name.casefold() == names.name_of_id(other).casefold()) == (one == other)


@given(st.lists(st.sampled_from([*"aB.?! \n", "D. ", "My ", "Dr. ", "e.g. ", "。"])).map("".join))
def test_sentences_cover_a_text_and_lie_within_those_of_format_1(text):
    spans, longer = (sentence_spans(text, as_format_1=old) for old in (False, True))
    assert "".join(text[start:end] for start, end in spans) == text
    assert {start for start, _ in longer} <= {start for start, _ in spans}
