"""Memory for the OpenAI Agents SDK: `MindfileAgent` for `Agent`, `MindfileRunner` for `Runner`."""

from __future__ import annotations

import asyncio
import inspect
import warnings
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import aclosing, contextmanager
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

        @property
        def input_guardrails(self):
            """In a run they are watched, so that only a message that passes is recorded."""
            guardrails = vars(self)["input_guardrails"]
            return watched(guardrails) if current_team.get() else guardrails

        @input_guardrails.setter
        def input_guardrails(self, guardrails):
            vars(self)["input_guardrails"] = guardrails

        @property
        def hooks(self):
            """In a run they watch its calls, even where the run's hooks do not reach."""
            hooks = vars(self)["hooks"]
            return _AgentHooks(hooks) if current_team.get() else hooks

        @hooks.setter
        def hooks(self, hooks):
            vars(self)["hooks"] = hooks

        @property
        def tool_use_behavior(self):
            """In a run it passes over the memory tools, whose results are never the answer."""
            behavior = vars(self)["tool_use_behavior"]
            may_stop = behavior == "stop_on_first_tool" or callable(behavior)
            return partial(_final_output, behavior) if may_stop and current_team.get() else behavior

        @tool_use_behavior.setter
        def tool_use_behavior(self, behavior):
            vars(self)["tool_use_behavior"] = behavior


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
        team, input = await self._begin(agent, input, options)
        try:
            with _running(team):
                result = await Runner.run(agent, input, **options)
        finally:
            team.scope.is_open = False
            await even_if_cancelled(team.accept)
        await in_thread(_record_answer, team, result)
        return result

    def run_sync(self, agent: Agent[Any], input: _Input, **options: Any) -> RunResult:
        """Like `Runner.run_sync`, with the same options."""
        stored = []
        if (session := options.get("session")) is not None:
            stored = _default_loop().run_until_complete(session.get_items(_limit(options)))
        team, input = self._begin_with(stored, agent, input, options)
        try:
            with _running(team):
                result = Runner.run_sync(agent, input, **options)
        finally:
            team.scope.is_open = False
            team.accept()
        _record_answer(team, result)
        return result

    async def run_streamed(
        self, agent: Agent[Any], input: _Input, **options: Any
    ) -> RunResultStreaming:
        """Like `Runner.run_streamed`, but awaited, since it reads memory first."""
        team, input = await self._begin(agent, input, options)
        team.replies_early = not options["run_config"].output_guardrails
        with _running(team):
            result = Runner.run_streamed(agent, input, **options)
        if result.run_loop_task:
            result.run_loop_task.add_done_callback(lambda _: setattr(team.scope, "is_open", False))
        events = partial(_recorded_events, team, result, options["run_config"])
        result.stream_events = events  # type: ignore[method-assign]
        return result

    async def _begin(
        self, agent: Agent[Any], input: _Input, options: dict[str, Any]
    ) -> tuple[Team, _Input]:
        session = options.get("session")
        stored = [] if session is None else await session.get_items(_limit(options))
        return await in_thread(self._begin_with, stored, agent, input, options)

    def _begin_with(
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
            session_id = field(options.get("session"), "session_id")
            conversation = (
                session_id or options.get("conversation_id") or state.get("conversation_id")
            )
        team = Team(
            self._adapter,
            {"conversation": conversation, "resume": self._resume if state else None},
            is_on_server=is_on_server,
            history=history,
            knows_history=not field(options.get("run_config"), "session_input_callback"),
        )
        options["run_config"] = with_memory(options.get("run_config"), is_on_server=is_on_server)
        options["hooks"] = _Hooks(options.get("hooks"))
        team.is_handing_off = bool(state)  # it may have been paused after a handoff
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
    """The host's hooks, with marking and recording added."""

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
    """Treat all host code in the run as inside a tool, since the SDK has no hook around one."""
    team_token, scope_token = current_team.set(team), tool_scope.set(team.scope)
    try:
        yield
    finally:
        tool_scope.reset(scope_token)
        current_team.reset(team_token)


def _notice(team: Team, agent: Agent[Any], response: ModelResponse) -> None:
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
    """The SDK's events. The run goes on ahead of their reader, so only here is it known what the
    person saw."""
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
    options = inspect.signature(as_tool).bind(*args, **kwargs).arguments
    is_on_server = _is_on_server(options)
    options["hooks"] = _Hooks(options.get("hooks"))
    if options.get("run_config") is not None:  # else it inherits the caller's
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
        try:
            with _running(team):
                return await invoke(context, arguments)
        finally:
            team.scope.is_open = False

    tool.on_invoke_tool = as_child
    return tool


async def _final_output(
    behavior: Any, context: RunContextWrapper[Any], results: list[FunctionToolResult]
) -> ToolsToFinalOutputResult:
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
    with Workspace.in_memory() as ws:
        return ws.agent("any", tools=get_args(ToolGroup)).turn().tools.schemas()


def _tools_after_handoffs(first: Agent[Any]) -> Iterator[str]:
    reached = [first]
    for agent in reached:
        yield from (tool.name for tool in agent.tools)
        targets = (one for one in agent.handoffs if isinstance(one, Agent))
        reached += [one for one in targets if not any(one is known for known in reached)]


def _count_guardrails(agent: Agent[Any], config: RunConfig) -> int:
    return len(agent.input_guardrails) + len(config.input_guardrails or ())


def _is_on_server(options: Mapping[str, Any]) -> bool:
    names = ("conversation_id", "previous_response_id", "auto_previous_response_id")
    return any(options.get(name) for name in names)


def _limit(options: dict[str, Any]) -> int | None:
    """How many of the session's items the SDK will send."""
    owners = (options.get("run_config"), options["session"])
    limits = (field(field(owner, "session_settings"), "limit") for owner in owners)
    return next((limit for limit in limits if limit is not None), None)


def _items_of(state: dict[str, Any]) -> list[Any]:
    earlier = state["original_input"] if isinstance(state["original_input"], list) else []
    responses = (item for one in state["model_responses"] for item in one["output"])
    handoffs = (one for one in state["generated_items"] if one["type"] == "handoff_output_item")
    return [*earlier, *responses, *(one["raw_item"] for one in handoffs)]


def _default_loop() -> asyncio.AbstractEventLoop:
    """The loop that `Runner.run_sync` goes on to use: a session's connections are bound to one."""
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
