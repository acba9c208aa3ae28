import asyncio

import pytest

from mindfile import OWNER, MindfileError, Workspace
from support import contents


def everything_shown(memory):
    """What an audience learns from a fixed round of questions, counts and errors included."""
    tools = memory.turn().tools
    context = memory.context("Is there a surprise party on Friday?")
    shown = [context.text.partition("\n")[2], context.omitted, memory.stats()]
    for name, arguments in [
        ("recall", {"query": "surprise party"}),
        ("memory_read", {}),
        ("memory_read", {"topic": "surprise"}),
        ("memory_forget", {"text": "surprise party"}),
        ("read_file", {"path": "@/agents/support/memory/surprise.md"}),
        ("read_file", {"path": "@/agents/support/memory/surprize.md"}),
        ("write_file", {"path": "@/agents/support/MEMORY.md", "text": "x"}),
        ("search_files", {"pattern": "party", "glob": "@/**"}),
        ("list_files", {"glob": "@/**"}),
        ("wiki_list", {}),
        ("wiki_list", {"linking_to": "calendar"}),
        ("wiki_read", {"page": "surprize"}),
        ("wiki_read", {"page": "surprise", "channel": "family"}),
        ("wiki_search", {"query": "party"}),
    ]:
        shown.append(tools.call(name, arguments))
    for look in (
        lambda: [change.diff for change in memory.journal.entries()],
        lambda: memory.journal.history("@/agents/support/MEMORY.md"),
        lambda: memory.recall.search("party"),
        memory.proposals.list,
        memory.conversations,
    ):
        try:
            shown.append(look())
        except MindfileError as error:
            shown.append(str(error))
    return shown


@pytest.mark.parametrize("audience", [{"person": "ann"}, {"person": "cy"}, {"channel": "sales"}])
def test_what_the_owner_saves_makes_no_difference_to_what_others_are_shown(team, audience):
    team.wiki.put("calendar", "Days off")
    team.channel("family").add(people=[OWNER], agents=["support"])
    before = everything_shown(team.agent("support", **audience))
    owner = team.agent("support")
    with owner.turn("Plan a surprise party Friday", conversation="party") as turn:
        turn.memory.remember("surprise party Friday")
        turn.memory.remember("surprise party Friday", topic="surprise")
        turn.memory.log("surprise party Friday")
        turn.memory.suggest("Likes a surprise party")
        assert turn.memory.wiki.put("surprise", "party Friday").status == "proposed"
    owner.wiki.in_channel("family").put("surprise", "party Friday, see [[calendar]]")
    team.files.write("shared/MEMORY.md", "- surprise party Friday\n")
    assert everything_shown(team.agent("support", **audience)) == before
    assert "surprise party Friday" in str(everything_shown(owner))


def test_people_with_like_ids_see_only_their_own_in_interleaved_turns(ws):
    words = {"ann": "heron", "anna": "otter", "Ann": "badger", "../ann": "falcon"}
    words |= {"ann ": "walrus", "ann/agents/support": "gecko", "owner": "lemur", OWNER: "bison"}

    async def talk(person, word):
        memory = ws.agent("support", person=person)
        turn = await asyncio.to_thread(memory.turn, f"I keep a {word}", conversation="c")
        for tool, text in [("memory_write", word), ("log", word), ("suggest_note", word)]:
            await asyncio.to_thread(turn.tools.call, tool, {"text": text})
        await asyncio.to_thread(turn.reply, f"A fine {word}")

    async def everyone():
        await asyncio.gather(*(talk(*pair) for pair in words.items()))

    ws.configure(tools=["memory", "about"])
    asyncio.run(everyone())
    for person, word in words.items():
        memory, question = ws.agent("support", person=person), " ".join(words.values())
        for shown in (
            memory.context(question).text,
            memory.recall.search(question, limit=50),
            memory.conversation("c").messages(),
            [change.diff for change in memory.journal.entries()],
            ws.person(person).about.suggestions(),
            ws.person(person).files.search(".", "@/**"),
        ):
            assert [one for one in words.values() if one in str(shown)] == [word]


def test_a_person_exports_and_purges_their_own_alone(team):
    for person in ("ann", "bob"):
        team.agent("support", person=person).remember("lives in the heron-street flat")
        team.agent("support", person=person).remember(f"is called {person}belle")
    ann = team.person("ann")
    exported = b"".join(ann.export().files.values())
    assert b"annbelle" in exported and b"bobbelle" not in exported
    ann.purge("heron-street flat")
    assert [match.path for match in team.files.search("heron")] == [
        "people/bob/agents/support/MEMORY.md"
    ]
    with pytest.raises(MindfileError, match="not allowed"):
        ann.purge(path="@/people/bob/agents/support/MEMORY.md")


def test_erasing_a_member_leaves_no_trace_of_what_they_did(folder):
    folder.members.add("heronann", role="admin")
    folder.channel("sales").add(people=["heronann"], agents=["support"])
    person, agent = (
        folder.person("heronann"),
        folder.agent("support", person="heronann").turn().memory,
    )
    person.proposals.reject(agent.suggest("heron one").id)
    person.proposals.accept(agent.suggest("heron two").id)
    person.proposals.accept(agent.wiki.put("public", "For all").id)
    agent.suggest("heron three")
    agent.wiki.put("waiting", "heron four")
    folder.erase(person="heronann")
    files = [path for path in folder.path.rglob("*") if path.is_file()]
    assert [path for path in files if b"heron" in bytes(path) + path.read_bytes()] == []
    assert folder.wiki.get("public").text == "For all"


def test_a_purge_reaches_what_waits(ws, memory):
    memory.remember("lives in the heron-street flat")
    ws.configure(approve_writes=True)
    memory.turn().memory.remember("likes tea")
    memory.suggest("Has a heron-street flat")
    ws.purge("heron-street flat")
    for proposal in ws.proposals.list():
        ws.proposals.accept(proposal, merge=True)
    assert "likes tea" in memory.files.read("MEMORY.md").text
    assert not any(b"heron" in data for data in contents(ws).values())


def test_a_read_only_workspace_shows_what_waits_and_decides_nothing(folder):
    id_ = folder.agent("support").suggest("Likes tea").id
    with Workspace(folder.path, read_only=True) as ws:
        assert ws.proposals.get(id_).text == "Likes tea" and ws.audit()
        with pytest.raises(MindfileError, match="read-only"):
            ws.proposals.accept(id_)
