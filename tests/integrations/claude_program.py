"""Stands in for the program that the Claude Agent SDK starts, at the other end of its transport.

The real one calls its vendor. This one speaks the SDK's control protocol, keeps a history as the
real one does, and asks the scripted model.
"""

import asyncio
import json
from itertools import count

from claude_agent_sdk import Transport
from scripted import current

PREFIX = "mcp__mindfile__"


class Program(Transport):
    def __init__(self, session, history, system, tools):
        """`tools` are the program's own, by name. One named "compact" empties the history."""
        self.session, self.history, self.system, self.tools = session, history, system, tools
        self.out, self.waiting, self.ids = asyncio.Queue(), {}, count()
        self.hooks, self.task = {}, None

    async def connect(self): ...
    async def end_input(self): ...

    async def close(self):
        await self.out.put(None)

    def is_ready(self):
        return True

    async def read_messages(self):
        while message := await self.out.get():
            yield message
        await self.task  # to raise its error

    async def write(self, data):
        message = json.loads(data)
        if message["type"] == "control_response":
            self.waiting.pop(message["response"]["request_id"]).set_result(message["response"])
        elif message["type"] == "control_request":
            self.hooks = message["request"].get("hooks") or self.hooks
            response = {"subtype": "success", "request_id": message["request_id"], "response": {}}
            await self.out.put({"type": "control_response", "response": response})
        else:
            self.task = asyncio.create_task(self.turn(message["message"]["content"]))
            self.task.add_done_callback(lambda _: self.out.put_nowait(None))

    async def ask(self, **request):
        id_ = f"r{next(self.ids)}"
        answered = self.waiting[id_] = asyncio.get_running_loop().create_future()
        await self.out.put({"type": "control_request", "request_id": id_, "request": request})
        response = await answered
        assert response["subtype"] == "success", response
        return response["response"]

    async def hook(self, name, **fields):
        event = {"hook_event_name": name, "session_id": self.session, "cwd": ".", **fields}
        for matcher in self.hooks.get(name, ()):
            for id_ in matcher["hookCallbackIds"]:
                output = await self.ask(subtype="hook_callback", callback_id=id_, input=event)
                assert "systemMessage" not in output, output
                if context := output.get("hookSpecificOutput", {}).get("additionalContext"):
                    self.history.append({"role": "system", "content": context})

    async def mcp(self, method, **params):
        message = {"jsonrpc": "2.0", "method": method, "params": params}
        if not method.startswith("notifications/"):
            message["id"] = next(self.ids)
        answer = await self.ask(subtype="mcp_message", server_name="mindfile", message=message)
        return answer["mcp_response"]["result"]

    async def turn(self, prompt):
        about = {"capabilities": {}, "clientInfo": {"name": "stand-in", "version": "1"}}
        await self.mcp("initialize", protocolVersion="2025-06-18", **about)
        await self.mcp("notifications/initialized")
        schemas = (await self.mcp("tools/list"))["tools"]
        self.history.append({"role": "user", "content": prompt})
        await self.hook("UserPromptSubmit", prompt=prompt)
        while True:
            text, calls = await asyncio.to_thread(
                current.get().next, schemas, self.system, self.history
            )
            self.history.append({"role": "assistant", "content": text or calls})
            if not calls:
                break
            for _, name, arguments in calls:
                await self.call(name, arguments)
        await self.hook("Stop", stop_hook_active=False, last_assistant_message=text)
        timing = {"duration_ms": 1, "duration_api_ms": 1, "num_turns": 1}
        result = {"type": "result", "subtype": "success", "is_error": False, "result": text}
        await self.out.put({**result, **timing, "session_id": self.session})

    async def call(self, name, arguments):
        is_own = name in self.tools or name == "compact"
        about = {"tool_name": name if is_own else PREFIX + name, "tool_input": arguments}
        await self.hook("PreToolUse", **about)
        if name == "compact":
            await self.hook("PreCompact", trigger="auto", custom_instructions=None)
            self.history.clear()
            await self.hook("SessionStart", source="compact")
            result = "A summary."
        elif is_own:
            result = self.tools[name]()
        else:
            result = await self.mcp("tools/call", name=name, arguments=arguments)
        self.history.append({"role": "user", "content": result})
        await self.hook("PostToolUse", tool_response=result, **about)
