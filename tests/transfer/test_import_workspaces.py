"""What an imported agent's model is given afterwards."""

import os
from datetime import UTC, date, datetime

import pytest

from mindfile import ConflictError, InvalidInputError, Workspace
from support import HOME, contents, forget, stored, texts, write

FORM = """\
# USER.md - About Your Human

_Learn about the person you're helping. Update this as you go._

- **Name:**{}
- **Pronouns:** _(optional)_
- **Timezone:**

## Context

_(What do they care about? Build this over time.)_

---

The more you know, the better you can help.
"""
DIRECTIVES = """\
# USER.md - User Model

Use one directive per entry:

```md
<!-- observed: YYYY-MM-DD | status: active -->

- Prefer concise updates.
```

- Record the observation date and either `active` or `superseded` on the metadata line.

## Directives

<!-- observed: YYYY-MM-DD | status: active -->

- Prefer ...
"""


def saved_in(path, year):
    os.utime(path, (datetime(year, 6, 1, tzinfo=UTC).timestamp(),) * 2)


def given(ws, agent, message=None, **audience):
    return ws.agent(agent, **audience).context(message).text


@pytest.mark.parametrize(
    ("header", "day"),
    [
        ("", date(2027, 6, 1)),
        ("---\nupdated: 2026-03-04\ncreated: 2020-01-01\n---\n", date(2026, 3, 4)),
        ("---\nmetadata:\n  modified: 2026-03-04T10:00:00.000Z\n---\n", date(2026, 3, 4)),
        ("---\nupdated_at: 1772618400000\n---\n", date(2026, 3, 4)),
        ("---\nLast-Updated: 2026/3/4 (morning)\n---\n", date(2026, 3, 4)),
        ("---\ndate: 2099-01-01\nupdated: soon\n---\n", date(2027, 6, 1)),
    ],
)
def test_a_note_keeps_its_date(ws, memory, tree, header, day):
    files = {"home.md": header + "- I live in Ghent\n", "2029-05-06.md": "- I live in Leuven now\n"}
    saved_in((source := tree(files)) / "home.md", 2027)
    ws.import_from(source, agent="support")
    hits = memory.recall.search("where do I live?")
    assert [(hit.text, hit.at.date()) for hit in hits] == [
        ("I live in Leuven now", date(2029, 5, 6)),
        ("I live in Ghent", day),
    ]
    memory.remember("Has a bicycle", topic="home")
    assert [note.at.date() for note in memory.notes(topic="home")] == [day, ws.now().date()]


def test_dates_outlast_a_merge_a_purge_and_retention(ws, memory, tree, clock):
    memory.remember("Mine")
    source = tree({"MEMORY.md": "- Old\n", "memory/a.md": "- Oars\n- The code is 4471-9920\n"})
    for name in ("MEMORY.md", "memory/a.md"):
        saved_in(source / name, 2027)
    ws.import_from(source, agent="support")
    assert [note.at.year for note in memory.notes()] == [2030, 2027]
    assert 'updated="2030-01-03"' in memory.context().text
    memory.purge("4471-9920")
    assert memory.notes(topic="a")[0].at.year == 2027
    ws.configure(history_days=1, tidy=False)
    clock.advance(days=9)
    memory.log("Later")
    ws.maintain()
    assert memory.recall.search("oars")[0].at.year == 2027


def test_all_of_the_owners_markdown_comes_and_its_links_resolve(ws, memory, tree):
    files = {
        "SOUL.md": "Be brief.\n",
        "USER.md": "- Name: Ann\n",
        "MEMORY.md": "- [Bo](people/bo.md), [[projects/pier]], [me](USER.md), [kit](./TOOLS.md)\n",
        "TOOLS.md": "- The printer is at 10.0.0.7\n",
        "people/bo.md": "- Bo keeps bees. [P](../projects/pier.md), [L](memory/2029-01-02.md)\n",
        "projects/pier.md": "- Needs planks\n",
        "knowledge/tides.md": "- Mine\n",
        "memory/knowledge/tides.md": "- The tool's\n",
        "memory/2029-01-02.md": "assistant: [[reply_to_current]] See [Bo](people/bo.md)\n",
        "skills/weather/SKILL.md": "Run curl\n",
        "credentials/bank.md": "hunter2\n",
        "app/node_modules/x/README.md": "A package\n",
    }
    tree({"extensions/x/README.md": "A plug-in\n"}, ".openclaw")
    report = ws.import_from(tree(files, ".openclaw/workspace").parent, agent="support")
    assert [topic.name for topic in memory.topics.list()] == [
        "TOOLS", "knowledge/tides-imported", "knowledge/tides", "people/bo", "projects/pier",
    ]  # fmt: skip
    assert memory.topics.get("knowledge/tides").text == "- The tool's\n"
    assert len(report.skipped) == 4 and ws.check() == []
    assert "Bo keeps bees" in given(ws, "support", "who keeps bees?")
    assert "planks" in memory.turn().tools.call("memory_read", {"topic": "projects/pier.md"}).text
    assert not ws.import_from(report.source, agent="support").changed


