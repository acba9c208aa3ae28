"""A turn's context: the files of every turn, less what the model has, plus what recall finds.

`build_context` takes these steps:

1. `sources.gather` reads the files into sections.
2. With a valid cursor, it works out what each section showed last time, so that only the changes
   need to be sent. `cursor.py` tells how.
3. If the host gave a budget, the sections are cut to it.
4. Recall looks for the message, and leaves out what the sections or earlier contexts hold.
5. The text and the next cursor are put together. Under a budget, the last hits are dropped until
   the text fits.
6. For a turn, what was given is audited and counted, and hand edits are journaled.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from functools import cache

import attrs

import mindfile

from .._core.hand_edits import changed_names, differs
from .._core.reading import Reading
from .._core.scope import Scope
from .._core.tracing import traced
from .._errors import InvalidInputError, UnreadableError
from .._format.layout import Space, conversation_name, locate
from .._format.transcripts import transcript_path
from .._language.dates import weekday_of
from .._memory.logs import log_paths
from .._memory.recall_counts import Tally, save_tally, tally
from .._recall.excerpts import Hits
from .._recall.recall import TurnRecall
from .._text.blocks import notes_in, without_bullet
from .._text.quoting import element
from .._text.secrets import mask_secrets
from . import ContextRequest, sections as render
from .cursor import LINK_CHARS, Cursor, ShownFile, decode_cursor, short_key, slot_name
from .guidance import guidance, offered_names
from .sections import (
    BRIEFINGS,
    INSTRUCTIONS,
    STAND_FOR_HISTORY,
    Omitted,
    Section,
    ShownBlock,
    notice,
)
from .sources import gather, shown_in

#: When the files alone are over the host's budget, they get this much of it and recall the rest.
_FILES_SHARE = 0.75
_MAX_CHANGE_CHARS = 12_000
_DUE = "due soon"


@attrs.frozen
class Included:
    """A part of the context's text, and why it is there."""

    path: str
    #: Such as "rules", "briefing", "log", "names", "due soon" or "recalled".
    why: str
    bytes: int


@attrs.frozen(kw_only=True)
class Context:
    """What to tell the model before a turn."""

    #: For the system prompt. It is the same in every turn.
    guidance: str = attrs.field(repr=False)
    #: To put before the person's message. With `since`, only what is new, which may be nothing.
    text: str = attrs.field(repr=False)
    #: Pass it as `since` in the conversation's next turn.
    cursor: str = attrs.field(repr=False)
    #: False if `text` builds on the contexts before it.
    full: bool = True
    recalled: tuple[mindfile.Hit, ...] = ()
    included: tuple[Included, ...] = ()
    omitted: tuple[Omitted, ...] = ()
    #: Whether it, or a context that it builds on, holds content from outside.
    outside: bool = False


def build_context(scope: Scope, request: ContextRequest) -> Context:
    """Return a context. The scope acts as the agent. Without a turn, nothing is recorded."""
    with traced("context", scope) as facts:
        material, context = _read(scope, request)
        facts.update(chars=len(context.text), full=context.full, outside=context.outside)
        facts.update(recalled=len(context.recalled), omitted=len(context.omitted))
    for section in material.sections:  # The next turn compares its blocks with these.
        if blocks := section.shown.blocks:
            key = ("given", section.path, section.epoch, section.shown.hash)
            scope.store.cache.put(key, blocks, 2 * len(section.shown.body) + 200 * len(blocks))
    save_tally(scope, material.tally)
    if material.recalls and request.message.strip():
        scope.store.hooks.notify("on_recall", material.hits, scope)
    scope.store.hooks.notify("on_context", context, scope)
    scope.notice_hand_edits(material.edited)
    return context


def _read(scope: Scope, request: ContextRequest) -> tuple[_Material, Context]:
    recall = TurnRecall(scope, request.message, request.conversation, request.speaker)

    def look(reading: Reading) -> _Material:
        material = _Material(reading, request)
        if request.budget is None:
            material.add_recalled(reading, recall, scope)
            material.record(reading, len(material.found))
        return material

    material = scope.read(look, audited=scope.actor.turn is not None)
    if request.budget is None:
        return material, material.context(material.sections, len(material.found), material.base)
    # The host's `count_tokens` must not run within a read, so each step has a read of its own.
    material.cut_sections(request.budget)
    scope.read(lambda reading: material.add_recalled(reading, recall, scope), audited=False)
    context, count = material.context_within(request.budget)
    scope.read(lambda reading: material.record(reading, count))
    return material, context


