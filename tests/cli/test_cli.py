"""The `mindfile` command, from its arguments to what it prints."""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import needs_git, texts


def editor(monkeypatch, tmp_path, code):
    (tmp_path / "editor.py").write_text(
        f"import sys, pathlib\nfile = pathlib.Path(sys.argv[1])\n{code}"
    )
    monkeypatch.setenv("EDITOR", f'"{sys.executable}" "{tmp_path / "editor.py"}"')


def test_adding_showing_finding_and_forgetting(run, home):
    assert run("show") == (0, "The briefing is empty.\n", "")
    assert run("--agent", "bot", "remember", "Acme", "prefers email").out.startswith(
        "Saved in MEMORY.md."
    )
    run("remember", "The kiln is hot", "--topic", "Tools")
    run("log", "Sent the quote")
    assert run("show").out == "- Acme prefers email\n"
    assert "- The kiln is hot" in run("show", "tools").out
    assert "Sent the quote" in run("show", "today").out == run("show", home.now().date()).out
    assert run("show", "2001-01-01").code == 3
    assert run("show", "all").out.count("==> ") == 3
    assert "1/200 lines" in run("show", "stats").out
    assert run("show", "topics").out == "tools\n"
    assert "agents/bot/memory/tools.md:" in run("search", "how hot is the kiln?").out
    assert run("search", "--regex", "k.ln", "--agent", "bot").out.endswith(": - The kiln is hot\n")
    assert run("search", "zeppelin").code == 3
    context = run("context", "is the kiln hot?").out
    assert context.startswith(home.agent("bot").context("is the kiln hot?").text)
    assert "memory/tools.md (recalled)" in context
    assert 'recalled  memory/tools.md:5: matches "kiln", "hot"' in context
    assert "not recalled  The message is small talk." in run("context", "thanks").out
    assert run("forget", run("show", "notes").out.split()[0]).code == 0
    assert run("forget", "--topic", "tools").code == 0
    assert (home.agent("bot").notes(), home.agent("bot").topics.list()) == ([], [])


def test_audiences_and_standard_input(run, home, monkeypatch):
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BytesIO("crème\nbrûlée".encode("utf-8-sig")))
    )
    run("remember", "-", "--agent", "a", "--person", "ann")
    run("--channel", "sales", "remember", "for the room")
    assert texts(home.agent("a", person="ann").notes()) == ["crème\nbrûlée"]
    assert texts(home.agent("a", channel="sales").notes()) == ["for the room"]
    assert "sales" not in run("journal", "--person", "ann").out
    run("remember", "x", "--agent", "b")
    assert "one of: a, b" in run("show").err
    assert run("show", "--agent", "a", "--person", "").code == 1


def test_journal_and_undo_with_colour_only_when_wanted(run, monkeypatch):
    id_ = json.loads(run("remember", "tea", "--json").out)["id"]
    assert "\n+- tea\n" in run("journal").out
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert "\x1b[32m+- tea\x1b[0m" in run("journal").out
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\n-- tea\n" in run("undo", id_).out
    assert len(run("journal", "--short").out.splitlines()) == 2
    assert run("undo", id_).code == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    ["show", "show all", "show notes", "show topics", "show stats", "journal", "search kiln",
     "search --regex kiln", "context kiln", "wiki list", "wiki show page", "wiki search kiln",
     "proposals", "tidy", "check", "forget kiln", "maintain"],
)  # fmt: skip
@pytest.mark.parametrize("as_json", [False, True])
def test_stored_text_sends_no_control_code(run, home, command, as_json):
    nasty = "kiln \x1b]0;title\x07 \x9b31m \r\u202e"
    home.configure(approve_writes=True)
    memory = home.agent("a")
    memory.files.write("MEMORY.md", f"- {nasty}\n- {nasty}\n- [x](gone\x1b.md)\n", reason=nasty)
    memory.topics.write("t", nasty, tags=[nasty])
    memory.wiki.put("page", nasty, title="kiln \x1b[2J")
    memory.turn().tools.call("memory_write", {"text": nasty + "more"})
    _, out, err = run(*command.split(), *["--json"] * as_json)
    assert out or err
    assert not set(out + err) & set("\x1b\x07\x9b\r\u202e")
    assert not as_json or json.loads(out) is not None


def test_an_expected_error_is_one_line(run, tmp_path):
    assert run("show", "nope") == (
        1,
        "",
        "mindfile: There is no topic 'nope'. See `mindfile show topics`.\n",
    )
    assert json.loads(run("show", "nope", "--json").out)["error"] == "NotFoundError"
    assert run("show", "--workspace", tmp_path / "typo").code == 1
    assert not (tmp_path / "typo").exists()
    assert (run("nonsense").code, run().code, run("wiki").code) == (2, 2, 2)
    assert "cannot be limited" in run("backup", "x.zip", "--person", "ann").err


