"""What the views show of a run's processes, and of the commands that they ran."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from observer.rules import Process
from observer.rules.model.process_table import ProcessTable
from observer.rules.model.programs import INITS, Program, base_name
from observer.shell import SHELLS
from observer.text import printable
from observer.v1 import events_pb2 as pb
from observer.views.describe import word_for
from observer.views.words import command_line


@dataclass(slots=True, eq=False)
class ProcessRow:
    """A process of the process table, with what only the views need. Times are seconds since the run began."""

    process: Process
    started: float
    command: str = "?"
    earlier: str = ""
    """The command that forked its children, if it has since executed another, as a shell does with its last."""
    forked: bool = False
    stage: int = 0
    """That of its last exec."""
    level: int = 0
    """How many programs lie above it in its step: the commands of a step's shell have 1."""
    ended: float | None = None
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
    def name(self) -> bytes:
        return base_name(self.process.program.path)

    @property
    def executed(self) -> bool:
        """Otherwise it is a copy of its parent, as a sub-shell is."""
        return self.process.program.seq > self.process.seq

    @property
    def failed(self) -> bool:
        return bool(self.process.code or self.process.signal)

    @property
    def title(self) -> str:
        if not self.executed:
            return f"(fork) {self.command}"
        return f"{self.earlier} → {self.command}" if self.earlier else self.command


@dataclass(slots=True)
class CommandRow:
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


class ProcessRows:
    """Past `limit`, one that ends well is forgotten, and past twice that any that ends, unless its pid is `cited`.

    The table is not told of new parents, so a process stays below the one that forked it.
    """

    def __init__(self, table: ProcessTable, limit: int) -> None:
        self.known: dict[int, ProcessRow] = {}
        self.cited: set[int | None] = set()
        self.commands: dict[tuple[int, str], CommandRow] = {}
        self.commands_left_out = 0
        self.forgotten = 0
        self.descriptors = 0
        """How many the live processes hold."""
        self.subshells = self.first_subshell_seq = 0
        self._table = table
        self._limit = limit

    def add(self, process: Process, time: float) -> None:
        row = self.known[process.number] = ProcessRow(process, time)
        if parent := self.known.get(process.parent):
            row.command, parent.forked = parent.command, True
            row.level = parent.level + (parent.executed and parent.name not in INITS)

    def execute(self, event: pb.Event, stage: int) -> None:
        if event.error or not (row := self.known.get(event.process)):
            return
        if row.executed and row.forked:
            row.earlier = row.earlier or row.command
        call = event.exec
        argv = call.argv[:]
        self._table.execute(event, Program.of(call, argv, event.seq))
        line = command_line(argv or [call.path])
        row.command, row.stage = line, stage
        if (stage, line) not in self.commands:
            # The commands near the top say most about the work, so they have room of their own.
            if len(self.commands) >= self._limit * (2 if row.level <= 1 else 1):
                self.commands_left_out += 1
                return
            self.commands[stage, line] = CommandRow(line, stage, event.seq, row.level, event.step)
        self.commands[stage, line].runs += 1

    def exit(self, event: pb.Event, time: float) -> None:
        process = self._table.exit(event)
        if not (row := self.known.get(process.number)):
            return
        row.ended, row.cpu_seconds, row.memory_bytes = time, event.exit.cpu_ns / 1e9, event.exit.peak_memory_bytes
        self.descriptors -= row.descriptors
        if row.executed and (command := self.commands.get((row.stage, row.command))):
            _note_ending(command, row, event.seq)
        elif not row.executed and row.name in SHELLS:
            self.subshells += 1
            self.first_subshell_seq = self.first_subshell_seq or process.seq
        telling = row.failed or row.level <= 1
        if len(self.known) > self._limit * (2 if telling else 1) and process.pid not in self.cited:
            del self.known[process.number]
            self.forgotten += 1

    def sample(self, event: pb.Event, time: float) -> None:
        if row := self._alive(event):
            sample = event.process_sample
            row.cpu_seconds, row.memory_bytes = sample.cpu_ns / 1e9, sample.memory_bytes
            waits = f"in {printable(sample.blocked_in)}" if sample.waits_for else ""
            row.state = waits or word_for(pb.ProcessSample.State, sample.state)

    def count_descriptors(self, event: pb.Event) -> None:
        if row := self._alive(event):
            table = event.descriptors
            self.descriptors += table.count - row.descriptors
            row.descriptors = table.count
            row.holds = ", ".join(f"{group.count} {word_for(pb.FileType, group.type)}" for group in table.groups)
            row.most_held = max(row.most_held, (table.count, row.holds))

    def _alive(self, event: pb.Event) -> ProcessRow | None:
        row = self.known.get(event.process)
        return row if row and row.ended is None else None


def as_tree(rows: Iterable[ProcessRow]) -> Iterator[tuple[int, ProcessRow]]:
    """Each process with its depth, after its parent. One whose parent is not among them is a root."""
    children: dict[int, list[ProcessRow]] = defaultdict(list)
    seen: set[int] = set()
    for row in rows:
        children[row.process.parent if row.process.parent in seen else 0].append(row)
        seen.add(row.process.number)
    pending = [(0, row) for row in reversed(children.pop(0, []))]
    while pending:
        depth, row = pending.pop()
        yield depth, row
        pending += ((depth + 1, child) for child in reversed(children.pop(row.process.number, [])))


def _note_ending(command: CommandRow, row: ProcessRow, seq: int) -> None:
    if row.failed:
        command.failures += 1
        command.failure_seq, command.recovery_seq = seq, 0
        command.failed_at, command.code, command.signal = row.ended, row.process.code, row.process.signal
    elif command.failures and not command.recovery_seq:
        command.recovery_seq = seq
