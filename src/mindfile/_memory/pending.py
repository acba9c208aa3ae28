"""How stored proposals are read, and who may see them. `_people/proposals.py` decides them.

A proposal is one JSON file under `.mindfile/proposals/`, in the folder of the space that it came
from. `_core/policy.py` writes it, and deciding it deletes it.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any, Literal

import attrs

from .._core.access import READ, Access
from .._core.changes import ProposedFile
from .._core.reading import Reading
from .._errors import MindfileError, NotFoundError
from .._format.checks import DAMAGE
from .._format.layout import ABOUT, SHARED, Space, checked_path, locate, space_of, space_of_folder
from .._format.stored import PROPOSALS_AREA
from .._text.blocks import parse, squeezed
from .._text.editing import as_item
from .._text.encoding import readable
from .._text.quoting import one_line
from ..storage import Put

_TOP = f".mindfile/{PROPOSALS_AREA}"
_RETRACTION_KEYS = ("hides", "retracted", "unretracted")
_NAME = re.compile(r"([0-9a-f]{20})-[0-9a-f]+\.json")
_QUOTED_NOTES, _QUOTED_CHARS = 2, 100
#: Turns a path of the layout into the name by which the caller knows the file.
Shown = Callable[[str], str]


def in_quotes(texts: Sequence[str]) -> str:
    """Return texts for use in a sentence, as in `"Is vegan", "Has a cat" and 3 more`."""
    starts = (squeezed(text) for text in texts[:_QUOTED_NOTES])
    quotes = [f'"{one[:_QUOTED_CHARS]}{"…" * (len(one) > _QUOTED_CHARS)}"' for one in starts]
    more = len(texts) - len(quotes)
    return f"{', '.join(quotes)} and {more:,} more" if more else " and ".join(quotes)


@attrs.frozen(kw_only=True)
class Proposal:
    """Something that waits for a person to accept or reject it."""

    id: str
    #: A change to files, a note about the person, or a setting.
    kind: Literal["change", "note", "setting"]
    at: datetime
    #: Such as "agent:support".
    by: str
    #: The folder of the audience that it came from, such as `people/ann/agents/support`.
    source: str
    turn: str | None = None
    #: What the proposer was doing, or for a setting its own words.
    reason: str = ""
    #: Why it has to wait.
    why: str = ""
    #: Whether it came from a turn that had seen content from outside.
    outside: bool = False
    #: For a change: each file as it was then and as it would be, by its path in the layout.
    files: tuple[ProposedFile, ...] = attrs.field(default=(), repr=False)
    #: For a note: its words.
    text: str | None = None
    #: For a setting: whose it is, its name, and its value then and as it would be.
    agent: str | None = None
    setting: str | None = None
    old_value: bool | int | None = None
    value: bool | int | None = None
    #: For a change that forgets: the sentences of messages, logs and digests that it would hide.
    hides: tuple[str, ...] = attrs.field(default=(), repr=False)
    _retracted: tuple[str, ...] = attrs.field(default=(), repr=False)
    _unretracted: tuple[str, ...] = attrs.field(default=(), repr=False)
    #: From tidy: its operations. Then `files` have only the notes that would change.
    _operations: tuple[dict[str, Any], ...] = attrs.field(default=(), repr=False, hash=False)
    #: Why its file cannot be read. Then it can only be rejected.
    problem: str | None = None
    #: The space whose folder is `source`, and the step that deletes the proposal's file there.
    _space: Space = attrs.field(default=SHARED, repr=False, eq=False)
    _deletion: Put = attrs.field(default=Put("", None, None), repr=False, eq=False)

    @property
    def paths(self) -> tuple[str, ...]:
        """The files that accepting would change, by their paths in the layout."""
        return tuple(file.path for file in self._edits())

    @property
    def diff(self) -> str:
        """A unified diff."""
        if self.kind == "setting":
            sides = (f"{self.setting} = {json.dumps(v)}\n" for v in (self.old_value, self.value))
            return ProposedFile("settings", *sides).diff
        files = self._edits()
        if self.hides:
            said = "".join(one_line(sentence) + "\n" for sentence in self.hides)
            files += (ProposedFile("what can be recalled", said, ""),)
        return readable("".join(file.diff for file in files))

    def __str__(self) -> str:
        what = {
            "change": f"to change {', '.join(self.paths) or 'what can be recalled'}",
            "note": f"the note {self.text!r}",
            "setting": f"{self.setting} = {json.dumps(self.value)}",
        }
        return one_line(self.problem or f"{self.by} proposes {what[self.kind]}")

    def _edits(self) -> tuple[ProposedFile, ...]:
        if self.text is None:
            return self.files
        about = about_space(space_of_folder(self.source) or SHARED).path(ABOUT)
        return (ProposedFile(about, "", as_item(self.text)),)


def about_space(space: Space) -> Space:
    """Return the space that has `ABOUT.md` for the person whom this home serves."""
    return Space("person", space.root.rsplit("/", 2)[0]) if space.kind == "private" else SHARED


def homes_folder(about: Space) -> str:
    """Return the folder that has the homes of all agents for the person whose space this is."""
    return "agents" if about == SHARED else about.root


def pending_in(reading: Reading, folder: str, id_: str | None = None) -> list[Proposal]:
    """Return the proposals of all spaces at or under a folder, oldest first, whoever asks."""
    top, found = f"{_TOP}/{folder}".rstrip("/"), []
    for name in reading.view.list(top):
        path = f"{top}/{name}"
        match = _NAME.fullmatch(name.rpartition("/")[2])
        space = space_of(path.removeprefix(_TOP + "/"))
        if match and space and id_ in (None, match[1]):
            found.append(_load(reading, space, path, match[1]))
    return sorted(found, key=lambda one: one.id)


def seen(reading: Reading, id_: str | None = None) -> list[Proposal]:
    """Return the proposals that the caller may see, which are those of their own audiences.

    The right to write a proposal's target is not enough. Until it is accepted, its text is private.
    """
    access, folders = reading.access, [""]
    if isinstance(access, Access):
        of_person = [homes_folder(access.own), *(channel.root for channel in access.channels)]
        folders = [access.own.root] if access.home else of_person
    found = (one for folder in folders for one in pending_in(reading, folder, id_))
    visible = (one for one in found if all(access.right(path) >= READ for path in one.paths))
    return sorted(visible, key=lambda one: one.id)


def find(reading: Reading, id_: str) -> Proposal:
    """Return the proposal that has this id, if the caller may see it."""
    for one in seen(reading, id_):
        return one
    raise NotFoundError(
        f"No proposal with the id {id_!r:.60} waits here. It may have been decided or withdrawn."
    )


def holds_outside(reading: Reading, proposal: Proposal) -> bool:
    """Return whether a proposal shows anything from outside, even only around its own lines."""
    for file in proposal.files:
        keys = reading.labels(locate(file.path)[0]).keys
        blocks = (*parse(file.before or ""), *parse(file.after or "")) if keys else ()
        if reading.is_outside_name(file.path) or any(block.key in keys for block in blocks):
            return True
    return proposal.outside


def _load(reading: Reading, space: Space, path: str, id_: str) -> Proposal:
    """Read one proposal. A damaged one is returned too, so that a person can reject it."""
    data = None
    try:
        data = reading.view.read(path)
        fields = _decoded(json.loads(data or b""), space)
    except (MindfileError, *DAMAGE):
        at = datetime.fromtimestamp(int(id_[:13], 16) / 1e6, UTC)
        problem = f"The file of the proposal {id_} is damaged. Reject it."
        fields = {"kind": "change", "at": at, "by": "", "problem": problem}
    return Proposal(
        id=id_, source=space.root, space=space, deletion=Put(path, None, data), **fields
    )


def _decoded(stored: Any, space: Space) -> dict[str, Any]:
    """Return a proposal's fields from its JSON. Anyone may edit the file, so each is checked."""
    kind = stored["kind"]
    fields = {"kind": kind, "at": datetime.fromisoformat(stored["at"])}
    fields |= _typed(stored, by=str, turn=str | None, outside=bool)
    words = _typed(stored, reason=str | None, why=str | None)
    fields |= {key: text or "" for key, text in words.items()}
    if kind == "note" and space.agent_folder:
        return fields | _typed(stored, text=str)
    if kind == "setting":
        return fields | _typed(stored, agent=str, setting=str, old_value=int | None, value=int)
    files = tuple(
        ProposedFile(checked_path(one["path"]), **_typed(one, before=str | None, after=str | None))
        for one in stored["files"]
    )
    fields |= {key: tuple(map(str, stored.get(key, ()))) for key in _RETRACTION_KEYS}
    is_in_layout = all(space_of(file.path) for file in files)
    if kind != "change" or not is_in_layout or not (files or fields["retracted"]):
        raise ValueError(kind)
    return fields | {"files": files, "operations": tuple(map(dict, stored.get("operations", ())))}


def _typed(stored: Any, **types: Any) -> dict[str, Any]:
    """Return the values that a JSON object has under these keys. Raise if one has another type."""
    if not all(isinstance(stored.get(key), wanted) for key, wanted in types.items()):
        raise TypeError(stored)
    return {key: stored.get(key) for key in types}
