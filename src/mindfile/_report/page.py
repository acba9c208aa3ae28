"""A report as one HTML file, which fetches nothing and can be read without its script.

For each memory the page answers the owner's questions in one order: what is the agent told in every
turn, what needs me, what changed, what is hidden, and what else does it know.

Stored text is data here too. `tag` escapes every string that it did not make itself, secrets are
masked, control codes are replaced, and the page's security policy lets only its own style and
script run.
"""

from __future__ import annotations

import base64
import hashlib
import html
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime
from functools import cache, partial
from importlib.resources import files
from itertools import groupby, starmap
from pathlib import Path

from .._core.changes import Change
from .._core.scope import Scope
from .._errors import InvalidInputError, StorageError
from .._format.checks import local_path
from .._language.likeness import content_words
from .._learn.progress import LearningDiary
from .._memory.journal import HiddenSentence
from .._memory.stats import Meter
from .._people.review import ReviewItem
from .._text.encoding import readable
from .._text.secrets import mask_secrets
from .._tidy.diary import Diary
from ..storage._folder.durable import whole_file
from ..storage._protocol import folder_of
from .contents import ReportedNote, SpaceReport, gather, obstacle_to_undo

#: Control codes, and the marks that reverse text and so could disguise a command.
_INVISIBLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_MAX_DIFF_LINES = 200
_MAX_QUOTE_CHARS = 300
_CHART_WIDTH, _CHART_HEIGHT = 240, 48
_LEFT_OUT = {
    "over limit": "over the file's limit",
    "outside": "from outside",
    "waiting": "waiting for you",
}


class Markup(str):
    """A string that is HTML already."""


Content = str | Iterable["Content"] | None


