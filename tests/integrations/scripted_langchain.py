"""The scripted model as LangChain takes it."""

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, convert_to_openai_messages
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool
from scripted import current


class ScriptedChat(BaseChatModel):
    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools])

    def _generate(self, messages, stop=None, run_manager=None, tools=None):
        assert not any("mindfile_context" in message.additional_kwargs for message in messages)
        text, calls = current.get().next(tools, None, convert_to_openai_messages(messages))
        uses = [{"id": i, "name": name, "args": arguments} for i, name, arguments in calls]
        return ChatResult(generations=[ChatGeneration(message=AIMessage(text, tool_calls=uses))])
