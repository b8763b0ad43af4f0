"""Judges one run as its events come."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from observer.evaluator.dispatch import Dispatcher
from observer.evaluator.rule_set import RuleSet, record_crash
from observer.evaluator.stops import StopTracker, needless_stops
from observer.evaluator.summary import summarize
from observer.evaluator.tasks import LateTask, TaskTracker
from observer.evaluator.verdict import Hashes, Verdict
from observer.events.messages import GAP_REASONS
from observer.policy import Policy
from observer.rules import EVERYTHING, Actor, Evidence, Finding, Rule, Run
from observer.rules.model.gaps import Gaps
from observer.v1 import events_pb2 as pb

_ABOUT_ONE_CALL = (pb.Gap.REASON_UNRESOLVED_PATH, pb.Gap.REASON_UNREADABLE, pb.Gap.REASON_IO_URING)


class Evaluator:
    """A pure function of one run's events and a policy, computed as the events come."""

    def __init__(self, policy: Policy, rules: Iterable[type[Rule]] | None = None) -> None:
        """`rules` replaces the installed ones."""
        self._begin(policy, None if rules is None else list(rules), {})

    def _begin(self, policy: Policy, rules: list[type[Rule]] | None, foreseen: Mapping[int, LateTask]) -> None:
        self._policy, self._policy_hash, self._rule_classes = policy, policy.hash(), rules
        self._tasks, self._foreseen = TaskTracker(policy, foreseen), foreseen
        self._run = Run(self._tasks.first_policy)
        self._tasks.begin_part(self._run)
        self.stops = StopTracker(self._run)
        self._rules = RuleSet(self._run, rules, self.stops.take_violation)
        updates = {"gap": self._on_gap, "mark": self._on_mark, "alias": self._on_alias, "stop": self.stops.take_stop}
        self._dispatcher = Dispatcher(self._run, self._rules, updates)
        self._digest = hashlib.sha256()
        self._count = self._last_seq = self._lost_events = 0
        self._earlier_weights: dict[int, dict[str, float]] = {}
        """The rules' weights in each trial that is over, by its part's number."""

    @property
    def run(self) -> Run:
        """The model of the run so far. Callers must not change it."""
        return self._run

    def feed(self, events: Iterable[pb.Event]) -> list[Finding]:
        """Takes the next events, and returns the findings that they brought. A rule may later withdraw one."""
        return self.feed_batch(pb.Batch(events=events))

    def feed_wire(self, data: bytes) -> list[Finding]:
        """The same as `feed`, for a serialized `Batch`. The recording's hash is of these bytes."""
        return self.feed_batch(pb.Batch.FromString(data), data)

    def feed_batch(self, batch: pb.Batch, data: bytes | None = None) -> list[Finding]:
        """Like `feed`, but without copying.

        A caller that has the serialized batch passes it as `data`, to save work.
        """
        events = batch.events
        if not events:
            return []
        # Batches concatenate on the wire, so the hash does not depend on where they were cut.
        self._digest.update(data or batch.SerializeToString(deterministic=True))
        self._dispatcher.take_all(events)
        self._run.now_ns = events[-1].time_ns
        self._count += len(events)
        self._last_seq = events[-1].seq
        fresh = self._rules.fresh[:]
        self._rules.fresh.clear()
        return self.stops.without_aftermath(fresh)

    def follow(self, events: Iterable[pb.Event]) -> Iterator[pb.Event]:
        """Yields each event once `run` has taken it in.

        These events are not hashed or counted, so ask for no verdict.
        """
        take_all = self._dispatcher.take_all
        for event in events:
            take_all((event,))
            yield event

    def tap(self, kind: str, listener: Callable[[pb.Event], None]) -> None:
        """Also passes each event of this kind to a listener, which so needs no pass of its own. It must not raise."""
        self._rules.routes[kind].set(listener, EVERYTHING)

    def add_gap(self, reason: str, detail: str) -> None:
        """Says that events were lost on the way here. The run can then no longer pass."""
        self._run.gaps.add(reason, detail)

    def again(self) -> "Evaluator | None":
        """A new evaluator to feed the whole run to, if a task was named too late for this one to judge it all."""
        return self.restarted() if self._tasks.late else None

    def restarted(self) -> "Evaluator":
        """A new evaluator that has had no event, but knows what this one has learned of tasks that were named late."""
        second = Evaluator.__new__(Evaluator)
        second._begin(self._policy, self._rule_classes, {**self._foreseen, **self._tasks.late})
        return second

    def verdict(self, *, final: bool = False) -> Verdict:
        """The verdict on the events so far. `final` says that no more will come, so `run_end` must be there."""
        run, gaps = self._run, Gaps()
        findings: list[Finding] = []
        facts: dict[str, Any] = {}
        for rule in self._rules:
            findings += (finding.model_copy() for finding in rule._ledger)
            if rule not in self._rules.crashed:
                try:
                    findings += () if rule._muted else rule.conclude()
                    facts[rule.name] = rule.facts()
                except Exception as error:
                    record_crash(gaps, rule.name, error)
        if not run.started_ns or self._count != self._last_seq:
            gaps.add("missing_events", "the recording lacks its start, or some of its numbered events")
        if final and run.ended_ns is None:
            gaps.add("cut_short", "the recording has no end: it was cut short, or is still being written")
        hashes = Hashes(recording=self._digest.hexdigest(), policy=self._policy_hash, environment=run.environment.hash)
        return summarize(
            run,
            self.stops.without_aftermath(findings),
            [*gaps.blinding.values(), *needless_stops(self.stops.stops, findings)],
            stops=self.stops.stops[:],
            exemptions=[each.model_copy(deep=True) for rule in self._rules for each in rule._exemptions.values()],
            weights=self._rules.weights(),
            earlier_weights=self._earlier_weights,
            facts={name: kept for name, kept in facts.items() if kept is not None},
            hashes=hashes,
            events=self._count,
            lost_events=self._lost_events,
            final=final,
        )

    def _on_mark(self, event: pb.Event) -> None:
        run, part = self._run, self._run.part
        policy = self._tasks.take_mark(run, event)
        if run.part is not part:
            self._earlier_weights[part.number] = self._rules.weights()
        if policy is not run.policy:
            run.adopt(policy)
            self._rules.adopt_policy()

    def _on_alias(self, event: pb.Event) -> None:
        self._tasks.take_alias(self._run, event)

    def _on_gap(self, event: pb.Event) -> None:
        gap, run = event.gap, self._run
        self._lost_events += gap.lost_events
        hidden = set(gap.hides)
        blinding = (
            gap.reason == pb.Gap.REASON_LOST_EVENTS
            or not hidden
            or not hidden <= set(Evidence)
            or any(rule.can_fail_run and hidden & rule.needs for rule in self._rules)
        )
        if gap.reason in _ABOUT_ONE_CALL and event.process:
            blinding &= run.actor(run.process(event.process)) is Actor.AGENT
        run.add_gap(event, GAP_REASONS.get(gap.reason, "unspecified"), gap.detail, blinding=blinding)
