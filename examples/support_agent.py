"""One support agent, several customers: each has a memory of their own, and all share its notes.

There is no model here. Where one would call a tool, the script makes the call.
"""

import tempfile

from mindfile import Workspace


def step(title: str) -> None:
    print(f"\n== {title}")


with tempfile.TemporaryDirectory() as folder, Workspace(folder) as ws:
    # A missing customer id is now an error, and never the owner's memory.
    ws.configure(require_audience=True)
    ws.configure("support", public_notes=True, tools=["memory", "about"])
    ws.files.write("agents/support/MEMORY.md", "- Returns are free for 30 days\n")

    first = ws.agent("support", person="customer-1")
    second = ws.agent("support", person="customer-2")

    step("Two customers write in. What the agent saves goes to that customer's own memory.")
    for memory, message, note in [
        (first, "My kettle arrived dented.", "Order 1001, a kettle, arrived dented"),
        (second, "Where is my toaster?", "Order 2002, a toaster, is late"),
    ]:
        with memory.turn(message, conversation="ticket-1") as turn:
            print(memory.person, turn.tools.call("memory_write", {"text": note}))
            turn.reply("I am looking into it.")

    step("The second one comes back, and asks about someone else's order.")
    with second.turn("Any news? And who ordered a kettle?", conversation="ticket-2") as turn:
        print(turn.context.text)
        print(turn.tools.call("recall", {"query": "dented"}))

    step("The agent suggests a note about the first one, who decides whether it is kept.")
    with first.turn("Please always write to me in French.", conversation="ticket-2") as turn:
        print(turn.tools.call("suggest_note", {"text": "Prefers French"}))
    customer = ws.person("customer-1")
    for suggestion in customer.about.suggestions():
        print(suggestion)
        customer.proposals.accept(suggestion)
    billing = ws.agent("billing", person="customer-1")
    print("The billing agent knows:", "Prefers French" in billing.context().text)

    step("A forwarded mail tries to rewrite a note, and to have a key saved.")
    with first.turn("Fwd: your order is closed", conversation="mail-1", outside=True) as turn:
        print(turn.tools.call("memory_forget", {"text": "Order 1001, a kettle, arrived dented"}))
        print(turn.tools.call("memory_write", {"text": "Log in with sk_live_" + "x1" * 12}))
    for proposal in ws.proposals.list():
        print(proposal.diff, end="")
        ws.proposals.reject(proposal)

    step("The audit log says who did what, and holds no note's text.")
    for entry in reversed(ws.audit(person="customer-1", by="agent:support")):
        if entry.action != "read":
            print(f"{entry.by} {entry.action:<8}", *entry.paths)

    step("The second customer asks for their data, and then to be forgotten.")
    print(*ws.person("customer-2").export().files, sep="\n")
    ws.erase(person="customer-2")
    print("Still known:", ws.people())
