"""Runs the Claude Code that the Agent SDK bundles, against a mock model.

That program calls its vendor, so this file is only ever started inside a network namespace that has
nothing but loopback, with an empty environment. `test_real_claude_code.py` sets that up.

    python claude_box.py SCENARIO.json RESULT.json

A scenario is a list of steps. `{"run": [...]}` runs a command, and `{"say": [...]}` is one process
of Claude Code with those prompts. A prompt is its text, and the tool calls that the model makes.
With `"known"`, the Agent SDK starts the program, and the memory has that note.
"""

import asyncio
import json
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from itertools import count
from os import environ
from pathlib import Path

PROGRAM = Path(find_spec("claude_agent_sdk").origin).with_name("_bundled") / "claude"
requests, calls, ids = [], [], count()


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if "count_tokens" in self.path:
            return self.answer("application/json", '{"input_tokens": 10}')
        requests.append(body)
        is_main = any(tool.get("name") == "Agent" for tool in body.get("tools", ()))
        is_main = is_main and "SUBTASK" not in json.dumps(body["messages"][0])
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
        if is_main and calls:
            name, arguments = calls.pop(0)
            block = {"type": "tool_use", "id": f"toolu_{next(ids)}", "name": name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
        is_full = is_main and "FILL THE WINDOW" in json.dumps(body["messages"][-2:])
        usage = {"input_tokens": 990_000 if is_full else 10, "output_tokens": 1}
        message = {"id": f"msg_{next(ids)}", "type": "message", "role": "assistant", "content": []}
        reason = "end_turn" if block["type"] == "text" else "tool_use"
        events = {
            "message_start": {"message": {**message, "model": body["model"], "usage": usage}},
            "content_block_start": {"index": 0, "content_block": block},
            "content_block_delta": {"index": 0, "delta": delta},
            "content_block_stop": {"index": 0},
            "message_delta": {"delta": {"stop_reason": reason}, "usage": usage},
            "message_stop": {},
        }
        sent = (f"event: {k}\ndata: {json.dumps({'type': k, **v})}\n\n" for k, v in events.items())
        return self.answer("text/event-stream", "".join(sent))

    def answer(self, kind, text):
        self.send_response(200)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments): ...


def converse(step, environment):
    """Return, for each prompt, the requests that the model got."""
    formats = ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
    command = [PROGRAM, "-p", *formats, *step.get("options", ())]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    seen = []
    with subprocess.Popen(command, cwd=step["in"], env=environment, **pipes) as claude:
        for prompt, *made in step["say"]:
            calls[:], requests[:] = made, []
            if prompt is not None:  # With None, it waits for a prompt that was scheduled.
                line = {"type": "user", "message": {"role": "user", "content": prompt}}
                print(json.dumps(line), file=claude.stdin, flush=True)
            next(line for line in claude.stdout if json.loads(line)["type"] == "result")
            seen.append(list(requests))
        claude.communicate()
    return seen


async def converse_in_sdk(step, environment):
    from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient

    from mindfile import Workspace
    from mindfile.integrations.claude_code import ClaudeMemory

    seen = []
    with Workspace.in_memory() as ws:
        ws.agent("support").remember(step["known"])
        options = ClaudeAgentOptions(cwd=step["in"], env=environment, cli_path=PROGRAM)
        async with ClaudeSDKClient(ClaudeMemory(ws.agent("support")).add_to(options)) as client:
            for prompt, *made in step["say"]:
                calls[:], requests[:] = made, []
                await client.query(prompt)
                _ = [message async for message in client.receive_response()]
                seen.append(list(requests))
    return seen


def main(scenario, result):
    if [name for _, name in socket.if_nameindex() if is_up(name)] != ["lo"]:
        sys.exit("This is not the box: it has a network.")
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    environment = {
        **environ,
        "ANTHROPIC_API_KEY": "made-up",
        "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{server.server_port}",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    seen = {}
    for step in json.loads(Path(scenario).read_text()):
        if "known" in step:
            seen[step["name"]] = asyncio.run(converse_in_sdk(step, environment))
        elif "say" in step:
            seen[step["name"]] = converse(step, environment)
        else:
            done = subprocess.run(step["run"], cwd=step["in"], check=True, stdout=subprocess.PIPE)
            seen[step["name"]] = done.stdout.decode()
    Path(result).write_text(json.dumps(seen))


def is_up(name):
    shown = subprocess.run(["ip", "-j", "link", "show", name], check=True, capture_output=True)
    return "UP" in json.loads(shown.stdout)[0]["flags"]


if __name__ == "__main__":
    main(*sys.argv[1:])
