"""What the commands `forget` and `remember` leave the agent knowing."""

import re

import pytest

from mindfile import Workspace
from mindfile.cli import main


@pytest.fixture
def memory(tmp_path, monkeypatch):
    monkeypatch.setenv("MINDFILE_HOME", str(tmp_path / "home"))
    with Workspace(tmp_path / "home") as ws:
        ws.agent("support").turn("I am interviewing at Norvik", conversation="job")
        yield ws.agent("support")


@pytest.mark.parametrize("what", [["Is interviewing at Norvik"], ["--topic", "work"]])
@pytest.mark.parametrize("how", ["plainly", "--sources", "--no-sources", "as an agent"])
def test_forget_hides_the_sources_unless_told_not_to(memory, monkeypatch, what, how):
    memory.remember("Is interviewing at Norvik", topic="work")
    if how == "as an agent":
        monkeypatch.setenv("MINDFILE_AS_AGENT", "support")
    options = [how] if how.startswith("--") else []
    assert main(["forget", *what, *options]) == 0
    assert bool(memory.recall.search("Norvik")) == (how == "--no-sources")


def test_forget_lists_related_lines_and_takes_their_ids(memory, capsys):
    memory.turn("Norvik pays rather badly", conversation="pay")
    assert main(["forget", "--about", "Norvik"]) == 0
    ids = re.findall(r"(?m)^\[(\w+)\] ", capsys.readouterr().out)
    assert len(ids) == 2 and memory.recall.search("Norvik")
    assert main(["forget", "--ids", *ids]) == 0
    assert not memory.recall.search("Norvik")


def test_remember_can_pin(memory):
    assert main(["remember", "--pinned", "Is deaf"]) == 0
    assert memory.notes()[0].pinned
