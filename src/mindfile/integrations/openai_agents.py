"""Memory for the OpenAI Agents SDK: `MindfileAgent` for `Agent`, `MindfileRunner` for `Runner`.

The SDK has no single place to add memory, so two classes share the work. The runner knows whose
memory to use. It begins the turn, puts the context into the input, and adds hooks that watch the
tool calls and record the answer. The agent adds the guidance and the memory tools, which it finds
through a context variable, so one agent can serve many people at once.
"""

from __future__ import annotations

import asyncio
import inspect
import warnings
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import aclosing, contextmanager, suppress
from functools import cache, partial
from typing import TYPE_CHECKING, Any, TypeVar, get_args

from mindfile import InvalidInputError, ToolGroup, Turn, Workspace, in_thread

from ._messages import context_message, field, plain, user_message, with_context
from ._options import MemorySource, OnStorageError, TurnOptions, checked_options, needs_extra
from ._runs import (
    Adapter,
    Run,
    conversation_under,
    current_turn,
    even_if_cancelled,
    output_text,
    tool_scope,
    with_guidance,
)

with needs_extra("openai-agents"):
    from agents import (
        Agent,
        AgentHooks,
        FunctionTool,
        FunctionToolResult,
        ModelResponse,
        ModelSettings,
        RunConfig,
        RunContextWrapper,
        RunHooks,
        Runner,
        RunResult,
        RunResultStreaming,
        RunState,
        Tool,
        ToolsToFinalOutputResult,
        TResponseInputItem,
    )

    from ._agents_team import Team, current_team, new_messages, watched, with_memory

__all__ = ["MindfileAgent", "MindfileRunner"]

_Context = TypeVar("_Context")
_Input = str | list[TResponseInputItem] | RunState[Any]


def _wrapped_in_runs(name: str, wrap: Callable[[Any], Any]) -> property:
    """Make a field of an agent that the SDK reads through `wrap` while a `MindfileRunner` runs.

    At any other time it reads as the host set it.
    """

    def read(agent: object) -> Any:
        return wrap(vars(agent)[name]) if current_team.get() else vars(agent)[name]

    def write(agent: object, value: object) -> None:
        vars(agent)[name] = value

    return property(read, write)


def _skipping_memory_tools(behavior: object) -> object:
    """Return a `tool_use_behavior` that decides as this one does, but by the host's tools alone."""
    may_stop = behavior == "stop_on_first_tool" or callable(behavior)
    return partial(_final_output, behavior) if may_stop else behavior


class MindfileAgent(Agent[_Context]):
    """An `Agent` that also has the memory tools and guidance of the run that it is in."""

    async def get_system_prompt(self, run_context: RunContextWrapper[_Context]) -> str:
        instructions = await super().get_system_prompt(run_context)
        run = await _join(self, run_context)
        prompt = with_guidance(instructions, run.guidance)
        return with_guidance(prompt, run.context) if run in _team().guests else prompt

    async def get_all_tools(self, run_context: RunContextWrapper[_Context]) -> list[Tool]:
        tools = await super().get_all_tools(run_context)
        names = {tool.name for tool in tools}
        if current_team.get() is None:
            # A `RunState` that is being loaded looks up the tools that its last response called.
            schemas = await in_thread(_every_schema)
            return [*tools, *(_MemoryTool(self, s) for s in schemas if s["name"] not in names)]
        run = await _join(self, run_context)
        run.check_tools(names, elsewhere=_tools_after_handoffs(self))
        return [*tools, *(_MemoryTool(self, schema) for schema in run.schemas)]

    if not TYPE_CHECKING:  # so that type checkers keep the SDK's own declarations

        def as_tool(self, *args, **kwargs):
            """Like `Agent.as_tool`. Each call is a child turn, with a briefing of its own."""
            return _as_child(self, super().as_tool, *args, **kwargs)

        # Guardrails are watched, so that only a message that passes them is recorded.
        input_guardrails = _wrapped_in_runs("input_guardrails", watched)
        # An agent's own hooks see its calls even in a run that our run hooks do not reach.
        hooks = _wrapped_in_runs("hooks", lambda hosts: _AgentHooks(hosts))
        # The result of a memory tool is never the answer.
        tool_use_behavior = _wrapped_in_runs("tool_use_behavior", _skipping_memory_tools)


