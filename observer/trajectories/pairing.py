"""Tells which trajectory belongs to which run."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from observer.evaluator.verdict import Judgement, Verdict
from observer.trajectories.alignment import SLACK_SECONDS, Aligner, could_hold
from observer.trajectories.causes import Pairing
from observer.trajectories.model import TokenUsage, Trajectory

RETRY = ".retry"
"""A trial's second attempt is named TRIAL.retry1. A harness keeps only the last attempt's trajectory."""

_LAG_SECONDS = 60  # A harness may hear of a command's end after the sandbox has gone.


def pair(verdicts: Iterable[Verdict], trajectories: Iterable[Trajectory]) -> dict[str, Pairing]:
    """By run id. Runs are found by their trial's name, or else by their commands and the times of those."""
    runs = sorted(verdicts, key=lambda run: run.started)
    last_attempt = {run.trial.partition(RETRY)[0]: run.trial for run in runs if run.trial}
    named: dict[str, list[Trajectory]] = defaultdict(list)
    unnamed = []
    for trajectory in trajectories:
        if trial := last_attempt.get(trajectory.trial):
            named[trial].append(trajectory)
        else:
            unnamed.append(trajectory)
    paired = {run.run_id: Pairing(run, _joined(named[run.trial])) for run in runs if run.trial in named}
    others = [run for run in runs if run.run_id not in paired]
    taken: set[int] = set()
    for _, number, index in sorted(_fits(others, unnamed)):
        if number not in taken and (run := others[index]).run_id not in paired:
            taken.add(number)
            paired[run.run_id] = Pairing(run, unnamed[number])
    # An agent that runs inside the sandbox leaves no steps to go by, so one run and one file are taken on trust.
    if not paired and len(runs) == len(unnamed) == 1 and unnamed[0].format == "atif" and _may_fit(runs[0], unnamed[0]):
        paired[runs[0].run_id] = Pairing(runs[0], unnamed[0])
    return paired


def with_tool_calls(verdict: Judgement, pairings: Mapping[str, Pairing]) -> dict[str, Any]:
    """The verdict's JSON, in which each finding also has a `tool_call`, or None."""
    data = verdict.to_json()
    for finding, fields in zip(verdict.findings, data["findings"], strict=True):
        cause = pairing.cause(finding) if (pairing := pairings.get(finding.run_id)) else None
        fields["tool_call"] = cause and cause.to_json()
    return data


def _joined(parts: Sequence[Trajectory]) -> Trajectory:
    """Harbor writes a file for each step of a task, and for each continuation."""
    calls = tuple(call for part in parts for call in part.calls)
    return replace(parts[0], calls=calls, usage=TokenUsage.sum(part.usage for part in parts))


def _fits(runs: Sequence[Verdict], trajectories: Sequence[Trajectory]) -> Iterator[tuple[tuple[float, ...], int, int]]:
    """The misfit and both indexes, wherever a run carried most of a trajectory's calls."""
    for number, trajectory in enumerate(trajectories):
        calls = trajectory.calls
        aligner = Aligner(calls)
        for index, run in enumerate(runs):
            if not _may_fit(run, trajectory):
                continue
            aligned = aligner.align(run.steps)
            if 2 * len(aligned) > len(calls):
                ends = [(calls[call].finished, step.finished) for call, step in aligned.items()]
                lag = sum(abs(logged - seen) for logged, seen in ends if logged and seen)
                untimely = sum(not could_hold(calls[call], step.started, slack=0) for call, step in aligned.items())
                yield (-len(aligned), len(run.steps), untimely, lag), number, index


def _may_fit(run: Verdict, trajectory: Trajectory) -> bool:
    if trajectory.format == "atif":  # Without the plugin, the trial is a Compose project that is named after Harbor's.
        return not run.trial or run.trial.lower().startswith(trajectory.trial.lower())
    time = next((call.finished for call in trajectory.calls if call.finished), run.started)
    last = run.started + run.usage.wall_seconds + _LAG_SECONDS
    return trajectory.image in ("", run.image) and run.started - SLACK_SECONDS <= time <= last
