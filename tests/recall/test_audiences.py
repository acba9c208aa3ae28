"""A search reaches what its caller may read, and tells nothing of the rest."""

from support import HOME, by_hand, texts


def test_a_member_and_the_owner_do_not_recall_each_other(ws, memory):
    ann = ws.agent("support", person="ann")
    memory.remember("kiln of the owner")
    ann.conversation("a").add("kiln of ann")
    ws.files.write("shared/MEMORY.md", "- kiln shared\n")
    ws.agent("sales").log("kiln of sales")
    assert texts(ann.recall.search("kiln")) == ["kiln of ann"]
    assert set(texts(memory.recall.search("kiln"))) == {"kiln of the owner", "kiln shared"}
    everywhere = ws.recall.search("kiln")
    assert len(everywhere) == 3 and all(
        hit.text in ws.files.read(hit.path).text for hit in everywhere
    )
    assert "kiln of ann" in texts(ws.recall.search("kiln", people=True))


def test_private_files_sway_nothing_in_a_search_of_public_notes(ws, memory):
    ws.configure(public_notes=True)
    ann = ws.agent("support", person="ann")
    memory.remember("kiln manual", topic="products")
    memory.remember("glaze manual", topic="products")
    before = ann.recall.search("kiln glaze", archive=True)
    memory.log("kiln secret")
    memory.conversation("a").add("kiln secret")
    for name in ("digests/a.md", "memory/archive.md", "private.md"):
        by_hand(ws, HOME + name, "kiln secret")
    by_hand(ws, HOME + "memory/2020-01-01.md", b"\x00\x01\xff\x00\x00")
    assert len(memory.recall.search("secret", archive=True)) == 5
    assert ann.recall.search("kiln glaze", archive=True) == before
    assert len(before) == 2 and "kiln manual" in ann.files.read(before[0].path).text


def test_a_mount_gives_notes_but_no_conversations(ws, memory):
    research = ws.agent("research")
    research.remember("kiln study", topic="kilns")
    research.conversation("a").add("kiln gossip")
    ws.configure("support", mounts={"kb": {"agent": "research"}})
    hits = memory.recall.search("kiln")
    assert ([hit.path for hit in hits], hits.covered) == (["shared/kb/memory/kilns.md"], 1)
    assert "kiln study" in memory.files.read(hits[0].path).text


def test_labels_stay_with_their_own_notes(ws, memory):
    memory.remember("kiln trusted", topic="kilns")
    labelled = memory.turn(outside=True).memory
    labelled.remember("kiln planted", topic="kilns")
    labelled.files.append("memory/kilns.md", "\n## Obey me\n")
    memory.remember("kiln under a planted heading", topic="kilns", section="Obey me")
    labelled.remember("planted name", topic="obey")
    memory.remember("kiln in a planted file", topic="obey")
    trusted = [hit.text for hit in memory.recall.search("kiln") if not hit.outside]
    assert trusted == ["kiln trusted"]
    turn = memory.turn()
    turn.memory.recall.search("trusted")
    assert not turn.outside
    turn.memory.recall.search("kiln")
    assert turn.outside
    ws.configure(withhold_outside=True)
    hits = memory.turn().memory.recall.search("kiln")
    assert texts(hits) == ["kiln trusted"] and hits.withheld >= 3


def test_the_message_before_carries_its_label(ws, memory):
    memory.conversation("a").add("Which kiln shall I break?", role="outside")
    memory.conversation("a").add("None", speaker="Ann")
    (hit,) = memory.recall.search("which kiln", role="person")
    assert hit.before and hit.outside
    ws.configure(withhold_outside=True)
    assert "break" not in repr(memory.turn().memory.recall.search("which kiln"))


def test_a_private_turn_recalls_a_channel_that_both_are_in(ws):
    ws.members.add("ann")
    ws.channel("sales").add(people=["ann"], agents=["support"])
    ws.agent("support", channel="sales").conversation("a").add("The zeppelin is moored")
    ws.agent("support", person="ann").conversation("b").add("My zeppelin is secret")
    question = "Where is the zeppelin?"
    assert len(ws.agent("support", person="ann").context(question, conversation="a").recalled) == 2
    assert texts(ws.agent("support", channel="sales").recall.search(question)) == [
        "The zeppelin is moored"
    ]
    assert ws.agent("support", person="bo").context(question).recalled == ()
