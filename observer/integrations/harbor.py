"""The Harbor plugin: `harbor run --plugin observer`."""

import asyncio
import contextlib
import hashlib
import logging
import re
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from observer.client import Client, RunInfo
from observer.errors import ObserverError
from observer.inputs import parse_json, read_limited
from observer.integrations.task_policy import policy_in_folder
from observer.integrations.trial import RESULT_FILE, ObservedTrial, Tally, connect, write_result
from observer.text import printable
from observer.trajectories import TokenUsage, Trajectory, read_trajectories
from observer.trajectories.reader import find_trajectories

if TYPE_CHECKING:
    from harbor.job import Job
    from harbor.models.job.result import JobResult
    from harbor.models.trial.result import TrialResult
    from harbor.trial.hooks import TrialHookEvent

_MAX_RESULT_BYTES = 256 << 20

log = logging.getLogger(__name__)

_MAX_SESSION_ID = 63
# These end the agent's turn, and are its own result. Any other exception is the harness's.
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

    def __init__(self, gate: bool = False) -> None:
        if not isinstance(gate, bool):
            raise TypeError("gate must be true or false")
        self._gate = gate
        self._trials: dict[str, ObservedTrial] = {}
        self._attempts: Counter[str] = Counter()
        self._tally = Tally()
        self._downloads: Mapping[Any, Any] = {}
        self._policies: dict[Any, str | None] = {}
        """Each task's own policy, by Harbor's id for the task."""

    async def on_job_start(self, job: "Job") -> None:
        # No public call says where a dataset's tasks were put.
        self._downloads = getattr(job, "_task_download_results", {})
        # Harbor awaits these hooks, so each mark is a barrier. The client blocks, and other trials must go on.
        job.on_trial_started(self._trial_started)
        job.on_agent_started(lambda event: asyncio.to_thread(self._agent_started, event))
        # Not when verification starts: before that, Harbor already collects logs and changes their owner.
        job.on_agent_ended(lambda event: asyncio.to_thread(self._trials[event.trial_name].mark, "verify"))
        job.on_trial_ended(lambda event: asyncio.to_thread(self._trial_ended, event))

    async def on_job_end(self, job_result: "JobResult") -> None:
        print(self._tally, file=sys.stderr)

    async def _trial_started(self, event: "TrialHookEvent") -> None:
        trial = self._trials[event.trial_name] = ObservedTrial(event.trial_name, self._attempts[event.trial_name])
        self._attempts[event.trial_name] += 1
        with trial.guarded():
            self._task_policy(event)

    def _task_policy(self, event: "TrialHookEvent") -> str | None:
        """It is read once, before the task's first container starts, so that no agent can have changed it."""
        task_id = event.config.task.get_task_id()
        if task_id not in self._policies:
            self._policies[task_id] = policy_in_folder(self._task_folder(event))
        return self._policies[task_id]

    def _task_folder(self, event: "TrialHookEvent") -> Path:
        task_id = event.config.task.get_task_id()
        download = self._downloads.get(task_id)
        return Path(download.path if download else task_id.get_local_path())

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

    def _agent_started(self, event: "TrialHookEvent") -> None:
        trial = self._trials[event.trial_name]
        with trial.guarded(), connect() as client:
            project = _project(f"{event.trial_name}__env")
            runs = client.runs(trial=project, live_only=True)
            main = [run.run_id for run in runs if run.labels.get("com.docker.compose.service") == "main"]
            policy, instruction = self._task_policy(event), self._instruction(event)
            trial.begin(main or [f"{project}-main-1"], "agent", _facts(event), policy, instruction)

    def _trial_ended(self, event: "TrialHookEvent") -> None:
        trial, result = self._trials.pop(event.trial_name), event.result
        folder = event.config.trials_dir / event.trial_name
        has_begun = any(each.agent_execution for each in (result, *(result.step_results or ())))
        with trial.guarded():  # The result has these facts even if the observer cannot be reached.
            trial.begin([], None, _facts(event))
        with trial.guarded(), connect() as client:
            if not has_begun:  # Its containers, if it had any, never left setup.
                runs = [run.run_id for run in _runs(client, result)]
                trial.begin(runs, None, _facts(event), instruction=self._instruction(event))
            tokens_in, _, tokens_out, cost = result.compute_token_cost_totals()
            meta = TokenUsage(tokens_in, tokens_out, cost).known() | {"stopped_by": _agents_own_end(result)}
            trial.mark(completion=_completion(result), meta=meta)
            if has_begun and trial.run_ids:
                # Sidecars and a separate verifier stay in setup until now, so nothing of theirs is the agent's.
                others = [run.run_id for run in _runs(client, result) if run.run_id not in trial.run_ids]
                trial.begin(others, "verify", {})
            for run_id in trial.run_ids:
                with contextlib.suppress(ObserverError):  # A container that Harbor could not stop is judged so far.
                    client.verdict(run_id, wait="end")
        with trial.guarded():
            if error := _harness_error(result):
                trial.report_error(*error)
        verdict = trial.result(lambda: _trajectories(folder))
        self._tally.add(event.trial_name, verdict)
        try:
            if self._gate and verdict["gate"] == "fail" and result.verifier_result and result.verifier_result.rewards:
                verdict["ungated_rewards"] = dict(result.verifier_result.rewards)
                _zero(result.verifier_result.rewards, folder / "result.json")
            write_result(folder / RESULT_FILE, verdict)
        except Exception as fault:
            log.warning("observer: cannot write the verdict to %s: %s", folder, fault)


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
    """The results of the steps and of the trial that have an exception, and whether it is the agent's own.

    An installer that fails during setup raises what an agent that exits with an error does.
    """
    for each in (*(result.step_results or ()), result):
        if info := each.exception_info:
            yield each, info.exception_type in _AGENTS_OWN and each.agent_execution is not None


