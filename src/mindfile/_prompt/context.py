"""A turn's context: the files of every turn, less what the agent has, plus what is recalled."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from functools import cache
from typing import NamedTuple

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
from .._memory.recall_counter import Tally, save_tally, tally
from .._prompt.guidance import offered_names
from .._recall.hits import Hits
from .._recall.recall import TurnRecall
from .._text.blocks import without_bullet
from .._text.quoting import element
from .._text.secrets import mask_secrets
from . import render
from .cursor import LINK_CHARS, Cursor, Slot, decode_cursor, short_key, slot_name
from .guidance import guidance
from .render import RenderedSection
from .sections import (
    STAND_FOR_HISTORY,
    WAITING,
    ContextRequest,
    Omitted,
    Section,
    ShownBlock,
    by_importance,
    cut_to,
)
from .sources import gather, keys_moved_to_topics, logs_rolled_out, shown_in

#: When the files alone are over the host's budget, they get this much of it and recall the rest.
_STANDING_SHARE = 0.75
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


class _Standing(NamedTuple):
    sections: list[Section]
    #: What each changed section showed last time; None where that is not known.
    old: dict[str, Sequence[ShownBlock] | None]
    #: The keys of the notes that left a section for a topic, and so still hold.
    moved: set[str]
    #: What the context builds on; None if it must be complete.
    last: Cursor | None
    today: date
    guidance: str
    recalls: bool
    #: Whether the agent could get what recall holds back.
    can_ask: bool
    #: Where in the transcript the messages start that the model surely has.
    held_from: int


class ContextBuilder:
    def __init__(self, scope: Scope, request: ContextRequest) -> None:
        """`scope` acts as the agent; without a turn, nothing is recorded."""
        self._scope, self._request = scope, request
        self._binding = repr(
            (scope.own, scope.audience and scope.audience.agent, request.conversation)
        )
        self._last = decode_cursor(request.since, self._binding)
        #: For a turn: the spaces with hand edits that the journal has yet to see.
        self.edited: set[Space] = set()
        self._tally: Tally = []

    def build(self) -> Context:
        scope = self._scope
        with traced("context", scope) as facts:
            context, hits = self._build()
            facts.update(chars=len(context.text), full=context.full, outside=context.outside)
            facts.update(recalled=len(context.recalled), omitted=len(context.omitted))
        save_tally(scope, self._tally)
        if hits is not None and self._request.message.strip():
            scope.store.hooks.notify("on_recall", hits, scope)
        scope.store.hooks.notify("on_context", context, scope)
        return context

    def _build(self) -> tuple[Context, Hits | None]:
        request, scope = self._request, self._scope
        recall = TurnRecall(scope, request.message, request.conversation, request.speaker)

        def find(reading: Reading, standing: _Standing) -> Hits | None:
            given = set(self._last.given if self._last else ())
            keys = frozenset[str]().union(*(section.shown.keys for section in standing.sections))
            # What falls due is named in a full context, and again on each new day.
            wants_due = not standing.last or standing.last.day != standing.today
            if not (standing.recalls and (wants_due or request.message.strip())):
                return None
            with traced("recall", scope) as facts:
                hits = recall.find(
                    reading,
                    lambda key: key in keys or short_key(key) in given,
                    standing.held_from,
                    wants_due=wants_due,
                )
                facts.update(hits=len(hits), files=hits.covered, failed=hits._failed)
            return hits

        def record(reading: Reading, standing: _Standing, given: Sequence[mindfile.Hit]) -> None:
            _audit(reading, standing, given)
            if scope.actor.turn is not None:
                notes = [(hit.path, hit._keys) for hit in given if hit.kind != "message"]
                self._tally = tally(reading, notes)

        def look(reading: Reading) -> tuple[_Standing, Hits | None]:
            standing = self._standing(reading)
            if request.budget is not None:
                return standing, None
            hits = find(reading, standing)
            record(reading, standing, _in_order(hits))
            return standing, hits

        standing, hits = scope.read(look, audited=scope.actor.turn is not None)
        if request.budget is None:
            context = self._context(standing, hits, len(_in_order(hits)), standing.last)
        else:  # The host's counter runs between reads, so that no lock can be held.
            standing = self._fitted(standing, request.budget)
            hits = scope.read(lambda reading: find(reading, standing), audited=False)
            context = self._within_budget(standing, hits, request.budget)
            count = sum(part.why in ("recalled", _DUE) for part in context.included)
            scope.read(lambda reading: record(reading, standing, _in_order(hits)[:count]))
        for section in standing.sections:
            units, key = section.shown.units, _units_key(section, section.shown.digest)
            if units and scope.store.cache.get(key) is None:
                scope.store.cache.put(key, units, 2 * len(section.shown.body) + 200 * len(units))
        return context, hits

    def _standing(self, reading: Reading) -> _Standing:
        reading.disclose.search_before_turn()
        stem, held_from = conversation_name(self._request.conversation), self._held_from(reading)
        sections = gather(reading, self._request.instructions, stem if held_from else None)
        files = [section.path for section in sections if section.version]
        if reading.actor.turn is not None:
            self.edited = {s for s, name in map(locate, files) if differs(reading, s, name)}
            self.edited |= {reading.own} if changed_names(reading, reading.own) else set()
        last = (
            self._last
            if self._last and _can_send_changes_only(reading, self._last, sections)
            else None
        )
        if last:
            sections = [section for section in sections if section.kind not in STAND_FOR_HISTORY]
        old = {s.path: self._old_units(reading, s) for s in sections} if last else {}
        moved = _moved(reading, last, sections, old) if last else set()
        settings = reading.settings
        recalls = settings.recall and settings.recall_limit != 0
        tools = offered_names(reading, self._request.tools)
        can_ask = "recall" in tools and not reading.disclose.withholds
        today, told = reading.now.date(), guidance(reading, tools)
        return _Standing(sections, old, moved, last, today, told, recalls, can_ask, held_from)

    def _held_from(self, reading: Reading) -> int:
        """Return where in the transcript the messages start that the model surely has.

        A valid cursor shows that its history reaches back to that cursor's full context.
        """
        conversation = self._request.conversation
        if self._last or conversation is None:
            return self._last.held_from if self._last else 0
        with suppress(UnreadableError):
            path = transcript_path(reading.own, conversation_name(conversation))
            return found.size if (found := reading.view.stat(path)) else 0
        return 0

    def _old_units(self, reading: Reading, section: Section) -> Sequence[ShownBlock] | None:
        assert self._last
        slot = self._last.slots.get(slot_name(section.path))
        if slot is None or slot.shown == section.shown.digest[:8]:
            return section.shown.units if slot else ()
        units: Sequence[ShownBlock] | None = reading.store.cache.get(
            _units_key(section, slot.shown)
        )
        if units is None and section.kind not in ("names", WAITING):
            file = reading.earlier(section.path, slot.version)
            shown = shown_in(reading, section, file, self._last.day) if file else None
            units = shown.units if shown and shown.digest[:8] == slot.shown else None
        if units and _lost_what_is_forgotten(reading, section, units):
            return None  # To name it as removed would be to tell it once more.
        return units

    def _fitted(self, standing: _Standing, budget: int) -> _Standing:
        """Cut what matters least until a full context fits."""
        places = by_importance(standing.sections)

        def first(count: int) -> _Standing:
            return standing._replace(sections=cut_to(standing.sections, set(places[:count])))

        def size(count: int) -> int:
            return self._size(self._context(first(count), None, 0, None).text)

        total = len(places)
        if size(total) <= budget:
            return standing
        # All contexts of a conversation are cut alike, so that none withdraws what one has given.
        will_recall = standing.recalls and (
            self._request.message.strip() or self._request.conversation
        )
        room = budget * _STANDING_SHARE if will_recall else budget
        return first(max(bisect_right(range(total), room, key=size) - 1, 0))

    def _within_budget(self, standing: _Standing, hits: Hits | None, budget: int) -> Context:
        for last in dict.fromkeys([standing.last is not None, False]):
            for count in range(len(_in_order(hits)), -1, -1):
                context = self._context(standing, hits, count, standing.last if last else None)
                if not context.text or self._size(context.text) <= budget:
                    return context
        nothing = standing._replace(sections=cut_to(standing.sections, ()))
        omitted = self._context(nothing, hits, 0, None).omitted
        return Context(guidance=standing.guidance, text="", cursor="", omitted=omitted)

    def _size(self, text: str) -> int:
        counter = self._request.count_tokens
        size = counter(text) if counter else len(text.encode())
        if not hasattr(size, "__float__"):
            kind = type(size).__name__
            raise InvalidInputError(f"count_tokens must return a number, not {kind}.")
        return size

    def _context(
        self, standing: _Standing, hits: Hits | None, count: int, last: Cursor | None
    ) -> Context:
        """Return the context with the first `count` of the hits and of the notes that fall due."""
        quoted = _in_order(hits)[:count]
        recalled, due = quoted[: len(hits or ())], quoted[len(hits or ()) :]
        parts = [part for s in standing.sections if (part := _part(s, standing, last)).text]
        included = [Included(part.source, part.why, len(part.text.encode())) for part in parts]
        body = "".join(part.text for part in parts)
        for tag, why, some in (("notes", _DUE, due), ("recalled", "recalled", recalled)):
            if pieces := render.excerpts(some):
                kind = why if tag == "notes" else None
                body += element(tag, "".join(text for _, text in pieces), kind=kind)
                sizes = {id(hit): len(text.encode()) for hit, text in pieces}
                included += (Included(hit.path, why, sizes[id(hit)]) for hit in some)
        if hits is not None and hits._more_due and count == len(_in_order(hits)):
            body += render.more_due(hits._more_due)
        if hits is not None and hits._failed:
            body += render.RECALL_FAILED
        if hits is not None and hits.withheld:
            body += render.held_back(hits.withheld, standing.can_ask)
        audience = self._scope.audience
        if audience and audience.channel and self._request.message:
            speaker = self._request.speaker or audience.speaker
            body += render.speaker_notice(speaker) if speaker else ""
        slots = {
            slot_name(s.path): Slot((s.version or "0" * 8)[:8], s.shown.digest[:8])
            for s in standing.sections
            if (s.shown.units or s.problem) and s.kind not in STAND_FOR_HISTORY
        }
        given = (
            *(last.given if last else ()),
            *(short_key(k) for hit in reversed(quoted) for k in hit._keys),
        )
        outside = any(hit.outside for hit in quoted) or bool(self._last and self._last.outside)
        outside |= any(section.outside and section.shown.units for section in standing.sections)
        now = Cursor(
            standing.today, outside, slots, tuple(dict.fromkeys(given)), standing.held_from
        )
        since = self._request.since if last else None
        if since and last and not body and last.day == now.day:
            cursor, text = since, ""
        else:
            cursor, link = now.encode(self._binding), since and since[:LINK_CHARS]
            today = f"{standing.today} ({weekday_of(standing.today)})"
            text = element("memory", body, today=today, since=link, cursor=cursor)
        omitted = [one for section in standing.sections for one in render.omitted_in(section)]
        omitted += [one for part in parts for one in part.omitted]
        omitted += _omitted_by_recall(hits, count, omitted) if hits is not None else ()
        return Context(
            guidance=standing.guidance,
            text=text,
            cursor=cursor,
            full=last is None,
            recalled=recalled,
            included=tuple(included),
            omitted=tuple(omitted),
            outside=outside,
        )


def _in_order(hits: Hits | None) -> tuple[mindfile.Hit, ...]:
    """Return all that recall has for a context, in the order in which it gets room."""
    return () if hits is None else (*hits, *hits._due)


def _audit(reading: Reading, standing: _Standing, recalled: Sequence[mindfile.Hit]) -> None:
    """Log one line for a turn's context, which names its files and what was recalled."""
    if reading.actor.turn is None or not reading.settings.audit:
        return
    from .._memory.notes import note_id

    paths = [section.path for section in standing.sections if section.version]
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
    return missing <= set(map(slot_name, logs_rolled_out(reading, last.day)))


