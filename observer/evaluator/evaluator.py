"""Hands each event to the run's model and to the rules that ask for it."""

import functools
import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from observer.evaluator.summary import summarize
from observer.evaluator.verdict import Hashes, Verdict
from observer.events.messages import GAP_REASONS
from observer.policy import Policy
from observer.policy.catalog import installed_rules
from observer.rules import Actor, Evidence, Finding, Rule, Run
from observer.rules.hints import ReadHint
from observer.rules.model import changes
from observer.rules.model.changes import UNPLACED
from observer.rules.model.gaps import Gap, Gaps
from observer.v1 import events_pb2 as pb

_KINDS = {field.name for field in pb.Event.DESCRIPTOR.oneofs_by_name["kind"].fields} | {"read", "change", "phase_end"}
_ABOUT_ONE_CALL = (pb.Gap.REASON_UNRESOLVED_PATH, pb.Gap.REASON_UNREADABLE, pb.Gap.REASON_IO_URING)

_CHANGING_HINTS = frozenset({"run_start", "mark", "alias", "link", "rename", "exec"})
_BLOCK_DEVICE = pb.FILE_TYPE_BLOCK_DEVICE
Handler = Callable[..., None]
Screen = tuple[tuple[bytes, ...], tuple[bytes, ...], Callable[[bytes], object]]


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
        self._handlers: dict[str, tuple[Handler, ...]] = defaultdict(tuple)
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
        self._readers = [self._owners[handler] for handler in self._handlers["read"]]
        self._screen = self._screen_of_reads()

    def feed(self, events: Iterable[pb.Event]) -> list[Finding]:
        """Takes the next events, and returns the findings that they brought. A rule may later withdraw one."""
        return self.feed_batch(pb.Batch(events=events))

    def feed_batch(self, batch: pb.Batch) -> list[Finding]:
        """The same as `feed`, with no copy."""
        events = batch.events
        if not events:
            return []
        # Batches concatenate on the wire, so the hash does not depend on where they were cut.
        self._digest.update(batch.SerializeToString(deterministic=True))
        take, wants_opens = self._take, bool(self._handlers["open"])
        starts, ends, search = self._screen
        for event in events:
            kind = event.WhichOneof("kind")
            if kind == "open" and not wants_opens:
                call = event.open
                if not (call.write or call.created or call.truncate or call.type == _BLOCK_DEVICE):
                    path = call.path
                    if not (
                        path.startswith(starts) or path.endswith(ends) or search(path) or call.path_source in UNPLACED
                    ):
                        continue
            if kind is not None:
                take(kind, event)
                if kind in _CHANGING_HINTS:
                    starts, ends, search = self._screen = self._screen_of_reads()
        self._run.now_ns = events[-1].time_ns
        self._count += len(events)
        self._last_seq = events[-1].seq
        fresh = self._fresh[:]
        self._fresh.clear()
        return fresh

    def tap(self, kind: str, listener: Callable[[pb.Event], None]) -> None:
        """Passes events of a kind to a listener too, which saves it a pass of its own. It must not raise."""
        self._handlers[kind] += (listener,)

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
        if not rule.applies():
            return
        handlers = _handlers_of(rule)
        if unknown := sorted(handlers.keys() - _KINDS):
            raise ValueError(f"on_{unknown[0]} names no kind of event")
        rule._fresh = self._fresh
        self._rules.append(rule)
        for kind, handler in handlers.items():
            self._handlers[kind] += (handler,)
            self._owners[handler] = rule

    def _screen_of_reads(self) -> Screen:
        return _screen(tuple(rule._read_hint() for rule in self._readers))

    def _take(self, kind: str, event: pb.Event) -> None:
        self._run.now_ns = event.time_ns
        if kind == "open" and not ((call := event.open).write or call.created or call.truncate):
            self._dispatch("read", event, call.path)
            self._dispatch(kind, event)
            return
        if kind == "exec" and self._run.admit_verifier(event):
            self._take("mark", pb.Event(seq=event.seq, time_ns=event.time_ns, mark=pb.Mark(phase=pb.PHASE_VERIFY)))
        if kind == "mark" and self._run.ends_phase(event.mark):
            self._dispatch("phase_end", event)
        if update := self._updates.get(kind):
            update(event)
        found = self._run.changes(event, kind) if kind in changes.KINDS else ()
        if kind == "open" and event.open.read and not (event.open.created or event.open.truncate):
            self._dispatch("read", event, event.open.path)
        for change in found:
            self._dispatch("change", event, change)
        if found:
            self._run.apply(event, kind, found)
        self._dispatch(kind, event)

    def _dispatch(self, kind: str, event: pb.Event, more: object = None) -> None:
        for handler in self._handlers[kind]:
            try:
                # A call that unpacks its arguments takes twice as long.
                handler(event) if more is None else handler(event, more)
            except Exception as error:
                self._retire(handler, error, event)

    def _retire(self, handler: Handler, error: Exception, event: pb.Event) -> None:
        """A rule that crashed keeps what it had found, and receives nothing more."""
        rule = self._owners[handler]
        _record_crash(self._run.gaps, rule.name, error, event.seq)
        self._crashed.add(rule)
        for kind, handlers in self._handlers.items():
            self._handlers[kind] = tuple(handler for handler in handlers if self._owners.get(handler) is not rule)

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


@functools.lru_cache(maxsize=64)
def _screen(hints: tuple[ReadHint, ...]) -> Screen:
    hint = ReadHint.union(hints)
    return hint.starts, hint.ends, hint.searcher()
