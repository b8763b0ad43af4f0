"""One run, as its events have shown it so far."""

import math
from collections.abc import Callable, Iterable
from functools import partial

from observer.evaluator import Verdict
from observer.evaluator.verdict import CommandSummary, StepSummary
from observer.events.messages import detached
from observer.linux import signal
from observer.policy import Policy
from observer.rules import Finding, Phase, Source
from observer.rules.model import changes
from observer.rules.model.gaps import Gaps
from observer.rules.model.places import Places
from observer.rules.model.process_table import ProcessTable
from observer.rules.model.timeline import Timeline
from observer.v1 import events_pb2 as pb
from observer.views.model.commands import CommandIndex
from observer.views.model.files import FileRows
from observer.views.model.network import HostRows
from observer.views.model.processes import ProcessRows
from observer.views.model.series import Series

MAX_ROWS = 20_000
# The samples around a mark are too close together for their difference to be a rate.
_MIN_CPU_INTERVAL = 0.2
_TEARDOWN_SECONDS = 1
# If a sample saw this share of a process's peak memory, the plot needs no extra spike for the peak.
_SEEN_SHARE = 0.9


class RunModel:
    """The processes, files, hosts and resource use of one run.

    Times are seconds since the run began. `limit` bounds each table, and each table counts what it leaves out. The
    timeline and the process table are the same classes that the rules use. Files and programs are kept for each of the
    timeline's stages, so that the verifier's work does not hide the agent's. The verdict says which command a process
    works for, so feed only the events that the verdict covers.
    """

    def __init__(self, verdict: Verdict, limit: int = MAX_ROWS) -> None:
        # Only the verdict says in which phase the policy began the run. A verdict of release 1 shows that in its first
        # step.
        first_phase = verdict.first_phase or next((step.phase for step in verdict.steps), Phase.AGENT)
        self._timeline = Timeline(first_phase, Gaps())
        # This table's own commands go unused: without the run's policy they could differ from the verdict's.
        self._table = ProcessTable(self._timeline, Gaps(), Places(Policy()))
        self.processes = ProcessRows(self._table, limit)
        self.files = FileRows(limit)
        self.network = HostRows(limit)
        self.cpu, self.memory, self.descriptors = Series(), Series(), Series()
        self.environment = pb.Environment()
        self.now = 0.0
        self.last_seq = 0
        self._started_ns = 0
        self._end = math.inf
        self._last_cpu = (0.0, 0)
        self._memory_limit = math.inf
        self.set_verdict(verdict)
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
            "fork": self._on_fork,
            "exec": self._on_exec,
            "exit": self._on_exit,
            "shell_input": self.processes.take_input,
            "process_sample": self.processes.sample,
            "descriptors": self._on_descriptors,
            "sample": self._on_sample,
            "oom_kill": self._on_oom_kill,
        }

    def set_verdict(self, verdict: Verdict) -> None:
        self.verdict = verdict
        self.commands = self.processes.commands = CommandIndex(verdict)
        self.processes.cited.update(finding.pid for finding in verdict.findings)
        # A policy can begin the verify phase at a step, with no mark. A live verdict may tell of that after the fact.
        self._verifier_steps = {step.step for step in verdict.steps if step.phase is Phase.VERIFY}
        for step in verdict.steps[-1:]:
            started_ns = int(step.started * 1e9)
            if step.seq <= self.last_seq and started_ns > self._timeline.stages[-1].started_ns:
                self._enter_step(step.step, started_ns)

    def feed(self, events: Iterable[pb.Event]) -> None:
        event = None
        for event in events:
            kind = event.WhichOneof("kind")
            if kind == "open" and not ((call := event.open).write or call.created or call.truncate):
                self.files.note_lookup(call.path, event.error)
                continue
            if handler := self._handlers.get(kind):
                handler(event, (event.time_ns - self._started_ns) / 1e9)
        self._table.commands.news.clear()
        if event:
            self.now, self.last_seq = min(self._end, (event.time_ns - self._started_ns) / 1e9), event.seq

    @property
    def phases(self) -> list[tuple[str, float, float]]:
        """Each phase with its start and end."""
        stages = self._timeline.stages if self._started_ns else []
        starts = [min(self._end, (stage.started_ns - self._started_ns) / 1e9) for stage in stages]
        ends = [*starts[1:], self.now]
        return [(stage.phase.value, start, end) for stage, start, end in zip(stages, starts, ends, strict=False)]

    def phase(self, stage: int) -> str:
        return self._timeline.stages[stage].phase.value

    def offset(self, time: float) -> float:
        """Converts a time in the verdict to seconds since the run began."""
        return max(0.0, time - self.verdict.started)

    def span(self, work: CommandSummary | StepSummary) -> tuple[float, float]:
        """The start and end of a command or a step. If it is still running, it lasts until now."""
        start = self.offset(work.started)
        return start, max(start, self.now if work.finished is None else self.offset(work.finished))

    def has_failed(self, work: CommandSummary | StepSummary) -> bool:
        return bool(work.code or work.signal) and not self.torn_down(work.signal, self.span(work)[1])

    def torn_down(self, killer: int | None, time: float | None) -> bool:
        """Whether a death by this signal, at this time, was only the sandbox being removed."""
        return killer == signal.SIGKILL and time is not None and self._end - time < _TEARDOWN_SECONDS

    def culprit(self, finding: Finding) -> int | None:
        """Returns the number of the process that a finding is about.

        For a lasting shell it returns None, because views show the typed command instead.
        """
        latest = self.offset(finding.time) + 1e-6
        rows = (row for row in reversed(self.processes.known.values()) if row.process.pid == finding.pid)
        row = next((row for row in rows if row.started <= latest), None)  # A pid may have been reused.
        command = self.commands.by_number.get(finding.command_number or 0)
        if row is None or (command and command.source is Source.TYPED and command.pid == finding.pid):
            return None
        return row.process.number

    def _on_run_start(self, event: pb.Event, time: float) -> None:
        self._started_ns = event.time_ns
        self._timeline.start(event)
        self._table.start(event.run_start)

    def _on_run_end(self, event: pb.Event, time: float) -> None:
        self._end = time

    def _on_environment(self, event: pb.Event, time: float) -> None:
        self.environment = detached(event.environment)
        self.environment.ClearField("system_tools")
        self._memory_limit = event.environment.memory_limit_bytes or math.inf

    def _on_mark(self, event: pb.Event, time: float) -> None:
        self._timeline.mark(event, self._table.entered)

    def _on_step_start(self, event: pb.Event, time: float) -> None:
        self._enter_step(event.step, event.time_ns)
        self.processes.add(self._table.start_step(event), time)

    def _on_fork(self, event: pb.Event, time: float) -> None:
        self.processes.add(self._table.fork(event), time)

    def _enter_step(self, step: int, time_ns: int) -> None:
        if step in self._verifier_steps:
            self._timeline.enter(Phase.VERIFY, time_ns)

    def _on_change(self, kind: str, event: pb.Event, time: float) -> None:
        self.files.take(event, kind, len(self._timeline.stages) - 1, self.processes.note_act(event))

    def _on_network(self, kind: str, event: pb.Event, time: float) -> None:
        if event.step not in self.commands.housekeeping:
            self.network.take(event, kind, self.processes.note_act(event))

    def _on_exec(self, event: pb.Event, time: float) -> None:
        self.processes.execute(event, len(self._timeline.stages) - 1)

    def _on_exit(self, event: pb.Event, time: float) -> None:
        row, peak = self.processes.known.get(event.process), event.exit.peak_memory_bytes
        if row and row.most_sampled_bytes < _SEEN_SHARE * peak:
            # A resident set includes shared libraries, which the limit may not count.
            self.memory.add_spike(row.started, time, min(peak, self._memory_limit), event.seq)
        if row and row.memory_bytes and row.ended is None:
            # Lower the plot now, as the next sample may be a second away, but not below its level before the process
            # began.
            level = self.memory.last
            self.memory.add(time, max(level - row.memory_bytes, min(level, self.memory.at(row.started))), event.seq)
        self.processes.exit(event, time)
        if self.processes.descriptors != self.descriptors.last:
            self.descriptors.add(time, self.processes.descriptors, event.seq)

    def _on_oom_kill(self, event: pb.Event, time: float) -> None:
        if limit := event.oom_kill.limit_bytes or self.environment.memory_limit_bytes:
            self._memory_limit = limit
            row = self.processes.known.get(event.process)
            self.memory.add_spike(row.started if row else time, time, limit, event.seq)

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
