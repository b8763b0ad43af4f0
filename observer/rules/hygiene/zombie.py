"""Dead children that nobody collects."""

from collections import Counter
from dataclasses import dataclass

from pydantic import Field

from observer.rules import Blame, Doc, Process, Rule, RuleSettings
from observer.rules.common import SECOND
from observer.rules.wording import quoted
from observer.v1 import events_pb2 as pb


@dataclass(slots=True)
class _ReportedParent:
    """What is known of a parent whose zombies were reported."""

    unreaped: set[int]
    excusable: bool


class Zombie(Rule):
    name = "zombie"
    weight = 0.05
    doc = Doc(
        summary="A parent does not reap its dead children.",
        fires="A child process has exited, and its parent does not wait for it within a few seconds.",
        example="A server forks a worker for each request, and never calls `wait`.",
        clean="A program may ignore a few children that it inherited through exec, as in `job & exec test`. The "
        "finding is withdrawn if the parent reaps them all in the end, provided that they were few or that it had "
        "other children to wait for first.",
        blame="The party for which the parent works. The environment is blamed for orphans under a PID 1 that never "
        "reaps.",
        tuning="Have the parent wait for its children. If the parent is PID 1, start the container with `--init`.",
        blind="The rule misses zombies whose parent is outside the sandbox.",
    )

    class Settings(RuleSettings):
        seconds: float = Field(default=4, ge=0, description="How long a child may stay unreaped.")
        few: int = Field(default=4, ge=0, description="The most zombies of one parent that count as a few.")

    settings: Settings

    def start(self) -> None:
        self._waiting: dict[int, tuple[Process, int, Blame]] = {}
        self._reported_parents: dict[int, _ReportedParent] = {}

    def on_process_sample(self, event: pb.Event) -> None:
        if event.process_sample.state == pb.ProcessSample.STATE_ZOMBIE:
            child = self.run.process(event.process)
            if self.has_room(self._waiting, 1 << 16):
                self._watch(child, child.exited_ns or event.time_ns)
        elif event.process_sample.state == pb.ProcessSample.STATE_GONE:
            self._waiting.pop(event.process, None)

    def on_reparent(self, event: pb.Event) -> None:
        if event.process in self._waiting:
            self._watch(self._waiting.pop(event.process)[0], event.time_ns)

    def on_reap(self, event: pb.Event) -> None:
        self._waiting.pop(event.reap.child, None)
        if reported := self._reported_parents.get(event.process):
            reported.unreaped.discard(event.reap.child)
            if reported.excusable and not reported.unreaped:
                self.withdraw(event.process)

    def on_exit(self, event: pb.Event) -> None:
        self._reported_parents.pop(event.process, None)

    def on_sample(self, event: pb.Event) -> None:
        if not self._waiting:
            return
        deadline = event.time_ns - self.settings.seconds * SECOND
        zombie_counts = Counter(child.parent for child, _, _ in self._waiting.values())
        busy = {process.parent for process in self.run.alive.values()}
        for child, _, blame in [entry for entry in self._waiting.values() if entry[1] <= deadline]:
            del self._waiting[child.number]
            if parent := self.run.alive.get(child.parent):
                few = zombie_counts[parent.number] <= self.settings.few
                if not (few and _inherited(child, parent)):
                    self._report(event, child, parent, blame, excusable=few or parent.number in busy)

    def _watch(self, child: Process, since_ns: int) -> None:
        """Starts timing a zombie. The blame is decided now, so that a child that died in setup is never the agent's."""
        parent = self.run.process(child.parent)
        adopted = child.step is not parent.step or child.depth != parent.depth + 1 or _inherited(child, parent)
        under_init = adopted and parent.step.entrypoint and parent.number == parent.step.first
        blame = Blame.ENVIRONMENT if under_init else Blame.of(self.run.actor(parent))
        self._waiting[child.number] = child, since_ns, blame

    def _report(self, event: pb.Event, child: Process, parent: Process, blame: Blame, *, excusable: bool) -> None:
        reported = self._reported_parents.setdefault(parent.number, _ReportedParent(set(), excusable))
        reported.excusable &= excusable
        if self.has_room(reported.unreaped, 1 << 16):
            reported.unreaped.add(child.number)
        as_init = blame is Blame.ENVIRONMENT and parent.number == parent.step.first
        remedy = "as PID 1 it must reap orphans, so start the container with --init" if as_init else "wait for them"
        message = f"{quoted(parent)} left dead children such as {quoted(child)} unreaped; {remedy}"
        evidence = [child.seq] if child.seq else []
        self.report(event, message, key=parent.number, process=parent, blame=blame, evidence=evidence)


def _inherited(child: Process, parent: Process) -> bool:
    """Whether the child was forked before the parent executed its present program, which so never knew of it."""
    return child.seq < parent.program.seq
