"""The OpenAI Agents SDK.

Needs: pip install 'path/to/mindfile[openai-agents]'
"""

import tempfile

import stand_in
from agents import OpenAIChatCompletionsModel, SQLiteSession

from mindfile import Workspace
from mindfile.integrations.openai_agents import MindfileAgent, MindfileRunner

with tempfile.TemporaryDirectory() as folder, Workspace(folder) as ws:
    model = OpenAIChatCompletionsModel("stand-in", stand_in.async_openai_client())
    agent = MindfileAgent("support", instructions="You answer for the boat club.", model=model)

    def answer(person: str, conversation: str, message: str) -> str:
        runner = MindfileRunner(ws.agent("support", person=person))
        return runner.run_sync(agent, message, session=SQLiteSession(conversation)).final_output

    print(answer("ann", "monday", "Remember: Berth is D14"))
    print(answer("bo", "tuesday", "Where do I moor?"))  # another person's memory is apart
    print(answer("ann", "friday", "Where do I moor?"))
