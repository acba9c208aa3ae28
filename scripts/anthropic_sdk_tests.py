"""Run the Anthropic SDK's own tests of its memory tool against mindfile's.

pip fetches the source distribution of the installed release into a temporary folder. The run
fails if any test fails that is not in DIFFERENCES, or if one that is there passes.
"""

import asyncio
import inspect
import subprocess
import sys
import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path

import pytest
from anthropic.lib.tools import _beta_builtin_memory_tool as sdk

from mindfile import Workspace
from mindfile.integrations.anthropic import AsyncMemoryTool, MemoryTool

TESTS = "tests/lib/tools/memory_tools/test_filesystem.py"

#: By the test's name, which its sync and async forms share.
DIFFERENCES = {
    "test_error_when_the_directory_cannot_be_created": "the tool makes no folder of its own",
    "test_create_error_if_file_already_exists": "create replaces a file that the model has seen",
    "test_view_error_for_files_with_too_many_lines": "a file over 4 MiB is refused when written",
    "test_view_preserves_crlf_line_endings": "a view shows LF; the file keeps its CRLF",
    "test_insert_preserves_crlf_line_endings": "the new line ends in CRLF too, not in a lone LF",
    "test_edited_file_is_private_to_its_owner": "an edit keeps the mode that the owner set",
    "test_delete_not_allow_deleting_memories_directory": "refused too, in other words",
    "test_symlink_validation_reject_symlink_pointing_outside_memories": "refused, in other words",
    "test_delete_removes_a_link_not_what_it_leads_to": "a link out is refused, and left in place",
    "test_view_lists_symlinks_only_when_they_stay_inside_memories": "listed as unreadable",
    "test_clear_all_memory": "not offered: erasing is the workspace's job",
    "test_clear_all_memory_refuses_a_link": "not offered: erasing is the workspace's job",
}


def on_folder(tool_class):
    """The tool with the reference's constructor, and with its files where the tests look."""

    def make(base_path):
        tool = tool_class(Workspace(base_path).agent("memories"))
        tool.base_path = Path(base_path, "agents")
        tool.memory_root = tool.base_path / "memories"
        tool.memory_root.mkdir(parents=True)
        return tool

    return make


class Plugin:
    def pytest_collection_modifyitems(self, items):
        for item in items:
            if reason := DIFFERENCES.get(item.name):
                item.add_marker(pytest.mark.xfail(reason=reason, strict=True))

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem):
        if not inspect.iscoroutinefunction(test := pyfuncitem.obj):
            return None
        names = inspect.signature(test).parameters
        asyncio.run(test(**{name: pyfuncitem.funcargs[name] for name in names}))
        return True


def fetch_tests(folder):
    release = f"anthropic=={version('anthropic')}"
    download = ["download", "--quiet", "--no-deps", "--no-binary", "anthropic", "--dest", folder]
    subprocess.run([sys.executable, "-m", "pip", *download, release], check=True)
    (archive,) = folder.glob("*.tar.gz")
    with tarfile.open(archive) as source:
        tests = source.extractfile(f"{archive.name.removesuffix('.tar.gz')}/{TESTS}").read()
    path = folder / "test_sdk_memory_tool.py"
    path.write_bytes(tests)
    return path


def main():
    sdk.BetaLocalFilesystemMemoryTool = on_folder(MemoryTool)
    sdk.BetaAsyncLocalFilesystemMemoryTool = on_folder(AsyncMemoryTool)
    with tempfile.TemporaryDirectory() as folder:
        tests = fetch_tests(Path(folder))
        options = ["-q", "-rxf", "-p", "no:cacheprovider", "--rootdir", folder, *sys.argv[1:]]
        return pytest.main([str(tests), *options], plugins=[Plugin()])


if __name__ == "__main__":
    sys.exit(main())
