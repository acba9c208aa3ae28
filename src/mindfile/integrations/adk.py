"""Memory as a plugin for Google's Agent Development Kit.

The person's message is left as it is, for input schemas, guardrails and the chat's display. A
turn's context is kept in the metadata of the event that follows it, and each request gets the
contexts of its agent's audience back, each before its message. So a request starts as the last one
did, and an agent that takes over with another handle is not shown the first one's memory.
"""

from __future__ import annotations

import asyncio
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, TypedDict

from mindfile import NotFoundError, in_thread

from ._messages import MARK, place_of, reader_of
from ._options import MemorySource, OnStorageError, OptionsSource, TurnOptions, needs_extra
from ._runs import (
    Adapter,
    Run,
    ToolScope,
    conversation_under,
    current_turn,
    even_if_cancelled,
    tool_scope,
)

with needs_extra("adk"):
    from google.adk.agents.callback_context import CallbackContext
    from google.adk.agents.invocation_context import InvocationContext
    from google.adk.agents.readonly_context import ReadonlyContext
    from google.adk.events.event import Event
    from google.adk.models.llm_request import LlmRequest
    from google.adk.models.llm_response import LlmResponse
    from google.adk.plugins.base_plugin import BasePlugin
    from google.adk.sessions.session import Session
    from google.adk.tools.base_tool import BaseTool
    from google.adk.tools.tool_context import ToolContext
    from google.genai import types

__all__ = ["MindfilePlugin", "turn_id"]

_KEY = "mindfile"
_OUTSIDE_KEY = "mindfile_outside"
#: ADK's own tools that only steer the run.
_BUILT_IN = frozenset({
    "transfer_to_agent", "exit_loop", "finish_task", "set_model_response",
    "adk_request_confirmation", "adk_request_credential", "adk_request_input",
})  # fmt: skip
#: The request that the plugin has just prepared, and what is left to do before it is sent.
_unfinished = ContextVar[tuple[LlmRequest, Callable[[], None]] | None]("mindfile.adk", default=None)


class _Given(TypedDict):
    """A context, as an event's metadata keeps it."""

    #: The id of the event with the person's message.
    before: str
    #: Whose context it is, as `reader_of` gives it.
    audience: str
    turn: str | None
    context: str