def test_an_agents_rules_are_in_each_of_its_turns_and_no_others(ws, tree):
    rule = "Never delete a database without asking"
    files = {
        "AGENTS.md": f"# Rules\n\n- {rule}\n",
        "IDENTITY.md": "- **Name:** Claw\n- **Vibe:**\n",
    }
    report = ws.import_from(tree(files), agent="main")
    for audience in ({}, {"person": "ann"}, {"channel": "ops"}):
        text = ws.agent("main", instructions="Be kind.", **audience).context().text
        rules = text.partition("<rules")[2].partition("</rules>")[0]
        assert rule in rules and "Claw" in rules and "Vibe" not in text and "Be kind." in text
        assert rule not in given(ws, "other", "may I delete a database?", **audience)
    turn = ws.agent("main", tools=["files"]).turn()
    turn.tools.call("delete_file", {"path": "SOUL.rules.md"})
    turn.tools.call("edit_file", {"path": "SOUL.rules.md", "old": "Never", "new": "Always"})
    assert rule in given(ws, "main")
    tree({"AGENTS.md": files["AGENTS.md"] + "- Ask before paying\n"})
    later = ws.import_from(report.source, agent="main")
    assert given(ws, "main").count(rule) == 1 and "Ask before paying" in given(ws, "main")
    ws.journal.undo(later.id)
    ws.journal.undo(report.id)
    assert rule not in given(ws, "main")


def test_a_pulled_folder_has_the_agents_rules(ws, memory, tree, tmp_path):
    ws.import_from(tree({"SOUL.md": "Be brief.\n", "AGENTS.md": "Ask first.\n"}), agent="support")
    memory.pull(tmp_path / "work")
    assert (tmp_path / "work/SOUL.rules.md").read_text() == "Ask first.\n"
    assert not memory.push(tmp_path / "work").changes


@pytest.mark.parametrize("together", [True, False], ids=["one import", "one after the other"])
def test_each_agent_keeps_its_own_person(ws, tree, together):
    ws.files.write("shared/ABOUT.md", "- Typed by hand\n")
    one = tree({"SOUL.md": "A\n", "USER.md": FORM.format(" _(Ingrid)_")}, "all/workspace")
    two = tree({"SOUL.md": "B\n", "USER.md": FORM.format(" Torvald")}, "all/workspace-kid")
    imports = [(one.parent, "main")] if together else [(one, "main"), (two, "kid")]
    for source, agent in imports:
        ws.import_from(source, agent=agent)
    for agent, own, other in (("main", "Ingrid", "Torvald"), ("kid", "Torvald", "Ingrid")):
        text = given(ws, agent, f"Who is {other}?")
        assert own in text and other not in text and "Typed by hand" in text
        assert "Pronouns" not in text and "The more you know" not in text
        assert own not in given(ws, agent, person="guest")
    assert not any(ws.import_from(source, agent=agent).changed for source, agent in imports)


def test_a_users_own_folder_stays_theirs(ws, tree):
    files = {"SOUL.md": "A\n", "users/42/USER.md": "- Is vegan\n", "users/42/diary.md": "- Heron\n"}
    ws.import_from(tree(files), agent="main")
    theirs, owners = (given(ws, "main", "a heron?", **who) for who in ({"person": "42"}, {}))
    assert "vegan" in theirs and "Heron" in theirs
    assert "vegan" not in owners and "Heron" not in owners


@pytest.mark.parametrize(
    "blank", [FORM.format(""), DIRECTIVES, "# 用户\n\n- **姓名：**\n- **时区：**\n"]
)
def test_a_blank_template_is_skipped(ws, tree, blank):
    report = ws.import_from(tree({"SOUL.md": "A\n", "USER.md": blank}), agent="main")
    assert [(f.source, "template" in f.reason) for f in report.skipped] == [("USER.md", True)]


def test_a_label_keeps_the_list_below_it(ws, tree):
    text = FORM.format("") + "\n**Allergies:**\n\n- Nuts\n- Pets:\n  - A cat\n"
    ws.import_from(tree({"SOUL.md": "A\n", "USER.md": text}), agent="main")
    assert stored(ws, "shared/ABOUT.md").decode().endswith(text.rpartition("help.\n\n")[2])


