"""A whole agent turn on real files, with no model: save, recall, edit by hand, undo."""

import tempfile
from pathlib import Path

from mindfile import Workspace


def step(title: str) -> None:
    print(f"\n== {title}")


with tempfile.TemporaryDirectory() as folder, Workspace(folder) as ws:
    memory = ws.agent("support", instructions="You answer for the support desk.")
    memory.remember("The desk closes at 17:00")

    step("The agent saves a fact. A model would make this tool call.")
    with memory.turn("Acme only ever answers email.", conversation="monday") as turn:
        print(turn.tools.call("memory_write", {"text": "Acme prefers email", "topic": "acme"}))
        turn.reply("Noted.")

    step("A later conversation gets the briefing, and recalls the fact.")
    with memory.turn("How do I reach Acme?", conversation="friday") as turn:
        print(turn.context.text)
        turn.reply("By email.")
    print("Budget:", memory.meter())

    step("A person edits the file by hand. The next turn gets only what is new.")
    briefing = Path(folder, "agents/support/MEMORY.md")
    briefing.write_text("- The desk closes at 18:00\n")
    with memory.turn("Thanks!", conversation="friday", since=turn.context.cursor) as turn:
        print(turn.context.text)

        step("The agent makes a wrong write.")
        turn.tools.call("memory_forget", {"text": "The desk closes at 18:00"})
        turn.tools.call("memory_write", {"text": "The desk never closes"})
    print(briefing.read_text())

    step("One call takes the whole turn back.")
    print(memory.journal.undo(turn.id).diff)

    step("The journal has it all, newest first.")
    for change in memory.journal.entries():
        print(f"{change.by:<14} {change.reason:<24} {', '.join(change.paths)}")
