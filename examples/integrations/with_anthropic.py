"""Anthropic's memory tool.

Needs: pip install 'path/to/mindfile[anthropic]'
"""

import tempfile

import stand_in

from mindfile import Workspace
from mindfile.integrations.anthropic import MemoryTool

with tempfile.TemporaryDirectory() as folder, Workspace(folder) as ws:
    client = stand_in.anthropic_client()  # in your program: anthropic.Anthropic()

    def answer(person: str, conversation: str, message: str) -> str:
        tool = MemoryTool(ws.agent("support", person=person), conversation=conversation)
        runner = client.beta.messages.tool_runner(
            model="stand-in",
            max_tokens=1024,
            messages=[{"role": "user", "content": message}],
            tools=[tool],
            thread=False,
        )
        return runner.until_done().content[0].text

    print(answer("ann", "monday", "Remember: Berth is D14"))
    print(answer("bo", "tuesday", "Where do I moor?"))  # another person's memory is apart
    print(answer("ann", "friday", "Where do I moor?"))