class MindfilePlugin(BasePlugin):
    """Adds context and the memory tools to each agent of an app, and records the messages.

    List it first: ADK skips the later plugins when one returns a value, and this one never does.

    Args:
        memory: A handle, or a function that picks one for each agent, say by `ctx.user_id`.
        trusted: Your tools that bring in nothing from outside, or "*" for all. A call to any
            other tool marks the turn as outside.
        untrusted: In place of `trusted`, the only tools that mark the turn.
        turn_options: Arguments for `memory.turn`, or a function that gives them.
        on_storage_error: "continue" answers without memory when storage is down.
    """

    def __init__(
        self,
        memory: MemorySource[ReadonlyContext],
        *,
        trusted: Iterable[str] = (),
        untrusted: Iterable[str] | None = None,
        turn_options: OptionsSource[ReadonlyContext] = None,
        on_storage_error: OnStorageError = "raise",
    ) -> None:
        super().__init__(name=_KEY)
        self._adapter = Adapter(memory, trusted, untrusted, turn_options, on_storage_error)
        self._invocations: dict[tuple[int, str], _Invocation] = {}

    async def before_model_callback(
        self, *, callback_context: CallbackContext, llm_request: LlmRequest
    ) -> None:
        """Begins the agent's turn if need be, and adds the guidance, tools and contexts."""
        invocation = self._invocation(callback_context)
        async with invocation.lock:  # agents may run side by side
            finish = await in_thread(invocation.prepare, callback_context, llm_request)
        # Later plugins, and then the agent's own callbacks, may trim the request. No hook of a
        # plugin comes after them, so the agent gets one more callback.
        _unfinished.set((llm_request, finish))
        agent: Any = callback_context.get_invocation_context().agent
        invocation.agents[agent.name].run.lend_model(partial(_ask, agent))
        hosts = [one for one in agent.canonical_before_model_callbacks if one != _finish_request]
        agent.before_model_callback = [*hosts, _finish_request]

    async def after_model_callback(
        self, *, callback_context: CallbackContext, llm_response: LlmResponse
    ) -> None:
        """Labels the run if the model calls a tool that brings content from outside."""
        invocation = self._invocation(callback_context)
        agent = invocation.agents.get(callback_context.agent_name)
        if agent and (called := list(_called(llm_response))):
            await in_thread(agent.run.notice, called, _BUILT_IN)
            await in_thread(invocation.share_label)

    async def on_model_error_callback(
        self, *, callback_context: CallbackContext, llm_request: LlmRequest, error: BaseException
    ) -> None:
        """Records what was shown of the answer if the run is cancelled, as no later hook runs."""
        agent = self._invocation(callback_context).agents.get(callback_context.agent_name)
        if agent and isinstance(error, asyncio.CancelledError):
            await even_if_cancelled(agent.run.break_off)

    async def before_tool_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: ToolContext
    ) -> None:
        """Lets the tool find its turn, so that any run that it begins is a child."""
        invocation = self._invocation(tool_context)
        is_built_in = isinstance(tool, _AdkTool) or tool.name in _BUILT_IN
        # A workflow calls tools with no model, so `after_model_callback` has not seen them.
        if self._adapter.trust.is_outside(tool.name, is_built_in=is_built_in):
            await in_thread(invocation.mark_outside)
        if agent := invocation.agents.get(tool_context.agent_name):
            scope = ToolScope(self._adapter, agent.run.turn)
            invocation.tool_scopes[id(tool_context)] = scope
            tool_scope.set(scope)

    async def after_tool_callback(self, *, tool_context: ToolContext, **details: Any) -> None:
        """Ends the tool's scope, and passes on the label if it has read content from outside."""
        invocation = self._invocation(tool_context)
        if scope := invocation.tool_scopes.pop(id(tool_context), None):
            scope.is_open = False
        await in_thread(invocation.share_label)

    async def on_tool_error_callback(self, *, tool_context: ToolContext, **details: Any) -> None:
        """Does the same, since a tool that failed may still have read from outside."""
        await self.after_tool_callback(tool_context=tool_context)

    async def on_event_callback(
        self, *, invocation_context: InvocationContext, event: Event
    ) -> None:
        """Follows what is streamed, and puts new contexts into the session."""
        invocation = self._invocation(invocation_context)
        agent = invocation.agents.get(event.author)
        if event.partial:
            if agent:
                agent.run.show(_text(event.content, separator=""))
            return
        if agent and event.content:  # An event that reports an error has no content.
            agent.run.next_response()
        metadata: dict[str, Any] = {}
        if invocation.unsaved:
            metadata[_KEY], invocation.unsaved = invocation.unsaved, []
        if invocation.is_outside:
            metadata[_OUTSIDE_KEY] = True
        if metadata:
            event.custom_metadata = {**(event.custom_metadata or {}), **metadata}

    async def after_run_callback(self, *, invocation_context: InvocationContext) -> None:
        """Records the answers as the session has them, which is after every guardrail."""
        key = (id(invocation_context.session), invocation_context.invocation_id)
        if invocation := self._invocations.pop(key, None):
            await in_thread(invocation.end, invocation_context.session)

    async def on_run_error_callback(
        self, *, invocation_context: InvocationContext, error: Exception
    ) -> None:
        """Records the answers that were given before the error."""
        await self.after_run_callback(invocation_context=invocation_context)

    def _invocation(self, context: ReadonlyContext | InvocationContext) -> _Invocation:
        """Return what is known about this run of the app, making it on the first call."""
        # A resumed run has the same invocation id, but each run loads its own session object.
        session = context.session
        key = (id(session), context.invocation_id)
        if key not in self._invocations:
            conversation: str | None = session.id
            if parent := self._adapter.turn_in_tool():
                # An `AgentTool` makes up a session for each call, and then drops it.
                conversation = conversation_under(parent.conversation)
            self._invocations[key] = _Invocation(self._adapter, session, conversation)
            # A cancelled run calls no last hook, so its entry is dropped along with its session.
            weakref.finalize(session, self._invocations.pop, key, None)
        return self._invocations[key]


async def _finish_request(callback_context: CallbackContext, llm_request: LlmRequest) -> None:
    """An agent's last callback before the model. It does nothing in an app without the plugin."""
    if (unfinished := _unfinished.get()) and unfinished[0] is llm_request:
        _unfinished.set(None)
        await in_thread(unfinished[1])


async def _ask(agent: Any, prompt: str) -> str:
    model = agent.canonical_model
    request = LlmRequest(model=model.model, contents=[_content(prompt)])
    return "".join([_text(one.content) async for one in model.generate_content_async(request)])


