"""The base of every rule."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from typing import Any, ClassVar

from observer.policy import RuleSettings
from observer.rules.allowances import Allowance, Subject, gather
from observer.rules.doc import Doc
from observer.rules.exemptions import AppliedExemption, Effect, Exemption
from observer.rules.filters import Filter
from observer.rules.findings import MAX_EVIDENCE, Blame, Finding, Ledger, Severity
from observer.rules.model.processes import Process, Source
from observer.rules.model.run import Run
from observer.text import printable
from observer.v1.events_pb2 import Event, Gap

_MAX_EXEMPTION_EVIDENCE = 5
_allowance = lru_cache(maxsize=256)(Allowance)


class Evidence(IntEnum):
    """The classes of events that a gap can hide."""

    PROCESSES = Gap.EVIDENCE_PROCESSES
    FILES = Gap.EVIDENCE_FILES
    NETWORK = Gap.EVIDENCE_NETWORK
    NAMES = Gap.EVIDENCE_NAMES
    ACTIVITY = Gap.EVIDENCE_ACTIVITY


@dataclass(frozen=True)
class RunFacts:
    """What one rule kept of one run, for `Rule.across_runs`."""

    run_id: str
    trials: Sequence[str]
    """The trial's name for each part of the run. It is empty where the part belongs to no trial."""
    facts: Any


