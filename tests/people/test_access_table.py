"""A word of its own in every kind of file of every space; each audience finds just its words."""

import random
import re
from contextlib import suppress
from itertools import cycle
from typing import NamedTuple

import pytest

from backends import KINDS
from mindfile import OWNER, MindfileError, NotAllowedError

AGENTS = ("support", "research")
#: Each id with its folder.
PEOPLE = {"ann": "ann", "Ann": "+ann", "anna": "anna"}
CHANNELS = ("sales", "ops", "lobby")  # the lobby has no member list
GROUPS = ["memory", "files", "wiki", "about", "settings"]
WORD = re.compile(r"zq[a-z]{8}")


class Planted(NamedTuple):
    word: str
    path: str
    kind: str
    place: str
    agent: str | None = None
    person: object = None
    channel: str | None = None


class World:
    """Random members, channels and settings, and the access table as the docs give it."""

    def __init__(self, ws, seed):
        self.ws, self.random, self.planted = ws, random.Random(seed), []
        self.public, self.guest_wiki = bool(seed & 1), bool(seed & 2)
        self.mount = (None, "read", "write")[seed % 3]
        members = self.random.sample(list(PEOPLE), 2)
        self.roles = dict(zip(members, ("admin", "member"), strict=True))
        self.lists = {
            channel: (self.some([OWNER, *PEOPLE]), self.some(AGENTS)) for channel in CHANNELS[:2]
        }
        self.plant_all()
        for person, role in self.roles.items():
            ws.members.add(person, role=role)
        for channel, (people, agents) in self.lists.items():
            ws.channel(channel).add(people=people, agents=agents)
        ws.configure(
            public_notes=self.public,
            guest_wiki=self.guest_wiki,
            tools=GROUPS,
            recall_limit=100,
            recall_bytes=100_000,
        )
        if self.mount:
            ws.configure("support", mounts={"kb": {"agent": "research", "mode": self.mount}})

    def some(self, of):
        return self.random.sample(list(of), self.random.randint(1, len(of)))

    def plant(self, path, kind, place, handle=None, **whose):
        word = "zq" + "".join(self.random.choices("bcfhjkmpvwx", k=8))
        path = path.replace("*", word)
        if kind == "message":
            handle.conversation(word).add(f"We spoke of {word}", role="person")
        else:
            self.ws.files.write(path, f"- {word}" + " [[hub]]" * (kind == "wiki") + "\n")
        self.planted.append(Planted(word, path, kind, place, **whose))

    def plant_memory(self, folder, place, handle, **whose):
        for name, kind in [
            ("MEMORY.md", "briefing"),
            ("memory/*.md", "topic"),
            ("memory/2030-01-03.md", "log"),
            ("digests/*.md", "digest"),
            ("*.txt", "file"),
            ("conversations/*.jsonl", "message"),
        ]:
            self.plant(f"{folder}/{name}", kind, place, handle, **whose)

    def plant_all(self):
        self.plant("AGENTS.md", "rules", "top")
        self.plant("shared/MEMORY.md", "briefing", "shared")
        self.plant("shared/ABOUT.md", "about", "person", person=OWNER)
        self.plant("wiki/*.md", "wiki", "wiki")
        self.ws.wiki.put("hub", "Every page links here.")
        for agent in AGENTS:
            self.plant(f"agents/{agent}/SOUL.md", "soul", "home", agent=agent)
            self.plant_memory(f"agents/{agent}", "home", self.ws.agent(agent), agent=agent)
        for person, folder in PEOPLE.items():
            self.plant(f"people/{folder}/ABOUT.md", "about", "person", person=person)
            for agent in AGENTS:
                handle, home = (
                    self.ws.agent(agent, person=person),
                    f"people/{folder}/agents/{agent}",
                )
                self.plant_memory(home, "private", handle, agent=agent, person=person)
        for channel in CHANNELS:
            handle = self.ws.agent("support", channel=channel)
            self.plant_memory(f"channels/{channel}", "channel", handle, channel=channel)
            self.plant(f"channels/{channel}/wiki/*.md", "wiki", "channel", channel=channel)

    def is_member(self, person):
        return person is OWNER or person in self.roles

    def in_turn(self, it, agent, person, channel):
        """What a turn may do with a planted file: "", "read" or "write"."""
        people, agents = self.lists.get(it.channel, ((), ()))
        if it.place == "top":
            return "read"
        if it.place == "shared":
            return "read" if person is OWNER else ""
        if it.place == "person":
            return "read" if it.person == person else ""
        if it.place == "private":
            return "write" if (it.agent, it.person) == (agent, person) else ""
        if it.place == "channel":
            return (
                "write" if it.channel == channel or (person in people and agent in agents) else ""
            )
        if it.place == "wiki":
            present = self.lists.get(channel, [[None]])[0] if channel else [person]
            return "write" if all(map(self.is_member, present)) else "read" * self.guest_wiki
        if it.agent != agent:
            is_mounted = person is OWNER and agent == "support" and self.mount
            return self.mount if is_mounted and it.kind not in ("soul", "digest", "message") else ""
        if person is OWNER:
            return "write"
        is_public = self.public and it.kind in ("briefing", "topic")
        return "read" if it.kind == "soul" or is_public else ""

    def in_person(self, it, person):
        """The same for a person's own handle."""
        if it.place == "top":
            return "write" if person is OWNER or self.roles.get(person) == "admin" else "read"
        if it.place in ("shared", "home"):
            return "write" if person is OWNER else "read" * (it.kind == "soul")
        if it.place == "wiki":
            return "write" if self.is_member(person) else "read" * self.guest_wiki
        if it.place == "channel":
            return "write" if person in self.lists.get(it.channel, [()])[0] else ""
        return "write" if it.person == person else ""


