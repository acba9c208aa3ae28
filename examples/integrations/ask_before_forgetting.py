"""Asking the person in the chat about a change that waits for review.

After a web lookup the model may be obeying the page, so it cannot remove a note on its own word.
Unless a judge agrees that the person asked for it, the change waits in `turn.waiting`.
"""

import json
import tempfile

from mindfile import Workspace
from mindfile.integrations.chat import OpenAIChat

FETCH = {"name": "fetch", "description": "Get a web page.", "parameters": {"type": "object"}}


def create(messages, tools=()):
    """A stand-in for `client.chat.completions.create`. It reads a page, and then forgets a note."""
    steps = [("fetch", {}), ("memory_forget", {"text": "Berth is D14"})]
    done = sum(message["role"] == "tool" for message in messages)
    if not tools:  # mindfile asks whether the person wants the note forgotten
        return {"choices": [{"message": {"content": "I cannot tell."}}]}
    if done == len(steps):
        return {"choices": [{"message": {"content": "The pontoon is closed."}}]}
    name, arguments = steps[done]
    function = {"name": name, "arguments": json.dumps(arguments)}
    call = {"id": f"call_{done}", "type": "function", "function": function}
    return {"choices": [{"message": {"tool_calls": [call]}}]}


with tempfile.TemporaryDirectory() as folder, Workspace(folder) as ws:
    memory = ws.agent("support", person="ann")
    memory.remember("Berth is D14")
    chat = OpenAIChat(
        memory,
        conversation="monday",
        tools=OpenAIChat.definitions([FETCH]),
        run_tool=lambda name, arguments: "Pontoon D is closed for good.",
    )
    print(chat.send("Is my pontoon still open? If not, that mooring is history.", create))

    for item in chat.turn.waiting:
        if item.kind != "change":  # such as a note from the page, which the owner reviews later
            continue
        print(item.diff)
        if input("Forget this? Yes or no: ").strip().lower() in ("y", "yes"):
            item.approve(merge=True)
        else:
            item.reject()

    print("Notes:", [note.text for note in memory.notes()])
