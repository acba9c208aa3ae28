"""An MCP server for one audience: the agent's tools, and its topics as resources.

MCP has no turns and no way to put text before a person's message. So each request becomes a turn
of its own, and the model asks for its context with the extra tool `memory_context`. The server
keeps a cursor for each connection, so that a second call gives only what is new.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from typing import Any, TypeVar
from urllib.parse import quote, unquote

from mindfile import (
    AgentMemory,
    InvalidInputError,
    MindfileError,
    NotAllowedError,
    NotFoundError,
    StorageError,
    ToolResult,
    Turn,
    __version__,
    in_thread,
)

from ._options import TurnOptions, checked_memory, checked_options, needs_extra
from ._runs import context_in

with needs_extra("mcp"):
    import anyio
    from mcp import MCPError, types
    from mcp.server import Server
    from mcp.server.stdio import stdio_server

__all__ = ["create_server", "serve"]

_T = TypeVar("_T")

_ENTRY = "memory://entry/"
_MARKDOWN = "text/markdown"
#: Clients get these as hints, and may then skip asking the user. A tool in neither set is marked as
#: destructive.
_READING = {
    "memory_context", "memory_read", "recall", "read_file", "list_files", "search_files",
    "wiki_read", "wiki_list", "wiki_search",
}  # fmt: skip
_ONLY_ADDING = {"log", "suggest_note", "propose_setting"}

# A server cannot put text before a person's message, so the model has to ask for its context.
_ASK_FIRST = "Call memory_context at the start of each conversation to get its <memory> block."
_CONTEXT_TOOL = {
    "name": "memory_context",
    "description": "Get what you remember: your rules, your briefing, and notes that bear on a "
    "message. Call it with full=true at the start of each conversation. Call it again when the "
    "subject changes, for only what is new.",
    "parameters": {
        "type": "object",
        "properties": {
            "message": {"type": "string", "description": "What the person asked."},
            "full": {
                "type": "boolean",
                "description": "True unless a complete <memory> block is in this conversation.",
            },
        },
        "required": [],
        "additionalProperties": False,
    },
}
_ONLY_NEWS = "If no complete <memory> block is in this conversation, call again with full=true."
#: One connection may serve many chats. A call after so long a pause is taken to start a new chat.
_IDLE_SECONDS = 30 * 60


def serve(
    memory: AgentMemory, *, outside: bool = False, turn_options: TurnOptions | None = None
) -> None:
    """Serve over stdin and stdout until the client closes them."""
    run_on_stdio(create_server(memory, outside=outside, turn_options=turn_options))


def run_on_stdio(server: Server[Any]) -> None:
    async def run() -> None:
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    anyio.run(run)


def create_server(
    memory: AgentMemory, *, outside: bool = False, turn_options: TurnOptions | None = None
) -> Server[Any]:
    """A server for any transport. Whoever reaches it acts as this handle's agent.

    With `outside`, all that the client saves is labelled as coming from an untrusted source.
    `turn_options` are for every request, such as a `budget`, or `record=False` to only read.
    """
    session = _McpSession(checked_memory(memory), outside, checked_options(turn_options))

    return tool_server(
        session.schemas,
        session.call_tool,
        instructions=session.instructions,
        lifespan=lambda server: nullcontext(_Told()),
        on_list_resources=_handler(session.list_resources),
        on_list_resource_templates=_handler(session.list_resource_templates),
        on_read_resource=_handler(session.read_resource),
    )


def tool_server(
    schemas: Callable[[], list[dict[str, Any]]],
    call: Callable[[Any, str, dict[str, Any]], list[ToolResult]],
    **options: Any,
) -> Server[Any]:
    """Return a server for some tools. Claude Code's adapter makes its own with this too.

    `call` gets the request, a tool's name and its arguments. It returns the result, and after it
    anything else that the model must be told.
    """

    def list_tools(params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_as_mcp_tool(schema) for schema in schemas()])

    async def call_tool(request: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        results = await in_thread(call, request, params.name, params.arguments or {})
        return types.CallToolResult(
            content=[types.TextContent(type="text", text=result.text) for result in results],
            is_error=results[0].is_error,
        )

    options.update(on_list_tools=_handler(list_tools), on_call_tool=call_tool)
    return Server("mindfile", version=__version__, **options)


class _Told:
    """What the model at the other end of one connection has been given."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.has_guidance = False
        self.cursor: str | None = None
        self.at = time.time()


