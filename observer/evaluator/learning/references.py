"""Turns reference runs into policy: what each task expects, and what its reference shows to be allowed."""

import glob
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from observer.evaluator.learning.expectations import expectations_of, in_common
from observer.evaluator.learning.tuning import allow_list
from observer.evaluator.trial_reader import TrialReader
from observer.policy import Policy
from observer.policy.merging import Keys, merge
from observer.policy.model import Expectations
from observer.recording import Recording
from observer.rules import Finding, Severity
from observer.rules.model.programs import git_words
from observer.rules.registry import installed_rules

_WORKS_ON_HISTORY = frozenset(b"bisect merge rebase cherry-pick revert reflog fsck log filter-branch branch".split())


class _ReferenceTrial(NamedTuple):
    """One trial of a reference run."""

    task: str
    expectations: Expectations
    findings: list[Finding]
    uses_history: bool


@dataclass
class Learned:
    tasks: dict[str, Keys] = field(default_factory=dict)
    """Each task's policy keys, by a glob on its name. `*` holds the keys from references that name no task."""
    doubts: list[str] = field(default_factory=list)
    run_dirs: set[Path] = field(default_factory=set)
    """The runs that served as references."""

    def over(self, policy: Policy) -> Policy:
        """The policy with these keys added. Its own `allow` lists are kept."""
        stated = policy.model_dump(exclude_unset=True)
        for name, keys in self.tasks.items():
            own = policy if name == "*" else policy.for_task(_unescaped(name))
            rules = {
                rule: {"allow": [*own.rules.get(rule, {}).get("allow", ()), *settings["allow"]]}
                for rule, settings in keys.get("rules", {}).items()
            }
            stated = merge(
                stated, keys | {"rules": rules} if name == "*" else {"tasks": {name: keys | {"rules": rules}}}
            )
        return Policy.model_validate(stated)


class _Learner(TrialReader[tuple[Expectations, bool]]):
    def read_trial(self) -> tuple[Expectations, bool]:
        programs = (program for activity in self.run.lineage.all_activities() for program in activity.programs)
        commands = {word for each in programs if each.real_name == b"git" for word in git_words(each.argv)[:1]}
        return expectations_of(self.run), not commands.isdisjoint(_WORKS_ON_HISTORY)


def learn_references(run_dirs: Sequence[Path]) -> Learned:
    learned, by_task = Learned(), defaultdict[str, list[_ReferenceTrial]](list)
    for run_dir in run_dirs:
        for reference in _references_in(run_dir, learned.doubts):
            by_task[reference.task].append(reference)
            learned.run_dirs.add(run_dir)
    for task, references in sorted(by_task.items()):
        keys: Keys = {"expect": in_common([reference.expectations for reference in references])}
        if rules := _allowances(references):
            keys["rules"] = rules
        learned.tasks[glob.escape(task) or "*"] = keys
    return learned


def _references_in(run_dir: Path, doubts: list[str]) -> Iterable[_ReferenceTrial]:
    verdict, of_trials = _Learner.replay(Recording(run_dir), rules=installed_rules().values())
    for number, (expectations, uses_history) in of_trials.items():
        part = verdict.parts[number]
        if verdict.service or not part.left_setup or not any(command.part == number for command in verdict.commands):
            continue
        if part.completion is not None and part.completion < 1:
            doubts.append(f"{run_dir} is not used as a reference, since it earned {part.completion:g} and not 1")
        elif not verdict.coverage.complete:
            doubts.append(f"{run_dir} is not used as a reference: {verdict.coverage.gaps[0].detail}")
        else:
            findings = [finding for finding in verdict.findings if finding.part == number]
            yield _ReferenceTrial(part.meta.get("task", ""), expectations, findings, uses_history)


def _allowances(references: Sequence[_ReferenceTrial]) -> dict[str, Keys]:
    """The `allow` lists that permit what the references did.

    If a reference works from a repository's history, the task is about that history, so an agent may look at all of it.
    """
    entries: dict[str, dict[str, None]] = defaultdict(dict)
    for reference in references:
        for finding in reference.findings:
            if (finding.suspect or finding.severity is Severity.VIOLATION) and (allowed := allow_list(finding)):
                entries[finding.rule] |= dict.fromkeys(allowed)
        if reference.uses_history:
            entries["history-mining"]["*"] = None
    return {rule: {"allow": list(allowed)} for rule, allowed in sorted(entries.items())}


def _unescaped(name: str) -> str:
    return name.replace("[*]", "*").replace("[?]", "?").replace("[[]", "[")
