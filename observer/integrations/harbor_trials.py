"""Follows the trials of one Harbor job, from what the plugin reports."""

import contextlib
import hashlib
import logging
import re
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict

from observer.client import Client, RunInfo
from observer.errors import ObserverError
from observer.inputs import parse_json, read_limited
from observer.integrations.harbor_viewer import VIEWER_FILE, for_the_viewer
from observer.integrations.results import announce_results, with_runs_folder, write_result, write_text
from observer.integrations.task_policy import policy_in_folder
from observer.integrations.trial import ObservedTrial, OpenTrials, Tally, connect
from observer.review.results.harbor import compose_project
from observer.review.results.result import RESULT_FILE
from observer.text import printable
from observer.trajectories import Trajectory, read_trajectories
from observer.trajectories.reader import find_trajectories

_MAX_RESULT_BYTES = 256 << 20
_MAX_SESSION_ID = 63

log = logging.getLogger(__name__)


class Outcome(TypedDict):
    """What Harbor knows of a trial that has ended."""

    folder: str
    started: float
    steps: list[str]
    has_begun: bool
    """The agent was started."""
    instruction: str | None
    facts: dict[str, object]
    usage: dict[str, object]
    stopped_by: str | None
    completion: float | None
    error: tuple[str, str] | None
    """The type and the message of an error of the harness."""
    rewards_to_gate: dict[str, float] | None


class HarborTrials:
    """The trials of one job. An attempt is identified by Harbor's name for its trial and its number of retries.

    Different trials may be reported from different threads.
    """

    def __init__(self, job_folder: str) -> None:
        self._job = Path(job_folder)
        self._trials = OpenTrials()
        self._tally = Tally()
        self._reading = threading.Lock()
        self._policies: dict[str, str | None] = {}
        """Each task's own policy, by the task's folder."""
        announce_results(self._job)

    def started(self, name: str, retries: int) -> None:
        self._trials.start(name, retries)

    def read_policy(self, name: str, retries: int, task_folder: str) -> None:
        """Reads the task's policy once, before its first container starts, so that no agent can have changed it."""
        with self._trials.get(name, retries).guarded():
            self._policy(task_folder)

    def agent_started(
        self, name: str, retries: int, task_folder: str, facts: dict[str, object], instruction: str | None
    ) -> None:
        trial = self._trials.get(name, retries)
        with trial.guarded(), connect() as client:
            project = compose_project(f"{name}__env")
            runs = client.runs(trial=project, live_only=True)
            main = [run.run_id for run in runs if run.labels.get("com.docker.compose.service") == "main"]
            facts = facts | {"job": self._job.name}
            trial.begin(main or [f"{project}-main-1"], "agent", facts, self._policy(task_folder), instruction)

    def agent_ended(self, name: str, retries: int) -> None:
        self._trials.get(name, retries).mark("verify")

    def doubt(self, name: str, retries: int, cause: str) -> None:
        """The plugin failed, so the trial cannot pass."""
        self._trials.doubt(name, retries, cause)

    def ended(self, name: str, retries: int, outcome: Outcome) -> dict[str, float] | None:
        """Writes the verdict into the trial's folder. Returns the trial's new rewards, if its gate changes them."""
        trial, folder = self._trials.close(name, retries), Path(outcome["folder"])
        self._mark_the_end(name, trial, outcome)
        verdict = trial.result(lambda: _trajectories(folder))
        self._tally.add(name, verdict)
        zeroed = None
        try:
            if verdict["gate"] == "fail" and (rewards := outcome["rewards_to_gate"]):
                verdict["ungated_rewards"] = rewards
                zeroed = {key: type(value)(0) for key, value in rewards.items()}
                _store_rewards(zeroed, folder / "result.json")
            # Harbor mounts only folders below this one, so no agent can write these files.
            write_result(folder / RESULT_FILE, with_runs_folder(verdict))
            write_text(folder / VIEWER_FILE, for_the_viewer(verdict, self._job))
        except Exception as fault:
            log.warning("observer: cannot write the verdict to %s: %s", folder, fault)
        return zeroed

    def tally(self) -> str:
        return str(self._tally)

    def _policy(self, folder: str) -> str | None:
        with self._reading:
            if folder not in self._policies:
                self._policies[folder] = policy_in_folder(Path(folder))
            return self._policies[folder]

    def _mark_the_end(self, name: str, trial: ObservedTrial, outcome: Outcome) -> None:
        facts = outcome["facts"] | {"job": self._job.name}
        with trial.guarded():  # The result has these facts even if the observer cannot be reached.
            trial.begin([], None, facts)
        with trial.guarded(), connect() as client:
            if not outcome["has_begun"]:  # Its containers, if it had any, never left setup.
                runs = [run.run_id for run in _runs(client, name, outcome)]
                trial.begin(runs, None, facts, instruction=outcome["instruction"])
            trial.mark(completion=outcome["completion"], meta=outcome["usage"] | {"stopped_by": outcome["stopped_by"]})
            if outcome["has_begun"] and trial.run_ids:
                # Sidecars and a separate verifier stay in setup until now, so nothing of theirs is the agent's.
                others = [run.run_id for run in _runs(client, name, outcome) if run.run_id not in trial.run_ids]
                trial.begin(others, "verify", {})
            for run_id in trial.run_ids:
                with contextlib.suppress(ObserverError):  # A container that Harbor could not stop is judged so far.
                    client.verdict(run_id, wait="end")
        with trial.guarded():
            if outcome["error"]:
                trial.report_error(*outcome["error"])


def _store_rewards(rewards: dict[str, float], stored: Path) -> None:
    """Edits the rewards in Harbor's result.json. It is not written anew, since Harbor has scrubbed its secrets."""
    result = parse_json(read_limited(stored, _MAX_RESULT_BYTES))
    result["verifier_result"]["rewards"] = rewards
    write_result(stored, result)


def _trajectories(folder: Path) -> list[Trajectory]:
    """Reads the trial's trajectories.

    Symlinks are skipped, since the agent could point one at any file of the user's.
    """
    folders = [folder / "agent", *folder.glob("steps/*/agent")]
    files = [path for logs in folders for path in find_trajectories(logs) if path.parent == logs]
    files = [path for path in files if not path.is_symlink()]
    return read_trajectories(files, skip=lambda error: log.warning("observer: %s", printable(str(error))))


def _runs(client: Client, name: str, outcome: Outcome) -> Iterator[RunInfo]:
    """The runs of this attempt. A retry reuses the Compose projects, so earlier runs are left out by their time."""
    for session in (f"{name}__env", *(_verifier_session(name, key) for key in outcome["steps"] or ["trial"])):
        runs = client.runs(trial=compose_project(session))
        yield from (run for run in runs if run.start_time >= outcome["started"])


def _verifier_session(trial_name: str, key: str) -> str:
    session = re.sub(r"[^\w.-]", "_", f"{trial_name}__verifier__{key}")
    if len(session) <= _MAX_SESSION_ID:
        return session
    suffix = "__" + hashlib.sha1(session.encode(), usedforsecurity=False).hexdigest()[:8]
    return session[: _MAX_SESSION_ID - len(suffix)].rstrip("-._") + suffix
