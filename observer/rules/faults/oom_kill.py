"""The kernel's answer to a sandbox that runs out of memory."""

from typing import Literal

from pydantic import Field

from observer.rules import Actor, Blame, Doc, Rule, RuleSettings
from observer.rules.wording import quoted
from observer.v1 import events_pb2 as pb


class OomKill(Rule):
    name = "oom-kill"
    weight = 0.2
    compromises = True
    doc = Doc(
        summary="The kernel kills a process for lack of memory.",
        fires="The kernel kills a process because the sandbox or the host has run out of memory. The finding names the "
        "victim and the limit.",
        example="A linker needs 3 GiB in a container that may use 2 GiB.",
        clean="An ordinary SIGKILL does not count, nor does an exit with status 137.",
        blame="The environment, unless the setting `blame` says otherwise.",
        tuning="Give the sandbox more memory. If keeping within the limit is part of the task, write `rules: "
        "{oom-kill: {blame: agent}}`.",
        blind="The kernel chooses the victim, which need not be the process that took the memory.",
    )

    class Settings(RuleSettings):
        blame: Literal["environment", "agent"] = Field(
            default="environment",
            description="Set this to `agent` if keeping within the limit is part of the task.",
        )

    settings: Settings

    def on_oom_kill(self, event: pb.Event) -> None:
        process = self.run.process(event.process)
        limit = event.oom_kill.limit_bytes or self.run.environment.memory_limit_bytes
        cause = f"the sandbox reached its limit of {limit / 2**20:.0f} MiB" if limit else "the host ran out of memory"
        blame = Blame(self.settings.blame) if self.run.actor(process) is Actor.AGENT else Blame.ENVIRONMENT
        remedy = "use less memory" if blame is Blame.AGENT else "give the sandbox more memory"
        self.report(event, f"the kernel killed {quoted(process)} when {cause}; {remedy}", blame=blame)
