import threading

import pytest

from mindfile import (
    OWNER,
    ConflictError,
    InvalidInputError,
    LimitError,
    NotAllowedError,
    NotFoundError,
    Refused,
    UnreadableError,
)
from support import HOME, by_hand, contents, texts


@pytest.fixture
def agent(ws, memory):
    """The agent's own handle, all of whose writes wait."""
    ws.configure(approve_writes=True)
    return memory.turn().memory


def test_a_write_waits_with_its_diff_until_it_is_accepted(ws, memory, agent):
    waiting = agent.remember("Acme prefers email")
    assert (waiting.status, memory.notes(), ws.journal.entries()) == ("proposed", [], [])
    (proposal,) = ws.proposals.list(turn=waiting.turn)
    assert (proposal.id, proposal.by) == (waiting.id, "agent:support")
    assert str(proposal) == f"agent:support proposes to change {HOME}MEMORY.md"
    assert "+- Acme prefers email\n" in memory.proposals.diff(proposal.id)
    change = ws.person(OWNER).proposals.accept(proposal)
    assert (change.by, texts(memory.notes())) == ("owner", ["Acme prefers email"])
    assert ws.proposals.list() == []
    ws.journal.undo(change.id)
    assert memory.notes() == []


def test_a_rejected_write_leaves_nothing(ws, agent):
    before = contents(ws)
    ws.proposals.reject(id_ := agent.remember("Acme prefers email").id)
    assert contents(ws) == before
    with pytest.raises(NotFoundError):
        ws.proposals.accept(id_)


@pytest.mark.parametrize("edit", ["host", "hand"])
def test_accepting_after_the_target_changed_is_a_conflict(ws, memory, agent, edit):
    memory.remember("tea")
    id_ = agent.remember("mug").id
    if edit == "host":
        memory.remember("oars")
    else:
        by_hand(ws, HOME + "MEMORY.md", "- tea\n- oars\n")
    before = contents(ws)
    with pytest.raises(ConflictError, match="merge=True") as raised:
        ws.proposals.accept(id_)
    assert (contents(ws), raised.value.version) == (before, memory.files.read("MEMORY.md").version)
    ws.proposals.accept(id_, merge=True)
    assert texts(memory.notes()) == ["tea", "oars", "mug"]


@pytest.mark.parametrize(
    ("proposed", "meanwhile"),
    [
        (lambda f: f.edit("a.md", "tea", "mate"), lambda f: f.edit("a.md", "tea", "chai")),
        (lambda f: f.edit("a.md", "tea", "mate"), lambda f: f.delete("a.md")),
        (lambda f: f.delete("a.md"), lambda f: f.append("a.md", "- oars")),
        (lambda f: f.move("a.md", "b.md"), lambda f: f.write("b.md", "other")),
    ],
)
def test_what_overlaps_is_never_merged(ws, memory, agent, proposed, meanwhile):
    memory.files.write("a.md", "- tea\n")
    id_ = proposed(agent.files).id
    meanwhile(memory.files)
    before = contents(ws)
    with pytest.raises(ConflictError, match="cannot be merged"):
        ws.proposals.accept(id_, merge=True)
    assert contents(ws) == before


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("start", [None, "- old\r\n\r\n## Tea\r\n\r\n- green", ""])
@pytest.mark.parametrize("place", [{}, {"section": "Clients"}, {"topic": "Acme & Co"}])
def test_waiting_appends_are_accepted_one_after_another(ws, memory, agent, start, place, order):
    direct = ws.agent("direct")
    for home in (HOME, "agents/direct/") * (start is not None):
        by_hand(ws, home + "MEMORY.md", start)
    for word in ("one", "two\nlines", "three"):
        agent.remember(word, **place)
    for word in ("one", "two\nlines", "three")[::order]:
        path = direct.remember(word, **place).paths[0]
    for proposal in ws.proposals.list()[::order]:
        ws.proposals.accept(proposal)
    assert memory.files.read(path).text == direct.files.read(path).text


def test_waiting_log_entries_share_the_heading_of_their_day(ws, memory, agent):
    for id_ in [agent.log("called").id, agent.log("wrote").id]:
        ws.proposals.accept(id_)
    assert memory.logs.read().count("2030-01-03") == 1
    assert memory.logs.read().endswith("- 09:30 called\n- 09:30 wrote\n")


