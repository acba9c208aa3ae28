"""A process that dies in the middle of its work."""

import subprocess
import sys

_SCRIPT = """
import os, pkgutil, sys, mindfile
path, left, work, owner, *names = sys.argv[1:]
ws, left, owner = mindfile.Workspace(path), int(left), pkgutil.resolve_name(owner)
def counted(call):
    def dying(*arguments, **options):
        global left
        if (left := left - 1) < 0:
            os._exit(9)
        return call(*arguments, **options)
    return dying
for name in names:
    setattr(owner, name, counted(getattr(owner, name)))
eval(work)
"""


def survives(path, work, calls, owner, *names):
    """Whether `work`, an expression on `ws`, ends within so many calls of these functions."""
    command = [sys.executable, "-c", _SCRIPT, str(path), str(calls), work, owner, *names]
    status = subprocess.run(command, check=False).returncode
    assert status in (0, 9)
    return status == 0
