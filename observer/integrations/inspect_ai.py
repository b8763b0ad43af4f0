"""Hooks and a scorer for Inspect AI, which loads this module through an entry point.

They run in Inspect's process, and hand plain facts over the bridge to `InspectSamples`.
"""

import contextlib
import functools
import logging
import math
import os
import re
from collections.abc import AsyncIterator, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from anyio import to_thread
from inspect_ai import hooks
from inspect_ai.log import EvalError, transcript
from inspect_ai.scorer import Score, Scorer, Target, mean, scorer, stderr, value_to_float
from inspect_ai.solver import TaskState

from observer.errors import ObserverError
from observer.integrations import bridge
from observer.text import printable

if TYPE_CHECKING:
    from observer.client.calls import Phase
    from observer.integrations.inspect_samples import InspectSamples, Outcome, Sample

__all__ = ["phase", "verdict"]

_KEYS = ("security", "hygiene", "score")
_MAX_EXPLAINED = 20
_RAISED = re.compile(r"^(?:\w+\.)*(\w+)(?::|$)", re.MULTILINE)
_TOOL_EVENT_FIELDS = {"event", "id", "function", "arguments", "timestamp", "completed"}

log = logging.getLogger(__name__)

# The attempt that is under way and its phase, for each sample's uuid.
_attempts: dict[str, "Sample"] = {}
_phases: dict[str, "Phase"] = {}


@functools.cache
def _samples() -> "InspectSamples":
    samples: InspectSamples = bridge.create("observer.integrations.inspect_samples:InspectSamples")
    return samples


@hooks.hooks(name="sandbox_observer", description="Tells the observer each sample's phases and result.")
class _Hooks(hooks.Hooks):
    def __init__(self) -> None:
        self._tasks: dict[str, Any] = {}

    def enabled(self) -> bool:
        return bool(os.environ.get("OBSERVER_SOCKET"))

    async def on_task_start(self, data: hooks.TaskStart) -> None:
        self._tasks[data.eval_id] = data.spec
        _samples()  # Start the child process now, while the sandboxes start.

    async def on_task_end(self, data: hooks.TaskEnd) -> None:
        self._tasks.pop(data.eval_id, None)

    async def on_sample_attempt_start(self, data: hooks.SampleAttemptStart) -> None:
        _phases[data.sample_id] = "agent"
        attempt = _attempts[data.sample_id] = _attempt(data.sample_id, data.attempt - 1)
        async with _guarded(attempt):
            await to_thread.run_sync(_samples().started, attempt)
            # `sandbox()` needs a name, and no public call lists them.
            from inspect_ai.util._sandbox.context import sandbox_connections

            containers = [each.container for each in (await sandbox_connections()).values() if each.container]
            facts, instruction = self._facts(data.eval_id, data.summary), _instruction(data.summary.input)
            policies = _policies(data.summary.metadata)
            await to_thread.run_sync(_samples().agent_started, attempt, containers, facts, policies, instruction)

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
        if data.will_retry and (attempt := _forget(data.sample_id)):
            error = _described(data.error) if data.error else None
            async with _guarded(attempt):
                await to_thread.run_sync(_samples().abandoned, attempt, error)

    async def on_sample_end(self, data: hooks.SampleEnd) -> None:
        sample, begun = data.sample, _forget(data.sample_id)
        attempt = begun or _attempt(data.sample_id, len(sample.error_retries or ()))
        async with _guarded(attempt):
            if not begun:  # Its sandbox never started.
                await to_thread.run_sync(_samples().started, attempt)
                facts = self._facts(data.eval_id, sample)
                await to_thread.run_sync(_samples().describe, attempt, facts, _instruction(sample.input))
            outcome: Outcome = {
                "completion": _completion(sample.scores),
                "usage": [usage.model_dump(mode="json") for usage in sample.model_usage.values()],
                "stopped_by": f"{sample.limit.type} limit" if sample.limit else None,
                "error": _described(sample.error) if sample.error else None,
                "tool_events": _tool_events(sample.events),
                "attachments": dict(sample.attachments),
            }
            await to_thread.run_sync(_samples().ended, attempt, outcome)


