"""For testing agents and policies: a clock, a scripted model, seeding and assertions.

`Clock`, `ScriptedModel` and `seed` stand in for time, for a model and for a past, so that a test
needs no network and no waiting. When an assertion fails, it shows what was there instead.

The pytest fixtures `memory_workspace`, `memory_clock` and `memory_model` need no import.
The suite for backends is in `mindfile.testing.conformance`.
"""

from __future__ import annotations

import json
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime, timedelta
from difflib import SequenceMatcher

from mindfile import (
    AgentMemory,
    AsyncTurn,
    Context,
    Hit,
    InvalidInputError,
    LearnedFact,
    LearningDiary,
    Note,
    NotFoundError,
    ProposedFile,
    Turn,
    UnreadableError,
    Workspace,
)

__all__ = [
    "Clock",
    "ScriptedModel",
    "assert_given",
    "assert_learned",
    "assert_not_given",
    "assert_not_learned",
    "assert_not_recalled",
    "assert_not_remembered",
    "assert_recalled",
    "assert_remembered",
    "assert_unchanged",
    "fact",
    "seed",
]


_JUDGES_PROMPT = "For each numbered pair, decide whether the evidence states the claim."
_PAIR = re.compile(r"^Evidence \((\w+)\):\n(?:>.*\n)*Claim:\n((?:>.*\n)*)", re.MULTILINE)


class Clock:
    """A clock for `Workspace(clock=)` that moves only when it is told to."""

    def __init__(self, now: datetime | str = "2030-01-01T12:00Z") -> None:
        self.set(now)

    def __call__(self) -> datetime:
        return self.now

    def __repr__(self) -> str:
        return f"Clock({self.now.isoformat()!r})"

    def set(self, now: datetime | str) -> None:
        """Go to a moment, given as a datetime or in ISO 8601. With no zone, it is UTC."""
        try:
            moment = now if isinstance(now, datetime) else datetime.fromisoformat(str(now))
        except ValueError:
            raise InvalidInputError(f"{now!r} is no moment. Write 2030-01-31T09:00Z.") from None
        self.now = moment if moment.tzinfo else moment.replace(tzinfo=UTC)

    def advance(self, span: timedelta = timedelta(), /, **units: float) -> None:
        """Let time pass: `advance(days=1)`, or any other arguments of `timedelta`."""
        later = self.now.astimezone(UTC) + span + timedelta(**units)
        self.now = later.astimezone(self.now.tzinfo)


class ScriptedModel:
    """A model for `Workspace(model=)` that gives prepared replies, in order.

    A reply is text, a list or dict to send as JSON, an exception to raise, or a function of the
    prompt that returns one of those.

    It answers the judge's questions by itself, which uses up no reply. It finds that a message
    states every fact that is learned from it, that no note repeats a fact in other words, and that
    no message asks for a removal. `verdict` scripts another answer.
    """

    def __init__(self, *replies: object) -> None:
        self._replies = deque(replies)
        self._verdicts: dict[str, bool] = {}
        #: Every prompt so far, other than the judge's.
        self.prompts: list[str] = []

    def reply(self, *replies: object) -> None:
        """Prepare more replies."""
        self._replies.extend(replies)

    def verdict(self, claim: str, answer: bool) -> None:
        """Give this answer whenever the judge is asked about a claim that holds this text."""
        self._verdicts[claim] = answer

    @property
    def unused(self) -> int:
        """How many replies have not been asked for."""
        return len(self._replies)

    def __call__(self, prompt: str) -> str:
        if prompt.startswith(_JUDGES_PROMPT):
            return self._judged(prompt)
        self.prompts.append(prompt)
        if not self._replies:
            raise AssertionError(f"The script has no reply for call {len(self.prompts)}:\n{prompt}")
        reply = self._replies.popleft()
        reply = reply(prompt) if callable(reply) else reply
        if isinstance(reply, BaseException):
            raise reply
        return reply if isinstance(reply, str) else json.dumps(reply)

    def _judged(self, prompt: str) -> str:
        answers = []
        for number, (kind, claim) in enumerate(_PAIR.findall(prompt), 1):
            scripted = (answer for text, answer in self._verdicts.items() if text in claim)
            answers.append({"id": number, "answer": next(scripted, kind == "message")})
        return json.dumps({"verdicts": answers})


def fact(
    text: str,
    quote: str,
    *,
    replaces: str | None = None,
    topic: str | None = None,
    until: date | str | None = None,
) -> dict[str, str | None]:
    """One fact as a model gives it when it learns. A list of them is a `ScriptedModel`'s reply."""
    last_day = None if until is None else str(until)
    return {"text": text, "quote": quote, "replaces": replaces, "topic": topic, "until": last_day}


def seed(target: Workspace | AgentMemory, files: Mapping[str, str | Iterable[str]]) -> None:
    """Set files by path, each to a text or to a list of notes."""
    for path, content in files.items():
        if not isinstance(content, str):
            content = "".join("- " + note.replace("\n", "\n  ") + "\n" for note in content)
        version = target.files.read(path).version if target.files.exists(path) else None
        target.files.write(path, content, version=version, reason="seed")


__tracebackhide__ = True
_SHOWN = 20


def assert_remembered(memory: AgentMemory, text: str, *, topic: str | None = None) -> Note:
    """Some unexpired note of the briefing or a topic contains the text, whatever its case."""
    notes = _notes(memory, topic)
    for note in notes:
        if _contains(note.text, text):
            return note
    raise AssertionError(f"No note contains {text!r}.\n{_against(text, notes)}")


