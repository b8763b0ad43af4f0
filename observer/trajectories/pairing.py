"""Tells which trajectory belongs to which run."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from observer.evaluator.verdict import Judgement, Verdict
from observer.recording.attempts import attempt_of
from observer.trajectories.alignment import SLACK_SECONDS, Alignment, commands_of, could_hold
from observer.trajectories.causes import Pairing
from observer.trajectories.model import TokenUsage, Trajectory
from observer.trajectories.spelling import CallIndex

_LAG_SECONDS = 60  # A harness may hear of a command's end after the sandbox has gone.
# A job has many trajectories in these formats, and their times are the host's.
_HOLD_A_BATCH = ("inspect", "mini-swe-agent")


def pair(verdicts: Iterable[Verdict], trajectories: Iterable[Trajectory]) -> dict[str, Pairing]:
    """Pairs runs with trajectories, by run id. It goes by the trial's name, or else by the commands and their times."""
    runs = sorted(verdicts, key=lambda run: run.started)
    # A harness keeps only the trajectory of a trial's last attempt.
    last_attempt = {attempt_of(run.trial)[0]: run.trial for run in runs if run.trial}
    named: dict[str, list[Trajectory]] = defaultdict(list)
    unnamed = []
    for trajectory in _by_session(trajectories):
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
    if not paired and len(runs) == len(unnamed) == 1 and _is_taken_on_trust(runs[0], unnamed[0]):
        paired[runs[0].run_id] = Pairing(runs[0], unnamed[0])
    return paired


def with_tool_calls(verdict: Judgement, pairings: Mapping[str, Pairing]) -> dict[str, Any]:
    """The verdict's JSON, in which each finding also has a `tool_call`, or None."""
    data = verdict.to_json()
    for finding, fields in zip(verdict.findings, data["findings"], strict=True):
        cause = pairing.cause(finding) if (pairing := pairings.get(finding.run_id)) else None
        fields["tool_call"] = cause and cause.to_json()
    return data


def was_live_at_the_start(run: Verdict, trajectory: Trajectory) -> bool:
    """Whether the trajectory's first call can have happened in the run. True if the trajectory has no times."""
    end = run.started + run.usage.wall_seconds
    for call in trajectory.calls:
        if call.finished:
            latest = end + _LAG_SECONDS
            return run.started - SLACK_SECONDS <= call.finished <= latest and (call.started or 0) <= end + SLACK_SECONDS
    return True


def _joined(parts: Sequence[Trajectory]) -> Trajectory:
    """Joins the files of one attempt. Harbor writes a file for each step of a task, and for each continuation."""
    calls = tuple(call for part in parts for call in part.calls)
    return replace(parts[0], calls=calls, usage=TokenUsage.sum(part.usage for part in parts))


def _by_session(trajectories: Iterable[Trajectory]) -> Iterator[Trajectory]:
    """Joins the files of each Claude Code session, which has one for each subagent, and some with no conversation."""
    sessions: dict[tuple[str, str], list[Trajectory]] = defaultdict(list)
    for trajectory in trajectories:
        if trajectory.session:
            sessions[trajectory.trial, trajectory.session].append(trajectory)
        elif trajectory.calls or trajectory.format != "claude-code":
            yield trajectory
    for parts in sessions.values():
        whole = _joined(sorted(parts, key=lambda part: part.path.name.startswith("agent-")))
        is_timed = all(call.started for call in whole.calls)
        yield replace(whole, calls=tuple(sorted(whole.calls, key=lambda call: is_timed and (call.started or 0))))


def _fits(runs: Sequence[Verdict], trajectories: Sequence[Trajectory]) -> Iterator[tuple[tuple[float, ...], int, int]]:
    """Yields a sort key, best first, and both indexes, for each trajectory and run that share most of their work."""
    commands = [commands_of(run) for run in runs] if trajectories else []
    for number, trajectory in enumerate(trajectories):
        calls = CallIndex(trajectory.calls)
        for index, run in enumerate(runs):
            if not _may_fit(run, trajectory) or not (alignment := Alignment(calls, commands[index])).fits:
                continue
            matches = [(command, trajectory.calls[call]) for command, call in alignment.calls.items()]
            timely = sum(could_hold(call, command.started) for command, call in matches)
            # `observer match` gives a task the verdict of the run that fits, so most of the calls must be there.
            if trajectory.format in _HOLD_A_BATCH and 2 * timely <= len(trajectory.calls):
                continue
            ends = [(call.finished, command.finished) for command, call in matches]
            lag = sum(abs(logged - seen) for logged, seen in ends if logged and seen)
            untimely = sum(not could_hold(call, command.started, slack=0) for command, call in matches)
            yield (-timely, -len(matches), len(commands[index]), untimely, lag), number, index


def _may_fit(run: Verdict, trajectory: Trajectory) -> bool:
    if trajectory.format not in _HOLD_A_BATCH:
        return _may_be_its_trial(run, trajectory)
    return trajectory.image in ("", run.image) and was_live_at_the_start(run, trajectory)


def _is_taken_on_trust(run: Verdict, trajectory: Trajectory) -> bool:
    """Whether to pair a lone run and a lone file with no match. An agent that only edits files leaves no commands."""
    return trajectory.format not in _HOLD_A_BATCH and _may_be_its_trial(run, trajectory)


def _may_be_its_trial(run: Verdict, trajectory: Trajectory) -> bool:
    """Whether the trials' names agree. Without the plugin, a run's trial is a Compose project named after Harbor's."""
    return not run.trial or run.trial.lower().startswith(trajectory.trial.lower())
