"""What tools do with anything public: evaluate its annotations, name it, pickle and copy it."""

import asyncio
import copy
import importlib
import inspect
import pickle
import pkgutil
from collections.abc import Mapping
from functools import cached_property
from itertools import chain
from typing import get_type_hints

import attrs
import pytest

import mindfile
import mindfile.integrations
from git_support import git
from mindfile import Archive, Hook, Merge, MindfileError, Move, Reword, Workspace, storage
from mindfile.policies import expired
from mindfile.testing import Clock, ScriptedModel, fact
from support import HOME, by_hand

ADAPTERS = [one.name for one in pkgutil.iter_modules(mindfile.integrations.__path__)]
MODULES = [
    *(f"mindfile{name}" for name in ("", ".policies", ".semantic", ".storage", ".testing")),
    *(f"mindfile.integrations.{name}" for name in ADAPTERS if not name.startswith("_")),
]
CLASSES = {one for name in mindfile.__all__ if inspect.isclass(one := getattr(mindfile, name))}
ERRORS = sorted((one for one in CLASSES if issubclass(one, Exception)), key=str)


def pickled(value):
    return pickle.loads(pickle.dumps(value))


either_way = pytest.mark.parametrize("copied", [pickled, copy.deepcopy])


def public_objects(module_name):
    module = importlib.import_module(module_name)
    names = [*module.__all__, *(["PostgresBackend"] if module is storage else [])]
    found = [getattr(module, name) for name in names]
    return [one for one in found if inspect.isclass(one) or inspect.isfunction(one)]


def is_ours(value):
    return value.__module__.startswith("mindfile")


def methods_of(kind):
    for base in filter(is_ours, kind.__mro__):
        for name, member in vars(base).items():
            if isinstance(member, property):
                member = member.fget
            elif isinstance(member, cached_property):
                member = member.func
            member = getattr(member, "__func__", member)
            is_public = not name.startswith("_") or name.endswith("__")
            if is_public and inspect.isfunction(member) and is_ours(member):
                yield member


def has_hints(value):
    try:
        get_type_hints(value)
    except NameError:
        return False
    return True


@pytest.mark.parametrize("module", MODULES)
def test_every_annotation_can_be_evaluated(module):
    annotated = []
    for one in public_objects(module):
        if inspect.isfunction(one):
            annotated.append(one)
            continue
        annotated += methods_of(one)
        # Some frameworks' own classes fail, and then so does any class that extends them.
        if all(has_hints(base) for base in one.__mro__ if not is_ours(base)):
            annotated.append(one)
    assert annotated and [one.__qualname__ for one in annotated if not has_hints(one)] == []


@pytest.mark.parametrize("module", MODULES)
def test_every_class_is_named_by_a_public_module(module):
    for kind in filter(inspect.isclass, public_objects(module)):
        assert kind.__module__ in MODULES, kind
        assert getattr(importlib.import_module(kind.__module__), kind.__qualname__) is kind


def values_of_notes(ws, memory, away):
    yield memory.remember("Is vegan")
    yield memory.remember("Is in Lisbon", until="2020-01-31")
    yield memory.remember("Pays in euros", topic="Acme")
    turn = memory.turn("Does Acme pay in euros?", conversation="c")
    yield turn.context, memory.context("euros", budget=10), turn.reply("Yes")
    yield turn.tools.call("log", {"text": "Asked about Acme"})
    yield memory.notes(), memory.topics.list(), memory.stats(), memory.recall.search("euros")
    yield memory.files.read("MEMORY.md"), memory.files.list(), memory.files.search("vegan")
    memory.pull(away / "pulled")
    (away / "pulled/MEMORY.md").write_text("- Is vegan\n- Is in Lisbon (until 2020-01-31)\n- Ski\n")
    yield memory.push(away / "pulled"), memory.files.sync(away / "pulled/memory", "copies")
    yield ws.settings(), ws.configure("support", mounts={"kb": {"agent": "research"}})
    yield ws.journal.entries(), ws.audit(), mindfile.OWNER


def values_of_upkeep(ws, memory, clock):
    plan = memory.tidy.plan(lambda view: [Archive("no such note", "old")])
    yield plan.rejected, Merge(["a", "b"], "c"), Move("a", "topic"), Reword("a", "b")
    yield mindfile.Add("a", ["b"]), mindfile.Expire("a", "2030-01-01"), mindfile.Promote("a")
    yield memory.tidy.run(expired), memory.tidy.archived()
    ws.configure("support", keep_days=1)
    clock.set("2030-03-01T03:00Z")
    yield ws.maintain()  # the model gives no usable reply, so this has failures too
    by_hand(ws, HOME + "memory/broken.md", "<<<<<<< a\n- x\n=======\n- y\n>>>>>>> b\n")
    yield ws.check()


def values_of_people(ws):
    ws.wiki.put("guide/refunds", "Refunds take a week")
    ws.wiki.put("index", "See [[guide/refunds]]")
    yield ws.wiki.get("index"), ws.wiki.tree(), ws.wiki.links("index"), ws.wiki.search("refunds")
    yield ws.wiki.move("guide/refunds", "guide/returns")
    ws.configure("careful", approve_writes=True)
    yield ws.agent("careful").turn().memory.remember("Likes tea")
    yield ws.agent("support", person="u-1").suggest("Prefers email")
    yield ws.proposals.list(), ws.export_person("u-1")