def assert_not_remembered(memory: AgentMemory, text: str, *, topic: str | None = None) -> None:
    """No unexpired note of the briefing or a topic contains the text."""
    if found := [note for note in _notes(memory, topic) if _contains(note.text, text)]:
        raise AssertionError(f"A note contains {text!r}.\n{_against(None, found)}")


def assert_given(memory: AgentMemory, text: str, *, message: str | None = None) -> Context:
    """A turn's context contains the text, whatever its case. Nothing is recorded.

    A note can be stored and yet not reach the model, as one from outside does not. With `message`,
    the context also holds what is recalled for that message.
    """
    context = memory.context(message)
    if not _contains(_words_in(context), text):
        left_out = "".join(f"{one}\n" for one in context.omitted)
        raise AssertionError(f"The model is not given {text!r}. It gets:\n{context.text}{left_out}")
    return context


def assert_not_given(memory: AgentMemory, text: str, *, message: str | None = None) -> None:
    """A turn's context does not contain the text, and neither does what `message` recalls.

    Without a message, the text itself is what the turn recalls for. So a fact whose note is gone
    still fails this if an old conversation would tell it.
    """
    context = memory.context(text if message is None else message)
    if _contains(_words_in(context), text):
        raise AssertionError(f"The model is given {text!r}. It gets:\n{context.text}")


def assert_recalled(source: Turn | AsyncTurn | Context | Iterable[Hit], text: str) -> Hit:
    """Some hit of a turn, a context or a search contains the text."""
    hits = _hits(source)
    for hit in hits:
        if _contains(hit.text, text):
            return hit
    raise AssertionError(f"Nothing recalled contains {text!r}.\n{_against(text, hits)}")


def assert_not_recalled(source: Turn | AsyncTurn | Context | Iterable[Hit], text: str) -> None:
    """No hit of a turn, a context or a search contains the text."""
    if found := [
        hit for hit in _hits(source) if _contains(f"{hit.before or ''}\n{hit.text}", text)
    ]:
        raise AssertionError(f"{text!r} was recalled.\n{_against(None, found)}")


def assert_learned(run: LearningDiary, text: str) -> LearnedFact:
    """Some fact that a run of learning kept contains the text. A failure says what was refused."""
    for fact in run.kept:
        if _contains(fact.text, text):
            return fact
    raise AssertionError(f"No kept fact contains {text!r}.\n{run}")


def assert_not_learned(run: LearningDiary, text: str) -> None:
    """No fact that a run of learning kept, or left waiting for a person, contains the text."""
    if any(_contains(fact.text, text) for fact in (*run.kept, *run.waiting)):
        raise AssertionError(f"A learned fact contains {text!r}.\n{run}")


@contextmanager
def assert_unchanged(target: Workspace | AgentMemory, glob: str | None = None) -> Iterator[None]:
    """The `with` block leaves the files as they were. Recorded messages do not count."""
    before = _texts(target, glob)
    yield
    after = _texts(target, glob)
    if after != before:
        paths = sorted(path for path in {*before, *after} if before.get(path) != after.get(path))
        diff = "".join(ProposedFile(p, before.get(p), after.get(p)).diff for p in paths)
        raise AssertionError(f"Memory changed:\n{diff}")


def _words_in(context: Context) -> str:
    """Return the context without its tags and its marks of quotation, which are not memory."""
    return re.sub(r"(?m)^(?:</?[a-z]+(?: [^\n]*)?>$|> ?)", "", context.text)


def _notes(memory: AgentMemory, topic: str | None) -> list[Note]:
    """Return the unexpired notes of one topic, or of the briefing and every topic.

    A topic that cannot be read raises an error, since it may hold the text that is looked for.
    """
    topics = memory.topics.list()
    paths = {
        one.path for one in topics if topic is None or topic.casefold() == one.title.casefold()
    }
    if topic is not None:
        with suppress(NotFoundError):
            paths.add(memory.topics.get(topic).path)
    notes = memory.notes() if topic is None else []
    notes += [note for path in sorted(paths) for note in memory.notes(path=path)]
    return [note for note in notes if not note.expired]


def _hits(source: Turn | AsyncTurn | Context | Iterable[Hit]) -> list[Hit]:
    context = source.context if isinstance(source, Turn | AsyncTurn) else source
    if isinstance(context, Context):
        return list(context.recalled)
    if isinstance(context, str) or not isinstance(context, Iterable):
        raise InvalidInputError(f"Give a turn, a context or a search's hits, not {source!r:.80}.")
    return list(context)


def _texts(target: Workspace | AgentMemory, glob: str | None) -> dict[str, str]:
    texts = {}
    for file in target.files.list(glob or "@/**"):
        if file.kind != "conversation":
            try:
                texts[file.path] = target.files.read(file.path).text
            except UnreadableError:
                texts[file.path] = f"({file.size} bytes that are not text)\n"
    return texts


def _contains(text: str, wanted: str) -> bool:
    if not wanted.strip():
        raise InvalidInputError("The text to look for is empty, and so is in everything.")
    return " ".join(wanted.casefold().split()) in " ".join(text.casefold().split())


def _against(wanted: str | None, found: Sequence[Note | Hit]) -> str:
    """Return a diff from what was expected to what was found, with the closest match first."""
    closest = sorted(
        found, key=lambda one: -SequenceMatcher(None, wanted or "", one.text[:500]).ratio()
    )
    lines = ["--- expected", "+++ found", *([f"-{wanted}"] if wanted else [])]
    lines += [f"+{one.text}    ({one.path})" for one in closest[:_SHOWN]] or ["+(nothing)"]
    if len(found) > _SHOWN:
        lines.append(f"+(and {len(found) - _SHOWN} more)")
    return "\n".join(lines)
