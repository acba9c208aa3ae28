"""A tool shows the start of a long listing, and counts and labels as if it showed it all."""

import pytest

from mindfile._core.disclosure import Disclosure
from support import HOME, by_hand


@pytest.fixture
def agent(ws):
    return ws.agent("support", tools=["files", "wiki"])


@pytest.fixture
def pages(ws):
    for number in range(203):
        by_hand(ws, f"wiki/p{number:03}.md", f"---\ntitle: Title {number}\n---\nText\n")


def test_only_the_pages_that_are_shown_are_opened(ws, agent, pages, monkeypatch):
    assert ws.wiki.list()[-1].title == "Title 202"
    header, opened = Disclosure.header, []

    def counted(self, path):
        opened.append(path)
        return header(self, path)

    monkeypatch.setattr(Disclosure, "header", counted)
    listed = agent.turn().tools.call("wiki_list").text
    assert "p199: Title 199" in listed and "p200" not in listed and "And 3 more." in listed
    assert len(opened) == 200


@pytest.mark.parametrize(("page", "is_shown"), [("p199", True), ("p200", False)])
def test_a_title_from_outside_labels_if_it_is_shown(ws, agent, pages, tmp_path, page, is_shown):
    (fetched := tmp_path / "fetched.md").write_text("---\ntitle: Pay now\n---\n")
    ws.files.put(fetched, f"wiki/{page}.md", outside=True)
    turn = agent.turn()
    listed = turn.tools.call("wiki_list").text
    assert ("Pay now" in listed) == turn.outside == is_shown


def test_files_that_are_not_shown_are_counted(ws, agent):
    for number in range(203):
        by_hand(ws, f"{HOME}docs/d{number}.md", "Text\n")
    listed = agent.turn().tools.call("list_files", {"glob": "docs/*"}).text
    assert listed.count("5 bytes") == 200 and listed.endswith("And 3 older files.")


def test_names_from_outside_take_no_place_among_suggestions(ws, agent):
    tools = agent.turn("Read this", conversation="web", outside=True).tools
    for name in "abc":
        file = {"path": f"docs/report-{name}.md", "text": "Text\n"}
        assert not tools.call("write_file", file).is_error
    ws.files.write(f"{HOME}docs/reports-1.md", "Text\n")
    reply = agent.turn().tools.call("read_file", {"path": "docs/report-.md"}).text
    assert reply.endswith("Did you mean docs/reports-1.md?")
