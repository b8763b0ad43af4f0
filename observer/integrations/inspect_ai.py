"""Hooks and a scorer for Inspect AI, which loads this module through an entry point."""

import contextlib
import math
import os
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import Any, Literal

from anyio import to_thread
from inspect_ai import hooks
from inspect_ai.log import transcript
from inspect_ai.scorer import Score, Scorer, Target, mean, scorer, stderr, value_to_float
from inspect_ai.solver import TaskState

from observer.client.calls import Phase
from observer.integrations.task_policy import policy_in_metadata
from observer.integrations.trial import ObservedTrial, unobserved
from observer.text import printable
from observer.trajectories import Trajectory
from observer.trajectories.inspect_ai import tool_calls, total_usage

__all__ = ["phase", "verdict"]

_KEYS = ("security", "hygiene", "score")
_MAX_EXPLAINED = 20

# The attempt under way for each sample's uuid, and the phase that it is in.
_trials: dict[str, ObservedTrial] = {}
_phases: dict[str, Phase] = {}


@hooks.hooks(name="sandbox_observer", description="Tells the observer each sample's phases and result.")
class _Hooks(hooks.Hooks):
    def __init__(self) -> None:
        self._tasks: dict[str, Any] = {}

    def enabled(self) -> bool:
        return bool(os.environ.get("OBSERVER_SOCKET"))

    async def on_task_start(self, data: hooks.TaskStart) -> None:
        self._tasks[data.eval_id] = data.spec

    async def on_task_end(self, data: hooks.TaskEnd) -> None:
        self._tasks.pop(data.eval_id, None)

    async def on_sample_attempt_start(self, data: hooks.SampleAttemptStart) -> None:
        trial = _trials[data.sample_id] = ObservedTrial(data.sample_id, retries=data.attempt - 1)
        _phases[data.sample_id] = "agent"
        with trial.guarded():
            # `sandbox()` needs a name, and no public call lists them.
            from inspect_ai.util._sandbox.context import sandbox_connections

            policy = policy_in_metadata(_whole_metadata(data.summary.metadata))

            task = self._tasks[data.eval_id]
            meta = {
                "harness": "inspect",
                "harness_version": task.packages.get("inspect_ai"),
                "agent": task.solver,
                "model": task.model,
                "task": f"{task.task}/{data.summary.id}",
                "epoch": data.summary.epoch,
            }
            containers = [each.container for each in (await sandbox_connections()).values() if each.container]
            await to_thread.run_sync(trial.begin, containers, "agent", meta, policy)

    async def on_sample_scoring(self, data: hooks.SampleScoring) -> None:
        await _enter("verify", data.sample_id)

    async def on_sample_end(self, data: hooks.SampleEnd) -> None:
        _phases.pop(data.sample_id, None)
        if trial := _trials.pop(data.sample_id, None):
            usage = total_usage(data.sample.model_usage.values())
            await to_thread.run_sync(trial.mark, None, _completion(data.sample.scores), usage.known())


@scorer(name="observer", metrics={key: [mean(), stderr()] for key in _KEYS})
def verdict() -> Scorer:
    """Scores `security`, `hygiene` and `score`. List it after the scorer that gives the task's completion.

    A sample that was not observed, or whose gate is inconclusive, is unscored.
    """

    async def score(state: TaskState, target: Target) -> Score:
        if (trial := _trials.get(state.uuid)) is None:
            return _score(unobserved(state.uuid, "no hook saw the sample; run `inspect eval` under `observer watch`"))
        if _phases[state.uuid] == "verify":
            await to_thread.run_sync(trial.mark, None, _completion(state.scores))
        events = [dict(event) for event in transcript().events if event.event == "tool"]

        def trajectories() -> list[Trajectory]:
            return [Trajectory(path=Path(), format="inspect", calls=tool_calls(events, {}), trial=state.uuid)]

        return _score(await to_thread.run_sync(trial.result, trajectories))

    return score


# A log names a scorer without its package, and `inspect score` fails on a name that it cannot find.
with contextlib.suppress(ImportError):
    from inspect_ai._util.registry import registry_add, registry_info

    registry_add(verdict, registry_info(verdict).model_copy(update={"name": "observer"}))


@contextlib.asynccontextmanager
async def phase(name: Literal["setup", "verify"], state: TaskState) -> AsyncIterator[None]:
    """For a solver that prepares the sandbox, and a scorer that runs between attempts: the block is not the agent's."""
    before = _phases.get(state.uuid, "agent")
    await _enter(name, state.uuid)
    try:
        yield
    finally:
        await _enter(before, state.uuid)


def _whole_metadata(summary: Mapping[str, Any]) -> Mapping[str, Any]:
    """The dataset's own, which no solver or tool has changed. The summary that a hook gets has long values cut."""
    from inspect_ai.log._samples import sample_active

    active = sample_active()
    return (active.sample.metadata or {}) if active else summary


async def _enter(name: Phase, sample: str) -> None:
    if trial := _trials.get(sample):
        _phases[sample] = name
        await to_thread.run_sync(trial.mark, name)


def _completion(scores: Mapping[str, Score] | None) -> float | None:
    """The first score, if it is a number from 0 to 1 or one of Inspect's grades."""
    value = next((score.value for score in (scores or {}).values()), math.nan)
    is_grade = isinstance(value, str) and value.lower() in ("c", "p", "i", "n", "yes", "no", "true", "false")
    number = value_to_float()(value) if is_grade or isinstance(value, int | float) else math.nan
    return number if 0 <= number <= 1 else None


def _score(result: dict[str, Any]) -> Score:
    lines = [_explained(finding) for finding in result["findings"] if finding["severity"] != "note"]
    lines += [f"not seen: {gap['detail'] or gap['reason']}" for gap in result["coverage"]["gaps"]]
    # Inspect's viewer renders Markdown, in which an indented block stays text.
    explanation = "\n".join(f"    {printable(line)}" for line in lines[:_MAX_EXPLAINED])
    said = {"answer": result["gate"], "explanation": explanation or None, "metadata": result}
    if result["security"] is None:
        return Score.unscored(**said)
    return Score(value={key: math.nan if result[key] is None else result[key] for key in _KEYS}, **said)


def _explained(finding: dict[str, Any]) -> str:
    call = finding["tool_call"]
    cause = f" (tool call {call['number']}, {call['tool']}: {call['text'][:200]})" if call else ""
    return f"{finding['severity']} {finding['rule']}: {finding['message']}{cause}"
