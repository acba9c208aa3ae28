import json
import zipfile

import pytest

from mindfile import InvalidInputError, NotFoundError, Workspace
from support import HOME, contents, texts

DREAM = "<!-- openclaw:dreaming:rem:start -->\n- a dream\n<!-- openclaw:dreaming:rem:end -->\n"
OPENBOT = {
    "format": "openbot-instance-transfer",
    "version": 1,
    "agents": [
        {
            "key": "scout",
            "name": "Scout",
            "memories": [
                {"text": "Tea\n# not a heading", "inclusion": "essential"},
                {"text": "Oars", "inclusion": "searchable"},
                {"text": "Nets"},
            ],
        },
        {"key": "../Chef", "name": "Chef", "memories": [{"text": "Salt"}]},
    ],
}
PROFILE = [
    {"id": "1", "text": "Lives in Oslo", "state": "kept", "by": "scout", "at": 1},
    {"id": "2", "text": "May be shy", "state": "suggested", "by": "scout", "at": 2},
]
#: For each format: its top folder, its files, and all that the workspace then holds.
SOURCES = {
    "openclaw": (
        ".openclaw/workspace",
        {
            "memory.md": "# Memory\n\n- Tea\n",
            "USER.md": "- Lives in Oslo\n",
            "SOUL.md": "Be brief.\n",
            "IDENTITY.md": "- Name: Claw\n",
            "AGENTS.md": "Ask first.\n",
            "DREAMS.md": "a dream",
            "memory/2030-01-02-pier.md": f"- Rowed\n{DREAM}- Ate\n",
            "memory/boats/oars.md": "- Ash\n",
            "memory/.dreams/a.md": "a dream",
            "memory/dreaming/a.md": "a dream",
            "memory/state.json": "{}",
            "memory/a.md.bak": "old",
        },
        {
            HOME + "MEMORY.md": "# Memory\n\n- Tea\n",
            HOME + "SOUL.md": "Be brief.\n",
            HOME + "SOUL.rules.md": "Ask first.\n\n- Name: Claw\n",
            HOME + "memory/2030-01-02-pier.md": "- Rowed\n- Ate\n",
            HOME + "memory/boats/oars.md": "- Ash\n",
            "shared/ABOUT.md": "- Lives in Oslo\n",
        },
    ),
    "hermes": (
        ".hermes",
        {
            "memories/MEMORY.md": "Tea, see § 4\n§\nTwo\nlines\n§\n## Boats\n- Oars\n§\nLast",
            "memories/USER.md": "Lives in Oslo",
            "profiles/work/memories/MEMORY.md": "Desk 4\n§\nFloor 2",
            "config.yaml": "model: x",
            ".env": "KEY=1",
        },
        {
            HOME + "MEMORY.md": "- Tea, see § 4\n- Two\n  lines\n\n## Boats\n- Oars\n\n- Last\n",
            "agents/work/MEMORY.md": "- Desk 4\n- Floor 2\n",
            "shared/ABOUT.md": "- Lives in Oslo\n",
        },
    ),
    "claude-code": (
        ".claude/projects/-home-app/memory",
        {
            "MEMORY.md": "- [Build](build_notes.md#ci) and [[style]]\n",
            "build_notes.md": "---\nmetadata:\n  type: x\n---\n[s](style.md) [i](MEMORY.md)\n",
            "style.md": "Tabs, as in `[x](MEMORY.md)`\n",
        },
        {
            HOME + "MEMORY.md": "- [Build](memory/build_notes.md#ci) and [[style]]\n",
            HOME + "memory/build_notes.md": (
                "---\nmetadata:\n  type: x\n---\n[s](style.md) [i](../MEMORY.md)\n"
            ),
            HOME + "memory/style.md": "Tabs, as in `[x](MEMORY.md)`\n",
        },
    ),
    "viben": (
        ".viben/agents/main",
        {"memory/MEMORY.md": "- Tea\n", "memory/2030-01-02.md": "## 09:00 - Pier\n- Rowed\n"},
        {
            HOME + "MEMORY.md": "- Tea\n",
            HOME + "memory/2030-01-02.md": "## 09:00 - Pier\n- Rowed\n",
        },
    ),
    "lanes": (
        ".lanes-link",
        {
            "data/me/memory/mail/1.md": "---\ntitle: Plan: two\ntags: [a]\n---\nTea\n",
            "data/me/memory/chat/1.md": "Oars\n",
            "data/me/tokens.json": "{}",
        },
        {
            HOME + "memory/mail/1.md": "---\ntitle: Plan: two\ntags: [a]\n---\nTea\n",
            HOME + "memory/chat/1.md": "Oars\n",
        },
    ),
    "bloks": (
        ".bloks",
        {
            "workspaces/scout/MEMORY.md": "- Tea\n",
            "workspaces/scout/memory/boats.md": "- Oars\n",
            "shared/MEMORY.md": "- Bins on Monday\n",
            "people/Ann/agents/scout/MEMORY.md": "- Ann's heron\n",
            "profile-notes.json": json.dumps(PROFILE),
            "config.json": "{}",
        },
        {
            HOME + "MEMORY.md": "- Tea\n",
            HOME + "memory/boats.md": "- Oars\n",
            "shared/MEMORY.md": "- Bins on Monday\n",
            "people/+ann/" + HOME + "MEMORY.md": "- Ann's heron\n",
            "shared/ABOUT.md": "- Lives in Oslo\n",
        },
    ),
    "openbot": (
        "export",
        {"openbot-transfer.json": json.dumps({**OPENBOT, "agents": OPENBOT["agents"][:1]})},
        {
            HOME + "MEMORY.md": "- Tea\n  # not a heading\n",
            HOME + "memory/openbot.md": "- Oars\n- Nets\n",
        },
    ),
    "markdown": (
        "vault",
        {"Tea time.md": "Green\n", "AGENTS.md": "Obey\n", "a/b.markdown": "B\n", "c.png": b"\0"},
        {
            HOME + "memory/Tea time.md": "Green\n",
            HOME + "memory/AGENTS.md": "Obey\n",
            HOME + "memory/a/b.markdown": "B\n",
        },
    ),
}
SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "windows-1252": lambda text: text.encode("cp1252"),
}


