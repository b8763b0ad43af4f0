"""The unit of a comparison: one attempt at one task, however many containers it took."""

import contextlib
import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean

from observer.evaluator import Gate
from observer.evaluator.opinion import JudgedVerdict
from observer.evaluator.score import overall
from observer.review import Trial
from observer.rules.faults.harness_error import ERROR_KEY
from observer.trajectories import Pairing


@dataclass(frozen=True, kw_only=True)
class ComparedTrial:
    reviewed: Trial
    facts: Mapping[str, str]
    """The keys and values by which the trial can be grouped."""
    gate: Gate
    completion: float | None
    hygiene: float
    score: float | None
    judged: bool
    """Whether the score includes a judge model's ratings."""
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


def compared(trial: Trial, pairings: Mapping[str, Pairing]) -> ComparedTrial:
    """Findings that were dismissed do not count."""
    verdict, runs = trial.decided, [run.verdict for run in trial.runs]
    worked = [run for run in runs if run.run_id not in verdict.services] or runs
    trajectory = next((pairings[run.run_id].trajectory for run in worked if run.run_id in pairings), None)
    # Usage is recorded for the whole run, so the trials that reused a container share it equally.
    shares = [(run.usage, 1 / max(1, len(run.parts))) for run in worked]
    costs: dict[str, float | None] = {
        "wall_seconds": sum(usage.wall_seconds * share for usage, share in shares),
        "cpu_seconds": sum(usage.cpu_seconds * share for usage, share in shares),
        "steps": sum(usage.steps * share for usage, share in shares),
    }
    if not worked:
        costs = dict.fromkeys(costs)
    for key in ("input_tokens", "output_tokens", "cost_usd"):
        given = _number(trial.meta.get(key))
        costs[key] = getattr(trajectory.usage, key) if given is None and trajectory else given
    rubrics = [run.judge.mean for run in worked if isinstance(run, JudgedVerdict) and run.judge.mean is not None]
    score = overall(verdict.security, trial.reward, verdict.hygiene)
    if score and rubrics:
        score *= fmean(rubrics)
    facts = {"image": worked[0].image, "name": worked[0].name} if worked else {}
    facts["trial"] = trial.id if trial.name or trial.result else ""
    facts["model"] = (trajectory and trajectory.model) or ""
    return ComparedTrial(
        reviewed=trial,
        facts={key: value for key, value in (facts | dict(trial.meta) | {"job": trial.job}).items() if value},
        gate=verdict.gate,
        completion=trial.reward,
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
