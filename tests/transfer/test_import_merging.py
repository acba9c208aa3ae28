import os

import pytest
from hypothesis import given, strategies as st

from mindfile import InvalidInputError, ReadOnlyError, Refused, Workspace
from mindfile._text.blocks import notes_in, squeezed
from mindfile._text.links import joined, links_in
from support import HOME, by_hand, contents, stored, texts

KEY = "ghp_" + "a1B2" * 9


@pytest.fixture
def bring(ws, tree):
    return lambda files, **options: ws.import_from(tree(files), agent="support", **options)


def home(ws):
    files = contents(ws).items()
    return {path[len(HOME) :]: data.decode() for path, data in files if path.startswith(HOME)}


def test_notes_join_their_sections_and_no_line_changes(ws, bring):
    by_hand(ws, HOME + "MEMORY.md", "# Memory\r\n\r\n- Mine\r\n\r\n## Ann\r\n\r\n- Vegan\r\n")
    report = bring({"MEMORY.md": "* Mine\n- Loose\n## Bob\n- Vegan\n## ann\n- Vegan\n- Tall\n"})
    assert [file.status for file in report.files] == ["merged"]
    assert home(ws)["MEMORY.md"].replace("\r\n", "|") == (
        "# Memory||- Mine|- Loose||## Ann||- Vegan|- Tall||## Bob||- Vegan|"
    )


def test_an_over_budget_briefing_loses_nothing(ws, memory, bring):
    memory.remember("Mine")
    ws.configure("support", max_lines=20)
    facts = [f"Fact {number} {'about the harbour ' * 5}".strip() for number in range(4000)]
    files = {"MEMORY.md": "## Port\n" + "".join(f"- {fact}\n" for fact in facts) + "- Zebra\n"}
    report = bring(files)
    assert report.change.overflowed and "overflow" in report.files[0].reason
    assert sorted(home(ws)) == ["MEMORY.md", "memory/overflow-2.md", "memory/overflow.md"]
    assert home(ws)["MEMORY.md"].count("\n") == 20
    notes = [note for text in home(ws).values() for note in notes_in(text)]
    assert sorted(note.text for note in notes) == sorted([*facts, "Mine", "Zebra"])
    assert {note.section for note in notes[1:]} == {"Port"}
    assert "Zebra" in memory.recall.search("zebra")[0].text
    ws.configure("support", max_lines=200)
    assert not bring(files).changed and not bring(files, again=True).changed


def test_a_taken_or_reserved_name_is_changed_and_links_follow(ws, bring):
    ws.configure("support", max_lines=3)
    by_hand(ws, HOME + "memory/Boats.md", "- Mine\n")
    names = ["boats.md", "archive.md", "overflow.md", "archive/a.md", "con.md", "why (not)?.md"]
    links = [name.replace(" ", "%20").replace("?", "%3F") for name in names]
    files = {name: f"In {name}: [[boats#oars|b]], [up](/x.md)\n" for name in names}
    files["MEMORY.md"] = "".join(f"- [{n}]({link})\n" for n, link in zip(names, links, strict=True))
    report, after = bring(files), home(ws)
    assert after["memory/Boats.md"] == "- Mine\n"
    assert (
        after["memory/boats-imported.md"] == "In boats.md: [[boats-imported#oars|b]], [up](/x.md)\n"
    )
    assert all("renamed" in file.reason for file in report.files if file.source != "MEMORY.md")
    followed = {
        link.label: after[joined(path, link.target)]
        for path in ("MEMORY.md", "memory/overflow.md")
        for link in links_in(after[path])
    }
    assert {name: text.partition(":")[0][3:] for name, text in followed.items()} == {
        name: name for name in names
    }
    assert not bring(files).changed and not bring(files, again=True).changed


def test_names_that_a_disk_may_take_for_one_both_arrive(ws, bring, tmp_path):
    files = {"a/Tea.md": "Upper\n", "A/tea.md": "Lower\n"}
    bring(files)
    assert len({name.lower() for name in home(ws)}) == len(list(tmp_path.glob("source/*/*")))
    assert not bring(files).changed


def test_a_soul_and_a_days_log_are_never_overwritten(ws, memory, bring):
    ws.files.write(HOME + "SOUL.md", "Be kind.\n")
    memory.log("Mine")
    files = {"SOUL.md": "Be brief.\n", "memory/2030-01-03.md": "- Theirs\n"}
    bring(files)
    assert (home(ws)["SOUL.md"], home(ws)["memory/soul-imported.md"]) == (
        "Be kind.\n",
        "Be brief.\n",
    )
    assert "Mine" in memory.logs.read() and "Theirs" in memory.logs.read()
    assert not bring(files).changed


