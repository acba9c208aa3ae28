"""A model request that keeps its briefing when later middleware trims the messages.

LangChain has no hook between the last middleware and the model. But each middleware makes its
request from the one that it was given, which keeps the class, and the model gets that request's
`messages`. So this class puts back the contexts that were dropped whenever they are read.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from langchain.agents.middleware.types import ModelRequest
from langchain_core.messages import AnyMessage, HumanMessage

from mindfile import find_cursor

from ._readers import place_of


class Briefing:
    """The contexts that the model needs: the last full one, and those that build on it."""

    def __init__(self, contexts: list[str]) -> None:
        full = [index for index, context in enumerate(contexts) if find_cursor(context)]
        self._contexts = contexts[full[-1] :] if full else []
        self.was_trimmed = False

    def kept_in(self, messages: list[AnyMessage]) -> list[AnyMessage]:
        """These messages, with each missing context put back after the one that it builds on."""
        texts = [str(message.text) for message in messages]
        index = len(list(takewhile(lambda message: message.type == "system", messages)))
        for context in self._contexts:
            if (place := place_of(context, texts)) is None:
                place, self.was_trimmed = index, True
                messages = [*messages[:place], HumanMessage(context), *messages[place:]]
                texts.insert(place, context)
            index = place + 1
        return messages


@dataclass(init=False)
class BriefedRequest(ModelRequest[Any]):
    briefing: Briefing = field(kw_only=True)

    def __init__(self, *, briefing: Briefing, **fields: Any) -> None:
        object.__setattr__(self, "briefing", briefing)  # the base class warns of an assignment
        super().__init__(**fields)

    @property  # type: ignore[misc]
    def messages(self) -> list[AnyMessage]:
        return self.briefing.kept_in(vars(self)["messages"])

    @messages.setter
    def messages(self, messages: list[AnyMessage]) -> None:
        vars(self)["messages"] = messages