def tag(name: str, /, *content: Content, **attributes: object) -> Markup:
    """Return an element: `tag("p", "Hi", class_="faint")` is `<p class="faint">Hi</p>`.

    In an attribute's name, a last `_` is dropped and any other becomes `-`. An attribute or a part
    of the content that is None is left out, and content may be nested in lists.
    """
    shown = "".join(
        f' {key.removesuffix("_").replace("_", "-")}="{html.escape(str(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    end = "" if name in ("meta", "input") else f"</{name}>"
    return Markup(f"<{name}{shown}>{_joined(content)}{end}")


def _joined(content: Content) -> str:
    if content is None or isinstance(content, Markup):
        return content or ""
    if isinstance(content, str):
        return html.escape(content)
    return "".join(map(_joined, content))


def write_report(scope: Scope, path: object, *, people: bool, only: Scope | None = None) -> Path:
    """Write the page for `ws.report`, and return its path. The file appears whole or not at all."""
    target = local_path(path)
    if not isinstance(people, bool):
        raise InvalidInputError(f"people must be True or False, not {people!r:.40}.")
    if target.suffix.lower() not in (".html", ".htm"):
        raise InvalidInputError(f"A report's name ends in .html, so not {target.name!r}.")
    if only and (only.store is not scope.store or people):
        raise InvalidInputError("only= takes a handle of this workspace, and goes without people=.")
    coverage = "Everyone's memory." if people else "Other people and channels are left out."
    reports = gather(scope, people=people, only=only)
    page = ReportPage(scope).whole(reports, "One memory only." if only else coverage)
    data = _INVISIBLE.sub("\N{REPLACEMENT CHARACTER}", readable(page)).encode()
    try:
        with whole_file(os.path.realpath(target), replace=True) as file:
            file.write(data)
    except OSError as error:
        raise StorageError(f"Cannot write {target}: {error.strerror}.") from error
    return target


class ReportPage:
    """Lays out the reports. It is a class because commands and times depend on the workspace."""

    def __init__(self, scope: Scope) -> None:
        # The commands name no database, because its address may hold a password.
        folder = folder_of(scope.store.backend)
        self._workspace = [f"--workspace={folder}"] if folder else []
        self._now = scope.read(lambda reading: reading.now)
        self._obstacle_to_undo = cache(partial(obstacle_to_undo, scope))

    def whole(self, reports: Sequence[SpaceReport], coverage: str) -> str:
        style, script = (_asset(name) for name in ("page.css", "page.js"))
        policy = f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}"
        head = (
            tag("meta", charset="utf-8"),
            tag("meta", http_equiv="Content-Security-Policy", content=policy),
            tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
            tag("title", f"Memory on {self._now:%Y-%m-%d}"),
            tag("style", style),
        )
        todo = [_count(len(one.waiting) + len(one.findings), "to do") for one in reports]
        links = (tag("a", one.title, todo[at], href=f"#s{at}") for at, one in enumerate(reports))
        header = tag(
            "header",
            tag("h1", "Memory"),
            tag("p", f"As of {self._time(self._now)}. {coverage}", class_="faint"),
            tag("input", type="search", id="search", placeholder="Search", aria_label="Search"),
            tag("p", id="found", class_="faint", role="status"),
            tag("p", id="copied", role="status"),
            tag("nav", links, aria_label="Memories") if len(reports) > 1 else None,
        )
        sections = [self._space(f"s{at}", one) for at, one in enumerate(reports)]
        main = tag("main", sections or tag("p", "Nothing is kept yet."))
        body = tag("body", header, main, tag("script", script))
        return "<!doctype html>\n" + tag("html", tag("head", head), body, lang="en")

    def _space(self, id_: str, report: SpaceReport) -> Markup:
        todo = [*map(self._waiting, report.waiting), *(_item(str(f)) for f in report.findings)]
        changed = (
            _group("Tidy diaries", [*map(self._diary, report.diaries)]),
            _group("Learning diaries", [*map(self._learning, report.learning)]),
            tag("ul", map(self._change, report.changes)),
        )
        known = (
            tag("div", _meter(report.meter), _chart(report.growth), class_="figures aside"),
            (self._file(report, name) for name in report.files),
            _group("Logs, digests and archive", [*map(_record, report.records.items())]),
        )
        hidden = tag("ul", starmap(self._forgotten, report.forgotten))
        notes = sum(map(len, report.files.values()))
        answers: list[tuple[str, int | None, Content]] = [
            ("What the agent is told in every turn", None, _told(report)),
            ("What needs you", len(todo), tag("ul", todo)),
            ("What changed", len(report.changes), changed),
            ("What is hidden", sum(len(group) for _, group in report.forgotten), hidden),
            ("What else it knows" if report.space.is_memory else "What it holds", notes, known),
        ]
        if not report.space.is_memory:
            del answers[3], answers[0]
        parts = []
        for title, count, content in answers:
            summary = tag("summary", tag("h3", title), None if count is None else _count(count))
            is_open = count is None or (title == "What needs you" and count)
            parts.append(tag("details", summary, content, open="open" if is_open else None))
        return tag("section", tag("h2", report.title), parts, id=id_)

    def _waiting(self, item: ReviewItem) -> Markup:
        subject = item._subject
        commands = (
            self._command(verb, "review", f"--{verb}", item.id)
            for verb in ("approve", "reject")
            if verb != subject.impossible
        )
        why = f"It waits because {item.why.rstrip('.')}. {item.if_rejected}"
        return _item(
            item.action,
            _faint(self._byline(item.by, item.at), ". ", mask_secrets(why)),
            tag("details", tag("summary", "The diff", class_="aside"), _diff(item.diff)),
            commands,
        )

    def _change(self, change: Change) -> Markup:
        return _item(
            "\n".join(filter(None, [change.reason, change.summary])),
            _faint(self._byline(change.by, change.at), _badges({"from outside": change.outside})),
            _diff(change.diff),
            self._undo(change.id),
        )

    def _forgotten(self, change: Change | None, sentences: list[HiddenSentence]) -> Markup:
        return _item(
            "\n".join(f'{origin}: "{text}"' for origin, text in sentences),
            _faint("Forgotten by ", self._byline(change.by, change.at)) if change else None,
            self._undo(change.id if change else None),
        )

    def _diary(self, entry: Diary) -> Markup:
        can_undo = entry.status == "applied" and not entry.undone
        return _item(str(entry).strip(), self._undo(entry.change) if can_undo else None)

    def _learning(self, entry: LearningDiary) -> Markup:
        where = f"the conversation {entry.conversation}" if entry.conversation else "its own turns"
        return _item(
            str(entry),
            _faint(mask_secrets(f"From {where}, {self._time(entry.at)}")),
            self._undo(entry.change_id) if entry.kept and not entry.undone else None,
        )

    def _file(self, report: SpaceReport, name: str) -> Markup:
        rows: list[Markup] = []
        for headings, notes in groupby(report.files[name], key=lambda one: one.block.headings):
            trail = mask_secrets(" > ".join(headings))
            items = (self._note(report, one, f"{name} {trail}") for one in notes)
            heading = tag("p", trail, class_="heading") if trail else None
            rows.append(tag("div", heading, tag("ul", items), class_="notes"))
        summary = tag("summary", mask_secrets(name), _count(len(report.files[name])))
        return tag("details", summary, rows)

    def _note(self, report: SpaceReport, one: ReportedNote, under: str) -> Markup:
        note, audience, commands = one.note, report.audience, []
        marks = {"from outside": note.outside, "pinned": note.pinned, "expired": note.expired}
        if one.kind == "briefing" and report.context:
            marks["left out of the turn"] = one.block.key not in report.given
        if audience and one.kind in ("briefing", "topic"):
            options = [f"--{k}={v}" for k, v in audience._asdict().items() if isinstance(v, str)]
            verbs = ("forget", "trust") if note.outside else ("forget",)
            commands = [self._command(verb, verb, note.id, *options) for verb in verbs]
        source = _source(one) if report.space.is_memory else None
        about = _faint(self._byline(note.by, note.at), ". ", source, _badges(marks))
        return _item(note.text, about, commands, under=mask_secrets(under))

    def _undo(self, id_: str | None) -> Markup:
        """Return the command that undoes a change, or the reason why it would fail."""
        obstacle = self._obstacle_to_undo(id_) if id_ else "The journal no longer has the change."
        if obstacle:
            return tag("p", mask_secrets(f"It cannot be undone. {obstacle}"), class_="faint aside")
        return self._command("undo", "undo", str(id_), "--merge")

    def _byline(self, by: str | None, at: datetime | None) -> str:
        return f"{by}, {self._time(at)}" if by and at else "Older than the journal"

    def _time(self, at: datetime) -> str:
        return f"{at.astimezone(self._now.tzinfo):%Y-%m-%d %H:%M %Z}"

    def _command(self, verb: str, *words: str) -> Markup:
        button = tag("button", f"Copy the command to {verb}", type="button")
        code = tag("code", shlex.join(["mindfile", *words, *self._workspace]))
        return tag("div", button, code, class_="command")


