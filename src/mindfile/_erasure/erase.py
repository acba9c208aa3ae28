"""Erasing a person or an agent: their spaces, their messages in channels, and their id.

An erasure makes two commits. The first stores a mark that stops their turns (see
`_core/erased.py`). The second deletes their own spaces, and sweeps every other space with an
`IdRule`. What others wrote about them is not guessed at: it stays, and the result names its files.
"""

from __future__ import annotations

import json
import os
import re
import tomllib
from collections.abc import Iterator
from copy import deepcopy
from typing import Any, Literal, NamedTuple

import tomli_w

from .._core.erased import new_mark
from .._core.history import is_transcript
from .._core.reading import Reading
from .._core.scope import Scope
from .._format.config import ChannelRoster, decode_roster
from .._format.identity import Owner, speaker_of
from .._format.layout import (
    CONVERSATIONS,
    ROOT,
    SETTINGS_FILE,
    Space,
    all_spaces,
    digest_path,
    home_of,
    person_of,
    space_of_folder,
    stem_of,
)
from .._format.records import Record, to_json
from .._format.stored import LIBRARY, DataKind, Treatment, data_kind
from .._format.transcripts import Message, decode_message, messages_in
from .._recall.indexes import forget_spaces
from .._text.diffs import split_lines
from .._text.names import id_of_name, name_of_id
from ..storage import Put
from ..storage._folder.disk import links_under
from ..storage._protocol import folder_of
from .holdings import Holdings, areas, everything, rewound_messages, spaces_under
from .redact import changed_data, is_own_reason
from .run import Erasure, ErasureRule, ErasureRun, RemnantKind, carry_out
from .sweep import Sweep

ERASED = "erased"
#: An earlier release kept hashes of people's ids here.
_REFERRERS = ROOT.data("referrers")
#: Splits TOML into its tables. Comments above a table or at the end are a piece of their own.
_TABLE_START = re.compile(r"(?m)^((?:#.*(?:\n|\Z))*)(?=[ \t]*\[[^\n,]*\][ \t]*(?:#.*)?$|\Z)")


class Subject(NamedTuple):
    """The person or the agent who is erased."""

    kind: Literal["person", "agent"]
    id: str

    @property
    def by(self) -> str:
        """Their name as an author in the journal, such as `person:ann`."""
        return f"{self.kind}:{self.id}"

    @property
    def top(self) -> Space:
        """The space that is named after them, such as `people/ann` or `agents/support`."""
        return person_of(self.id) if self.kind == "person" else home_of(self.id)

    def owns(self, space: Space) -> bool:
        """Return whether the space is theirs, and so is deleted with them."""
        if self.kind == "agent":
            return space.agent_folder == name_of_id(self.id)
        return (space.root + "/").startswith(self.top.root + "/")

    def said(self, message: Message) -> bool:
        """Return whether they sent the message."""
        if self.kind == "agent":
            return message.speaker == self.id and message.role in ("agent", "other_agent")
        return is_from_person(message, self.id)


def is_from_person(message: Message, person: str | Owner) -> bool:
    """Return whether this person said the message, whatever name was shown for them.

    A turn knows who speaks, so its `speaker` counts only if it has recorded no other id. Of a
    message that the host added by itself, the `speaker` may be an id too.
    """
    is_certain = message.turn and message.person
    ids = [message.person] if is_certain else [message.person, message.speaker]
    return speaker_of(person) in ids and message.role in ("person", "outside")


