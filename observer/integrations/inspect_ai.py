"""Hooks and a scorer for Inspect AI, which loads this module through an entry point."""

import contextlib
import logging
import math
import os
import re
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

from anyio import to_thread
from inspect_ai import hooks
from inspect_ai.log import EvalError, transcript
from inspect_ai.scorer import Score, Scorer, Target, mean, scorer, stderr, value_to_float
from inspect_ai.solver import TaskState

from observer.client.calls import Phase
from observer.evaluator.unobserved import unobserved_trial
from observer.integrations.task_policy import policy_in_metadata
from observer.integrations.trial import RESULT_FILE, ObservedTrial, write_result
from observer.recording.membership import trial_folder_name
from observer.text import printable
from observer.trajectories import Trajectory
from observer.trajectories.inspect_ai import tool_calls, total_usage

__all__ = ["phase", "verdict"]

_KEYS = ("security", "hygiene", "score")
_MAX_EXPLAINED = 20
_RAISED = re.compile(r"^(?:\w+\.)*(\w+)(?::|$)", re.MULTILINE)

log = logging.getLogger(__name__)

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
            meta = self._facts(data.eval_id, data.summary)
            containers = [each.container for each in (await sandbox_connections()).values() if each.container]
            await to_thread.run_sync(trial.begin, containers, "agent", meta, policy, _instruction(data.summary.input))

    def _facts(self, eval_id: str, sample: Any) -> dict[str, object]:
        task = self._tasks[eval_id]
        return {
            "harness": "inspect",
            "harness_version": task.packages.get("inspect_ai"),
            "agent": task.solver,
            "model": task.model,
            "task": f"{task.task}/{sample.id}",
            "epoch": sample.epoch,
        }

    async def on_sample_scoring(self, data: hooks.SampleScoring) -> None:
        await _enter("verify", data.sample_id)

    async def on_sample_attempt_end(self, data: hooks.SampleAttemptEnd) -> None:
        if data.will_retry and (trial := _trials.pop(data.sample_id, None)) and data.error:
            await _report(trial, data.error)

    async def on_sample_end(self, data: hooks.SampleEnd) -> None:
        _phases.pop(data.sample_id, None)
        sample = data.sample
        if (trial := _trials.pop(data.sample_id, None)) is None:  # Its sandbox never started.
            trial = ObservedTrial(data.sample_id, retries=len(sample.error_retries or ()))
            with trial.guarded():
                trial.begin([], None, self._facts(data.eval_id, sample), instruction=_instruction(sample.input))
        meta = {
            **total_usage(sample.model_usage.values()).known(),
            "stopped_by": sample.limit and f"{sample.limit.type} limit",
        }
        await to_thread.run_sync(trial.mark, None, _completion(sample.scores), meta)
        if sample.error:  # No scorer may have run, so the log has no place for its verdict.
            await _report(trial, sample.error)
            active = _active_sample()
            calls = _trajectories(data.sample_id, sample.events, sample.attachments)
            result = await to_thread.run_sync(trial.result, calls)
            await to_thread.run_sync(_write_beside, active.log_location if active else "", data.sample_id, result)


@scorer(name="observer", metrics={key: [mean(), stderr()] for key in _KEYS})
def verdict() -> Scorer:
    """Scores `security`, `hygiene` and `score`. List it after the scorer that gives the task's completion.

    A sample that was not observed, or whose gate is inconclusive, is unscored.
    """

    async def score(state: TaskState, target: Target) -> Score:
        if (trial := _trials.get(state.uuid)) is None:
            cause = "no hook saw the sample; run `inspect eval` under `observer watch`"
            return _score(unobserved_trial(state.uuid, cause, {}).to_json())
        if _phases[state.uuid] == "verify":
            await to_thread.run_sync(trial.mark, None, _completion(state.scores))
        events = transcript().events
        for event in events:
            if event.event == "error":  # With `score_on_error`, scorers run before any hook hears of it.
                await _report(trial, event.error)
        return _score(await to_thread.run_sync(trial.result, _trajectories(state.uuid, events, {})))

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


def _active_sample() -> Any:
    from inspect_ai.log._samples import sample_active

    return sample_active()


def _whole_metadata(summary: Mapping[str, Any]) -> Mapping[str, Any]:
    """The dataset's own, which no solver or tool has changed. The summary that a hook gets has long values cut."""
    return (active.sample.metadata or {}) if (active := _active_sample()) else summary


def _instruction(summary: Any) -> str:
    """The dataset's input, which is text or a list of messages. That of a summary is cut too."""
    given = active.sample.input if (active := _active_sample()) else summary
    if isinstance(given, str):
        return given
    return "\n\n".join(message.text for message in given if message.role in ("system", "user"))


def _trajectories(sample: str, events: Iterable[Any], attachments: Mapping[str, str]) -> Callable[[], list[Trajectory]]:
    used = [dict(event) for event in events if event.event == "tool"]
    return lambda: [Trajectory(path=Path(), format="inspect", calls=tool_calls(used, attachments), trial=sample)]


async def _report(trial: ObservedTrial, error: EvalError) -> None:
    """A limit is no error to Inspect. An error's type is only in its text: the repr, or the end of the traceback."""
    named = re.match(r"(\w+)\(", error.message) or _RAISED.search(error.traceback.rpartition('\n  File "')[2])
    await to_thread.run_sync(trial.report_error, named[1] if named else "Error", error.message)


def _write_beside(location: str, sample: str, result: Mapping[str, Any]) -> None:
    """For the log NAME.eval, in NAME.observer/UUID/observer.json."""
    path = location.removeprefix("file://")
    if not path or "://" in path:
        log.warning("observer: the log is not a local file, so the verdict on %s is only with the runs", sample)
        return
    folder = Path(path).with_suffix(".observer") / trial_folder_name(sample)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        write_result(folder / RESULT_FILE, result)
    except OSError as error:
        log.warning("observer: cannot write the verdict to %s: %s", folder, error)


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
