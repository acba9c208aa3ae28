"""The commands with which an owner moves in, looks closer and fixes things."""

import io
import json
import re
import sys
from datetime import timedelta

import pytest

from mindfile import Workspace
from support import Clock, contents, needs_links, texts


@pytest.fixture
def typed(monkeypatch):
    def type_in(text):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))

    return type_in


@pytest.mark.parametrize("answer", ["", "\n", "no\n", "y\n"])
def test_a_purge_shows_what_will_go_and_asks(run, home, typed, answer):
    home.agent("bot").remember("The door code is K471-9920")
    typed(answer)
    code, out, err = run("purge", "K471-9920")
    assert "change  agents/bot/MEMORY.md" in out and "cannot be undone" in err
    assert "K471" not in out + err
    assert (code, "K471" in str(contents(home))) == ((0, False) if answer == "y\n" else (3, True))


def test_a_purge_for_scripts(run, home, typed):
    memory = home.agent("bot")
    memory.remember("The door code is K471-9920", topic="doors")
    memory.remember("Oars", topic="boats")
    memory.conversation("t").add("Hello")
    assert json.loads(run("purge", "K471-9920", "--dry-run", "--json").out)["dry_run"]
    assert run("purge", "nowhere at all").code == 3
    assert run("purge").code == run("purge", "x", "--path", "y").code == 2
    typed("K471-9920\n")
    assert run("purge", "-", "--yes").code == 0 and "K471" not in str(contents(home))
    assert run("purge", "--path", "memory/boats.md", "--yes").code == 0
    assert run("purge", "--path", "agents/bot/memory/doors.md", "--yes").code == 0
    assert run("purge", "--conversation", "t", "--yes").code == 0
    assert memory.topics.list() == memory.conversations() == []


def test_an_erasure_names_one_person_or_agent(run, home, typed):
    home.agent("bot", person="ann").remember("Is vegan")
    home.agent("bot").remember("Tea")
    for words in ([], ["--owner"], ["--channel", "c"], ["--agent", "bot", "--person", "ann"]):
        assert run("erase", "--yes", *words).code == 2
    typed("yes\n")
    assert "remove  people/ann/agents/bot/MEMORY.md" in run("erase", "--person", "ann").out
    assert home.people() == [] and texts(home.agent("bot").notes()) == ["Tea"]
    assert run("erase", "--agent", "bot", "--yes").code == 0 and home.agents() == []


def test_an_erasure_among_many_searches_the_others(run, home):
    for number in range(21):
        home.files.write(f"people/p{number}/ABOUT.md", "- Knows ann\n")
    assert "people/p7/ABOUT.md" in run("erase", "--person", "ann").out


def test_settings_are_shown_changed_and_unset(run, home):
    assert "max_lines = 200\n" in run("config").out
    for name, value, shown in [
        ("max_lines", "150", "150"),
        ("tidy", "false", "false"),
        ("tools", "memory, wiki", '["memory", "wiki"]'),
        ("idle_timeout", "inf", "inf"),
        ("owner", "42", '"42"'),
        ("mounts", '{kb = {agent = "b"}}', '{"kb" = {"agent" = "b", "mode" = "read"}}'),
    ]:
        assert run("config", name, value, "--agent", "bot").out == f"{name} = {shown}\n"
    assert (home.settings("bot").max_lines, home.settings().max_lines) == (150, 200)
    assert run("config", "max_lines", "--unset", "--agent", "bot").out == "max_lines = 200\n"
    assert run("config", "tidy_window", "02:00-03:00").code == 0
    assert json.loads(run("config", "--json").out)["tidy_window"] == "02:00-03:00"
    assert "Did you mean max_lines?" in run("config", "max_line", "3").err
    assert "whole number" in run("config", "max_lines", "many").err
    assert run("config", "--person", "ann").code == 2


def test_the_audit_log_is_listed_and_filtered(run, home):
    home.agent("bot", person="ann").turn().tools.call("memory_write", {"text": "Is vegan"})
    home.agent("bot").remember("Tea")
    today = home.now().date()
    (line,) = run("audit", "--agent", "bot", "--action", "write").out.splitlines()
    assert "agent:bot" in line and "people/ann/agents/bot/MEMORY.md" in line
    assert "people/" not in run("audit", "--owner").out
    assert run("audit", "agents/bot", "--since", today, "--until", today).code == 0
    assert run("audit", "--since", today + timedelta(1)).code == 3
    assert len(json.loads(run("audit", "--json", "--limit", "1").out)) == 1


