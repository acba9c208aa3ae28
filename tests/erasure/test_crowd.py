"""Erasing one of many people reads only those others who are known to name them."""

import asyncio
from contextlib import contextmanager

import pytest

from git_support import git
from mindfile import InvalidInputError, NotAllowedError, Workspace
from mindfile.storage import MemoryBackend
from support import by_hand, contents, needs_git, stored

REFERRERS = ".mindfile/spaces/workspace/referrers"
QUOKKA = "Quokka@example.com"


class Watched(MemoryBackend):
    """It notes each path that is read or listed, and each that a listing returns."""

    def __init__(self):
        super().__init__()
        self.looks = []

    @contextmanager
    def lock(self, names):
        with super().lock(names) as transaction:
            yield _Noting(transaction, self.looks)

    @contextmanager
    def view(self):
        with super().view() as view:
            yield _Noting(view, self.looks)


class _Noting:
    def __init__(self, view, looks):
        self._view, self._looks = view, looks

    def __getattr__(self, name):
        def noted(*arguments):
            result = getattr(self._view, name)(*arguments)
            self._looks += [one for one in arguments[:1] if isinstance(one, str)]
            self._looks += result if name == "list" else ()
            return result

        return noted


def crowd(ws, count=21):
    for number in range(count):
        by_hand(ws, f"people/p{number}/ABOUT.md", "- Likes tea\n")


def pry(ws, person, path):
    with pytest.raises(NotAllowedError):
        ws.agent("support", person=person).turn().memory.files.read(path)


def is_partial(result):
    return any("everywhere=True" in one.advice for one in result.remaining)


def test_no_more_is_read_among_more_people():
    def looks_among(count):
        ws = Workspace(backend := Watched())
        for person in ("ann", *range(count)):
            ws.agent("support", person=str(person)).turn("Hi").memory.remember("Likes tea")
        pry(ws, "7", "@/people/ann/ABOUT.md")
        backend.looks.clear()
        assert ws.erase(person="ann").removed
        return backend.looks

    looks = looks_among(60)
    assert len(looks) == len(looks_among(21))
    people = {path.partition("people/")[2].partition("/")[0] for path in looks}
    assert people == {"", "ann", "7"}


@pytest.mark.parametrize(
    ("others", "everywhere", "is_read"), [(20, False, True), (21, False, False), (21, True, True)]
)
def test_mentions_in_others_files_are_named_or_said_to_be_unread(ws, others, everywhere, is_read):
    crowd(ws, others)
    for path in ("people/p0/ABOUT.md", "people/README.md", "wiki/a.md", "people/ann/ABOUT.md"):
        by_hand(ws, path, "- Knows ann\n")
    result = asyncio.run(ws.aerase(person="ann", everywhere=everywhere))
    named = {one.path for one in result.remaining if one.kind == "copy" and one.path}
    assert named == {"people/README.md", "wiki/a.md", *["people/p0/ABOUT.md"] * is_read}
    assert is_partial(result) != is_read


def test_everywhere_is_true_or_false(ws):
    with pytest.raises(InvalidInputError):
        ws.erase(person="ann", everywhere="no")


@pytest.mark.parametrize(
    ("person", "path"),
    [
        ("quokka", "@/people/quokka/ABOUT.md"),
        (QUOKKA, f"@/people/{QUOKKA}/ABOUT.md"),
        (QUOKKA, f"@/agents/other/people/{QUOKKA}/ABOUT.md"),
    ],
)
def test_their_id_leaves_every_place_that_the_library_put_it(ws, holders, person, path):
    crowd(ws)
    ws.members.add(person)
    ws.agent("support", person=person).remember("Has a numbat")
    ws.agent("support", person=person, channel="sales").turn("My bilby is ill")
    ws.person(person).files.write("@/wiki/page.md", "Refunds take a week.\n")
    pry(ws, "bob", path)
    theirs = ws.files.list("people/*quokka*/**")[0].path
    ws.files.move(theirs, "people/cat/agents/support/MEMORY.md", reason=f"asked for by {person}")

    assert is_partial(ws.erase(person=person))

    assert holders(ws, "quokka") == holders(ws, "bilby") == []


@needs_git
def test_their_id_leaves_the_reason_of_a_sync_that_changed_only_another(tmp_path, holders):
    git(tmp_path, "init", "-q", "--bare", "--initial-branch=main", "remote.git")
    with Workspace(tmp_path / "one") as one, Workspace(tmp_path / "two") as two:
        one.git.init(tmp_path / "remote.git", include=["people"])
        two.git.init(tmp_path / "remote.git", include=["people"])
        crowd(two)
        one.journal.undo(one.person("quokka").files.write("ABOUT.md", "- Hi\n").id)
        one.agent("support", person="bob").remember("Likes tea")
        one.git.sync()
        two.git.sync()
        assert "person:quokka" in two.agent("support", person="bob").journal.entries()[0].reason
        assert is_partial(two.erase(person="quokka"))
        assert [path for path in holders(two, "quokka") if path.startswith(".mindfile")] == []


def test_prying_lists_the_one_who_pried_once_and_makes_nothing_else(ws):
    ws.agent("support", person="bob").remember("Likes tea", topic="people")
    ws.agent("support", person="bob").files.write("people/ann.md", "- A friend\n")
    before = contents(ws)
    assert before[REFERRERS] == b"complete\n"
    for number in range(3):
        pry(ws, "bob", f"@/people/p{number}/ABOUT.md")
    assert contents(ws) == {**before, REFERRERS: b"complete\n66e91a8246262622\n"}
    ws.erase(person="bob")
    assert stored(ws, REFERRERS) == b"complete\n"


@pytest.mark.parametrize("left", [None, "", "complete\n\0\0\0\0\n"])
def test_without_a_whole_list_all_is_read_once(ws, holders, left):
    crowd(ws)
    for person in ("quokka", "wombat"):
        pry(ws, f"by-{person[0]}", f"@/people/{person}/ABOUT.md")
    by_hand(ws, REFERRERS, left)
    pry(ws, "later", "@/people/wombat/ABOUT.md")

    assert not is_partial(ws.erase(person="quokka", dry_run=True))
    assert not is_partial(ws.erase(person="quokka")) and holders(ws, "quokka") == []
    assert is_partial(ws.erase(person="wombat")) and holders(ws, "wombat") == []


@pytest.mark.parametrize("has_list", [True, False])
def test_a_restore_vouches_only_for_what_its_backup_did(ws, tmp_path, holders, has_list):
    crowd(ws)
    pry(ws, "bob", "@/people/quokka/ABOUT.md")
    if not has_list:
        by_hand(ws, REFERRERS, None)
    with Workspace.restore(ws.backup(tmp_path / "a.zip").path, Workspace.in_memory()) as restored:
        assert is_partial(restored.erase(person="quokka")) == has_list
        assert holders(restored, "quokka") == []