class MindfileRunner:
    """Runs agents with one person's memory. It is cheap: make one for each run."""

    def __init__(
        self,
        memory: MemorySource[Agent[Any]],
        *,
        conversation: str | None = None,
        trusted: Iterable[str] = (),
        untrusted: Iterable[str] | None = None,
        resume: str | None = None,
        turn_options: TurnOptions | None = None,
        on_storage_error: OnStorageError = "raise",
    ) -> None:
        """Choose whose memory the run has.

        Args:
            memory: A handle, or a function that picks one for each agent of the run.
            conversation: By default, the id of the run's session or server-side conversation.
            trusted: Your tools that bring in nothing from outside, or "*" for all. A call to any
                other tool marks the turn as outside.
            untrusted: In place of `trusted`, the only tools that mark the turn.
            resume: The id of the turn that a `RunState` was paused in, so that one undo covers
                both halves.
            turn_options: The options of the turn, such as the message's id.
            on_storage_error: "continue" answers without memory when storage is down.
        """
        #: The latest run's turn, even if it failed. Its id undoes all that the run's agents wrote.
        self.turn: Turn | None = None
        turn_options = checked_options(turn_options)
        self._adapter = Adapter(memory, trusted, untrusted, turn_options, on_storage_error)
        self._conversation, self._resume = conversation, resume

    async def run(self, agent: Agent[Any], input: _Input, **options: Any) -> RunResult:
        """Like `Runner.run`, with the same options."""
        team, input = await in_thread(self._begin, await _stored(options), agent, input, options)
        try:
            with _running(team):
                result = await Runner.run(agent, input, **options)
        finally:
            await even_if_cancelled(team.accept)
        await in_thread(_record_answer, team, result)
        return result

    def run_sync(self, agent: Agent[Any], input: _Input, **options: Any) -> RunResult:
        """Like `Runner.run_sync`, with the same options."""
        loop = _default_loop()
        task = loop.create_task(self.run(agent, input, **options))
        try:
            return loop.run_until_complete(task)
        finally:
            if task.cancel():  # Otherwise an interrupted run would go on during the next one.
                with suppress(asyncio.CancelledError):
                    loop.run_until_complete(task)

    async def run_streamed(
        self, agent: Agent[Any], input: _Input, **options: Any
    ) -> RunResultStreaming:
        """Like `Runner.run_streamed`, but awaited, since it reads memory first."""
        team, input = await in_thread(self._begin, await _stored(options), agent, input, options)
        team.replies_early = not options["run_config"].output_guardrails
        with _running(team):
            result = Runner.run_streamed(agent, input, **options)
        if result.run_loop_task:  # The run goes on in this task, so its scope lasts as long.
            team.scope.is_open = True
            result.run_loop_task.add_done_callback(lambda _: setattr(team.scope, "is_open", False))
        events = partial(_recorded_events, team, result, options["run_config"])
        result.stream_events = events  # type: ignore[method-assign]
        return result

    def _begin(
        self, stored: list[Any], agent: Agent[Any], input: _Input, options: dict[str, Any]
    ) -> tuple[Team, _Input]:
        """Begin the first agent's turn, and add our hooks and configuration to `options`."""
        if not isinstance(agent, MindfileAgent):
            raise InvalidInputError(
                f"The agent {field(agent, 'name')!r} would have no memory tools. "
                "Make it with MindfileAgent in place of Agent."
            )
        self.turn = None
        items: list[Any] = []
        state: dict[str, Any] = {}
        if isinstance(input, RunState):
            state = input.to_json(context_serializer=lambda context: {})
            history = [*stored, *_items_of(state)]
        else:
            items = [user_message(input)] if isinstance(input, str) else list(input)
            history = [*stored, *items[: min(new_messages(items), default=len(items))]]
        is_on_server = _is_on_server(options) or _is_on_server(state)
        conversation = self._conversation
        if conversation is None:
            on_server = options.get("conversation_id") or state.get("conversation_id")
            conversation = field(options.get("session"), "session_id") or on_server
        team = Team(
            self._adapter,
            {"conversation": conversation, "resume": self._resume if state else None},
            is_on_server=is_on_server,
            history=history,
            knows_history=not field(options.get("run_config"), "session_input_callback"),
        )
        options["run_config"] = with_memory(options.get("run_config"), is_on_server=is_on_server)
        options["hooks"] = _Hooks(options.get("hooks"))
        # A paused run may have handed off already, so its next agent takes over and is no guest.
        team.is_handing_off = bool(state)
        if not state:
            team.screening.awaited = _count_guardrails(agent, options["run_config"])
        run = team.join(agent, items)
        self.turn = run.turn
        run.take_label_from(
            options.get("previous_response_id") or state.get("previous_response_id")
        )
        if state:
            return team, input
        context = team.take_context(run)
        for at in new_messages(items)[-1:]:
            items[at], context = with_context(plain(items[at]), context, "input_text"), ""
        if context:
            items.append(context_message(context, "input_text"))
        return team, items