def _agents_own_end(result: "TrialResult") -> Any:
    return next((each.exception_info.exception_type for each, is_own in _exceptions(result) if is_own), None)


def _harness_error(result: "TrialResult") -> tuple[str, str] | None:
    """The type and the message."""
    for each, is_own in _exceptions(result):
        info = each.exception_info
        if not is_own:
            return info.exception_type, info.exception_message
        if each.verifier and not each.verifier_result:  # Harbor keeps only the first exception.
            return "NoVerifierResult", f"the verifier gave no result after {info.exception_type}"
    return None


def _zero(rewards: dict[str, float], stored: Path) -> None:
    """The job's metrics come from `rewards`. The file is edited, since Harbor has scrubbed the secrets from it."""
    rewards.update({key: type(value)(0) for key, value in rewards.items()})
    result = parse_json(read_limited(stored, _MAX_RESULT_BYTES))
    result["verifier_result"]["rewards"] = rewards
    write_result(stored, result)


def _trajectories(folder: Path) -> list[Trajectory]:
    folders = [folder / "agent", *folder.glob("steps/*/agent")]
    files = [path for logs in folders for path in find_trajectories(logs) if path.parent == logs]
    return read_trajectories(files, skip=lambda error: log.warning("observer: %s", printable(str(error))))


def _completion(result: "TrialResult") -> float | None:
    """The reward named `reward`, or the only one, if it is from 0 to 1."""
    rewards: dict[str, float] = (
        result.reward_valid and result.verifier_result and result.verifier_result.rewards
    ) or {}
    reward = next(iter(rewards.values())) if len(rewards) == 1 else rewards.get("reward")
    return reward if reward is not None and 0 <= reward <= 1 else None


def _runs(client: Client, result: "TrialResult") -> Iterator[RunInfo]:
    """This attempt's. A retry uses the same Compose projects again."""
    started = result.started_at.timestamp() if result.started_at else 0
    keys = [step.step_name for step in result.step_results or ()] or ["trial"]
    for session in (f"{result.trial_name}__env", *(_verifier_session(result.trial_name, key) for key in keys)):
        runs = client.runs(trial=_project(session))
        yield from (run for run in runs if run.start_time >= started)


def _verifier_session(trial_name: str, key: str) -> str:
    session = re.sub(r"[^\w.-]", "_", f"{trial_name}__verifier__{key}")
    if len(session) <= _MAX_SESSION_ID:
        return session
    suffix = "__" + hashlib.sha1(session.encode(), usedforsecurity=False).hexdigest()[:8]
    return session[: _MAX_SESSION_ID - len(suffix)].rstrip("-._") + suffix


def _project(session: str) -> str:
    """The name that Harbor gives to a session's Compose project."""
    return re.sub(r"[^a-z0-9_-]", "-", re.sub(r"^(?![a-z0-9])", "0", session.lower()))
