"""The test of examples/custom_policy.py, and so an example of testing a policy."""

import runpy

from mindfile.policies import try_out
from support import REPOSITORY

EXAMPLE = str(REPOSITORY / "examples/custom_policy.py")
clear_the_desk = runpy.run_path(EXAMPLE)["clear_the_desk"]


def test_ticked_tasks_are_archived():
    plan = try_out(clear_the_desk, "- [x] pay rent\n- [ ] call Ann\n- [x] keep (pinned)\n")
    assert plan.texts == {"MEMORY.md": "- [ ] call Ann\n- [x] keep (pinned)\n"}
    assert not plan.rejected


def test_old_notes_move_to_a_topic():
    plan = try_out(clear_the_desk, "- oars in shed\n", written="2030-01-01", today="2030-06-01")
    assert plan.texts == {
        "MEMORY.md": "- See [older](memory/older.md)\n",
        "memory/older.md": "- oars in shed\n",
    }


def test_the_example_runs(capsys):
    runpy.run_path(EXAMPLE, run_name="__main__")
    assert "-- [x] Send the Acme quote" in capsys.readouterr().out
