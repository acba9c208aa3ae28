"""Memory over OpenAI's chat API, with no framework.

Needs: pip install path/to/mindfile openai
"""

import tempfile

import stand_in

from mindfile import Workspace
from mindfile.integrations.chat import OpenAIChat

with tempfile.TemporaryDirectory() as folder, Workspace(folder) as ws:
    client = stand_in.openai_client()  # in your program: openai.OpenAI()

    def answer(person: str, conversation: str, message: str) -> str:
        chat = OpenAIChat(ws.agent("support", person=person), conversation=conversation)
        return chat.send(message, client.chat.completions.create, model="stand-in")

    print(answer("ann", "monday", "Remember: Berth is D14"))
    print(answer("bo", "tuesday", "Where do I moor?"))  # another person's memory is apart
    print(answer("ann", "friday", "Where do I moor?"))
