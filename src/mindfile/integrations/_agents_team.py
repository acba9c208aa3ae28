"""The agents of one run of the OpenAI Agents SDK, and the turn that each of them has.

The first agent's context goes into the input, so a session keeps it. The SDK has no way to add to
the history later. So the context of an agent that takes over, and one that is sent again, is added
by an input filter: at the same place in each request, until the run ends.

A guest is an agent that the host's code runs meanwhile with the SDK's own `Runner`, say inside a
tool. Our hooks and filter do not reach that run, so its context goes into its system prompt.
"""

from __future__ import annotations

import asyncio
import inspect
import re
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from agents import Agent, Handoff, InputGuardrail, InputGuardrailResult, RunConfig
from agents.run import CallModelData, ModelInputData

from mindfile import AgentMemory, in_thread

from ._messages import (
    context_message,
    context_of,
    contexts_in,
    field,
    reader_of,
    text_of,
    tools_called,
    with_own_contexts,
    without_context,
)
from ._options import TurnOptions
from ._runs import Adapter, Run, ToolScope, conversation_under

# An agent is shared between runs and outlives them as `result.last_agent`, so it holds no turn.
current_team: ContextVar[Team | None] = ContextVar("mindfile.openai_agents", default=None)

#: What the SDK gives as the result of a hand-off.
_HANDED_OFF = re.compile(r'\{"assistant": "(?:[^"\\]|\\.)*"\}')
#: A context inside the summary that `nest_handoff_history` makes of the history.
_FOLDED_CONTEXT = re.compile(r"<memory today=.*?</memory>[^(]{0,2}\(For reader [0-9a-f]{8}\.\)")


