"""The `backend` fixture, which runs a test once on each kind of backend."""

import os

import pytest

from mindfile.storage import FolderBackend, MemoryBackend

# For a quicker run: MINDFILE_TEST_BACKENDS=folder
KINDS = os.environ.get("MINDFILE_TEST_BACKENDS", "folder,memory").split(",")


@pytest.fixture(params=KINDS)
def backend(request, tmp_path):
    made = MemoryBackend() if request.param == "memory" else FolderBackend(tmp_path / "workspace")
    yield made
    made.close()
