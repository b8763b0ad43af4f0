"""The rules that judge one run, and the routes by which events reach them."""

from collections.abc import Callable, Iterable, Iterator

from observer.evaluator.routing import Handler, Route, for_verb
from observer.events.messages import detached
from observer.rules import EVERYTHING, NOTHING, Filter, Finding, Rule, Run, Verb
from observer.rules.model.gaps import Gap, Gaps
from observer.rules.registry import installed_rules
from observer.v1 import events_pb2 as pb

EVENT_KINDS = frozenset(field.name for field in pb.Event.DESCRIPTOR.oneofs_by_name["kind"].fields)
KINDS = EVENT_KINDS | {"read", "change", "phase_end", "command_start", "command_end"}
_MAX_CONTEXT = 50_000


class RuleSet:
    """The active rules. A rule starts when a policy first gives it something to do, which a task's may do late."""

    def __init__(
        self, run: Run, classes: Iterable[type[Rule]] | None, on_final_violation: Callable[[str, pb.Event], None]
    ) -> None:
        """`classes` replaces the installed rules."""
        self.routes = {kind: Route() for kind in KINDS - {"change"}}
        self.change_routes = {verb: Route() for verb in Verb}
        self.fresh: list[Finding] = []
        """The findings that have not been handed out yet."""
        self.crashed: set[Rule] = set()
        self._run = run
        self._on_final_violation = on_final_violation
        self._all_installed = classes is None
        self._waiting = list(installed_rules().values() if classes is None else classes)
        self._handlers: dict[Rule, dict[str, Handler]] = {}
        self._wanted: dict[tuple[str, Handler], Filter] = {}
        self._owners: dict[Handler, Rule] = {}
        self._context: list[tuple[str, pb.Event]] = []
        self.adopt_policy()

    def __iter__(self) -> Iterator[Rule]:
        return iter(self._handlers)

    def adopt_policy(self) -> None:
        """Brings the rules in line with the run's present policy."""
        stated, gaps = self._run.policy.rules, self._run.gaps
        for name, settings in stated.items() if self._all_installed else ():
            if name not in installed_rules() and settings.get("severity") != "off":
                gaps.add("missing_rule", f"the policy names the rule {name}, which is not installed here")
        for rule in self:
            try:
                rule._adopt(rule.Settings.model_validate(stated.get(rule.name, {})))
            except Exception as error:
                self._retire(rule, error)
        self._waiting = [rule_class for rule_class in self._waiting if not self._try_to_start(rule_class)]

    def remember(self, kind: str, event: pb.Event) -> None:
        """Keeps an event that describes the sandbox, for the rules that start later."""
        wanted = any(hasattr(rule_class, f"on_{kind}") for rule_class in self._waiting)
        if wanted and self._run.gaps.has_room(self._context, _MAX_CONTEXT, "the facts about the sandbox"):
            self._context.append((kind, detached(event)))

    def refilter_all(self) -> None:
        for rule in self:
            self._refilter(rule)

    def call(self, handlers: Iterable[Handler], event: pb.Event, more: object = None) -> None:
        self._run.now_ns = event.time_ns
        for handler in handlers:
            try:
                # A call that unpacks its arguments takes twice as long.
                handler(event) if more is None else handler(event, more)
            except Exception as error:
                self._retire(self._owners[handler], error, event.seq)

    def weights(self) -> dict[str, float]:
        return {rule.name: rule.weight if rule.settings.weight is None else rule.settings.weight for rule in self}

    def _try_to_start(self, rule_class: type[Rule]) -> bool:
        """Starts a rule.

        Returns False if the policy gives it nothing to do yet, so that it must be tried again later.
        """
        try:
            settings = rule_class.Settings.model_validate(self._run.policy.rules.get(rule_class.name, {}))
            if settings.severity == "off" or (rule := rule_class(self._run, settings))._muted:
                return False
            handlers = {name[3:]: getattr(rule, name) for name in dir(rule_class) if name.startswith("on_")}
            if unknown := sorted(handlers.keys() - KINDS):
                raise ValueError(f"on_{unknown[0]} names no kind of event")
        except Exception as error:
            record_crash(self._run.gaps, rule_class.name, error)
            return True
        rule._fresh, rule._on_refilter = self.fresh, self._refilter
        rule._on_final_violation = self._on_final_violation
        self._handlers[rule] = handlers
        self._owners |= dict.fromkeys(handlers.values(), rule)
        now_ns = self._run.now_ns
        for kind, event in self._context:
            if kind in handlers and rule not in self.crashed:
                self.call([handlers[kind]], event)
        self._run.now_ns = now_ns
        self._refilter(rule)
        return True

    def _refilter(self, rule: Rule) -> None:
        handlers = self._handlers[rule]
        try:
            wanted = dict.fromkeys(handlers, NOTHING) if rule in self.crashed else rule.wants()
            if unknown := sorted(wanted.keys() - KINDS):
                raise ValueError(f"the filter for {unknown[0]} names no kind of event")
            for kind, handler in handlers.items():
                self._route(kind, handler, wanted.get(kind, EVERYTHING))
        except Exception as error:
            self._retire(rule, error)

    def _route(self, kind: str, handler: Handler, wanted: Filter) -> None:
        if self._wanted.get((kind, handler)) == wanted:
            return
        self._wanted[kind, handler] = wanted
        if kind != "change":
            self.routes[kind].set(handler, wanted)
            return
        for verb, route in self.change_routes.items():
            route.set(handler, for_verb(wanted, verb))

    def _retire(self, rule: Rule, error: Exception, seq: int = 0) -> None:
        """A rule that crashed keeps what it had found, and receives nothing more."""
        record_crash(self._run.gaps, rule.name, error, seq)
        self.crashed.add(rule)
        self._refilter(rule)


def record_crash(gaps: Gaps, rule: str, error: Exception, seq: int = 0) -> None:
    crash = Gap.of_crash(rule, error)
    gaps.add(crash.reason, crash.detail, seq)
