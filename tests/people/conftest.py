import pytest

from mindfile import OWNER


@pytest.fixture
def team(ws):
    """Ada is an admin, Ann and Bob are members, and sales lists the owner, Ann and support."""
    ws.members.add("ada", role="admin")
    ws.members.add("ann")
    ws.members.add("bob")
    ws.channel("sales").add(people=[OWNER, "ann"], agents=["support"])
    ws.configure(tools=["memory", "files", "wiki", "about", "settings"])
    return ws
