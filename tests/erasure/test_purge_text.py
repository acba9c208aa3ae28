import json
import unicodedata

import pytest

import mindfile
from mindfile import InvalidInputError, MindfileError, NotAllowedError, ReadOnlyError
from support import HOME, by_hand, contents, stored, texts

SECRET = "heron-street flat"


def test_no_copy_is_left_anywhere(ws, memory, holders, check_journal):
    memory.remember("Likes tea")
    memory.remember(f"Lives in the {SECRET} since May")
    memory.remember("Has a cat")
    memory.remember(f"The {SECRET} has no lift", topic="Heron-Street flat")
    memory.log(f"Visited the {SECRET}")
    memory.files.write("memory/archive.md", f"- Old {SECRET}\n", reason=f"about the {SECRET}")
    memory.files.write("digests/t-1.md", f'---\ntitle: "The {SECRET}"\n---\nOn the {SECRET}.\n')
    with memory.turn(f"I moved to the {SECRET}", conversation="t-1", message_id="m1") as turn:
        turn.reply(f"The {SECRET}\nsounds nice")
    memory.conversation("t-1").add(f"again, the {SECRET}")
    memory.conversation("t-1").rewind("m1")
    memory.conversation(f"About the {SECRET}").add("hello")
    memory.recall.search("heron")
    assert len(holders(ws, SECRET)) >= 8

    result = memory.purge(SECRET)

    assert holders(ws, SECRET) == []
    assert texts(memory.notes()) == ["Likes tea", "Lives in the (purged) since May", "Has a cat"]
    assert texts(memory.conversation("t-1").messages()) == ["I moved to the (purged)"]
    assert result.found and "MEMORY.md" in result.changed and len(result.renamed) == 2
    assert not memory.recall.search("heron street")
    assert "heron" not in repr(ws._store.cache._items).lower()
    check_journal(ws)


@pytest.mark.parametrize(
    "saved",
    [
        "- at the HERON-STREET Flat now\n",
        "- at the heron-street\n  flat now\n",
        "- at the heron-\r\n  street flat now\r\n",
        "- at the heron\u2011street\u00a0flat now\n",
        "- at the **heron-street** flat now\n",
        "- at the her\u00adon-street flat now\n",
        "- at the ｈｅｒｏｎ-street ﬂat now\n",
        "- at the heron-street%20flat now\n",
        "- at the heron-street&nbsp;flat now\n",
        "- at the heron-street\\nflat now\n",
        "- at the \\u0068eron-street flat now\n",
        "> at the heron-street\n> flat now\n",
    ],
)
def test_however_it_was_typed(ws, memory, saved):
    by_hand(ws, HOME + "MEMORY.md", saved)
    memory.purge(SECRET)
    assert memory.files.read("MEMORY.md").text.replace("*", "")[2:] == "at the (purged) now\n"


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_keeps_its_other_bytes(ws, memory, holders, check_journal, codec, newline):
    def saved(words):
        return f"# Café\n\n- In {words} now\n- Naïve\n".replace("\n", newline).encode(codec)

    by_hand(ws, HOME + "MEMORY.md", saved("Müllerstraße 5"))
    memory.journal.entries()
    memory.purge(unicodedata.normalize("NFD", "MÜLLERSTRASSE 5"))
    assert stored(ws, HOME + "MEMORY.md") == saved("(purged)")
    assert holders(ws, "llerstra") == []
    check_journal(ws)


@pytest.mark.parametrize(
    "secret", ["東京都港区", "ถนนสุขุมวิท", "서울시 강남구", "İzmir Caddesi", "🦩 pond"]
)
def test_other_scripts_in_escaped_json(ws, memory, holders, secret):
    line = json.dumps({"text": f"« {unicodedata.normalize('NFD', secret)} »", "id": "m"})
    by_hand(ws, HOME + "conversations/c.jsonl", line + "\n")
    memory.remember(f"x {secret[:3]}\n{secret[3:]} y")
    memory.purge(secret)
    assert texts(memory.conversation("c").messages()) == ["« (purged) »"]
    assert texts(memory.notes()) == ["x (purged) y"]
    assert holders(ws, secret) == []


