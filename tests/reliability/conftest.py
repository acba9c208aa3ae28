from collections import Counter

import pytest

totals = Counter()


@pytest.fixture
def figure():
    """Counts what was tried, for the table in docs/reliability.md."""
    return lambda name, count: totals.update({name: int(count)})


def pytest_terminal_summary(terminalreporter):
    for name, count in totals.items():
        terminalreporter.write_line(f"{count:>8,} {name}")