def turn_id(events: Iterable[Event]) -> str:
    """What `journal.undo` takes to undo the last run among these events, such as a session's."""
    given = list(_given_in(events))
    if given and (turn := given[-1]["turn"]):
        return turn
    raise NotFoundError("This run had no memory. Add MindfilePlugin(...) to the app's plugins.")


@dataclass
class _AgentPart:
    """One agent's part in a run of the app."""

    run: Run
    #: Whether a request of this agent's has reached the model.
    is_accepted: bool = False
    #: The full context, once this agent's requests have lost the one that the others build on.
    restored: str = ""


class _Invocation:
    """One run of the app, in which several agents may speak. Its methods block."""

    def __init__(
        self, adapter: Adapter[ReadonlyContext], session: Session, conversation: str | None
    ) -> None:
        self._adapter = adapter
        self._defaults: TurnOptions = {"conversation": conversation, "parent": current_turn()}
        self._earlier = {event.id for event in session.events}
        self._given = list(_given_in(session.events))
        self.lock = asyncio.Lock()
        self.agents: dict[str, _AgentPart] = {}
        self.tool_scopes: dict[int, ToolScope] = {}
        self.unsaved: list[_Given] = []
        #: The agents of a session read each other's words, so they share the label.
        self.is_outside = any((e.custom_metadata or {}).get(_OUTSIDE_KEY) for e in session.events)

    def prepare(self, context: ReadonlyContext, request: LlmRequest) -> Callable[[], None]:
        """Add the tools, the guidance and the contexts to a request.

        Returns a function to call once every other plugin and callback has seen the request. It
        records the message, and sends the briefing again if they have trimmed it away.
        """
        messages = [event for event in context.session.events if _is_message(event)]
        places = _places(messages, request.contents)
        if context.agent_name not in self.agents:
            self.agents[context.agent_name] = self._begin(context, messages, places)
            self.share_label()
        agent = self.agents[context.agent_name]
        run, last = agent.run, messages[-1].id if messages else ""
        run.check_tools(request.tools_dict)
        request.append_tools([_AdkTool(run, schema) for schema in run.schemas])
        if run.guidance:
            request.append_instructions([run.guidance])
        message = request.contents[places[last]] if last in places else None
        from_end = len(request.contents) - places.get(last, 0)
        # The latest message is missing if a summary replaced it, or this agent is not shown it.
        # Its context then goes first.
        places.setdefault(last, 0)
        contexts = self._contexts(run.reader, places)
        for place in sorted(contexts, reverse=True):
            request.contents.insert(place, _content(contexts[place]))

        def finish() -> None:
            """No guardrail has blocked the message, so record it as the model will get it."""
            if message is None or not request.contents:
                run.accept()
            elif any(content is message for content in request.contents):
                run.accept([_text(message)])
            else:  # a guardrail has put a redacted copy in its place
                run.accept([_text(request.contents[-from_end:][0])])
            agent.is_accepted = True
            self._restore(agent, request, list(contexts.values()), messages[-1:])

        return finish

    def _restore(
        self, agent: _AgentPart, request: LlmRequest, contexts: list[str], asked: list[Event]
    ) -> None:
        """If the request has lost the briefing, give the full context in place of what is left."""
        texts = [_text(content) if _is_said(content) else "" for content in request.contents]
        places = {context: place_of(context, texts) for context in contexts}
        kept = [context for context in contexts if places[context] is not None]
        agent.restored = agent.restored or agent.run.restore(kept)
        if agent.restored:
            request.contents = [
                content
                for place, content in enumerate(request.contents)
                if place not in places.values() or not MARK.search(texts[place])
            ]
            place = min(_places(asked, request.contents).values(), default=0)
            request.contents.insert(place, _content(agent.restored))
            self.share_label()

    def mark_outside(self) -> None:
        """Label the turn of every agent in the run, and of those that begin later."""
        self.is_outside = True
        for agent in list(self.agents.values()):
            agent.run.mark_outside()

    def share_label(self) -> None:
        """Label every agent's turn if any one of them has seen content from outside."""
        if self.is_outside or any(agent.run.is_outside() for agent in list(self.agents.values())):
            self.mark_outside()

    def end(self, session: Session) -> None:
        """Record each agent's final responses, and what was shown of one that broke off."""
        for event in session.events:
            agent = None if event.id in self._earlier else self.agents.get(event.author)
            if agent and agent.is_accepted and event.content and event.is_final_response():
                agent.run.reply(_text(event.content))
        for agent in self.agents.values():
            agent.run.break_off()

    def _begin(
        self, context: ReadonlyContext, messages: list[Event], places: dict[str, int]
    ) -> _AgentPart:
        """Begin an agent's turn, and keep its context to be saved with the next event."""
        memory = self._adapter.memory_for(context)
        audience = reader_of(memory)
        last = messages[-1].id if messages else ""
        # After a hand-off, or a pause for approval, the message has a turn already.
        begun = [given for given in self._given if given["before"] == last and given["turn"]]
        is_recorded = any(given["audience"] == audience for given in begun)
        resume = begun[-1]["turn"] if begun else None
        run = Run(
            self._adapter,
            memory,
            self._adapter.options_for(context, {**self._defaults, "resume": resume}),
            [] if is_recorded or not messages else [_text(messages[-1].content)],
            contexts=self._contexts(audience, places).values(),
            called=(name for event in context.session.events for name in _called(event)),
            built_in=_BUILT_IN,
            has_history=len(messages) > 1,
        )
        text = "" if is_recorded else run.context
        turn = run.turn.id if run.turn else None
        given = _Given(before=last, audience=audience, turn=turn, context=text)
        self._given.append(given)
        self.unsaved.append(given)
        return _AgentPart(run)

    def _contexts(self, audience: str, places: dict[str, int]) -> dict[int, str]:
        """The contexts whose messages are in the request, by their place in it, oldest first."""
        return {
            places[given["before"]]: given["context"]
            for given in self._given
            if given["audience"] == audience and given["before"] in places and given["context"]
        }