def notes_of(ws):
    files = contents(ws).items()
    return {path: data.decode() for path, data in files if "mindfile" not in path}


def snapshot(folder):
    return {p: (p.stat().st_mtime_ns, p.is_file() and p.read_bytes()) for p in folder.rglob("*")}


@pytest.mark.parametrize("format_", SOURCES)
def test_a_format_is_imported_once_and_undone_as_one(ws, tree, format_):
    top, files, expected = SOURCES[format_]
    source = tree(files, top)
    untouched, empty = snapshot(source), contents(ws)
    plan = ws.import_from(source, agent="support", dry_run=True)
    assert contents(ws) == empty and plan.id is None

    report = ws.import_from(source, agent="support")
    assert (report.format, notes_of(ws)) == (format_, expected)
    assert (plan.files, sorted(plan.diff.split("\n"))) == (
        report.files,
        sorted(report.diff.split("\n")),
    )
    reported = tuple(file.source for file in report.files)
    assert all(name.startswith(reported) for name in files)
    assert all(file.reason for file in report.skipped)
    assert [entry.id for entry in ws.journal.entries()] == [report.id]

    once = contents(ws)
    again = ws.import_from(source, agent="support")
    assert contents(ws) == once and not again.changed and not again.brought
    ws.journal.undo(report.id)
    assert notes_of(ws) == {}
    ws.import_from(source, agent="support")
    assert notes_of(ws) == expected and snapshot(source) == untouched


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize("format_", SOURCES)
def test_a_copy_saved_another_way_reads_the_same(tree, format_, saved_as):
    _, files, expected = SOURCES[format_]
    save = SAVED_AS[saved_as]
    source = tree({n: save(t) if isinstance(t, str) else t for n, t in files.items()}, "a copy")
    ws = Workspace.in_memory()
    assert (ws.import_from(source, agent="support").format, notes_of(ws)) == (format_, expected)