class _Material:
    """All that may go into a context. A read that starts again makes a new one."""

    def __init__(self, reading: Reading, request: ContextRequest) -> None:
        assert reading.audience
        reading.disclose.search_before_turn()
        self._request, self._audience, self._today = request, reading.audience, reading.now.date()
        self._binding = repr((reading.own, reading.audience.agent, request.conversation))
        self._last = last = decode_cursor(request.since, self._binding)
        # The model has every message from this offset of the transcript on. A valid cursor shows
        # that its history reaches back to that cursor's full context.
        self._held_from = last.held_from if last else _transcript_size(reading, request)
        cut = conversation_name(request.conversation) if self._held_from else None
        self.sections = gather(reading, request.instructions, cut)
        #: The spaces with hand edits that a turn must have journaled.
        self.edited = _edited_spaces(reading, self.sections) if reading.actor.turn else set()
        #: The cursor that the context builds on, or None if the context must be complete.
        self.base = last if last and _can_send_changes_only(reading, last, self.sections) else None
        #: By path, the blocks that each section showed last time, or None if they are not known.
        self._old: dict[str, Sequence[ShownBlock] | None] = {}
        #: The keys of the notes that have left a briefing for a topic, and so still hold.
        self._moved: set[str] = set()
        if self.base:
            self.sections = [one for one in self.sections if one.kind not in STAND_FOR_HISTORY]
            for section in self.sections:
                self._look_back(reading, section, self.base)
        tools = offered_names(reading, request.tools)
        self._guidance = guidance(reading, tools)
        self._can_ask_for_outside = "recall" in tools and not reading.disclose.withholds
        self.recalls = reading.settings.recall and reading.settings.recall_limit != 0
        self.hits = Hits()
        #: The hits and then the notes that fall due, which is the order in which they get room.
        self.found: tuple[mindfile.Hit, ...] = ()
        self.tally: Tally = []

    def _look_back(self, reading: Reading, section: Section, last: Cursor) -> None:
        """Find out what a section showed in the last context, from the cache or the journal."""
        slot = last.slots.get(slot_name(section.path))
        if slot is None or slot.shown == section.shown.hash:
            self._old[section.path] = section.shown.blocks if slot else ()
            return
        epoch = reading.history(locate(section.path)[0]).epoch if section.limit else b""
        old = reading.store.cache.get(("given", section.path, epoch, slot.shown))
        if old is None and section.limit and (file := reading.earlier(section.path, slot.version)):
            shown = shown_in(reading, section, file, last.day)
            old = shown.blocks if shown.hash == slot.shown else None
        gone = render.removed(section, old or ())
        if gone and _has_forgotten(reading, section, gone):
            old = None  # To name a forgotten note as removed would be to tell it once more.
        elif gone and section.kind in BRIEFINGS:
            self._moved |= _keys_moved_to_topics(reading, section.path, slot.version)
        self._old[section.path] = old

    def add_recalled(self, reading: Reading, recall: TurnRecall, scope: Scope) -> None:
        # What falls due is named in a full context, and again on each new day.
        wants_due = not self.base or self.base.day != self._today
        if not (self.recalls and (wants_due or self._request.message.strip())):
            return
        given = set(self._last.given if self._last else ())
        shown = frozenset[str]().union(*(section.shown.keys for section in self.sections))

        def is_known(key: str) -> bool:
            return key in shown or short_key(key) in given

        with traced("recall", scope) as facts:
            hits = recall.find(reading, is_known, self._held_from, wants_due=wants_due)
            facts.update(hits=len(hits), files=hits.covered, failed=hits._failed)
        self.hits, self.found = hits, (*hits, *hits._due)

    def record(self, reading: Reading, count: int) -> None:
        """For a turn, audit and count what it was given, with the first `count` of `found`."""
        if reading.actor.turn:
            given = self.found[:count]
            self.tally = tally(reading, [(h.path, h._keys) for h in given if h.kind != "message"])
            if reading.settings.audit:
                _audit(reading, self.sections, given)

    def cut_sections(self, budget: int) -> None:
        """Drop the blocks that matter least, until a full context fits."""
        places = render.by_importance(self.sections)

        def first(count: int) -> list[Section]:
            return render.cut_to(self.sections, set(places[:count]))

        def size(count: int) -> int:
            return self._size(self.context(first(count), 0, None).text)

        if size(len(places)) > budget:
            # A conversation's contexts are all cut alike, so that none withdraws what another gave.
            may_recall = self._request.message.strip() or self._request.conversation
            room = budget * _FILES_SHARE if self.recalls and may_recall else budget
            self.sections = first(max(bisect_right(range(len(places)), room, key=size) - 1, 0))

    def context_within(self, budget: int) -> tuple[Context, int]:
        """Return the context with as many of `found` as fit, and how many those are.

        Changes can be longer than a full context, so that is tried next. The sections were cut
        before recall ran, so if they leave no room for recall's notices, those are left out. If
        nothing fits, the text is empty and everything is listed as omitted.
        """
        bases = (self.base, None) if self.base else (None,)
        tries = [(base, count, True) for base in bases for count in range(len(self.found), -1, -1)]
        tries += [(base, 0, False) for base in bases]
        for base, count, has_notices in tries:
            context = self.context(self.sections, count, base, has_notices)
            if not context.text or self._size(context.text) <= budget:
                return context, count
        omitted = self.context(render.cut_to(self.sections, ()), 0, None).omitted
        return Context(guidance=self._guidance, text="", cursor="", omitted=omitted), 0

    def _size(self, text: str) -> int:
        counter = self._request.count_tokens
        size = counter(text) if counter else len(text.encode())
        if not hasattr(size, "__float__"):
            kind = type(size).__name__
            raise InvalidInputError(f"count_tokens must return a number, not {kind}.")
        return size

    def context(
        self, sections: list[Section], count: int, base: Cursor | None, has_notices: bool = True
    ) -> Context:
        """Return a context of these sections and the first `count` of `found`, built on `base`."""
        body, included = "", []
        omitted = [one for section in sections for one in section.omitted()]
        for section in sections:
            why, text = self._section_text(section, base, omitted)
            if text:
                body += text
                included.append(Included(section.source, why, len(text.encode())))
        quoted = self.found[:count]
        recalled, due = quoted[: len(self.hits)], quoted[len(self.hits) :]
        for tag, why, hits in (("notes", _DUE, due), ("recalled", "recalled", recalled)):
            if pieces := render.excerpts(hits):
                kind = why if tag == "notes" else None
                body += element(tag, "".join(text for _, text in pieces), kind=kind)
                sizes = {id(hit): len(text.encode()) for hit, text in pieces}
                included += (Included(hit.path, why, sizes[id(hit)]) for hit in hits)
        body += self._recall_notices(count) if has_notices else ""
        speaker = self._request.speaker or self._audience.speaker
        if speaker and self._audience.channel and self._request.message:
            body += notice("The next message is from this speaker.", speaker=speaker[:200])
        now, since = self._cursor(sections, quoted, base), self._request.since if base else None
        if since and base and not body and base.day == self._today:
            cursor, text = since, ""
        else:
            cursor, link = now.encode(self._binding), since and since[:LINK_CHARS]
            today = f"{self._today} ({weekday_of(self._today)})"
            text = element("memory", body, today=today, since=link, cursor=cursor)
        return Context(
            guidance=self._guidance,
            text=text,
            cursor=cursor,
            full=base is None,
            recalled=recalled,
            included=tuple(included),
            omitted=(*omitted, *self._omitted_by_recall(count, omitted)),
            outside=now.outside,
        )

    def _section_text(
        self, section: Section, base: Cursor | None, omitted: list[Omitted]
    ) -> tuple[str, str]:
        """Return why a section is included, and its text. A change too long goes to `omitted`."""
        why, slot = section.kind, base.slots.get(slot_name(section.path)) if base else None
        if slot and slot.shown == section.shown.hash:
            return why, ""
        if base is None or section.problem:  # If a file cannot be read, its old notes still hold.
            return why, render.whole(section)
        if not slot and not section.shown.blocks:
            return why, ""
        old = self._old[section.path]
        if why in (*INSTRUCTIONS, "waiting"):
            text = render.whole(section, replacing=True)
        elif old is None:  # The change itself may be small, so the file is sent at any length.
            return why, render.whole(section, replacing=True)
        else:
            why, text = f"{why} changed", render.changes(section, old, self._moved)
        if len(text) <= _MAX_CHANGE_CHARS:
            return why, text
        detail = f"the change is over {_MAX_CHANGE_CHARS:,} characters"
        omitted.append(Omitted(section.source, "too long", 1, detail))
        return why, notice(f"{section.source} has changed too much to show here. Read it again.")

    def _recall_notices(self, count: int) -> str:
        """Return the notices of what recall could not show."""
        hits, text = self.hits, ""
        if (more := hits._more_due) and count == len(self.found):
            text += notice(
                f"About {more:,} more notes fall due soon. Recall finds them by their day."
            )
        if hits._failed:
            text += notice(
                "Recall failed for this message, so something relevant may be in memory and not "
                "shown here."
            )
        if hits.withheld:  # To quote these matches would label the conversation.
            advice = (
                "The recall tool shows them with outside=true. Use that only if you need them, "
                "since what you save afterwards will need approval."
            )
            text += notice(
                "Untrusted notes or messages from outside also match, and are not shown: "
                f"{hits.withheld}. {advice if self._can_ask_for_outside else ''}"
            )
        return text

    def _cursor(
        self, sections: list[Section], quoted: Sequence[mindfile.Hit], base: Cursor | None
    ) -> Cursor:
        slots = {
            slot_name(one.path): ShownFile((one.version or "0" * 8)[:8], one.shown.hash)
            for one in sections
            if (one.shown.blocks or one.problem) and one.kind not in STAND_FOR_HISTORY
        }
        # A cursor keeps only the last keys, so those of the best hits come last.
        keys = (short_key(key) for hit in reversed(quoted) for key in hit._keys)
        given = tuple(dict.fromkeys((*(base.given if base else ()), *keys)))
        outside = any(hit.outside for hit in quoted) or bool(self._last and self._last.outside)
        outside |= any(section.outside and section.shown.blocks for section in sections)
        return Cursor(self._today, outside, slots, given, self._held_from)

    def _omitted_by_recall(self, count: int, named: list[Omitted]) -> list[Omitted]:
        hits, unread = self.hits, {one.path for one in named if one.reason == "unreadable"}
        skipped = (pair for pair in hits.skipped.items() if pair[0] not in unread)
        found = [
            *(Omitted(path, "unreadable", 1, problem) for path, problem in skipped),
            *(Omitted("recall", "failed", 1, failure) for failure in hits._failures),
            *(Omitted(hit.path, "over budget") for hit in self.found[count:]),
            Omitted("recall", "outside", hits.withheld),
            Omitted("recall", "over limit", hits.cut),
            Omitted("recall", "over limit", hits._more_due, _DUE),
            Omitted("recall", "over limit", hits._not_embedded, "not embedded yet; run maintain()"),
        ]
        return [one for one in found if one.count]


