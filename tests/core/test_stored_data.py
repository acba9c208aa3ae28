"""Each file that the library keeps for itself has a row that tells every feature what to do."""

import zipfile

import pytest

from mindfile import Archive, GitError, Workspace
from mindfile._format.layout import ROOT
from mindfile._format.stored import DataKind, data_kind
from mindfile.policies import with_model
from mindfile.storage import Append, MemoryBackend, Put
from support import needs_git

LONG = "a very long id " * 10
#: These exist only during a commit, inside a backup, and during a restore.
PASSING = {DataKind.PENDING, DataKind.MANIFEST, DataKind.UNFINISHED}
#: Only an earlier release writes these.
RETIRED = {DataKind.REFERRERS}


def data_files(folder):
    files = (path for path in (folder / ".mindfile").rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix() for path in files}


@pytest.mark.slow
@needs_git
def test_every_file_has_a_row_and_every_row_a_file(tmp_path, clock):
    folder, seen = tmp_path / "ws", set()

    def model(prompt):
        seen.update(data_files(folder))  # what is there only while the model works
        if '"facts"' in prompt:
            return '{"facts": [{"text": "Is vegan", "quote": "I am vegan"}]}'
        return '{"operations": []}' if "operations" in prompt else "- Asked about tea"

    with Workspace(folder, clock=clock, model=model, judge=lambda pairs: [True] * len(pairs)) as ws:
        ws.git.init()
        ws.members.add("ann")
        ws.configure(model_calls_per_day=50, idle_timeout=60)
        ws.wiki.put("leave", "Twenty days.\n")
        memory, anns = ws.agent("support"), ws.agent("support", person="ann")
        for number in range(12):
            memory.remember(f"Note {number}")
        ws.agent(LONG).remember("Has a long name")
        memory.conversation(LONG).add("Is there tea?")
        memory.conversation(LONG).add("There is.", role="agent")
        with memory.turn("Read this page", conversation="web", outside=True) as turn:
            turn.memory.remember("The page says so", topic="news")
        ws.proposals.reject(anns.suggest("Has a cat").id)
        anns.suggest("Has a dog")
        memory.turn().tools.call("memory_forget", {"text": "Note 3"})
        (tmp_path / "sessions").mkdir()
        (tmp_path / "sessions/a.jsonl").write_text('{"message": {"role": "user", "content": "Hi"}}')
        ws.import_from(
            tmp_path / "sessions", agent="support", format="openclaw", conversations=True
        )
        memory.turn("I am vegan", conversation="diet")
        memory.learn("diet")
        memory.before_compaction("diet")
        (tmp_path / "shop/.git").mkdir(parents=True)
        (tmp_path / "shop/guide.md").write_text("- Bake at dawn\n")
        memory.in_folder(tmp_path / "shop").files.sync(tmp_path / "shop", "memory/docs")
        memory.recall.search("tea")
        memory.remember("The kiln is cold", topic="studio")
        memory.turn("How is the kiln?")
        memory.tidy.run(lambda view: [Archive(view.notes[0], reason="old")])
        memory.tidy.run(with_model())
        memory.journal.undo(memory.remember("Likes coffee").id)
        clock.advance(days=2)
        report = ws.maintain()
        assert report.ok and report.digested, str(report)
        seen |= data_files(folder)
        memory.purge("Note 11")
        ws.export_person("ann")
        ws.erase(person="ann")
        backup = ws.backup(tmp_path / "all.zip").path
    seen |= data_files(folder)
    with zipfile.ZipFile(backup) as archive:
        copied = {name for name in archive.namelist() if name.startswith(".mindfile/")}

    assert [path for path in seen | copied if data_kind(path) is DataKind.UNKNOWN] == []
    assert set(DataKind) - set(map(data_kind, seen)) - PASSING - RETIRED == {DataKind.UNKNOWN}
    assert [p for p in copied if data_kind(p).backup == "none"] == [".mindfile/manifest.json"]


def test_a_file_of_a_later_release_is_purged_exported_and_backed_up(folder, tmp_path):
    folder.agent("support", person="ann").remember("Likes tea")
    name = ".mindfile/spaces/people/ann/agents/support/later.json"
    (folder.path / name).write_text('{"quote": "Lives on Heron Street"}')
    folder.purge("Heron Street")
    struck = b'{"quote":"Lives on (purged)"}'
    exported = folder.export_person("ann").files
    assert exported["records/people/ann/agents/support/later.json"] == struck
    with zipfile.ZipFile(folder.backup(tmp_path / "one.zip", agent="support").path) as archive:
        assert archive.read(name) == struck


def test_purging_a_conversation_named_as_a_date_keeps_that_days_diary(memory, clock):
    for number in range(12):
        memory.remember(f"Note {number}")
    memory.tidy.run(lambda view: [Archive(view.notes[0], reason="old")])
    memory.conversation(str(clock().date())).add("Hello")
    memory.purge(conversation=str(clock().date()))
    assert [diary.status for diary in memory.tidy.diaries()] == ["applied"]


@pytest.mark.parametrize(
    "step", [Put("AGENTS.md", b"new", b"old"), Append(ROOT.data("no-row.jsonl"), b"{}\n")]
)
def test_a_draft_keeps_only_what_has_a_row(ws, step):
    with pytest.raises(ValueError, match="not in the table"):
        ws._scope.change("test", lambda draft: draft.keep(ROOT, step))


def test_a_backend_with_a_path_is_not_taken_for_a_folder(tmp_path, monkeypatch, clock):
    class Database(MemoryBackend):
        path = "m.db"

    monkeypatch.chdir(tmp_path)
    with Workspace(Database(), clock=clock) as ws:
        ws.agent("support", person="ann").remember("Likes tea")
        ws.agent("support").remember("Lives on Heron Street")
        assert ws.purge("Heron Street").found and ws.erase(person="ann").found
        assert ws.maintain().ok and not ws.git.enabled
        with pytest.raises(GitError, match="needs a workspace in a folder"):
            ws.git.init()
        assert ws.migrate(Database()).files
        with Workspace.restore(ws.backup("all.zip").path, Database()) as restored:
            assert [note.text for note in restored.agent("support").notes()] == [
                "Lives on (purged)"
            ]
    assert [path.name for path in tmp_path.iterdir()] == ["all.zip"]