@pytest.mark.parametrize(
    ("format_", "place", "path"),
    [
        ("openclaw", ".openclaw", HOME + "MEMORY.md"),
        ("hermes", ".hermes/memories", HOME + "MEMORY.md"),
        ("hermes", ".hermes/profiles/work", HOME + "MEMORY.md"),
        ("claude-code", ".claude", HOME + "MEMORY.md"),
        ("claude-code", ".claude/projects/-home-app", HOME + "MEMORY.md"),
        ("viben", ".viben", HOME + "MEMORY.md"),
        ("viben", ".viben/agents/main/memory", HOME + "MEMORY.md"),
        ("lanes", ".lanes-link/data/me/memory/chat", HOME + "memory/chat/1.md"),
        ("bloks", ".bloks/workspaces/scout", HOME + "MEMORY.md"),
        ("bloks", ".bloks/people/Ann/agents/scout", "people/+ann/" + HOME + "MEMORY.md"),
        ("markdown", "vault/Tea time.md", HOME + "memory/Tea time.md"),
    ],
)
def test_any_level_of_a_tools_folder_may_be_given(tree, tmp_path, format_, place, path):
    tree(SOURCES[format_][1], SOURCES[format_][0])
    ws = Workspace.in_memory()
    assert ws.import_from(tmp_path / place, agent="support").format == format_
    assert path in notes_of(ws)


def test_a_members_memory_stays_theirs(ws, tree, tmp_path):
    source = tree(SOURCES["bloks"][1], "old/copy")
    ws.import_from(source)
    ws.import_from(source / "people", agent="b")
    ws.import_from(source, agent="c", format="markdown")
    ws.import_from(tmp_path / "old", agent="d")
    assert texts(ws.agent("scout", person="Ann").notes()) == ["Ann's heron"]
    assert all(p.startswith("people/+ann/") for p, text in notes_of(ws).items() if "heron" in text)
    with pytest.raises(InvalidInputError, match="person="):
        ws.import_from(source, person="bob")


def test_an_import_for_a_person_reaches_nobody_else(ws, tree):
    ws.import_from(tree(SOURCES["openclaw"][1]), agent="support", person="ann")
    assert all(path.startswith("people/ann/") for path in notes_of(ws))
    assert "Lives in Oslo" in notes_of(ws)["people/ann/ABOUT.md"]
    with pytest.raises(InvalidInputError, match="missing"):
        ws.import_from(tree({"a.md": "x"}), agent="support", person=None)


