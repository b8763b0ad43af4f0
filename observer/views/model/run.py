"""One run, as its events have shown it so far."""

import math
import signal
from collections.abc import Callable, Iterable
from functools import partial

from observer.evaluator import Verdict
from observer.events.messages import detached
from observer.rules import Finding, Phase
from observer.rules.model import changes
from observer.v1 import events_pb2 as pb
from observer.views.describe import word_for
from observer.views.model.files import Files
from observer.views.model.network import Network
from observer.views.model.processes import Processes
from observer.views.model.series import Series

MAX_ROWS = 20_000
# The samples around a mark are too close together for their difference to be a rate.
_MIN_CPU_INTERVAL = 0.2
_TEARDOWN_SECONDS = 1


class RunModel:
    """Times are seconds since the run began. `limit` bounds each table, and each counts what it leaves out.

    A stage is the stretch between two changes of phase, numbered from 0. Files and commands are kept for each stage,
    so that the verifier's work does not cover the agent's.
    """

    def __init__(self, verdict: Verdict, limit: int = MAX_ROWS) -> None:
        self.processes = Processes(limit)
        self.files = Files(limit)
        self.network = Network(limit)
        self.cpu, self.memory, self.descriptors = Series(), Series(), Series()
        self.environment = pb.Environment()
        self.now = 0.0
        self.last_seq = 0
        self._started_ns = 0
        self._end = math.inf
        self._stages = [(0.0, "")]
        self._last_cpu = (0.0, 0)
        self.judge(verdict)
        self._handlers: dict[str | None, Callable[[pb.Event, float], None]] = {
            **{kind: partial(self._on_change, kind) for kind in changes.KINDS},
            **{
                kind: partial(self._on_network, kind)
                for kind in ("connect", "send", "listen", "dns", "dns_answer", "server_name", "traffic")
            },
            "run_start": self._on_run_start,
            "run_end": self._on_run_end,
            "environment": self._on_environment,
            "mark": self._on_mark,
            "step_start": self._on_step_start,
            "fork": self.processes.start,
            "exec": self._on_exec,
            "exit": self._on_exit,
            "process_sample": self.processes.sample,
            "descriptors": self._on_descriptors,
            "sample": self._on_sample,
        }

    def judge(self, verdict: Verdict) -> None:
        """Takes the evaluator's latest word."""
        self.verdict = verdict
        self.processes.cited.update(finding.pid for finding in verdict.findings)
        # A policy can begin the verify phase at a step, with no mark. A live verdict may tell of that after the fact.
        self._verifier_steps = {step.step for step in verdict.steps if step.phase is Phase.VERIFY}
        for step in verdict.steps[-1:]:
            if step.seq <= self.last_seq and self.offset(step.started) > self._stages[-1][0]:
                self._enter_step(step.step, self.offset(step.started))

    def feed(self, events: Iterable[pb.Event]) -> None:
        event = None
        for event in events:
            kind = event.WhichOneof("kind")
            if kind == "open" and not ((call := event.open).write or call.created or call.truncate):
                continue
            if handler := self._handlers.get(kind):
                handler(event, (event.time_ns - self._started_ns) / 1e9)
        if event:
            self.now, self.last_seq = min(self._end, (event.time_ns - self._started_ns) / 1e9), event.seq

    @property
    def phases(self) -> list[tuple[str, float, float]]:
        """Each phase with its start and end."""
        starts: list[tuple[float, str]] = []
        for stage, (time, _) in enumerate(self._stages):
            if (phase := self.phase(stage)) and not (starts and starts[-1][1] == phase):
                starts.append((time, phase))
        ends = [*(time for time, _ in starts[1:]), self.now]
        return [(phase, time, end) for (time, phase), end in zip(starts, ends, strict=False)]

    def phase(self, stage: int) -> str:
        """Empty for a first stage whose phase the policy chose, until a step has shown it."""
        if known := self._stages[stage][1]:
            return known
        end = self._stages[1][0] if len(self._stages) > 1 else math.inf
        return next((step.phase.value for step in self.verdict.steps[:1] if self.offset(step.started) < end), "")

    def offset(self, time: float) -> float:
        """A time of the verdict's, as seconds since the run began."""
        return max(0.0, time - self.verdict.started)

    def torn_down(self, killer: int | None, time: float | None) -> bool:
        """Whether a death by this signal, at this time, was only the sandbox being removed."""
        return killer == signal.SIGKILL and time is not None and self._end - time < _TEARDOWN_SECONDS

    def culprit(self, finding: Finding) -> int | None:
        """The number of the process that a finding is about. A pid may have been reused."""
        latest = self.offset(finding.time) + 1e-6
        processes = reversed(self.processes.known.values())
        return next((each.number for each in processes if each.pid == finding.pid and each.started <= latest), None)

    def _on_run_start(self, event: pb.Event, time: float) -> None:
        self._started_ns = event.time_ns
        self._stages[0] = (0.0, word_for(pb.Phase, event.run_start.phase))

    def _on_run_end(self, event: pb.Event, time: float) -> None:
        self._end = time

    def _on_environment(self, event: pb.Event, time: float) -> None:
        self.environment = detached(event.environment)
        self.environment.ClearField("system_tools")

    def _on_mark(self, event: pb.Event, time: float) -> None:
        self._begin(word_for(pb.Phase, event.mark.phase), time)

    def _on_step_start(self, event: pb.Event, time: float) -> None:
        self.processes.start(event, time)
        self._enter_step(event.step, time)

    def _enter_step(self, step: int, time: float) -> None:
        if step in self._verifier_steps:
            self._begin(Phase.VERIFY.value, time)

    def _begin(self, phase: str, time: float) -> None:
        if phase not in ("", self._stages[-1][1]):
            self._stages.append((min(self._end, time), phase))

    def _on_change(self, kind: str, event: pb.Event, time: float) -> None:
        self.files.take(event, kind, len(self._stages) - 1)

    def _on_network(self, kind: str, event: pb.Event, time: float) -> None:
        self.network.take(event, kind)

    def _on_exec(self, event: pb.Event, time: float) -> None:
        self.processes.execute(event, len(self._stages) - 1)

    def _on_exit(self, event: pb.Event, time: float) -> None:
        self.processes.exit(event, time)
        if self.processes.descriptors != self.descriptors.last:
            self.descriptors.add(time, self.processes.descriptors, event.seq)

    def _on_descriptors(self, event: pb.Event, time: float) -> None:
        self.processes.count_descriptors(event)
        self.descriptors.add(time, self.processes.descriptors, event.seq)

    def _on_sample(self, event: pb.Event, time: float) -> None:
        sample, (since, cpu_ns) = event.sample, self._last_cpu
        if time - since >= _MIN_CPU_INTERVAL:
            self.cpu.add(time, max(0, sample.cpu_ns - cpu_ns) / 1e9 / (time - since), event.seq)
            self._last_cpu = (time, sample.cpu_ns)
        self.memory.add(time, sample.memory_bytes, event.seq)
        self.descriptors.add(time, self.processes.descriptors, event.seq)