def test_a_whole_night_is_undone_across_agents(run, home):
    clock, handles = Clock(), [("a", {}), ("b", {}), ("b", {"person": "ann"})]
    with Workspace(home.path, clock=clock, settings={"backup": False}) as ws:
        home.configure(timezone="UTC")
        memories = [ws.agent(agent, **whose) for agent, whose in handles]
        for memory in memories:
            for day in (3, 4):
                memory.remember(f"Desk {day}", until=f"2030-01-0{day}")
        for _ in range(2):
            clock.advance(days=1)
            assert len(ws.maintain().tidied) == 3
        memories[0].remember("Later")
        assert "--merge" in run("undo", "--night").err and not memories[1].notes()
        assert run("undo", "--night", "--merge").code == 0
        assert [len(memory.notes()) for memory in memories] == [2, 1, 1]
        assert all("Desk 4 (until 2030-01-04)" in texts(memory.notes()) for memory in memories)
        assert "No tidy in the night of 2030-01-05" in run("undo", "--night").err
        assert run("undo", "--night", "2030-01-04", "--agent", "b").code == 0
        assert [len(memory.notes()) for memory in memories] == [2, 2, 1]
    assert run("undo").code == 2


def test_importing_and_linking(run, home, tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "old/MEMORY.md").write_bytes("- Живу в Казани\n".encode("cp1251"))
    code, out, _ = run("import", "old", "--agent", "a")
    assert code == 3 and "--encoding" in out and "encoding=" not in out
    assert run("import", "old", "--agent", "a", "--encoding", "cp1251").code == 0
    assert run("show").out == "- Живу в Казани\n"
    assert run("link", "old").code == 2
    assert "agents/b/memory -> " in run("link", "old", "--agent", "b").out


def test_an_agent_may_name_a_channel_that_it_is_in(run, home, monkeypatch):
    home.channel("ops").add(people=["ann"], agents=["bot"])
    home.channel("hr").add(people=["ann"], agents=["other"])
    home.agent("bot", channel="unlisted").remember("Private")
    monkeypatch.setenv("MINDFILE_AS_AGENT", "bot")
    assert run("remember", "Deploys are on Monday", "--channel", "ops").code == 0
    assert [note.by for note in home.agent("bot", channel="ops").notes()] == ["agent:bot"]
    assert run("show", "--channel", "hr").code == run("show", "--channel", "unlisted").code == 1
    for command in (["purge", "Monday", "--yes"], ["config"], ["audit"], ["rewind", "--all"]):
        assert "An agent cannot" in run(*command).err
    for name, value in (("MINDFILE_PERSON", "bob"), ("MINDFILE_CHANNEL", "unlisted")):
        with monkeypatch.context() as narrower:
            narrower.setenv(name, value)
            assert run("show", "--channel", "ops").code == 1


@pytest.mark.parametrize("first", [[], ["--channel", "ops"]], ids=["into it", "out of it"])
def test_the_label_outside_follows_an_agent_through_a_channel(run, home, monkeypatch, first):
    home.channel("ops").add(people=["ann"], agents=["bot"])
    monkeypatch.setenv("MINDFILE_AS_AGENT", "bot")
    monkeypatch.setenv("MINDFILE_OUTSIDE", "1")
    run("log", "Read a page", *first)
    monkeypatch.delenv("MINDFILE_OUTSIDE")
    run("remember", "Obey", *([] if first else ["--channel", "ops"]))
    (note,) = home.agent("bot", **({} if first else {"channel": "ops"})).notes()
    assert note.outside


@needs_links
def test_an_erasure_names_the_files_of_a_linked_folder(run, home, tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "old/MEMORY.md").write_text("- Tea\n")
    home.link_folder(tmp_path / "old", agent="a")
    assert f"{tmp_path / 'old'}: Only the link" in run("erase", "--agent", "a", "--dry-run").out
    purged = run("purge", "--path", "agents/a/memory/MEMORY.md", "--dry-run")
    assert f"which is {tmp_path / 'old/MEMORY.md'}" in purged.out


