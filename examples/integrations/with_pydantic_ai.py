"""A Pydantic AI capability.

Needs: pip install 'path/to/mindfile[pydantic-ai]' openai
"""

import tempfile

import stand_in
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from mindfile import Workspace
from mindfile.integrations.pydantic_ai import Mindfile

with tempfile.TemporaryDirectory() as folder, Workspace(folder) as ws:
    provider = OpenAIProvider(openai_client=stand_in.async_openai_client())
    memory = Mindfile(lambda ctx: ws.agent("support", person=ctx.deps))
    agent = Agent(OpenAIChatModel("stand-in", provider=provider), capabilities=[memory])

    def answer(person: str, conversation: str, message: str) -> str:
        return agent.run_sync(message, deps=person, conversation_id=conversation).output

    print(answer("ann", "monday", "Remember: Berth is D14"))
    print(answer("bo", "tuesday", "Where do I moor?"))  # another person's memory is apart
    print(answer("ann", "friday", "Where do I moor?"))