def _lost_what_is_forgotten(reading: Reading, section: Section, old: Sequence[ShownBlock]) -> bool:
    if not section.kind.endswith(("briefing", "log", "context file")):
        return False
    from .._memory.notes import own_words

    # A project's turn may have forgotten a note of the memory under it.
    stored = [reading.retractions(space) for space in {locate(section.path)[0], reading.own}]
    gone = render.gone(section, old) if any(one.lines for one in stored) else []
    if section.kind == "log":
        return bool(gone)
    return any(r.watch_on(own_words(without_bullet(unit.source))) for unit in gone for r in stored)


def _moved(
    reading: Reading,
    last: Cursor,
    sections: list[Section],
    old: dict[str, Sequence[ShownBlock] | None],
) -> set[str]:
    keys: set[str] = set()
    for section in sections:
        units = old[section.path] if section.kind.endswith("briefing") else None
        if units and units is not section.shown.units and render.gone(section, units):
            version = last.slots[slot_name(section.path)].version
            keys |= keys_moved_to_topics(reading, section.path, version)
    return keys


def _part(section: Section, standing: _Standing, last: Cursor | None) -> RenderedSection:
    slot = last.slots.get(slot_name(section.path)) if last else None
    if last is None:
        return render.whole(section)
    is_empty = not (section.shown.units or section.problem)
    is_unchanged = slot.shown == section.shown.digest[:8] if slot else is_empty
    if is_unchanged:
        return RenderedSection(section.source, section.kind, "")
    if section.problem:  # The file cannot be read, but its notes still hold.
        return render.whole(section)
    return render.changed(section, standing.old[section.path], standing.moved)


def _units_key(section: Section, shown_digest: str) -> tuple[object, ...]:
    return ("given", section.path, section.epoch, shown_digest[:8])


def _omitted_by_recall(hits: Hits, count: int, named: list[Omitted]) -> list[Omitted]:
    unread = {one.path for one in named if one.reason == "unreadable"}
    found = [Omitted(p, "unreadable", 1, why) for p, why in hits.skipped.items() if p not in unread]
    found += [Omitted("recall", "failed", 1, notice) for notice in hits._failures]
    found += [Omitted(hit.path, "over budget") for hit in _in_order(hits)[count:]]
    counted = [
        Omitted("recall", "outside", hits.withheld),
        Omitted("recall", "over limit", hits.cut),
        Omitted("recall", "over limit", hits._more_due, "due soon"),
        Omitted("recall", "over limit", hits._not_embedded, "not embedded yet; run maintain()"),
    ]
    return found + [one for one in counted if one.count]