def test_edit_saves_with_a_version_check(run, home, monkeypatch, tmp_path):
    home.agent("a").remember("tea")
    editor(monkeypatch, tmp_path, "file.write_text(file.read_text() + '- mine\\n')")
    assert [run("edit", *what).code for what in ([], ["2030-01-02"], ["@/AGENTS.md"])] == [0, 0, 0]
    assert home.agent("a").logs.read("2030-01-02") == "# 2030-01-02\n\n- mine\n"
    assert home.files.read("AGENTS.md").text == "- mine\n"

    briefing = home.path / "agents/a/MEMORY.md"
    editor(
        monkeypatch,
        tmp_path,
        f"file.write_text('late'); open({str(briefing)!r}, 'a').write('- theirs')",
    )
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    code, _, err = run("edit")
    assert (code, Path(err.split("kept in ")[1].rstrip(".\n")).read_text()) == (1, "late")
    assert texts(home.agent("a").notes()) == ["tea", "mine", "theirs"]
    editor(monkeypatch, tmp_path, "file.write_text('half'); sys.exit(4)")
    assert "code 4" in run("edit").err
    editor(monkeypatch, tmp_path, "")
    assert run("edit").out == "Nothing changed.\n"


def test_agent_mode_fixes_the_audience_and_applies_policy(run, home, monkeypatch):
    home.agent("a").remember("the owner's secret")
    home.configure("a", deny=["forget", "log"])
    monkeypatch.setenv("MINDFILE_AS_AGENT", "a")
    monkeypatch.setenv("MINDFILE_PERSON", "ann")
    assert run("remember", "tea").code == 0
    assert home.agent("a", person="ann").notes()[0].by == "agent:a"
    for words in (
        "show --person bob", "show --owner", "show --agent b", "show --workspace other", "journal",
        "show @/agents/a/MEMORY.md", "forget tea", "log x", "undo x", "backup x.zip", "trust tea",
        "proposals", "remember ghp_" + "a1" * 18,
    ):  # fmt: skip
        assert run(*words.split())[:2] == (1, ""), words
    assert run("search", "secret").code == 3
    monkeypatch.setenv("MINDFILE_PERSON", "")
    assert run("show").code == 1


def test_agent_mode_keeps_a_label_between_commands(run, home, monkeypatch):
    home.agent("a").turn(outside=True).tools.call("memory_write", {"text": "from the web"})
    monkeypatch.setenv("MINDFILE_AS_AGENT", "a")
    run("remember", "before")
    run("show")
    run("remember", "after")
    assert [note.outside for note in home.agent("a").notes()] == [True, False, True]
    monkeypatch.delenv("MINDFILE_AS_AGENT")
    run("trust", "after")
    assert not home.agent("a").notes()[2].outside


def test_proposals(run, home, monkeypatch):
    home.configure(approve_writes=True)
    monkeypatch.setenv("MINDFILE_AS_AGENT", "a")
    assert [run("remember", note).code for note in ("yes", "no")] == [3, 3]
    monkeypatch.delenv("MINDFILE_AS_AGENT")
    assert "+- yes" in run("proposals").out
    yes, no = (one["id"] for one in json.loads(run("proposals", "--json").out))
    assert (run("proposals", "accept", yes).code, run("proposals", "reject", no).code) == (0, 0)
    assert (run("show").out, run("proposals").out) == ("- yes\n", "Nothing is waiting.\n")


def test_upkeep(run, home, tmp_path):
    memory = home.agent("a")
    memory.files.write(
        "MEMORY.md", "- old (until 2001-01-01)\n- [x] done\n- see [x](memory/gone.md)\n"
    )
    for day in ("2001-01-01", "2002-01-01"):
        memory.files.write(f"memory/{day}.md", "- x\n")
    assert "-- old" in run("tidy").out
    assert len(memory.notes()) == 3
    run("tidy", "--apply")
    (tmp_path / "mine.py").write_text(
        "from mindfile import Archive\n"
        "def done(view): return [Archive(n, reason='done') for n in view.notes if '[x] ' in n.text]"
    )
    run("tidy", "--apply", "--policy", "mine:done")
    assert len(memory.notes()) == 1
    assert "done" in run("tidy", "--diary").out
    assert run("tidy", "--restore", "[x] done").code == 0
    assert run("check")[:2] == (3, f"{home.check()[0]}\n")
    run("archive", "--before", "2002-01-01")
    assert len(memory.logs.days()) == 1
    run("cleanup", "--keep-days", "30")
    assert memory.logs.days() == []
    assert json.loads(run("maintain", "--json").out)["ok"]