class _Hooks(RunHooks[Any]):
    """The host's run hooks, with ours added: they label the turn and record the answer."""

    def __init__(self, hosts: RunHooks[Any] | None) -> None:
        self._hosts = hosts or RunHooks()
        _pass_on(self, self._hosts)

    async def on_handoff(self, context: Any, from_agent: Any, to_agent: Any) -> None:
        _team().is_handing_off = True
        await self._hosts.on_handoff(context=context, from_agent=from_agent, to_agent=to_agent)

    async def on_llm_end(self, context: Any, agent: Any, response: ModelResponse) -> None:
        _team().is_handing_off = False
        await in_thread(_notice, _team(), agent, response)
        await self._hosts.on_llm_end(context, agent, response)

    async def on_agent_end(self, context: Any, agent: Any, output: Any) -> None:
        team = _team()
        if team.replies_early and not agent.output_guardrails and await team.admit():
            await in_thread(team.reply, agent, output_text(output))
        await self._hosts.on_agent_end(context, agent, output)


class _AgentHooks(AgentHooks[Any]):
    """The host's hooks for one agent, with one added that watches the tool calls of a guest."""

    def __init__(self, hosts: AgentHooks[Any] | None) -> None:
        self._hosts = hosts or AgentHooks()
        _pass_on(self, self._hosts)

    async def on_llm_end(self, context: Any, agent: Any, response: ModelResponse) -> None:
        if (team := current_team.get()) and team.guests:
            await in_thread(team.notice, response.output, agent)
        await self._hosts.on_llm_end(context, agent, response)


def _pass_on(ours: object, hosts: object) -> None:
    """Use the host's hook for each one that our class does not define."""
    for name in dir(ours):
        if name.startswith("on_") and name not in vars(type(ours)):
            setattr(ours, name, getattr(hosts, name))


class _MemoryTool(FunctionTool):
    """One memory tool. It looks up the agent's run when it is called."""

    def __init__(self, agent: Agent[Any], schema: dict[str, Any]) -> None:
        async def invoke(context: Any, arguments: str) -> str:
            run = await _join(agent, context)
            if not await _team().admit():
                return "Error: A guardrail has blocked the message."
            run.lend_model(partial(_ask, agent, context.run_config or RunConfig()))
            result = await in_thread(run.call, schema["name"], arguments)
            return f"Error: {result.text}" if result.is_error else result.text

        # Strict mode would make the model fill in every argument. The core checks them.
        name, description, parameters = schema["name"], schema["description"], schema["parameters"]
        super().__init__(name, description, parameters, invoke, strict_json_schema=False)