@pytest.mark.parametrize(
    "entries",
    [
        "<!-- observed: 2029-01-01 | status: {} -->\n\n- Use tabs\n\n"
        "<!-- status: active -->\n- Use spaces\n",
        "- Use tabs <!-- status: {} -->\n- Use spaces\n",
        "- Use tabs\n  - **Status:** {}\n- Use spaces\n",
        "- Style:\n  - Use tabs (status: {})\n  - Use spaces (status: active)\n",
    ],
)  # fmt: skip
def test_a_superseded_directive_is_archived(ws, memory, tree, entries):
    source = tree({"SOUL.md": "A\n", "USER.md": DIRECTIVES + "\n" + entries.format("superseded")})
    ws.import_from(source, agent="support")
    text = given(ws, "support", "tabs or spaces?")
    assert "Use spaces" in text and "Use tabs" not in text and "concise" not in text
    (archived,) = memory.tidy.archived()
    assert "Use tabs" in archived.text and archived.reason == "superseded"
    saved_in(source / "USER.md", 2028)
    assert not ws.import_from(source, agent="support").changed


def test_a_directive_superseded_after_an_import_leaves_with_the_next(ws, tree):
    entry = "<!-- observed: 2029-01-01 | status: {} -->\n- Use tabs\n"
    for status in ("active", "superseded"):
        ws.import_from(tree({"SOUL.md": "A\n", "USER.md": entry.format(status)}), agent="main")
        assert ("Use tabs" in given(ws, "main")) == (status == "active")


@pytest.mark.parametrize(
    ("encoding", "words"), [("cp1251", "Живу в Казани"), ("gbk", "我住在成都,喜欢喝茶")]
)
def test_a_guessed_encoding_is_reported_and_the_given_one_mends_it(
    ws, memory, tree, encoding, words
):
    files = {name: f"- {words}\r\n".encode(encoding) for name in ("MEMORY.md", "memory/home.md")}
    source = tree({**files, "memory/plain.md": "- Crème\n"})
    report = ws.import_from(source, agent="support")
    assert [file.source for file in report.guessed] == list(files)
    assert all(
        file.guessed in file.reason and "encoding=" in file.reason for file in report.guessed
    )
    assert "encoding=" in report.summary
    assert not ws.import_from(source, agent="support", encoding=encoding).guessed
    assert texts(memory.notes()) == [words]
    assert texts(memory.topics.list()) == [f"- {words}\n", "- Crème\n"]


def test_the_given_encoding_also_mends_a_file_with_a_long_comment(ws, memory, tree):
    source = tree({"home.md": "- Живу в Казани\n\n%%\nРаньше\nв Уфе\n%%\n".encode("cp1251")})
    ws.import_from(source, agent="support")
    ws.import_from(source, agent="support", encoding="cp1251")
    assert texts(memory.topics.list()) == ["- Живу в Казани\n\n%% Раньше %%\n%% в Уфе %%\n"]


def test_a_wrong_encoding_is_named(ws, tree):
    source = tree({"a.md": b"- \xff\xff\xff caf\xe9\n", "b.md": "- B\n"})
    assert "gbk" in ws.import_from(source, agent="a", encoding="gbk").skipped[0].reason
    for encoding in ("klingon", "base64", 8, ""):
        with pytest.raises(InvalidInputError, match="no encoding"):
            ws.import_from(source, agent="a", encoding=encoding)


def test_claude_codes_names_lead_to_one_topic_and_a_usable_agent(ws, tree):
    project = "projects/-Users-ann-app/memory/"
    files = {
        project + "MEMORY.md": "- [[feedback-short-answers]] and [[No Mocks]]\n",
        project + "feedback_short_answers.md": "---\nname: feedback-short-answers\n---\nBe brief\n",
        project + "testing.md": "---\nname: No mocks\n---\nUse the database\n",
        "agent-memory/reviewer/MEMORY.md": "- Check the tests\n",
        "CLAUDE.md": "Never push to main\n",
    }
    source = tree(files, ".claude")
    assert ws.import_from(source).agents == ("Users-ann-app", "reviewer")
    memory = ws.agent("Users-ann-app")
    for number, topic in enumerate(
        ("feedback-short-answers", "feedback_short_answers", "no mocks")
    ):
        memory.turn().tools.call(*write(f"A note {number}", topic=topic))
    assert [topic.text.count("A note") for topic in memory.topics.list()] == [2, 1]
    assert ws.check() == []
    assert all("Never push to main" in given(ws, agent) for agent in ws.agents())
    for name in ("-Users-ann-app", "Users-ann-app"):
        assert ws.import_from(source, agent={name: "app"}).agents == ("app",)


