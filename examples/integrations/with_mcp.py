"""An MCP client that starts `mindfile mcp`.

Needs: pip install 'path/to/mindfile[mcp]'
"""

import asyncio
import sys
import tempfile

import stand_in
from mcp import Client, StdioServerParameters


async def answer(folder: str, person: str, message: str) -> str:
    """What an MCP host does in one conversation."""
    audience = ["--workspace", folder, "--agent", "support", "--person", person]
    server = StdioServerParameters(
        command=sys.executable, args=["-m", "mindfile", "mcp", *audience]
    )
    async with Client(server) as client:
        context = await client.call_tool("memory_context", {"message": message})
        text, fact = stand_in.decide([context.content[0].text, message], has_used_a_tool=False)
        if fact:
            return (await client.call_tool("memory_write", {"text": fact})).content[0].text
        return text


with tempfile.TemporaryDirectory() as folder:
    print(asyncio.run(answer(folder, "ann", "Remember: Berth is D14")))
    print(asyncio.run(answer(folder, "bo", "Where do I moor?")))  # another person's memory is apart
    print(asyncio.run(answer(folder, "ann", "Where do I moor?")))