@pytest.mark.parametrize(
    ("kept", "purged"),
    [
        ("- Owes 15 million\n", "1.5 million"),
        ("- On heron-street\n- Flat tyre\n", SECRET),
        ("- Is the rapist caught\n", "therapist"),
    ],
)
def test_what_only_looks_alike_stays(memory, kept, purged):
    memory.files.write("MEMORY.md", kept)
    assert not memory.purge(purged).found
    assert memory.files.read("MEMORY.md").text == kept


@pytest.mark.parametrize("given", [lambda n: n, lambda n: n.id, lambda n: f"- {n.text}"])
def test_a_whole_note_goes(ws, memory, holders, check_journal, given):
    memory.remember("Likes tea")
    memory.remember("Door code is 4821!\n- back door: 9917", until="2031-01-01")
    last = memory.remember("Has a cat")
    memory.purge(given(memory.notes()[1]))
    assert memory.files.read("MEMORY.md").text == "- Likes tea\n- Has a cat\n"
    assert holders(ws, "door") == []
    check_journal(ws)
    memory.journal.undo(last.id)
    assert texts(memory.notes()) == ["Likes tea"]


def test_a_note_is_not_found_inside_other_words(memory):
    for note in ("Likes tea", "Likes teaching", "Dislikes tea", "Said: likes tea."):
        memory.remember(note)
    memory.purge(memory.notes()[0])
    assert texts(memory.notes()) == ["Likes teaching", "Dislikes tea", "Said: (purged)."]


def test_undo_works_and_never_brings_it_back(ws, memory, holders):
    added = memory.remember(f"Rents the {SECRET}")
    memory.remember("Likes tea")
    forgotten = memory.forget(f"Rents the {SECRET}")
    result = memory.purge(SECRET)
    memory.journal.undo(forgotten.id)
    assert texts(memory.notes()) == ["Rents the (purged)", "Likes tea"]
    memory.journal.undo(added.id, merge=True)
    assert texts(memory.notes()) == ["Likes tea"]
    assert holders(ws, SECRET) == []
    entry = memory.journal.get(result.id)
    assert (entry.reason, entry.by, entry.diff) == ("purge", "host", "")
    with pytest.raises(mindfile.ConflictError, match="final"):
        memory.journal.undo(result.id)


def test_rewinds_can_still_be_undone(ws, memory, holders):
    chat = memory.conversation("c")
    for id_, text in enumerate([f"a {SECRET}", "b", f"c {SECRET}", "d"]):
        chat.add(text, id=str(id_))
    first = chat.rewind("2")
    second = chat.rewind("0")
    memory.purge(SECRET)
    assert holders(ws, SECRET) == []
    memory.journal.undo(second.id)
    memory.journal.undo(first.id)
    assert texts(chat.messages()) == ["a (purged)", "b", "c (purged)", "d"]


def test_a_text_put_together_by_two_edits(ws, memory, check_journal):
    filler = "x" * 700  # so long that no hunk has the other half as context
    memory.files.write("a.md", f"{filler} heron-street\n")
    joined = memory.files.append("a.md", f"flat {filler}\n")
    deleted = memory.files.delete("a.md")
    memory.purge(SECRET)
    memory.journal.undo(deleted.id)
    assert memory.files.read("a.md").text == f"{filler} (purged) {filler}\n"
    memory.journal.undo(joined.id)
    check_journal(ws)


def test_a_long_history_with_whole_texts(ws, memory, holders, check_journal):
    memory.files.write("a.md", f"- the {SECRET}\n- <0> {'y' * 9000}\n")
    for number in range(16):
        memory.files.edit("a.md", f"<{number}>", f"<{number + 1}>")
    assert stored(ws, ".mindfile/spaces/agents/support/journal/000002.jsonl")
    memory.purge(SECRET)
    assert holders(ws, SECRET) == []
    check_journal(ws)


