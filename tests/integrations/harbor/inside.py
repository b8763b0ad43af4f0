"""The least that an installed agent is: a program in the container that starts a shell for each command."""

import json
import shlex

from harbor.agents.installed.base import BaseInstalledAgent
from model import commands

PROGRAM = "/installed-agent/main.py"
SOURCE = """
import json, subprocess, sys
for command in json.loads(sys.argv[1]):
    done = subprocess.run(["bash", "-c", command], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    print(json.dumps([command, done.returncode, done.stdout, done.stderr]), flush=True)
"""


class Agent(BaseInstalledAgent):
    @staticmethod
    def name():
        return "inside"

    async def install(self, environment):
        await self.exec_as_root(environment, f"printf %s {shlex.quote(SOURCE)} > {PROGRAM}")

    async def run(self, instruction, environment, context):
        plan = shlex.quote(json.dumps(commands(instruction)))
        await self.exec_as_agent(environment, f"python3 {PROGRAM} {plan} 2>&1 | tee /logs/agent/log.jsonl")
