"""An import of Claude Code's folders puts each repository's memory in its project."""

import json
import re

import pytest

from support import contents, texts


@pytest.fixture
def claude(tmp_path):
    def add(folder, note, *, session=None):
        top = tmp_path / ".claude/projects" / re.sub(r"[^A-Za-z0-9]", "-", str(folder))
        (top / "memory").mkdir(parents=True)
        (top / "memory/MEMORY.md").write_text(f"- {note}\n")
        if session:
            entry = {
                "type": "user",
                "uuid": "u",
                "cwd": str(folder),
                "message": {"content": session},
            }
            (top / "s1.jsonl").write_text(json.dumps(entry) + "\n")
        return top

    return add


def test_each_repository_gets_its_own_notes_and_sessions(ws, tmp_path, claude):
    for name in ("my.shop/.git", "old/my.shop/.git", "plain"):
        (tmp_path / name).mkdir(parents=True)
    claude(tmp_path / "my.shop", "Tests run with make", session="The staging box is called heron")
    claude(tmp_path / "old/my.shop", "Is the old one")
    claude(tmp_path / "plain", "Likes tea")
    claude("/gone/ann/the-blog", "Is built with Hugo", session="Hello")
    (tmp_path / ".claude/CLAUDE.md").write_text("- Be brief\n")
    before = contents(ws)
    ws.import_from(tmp_path / ".claude", agent="claude", conversations=True, dry_run=True)
    assert contents(ws) == before
    report = ws.import_from(tmp_path / ".claude", agent="claude", conversations=True)
    base = ws.agent("claude")
    shop, old = (base.in_folder(tmp_path / name) for name in ("my.shop", "old/my.shop"))
    found = [texts(one.notes()) for one in (base, shop, old, base.in_project("the-blog"))]
    assert found == [
        ["Likes tea"],
        ["Tests run with make"],
        ["Is the old one"],
        ["Is built with Hugo"],
    ]
    assert shop.recall.search("heron") and not old.recall.search("heron")
    assert "Be brief" in shop.context().text
    ws.journal.undo(report.change.id)
    assert not shop.notes() and not shop.recall.search("heron")


def test_one_folder_of_notes_goes_to_its_project_too(ws, tmp_path, claude):
    (tmp_path / "shop/.git").mkdir(parents=True)
    top = claude(tmp_path / "shop", "Tests run with make", session="It is called heron")
    ws.import_from(top / "memory", conversations=True)
    shop = ws.agent("claude", project="shop")
    assert texts(shop.notes()) == ["Tests run with make"] and shop.conversations() == ["s1"]