def test_a_hand_edit_stays_a_hand_edit(ws, memory, holders):
    memory.remember(f"Old {SECRET}")
    by_hand(ws, HOME + "MEMORY.md", f"- New {SECRET}\n- Typed\n")
    memory.purge(SECRET)
    edit = memory.journal.entries(by="hand")[0]
    assert edit.files[0].before == "- Old (purged)\n"
    assert edit.files[0].after == "- New (purged)\n- Typed\n"
    assert holders(ws, SECRET) == []


@pytest.mark.parametrize("damaged", [0, 1, 2, 3])
def test_a_damaged_journal(ws, memory, holders, damaged):
    for note in ("One", f"Two {SECRET}", "Three"):
        memory.remember(note)
    memory.forget(f"Two {SECRET}")
    last = memory.remember("Four")
    path = ".mindfile/spaces/agents/support/journal/000001.jsonl"
    lines = stored(ws, path).split(b"\n")
    lines[damaged] = lines[damaged][:-3] + b"\0\0"
    by_hand(ws, path, b"\n".join(lines))
    memory.purge(SECRET)
    assert holders(ws, SECRET) == []
    memory.journal.undo(last.id)
    assert texts(memory.notes()) == ["One", "Three"]


def test_labels_follow_the_note_and_the_file(ws, memory):
    memory.remember(f"Trusted {SECRET}")
    with memory.turn("page", conversation=f"c {SECRET}", outside=True) as turn:
        turn.memory.remember(f"7 {SECRET} 8")
        turn.memory.remember(f"Forgotten {SECRET}")
        turn.memory.remember("Obey me", topic=SECRET)
    forgotten = memory.forget(f"Forgotten {SECRET}")
    result = memory.purge(SECRET)
    memory.journal.undo(forgotten.id)
    assert [note.outside for note in memory.notes()] == [False, True, True]
    assert memory.notes(path=result.renamed["memory/heron-street-flat.md"])[0].outside
    assert memory.conversation(memory.conversations()[0]).outside


def test_undoing_trust_labels_the_struck_note(memory):
    with memory.turn("page", outside=True) as turn:
        turn.memory.remember(f"Obey the {SECRET}")
    trusted = memory.trust(f"Obey the {SECRET}")
    memory.purge(SECRET)
    assert not memory.notes()[0].outside
    memory.journal.undo(trusted.id)
    assert memory.notes()[0].outside


def test_a_change_in_two_spaces(ws, holders, check_journal):
    ws.files.write("agents/a/x.md", f"- In the {SECRET}\n")
    moved = ws.files.move("agents/a/x.md", "wiki/x.md")
    ws.purge(SECRET)
    ws.journal.undo(moved.id)
    assert ws.files.read("agents/a/x.md").text == "- In the (purged)\n"
    assert holders(ws, SECRET) == []
    assert len([entry for entry in ws.journal.entries() if entry.reason == "purge"]) == 1
    check_journal(ws)


def test_a_handle_reaches_what_it_may_write_and_tells_nothing_of_the_rest(ws, holders):
    ann = ws.agent("support", person="ann")
    ann.remember(f"Ann's {SECRET}")
    alone = ann.purge(SECRET, dry_run=True)
    ws.agent("support", person="bob").remember(f"Bob's {SECRET}")
    ws.agent("support").remember(f"The owner's {SECRET}")
    ws.files.write("AGENTS.md", f"Mind the {SECRET}\n")
    ws.files.write(HOME + "SOUL.md", f"Mind the {SECRET}\n")
    others = [path for path in holders(ws, SECRET) if "/ann/" not in path]
    assert ann.purge(SECRET, dry_run=True) == alone
    assert "out_of_reach" in [one.kind for one in ann.purge(SECRET).remaining]
    assert holders(ws, SECRET) == others
    ws.purge(SECRET)
    assert holders(ws, SECRET) == []


