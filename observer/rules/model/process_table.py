"""A run's steps, commands and processes. The rules and the views share this table."""

from collections import deque

from observer.events.messages import detached
from observer.rules.model.command_table import CommandTable
from observer.rules.model.gaps import Gaps
from observer.rules.model.places import Places
from observer.rules.model.processes import Command, Process, Step
from observer.rules.model.programs import Program, base_name
from observer.rules.model.timeline import Timeline
from observer.v1 import events_pb2 as pb

MAX_ALIVE = 65_536
MAX_STEPS = 100_000
KEPT_AFTER_EXIT = 4096


class ProcessTable:
    """Each method that takes an event returns the process that the event is about."""

    def __init__(self, timeline: Timeline, gaps: Gaps, places: Places) -> None:
        self.commands = CommandTable(timeline, gaps, places)
        self.steps: dict[int, Step] = {}
        self.alive: dict[int, Process] = {}
        self.known: dict[int, Process] = {}
        """The live processes, and those that exited most recently."""
        self.count = 0
        self.exited_cpu_ns = 0
        self._timeline = timeline
        self._gaps = gaps
        self._exited: deque[int] = deque()
        self._in_container = False
        self._health_check: list[bytes] = []

    @property
    def entered(self) -> bool:
        """Whether the harness has started a step, beyond the container's own command and health checks."""
        return any(not step.entrypoint and not step.health_check for step in self.steps.values())

    def get(self, number: int) -> Process:
        """The process with this number. A blank process stands in for number 0, and for one that exited long ago."""
        return self.known.get(number) or Process(number, Step())

    def start(self, start: pb.RunStart) -> None:
        self._in_container, self._health_check = bool(start.container_id), start.health_check[:]

    def start_step(self, event: pb.Event) -> Process:
        timeline = self._timeline
        step = Step(event.step, event.process, timeline.phase, timeline.part.number, timeline.step_name)
        step.seq, step.started_ns = event.seq, event.time_ns
        step.streams = tuple(map(detached, event.step_start.streams))
        step.entrypoint = event.step == 1 and self._in_container
        if self._gaps.has_room(self.steps, MAX_STEPS, "steps"):
            self.steps[step.number] = step
        command = self.commands.begin_step(step, event)
        return self._admit(event, step, command, event.step_start.sandbox_pid)

    def fork(self, event: pb.Event) -> Process:
        call = event.fork
        parent = self.get(call.parent)
        child = self._admit(event, self.steps.get(event.step, parent.step), parent.command, call.sandbox_pid)
        child.parent, child.depth = parent.number, parent.depth + 1
        child.program, child.ancestors = parent.program, parent.ancestors
        child.harness, child.tool = parent.harness, parent.tool
        self.commands.fork(child)
        return child

    def execute(self, event: pb.Event, program: Program) -> Process:
        """Takes in an exec that succeeded."""
        process = self.get(event.process)
        if not (step := process.step).command:
            step.command = program.command
            step.health_check = not step.entrypoint and self._is_health_check(event.exec)
        process.become(program)
        self.commands.execute(process, event)
        return process

    def exit(self, event: pb.Event) -> Process:
        process, status = self.get(event.process), event.exit
        process.exited_ns = event.time_ns
        process.code, process.signal = (None, status.signal) if status.signal else (status.code, None)
        self.exited_cpu_ns += status.cpu_ns
        if (step := process.step).first == process.number:
            step.finished_ns, step.code, step.signal = event.time_ns, process.code, process.signal
        self.commands.exit(process, event)
        if self.alive.pop(process.number, None):
            self._exited.append(process.number)
        if len(self._exited) > KEPT_AFTER_EXIT:
            self.known.pop(self._exited.popleft(), None)
        return process

    def _admit(self, event: pb.Event, step: Step, command: Command, sandbox_pid: int) -> Process:
        timeline = self._timeline
        process = Process(event.process, step, event.pid, sandbox_pid, command=command)
        process.phase, process.part = timeline.phase, timeline.part.number
        process.seq, process.started_ns = event.seq, event.time_ns
        self.count += 1
        if self._gaps.has_room(self.alive, MAX_ALIVE, "live processes"):
            self.alive[process.number] = self.known[process.number] = process
        return process

    def _is_health_check(self, call: pb.Exec) -> bool:
        check, argv = self._health_check, call.argv[:]
        if check and call.script:
            return base_name(check[0]) == base_name(call.filename) and argv[len(argv) - len(check) + 1 :] == check[1:]
        return bool(check) and argv == check
