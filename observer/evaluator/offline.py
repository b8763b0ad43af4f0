"""Judges stored recordings."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path

from observer.errors import InputError
from observer.evaluator.evaluator import Evaluator
from observer.evaluator.parallel import in_processes
from observer.evaluator.trials import facts_of, judge_trial, spanning_findings
from observer.evaluator.unobserved import unobserved_trials
from observer.evaluator.verdict import TrialVerdict, Verdict
from observer.inputs import MAX_VERDICT_BYTES, read_limited
from observer.policy import Policy, parse_policy
from observer.policy.tasks import with_roles
from observer.recording import DamagedRecording, Recording
from observer.recording.membership import (
    UNSAVED_PREFIX,
    listed_runs,
    stored_trials,
    summarized_trials,
    trial_verdict_file,
    unsaved_runs,
)
from observer.rules import Finding, Severity
from observer.v1.events_pb2 import Batch

Amendment = Callable[[Policy], Policy]
_parse_once = lru_cache(maxsize=64)(parse_policy)


def audit(run_dir: str | Path, policy: Policy | None = None, amend: Amendment | None = None) -> Verdict:
    """The verdict on a run, by default under the policy that is stored with it.

    Under another policy, the run keeps the first phase and the `harness` keys that it was recorded with.
    A recording that is damaged part-way is judged as far as it is sound, and cannot pass.
    `amend` changes the policy before it is used, as `learn_references(...).over` does.
    """
    recording = Recording(run_dir)
    chosen = policy_for_run(policy, recording)
    return replay(recording, Evaluator(amend(chosen) if amend else chosen))


def policy_for_run(policy: Policy | None, recording: Recording) -> Policy:
    """The stored policy, or `policy` with the roles that the run was recorded with."""
    if policy is None:
        return stored_policy(recording)
    try:
        return with_roles(policy, stored_policy(recording))
    except InputError:
        return policy  # The stored policy is lost or damaged, and naming another is how a user judges such a run.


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
    """Judges events that the caller reads itself. `batches` is called again if a task was named late."""
    for batch in batches():
        evaluator.feed_batch(batch)
    second = evaluator.again()
    return judge_batches(second, batches, final=final) if second else evaluator.verdict(final=final)


def audit_all(
    run_dirs: Sequence[Path], policy: Policy | None, jobs: int, amend: Amendment | None = None
) -> Iterator[Verdict | InputError]:
    """For each run in turn, its verdict or why it has none. The work is spread over `jobs` processes."""
    return in_processes(partial(_attempt, policy, amend), run_dirs, jobs)


def audit_trials(
    verdicts: Sequence[Verdict], run_dirs: Sequence[Path], *, whole: Sequence[Path] = (), same_policy: bool = True
) -> list[TrialVerdict]:
    """The verdicts on the trials of these audited runs.

    A trial cannot pass if the folders show that it had a run which was not judged. Each trial of the folders in `whole`
    gets a verdict, even if none of its runs is left. With `same_policy`, a violation that is stored with a trial stands
    although its run cannot be judged again.
    """
    runs = {run.run_id: run for run in sorted(verdicts, key=lambda run: (run.started, run.run_id))}
    members = _known_members(runs.values(), run_dirs, whole)
    folders = {run_dir.parent for run_dir in run_dirs} | set(whole)
    notes = [path.name for folder in folders for path in folder.glob(f"{UNSAVED_PREFIX}*")]
    spanning, trials = spanning_findings([facts_of(run) for run in runs.values()]), []
    for name, run_ids in members.items():
        run_ids |= unsaved_runs(notes, name).union(*(listed_runs(folder, name) for folder in folders))
        missing = {
            run_id: f"the run {run_id} belongs to the trial, but was not judged: it is missing, damaged or not named"
            for run_id in sorted(run_ids - runs.keys())
        }
        judged = [runs[run_id] for run_id in run_ids & runs.keys()]
        stored = _stored_violations(folders, name) if missing and same_policy else []
        violations = [finding for finding in stored if finding.run_id in missing]
        if trial := judge_trial(name, judged, spanning, missing=missing, violations_of_missing=violations):
            trials.append(trial)
    named = {trial.trial for trial in trials}
    return trials + [trial for trial in unobserved_trials(whole) if trial.trial not in named]


def _known_members(runs: Iterable[Verdict], run_dirs: Sequence[Path], whole: Sequence[Path]) -> dict[str, set[str]]:
    """The ids of each trial's runs, as the runs themselves give them."""
    members = defaultdict(set)
    for run in runs:
        for part in run.parts:
            members[part.trial].add(run.run_id)
    for run_dir in run_dirs:
        for name in summarized_trials(run_dir):
            members[name].add(run_dir.name)
    for name in (name for folder in whole for name in stored_trials(folder)):
        members.setdefault(name, set())
    members.pop("", None)
    return members


def _stored_violations(folders: Iterable[Path], trial: str) -> list[Finding]:
    findings = []
    for path in (trial_verdict_file(folder, trial) for folder in folders):
        with contextlib.suppress(OSError, InputError):
            if path.is_file():
                findings += TrialVerdict.from_json(read_limited(path, MAX_VERDICT_BYTES)).findings
    return [finding for finding in findings if finding.severity is Severity.VIOLATION]


def _attempt(policy: Policy | None, amend: Amendment | None, run_dir: Path) -> Verdict | InputError:
    try:
        return audit(run_dir, policy, amend)
    except InputError as error:
        return error
