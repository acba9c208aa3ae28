"""Reading Claude Code's sessions, and finding the project that each of its folders belongs to.

A session file has one entry of JSON on each line. Many entries of the type "user" were not typed by
the person: they are tool results, notices or scheduled prompts. Only the person's words are kept.

Claude Code names a folder of `~/.claude/projects` after a working folder, with a dash for each
character that is no letter or digit: `/home/ann/my.shop` becomes `-home-ann-my-shop`. That cannot
be read backwards, so the path is taken from a session, or else looked for on this machine.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import IO, Any

from .._core.scope import Scope
from .._memory.audiences import project_of, repository_of
from .._text.claude_prompts import PLAN, Prompt, read_claude_prompt
from .chats import ATTACHMENTS, BRANCHES, NOT_TYPED, Chat, entries_in, field, parts_of, text_of

#: The result of a tool call that the person rejected with a reason. The last sentence of it, and
#: the reason "The user wants to clarify", are Claude Code's own.
_REJECTION = re.compile(
    r"The user doesn't want to proceed with this tool use\..*?"
    r"(?:the user said|reason for the rejection):\s*+(?!The user wants to clarify)"
    r"(.+?)(?:\n\nNote: The user's next message.*)?",
    re.DOTALL,
)
_ANSWER = re.compile(r'"(.+?)"="(.*?)"(?=[,.] |\.?\Z)', re.DOTALL)
_NOT_PROMPTS = ("isMeta", "isCompactSummary", "isVisibleInTranscriptOnly")


def read(file: IO[str], left_out: Counter[str]) -> Iterator[Chat]:
    rewound = _rewound(entries_in(file, Counter()))
    left_out[BRANCHES] += len(rewound)
    file.seek(0)
    session = _SessionReader(Chat(left_out))
    for entry in entries_in(file, left_out):
        if entry.get("isSidechain"):  # in these, the "user" is the main agent
            left_out["entries of sub-agents"] += 1
        elif str(entry.get("uuid")) not in rewound:
            session.add(entry)
    yield session.chat


def _rewound(entries: Iterable[dict[str, Any]]) -> set[str]:
    """Return the ids of the entries that the person took back.

    Each entry names the one before it. A person who rewinds and types again adds a second prompt
    behind the same message. The first prompt is then dead, with everything that followed it.
    """
    parents: dict[str, str] = {}
    # For each entry, the last message up to it. Notices and attachments stand between messages.
    last_message: dict[str, str] = {}
    prompt_behind: dict[str, str] = {}
    dead = set()
    for entry in entries:
        id_, parent = str(entry.get("uuid")), str(entry.get("parentUuid"))
        if not entry.get("uuid") or id_ in parents or entry.get("isSidechain"):
            continue
        parents[id_], before = parent, last_message.get(parent, parent)
        is_message = entry.get("message") and not entry.get("isMeta")
        last_message[id_] = id_ if is_message or entry.get("logicalParentUuid") else before
        if entry.get("type") == "user" and _prompt_in(entry).origin == "person":
            dead.add(prompt_behind.get(before, ""))
            # A second prompt with no parent may be a fresh start. It replaces at most one turn.
            prompt_behind.pop("None", None)
            prompt_behind[before] = id_
    if parents.keys().isdisjoint(parents.values()):
        return set()  # the entries are not linked at all
    for id_, parent in parents.items():
        if parent in dead:
            dead.add(id_)
    return dead - {""}


def _prompt_in(entry: dict[str, Any], scheduled: Iterable[str] = ()) -> Prompt:
    """Return who sent an entry's prompt and what was typed, going by its text and its marks."""
    text = text_of(field(entry.get("message"), "content"))
    prompt = read_claude_prompt(text, source=entry.get("promptSource"), scheduled=scheduled)
    kind = field(entry.get("origin"), "kind") or "human"
    if entry.get("scheduledTaskId") or kind == "channel":
        return Prompt("outside" if kind == "channel" else "scheduler", "", text)
    is_made_up = kind != "human" or "toolUseResult" in entry or any(map(entry.get, _NOT_PROMPTS))
    return Prompt("notice", "", text) if is_made_up and prompt.origin == "person" else prompt


