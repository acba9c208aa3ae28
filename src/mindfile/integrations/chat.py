"""Memory for plain chat APIs, with no framework. It imports no SDK, and needs no extra.

The loop of a turn is in `ChatLoop`. Each class here adds what is particular to one API: how a tool
is defined, how a response is read, and how a tool's result is sent back. The host passes in the
SDK's method that makes a request, so any client with the same shapes will do.
"""

from __future__ import annotations

from collections.abc import Mapping
from itertools import groupby
from typing import Any

from mindfile import InvalidInputError, ModelError

from ._chat import ChatLoop, Json, Round, ToolUse
from ._messages import CallResult, field, is_compaction, parts_of, plain, text_of

__all__ = ["AnthropicChat", "OpenAIChat", "OpenAIResponses"]


class AnthropicChat(ChatLoop):
    """A conversation over Anthropic's Messages API: `client.messages.create`."""

    _block_types = ("text", "image", "document", "search_result", "tool_reference")
    _container: str | None = None

    @staticmethod
    def _definition(schema: Mapping[str, Any]) -> Json:
        name, description = schema["name"], schema["description"]
        return {"name": name, "description": description, "input_schema": schema["parameters"]}

    def _request(self, system: str, messages: list[Any]) -> Json:
        return {"messages": messages} | ({"system": system} if system else {})

    def _arguments(self, create: object, options: Json, step: int) -> Json:
        arguments = self.request() | options
        if step:  # This option asks for a summary, and the first response has given one.
            arguments.pop("compaction", None)
        # The provider's tools refuse to go on anywhere but in the container where they began.
        container = options.get("container")
        if self._container and container is None:
            arguments["container"] = self._container
        elif self._container and isinstance(container, Mapping) and not container.get("id"):
            arguments["container"] = {**container, "id": self._container}
        return arguments

    def _step(self, response: object) -> Round:
        """Read a response. Each stop reason is treated as the SDK's own tool runner treats it."""
        blocks = [plain(block) for block in field(response, "content")]
        self._container = field(field(response, "container"), "id") or self._container
        # The API refuses an empty message in a later request.
        said = [{"role": "assistant", "content": blocks}] if blocks else []
        is_left_out = isinstance(response, Mapping) and "stop_reason" not in response
        reason = "tool_use" if is_left_out else field(response, "stop_reason")
        if reason == "pause_turn":
            return Round(said, [], None, is_paused=True)
        if reason == "compaction":
            is_signed = any(is_compaction(block) and block.get("signature") for block in blocks)
            return Round(said, [], None, replaces_history=is_signed)
        calls = [ToolUse(b["id"], b["name"], b["input"]) for b in blocks if b["type"] == "tool_use"]
        stopped_by = None if reason == "tool_use" else str(reason)
        if calls and reason in ("tool_use", "max_tokens"):
            return Round(said, calls, None, stopped_by=stopped_by)
        # Citations split a sentence into several blocks.
        runs = (run for kind, run in groupby(blocks, lambda block: block["type"]) if kind == "text")
        texts = ("".join(block["text"] for block in run) for run in runs)
        return Round(said, calls, "\n".join(texts), stopped_by=stopped_by)

    def _result(self, call: ToolUse, result: CallResult) -> Json:
        outcome = {"content": result.content, "is_error": result.is_error}
        return {"type": "tool_result", "tool_use_id": call.id, **outcome}

    def _entries(self, results: list[Json]) -> list[Json]:
        return [{"role": "user", "content": results}]

    def _text_in(self, event: Any) -> str:
        return str(event.text) if event.type == "text" else ""

    def _final(self, events: Any) -> Any:
        return events.get_final_message()


class OpenAIChat(ChatLoop):
    """A conversation over OpenAI's Chat Completions API: `client.chat.completions.create`."""

    def request(self, *, strict: bool = False) -> Json:
        """The arguments for the next request: the system text, the messages and the tools.

        Args:
            strict: Give the memory tools in strict mode, which `chat.completions.parse` needs.
        """
        schemas = map(_as_strict, self._run.schemas) if strict else self._run.schemas
        return self._request_with(self.definitions(schemas))

    @staticmethod
    def _definition(schema: Mapping[str, Any]) -> Json:
        return {"type": "function", "function": dict(schema)}

    def _request(self, system: str, messages: list[Any]) -> Json:
        return {
            "messages": [{"role": "system", "content": system}, *messages] if system else messages
        }

    def _arguments(self, create: object, options: Json, step: int) -> Json:
        method = getattr(create, "func", create)  # inside a functools.partial
        return self.request(strict=getattr(method, "__name__", "") == "parse") | options

    def _step(self, response: object) -> Round:
        choice = field(response, "choices")[0]
        message = plain(field(choice, "message"))
        kept = {k: v for k, v in message.items() if v and k not in ("annotations", "parsed")}
        if "function_call" in kept:
            raise _cannot_answer("function_call")
        calls = []
        for call in kept.get("tool_calls", ()):
            call.pop("index", None)  # left by the SDK's stream
            if custom := call.get("custom"):
                calls.append(ToolUse(call["id"], custom["name"], {"input": custom["input"]}))
            else:
                function = call["function"]
                function.pop("parsed_arguments", None)
                calls.append(ToolUse(call["id"], function["name"], function["arguments"]))
        said = [{"role": "assistant", "content": None if calls else "", **kept}]
        reason = field(choice, "finish_reason")
        stopped_by = reason if reason in ("length", "content_filter") else None
        goes_on = calls and reason != "content_filter"
        return Round(said, calls, None if goes_on else _answer_in(said[0]), stopped_by=stopped_by)

    def _result(self, call: ToolUse, result: CallResult) -> Json:
        return {"role": "tool", "tool_call_id": call.id, "content": result.marked}

    def _text_in(self, event: Any) -> str:
        return str(event.delta) if event.type in ("content.delta", "refusal.delta") else ""

    def _final(self, events: Any) -> Any:
        return events.get_final_completion()


