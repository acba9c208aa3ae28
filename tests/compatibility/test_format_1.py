"""What the first release stored. Every later one must open it whole: never write these again."""

import shutil
from pathlib import Path

import pytest

from mindfile import OWNER, Workspace
from mindfile.testing import Clock
from support import stored, texts

STORED = Path(__file__).parent / "format_1"


@pytest.fixture(params=["folder", "backup", "sealed backup"])
def old(request, tmp_path):
    clock, target = Clock("2030-01-04"), tmp_path / "old"
    if request.param == "folder":
        ws = Workspace(shutil.copytree(STORED / "workspace", target), clock=clock)
    elif request.param == "backup":
        ws = Workspace.restore(STORED / "backup.zip", target, clock=clock)
    else:
        pytest.importorskip("pyrage")
        ws = Workspace.restore(
            STORED / "backup.zip.age", target, passphrase="format one", clock=clock
        )
    with ws:
        yield ws


def test_it_opens_whole(old):
    memory = old.agent("support")
    assert (old.agents(), old.people(), old.channels()) == (["support"], ["Ann"], ["sales"])
    assert (old.members.list(), old.channel("sales").people) == ({"Ann": "admin"}, (OWNER, "Ann"))
    assert old.settings("support").max_lines == 150
    assert [(n.text, n.section, n.by) for n in memory.notes()] == [
        ("Acme prefers email", "Clients", "host")
    ]
    assert memory.topics.get("refunds").tags == ("policy",)
    assert "12:00 Sent the quote" in memory.logs.read("2030-01-01")
    assert texts(memory.conversation("T-42").messages()) == ["How do I reach Acme?", "By email."]
    assert [hit.conversation for hit in memory.recall.search("reach Acme", kind="digest")] == [
        "T-42"
    ]
    assert texts(old.agent("support", person="Ann").notes()) == ["Ann likes tea"]
    assert texts(old.agent("support", channel="sales").notes()) == ["Stand-up is at nine"]
    assert old.wiki.get("handbook/leave").title == "Leave"
    assert [entry.by for entry in old.audit(action="propose")][-1] == "agent:support"

    # Labels
    assert memory.conversation("web").outside
    assert [note.outside for note in memory.notes(topic="news")] == [True]
    assert "news" not in memory.context().text

    # History: nothing looks edited, and old changes undo
    assert [change.by for change in old.journal.entries()].count("hand") == 1
    assert memory.journal.history("MEMORY.md")[-1].files[0].after.endswith("- Acme prefers email\n")
    memory.journal.undo(memory.journal.entries(by="agent:support")[0].turn)
    assert memory.topics.get("refunds").text == "Refunds take five days.\n"

    # Tidy
    assert [diary.status for diary in memory.tidy.diaries()] == ["applied"]
    assert texts(memory.tidy.archived()) == ["Sam has desk 4 (until 2030-01-01)"]

    # Proposals
    change, *_ = (old.proposals.accept(proposal.id) for proposal in old.proposals.list())
    assert (texts(old.person("Ann").about.list()), old.settings("support").tidy) == (
        ["Works nights"],
        False,
    )
    old.journal.undo(change.id)
    assert stored(old, "agents/support/memory/cafe.md") == "- crème\r\n".encode("utf-16")
    assert old.agent("support", person="Ann").suggest("Owns a cat").status == "unchanged"