def values_of_transfer(ws, away):
    (away / "source").mkdir()
    (away / "source/MEMORY.md").write_text("- Has a cat\n")
    yield ws.import_from(away / "source", agent="new", dry_run=True)
    yield ws.import_from(away / "source", agent="new")
    by_hand(ws, ".env", "KEY=1")
    yield ws.backup(away / "all.zip"), ws.migrate(storage.MemoryBackend())
    git(away, "init", "-q", "--bare", "--initial-branch=main", "remote.git")
    with Workspace(away / "laptop") as laptop, Workspace(away / "desktop") as desktop:
        laptop.agent("a").remember("Lives in Leeds")
        for machine in (laptop, desktop):
            machine.git.init(away / "remote.git")
            machine.git.sync()
        for machine, town in ((laptop, "York"), (desktop, "Hull")):
            machine.agent("a").remember(f"Lives in {town}", replaces="Lives in Leeds")
            yield machine.git.sync(), machine.git.status()
        yield laptop.purge("Lives in York")


def values_of_learning(away):
    model = ScriptedModel([fact("Lives in York", "I moved to York")])
    with Workspace(away / "learning", model=model) as ws:
        memory = ws.agent("support")
        memory.turn("I moved to York", conversation="c").reply("How is it?")
        yield memory.learn("c"), memory.learning_diaries(), memory.why("Lives in York")
        yield memory.forget(about="York")


def state_of(value, seen):
    """All that the public fields and properties give, at any depth. `seen` collects the types."""
    seen.add(type(value))
    state = {}
    if attrs.has(type(value)):
        for name in dir(value):
            if not name.startswith("_") and not callable(member := getattr(value, name)):
                state[name] = state_of(member, seen)
    if isinstance(value, Mapping):
        return {key: state_of(item, seen) for key, item in value.items()}
    if isinstance(value, list | tuple | mindfile.Hits | mindfile.Matches):
        state["items"] = [state_of(item, seen) for item in value]
    return state or repr(value)


def handles_of(ws):
    memory, person = ws.agent("support"), ws.person("u-1")
    turn = memory.turn()
    awaited = asyncio.run(memory.aturn())
    memory.turn(outside=True).memory.remember("Read on the web")
    return [
        *(ws, ws.files, ws.git, ws.journal, ws.members, ws.proposals, ws.recall, ws.wiki),
        *(memory, memory.logs, memory.topics, memory.conversation("c"), ws.channel("c")),
        *(memory.tidy, memory.tidy.plan([]), memory.tidy.view(), person, person.about),
        *(turn, turn.tools, awaited, awaited.tools, *memory.review()),
    ]


def test_every_value_survives_pickle_and_deepcopy_and_outlives_its_workspace(tmp_path):
    given_to_hooks, seen, clock = [], set(), Clock()

    class Watcher(Hook):
        def before_change(self, proposed):
            given_to_hooks.append(proposed)

        def before_message(self, text):
            given_to_hooks.append(mindfile.Origin.current())

        def on_tool_call(self, call):
            given_to_hooks.append(call)

        def on_model_call(self, call):
            given_to_hooks.append(call)

    with Workspace(tmp_path / "ws", clock=clock, hooks=[Watcher()], model=ScriptedModel("?")) as ws:
        memory = ws.agent("support")
        values = [
            *values_of_notes(ws, memory, tmp_path),
            *values_of_upkeep(ws, memory, clock),
            *values_of_people(ws),
            *given_to_hooks,
        ]
        handles = set(map(type, handles_of(ws)))
        checked = [
            (value, state_of(value, seen), pickled(value), copy.deepcopy(value))
            for value in chain(
                values, values_of_transfer(ws, tmp_path), values_of_learning(tmp_path)
            )
        ]
    for value, state, *copies in checked:
        for one in copies:
            assert one == value and state_of(one, set()) == state
    elsewhere = {*ERRORS, Hook}
    assert CLASSES - seen - handles - elsewhere == set(), "add a sample of each new class"


@either_way
def test_a_copied_change_says_why_it_lacks_a_text(folder, copied):
    folder.agent("support").remember("Is vegan")
    (change,) = folder.agent("support").journal.entries()
    folder.close()
    twin = copied(change)
    assert twin == change and "+- Is vegan" in twin.diff
    with pytest.raises(mindfile.StorageError, match="closed"):
        _ = twin.files[0].after


@either_way
@pytest.mark.parametrize("kind", ERRORS, ids=lambda kind: kind.__name__)
def test_every_error_survives(kind, copied):
    parameters = inspect.signature(kind.__init__).parameters
    details = {name: f"the {name}" for name in ("path", "version") if name in parameters}
    twin = copied(kind("The cause.", **details))
    assert issubclass(kind, MindfileError)
    assert (type(twin), str(twin), vars(twin)) == (kind, "The cause.", details)


@either_way
def test_a_live_handle_says_that_it_cannot_be_copied(ws, copied):
    for handle in handles_of(ws):
        with pytest.raises(TypeError, match="Open the workspace"):
            copied(handle)