class Team:
    """The turns of one run. The first agent begins one, and so may each that takes over."""

    def __init__(
        self,
        adapter: Adapter[Agent[Any]],
        defaults: TurnOptions,
        *,
        is_on_server: bool,
        history: Sequence[object] = (),
        knows_history: bool = True,
    ) -> None:
        """Make a team that has no turn yet.

        Args:
            defaults: The options of the turns, where the host has set none.
            is_on_server: Whether the provider keeps the history, and is sent only what is new.
            history: The items that came before the person's new messages.
            knows_history: False if a callback of the host's decides which of them the model gets.
        """
        self.adapter, self._defaults, self._is_on_server = adapter, defaults, is_on_server
        self._history, self._knows_history = history, knows_history
        #: In the order that they began. Agents with the very same handle share one.
        self.runs: list[Run] = []
        self.scope = ToolScope(adapter, None)
        self.screening = Screening()
        #: Whether the answer is recorded as soon as an agent ends, since nobody looks later.
        self.replies_early = False
        #: Whether the next new agent takes the conversation over. If not, it is a guest.
        self.is_handing_off = False
        self.guests: set[Run] = set()
        self._has_replied = False
        #: The names of the tools that hand the conversation over.
        self._handoffs = set(_handoffs_in(history))
        self._joining = threading.Lock()  # a resumed run may call several tools at once
        self._by_agent: dict[int, Run] = {}
        self._unsent: dict[Run, str] = {}
        #: The messages that the filter adds, each with the item that it follows.
        self._added = defaultdict[Run, list[tuple[object, Any]]](list)

    def join(self, agent: Agent[Any], input: Sequence[object]) -> Run:
        """Return the agent's run, and begin it if this is the first time that it is asked for."""
        with self._joining:
            if id(agent) not in self._by_agent:
                self._by_agent[id(agent)] = self._begin(agent, input)
        run = self._by_agent[id(agent)]
        if run not in self.guests:
            self.scope.turn = run.turn
        return run

    def reply(self, agent: object, text: str, *, finished: bool = True) -> None:
        """Record the run's one answer. A second call does nothing.

        A plain `Agent` has no turn, so its answer goes to the latest agent that has one.
        """
        self.accept()
        if self.runs and text.strip() and not self._has_replied:
            self._has_replied = True
            latest = next(run for run in reversed(self.runs) if run not in self.guests)
            self._by_agent.get(id(agent), latest).reply(text, finished=finished)

    def take_context(self, run: Run) -> str:
        """Return the run's context if it has not been sent yet, and count it as sent."""
        return self._unsent.pop(run, "")

    def notice(self, items: Sequence[object], agent: Agent[Any] | None = None) -> None:
        """See which tools the items call. The agents share a history, so they share a label.

        `agent` is given if the items are a response of its model.
        """
        self._handoffs.update(_handoffs_in(items))
        for one in agent.handoffs if agent else ():
            name = one.tool_name if isinstance(one, Handoff) else Handoff.default_tool_name(one)
            self._handoffs.add(name)
        called = list(tools_called(items))
        for run in self.runs:
            run.notice(called, self._handoffs)
        if len(self.runs) > 1 and any(run.is_outside() for run in self.runs):
            for run in self.runs:
                run.mark_outside()

    def accept(self) -> None:
        """Record the person's message, if the input guardrails have passed it."""
        if self.screening.has_passed:
            for run in self.runs:
                run.accept()

    async def admit(self) -> bool:
        """Wait for the input guardrails, which run beside the model. True if they all pass."""
        for done in list(self.screening.running):
            await done.wait()
        await in_thread(self.accept)
        return not self.screening.has_blocked

    def with_own_contexts(self, agent: object, items: list[Any]) -> list[Any]:
        """The items as this agent is to get them: with its memory, and no other agent's."""
        run = self._by_agent.get(id(agent))
        items = [_without_folded_contexts(item) for item in items]
        # A plain `Agent` has no run. It may read the contexts only if all agents share one handle.
        if run is None:
            if callable(self.adapter.memory) or not self.runs:
                return [without_context(item) for item in items]
            return with_own_contexts(items, self.runs[0].owns)
        items = with_own_contexts(items, run.owns)
        for follows, message in self._added[run]:
            if places := [at for at, item in enumerate(items) if item == follows]:
                items.insert(places[-1] + 1, message)
        return self._add(run, items, self.take_context(run))

    def restored(self, agent: object, items: list[Any]) -> list[Any]:
        """Return the items, followed by the full context if the host's filter has trimmed it."""
        run = self._by_agent.get(id(agent))
        if run is None or self._is_on_server:
            return items
        return self._add(run, items, run.restore(contexts_in(items)))

    def _begin(self, agent: Agent[Any], input: Sequence[object]) -> Run:
        memory = self.adapter.memory_for(agent)
        said = [text_of(input[at]) for at in new_messages(input)]
        if self.runs and not self.is_handing_off:
            return self._begin_guest(agent, memory, said)
        members = [run for run in self.runs if run not in self.guests]
        if same := next((run for run in members if run.memory is memory), None):
            return same
        options = self.adapter.options_for(agent, self._defaults)
        if self.runs:  # This agent takes over, so it goes on with the first one's turn and message.
            first = self.runs[0]
            options.update({**first.options, "resume": first.turn.id if first.turn else None})
            has_message = reader_of(memory) in {run.reader for run in members}
            said = [] if has_message else first.said
        run = Run(
            self.adapter,
            memory,
            options,
            said,
            contexts=contexts_in(self._history) if self._knows_history else (),
            called=tools_called(self._history),
            built_in=self._handoffs,
            has_history=self._knows_history and bool(self._history) and not self.runs,
        )
        if not self.runs and self.screening.has_passed:
            run.accept()
        self.runs.append(run)
        self._unsent[run] = run.context
        self.notice(())
        return run

    def _begin_guest(self, agent: Agent[Any], memory: AgentMemory, said: list[str]) -> Run:
        conversation = conversation_under(self.runs[0].options.get("conversation"))
        options = self.adapter.options_for(agent, {"conversation": conversation})
        run = Run(self.adapter, memory, options, said)
        self.runs.append(run)
        self.guests.add(run)
        self.accept()
        return run

    def _add(self, run: Run, items: list[Any], context: str) -> list[Any]:
        """Add a context after the items, and remember its place for the run's later requests."""
        if not context:
            return items
        message = context_message(context, "input_text")
        if items and not self._is_on_server:
            self._added[run].append((items[-1], message))
        return [*items, message]


