"""What the views show of a run's processes, and of the programs that they ran."""

from dataclasses import dataclass

from observer.evaluator.verdict import CommandSummary
from observer.rules import Process
from observer.rules.model.command_lines import given_text
from observer.rules.model.process_table import ProcessTable
from observer.rules.model.programs import WRAPPERS, Program, base_name
from observer.shell import SHELLS
from observer.text import clip, printable
from observer.v1 import events_pb2 as pb
from observer.views.describe import is_noise, word_for
from observer.views.model.commands import CommandIndex
from observer.views.words import command_line

_MAX_EARLIER = 3
_MAX_COMMAND = 32_000
_ROOM_FOR_COMMANDS = 1 << 21
_ONLY_START_OTHERS = SHELLS | WRAPPERS


@dataclass(slots=True, eq=False)
class ProcessRow:
    """A process of the process table, with what only the views need. Times are seconds since the run began."""

    process: Process
    started: float
    line: str = "?"
    """The program that it runs, with its arguments."""
    earlier: tuple[str, ...] = ()
    """The earlier command lines under which the process acted. A shell, for example, executes its last command."""
    acted: bool = False
    """Whether the process has forked, changed a file or used the network since its last exec."""
    command_seq: int = 0
    """The event that began the process's command, or else its step. A lasting shell keeps the one that started it."""
    typed_seq: int = 0
    """For a lasting shell, the event that began the command that it read last."""
    stage: int = 0
    """The stage in which the process last executed a program."""
    level: int = 0
    """How many of its ancestors in the command are neither shells nor wrappers: 1 for the compiler under make."""
    ended: float | None = None
    cpu_seconds: float = 0
    memory_bytes: int = 0
    most_sampled_bytes: int = 0
    """The most memory that the process held in any sample."""
    descriptors: int = 0
    holds: str = ""
    """The process's descriptors, counted by type."""
    most_held: tuple[int, str, str] = (0, "", "")
    """The values of `descriptors`, `holds` and `line` when the process had the most descriptors."""
    state: str = "running"
    """The state of a live process. If it waits on a descriptor, the state names the system call."""

    @property
    def name(self) -> bytes:
        return base_name(self.process.program.path)

    @property
    def executed(self) -> bool:
        """Whether the process has executed a program. Until then it is a copy of its parent, as a subshell is."""
        return self.process.program.seq > self.process.seq

    @property
    def failed(self) -> bool:
        return bool(self.process.code or self.process.signal)

    @property
    def title(self) -> str:
        return " → ".join((*self.earlier, self.line)) if self.executed else f"(fork) {self.line}"


@dataclass(slots=True)
class ProgramRow:
    """All the runs of one program with the same arguments in one stage. Each `seq` is an event's number, or 0."""

    line: str
    stage: int
    seq: int
    level: int
    command_seq: int
    runs: int = 0
    failures: int = 0
    failed_at: float | None = None
    """When the program last failed. `code` and `signal` describe that failure."""
    code: int | None = None
    signal: int | None = None
    recovery_seq: int = 0
    """The first success after that failure."""