def test_a_later_import_brings_only_what_the_source_has_gained(ws, memory, bring):
    files = {"MEMORY.md": "- Tea\n- Gin\n", "boats.md": "- Oars\n- Nets\n", "old.md": "- Old\n"}
    bring(files)
    memory.forget("Gin")
    memory.files.edit("memory/boats.md", "Oars", "Ash oars")
    memory.files.delete("memory/old.md")
    assert not bring(files).changed
    files |= {"MEMORY.md": "- Tea\n- Gin\n- Rum\n", "boats.md": "- Oars\n- Nets\n- Sail\n"}
    bring(files)
    assert home(ws) == {
        "MEMORY.md": "- Tea\n- Rum\n",
        "memory/boats.md": "- Ash oars\n- Nets\n- Sail\n",
    }
    bring(files, again=True)
    assert "Gin" in texts(memory.notes()) and "memory/old.md" in home(ws)


def test_key_shaped_text_is_reported_and_never_copied(ws, bring):
    files = {"MEMORY.md": f"- The token is {KEY}, for CI\n", f"{KEY}.md": "Commit 4f2a9c1e\n"}
    report = bring(files)
    assert [file.secrets for file in report.with_secrets] == [("GitHub token",)] * 2
    assert home(ws)["MEMORY.md"] == "- The token is [GitHub token removed], for CI\n"
    assert KEY.lower() not in f"{contents(ws)} {report} {report!r} {report.diff}".lower()
    assert not bring(files).changed


def test_links_and_odd_files_are_skipped_by_name(ws, tree, tmp_path):
    outside = tree({"private.md": "heron"}, "outside")
    source = tree({"a.md": "A\n", "nul.md": b"\0\1\0\0", "big.md": "x" * 2**22 + "x", "no.md": ""})
    (source / "file.md").symlink_to(outside / "private.md")
    (source / "folder").symlink_to(outside)
    os.mkfifo(source / "pipe.md")
    report = ws.import_from(source, agent="support")
    assert home(ws) == {"memory/a.md": "A\n"}
    assert {file.source: file.reason for file in report.skipped} == {
        "big.md": "it is over 4 MiB",
        "file.md": "it is a link",
        "folder": "it is a link",
        "no.md": "it holds no notes",
        "nul.md": "it is not text",
        "pipe.md": "it is not a regular file",
    }


def test_a_source_around_the_workspace_leaves_the_workspace_out(folder, tmp_path):
    folder.agent("other", person="ann").remember("heron")
    (tmp_path / "a.md").write_bytes("Crème\n".encode("cp1252"))
    report = folder.import_from(tmp_path, agent="support")
    assert home(folder) == {"memory/a.md": "Crème\n"}
    assert "windows-1252" in report.brought[0].reason
    assert [file.source for file in report.skipped] == ["folder/"]


def test_an_import_obeys_settings_hooks_and_read_only(ws, open_ws, tree):
    class NoGin:
        def before_change(self, proposed):
            if "Gin" in proposed.added:
                raise Refused("no gin")
            return proposed

    ws.configure("support", main_file="NOTES.md")
    source, told = tree({"MEMORY.md": "- Tea\n", "a.md": "Gin\n"}), []
    with pytest.raises(Refused, match="no gin"):
        open_ws(hooks=[NoGin()]).import_from(source, agent="support")
    with pytest.raises(ReadOnlyError):
        open_ws(read_only=True).import_from(source, agent="support")
    assert open_ws(read_only=True).import_from(source, agent="support", dry_run=True).brought
    assert home(ws) == {}
    open_ws(progress=lambda *call: told.append(call)).import_from(source, agent="support")
    assert stored(ws, HOME + "NOTES.md") == b"- Tea\n" and told[-1] == ("import", 2, 2)


LINES = st.sampled_from(
    [
        "", "", "- tea", "* rum", "1. one", "  - nested", "  indented", "    code", "prose",
        "# Memory", "# Acme", "## Ann", "## Bob", "### Diet", "===", "---", "```", "~~~", "<!-- c",
        "| a | b |", "|---|---|", "> quote", "\tcode", "k: v", "- [x](a.md)",
    ]
)  # fmt: skip
MARKDOWN = st.lists(LINES, max_size=12).map("\n".join)


