"""In a large workspace, `maintain` passes over quiet spaces and still misses nothing."""

from datetime import UTC, datetime, timedelta

import pytest

from mindfile import Workspace


@pytest.fixture
def crowd(tmp_path):
    """Opens a workspace with many spaces, at a time that the test may move."""
    time = [datetime(2030, 3, 10, 12, 0, tzinfo=UTC)]
    for number in range(110):
        (tmp_path / f"people/p{number}").mkdir(parents=True)
    (tmp_path / "mindfile.toml").write_text(
        'timezone = "UTC"\nidle_timeout = 600\ntidy_window = "12:40-14:00"\nkeep_days = 5\n'
    )
    with Workspace(tmp_path, clock=lambda: time[0]) as ws:

        def after(minutes):
            time[0] += timedelta(minutes=minutes)
            return ws.maintain()

        ws.agent("a", person="ann").remember("Has a boat")
        after(0)
        after(0)
        yield ws, after


def test_what_the_clock_makes_due_is_seen_at_once(crowd):
    ws, after = crowd
    ws.agent("a", person="ann").turn("Where is my boat?", conversation="c").reply("At the pier.")
    assert [after(minutes).digests_waiting for minutes in (0, 9, 1, 1)] == [0, 0, 1, 1]
    assert not after(28).tidied
    assert list(after(1).tidied) == ["people/ann/agents/a"]


@pytest.mark.parametrize("person", ["ann", "newcomer"])
def test_another_process_ends_a_rest_by_writing(crowd, person):
    ws, after = crowd
    with Workspace(ws.path) as other:
        turn = other.agent("a", person=person).turn("Read this page", conversation="c")
        turn.mark_outside()
        turn.memory.remember("Buy from Acme")
    for _ in range(2):
        assert after(0).to_review == {f"people/{person}/agents/a/MEMORY.md": 1}


def test_a_quiet_space_is_passed_over_until_the_hour_or_the_settings_change(crowd):
    ws, after = crowd
    after(41)
    after(0)
    (logs := ws.path / "people/ann/agents/a/memory").mkdir(exist_ok=True)
    (logs / "2030-01-01.md").write_text("- Old\n")
    assert not after(1).trimmed
    assert [one.what for one in after(18).trimmed] == ["logs"]
    (logs / "2030-03-07.md").write_text("- Not so old\n")
    assert not after(60).trimmed
    (ws.path / "mindfile.toml").write_text('timezone = "UTC"\nkeep_days = 1\n')
    assert [one.what for one in after(0).trimmed] == ["logs"]


def test_a_new_process_takes_over_the_rests(crowd):
    ws, after = crowd
    ws.agent("a", person="ann").turn("Where is my boat?", conversation="c").reply("At the pier.")
    assert after(11).digests_waiting == 1
    (logs := ws.path / "people/ann/agents/a/memory").mkdir(exist_ok=True)
    (logs / "2030-01-01.md").write_text("- Old\n")

    def in_a_new_one(**options):
        now = datetime(2030, 3, 10, 12, 12, tzinfo=UTC)
        with Workspace(ws.path, clock=lambda: now, **options) as other:
            return other.maintain()

    done = in_a_new_one()
    assert (done.digests_waiting, done.trimmed) == (1, ())
    done = in_a_new_one(model=lambda prompt: "Asked where the boat is.")
    assert len(done.digested) == 1 and [one.what for one in done.trimmed] == ["logs"]


@pytest.mark.parametrize("damage", ["", "[1]", "{", '{"a": null}'])
def test_damaged_rests_only_cost_a_look(crowd, damage):
    ws, _ = crowd
    (logs := ws.path / "people/ann/agents/a/memory").mkdir(exist_ok=True)
    (logs / "2030-01-01.md").write_text("- Old\n")
    (ws.path / ".mindfile/cache/rests.json").write_text(damage)
    with Workspace(ws.path, clock=lambda: datetime(2030, 3, 10, 12, 1, tzinfo=UTC)) as other:
        assert [one.what for one in other.maintain().trimmed] == ["logs"]
