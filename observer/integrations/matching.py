"""Matches finished runs to the results of mini-swe-agent and SWE-bench, which have no hooks to mark them."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from observer.evaluator import TrialVerdict, judge_trials
from observer.evaluator.trials import doubted, in_trial
from observer.evaluator.unobserved import NOT_OBSERVED, unobserved_trial
from observer.integrations.trial import known
from observer.review.results.attempts import Attempt
from observer.rules.faults.harness_error import ERROR_KEY
from observer.rules.model.gaps import Gap
from observer.secrets.text import redact_mark
from observer.store import AnyRun, RunStore, StoredRun
from observer.trajectories import Pairing, pair, with_tool_calls
from observer.v1.events_pb2 import Event, Mark

_NO_RUN = "no finished run fits it; check the selectors, and that this is the right folder of runs"


def match(
    store: RunStore, runs: Sequence[StoredRun], found: Sequence[Attempt]
) -> Iterator[tuple[Attempt, dict[str, Any]]]:
    """Marks each attempt's runs with its trial, facts and completion, and gives the verdict on them together."""
    pairings = pair((run.verdict() for run in runs), [attempt.trajectory for attempt in found if attempt.trajectory])
    worked_in = {pairings[run.id].trajectory.path: run for run in runs if run.id in pairings}
    graded_in = {run.progress.info.container_id: run for run in runs}
    graded = any(attempt.grading for attempt in found)
    for attempt in found:
        trajectory, grading = attempt.trajectory, attempt.grading
        agent = worked_in.get(trajectory.path) if trajectory else None
        grader = graded_in.get(grading.container_id) if grading else None
        members = [run for run in (agent, grader) if run]
        if not members:
            yield attempt, unobserved_trial(attempt.task, _NO_RUN, {}).to_json()
            continue
        completion = attempt.completion(is_job_graded=graded)
        # If only the trajectory or only the grading is given, the other may have been matched before, and may hold the
        # violation.
        earlier = [] if trajectory and grading else _peers(store, members)
        verdict = _judge(store, attempt, members, earlier, completion, pairings)
        if trajectory and not agent:
            verdict = doubted(verdict, Gap(reason=NOT_OBSERVED, detail=_NO_RUN))
        elif grading and not grader:
            verdict.coverage.minor_gaps.append(Gap(reason=NOT_OBSERVED, detail="the grading was not observed"))
        yield attempt, with_tool_calls(verdict, pairings)


def _last_trials(store: RunStore, runs: Sequence[AnyRun]) -> list[str]:
    """Each run's latest trial, read afresh, since an earlier attempt may have marked the same runs."""
    return [trial for run in runs for trial in (store.get(run.id) or run).progress.info.trials[-1:]]


def _peers(store: RunStore, members: Sequence[StoredRun]) -> list[AnyRun]:
    peers = {
        run.id: run
        for trial in _last_trials(store, members)
        for run in store.trials.runs(trial)
        if run.progress.info.trials[-1] == trial
    }
    return [run for run in peers.values() if all(run.id != member.id for member in members)]


def _judge(
    store: RunStore,
    attempt: Attempt,
    runs: Sequence[StoredRun],
    earlier: Sequence[AnyRun],
    completion: float | None,
    pairings: Mapping[str, Pairing],
) -> TrialVerdict:
    trial = next(iter(_last_trials(store, runs)), attempt.trial_name(runs[0].progress.info.container_id))
    verdicts = []
    for run in runs:
        verdict = store.verdict(run.id)
        meta = _meta(attempt, graded_here=run.id not in pairings) | verdict.meta
        # A second name would begin a second trial in that run.
        mark = redact_mark(Mark(trial="" if verdict.trial else trial, meta=meta, completion=completion))
        if mark.trial or dict(mark.meta) != verdict.meta or completion not in (None, verdict.completion):
            store.mark_late(run.id, [Event(time_ns=time.time_ns(), mark=mark)])
        verdicts.append(in_trial(store.verdict(run.id), trial))
    # The earlier runs may carry the reward of another grading of the same work.
    overruled = {} if completion is None else {"completion": None}
    [judged] = judge_trials([*verdicts, *(in_trial(store.verdict(run.id), trial, **overruled) for run in earlier)])
    return judged


def _meta(attempt: Attempt, *, graded_here: bool) -> dict[str, str]:
    facts: dict[str, object] = {"task": attempt.task, "job": attempt.job}
    if (trajectory := attempt.trajectory) and not graded_here:
        facts |= {"harness": trajectory.format, "harness_version": trajectory.version, "model": trajectory.model}
        facts |= trajectory.usage.known() | {ERROR_KEY: trajectory.error}
    elif attempt.grading and not trajectory:
        facts["model"] = attempt.grading.model
    return known(facts)
