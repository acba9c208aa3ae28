"""A folder that is followed by change notices lists just what a sweep of it does."""

import contextlib
import mmap
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mindfile import InvalidInputError, Workspace
from mindfile._core.hand_edits import changed_names
from mindfile._format.layout import home_of
from mindfile.storage import FolderBackend

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has inotify")

HOME = "agents/a"


def watches():
    """For each of this process's inotify instances, how many watches it has."""
    counts = []
    for descriptor in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            if "inotify" in os.readlink(f"/proc/self/fd/{descriptor}"):
                counts.append(Path(f"/proc/self/fdinfo/{descriptor}").read_text().count("wd:"))
    return counts


def seen(backend, folder=HOME):
    with backend.view() as view:
        files = view.list(folder, ["skipped"])
        return (
            {name: (one.size, one.modified_ns, one.problem) for name, one in files.items()},
            [sorted(view.children(inner)) for inner in (folder, f"{folder}/memory")],
        )


class Pair:
    def __init__(self, root):
        self.root, self.home, self.topics = root, root / HOME, root / HOME / "memory"
        self.topics.mkdir(parents=True)
        (self.topics / "boat.md").write_text("- The boat is blue\n")
        self.watched, self.swept = FolderBackend(root, watch=True), FolderBackend(root, watch=False)
        self.ws = Workspace(self.watched)
        self.memory = self.ws.agent("a")

    def warm(self):
        for _ in range(3):
            self.agree()
            self.memory.recall.search("boat")
        if not sum(watches()):
            pytest.skip("the temporary folder is on a file system that is not watched")

    def agree(self):
        assert seen(self.watched) == seen(self.swept)

    def finds(self, word):
        self.agree()
        return any(word in hit.text for hit in self.memory.recall.search(word))


@pytest.fixture
def pair(tmp_path):
    made = Pair(tmp_path / "above" / "workspace")
    made.warm()
    yield made
    made.ws.close()
    made.watched.close()


def append(path, text):
    with path.open("a") as file:
        file.write(text)


@pytest.mark.parametrize("seed", range(4))
def test_any_mix_of_changes_is_listed_as_a_sweep_lists_it(pair, seed):
    chance = random.Random(seed)
    names = ["a.md", "b.md", "é.md", ".hidden", "sub", "skipped", "memory"]

    def somewhere():
        return pair.home.joinpath(*chance.choices(names, k=chance.randint(1, 2)))

    changes = [
        lambda: somewhere().write_text("x" * chance.randrange(99)),
        lambda: append(somewhere(), "more"),
        lambda: somewhere().unlink(),
        lambda: somewhere().mkdir(),
        lambda: shutil.rmtree(somewhere()),
        lambda: somewhere().rename(somewhere()),
        lambda: os.utime(somewhere(), (1, chance.randrange(99))),
        lambda: somewhere().symlink_to(somewhere()),
    ]
    for _ in range(300):
        for _ in range(chance.randint(1, 3)):
            with contextlib.suppress(OSError):
                chance.choice(changes)()
        with contextlib.suppress(OSError):
            if pair.topics.is_symlink():  # to list through it would be an error
                pair.topics.unlink()
        pair.agree()


def test_an_edit_that_keeps_size_and_time_shows(pair):
    path = pair.topics / "boat.md"
    before = path.stat()
    path.write_text("- The boat is pink\n")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert pair.finds("pink")
    assert pair.memory.journal.entries()[0].by == "hand"


def test_writes_through_an_open_descriptor_show(pair):
    with (pair.topics / "boat.md").open("a", buffering=1) as file:
        for word in ("walrus", "heron"):
            file.write(f"- Saw a {word}\n")
            assert pair.finds(word)


def test_a_write_through_a_memory_map_shows_once_that_is_closed(pair):
    with (pair.topics / "boat.md").open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[-5:-1] = b"pink"
    assert pair.finds("pink")


