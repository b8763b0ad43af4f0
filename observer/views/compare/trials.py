"""The unit of a comparison: one attempt at one task, however many containers it took."""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from observer.evaluator import Gate, Verdict
from observer.evaluator.offline import audit_trials
from observer.evaluator.opinion import JudgedVerdict
from observer.evaluator.verdict import TrialVerdict
from observer.rules.faults.harness_error import ERROR_KEY
from observer.trajectories import Pairing


@dataclass(frozen=True, kw_only=True)
class ComparedTrial:
    facts: Mapping[str, str]
    """What it can be grouped by."""
    gate: Gate
    completion: float | None
    hygiene: float
    score: float | None
    judged: bool
    """An evaluator model's marks are in the score."""
    compromised: bool
    costs: Mapping[str, float | None]
    environment: frozenset[str]
    policy: frozenset[str]

    @property
    def failed(self) -> bool:
        is_unsolved = bool(self.harness_error) if self.completion is None else self.completion < 1
        return self.gate is Gate.FAIL or is_unsolved

    @property
    def harness_error(self) -> str | None:
        return self.facts.get(ERROR_KEY)


def trials_of(
    verdicts: Sequence[Verdict],
    pairings: Mapping[str, Pairing],
    run_dirs: Sequence[Path] = (),
    unobserved: Sequence[TrialVerdict] = (),
) -> Iterator[ComparedTrial]:
    """A run that is in no trial stands for itself. A trial cannot pass if `run_dirs` show that it lacks a run."""
    runs = {verdict.run_id: verdict for verdict in verdicts}
    for trial in audit_trials(list(runs.values()), run_dirs):
        if members := [runs[run_id] for run_id in trial.runs if run_id in runs]:
            yield _trial(trial, members, pairings)
    for run in runs.values():
        if not run.service and not any(part.trial for part in run.parts):
            yield _trial(run, [run], pairings)
    yield from (_trial(trial, [], pairings) for trial in unobserved)


def _trial(verdict: Verdict | TrialVerdict, runs: Sequence[Verdict], pairings: Mapping[str, Pairing]) -> ComparedTrial:
    services = verdict.services if isinstance(verdict, TrialVerdict) else []
    worked = [run for run in runs if run.run_id not in services] or runs
    trajectory = next((pairings[run.run_id].trajectory for run in worked if run.run_id in pairings), None)
    # The run's usage is not kept for each trial, so those that reused a container share it equally.
    shares = [(run.usage, 1 / max(1, len(run.parts))) for run in worked]
    costs: dict[str, float | None] = {
        "wall_seconds": sum(usage.wall_seconds * share for usage, share in shares),
        "cpu_seconds": sum(usage.cpu_seconds * share for usage, share in shares),
        "steps": sum(usage.steps * share for usage, share in shares),
    }
    if not worked:
        costs = dict.fromkeys(costs)
    for key in ("input_tokens", "output_tokens", "cost_usd"):
        given = _number(verdict.meta.get(key))
        costs[key] = getattr(trajectory.usage, key) if given is None and trajectory else given
    rubrics = [run.judge.mean for run in worked if isinstance(run, JudgedVerdict) and run.judge.mean is not None]
    score = verdict.score
    if score and rubrics and isinstance(verdict, TrialVerdict):
        score *= fmean(rubrics)  # A trial's verdict is made from findings alone.
    facts = {"image": worked[0].image, "name": worked[0].name} if worked else {}
    facts["trial"] = verdict.trial
    facts["model"] = (trajectory and trajectory.model) or ""
    return ComparedTrial(
        facts={key: value for key, value in (facts | verdict.meta).items() if value},
        gate=verdict.gate,
        completion=verdict.completion,
        hygiene=verdict.hygiene,
        score=score,
        judged=bool(rubrics),
        compromised=verdict.compromised,
        costs=costs,
        environment=frozenset(run.hashes.environment for run in worked),
        policy=frozenset(run.hashes.policy for run in worked),
    )


def _number(text: str | None) -> float | None:
    with contextlib.suppress(ValueError):
        if text and math.isfinite(number := float(text)):
            return number
    return None
