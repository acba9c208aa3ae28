"""`mindfile learn` and `why`, with a real program as the model."""

import json
import shlex
import sys

import pytest

from mindfile import Workspace
from mindfile.cli import main
from support import texts

MODEL = """
import json, sys
assert "Zoë" in sys.stdin.buffer.read().decode() and sys.argv[1:] == ["$HOME;", "a b"]
facts, verdicts = [{"text": "Is vegan", "quote": "I am vegan"}], [{"id": 1, "answer": "yes"}]
print(json.dumps({"facts": facts, "verdicts": verdicts}))
"""


@pytest.fixture
def memory(tmp_path, monkeypatch):
    monkeypatch.setenv("MINDFILE_HOME", str(tmp_path / "home"))
    with Workspace(tmp_path / "home") as ws:
        ws.agent("support").turn("Zoë here. I am vegan.", conversation="t-42")
        yield ws.agent("support")


def python(code):
    return shlex.join([sys.executable, "-c", code])


def test_learning_asking_why_and_taking_back(memory, capsys):
    assert main(["learn", "--model-command", python(MODEL) + " $HOME; 'a b'"]) == 0
    assert "Kept: Is vegan" in capsys.readouterr().out and texts(memory.notes()) == ["Is vegan"]
    assert main(["learn", "t-42"]) == main(["learn", "--diary"]) == main(["why", "Is vegan"]) == 0
    printed = capsys.readouterr().out
    assert all(one in printed for one in ("Nothing new", "Kept: Is vegan", '"I am vegan"'))
    main(["why", "--json", "Is vegan"])
    assert json.loads(capsys.readouterr().out)["sources"][0]["conversation"] == "t-42"
    assert main(["forget", "--conversation", "t-42"]) == 0 and not memory.notes()


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        ([], 1, "Give --model or --model-command"),
        (["t-43"], 1, "no conversation 't-43'"),
        (["--model-command", "no-such-program"], 2, "no program"),
        (["--model-command", "'open"], 2, "quotation"),
        (["--model-command", "x", "--model", "y"], 2, "not both"),
        (["--model-command", python("raise SystemExit('Out of credit')")], 1, "Out of credit"),
    ],
)
def test_a_failure_names_its_cause(memory, capsys, words, code, message):
    assert main(["learn", *words]) == code
    assert message in capsys.readouterr().err and not memory.notes()
