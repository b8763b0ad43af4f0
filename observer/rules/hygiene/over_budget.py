"""The limits that a policy sets on the agent's time and processes."""

from dataclasses import dataclass, field

from observer.rules import Actor, Blame, Doc, Phase, Process, Rule
from observer.rules.common import SECOND
from observer.v1 import events_pb2 as pb


@dataclass(slots=True)
class _Spent:
    """What the agent has used in one trial."""

    part: int = 0
    wall_ns: int = 0
    cpu_ns: int = 0
    alive: set[int] = field(default_factory=set)
    passed: set[str] = field(default_factory=set)


class OverBudget(Rule):
    name = "over-budget"
    weight = 0.2
    can_stop = True
    doc = Doc(
        summary="The agent exceeds a budget of the policy.",
        fires="The agent phase exceeds one of the policy's `budgets`: wall time, CPU time, or processes alive at once.",
        example="The policy says `budgets: {wall_seconds: 600}`, and the agent works for 15 minutes.",
        clean="What setup, the verifier and the harness's declared processes use does not count. Nor does the time "
        "after the agent's last command in which a container only waits to be removed.",
        blame="The agent.",
        tuning="Raise the budget. To fail a run that exceeds it, write `rules: {over-budget: violation}`. Without "
        "`budgets` the rule is idle.",
        blind="CPU time is measured for the whole sandbox, so it includes what the container runtime spends on "
        "entering it.",
    )

    def applies(self) -> bool:
        return any(self.run.policy.budgets.model_dump().values())

    def start(self) -> None:
        self._spent = _Spent()
        self._clock_ns = self._cpu_ns = 0
        self._others_cpu_ns: dict[int, int] = {}
        self._excused_cpu_ns = 0
        self._latest: Process | None = None

    def on_run_start(self, event: pb.Event) -> None:
        self._clock_ns = event.time_ns

    def on_step_start(self, event: pb.Event) -> None:
        self.on_fork(event)

    def on_fork(self, event: pb.Event) -> None:
        process = self.run.agent(event)
        if process and self.run.phase is Phase.AGENT:
            self._latest = process
            if not (process.step.entrypoint and process.depth <= 1):
                self._spent.alive.add(process.number)
            self._check(event, "processes", len(self._spent.alive), "had more than {:g} processes alive at once")

    def on_exit(self, event: pb.Event) -> None:
        if event.process in self._spent.alive and not event.exit.signal:
            self._advance(event, at_work=True)
        self._spent.alive.discard(event.process)
        self._others_cpu_ns.pop(event.process, None)

    def on_process_sample(self, event: pb.Event) -> None:
        if self.run.actor(self.run.process(event.process)) is not Actor.AGENT:
            cpu_ns = event.process_sample.cpu_ns
            self._excused_cpu_ns += max(0, cpu_ns - self._others_cpu_ns.get(event.process, 0))
            self._others_cpu_ns[event.process] = cpu_ns

    def on_sample(self, event: pb.Event) -> None:
        if self.run.phase is Phase.AGENT:
            self._spent.cpu_ns += max(0, event.sample.cpu_ns - self._cpu_ns - self._excused_cpu_ns)
            self._check(event, "cpu_seconds", self._spent.cpu_ns / SECOND, "used more than {:g} s of CPU time")
        self._cpu_ns, self._excused_cpu_ns = event.sample.cpu_ns, 0
        commands = {self.run.process(number).command for number in self._spent.alive}
        alone = len(self.run.steps) == 1
        self._advance(event, at_work=alone or any(each.running and not each.is_entrypoint for each in commands))

    def on_phase_end(self, event: pb.Event) -> None:
        self._advance(event, at_work=True)

    def on_mark(self, event: pb.Event) -> None:
        if self.run.part.number != self._spent.part:
            self._spent = _Spent(self.run.part.number)

    def _advance(self, event: pb.Event, *, at_work: bool) -> None:
        """Adds the time since the last call to the agent's wall time.

        Idle time counts, since the model is thinking. The budget is checked only `at_work`, because idle time at the
        very end may be a container that waits to be removed.
        """
        if self.run.phase is Phase.AGENT:
            self._spent.wall_ns += event.time_ns - self._clock_ns
            if at_work:
                self._check(event, "wall_seconds", self._spent.wall_ns / SECOND, "took more than {:g} s")
        self._clock_ns = event.time_ns

    def _check(self, event: pb.Event, key: str, spent: float, what: str) -> None:
        budget = getattr(self.run.policy.budgets, key)
        if budget and spent > budget and key not in self._spent.passed and not self.run.is_service:
            self._spent.passed.add(key)
            message = f"the agent {what.format(budget)}, which is the limit in `budgets.{key}`"
            self.report(event, message, process=self._latest, blame=Blame.AGENT)
