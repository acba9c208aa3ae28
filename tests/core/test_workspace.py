"""Opening a workspace, its settings, its audiences and its hooks."""

import logging
import shutil
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import pytest

from mindfile import (
    OWNER,
    InvalidInputError,
    NotAllowedError,
    NotFoundError,
    Refused,
    SettingsError,
    StorageError,
    Workspace,
)
from support import HOME, by_hand, contents, stored, texts

IDS = [
    "ann",
    "anna",
    "Ann",
    "../ann",
    "ann@example.com",
    "แอน",
    "con",
    "x" * 400,
    "x" * 401,
    ".",
    "a b",
]


def test_a_new_folder_gets_only_a_format_and_an_old_one_nothing(tmp_path):
    with Workspace(tmp_path / "new") as ws:
        assert (ws.path / "mindfile.toml").read_text() == "format = 2\n"
        assert ws.journal.entries() == []
    (tmp_path / "old/agents/bot").mkdir(parents=True)
    (tmp_path / "old/agents/bot/MEMORY.md").write_text("- by hand\n")
    with Workspace(tmp_path / "old") as ws:
        assert (ws.agents(), texts(ws.agent("bot").notes())) == (["bot"], ["by hand"])
        assert not (ws.path / "mindfile.toml").exists()


def test_a_copied_folder_just_works_and_shares_nothing(folder, tmp_path):
    change = folder.agent("a").remember("tea")
    shutil.copytree(folder.path, tmp_path / "copy")
    with Workspace(tmp_path / "copy") as copy:
        copy.agent("a").journal.undo(change.id)
        assert (copy.agent("a").notes(), len(folder.agent("a").notes())) == ([], 1)
    assert not any(str(tmp_path).encode() in data for data in contents(folder).values())


def test_what_cannot_be_opened(tmp_path):
    (tmp_path / "file").write_text("x")
    with pytest.raises(StorageError, match="is a file"):
        Workspace(tmp_path / "file")
    with pytest.raises(NotFoundError):
        Workspace(tmp_path / "typo", read_only=True)
    assert not (tmp_path / "typo").exists()
    for source in (None, "", 5, "s3://user:secret@bucket"):
        with pytest.raises(InvalidInputError) as refused:
            Workspace(source)
        assert "secret" not in str(refused.value)
    with pytest.raises(InvalidInputError, match="time zone"):
        Workspace.in_memory(clock=datetime.now).agent("a").log("x")
    with Workspace.in_memory() as closed:
        memory = closed.agent("a")
    with pytest.raises(StorageError, match="closed"):
        memory.notes()


def test_any_id_has_a_place_of_its_own(ws):
    for id_ in IDS:
        ws.agent(id_, person=id_).remember(f"private {id_}")
        ws.agent("support", channel=id_).remember(f"channel {id_}")
    assert ws.agents() == ws.people() == ws.channels() == sorted(IDS)
    for id_ in IDS:
        assert texts(ws.agent(id_, person=id_).notes()) == [f"private {id_}"]
        assert texts(ws.agent("other", channel=id_).notes()) == [f"channel {id_}"]
    assert len({file.path.lower() for file in ws.files.list("MEMORY.md")}) == 2 * len(IDS)
    assert stored(ws, "people/ann/agents/ann/MEMORY.md") == b"- private ann\n"


@pytest.mark.parametrize("missing", [None, "", " ", 7])
def test_a_missing_id_never_means_the_owner(ws, missing):
    for audience in (
        {"person": missing},
        {"channel": missing},
        {"channel": "c", "person": missing},
    ):
        with pytest.raises(InvalidInputError):
            ws.agent("support", **audience)


def test_require_audience(ws):
    ws.agent("support").remember("mine")
    ws.configure(require_audience=True)
    with pytest.raises(InvalidInputError, match="require_audience"):
        ws.agent("support")
    assert texts(ws.agent("support", person=OWNER).notes()) == ["mine"]
    assert ws.agent("support", person="OWNER").notes() == []


def test_a_refusal_does_not_tell_what_exists(ws):
    ann = ws.agent("support", person="ann")

    def refusal():
        with pytest.raises(NotAllowedError) as refused:
            ann.files.read("@/agents/support/MEMORY.md")
        return str(refused.value)

    before = refusal()
    ws.agent("support").remember("surprise")
    assert refusal() == before


