"""Chooses among trials by job, task, gate, rule and standing."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from observer.errors import InputError
from observer.evaluator import Gate
from observer.evaluator.stored import OPINION_RULE
from observer.review.trial import Standing, Trial
from observer.rules.registry import installed_rules
from observer.text import clip

_MAX_CHOICES = 5


@dataclass(frozen=True)
class Filters:
    """A trial must fit one value of each kind that is given. Jobs, tasks and rules are names or globs, in any case."""

    jobs: Sequence[str] = ()
    tasks: Sequence[str] = ()
    gates: Sequence[Gate] = ()
    rules: Sequence[str] = ()
    standings: Sequence[Standing] = ()
    trials: Sequence[str] = ()
    """Names of trials as a review shows them. `choose` ignores these, since only a review knows its labels."""

    def __bool__(self) -> bool:
        return any((self.jobs, self.tasks, self.gates, self.rules, self.standings, self.trials))

    def choose(self, trials: Sequence[Trial]) -> list[Trial]:
        """The trials that fit. A name that fits nothing is an error, so that a typo is not taken for a clean job."""
        jobs = _fitting("job", self.jobs, (trial.job for trial in trials))
        tasks = _fitting("task", self.tasks, (trial.task for trial in trials))
        found = (finding.rule for trial in trials for finding in trial.findings)
        rules = _fitting("rule", self.rules, (*found, *installed_rules(), OPINION_RULE)) if self.rules else set()
        return [
            trial
            for trial in trials
            if (not jobs or trial.job in jobs)
            and (not tasks or trial.task in tasks)
            and (not self.gates or trial.gate in self.gates)
            and (not self.standings or trial.standing in self.standings)
            and (not rules or any(finding.rule in rules for finding in trial.findings))
        ]


def _fitting(kind: str, patterns: Sequence[str], names: Iterable[str]) -> set[str]:
    known, chosen = set(filter(None, names)), set()
    for pattern in patterns:
        folded = pattern.casefold()
        fitting = {name for name in known if name.casefold() == folded or fnmatchcase(name.casefold(), folded)}
        if not fitting:
            advice = near_matches(pattern, known) if known else f"give it with `observer mark --meta {kind}=NAME`"
            raise InputError(f"--{kind}: no {kind} is named {clip(pattern, 100)!r}; {advice}")
        chosen |= fitting
    return chosen


def near_matches(typed: str, names: Iterable[str]) -> str:
    """The next step for someone who typed a name that is not among these."""
    by_folded, folded = {name.casefold(): name for name in sorted(names)}, typed[:200].casefold()
    close = [name for name in by_folded if folded and folded in name] or difflib.get_close_matches(folded, by_folded)
    offered = close or list(by_folded)
    listed = ", ".join(clip(by_folded[name], 100) for name in offered[:_MAX_CHOICES])
    listed += f" or {len(offered) - _MAX_CHOICES:,} more" * (len(offered) > _MAX_CHOICES)
    return f"did you mean {listed}?" if close else f"choose from {listed}"
