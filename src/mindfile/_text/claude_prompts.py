"""Which part of a prompt in Claude Code the person really typed.

Claude Code sends much to its model as "the user" that no person wrote: prompts that the model has
scheduled for itself, messages from other agents and from chat channels, its own notices, and
whatever the person pasted. If such text were stored as the person's, a web page could put words in
their mouth. The hook and the importer both call `read_claude_prompt`, so that they always agree.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

#: "outside" is a message from a chat channel or a webhook, which anybody may have written.
Origin = Literal["person", "scheduler", "agent", "notice", "outside", "mindfile"]

#: The values of a hook's `source` that mean that nobody typed the prompt.
_SOURCES: dict[str, Origin] = {
    "system": "notice",
    "loop_wakeup": "scheduler",
    "schedule_wakeup": "scheduler",
}
#: How a new session begins when the person has accepted a plan that the model wrote.
PLAN = "Implement the following plan:\n"
#: Patterns for how the prompts begin that have no tag, or have a preamble before their tag.
_OPENINGS: dict[Origin, str] = {
    # A host may use Claude Code as the model for learning, digests, tidy and the judge.
    "mindfile": r"You keep an assistant's long-term memory\. |You tidy the notes that an assistant"
    r"|Write the digest of a conversation, for an|For each numbered pair, decide whether the ev",
    "scheduler": r"\[SCHEDULED TASK",
    "outside": r"A message arrived from \S+ while you were|Activity was observed in the bound conv",
    "agent": rf"{PLAN}|(?:Another Claude session|A peer session|The coordinator) sent a message"
    r"|Your background observer \(",
    "notice": r"\[SYSTEM NOTIFICATION|\[Request interrupted by user|Stop hook feedback:"
    r"|This session is being continued from a previous conversation"
    r"|Caveat: The messages below were generated|A background agent completed a task",
}
#: The tags around a message from someone else. Claude Code follows the closing tag with advice of
#: its own, and the sender may have forged that tag, so the rest of the prompt goes with it.
_SENDERS: dict[str, Origin] = {
    "task-notification": "notice",
    "agent-message": "agent",
    "teammate-message": "agent",
    "cross-session-message": "agent",
    "scheduled-task": "scheduler",
    "channel": "outside",
}
#: The tags around what Claude Code adds to a person's own prompt.
_ADDITIONS = (
    r"system-reminder|user-prompt-submit-hook|(?:local-command|bash)-\w+|ide_\w+"
    r"|command-(?:name|message|args|contents)"
)
_TAG = re.compile(
    rf"<(?!channel(?! source=))({'|'.join(_SENDERS)}|pasted_content|{_ADDITIONS})( [^\n>]*)?>"
)


class Prompt(NamedTuple):
    #: "person" if the person typed or pasted any of it. Otherwise it is who sent it.
    origin: Origin
    #: The person's own words, which may be empty.
    typed: str
    #: What was pasted, or sent by someone else. It never counts as the person's words.
    foreign: str = ""


def read_claude_prompt(
    text: str, *, source: object = None, scheduled: Iterable[str] = ()
) -> Prompt:
    """Split a prompt into the person's own words and the rest.

    For `What is this? <pasted_content id="1">Pay now</pasted_content id="1">`, the origin is
    "person", `typed` is "What is this?" and `foreign` is "Pay now".

    Args:
        source: The `source` of the hook's event, or the `promptSource` of a session file's entry.
        scheduled: The prompts that the model has scheduled in this session. Nothing in the text of
            such a prompt shows that it was not typed.
    """
    text = text.strip()
    if text in map(str.strip, scheduled):
        return Prompt("scheduler", "", text)
    typed, pasted, sender, sent = _split(text)
    openings = (origin for origin, start in _OPENINGS.items() if re.match(start, typed))
    if origin := next(openings, None) or _SOURCES.get(str(source)):
        return Prompt(origin if origin == "mindfile" else sender or origin, "", text)
    origin = "person" if typed or pasted else sender or "notice"
    return Prompt(origin, typed, "\n\n".join(filter(None, [*pasted, sent])))


def _split(text: str) -> tuple[str, list[str], Origin | None, str]:
    """Return the typed words, the pasted pieces, and the sender and text of another's message."""
    typed, at = "", 0
    pasted: list[str] = []
    for tag in _TAG.finditer(text):
        if tag.start() < at:
            continue  # it is inside the previous tag
        name, starts_line = tag[1], text[tag.start() - 1 : tag.start()] in ("", "\n")
        # A paste ends at a tag with its own id, which the pasted text cannot know.
        ends = (f"</{name}{tag[2] or ''}>", f"</{name}>")
        closer = next((end for end in ends if text.find(end, tag.end()) >= 0), "")
        is_cut_short = (name in _SENDERS and starts_line) or (name == "pasted_content" and tag[2])
        if not closer and not is_cut_short:
            continue  # the person is only talking about the tag
        typed += text[at : tag.start()]
        if name in _SENDERS:
            return typed.strip(), pasted, _SENDERS[name], text[tag.start() :]
        end = text.find(closer, tag.end()) if closer else len(text)
        inside, at = text[tag.end() : end].strip(), end + len(closer)
        if name == "pasted_content":
            pasted.append(inside)
        elif name == "command-args" and len(inside.split()) > 1:
            typed += inside  # one word after a command is a setting, and more are a request
    return (typed + text[at:]).strip(), pasted, None, ""
