"""One import from start to end: read the source, decide whose each part is, make the change."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

import attrs

from .._backup.files import checked_progress, local_path
from .._core.draft import Draft
from .._core.scope import Scope
from .._core.state import ids_in, long_id_steps
from .._core.store import Progress
from .._errors import InvalidInputError, NotFoundError
from .._format.identity import OWNER, Audience, Owner
from .._format.layout import ABOUT, Space, own_space, spaces_in
from .._format.transcripts import Imported
from .._text.encoding import code_page_named, readable
from .._text.secrets import find_secrets, mask_secrets
from ..storage._protocol import folder_of
from . import chatgpt
from .chats import Senders
from .claude_code import projects_of
from .formats import DATABASE, EVERY_AGENT, Layout, detect, parts_of
from .merger import REASON, Merger
from .owners import Agents, Owned, chosen_agents, settled
from .report import ImportedFile, ImportReport
from .source import Source, SourcePart, Unusable
from .transcripts import READERS, Transcript, TranscriptImport, transcripts_beside, transcripts_in

_SHARED_ROLES = ("about", "shared")
_ANOTHER_AGENTS = "it is another agent's"


class ImportRequest(NamedTuple):
    path: object
    agent: str | Mapping[str, str] | None
    person: str | Owner
    format: str | None
    dry_run: bool
    again: bool
    conversations: bool
    encoding: str | None
    senders: Mapping[str, str | Owner] | None


def run(scope: Scope, request: ImportRequest, progress: Progress | None) -> ImportReport:
    store, workspace = scope.store, folder_of(scope.store.backend)
    progress = checked_progress(progress) or store.progress
    (store.check_open if request.dry_run else store.check_writable)()
    now = scope.read(lambda reading: reading.now)
    source = Source(local_path(request.path, "The source"), workspace, _code_page(request.encoding))
    layout = detect(source, request.format, conversations=request.conversations)
    if layout.format == "bloks" and request.person is not OWNER:
        raise InvalidInputError("Bloks says whose each note is. Leave person= out.")
    if request.conversations and layout.format not in READERS:
        raise InvalidInputError(
            f"{source.path} is read as {layout.format}, and only the transcripts of "
            f"{', '.join(READERS)} can be imported. Leave conversations= out."
        )
    parts, files = _read(source, layout, now, request.conversations, progress)
    transcripts = list(transcripts_in(source, layout)) if request.conversations else []
    if request.conversations and not transcripts:
        named = next((part.agent for part in parts), None)
        transcripts, unread = transcripts_beside(source, layout, named, workspace)
        files += unread
        if not transcripts and not any(DATABASE.fullmatch(file.source) for file in files):
            advice = ". Give the tool's top folder" if layout.above else ""
            files.append(ImportedFile("./", "skipped", (), f"no transcript was found here{advice}"))
    if not parts and not transcripts:
        raise _nothing_in(source, layout, files)
    agents = _agents(scope, request, parts, transcripts, source)
    projects: dict[str, str | None] = {}
    # A caller who names one of the source's folders as an agent has chosen where it goes.
    if layout.format == "claude-code" and not isinstance(request.agent, Mapping):
        names = [name for name in agents if name and request.agent not in (name, name.lstrip("-"))]
        is_unnamed = request.agent is None
        projects = projects_of(
            scope, source.root, names, claim=not request.dry_run, only_here=is_unnamed
        )
        # With no agent given, a repository goes to the agent that `mindfile install` sets up.
        agents |= {name: "claude" for name in projects if is_unnamed and projects[name]}
    transcripts = [one._replace(project=projects.get(one.agent or "")) for one in transcripts]
    senders = Senders(request.senders, request.person, {p.person for p in parts if p.person})
    chats = TranscriptImport(
        scope, layout.format, now, senders, dry_run=request.dry_run, again=request.again
    )
    brought = _bring_all(chats, transcripts, agents, progress, "read conversations")
    senders.check()
    parts += _without_secrets(list(chatgpt.notes(chats.remembered, now)))
    owned = list(_owned(parts, agents, projects, request.person, files))
    merged: list[ImportedFile] = []
    hashes: dict[Space, set[str]] = {}
    reason = REASON + layout.format

    def build(draft: Draft) -> None:
        hashes.clear()
        merged[:] = _merge(draft, settled(draft, owned, reason), hashes, request.again)
        draft.importing = {*chats.spaces, *hashes}

    def keep_hashes(draft: Draft) -> None:
        assert change is not None  # they carry its id, so they need a commit after it
        for space, new in hashes.items():
            draft.keep(space, Imported.appended(space, (f"{one} {change.id}" for one in new)))

    if request.dry_run:
        change, proposed = None, scope.preview(build).proposed("")
    else:
        change = scope.change(reason, build, {*chats.spaces, *(own_space(a) for a, _ in owned)})
        if hashes and change.changed:
            scope.change(reason, keep_hashes, hashes)
        chats.begin_writing(change.id if change.changed else None)
        unfinished = [one for one in transcripts if one.shown in chats.unfinished]
        brought |= _bring_all(chats, unfinished, agents, progress, "import conversations")
    files += brought.values()
    served = {audience.agent for audience, _ in owned}
    served.update(agents[one.agent] for one in transcripts if brought[one.shown].paths)
    return ImportReport(
        source=source.path,
        format=layout.format,
        dry_run=request.dry_run,
        agents=tuple(sorted(filter(None, served))),
        senders=senders.found,
        files=tuple(sorted(map(_presentable, [*merged, *files]), key=lambda file: file.source)),
        change=change if change and change.changed else None,
        written=change or proposed,
    )


def _bring_all(
    chats: TranscriptImport,
    transcripts: Sequence[Transcript],
    agents: Agents,
    progress: Progress | None,
    step: str,
) -> dict[str, ImportedFile]:
    files = {}
    for done, transcript in enumerate(transcripts, 1):
        if agent := agents.get(transcript.agent):
            files[transcript.shown] = chats.bring(transcript, agent)
        else:
            files[transcript.shown] = ImportedFile(transcript.shown, "skipped", (), _ANOTHER_AGENTS)
        if progress:
            progress(step, done, len(transcripts))
    return files


def _code_page(encoding: str | None) -> str | None:
    if encoding is not None and not code_page_named(encoding):
        raise InvalidInputError(
            f"{encoding!r:.60} is no encoding such as cp1251 or gbk. UTF-8 and UTF-16 need none."
        )
    return code_page_named(encoding)


def _read(
    source: Source, layout: Layout, now: datetime, conversations: bool, progress: Progress | None
) -> tuple[list[SourcePart], list[ImportedFile]]:
    skipped = [ImportedFile(name, "skipped", (), why) for name, why in source.closed.items()]
    parts: list[SourcePart] = []
    # `people/ann.md` and `memory/people/ann.md` would get one name here. Files in `memory/` go
    # first, and so keep theirs.
    names = sorted(source.names, key=lambda name: "/memory/" not in f"/{name}")
    for done, name in enumerate(names, 1):
        try:
            if layout.transcript(name) is None:
                parts += _without_secrets(parts_of(source, layout, name, now))
            elif not conversations:
                raise Unusable("it is a transcript, which conversations=True brings")
        except Unusable as error:
            skipped.append(ImportedFile(name, "skipped", (), str(error)))
        if progress:
            progress("import", done, len(names))
    return sorted(parts, key=lambda part: part.role != "rules"), skipped


def _nothing_in(source: Source, layout: Layout, skipped: Sequence[ImportedFile]) -> NotFoundError:
    telling = sorted(skipped, key=lambda file: not DATABASE.fullmatch(file.source))[:5]
    named = "; ".join(f"{file.source} ({file.reason})" for file in map(_presentable, telling))
    first = f" Skipped, of {len(skipped):,} files: {named}." if skipped else ""
    advice = "Check the path, or name the format with format=."
    if any(layout.transcript(name) is not None for name in source.names):
        first, advice = "", "Its transcripts need conversations=True."
    return NotFoundError(
        f"{source.path}, read as {layout.format}, holds nothing to import.{first} {advice}"
    )


def _without_secrets(parts: Sequence[SourcePart]) -> Iterator[SourcePart]:
    for part in parts:
        if found := [*find_secrets(part.text), *find_secrets(part.source)]:
            kinds = tuple(dict.fromkeys(secret.kind for secret in found))
            part = part._replace(text=mask_secrets(part.text), secrets=kinds)
        yield part._replace(outdated=mask_secrets(part.outdated))


def _agents(
    scope: Scope,
    request: ImportRequest,
    parts: Sequence[SourcePart],
    transcripts: Sequence[Transcript],
    source: Source,
) -> Agents:
    # A lone profile needs no agent, since it can go to ABOUT.md.
    needs_none = (*_SHARED_ROLES, "profile") if request.agent is None else _SHARED_ROLES
    found = {part.agent for part in parts if part.agent or part.role not in needs_none}
    found.update(transcript.agent for transcript in transcripts)
    if found == {EVERY_AGENT}:
        found = {None}
    existing = scope.read(lambda reading: ids_in(reading, spaces_in(reading.view, "agents"), -1))
    return chosen_agents(request.agent, found - {EVERY_AGENT}, existing, source.path)


def _owned(
    parts: Sequence[SourcePart],
    agents: Agents,
    projects: Mapping[str, str | None],
    person: str | Owner,
    skipped: list[ImportedFile],
) -> Iterator[Owned]:
    """Each part with its audience. Those that nobody gets are added to `skipped`."""
    for part in parts:
        whose = person if part.person is None else readable(part.person)
        if part.role == "profile" and part.agent is None and not agents:
            part = part._replace(role="about")
        if part.role == "rules" and whose is not OWNER:  # a person's own memory has no rules
            part = part._replace(role="briefing")
        is_shared = part.role in _SHARED_ROLES
        if part.agent not in (*agents, EVERY_AGENT) and not (is_shared and part.agent is None):
            skipped.append(ImportedFile(part.source, "skipped", (), _ANOTHER_AGENTS))
        elif not part.text.strip() and not part.outdated:
            reason = "; ".join(("it holds no notes", *part.remarks))
            skipped.append(ImportedFile(part.source, "skipped", (), reason))
        elif part.agent == EVERY_AGENT:
            yield from ((Audience(agent, whose), part) for agent in sorted(set(agents.values())))
        elif is_shared:
            yield Audience(None, whose), part
        else:
            yield Audience(agents[part.agent], whose, None, projects.get(part.agent or "")), part


def _merge(
    draft: Draft, owned: Sequence[Owned], hashes: dict[Space, set[str]], again: bool
) -> Iterator[ImportedFile]:
    """Put the parts into the draft. The hashes of each space's new notes are added to `hashes`."""
    by_audience: dict[Audience, list[SourcePart]] = {}
    for audience, part in owned:
        by_audience.setdefault(audience, []).append(part)
    abouts = {p.source: own_space(who).path(ABOUT) for who, p in owned if p.role == "about"}
    for audience, parts in by_audience.items():
        space, edited = own_space(audience), len(draft.edits)
        merger = Merger(draft, space, again=again)
        yield from merger.merge(parts, abouts)
        if len(draft.edits) > edited:
            hashes[space] = merger.new_hashes
            draft.keep(space, *long_id_steps(draft, space, audience))


def _presentable(file: ImportedFile) -> ImportedFile:
    return attrs.evolve(file, source=mask_secrets(readable(file.source)))