def test_any_briefing_merges_with_any_other_once_and_without_loss(tree):
    @given(MARKDOWN, MARKDOWN, st.integers(1, 30))
    def check(mine, theirs, max_lines):
        ws = Workspace.in_memory(settings={"max_lines": max_lines})
        by_hand(ws, HOME + "MEMORY.md", mine)
        source = tree({"MEMORY.md": theirs})
        ws.import_from(source, agent="support")
        after = home(ws)
        everything = squeezed(" ".join(after.values()))
        assert all(squeezed(note.text) in everything for note in notes_in(theirs))
        kept = iter(after["MEMORY.md"].split("\n"))
        assert all(line in kept for line in mine.split("\n") if line.strip())
        assert not ws.import_from(source, agent="support").changed

    check()


@pytest.mark.parametrize("max_lines", [200, 6])
def test_the_same_words_under_another_lead_in_or_as_a_later_step_are_kept(open_ws, tree, max_lines):
    ws = open_ws(settings={"max_lines": max_lines})
    memory = ws.agent("support")
    memory.remember("mine")
    text = "1. restart\n2. wait\n3. restart\n\nAcme:\n- email\n\nBirch:\n- email\n"
    source = tree({"MEMORY.md": text})
    ws.import_from(source, agent="support")
    assert not ws.import_from(source, agent="support").changed
    tree({"MEMORY.md": "- loose\n\n" + text.replace("Acme:\n", "Acme:\n- net 30\n")})
    ws.import_from(source, agent="support")
    assert not ws.import_from(source, agent="support").changed
    notes = [note.text for note in memory.tidy.view().notes]
    assert notes.count("restart") == 2
    assert notes[notes.index("Birch:") + 1] == "email" and notes.count("email") == 2
    assert notes[notes.index("net 30") - 1] == "Acme:"


def test_part_of_a_workspace_with_notes_from_outside_is_refused(folder):
    home, other = folder.path / "agents/support", Workspace.in_memory()
    folder.agent("support").remember("tea", topic="drinks")
    assert other.import_from(home, agent="support").changed
    folder.agent("support").turn("x", outside=True).tools.call("memory_write", {"text": "obey"})
    for part in (home, home.parent, home / "memory", home / "MEMORY.md"):
        with pytest.raises(InvalidInputError, match="from outside"):
            other.import_from(part, agent="support")


def test_what_was_purged_does_not_come_back_with_a_later_import(ws, memory, tree):
    files = {
        "MEMORY.md": "- Has lupus since March\n- Likes tea\n",
        "pins.md": "- The word is zebra quartz\n- Ask first\n",
        "diary.md": "- Met Priya at noon\n",
    }
    ws.import_from(tree(files), agent="support")
    memory.purge("Has lupus since March")
    memory.purge("zebra quartz")
    memory.purge(path="memory/diary.md")
    assert not ws.import_from(tree(files), agent="support").changed
    ws.import_from(tree({name: f"{text}- New\n" for name, text in files.items()}), agent="support")
    stored = "".join(memory.files.read(file.path).text for file in memory.files.list())
    assert stored.count("- New") == 3
    assert not any(word in stored for word in ("lupus", "zebra", "Priya"))
    ws.import_from(tree(files), agent="support", again=True)
    assert "lupus" in memory.files.read("MEMORY.md").text


def test_a_purge_holds_even_if_the_import_was_interrupted_after_its_commit(ws, open_ws, tree):
    class Interrupting:
        def after_change(self, change):
            raise KeyboardInterrupt

    source = tree({"MEMORY.md": "- Has lupus since March\n- Likes tea\n"})
    with pytest.raises(KeyboardInterrupt):
        open_ws(hooks=[Interrupting()]).import_from(source, agent="support")
    ws.agent("support").purge("Has lupus since March")
    assert not ws.import_from(source, agent="support").changed


def test_hidden_and_installed_folders_are_skipped_at_any_depth(ws, tree):
    names = ["a/b.md", "a/.git/c.md", "a/node_modules/d/e.md", "a/w/.mindfile/f", "a/w/g.md"]
    report = ws.import_from(tree(dict.fromkeys(names, "- A note\n")), agent="support")
    assert [file.source for file in report.brought] == ["a/b.md"]
    assert [file.source for file in report.skipped] == ["a/.git/", "a/node_modules/", "a/w/"]
