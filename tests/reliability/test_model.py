"""Any mix of calls, hand edits and restarts, against plain dicts."""

import itertools
import shutil
from typing import NamedTuple

import pytest
from hypothesis import settings, strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from mindfile import Archive, ConflictError, Workspace
from support import IS_LONG, Clock, by_hand, stored, texts

FILES = ["MEMORY.md", "memory/one.md", "memory/two.md"]
ARCHIVE = "memory/archive.md"
files, picks = st.sampled_from(FILES), st.integers(0, 1000)


class Entry(NamedTuple):
    """A change as the model knows it: for each file, its notes before and after."""

    id: str
    sides: dict


class Memory(RuleBasedStateMachine):
    """Each note and message is a word that occurs nowhere else."""

    def __init__(self, backend, agent, tmp_path, figure):
        super().__init__()
        self.backend, self.agent, self.tmp_path, self.figure = backend, agent, tmp_path, figure
        self.clock, self.home = Clock(), f"agents/{agent}/"
        self.words = (f"w{agent}x{number}z" for number in itertools.count())
        self.notes, self.messages, self.entries, self.used = {}, [], [], []
        self.ws = Workspace(backend, clock=self.clock)

    def teardown(self):
        self.ws.close()

    @property
    def memory(self):
        return self.ws.agent(self.agent)

    def word(self):
        self.used.append(next(self.words))
        return self.used[-1]

    def did(self, id_, after):
        after = {path: notes for path, notes in after.items() if notes != self.notes.get(path)}
        self.entries.append(
            Entry(id_, {p: (self.notes.get(p), notes) for p, notes in after.items()})
        )
        self.notes = {p: notes for p, notes in (self.notes | after).items() if notes is not None}

    def live(self):
        return [(path, note) for path in FILES for note in self.notes.get(path, ())]

    def without(self, path, note):
        return tuple(one for one in self.notes[path] if one != note)

    @rule(paths=st.lists(files, min_size=1, max_size=3))
    def remember_in_a_turn(self, paths):
        # Another agent's message is no note's source, so it stays whatever becomes of the notes.
        said, after = self.word(), {}
        turn = self.memory.turn(said, conversation="c", message_id=said, role="other_agent")
        self.messages.append(said)
        for path in paths:
            topic, note = None if path == FILES[0] else path, self.word()
            assert not turn.tools.call("memory_write", {"text": note, "topic": topic}).is_error
            after[path] = (*after.get(path, self.notes.get(path, ())), note)
        self.did(turn.id, after)

    @precondition(live)
    @rule(pick=picks, replace=st.booleans())
    def forget_or_replace(self, pick, replace):
        path, note = self.live()[pick % len(self.live())]
        if replace:
            change = self.memory.remember(new := self.word(), replaces=note)
            self.did(change.id, {path: tuple(new if n == note else n for n in self.notes[path])})
        else:
            self.did(self.memory.forget(note).id, {path: self.without(path, note)})

    @rule(source=files, to=files)
    def move(self, source, to):
        if source in self.notes and to not in self.notes:
            change = self.memory.files.move(source, to)
            self.did(change.id, {source: None, to: self.notes[source]})

    @rule(path=files, keep=st.integers(0, 3) | st.none(), look=st.booleans())
    def edit_by_hand(self, path, keep, look):
        if keep is None and path not in self.notes:
            return
        if look:
            self.memory.journal.entries()
        notes = None if keep is None else (*self.notes.get(path, ())[:keep], self.word())
        by_hand(self.ws, self.home + path, notes and "".join(f"- {note}\n" for note in notes))
        self.did(self.memory.journal.entries(by="hand")[0].id if look else None, {path: notes})

    @precondition(lambda self: any(entry.id for entry in self.entries))
    @rule(pick=picks)
    def undo(self, pick):
        known = [entry for entry in self.entries if entry.id][-4:]
        entry = known[pick % len(known)]
        if all(self.notes.get(path) == after for path, (_, after) in entry.sides.items()):
            change = self.memory.journal.undo(entry.id)
            self.did(change.id, {path: before for path, (before, _) in entry.sides.items()})
        else:
            with pytest.raises(ConflictError):
                self.memory.journal.undo(entry.id)

    @precondition(live)
    @rule(pick=picks)
    def tidy(self, pick):
        path, note = self.live()[pick % len(self.live())]
        plan = self.memory.tidy.plan(
            lambda view: [Archive(n, reason="old") for n in view.notes if n.text == note]
        )
        archived = (*self.notes.get(ARCHIVE, ()), (note, self.clock.now))
        self.did(plan.apply(reviewed=True).id, {path: self.without(path, note), ARCHIVE: archived})
        self.clock.advance(days=1)

    @precondition(lambda self: self.messages)
    @rule(pick=picks)
    def rewind(self, pick):
        del self.messages[pick % len(self.messages) + 1 :]
        self.memory.conversation("c").rewind(self.messages[-1])

    @rule()
    def reopen(self):
        self.ws.close()
        self.ws = Workspace(self.backend, clock=self.clock)

    @rule()
    def delete_the_cache(self):
        if self.ws.backend.cache_dir:
            shutil.rmtree(self.ws.backend.cache_dir, ignore_errors=True)

    @precondition(lambda self: self.notes)
    @rule()
    def back_up_and_restore(self):
        archive, target = (self.tmp_path / f"{next(self.words)}{suffix}" for suffix in (".zip", ""))
        self.ws.backup(archive, agent=self.agent)
        with Workspace.restore(archive, target, clock=self.clock) as restored:
            self.agrees(restored)
            journals = (ws.agent(self.agent).journal.entries() for ws in (restored, self.ws))
            assert [c.diff for c in next(journals)] == [c.diff for c in next(journals)]

    @invariant()
    def the_files_and_recall_agree_with_the_model(self):
        self.agrees(self.ws)
        self.figure("model-checked operations", 1)

    def agrees(self, ws):
        memory = ws.agent(self.agent)
        for path in FILES:
            notes = self.notes.get(path)
            expected = None if notes is None else "".join(f"- {note}\n" for note in notes).encode()
            assert stored(ws, self.home + path) == expected
        assert sorted(texts(memory.tidy.archived())) == sorted(
            n for n, _ in self.notes.get(ARCHIVE, ())
        )
        assert texts(memory.conversation("c").messages()) == self.messages
        found = " ".join(texts(memory.recall.search(" ".join(self.used[-8:]) or "x", limit=100)))
        findable = {*self.messages, *(note for _, note in self.live())}
        assert {word for word in self.used[-8:] if word in found} == findable & {*self.used[-8:]}


def test_the_library_agrees_with_a_model(backend, tmp_path, figure):
    agents = (f"a{number}" for number in itertools.count())
    size = settings(max_examples=150 if IS_LONG else 6, stateful_step_count=40 if IS_LONG else 25)
    run_state_machine_as_test(
        lambda: Memory(backend, next(agents), tmp_path, figure), settings=size
    )
