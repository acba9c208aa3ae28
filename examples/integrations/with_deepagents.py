"""A deepagents backend.

Needs: pip install 'path/to/mindfile[deepagents]'
"""

import tempfile

import stand_in
from deepagents import create_deep_agent
from deepagents.backends import CompositeBackend, StateBackend

from mindfile import Workspace
from mindfile.integrations.deepagents import MindfileBackend, MindfileMiddleware

with tempfile.TemporaryDirectory() as folder, Workspace(folder) as ws:
    memory = MindfileMiddleware(lambda run: ws.agent("support", person=run.context["person"]))
    backend = CompositeBackend(StateBackend(), {"/memories/": MindfileBackend(memory)})
    model = stand_in.langchain_model(writes_files=True)
    agent = create_deep_agent(model, backend=backend, middleware=[memory])

    def answer(person: str, conversation: str, message: str) -> str:
        config = {"configurable": {"thread_id": conversation}}
        state = agent.invoke({"messages": [("user", message)]}, config, context={"person": person})
        return state["messages"][-1].text

    print(answer("ann", "monday", "Remember: Berth is D14"))
    print(answer("bo", "tuesday", "Where do I moor?"))  # another person's memory is apart
    print(answer("ann", "friday", "Where do I moor?"))