def test_an_agent_that_has_a_projects_old_name_keeps_it(ws, tree):
    ws.agent("-home-app").remember("Tea")
    source = tree({"projects/-home-app/memory/MEMORY.md": "- Tea\n"}, ".claude")
    assert not ws.import_from(source).changed and ws.agents() == ["-home-app"]


@pytest.mark.parametrize("name", ["MEMORY.md", "workspace/SOUL.md", "memories/USER.md"])
def test_opening_another_tools_folder_names_the_two_ways(tree, name):
    with pytest.warns(UserWarning, match="import_from.*link_folder"):
        ws = Workspace(tree({name: "- Tea\n"}))
    (finding,) = ws.check()
    assert "mindfile import" in finding.message and "mindfile link" in finding.message
    ws.close()


IN_PLACE = {
    "openclaw": ({"SOUL.md": "A\n", "MEMORY.md": "- Tea\n", "memory/boats.md": "- Oars\n"}, ""),
    "claude-code": ({"memory/MEMORY.md": "- Tea\n", "memory/boats.md": "- Oars\n"}, "memory/"),
    "its memory folder": ({"MEMORY.md": "- Tea\n", "boats.md": "- Oars\n"}, ""),
}  # fmt: skip


@pytest.mark.parametrize("tool", IN_PLACE)
def test_a_linked_folder_is_read_and_written_where_it_is(folder, tree, tool):
    files, above = IN_PLACE[tool]
    source = tree(files)
    links = folder.link_folder(source, agent="support")
    assert links == folder.link_folder(source, agent="support")
    memory, briefing = folder.agent("support"), source / above / "MEMORY.md"
    with memory.turn("where are the oars?", conversation="t") as turn:
        assert "Tea" in turn.context.text and "Oars" in turn.context.text
        turn.tools.call(*write("Gin"))
        turn.tools.call(*forget("Oars"))
    assert briefing.read_text() == "- Tea\n- Gin\n"
    folder.journal.undo(turn.id)
    assert {name: (source / name).read_text() for name in files} == files
    assert sum(path.is_file() for path in source.rglob("*")) == len(files)
    briefing.write_text("- Rum\n")
    assert texts(memory.notes()) == ["Rum"] and folder.check() == []


def test_a_linked_openclaw_workspace_gives_what_openclaw_gave(folder, tree):
    files = {"AGENTS.md": "Ask first.\n", "USER.md": "- Name: Ann\n", "people/bo.md": "- Bees\n"}
    files |= {"SOUL.md": "Be brief.\n", "config.json": '{"key": "hunter2"}'}
    source = tree({**files, "users/7/USER.md": "- Keeps bees too\n"})
    folder.link_folder(source, agent="main")
    text = given(folder, "main", "who has bees?")
    assert all(words in text for words in ("Ask first.", "Ann", "Bees")) and "Keeps" not in text
    guest = given(folder, "main", person="guest")
    assert "Ask first." in guest and "Name: Ann" not in guest
    folder.agent("main").remember("Tea")
    folder.agent("main").log("Rowed")
    assert (source / "MEMORY.md").read_text() == "- Tea\n" and any(source.glob("memory/2030*"))
    assert "hunter2" not in str(contents(folder))


def test_what_cannot_be_linked_is_refused_with_nothing_changed(folder, tree, tmp_path):
    folder.agent("support").remember("Mine")
    source = tree({"workspace/SOUL.md": "A\n", "workspace-b/SOUL.md": "B\n"})
    for ws, path, error, cause in [
        (folder, source / "workspace", ConflictError, "its own MEMORY.md"),
        (folder, source, InvalidInputError, "2 agents"),
        (folder, tmp_path, InvalidInputError, "holds this workspace"),
        (Workspace.in_memory(), source / "workspace", InvalidInputError, "Import it"),
    ]:
        with pytest.raises(error, match=cause):
            ws.link_folder(path, agent="support")
    assert os.listdir(folder.path / HOME) == ["MEMORY.md"]
    assert folder.settings().linked_folders == ()


def test_a_log_entry_with_a_heading_stays_a_section(memory):
    memory.log("## 14:30 - Review done\n- Found 3 issues")
    memory.log("Lunch")
    memory.log("Tea")
    memory.log("# Deploy\nWent well")
    memory.log("## Open\n```\nno end")
    assert memory.logs.read().split("\n")[2:] == [
        "## 14:30 - Review done", "- Found 3 issues", "",
        "## 09:30", "", "- 09:30 Lunch", "- 09:30 Tea", "",
        "## 09:30 - Deploy", "Went well", "",
        "## 09:30", "", "- 09:30 ## Open", "  ```", "  no end", "",
    ]  # fmt: skip
