"""Work that runs out of time because the sandbox's CPU limit held it back."""

from collections import deque
from typing import NamedTuple

from pydantic import Field

from observer.rules import Actor, Blame, Command, Doc, Phase, Process, Rule, RuleSettings
from observer.rules.common import ENDING_SIGNALS, SECOND, failed
from observer.rules.wording import quoted, seconds
from observer.v1 import events_pb2 as pb

_MAX_READINGS = 4096


class _Reading(NamedTuple):
    """The sandbox's totals at one sample."""

    time_ns: int = 0
    seq: int = 0
    cpu_ns: int = 0
    throttled_ns: int = 0
    leftover_cpu_ns: int = 0
    """The CPU time of the processes that the agent's finished commands left running."""


class CpuThrottled(Rule):
    name = "cpu-throttled"
    compromises = True
    doc = Doc(
        summary="A command times out because of the CPU limit.",
        fires="The sandbox's CPU limit holds a command back for much of its life, and the command is then timed out. "
        "The time-out may come from `timeout`, from the installed agent that started the command, or from outside the "
        "sandbox.",
        example="`timeout 60 make -j8` runs out of time in a container that may use half a core.",
        clean="A throttled command may finish, and a command may time out without being throttled. The finding is "
        "withdrawn if the same command later succeeds.",
        blame="The environment. The agent is blamed if what it had left running used most of the CPU time.",
        tuning="Raise the CPU limit or the time-out, and run the trial again.",
        blind="The rule cannot tell whether more CPU time would have helped: an endless loop in several threads is "
        "throttled too. It misses a busy host if the sandbox has no limit of its own.",
    )

    class Settings(RuleSettings):
        share: float = Field(
            default=0.3, gt=0, description="The share of its life for which the command must have been held back."
        )

    settings: Settings

    def start(self) -> None:
        self._readings = deque([_Reading()], maxlen=_MAX_READINGS)
        self._cpu_ns: dict[int, int] = {}
        self._leftover_cpu_ns = 0
        self._reported: dict[bytes | None, int] = {}

    def on_process_sample(self, event: pb.Event) -> None:
        process = self.run.agent(event)
        if process and process.alive and process.command.phase is Phase.AGENT:
            cpu_ns = event.process_sample.cpu_ns
            if not process.command.running:
                self._leftover_cpu_ns += max(0, cpu_ns - self._cpu_ns.get(process.number, 0))
            self._cpu_ns[process.number] = cpu_ns

    def on_exit(self, event: pb.Event) -> None:
        self._cpu_ns.pop(event.process, None)

    def on_sample(self, event: pb.Event) -> None:
        sample = event.sample
        self._readings.append(
            _Reading(event.time_ns, event.seq, sample.cpu_ns, sample.throttled_ns, self._leftover_cpu_ns)
        )

    def on_signal(self, event: pb.Event) -> None:
        call, target = event.signal, self.run.alive.get(event.signal.target)
        if event.error or not call.explicit or call.signal not in ENDING_SIGNALS or not target:
            return
        sender = self.run.process(event.process)
        if sender.program.real_name == b"timeout":
            self._judge(event, target, sender.started_ns)
        elif event.process and sender.command is target.command.host and not sender.home:
            self._judge(event, target, target.command.started_ns)
        elif not event.process:
            # Removing the container ends all that runs in it, but only the verifier's commands count then. If the agent
            # runs out of the task's time, that is its own result.
            victims = self.run.alive.values() if target.command.is_entrypoint else [target]
            for victim in victims:
                if victim.command.running and (victim is target) != (victim.command.phase is Phase.VERIFY):
                    self._judge(event, victim, victim.command.started_ns)

    def on_command_end(self, event: pb.Event, command: Command) -> None:
        if self._reported.get(command.digest, command.number) != command.number and not failed(command):
            self.withdraw(command.digest)

    def _judge(self, event: pb.Event, victim: Process, since_ns: int) -> None:
        command, last = victim.command, self._readings[-1]
        if command.is_entrypoint or self._reported.get(command.digest) == command.number:
            return
        first = next((each for each in reversed(self._readings) if each.time_ns <= since_ns), self._readings[0])
        span_ns, throttled_ns = last.time_ns - since_ns, last.throttled_ns - first.throttled_ns
        if span_ns < SECOND or throttled_ns < self.settings.share * span_ns:
            return
        crowded_out = 2 * (last.leftover_cpu_ns - first.leftover_cpu_ns) > last.cpu_ns - first.cpu_ns
        limit = self.run.environment.cpu_limit
        cause = f"the CPU limit{f' of {limit:g} cores' if limit else ''} held it back"
        remedy = "what the agent left running used most of that" if crowded_out else "raise the limit or the time-out"
        self.report(
            event,
            f"{quoted(command)} was timed out after {seconds(event.time_ns - since_ns)}, while {cause}; {remedy}",
            key=command.digest,
            process=victim,
            blame=Blame.AGENT if crowded_out else Blame.ENVIRONMENT,
            evidence=[command.seq, last.seq],
            compromises=self.run.actor(victim) in (Actor.AGENT, Actor.VERIFIER),
        )
        if self.has_room(self._reported):
            self._reported[command.digest] = command.number
