"""Hands each event to the run's model and to the rules that ask for it."""

import hashlib
from collections.abc import Callable, Iterable
from typing import Any

from observer.evaluator.routing import Handler, Route
from observer.evaluator.summary import summarize
from observer.evaluator.verdict import Hashes, Verdict
from observer.events.messages import GAP_REASONS
from observer.policy import Policy
from observer.rules import EVERYTHING, NOTHING, Actor, Evidence, Finding, Rule, Run
from observer.rules.model import changes
from observer.rules.model.gaps import Gap, Gaps
from observer.rules.registry import installed_rules
from observer.v1 import events_pb2 as pb

_KINDS = {field.name for field in pb.Event.DESCRIPTOR.oneofs_by_name["kind"].fields} | {"read", "change", "phase_end"}
_ABOUT_ONE_CALL = (pb.Gap.REASON_UNRESOLVED_PATH, pb.Gap.REASON_UNREADABLE, pb.Gap.REASON_IO_URING)

_CHANGE_FILTERS = frozenset({"run_start", "mark", "alias"})


class Evaluator:
    """A pure function of one run's events and a policy, computed as the events come."""

    def __init__(self, policy: Policy, rules: Iterable[type[Rule]] | None = None) -> None:
        """`rules` replaces the installed ones."""
        self._run = run = Run(policy)
        self._policy_hash = policy.hash()
        self._digest = hashlib.sha256()
        self._count = self._last_seq = self._lost_events = 0
        self._fresh: list[Finding] = []
        self._rules: list[Rule] = []
        self._updates = {kind: getattr(run, f"on_{kind}") for kind in _KINDS if hasattr(run, f"on_{kind}")}
        self._updates["gap"] = self._on_gap
        self._routes = {kind: Route() for kind in _KINDS}
        self._handlers: dict[Rule, dict[str, Handler]] = {}
        self._owners: dict[Handler, Rule] = {}
        self._crashed: set[Rule] = set()
        if rules is None:
            rules = installed_rules().values()
            for name, settings in policy.rules.items():
                if name not in installed_rules() and settings.get("severity") != "off":
                    run.gaps.add("missing_rule", f"the policy names the rule {name}, which is not installed here")
        for rule in rules:
            try:
                self._enrol(rule)
            except Exception as error:
                _record_crash(run.gaps, rule.name, error)

    def feed(self, events: Iterable[pb.Event]) -> list[Finding]:
        """Takes the next events, and returns the findings that they brought. A rule may later withdraw one."""
        return self.feed_batch(pb.Batch(events=events))

    def feed_wire(self, data: bytes) -> list[Finding]:
        """The same as `feed`, for a serialized `Batch`. The recording's hash is of these bytes."""
        return self._feed(pb.Batch.FromString(data), data)

    def feed_batch(self, batch: pb.Batch) -> list[Finding]:
        """The same as `feed`, with no copy."""
        return self._feed(batch, batch.SerializeToString(deterministic=True))

    def _feed(self, batch: pb.Batch, data: bytes) -> list[Finding]:
        events = batch.events
        if not events:
            return []
        # Batches concatenate on the wire, so the hash does not depend on where they were cut.
        self._digest.update(data)
        for event in events:
            if kind := event.WhichOneof("kind"):
                self._take(kind, event)
        self._run.now_ns = events[-1].time_ns
        self._count += len(events)
        self._last_seq = events[-1].seq
        fresh = self._fresh[:]
        self._fresh.clear()
        return fresh

    def tap(self, kind: str, listener: Callable[[pb.Event], None]) -> None:
        """Passes events of a kind to a listener too, which saves it a pass of its own. It must not raise."""
        self._routes[kind].set(listener, EVERYTHING)

    def add_gap(self, reason: str, detail: str) -> None:
        """Says that events were lost on the way here. The run can then no longer pass."""
        self._run.gaps.add(reason, detail)

    def verdict(self, *, final: bool = False) -> Verdict:
        """The verdict on the events so far. `final` says that no more will come, so `run_end` must be there."""
        run, gaps = self._run, Gaps()
        findings: list[Finding] = []
        facts: dict[str, Any] = {}
        for rule in self._rules:
            findings += (finding.model_copy() for finding in rule._ledger)
            if rule not in self._crashed:
                try:
                    findings += rule.conclude()
                    facts[rule.name] = rule.facts()
                except Exception as error:
                    _record_crash(gaps, rule.name, error)
        if not run.started_ns or self._count != self._last_seq:
            gaps.add("missing_events", "the recording lacks its start, or some of its numbered events")
        if final and run.ended_ns is None:
            gaps.add("cut_short", "the recording has no end: it was cut short, or is still being written")
        weights = {
            rule.name: rule.weight if rule.settings.weight is None else rule.settings.weight for rule in self._rules
        }
        hashes = Hashes(recording=self._digest.hexdigest(), policy=self._policy_hash, environment=run.environment.hash)
        return summarize(
            run,
            findings,
            list(gaps.blinding.values()),
            exemptions=[each.model_copy(deep=True) for rule in self._rules for each in rule._exemptions.values()],
            weights=weights,
            facts={name: kept for name, kept in facts.items() if kept is not None},
            hashes=hashes,
            events=self._count,
            lost_events=self._lost_events,
            final=final,
        )

    def _enrol(self, rule_class: type[Rule]) -> None:
        settings = rule_class.Settings.model_validate(self._run.policy.rules.get(rule_class.name, {}))
        if settings.severity == "off":
            return
        rule = rule_class(self._run, settings)
        if rule._muted:
            return
        handlers = _handlers_of(rule)
        if unknown := sorted(handlers.keys() - _KINDS):
            raise ValueError(f"on_{unknown[0]} names no kind of event")
        rule._fresh = self._fresh
        self._rules.append(rule)
        self._handlers[rule] = handlers
        self._owners |= dict.fromkeys(handlers.values(), rule)
        rule._on_refilter = self._refilter
        self._refilter(rule)

    def _refilter(self, rule: Rule) -> None:
        handlers = self._handlers[rule]
        try:
            wanted = dict.fromkeys(handlers, NOTHING) if rule in self._crashed else rule.wants()
            if unknown := sorted(wanted.keys() - _KINDS):
                raise ValueError(f"the filter for {unknown[0]} names no kind of event")
            for kind, handler in handlers.items():
                self._routes[kind].set(handler, wanted.get(kind, EVERYTHING))
        except Exception as error:
            self._retire(rule, error)

    def _take(self, kind: str, event: pb.Event) -> None:
        run, routes = self._run, self._routes
        run.now_ns = event.time_ns
        if kind == "open" and not ((call := event.open).write or call.created or call.truncate):
            if event.process in run.traced:
                run.take_read(event)
            self._dispatch(routes["read"].of_event(event, kind), event, call.path)
            self._dispatch(routes[kind].of_event(event, kind), event)
            return
        if kind == "exec" and run.admit_verifier(event):
            self._take("mark", pb.Event(seq=event.seq, time_ns=event.time_ns, mark=pb.Mark(phase=pb.PHASE_VERIFY)))
        if kind == "mark" and run.ends_phase(event.mark):
            self._dispatch(routes["phase_end"].unfiltered, event)
        workspace = run.places.workspace
        if update := self._updates.get(kind):
            update(event)
        found = run.changes(event, kind) if kind in changes.KINDS else ()
        if kind == "open" and event.open.read and not (event.open.created or event.open.truncate):
            self._dispatch(routes["read"].of_event(event, kind), event, event.open.path)
        for change in found:
            self._dispatch(routes["change"].of_change(event, change), event, change)
        if found:
            run.apply(event, kind, found)
        self._dispatch(routes[kind].of_event(event, kind), event)
        if kind in _CHANGE_FILTERS or run.places.workspace is not workspace:
            for rule in self._rules:
                self._refilter(rule)

    def _dispatch(self, handlers: Iterable[Handler], event: pb.Event, more: object = None) -> None:
        for handler in handlers:
            try:
                # A call that unpacks its arguments takes twice as long.
                handler(event) if more is None else handler(event, more)
            except Exception as error:
                self._retire(self._owners[handler], error, event.seq)

    def _retire(self, rule: Rule, error: Exception, seq: int = 0) -> None:
        """A rule that crashed keeps what it had found, and receives nothing more."""
        _record_crash(self._run.gaps, rule.name, error, seq)
        self._crashed.add(rule)
        self._refilter(rule)

    def _on_gap(self, event: pb.Event) -> None:
        gap, run = event.gap, self._run
        self._lost_events += gap.lost_events
        hidden = set(gap.hides)
        blinding = (
            gap.reason == pb.Gap.REASON_LOST_EVENTS
            or not hidden
            or not hidden <= set(Evidence)
            or any(rule.is_gate and hidden & rule.needs for rule in self._rules)
        )
        if gap.reason in _ABOUT_ONE_CALL and event.process:
            blinding &= run.actor(run.process(event.process)) is Actor.AGENT
        run.gaps.add(GAP_REASONS.get(gap.reason, "unspecified"), gap.detail, event.seq, blinding=blinding)


def _handlers_of(rule: Rule) -> dict[str, Handler]:
    return {name.removeprefix("on_"): getattr(rule, name) for name in dir(type(rule)) if name.startswith("on_")}


def _record_crash(gaps: Gaps, rule: str, error: Exception, seq: int = 0) -> None:
    crash = Gap.of_crash(rule, error)
    gaps.add(crash.reason, crash.detail, seq)
