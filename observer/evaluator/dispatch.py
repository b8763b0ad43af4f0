"""Hands each event to the run's model, and then to the rules that ask for it."""

from collections.abc import Callable, Iterable

from observer.evaluator.rule_set import EVENT_KINDS, RuleSet
from observer.rules import Run
from observer.rules.model import changes
from observer.v1 import events_pb2 as pb

Update = Callable[[pb.Event], None]
_ABOUT_THE_SANDBOX = frozenset({"run_start", "environment", "alias"})
_CHANGE_FILTERS = frozenset({"run_start", "mark", "alias"})


class Dispatcher:
    def __init__(self, run: Run, rules: RuleSet, updates: dict[str, Update]) -> None:
        """`updates` take the place of the run's own `on_` methods for their kinds."""
        self._run = run
        self._rules = rules
        self._updates = {kind: getattr(run, f"on_{kind}") for kind in EVENT_KINDS if hasattr(run, f"on_{kind}")}
        self._updates |= updates

    def take_all(self, events: Iterable[pb.Event]) -> None:
        for event in events:
            if kind := event.WhichOneof("kind"):
                self._take(kind, event)

    def _take(self, kind: str, event: pb.Event) -> None:
        run, routes, call_rules = self._run, self._rules.routes, self._rules.call
        run.now_ns = event.time_ns
        if kind == "open" and not ((call := event.open).write or call.created or call.truncate):
            if event.process in run.traced:
                run.take_read(event)
            call_rules(routes["read"].of_event(event, kind), event, call.path)
            call_rules(routes[kind].of_event(event, kind), event)
            return
        if kind == "exec" and run.admit_verifier(event):
            self._take("mark", pb.Event(seq=event.seq, time_ns=event.time_ns, mark=pb.Mark(phase=pb.PHASE_VERIFY)))
        if kind == "mark" and run.ends_phase(event.mark):
            call_rules(routes["phase_end"].of_event(event, "phase_end"), event)
        workspace = run.places.workspace
        if update := self._updates.get(kind):
            update(event)
        found = run.changes(event, kind) if kind in changes.KINDS else ()
        if kind == "open" and event.open.read and not (event.open.created or event.open.truncate):
            call_rules(routes["read"].of_event(event, kind), event, event.open.path)
        for change in found:
            call_rules(routes["change"].of_change(event, change), event, change)
        if found:
            run.apply(event, kind, found)
        call_rules(routes[kind].of_event(event, kind), event)
        if kind in _ABOUT_THE_SANDBOX:
            self._rules.remember(kind, event)
        if kind in _CHANGE_FILTERS or run.places.workspace is not workspace or run.filters_stale:
            run.filters_stale = False
            self._rules.refilter_all()
