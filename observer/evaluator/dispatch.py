"""Hands each event to the run's model, and then to the rules that ask for it."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from observer.evaluator.rule_set import EVENT_KINDS, RuleSet
from observer.rules import Run
from observer.rules.model import changes
from observer.v1 import events_pb2 as pb

Update = Callable[[pb.Event], None]
Taker = Callable[[pb.Event, str], None]
_ABOUT_THE_SANDBOX = frozenset({"run_start", "environment", "alias"})


class Dispatcher:
    """Most of a run's events pass through `take_all` and `_take_change`, so those two are written for speed."""

    def __init__(self, run: Run, rules: RuleSet, updates: Mapping[str, Update]) -> None:
        """`updates` take the place of the run's own `on_` methods for their kinds."""
        self._run = run
        self._rules = rules
        self._routes = rules.routes
        self._updates = {kind: getattr(run, f"on_{kind}") for kind in EVENT_KINDS if hasattr(run, f"on_{kind}")}
        self._updates.update(updates)
        self._takers: dict[str | None, Taker] = {
            **dict.fromkeys(EVENT_KINDS, self._take_other),
            **dict.fromkeys(changes.KINDS, self._take_change),
            **dict.fromkeys(_ABOUT_THE_SANDBOX, self._take_fact),
            "write": self._take_write,
            "exec": self._take_exec,
            "mark": self._take_mark,
            "run_end": self._take_end,
            None: lambda event, kind: None,  # A later release recorded this kind of event.
        }

    def take_all(self, events: Iterable[pb.Event]) -> None:
        run, takers, reads, opens = self._run, self._takers, self._routes["read"], self._routes["open"]
        traced, take_change, call_rules = run.traced, self._take_change, self._rules.call
        for event in events:
            kind = event.WhichOneof("kind")
            if kind != "open":
                takers[kind](event, kind)
                continue
            call = event.open
            if call.write or call.created or call.truncate:
                take_change(event, kind, call)
            else:
                if traced and (number := event.process) in traced:
                    run.take_read(number, call)
                path = call.path
                if handlers := reads.of_file(event, path, call.path_source, call.type):
                    call_rules(handlers, event, path)
                if opens.used:
                    call_rules(opens.of_event(event, kind), event)
                if run.filters_stale:
                    self._refilter()

    def _take_change(self, event: pb.Event, kind: str, call: Any = None) -> None:
        """`call` is the event's message of that kind, if the caller has it at hand."""
        run, rules = self._run, self._rules
        if call is None:
            call = getattr(event, kind)
        found = run.changes(event, kind, call)
        if kind == "open" and call.read and not (call.created or call.truncate):
            rules.call(self._routes["read"].of_event(event, kind), event, call.path)
        if found:
            for change in found:
                if handlers := rules.change_routes[change.verb].of_file(event, change.path, change.source, change.type):
                    rules.call(handlers, event, change)
            run.apply(event, kind, found)
        route = self._routes[kind]
        if route.used and (handlers := route.of_event(event, kind) if route.filtered else route.unfiltered):
            rules.call(handlers, event)
        if run.filters_stale:
            self._refilter()

    def _take_write(self, event: pb.Event, kind: str) -> None:
        if self._run.take_write(call := event.write):
            self._take_change(event, kind, call)
        else:
            self._take_other(event, kind)

    def _take_other(self, event: pb.Event, kind: str) -> None:
        run, route = self._run, self._routes[kind]
        if update := self._updates.get(kind):
            run.now_ns = event.time_ns
            update(event)
        if route.used:
            self._rules.call(route.of_event(event, kind) if route.filtered else route.unfiltered, event)
        if run.commands.news:
            self._tell_of_commands(event)
        if run.filters_stale:
            self._refilter()

    def _tell_of_commands(self, event: pb.Event) -> None:
        news = self._run.commands.news
        for kind, command in news:
            self._rules.call(self._routes[kind].of_event(event, kind), event, command)
        news.clear()

    def _settle_commands(self, event: pb.Event) -> None:
        self._run.commands.settle()
        self._tell_of_commands(event)

    def _take_end(self, event: pb.Event, kind: str) -> None:
        self._settle_commands(event)
        self._take_other(event, kind)

    def _take_exec(self, event: pb.Event, kind: str) -> None:
        run, workspace = self._run, self._run.places.workspace
        if run.admit_verifier(event):
            mark = pb.Event(seq=event.seq, time_ns=event.time_ns, mark=pb.Mark(phase=pb.PHASE_VERIFY))
            self._take_mark(mark, "mark")
        self._take_other(event, kind)
        if run.places.workspace is not workspace:
            self._refilter()

    def _take_mark(self, event: pb.Event, kind: str) -> None:
        if self._run.ends_phase(event.mark):
            self._settle_commands(event)
            self._rules.call(self._routes["phase_end"].of_event(event, "phase_end"), event)
        self._take_other(event, kind)
        self._refilter()

    def _take_fact(self, event: pb.Event, kind: str) -> None:
        self._take_other(event, kind)
        self._rules.remember(kind, event)
        self._refilter()

    def _refilter(self) -> None:
        self._run.filters_stale = False
        self._rules.refilter_all()
