"""One import from start to end.

It goes in four steps:

1. Read. `source` lists and decodes the files, and `formats` says what each one is. The result is a
   list of parts, which are pieces of Markdown, and a list of transcripts.
2. Decide whose each is. The source has its own names for agents, and the caller may rename them.
   A profile of the user goes to all agents or to one, depending on the other profiles.
3. Write the notes, as one change. `merger` puts them into the draft.
4. Write the messages, in many small commits that carry that change's id. See `transcripts`.

A dry run makes the draft of step 3 without committing it, and only counts the messages.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import attrs

from .._core.draft import Draft
from .._core.scope import Scope
from .._core.state import ids_in
from .._core.store import Progress
from .._errors import InvalidInputError, NotFoundError
from .._format.checks import checked_function, checked_id, real_path
from .._format.identity import OWNER, Audience, Owner
from .._format.layout import ABOUT, SHARED, own_space, spaces_in
from .._text.blocks import notes_in
from .._text.editing import remove_blocks
from .._text.encoding import readable
from .._text.insert import insert_notes
from .._text.merge import outline
from .._text.secrets import find_secrets, mask_secrets
from ..storage._protocol import folder_of
from . import chatgpt
from .chats import Senders
from .claude_code import projects_of
from .formats import DATABASE, EVERY_AGENT, Layout, detect, parts_of, why_unread
from .merger import REASON, Owned, merge_all, standing_imports
from .report import ImportedFile, ImportReport
from .source import SourcePart, SourceTree, Unusable
from .transcripts import MAIN, READERS, Transcript, TranscriptImport, transcripts_in

_SHARED_ROLES = ("about", "shared")
_ANOTHER_AGENTS = "it is another agent's"
_HOLDS_MEMORY = ("it is a transcript", "it is a database")
_SECTION = "About the person"
_KEPT_APART = "kept for this agent alone, since another's may be about someone else"


class ImportRequest(NamedTuple):
    """The arguments of `Workspace.import_from`, which describes them."""

    path: object
    agent: str | Mapping[str, str] | None
    person: str | Owner
    format: str | None
    dry_run: bool
    again: bool
    conversations: bool
    encoding: str | None
    senders: Mapping[str, str | Owner] | None


class Importer:
    """Reads the source and decides whose each part is. `run` then writes it."""

    def __init__(self, scope: Scope, request: ImportRequest, progress: Progress | None) -> None:
        self._scope, self._request = scope, request
        progress = checked_function(progress, "progress") or scope.store.progress
        self._progress = progress or (lambda *_: None)
        (scope.store.check_open if request.dry_run else scope.store.check_writable)()
        self._now = scope.read(lambda reading: reading.now)
        path = real_path(request.path, "The source")
        self._source = source = SourceTree(path, folder_of(scope.store.backend), request.encoding)
        self._layout = layout = detect(source, request.format, conversations=request.conversations)
        if layout.format == "bloks" and request.person is not OWNER:
            raise InvalidInputError("Bloks says whose each note is. Leave person= out.")
        if request.conversations and layout.format not in READERS:
            raise InvalidInputError(
                f"{path} is read as {layout.format}, and only the transcripts of "
                f"{', '.join(READERS)} can be imported. Leave conversations= out."
            )
        self._skipped: list[ImportedFile] = []
        self._transcripts = list(transcripts_in(source, layout)) if request.conversations else []
        self._parts = self._read_notes()
        if request.conversations and not self._transcripts:
            self._look_beside()
        if not self._parts and not self._transcripts:
            raise self._nothing_to_import()
        #: Who gets the memory of each agent that the source names. None is its unnamed agent.
        self._audiences = self._choose_audiences()

    def run(self) -> ImportReport:
        scope, request, format_ = self._scope, self._request, self._layout.format
        users = {part.person for part in self._parts if part.person}
        senders = Senders(request.senders, users)
        chats = TranscriptImport(
            scope, format_, senders, dry_run=request.dry_run, again=request.again
        )
        brought = self._bring(chats, self._transcripts, "read conversations")
        senders.check()
        self._parts += _without_secrets(chatgpt.notes(chats.remembered, self._now))
        owned, reason = list(self._owned()), REASON + format_
        merged: list[ImportedFile] = []

        def build(draft: Draft) -> None:
            for space in chats.spaces:
                draft.parts[space].imported = set()
            merged[:] = merge_all(draft, _with_profiles_placed(draft, owned, reason), request.again)

        if request.dry_run:
            change, proposed = None, scope.preview(build).proposed("")
        else:
            change = scope.change(reason, build, {*chats.spaces, *(own_space(a) for a, _ in owned)})
            chats.begin_writing(change.id if change.changed else None)
            unfinished = [one for one in self._transcripts if one.shown in chats.unfinished]
            brought |= self._bring(chats, unfinished, "import conversations")
        served = {audience.agent for audience, _ in owned}
        with_messages = (one for one in self._transcripts if brought[one.shown].paths)
        served.update(self._audiences[one.agent].agent for one in with_messages)
        files = map(_presentable, [*merged, *self._skipped, *brought.values()])
        return ImportReport(
            source=self._source.path,
            format=format_,
            dry_run=request.dry_run,
            agents=tuple(sorted(filter(None, served))),
            senders=senders.found,
            files=tuple(sorted(files, key=lambda file: file.source)),
            change=change if change and change.changed else None,
            written=change or proposed,
        )

    def _skip(self, name: str, why: str) -> None:
        self._skipped.append(ImportedFile(name, "skipped", (), why))

    def _nothing_to_import(self) -> NotFoundError:
        """Return an error that names five skipped files, starting with those that hold memory."""
        files = sorted(self._skipped, key=lambda file: not file.reason.startswith(_HOLDS_MEMORY))
        named = "; ".join(f"{file.source} ({file.reason})" for file in map(_presentable, files[:5]))
        skipped = f" Skipped, of {len(files):,} files: {named}." if files else ""
        return NotFoundError(
            f"{self._source.path}, read as {self._layout.format}, holds nothing to import."
            f"{skipped} Check the path, or name the format with format=."
        )

    def _read_notes(self) -> list[SourcePart]:
        """Read every file but the transcripts. Rules come first, so that they do not overflow."""
        for name, why in self._source.closed.items():
            self._skip(name, why)
        parts: list[SourcePart] = []
        others = set(self._source.names).difference(one.name for one in self._transcripts)
        # `people/ann.md` and `memory/people/ann.md` would get one name here. Files in `memory/` go
        # first, and so keep theirs.
        names = sorted(others, key=lambda name: ("/memory/" not in f"/{name}", name))
        for done, name in enumerate(names, 1):
            try:
                parts += _without_secrets(parts_of(self._source, self._layout, name, self._now))
            except Unusable as error:
                self._skip(name, str(error))
            self._progress("import", done, len(names))
        return sorted(parts, key=lambda part: part.role != "rules")

    def _look_beside(self) -> None:
        """Take the transcripts from next to a folder of notes, which is where its tool keeps them.

        A database there may hold other sessions, so the report names it.
        """
        source, layout = self._source, self._layout
        above = None
        if layout.format == "openclaw" and re.fullmatch(r"workspace(?:-.+)?", source.path.name):
            above = f"agents/{source.path.name.partition('-')[2] or MAIN}/"
        elif layout.format == "claude-code" and source.path.name == "memory":
            above = ""
        if above is not None and (path := source.path.parent / above).is_dir():
            beside, shown = SourceTree(path, source.workspace), f"../{above}"
            found = transcripts_in(beside, Layout(layout.format, above or "project/"), shown)
            agent = next((part.agent for part in self._parts), None)
            self._transcripts = [one._replace(agent=agent) for one in found]
            for name in filter(DATABASE.fullmatch, beside.names):
                self._skip(shown + name, why_unread(name))
        has_database = any(DATABASE.fullmatch(file.source) for file in self._skipped)
        if not self._transcripts and not has_database:
            advice = ". Give the tool's top folder" if layout.above else ""
            self._skip("./", f"no transcript was found here{advice}")

    def _choose_audiences(self) -> dict[str | None, Audience]:
        """Give each wanted agent of the source its id here and, for Claude Code, its project."""
        scope, request, given = self._scope, self._request, self._request.agent
        # A lone profile needs no agent, since it can go to ABOUT.md.
        needs_none = (*_SHARED_ROLES, "profile") if given is None else _SHARED_ROLES
        found = {part.agent for part in self._parts if part.agent or part.role not in needs_none}
        found.update(transcript.agent for transcript in self._transcripts)
        found = {None} if found == {EVERY_AGENT} else found - {EVERY_AGENT}
        existing = scope.read(lambda r: ids_in(r, spaces_in(r.view, "agents"), -1))
        agents = _chosen_agents(given, found, existing, self._source.path)
        audiences = {name: Audience(agent, request.person) for name, agent in agents.items()}
        # A caller who names one of the source's folders as an agent has chosen where it goes.
        if self._layout.format == "claude-code" and not isinstance(given, Mapping):
            names = [name for name in agents if name and given not in (name, name.lstrip("-"))]
            projects = projects_of(
                scope, self._source.root, names, claim=not request.dry_run, only_here=not given
            )
            for name, project in projects.items():
                # With no agent given, a repository goes to the one that `mindfile install` sets up.
                agent = "claude" if project and not given else agents[name]
                audiences[name] = Audience(agent, request.person, None, project)
        return audiences

    def _owned(self) -> Iterator[Owned]:
        """Yield each part with its audience, and skip those that are empty or that nobody gets."""
        audiences = self._audiences
        for part in self._parts:
            whose = self._request.person if part.person is None else readable(part.person)
            if part.role == "profile" and part.agent is None and not audiences:
                part = part._replace(role="about")
            if part.role == "rules" and whose is not OWNER:  # A person's own memory has no rules.
                part = part._replace(role="briefing")
            is_shared = part.role in _SHARED_ROLES
            is_wanted = part.agent in audiences or part.agent == EVERY_AGENT
            if not is_wanted and not (is_shared and part.agent is None):
                self._skip(part.source, _ANOTHER_AGENTS)
            elif not part.text.strip() and not part.outdated:
                self._skip(part.source, "; ".join(("it holds no notes", *part.remarks)))
            elif part.agent == EVERY_AGENT:
                agents = sorted({audience.agent or "" for audience in audiences.values()})
                yield from ((Audience(agent, whose), part) for agent in agents)
            elif is_shared:
                yield Audience(None, whose), part
            else:
                yield audiences[part.agent]._replace(person=whose), part

    def _bring(
        self, chats: TranscriptImport, transcripts: Sequence[Transcript], step: str
    ) -> dict[str, ImportedFile]:
        """Make one pass through these transcripts, and return each one's entry in the report."""
        files = {}
        for done, one in enumerate(transcripts, 1):
            if audience := self._audiences.get(one.agent):
                files[one.shown] = chats.bring(one, audience)
            else:
                files[one.shown] = ImportedFile(one.shown, "skipped", (), _ANOTHER_AGENTS)
            self._progress(step, done, len(transcripts))
        return files


