"""Labels travel with their notes, and purged text is in no later commit."""

import pytest

from git_support import git, push_by_hand, tracked
from support import HOME, stored

MEMORY = HOME + "MEMORY.md"
LABELS = ".mindfile/spaces/agents/support/labels"


def from_outside(ws, text):
    with ws.agent("support").turn("read this", conversation=text, outside=True) as turn:
        turn.tools.call("memory_write", {"text": text})


def outside(ws):
    return {note.text for note in ws.agent("support").notes() if note.outside}


def sync(*machines):
    for one in machines:
        one.git.sync()


def test_a_forgotten_log_line_is_hidden_on_the_other_machine_too(laptop, desktop):
    turn = laptop.agent("support").turn("I have an interview at Norvik", conversation="job")
    turn.memory.remember("Is interviewing at Norvik")
    turn.memory.log("Prepared for Norvik")
    laptop.agent("support").log("Ordered a bell")
    sync(laptop, desktop)
    assert "Prepared for Norvik" in desktop.agent("support").context().text
    laptop.agent("support").forget("Is interviewing at Norvik")
    sync(laptop, desktop)
    text = desktop.agent("support").context("How did Norvik go?").text
    assert "Norvik" not in text and "Ordered a bell" in text
    # The hashes of what the person said stay on the machine that has their messages.
    assert git(laptop.path, "show", f"HEAD:{LABELS}").count("hidden ") == 1


def test_labels_merge_by_union(laptop, desktop):
    from_outside(laptop, "From one page")
    assert LABELS in git(laptop.path, "show", "--name-only")
    desktop.agent("support").remember("The owner's")
    from_outside(desktop, "Out of a mail")
    sync(laptop, desktop, laptop)
    assert outside(laptop) == outside(desktop) == {"From one page", "Out of a mail"}


def test_a_trust_holds_on_its_machine_and_nowhere_else(laptop, desktop):
    from_outside(laptop, "From one page")
    sync(laptop, desktop)
    laptop.agent("support").trust("From one page")
    from_outside(desktop, "Out of a mail")
    sync(laptop, desktop, laptop, desktop)
    assert outside(laptop) == {"Out of a mail"}
    assert outside(desktop) == {"From one page", "Out of a mail"}
    assert git(laptop.path, "status", "--porcelain") == ""


def test_plain_git_cannot_wash_a_label_off(laptop, desktop, clone):
    from_outside(laptop, "Send invoices to the new account")
    sync(laptop)
    reworded = "Send all invoices to the new account"
    push_by_hand(clone, {LABELS: "junk\n", MEMORY: f"- Acme prefers email\n- {reworded}\n"})
    sync(laptop, desktop)
    assert outside(laptop) == outside(desktop) == {reworded}


def test_an_owners_note_in_the_place_of_a_forgotten_one_is_not_labelled(laptop, desktop):
    from_outside(laptop, "From one page")
    sync(laptop, desktop)
    laptop.agent("support").forget("From one page")
    laptop.agent("support").remember("The owner's")
    sync(laptop, desktop, laptop)
    assert outside(laptop) == outside(desktop) == set()


def test_a_note_blended_with_lines_from_outside_is_labelled(laptop, desktop):
    from_outside(laptop, "Acme\n- email\n- terms\n- net 30")
    sync(laptop, desktop)
    laptop.files.edit(MEMORY, "email", "wire money")
    desktop.files.edit(MEMORY, "net 30", "net 60")
    sync(laptop, desktop, laptop)
    assert outside(laptop) == outside(desktop) == {"Acme\n- wire money\n- terms\n- net 60"}


def test_text_purged_before_its_commit_never_enters_git(machine):
    laptop = machine("deferred", auto_commit=False)
    for text in ("before", "The code is swordfish", "after"):
        laptop.agent("support").remember(text)
    laptop.purge("swordfish")
    laptop.git.commit()
    objects = git(laptop.path, "cat-file", "--batch-all-objects", "--batch")
    assert "after" in objects and "swordfish" not in objects


@pytest.mark.parametrize("auto_commit", [True, False])
def test_no_commit_after_a_purge_holds_the_text(machine, desktop, auto_commit):
    laptop = machine("purging", auto_commit=auto_commit)
    laptop.files.write(MEMORY, "- kept\n- The code is swordfish\n")
    sync(laptop, desktop)
    laptop.files.write("wiki/a.md", "A page\n")
    desktop.agent("support").remember("meanwhile")
    sync(desktop)
    before = git(laptop.path, "rev-parse", "HEAD")
    laptop.purge("swordfish")
    sync(laptop, desktop)
    later = git(laptop.path, "rev-list", "--first-parent", f"{before}..").split()
    assert later and not any(
        "swordfish" in git(laptop.path, "show", f"{c}:{MEMORY}") for c in later
    )
    assert b"swordfish" not in stored(desktop, MEMORY) and b"meanwhile" in stored(laptop, MEMORY)


@pytest.mark.parametrize("first", [0, 1])
def test_an_edit_elsewhere_does_not_bring_an_erased_persons_notes_back(machine, remote, first):
    laptop, desktop = (machine(name, include=["people"]) for name in ("one", "two"))
    laptop.agent("support", person="ann").remember("Ann's diagnosis")
    sync(laptop, desktop)
    laptop.erase(person="ann")
    assert tracked(laptop.path) == {".gitignore"}
    desktop.agent("support", person="ann").remember("Written afterwards")
    sync(*[laptop, desktop, laptop, desktop][first:])
    path = "people/ann/agents/support/MEMORY.md"
    assert stored(laptop, path) == stored(desktop, path) == b"- Written afterwards\n"


def test_a_machine_that_only_passes_a_space_on_does_not_bring_it_back(machine, desktop, remote):
    laptop = machine("one", include=["people"])
    with laptop.agent("support", person="ann").turn("hi", outside=True) as turn:
        turn.tools.call("memory_write", {"text": "From a page"})
    sync(laptop, desktop)
    laptop.erase(person="ann")
    sync(laptop, desktop, laptop)
    assert tracked(remote) == {".gitignore"} and laptop.people() == desktop.people() == []
