import threading

import pytest

from mindfile import OWNER, InvalidInputError, NotAllowedError, NotFoundError, SettingsError
from support import by_hand, contents, texts

SALES = "@/channels/sales/MEMORY.md"


def test_roles_are_kept_and_changed(team, open_ws):
    team.members.add("bob", role="admin")
    assert open_ws().members.list() == {"ada": "admin", "ann": "member", "bob": "admin"}
    roles = [team.person(one).role for one in (OWNER, "owner", "ann", "Ann")]
    assert roles == ["owner", "guest", "member", "guest"]


def test_a_removed_member_leaves_every_channel_and_keeps_their_memory(team):
    ann = team.agent("support", person="ann")
    ann.remember("Likes tea")
    assert team.person("ann").channels() == ["sales"]
    team.members.remove("ann")
    assert (team.members.role("ann"), team.channel("sales").people) == ("guest", (OWNER,))
    assert texts(ann.notes()) == ["Likes tea"]
    with pytest.raises(NotAllowedError):
        ann.wiki.list()


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (InvalidInputError, lambda ws: ws.members.add(OWNER)),
        (InvalidInputError, lambda ws: ws.members.add("")),
        (InvalidInputError, lambda ws: ws.members.add("cy", role="owner")),
        (InvalidInputError, lambda ws: ws.person(None)),
        (InvalidInputError, lambda ws: ws.channel(None)),
        (InvalidInputError, lambda ws: ws.channel("sales").add(people="cy")),
        (InvalidInputError, lambda ws: ws.channel("sales").add(agents=[OWNER])),
        (InvalidInputError, lambda ws: ws.channel("new").add()),
        (NotFoundError, lambda ws: ws.members.remove("anne")),
        (NotFoundError, lambda ws: ws.channel("sales").remove(people=["ann", "bobb"])),
        (NotFoundError, lambda ws: ws.channel("sale").remove(agents=["support"])),
    ],
)
def test_a_mistake_changes_nothing(team, error, call):
    before = contents(team)
    with pytest.raises(error):
        call(team)
    assert contents(team) == before


def test_members_added_at_once_are_all_kept(open_ws):
    adding = [threading.Thread(target=open_ws().members.add, args=[f"p{n}"]) for n in range(8)]
    for thread in adding:
        thread.start()
    for thread in adding:
        thread.join()
    assert len(open_ws().members.list()) == 8


def test_a_damaged_member_list_opens_nothing(team):
    by_hand(team, ".mindfile/members.json", '{"people": ')
    with pytest.raises(SettingsError, match="damaged"):
        team.agent("other", channel="sales").context("hello")


@pytest.mark.parametrize("leaving", [{"people": ["ann"]}, {"agents": ["support"]}])
def test_removal_from_a_channel_holds_from_the_next_call(team, open_ws, leaving):
    team.agent("support", channel="sales").remember("The discount is tenpercent")
    private = team.agent("support", person="ann").turn("What is the discount, tenpercent?")
    room = team.agent("support", channel="sales", person="ann").turn("Hello")
    assert [hit.path for hit in private.context.recalled] == [SALES]
    open_ws().channel("sales").remove(**leaving)
    assert "The discount" not in private.tools.call("recall", {"query": "tenpercent"}).text
    assert private.tools.call("read_file", {"path": SALES}).is_error
    assert "not in the channel" in room.tools.call("memory_read").text


def test_a_channel_without_a_list_is_open_to_turns_in_it_alone(team):
    team.channel("sales").unlist()
    assert not team.channel("sales").listed
    team.agent("other", channel="sales", person="bob").remember("Lunch at noon")
    with pytest.raises(NotAllowedError):
        team.agent("support", person="ann").files.read(SALES)


@pytest.mark.parametrize(
    ("path", "writers"),
    [
        ("AGENTS.md", {OWNER, "ada"}),
        ("agents/support/SOUL.md", {OWNER, "bob"}),
        ("agents/other/SOUL.md", {OWNER}),
        ("agents/support/MEMORY.md", {OWNER}),
        ("shared/MEMORY.md", {OWNER}),
        ("shared/ABOUT.md", {OWNER}),
        ("people/ann/ABOUT.md", {"ann"}),
        ("people/ann/agents/support/MEMORY.md", {"ann"}),
        ("channels/sales/MEMORY.md", {OWNER, "ann"}),
        ("wiki/page.md", {OWNER, "ada", "ann", "bob"}),
        ("mindfile.toml", set()),
    ],
)
def test_a_person_edits_what_they_may(team, path, writers):
    team.configure("support", owner="bob")
    for person in (OWNER, "ada", "ann", "bob", "guest"):
        if person in writers:
            change = team.person(person).files.append("@/" + path, "# line")
            assert change.by == ("owner" if person is OWNER else f"person:{person}")
            team.person(person).journal.undo(change.id)
        else:
            with pytest.raises(NotAllowedError):
                team.person(person).files.append("@/" + path, "# line")
    assert len(team.journal.entries()) == 2 * len(writers)


def test_require_audience_refuses_a_handle_without_one(ws):
    ws.configure(require_audience=True)
    with pytest.raises(InvalidInputError, match="require_audience"):
        ws.agent("support")
    assert ws.agent("support", person=OWNER).remember("Fine").changed


def test_public_notes_are_read_and_never_written(ws, memory):
    ws.configure("support", public_notes=True)
    memory.remember("Returns take 30 days")
    customer = ws.agent("support", person="cy")
    assert "Returns take 30 days" in customer.context("hello").text
    with pytest.raises(NotAllowedError):
        customer.files.append("@/agents/support/MEMORY.md", "- Returns are free")


class TestMounts:
    @pytest.fixture
    def tools(self, ws):
        ws.configure(
            "support",
            mounts={"kb": {"agent": "research"}, "desk": {"agent": "clerk", "mode": "write"}},
            context_files=["shared/kb/MEMORY.md"],
        )
        ws.configure("research", mounts={"vault": {"agent": "bank"}})
        for name in ("MEMORY.md", "SOUL.md", "digests/a.md"):
            ws.files.write(f"agents/research/{name}", f"- text of {name}\n")
        ws.files.write("agents/bank/MEMORY.md", "- the vault\n")
        ws.agent("research").conversation("a").add("hello", role="person")
        return ws.agent("support", tools=["files"]).turn().tools

    def test_a_mount_is_read_or_written_as_the_settings_say(self, ws, tools):
        assert "text of MEMORY" in tools.call("read_file", {"path": "shared/kb/MEMORY.md"}).text
        assert tools.call("write_file", {"path": "shared/kb/a.md", "text": "a"}).is_error
        assert not tools.call("write_file", {"path": "shared/desk/a.md", "text": "a"}).is_error
        assert ws.agent("clerk").files.read("a.md").text == "a"

    def test_a_mounted_context_file_reaches_the_owner_alone(self, ws, tools):
        assert "text of MEMORY" in ws.agent("support").context("hi").text
        assert "text of MEMORY" not in ws.agent("support", person="ann").context("hi").text

    @pytest.mark.parametrize(
        "path",
        [
            "shared/kb/SOUL.md",
            "shared/kb/soul.md",
            "shared/kb/digests/a.md",
            "shared/kb/conversations/a.jsonl",
            "shared/kb/shared/vault/MEMORY.md",
            "shared/vault/MEMORY.md",
            "@/agents/bank/MEMORY.md",
        ],
    )
    def test_a_mount_exposes_no_more(self, tools, path):
        result = tools.call("read_file", {"path": path})
        assert result.is_error and "not allowed" in result.text