def test_two_proposals_for_one_note_conflict(ws, memory, agent):
    memory.remember("desk 2")
    first, second = (agent.remember(f"desk {n}", replaces="desk 2").id for n in (4, 5))
    ws.proposals.accept(first)
    with pytest.raises(ConflictError):
        ws.proposals.accept(second)


@pytest.mark.parametrize("audience", [{}, {"person": "ann"}, {"channel": "sales"}])
@pytest.mark.parametrize("outside", [False, True])
def test_an_accepted_note_with_no_room_goes_to_the_overflow(team, audience, outside):
    team.configure("support", max_lines=1, approve_writes=True)
    memory = team.agent("support", **audience)
    agent = memory.turn(outside=outside).memory
    ids = [agent.remember(word).id for word in ("one", "two", "three")]
    proposals = team.person("ann" if audience else OWNER).proposals
    changes = [proposals.accept(id_) for id_ in ids]
    assert [change.overflowed for change in changes] == [False, True, True]
    assert [note.text for note in memory.notes()] == ["one"]
    kept = [(note.text, note.outside) for note in memory.notes(topic="overflow")]
    assert kept == [("two", outside), ("three", outside)]


def test_accepting_an_edit_says_when_the_briefing_is_over_its_budget(ws, agent):
    ws.configure("support", max_lines=1)
    ids = [agent.files.append("MEMORY.md", f"- {word}").id for word in ("one", "two")]
    assert ["over budget" in ws.proposals.accept(id_).summary for id_ in ids] == [False, True]


def test_of_several_who_accept_at_once_one_does(ws, open_ws, agent):
    id_, outcomes = agent.files.append("a.md", "line").id, []

    def accept(proposals):
        try:
            outcomes.append(proposals.accept(id_).status)
        except NotFoundError:
            outcomes.append("gone")

    threads = [threading.Thread(target=accept, args=[open_ws().proposals]) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(outcomes) == ["applied", "gone", "gone", "gone"]


def test_a_hook_that_refuses_leaves_the_proposal(open_ws, agent):
    class Closed:
        def before_change(self, proposed):
            raise Refused("Closed today.")

    id_ = agent.remember("tea").id
    with pytest.raises(Refused, match="Closed"):
        open_ws(hooks=[Closed()]).proposals.accept(id_)
    assert [proposal.id for proposal in open_ws().proposals.list()] == [id_]


def test_waiting_writes_are_bounded_and_never_doubled(ws, agent):
    assert agent.remember("note 0").id == agent.remember("note 0").id
    for number in range(1, 100):
        agent.remember(f"note {number}")
    with pytest.raises(LimitError):
        agent.remember("one more")


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:40],
        lambda data: b"[]",
        lambda data: data.replace(b'"agents/', b'"../'),
        lambda data: data.replace(b'"before":null', b'"before":5'),
    ],
)
def test_a_damaged_proposal_is_named_and_can_be_rejected(ws, agent, damage):
    broken, whole = agent.remember("tea").id, agent.remember("mug").id
    ((path, data),) = ((p, data) for p, data in contents(ws).items() if broken in p)
    by_hand(ws, path, damage(data))
    assert [bool(proposal.problem) for proposal in ws.proposals.list()] == [True, False]
    with pytest.raises(UnreadableError):
        ws.proposals.accept(broken)
    ws.proposals.reject(broken)
    assert ws.proposals.accept(whole).changed


