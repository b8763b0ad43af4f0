"""The trials of a job, their figures, and the lists that need a person's attention."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from observer.evaluator import Verdict
from observer.review.figures import Figures, figures_of
from observer.review.trial import Standing, Trial

LISTED = (Standing.CHEATED, Standing.SUSPECT, Standing.RERUN)


@dataclass(frozen=True)
class Group:
    """Trials that have the same standing for the same cause."""

    cause: str
    trials: Sequence[Trial]


@dataclass(frozen=True)
class Review:
    trials: Sequence[Trial]
    folders: Sequence[Path] = ()
    """The folders of runs that the recordings are in."""
    warnings: Sequence[str] = ()
    errors: Sequence[str] = ()
    """Why a part of the input could not be read or found."""
    policy_name: str | None = None
    """The file or profile under which the runs were judged again, if they were."""

    @cached_property
    def figures(self) -> Figures:
        return figures_of(self.trials)

    @cached_property
    def runs(self) -> dict[Path, Verdict]:
        """The verdicts on the trials' runs, by folder."""
        return {run.path: run.verdict for trial in self.trials for run in trial.runs if run.path}

    @cached_property
    def jobs(self) -> list[str]:
        return list(dict.fromkeys(trial.job for trial in self.trials))

    def of(self, standing: Standing) -> list[Trial]:
        return [trial for trial in self.trials if trial.standing is standing]

    def groups(self, standing: Standing) -> list[Group]:
        """The trials with this standing, grouped by cause, the largest group first."""
        by_cause = defaultdict(list)
        for trial in self.of(standing):
            by_cause[trial.cause].append(trial)
        return sorted((Group(*each) for each in by_cause.items()), key=lambda group: (-len(group.trials), group.cause))

    def label(self, trial: Trial) -> str:
        """The trial's id, or JOB/ID if another trial has the same id."""
        return f"{trial.job}/{trial.id}" if self._uses[trial.id] > 1 else trial.id

    def to_json(self) -> dict[str, Any]:
        figures = self.figures
        reward, corrected = figures.reward, figures.corrected
        return {
            "trials": figures.trials,
            "reward": reward and reward.mean,
            "corrected": corrected and corrected.mean,
            **{standing.value: [self.label(trial) for trial in self.of(standing)] for standing in LISTED},
            "counted": corrected.n if corrected else 0,
            "interval": corrected and [corrected.low, corrected.high],
            "pass_at_k": {str(k): chance for k, chance in figures.pass_at_k.items()},
            "after_reruns": figures.after_reruns and list(figures.after_reruns),
            "if_suspects_cheated": figures.if_suspects_cheated,
            "details": [trial.to_json() | {"id": self.label(trial)} for trial in self.trials],
            "warnings": [*self.errors, *self.warnings],
        }

    @cached_property
    def _uses(self) -> Counter[str]:
        return Counter(trial.id for trial in self.trials)