class IdRule(ErasureRule):
    """Takes an erased id, and the messages that it sent, out of the spaces that stay."""

    def __init__(self, who: Subject, gone: list[Space]) -> None:
        self.who = who
        self._keys = {space.key for space in gone}
        #: The id as JSON spells it, with and without escapes, and as a folder's name does.
        self._forms = {to_json(who.id).decode()[1:-1], json.dumps(who.id)[1:-1], name_of_id(who.id)}
        self._word = re.compile(rf"(?<![\w@.-]){re.escape(who.id)}(?![\w@-]|\.\w)")
        #: Their id, and the names that were shown for them in channels.
        self.names = {who.id}
        #: The paths of the digests and learning diaries that may repeat what they said.
        self.summaries: set[str] = set()

    def drops(self, space: Space, name: str) -> bool:
        return space.path(name) in self.summaries

    def concerns(self, space: Space, name: str) -> bool:
        is_shared = space.kind == "channel" and is_transcript(space, name)
        return is_shared or (space, name) == (ROOT, SETTINGS_FILE)

    def text(self, space: Space, name: str, text: str) -> str:
        if space == ROOT:
            return _toml_without(self.who, text)
        if not self._is_named(text):
            return text
        return "".join(line for line in split_lines(text) if not self._is_theirs(line))

    def record(self, space: Space, record: Record) -> Record:
        spaces = tuple(key for key in record.spaces if key not in self._keys)
        reason = record.reason
        return record._replace(
            by=ERASED if record.by == self.who.by else record.by,
            reason=reason if is_own_reason(reason) else self._word.sub(ERASED, reason),
            files=tuple(file for file in record.files if not self.drops(space, file.name)),
            origin=None if record.origin in self._keys else record.origin,
            spaces=spaces if len(spaces) > 1 else (),
        )

    def data(self, space: Space, path: str, text: str) -> str | None:
        if path in self.summaries:
            return None
        kind = data_kind(path)
        if kind is DataKind.MEMBERS:
            return _members_without(self.who, text)
        if kind is DataKind.SETTINGS:
            return _accepted_without(self.who, text)
        if not self._is_named(text):
            return text
        kept = changed_data(path, text, self._field, self._unless_named)
        return None if kind.erase == "withdraw" and kept != text else kept

    def treatment(self, kind: DataKind) -> Treatment:
        return kind.erase

    def is_in_damaged(self, space: Space, line: str) -> bool:
        return self._is_named(line)

    def _is_theirs(self, line: str) -> bool:
        """Return whether a line of a transcript is a message that they sent."""
        message = decode_message(line.encode()) if self._is_named(line) else None
        return message is not None and self.who.said(message)

    def _is_named(self, text: str) -> bool:
        """Test quickly whether a text may hold the id. Most do not, and need not be decoded."""
        return any(form in text for form in self._forms)

    def _unless_named(self, damaged: str) -> str:
        """Return a damaged line of JSON as it is, or nothing if it names them or their folder."""
        marks = (to_json(self.who.by).decode(), *(self.who.top.root + end for end in "/="))
        return "" if any(mark in damaged for mark in marks) else damaged

    def _field(self, key: str, value: str) -> str:
        """Return `erased` for a string of JSON that is their id or a path of theirs."""
        kind, id_ = self.who
        holds_ids = key in (kind, "people" if kind == "person" else "agents")
        is_theirs = "\n" not in value and (
            self.who.owns(space_of_folder(value) or ROOT) or self._spells(value)
        )
        return (
            ERASED if value == self.who.by or (holds_ids and value == id_) or is_theirs else value
        )

    def _spells(self, path: str) -> bool:
        """Return whether a path holds the id as it was typed, rather than as a folder's name.

        The audit log records a refused path just so, as in `people/Ann@example.com/ABOUT.md`.
        """
        kind, id_ = self.who
        # If the id is also a valid folder name, such a path may be someone else's.
        is_a_folder = id_of_name(id_.partition("/")[0]) is not None
        top = "people" if kind == "person" else "agents"
        return not is_a_folder and f"/{top}/{id_}/" in f"/{path}/"


