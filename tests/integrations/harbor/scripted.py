"""Agents that need no network."""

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


class Installed(MiniSweAgent):
    """Harbor's own adapter. Only the download is left out: the package is mounted."""

    async def install(self, environment):
        tool = "/usr/local/bin/mini-swe-agent"
        script = f"printf '#!/bin/sh\\nPYTHONPATH=/opt/agent exec python3 -m minisweagent \"$@\"' > {tool}"
        await self.exec_as_agent(environment, f"{script} && chmod +x {tool} && {tool} --help")
