"""The one way in and out. Every read and every write of every feature goes through a `Scope`.

A scope is three things: the workspace (`Store`), whose memory the call is about (`Audience`), and
who makes it (`Actor`: the host, a person, or an agent in a turn). A feature gives it a function:

    scope.read(look)              look gets a `Reading`, and returns a result
    scope.change(reason, build)   build gets a `Draft`, and edits files in it

A reading is the workspace for the length of one call. It loads the settings and the members
afresh, so an edit to those takes effect at once, and it remembers each file that it has read. A
draft is a reading that also collects edits. `write.py` tells how those are committed.

Reads take no lock, so a commit may land in the middle of one. The backend can tell afterwards
(`View.is_whole`), and the function is then simply run again. A read that keeps being overtaken
takes the locks of the spaces that it needs, so that busy writers cannot starve it.

That gives the rules for such a function:

1. It may run more than once, so it has no effect but its result and its draft.
2. It may run under a lock, so it calls none of the host's code (hooks, a model, an embedder) and
   starts no other read or change.

What must happen exactly once waits until the function has succeeded: the audit log's lines, the
label on a turn that was handed content from outside, the git commit, and `after_change`.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from functools import partial
from typing import TypeVar

import attrs

import mindfile

from .._errors import (
    BusyError,
    MindfileError,
    NotAllowedError,
    NotFoundError,
    Refused,
    StorageError,
)
from .._format.checks import MAX_TITLE_BYTES, checked_text
from .._format.identity import Actor, Audience, new_id
from .._format.layout import ROOT, Space, own_space
from .._format.records import File, FileRecord, Record
from . import audit
from .contents import StaleView
from .draft import Draft
from .erased import ErasureWatch
from .hand_edits import changed_names
from .reading import Reading
from .store import Store
from .tracing import traced

T = TypeVar("T")
R = TypeVar("R", bound=Reading)

_READS_WITHOUT_LOCK = 4
_MAX_READS = 200
_MAX_READ_LOCKS = 32


class Scope:
    """A workspace, an audience and who is acting. With no audience, it reaches everything."""

    def __init__(
        self,
        store: Store,
        audience: Audience | None = None,
        actor: Actor | None = None,
        watch: ErasureWatch | None = None,
    ) -> None:
        self.store = store
        self.audience = audience
        self.actor = actor or Actor()
        self.own = own_space(audience) if audience else None
        self._watch = watch

    def acting_as(self, actor: Actor) -> Scope:
        """Return the scope of the same audience for another actor."""
        return Scope(self.store, self.audience, actor, self._watch)

    def until_erased(self, turn: str) -> Scope:
        """Return the scope for a turn, which stores nothing once its person or agent is erased."""
        assert self.audience
        return Scope(self.store, self.audience, self.actor, ErasureWatch(self.audience, turn))

    def read(self, look: Callable[[Reading], T], *, audited: bool = True) -> T:
        """Run `look` on a state of the workspace that holds no half of a change."""

        def look_and_settle(reading: Reading) -> T:
            result = look(reading)
            if self.actor.is_agent:
                reading.disclose.settle()
            if self._is_erased(reading):
                reading.events.clear()  # The audit log would name them again.
            return result

        with self._auditing_refusals(audited):
            reading, result = self._look(Reading, look_and_settle)
        self._finish(reading, audited)
        return result

    def hand_over(self, *, outside: bool) -> None:
        """Label the agent's turn if it has been given content from outside.

        Recall calls this itself, because a hook may still drop its hits after they were read.
        """
        if outside and self.actor.is_agent:
            self.actor.mark_outside()

    def preview(self, build: Callable[[Draft], object]) -> Draft:
        """Return the draft that `change` would commit, writing nothing. It can read no more."""
        return self._look(Draft, build)[0]

    def try_out(self, look: Callable[[Draft], T]) -> T:
        """Work out what a change will need, with no lock held. Nothing is handed to the agent."""
        with self._auditing_refusals(True):
            return self._look(Draft, look)[1]

    def change(
        self, reason: str, build: Callable[[Draft], object], spaces: Iterable[Space] = ()
    ) -> mindfile.Change:
        """Run `build` on a draft, and commit that as one change.

        The audience's own space is locked first. A caller that will change other spaces can name
        them in `spaces`, so that `build` need not run a second time.
        """
        # A process that only reads never loads the write path.
        from . import write
        from .policy import HOW_TO_APPROVE

        def build_unless_erased(draft: Draft) -> None:
            if self._is_erased(draft):
                raise NotAllowedError(
                    "Nothing was stored: the person or the agent was erased after this turn began."
                )
            build(draft)

        self.store.check_writable()
        checked_text(reason, "The reason", MAX_TITLE_BYTES, may_be_blank=True)
        with self._auditing_refusals(True), traced("commit", self) as facts:
            locks = set(spaces) or ({self.own} if self.own else self.preview(build).touched)
            new_draft = partial(Draft, self.store, audience=self.audience, actor=self.actor)
            draft, done, waiting = write.write(
                self.store, new_draft, build_unless_erased, reason, locks or {ROOT}
            )
            edits = waiting.edits if waiting else draft.edits
            facts.update(files=len(edits), writes=len(done.steps), proposed=waiting is not None)
            if done.records or waiting:
                facts["change"] = waiting.id if waiting else next(iter(done.records.values())).id
                draft.audit("propose" if waiting else "write", *edits, id=facts["change"])
        self._finish(draft, True)
        if done.steps and self.store.after_write:
            self.store.after_write(draft.touched)
        if self.store.hooks.has("after_change"):
            for records in [*({s: r} for s, r in done.noticed.items()), done.records]:
                if records:
                    described = self.describe(records, edits=edits)
                    self.store.hooks.notify("after_change", described, self)
        if done.records:
            change = self.describe(done.records, draft.shown, edits)
            self.note_spaces(change.id, done.records)
            return attrs.evolve(change, summary=draft.summary, overflowed=draft.overflowed)
        result = partial(mindfile.Change, at=draft.now, by=draft.by, reason=reason, turn=draft.turn)
        if not waiting:
            summary, overflowed = draft.summary or "Nothing changed.", draft.overflowed
            return result(id=new_id(), status="unchanged", summary=summary, overflowed=overflowed)
        files = tuple(
            self._file_change(path, FileRecord.between("", *sides), draft.shown, sides)
            for path, sides in edits.items()
        )
        summary = f"Not saved yet: it waits for a person's approval, because {waiting.why}. "
        summary += HOW_TO_APPROVE
        return result(id=waiting.id, status="proposed", files=files, summary=summary)

    def change_with_result(
        self, reason: str, build: Callable[[Draft], T], spaces: Iterable[Space] = ()
    ) -> tuple[mindfile.Change, T]:
        """Like `change`, and also return what `build` returned in the run that was committed."""
        results: list[T] = []
        change = self.change(reason, lambda draft: results.append(build(draft)), spaces)
        return change, results[-1]

    def notice_hand_edits(self, spaces: Iterable[Space] | None = None) -> None:
        """Journal what was edited by hand in these spaces, by default all within reach."""
        if self.store.read_only:
            return
        if spaces is None:
            spaces = self.read(lambda r: [s for s in r.spaces() if changed_names(r, s)])
        for space in spaces:
            with suppress(StorageError):  # Whoever can write next will journal them.
                Scope(self.store).change("", partial(_notice, space), [space])

    def note_spaces(self, change: str, spaces: Iterable[Space]) -> None:
        """Remember where a change is recorded, so that the host's undo need not look everywhere."""
        self.store.cache.put(("spaces of", change), tuple(spaces), 0)

    def describe(
        self,
        records: Mapping[Space, Record],
        shown: Callable[[str], str] = str,
        edits: Mapping[str, tuple[File | None, File | None]] | None = None,
    ) -> mindfile.Change:
        """Return the change that has these records, one for each of its spaces.

        If `edits` has the files' texts, they need not be rebuilt from the journal.
        """
        record = next(iter(records.values()))
        files = tuple(
            self._file_change(path, file, shown, (edits or {}).get(path, ()))
            for space, inside in records.items()
            for file in inside.files
            if (path := space.path(file.name))
        )
        return mindfile.Change(
            id=record.id,
            at=record.at,
            by=record.by,
            reason=record.reason,
            files=files,
            turn=record.turn,
            undoes=record.undoes,
            outside=record.outside,
        )

    def _file_change(
        self,
        path: str,
        record: FileRecord,
        shown: Callable[[str], str],
        at_hand: Iterable[File | None],
    ) -> mindfile.FileChange:
        named = shown(path)

        def text_at(version: str) -> str:
            known = [file for file in at_hand if file and file.version == version]
            if file := known[0] if known else self.read(lambda r: r.earlier(path, version)):
                return file.text
            raise NotFoundError(f"The journal no longer holds version {version} of {named}.")

        return mindfile.FileChange(named, record.before, record.after, record.hunks, text_at)

    def _look(self, kind: type[R], look: Callable[[R], T]) -> tuple[R, T]:
        """Run the function again and again, until no commit has landed in the middle of it."""
        self.store.check_open()
        backend, wanted = self.store.backend, set[Space]()
        for attempt in range(_MAX_READS):
            with suppress(StaleView), ExitStack() as stack:
                view, locked = None, set[Space]()
                if attempt >= _READS_WITHOUT_LOCK:  # Busy writers could overtake it for ever.
                    time.sleep(0.001)
                    if 0 < len(wanted) <= _MAX_READ_LOCKS and not self.store.read_only:
                        with suppress(StorageError):
                            view = stack.enter_context(
                                backend.lock({space.lock for space in wanted})
                            )
                            locked = set(wanted)
                opened = view or stack.enter_context(backend.view())
                reading = kind(self.store, opened, self.audience, self.actor)
                try:
                    result = look(reading)
                except MindfileError:
                    if locked or opened.is_whole():
                        raise
                else:
                    if (locked and reading.spaces_read() <= locked) or opened.is_whole():
                        return reading, result
                wanted |= reading.spaces_read() | {self.own or ROOT}
        raise BusyError("The files keep changing while they are read. Try again.")

    def _is_erased(self, reading: Reading) -> bool:
        return self._watch is not None and self._watch.is_erased(reading.view)

    def _finish(self, reading: Reading, audited: bool) -> None:
        """Do what must happen exactly once, now that the call has succeeded."""
        self.hand_over(outside=reading.ledger.gave_outside)
        if audited and reading.events:
            self._log(reading.now, reading.events, reading.settings.audit)

    @contextmanager
    def _auditing_refusals(self, audited: bool) -> Iterator[None]:
        try:
            yield
        except Refused as error:
            if audited:
                self.audit_refusal(getattr(error, "path", None))
            raise

    def audit_refusal(self, path: str | None = None, **details: object) -> None:
        event = audit.Event(self.own or ROOT, "refuse", (path,) if path else (), details)
        now, is_on = Scope(self.store).read(
            lambda r: (r.now, r.settings.audit and not self._is_erased(r))
        )
        self._log(now, [event], is_on)

    def _log(self, now: datetime, events: Iterable[audit.Event], is_on: bool) -> None:
        if is_on and not self.store.read_only:
            for event in events:
                audit.record(self.store, self.actor, now, event)


def _notice(space: Space, draft: Draft) -> None:
    draft.parts[space].scans = True
