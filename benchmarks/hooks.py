"""What each hook of Claude Code costs, as a new process.

The hook runs just as `mindfile install claude-code` sets it up, in a temporary home and repository.
Claude Code itself is not run. The baseline is a Python that only imports attrs and sqlite3, which
no hook can do without. Both sides use cached bytecode, as an installed package does.
"""

from __future__ import annotations

import json
import os
import shlex
import subprocess
import sys
from functools import partial
from pathlib import Path

from measuring import cpu_medians, report_ratio, run_named

#: Each event, with its own fields and the greatest ratio that it may have. An event that gives the
#: model a context may cost more than one that only records.
EVENTS: dict[str, tuple[dict[str, object], int]] = {
    "SessionStart": ({"source": "startup"}, 5),
    "UserPromptSubmit": ({"prompt": "How do I run the tests of module 7?"}, 5),
    "SubagentStart": ({}, 5),
    "PreToolUse": ({"tool_name": "mcp__mindfile__memory_read", "tool_input": {}}, 3),
    "PreToolUse for the web": ({"tool_name": "WebFetch", "session_id": "browsing"}, 3),
    "Stop": ({"last_assistant_message": "Run make check-fast."}, 3),
    "PreCompact": ({"session_id": "compacting"}, 3),
}


def events(folder: Path) -> None:
    repository = folder / "repository"
    subprocess.run(["git", "init", "-q", repository], check=True)
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("MINDFILE_", "CLAUDE_", "XDG_", "PYTHONDONTWRITE"))
    }
    environment |= {"HOME": str(folder), "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}

    def run(command: list[str], given: str = "") -> str:
        done = subprocess.run(
            command, input=given, cwd=repository, env=environment, capture_output=True, text=True
        )
        if done.returncode or done.stderr:
            sys.exit(f"{shlex.join(command)} failed: {done.stderr}")
        return done.stdout

    mindfile = [sys.executable, "-m", "mindfile"]
    run([*mindfile, "install", "claude-code"])
    notes = "".join(f"- Module {n} is tested with make check-{n}.\n" for n in range(50))
    for path in ("MEMORY.md", "memory/tests.md"):
        run([*mindfile, "write", path, "--agent", "claude"], notes)
    hooks = json.loads((folder / ".claude/settings.json").read_text(encoding="utf-8"))["hooks"]

    def hook(name: str, _round: int) -> None:
        event = name.split()[0]
        common = {"hook_event_name": event, "session_id": "main", "cwd": str(repository)}
        command = hooks[event][0]["hooks"][0]["command"]
        run(shlex.split(command), json.dumps(common | EVENTS[name][0]))

    def bare(_round: int) -> None:
        run([sys.executable, "-c", "import attrs, sqlite3"])

    actions = [bare, *(partial(hook, name) for name in EVENTS)]
    cpu_medians(*actions, rounds=2)  # This caches the bytecode, and builds the index.
    baseline, *times = cpu_medians(*actions, rounds=21)
    for (name, (_, at_most)), time in zip(EVENTS.items(), times, strict=True):
        report_ratio(f"The hook {name}", time, baseline, at_most)


if __name__ == "__main__":
    run_named(events)
