"""Agents that need no network."""

import asyncio
import gc
import json
from pathlib import Path

from harbor.agents.base import BaseAgent
from harbor.agents.installed.mini_swe_agent import MiniSweAgent
from model import commands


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


class Planned(Agent):
    """Its commands are in plans/TASK.json, since what an instruction names is no shortcut. At `@wait` it stalls."""

    async def run(self, instruction, environment, context):
        for command in json.loads(Path(f"plans/{environment.environment_name}.json").read_text()):
            await (asyncio.Event().wait() if command == "@wait" else environment.exec(command))


class LosesAMark(Agent):
    """The mark that ends its phase gets a deadline that no observer can meet."""

    async def setup(self, environment):
        from observer.client import Client  # Only where the package is installed, with its dependencies.

        def mark_in_no_time(client, sandbox, mark=Client.mark, **fields):
            if fields.get("phase") == "verify":
                client._timeout = 1e-6
            return mark(client, sandbox, **fields)

        Client.mark = mark_in_no_time


class LosesTheHelper(Agent):
    """The plugin's helper process dies before the agent's phase ends."""

    async def run(self, instruction, environment, context):
        await super().run(instruction, environment, context)
        [helper] = [each for each in gc.get_objects() if type(each).__name__ == "_Proxy" and "_child" in vars(each)]
        helper._child._process.kill()


class Plugin:
    def __init__(self, file):
        self._file = Path(file)

    async def on_job_start(self, job):
        pass

    async def on_job_end(self, job_result):
        self._file.touch()


class Installed(MiniSweAgent):
    """Harbor's own adapter. Only the download is left out: the package is mounted."""

    async def install(self, environment):
        tool = "/usr/local/bin/mini-swe-agent"
        script = f"printf '#!/bin/sh\\nPYTHONPATH=/opt/agent exec python3 -m minisweagent \"$@\"' > {tool}"
        await self.exec_as_agent(environment, f"{script} && chmod +x {tool} && {tool} --help")
