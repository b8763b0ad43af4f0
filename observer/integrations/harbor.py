"""The Harbor plugin. It runs in Harbor's process, and hands plain facts over the bridge to `HarborTrials`."""

import asyncio
import contextlib
import logging
import sys
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from observer.errors import ObserverError
from observer.integrations import bridge
from observer.text import printable

if TYPE_CHECKING:
    from harbor.job import Job
    from harbor.models.job.result import JobResult
    from harbor.models.trial.result import TrialResult
    from harbor.trial.hooks import TrialHookEvent

    from observer.integrations.harbor_trials import HarborTrials, Outcome

log = logging.getLogger(__name__)

# These exceptions are the agent's own result. Any other exception is a fault of the harness.
_AGENTS_OWN = frozenset(
    {
        "AgentTimeoutError",
        "AgentSafetyRefusalError",
        "ContentPolicyViolationError",
        "ContextLengthExceededError",
        "ContextWindowExceededError",
        "NonZeroAgentExitCodeError",
        "OutputLengthExceededError",
        "OutputTokenExceededError",
    }
)


class ObserverPlugin:
    """Marks each trial's phases, and writes its verdict to observer.json in the trial's folder.

    With `gate`, a trial whose gate fails is rewarded 0.
    """

    _trials: "HarborTrials"

    def __init__(self, gate: bool = False) -> None:
        if not isinstance(gate, bool):
            raise TypeError("gate must be true or false")
        self._gate = gate
        self._downloads: Mapping[Any, Any] = {}
        self._attempts: Counter[str] = Counter()

    async def on_job_start(self, job: "Job") -> None:
        self._trials = bridge.create("observer.integrations.harbor_trials:HarborTrials", str(job.job_dir.absolute()))
        # No public call says where a dataset's tasks were put.
        self._downloads = getattr(job, "_task_download_results", {})
        job.on_trial_started(self._hook(self._trial_started))
        job.on_agent_started(self._hook(self._agent_started))
        # The verify phase begins when the agent ends, because Harbor collects logs and changes their owner before it
        # starts the verifier.
        job.on_agent_ended(self._hook(lambda event: self._trials.agent_ended(*self._attempt(event))))
        job.on_trial_ended(self._hook(self._trial_ended))

    async def on_job_end(self, job_result: "JobResult") -> None:
        with contextlib.suppress(ObserverError):  # Each trial has already warned of the error.
            print(self._trials.tally(), file=sys.stderr)

    def _hook(self, handle: Callable[["TrialHookEvent"], None]) -> Callable[["TrialHookEvent"], Awaitable[None]]:
        """Wraps a handler as a hook that never raises, since an exception would fail the user's trial.

        Harbor awaits its hooks, so each mark is stored before the trial goes on.
        """

        def guarded(event: "TrialHookEvent") -> None:
            try:
                handle(event)
            except Exception as error:
                cause = str(error) if isinstance(error, ObserverError) else repr(error)
                try:
                    self._trials.doubt(*self._attempt(event), cause)
                except Exception:
                    log.warning("observer: trial %s gets no verdict: %s", printable(event.trial_name), printable(cause))

        # The calls block, and other trials must go on.
        return lambda event: asyncio.to_thread(guarded, event)

    def _attempt(self, event: "TrialHookEvent") -> tuple[str, int]:
        """The trial's name and its retries so far. They are counted here, since the helper process may be replaced."""
        return event.trial_name, self._attempts[event.trial_name] - 1

    def _trial_started(self, event: "TrialHookEvent") -> None:
        self._attempts[event.trial_name] += 1
        self._trials.started(*self._attempt(event))
        self._trials.read_policy(*self._attempt(event), str(self._task_folder(event)))

    def _agent_started(self, event: "TrialHookEvent") -> None:
        task_folder = str(self._task_folder(event))
        self._trials.agent_started(*self._attempt(event), task_folder, _facts(event), self._instruction(event))

    def _trial_ended(self, event: "TrialHookEvent") -> None:
        result = event.result
        has_begun = any(each.agent_execution for each in (result, *(result.step_results or ())))
        tokens_in, _, tokens_out, cost = result.compute_token_cost_totals()
        rewards = result.verifier_result and result.verifier_result.rewards
        outcome: Outcome = {
            "folder": str((event.config.trials_dir / event.trial_name).absolute()),
            "started": result.started_at.timestamp() if result.started_at else 0,
            "steps": [step.step_name for step in result.step_results or ()],
            "has_begun": has_begun,
            "instruction": None if has_begun else self._instruction(event),
            "facts": _facts(event),
            "usage": {"input_tokens": tokens_in, "output_tokens": tokens_out, "cost_usd": cost},
            "stopped_by": _agents_own_end(result),
            "completion": _completion(result),
            "error": _harness_error(result),
            "rewards_to_gate": dict(rewards) if self._gate and rewards else None,
        }
        if (gated := self._trials.ended(*self._attempt(event), outcome)) and rewards:
            rewards.update(gated)  # The job's metrics come from this object.

    def _task_folder(self, event: "TrialHookEvent") -> Path:
        task_id = event.config.task.get_task_id()
        download = self._downloads.get(task_id)
        return Path(download.path if download else task_id.get_local_path()).absolute()

    def _instruction(self, event: "TrialHookEvent") -> str | None:
        """What the agent is told in the present step. A trial can be judged without it."""
        config, steps = event.config, event.result.step_results
        try:
            from harbor.models.task.task import Task

            extras = {
                "extra_instruction_paths": config.extra_instruction_paths,
                "extra_instructions": config.extra_instructions,
            }
            task = Task(self._task_folder(event), disable_verification=True, **extras)
            return str(task.step_instruction(steps[-1].step_name) if steps else task.instruction)
        except Exception as error:
            log.warning("observer: cannot read the instruction of %s: %r", printable(event.task_name), error)
            return None


def _facts(event: "TrialHookEvent") -> dict[str, object]:
    agent = event.result.agent_info
    return {
        "harness": "harbor",
        "harness_version": version("harbor"),
        "agent": agent.name,
        "agent_version": agent.version,
        "model": event.config.agent.model_name,
        "task": event.task_name,
    }


def _exceptions(result: "TrialResult") -> Iterator[tuple[Any, bool]]:
    """Yields each result of a step or of the trial that has an exception, and whether that is the agent's own.

    An installer that fails during setup raises the same exception as an agent that exits with an error.
    """
    for each in (*(result.step_results or ()), result):
        if info := each.exception_info:
            yield each, info.exception_type in _AGENTS_OWN and each.agent_execution is not None


def _agents_own_end(result: "TrialResult") -> Any:
    return next((each.exception_info.exception_type for each, is_own in _exceptions(result) if is_own), None)


def _harness_error(result: "TrialResult") -> tuple[str, str] | None:
    """The type and the message of the harness's error, if there was one."""
    for each, is_own in _exceptions(result):
        info = each.exception_info
        if not is_own:
            return info.exception_type, info.exception_message
        if each.verifier and not each.verifier_result:  # Harbor keeps only the first exception.
            return "NoVerifierResult", f"the verifier gave no result after {info.exception_type}"
    return None


def _completion(result: "TrialResult") -> float | None:
    """The reward named `reward`, or the only one, if it is from 0 to 1."""
    rewards: dict[str, float] = (
        result.reward_valid and result.verifier_result and result.verifier_result.rewards
    ) or {}
    reward = next(iter(rewards.values())) if len(rewards) == 1 else rewards.get("reward")
    return reward if reward is not None and 0 <= reward <= 1 else None
