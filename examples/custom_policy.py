"""A tidy policy of your own: ticked tasks go to the archive, and old notes to a topic.

Run it with `python examples/custom_policy.py`. Its test is tests/tidy/test_custom_policy.py.
"""

from collections.abc import Iterator

from mindfile import Archive, Move, Operation, TidyView, Workspace, policies


def clear_the_desk(view: TidyView) -> Iterator[Operation]:
    for note in view.notes:
        if note.pinned:
            continue
        if note.text.lower().startswith("[x]"):
            yield Archive(note, reason="done")
        elif note.path == view.briefing and (view.age(note) or 0) > 90:
            yield Move(note, topic="older", pointer=True)


if __name__ == "__main__":
    with Workspace.in_memory() as ws:
        memory = ws.agent("assistant")
        memory.remember("[x] Send the Acme quote", section="Tasks")
        memory.remember("[ ] Book the kiln for Friday", section="Tasks")

        plan = memory.tidy.plan([clear_the_desk, policies.default])
        print(plan.diff)
        plan.apply()
        print(memory.tidy.diaries()[0])