def erase(scope: Scope, who: Subject, *, dry_run: bool) -> Erasure:
    """Erase a person or an agent, or with `dry_run`, only report what would go."""
    top = who.top

    def plan(work: ErasureRun) -> None:
        draft, held = work.draft, everything(work.draft.view)
        gone = [space for space in held if who.owns(space)]
        kept = [s for s in held if not who.owns(s) and work.can_sweep(s, held[s])]
        work.rule = rule = IdRule(who, gone)
        tops = [top.root]
        if who.kind == "agent":
            tops += [space.path(top.root) for space in held if space.kind == "person"]
        tops += [space.root for space in gone if space.project_folder]
        _find_links(work, tops)
        for space in gone:
            _remove(work, space, held[space])
        for space in (one for one in kept if one.kind == "channel"):
            _find_conversations(work, rule, space, held[space])
        for space in kept:
            Sweep(work, space, held[space]).run()
            _note_mentions(work, rule, space, held[space])
        # Their own journals are gone, so the workspace's journal records the erasure.
        if (draft.steps or work.links) and ROOT not in work.entries:
            draft.keep(ROOT, *draft.history(ROOT).append([work.record_in(ROOT)]))
        draft.keep(ROOT, new_mark(draft.view, top))
        if (old_list := draft.view.read(_REFERRERS)) is not None:
            draft.keep(ROOT, Put(_REFERRERS, None, old_list))
        places = ["", *(f"{LIBRARY}/{area}/" for area in areas(draft.view))]
        work.folders.update(place + folder for place in places for folder in tops)
        work.indexes.update([top, *gone, *(s for s in held if s.kind == "channel")])
        work.note_repositories(held.values())
        advice = "What others wrote about them in channels and the wiki stays, as do pages and "
        work.leaves("channel", None, advice + "notes that they added there. Purge those by text.")

    homes: list[Space] = []
    if dry_run is False:
        homes, channels = scope.read(lambda reading: _spaces_of_turns(reading, who))
        # Stop their turns first. Taking these locks waits for the writes that are under way, so
        # the search finds all that those have stored.
        spaces = [ROOT, top, *homes, *channels]
        scope.change("erase", lambda draft: draft.keep(ROOT, new_mark(draft.view, top)), spaces)
        # Once the spaces are gone, a run that follows a crash could not name their indexes.
        forget_spaces(scope.store, homes)
    return carry_out(scope, "erase", plan, dry_run, [top, *homes])


def _spaces_of_turns(reading: Reading, who: Subject) -> tuple[list[Space], list[Space]]:
    """Return the private homes and the channels to which a turn of theirs may be writing."""
    view, spaces = reading.view, all_spaces(reading.view)
    if who.kind == "person":
        people = [who.top]
        agents = {s.agent_folder for s in (*spaces, *spaces_under(view, people[0].path("agents")))}
    else:
        people, agents = spaces_under(view, "people"), {name_of_id(who.id)}
    homes = [Space("private", p.path(f"agents/{a}")) for p in people for a in agents if a]
    homes += [space for space in spaces if space.project_folder and who.owns(space)]
    return homes, [space for space in spaces if space.kind == "channel"]


def _find_links(work: ErasureRun, tops: list[str]) -> None:
    """Find the links in the folders that go. What they lead to is another tool's, and stays."""
    if workspace := folder_of(work.draft.store.backend):
        for link in (link for top in tops for link in links_under(workspace / top)):
            path = link.relative_to(workspace).as_posix()
            work.links[path] = link
            work.removed.append(path)
            advice = f"Only the link to it, {path}, is removed. Delete it yourself if it is theirs."
            work.leaves("copy", os.path.realpath(link), advice)


def _remove(work: ErasureRun, space: Space, held: Holdings) -> None:
    """Delete all files of one of their spaces, apart from those that lie behind a link."""
    work.records += sum(1 for _ in work.draft.history(space).oldest_first())
    linked = tuple(f"{link}/" for link in work.links)
    for path, stat in (held.files | held.data).items():
        if not f"{path}/".startswith(linked) and (data := work.read(path, stat)) is not None:
            work.draft.write_unjournaled(space, Put(path, None, data))
            if path in held.files:
                work.removed.append(path)


