"""Follows the samples of Inspect AI, from what its hooks report."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypedDict

from observer.client.calls import Phase
from observer.evaluator.unobserved import unobserved_trial
from observer.integrations.results import announce_results, with_runs_folder, write_result
from observer.integrations.task_policy import policy_in_metadata
from observer.integrations.trial import OpenTrials
from observer.recording.membership import trial_folder_name
from observer.review.results.result import RESULT_FILE
from observer.trajectories import Trajectory
from observer.trajectories.inspect_ai import tool_calls, total_usage

log = logging.getLogger(__name__)

Error = tuple[str, str]
"""The type and the message of an error of the harness. Inspect does not count a reached limit as an error."""


class Outcome(TypedDict):
    """What Inspect knows of a sample that has ended."""

    completion: float | None
    usage: list[dict[str, Any]]
    """For each model."""
    stopped_by: str | None
    error: Error | None
    tool_events: list[dict[str, Any]]
    attachments: dict[str, str]


class Sample(TypedDict):
    """One attempt at a sample. Every call names it in full, since the helper process may have been replaced."""

    uuid: str
    retries: int
    log: str
    """The absolute path of its log, or else a URL."""


class InspectSamples:
    """The samples of an evaluation. Different samples may be reported from different threads."""

    def __init__(self) -> None:
        self._trials = OpenTrials()

    def started(self, sample: Sample) -> None:
        self._trials.start(*_attempt(sample))
        if log_path := _local_log(sample):
            announce_results(log_path)

    def agent_started(
        self,
        sample: Sample,
        containers: list[str],
        facts: dict[str, object],
        metadata: dict[str, Any],
        instruction: str,
    ) -> None:
        self.describe(sample, facts, instruction)
        trial = self._trials.get(*_attempt(sample))
        with trial.guarded():
            trial.begin(containers, "agent", facts | _job(sample), policy_in_metadata(metadata), instruction)

    def describe(self, sample: Sample, facts: dict[str, object], instruction: str) -> None:
        """The result has these facts even if no container is ever marked."""
        self._trials.get(*_attempt(sample)).begin([], None, facts | _job(sample), instruction=instruction)

    def enter(self, sample: Sample, phase: Phase) -> None:
        self._trials.get(*_attempt(sample)).mark(phase)

    def doubt(self, sample: Sample, cause: str) -> None:
        """A hook failed, so the sample cannot pass."""
        self._trials.doubt(*_attempt(sample), cause)

    def unseen(self, uuid: str) -> dict[str, Any]:
        """For the scorer, when no hook has reported the sample."""
        return unobserved_trial(uuid, "no hook saw the sample; run `inspect eval` under `observer watch`", {}).to_json()

    def judge(
        self, sample: Sample, completion: float | None, error: Error | None, tool_events: list[dict[str, Any]]
    ) -> dict[str, Any]:
        """The verdict so far, for the scorer."""
        trial = self._trials.get(*_attempt(sample))
        if completion is not None:
            trial.mark(completion=completion)
        if error:
            trial.report_error(*error)
        return with_runs_folder(trial.result(_trajectories(sample["uuid"], tool_events, {})))

    def abandoned(self, sample: Sample, error: Error | None) -> None:
        """Drops an attempt that Inspect will retry."""
        trial = self._trials.close(*_attempt(sample))
        if error:
            trial.report_error(*error)

    def ended(self, sample: Sample, outcome: Outcome) -> None:
        """For the log NAME.eval, the verdict goes to NAME.observer/UUID/observer.json."""
        trial, uuid = self._trials.close(*_attempt(sample)), sample["uuid"]
        meta = {**total_usage(outcome["usage"]).known(), "stopped_by": outcome["stopped_by"]}
        trial.mark(completion=outcome["completion"], meta=meta)
        if outcome["error"]:
            trial.report_error(*outcome["error"])
        result = trial.result(_trajectories(uuid, outcome["tool_events"], outcome["attachments"]))
        if (log_path := _local_log(sample)) is None:
            if outcome["error"]:  # No scorer may have run, so the log has no verdict either.
                log.warning("observer: the log is not a local file, so the verdict on %s is only with the runs", uuid)
            return
        folder = log_path.with_suffix(".observer") / trial_folder_name(uuid)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            write_result(folder / RESULT_FILE, with_runs_folder(result))
        except OSError as error:
            log.warning("observer: cannot write the verdict to %s: %s", folder, error)


def _attempt(sample: Sample) -> tuple[str, int]:
    return sample["uuid"], sample["retries"]


def _job(sample: Sample) -> dict[str, object]:
    return {"job": Path(sample["log"]).stem}


def _local_log(sample: Sample) -> Path | None:
    return Path(sample["log"]) if sample["log"] and "://" not in sample["log"] else None


def _trajectories(
    sample: str, events: list[dict[str, Any]], attachments: Mapping[str, str]
) -> Callable[[], list[Trajectory]]:
    return lambda: [Trajectory(path=Path(), format="inspect", calls=tool_calls(events, attachments), trial=sample)]
