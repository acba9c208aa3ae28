"""A scripted model, behind the real SDKs' clients. No request leaves the process."""

import asyncio
import json
from contextvars import ContextVar
from itertools import count

import anthropic
import httpx2
import openai

_ids = count()
current = ContextVar("script")


class Script:
    """What the model does in one turn: each step is an answer, a call or a list of calls."""

    def __init__(self, *steps, barrier=None):
        self.steps = list(steps)
        #: Each request in the order that a prompt cache reads it: tools, system, messages.
        self.requests = []
        self.barrier = barrier
        self.turn_id = self.answer = None

    def wait(self):
        if self.barrier:
            self.barrier.wait(30)

    def next(self, tools, system, messages):
        """The text to answer with, and the calls to make as (id, name, arguments)."""
        self.requests.append(json.loads(json.dumps([tools, system, *messages])))
        self.wait()
        step = self.steps.pop(0)
        if isinstance(step, str):
            return step, []
        calls = step if isinstance(step, list) else [step]
        return "", [(f"call_{next(_ids)}", *call) for call in calls]

    def seen(self, request=-1):
        return json.dumps(self.requests[request], ensure_ascii=False)

    def result(self, request=-1):
        """The last message of a request: what a tool answered."""
        return json.dumps(self.requests[request][-1], ensure_ascii=False)


def as_json(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _anthropic(body):
    text, calls = current.get().next(body.get("tools"), body.get("system"), body["messages"])
    uses = [{"type": "tool_use", "id": i, "name": n, "input": a} for i, n, a in calls]
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "scripted",
        "content": uses or [{"type": "text", "text": text}],
        "stop_reason": "tool_use" if uses else "end_turn",
        "usage": {"input_tokens": 1, "output_tokens": 1},
    }


def _completion(body):
    text, calls = current.get().next(body.get("tools"), None, body["messages"])
    uses = [
        {"id": i, "type": "function", "function": {"name": n, "arguments": as_json(a)}}
        for i, n, a in calls
    ]
    message = {"role": "assistant", "content": text or None, "tool_calls": uses or None}
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if uses else "stop"}
    return {"id": "c", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice]}


def response_items(text, calls):
    uses = [
        {"type": "function_call", "call_id": i, "name": n, "arguments": as_json(a)}
        for i, n, a in calls
    ]
    content = [{"type": "output_text", "text": text, "annotations": []}]
    said = {"type": "message", "id": f"msg_{next(_ids)}", "role": "assistant", "content": content}
    return uses or [{**said, "status": "completed"}]


def _response(body):
    step = current.get().next(body.get("tools"), body.get("instructions"), body["input"])
    return {"id": "r", "object": "response", "created_at": 1, "output": response_items(*step)}


def _serve(request):
    apis = {"messages": _anthropic, "completions": _completion, "responses": _response}
    answer = apis[request.url.path.rpartition("/")[2]]
    body = json.loads(request.content)
    if not body.get("stream"):
        return httpx2.Response(200, json=answer(body))
    events = (f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in _events(answer(body)))
    return httpx2.Response(200, text="".join(events), headers={"content-type": "text/event-stream"})


def _events(message):
    """An Anthropic message as a stream."""
    yield {"type": "message_start", "message": {**message, "content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty = {"input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    stop = {"stop_reason": message["stop_reason"]}
    yield {"type": "message_delta", "delta": stop, "usage": message["usage"]}
    yield {"type": "message_stop"}


async def _aserve(request):
    return await asyncio.to_thread(_serve, request)


def client(kind):
    """`kind` is one of the SDKs' client classes."""
    is_async = kind in (anthropic.AsyncAnthropic, openai.AsyncOpenAI)
    transport = httpx2.MockTransport(_aserve if is_async else _serve)
    http = (httpx2.AsyncClient if is_async else httpx2.Client)(transport=transport)
    return kind(api_key="none", base_url="http://model.invalid", http_client=http, max_retries=0)


def play(function, *steps):
    """Run one turn of a test's own making."""
    script = Script(*steps)
    token = current.set(script)
    try:
        script.answer = function()
    finally:
        current.reset(token)
    assert script.steps == []
    return script
