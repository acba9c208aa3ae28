import io
import json
import zipfile

import pytest

from mindfile import OWNER, InvalidInputError, StorageError
from support import by_hand, contents, needs_links, stored, texts

IDS = ["quokka", "Quokka@example.com", "../quokka", "quokka" + "ก" * 60]


def _populate(ws, person, agent="support"):
    for one in (person, "bob"):
        ws.members.add(one)
    ws.channel("sales").add(people=[person, "bob"], agents=[agent, "other"])
    for name in (agent, "other"):
        with ws.agent(name, person=person).turn(f"wombat to {len(name)}", conversation="c") as turn:
            turn.memory.remember("Has a numbat")
            turn.memory.recall.search("numbat")
    for speaker, said in ((person, "My bilby is ill"), ("bob", "Sorry to hear")):
        with ws.agent(agent, person=speaker, channel="sales").turn(said, conversation="r") as turn:
            turn.reply("Noted")
    ws.files.write("channels/sales/digests/r.md", "Someone's bilby is ill.\n")
    ws.agent(agent, person="bob").remember("Likes tea")
    return ws.person(person).files.write("@/wiki/page.md", "Refunds take a week.\n")


@pytest.mark.parametrize("person", IDS)
def test_a_person(ws, holders, check_journal, person):
    page = _populate(ws, person)
    ws.configure("support", owner=person)
    ws.agent("unused", person=person).notes()  # leaves only an audit log

    result = ws.erase(person=person)

    for word in ("quokka", "wombat", "numbat", "bilby"):
        assert holders(ws, word) == []
    assert ws.people() == ["bob"] and ws.settings("support").owner is None
    room = ws.agent("support", channel="sales").conversation("r")
    assert texts(room.messages()) == ["Noted", "Sorry to hear", "Noted"]
    assert texts(ws.agent("support", person="bob").notes()) == ["Likes tea"]
    assert ws.journal.get(page.id).by == "erased"
    assert ws.journal.get(result.id).reason == "erase"
    assert "channel" in [one.kind for one in result.remaining]
    check_journal(ws)
    assert ws.journal.undo(page.id).changed
    assert not ws.erase(person=person).found


@pytest.mark.parametrize("agent", IDS)
def test_an_agent(ws, holders, check_journal, agent):
    _populate(ws, "ann", agent)
    ws.agent(agent).remember("Owns a dunnart")
    with ws.agent(agent, channel="sales").turn("hi") as turn:
        turn.memory.remember("Prices rise in May")
    ws.configure(agent, max_lines=5)
    ws.configure("other", mounts={"kb": {"agent": agent}}, max_lines=7)

    ws.erase(agent=agent)

    assert holders(ws, "quokka") == holders(ws, "dunnart") == holders(ws, "Likes tea") == []
    assert ws.agents() == ["other"] and ws.settings("other").max_lines == 7
    assert texts(ws.agent("other", person="ann").notes()) == ["Has a numbat"]
    assert texts(ws.agent("other", channel="sales").notes()) == ["Prices rise in May"]
    check_journal(ws)


def test_similar_ids_are_untouched(ws):
    for person in ("anna", "Ann", "ann.b", "../ann"):
        ws.agent("ann", person=person).remember("Likes tea")
        ws.agent("ann", channel="ann").conversation("c").add("hello", speaker=person)
    before = contents(ws)
    ws.agent("ann", person="ann").remember("Likes tea")
    ws.erase(person="ann")
    changed = {path for path, data in contents(ws).items() if before.get(path) != data}
    assert all(p.startswith((".mindfile/spaces/workspace/", ".mindfile/backups")) for p in changed)
    assert before.keys() <= contents(ws).keys()


def test_the_settings_file_keeps_its_comments(ws, holders, check_journal):
    kept = "# Ours\nformat = 1\n\n# Sales\n[agents.sales]\nmax_lines = 9  # short\n"
    own = '[agents.quokka]\nmax_lines = 5\n\n[agents.quokka.mounts.kb]\nagent = "sales"\n\n'
    more = 'owner = "wombat"\nmounts = { kb = { agent = "quokka" } }\n'
    by_hand(ws, "mindfile.toml", kept.replace("# Sales", own + "# Sales") + more)
    ws.journal.entries()
    ws.erase(agent="quokka")
    ws.erase(person="wombat")
    assert stored(ws, "mindfile.toml").decode() == kept
    assert holders(ws, "quokka") == holders(ws, "wombat") == []
    check_journal(ws)


