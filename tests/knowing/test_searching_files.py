"""Searching rewrites few files for retractions, and finds what it would if it rewrote them all."""

import pytest

from mindfile._core import disclosure
from support import forget, log, write


@pytest.fixture
def search(ws, chat, clock):
    """Three days' logs: one with a forgotten sentence, one with a replaced one, one untouched."""
    chat("Hi", log("Tea at four. Is allergic to shellfish. Rain later."))
    chat("I am allergic to shellfish.", write("Is allergic to shellfish"))
    chat("Forget my allergy", forget("Is allergic to shellfish"))
    clock.advance(days=1)
    chat("I live in Leeds.", write("Lives in Leeds"), log("Lives in Leeds."))
    chat("I moved to York.", write("Lives in York", replaces="Lives in Leeds"))
    clock.advance(days=1)
    chat("Hi", log("Is allergic to dust. Rain again."), log("Tea."))
    tools = ws.agent("support", person="ann", tools=["files"]).turn(record=False).tools

    def call(pattern, **options):
        arguments = {"pattern": pattern, "glob": "memory/2*.md", **options}
        return tools.call("search_files", arguments).text

    return call


def test_a_forgotten_sentence_is_not_found_or_counted(search):
    assert search("shellfish") == search("zebra") == "Nothing found in 3 files."
    assert "Tea at four. Rain later." in search("rain later")


@pytest.mark.parametrize("pattern", ["york", "replaced by", "zebra|outdated", r"York\]$"])
def test_a_correction_is_found_though_the_file_lacks_its_words(search, pattern):
    assert "Lives in Leeds. [outdated, replaced by: Lives in York]" in search(pattern)


def test_a_pattern_may_match_only_once_a_sentence_is_cut(search, chat, clock):
    assert "Tea at four. Rain later." in search("four. Rain", literal=True)
    assert "Tea at four. Rain later." in search(r"four\W+Rain")
    chat("I keep bees.", write("Keeps bees"))
    chat("Any news?", log("Keeps bees. Snow tonight."))
    chat("Forget the bees", forget("Keeps bees"))
    assert "Snow tonight" in search(f"{clock():%M} Snow")


@pytest.mark.parametrize(("pattern", "count"), [("zebra|red deer", 1), ("rain", 2), ("z.bra", 2)])
def test_only_files_that_need_it_are_rewritten(search, monkeypatch, pattern, count):
    rewrite, names = disclosure.rewritten_lines, []

    def counted(name, *rest):
        names.append(name)
        return rewrite(name, *rest)

    monkeypatch.setattr(disclosure, "rewritten_lines", counted)
    search(pattern)
    assert len(names) == count