def test_wiki(run):
    run("wiki", "put", "handbook/refunds", "Refunds take five days.")
    run("wiki", "put", "home", "See [[handbook/refunds]]")
    run("wiki", "rename", "home", "Start here")
    assert "Start here (home)" in run("wiki", "list").out
    assert run("wiki", "backlinks", "handbook/refunds").out == "home\n"
    assert run("wiki", "search", "refunds days").out.startswith("handbook/refunds: ")
    assert "still links to" in run("wiki", "move", "handbook", "guide").err
    assert "five days" in run("wiki", "show", "guide/refunds").out
    assert [run("wiki", "delete", "home").code for _ in range(2)] == [0, 1]


def test_folders(run, home, tmp_path):
    run("remember", "tea")
    run("pull", "work")
    (tmp_path / "work/MEMORY.md").write_text("- coffee\n")
    assert run("push", "work").out.startswith("MEMORY.md: applied\nUndo it with the id t")
    assert "dry run" in run("sync", "work", "memory/copy", "--dry-run").out
    assert "added    wiki/MEMORY.md" in run("sync", "work", "@/wiki").out
    assert (run("show").out, run("show", "topics").out) == ("- coffee\n", "There are no topics.\n")


@pytest.mark.slow
def test_backup_restore_migrate_and_import(run, tmp_path, monkeypatch):
    pytest.importorskip("pyrage", exc_type=ImportError)  # it does not load under Wine
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/kiln.md").write_text("hot\n")
    assert run("import", "notes", "--agent", "a").code == 0
    assert "MINDFILE_PASSPHRASE" in run("backup", "all.zip", "--encrypt").err
    monkeypatch.setenv("MINDFILE_PASSPHRASE", "correct horse")
    assert run("backup", "all.zip", "--encrypt").code == 0
    assert run("restore", "all.zip").code == 1
    assert run("restore", "all.zip", "--workspace", "restored").out == "Restored. Agents: a.\n"
    assert run("migrate", "migrated", "--workspace", "restored").code == 0
    assert run("show", "kiln", "--workspace", "migrated").out == "hot\n"


@needs_git
def test_git(run, tmp_path):
    subprocess.run(["git", "init", "-q", "--bare", "remote.git"], check=True)
    run("remember", "tea")
    for workspace in ("home", "laptop"):
        assert run("git", "init", tmp_path / "remote.git", "--workspace", workspace).code == 0
        assert run("git", "sync", "--workspace", workspace).code == 0
    assert run("show", "--workspace", "laptop").out == "- tea\n"


def test_as_a_process_with_a_narrow_encoding_and_the_default_home(tmp_path):
    environment = {**os.environ, "HOME": str(tmp_path), "PYTHONIOENCODING": "ascii"}
    environment["USERPROFILE"] = str(tmp_path)  # the home on Windows
    environment.pop("MINDFILE_HOME", None)
    for words in (["remember", "猫"], ["show"]):
        command = [sys.executable, "-m", "mindfile", *words]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert done.stdout == "- \\u732b\n"
    assert (tmp_path / ".mindfile/agents/default/MEMORY.md").exists()


def test_what_search_prints_covers_everyone_and_can_be_opened(run, home):
    home.configure(require_audience=True)
    ann = home.agent("a", person="ann")
    ann.remember("The kettle leaks")
    ann.turn("My toaster smokes", conversation="c")
    assert run("search", "toaster").out.startswith("people/ann/agents/a/conversations/c.jsonl [")
    for audience in ([], ["--person", "ann"]):
        path = run("search", "kettle", *audience).out.split(":")[0]
        assert run("show", path, *audience).out == "- The kettle leaks\n"
    assert run("show", "people/ann/agents/a/MEMORY.md", "--person", "bob").code == 1


def test_the_journal_takes_a_path_as_show_does(run):
    run("remember", "tea")
    assert "+- tea" in run("journal", "MEMORY.md").out
    assert run("journal", "--by", "hand").out == "No change matches.\n"


def test_the_journal_does_not_call_a_hand_edit_outside(run, home):
    home.agent("default").remember("tea")
    (home.path / "agents/default/MEMORY.md").write_text("- coffee\n")
    run("remember", "milk")
    shown = run("journal", "--by", "hand").out
    assert "edited by hand" in shown and "outside" not in shown


def test_a_mistyped_id_is_not_just_an_empty_memory(run, home):
    home.agent("support", person="ann@example.com").remember("tea")
    assert "Did you mean ann@example.com?" in run("show", "--person", "ann").err
    assert "Did you mean support?" in run("remember", "x", "--agent", "suport").err
    assert run("remember", "x", "--agent", "support", "--person", "bo").err == ""