def test_settings_written_on_one_line(ws):
    by_hand(ws, "mindfile.toml", 'agents = { a = { owner = "ann", max_lines = 5 } }\n')
    ws.erase(person="ann")
    assert (ws.settings("a").owner, ws.settings("a").max_lines) == (None, 5)


def test_rewound_messages_do_not_come_back(ws, holders):
    chat = ws.agent("support", channel="sales").conversation("c")
    for id_, speaker in enumerate(["bob", "quokka", "bob"]):
        chat.add(f"by {speaker}", speaker=speaker, id=str(id_))
    rewound = chat.rewind("0")
    ws.erase(person="quokka")
    ws.journal.undo(rewound.id)
    assert texts(chat.messages()) == ["by bob", "by bob"]
    assert holders(ws, "quokka") == []


def test_what_others_wrote_is_named(ws):
    ws.agent("support", channel="sales").conversation("c").add("Ann is away", speaker="bob")
    ws.agent("support").remember("Planning a party")
    named = [(one.kind, one.path) for one in ws.erase(person="ann").remaining if one.path]
    assert named == [("channel", "channels/sales/conversations/c.jsonl")]


def test_a_dry_run(ws):
    _populate(ws, "ann")
    before = contents(ws)
    planned = ws.erase(person="ann", dry_run=True)
    assert contents(ws) == before
    assert "people/ann/agents/support/MEMORY.md" in planned.removed
    assert ws.erase(person="ann").removed == planned.removed


@pytest.mark.parametrize(
    "who", [{}, {"person": None}, {"person": ""}, {"person": OWNER}, {"person": "a", "agent": "b"}]
)
def test_a_missing_id_erases_nothing(ws, who):
    with pytest.raises(InvalidInputError):
        ws.erase(**who)


def test_an_export_has_all_of_theirs_and_nothing_of_others(ws, tmp_path):
    _populate(ws, "ann")
    ws.agent("support", person="ann").forget("Has a numbat")
    export = ws.export_person("ann", tmp_path / "ann.zip")

    everything = b"".join(export.files.values()).decode()
    assert all(word in everything for word in ("wombat", "My bilby", "Refunds take a week"))
    assert not any(word in everything for word in ("Likes tea", "Sorry to hear", "bob"))
    assert b"numbat" in export.files["records/people/ann/agents/support/journal/000001.jsonl"]
    assert export.files["files/people/ann/agents/other/MEMORY.md"] == b"- Has a numbat\n"
    assert json.loads(export.files["about.json"])["channels"] == ["sales"]
    with zipfile.ZipFile(io.BytesIO((tmp_path / "ann.zip").read_bytes())) as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == export.files
    with pytest.raises(StorageError, match="exists"):
        export.save(tmp_path / "ann.zip")


def test_the_owners_export(ws):
    ws.agent("support").remember("Likes tea")
    ws.agent("support", person="ann").remember("Has a numbat")
    everything = b"".join(ws.export_person(OWNER).files.values())
    assert b"Likes tea" in everything and b"numbat" not in everything


def test_a_person_named_owner_is_not_the_owner(ws):
    room = ws.agent("support", person=OWNER, channel="sales")
    room.turn("Prices rise in May", conversation="c")
    assert b"Prices" not in b"".join(ws.export_person("owner").files.values())
    ws.erase(person="owner")
    assert texts(room.conversation("c").messages()) == ["Prices rise in May"]


def test_a_change_that_reached_into_their_memory_can_still_be_undone(ws, holders):
    ws.files.write("wiki/a.md", "Refunds take a week.\n")
    moved = ws.files.move("wiki/a.md", "people/quokka/a.md", reason="asked for by quokka.")
    ws.erase(person="quokka")
    assert ws.journal.undo(moved.id).paths == ("wiki/a.md",)
    assert holders(ws, "quokka") == []