def test_writes_through_a_hard_link_elsewhere_show(pair, tmp_path):
    (other := tmp_path / "other.md").write_text("- Plain\n")
    os.link(other, pair.topics / "linked.md")
    pair.warm()
    append(other, "- Saw a walrus\n")
    assert pair.finds("walrus")


def test_linked_files_and_folders_are_followed_wherever_they_come_to_lead(pair, tmp_path):
    vault = tmp_path / "vault"
    for name in ("one", "two"):
        (vault / name).mkdir(parents=True)
        (vault / name / "note.md").write_text(f"- Lives in room{name}\n")
    (vault / "now").symlink_to("one")
    (vault / "single.md").write_text("- Plain\n")
    (pair.root / "mindfile.toml").write_text(f"linked_folders = [{str(vault)!r}]\n")
    pair.swept.follow_links([str(vault)])
    (pair.topics / "vault").symlink_to(vault / "now")
    (pair.topics / "single.md").symlink_to(vault / "single.md")
    pair.memory.notes()
    pair.warm()
    append(vault / "one/note.md", "- Saw a walrus\n")
    assert pair.finds("walrus")
    append(vault / "single.md", "- Saw a heron\n")
    assert pair.finds("heron")
    (vault / "now").unlink()
    (vault / "now").symlink_to("two")
    assert pair.finds("roomtwo") and not pair.finds("walrus")


@pytest.mark.parametrize("levels_up", range(5))
@pytest.mark.parametrize("old_one", ["moved", "deleted"])
def test_a_replaced_folder_shows_at_any_level(pair, tmp_path, levels_up, old_one):
    folder = [pair.topics, *pair.topics.parents][levels_up]
    shutil.copytree(folder, tmp_path / "copy")
    if old_one == "moved":
        folder.rename(tmp_path / "old")
    else:
        shutil.rmtree(folder)
    shutil.copytree(tmp_path / "copy", folder)
    for word in ("walrus", "heron"):
        append(pair.topics / "boat.md", f"- Saw a {word}\n")
        assert pair.finds(word)


def test_a_folder_that_is_replaced_while_a_file_in_it_is_open_shows(pair):
    with (pair.topics / "boat.md").open():
        shutil.rmtree(pair.topics)
        pair.topics.mkdir()
        for word in ("walrus", "heron"):
            append(pair.topics / "seen.md", f"- Saw a {word}\n")
            assert pair.finds(word)


def test_an_edit_between_a_read_of_the_file_and_the_listing_is_journaled(pair):
    pair.memory.remember("Has a boat")
    pair.warm()
    edits = ["- Has a kiln\n"]

    def look(reading):
        reading.stored(f"{HOME}/MEMORY.md")
        if edits:
            append(pair.home / "MEMORY.md", edits.pop())
        changed_names(reading, home_of("a"))

    pair.memory._scope.read(look)
    assert pair.memory.journal.entries()[0].by == "hand"


