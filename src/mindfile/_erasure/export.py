"""Collecting all that is kept about one person, to hand to them.

An export has these parts:

    about.json   their role, their channels and the agents that they own
    files/       the files of their own spaces
    records/     the library's data about those spaces, such as the journal
    said/        their own messages in channels
    written/     the lines that they added to shared files
"""

from __future__ import annotations

import io
import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import attrs

from .._core.changes import ProposedFile
from .._core.history import mentioning
from .._core.reading import Reading
from .._core.scope import Scope
from .._errors import NotAllowedError, UnreadableError
from .._format.checks import DAMAGE, checked_person, local_path
from .._format.identity import OWNER, Actor, Audience, Owner
from .._format.layout import SHARED, Space, all_spaces, person_of, space_of
from .._format.records import to_json
from .._format.stored import LIBRARY, DataKind, data_kind, is_data
from .._format.transcripts import encode_message, messages_in
from .._memory.conversations import transcript_paths
from ..storage._folder.disk import cannot_write
from ..storage._folder.durable import whole_file
from .erase import is_from_person
from .holdings import of_spaces, spaces_under


@attrs.frozen(kw_only=True)
class PersonExport:
    """What a workspace keeps about one person."""

    person: str | Owner
    #: The content of each file, by its name in the export.
    files: Mapping[str, bytes] = attrs.field(repr=False, hash=False)
    #: Files of theirs that could not be read, and so are missing.
    unreadable: tuple[str, ...] = ()

    def to_zip(self) -> bytes:
        """Return the files as a zip archive."""
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in self.files.items():
                archive.writestr(name.encode("utf-8", "replace").decode(), data)
        return buffer.getvalue()

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the zip archive to a new file that only its owner can read."""
        target, data = local_path(path), self.to_zip()
        try:
            with whole_file(str(target), replace=False) as file:
                file.write(data)
        except OSError as error:
            raise cannot_write(str(target), error) from error
        return target


def export_person(
    scope: Scope, person: str | Owner, to: str | os.PathLike[str] | None = None
) -> PersonExport:
    """Collect a person's data, and save it if `to` is given. Only they or the host may ask."""
    checked_person(person)

    def look(reading: Reading) -> PersonExport:
        reading.refuse_agents("export what is kept about a person")
        if scope.audience and scope.audience != Audience(None, person):
            raise NotAllowedError("Only the host or that person can export what is kept on them.")
        files, unreadable = {"about.json": _about(reading, person)}, []
        spaces = _spaces(reading, person)
        for held in of_spaces(reading.view, spaces).values():
            for path in sorted([*held.files, *held.data]):
                kind = data_kind(path)
                if not kind.export:
                    continue
                try:
                    data = reading.view.read(path) or b""
                    if kind is DataKind.PROPOSAL:
                        data = _own_part(data, spaces)
                    files[_exported(path)] = data
                except UnreadableError:
                    unreadable.append(path)
        for space in all_spaces(reading.view):
            if space not in spaces and space.kind != "private":
                try:
                    files |= _contributions(reading, space, person)
                except UnreadableError:
                    if space.kind != "person":  # They must not learn of another person's folder.
                        unreadable.append(space.root)
        reading.audit("read", export=True, scanned=len(files))
        return PersonExport(person=person, files=files, unreadable=tuple(unreadable))

    export = scope.read(look)
    if to is not None:
        export.save(to)
    return export


def _spaces(reading: Reading, person: str | Owner) -> list[Space]:
    """Return the spaces that are the person's own: their folder, and their home with each agent."""
    if person is OWNER:
        return [SHARED, *spaces_under(reading.view, "agents")]
    own = person_of(person)
    return [own, *spaces_under(reading.view, own.path("agents"))]


def _exported(path: str) -> str:
    """Return the name that a path of the workspace has in the export."""
    if not is_data(path):
        return f"files/{path}"
    return "records/" + path.removeprefix(LIBRARY + "/").removeprefix("spaces/")


def _own_part(proposal: bytes, spaces: list[Space]) -> bytes:
    """Return a proposal without other people's words.

    A proposal holds whole files. Of a shared file, only the lines that it adds are the person's.
    """
    try:
        stored = json.loads(proposal)
        for file in stored.get("files", ()):
            if space_of(file["path"]) not in spaces:
                sides = file.pop("before"), file.pop("after")
                file["added"] = ProposedFile(file["path"], *sides).added
    except DAMAGE as error:
        raise UnreadableError("The proposal is damaged.") from error
    return to_json(stored)


def _about(reading: Reading, person: str | Owner) -> bytes:
    members, settings = reading.config.members, reading.config.settings
    about = {
        "person": None if person is OWNER else person,
        "exported": reading.now.isoformat(),
        "role": members.role(person),
        "channels": members.channels_of(person, None),
        "owns": [agent for agent in settings.agents if settings.of_agent(agent).owner == person],
    }
    return json.dumps(about, ensure_ascii=False, indent=1).encode() + b"\n"


def _contributions(
    reading: Reading, space: Space, person: str | Owner
) -> Iterator[tuple[str, bytes]]:
    """Yield their messages and the lines that they added in a space that others share."""
    for path in transcript_paths(reading, space) if space.kind == "channel" else ():
        said = (message for _, _, message in messages_in(reading.view.read(path) or b""))
        own = [
            encode_message(attrs.evolve(message, at=message.at or reading.now))
            for message in said
            if is_from_person(message, person)
        ]
        if own:
            yield f"said/{path}", b"".join(own)
    by = Actor.of_person(person).by
    written = [
        to_json({"at": record.at.isoformat(), "path": space.path(file.name), "added": file.added})
        for record in reading.history(space).newest_first(mentioning([by]))
        if record.by == by
        for file in record.files
    ]
    if written:
        yield f"written/{space.root or 'workspace'}.jsonl", b"\n".join(written[::-1]) + b"\n"
