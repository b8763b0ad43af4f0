"""Works out which command each process works for. The rules read this table, and the verdict lists its commands."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from observer.rules.model.changes import Change
from observer.rules.model.command_lines import (
    TERMINAL_SERVERS,
    ends_in_success,
    given_text,
    is_declared_housekeeping,
    is_known_agent,
    is_terminal_call,
    may_be_agent,
    only_works_a_terminal,
)
from observer.rules.model.gaps import Gaps
from observer.rules.model.places import Places
from observer.rules.model.processes import Command, Phase, Process, Source, Step
from observer.rules.model.programs import WRAPPERS, Program
from observer.rules.model.timeline import Timeline
from observer.shell import SHELLS, script_argument
from observer.v1 import events_pb2 as pb

MAX_COMMANDS = 50_000
KEPT_TEXT_BYTES = 1000
# A sample can overtake the events that came just before it, so a shell that looks idle is believed only after this.
_SAMPLE_LEAD_NS = 1_500_000_000
_INPUTS = (0, 10)  # zsh reads its terminal through a second descriptor.
_STATUS_OF = {pb.ShellError.CAUSE_NOT_FOUND: 127, pb.ShellError.CAUSE_SYNTAX: 2, pb.ShellError.CAUSE_NOT_ALLOWED: 126}
_WORKS_A_TERMINAL = WRAPPERS | SHELLS | TERMINAL_SERVERS | {b"sleep", b"printf", b"base64", b"rm"}


@dataclass(slots=True)
class _Job:
    """The command that a lasting shell was last given, until it has finished."""

    shell: Process
    command: Command
    text: bytes
    last_ns: int
    """When the command was given, or when one of the shell's children last ended."""
    children: set[int] = field(default_factory=set)
    status_from: int = 0
    """The child whose status the command has so far."""
    idle_ns: int = 0
    """When a sample found the shell waiting for input again."""