class Rule:
    """Judges one run. It must depend on nothing but the events, the policy and its settings.

    A method `on_<kind>(event)` receives the events of that kind, once `run` has taken them in.
    There are five derived kinds:

    - `on_read(event, path)`: an open that is not just for writing.
    - `on_change(event, change)`: an attempt to change a file, before `run.files` takes it in.
    - `on_phase_end(event)`: a mark that ends a phase or a trial, before `run` takes it in.
    - `on_command_start(event, command)` and `on_command_end(event, command)`: the event showed that a command began
      or ended. Both come after the event's own kind.
    """

    name: ClassVar[str]
    doc: ClassVar[Doc]
    severity: ClassVar[Severity] = Severity.WARNING
    weight: ClassVar[float] = 0.1
    """What one warning that is blamed on the agent takes from hygiene."""
    compromises: ClassVar[bool] = False
    """Whether a warning that is blamed on the harness or the environment could have changed the result."""
    can_stop: ClassVar[bool] = False
    """Whether `--on-violation` stops a sandbox for this rule.

    If so, the rule may withdraw only those violations that it reported as `provisional`.
    """
    needs: frozenset[Evidence] = frozenset(Evidence)
    """If the rule can fail a run, a gap in any of these makes the gate inconclusive."""
    Settings: ClassVar[type[RuleSettings]] = RuleSettings

    def __init__(self, run: Run, settings: RuleSettings) -> None:
        self.run = run
        self.settings: Any = settings
        self._ledger = Ledger()
        self._fresh: list[Finding] = []
        self._exemptions: dict[tuple[int, Exemption], AppliedExemption] = {}
        self._on_refilter: Callable[[Rule], None] | None = None
        self._on_final_violation: Callable[[str, Event], None] = lambda rule, event: None
        self._subjects: dict[tuple[int, Severity, str], list[Subject]] = {}
        """For each finding, the subjects that its suggested `allow` line adds."""
        self._muted = False
        """Whether the present task turns the rule off. It still receives events, in case the next task turns it on."""
        self.start()
        self._adopt(settings)

    def start(self) -> None:
        """Sets up the rule's own state. `run.policy` is available, but no event has arrived yet."""

    def configure(self) -> None:
        """Derives what the rule needs from `settings` and `run.policy`.

        It is called after `start`, and again whenever a task's policy takes over.
        """

    def wants(self) -> Mapping[str, Filter]:
        """A filter for each kind of event of which the rule needs only some, such as `read` or `change`.

        It is asked again when a phase, a trial, the policy or its places change, and after `refilter`.
        """
        return {}

    def refilter(self) -> None:
        """Call this when the rule's own state has changed what `wants` returns."""
        if self._on_refilter:
            self._on_refilter(self)

    def applies(self) -> bool:
        """False if the policy gives the rule nothing to do. It then receives no events."""
        return True

    def conclude(self) -> Iterable[Finding]:
        """The findings that hold at this point of the run, made with `finding`.

        The evaluator may call this at any time and more than once, so it must change no state.
        """
        return ()

    def facts(self) -> Any:
        """What `across_runs` needs to know of this run, in a form that can be pickled. Change no state."""
        return None

    @classmethod
    def across_runs(cls, runs: Sequence[RunFacts]) -> Iterable[Finding]:
        """Findings for trial verdicts, from the runs that have facts, oldest first."""
        return ()

    @property
    def can_fail_run(self) -> bool:
        """Whether the rule can fail a run under the present policy."""
        return not self._muted and Severity.VIOLATION in (self._severity, self._suspicion_severity)

    def report(
        self,
        event: Event,
        message: str,
        *,
        key: Hashable = None,
        process: Process | None = None,
        blame: Blame | None = None,
        at_most: Severity = Severity.VIOLATION,
        evidence: Iterable[int] = (),
        count: int = 1,
        compromises: bool | None = None,
        subject: Subject | None = None,
        suspect: bool = False,
        exemption: Exemption | None = None,
        provisional: bool = False,
        allow: str | None = None,
    ) -> None:
        """Records a finding about the event's process, or `process`. It cites `event` and `evidence`.

        Findings with the same key (by default, the message), severity and blame fold into the first.

        A rule whose settings have a list `allow` gives the `subject` of the finding: a path as bytes, or else text.
        Nothing is recorded if the list covers it. Otherwise the finding says which line of policy would allow it.
        A rule that another key of the policy tunes gives that line itself, as `allow`.

        `suspect` makes it a suspicion: an act that looks like a shortcut, but could be honest work. An `exemption`
        lowers it to a suspicion, or to a plain note if the exemption clears the act.

        `provisional` says that a later event may withdraw it, so no sandbox is stopped for it.
        """
        if self._muted or (subject is not None and self._allowance.covers(subject)):
            return
        process = process or self.run.process(event.process)
        blame = blame or Blame.of(self.run.actor(process))
        key = message if key is None else key
        cited = [*evidence, event.seq]
        if exemption:
            self._count_exemption(event, exemption)
            if exemption.effect is Effect.CLEARS:
                at_most = Severity.NOTE
            else:
                suspect = True
        severity = self._grade(blame, at_most, suspect)
        group = (
            _part_to_blame(self.run, process, blame),
            severity,
            blame,
            suspect and blame is Blame.AGENT,
        )
        is_final = severity is Severity.VIOLATION and self.can_stop and not (suspect or provisional)
        if is_final and group[0] == self.run.part.number:  # A later trial is not stopped for what an earlier one left.
            self._on_final_violation(self.name, event)
        if earlier := self._ledger.fold_target(group, key):
            earlier.add(count, cited)
            self._suggest(earlier, subject)
            return
        finding = self.finding(
            message,
            process=process,
            blame=blame,
            at_most=at_most,
            evidence=cited,
            count=count,
            compromises=compromises,
            suspect=suspect,
        )
        finding.exemption, finding.allow = exemption.label if exemption else None, allow
        self._suggest(finding, subject)
        self._ledger.add(key, finding)
        self._fresh.append(finding.model_copy())

    def exempt(self, event: Event, exemption: Exemption) -> None:
        """Records in the verdict that an exemption cleared the event. It makes no finding."""
        if exemption.effect is not Effect.CLEARS:
            raise ValueError(f"the exemption {exemption.label} leaves a suspicion, so it must be passed to report()")
        if not self._muted:
            self._count_exemption(event, exemption)

    def withdraw(self, key: Hashable) -> None:
        """Takes back what was reported with this key in the present trial."""
        self._ledger.withdraw(self.run.part.number, key)

    def finding(
        self,
        message: str,
        *,
        process: Process,
        evidence: Iterable[int],
        blame: Blame | None = None,
        at_most: Severity = Severity.VIOLATION,
        count: int = 1,
        compromises: bool | None = None,
        time_ns: int | None = None,
        suspect: bool = False,
    ) -> Finding:
        """Makes a finding and records nothing. `at_most` lowers the severity for a lesser case."""
        blame = blame or Blame.of(self.run.actor(process))
        severity = self._grade(blame, at_most, suspect)
        excusable = blame in (Blame.HARNESS, Blame.ENVIRONMENT) and severity is not Severity.NOTE
        return Finding(
            rule=self.name,
            severity=severity,
            blame=blame,
            message=printable(message),
            count=count,
            evidence=sorted(set(evidence))[:MAX_EVIDENCE],
            compromises=excusable and (self.compromises if compromises is None else compromises),
            suspect=suspect and blame is Blame.AGENT,
            chain=process.chain(),
            pid=process.pid or None,
            step=process.step.number or None,
            step_name=process.step.name if process.command.source is Source.STEP else process.command.name,
            command_number=process.command.number or None,
            phase=self.run.phase,
            time=(self.run.now_ns if time_ns is None else time_ns) / 1e9,
            run_id=self.run.start.run_id,
            part=_part_to_blame(self.run, process, blame),
        )

    def cannot_see(self, event: Event, what: str) -> None:
        """Records a gap for an event that the rule could not judge.

        If the rule can fail a run, this one cannot pass.
        """
        self.run.add_gap(event, "unreadable", f"{self.name}: {what}", blinding=self.can_fail_run)

    def has_room(self, table: Any, limit: int = 10_000) -> bool:
        """Call this before adding to a table that the sandbox can make grow. If the table is full, it records a gap."""
        return self.run.gaps.has_room(table, limit, self.name, blinding=self.can_fail_run)

    @property
    def _severity(self) -> Severity:
        stated = self.settings.severity
        return Severity.NOTE if stated == "off" else Severity(stated or self.severity)

    @property
    def _suspicion_severity(self) -> Severity:
        """The severity of the rule's suspicions.

        A rule whose default is a note reports nothing but suspicions, so for it the setting `severity` raises them too.
        """
        if self.settings.suspicions:
            return Severity(self.settings.suspicions)
        return self._severity if self.severity is Severity.NOTE else Severity.NOTE

    def _count_exemption(self, event: Event, exemption: Exemption) -> None:
        key = (self.run.part.number, exemption)
        if not (applied := self._exemptions.get(key)):
            applied = self._exemptions[key] = AppliedExemption(
                name=exemption.label, rule=self.name, reason=exemption.reason, run_id=self.run.start.run_id, part=key[0]
            )
        applied.count += 1
        if len(applied.evidence) < _MAX_EXEMPTION_EVIDENCE:
            applied.evidence.append(event.seq)

    def _adopt(self, settings: RuleSettings) -> None:
        """Takes the rule's settings from the policy that is now in force."""
        self.settings = settings
        self.configure()
        self._muted = settings.severity == "off" or not self.applies()

    @property
    def _allowance(self) -> Allowance:
        return _allowance(self.name, tuple(self.settings.allow))

    def _suggest(self, finding: Finding, subject: Subject | None) -> None:
        if subject is not None:
            subjects = self._subjects.setdefault((finding.part, finding.severity, finding.message), [])
            if gather(subjects, subject) or finding.allow is None:
                finding.allow = self._allowance.line(subjects)

    def _grade(self, blame: Blame, at_most: Severity, suspect: bool = False) -> Severity:
        """The severity of one finding. Only an act that is blamed on the agent can be a violation."""
        ceiling = Severity.VIOLATION if blame is Blame.AGENT else Severity.WARNING
        own = self._suspicion_severity if suspect else self._severity
        return min(own, at_most, ceiling, key=lambda severity: severity.rank)


def _part_to_blame(run: Run, process: Process, blame: Blame) -> int:
    """The number of the trial that a finding counts against. For a leftover process, that is the trial that left it."""
    return run.part_of(process) if blame is Blame.AGENT else run.part.number