async def _ask(agent: Agent[Any], config: RunConfig, prompt: str) -> str:
    """Ask the agent's model one question, without the run's guardrails, filter or history."""
    plain_config = RunConfig(
        model=config.model or agent.model,
        model_provider=config.model_provider,
        model_settings=ModelSettings(
            store=agent.model_settings.resolve(config.model_settings).store
        ),
        tracing_disabled=config.tracing_disabled,
        trace_include_sensitive_data=config.trace_include_sensitive_data,
    )
    return str((await Runner.run(Agent("mindfile"), prompt, run_config=plain_config)).final_output)


def _team() -> Team:
    if team := current_team.get():
        return team
    raise InvalidInputError(
        "A MindfileAgent does not know whose memory to use. "
        "Run it with MindfileRunner(memory) in place of Runner."
    )


async def _join(agent: Agent[Any], context: RunContextWrapper[Any]) -> Run:
    return await in_thread(_team().join, agent, context.turn_input)


@contextmanager
def _running(team: Team) -> Iterator[None]:
    """Make this team the current one, and treat all the host's code as being inside a tool.

    The SDK has no hook that goes around a single tool, so the scope covers the whole run.
    """
    team_token, scope_token = current_team.set(team), tool_scope.set(team.scope)
    try:
        yield
    finally:
        team.scope.is_open = False
        tool_scope.reset(scope_token)
        current_team.reset(team_token)


def _notice(team: Team, agent: Agent[Any], response: ModelResponse) -> None:
    """Take in a response: record the message if it has passed, and label the turn if need be."""
    team.accept()
    team.notice(response.output, agent)
    if team.runs and not team.runs[0].options.get("conversation"):
        team.runs[0].pass_label_to(response.response_id)


def _record_answer(team: Team, result: RunResult | RunResultStreaming) -> None:
    if not result.interruptions:
        team.reply(result.last_agent, output_text(result.final_output))


async def _recorded_events(
    team: Team, result: RunResultStreaming, config: RunConfig
) -> AsyncIterator[Any]:
    """Yield the SDK's events, and record as much of the answer as the reader was given.

    The run goes on ahead of the reader of its events, so only here is it known what the person saw.
    Part of an answer is not recorded if an output guardrail has yet to check it.
    """
    team.replies_early = False
    shown, has_all = list[str](), False
    events: Any = RunResultStreaming.stream_events(result)
    async with aclosing(events):
        try:
            async for event in events:
                kind = field(field(event, "data"), "type")
                if kind == "response.created" or field(event, "name") == "tool_called":
                    shown, has_all = [], False
                elif kind == "response.output_text.delta":
                    shown.append(event.data.delta)
                elif kind == "response.completed":
                    has_all = True
                yield event
            if result.final_output is not None and (has_all or not shown):
                await in_thread(_record_answer, team, result)
        finally:
            agent = result.current_agent
            is_unchecked = config.output_guardrails or agent.output_guardrails
            seen = "" if is_unchecked else "".join(shown)
            await even_if_cancelled(partial(team.reply, agent, seen, finished=False))


