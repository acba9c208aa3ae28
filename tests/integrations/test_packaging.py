import ast
import os
import subprocess
import sys
import tomllib

import pytest

import mindfile
from support import REPOSITORY

FRAMEWORKS = [
    "agents", "anthropic", "deepagents", "langchain", "langchain_core", "langgraph", "mcp",
    "openai", "pydantic", "pydantic_ai", "google.adk", "claude_agent_sdk",
]  # fmt: skip
WITHOUT_FRAMEWORKS = f"import sys; sys.modules.update(dict.fromkeys({FRAMEWORKS}))\n"
EXTRAS = ["adk", "anthropic", "deepagents", "langchain", "mcp", "openai-agents", "pydantic-ai"]
EXAMPLES = sorted((REPOSITORY / "examples" / "integrations").glob("with_*.py"))


def python(*arguments, **options):
    environment = {**os.environ, "PYTHONUTF8": "1"}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=environment, **options)


@pytest.mark.slow
@pytest.mark.parametrize("extra", EXTRAS)
def test_a_missing_framework_names_its_extra(extra):
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    assert extra in project["optional-dependencies"]
    done = python(
        "-c", f"{WITHOUT_FRAMEWORKS}import mindfile.integrations.{extra.replace('-', '_')}"
    )
    assert done.stderr.endswith(f"pip install 'path/to/mindfile[{extra}]'\n")


def test_the_core_and_plain_chat_need_no_framework():
    program = (
        "import mindfile; assert 'asyncio' not in sys.modules\n"
        "from mindfile.integrations.chat import OpenAIChat\n"
        "OpenAIChat(mindfile.Workspace.in_memory().agent('a')).begin('Hello')\n"
        "import mindfile.integrations.claude_code"
    )
    assert python("-c", WITHOUT_FRAMEWORKS + program).stderr == ""


def test_adapters_import_only_the_public_api():
    public = {*mindfile.__all__, "__version__"}
    imports = [
        node
        for path in (REPOSITORY / "src/mindfile/integrations").glob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.ImportFrom)
    ]
    ours = [node for node in imports if node.level > 1 or node.module.startswith("mindfile")]
    assert {node.module for node in ours} == {"mindfile"}
    assert {alias.name for node in ours for alias in node.names} <= public


@pytest.mark.slow
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_remembers_across_conversations(example, tmp_path):
    done = python(example, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines()[1:] == ["I do not know.", "Your berth is D14."]


@pytest.mark.parametrize(("answer", "notes"), [("Yes", []), ("no", ["Berth is D14"])])
def test_the_example_that_asks_before_forgetting_does_as_it_is_told(answer, notes, tmp_path):
    example = REPOSITORY / "examples/integrations/ask_before_forgetting.py"
    done = python(example, cwd=tmp_path, input=answer)
    assert done.stdout.endswith(f"Forget this? Yes or no: Notes: {notes}\n"), done.stderr
