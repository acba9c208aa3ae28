"""A stand-in for a language model, so that the examples run with no key and no network.

It saves what follows "Remember:", and names a berth only if its request tells it one.
"""

import json
import os
import re

os.environ |= {"OPENAI_AGENTS_DISABLE_TRACING": "1", "LANGSMITH_TRACING": "false"}


def decide(messages, has_used_a_tool):
    """An answer, or else a fact to save."""
    request = json.dumps(messages, default=str)
    if fact := re.search(r"Remember: ([\w ]+)", request):
        return ("Noted.", None) if has_used_a_tool else ("", fact[1])
    berth = re.search(r"Berth is (\w+)", request)
    return f"Your berth is {berth[1]}." if berth else "I do not know.", None


def _client(kind, http_kind, answer):
    import httpx2

    def serve(request):
        return httpx2.Response(200, json=answer(json.loads(request.content)["messages"]))

    http = http_kind(transport=httpx2.MockTransport(serve))
    return kind(api_key="none", base_url="http://model.invalid", http_client=http)


def _completion(messages):
    text, fact = decide(messages, any(message["role"] == "tool" for message in messages))
    function = {"name": "memory_write", "arguments": json.dumps({"text": fact})}
    calls = [{"id": "call_1", "type": "function", "function": function}] if fact else None
    message = {"role": "assistant", "content": text, "tool_calls": calls}
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if fact else "stop"}
    return {"id": "1", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice]}


def openai_client():
    import httpx2
    from openai import OpenAI

    return _client(OpenAI, httpx2.Client, _completion)


def async_openai_client():
    import httpx2
    from openai import AsyncOpenAI

    return _client(AsyncOpenAI, httpx2.AsyncClient, _completion)


def anthropic_client():
    """It uses the memory tool."""
    import httpx2
    from anthropic import Anthropic

    def answer(messages):
        text, fact = decide(messages, len(messages) > 1)
        command = {"command": "create", "file_text": f"- {fact}\n"} if fact else {"command": "view"}
        use = {"type": "tool_use", "id": "call_1", "name": "memory"}
        use["input"] = {"path": "/memories/MEMORY.md", **command}
        is_done = len(messages) > 1
        return {
            "id": "1",
            "type": "message",
            "role": "assistant",
            "content": [{"type": "text", "text": text} if is_done else use],
            "stop_reason": "end_turn" if is_done else "tool_use",
        }

    return _client(Anthropic, httpx2.Client, answer)


def langchain_model(*, writes_files=False):
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration, ChatResult

    class StandIn(BaseChatModel):
        @property
        def _llm_type(self):
            return "stand-in"

        def bind_tools(self, tools, **options):
            return self

        def _generate(self, messages, stop=None, run_manager=None):
            text, fact = decide([one.content for one in messages], messages[-1].type == "tool")
            call = {"id": "call_1", "name": "memory_write", "args": {"text": fact}}
            if writes_files:
                arguments = {"file_path": "/memories/MEMORY.md", "content": f"- {fact}\n"}
                call |= {"name": "write_file", "args": arguments}
            message = AIMessage(text, tool_calls=[call] if fact else [])
            return ChatResult(generations=[ChatGeneration(message=message)])

    return StandIn()