def _told(report: SpaceReport) -> Iterator[Markup]:
    """Yield the context that every turn gets, and what was left out of it."""
    if (context := report.context) is None:
        failed = "The context could not be built."
        yield _faint(failed if report.audience else "No agent reaches this memory.")
        return
    lines = (
        tag("span", line, "\n", class_="item tag" if line.startswith("<") else "item")
        for line in mask_secrets(context.text).splitlines()
    )
    yield tag("pre", lines, class_="told", tabindex=0, role="region", aria_label="The context")
    left_out = (
        f"{o.path} ({o.count:,} {_LEFT_OUT.get(o.reason, o.reason)})" for o in context.omitted
    )
    if told := "; ".join(left_out):
        yield tag("p", mask_secrets(f"Left out: {told}."), class_="aside")
    yield tag(
        "p",
        "This is the exact text. A turn adds what it recalls for its message, and the host may "
        "add instructions or set a smaller budget.",
        class_="faint aside",
    )


def _source(one: ReportedNote) -> Content:
    """Return the words that a note came from.

    If they share no word with the note, they are only its turn's message, and need not state it.
    """
    quotes = [tag("q", mask_secrets(q)[:_MAX_QUOTE_CHARS], dir="auto") for q in one.quotes]
    if not quotes:
        return "No message is its source."
    if content_words(one.note.text).isdisjoint(content_words(" ".join(one.quotes))):
        return ["No message has its words. It was saved in the turn of ", quotes]
    return ["From ", quotes]


def _record(record: tuple[str, str]) -> Markup:
    name, text = map(mask_secrets, record)
    lines = [_item(line, under=name) for line in text.splitlines() if line.strip()]
    return tag("li", _group(name, lines))


def _item(text: str, *more: Content, under: str | None = None) -> Markup:
    """Return one thing that a search can find. It is also found by the words of `under`."""
    return tag(
        "li", tag("p", mask_secrets(text), dir="auto"), more, class_="item", data_under=under
    )


def _faint(*content: Content) -> Markup:
    return tag("p", content, class_="faint")


def _count(count: int, unit: str = "") -> Content:
    return tag("span", f"{count:,} {unit}".strip(), class_="count") if count or not unit else None


def _group(title: str, rows: Sequence[Markup]) -> Content:
    summary = tag("summary", title, _count(len(rows)))
    return tag("details", summary, tag("ul", rows)) if rows else None


def _badges(marks: dict[str, bool]) -> Content:
    return [tag("span", name, class_="badge") for name, is_set in marks.items() if is_set]


def _diff(diff: str) -> Content:
    """Return a diff's lines. Unchanged ones get the class "aside", which a search passes over."""
    lines = [line for line in mask_secrets(diff).split("\n") if line.strip() and line[:2] != "@@"]
    rows = []
    for line in lines[:_MAX_DIFF_LINES]:
        is_change = line[0] in "+-" and line[:4] not in ("--- ", "+++ ")
        kind = "added" if line[0] == "+" else "removed"
        rows.append(tag("span", line, class_=kind if is_change else "aside"))
    if (more := len(lines) - _MAX_DIFF_LINES) > 0:
        rows.append(tag("span", f"and {more:,} more lines", class_="aside"))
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
    """Return the hash by which the security policy allows this style or script."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(asset.encode()).digest()).decode()}'"