class ProcessRows:
    """The processes and programs of a run, in bounded memory.

    Beyond `limit` rows, a process that exits successfully is forgotten. Beyond twice that, any process that exits is
    forgotten. Processes whose pid is in `cited` are always kept, and the harness's housekeeping is dropped. Reparenting
    is ignored, so a process stays below the process that forked it.
    """

    def __init__(self, table: ProcessTable, limit: int) -> None:
        self.known: dict[int, ProcessRow] = {}
        self.cited: set[int | None] = set()
        self.commands = CommandIndex()
        self.programs: dict[tuple[int, str], ProgramRow] = {}
        self.programs_left_out = 0
        self.forgotten = 0
        self.descriptors = 0
        """How many descriptors the live processes hold."""
        self.subshells = self.first_subshell_seq = 0
        self._table = table
        self._limit = limit
        self._long_commands: dict[int, str] = {}
        self._room_for_commands = _ROOM_FOR_COMMANDS

    def whole_text(self, command: CommandSummary) -> str:
        """Returns a command's full text. The verdict has only the start of a long command."""
        return self._long_commands.get(command.seq, command.command)

    def _note_text(self, seq: int, text: bytes) -> None:
        known = self.commands.by_seq[seq].command
        if seq not in self._long_commands and len(whole := printable(text[: _MAX_COMMAND + 1])) > len(known):
            self._long_commands[seq] = clip(whole, _MAX_COMMAND if self._room_for_commands > 0 else len(known))
            self._room_for_commands -= len(self._long_commands[seq])

    def add(self, process: Process, time: float) -> None:
        row = self.known[process.number] = ProcessRow(process, time, command_seq=process.step.seq)
        if parent := self.known.get(process.parent):
            row.line, row.command_seq, parent.acted = parent.line, parent.typed_seq or parent.command_seq, True
            if not parent.typed_seq:
                does_work = parent.executed and parent.process.program.real_name not in _ONLY_START_OTHERS
                row.level = parent.level + does_work

    def take_input(self, event: pb.Event, time: float) -> None:
        if row := self._alive(event):
            row.typed_seq = event.seq if event.seq in self.commands.by_seq else 0
            if row.typed_seq:
                self._note_text(event.seq, event.shell_input.text)

    def note_act(self, event: pb.Event) -> int:
        """Notes that the event's process acted, and returns the number of the event that began its command."""
        if not (row := self.known.get(event.process)):
            return 0
        row.acted = row.acted or not is_noise(event)
        return row.typed_seq or row.command_seq

    def execute(self, event: pb.Event, stage: int) -> None:
        if event.error or not (row := self.known.get(event.process)):
            return
        if row.executed and (row.acted or row.process.pid in self.cited) and len(row.earlier) < _MAX_EARLIER:
            row.earlier += (row.line,)
        if event.seq in self.commands.by_seq:
            row.command_seq, row.level = event.seq, 0
        call = event.exec
        argv = call.argv[:]
        command = self.commands.by_seq.get(row.command_seq)
        if command and (event.seq == command.seq or (row.process.seq == command.seq and not row.executed)):
            self._note_text(command.seq, given_text(argv))
        self._table.execute(event, Program.of(call, argv, event.seq))
        row.line, row.stage, row.acted = command_line(argv or [call.path]), stage, False
        if event.step not in self.commands.housekeeping:
            self._count_run(row, event.seq)

    def _count_run(self, row: ProcessRow, seq: int) -> None:
        key = (row.stage, row.line)
        if key not in self.programs:
            # The programs near the top say most about the work, so they have room of their own.
            if len(self.programs) >= self._limit * (1 if row.level else 2):
                self.programs_left_out += 1
                return
            self.programs[key] = ProgramRow(row.line, row.stage, seq, row.level, row.command_seq)
        self.programs[key].runs += 1

    def exit(self, event: pb.Event, time: float) -> None:
        process = self._table.exit(event)
        if not (row := self.known.get(process.number)):
            return
        row.ended, row.cpu_seconds, row.memory_bytes = time, event.exit.cpu_ns / 1e9, event.exit.peak_memory_bytes
        self.descriptors -= row.descriptors
        if event.step in self.commands.housekeeping and process.pid not in self.cited:
            del self.known[process.number]
            return
        if row.executed and (program := self.programs.get((row.stage, row.line))):
            _note_ending(program, row, event.seq)
        elif not row.executed and row.name in SHELLS:
            self.subshells += 1
            self.first_subshell_seq = self.first_subshell_seq or process.seq
        telling = row.failed or not row.level
        if len(self.known) > self._limit * (2 if telling else 1) and process.pid not in self.cited:
            del self.known[process.number]
            self.forgotten += 1

    def sample(self, event: pb.Event, time: float) -> None:
        if row := self._alive(event):
            sample = event.process_sample
            row.cpu_seconds, row.memory_bytes = sample.cpu_ns / 1e9, sample.memory_bytes
            row.most_sampled_bytes = max(row.most_sampled_bytes, sample.memory_bytes)
            waits = f"in {printable(sample.blocked_in)}" if sample.waits_for else ""
            row.state = waits or word_for(pb.ProcessSample.State, sample.state)

    def count_descriptors(self, event: pb.Event) -> None:
        if row := self._alive(event):
            table = event.descriptors
            self.descriptors += table.count - row.descriptors
            row.descriptors = table.count
            row.holds = ", ".join(f"{group.count} {word_for(pb.FileType, group.type)}" for group in table.groups)
            row.most_held = max(row.most_held, (table.count, row.holds, row.line))

    def _alive(self, event: pb.Event) -> ProcessRow | None:
        row = self.known.get(event.process)
        return row if row and row.ended is None else None


def _note_ending(program: ProgramRow, row: ProcessRow, seq: int) -> None:
    if row.failed:
        program.failures += 1
        program.recovery_seq = 0
        program.failed_at, program.code, program.signal = row.ended, row.process.code, row.process.signal
    elif program.failures and not program.recovery_seq:
        program.recovery_seq = seq
