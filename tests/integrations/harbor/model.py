"""A model that does what the instruction says: each of its lines that starts with `$ `, one a turn."""

import json
import re
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def commands(instruction):
    """A line that starts with `> ` continues the command before it."""
    return [text.replace("\n> ", "\n") for text in re.findall(r"^\$ (.*(?:\n> .*)*)", instruction, re.MULTILINE)]


def for_terminus(command, turn):
    keys = [{"keystrokes": f"{command}\n", "duration": 1}] if command else []
    return {"content": json.dumps({"analysis": "", "plan": "", "commands": keys, "task_complete": not keys})}


def for_mini_swe_agent(command, turn):
    arguments = json.dumps({"command": command or "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"})
    call = {"id": f"call-{turn}", "type": "function", "function": {"name": "bash", "arguments": arguments}}
    return {"content": "", "tool_calls": [call]}


class Model(BaseHTTPRequestHandler):
    """Speaks the OpenAI protocol."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        turn = sum(message["role"] == "assistant" for message in request["messages"])
        time.sleep(7 if turn == 1 else 0)  # An agent that waits for the model is not blocked on input.
        instruction = next(message["content"] for message in request["messages"] if message["role"] == "user")
        answer = for_mini_swe_agent if request.get("tools") else for_terminus
        message = {"role": "assistant", **answer([*commands(instruction)[turn:], None][0], turn)}
        choice = {"index": 0, "finish_reason": "stop", "message": message}
        usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        body = json.dumps({"id": "1", "object": "chat.completion", "choices": [choice], "usage": usage}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


if __name__ == "__main__":
    with ThreadingHTTPServer(("127.0.0.1", 8000), Model) as server:
        print("ready", flush=True)
        server.serve_forever()
