"""Findings, and the ledger that merges repeats of a finding into one."""

from collections.abc import Hashable, Iterator
from enum import StrEnum
from typing import Any

from pydantic import BaseModel, ConfigDict

from observer.rules.model.processes import Actor, Phase

MAX_EVIDENCE = 20
MAX_FINDINGS = 100
"""The most findings that are kept for each rule, severity, blame and trial. Further ones are merged into the last."""


class Severity(StrEnum):
    NOTE = "note"
    WARNING = "warning"
    VIOLATION = "violation"

    @property
    def rank(self) -> int:
        return _RANKS[self]


_RANKS = {severity: rank for rank, severity in enumerate(Severity)}


class Blame(StrEnum):
    AGENT = "agent"
    HARNESS = "harness"
    ENVIRONMENT = "environment"
    UNKNOWN = "unknown"

    @classmethod
    def of(cls, actor: Actor) -> "Blame":
        """The verifier is a part of the harness."""
        return cls.HARNESS if actor is Actor.VERIFIER else cls(actor.value)


class Finding(BaseModel):
    """One thing that a rule found. If it happened several times, the process and the time are those of the first."""

    model_config = ConfigDict(defer_build=True)

    rule: str
    severity: Severity
    blame: Blame
    message: str
    count: int = 1
    evidence: list[int] = []
    """Sequence numbers of events: the first 20."""
    compromises: bool = False
    """Whether the fault is not the agent's, and could have changed the trial's result."""
    suspect: bool = False
    """Whether the finding is a suspicion. A suspicion is a note, unless the policy raises it."""
    exemption: str | None = None
    """The name of the exemption that made the finding milder, if one did."""
    allow: str | None = None
    """The narrowest line of policy that would allow the act, if there is one."""
    chain: list[str] = []
    """Command lines, from the command down to the process concerned, as they were when it acted."""
    pid: int | None = None
    step: int | None = None
    step_name: str | None = None
    command_number: int | None = None
    """The number of the command that the process worked for. `Verdict.commands` lists the agent's commands."""
    phase: Phase = Phase.AGENT
    time: float = 0
    """Seconds since the Unix epoch."""
    run_id: str = ""
    part: int = 0
    """Which of the run's trials it belongs to, from 0."""

    @property
    def label(self) -> str:
        """What views call the finding: its severity, or "suspicion"."""
        return "suspicion" if self.suspect and self.severity is Severity.NOTE else self.severity.value

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def add(self, count: int, evidence: list[int]) -> None:
        self.count += count
        if len(self.evidence) < MAX_EVIDENCE:
            self.evidence = sorted({*self.evidence, *evidence})[:MAX_EVIDENCE]


Group = tuple[int, Severity, Blame, bool]
"""A trial's number, a severity, a blame, and whether the findings are suspicions."""
_THE_REST = object()


class Ledger:
    """One rule's findings. Each group has its own cap, so that no flood of notes can hide anything worse."""

    def __init__(self) -> None:
        self._groups: dict[Group, dict[Hashable, Finding]] = {}

    def __iter__(self) -> Iterator[Finding]:
        return (finding for group in self._groups.values() for finding in group.values())

    def fold_target(self, group: Group, key: Hashable) -> Finding | None:
        """The existing finding into which a new one with this key would be merged, if there is one."""
        findings = self._groups.get(group, {})
        if key not in findings and len(findings) >= MAX_FINDINGS:
            if _THE_REST not in findings:
                # The last finding now stands for all further ones too, so its own key must no longer withdraw it.
                findings[_THE_REST] = findings.popitem()[1]
            return findings[_THE_REST]
        return findings.get(key)

    def add(self, key: Hashable, finding: Finding) -> None:
        self._groups.setdefault((finding.part, finding.severity, finding.blame, finding.suspect), {})[key] = finding

    def withdraw(self, part: int, key: Hashable) -> None:
        for group, findings in self._groups.items():
            if group[0] == part:
                findings.pop(key, None)
