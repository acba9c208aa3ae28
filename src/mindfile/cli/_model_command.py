"""`--model-command`: a program as the model."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable

from mindfile import ModelError

from ._advice import UsageError

_TIMEOUT_SECONDS = 600


def command_model(command: str) -> Callable[[str], str]:
    """The command is split into words as a shell would, but none runs it."""
    try:
        # On Windows a backslash is part of a path.
        words = shlex.split(command.replace("\\", "\\\\") if sys.platform == "win32" else command)
    except ValueError as error:
        raise UsageError(f"Cannot read --model-command: {error}.") from None
    if not words or not (program := shutil.which(words[0])):
        raise UsageError(f"--model-command names no program that can be found: {command!r:.80}.")

    def ask(prompt: str) -> str:
        done = subprocess.run(
            [program, *words[1:]],
            input=prompt,
            env={**os.environ, "MINDFILE_MODEL_CALL": "1"},  # so that its hooks record nothing
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_TIMEOUT_SECONDS,
            check=False,
        )
        if done.returncode:
            said = done.stderr.strip()[-300:]
            raise ModelError(f"{words[0]} ended with the code {done.returncode}. {said}".strip())
        return done.stdout

    return ask
