"""Follows the samples of Inspect AI, from what its hooks report."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypedDict

from observer.client.calls import Phase
from observer.evaluator.unobserved import unobserved_trial
from observer.integrations.results import announce_results, with_runs_folder, write_result
from observer.integrations.task_policy import policy_in_metadata
from observer.integrations.trial import ObservedTrial, OpenTrials
from observer.recording.membership import trial_folder_name
from observer.review.results.result import RESULT_FILE
from observer.trajectories import Trajectory
from observer.trajectories.inspect_ai import tool_calls, total_usage

log = logging.getLogger(__name__)

Error = tuple[str, str]
"""The type and the message of an error of the harness. A limit is no error to Inspect."""


class Outcome(TypedDict):
    """What Inspect knows of a sample that has ended."""

    completion: float | None
    usage: list[dict[str, Any]]
    """For each model."""
    stopped_by: str | None
    error: Error | None
    tool_events: list[dict[str, Any]]
    attachments: dict[str, str]


class InspectSamples:
    """Samples go by their uuids. Different samples may be reported from different threads."""

    def __init__(self) -> None:
        self._trials = OpenTrials()
        self._logs: dict[str, Path | None] = {}
        """Each sample's log, if that is a local file."""
        self._jobs: dict[str, str] = {}

    def started(self, sample: str, retries: int, log_location: str) -> None:
        self._trials[sample] = ObservedTrial(sample, retries)
        self._jobs[sample] = Path(log_location).stem
        path = self._logs[sample] = Path(log_location) if log_location and "://" not in log_location else None
        if path:
            announce_results(path)

    def agent_started(
        self, sample: str, containers: list[str], facts: dict[str, object], metadata: dict[str, Any], instruction: str
    ) -> None:
        self.describe(sample, facts, instruction)
        trial = self._trials[sample]
        with trial.guarded():
            policy = policy_in_metadata(metadata)
            trial.begin(containers, "agent", facts | {"job": self._jobs[sample]}, policy, instruction)

    def describe(self, sample: str, facts: dict[str, object], instruction: str) -> None:
        """The result has these facts even if no container is ever marked."""
        self._trials[sample].begin([], None, facts | {"job": self._jobs[sample]}, instruction=instruction)

    def enter(self, sample: str, phase: Phase) -> None:
        self._trials[sample].mark(phase)

    def doubt(self, sample: str, cause: str) -> None:
        """A hook failed, so the sample cannot pass."""
        self._trials[sample].doubt(cause)

    def judge(
        self, sample: str, completion: float | None, error: Error | None, tool_events: list[dict[str, Any]]
    ) -> dict[str, Any]:
        """The verdict so far, for the scorer."""
        if (trial := self._trials.get(sample)) is None:
            cause = "no hook saw the sample; run `inspect eval` under `observer watch`"
            return unobserved_trial(sample, cause, {}).to_json()
        if completion is not None:
            trial.mark(completion=completion)
        if error:
            trial.report_error(*error)
        return with_runs_folder(trial.result(_trajectories(sample, tool_events, {})))

    def abandoned(self, sample: str, error: Error | None) -> None:
        """Inspect will try the sample again."""
        trial = self._trials.close(sample)
        if error:
            trial.report_error(*error)

    def ended(self, sample: str, outcome: Outcome) -> None:
        """For the log NAME.eval, the verdict goes to NAME.observer/UUID/observer.json."""
        trial, log_path, _ = self._trials.close(sample), self._logs.pop(sample, None), self._jobs.pop(sample, None)
        meta = {**total_usage(outcome["usage"]).known(), "stopped_by": outcome["stopped_by"]}
        trial.mark(completion=outcome["completion"], meta=meta)
        if outcome["error"]:
            trial.report_error(*outcome["error"])
        if log_path is None:
            if outcome["error"]:  # No scorer may have run, so the log has no verdict either.
                log.warning("observer: the log is not a local file, so the verdict on %s is only with the runs", sample)
            return
        result = trial.result(_trajectories(sample, outcome["tool_events"], outcome["attachments"]))
        folder = log_path.with_suffix(".observer") / trial_folder_name(sample)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            write_result(folder / RESULT_FILE, with_runs_folder(result))
        except OSError as error:
            log.warning("observer: cannot write the verdict to %s: %s", folder, error)


def _trajectories(
    sample: str, events: list[dict[str, Any]], attachments: Mapping[str, str]
) -> Callable[[], list[Trajectory]]:
    return lambda: [Trajectory(path=Path(), format="inspect", calls=tool_calls(events, attachments), trial=sample)]
