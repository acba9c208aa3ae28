import subprocess
import sys

from support import REPOSITORY


def test_the_support_agent_keeps_its_customers_apart(tmp_path):
    command = [sys.executable, REPOSITORY / "examples/support_agent.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    _, second, about, mail, audit, erased = done.stdout.split("\n== ")[1:]
    assert "Returns are free" in second and "2002" in second and "1001" not in second
    assert "The billing agent knows: True" in about
    assert "Not saved yet" in mail and "looks like a secret" in mail
    assert "refuse" in audit and "kettle" not in audit
    assert erased.endswith("Still known: ['customer-1']\n")
