"""LangChain middleware.

Needs: pip install 'path/to/mindfile[langchain]'
"""

import tempfile

import stand_in
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver

from mindfile import Workspace
from mindfile.integrations.langchain import MindfileMiddleware

with tempfile.TemporaryDirectory() as folder, Workspace(folder) as ws:
    memory = MindfileMiddleware(lambda run: ws.agent("support", person=run.context["person"]))
    agent = create_agent(
        stand_in.langchain_model(), middleware=[memory], checkpointer=InMemorySaver()
    )

    def answer(person: str, conversation: str, message: str) -> str:
        config = {"configurable": {"thread_id": conversation}}
        state = agent.invoke({"messages": [("user", message)]}, config, context={"person": person})
        return state["messages"][-1].text

    print(answer("ann", "monday", "Remember: Berth is D14"))
    print(answer("bo", "tuesday", "Where do I moor?"))  # another person's memory is apart
    print(answer("ann", "friday", "Where do I moor?"))