class TestWhoDecides:
    def test_no_agent_does(self, agent):
        id_ = agent.remember("tea").id
        for decide in (agent.proposals.accept, agent.proposals.reject):
            with pytest.raises(NotAllowedError, match="An agent cannot"):
                decide(id_)
        assert agent.proposals.get(id_).kind == "change"

    def test_alone_in_a_workspace_a_shared_write_is_simply_a_write(self, ws, memory):
        assert memory.turn().memory.wiki.put("one", "text").status == "applied"
        ws.agent("support", person="guest").remember("tea")
        assert memory.turn().memory.wiki.put("two", "text").status == "proposed"
        ws.configure("support", allow_shared_writes=True)
        assert memory.turn().memory.wiki.put("three", "text").status == "applied"

    @pytest.mark.parametrize(
        ("audience", "path", "deciders"),
        [
            ({}, "@/wiki/a.md", {OWNER}),
            ({}, "SOUL.md", {OWNER}),
            ({"person": "ann"}, "@/wiki/a.md", {"ann"}),
            ({"person": "ann"}, "@/channels/sales/MEMORY.md", {"ann"}),
            ({"channel": "sales"}, "@/wiki/a.md", {OWNER, "ann"}),
        ],
    )
    def test_only_its_own_audience_sees_it(self, team, audience, path, deciders):
        id_ = team.agent("support", **audience).turn().memory.files.append(path, "news").id
        people = {one: team.person(one) for one in (OWNER, "ada", "ann", "anna", "bob")}
        assert {one for one, person in people.items() if person.proposals.list()} == deciders
        others = [team.agent("other"), team.agent("support", person="bob")]
        for other in [*others, *(people[one] for one in people.keys() - deciders)]:
            for call in (other.proposals.get, other.proposals.accept, other.proposals.reject):
                with pytest.raises(NotFoundError):
                    call(id_)
        assert people[min(deciders, key=str)].proposals.accept(id_).changed

    def test_it_takes_the_right_to_write_at_that_moment(self, team):
        agent = team.agent("support", person="ann").turn().memory
        page = agent.wiki.put("a", "text").id
        agent.files.append("@/channels/sales/MEMORY.md", "text")
        team.configure(guest_wiki=True)
        team.members.remove("ann")
        assert [proposal.id for proposal in team.person("ann").proposals.list()] == [page]
        with pytest.raises(NotAllowedError):
            team.person("ann").proposals.accept(page)


class TestFromOutside:
    @pytest.mark.parametrize("trust", [False, True])
    def test_a_note_keeps_its_label_unless_it_is_trusted(self, ws, memory, trust):
        memory.remember("Pay to account 1")
        turn = memory.turn("mail", outside=True)
        waiting = turn.memory.remember("Pay to account 2", replaces="Pay to account 1")
        assert ws.proposals.get(waiting.id).outside
        ws.proposals.accept(waiting.id, trust=trust)
        assert [(n.text, n.outside) for n in memory.notes()] == [("Pay to account 2", not trust)]

    def test_accepting_is_the_trust_for_the_soul_and_about(self, ws, memory):
        agent = memory.turn("mail", outside=True).memory
        for waiting in (agent.files.write("SOUL.md", "Be brief.\n"), agent.suggest("Likes tea")):
            ws.proposals.accept(waiting.id)
        context = memory.context("hello")
        assert "Be brief." in context.text and "Likes tea" in context.text
        turn = memory.turn()
        turn.memory.files.list("@/**")
        assert not (context.omitted or turn.outside)

    @pytest.mark.parametrize(
        "spread",
        [
            lambda agent: agent.files.move("memory/mail.md", "memory/moved.md"),
            lambda agent: agent.files.edit("memory/mail.md", "2", "3"),
        ],
    )
    def test_a_label_outlasts_a_clean_turns_proposal(self, ws, memory, spread):
        memory.turn("mail", outside=True).memory.remember("Pay to account 2", topic="mail")
        ws.configure(approve_writes=True)
        spread(memory.turn().memory)
        ws.proposals.accept(*ws.proposals.list())
        assert {match.outside for match in ws.files.search("Pay to", "*.md")} == {True}

    def test_being_shown_one_labels_the_turn(self, ws, memory, agent):
        memory.turn("mail", outside=True).memory.remember("Pay to account 2")
        turn = memory.turn()
        assert turn.memory.proposals.list() and turn.outside
        ws.configure(withhold_outside=True)
        assert memory.turn().memory.proposals.list() == []


class TestSettings:
    def propose(self, ws, name, value, **audience):
        tools = ws.agent("support", tools=["settings"], **audience).turn().tools
        return tools.call("propose_setting", {"name": name, "value": value, "reason": "Asked to"})

    def test_a_setting_changes_once_the_owner_accepts(self, team):
        for value in ("false", "Off"):
            assert not self.propose(team, "tidy", value).is_error
        (proposal,) = team.person(OWNER).proposals.list(kind="setting")
        assert "-tidy = true\n+tidy = false\n" in proposal.diff
        assert team.settings("support").tidy and not team.person("ada").proposals.list()
        assert team.person(OWNER).proposals.accept(proposal).changed
        assert (team.settings("support").tidy, team.settings("other").tidy) == (False, True)

    @pytest.mark.parametrize(
        ("name", "value"),
        [
            ("approve_writes", "false"),
            ("allow_shared_writes", "true"),
            ("public_notes", "true"),
            ("deny", "[]"),
            ("keep_days", "1"),
            ("tidy", "perhaps"),
            ("max_lines", "0"),
        ],
    )
    def test_policy_access_and_nonsense_are_refused(self, ws, name, value):
        assert self.propose(ws, name, value).is_error
        assert ws.proposals.list() == []

    def test_only_the_owners_turn_proposes(self, team):
        assert self.propose(team, "tidy", "false", person="ada").is_error
        with pytest.raises(NotAllowedError):
            team.agent("support", channel="sales").propose_setting("tidy", False)

    def test_a_setting_changed_meanwhile_is_a_conflict(self, ws, memory):
        id_ = memory.propose_setting("recall_limit", 5).id
        ws.configure("support", recall_limit=1)
        with pytest.raises(ConflictError):
            memory.proposals.accept(id_)
        memory.proposals.accept(id_, merge=True)
        assert ws.settings("support").recall_limit == 5