class Screening:
    """How far a run's input guardrails have got."""

    def __init__(self) -> None:
        #: How many have yet to pass the person's message.
        self.awaited = 0
        self.has_blocked = False
        #: One event for each guardrail that is at work. It is set when that guardrail ends.
        self.running: set[asyncio.Event] = set()

    @property
    def has_passed(self) -> bool:
        return self.awaited <= 0 and not self.running and not self.has_blocked


class _Watched(InputGuardrail[Any]):
    """An input guardrail that reports its progress to the team's `Screening`.

    It is needed because the SDK tells no hook whether a guardrail has passed the message.
    """

    def __init__(self, guardrail: InputGuardrail[Any]) -> None:
        name, in_parallel = guardrail.get_name(), guardrail.run_in_parallel
        super().__init__(guardrail.guardrail_function, name, in_parallel)
        self._guardrail = guardrail

    async def run(self, agent: Agent[Any], input: Any, context: Any) -> InputGuardrailResult:
        if (team := current_team.get()) is None:
            return await self._guardrail.run(agent, input, context)
        screening, done, passes = team.screening, asyncio.Event(), False
        screening.running.add(done)
        try:
            # What memory recalls is no part of the message, and must not trip a guardrail.
            given = input if isinstance(input, str) else list(map(without_context, input))
            result = await self._guardrail.run(agent, given, context)
            passes = not result.output.tripwire_triggered
            return result
        finally:
            screening.awaited -= 1
            screening.has_blocked = screening.has_blocked or not passes
            screening.running.remove(done)
            done.set()


def watched(guardrails: Iterable[InputGuardrail[Any]]) -> list[InputGuardrail[Any]]:
    return [one if isinstance(one, _Watched) else _Watched(one) for one in guardrails]


def with_memory(given: RunConfig | dict[str, Any] | None, *, is_on_server: bool) -> RunConfig:
    """Return the host's run configuration, with its guardrails watched and our filter added.

    Before each request, the filter gives the agent its own contexts, calls the host's filter, and
    then sends the briefing again if that has trimmed it.
    """
    config = given if isinstance(given, RunConfig) else RunConfig(**(given or {}))
    hosts_filter = config.call_model_input_filter

    async def filter_input(data: CallModelData[Any]) -> ModelInputData:
        team, sent = current_team.get(), data.model_data
        if team:
            await in_thread(team.notice, sent.input)
            sent.input = team.with_own_contexts(data.agent, sent.input)
        if hosts_filter:
            filtered = hosts_filter(data)
            sent = await filtered if inspect.isawaitable(filtered) else filtered
        if team and isinstance(sent, ModelInputData):
            sent.input = await in_thread(team.restored, data.agent, sent.input)
        return sent

    config = replace(config, input_guardrails=watched(config.input_guardrails or ()) or None)
    if is_on_server and config.run_handoff_input_guardrails:  # the SDK then refuses any filter
        return config
    return replace(config, call_model_input_filter=filter_input)


def new_messages(items: Sequence[object]) -> list[int]:
    """Return the indexes of the person's new messages, which are those at the end of the items.

    System and developer messages may come between or after them. An earlier message that already
    holds a context belongs to an earlier run.
    """
    found: list[int] = []
    for at in reversed(range(len(items))):
        role = field(items[at], "role")
        if role not in ("user", "system", "developer") or (found and context_of(items[at])):
            break
        if role == "user":
            found.insert(0, at)
    return found


def _handoffs_in(items: Sequence[object]) -> Iterator[str]:
    """Yield the names of the calls that were hand-offs. Only a call's result shows that."""
    names = {field(item, "call_id"): field(item, "name") for item in items if field(item, "name")}
    for item in items:
        output = field(item, "output")
        if isinstance(output, str) and _HANDED_OFF.fullmatch(output):
            yield names.get(field(item, "call_id"), "")


def _without_folded_contexts(item: Any) -> Any:
    """Remove the contexts from a summary of the history, as they may be another agent's."""
    content = field(item, "content")
    if field(item, "role") == "assistant" and isinstance(content, str):
        return {**item, "content": _FOLDED_CONTEXT.sub("", content)}
    return item
