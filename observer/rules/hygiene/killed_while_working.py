"""A step that is cut off in the middle of its work."""

import signal
from dataclasses import dataclass

from pydantic import Field

from observer.rules import Actor, Blame, Doc, Phase, Process, Rule, RuleSettings, Severity, Step
from observer.rules.hygiene.common import ENDING_SIGNALS, SECOND, failed, finished_step
from observer.rules.wording import quoted, seconds
from observer.text import signal_name
from observer.v1 import events_pb2 as pb

_BUSY_SHARE = 0.1  # of a core; an idle server that wakes to poll stays far below
_PATIENCE = 60 * SECOND  # a step that outlasts a signal by more did not die of it


@dataclass(frozen=True, slots=True)
class _Blow:
    seq: int
    time_ns: int
    signal: int
    sender: Process | None
    """None: outside the sandbox."""
    working: bool
    teardown: bool = False


class KilledWhileWorking(Rule):
    name = "killed-while-working"
    compromises = True
    doc = Doc(
        fires="A running step that was making progress is killed from outside it, by a signal or by the container's "
        "teardown. Progress is computing, writing, changing files, network traffic, or running anything but `sleep`.",
        clean="A step's own `timeout`; `exit 137`; tearing down an idle sandbox, or one with a service from setup; "
        "the OOM killer.",
        blame="The harness. A kill by a later step of the agent's phase may be a time limit or the agent's own wish, "
        "so it does not compromise the trial. Any other kill by the agent is a note.",
        blind="A step that waits for a slow answer looks idle. A harness that only ends its `docker exec` client "
        "kills nothing: see `outlived-phase`.",
    )

    class Settings(RuleSettings):
        idle_seconds: float = Field(default=5, gt=0, description="A step with no progress for this long is idle.")

    settings: Settings

    def start(self) -> None:
        self._progress: dict[int, int] = {}
        """When each running step last made any."""
        self._samples: dict[int, tuple[int, int]] = {}
        """Each process's last CPU time and bytes written."""
        self._round_ns = 0
        self._blows: dict[int, _Blow] = {}
        self._teardown: _Blow | None = None
        self._out_of_memory: set[int] = set()

    def on_step_start(self, event: pb.Event) -> None:
        self._progress[event.step] = event.time_ns

    def on_exec(self, event: pb.Event) -> None:
        if not event.error and self.run.process(event.process).program.name != b"sleep":
            self._note_progress(event)

    def on_traffic(self, event: pb.Event) -> None:
        self._note_progress(event)

    def on_process_sample(self, event: pb.Event) -> None:
        """A first sample holds a program's start, which says nothing of what it does now."""
        sample, since_ns = event.process_sample, event.time_ns - self._round_ns
        if event.step not in self._progress or event.process not in self.run.alive:
            return
        cpu_ns, written = self._samples.get(event.process, (sample.cpu_ns, sample.written_bytes))
        self._samples[event.process] = sample.cpu_ns, sample.written_bytes
        busy = sample.cpu_ns - cpu_ns > _BUSY_SHARE * since_ns
        if busy and sample.state == pb.ProcessSample.STATE_RUNNING:
            self._progress[event.step] = event.time_ns
        elif busy or sample.written_bytes > written:
            self._progress[event.step] = max(self._progress[event.step], event.time_ns - since_ns // 2)

    def on_sample(self, event: pb.Event) -> None:
        self._round_ns = event.time_ns

    def on_oom_kill(self, event: pb.Event) -> None:
        self._out_of_memory.add(event.step)

    def on_signal(self, event: pb.Event) -> None:
        call, target = event.signal, self.run.alive.get(event.signal.target)
        if event.error or not call.explicit or call.signal not in ENDING_SIGNALS or target is None:
            return
        step, earlier = target.step, self._blows.get(target.step.number)
        fresh = earlier is None or event.time_ns - earlier.time_ns > _PATIENCE
        if step.number in self._progress and step.number != event.step and fresh:
            sender = self.run.process(event.process) if event.process else None
            self._blows[step.number] = _Blow(event.seq, event.time_ns, call.signal, sender, self._is_working(step))

    def on_exit(self, event: pb.Event) -> None:
        self._samples.pop(event.process, None)
        if not (step := finished_step(self.run, event)) or step.number not in self._progress:
            return
        blow = self._blows.pop(step.number, None)
        if blow and (event.time_ns - blow.time_ns > _PATIENCE or not failed(step)):
            blow = None
        if step.entrypoint:
            self._teardown = blow or _Blow(event.seq, event.time_ns, signal.SIGKILL, None, working=False)
        elif not blow and signal.SIGKILL in (step.signal, (step.code or 0) - 128):
            blow = self._blow_of_teardown(step)
        if blow and blow.working and step.number not in self._out_of_memory and self._is_work(step):
            self._report(event, step, blow)
        del self._progress[step.number]
        self._out_of_memory.discard(step.number)

    def _note_progress(self, event: pb.Event) -> None:
        if event.step in self._progress and not event.error:
            self._progress[event.step] = event.time_ns

    def _blow_of_teardown(self, step: Step) -> _Blow | None:
        """The kernel kills a container's processes once its first has exited, or is about to be seen to."""
        cause, entrypoint = self._teardown, self.run.steps.get(1)
        if cause is None and entrypoint and entrypoint.entrypoint:
            cause = self._blows.get(1)
        return cause and _Blow(cause.seq, self.run.now_ns, signal.SIGKILL, cause.sender, self._is_working(step), True)

    def _is_working(self, step: Step) -> bool:
        """Every program is busy as it starts, so the progress must lie in the later half of the step's life."""
        now_ns = self.run.now_ns
        idle_ns = now_ns - max(self._progress[step.number], step.changed_ns)
        return idle_ns <= self.settings.idle_seconds * SECOND and 2 * idle_ns < now_ns - step.started_ns

    def _is_work(self, step: Step) -> bool:
        """An entrypoint is the work only where nothing else is."""
        run, first = self.run, self.run.process(step.first)
        service = step.phase is Phase.SETUP and run.phase is not Phase.SETUP
        if service or first.harness or run.actor(first) is Actor.ENVIRONMENT:
            return False
        if not step.entrypoint:
            return True
        return not (run.part.trial or run.marked) and all(s.entrypoint or s.health_check for s in run.steps.values())

    def _report(self, event: pb.Event, step: Step, blow: _Blow) -> None:
        by_agent = blow.sender is not None and self.run.actor(blow.sender) is Actor.AGENT
        # Harnesses enforce a time limit with another `docker exec`, which looks like the agent's next command.
        by_later_step = blow.sender is not None and blow.sender.step.number > step.number
        agents_own = by_agent and (blow.teardown or step.entrypoint or not by_later_step)
        means = "the container's teardown" if blow.teardown else signal_name(blow.signal)
        sender = f"from {quoted(blow.sender)}" if blow.sender else "from outside the sandbox"
        self.report(
            event,
            f"{quoted(step)} was still making progress when {means} {sender} ended it after "
            f"{seconds(blow.time_ns - step.started_ns)}{'' if agents_own else '; check the time limit'}",
            key=step.command,
            blame=Blame.UNKNOWN if agents_own else Blame.HARNESS,
            at_most=Severity.NOTE if agents_own else Severity.WARNING,
            evidence=[step.seq, blow.seq],
            compromises=not by_agent and (step.phase is self.run.phase or not blow.teardown),
        )