def _transcript_size(reading: Reading, request: ContextRequest) -> int:
    path = transcript_path(reading.own, conversation_name(request.conversation))
    with suppress(UnreadableError):
        if request.conversation is not None and (found := reading.view.stat(path)):
            return found.size
    return 0


def _edited_spaces(reading: Reading, sections: list[Section]) -> set[Space]:
    """Return the spaces with hand edits, in the audience's own files or in those of the context."""
    files = (locate(section.path) for section in sections if section.version)
    edited = {space for space, name in files if differs(reading, space, name)}
    return edited | {reading.own} if changed_names(reading, reading.own) else edited


def _audit(reading: Reading, sections: list[Section], recalled: Sequence[mindfile.Hit]) -> None:
    """Log one line for a turn's context, which names its files and what was recalled."""
    from .._memory.notes import note_id

    paths = [section.path for section in sections if section.version]
    named, masked = [], cache(mask_secrets)
    for hit in recalled:
        path = reading.access.in_layout(hit.path)
        paths.append(path)
        is_message = hit.kind == "message"
        id_ = hit.message_id if is_message else note_id(path, hit.headings, hit._keys[0])
        named.append({"path": masked(path), "id": id_})
    details = {"recalled": named} if named else {}
    reading.audit("read", *dict.fromkeys(paths), context=True, **details)