class _SessionReader:
    """Tells a chat what each entry of one session means."""

    def __init__(self, chat: Chat) -> None:
        self.chat = chat
        #: The name of each tool that was called, by the call's id.
        self._tools: dict[str, str] = {}
        self._scheduled: set[str] = set()
        self._is_titled_by_hand = False

    def add(self, entry: dict[str, Any]) -> None:
        chat, message = self.chat, entry.get("message")
        content = field(message, "content")
        if title := entry.get("customTitle"):
            chat.title, self._is_titled_by_hand = title, True
        elif (title := entry.get("aiTitle")) and not self._is_titled_by_hand:
            chat.title = title
        elif field(entry.get("attachment"), "type") == "queued_command":
            queued = entry["attachment"]  # a prompt that came while the agent was at work
            self._prompt({**entry, **queued, "message": {"content": queued.get("prompt")}})
        elif entry.get("type") == "assistant":
            is_error = entry.get("isApiErrorMessage") or field(message, "model") == "<synthetic>"
            if not is_error:
                chat.answer(entry.get("uuid"), text_of(content).strip(), entry.get("timestamp"))
            for call in parts_of(content, "tool_use"):
                self._tools[str(call.get("id"))] = name = str(call.get("name"))
                if name in ("CronCreate", "ScheduleWakeup"):
                    self._scheduled.add(str(field(call.get("input"), "prompt")))
        elif results := parts_of(content, "tool_result"):
            for result in results:
                self._result(entry, result)
        elif entry.get("type") == "user":
            self._prompt(entry)
        chat.see_parts(content)

    def _prompt(self, entry: dict[str, Any]) -> None:
        chat, id_, at = self.chat, entry.get("uuid"), entry.get("timestamp")
        origin, typed, foreign = _prompt_in(entry, self._scheduled)
        if entry.get("planContent") or foreign.startswith(PLAN):  # the model wrote it, for itself
            chat.hear(id_, str(entry.get("planContent") or foreign).strip(), at, role="agent")
            chat.hear(id_ and f"{id_}-1", text_of(entry.get("planFeedback")).strip(), at)
        elif origin in ("scheduler", "outside", "mindfile"):
            chat.has_read_web |= origin == "outside"
            chat.pass_over_run()
        elif origin == "person":
            chat.left_out[ATTACHMENTS] += bool(foreign)
            chat.hear(id_, typed, at)
        else:  # the agent goes on with the person's task, so its answers are kept
            chat.left_out[NOT_TYPED] += 1
        if not entry.get("isMeta"):
            chat.begin_turn()

    def _result(self, entry: dict[str, Any], result: dict[str, Any]) -> None:
        """Keep the two kinds of tool result that the person wrote: an answer, and a rejection."""
        chat, id_, at = self.chat, entry.get("uuid"), entry.get("timestamp")
        tool, text = self._tools.get(str(result.get("tool_use_id"))), text_of(result.get("content"))
        if rejection := _REJECTION.fullmatch(text):
            # A tool can print these words too, but only one of MCP can report them as its error.
            is_own = not (tool or "").startswith("mcp__") or entry.get("toolDenialKind")
            if result.get("is_error") and is_own:
                chat.hear(id_, read_claude_prompt(rejection[1]).typed, at)
        elif tool == "AskUserQuestion" and not result.get("is_error"):
            answers = field(entry.get("toolUseResult"), "answers")
            pairs = answers.items() if isinstance(answers, dict) else _ANSWER.findall(text)
            for number, (question, answer) in enumerate(pairs):
                chat.answer(id_ and f"{id_}-q{number}", question, at)
                words = ", ".join(map(str, answer)) if isinstance(answer, list) else str(answer)
                chat.hear(id_ and f"{id_}-{number}", read_claude_prompt(words).typed, at)


_ENCODED_PATH = re.compile(r"(?:([A-Za-z])-)?-([A-Za-z0-9-]*)")


def projects_of(
    scope: Scope, top: Path, names: Collection[str], *, claim: bool, only_here: bool
) -> dict[str, str | None]:
    """Return the project for each of these folders. It is None for work outside any repository.

    A working folder that is not on this machine gets a project of its name, which the first
    repository of that name will then have. If it is the only one, there is nothing to keep it apart
    from, and nothing shows that it was a repository, so it gets none.
    """
    projects: dict[str, str | None] = {}
    elsewhere: dict[str, str] = {}
    for name in sorted(filter(_ENCODED_PATH.fullmatch, names)):
        worked_in = _in_sessions(top, name)
        if found := next(_on_this_machine(name, worked_in), None):
            repository = repository_of(found)
            projects[name] = project_of(scope, repository, claim=claim) if repository else None
        else:
            own = Path(worked_in.replace("\\", "/")).name if worked_in else name.rpartition("-")[2]
            elsewhere[name] = project_of(scope, Path(name, own), claim=False)
    if only_here or len(names) == 1:
        return projects
    taken = Counter([*projects.values(), *elsewhere.values()])
    return projects | {n: one if taken[one] == 1 else n.strip("-") for n, one in elsewhere.items()}


def _encoded(path: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "-", path)


def _in_sessions(top: Path, name: str) -> str | None:
    """Return the working folder that one of the folder's sessions names."""
    for folder in (top / "projects" / name, top / name, top, top.parent):
        for path in islice(folder.glob("*.jsonl"), 5):
            with suppress(OSError), path.open(encoding="utf-8", errors="replace") as file:
                for entry in islice(entries_in(file, Counter()), 50):
                    cwd = entry.get("cwd")
                    # Claude Code cuts a name at 200 characters, and adds a hash.
                    if isinstance(cwd, str) and _encoded(cwd)[:200] == name[:200]:
                        return cwd
    return None


def _on_this_machine(name: str, worked_in: str | None) -> Iterator[Path]:
    """Yield the folders here that the name may stand for. A session may give `worked_in`."""

    def below(folder: Path, rest: str) -> Iterator[Path]:
        with suppress(OSError, ValueError):
            if not rest and folder.is_dir():
                yield folder
            for child in sorted(folder.iterdir()) if rest else ():
                if f"{rest}-".startswith(part := _encoded(child.name) + "-"):
                    yield from below(child, rest[len(part) :])

    if worked_in:
        # A worktree that Claude Code made, and has removed since, was inside its repository.
        folder = Path(worked_in.partition("/.claude/worktrees/")[0])
        yield from below(folder, "") if folder.is_absolute() else ()
    elif match := _ENCODED_PATH.fullmatch(name):
        yield from below(Path(f"{match[1]}:/" if match[1] else "/"), match[2])