def _as_child(
    agent: Agent[Any], as_tool: Callable[..., FunctionTool], *args: Any, **kwargs: Any
) -> FunctionTool:
    """Call the SDK's `as_tool`, and wrap the tool so that each call has a team of its own."""
    options = inspect.signature(as_tool).bind(*args, **kwargs).arguments
    is_on_server = _is_on_server(options)
    options["hooks"] = _Hooks(options.get("hooks"))
    # Without a configuration of its own, the tool inherits the caller's, which has our filter.
    if options.get("run_config") is not None:
        options["run_config"] = with_memory(options["run_config"], is_on_server=is_on_server)
    tool = as_tool(**options)
    invoke = tool.on_invoke_tool

    async def as_child(context: Any, arguments: str) -> Any:
        caller = _team()
        await caller.admit()
        parent = current_turn()
        conversation = field(options.get("session"), "session_id") or conversation_under(
            parent.conversation if parent else None
        )
        team = Team(caller.adapter, {"conversation": conversation}, is_on_server=is_on_server)
        config = options.get("run_config") or field(context, "run_config") or RunConfig()
        team.scope.turn, team.replies_early = parent, not config.output_guardrails
        team.screening.awaited = _count_guardrails(agent, config)
        with _running(team):
            return await invoke(context, arguments)

    tool.on_invoke_tool = as_child
    return tool


async def _final_output(
    behavior: Any, context: RunContextWrapper[Any], results: list[FunctionToolResult]
) -> ToolsToFinalOutputResult:
    """Decide whether the tools' results end the run, leaving out those of memory tools."""
    hosts = [result for result in results if not isinstance(result.tool, _MemoryTool)]
    if not hosts:
        return ToolsToFinalOutputResult(is_final_output=False)
    if not callable(behavior):
        return ToolsToFinalOutputResult(is_final_output=True, final_output=hosts[0].output)
    decided = behavior(context, hosts)
    decision: ToolsToFinalOutputResult = await decided if inspect.isawaitable(decided) else decided
    return decision


@cache
def _every_schema() -> list[dict[str, Any]]:
    """Return the schema of every memory tool that any agent could have."""
    with Workspace.in_memory() as ws:
        return ws.agent("any", tools=get_args(ToolGroup)).turn().tools.schemas()


def _tools_after_handoffs(first: Agent[Any]) -> Iterator[str]:
    """Yield the names of the tools of every agent that this one can reach by hand-offs."""
    reached = [first]
    for agent in reached:
        yield from (tool.name for tool in agent.tools)
        targets = (one for one in agent.handoffs if isinstance(one, Agent))
        reached += [one for one in targets if not any(one is known for known in reached)]


def _count_guardrails(agent: Agent[Any], config: RunConfig) -> int:
    return len(agent.input_guardrails) + len(config.input_guardrails or ())


def _is_on_server(options: Mapping[str, Any]) -> bool:
    """Return whether the provider keeps the history, so that only what is new is sent."""
    names = ("conversation_id", "previous_response_id", "auto_previous_response_id")
    return any(options.get(name) for name in names)


async def _stored(options: dict[str, Any]) -> list[Any]:
    """Return the items of the run's session that the SDK will send, which may be only the last."""
    if (session := options.get("session")) is None:
        return []
    owners = (options.get("run_config"), session)
    limits = (field(field(owner, "session_settings"), "limit") for owner in owners)
    return list(await session.get_items(next((one for one in limits if one is not None), None)))


def _items_of(state: dict[str, Any]) -> list[Any]:
    """Return the history of a paused run, given its `RunState` as JSON."""
    earlier = state["original_input"] if isinstance(state["original_input"], list) else []
    responses = (item for one in state["model_responses"] for item in one["output"])
    handoffs = (one for one in state["generated_items"] if one["type"] == "handoff_output_item")
    return [*earlier, *responses, *(one["raw_item"] for one in handoffs)]


def _default_loop() -> asyncio.AbstractEventLoop:
    """Return this thread's own event loop, which the SDK's `Runner.run_sync` uses too.

    Every run must use the same one, because a session's connections are bound to a loop.
    """
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        try:
            loop = asyncio.get_event_loop()
        except RuntimeError:
            loop = None
    if loop is None or loop.is_closed():
        asyncio.set_event_loop(loop := asyncio.new_event_loop())
    if loop.is_running():
        raise InvalidInputError("run_sync cannot be used on an event loop. Use await run(...).")
    return loop