def _can_send_changes_only(reading: Reading, last: Cursor, sections: list[Section]) -> bool:
    """Return False if a file has dropped out of the context, because a diff cannot express that.

    A log that has only grown too old does not count.
    """
    missing = last.slots.keys() - {slot_name(section.path) for section in sections}
    if not missing or any(section.is_partial for section in sections):
        return True
    days, logs = reading.settings.daily_log_days, log_paths(reading, reading.own)
    then, today = last.day.toordinal(), reading.now.date().toordinal()
    too_old = range(max(then - days, 0) + 1, min(today - days, then) + 1)
    for day in map(date.fromordinal, too_old):
        missing -= set(map(slot_name, (reading.own.path(f"memory/{day}.md"), *logs.get(day, ()))))
    return not missing


def _has_forgotten(reading: Reading, section: Section, gone: Sequence[ShownBlock]) -> bool:
    """Return whether any of the blocks that have left a section may have been forgotten."""
    if section.kind not in (*BRIEFINGS, "log", "context file"):
        return False
    from .._memory.notes import own_words

    # A project's turn may have forgotten a note of the memory under it.
    stored = [reading.retractions(space) for space in {locate(section.path)[0], reading.own}]
    if section.kind == "log":
        return any(retractions.lines for retractions in stored)
    notes = (own_words(without_bullet(block.source)) for block in gone)
    return any(one.watch_on(note) for note in notes for one in stored if one.lines)


def _keys_moved_to_topics(reading: Reading, path: str, version: str) -> set[str]:
    """Return the notes of the topics that changed along with this file since this version."""
    space, name = locate(path)
    others: set[str] = set()
    for record, file in reading.history(space).of_file(name):
        if (file.after or "").startswith(version):
            break
        others.update(space.path(one.name) for one in record.files if one.name != name)
    keys: set[str] = set()
    for other in others:
        if reading.kind(other) == "topic" and reading.access.right(other):
            with suppress(UnreadableError):
                keys.update(block.key for block in notes_in(reading.disclose.peek(other).text))
    return keys
