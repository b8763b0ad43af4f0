"""Harbor's job folders: JOB/TRIAL/result.json, with our observer.json beside it."""

import os
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from observer.errors import InputError
from observer.review.results.result import RESULT_FILE, Report, Result, at, completion, read_object, texts

_RESULT, _CONFIG = "result.json", "config.json"
_UNFINISHED = "Harbor has no result for it: it is still running, or the job was stopped"


def is_trial(folder: Path, names: Collection[str]) -> bool:
    """Whether a folder that holds `names` is a trial's. A job has a result.json too, but that names no trial."""
    if "trial.log" in names or (RESULT_FILE in names and _RESULT in names):
        return True
    try:
        return any(name in names and at(read_object(folder / name), "trial_name") for name in (_RESULT, _CONFIG))
    except InputError:
        return "agent" in names or "verifier" in names


def planned_trials(job: Path) -> int:
    """How many trials the job was to have, or 0 if it does not say."""
    try:
        planned = at(read_object(job / _RESULT), "n_total_trials")
    except InputError:
        return 0
    return planned if isinstance(planned, int) else 0


def read_trial(folder: Path, skip: Callable[[InputError], object]) -> Result:
    """Reads a trial's folder. A trial whose files cannot be read still counts, as a trial to rerun."""
    unfinished = ""

    def read(name: str) -> dict[str, Any] | None:
        nonlocal unfinished
        try:
            return read_object(folder / name)
        except InputError as error:
            skip(error)
            unfinished = str(error)
            return None

    result, ours = read(_RESULT), read(RESULT_FILE)
    config = result.get("config") if result else read(_CONFIG)
    whole = Path(os.path.abspath(folder))
    name = str(at(result or config, "trial_name") or whole.name)
    task = at(result, "task_name") or at(config, "task", "name") or Path(str(at(config, "task", "path") or "")).name
    agent = at(result, "agent_info", "name") or at(config, "agent", "name")
    model = at(config, "agent", "model_name") or at(result, "agent_info", "model_info", "name")
    trajectories = [folder / "agent/trajectory.json"]
    if at(result, "step_results"):
        trajectories += sorted(folder.glob("steps/*/agent/trajectory.json"))
    return Result(
        id=name,
        job=whole.parent.name,
        path=folder,
        root=folder.parent if folder.name == whole.name else whole.parent,
        reward=_reward(result, ours),
        meta=texts(harness="harbor", task=task, agent=agent, model=model),
        report=Report.of(ours),
        other_name=compose_project(f"{name}__env"),
        error=str(at(result, "exception_info", "exception_type") or ""),
        unfinished=unfinished or ("" if result else _UNFINISHED),
        # The agent can write there, and a link that it leaves could lead to any file of the reviewer's.
        trajectories=[path for path in trajectories if os.path.isfile(path) and not os.path.islink(path)],
    )


def compose_project(session: str) -> str:
    """The name that Harbor gives to a session's Compose project."""
    return re.sub(r"[^a-z0-9_-]", "-", re.sub(r"^(?![a-z0-9])", "0", session.lower()))


def _reward(result: object, ours: object) -> float | None:
    """The reward named `reward`, or the only reward. Like Harbor's own mean, this leaves out an invalid reward."""
    rewards = at(ours, "ungated_rewards") or at(result, "verifier_result", "rewards")
    if not isinstance(rewards, dict) or at(result, "reward_valid") is False:
        return None
    return completion(next(iter(rewards.values())) if len(rewards) == 1 else rewards.get("reward"))