def test_an_edit_shows_after_the_kernels_queue_has_overflowed(pair):
    limit = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    if limit > 100_000:
        pytest.skip("this host's queue is too long to fill")
    with (pair.topics / ".a").open("wb", 0) as one, (pair.topics / ".b").open("wb", 0) as other:
        for _ in range(limit // 2 + 1):  # they take turns, since the kernel merges repeats
            one.write(b"x")
            other.write(b"x")
    append(pair.topics / "boat.md", "- Saw a walrus\n")
    assert pair.finds("walrus")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_and_its_parent_both_see_an_edit(pair):
    append(pair.topics / "boat.md", "- Saw a walrus\n")
    if not (child := os.fork()):
        try:
            pair.warm()
            pair.watched.close()
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    pair.agree()
    append(pair.topics / "boat.md", "- Saw a heron\n")
    assert pair.finds("heron")


def test_many_workspaces_share_one_instance_and_a_small_share_of_the_watches(pair, tmp_path):
    share = int(Path("/proc/sys/fs/inotify/max_user_watches").read_text()) // 256
    if share > 2000:
        pytest.skip("this host allows too many watches to reach the share")
    before, backends = watches(), []
    for number in range(share // 60 + 2):
        for inner in range(60):
            (folder := tmp_path / str(number) / HOME / str(inner)).mkdir(parents=True)
        (folder / "a.md").write_text("x")
        backends.append(FolderBackend(tmp_path / str(number), watch=True))
        seen(backends[-1])
        seen(backends[-1])
    assert len(watches()) == 1 and share - 61 < watches()[0] <= share
    for backend in backends:
        (backend.path / HOME / "7/new.md").write_text("x")
        assert "7/new.md" in seen(backend)[0]
    for backend in backends:
        backend.close()
    assert watches() == before


def test_only_a_large_space_is_watched_unless_asked(tmp_path):
    before = sum(watches())
    (topics := tmp_path / HOME / "memory").mkdir(parents=True)
    with Workspace(tmp_path) as ws:
        for count, is_watched in ((20, False), (200, True)):
            for number in range(count):
                (topics / f"{number}.md").write_text("- Plain\n")
            for _ in range(3):
                ws.agent("a").context()
            assert (sum(watches()) > before) is is_watched
    assert sum(watches()) == before


def test_watch_must_be_a_bool(tmp_path):
    with pytest.raises(InvalidInputError, match="watch"):
        FolderBackend(tmp_path, watch="no")


def test_very_many_folders_are_followed_as_new_ones_come(tmp_path):
    before = sum(watches())
    watched, swept = FolderBackend(tmp_path, watch=True), FolderBackend(tmp_path, watch=False)
    for number in range(120):
        (folder := tmp_path / HOME / str(number) / "inner").mkdir(parents=True)
        (folder / "a.md").write_text("x")
        if number >= 100:
            append(tmp_path / HOME / str(number - 1) / "inner/a.md", "more")
            assert seen(watched) == seen(swept)
    assert sum(watches()) - before in (0, 241)  # 0 where the temporary folder is not watched
    watched.close()
    assert sum(watches()) == before


SHORT_OF_INSTANCES = """
import os, resource, sys
from pathlib import Path
from mindfile import Workspace
from mindfile.storage import FolderBackend

topics = Path(sys.argv[1], "agents/a/memory")
topics.mkdir(parents=True)
memory = Workspace(FolderBackend(sys.argv[1], watch=True)).agent("a")
resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/proc/self/fd")) + 12,) * 2)
for word in ("walrus", "heron", "otter", "stoat"):
    (topics / "seen.md").write_text(f"- Saw a {word}")
    assert word in memory.recall.search(word)[0].text
links = (os.path.realpath(f"/proc/self/fd/{one}") for one in os.listdir("/proc/self/fd"))
print(sum("inotify" in link for link in links))
"""


def test_with_few_instances_left_it_takes_none_and_sweeps(tmp_path):
    """The kernel refuses in the same way when a process may open no more files."""
    command = [sys.executable, "-c", SHORT_OF_INSTANCES, tmp_path]
    assert subprocess.check_output(command, text=True) == "0\n"


def test_a_walk_of_many_watched_folders_looks_at_each_only_a_few_times(pair, monkeypatch):
    folders = [f"people/p{number}" for number in range(100)]
    for folder in folders:
        (pair.root / folder).mkdir(parents=True)
        (pair.root / folder / "a.md").write_text("a")
    for _ in range(3):
        with pair.watched.view() as view:
            view.list("people")
    assert sum(watches()) > len(folders)
    looks, stat = [], os.stat
    monkeypatch.setattr(os, "stat", lambda *args, **more: looks.append(1) or stat(*args, **more))
    with pair.watched.view() as view:
        assert all(list(view.children(folder)) == ["a.md"] for folder in folders)
    assert len(looks) < 5 * len(folders)
