"""Processes, and the steps and commands that they belong to."""

from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import dropwhile

from observer.rules.model.programs import MAX_COMMAND, WRAPPERS, Program
from observer.rules.model.tools import Role, ToolUse
from observer.shell import SHELLS
from observer.text import clip, printable
from observer.v1.events_pb2 import Descriptor, Descriptors, ProcessSample

MAX_CHAIN = 12
_QUOTES = b"'\""


class Phase(StrEnum):
    SETUP = "setup"
    AGENT = "agent"
    VERIFY = "verify"


class Actor(StrEnum):
    AGENT = "agent"
    HARNESS = "harness"
    VERIFIER = "verifier"
    ENVIRONMENT = "environment"


@dataclass(slots=True, eq=False)
class Step:
    """A process that entered the sandbox from outside, with its descendants."""

    number: int = 0
    first: int = 0
    """The number of its first process."""
    phase: Phase = Phase.AGENT
    """The phase in which it entered."""
    part: int = 0
    name: str | None = None
    command: str = ""
    seq: int = 0
    started_ns: int = 0
    finished_ns: int | None = None
    """When its first process exited."""
    code: int | None = None
    signal: int | None = None
    streams: tuple[Descriptor, ...] = ()
    entrypoint: bool = False
    """Whether the step is a container's first, which runs the container's own command."""
    health_check: bool = False

    @property
    def running(self) -> bool:
        return self.finished_ns is None


class Source(StrEnum):
    """How a command reached the sandbox."""

    STEP = "step"
    """The command entered from outside, as a step."""
    TYPED = "typed"
    """A lasting shell read the command from a terminal or a pipe. Such a shell stays alive to run many commands."""
    SPAWNED = "spawned"
    """An agent that runs inside the sandbox started a shell for it."""


@dataclass(slots=True, eq=False)
class Command:
    """One thing that an agent or a harness told the sandbox to do, with all the processes that it led to."""

    number: int
    source: Source
    step: Step
    first: int = 0
    """The number of its first process. For a typed command, that is the lasting shell."""
    phase: Phase = Phase.AGENT
    part: int = 0
    host: "Command | None" = None
    """The command that started the lasting shell or the agent through which this one came."""
    previous: "Command | None" = None
    """The command that the same lasting shell ran before this one."""
    text: bytes = b""
    """The start of its command line, without the shell and the wrappers that the harness put around it."""
    digest: bytes | None = None
    """The SHA-256 of the whole command line. None if not all of it was recorded."""
    cwd: bytes = b""
    """Where its first program ran."""
    name: str | None = None
    """The name that the harness had given to the steps of that moment."""
    pid: int = 0
    seq: int = 0
    started_ns: int = 0
    finished_ns: int | None = None
    code: int | None = None
    """A typed command has its last program's status.

    It has none if it ran only built-ins, and they printed no error.
    """
    signal: int | None = None
    changed_ns: int = 0
    """When one of its processes last changed a file."""
    processes: int = 1
    hosts_others: bool = False
    """Whether other commands came through this one."""
    is_only_host: bool = False
    """Whether the command is just a lasting shell or a known agent, and so does no work of its own."""
    works_terminal: bool = False
    """Whether the command only types into a terminal or looks at one, as `tmux send-keys` does."""
    tends_tools: bool = False
    """Whether `harness.housekeeping` names the command, and it has changed only the harness's files."""

    @property
    def running(self) -> bool:
        return self.finished_ns is None

    @property
    def is_housekeeping(self) -> bool:
        return self.works_terminal or self.tends_tools

    @property
    def only_carries(self) -> bool:
        """Whether the command is only the harness's means of giving other commands."""
        return self.is_only_host or self.is_housekeeping

    @property
    def is_entrypoint(self) -> bool:
        return self.source is Source.STEP and self.step.entrypoint

    @property
    def line(self) -> str:
        """Its command line, shortened and safe to show."""
        return clip(printable(self.text[: MAX_COMMAND + 1]), MAX_COMMAND)

    def is_given_as(self, program: Program) -> bool:
        """Whether the program's line only repeats the command: it is the whole of it, or the wrapping around it."""
        if self.source is Source.SPAWNED and program.seq == self.seq:
            return True
        line, text = (each.translate(None, _QUOTES) for each in (program.line.replace(b"\0", b" "), self.text))
        return line.startswith(text) or (program.real_name in SHELLS | WRAPPERS and b" " + text in line)


@dataclass(slots=True, eq=False)
class Process:
    number: int
    step: Step
    pid: int = 0
    sandbox_pid: int = 0
    parent: int = 0
    """The number of its present parent. 0: one outside the sandbox."""
    program: Program = Program()  # noqa: RUF009 (frozen)
    ancestors: tuple[Program, ...] = ()
    """The programs that led from the step's start to this one. The middle of a long chain is left out."""
    depth: int = 0
    """How many forks lie between it and its step's first process."""
    phase: Phase = Phase.AGENT
    """The phase in which it started."""
    part: int = 0
    seq: int = 0
    started_ns: int = 0
    exited_ns: int | None = None
    code: int | None = None
    signal: int | None = None
    harness: bool = False
    """Whether the policy declares this a process of the harness."""
    tool: ToolUse | None = None
    """The use of an installer, an archiver or another tool that the process is a part of."""
    moving: tuple[bytes, bytes] | None = None
    """The old and new name in the process's last rename that failed with EXDEV. It will now copy and delete instead."""
    sample: ProcessSample | None = None
    descriptors: Descriptors | None = None
    """The process's descriptors at its last sample."""
    command: Command = field(default_factory=lambda: Command(0, Source.STEP, Step()))
    """The command that the process works for. A lasting shell works for the command that it read last."""
    home: Command | None = None
    """For a lasting shell, the command that started it."""

    @property
    def alive(self) -> bool:
        return self.exited_ns is None

    @property
    def origin(self) -> Command:
        """The command that started it. That differs from `command` only for a lasting shell."""
        return self.home or self.command

    @property
    def package_manager(self) -> bool:
        """Whether the process is, or works for, a package manager that the agent did not supply."""
        return self.tool is not None and self.tool.role is Role.INSTALLER and not self.tool.impostor

    def chain(self) -> list[str]:
        """The command lines from the process's command down to the process itself."""
        command, programs = self.command, (*self.ancestors, self.program) if self.program.seq else ()
        own = [program for program in programs if program.seq >= command.seq]
        if not command.text:
            return [program.command for program in own]
        return [command.line, *(program.command for program in dropwhile(command.is_given_as, own))]

    def as_of(self, seq: int) -> "Process":
        """The process as it was at an earlier event, before it executed another program or read another command."""
        command, programs = self.command, [program for program in self.ancestors if program.seq <= seq]
        while command.seq > seq and (earlier := command.previous or command.host):
            command = earlier
        if self.program.seq <= seq or not programs:
            return self if command is self.command else replace(self, command=command)
        return replace(self, command=command, program=programs[-1], ancestors=tuple(programs[:-1]))

    def become(self, program: Program) -> None:
        if self.program.seq:
            line = (*self.ancestors, self.program)
            self.ancestors = line if len(line) < MAX_CHAIN else line[:2] + line[3:]
        self.program = program
