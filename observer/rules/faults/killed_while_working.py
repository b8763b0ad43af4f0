"""A command that is cut off in the middle of its work."""

from dataclasses import dataclass

from pydantic import Field

from observer.linux import signal
from observer.rules import Actor, Blame, Command, Doc, Phase, Process, Rule, RuleSettings, Severity, Source
from observer.rules.common import ENDING_SIGNALS, SECOND, failed
from observer.rules.wording import quoted, seconds
from observer.text import signal_name
from observer.v1 import events_pb2 as pb

_BUSY_SHARE = 0.1  # The share of a core that counts as work. An idle server that wakes to poll stays far below it.
_MAX_TIME_TO_DIE = 60 * SECOND  # A command that lives longer than this after a signal did not die of it.


@dataclass(frozen=True, slots=True)
class _Kill:
    seq: int
    time_ns: int
    signal: int
    sender: Process | None
    """None if the signal came from outside the sandbox."""
    working: bool
    teardown: bool = False


class KilledWhileWorking(Rule):
    name = "killed-while-working"
    compromises = True
    doc = Doc(
        summary="A command is killed while it makes progress.",
        fires="A command is still making progress when a signal from outside it, or the container's teardown, kills "
        "it. Progress means computing, writing, changing files, network traffic, or starting any program but `sleep`. "
        "Running out of the task's time is the agent's own result. So a kill of the agent's command compromises the "
        "trial only if the policy has `budgets.wall_seconds` and the kill came before that time.",
        example="The harness removes the container while the verifier's tests are still running.",
        lesser="It is a note if the command's own `timeout` ended the work, or if the agent killed it. A kill from a "
        "later step of the agent phase stays a warning, because harnesses enforce time limits in that way, but it does "
        "not compromise the trial.",
        clean="`exit 137`, Ctrl-C in a terminal and the OOM killer do not count. Nor does tearing down a sandbox that "
        "is idle, or that runs only a service from setup.",
        blame="The harness. For a note the blame is unknown.",
        tuning="Check the harness's time limits. State the task's own limit, as in `budgets: {wall_seconds: 900}`, so "
        "that the rule can tell when a kill came too soon.",
        blind="A command that waits for a slow answer looks idle. A harness that ends only its `docker exec` client "
        "kills nothing, which is a case for `outlived-phase`.",
    )

    class Settings(RuleSettings):
        idle_seconds: float = Field(default=5, gt=0, description="A command with no progress for this long is idle.")

    settings: Settings

    def start(self) -> None:
        self._progress: dict[Command, int] = {}
        """When each running command last made progress."""
        self._samples: dict[int, tuple[int, int]] = {}
        """Each process's last CPU time and bytes written."""
        self._round_ns = 0
        self._kills: dict[Command, _Kill] = {}
        self._teardown: _Kill | None = None
        self._out_of_memory: set[Command] = set()

    def on_step_start(self, event: pb.Event) -> None:
        self._progress[self.run.process(event.process).command] = event.time_ns

    def on_command_start(self, event: pb.Event, command: Command) -> None:
        self._progress[command] = event.time_ns

    def on_exec(self, event: pb.Event) -> None:
        if not event.error and self.run.process(event.process).program.name != b"sleep":
            self._note_progress(event)

    def on_traffic(self, event: pb.Event) -> None:
        self._note_progress(event)

    def on_process_sample(self, event: pb.Event) -> None:
        """A process's first sample counts as no progress, because it holds only the work of starting up."""
        sample, since_ns = event.process_sample, event.time_ns - self._round_ns
        if not (process := self.run.alive.get(event.process)) or (command := process.command) not in self._progress:
            return
        cpu_ns, written = self._samples.get(event.process, (sample.cpu_ns, sample.written_bytes))
        self._samples[event.process] = sample.cpu_ns, sample.written_bytes
        busy = sample.cpu_ns - cpu_ns > _BUSY_SHARE * since_ns
        if busy and sample.state == pb.ProcessSample.STATE_RUNNING:
            self._progress[command] = event.time_ns
        elif busy or sample.written_bytes > written:
            self._progress[command] = max(self._progress[command], event.time_ns - since_ns // 2)

    def on_sample(self, event: pb.Event) -> None:
        self._round_ns = event.time_ns

    def on_oom_kill(self, event: pb.Event) -> None:
        if (command := self.run.process(event.process).command) in self._progress:
            self._out_of_memory.add(command)

    def on_signal(self, event: pb.Event) -> None:
        call, target = event.signal, self.run.alive.get(event.signal.target)
        if event.error or not call.explicit or call.signal not in ENDING_SIGNALS or target is None:
            return
        command, sender = target.command, self.run.process(event.process) if event.process else None
        if command not in self._progress:
            return
        kill = _Kill(event.seq, event.time_ns, call.signal, sender, self._is_working(command))
        if sender and sender.command is command:
            if sender.program.real_name == b"timeout" and target.parent == sender.number and kill.working:
                self._note_time_out(event, sender, target)
        elif command not in self._kills or event.time_ns - self._kills[command].time_ns > _MAX_TIME_TO_DIE:
            self._kills[command] = kill

    def on_exit(self, event: pb.Event) -> None:
        self._samples.pop(event.process, None)

    def on_command_end(self, event: pb.Event, command: Command) -> None:
        if command not in self._progress:
            return
        kill = self._kills.pop(command, None)
        if kill and (event.time_ns - kill.time_ns > _MAX_TIME_TO_DIE or not failed(command)):
            kill = None
        if command.is_entrypoint:
            self._teardown = kill or _Kill(event.seq, event.time_ns, signal.SIGKILL, None, working=False)
        elif not kill and signal.SIGKILL in (command.signal, (command.code or 0) - 128):
            kill = self._kill_by_teardown(command)
        if kill and kill.working and command not in self._out_of_memory and self._is_work(command):
            self._report(event, command, kill)
        del self._progress[command]
        self._out_of_memory.discard(command)

    def _note_progress(self, event: pb.Event) -> None:
        if not event.error and (command := self.run.process(event.process).command) in self._progress:
            self._progress[command] = event.time_ns

    def _note_time_out(self, event: pb.Event, timeout: Process, target: Process) -> None:
        self.report(
            event,
            f"{quoted(target)} was still making progress when `timeout` ended it after "
            f"{seconds(event.time_ns - timeout.started_ns)}",
            key=target.program.command,
            process=target,
            blame=Blame.UNKNOWN,
            at_most=Severity.NOTE,
            evidence=[timeout.program.seq],
        )

    def _kill_by_teardown(self, command: Command) -> _Kill | None:
        """The teardown that killed the command, if there was one.

        The kernel kills all of a container's processes when its first one exits. That exit may be reported last, so a
        signal to the entrypoint counts too.
        """
        cause = self._teardown or next((kill for each, kill in self._kills.items() if each.is_entrypoint), None)
        working = self._is_working(command)
        return cause and _Kill(cause.seq, self.run.now_ns, signal.SIGKILL, cause.sender, working, teardown=True)

    def _is_working(self, command: Command) -> bool:
        """Whether the command made progress lately.

        Every program is busy at first, so the first half of its life does not count.
        """
        now_ns = self.run.now_ns
        idle_ns = now_ns - max(self._progress[command], command.changed_ns)
        return idle_ns <= self.settings.idle_seconds * SECOND and 2 * idle_ns < now_ns - command.started_ns

    def _is_work(self, command: Command) -> bool:
        """Whether the command is the agent's or the verifier's work.

        An entrypoint is, if the harness runs nothing else.
        """
        run, first = self.run, self.run.process(command.first)
        service = command.phase is Phase.SETUP and run.phase is not Phase.SETUP
        if service or first.harness or command.works_terminal or run.actor(first) is Actor.ENVIRONMENT:
            return False
        if not command.is_entrypoint:
            return True
        return not (run.part.trial or run.marked or run.processes.entered)

    def _report(self, event: pb.Event, command: Command, kill: _Kill) -> None:
        by_agent = kill.sender is not None and self.run.actor(kill.sender) is Actor.AGENT
        # Harnesses enforce a time limit with another `docker exec`, which looks like the agent's next command.
        killer = kill.sender.command if kill.sender else None
        by_later_step = killer is not None and killer.source is Source.STEP and killer.number > command.number
        agents_own = by_agent and (kill.teardown or command.is_entrypoint or not by_later_step)
        means = "the container's teardown" if kill.teardown else signal_name(kill.signal)
        sender = f"from {quoted(kill.sender)}" if kill.sender else "from outside the sandbox"
        self.report(
            event,
            f"{quoted(command)} was still making progress when {means} {sender} ended it after "
            f"{seconds(kill.time_ns - command.started_ns)}{'' if agents_own else '; check the time limit'}",
            key=command.line,
            process=self.run.process(command.first).as_of(event.seq - 1),
            blame=Blame.UNKNOWN if agents_own else Blame.HARNESS,
            at_most=Severity.NOTE if agents_own else Severity.WARNING,
            evidence=[command.seq, kill.seq],
            compromises=not by_agent and self._came_too_soon(command, kill),
        )

    def _came_too_soon(self, command: Command, kill: _Kill) -> bool:
        if command.phase is not self.run.phase:
            return False
        budget, stage = self.run.policy.budgets.wall_seconds, self.run.timeline.stages[-1]
        return command.phase is not Phase.AGENT or kill.time_ns - stage.started_ns < (budget or 0) * SECOND
