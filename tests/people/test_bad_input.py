"""Whatever is passed, only a MindfileError comes out, and a failed call changes nothing."""

from hypothesis import given, strategies as st

from mindfile import MindfileError, Workspace
from support import contents

PIECES = ["a", "A", "b", "/", "@/", "wiki/", "channels/sales/", ".md", ".", " ", "\n", "#", "[[a]]"]
PIECES += ["İ", "\u00a0", "\ud800", "\0", "---\n", "title: x\n", "sales", "tidy", "5", "x" * 300]
TEXT = st.lists(st.sampled_from(PIECES), max_size=4).map("".join)
VALUE = st.one_of(TEXT, TEXT, TEXT, st.sampled_from([None, 0, -1, True, 1.5, b"a", ["a"], {}]))
AUDIENCE = st.sampled_from([{}, {"person": "ann"}, {"person": "cy"}, {"channel": "sales"}])

CALLS = [
    lambda memory, a, b: memory.wiki.put(a, b),
    lambda memory, a, b: memory.wiki.put("a", "text", title=a, version=b),
    lambda memory, a, b: memory.wiki.get(a, version=b),
    lambda memory, a, b: memory.wiki.rename(a, b),
    lambda memory, a, b: memory.wiki.move("a", b),
    lambda memory, a, b: memory.wiki.move(a, "c"),
    lambda memory, a, b: memory.wiki.delete(a),
    lambda memory, a, b: memory.wiki.purge(a),
    lambda memory, a, b: memory.wiki.in_channel(a).list(b),
    lambda memory, a, b: (memory.wiki.exists(a), memory.wiki.history(a), memory.wiki.links(a)),
    lambda memory, a, b: memory.wiki.search(a, limit=b),
    lambda memory, a, b: memory.proposals.accept(memory.suggest(a).id),
    lambda memory, a, b: memory.propose_setting(a, b),
    lambda memory, a, b: memory.propose_setting("max_lines", a, reason=b),
    lambda memory, a, b: (memory.proposals.list(kind=a), memory.proposals.diff(b)),
]


def workspace():
    ws = Workspace.in_memory(settings={"tools": ["wiki", "about", "settings"]})
    ws.members.add("ann")
    ws.channel("sales").add(people=["ann"], agents=["support"])
    ws.wiki.put("a", "[[a/b]]")
    ws.wiki.put("a/b", "[up](../a.md)")
    return ws


@given(AUDIENCE, VALUE, VALUE)
def test_calls(audience, a, b):
    with workspace() as ws:
        for call in CALLS:
            before = contents(ws)
            try:
                call(ws.agent("support", **audience), a, b)
            except MindfileError:
                assert contents(ws) == before
            assert all(ws.wiki.get(page).path == page.path for page in ws.wiki.list())


@given(AUDIENCE, st.data())
def test_tools(audience, data):
    with workspace() as ws:
        tools = ws.agent("support", **audience).turn().tools
        for schema in tools.schemas():
            parameters = schema["parameters"]
            required = dict.fromkeys(parameters["required"], TEXT)
            optional = dict.fromkeys(sorted(parameters["properties"].keys() - required), VALUE)
            arguments = data.draw(st.fixed_dictionaries(required, optional=optional))
            assert tools.call(schema["name"], arguments).text.encode()
        for proposal in ws.proposals.list():
            assert proposal.problem is None and proposal.diff.encode()