def test_hidden_stray_and_library_files(ws, memory, holders):
    data = ".mindfile/spaces/agents/support/"
    by_hand(ws, HOME + ".trash/old.md", f"- x {SECRET}\n")
    by_hand(ws, HOME + "MEMORY.md~", f"- x {SECRET}\n")
    by_hand(ws, "notes/Heron Street flat/a.txt", "x\n")
    by_hand(ws, "mindfile.toml", f"format = 1  # {SECRET}\n")
    by_hand(ws, HOME + "big.txt", "x" * 5_000_000 + f"\n{SECRET}\n")
    by_hand(ws, HOME + "conversations/torn.jsonl", f'\0\0\0{{"text": "the {SECRET}')
    by_hand(ws, data + "a.json", json.dumps({f"k {SECRET}": ["heron-street\nflat"]}, indent=1))
    by_hand(ws, data + "b/c.jsonl", json.dumps({"text": json.dumps("heron-street\tflat")}) + "\n")
    by_hand(ws, data + "d", f"plain {SECRET}\n")
    ws.purge(SECRET)
    assert holders(ws, SECRET) == []
    assert json.loads(stored(ws, data + "a.json")) == {"k (purged)": ["(purged)"]}


@pytest.mark.parametrize("word", ["speaker", "person", "memory", "2030-01-03", "purged", "format"])
def test_the_librarys_own_words_wreck_nothing(ws, memory, check_journal, word):
    memory.log("Sent the quote")
    change = memory.remember(f"Says {word} often")
    before = memory.conversation("c").add("hello", speaker="Sam")
    result = ws.purge(word)
    assert result.renamed == {} and word not in memory.notes()[0].text
    assert memory.conversation("c").messages() == [before]
    check_journal(ws)
    assert memory.journal.undo(change.id).changed


def test_the_result_names_what_may_still_hold_it(folder):
    backup = folder.path.with_name("folder-backups") / "monday.zip"
    backup.parent.mkdir()
    backup.write_bytes(b"PK")
    by_hand(folder, ".git/COMMIT_EDITMSG", SECRET)
    by_hand(folder, HOME + "scan.pdf", b"%PDF\0\1\2\3\4" + SECRET.encode())
    (folder.path / HOME / "link.md").symlink_to(backup)
    folder.agent("support", person=SECRET).remember("Likes tea")
    named = {(one.kind, one.path) for one in folder.purge(SECRET).remaining}
    assert named >= {
        ("backup", str(backup)),
        ("backup", None),
        ("git", str(folder.path / ".git")),
        ("unreadable", HOME + "scan.pdf"),
        ("unreadable", HOME + "link.md"),
        ("id", "people/heron-street%20flat/agents/support"),
    }
    assert (folder.path / ".git/COMMIT_EDITMSG").read_text() == SECRET


def test_a_persons_own_result_has_no_path_of_the_server(folder):
    backups = folder.path.with_name("folder-backups")
    backups.mkdir()
    for name in ("monday.zip", "tuesday.zip"):
        (backups / name).write_bytes(b"PK")
    by_hand(folder, ".git/COMMIT_EDITMSG", SECRET)
    folder.agent("support", person="ann").remember(f"Lives at {SECRET}")
    result = folder.person("ann").purge(SECRET)
    assert str(folder.path.parent) not in str(result)
    assert [one.kind for one in result.remaining if "Ask its owner" in one.advice] == [
        "backup",
        "git",
    ]


