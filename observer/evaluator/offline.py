"""Judges stored recordings."""

import multiprocessing
import signal
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import lru_cache, partial
from pathlib import Path

from observer.errors import InputError, ObserverError
from observer.evaluator.evaluator import Evaluator
from observer.evaluator.trials import doubted, judge_trials, lost_its_part
from observer.evaluator.verdict import TrialVerdict, Verdict
from observer.policy import Policy, parse_policy
from observer.policy.tasks import with_roles
from observer.recording import DamagedRecording, Recording
from observer.recording.membership import UNSAVED_PREFIX, listed_runs, summarized_trials, unsaved_runs
from observer.rules.model.gaps import Gap
from observer.v1.events_pb2 import Batch

_parse_once = lru_cache(maxsize=64)(parse_policy)


def audit(run_dir: str | Path, policy: Policy | None = None) -> Verdict:
    """The verdict on a run, by default under the policy that is stored with it.

    Under another policy, the run keeps the first phase and the `harness` keys that it was recorded with.
    A recording that is damaged part-way is judged as far as it is sound, and cannot pass.
    """
    recording = Recording(run_dir)
    return replay(recording, Evaluator(stored_policy(recording) if policy is None else _for_run(policy, recording)))


def _for_run(policy: Policy, recording: Recording) -> Policy:
    try:
        return with_roles(policy, stored_policy(recording))
    except InputError:
        return policy  # Naming a policy is the way to judge a run whose own is lost.


def stored_policy(recording: Recording) -> Policy:
    text = recording.policy_text
    try:
        return _parse_once(text)
    except InputError as error:
        raise InputError(f"{recording.path}: {error}") from None


def replay(recording: Recording, evaluator: Evaluator) -> Verdict:
    try:
        for batch, data in recording.batches_with_bytes():
            evaluator.feed_batch(batch, data)
    except DamagedRecording as damage:
        evaluator.add_gap("damaged", str(damage))
    second = evaluator.again()
    return replay(recording, second) if second else evaluator.verdict(final=True)


def judge_batches(evaluator: Evaluator, batches: Callable[[], Iterable[Batch]], *, final: bool) -> Verdict:
    """For events that the caller reads itself. They are read twice if a task was named late."""
    for batch in batches():
        evaluator.feed_batch(batch)
    second = evaluator.again()
    return judge_batches(second, batches, final=final) if second else evaluator.verdict(final=final)


def audit_all(run_dirs: Sequence[Path], policy: Policy | None, jobs: int) -> Iterator[Verdict | InputError]:
    """For each run in turn, its verdict or why it has none. The work is spread over `jobs` processes."""
    attempt = partial(_attempt, policy)
    if min(jobs, len(run_dirs)) == 1:
        yield from map(attempt, run_dirs)
        return
    # Forking is unsafe once the caller has threads, as a progress bar does.
    context, ignore_interrupts = multiprocessing.get_context("spawn"), (signal.SIGINT, signal.SIG_IGN)
    pool = ProcessPoolExecutor(min(jobs, len(run_dirs)), context, signal.signal, ignore_interrupts)
    try:
        yield from pool.map(attempt, run_dirs, chunksize=min(8, 1 + len(run_dirs) // (jobs * 16)))
    except (BrokenProcessPool, BrokenPipeError):
        cause = "did not start or was killed, perhaps for want of memory"
        raise ObserverError(f"a worker of the audit {cause}; lower --jobs, to 1 if need be") from None
    finally:
        pool.shutdown(cancel_futures=True)


def audit_trials(verdicts: Sequence[Verdict], run_dirs: Sequence[Path]) -> list[TrialVerdict]:
    """The trials of these audited runs. One cannot pass if the folders show that it had a run that was not judged."""
    judged = {verdict.run_id: verdict for verdict in verdicts}
    members = defaultdict(set)
    for run_dir in run_dirs:
        for name in summarized_trials(run_dir):
            members[name].add(run_dir.name)
    folders = {run_dir.parent for run_dir in run_dirs}
    notes = [path.name for folder in folders for path in folder.glob(f"{UNSAVED_PREFIX}*")]
    trials = []
    for trial in judge_trials(verdicts):
        listed = {run_id for folder in folders for run_id in listed_runs(folder, trial.trial)}
        for run_id in sorted((members[trial.trial] | listed | unsaved_runs(notes, trial.trial)) - set(trial.runs)):
            absent = f"the run {run_id} belongs to the trial, but was not judged: it is missing, damaged or not named"
            if cause := lost_its_part(judged[run_id], trial.trial) if run_id in judged else absent:
                trial = doubted(trial, Gap(reason="missing_run", detail=cause))
        trials.append(trial)
    return trials


def _attempt(policy: Policy | None, run_dir: Path) -> Verdict | InputError:
    try:
        return audit(run_dir, policy)
    except InputError as error:
        return error
