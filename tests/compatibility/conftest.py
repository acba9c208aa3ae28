import shutil

import pytest

from mindfile import Workspace
from mindfile.testing import Clock, ScriptedModel


@pytest.fixture(params=["folder", "backup"])
def open_sample(request, tmp_path):
    """Open a copy of a pinned sample, once from its folder and once from its backup."""
    options, target = {"clock": Clock("2030-01-04"), "model": ScriptedModel()}, tmp_path / "old"

    def open_one(sample):
        if request.param == "folder":
            return Workspace(shutil.copytree(sample / "workspace", target), **options)
        return Workspace.restore(sample / "backup.zip", target, **options)

    return open_one
