"""The small records of format 2: claims of repositories, compactions and synced files.

The sample is what a workspace of that format stored. Never write it again.
"""

from pathlib import Path

import pytest

from mindfile.policies import duplicates
from support import texts

STORED = Path(__file__).parent / "format_2_additions"


@pytest.fixture
def memory(open_sample):
    with open_sample(STORED) as ws:
        yield ws.agent("support")


def test_a_projects_name_stays_with_the_repository_that_took_it(memory, tmp_path):
    (tmp_path / "shop/.git").mkdir(parents=True)
    assert memory.in_folder(tmp_path / "shop").project.startswith("shop-")
    assert texts(memory.in_project("shop").notes()) == ["Tests run with make check"]


def test_a_compacted_conversation_gets_its_requests_again(memory):
    assert "Leave the legacy export alone" in memory.context(conversation="long").text


def test_a_synced_file_is_not_tidied(memory):
    memory.files.write("memory/own.md", memory.files.read("memory/docs/refunds.md").text)
    merged = {
        note.path
        for operation in memory.tidy.plan(duplicates).operations
        for note in operation.notes
    }
    assert merged == {"memory/own.md"}