@scorer(name="observer", metrics={key: [mean(), stderr()] for key in _KEYS})
def verdict() -> Scorer:
    """Scores `security`, `hygiene` and `score`. List it after the scorer that gives the task's completion.

    A sample that was not observed, or whose gate is inconclusive, is unscored.
    """

    async def score(state: TaskState, target: Target) -> Score:
        events = transcript().events
        # With `score_on_error`, scorers run before any hook hears of the error.
        error = next((_described(event.error) for event in events if event.event == "error"), None)
        completion = _completion(state.scores) if _phases.get(state.uuid) == "verify" else None
        try:
            if (attempt := _attempts.get(state.uuid)) is None:
                return _score(await to_thread.run_sync(_samples().unseen, state.uuid))
            return _score(await to_thread.run_sync(_samples().judge, attempt, completion, error, _tool_events(events)))
        except ObserverError as fault:
            return Score.unscored(answer="inconclusive", explanation=f"    not seen: {printable(str(fault))}")

    return score


# A log names a scorer without its package, and `inspect score` fails on a name that it cannot find.
with contextlib.suppress(ImportError):
    from inspect_ai._util.registry import registry_add, registry_info

    registry_add(verdict, registry_info(verdict).model_copy(update={"name": "observer"}))


@contextlib.asynccontextmanager
async def phase(name: Literal["setup", "verify"], state: TaskState) -> AsyncIterator[None]:
    """Marks a block as not the agent's work: for a solver that prepares the sandbox, or a scorer between attempts."""
    before = _phases.get(state.uuid, "agent")
    await _enter(name, state.uuid)
    try:
        yield
    finally:
        await _enter(before, state.uuid)


@contextlib.asynccontextmanager
async def _guarded(sample: "Sample") -> AsyncIterator[None]:
    """A fault in the block keeps the sample from passing, and never reaches Inspect."""
    try:
        yield
    except Exception as error:
        cause = str(error) if isinstance(error, ObserverError) else repr(error)
        try:
            await to_thread.run_sync(_samples().doubt, sample, cause)
        except Exception:
            log.warning("observer: sample %s gets no verdict: %s", printable(sample["uuid"]), printable(cause))


def _active_sample() -> Any:
    from inspect_ai.log._samples import sample_active

    return sample_active()


def _attempt(uuid: str, retries: int) -> "Sample":
    location: str = active.log_location.removeprefix("file://") if (active := _active_sample()) else ""
    is_path = location and "://" not in location
    return {"uuid": uuid, "retries": retries, "log": os.path.abspath(location) if is_path else location}


def _forget(uuid: str) -> "Sample | None":
    """Forgets a sample, and returns its attempt that was under way."""
    _phases.pop(uuid, None)
    return _attempts.pop(uuid, None)


def _policies(summary: Mapping[str, Any]) -> dict[str, Any]:
    """The entries of the sample's metadata that may be a policy.

    They come from the dataset's own sample, which no solver or tool has changed. The summary that a hook gets is only a
    fallback, because its long values are cut.
    """
    metadata = (active.sample.metadata or {}) if (active := _active_sample()) else summary
    named = {str(key): value for key, value in metadata.items() if str(key).lower().startswith("observer")}
    # JSON has no paths, and the bare key `observer` names a policy only if it holds a mapping.
    files = {key: value for key, value in named.items() if isinstance(value, Path) and key.lower() != "observer"}
    return named | {key: {"extends": str(path.absolute())} for key, path in files.items()}


def _instruction(summary: Any) -> str:
    """The sample's input, as text. The summary's copy is only a fallback, because it may be cut."""
    given = active.sample.input if (active := _active_sample()) else summary
    if isinstance(given, str):
        return given
    return "\n\n".join(message.text for message in given if message.role in ("system", "user"))


def _tool_events(events: Iterable[Any]) -> list[dict[str, Any]]:
    return [event.model_dump(mode="json", include=_TOOL_EVENT_FIELDS) for event in events if event.event == "tool"]


def _described(error: EvalError) -> tuple[str, str]:
    """The error's type and message. Inspect gives the type only as text, in the repr or at the end of the traceback."""
    named = re.match(r"(\w+)\(", error.message) or _RAISED.search(error.traceback.rpartition('\n  File "')[2])
    return named[1] if named else "Error", error.message


async def _enter(name: "Phase", uuid: str) -> None:
    if attempt := _attempts.get(uuid):
        _phases[uuid] = name
        async with _guarded(attempt):
            await to_thread.run_sync(_samples().enter, attempt, name)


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
