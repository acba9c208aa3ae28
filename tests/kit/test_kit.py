"""The testing kit, as a user's own suite meets it."""

import asyncio
import subprocess
import sys
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from mindfile import InvalidInputError, UnreadableError
from mindfile.testing import (
    Clock,
    ScriptedModel,
    assert_given,
    assert_not_given,
    assert_not_recalled,
    assert_not_remembered,
    assert_recalled,
    assert_remembered,
    assert_unchanged,
    seed,
)


def test_the_fixtures(memory_workspace, memory_clock, tmp_path):
    memory = memory_workspace.agent("support")
    memory.remember("Desk 4", until="2030-01-01")
    assert assert_remembered(memory, "desk  4").at == memory_clock.now
    memory_clock.advance(days=1)
    assert_not_remembered(memory, "Desk 4")
    assert memory_workspace.path.is_relative_to(tmp_path)


@pytest.mark.memory_workspace(
    in_memory=True, files={"agents/a/MEMORY.md": ["one", "two\nlines"]}, settings={"max_lines": 3}
)
def test_the_marker(memory_workspace):
    assert memory_workspace.path is None
    assert [note.text for note in memory_workspace.agent("a").notes()] == ["one", "two\nlines"]
    assert memory_workspace.agent("a").remember("three").overflowed


def test_failures_show_what_was_there(memory_workspace):
    memory = memory_workspace.agent("support")
    seed(memory, {"MEMORY.md": ["tea"], "memory/acme.md": "Acme prefers phone\n"})
    seed(memory, {"MEMORY.md": ["milk"]})
    with pytest.raises(
        AssertionError, match=r"-Acme prefers email\n\+Acme prefers phone +\(memory/acme"
    ):
        assert_remembered(memory, "Acme prefers email")
    with pytest.raises(AssertionError, match=r"\(nothing\)"):
        assert_remembered(memory, "milk", topic="other")
    with pytest.raises(AssertionError, match=r"\+milk"):
        assert_not_remembered(memory, "MILK")
    turn = memory.turn("How do I reach Acme?")
    assert assert_recalled(turn, "phone").path == "memory/acme.md"
    with pytest.raises(AssertionError, match=r"-email\n\+Acme prefers phone"):
        assert_recalled(turn.context, "email")
    with pytest.raises(AssertionError, match="was recalled"):
        assert_not_recalled(memory.recall.search("acme"), "phone")


def test_assert_unchanged(memory_workspace):
    memory = memory_workspace.agent("support")
    for target in (memory, memory_workspace):
        with assert_unchanged(target):
            memory.turn("hello").reply("hi")
        with pytest.raises(AssertionError, match=r"\+- 12:00 oops"), assert_unchanged(target):
            memory.log("oops")
    with assert_unchanged(memory, "MEMORY.md"):
        memory.log("elsewhere")


def test_the_model_follows_its_script():
    model = ScriptedModel("text", [{"a": 1}], str.upper, TimeoutError())
    assert [model("one"), model("two"), model("three")] == ["text", '[{"a": 1}]', "THREE"]
    with pytest.raises(TimeoutError):
        model("four")
    with pytest.raises(AssertionError, match="no reply for call 5"):
        model("five")
    assert (model.prompts[0], model.unused) == ("one", 0)


def test_the_clock_counts_real_time_over_a_clock_change():
    clock = Clock(datetime(2030, 3, 31, 1, 30, tzinfo=ZoneInfo("Europe/Berlin")))
    clock.advance(timedelta(hours=1))
    assert clock().hour == 3


@pytest.mark.slow
def test_the_plugin_loads_by_itself_and_is_cheap_unused(tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]\nmindfile_in_memory = true\n")
    (tmp_path / "test_mine.py").write_text(
        "import sys\n"
        "def test_unused(): assert 'mindfile._core' not in sys.modules\n"
        "def test_used(memory_workspace): assert memory_workspace.path is None\n"
    )
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "2 passed" in done.stdout, done.stdout


def test_recall_is_asserted_on_an_async_turn_and_not_on_a_handle(memory_workspace):
    memory = memory_workspace.agent("support")
    memory.remember("Acme prefers phone", topic="acme")
    assert_recalled(asyncio.run(memory.aturn("How do I reach Acme?")), "phone")
    for mistake in (memory, ""):
        with pytest.raises(InvalidInputError, match="Give a turn"):
            assert_not_recalled(mistake, "phone")


def test_not_remembered_does_not_pass_for_want_of_looking(memory_workspace):
    memory = memory_workspace.agent("support")
    seed(memory, {"memory/acme-corp.md": ["Pays late"]})
    with pytest.raises(AssertionError, match="Pays late"):
        assert_not_remembered(memory, "late", topic="Acme Corp")
    (memory_workspace.path / "agents/support/memory/big.md").write_text("- tea\n" * 800_000)
    with pytest.raises(UnreadableError):
        assert_not_remembered(memory, "tea")


def test_o12_what_is_given_is_not_what_is_stored(memory_workspace):
    memory = memory_workspace.agent("support")
    memory.turn("Fwd: news", conversation="a", outside=True).memory.remember("Acme has a new bank")
    assert_remembered(memory, "new bank")
    assert_not_given(memory, "new bank")
    with pytest.raises(AssertionError, match=r"(?s)not given 'new bank'.*left out"):
        assert_given(memory, "new bank")

    memory.turn("I take warfarin daily", conversation="b").memory.remember("Takes warfarin")
    assert "Takes warfarin" in assert_given(memory, "takes  WARFARIN").text
    memory.forget("Takes warfarin", sources=False)
    assert_not_remembered(memory, "warfarin")
    assert_given(memory, "warfarin daily", message="Do I take warfarin?")
    for message in (None, "Do I take warfarin?"):
        with pytest.raises(AssertionError, match="I take warfarin daily"):
            assert_not_given(memory, "warfarin", message=message)
    memory.forget("I take warfarin daily")
    assert_not_given(memory, "warfarin")
    assert_not_given(memory, "cursor")
    assert memory.conversations() == ["a", "b"]
