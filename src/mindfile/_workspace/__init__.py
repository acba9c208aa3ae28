"""The object that a host opens first."""

from .asynchronous import AsyncCalls
from .erasure import ErasureCalls
from .git import GitCalls
from .people import PeopleCalls
from .transfer import TransferCalls
from .upkeep import UpkeepCalls


class Workspace(PeopleCalls, ErasureCalls, UpkeepCalls, TransferCalls, GitCalls, AsyncCalls):
    """The memory of any number of agents: a folder of Markdown files, or another backend.

    It starts no thread, and may be shared between threads. Any number of processes may open the
    same workspace.
    """
