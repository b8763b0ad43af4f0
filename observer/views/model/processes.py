"""A run's processes, and the commands that they ran."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from observer.rules.model.programs import INITS, SHELLS, base_name
from observer.text import printable
from observer.v1 import events_pb2 as pb
from observer.views.describe import word_for
from observer.views.words import command_line


@dataclass(slots=True, eq=False)
class Process:
    """Times are seconds since the run began."""

    number: int
    pid: int
    step: int
    seq: int
    started: float
    parent: int = 0
    """The process that forked it, even if that has died."""
    command: str = "?"
    earlier: str = ""
    """The command that forked its children, if it has since executed another, as a shell does with its last."""
    name: bytes = b""
    forked: bool = False
    stage: int = 0
    """That of its last exec."""
    executed: bool = False
    """Otherwise it is a copy of its parent, as a sub-shell is."""
    level: int = 0
    """How many programs lie above it in its step: the commands of a step's shell have 1."""
    ended: float | None = None
    code: int | None = None
    signal: int | None = None
    cpu_seconds: float = 0
    memory_bytes: int = 0
    descriptors: int = 0
    holds: str = ""
    """Its descriptors by type."""
    most_held: tuple[int, str] = (0, "")
    """The last two when it had the most."""
    state: str = "running"
    """While it lives. One that waits on a descriptor has the call's name."""

    @property
    def failed(self) -> bool:
        return bool(self.code or self.signal)

    @property
    def title(self) -> str:
        if not self.executed:
            return f"(fork) {self.command}"
        return f"{self.earlier} → {self.command}" if self.earlier else self.command


@dataclass(slots=True)
class Command:
    """All the runs of one command line in one stage. Each `seq` is an event's number, or 0."""

    line: str
    stage: int
    seq: int
    level: int
    step: int
    runs: int = 0
    failures: int = 0
    failure_seq: int = 0
    """The last failure, which the next three describe."""
    failed_at: float | None = None
    code: int | None = None
    signal: int | None = None
    recovery_seq: int = 0
    """The first success since."""


class Processes:
    """Past `limit`, one that ends well is forgotten, and past twice that any that ends, unless its pid is `cited`."""

    def __init__(self, limit: int) -> None:
        self.known: dict[int, Process] = {}
        self.cited: set[int | None] = set()
        self.commands: dict[tuple[int, str], Command] = {}
        self.commands_left_out = 0
        self.forgotten = 0
        self.descriptors = 0
        """How many the live processes hold."""
        self.subshells = self.first_subshell_seq = 0
        self._limit = limit

    def start(self, event: pb.Event, time: float) -> None:
        process = Process(event.process, event.pid, event.step, event.seq, time, event.fork.parent)
        if parent := self.known.get(process.parent):
            process.command, process.name, parent.forked = parent.command, parent.name, True
            process.level = parent.level + (parent.executed and parent.name not in INITS)
        self.known[process.number] = process

    def execute(self, event: pb.Event, stage: int) -> None:
        if event.error or not (process := self.known.get(event.process)):
            return
        call = event.exec
        if process.executed and process.forked:
            process.earlier = process.earlier or process.command
        process.command = line = command_line(call.argv or [call.path])
        process.name, process.executed, process.stage = base_name(call.path), True, stage
        if (stage, line) not in self.commands:
            # The commands near the top say most about the work, so they have room of their own.
            if len(self.commands) >= self._limit * (2 if process.level <= 1 else 1):
                self.commands_left_out += 1
                return
            self.commands[stage, line] = Command(line, stage, event.seq, process.level, process.step)
        self.commands[stage, line].runs += 1

    def exit(self, event: pb.Event, time: float) -> None:
        if not (process := self.known.get(event.process)):
            return
        status = event.exit
        process.ended = time
        process.code, process.signal = (None, status.signal) if status.signal else (status.code, None)
        process.cpu_seconds, process.memory_bytes = status.cpu_ns / 1e9, status.peak_memory_bytes
        self.descriptors -= process.descriptors
        if process.executed and (command := self.commands.get((process.stage, process.command))):
            _note_ending(command, process, event.seq)
        elif not process.executed and process.name in SHELLS:
            self.subshells += 1
            self.first_subshell_seq = self.first_subshell_seq or process.seq
        telling = process.failed or process.level <= 1
        if len(self.known) > self._limit * (2 if telling else 1) and process.pid not in self.cited:
            del self.known[process.number]
            self.forgotten += 1

    def sample(self, event: pb.Event, time: float) -> None:
        if process := self._alive(event):
            sample = event.process_sample
            process.cpu_seconds, process.memory_bytes = sample.cpu_ns / 1e9, sample.memory_bytes
            waits = f"in {printable(sample.blocked_in)}" if sample.waits_for else ""
            process.state = waits or word_for(pb.ProcessSample.State, sample.state)

    def count_descriptors(self, event: pb.Event) -> None:
        if process := self._alive(event):
            table = event.descriptors
            self.descriptors += table.count - process.descriptors
            process.descriptors = table.count
            process.holds = ", ".join(f"{group.count} {word_for(pb.FileType, group.type)}" for group in table.groups)
            process.most_held = max(process.most_held, (table.count, process.holds))

    def _alive(self, event: pb.Event) -> Process | None:
        process = self.known.get(event.process)
        return process if process and process.ended is None else None


def as_tree(processes: Iterable[Process]) -> Iterator[tuple[int, Process]]:
    """Each process with its depth, after its parent. One whose parent is not among them is a root."""
    children: dict[int, list[Process]] = defaultdict(list)
    seen: set[int] = set()
    for process in processes:
        children[process.parent if process.parent in seen else 0].append(process)
        seen.add(process.number)
    pending = [(0, process) for process in reversed(children.pop(0, []))]
    while pending:
        depth, process = pending.pop()
        yield depth, process
        pending += ((depth + 1, child) for child in reversed(children.pop(process.number, [])))


def _note_ending(command: Command, process: Process, seq: int) -> None:
    if process.failed:
        command.failures += 1
        command.failure_seq, command.recovery_seq = seq, 0
        command.failed_at, command.code, command.signal = process.ended, process.code, process.signal
    elif command.failures and not command.recovery_seq:
        command.recovery_seq = seq
