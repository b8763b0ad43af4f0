"""Processes, and the steps that they belong to."""

from dataclasses import dataclass
from enum import StrEnum

from observer.rules.model.programs import Program
from observer.rules.model.tools import Role, ToolUse
from observer.v1.events_pb2 import Descriptor, Descriptors, ProcessSample

MAX_CHAIN = 12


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
    changed_ns: int = 0
    """When one of its processes last changed a file."""
    streams: tuple[Descriptor, ...] = ()
    entrypoint: bool = False
    """It is step 1 of a container."""
    health_check: bool = False

    @property
    def running(self) -> bool:
        return self.finished_ns is None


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
    """What ran before it on the way from the step's start, without the middle of a long line."""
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
    """The policy declares it a process of the harness."""
    tool: ToolUse | None = None
    """The use of an installer, an archiver or another tool that it is a part of."""
    moving: tuple[bytes, bytes] | None = None
    """The old and new name in its last rename that failed with EXDEV. It is expected to copy and delete instead."""
    sample: ProcessSample | None = None
    descriptors: Descriptors | None = None
    """The last that came from a sample."""

    @property
    def alive(self) -> bool:
        return self.exited_ns is None

    @property
    def package_manager(self) -> bool:
        """It is a package manager that the agent did not supply, or works for one."""
        return self.tool is not None and self.tool.role is Role.INSTALLER and not self.tool.impostor

    def chain(self) -> list[str]:
        return [program.command for program in (*self.ancestors, self.program)] if self.program.seq else []

    def become(self, program: Program) -> None:
        if self.program.seq:
            line = (*self.ancestors, self.program)
            self.ancestors = line if len(line) < MAX_CHAIN else line[:2] + line[3:]
        self.program = program
