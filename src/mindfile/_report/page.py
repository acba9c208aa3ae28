"""A report as one HTML file, which fetches nothing and reads without its script too."""

from __future__ import annotations

import base64
import hashlib
import os
import shlex
from collections.abc import Sequence
from datetime import date, datetime
from importlib.resources import files
from itertools import groupby
from pathlib import Path

from .._core.changes import Change
from .._core.scope import Scope
from .._errors import InvalidInputError, StorageError
from .._files.local import local_path
from .._learn.results import LearningDiary
from .._memory.budget import Meter
from .._memory.notes import Note
from .._people.review import ReviewItem
from .._text.secrets import mask_secrets
from .._tidy.diary import Diary
from ..storage._folder.durable import whole_file
from ..storage._protocol import folder_of
from .contents import NoteFile, SpaceReport, gather
from .markup import Content, Markup, tag

_MAX_DIFF_LINES = 200
_CHART_WIDTH, _CHART_HEIGHT = 240, 48


def write_report(scope: Scope, path: object, *, people: bool) -> Path:
    target = local_path(path)
    if not isinstance(people, bool):
        raise InvalidInputError(f"people must be True or False, not {people!r:.40}.")
    if target.suffix.lower() not in (".html", ".htm"):
        raise InvalidInputError(f"A report's name ends in .html, so not {target.name!r}.")
    now = scope.read(lambda reading: reading.now)
    page = ReportPage(folder_of(scope.store.backend), now)
    data = page.whole(gather(scope, people=people), people).encode()
    try:
        with whole_file(os.path.realpath(target), replace=True) as file:
            file.write(data)
    except OSError as error:
        raise StorageError(f"Cannot write {target}: {error.strerror}.") from error
    return target


class ReportPage:
    def __init__(self, folder: Path | None, now: datetime) -> None:
        """With no `folder` the commands name no workspace, as its address may hold a password."""
        self._workspace = [f"--workspace={folder}"] if folder else []
        self._now = now

    def whole(self, reports: Sequence[SpaceReport], people: bool) -> str:
        style, script = (_asset(name) for name in ("page.css", "page.js"))
        policy = f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}"
        head = (
            tag("meta", charset="utf-8"),
            tag("meta", http_equiv="Content-Security-Policy", content=policy),
            tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
            tag("title", f"Memory on {self._now:%Y-%m-%d}"),
            tag("style", style),
        )
        scope = (
            "Everyone's memory." if people else "Other people's memory and channels are left out."
        )
        links = (tag("a", one.title, href=f"#s{at}") for at, one in enumerate(reports))
        header = tag(
            "header",
            tag("h1", "Memory"),
            tag("p", f"As of {self._now:%Y-%m-%d %H:%M}. {scope}", class_="faint"),
            tag("input", type="search", id="search", placeholder="Search", aria_label="Search"),
            tag("p", id="found", class_="faint", role="status"),
            tag("nav", links) if len(reports) > 1 else None,
        )
        sections = [self._space(at, one) for at, one in enumerate(reports)]
        main = tag("main", sections or tag("p", "Nothing is kept yet."))
        body = tag("body", header, main, tag("script", script))
        return "<!doctype html>\n" + tag("html", tag("head", head), body, lang="en")

    def _space(self, number: int, report: SpaceReport) -> Markup:
        briefings = [file for file in report.files if file.kind == "briefing"]
        others = [file for file in report.files if file.kind != "briefing"]
        findings = (tag("li", str(one), class_="item") for one in report.findings)
        return tag(
            "section",
            tag("h2", report.title),
            tag("div", _meter(report.meter), _chart(report.growth), class_="figures"),
            _group("Waiting for review", [self._waiting(one) for one in report.waiting], "open"),
            _group("Findings", list(findings), "open"),
            (self._file(report, file, "Briefing", "open") for file in briefings),
            _group(
                "Topics and other files" if report.space.is_memory else "Files",
                [tag("li", self._file(report, file, file.name)) for file in others],
            ),
            _group("Recent changes", [self._change(one) for one in report.changes]),
            _group("Tidy diaries", [self._diary(one) for one in report.diaries]),
            _group("Learning diaries", [self._learning(one) for one in report.learning]),
            id=f"s{number}",
        )

    def _file(
        self, report: SpaceReport, file: NoteFile, title: str, state: str | None = None
    ) -> Content:
        rows: list[Markup] = []
        for section, notes in groupby(file.notes, key=lambda note: note.section):
            rows += [tag("li", mask_secrets(section), class_="heading")] if section else []
            rows += (self._note(report, file, note) for note in notes)
        count = tag("span", f"{len(file.notes):,}", class_="count")
        return tag(
            "details", tag("summary", mask_secrets(title), count), tag("ul", rows), open=state
        )

    def _note(self, report: SpaceReport, file: NoteFile, note: Note) -> Markup:
        marks = {"from outside": note.outside, "pinned": note.pinned, "expired": note.expired}
        quote = report.quotes.get(note.id)
        source = [", from ", tag("q", mask_secrets(quote), dir="auto")] if quote else None
        commands = []
        if report.options is not None and file.kind in ("briefing", "topic"):
            commands.append(self._command(*report.options, "forget", "--sources", note.id))
            commands += [self._command(*report.options, "trust", note.id)] if note.outside else []
        return tag(
            "li",
            tag("p", mask_secrets(note.text), dir="auto"),
            tag("p", self._byline(note.by, note.at), source, _badges(marks), class_="faint"),
            commands,
            class_="item",
        )

    def _waiting(self, item: ReviewItem) -> Markup:
        return tag(
            "li",
            tag("p", mask_secrets(str(item)), dir="auto"),
            tag(
                "p",
                self._byline(item.by, item.at),
                f". It waits because {item.why}.",
                class_="faint",
            ),
            _diff(item.diff),
            (self._command("review", flag, item.id) for flag in ("--approve", "--reject")),
            class_="item",
        )

    def _change(self, change: Change) -> Markup:
        is_final = change.reason in ("purge", "erase") and not change.files
        marks = {"from outside": change.outside}
        return tag(
            "li",
            tag("p", mask_secrets(change.reason)),
            tag("p", self._byline(change.by, change.at), _badges(marks), class_="faint"),
            _diff(change.diff),
            None if is_final else self._command("undo", change.id),
            class_="item",
        )

    def _diary(self, entry: Diary) -> Markup:
        undo = self._command("undo", entry.change) if entry.change else None
        return tag("li", tag("pre", mask_secrets(str(entry))), undo, class_="item")

    def _learning(self, entry: LearningDiary) -> Markup:
        title = f"Conversation {entry.conversation}" if entry.conversation else "Its own turns"
        return tag(
            "li",
            tag("p", mask_secrets(title)),
            tag("p", self._byline("learn", entry.at), class_="faint"),
            tag("pre", mask_secrets(str(entry))),
            class_="item",
        )

    def _byline(self, by: str | None, at: datetime | None) -> str:
        if by is None or at is None:
            return "Older than the journal"
        return f"{by}, {at.astimezone(self._now.tzinfo):%Y-%m-%d %H:%M}"

    def _command(self, *words: str) -> Markup:
        return tag("code", shlex.join(["mindfile", *self._workspace, *words]))