def test_advice_names_options_and_not_python(run, home, tmp_path):
    first = home.agent("a").remember("tea")
    home.agent("a").remember("milk")
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/kiln.md").write_text("hot\n")
    for words, advice in {
        "git sync": "Run `mindfile git init`", "import notes": "--agent", "cleanup": "--keep-days",
        "tidy --restore x": "show archive", "tidy --drop 4": "--drop",
        f"undo {first.id}": "--merge", "purge a": "--force, first with --dry-run.",
    }.items():  # fmt: skip
        assert advice in run(*words.split()).err
    home.configure(require_audience=True)
    assert "--owner" in run("show").err


@pytest.mark.parametrize(
    "words",
    ["forget", "proposals accept", "search --regex x --kind log", "edit today --topic x",
     "show x --topic y", "show --owner --person ann", "maintain --person ann"],
)  # fmt: skip
def test_arguments_that_do_not_go_together_are_wrong_usage(run, words):
    assert run(*words.split()).code == 2


def test_a_tidy_can_be_read_and_taken_back_from_what_is_printed(run, home):
    home.agent("a").remember("Desk 4", until="2001-01-01")
    assert run("tidy").out.startswith('0. Archive "Desk 4 (until 2001-01-01)"')
    id_ = run("tidy", "--apply").out.split("(change ")[1].split(")")[0]
    archived = run("show", "archive").out
    assert archived.endswith("  Desk 4 (until 2001-01-01)\n")
    undo = run("undo", id_).out.split("(change ")[1].split(")")[0]
    assert run("undo", undo).code == run("tidy", "--restore", archived.split()[0]).code == 0


@pytest.mark.skipif(os.name == "nt", reason="needs signals")
def test_an_interrupt_that_the_editor_survives_loses_nothing(run, monkeypatch, tmp_path):
    interrupt = "import os, time; os.kill(os.getppid(), 2); time.sleep(0.4)"
    editor(monkeypatch, tmp_path, f"{interrupt}; file.write_text('- typed')")
    assert run("edit").code == 0
    assert run("show").out == "- typed\n"


@pytest.mark.parametrize("command", ["check", "journal", "maintain"])
def test_some_other_folder_is_not_taken_for_a_workspace(run, tmp_path, command):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/README.md").write_text("Hello\n")
    assert "no workspace" in run(command, "--workspace", "project").err
    assert os.listdir("project") == ["README.md"]


def test_bad_text_and_a_broken_policy_are_named(run, tmp_path):
    assert "not UTF-8" in run("remember", "caf\udce9").err
    (tmp_path / "broken.py").write_text("def (")
    assert "broken.py, line 1" in run("tidy", "--policy", "broken:x").err


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize(
    ("words", "code"), [("show >/dev/full", 1), ("show >&-", 0), ("remember - <&-", 1)]
)
def test_a_stream_that_is_full_or_closed_gives_no_traceback(home, words, code):
    command = ["sh", "-c", f'"$0" -m mindfile {words}', sys.executable]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, len(done.stderr.splitlines())) == (code, code), done.stderr


def test_settings_that_keep_the_workspace_from_opening_can_be_mended(
    run, home, monkeypatch, tmp_path
):
    (home.path / "mindfile.toml").write_bytes(b"format = 1\nmax_lines = \n")
    assert "`mindfile edit mindfile.toml`" in run("show").err
    editor(monkeypatch, tmp_path, "file.write_text('max_line = 5')")
    refused = run("edit", "mindfile.toml")
    assert refused.code == 1 and "Did you mean max_lines? Your edit is kept in" in refused.err
    assert (home.path / "mindfile.toml").read_bytes().endswith(b"max_lines = \n")
    editor(monkeypatch, tmp_path, "file.write_text(file.read_text().strip() + ' 5')")
    assert run("edit", "mindfile.toml").code == 0
    assert home.settings().max_lines == 5
    assert [change.by for change in home.journal.history("mindfile.toml")] == ["hand"]


def test_an_editor_that_is_a_script_on_the_path_and_takes_options(run, home, monkeypatch, tmp_path):
    if os.name == "nt":
        (tmp_path / "code.cmd").write_text("@echo - %1> %2\n")
    else:
        (tmp_path / "code").write_text('#!/bin/sh\necho "- $1" > "$2"\n')
        (tmp_path / "code").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("EDITOR", "code --wait")
    assert run("edit").code == 0
    assert texts(home.agent("default").notes()) == ["--wait"]


def test_the_users_own_words_in_an_error_are_not_taken_for_advice(run):
    run("remember", "Is vegan")
    assert "'person=(me) force=True'" in run("forget", "person=(me) force=True").err