def _chosen_agents(
    given: str | Mapping[str, str] | None,
    found: Collection[str | None],
    existing: Collection[str],
    source: Path,
) -> dict[str | None, str]:
    """Map each wanted agent of the source to its id here. The key None is its unnamed agent.

    The rules are in the table "Whose it becomes" of docs/import.md.
    """
    names = [name for name in found if name is not None]
    own: dict[str | None, str] = {name: _usable(name, names, existing) for name in names}
    by_name: dict[str, str | None] = {id_: name for name, id_ in own.items()}
    by_name |= {name: name for name in names}
    if isinstance(given, Mapping):
        if None in found:
            by_name.setdefault(MAIN, None)
        if unknown := [name for name in given if name not in by_name]:
            known = ", ".join(sorted(map(repr, by_name))) or "none by name"
            raise NotFoundError(f"{source} has no agent {unknown[0]!r}. It has {known}.")
        return {by_name[name]: checked_id(agent, "agent") for name, agent in given.items()}
    if given is None:
        if None in found:
            raise InvalidInputError(f"{source} does not say whose it is. Give agent=.")
        return own
    checked_id(given, "agent")
    if given in by_name:
        return {by_name[given]: given}
    return {**own, None: given} if None in found else dict.fromkeys(own, given)


def _usable(name: str, others: Collection[str], existing: Collection[str]) -> str:
    """Return an agent's id without leading dashes, unless it is in use with them.

    Claude Code names a project `-Users-ann-app`, which a command line would take for an option.
    """
    name = checked_id(readable(name), "agent")
    shorter = name.lstrip("-") or "root"
    return name if name in existing or shorter in others else shorter