def _find_conversations(work: ErasureRun, rule: IdRule, space: Space, held: Holdings) -> None:
    """Tell the rule in which conversations of a channel they spoke, even if that was rewound."""
    said = list(rewound_messages(work.draft, space))
    for path, stat in held.files.items():
        if is_transcript(space, name := space.name(path)):
            said += [(name, one) for _, _, one in messages_in(work.read(path, stat) or b"")]
    for name, message in said:
        if rule.who.said(message):
            rule.names.update(filter(None, [message.speaker]))
            rule.summaries.add(digest_path(space, stem_of(name)))
            rule.summaries.add(space.data(f"{CONVERSATIONS}/{stem_of(name)}.diary"))


def _note_mentions(work: ErasureRun, rule: IdRule, space: Space, held: Holdings) -> None:
    """Report each file that will still have their id or name as a word."""
    names = "|".join(map(re.escape, sorted(rule.names)))
    word = re.compile(rf"(?<![^\W_])(?:{names})(?![^\W_])", re.IGNORECASE)
    for path, stat in held.files.items():
        name = space.name(path)
        if rule.drops(space, name):
            continue
        text = work.text(path, stat)
        kept = rule.text(space, name, text) if rule.concerns(space, name) else text
        if word.search(kept) or word.search(name):
            kind: RemnantKind = "channel" if space.kind == "channel" else "copy"
            work.leaves(kind, path, "It mentions their id or name. Purge what it says by its text.")


def _members_without(who: Subject, text: str) -> str:
    """Return `members.json` without the id."""
    gone = ChannelRoster((who.id,), ()) if who.kind == "person" else ChannelRoster((), (who.id,))
    old = decode_roster(text.encode())
    return text if (new := old.without(gone)) == old else new.encode().decode()


def _accepted_without(who: Subject, text: str) -> str:
    """Return the settings that were stored through the library, without the id."""
    old = json.loads(text or "{}")
    new = _without(who, old)
    return text if new == old else json.dumps(new, ensure_ascii=False, indent=1) + "\n"


def _toml_without(who: Subject, text: str) -> str:
    """Return `mindfile.toml`, or one table of it, without the id.

    A person wrote the file, so as much as possible of its text and comments is kept. It is written
    anew only if each smaller edit would leave the id or change another setting.
    """
    old = _parsed(text)
    if old is None or (new := _without(who, old)) == old:
        return text
    for edited in _small_edits(who, text):
        kept = _parsed(edited)
        if kept is not None and _without(who, kept) == kept and _bare(kept) == _bare(new):
            return edited
    return tomli_w.dumps(new)


def _small_edits(who: Subject, text: str) -> Iterator[str]:
    """Yield the edits to try: each table by itself, and for one table, dropping it or one line."""
    tables, lines = list(filter(None, _TABLE_START.split(text))), split_lines(text)
    if len(tables) > 1:
        yield "".join(_toml_without(who, table) for table in tables)
    else:
        yield ""
        yield from ("".join(lines[:at] + lines[at + 1 :]) for at in range(len(lines)))


def _without(who: Subject, settings: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of the settings with no table, owner or mount that names the id."""
    settings = deepcopy(settings)
    agents = _table(settings, "agents")
    if who.kind == "agent":
        agents.pop(who.id, None)
    for own in (_table(agents, agent) for agent in agents):
        if who.kind == "person" and own.get("owner") == who.id:
            del own["owner"]
        mounts = _table(own, "mounts")
        for name in list(mounts):
            if who.kind == "agent" and _table(mounts, name).get("agent") == who.id:
                del mounts[name]
    return settings


def _table(parent: dict[str, Any], key: str) -> dict[str, Any]:
    found = parent.get(key)
    return found if isinstance(found, dict) else {}


def _bare(value: Any) -> Any:
    """Return the settings without their empty tables, which set nothing."""
    if not isinstance(value, dict):
        return value
    return {key: bare for key, item in value.items() if (bare := _bare(item)) != {}}


def _parsed(text: str) -> dict[str, Any] | None:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError):
        return None