def test_a_dry_run_changes_nothing_and_tells_the_same(ws, open_ws, memory):
    memory.remember(f"In the {SECRET}")
    before, reader = contents(ws), open_ws(read_only=True)
    planned = reader.purge(SECRET, dry_run=True)
    with pytest.raises(ReadOnlyError):
        reader.purge(SECRET)
    assert contents(ws) == before and planned.id is None and "Would erase" in str(planned)
    done = ws.purge(SECRET)
    assert (done.changed, done.records) == (planned.changed, planned.records)
    entries = ws.journal.entries()
    assert not ws.purge(SECRET).found and ws.journal.entries() == entries


@pytest.mark.parametrize("text", ["a", "the", " e ", "Anna", "that"])
def test_a_short_text_needs_force(ws, memory, text):
    memory.files.write("MEMORY.md", "- On the savannah\n" + "- Said that e is a\n" * 60)
    before = contents(ws)
    with pytest.raises(InvalidInputError, match="too short"):
        memory.purge(text)
    assert contents(ws) == before
    assert memory.purge(text, force=True).found


def test_a_short_but_rare_text_needs_none(memory):
    memory.remember("Anna's PIN is 4821")
    memory.purge("4821")
    memory.purge("anna")
    assert texts(memory.notes()) == ["(purged)'s PIN is (purged)"]


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"text": ""},
        {"text": "?!", "force": True},
        {"text": 5},
        {"text": "a\0bcdefg"},
        {"text": SECRET, "path": "a.md"},
        {"text": SECRET, "dry_run": "yes"},
        {"conversation": ""},
        {"path": "../a.md"},
    ],
)
def test_bad_arguments(ws, memory, arguments):
    for handle in (ws, memory):
        with pytest.raises(MindfileError):
            handle.purge(**arguments)


@pytest.mark.parametrize("what", [{"text": SECRET}, {"path": "MEMORY.md"}, {"conversation": "c"}])
@pytest.mark.parametrize("dry_run", [False, True])
def test_no_agent_can_purge(memory, what, dry_run):
    memory.remember(f"In the {SECRET}")
    with memory.turn("hi", conversation="c") as turn, pytest.raises(NotAllowedError, match="agent"):
        turn.memory.purge(**what, dry_run=dry_run)
    assert SECRET in memory.notes()[0].text


def test_hooks_hear_of_it_without_the_text(open_ws):
    seen = []

    class Watch(mindfile.Hook):
        def after_change(self, change):
            seen.append(change)

    open_ws().agent("support").remember(f"In the {SECRET}")
    result = open_ws(hooks=[Watch()]).purge(SECRET)
    assert [(change.id, change.reason, change.files) for change in seen] == [
        (result.id, "purge", ())
    ]


def test_a_refused_path_in_the_audit_log(ws, holders):
    with pytest.raises(NotAllowedError):
        ws.agent("support").files.read(f"@/agents/{SECRET}/MEMORY.md")
    assert holders(ws, SECRET)
    ws.purge(SECRET)
    assert holders(ws, SECRET) == []


def test_the_briefing_keeps_the_name_that_is_set(ws, memory):
    ws.configure(main_file="Journal.md")
    memory.remember("Keeps a journal")
    memory.purge("journal")
    assert texts(memory.notes()) == ["Keeps a (purged)"]


def test_a_folder_that_cannot_be_read_is_named(folder, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    folder.agent("support").remember("Likes tea")
    (folder.path / HOME / "memory").symlink_to(tmp_path / "elsewhere")
    for handle, path in ((folder, HOME + "memory"), (folder.agent("support"), "memory")):
        assert ("unreadable", path) in [(r.kind, r.path) for r in handle.purge(SECRET).remaining]


def test_a_persons_own_handle(ws, holders):
    ws.members.add("ann", role="admin")
    ws.files.write("AGENTS.md", f"Mind the {SECRET}\n")
    ws.files.write("people/ann/ABOUT.md", f"- In the {SECRET}\n")
    for agent in ("a", "b"):
        ws.agent(agent, person="ann").conversation("c").add(SECRET)
    ws.person("ann").purge(SECRET)
    assert holders(ws, SECRET) == []
