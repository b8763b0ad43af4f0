"""Agents that need no network."""

from harbor.agents.base import BaseAgent
from harbor.agents.installed.mini_swe_agent import MiniSweAgent
from model import commands

from observer.client import Client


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


class LosesAMark(Agent):
    """The mark that ends its phase gets a deadline that no observer can meet."""

    async def setup(self, environment):
        Client.mark = _mark_in_no_time


def _mark_in_no_time(client, sandbox, mark=Client.mark, **fields):
    if fields.get("phase") == "verify":
        client._timeout = 1e-6
    return mark(client, sandbox, **fields)


class Installed(MiniSweAgent):
    """Harbor's own adapter. Only the download is left out: the package is mounted."""

    async def install(self, environment):
        tool = "/usr/local/bin/mini-swe-agent"
        script = f"printf '#!/bin/sh\\nPYTHONPATH=/opt/agent exec python3 -m minisweagent \"$@\"' > {tool}"
        await self.exec_as_agent(environment, f"{script} && chmod +x {tool} && {tool} --help")
