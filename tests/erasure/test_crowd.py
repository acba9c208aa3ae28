"""An erasure reads every other person's files and records, however many people there are."""

import asyncio

import pytest

from git_support import git
from mindfile import NotAllowedError, Workspace
from support import by_hand, needs_git, stored

REFERRERS = ".mindfile/spaces/workspace/referrers"
QUOKKA = "Quokka@example.com"


def crowd(ws, count=25):
    for number in range(count):
        by_hand(ws, f"people/p{number}/ABOUT.md", "- Likes tea\n")


def pry(ws, person, path):
    with pytest.raises(NotAllowedError):
        ws.agent("support", person=person).turn().memory.files.read(path)


def test_every_erasure_names_the_files_of_others_that_mention_the_person(ws):
    crowd(ws)
    mentions = {"people/p0/ABOUT.md", "people/README.md", "wiki/a.md"}
    for path in mentions:
        by_hand(ws, path, "- Knows ann and bob\n")
    for person in ("ann", "bob"):
        by_hand(ws, f"people/{person}/ABOUT.md", f"- Is {person}\n")
        result = asyncio.run(ws.aerase(person=person))
        assert {one.path for one in result.remaining if one.kind == "copy"} == mentions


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

    ws.erase(person=person)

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
        two.erase(person="quokka")
        assert [path for path in holders(two, "quokka") if path.startswith(".mindfile")] == []


def test_the_list_of_an_earlier_release_is_ignored_and_deleted(ws, holders):
    crowd(ws)
    pry(ws, "bob", "@/people/quokka/ABOUT.md")
    by_hand(ws, REFERRERS, "complete\n0123456789abcdef\n")
    ws.erase(person="quokka")
    assert holders(ws, "quokka") == [] and stored(ws, REFERRERS) is None
