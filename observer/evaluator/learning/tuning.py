"""Tunes the rules of a draft, as narrowly as it can, until the runs that it is learned from pass."""

import glob
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from observer.evaluator.verdict import Verdict
from observer.policy import parse_policy
from observer.policy.merging import Keys
from observer.rules import Finding, Severity


class _Excuse(NamedTuple):
    task: str
    """The task that the change is for. Empty if it is for every task."""
    rule: str
    lowered: bool
    message: str


def allow_list(finding: Finding) -> list[str]:
    """The rule's own `allow` list, as the finding's line of policy has it. Empty if that line sets another key."""
    return list(parse_policy(finding.allow).rules.get(finding.rule, {}).get("allow", ())) if finding.allow else []


class Tuning:
    """A draft's `rules` and `tasks`, and why each was changed."""

    def __init__(self, rules: dict[str, Keys], tasks: dict[str, Keys]) -> None:
        self.rules = rules
        self.tasks = tasks
        self._excuses: dict[_Excuse, None] = {}

    def excuse(self, verdicts: Iterable[Verdict], *, by_task: bool, narrowly: bool) -> bool:
        """Allows each violation with its own `allow` line, or else lowers its rule. Returns whether there was any."""
        found = [
            (glob.escape(verdict.parts[finding.part].meta.get("task", "")) if by_task else "", finding)
            for verdict in verdicts
            for finding in verdict.findings
            if finding.severity is Severity.VIOLATION
        ]
        for task, finding in found:
            self._excuse(task, finding, narrowly and bool(allow_list(finding)))
        return bool(found)

    def reasons(self, key: str, name: str) -> Iterator[str]:
        """Why an entry of `rules` or of `tasks` is as it is."""
        for each in self._excuses:
            if (key, name) == (("tasks", each.task) if each.task else ("rules", each.rule)):
                yield f"{'Lowered' if each.lowered else 'Allowed'} so that the runs pass: {each.message}"

    def doubts(self) -> Iterator[str]:
        for each in self._excuses:
            did = f"lowered {each.rule} to a warning" if each.lowered else f"allowed an act under {each.rule}"
            yield f"{did}; make sure that this was honest: {each.message}"

    def _excuse(self, task: str, finding: Finding, narrowly: bool) -> None:
        rules = self.tasks.setdefault(task, {}).setdefault("rules", {}) if task else self.rules
        settings = rules.setdefault(finding.rule, {})
        if narrowly:
            settings["allow"] = list(dict.fromkeys([*settings.get("allow", ()), *allow_list(finding)]))
        else:
            settings["severity"] = "warning"
        self._excuses[_Excuse(task, finding.rule, not narrowly, finding.message)] = None
