"""Any reply of a model: only a ModelError may come out, and no note is lost."""

import json
import re

import pytest
from hypothesis import given, strategies as st

from mindfile import ModelError, Workspace, policies
from support import texts

NOTES = ["rent is 950", "Ann likes tea", "keys in the jar (pinned)"]
ODD = [None, -1, 1e400, "", " ", "\ud800", "\0", "../x", "# x", "```", "a\n\nb", [], [[]], {}, True]
values = st.sampled_from([*ODD, "ID0", "ID1", ["ID0", "ID1"], "rent 950", "rent 950; Ann: tea"])
kinds = st.sampled_from(["merge", "reword", "Archive", "move"])
operations = st.fixed_dictionaries(
    {"op": kinds, "note": st.just("ID0") | values, "notes": st.just(["ID0", "ID1"]) | values}
    | dict.fromkeys(["text", "topic", "reason"], values)
)
junk = st.lists(st.sampled_from(["```json\n", "```", "[", "]", "{", '"', "<think>", "\\", "Hi "]))


@given(st.lists(operations, max_size=3), st.data())
def test_any_reply_is_used_or_fails_the_run(plan, data):
    reply = json.dumps({"operations": plan})
    if data.draw(st.booleans()):
        at = data.draw(st.sampled_from([0, len(reply)]) | st.integers(0, len(reply)))
        reply = reply[:at] + "".join(data.draw(junk)) + reply[at:] * data.draw(st.booleans())

    def model(prompt):
        ids = re.findall(r'id="(\w+)"', prompt)
        return reply.replace("ID0", ids[0]).replace("ID1", ids[1])

    with Workspace.in_memory(model=model) as ws:
        memory = ws.agent("support")
        memory.files.write("MEMORY.md", "".join(f"- {note}\n" for note in NOTES))
        try:
            made = memory.tidy.plan()
        except ModelError:
            assert memory.tidy.run().status == "failed" and texts(memory.notes()) == NOTES
            return
        made.apply()
        assert all(str(one).encode() for one in (*made.rejected, *memory.tidy.diaries()))
        assert set(NOTES) <= {*texts(memory.tidy.view().notes), *texts(memory.tidy.archived())}


@pytest.mark.parametrize("unit", ['{"a":', "[", " ", '{"', "```", "<think>", '[{"a":N}]', "9"])
def test_a_long_reply_with_no_plan_fails_the_run(unit):
    reply = "".join(unit.replace("N", str(n)) for n in range(50_000))
    with pytest.raises(ModelError):
        policies.try_out(policies.with_model(lambda _: reply), "- tea\n")