@pytest.mark.parametrize(
    ("toml", "problem"),
    [
        ("max_line = 5", "unknown setting 'max_line'. Did you mean max_lines"),
        ("format = 3\nnew_key = 1", "format 3.*Upgrade"),
        ("max_lines = true", "whole number"),
        ('timezone = "Mars/Olympus"', "zone"),
        ('timezone = "../../etc/passwd"', "zone"),
        ('[agents.a]\ntimezone = "UTC"', "wrong place"),
        ('[agents.a]\nmain_file = "../x.md"', "Markdown file"),
        ('[agents.a]\nmain_file = "SOUL.md"', "Markdown file"),
        ('[agents.a.mounts.x]\nagent = "b"\nmode = "all"', "mounts must be"),
        ('deny = ["rite"]', "one of read"),
        ("agents = 1", "one table for each"),
        ("max_lines = ", "not valid TOML"),
    ],
)
def test_bad_settings_are_a_clear_error(ws, open_ws, toml, problem):
    version = ws.files.read("mindfile.toml").version
    with pytest.raises(SettingsError, match=problem):
        ws.files.write("mindfile.toml", toml, version=version)
    by_hand(ws, "mindfile.toml", toml)
    for call in (open_ws, ws.agent("a", person="p").notes):
        with pytest.raises(SettingsError, match=problem):
            call()


def test_settings_are_layered(ws, open_ws):
    toml = 'max_lines = 10\nmax_bytes = 99\ndeny = ["log"]\n'
    toml += '[agents."Ann\'s"]\nmax_lines = 20\ndeny = ["forget"]\n'
    by_hand(ws, "mindfile.toml", toml.replace("\n", "\r\n").encode("utf-16"))
    given = open_ws(settings={"max_bytes": 500, "max_lines": 11})
    own = given.settings("Ann's")
    assert (own.max_lines, own.max_bytes, own.deny) == (20, 500, ("log", "forget"))
    assert ws.configure(max_bytes=700).max_bytes == given.settings().max_bytes == 700
    assert ws.configure(max_bytes=None).max_bytes == 99
    with pytest.raises(SettingsError):
        ws.configure(max_byte=None)


def test_a_hook_refuses_or_rewrites(ws, open_ws):
    class NoPrices:
        def before_change(self, proposed):
            if "$" in proposed.added:
                raise Refused("No prices.")
            return proposed.rewritten(str.upper)

        def before_message(self, text):
            return text.replace("$5", "a price")

    ws.agent("support").remember("old")
    memory = open_ws(hooks=[NoPrices()]).agent("support")
    before = contents(ws)
    assert memory.turn().tools.call("memory_write", {"text": "$5"}).text == "No prices."
    assert contents(ws) == before
    assert memory.remember("tea").diff.endswith(" - old\n+- TEA\n")
    assert memory.conversation("c").add("pay $5").text == "pay a price"


def test_a_hook_holds_no_lock_and_its_rewrite_survives_another_writer(ws, open_ws):
    asked = []

    class Slow:
        def before_change(self, proposed):
            asked.append(proposed.added)
            ws.agent("support").remember("meanwhile")
            return proposed.rewritten(str.upper)

    ws.agent("support").remember("old")
    open_ws(hooks=[Slow()]).agent("support").remember("tea")
    assert (texts(ws.agent("support").notes()), asked) == (["old", "meanwhile", "TEA"], ["- tea\n"])


def test_an_after_hook_sees_all_and_hides_nothing(ws, open_ws, caplog):
    seen = []

    class Broken:
        def after_change(self, change):
            raise RuntimeError("boom")

        on_context = on_recall = after_change

    class Watcher:
        after_change = on_context = on_recall = seen.append

    memory = open_ws(hooks=[Broken(), Watcher()]).agent("support")
    by_hand(ws, HOME + "MEMORY.md", "- by hand\n")
    with caplog.at_level(logging.ERROR, "mindfile"):
        change, context = memory.remember("tea"), memory.context("kiln")
    assert [one.by for one in seen[:2]] == ["hand", "host"]
    assert (seen[1].id, seen[1].paths, seen[3]) == (change.id, (HOME + "MEMORY.md",), context)
    assert len(caplog.records) == len(seen) == 4


def test_what_is_no_hook_is_refused():
    class Misspelt:
        def before_write(self, proposed): ...

    with pytest.raises(InvalidInputError, match="before_change"):
        Workspace.in_memory(hooks=[Misspelt()])


def test_importing_loads_no_heavy_dependency():
    code = "from mindfile import Workspace; import sys; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    heavy = {
        "filelock",
        "yaml",
        "frontmatter",
        "markdown_it",
        "regex",
        "unidiff",
        "sqlite3",
        "asyncio",
        "tomllib",
    }
    assert heavy.isdisjoint(loaded.stdout.split())


@pytest.mark.parametrize(
    "source",
    [
        "host=db dbname=x password=hunter2",
        "connect_timeout=5 host=db",
        "Server=db;Password=hunter2",
        Path("postgresql://ann:hunter2@db/x"),
    ],
)
def test_the_address_of_a_database_never_becomes_a_folder(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InvalidInputError, match="postgresql://user") as raised:
        Workspace(source)
    assert "hunter2" not in str(raised.value) and not list(tmp_path.iterdir())


def test_a_time_zone_works_on_every_system(open_ws):
    assert open_ws(settings={"timezone": "Asia/Tokyo"}).now().hour == 18
