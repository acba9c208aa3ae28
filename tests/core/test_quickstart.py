import subprocess
import sys

from support import REPOSITORY


def test_the_quickstart_tells_its_story(tmp_path):
    command = [sys.executable, REPOSITORY / "examples/quickstart.py"]
    printed = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, check=True
    ).stdout
    assert 'source="memory/acme.md"]\n> Acme prefers email\n' in printed
    assert "Budget: 1/200 lines" in printed
    assert "-- The desk never closes\n+- The desk closes at 18:00\n" in printed
