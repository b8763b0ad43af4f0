"""A command that waits for an answer which never comes."""

from dataclasses import dataclass

from pydantic import Field

from observer.rules import Doc, Phase, Process, Rule, RuleSettings
from observer.rules.common import ENDING_SIGNALS, SECOND, is_harness_program, is_shell_session, open_descriptors
from observer.rules.wording import quoted
from observer.v1 import events_pb2 as pb

_ANSWERS_OF_A_SESSION = 2
_REPORTED_TURNS = 8  # After this many switches between reading and writing, the probes stop reporting a thread's reads.


@dataclass(slots=True)
class _Reader:
    since_ns: int = 0
    """When the process began to wait, or 0 if it is not waiting."""
    seq: int = 0
    on_terminal: bool = False
    turns: int = 0
    read_last: bool = False
    reported: bool = False
    interrupted: bool = False
    answers: int = 0

    @property
    def reads_unseen(self) -> bool:
        """Whether the next read would make no event.

        If so, the rule must assume that a process which wakes got input.
        """
        return self.on_terminal or self.read_last or self.turns >= _REPORTED_TURNS


class BlockedOnInput(Rule):
    name = "blocked-on-input"
    doc = Doc(
        summary="A command waits for input that never comes.",
        fires="A command waits for input from a terminal or from its step's stdin, it waits for nothing else, and "
        "nobody answers.",
        example="The agent runs `apt-get install jq` without `-y`, and the command sits at its prompt.",
        clean="An idle shell, `sleep`, a pipeline that waits for its producer and a program that also waits on sockets "
        "are not blocked. Nor are a helper from setup, an entrypoint that only keeps the container alive, or a session "
        "that has been answered twice. The finding is withdrawn if the input does come.",
        tuning="Run the command without prompts. If the harness is slow to type, raise `seconds`.",
        blind="The rule misses a `read` that is typed into an interactive shell, and a program that wakes on a timer "
        "while it waits.",
    )

    class Settings(RuleSettings):
        seconds: float = Field(default=5, ge=0, description="How long a command must wait for a finding.")

    settings: Settings

    def start(self) -> None:
        self._readers: dict[int, _Reader] = {}

    def on_step_start(self, event: pb.Event) -> None:
        """A later step shows that the entrypoint only keeps the container alive, so its finding is withdrawn."""
        for number, reader in self._readers.items():
            if reader.reported and self.run.process(number).step.entrypoint:
                self.withdraw(number)

    def on_stream(self, event: pb.Event) -> None:
        activity = event.stream.activity
        if activity in (pb.Stream.ACTIVITY_READ, pb.Stream.ACTIVITY_WROTE):
            reader = self._readers.setdefault(event.process, _Reader())
            reader.turns += 1
            reader.read_last = activity == pb.Stream.ACTIVITY_READ
            if reader.read_last:
                self._answer(event.process)

    def on_signal(self, event: pb.Event) -> None:
        reader = self._readers.get(event.signal.target)
        if reader and not event.error and event.signal.signal in ENDING_SIGNALS:
            self._check(event, event.signal.target, reader)
            reader.interrupted = True

    def on_process_sample(self, event: pb.Event) -> None:
        """A process is sampled only if it has run since its last sample, so any earlier wait is over."""
        self._wake(event.process)
        if event.process_sample.waits_for:
            reader = self._readers.setdefault(event.process, _Reader())
            reader.since_ns, reader.seq = event.time_ns, event.seq
            reader.on_terminal = any(map(_is_keyboard, event.process_sample.waits_for))

    def on_exit(self, event: pb.Event) -> None:
        if not event.exit.signal:
            self._wake(event.process)
        self._readers.pop(event.process, None)

    def on_sample(self, event: pb.Event) -> None:
        for number, reader in self._readers.items():
            self._check(event, number, reader)

    def _wake(self, number: int) -> None:
        if reader := self._readers.get(number):
            if reader.since_ns and reader.reads_unseen and not reader.interrupted:
                self._answer(number)
            reader.since_ns = 0

    def _answer(self, number: int) -> None:
        """Notes that input came. `reported` stays set, so that a slow dialogue is not reported at each question."""
        reader = self._readers[number]
        reader.since_ns = 0
        reader.answers += 1
        if reader.reported:
            self.withdraw(number)

    def _check(self, event: pb.Event, number: int, reader: _Reader) -> None:
        if not reader.since_ns or reader.reported or reader.answers >= _ANSWERS_OF_A_SESSION:
            return
        process = self.run.process(number)
        long = event.time_ns - reader.since_ns >= self.settings.seconds * SECOND
        if long and _awaits_only_input(process) and self._is_command(process):
            reader.reported = True
            self.report(
                event,
                f"{quoted(process)} waited {self.settings.seconds:g} s or more for input from "
                f"{'a terminal' if reader.on_terminal else 'stdin'} that nobody gave; run it without prompts",
                key=number,
                process=process,
                evidence=[reader.seq],
            )

    def _is_command(self, process: Process) -> bool:
        run = self.run
        if is_shell_session(process) or is_harness_program(run, process):
            return False
        if process.command.is_entrypoint and (run.marked or len(run.steps) > 1):
            return False
        return process.phase is not Phase.SETUP or run.phase is Phase.SETUP


def _is_keyboard(descriptor: pb.Descriptor) -> bool:
    """Whether the descriptor reads a terminal's input. The master end, which tmux or expect reads, carries output."""
    return descriptor.type == pb.FILE_TYPE_TERMINAL and descriptor.read and not descriptor.origin.endswith(b"ptmx")


def _awaits_only_input(process: Process) -> bool:
    """Whether the process waits only for stdin or a terminal. An event loop's own timers and pipes are ignored."""
    own_pipes = {d.inode for d in open_descriptors(process) if d.type == pb.FILE_TYPE_PIPE and d.write}
    awaited = [
        descriptor
        for descriptor in (process.sample.waits_for if process.sample else ())
        if descriptor.type != pb.FILE_TYPE_OTHER and descriptor.inode not in own_pipes
    ]
    stdin = [(stream.type, stream.inode) for stream in process.step.streams if stream.fd == 0]
    return bool(awaited) and all(_is_keyboard(d) or (d.read and (d.type, d.inode) in stdin) for d in awaited)