def _without_secrets(parts: Iterable[SourcePart]) -> Iterator[SourcePart]:
    """Yield the parts with their keys masked, and with the kinds of those keys noted."""
    for part in parts:
        if found := [*find_secrets(part.text), *find_secrets(part.source)]:
            kinds = tuple(dict.fromkeys(secret.kind for secret in found))
            part = part._replace(text=mask_secrets(part.text), secrets=kinds)
        yield part._replace(outdated=mask_secrets(part.outdated))


def _presentable(file: ImportedFile) -> ImportedFile:
    """Make the file's name fit to be shown. Even a name can hold a key, or stray bytes."""
    return attrs.evolve(file, source=mask_secrets(readable(file.source)))


def _with_profiles_placed(draft: Draft, owned: Sequence[Owned], reason: str) -> list[Owned]:
    """Return the parts, with each profile (a USER.md) assigned to ABOUT.md or to a briefing.

    `shared/ABOUT.md` is read by every agent, and two agents of another tool may each serve another
    person. So a profile is shared only while nothing suggests that. Otherwise it is put in its own
    agent's briefing, and a profile that an earlier import shared is moved to its agent's as well.
    """
    owners = [(who, part) for who, part in owned if who.person is OWNER and who.agent]
    profiles = {who.agent: part for who, part in owners if part.role == "profile"}
    agents = {who.agent for who, _ in owners}
    earlier = _shared_earlier(draft, reason) if profiles else {}
    is_shared = (
        # An OpenClaw agent that has no profile yet may serve someone else too.
        (profiles.keys() == agents or not reason.endswith("openclaw"))
        and len({part.text for part in profiles.values()}) == 1
        and any(part.agent is None for part in profiles.values())
        and earlier.keys() <= agents
    )
    first: list[Owned] = []
    rest: list[Owned] = []
    if not is_shared:
        first += _taken_back(draft, earlier, [part.text for part in profiles.values()])
    for who, part in owned:
        if part.role != "profile":
            rest.append((who, part))
        elif is_shared or who.person is not OWNER:
            rest.append((who._replace(agent=None), part._replace(role="about")))
        else:  # ahead of the briefing's other notes, so that it is not what overflows
            first.append((who, _for_briefing(part)))
    return first + rest