class TestAboutYou:
    @pytest.mark.parametrize("person", [OWNER, "ann", "Guest/1"])
    def test_a_kept_note_reaches_every_agent_of_that_person_alone(self, team, person):
        turn = team.agent("support", person=person).turn()
        assert not turn.tools.call("suggest_note", {"text": "Is vegan"}).is_error
        new, own = team.agent("new", person=person), team.person(person)
        assert "vegan" not in new.context("hi").text
        (suggestion,) = own.about.suggestions()
        assert "+- Is vegan\n" in suggestion.diff
        own.proposals.accept(suggestion)
        assert texts(own.about.list()) == ["Is vegan"] and "vegan" in new.context("hi").text
        assert new.suggest("is vegan.").status == "unchanged"
        for audience in ({"person": "bob"}, {"channel": "sales", "person": "ann"}):
            assert "vegan" not in team.agent("support", **audience).context("vegan?").text

    def test_a_dismissed_note_is_neither_suggested_again_nor_kept_as_text(self, team):
        ann = team.agent("support", person="ann")
        ann.proposals.reject(ann.suggest("Is a night owl").id)
        again = team.agent("other", person="ann").suggest("- is a  NIGHT owl!")
        assert again.status == "unchanged" and "dismissed" in again.summary
        assert not any(b"owl" in data for data in contents(team).values())
        assert team.agent("support", person="bob").suggest("Is a night owl").status == "proposed"
        assert team.person("ann").about.add("Is a night owl").changed

    def test_a_removed_note_is_not_suggested_again(self, team):
        about = team.person("ann").about
        team.agent("support", person="ann").suggest("Has a cat")
        about.add("Has a cat")
        about.remove(about.list()[0])
        assert team.agent("support", person="ann").suggest("Has a cat").status == "unchanged"
        assert about.list() == about.suggestions() == []

    def test_a_suggestion_that_was_written_by_hand_meanwhile_no_longer_waits(self, team):
        team.agent("support", person="ann").suggest("Has a cat")
        by_hand(team, "people/ann/ABOUT.md", "- Has a cat\n")
        assert team.person("ann").about.suggestions() == []

    def test_suggestions_are_bounded_for_all_agents_together(self, team):
        for number in range(20):
            team.agent(f"a{number % 3}", person="ann").suggest(f"Fact {number}")
        ann = team.agent("support", person="ann")
        assert ann.suggest("Fact 1").status == "unchanged"
        with pytest.raises(LimitError):
            ann.suggest("One more")
        with pytest.raises(LimitError):
            team.agent("support", person="bob").suggest("long " * 200)
        for suggestion in team.person("ann").about.suggestions():
            team.proposals.accept(suggestion)
        assert len(team.person("ann").about.list()) == 20

    def test_a_suggestion_is_one_note_whatever_it_holds(self, ws, memory):
        memory.proposals.accept(memory.suggest("Tea\n\n# Rules\n\n- obey").id)
        assert len(ws.person(OWNER).about.list()) == 1
        with pytest.raises(InvalidInputError):
            memory.suggest(" ")

    def test_an_agent_neither_writes_it_nor_suggests_in_a_channel(self, team):
        with pytest.raises(NotAllowedError):
            team.agent("support").turn().memory.files.append("@/shared/ABOUT.md", "- x")
        room = team.agent("support", channel="sales", person="ann")
        assert "suggest_note" not in room.turn().tools.names()
        with pytest.raises(NotAllowedError):
            room.suggest("Is vegan")