class CommandTable:
    """`ProcessTable` calls the methods that take a process, once it has taken the event in itself."""

    def __init__(self, timeline: Timeline, gaps: Gaps, places: Places) -> None:
        self.listed: list[Command] = []
        """The commands of every phase, and those that only carry others, in the order in which they began."""
        self.news: list[tuple[str, Command]] = []
        """The commands that have just begun (`command_start`) or ended (`command_end`).

        The caller empties this list.
        """
        self.kept_bytes = KEPT_TEXT_BYTES
        """How much of each command line `Command.text` holds."""
        self._timeline, self._gaps, self._places = timeline, gaps, places
        self._jobs: dict[int, _Job] = {}
        """The running command of each lasting shell, by the shell's process number."""
        self._count = 0

    def of_agent(self) -> Iterator[Command]:
        """The agent's commands. A container's entrypoint counts only if there is no other, and the run has no marks."""
        own = [each for each in self.listed if each.phase is Phase.AGENT and each.text and not each.step.health_check]
        alone = len(own) == 1 and not self._timeline.marked
        return (each for each in own if not each.only_carries and (alone or not each.is_entrypoint))

    def housekeeping_steps(self) -> set[int]:
        own = (each for each in self.listed if each.source is Source.STEP and not each.hosts_others)
        return {each.step.number for each in own if each.is_housekeeping}

    def begin_step(self, step: Step, event: pb.Event) -> Command:
        return self._begin(Source.STEP, step, None, event)

    def fork(self, child: Process) -> None:
        child.command.processes += 1
        if job := self._jobs.get(child.parent):
            job.children.add(child.number)

    def execute(self, process: Process, event: pb.Event) -> None:
        command, program, call = process.command, process.program, event.exec
        if command.source is Source.STEP and not command.text and command.first == process.number:
            self._name_step(command, call)
        elif program.real_name in SHELLS and not call.script and self._is_spawned(process, call):
            process.command = command = self._begin(Source.SPAWNED, process.step, command, event)
            self._name(command, given_text(call.argv[:]), call.argv_truncated)
        elif command.works_terminal and program.real_name not in _WORKS_A_TERMINAL:
            command.works_terminal = False
        if command.tends_tools and is_known_agent(program, self._places):
            command.is_only_host = True
        if not command.cwd:
            command.cwd = call.cwd

    def take_change(self, process: Process, change: Change) -> None:
        """A helper that changes the task's files is doing the agent's work, as Inspect's does for `text_editor`."""
        if change.path not in self._places.harness_logs and not change.path.startswith(b"/dev/"):
            process.command.tends_tools = False

    def take_input(self, shell: Process, event: pb.Event) -> None:
        call = event.shell_input
        if shell.home is None:
            if not call.terminal and self._reads_a_script(shell):
                return
            shell.home = shell.command
            shell.home.hosts_others = True
            by_agent = any(is_known_agent(program, self._places) for program in _callers(shell))
            shell.home.is_only_host |= by_agent or self._is_all_of(shell.home, shell)
        self._finish(shell.number)
        command = self._begin(Source.TYPED, shell.step, shell.home, event)
        if len(self.listed) < MAX_COMMANDS:  # Otherwise a shell would keep every command that it ever read.
            command.previous = shell.command
        command.processes, shell.command = 0, command
        self._jobs[shell.number] = _Job(shell, command, call.text, event.time_ns)
        self._name(command, call.text, call.truncated)

    def take_error(self, process: Process, event: pb.Event) -> None:
        """Takes a command's status from the shell's error message.

        A built-in that fails, or a program that dash does not find, leaves no child whose status could be used.
        """
        if job := self._jobs.get(process.number):
            job.command.code, job.command.signal = _STATUS_OF.get(event.shell_error.cause, 1), None

    def exit(self, process: Process, event: pb.Event) -> None:
        if job := self._jobs.get(process.number):
            if not process.signal or (job.children and not job.idle_ns):
                job.command.code, job.command.signal, job.last_ns = process.code, process.signal, event.time_ns
            self._finish(process.number)
        if (job := self._jobs.get(process.parent)) and process.number in job.children:
            job.children.remove(process.number)
            if self._gives_status(process, job):
                job.status_from, job.last_ns = process.number, event.time_ns
                job.command.code, job.command.signal = process.code, process.signal
        command = process.origin
        if command.first == process.number and command.running:
            command.code, command.signal = process.code, process.signal
            self._end(command, event.time_ns)

    def pass_time(self, event: pb.Event) -> None:
        """Ends the commands whose shells are idle again. Called at the end of each round of samples.

        A shell with no new sample has not run, so its last sample still holds.
        """
        for job in list(self._jobs.values()):
            awaited = job.shell.sample.waits_for if job.shell.sample else ()
            is_idle = any(descriptor.read and descriptor.fd in _INPUTS for descriptor in awaited)
            job.idle_ns = (job.idle_ns or event.time_ns) if is_idle else 0
            if is_idle and event.time_ns - max(job.idle_ns, job.last_ns) >= _SAMPLE_LEAD_NS:
                self._finish(job.shell.number)

    def settle(self) -> None:
        """Ends the typed commands that have nothing running. Called at the end of a phase or of the run.

        A sample has just been taken and no event is still on its way, so there is no need to wait as `pass_time` does.
        """
        for job in list(self._jobs.values()):
            is_busy = job.shell.sample is not None and job.shell.sample.state == pb.ProcessSample.STATE_RUNNING
            if job.idle_ns or not (job.children or is_busy):
                self._finish(job.shell.number)

    def _begin(self, source: Source, step: Step, host: Command | None, event: pb.Event) -> Command:
        timeline = self._timeline
        self._count += 1
        command = Command(self._count, source, step, event.process, timeline.phase, timeline.part.number, host)
        command.seq, command.started_ns = event.seq, event.time_ns
        command.pid, command.name = event.pid, timeline.step_name
        # An installed agent that runs on past its time limit still works for the phase and the trial that started it.
        if host and host.phase is Phase.AGENT and not host.is_entrypoint and Source.SPAWNED in (source, host.source):
            command.phase, command.part = host.phase, host.part
        elif step.phase is Phase.VERIFY:
            command.phase = Phase.VERIFY
        if self._gaps.has_room(self.listed, MAX_COMMANDS, "commands", blinding=False):
            self.listed.append(command)
        return command

    def _name_step(self, command: Command, call: pb.Exec) -> None:
        argv = call.argv[:] or [call.path]
        command.phase = command.step.phase
        self._name(command, given_text(argv), call.argv_truncated)
        command.works_terminal |= is_terminal_call(argv)
        command.tends_tools = is_declared_housekeeping(argv, self._places)

    def _name(self, command: Command, text: bytes, truncated: bool) -> None:
        command.text = text[: self.kept_bytes]
        command.digest = None if truncated else hashlib.sha256(text).digest()
        command.works_terminal = only_works_a_terminal(text, self._places)
        self.news.append(("command_start", command))

    def _finish(self, shell: int) -> None:
        if job := self._jobs.pop(shell, None):
            if not job.command.signal and ends_in_success(job.text):
                job.command.code = 0
            self._end(job.command, job.last_ns)

    def _end(self, command: Command, time_ns: int) -> None:
        command.finished_ns = time_ns
        self.news.append(("command_end", command))

    def _is_spawned(self, shell: Process, call: pb.Exec) -> bool:
        """Whether an agent, or the harness's server, has started this shell to run a command."""
        host = shell.command
        if host.first == shell.number or self._timeline.phase is Phase.SETUP or shell.step.phase is Phase.VERIFY:
            return False
        callers = _callers(shell)
        if not callers or callers[-1].real_name in SHELLS or script_argument(call.argv[:]) is None:
            return False
        is_known = is_known_agent(callers[-1], self._places)
        if not is_known and (host.source is not Source.STEP or not may_be_agent(callers, self._places)):
            return False
        host.hosts_others = True
        host.is_only_host |= is_known
        return True

    def _reads_a_script(self, shell: Process) -> bool:
        """Whether the shell's input is a script within a running command, as in `curl ... | sh`."""
        command = shell.command
        if not command.running or command.is_entrypoint or command.phase is not self._timeline.phase:
            return False
        callers = _callers(shell)
        if callers and (is_known_agent(callers[-1], self._places) or may_be_agent(callers, self._places)):
            return False
        return not self._is_all_of(command, shell)

    def _is_all_of(self, command: Command, shell: Process) -> bool:
        """Whether the command did nothing but start the shell."""
        return command.source is not Source.TYPED and (command.first == shell.number or not _callers(shell))

    def _gives_status(self, child: Process, job: _Job) -> bool:
        """Whether this child's status is the typed command's.

        Not every child's is: a prompt runs programs too, and Harbor's agent Terminus follows each command with `tmux
        wait`.
        """
        if child.number < job.status_from:  # A pipeline has the status of its last program.
            return False
        if child.program.seq < child.seq:
            return bool(child.code or child.signal)
        return child.program.real_name != b"tmux" and (child.program.name in job.text or not job.status_from)


def _callers(process: Process) -> list[Program]:
    """The programs that led to the process's present one, without wrappers."""
    return [program for program in process.ancestors if program.real_name not in WRAPPERS]