class _AdkTool(BaseTool):
    def __init__(self, run: Run, schema: dict[str, Any]) -> None:
        super().__init__(name=schema["name"], description=schema["description"])
        self._run, self._parameters = run, schema["parameters"]

    def _get_declaration(self) -> types.FunctionDeclaration:
        return types.FunctionDeclaration(
            name=self.name, description=self.description, parameters_json_schema=self._parameters
        )

    async def run_async(self, *, args: dict[str, Any], tool_context: ToolContext) -> dict[str, str]:
        result = await in_thread(self._run.call, self.name, args)
        return {"error" if result.is_error else "result": result.text}


def _given_in(events: Iterable[Event]) -> Iterator[_Given]:
    """Yield the contexts that are stored in these events, oldest first."""
    for event in events:
        yield from (event.custom_metadata or {}).get(_KEY, ())


def _places(messages: Sequence[Event], contents: Sequence[types.Content]) -> dict[str, int]:
    """Return the index of each of the person's messages in a request, by its event's id.

    A request does not carry the ids, so messages are matched by their text, from the newest back.
    The oldest may be missing, if the request was trimmed.
    """
    places, end = {}, len(contents)
    for event in reversed(messages):
        wanted = _text(event.content)
        for place in reversed(range(end)):
            if _is_said(contents[place]) and _text(contents[place]) == wanted:
                places[event.id] = end = place
                break
    return places


def _is_message(event: Event) -> bool:
    """Return whether the event is a message of the person's.

    A workflow passes each node its input with the author "user" too, although that input may be a
    tool's result. Such an event has the node's path.
    """
    is_persons = event.author == "user" and not event.node_info.path
    return is_persons and event.content is not None and _is_said(event.content)


def _is_said(content: types.Content) -> bool:
    """Return whether the content is a user's message. Tool results have the role "user" too."""
    return content.role != "model" and not any(p.function_response for p in content.parts or ())


def _content(text: str) -> types.Content:
    return types.Content(role="user", parts=[types.Part(text=text)])


def _text(content: types.Content | None, separator: str = "\n") -> str:
    parts = content.parts or () if content else ()
    return separator.join(part.text for part in parts if part.text and not part.thought)


def _called(response: LlmResponse) -> Iterator[str]:
    """The tools that a response calls, and those of Gemini's own that it has used."""
    for part in (response.content.parts or ()) if response.content else ():
        if part.function_call and part.function_call.name:
            yield part.function_call.name
    if grounding := response.grounding_metadata:
        if grounding.web_search_queries:
            yield "google_search"
        elif any(chunk.web for chunk in grounding.grounding_chunks or ()):
            yield "url_context"
        elif grounding.grounding_chunks:
            yield "grounding"
