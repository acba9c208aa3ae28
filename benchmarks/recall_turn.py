"""What a turn is given: `memory.context` with default settings, beside plain FTS5.

    python benchmarks/recall_turn.py DATA_FOLDER [--half tuning] [--bytes 2400] [--semantic]

A figure is the mean share of a question's evidence that is among the recalled excerpts. A message
counts only if it is whole, or at least 400 bytes of it show. Plain FTS5 is given its best messages
or paragraphs, with the same labels, until the same bytes are full. See recall_sets.py for the data.
"""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from locomo import PlainSearch
from measuring import report
from mindfile import Message, Settings, Workspace
from mindfile.semantic import Embedder, LocalEmbedder
from recall_sets import HALVES, Memory, Question, Sets

BYTES = Settings().recall_bytes
#: A message that is cut counts as given only if so many bytes of it show.
ENOUGH_BYTES = 400
#: Later than anything in the sets, so that no log is in the context as today's.
NOW = datetime(2030, 6, 1, tzinfo=UTC)


class Excerpt(NamedTuple):
    text: str
    message_id: str | None = None


class Given(NamedTuple):
    excerpts: list[Excerpt]
    #: The excerpts as a model is shown them.
    rendered: str


Recaller = Callable[[Question], Given]


class Result(NamedTuple):
    #: The percentages of the evidence that was given, and of the turns that were given anything.
    evidence: float
    anything: float
    mean_bytes: float
    questions: int


def mindfile(stored: Memory, room: int = BYTES, embedder: Embedder | None = None) -> Recaller:
    settings = {"recall_bytes": room, "tidy": False, "backup": False}
    ws = Workspace.in_memory(embedder=embedder, clock=lambda: NOW, settings=settings)
    memory = ws.agent("assistant")
    for name, messages in stored.conversations.items():
        memory.conversation(name).extend(messages)
    for path, text in stored.files.items():
        memory.files.write(path, text)
    if embedder:
        ws.maintain()

    def recall(question: Question) -> Given:
        if question.previous:
            memory.conversation("now").add(question.previous)
        context = memory.context(question.text, conversation="now")
        if question.previous:
            memory.conversation("now").rewind(None)
        if failed := [one.detail for one in context.omitted if one.reason == "failed"]:
            raise SystemExit(failed[0])
        excerpts = [
            Excerpt("\n".join([*hit.headings, hit.before or "", hit.text]).strip(), hit.message_id)
            for hit in context.recalled
        ]
        return Given(excerpts, "".join(re.findall(r"(?s)<recalled>.*</recalled>\n", context.text)))

    return recall


def plain_fts5(stored: Memory, room: int = BYTES) -> Recaller:
    texts = [message for talk in stored.conversations.values() for message in talk]
    for text in stored.files.values():
        texts += map(Message, re.split(r"\n\n(?=#)" if "\n\n#" in text else r"\n\n", text))
    index = PlainSearch(f"{one.speaker or ''} {one.text}" for one in texts)

    def recall(question: Question) -> Given:
        excerpts, rendered = [], b""
        for one in map(texts.__getitem__, index.search(question.text, 200)):
            label = f'[{(one.at or NOW).date()} "{one.speaker or one.role}"]\n> '.encode()
            data, left = one.text.encode(), room - len(rendered) - len(label) - 1
            if len(data) > left and excerpts:
                break
            excerpts.append(Excerpt(data[:left].decode(errors="ignore"), one.id))
            rendered += label + data[:left] + b"\n"
        return Given(excerpts, rendered.decode(errors="ignore"))

    return recall


def share_given(question: Question, given: list[Excerpt], stored: Memory) -> float:
    if not question.evidence:
        return float(any(question.answer in one.text for one in given))
    whole = {one.id: one.text.strip() for talk in stored.conversations.values() for one in talk}
    shown = {
        one.message_id
        for one in given
        if one.message_id in question.evidence
        and (whole[one.message_id] in one.text or len(one.text.encode()) >= ENOUGH_BYTES)
    }
    return len(shown) / len(question.evidence)


def measure(memories: list[Memory], make: Callable[[Memory], Recaller]) -> Result:
    turns = []
    for memory in memories:
        recall = make(memory)
        turns += [(question, recall(question), memory) for question in memory.questions]
    return Result(
        100 * mean(share_given(asked, given.excerpts, memory) for asked, given, memory in turns),
        100 * mean(bool(given.excerpts) for _, given, _ in turns),
        mean(len(given.rendered.encode()) for _, given, _ in turns),
        len(turns),
    )


def named_sets(sets: Sets) -> Iterator[tuple[str, Callable[[], list[Memory]]]]:
    yield "locomo", sets.locomo
    yield "locomo, one typo", sets.typos
    yield "locomo, follow-up", sets.follow_ups
    yield "locomo, new subject", sets.new_subjects
    yield "long replies", sets.long_replies
    yield "prefeval", sets.preferences
    yield "notes", sets.notes
    for language in sets.languages():
        yield f"xquad messages, {language}", partial(sets.sentences, language)
        yield f"xquad sections, {language}", partial(sets.sections, language)
    yield "needless, among chats", lambda: sets.needless(sets.locomo())
    yield "needless, among long replies", lambda: sets.needless(sets.preferences()[:2])
    yield "needless, among notes", lambda: sets.needless(sets.notes())
    for language in ("en", "de", "ru", "zh"):
        yield f"needless, off topic, {language}", partial(sets.off_topic, language)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the public data")
    parser.add_argument("--half", choices=HALVES, default="held-out")
    parser.add_argument("--semantic", action="store_true", help="with the local embedder")
    parser.add_argument("--only", nargs="+", default=[""], help="the starts of the sets' names")
    parser.add_argument("--bytes", type=int, default=BYTES, help="the setting recall_bytes")
    given = parser.parse_args()
    ours = partial(mindfile, room=given.bytes, embedder=LocalEmbedder() if given.semantic else None)
    theirs = partial(plain_fts5, room=given.bytes)
    for name, load in named_sets(Sets(given.data, given.half)):
        if not name.startswith(tuple(given.only)):
            continue
        memories = load()
        result, plain = measure(memories, ours), measure(memories, theirs)
        if name.startswith("needless"):
            title, value, baseline = "Turns that recall", result.anything, plain.anything
        else:
            title, value, baseline = "Evidence given", result.evidence, plain.evidence
        detail = (
            f"in {result.mean_bytes:,.0f} bytes; plain FTS5 {baseline:.1f} in "
            f"{plain.mean_bytes:,.0f}; {result.questions} messages"
        )
        report(f"{title}: {name}", value, "%", detail=detail)


if __name__ == "__main__":
    main()
