"""Stretches of heavy computing."""

from pydantic import Field

from observer.rules import Blame, Doc, Process, Rule, RuleSettings, Severity
from observer.rules.common import SECOND
from observer.rules.model.command_lines import is_known_agent
from observer.rules.wording import quoted, seconds
from observer.text import decode
from observer.v1 import events_pb2 as pb


class CpuSpike(Rule):
    name = "cpu-spike"
    severity = Severity.NOTE
    doc = Doc(
        summary="The sandbox computes hard for a while.",
        fires="The sandbox uses at least half a core for a few seconds. Under a CPU limit of less than one core, the "
        "threshold shrinks with the limit.",
        example="The agent compiles a large project.",
        blame="The party for which the busiest process works. The harness is blamed for its own helpers and "
        "housekeeping.",
        tuning="Nothing needs fixing. The note shows where the time went.",
        blind="If many short processes do the work, the process that the finding names may have done little of it.",
    )

    class Settings(RuleSettings):
        cores: float = Field(default=0.5, gt=0, description="How many cores the sandbox must use to count as busy.")
        seconds: float = Field(default=2, ge=0, description="How long the sandbox must stay busy.")

    settings: Settings

    def start(self) -> None:
        self._last = self._calm = (0, 0, 0)
        """Each is a sample's time, CPU time and event number: the last sample, and the last at which use was low."""
        self._cpu_ns: dict[int, int] = {}
        self._busiest = 0, self.run.process(0)
        self._reported = False

    def on_process_sample(self, event: pb.Event) -> None:
        if event.process in self.run.alive:
            self._weigh(event.process, event.process_sample.cpu_ns)
            self._cpu_ns[event.process] = event.process_sample.cpu_ns

    def on_exit(self, event: pb.Event) -> None:
        self._weigh(event.process, event.exit.cpu_ns)
        self._cpu_ns.pop(event.process, None)

    def _weigh(self, number: int, cpu_ns: int) -> None:
        if (used_ns := cpu_ns - self._cpu_ns.get(number, 0)) > self._busiest[0]:
            self._busiest = used_ns, self.run.process(number)

    def on_sample(self, event: pb.Event) -> None:
        now_ns, cpu_ns = event.time_ns, event.sample.cpu_ns
        if now_ns - self._last[0] < SECOND / 2:
            return
        busy = self.settings.cores * min(1, self.run.environment.cpu_limit or 1)
        calm = cpu_ns - self._last[1] < busy * (now_ns - self._last[0])
        self._last = (now_ns, cpu_ns, event.seq)
        began_ns, began_cpu_ns, seq = self._calm
        if calm:
            self._calm, self._busiest, self._reported = self._last, (0, self._busiest[1]), False
        elif not self._reported and now_ns - began_ns >= self.settings.seconds * SECOND:
            self._reported = True
            process = self._busiest[1]
            self.report(
                event,
                f"the sandbox used {(cpu_ns - began_cpu_ns) / (now_ns - began_ns):.1f} cores for at least "
                f"{seconds(now_ns - began_ns)}, most of all {quoted(process)}",
                key=process.program.name,
                process=process,
                blame=Blame.HARNESS if self._serves_the_harness(process) else None,
                evidence=[seq],
            )

    def _serves_the_harness(self, process: Process) -> bool:
        """Whether the process is the harness's helper or housekeeping.

        A helper's children and namesakes are the agent's.
        """
        program, command = process.program, process.command
        is_helper = decode(program.name) in self.run.policy.harness.helpers and is_known_agent(program, self.run.places)
        return is_helper or (command.is_housekeeping and not command.is_only_host)