def test_an_id_that_another_typed_in_a_refused_path_goes_too(ws, holders):
    ws.agent("support", person="Quokka@example.com").remember("Likes tea")
    bob = ws.agent("support", person="bob", tools=["files"]).turn()
    assert bob.tools.call("read_file", {"path": "@/people/Quokka@example.com/ABOUT.md"}).is_error
    ws.erase(person="Quokka@example.com")
    assert holders(ws, "quokka") == []
    assert [entry.paths for entry in ws.audit(person="bob", action="refuse")] == [("erased",)]


def test_an_export_has_no_words_of_others_from_a_proposal(ws):
    ws.channel("sales").add(people=["ann", "bob"], agents=["support"])
    ws.agent("support", channel="sales", person="bob").remember("Bob's bilby is ill")
    agent = ws.agent("support", person="ann").turn().memory
    assert agent.files.append("@/channels/sales/MEMORY.md", "- Has a numbat").status == "proposed"
    ws.channel("sales").remove(people=["ann"])
    exported = b"".join(ws.person("ann").export().files.values())
    assert b"numbat" in exported and b"bilby" not in exported


@pytest.mark.parametrize("way", ["turn", "deferred", "add", "unnamed"])
def test_a_message_is_theirs_whatever_name_was_shown(ws, holders, way):
    anns = ws.agent("support", person="U123", channel="sales")
    if way in ("turn", "deferred"):
        said = "My bilby is ill"
        anns.turn(said, conversation="c", speaker="Ann Reyes", defer=way == "deferred").accept()
    else:
        name = "Ann Reyes" if way == "add" else None
        anns.conversation("c").add("My bilby is ill", speaker=name)
    bobs = ws.agent("support", person="U456", channel="sales")
    bobs.turn("I have a namesake", conversation="c", speaker="Ann Reyes")
    bobs.turn("I borrow an id", conversation="c", speaker="U123")
    bobs.remember("Ann Reyes runs the stall")

    exported = b"".join(ws.export_person("U123").files.values())
    assert b"bilby" in exported and b"namesake" not in exported and b"borrow" not in exported
    result = ws.erase(person="U123")

    assert holders(ws, "bilby") == []
    assert texts(bobs.conversation("c").messages()) == ["I have a namesake", "I borrow an id"]
    named = {one.path for one in result.remaining}
    assert ("channels/sales/MEMORY.md" in named) == (way != "unnamed")


def test_a_history_of_several_speakers_is_not_all_the_handles_persons(ws):
    chat = ws.agent("support", person="ann", channel="sales").conversation("c")
    chat.extend([{"text": f"by {name}", "speaker": name} for name in ("ann", "bob")])
    ws.erase(person="ann")
    assert texts(chat.messages()) == ["by bob"]


@needs_links
@pytest.mark.parametrize("is_listed", [True, False])
def test_of_a_linked_agent_only_the_links_go(folder, tmp_path, is_listed):
    old = tmp_path / "old"
    (old / "memory/empty").mkdir(parents=True)
    for name in ("MEMORY.md", "SOUL.md", "USER.md", "memory/boats.md"):
        (old / name).write_text("- Tea\n")
    links = folder.link_folder(old, agent="support")
    folder.agent("support").turn("Hello")
    if not is_listed:
        folder.configure(linked_folders=[])
    before = {path: path.is_file() and path.read_bytes() for path in old.rglob("*")}

    assert set(links) < set(folder.erase(agent="support", dry_run=True).removed)
    result = folder.erase(agent="support")

    assert {path: path.is_file() and path.read_bytes() for path in old.rglob("*")} == before
    assert folder.agents() == [] and not (folder.path / "agents/support").exists()
    assert {str(to) for to in links.values()} <= {one.path for one in result.remaining}


@needs_links
def test_a_person_whose_folder_is_a_link_loses_only_that(folder, tmp_path):
    (tmp_path / "vault").mkdir()
    (tmp_path / "vault/ABOUT.md").write_text("- Tea\n")
    (folder.path / "people").mkdir()
    (folder.path / "people/ann").symlink_to(tmp_path / "vault")
    folder.configure(linked_folders=[str(tmp_path / "vault")])
    assert folder.erase(person="ann").removed == ("people/ann",)
    assert folder.people() == [] and (tmp_path / "vault/ABOUT.md").exists()
