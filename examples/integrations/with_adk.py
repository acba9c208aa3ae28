"""A plugin for Google's Agent Development Kit.

Needs: pip install 'path/to/mindfile[adk]'
"""

import asyncio
import tempfile
from collections.abc import AsyncGenerator

from google.adk.agents import LlmAgent
from google.adk.apps import App
from google.adk.models import BaseLlm, LlmRequest, LlmResponse
from google.adk.runners import InMemoryRunner
from google.genai import types

from mindfile import Workspace
from mindfile.integrations.adk import MindfilePlugin


class StandIn(BaseLlm):
    """In place of a real model, so that this runs with no key."""

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        said = llm_request.contents[-1].parts[0].text
        if said is None:  # a tool's result
            reply = types.Part(text="Noted.")
        elif said.startswith("Remember: "):
            note = {"text": said.removeprefix("Remember: ")}
            reply = types.Part.from_function_call(name="memory_write", args=note)
        elif "D14" in str(llm_request.contents):
            reply = types.Part(text="Your berth is D14.")
        else:
            reply = types.Part(text="I do not know.")
        yield LlmResponse(content=types.ModelContent(reply))


with tempfile.TemporaryDirectory() as folder, Workspace(folder) as ws:
    memory = MindfilePlugin(lambda ctx: ws.agent("support", person=ctx.user_id))
    agent = LlmAgent(name="support", model=StandIn(model="stand-in"))
    runner = InMemoryRunner(app=App(name="club", root_agent=agent, plugins=[memory]))

    def answer(person: str, session: str, message: str) -> str:
        run = runner.run_debug(message, user_id=person, session_id=session, quiet=True)
        return asyncio.run(run)[-1].content.parts[0].text

    print(answer("ann", "monday", "Remember: Berth is D14"))
    print(answer("bo", "tuesday", "Where do I moor?"))  # another person's memory is apart
    print(answer("ann", "friday", "Where do I moor?"))