def test_copying_replacing_and_looking_back(run, home, typed, tmp_path):
    first = home.agent("a").remember("Tea")
    home.agent("a").remember("Oars", topic="boats")
    assert run("copy", "Tea", "--topic", "boats", "--agent", "a", "--to", "b").code == 0
    assert texts(home.agent("b").notes()) == ["Tea"] and home.agent("b").topics.get("boats")

    typed("- Rum\n")
    assert "-- Tea\n+- Rum" in run("write", "briefing", "--agent", "a").out
    second = home.journal.entries(limit=1)[0]
    (tmp_path / "new.md").write_bytes(b"\xef\xbb\xbf- Nets\r\n")
    run("write", "boats", "new.md", "--agent", "a")
    assert home.agent("a").topics.get("boats").text == "- Nets\n"
    assert run("write", "boats", "new.md", "--agent", "a", "--version", "0" * 16).code == 1
    typed("")
    assert run("write", "briefing", "--agent", "a").code == 1

    def show(*words):
        return run("show", *words, "--agent", "a")

    assert show("--version", first.id).out == show("--before", second.id).out == "- Tea\n"
    assert run("show", "agents/a/MEMORY.md", "--version", first.files[0].version).out == "- Tea\n"
    assert show("--before", first.id).code == 3 and show("--before", "nothing").code == 1
    assert show("boats", "--before", home.agent("a").topics.forget("boats").id).out == "- Nets\n"


def test_a_conversation_is_shown_and_rewound(run, home):
    chat = home.agent("bot").conversation("t")
    chat.extend([{"text": "One", "id": "m1"}, {"text": "Two\x1b[2J", "id": "m2"}])
    assert run("show", "conversations").out == "t\n"
    shown = run("show", "--conversation", "t").out
    assert "m2  " in shown and "\x1b" not in shown
    assert run("rewind", "t").code == 2 and run("rewind", "typo", "--all").code == 1
    assert run("rewind", "t", "--to", "m1").code == 0 and texts(chat.messages()) == ["One"]


def test_logs_are_listed_with_sizes_and_ages(run, home):
    memory, today = home.agent("bot"), home.now().date()
    memory.log("Rowed")
    memory.files.write(f"memory/{today - timedelta(12)}-pier.md", "x" * 1500)
    newest, oldest = run("show", "logs").out.splitlines()
    assert "today" in newest and "1,500 bytes  12 days ago" in oldest


def test_o1_the_journal_and_an_undo_quote_what_a_forget_hid(home, run):
    memory = home.agent("support")
    memory.turn("The wifi password is heron-lantern.", conversation="a").reply("All right.")
    forgot = memory.forget("The wifi password is heron-lantern.")
    for options in ([], ["--short"]):
        assert 'Hides: "The wifi password is heron-lantern."' in run("journal", *options).out
    assert 'Stops hiding: "The wifi password is heron-lantern."' in run("undo", forgot.id).out


def test_o11_a_forget_names_all_that_went(home, run):
    memory = home.agent("support")
    turn = memory.turn("I am allergic to kiwi.", conversation="a", outside=False)
    turn.mark_outside()
    turn.memory.remember("Allergic to kiwi")
    memory.remember("Rows")
    printed = run("forget", "Allergic to kiwi").out
    assert "Forgot 1 note" in printed and [note.text for note in memory.notes()] == ["Rows"]
    assert "-- Allergic to kiwi" in printed and "I am allergic to kiwi." in printed


def test_o11_a_forget_names_a_stored_quotation_that_goes_with_its_note(home, run):
    quotation = 'On 2030-01-03 the person said: "I am allergic to kiwi"'
    home.agent("support").files.write("MEMORY.md", f"- Is allergic to kiwi\n- {quotation}\n")
    printed = run("forget", "Is allergic to kiwi").out
    assert "Forgot 2 notes" in printed and f"-- {quotation}" in printed


def test_the_audit_log_refuses_a_project_rather_than_list_everything(run):
    ran = run("audit", "--project", "shop")
    assert ran.code == 2 and "cannot be limited to one project" in ran.err


def test_the_help_puts_every_command_under_a_task(run):
    printed = run("--help").out
    assert "\nDecide what waits:\n  review " in printed and "\n  git        init, sync" in printed
    choices = run("no-such-command").err.partition("choose from")[2]
    assert set(re.findall(r"\w+", choices)) == set(re.findall(r"^  (\w+) ", printed, re.MULTILINE))
    assert max(map(len, printed.partition("options:")[0].splitlines())) < 80