def _group(title: str, rows: Sequence[Markup], state: str | None = None) -> Content:
    summary = tag("summary", title, tag("span", f"{len(rows):,}", class_="count"))
    return tag("details", summary, tag("ul", rows), open=state) if rows else None


def _badges(marks: dict[str, bool]) -> Content:
    return [tag("span", name, class_="badge") for name, is_set in marks.items() if is_set]


def _diff(diff: str) -> Content:
    lines = [line for line in mask_secrets(diff).split("\n") if line and line[:2] != "@@"]
    kinds = {"+": "added", "-": "removed"}
    rows = [
        tag("span", line, class_=None if line[:4] in ("--- ", "+++ ") else kinds.get(line[0]))
        for line in lines[:_MAX_DIFF_LINES]
    ]
    if (more := len(lines) - _MAX_DIFF_LINES) > 0:
        rows.append(tag("span", f"and {more:,} more lines"))
    return tag("pre", rows, class_="diff") if rows else None


def _meter(meter: Meter | None) -> Content:
    if meter is None:
        return None
    gauge = tag("meter", value=f"{meter.share:.2f}", high=0.9, optimum=0)
    return tag("figure", gauge, tag("figcaption", f"Briefing: {meter}"))


def _chart(growth: Sequence[tuple[date, int]]) -> Content:
    if not growth:
        return None
    (first, _), (last, lines) = growth[0], growth[-1]
    days, top = (last - first).days + 1, max(count for _, count in growth) or 1
    outline = f"M0 {_CHART_HEIGHT}"
    for day, count in growth:
        x, y = _CHART_WIDTH * (day - first).days / days, _CHART_HEIGHT * (1 - count / top)
        outline += f"H{x:.1f}V{y:.1f}"
    area = tag("path", d=f"{outline}H{_CHART_WIDTH}V{_CHART_HEIGHT}Z")
    caption = f"Growth from {first} to {last}: {lines:,} lines of notes"
    box = f"0 0 {_CHART_WIDTH} {_CHART_HEIGHT}"
    chart = tag(
        "svg", area, viewBox=box, preserveAspectRatio="none", role="img", aria_label=caption
    )
    return tag("figure", chart, tag("figcaption", caption))


def _asset(name: str) -> Markup:
    return Markup(files(__package__).joinpath(name).read_text(encoding="utf-8"))


def _hash(asset: str) -> str:
    """The page may run its own style and script, and nothing else."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(asset.encode()).digest()).decode()}'"