def _for_briefing(part: SourcePart) -> SourcePart:
    """Turn a profile into notes for the briefing, under the heading "About the person"."""
    notes = (
        note._replace(trail=(_SECTION, *note.trail), level=2) for _, note in outline(part.text)
    )
    return part._replace(role="briefing", text=insert_notes("", notes)).remarking(_KEPT_APART)


def _shared_earlier(draft: Draft, reason: str) -> dict[str | None, SourcePart]:
    """Return what earlier imports from this tool added to ABOUT.md, by the agent it was for."""
    homes = {space.key: space for space in spaces_in(draft.view, "agents")}
    found: dict[str | None, SourcePart] = {}
    for record in standing_imports(draft, SHARED):
        for file in record.files:
            if record.reason != reason or draft.access.kind(SHARED, file.name) != "about":
                continue
            at = record.written(file)
            for agent in ids_in(draft, (homes[key] for key in record.spaces if key in homes), -1):
                newer = found[agent].text if agent in found else ""
                found[agent] = SourcePart(SHARED.path(ABOUT), "profile", file.added + newer, at=at)
    return found


def _taken_back(
    draft: Draft, earlier: Mapping[str | None, SourcePart], new: Sequence[str]
) -> list[Owned]:
    """Move shared profiles from ABOUT.md to their own agents, since a different one has come."""
    path = draft.actual(SHARED.path(ABOUT))
    notes, moved, gone = notes_in(draft.text(path)), [], set()
    for agent, part in earlier.items():
        keys = {note.key for note in notes_in(part.text)}
        if all(keys == {note.key for note in notes_in(text)} for text in new):
            continue  # the very same profile
        if own := [note for note in notes if note.key in keys]:
            text = remove_blocks(draft.text(path), [note for note in notes if note not in own])
            text = insert_notes("", (note for (_, key), note in outline(text) if key))
            moved.append((Audience(agent, OWNER), _for_briefing(part._replace(text=text))))
            gone.update(own)
    if gone:
        draft.write(path, remove_blocks(draft.text(path), gone))
    return moved
