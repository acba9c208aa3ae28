"""A line of public_api.txt may gain optional arguments. It may never go."""

import runpy

import pytest

from support import REPOSITORY


@pytest.fixture(scope="module")
def script():
    return runpy.run_path(str(REPOSITORY / "scripts/api_reference.py"))


def test_the_public_api_is_the_pinned_one(script):
    """After a deliberate addition: python scripts/api_reference.py --pin"""
    pinned = script["PINNED"].read_text(encoding="utf-8")
    assert script["signatures"]().splitlines() == pinned.splitlines()


def test_the_reference_is_up_to_date(script):
    assert script["reference"]() == script["REFERENCE"].read_text(encoding="utf-8")
