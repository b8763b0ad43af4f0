"""Makes trials of what a folder of runs holds."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from observer.evaluator import TrialVerdict
from observer.evaluator.score import score
from observer.evaluator.stored import suspected_by_model
from observer.evaluator.trials import judge_container
from observer.evaluator.verdict import Coverage, Judgement
from observer.recording.attempts import attempt_of
from observer.recording.format import DECISIONS_FILE
from observer.review.decisions import Decisions, read_history, trial_file
from observer.review.folder import RunFolder
from observer.review.trial import Run, Trial
from observer.rules.model.gaps import Gap

_INSPECT_PROJECT = re.compile(r"inspect-(.*)-i[a-z0-9]+")


def recorded_trials(folder: RunFolder, only: Collection[str] | None = None) -> list[Trial]:
    """The folder's trials, or those of the runs in `only`. A container that is in no trial counts as a trial itself."""
    run_ids = list(folder.summaries if only is None else only)
    folder.load(run_ids)
    names = {name for run_id in run_ids for name in folder.trials_of(run_id)}
    if only is None:
        names.update(folder.stored_names())
    else:
        names.update(earlier for name in list(names) for earlier in _attempts_before(folder, name))
    folder.load(run_id for name in names for run_id in folder.members(name))
    attempts = defaultdict(list)
    for name in sorted(names, key=attempt_of):
        if verdict := folder.judge(name):
            attempts[attempt_of(name)[0]].append(verdict)
    trials = [trial_of(folder, verdicts[-1], verdicts[:-1]) for verdicts in attempts.values()]
    # A run that the disk had no room for may have left only a note, which does not say the trial's name.
    known = {run_id for verdicts in attempts.values() for verdict in verdicts for run_id in verdict.runs}
    unsaved = [run_id for run_id in folder.unsaved() if run_id not in known] if only is None else []
    folder.load(unsaved)
    alone = [run_id for run_id in dict.fromkeys([*run_ids, *unsaved]) if not folder.trials_of(run_id)]
    return [*_without_failed_setups(trials), *_containers(folder, alone)]


def _attempts_before(folder: RunFolder, name: str) -> list[str]:
    return [each for each in folder.attempts(attempt_of(name)[0]) if attempt_of(each) < attempt_of(name)]


def trial_of(
    folder: RunFolder, verdict: TrialVerdict, earlier: Sequence[TrialVerdict] = (), *, is_marked: bool = True
) -> Trial:
    """Builds a trial from its verdict. `is_marked` says that the verdict's name came from marks."""
    runs, name = folder.runs(verdict.runs), verdict.trial if is_marked else ""
    # A run keeps what was decided before a mark put it in a trial, unless several trials share it.
    files = [path / DECISIONS_FILE for path, run in runs if path and len(run.parts) <= 1]
    files += [trial_file(folder.path, name)] if name and folder.has_recordings else []
    given = dict.fromkeys(
        decision
        for _, run in runs
        for decision in folder.given_decisions.get(run.run_id, ())
        if len(run.parts) <= 1 or decision.trial == name
    )
    opinions = (suspected_by_model(path, run, name) for path, run in runs if path)
    return Trial(
        id=attempt_of(verdict.trial)[0],
        name=name,
        job=verdict.meta.get("job") or os.path.basename(os.path.abspath(folder.path)),
        meta=verdict.meta,
        reward=verdict.completion,
        verdict=verdict,
        runs=runs,
        folder=folder.path if folder.has_recordings else None,
        origin=folder.path,
        opinions=[finding for finding in opinions if finding],
        decisions=Decisions([*read_history(files, verdict.runs), *given]),
        earlier=earlier,
    )


def _containers(folder: RunFolder, run_ids: Sequence[str]) -> Iterator[Trial]:
    """A trial for each container that is in no trial. A restarted container is named after its last run."""
    containers: dict[str, list[Run]] = defaultdict(list)
    for run_id in run_ids:
        if run_id in folder.unreadable:
            yield trial_of(folder, _unreadable(run_id, folder.unreadable[run_id]), is_marked=False)
        elif not folder.verdicts[run_id].service:
            containers[folder.summaries[run_id].container_id or run_id] += folder.runs([run_id])
    for runs in containers.values():
        whole = judge_container([run.verdict for run in runs])
        fields = {key: getattr(whole, key) for key in (*Judgement.model_fields, "commands")}
        ids = [run.verdict.run_id for run in runs]
        yield trial_of(
            folder, TrialVerdict.model_validate(fields | {"trial": whole.run_id, "runs": ids}), is_marked=False
        )


def _unreadable(run_id: str, cause: str) -> TrialVerdict:
    coverage = Coverage(complete=False, gaps=[Gap(reason="missing_run", detail=cause)])
    return TrialVerdict(**dict(score([], {}, False, None)), trial=run_id, findings=[], coverage=coverage, runs=[run_id])


def _without_failed_setups(trials: list[Trial]) -> list[Trial]:
    """Drops the containers of Inspect samples whose setup failed, which would otherwise count as extra trials.

    Inspect calls no hook for such a sample, so its containers keep their Compose project's name. The sample itself is
    reported afterwards, with no run.
    """
    failed = [each for each in trials if each.meta.get("harness") == "inspect" and not each.verdict.runs]
    reported_at: dict[str, float] = defaultdict(float)
    for trial in failed:
        task = re.sub(r"[^a-z0-9_]+", "-", trial.task.lower())
        reported_at[task] = max([reported_at[task], *(finding.time for finding in trial.verdict.findings)])

    def is_failed_setup(trial: Trial) -> bool:
        project = _INSPECT_PROJECT.fullmatch(trial.id)
        if not project or not trial.runs or any(part.left_setup for run in trial.runs for part in run.verdict.parts):
            return False
        started = trial.runs[0].verdict.started
        return any(project[1] in task and started <= time for task, time in reported_at.items())

    return [trial for trial in trials if not is_failed_setup(trial)]
