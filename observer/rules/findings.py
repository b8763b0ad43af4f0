"""What rules find, and the ledger in which repeats fold."""

from collections.abc import Hashable, Iterator
from enum import StrEnum
from typing import Any

from pydantic import BaseModel, ConfigDict

from observer.rules.model.processes import Actor, Phase

MAX_EVIDENCE = 20
MAX_FINDINGS = 100
"""For each rule, severity, blame and trial. Further ones fold into the last."""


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
    """One fault. The place and time are those of its first occurrence."""

    model_config = ConfigDict(defer_build=True)

    rule: str
    severity: Severity
    blame: Blame
    message: str
    count: int = 1
    evidence: list[int] = []
    """Sequence numbers of events: the first 20."""
    compromises: bool = False
    """It is not the agent's fault, and could have changed the result."""
    suspect: bool = False
    """It looks like a shortcut, but could be honest work. It is a note unless the policy raises suspicions."""
    exemption: str | None = None
    """The name of the exemption that kept it from being worse."""
    allow: str | None = None
    """The narrowest line of policy that would allow it, if one would."""
    chain: list[str] = []
    """Command lines, from the command down to the process concerned, as they were when it acted."""
    pid: int | None = None
    step: int | None = None
    step_name: str | None = None
    command_number: int | None = None
    """That of the command that the process worked for. The verdict lists the agent's."""
    phase: Phase = Phase.AGENT
    time: float = 0
    """Seconds since the Unix epoch."""
    run_id: str = ""
    part: int = 0
    """Which of the run's trials it belongs to, from 0."""

    @property
    def label(self) -> str:
        """What views call it: its severity, or "suspicion"."""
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
        """The finding that one more with this key would fold into."""
        findings = self._groups.get(group, {})
        if key not in findings and len(findings) >= MAX_FINDINGS:
            if _THE_REST not in findings:
                # It stands for many from now on, so its own key must no longer withdraw it.
                findings[_THE_REST] = findings.popitem()[1]
            return findings[_THE_REST]
        return findings.get(key)

    def add(self, key: Hashable, finding: Finding) -> None:
        self._groups.setdefault((finding.part, finding.severity, finding.blame, finding.suspect), {})[key] = finding

    def withdraw(self, part: int, key: Hashable) -> None:
        for group, findings in self._groups.items():
            if group[0] == part:
                findings.pop(key, None)