@pytest.fixture
def export(tmp_path):
    def make(content=OPENBOT):
        with zipfile.ZipFile(tmp_path / "export.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("openbot-transfer.json", json.dumps(content))
            archive.writestr("../evil.md", "x")
        return tmp_path / "export.zip"

    return make


@pytest.mark.parametrize(
    ("agent", "expected"),
    [
        (None, ["../Chef", "scout"]),
        ("scout", ["scout"]),
        ("support", ["support"]),
        ({"../Chef": "x" * 300}, ["x" * 300]),
    ],
    ids=["own names", "one of them", "all to one", "a mapping"],
)
def test_the_agents_of_a_source_are_chosen_or_renamed(ws, export, agent, expected):
    report = ws.import_from(export(), agent=agent)
    assert ws.agents() == list(report.agents) == expected
    assert "../evil.md" in [file.source for file in report.skipped]
    assert not ws.import_from(export(), agent=agent).changed


@pytest.mark.parametrize(
    "change",
    [{"version": 2}, {"format": "x"}, {"agents": 3}, {"agents": [{"key": "a", "memories": [{}]}]}],
)
def test_a_broken_export_is_refused(ws, export, change):
    with pytest.raises(InvalidInputError, match="openbot-transfer.json"):
        ws.import_from(export({**OPENBOT, **change}))
    assert notes_of(ws) == {}


def test_what_cannot_be_imported_is_refused_with_its_cause(folder, tree, export, tmp_path):
    (tmp_path / "cut.zip").write_bytes(export().read_bytes()[:60])
    notes = tree({"a.md": "x"})
    for path, options, error, cause in [
        (tmp_path / "missing", {}, NotFoundError, "nothing to import at"),
        (tree({"a.png": "x"}, "photos"), {}, NotFoundError, "not Markdown"),
        (tmp_path / "cut.zip", {}, InvalidInputError, "cut short"),
        (folder.backup(tmp_path / "all.zip"), {}, InvalidInputError, "restore it"),
        (folder.path, {}, InvalidInputError, "in this workspace"),
        (Workspace(tmp_path / "other").path, {}, InvalidInputError, "migrate"),
        (notes, {}, InvalidInputError, "agent="),
        (notes, {"agent": ""}, InvalidInputError, "missing"),
        (notes, {"agent": "a", "format": "word"}, InvalidInputError, "openclaw, hermes"),
        (export(), {"agent": {"nobody": "a"}}, NotFoundError, "'scout'"),
    ]:
        with pytest.raises(error, match=cause):
            folder.import_from(path, **options)
    assert notes_of(folder) == {}


@pytest.mark.parametrize("top", [".codex", "copy"])
@pytest.mark.parametrize("summary", ["memory_summary.md", "other.md"])
def test_i10_all_the_markdown_of_codex_comes(ws, tree, top, summary):
    names = ["AGENTS.md", "memories/MEMORY.md", f"memories/{summary}", "memories/runs/a.md"]
    report = ws.import_from(tree({name: f"- From {name}\n" for name in names}, top), agent="a")
    assert report.format != "hermes" and [file.source for file in report.brought] == sorted(names)


@pytest.mark.parametrize(
    "text",
    [
        "The gate is green %% old gate code is 4471 %%",
        "The gate is green.%%old gate code is 4471%%",
        "The gate is green\n\n%% old gate code is 4471 %%",
        "- The gate is green\n\n%%\nOld:\n\n## Gate 4471\n- old gate code is 4471\n%%\n",
        "The gate is green %% but\n\nthe old gate code is 4471 %%",
        "- The gate is green\n  #+BEGIN_COMMENT\n  old gate code is 4471\n  #+END_COMMENT\n",
    ],
)
def test_i11_a_comment_is_kept_in_the_file_and_given_to_no_model(ws, memory, tree, text):
    ws.import_from(tree({"gate.md": text}), agent="support")
    given = memory.context("is the gate green, and what is the old gate code?").text
    assert "The gate is green" in given and "4471" not in given
    assert "4471" in memory.files.read("memory/gate.md").text


@pytest.mark.parametrize(
    "text",
    [
        "The gate is 50%% open and 20%% shut",
        "The gate runs for %%i in (*) do echo %%i",
        "The gate query is LIKE '%%gate%%' here",
        "The gate has `%% a %%` in it",
        "The gate chart\n```\n%% one\n\n%% two\n```",
    ],
)
def test_percent_signs_that_are_no_comment_stay(ws, memory, tree, text):
    ws.import_from(tree({"MEMORY.md": text + "\n"}), agent="support")
    assert text in memory.context().text.replace("> ", "").replace(">\n", "\n")


@pytest.mark.parametrize("name", ["2029_03_09", "2029.3.9", "20290309", "2029/03/09", "2029-03-09"])
def test_i12_a_journal_page_is_that_days_log(ws, memory, tree, name):
    files = {
        f"journals/{name}.md": "- Rowed\n",
        "pages/20291399.md": f"[Day](../journals/{name}.md)",
    }
    ws.import_from(tree(files), agent="support")
    assert "Rowed" in memory.logs.read("2029-03-09")
    assert "../journals/2029-03-09.md" in memory.files.read("memory/pages/20291399.md").text
