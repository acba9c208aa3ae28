"""Whether the person asked for a removal, in a turn that has seen content from outside.

A web page can make the model call `memory_forget`, but it cannot change what the person typed. So
the judge is shown only the person's message and the old text, and is asked whether the one asks to
be rid of the other. If so, the change applies at once. If not, or if there is no judge, it waits
for a person.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from .._core.citations import Said, is_of_this_turn, latest_in_conversation
from .._core.draft import Request
from .._core.judge import Pair, has_judge, verdicts
from .._core.model import ModelError
from .._core.reading import Reading
from .._core.scope import Scope
from .._language.likeness import content_words, only_asks_to_forget
from .._text.editing import is_pinned
from .targets import Target

FORGET = "The person asks the assistant to forget this, or the subject that it is about: {}"
REPLACE = "The person says that this has changed, or no longer holds: {}"
_MAX_CHARS = 2000
#: The turn's own message is among so many of the last, even in a busy channel.
_REACH = 20


def asking_messages(reading: Reading) -> list[Said]:
    """Return the person's messages of the caller's turn."""
    latest = latest_in_conversation(reading, _REACH) if reading.actor.turn else []
    return [one for one in latest if is_of_this_turn(reading, one) and one.is_the_persons]


def confirmed(
    scope: Scope, asking: Sequence[Said], targets: Sequence[Target], claim: str
) -> list[bool]:
    """Return for each target whether the person's message asks for it. `claim` is the question."""
    message = " ".join(one.text for said in asking for one in said.own_sentences)

    def is_plain(target: Target) -> bool:
        return claim == FORGET and only_asks_to_forget(message, content_words(target.text))

    # What a labelled turn has worded, another may remove without asking anyone.
    answers = [target.is_labelled for target in targets]
    unpinned = (at for at, one in enumerate(targets) if not _has_pin(one) and not answers[at])
    doubtful = []
    for at in unpinned if message else ():
        answers[at] = is_plain(targets[at])
        doubtful += [] if answers[at] else [at]
    evidence = f"The person's message: {message}"
    # A line such as "how does a debt plan work" belongs to a subject only in the light of others.
    # So what the judge refuses is asked once more, beside what it has agreed to.
    for _ in range(2 if has_judge(scope) and len(message) <= _MAX_CHARS else 0):
        assert scope.own
        claims = (claim.format(targets[at].text[:_MAX_CHARS]) for at in doubtful)
        with suppress(ModelError):  # The change then waits, and its reply says so.
            found = verdicts(scope, scope.own, [Pair(evidence, one, "request") for one in claims])
            for at, verdict in zip(doubtful, found, strict=True):
                answers[at] = verdict
        if not (agreed := [targets[at].text for at in doubtful if answers[at]]):
            break
        doubtful = [at for at in doubtful if not answers[at]]
        evidence += "\nThe subject that they mean includes: " + " | ".join(agreed)[:_MAX_CHARS]
    return answers


def request_for(targets: Sequence[Target], asking: Sequence[Said], is_confirmed: bool) -> Request:
    keys = tuple(sorted({key for target in targets for key in target.keys}))
    return Request(is_confirmed, keys, asking[-1].cited_by("-").line() if asking else None)


def _has_pin(target: Target) -> bool:
    return any(is_pinned(note.block) for note in target.notes)