class _McpSession:
    """Answers the requests. Each is a turn, and so can be undone by itself."""

    def __init__(self, memory: AgentMemory, outside: bool, options: TurnOptions) -> None:
        self._memory, self._options = memory, options
        #: Whether the model has seen content from outside. That is never reset, because the server
        #: cannot tell when the content has left the model's history.
        self._outside = outside or options.get("outside", False)
        self._guidance = self._turn().memory.context().guidance
        self.instructions = f"{self._guidance}\n{_ASK_FIRST}"

    def schemas(self) -> list[dict[str, Any]]:
        return [_CONTEXT_TOOL, *self._turn().tools.schemas()]

    def call_tool(self, request: Any, name: str, arguments: dict[str, Any]) -> list[ToolResult]:
        # Over HTTP, all clients share the lifespan, and a request does not say whose it is.
        is_shared = request.request is not None
        told: _Told = _Told() if is_shared else request.lifespan_context
        try:
            turn = self._turn()
            if name == _CONTEXT_TOOL["name"]:
                with told.lock:
                    result = ToolResult(self._context(turn, arguments, told))
            else:
                result = turn.tools.call(name, arguments)
            self._keep_label(turn)
        except MindfileError as error:
            result = ToolResult(str(error), is_error=True)
        if told.has_guidance or is_shared:
            return [result]
        told.has_guidance = True
        return [result, ToolResult(self.instructions)]  # Some clients drop a server's instructions.

    def list_resources(self, params: object) -> types.ListResourcesResult:
        turn = self._turn()
        topics = turn.memory.topics.list() if _may_read_topics(turn) else []
        # Clients list resources by themselves, so this must not hand over text from outside.
        resources = [
            types.Resource(
                uri=_ENTRY + quote(topic.name, safe=""),
                name=topic.name,
                title=None if topic.outside else topic.title,
                description=topic.problem or (None if topic.outside else topic.description),
                mime_type=_MARKDOWN,
            )
            for topic in topics
        ]
        return types.ListResourcesResult(resources=resources)

    def list_resource_templates(self, params: object) -> types.ListResourceTemplatesResult:
        template = types.ResourceTemplate(
            uri_template=_ENTRY + "{id}",
            name="entry",
            description="A topic of the agent's memory, by its name.",
            mime_type=_MARKDOWN,
        )
        return types.ListResourceTemplatesResult(resource_templates=[template])

    def read_resource(self, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
        if not params.uri.startswith(_ENTRY):
            raise NotFoundError(f"There is no resource {params.uri!r:.80}. Use {_ENTRY}<topic>.")
        turn = self._turn()
        if not _may_read_topics(turn):
            raise NotAllowedError("This agent's policy denies reading topics.")
        topic = turn.memory.topics.get(unquote(params.uri.removeprefix(_ENTRY)))
        self._keep_label(turn)
        contents = types.TextResourceContents(
            uri=params.uri,
            mime_type=_MARKDOWN,
            text=topic.text,
            _meta={"mindfile/outside": topic.outside},
        )
        return types.ReadResourceResult(contents=[contents])

    def _turn(self) -> Turn:
        options: TurnOptions = {**self._options, "outside": self._outside}
        return self._memory.turn(**options)

    def _context(self, turn: Turn, arguments: dict[str, Any], told: _Told) -> str:
        message, full = arguments.get("message"), arguments.get("full")
        is_valid = isinstance(message, str | None) and isinstance(full, bool | None)
        if not is_valid or set(arguments) - {"message", "full"}:
            raise InvalidInputError("Call memory_context(message?: string, full?: boolean).")
        is_stale = time.time() - told.at > _IDLE_SECONDS
        since = None if full or is_stale else told.cursor
        context = context_in(turn, message, self._options, since)
        told.cursor, told.at = context.cursor, time.time()
        if not context.full:
            return f"{context.text or 'Nothing is new.'}\n{_ONLY_NEWS}"
        told.has_guidance = True
        return f"{self._guidance}\n\n{context.text}"

    def _keep_label(self, turn: Turn) -> None:
        if turn.outside:
            self._outside = True


def _may_read_topics(turn: Turn) -> bool:
    """Return False if both reading tools are denied, since a resource would get around that."""
    return not {"memory_read", "read_file"}.isdisjoint(turn.tools.names())


def _as_mcp_tool(schema: dict[str, Any]) -> types.Tool:
    name = schema["name"]
    hints = types.ToolAnnotations(
        read_only_hint=name in _READING,
        destructive_hint=name not in _READING | _ONLY_ADDING,
        open_world_hint=False,
    )
    return types.Tool(
        name=name,
        description=schema["description"],
        input_schema=schema["parameters"],
        annotations=hints,
        _meta={"anthropic/alwaysLoad": True},  # Claude Code would keep it behind a tool search.
    )


def _handler(answer: Callable[[Any], _T]) -> Callable[[Any, Any], Awaitable[_T]]:
    """Return a request handler that runs `answer` on a thread, and words its errors for MCP."""

    async def handle(request: object, params: object) -> _T:
        try:
            return await in_thread(answer, params)
        except MindfileError as error:
            code = types.INTERNAL_ERROR if isinstance(error, StorageError) else types.INVALID_PARAMS
            raise MCPError(code, str(error)) from error

    return handle
