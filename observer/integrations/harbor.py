"""The Harbor plugin: `harbor run --plugin observer`."""

import asyncio
import contextlib
import hashlib
import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from observer.client import Client, RunInfo
from observer.errors import ObserverError
from observer.inputs import parse_json, read_limited
from observer.integrations.task_policy import policy_in_folder
from observer.integrations.trial import RESULT_FILE, ObservedTrial, connect, write_result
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
        pass

    async def _trial_started(self, event: "TrialHookEvent") -> None:
        trial = self._trials[event.trial_name] = ObservedTrial(event.trial_name, self._attempts[event.trial_name])
        self._attempts[event.trial_name] += 1
        with trial.guarded():
            self._task_policy(event)

    def _task_policy(self, event: "TrialHookEvent") -> str | None:
        """It is read once, before the task's first container starts, so that no agent can have changed it."""
        task_id = event.config.task.get_task_id()
        if task_id not in self._policies:
            download = self._downloads.get(task_id)
            self._policies[task_id] = policy_in_folder(download.path if download else task_id.get_local_path())
        return self._policies[task_id]

    def _agent_started(self, event: "TrialHookEvent") -> None:
        trial = self._trials[event.trial_name]
        with trial.guarded(), connect() as client:
            project = _project(f"{event.trial_name}__env")
            runs = client.runs(trial=project, live_only=True)
            main = [run.run_id for run in runs if run.labels.get("com.docker.compose.service") == "main"]
            agent = event.result.agent_info
            meta = {
                "harness": "harbor",
                "harness_version": version("harbor"),
                "agent": agent.name,
                "agent_version": agent.version,
                "model": event.config.agent.model_name,
                "task": event.task_name,
            }
            trial.begin(main or [f"{project}-main-1"], "agent", meta, self._task_policy(event))

    def _trial_ended(self, event: "TrialHookEvent") -> None:
        trial, result = self._trials.pop(event.trial_name), event.result
        folder = event.config.trials_dir / event.trial_name
        with trial.guarded(), connect() as client:
            tokens_in, _, tokens_out, cost = result.compute_token_cost_totals()
            trial.mark(completion=_completion(result), meta=TokenUsage(tokens_in, tokens_out, cost).known())
            if trial.run_ids:
                # Sidecars and a separate verifier stay in setup until now, so nothing of theirs is the agent's.
                others = [run.run_id for run in _runs(client, result) if run.run_id not in trial.run_ids]
                trial.begin(others, "verify", {})
            for run_id in trial.run_ids:
                with contextlib.suppress(ObserverError):  # A container that Harbor could not stop is judged so far.
                    client.verdict(run_id, wait="end")
        verdict = trial.result(lambda: _trajectories(folder))
        try:
            if self._gate and verdict["gate"] == "fail" and result.verifier_result and result.verifier_result.rewards:
                verdict["ungated_rewards"] = dict(result.verifier_result.rewards)
                _zero(result.verifier_result.rewards, folder / "result.json")
            write_result(folder / RESULT_FILE, verdict)
        except Exception as error:
            log.warning("observer: cannot write the verdict to %s: %s", folder, error)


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