def words_in(*reads):
    """The planted words in what these calls return, or in the errors that they raise."""
    found = set()
    for read in reads:
        try:
            found.update(WORD.findall(str(read())))
        except MindfileError as error:
            found.update(WORD.findall(str(error)))
    return found


def words_of(rights, *kinds):
    return {it.word for it, right in rights.items() if right and it.kind in kinds}


def queries_for(rights, size):
    words = [it.word for it in rights]
    return [" ".join(words[at : at + size]) for at in range(0, len(words), size)]


FILES = ("rules", "soul", "about", "briefing", "topic", "log", "digest", "file", "wiki")
NAMED = ("topic", "digest", "file", "wiki")
RECALLED = ("about", "briefing", "topic", "log", "digest", "wiki", "message")


def check_calls(handle, rights):
    """The calls that an agent's handle and a person's have in common."""
    files, wiki, everything = handle.files, handle.wiki, " ".join(it.word for it in rights)
    read = set()
    for it in rights:
        with suppress(NotAllowedError):
            read.update(WORD.findall(files.read("@/" + it.path).text))
    assert read == words_of(rights, *FILES)
    assert words_in(lambda: files.search("zq", "@/**")) == read
    assert words_in(lambda: files.list("@/**")) == words_of(rights, *NAMED)
    mistyped = [lambda it=it: files.read("@/" + it.path.replace("zq", "z")) for it in rights]
    assert words_in(*mistyped) <= words_of(rights, *FILES)

    queries = queries_for(rights, 20)
    recalled = words_in(lambda: [handle.recall.search(query, limit=100) for query in queries])
    assert words_of(rights, *RECALLED) <= recalled <= words_of(rights, *FILES, "message")

    for look in (wiki.list, wiki.tree, lambda: wiki.search(everything)):
        assert words_in(look) == words_of(rights, "wiki")
    has_hub = any(right for it, right in rights.items() if it.place == "wiki")
    assert words_in(lambda: wiki.backlinks("@/wiki/hub")) == (
        words_of(rights, "wiki") if has_hub else set()
    )

    written = {it: right == "write" for it, right in rights.items()}
    diffs = words_in(lambda: [change.diff for change in handle.journal.entries()])
    assert diffs == words_of(written, *FILES)
    writable = set()
    for it in rights:
        with suppress(NotAllowedError):
            files.append("@/" + it.path, "")
            writable.add(it.word)
    assert writable == words_of(written, *FILES)


def check_turn(memory, rights):
    tools, everything = memory.turn().tools, " ".join(it.word for it in rights)
    readable = words_of(rights, *FILES, "message")

    def through(tool, **arguments):
        result = tools.call(tool, arguments)
        asked = set(WORD.findall(str(arguments))) if result.is_error else set()
        return set(WORD.findall(result.text)) - asked

    def through_each(tool, name, values, **others):
        return set().union(*(through(tool, **{name: value}, **others) for value in values))

    paths = ["@/" + it.path for it in rights]
    assert through_each("read_file", "path", paths) == words_of(rights, *FILES)
    assert through("search_files", pattern="zq", glob="@/**") == words_of(rights, *FILES)
    assert through("list_files", glob="@/**") == words_of(rights, *NAMED)
    opened = through_each("memory_read", "topic", [*paths, None])
    assert words_of(rights, "briefing", "topic") <= opened <= readable
    recalled = through_each("recall", "query", queries_for(rights, 10), limit=20)
    assert words_of(rights, *RECALLED) <= recalled <= readable
    pages = words_of(rights, "wiki")
    assert through_each("wiki_read", "page", paths) == pages
    assert through_each("wiki_list", "channel", [None, *CHANNELS]) == pages
    assert through("wiki_search", query=everything, limit=20) == pages

    context = memory.context(everything)
    told = words_in(lambda: (context.text, context.guidance, context.omitted, context.included))
    assert words_of(rights, "rules", "soul", "about") <= told <= readable
    own = [memory.notes, memory.topics.list, memory.logs.read, memory.conversations]
    own += [lambda it=it: memory.conversation(it.word).messages() for it in rights]
    assert words_in(*own) <= readable
    assert (memory.stats().files, memory.stats().conversations) in [(6, 1), (7, 1)]


@pytest.mark.slow
# Each seed makes many thousands of calls, so the backends take turns.
@pytest.mark.parametrize(
    ("open_backend", "seed"),
    [
        pytest.param(kind, seed, marks=pytest.mark.slow if seed else ())
        for kind, seed in zip(cycle(KINDS), range(4))
    ],
    indirect=["open_backend"],
)
def test_every_audience_finds_exactly_the_words_that_the_table_allows(ws, seed):
    world = World(ws, seed)
    for person in (OWNER, *PEOPLE):
        check_calls(ws.person(person), {it: world.in_person(it, person) for it in world.planted})
    audiences = [{"person": one} for one in (OWNER, *PEOPLE)] + [{"channel": c} for c in CHANNELS]
    for agent, audience in ((agent, audience) for agent in AGENTS for audience in audiences):
        memory = ws.agent(agent, **audience)
        person, channel = audience.get("person"), audience.get("channel")
        if channel in world.lists and agent not in world.lists[channel][1]:
            with pytest.raises(NotAllowedError):
                memory.context("hello")
            continue
        rights = {it: world.in_turn(it, agent, person, channel) for it in world.planted}
        check_calls(memory, rights)
        check_turn(memory, rights)
