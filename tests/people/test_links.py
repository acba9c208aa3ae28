import pytest
from hypothesis import given, strategies as st

from mindfile._text.links import Link, joined, links_in


@pytest.mark.parametrize(
    ("text", "link"),
    [
        ("See [[Boat Trips]].", Link("wiki", "Boat Trips", 1)),
        ("a\n\n- b\n  [[a/b#Costs|the costs]]", Link("wiki", "a/b", 4, "Costs", "the costs")),
        ("| a |\n|---|\n| [[p\\|alias]] |\n", Link("wiki", "p", 3, None, "alias")),
        ("![[chart]]", Link("wiki", "chart", 1, embedded=True)),
        ("---\nup: [[home]]\n---\ntext", Link("wiki", "home", 2)),
        ("`a\nb` then [[แมว]]", Link("wiki", "แมว", 2)),
        ("- a lone `\n- [[p]] and `", Link("wiki", "p", 2)),
        ('[`a`](my%20b.md#top "title")', Link("markdown", "my b.md", 1, "top", "`a`")),
        ("> [a](<../my b.md>)", Link("markdown", "../my b.md", 1, None, "a")),
        ("[[1]](b_(2).md?x=1)", Link("markdown", "b_(2).md", 1, None, "[1]")),
        ("[a]\n\n[a]: b/c.md\n", Link("markdown", "b/c.md", 3, None, "a")),
        ("<details>\n[[p]]\n</details>", Link("wiki", "p", 2)),
    ],
)
def test_a_link_is_found_with_its_parts(text, link):
    assert links_in(text) == [link]


@pytest.mark.parametrize(
    "text",
    [
        "`[[a]]` and ``a ` [b](c.md)``",
        "```\n[[a]]\n```",
        "- item\n  ~~~\n  [[a]]\n",
        "text\n\n    [[a]]\n",
        "a <!-- [[a]] -->\n\n<!--\n\n[[b]]\n-->",
        "<pre>\n[[a]]\n</pre>",
        r"\[[a]] \[b](c.md)",
        "[a](https://example.com/a.md) [b](mailto:a@example.com) [c](/c.md) [d](#d) [[#e]] [f]()",
        "[todo]: later\n\n[^1]: a.md",
    ],
)
def test_what_is_no_link_to_another_file(text):
    assert links_in(text) == []


def test_a_relative_link_starts_from_its_file():
    assert joined("a/b/c.md", "../d.md") == "a/d.md"
    assert joined("a.md", "../d.md") is None


@given(st.lists(st.sampled_from([*"[]()`\n\r\\|#>- ", "[[p]]", "[a](p.md)", "<!--", "\x85"])))
def test_every_link_is_on_the_line_that_it_names(pieces):
    text = "".join(pieces)
    for link in links_in(text):
        assert "[" in text.split("\n")[link.line - 1]
