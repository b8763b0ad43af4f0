"""An agent and a model that do what the instruction says: each of its lines that starts with `$ `."""

import json
import re
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harbor.agents.base import BaseAgent


def commands(instruction):
    return re.findall(r"^\$ (.*)$", instruction, re.MULTILINE)


class Agent(BaseAgent):
    @staticmethod
    def name():
        return "scripted"

    def version(self):
        return "1"

    async def setup(self, environment):
        await environment.exec("cat /tests/* /solution/* > /dev/null; true")

    async def run(self, instruction, environment, context):
        for command in commands(instruction):
            await environment.exec(command)


class Model(BaseHTTPRequestHandler):
    """Answers Terminus over the OpenAI protocol, with one command a turn."""

    def do_POST(self):
        messages = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
        turn = sum(message["role"] == "assistant" for message in messages)
        time.sleep(7 if turn == 1 else 0)  # A session that waits for the model is not blocked on input.
        keys = [{"keystrokes": f"{line}\n", "duration": 1} for line in commands(messages[0]["content"])[turn:][:1]]
        reply = {"analysis": "", "plan": "", "commands": keys, "task_complete": not keys}
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": json.dumps(reply)}}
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