class OpenAIResponses(ChatLoop):
    """A conversation over OpenAI's Responses API: `client.responses.create`."""

    _text_type = "input_text"
    _block_types = ("input_text", "input_image", "input_file")
    _is_streaming_commentary = False

    @staticmethod
    def _definition(schema: Mapping[str, Any]) -> Json:
        # Strict is this API's default, and would make the model fill in every argument.
        return {"type": "function", **schema, "strict": False}

    def _request(self, system: str, messages: list[Any]) -> Json:
        return {"instructions": system, "input": messages}

    def _step(self, response: object) -> Round:
        """Read a response. It counts as failed in the same cases as for the SDK's tool runner."""
        _check_completed(response)
        items = [plain(item) for item in field(response, "output")]
        # In a later request, the API refuses reasoning that is not followed by a message or a call.
        while items and items[-1]["type"] == "reasoning":
            items.pop()
        calls = []
        for item in items:
            item.pop("created_by", None)
            if item.get("id", "") is None:
                del item["id"]
            if item["type"] == "function_call":
                calls.append(ToolUse(item["call_id"], item["name"], item["arguments"]))
            elif item["type"] == "custom_tool_call":
                arguments = {"input": item["input"]}
                calls.append(ToolUse(item["call_id"], item["name"], arguments, is_custom=True))
            elif _waits_for_client(item, items):
                raise _cannot_answer(item["type"])
        final = [i for i in items if i["type"] != "reasoning" and i.get("phase") != "commentary"]
        if not final:
            raise ModelError("The response has no answer and no tool call. Send the message again.")
        if calls or all(map(is_compaction, final)):
            return Round(items, calls, None)
        return Round(items, [], "\n".join(_answer_in(i) for i in final if i["type"] == "message"))

    def _result(self, call: ToolUse, result: CallResult) -> Json:
        kind = "custom_tool_call_output" if call.is_custom else "function_call_output"
        return {"type": kind, "call_id": call.id, "output": result.marked}

    def _text_in(self, event: Any) -> str:
        if event.type in ("response.failed", "response.incomplete"):
            _check_completed(event.response)
        if event.type == "response.output_item.added":
            self._is_streaming_commentary = field(event.item, "phase") == "commentary"
        is_text = event.type in ("response.output_text.delta", "response.refusal.delta")
        return str(event.delta) if is_text and not self._is_streaming_commentary else ""

    def _final(self, events: Any) -> Any:
        return events.get_final_response()


def _waits_for_client(item: Json, items: list[Json]) -> bool:
    """Return whether the API expects an answer to this item of a response.

    A tool that the provider ran itself has no `call_id`, or has its output in the same response.
    """
    if item["type"].endswith("_call") and item.get("call_id") and item.get("execution") != "server":
        return [other.get("call_id") for other in items].count(item["call_id"]) == 1
    return bool(item["type"] == "mcp_approval_request")


def _cannot_answer(kind: str) -> InvalidInputError:
    return InvalidInputError(
        f"The response holds a {kind}, which waits for an answer that this class cannot give. "
        "Nothing was run, and the history is as it was. In tools=, use function tools, custom "
        "tools, or tools that the provider runs without asking for approval."
    )


def _check_completed(response: object) -> None:
    """Raise `ModelError` if the provider says that the response failed or is incomplete."""
    if (status := field(response, "status")) not in (None, "completed"):
        cause = field(field(response, "error"), "message")
        cause = cause or field(field(response, "incomplete_details"), "reason")
        raise ModelError(
            f"The response has the status {status} ({cause or 'no reason given'}), so none of its "
            "tool calls was run. Send the message again to go on."
        )


def _answer_in(message: Json) -> str:
    """Return the message's text, or its refusal, which OpenAI puts in a field of its own."""
    refusals = (field(one, "refusal") for one in (message, *parts_of(message)))
    return text_of(message) or "\n".join(filter(None, refusals))


def _as_strict(schema: Json) -> Json:
    """Convert a schema to strict mode, where the model gives null for an argument it omits."""
    parameters = schema["parameters"]
    properties = {
        name: one if name in parameters["required"] else {**one, "type": [one["type"], "null"]}
        for name, one in parameters["properties"].items()
    }
    strict = {**parameters, "properties": properties, "required": list(properties)}
    return {**schema, "parameters": strict, "strict": True}
