"""The handle on one agent's memory."""

from .asynchronous import AsyncCalls
from .erasure import ErasureCalls
from .people import PeopleCalls
from .upkeep import UpkeepCalls


class AgentMemory(PeopleCalls, ErasureCalls, UpkeepCalls, AsyncCalls):
    """One agent's memory as one audience reaches it. Made by `ws.agent`.

    A handle is cheap, holds no state of its own, and may be shared between threads. Calls on it
    are the host's own; calls through `turn.tools` are the agent's, and policy applies to those.
    """
