"""mini-swe-agent's trajectories and predictions, with SWE-bench's gradings of them."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from observer.errors import InputError
from observer.review.results.attempts import Attempt, attempts
from observer.review.results.result import Report, Result, at, read_object, texts
from observer.review.results.swe_bench import read_grading
from observer.trajectories import read_trajectories

TRAJECTORY_SUFFIX = ".traj.json"
PREDICTIONS_FILE = "preds.json"


def read_results(
    files: Sequence[Path], predictions: Sequence[Path], graded: Sequence[Path], skip: Callable[[InputError], object]
) -> list[Result]:
    """Reads a job's results.

    An instance whose trajectory or grading is unreadable still counts, as a trial to rerun.
    """
    trajectories, gradings, broken = [], [], []
    for file in files:
        try:
            trajectories += read_trajectories([file])
        except InputError as error:
            skip(error)
            task = file.name[: -len(TRAJECTORY_SUFFIX)]
            broken.append(replace(_beside(file, task), unfinished=str(error)))
    for folder in graded:
        try:
            gradings.append(read_grading(folder))
        except InputError as error:
            broken.append(replace(_in_logs(folder, folder.name), unfinished=str(error)))
    results = [_result(attempt, is_job_graded=bool(graded)) for attempt in attempts(trajectories, gradings)]
    halves = {each.id: index for index, each in enumerate(results) if each.attempt and len(each.attempt.files) == 1}
    for result in broken:
        if (index := halves.pop(result.id, None)) is None:
            results.append(result)
        else:
            results[index] = replace(results[index], unfinished=result.unfinished)
    for file in predictions:
        try:
            results += _never_started(file, is_job_graded=bool(graded))
        except InputError as error:
            skip(error)
    return results


def _result(attempt: Attempt, *, is_job_graded: bool) -> Result:
    trajectory, grading = attempt.trajectory, attempt.grading
    if trajectory:
        result, facts = _beside(trajectory.path, attempt.task), texts(model=trajectory.model, harness=trajectory.format)
    elif grading:
        result, facts = _in_logs(grading.folder, attempt.task), texts(model=grading.model)
    reports = []
    for file in attempt.files:
        with contextlib.suppress(InputError):  # Its runs are then matched again.
            reports.append(Report.of(read_object(file)))
    return replace(
        result,
        reward=attempt.completion(is_job_graded=is_job_graded),
        meta=result.meta | facts,
        report=next((report for report in reports if report.run_ids), Report()),
        error=trajectory.error if trajectory else "",
        trajectories=[trajectory.path] if trajectory else [],
        attempt=attempt,
    )


def _beside(file: Path, task: str) -> Result:
    """The result for a trajectory's file. A batch puts each file in a folder that is named after its instance."""
    root = file.parent.parent if file.parent.name == task else file.parent
    job = os.path.basename(os.path.abspath(root))
    return Result(id=task, job=job, path=file, root=root, reward=None, meta=texts(task=task))


def _in_logs(folder: Path, task: str) -> Result:
    """The result for a grading's folder, which is logs/run_evaluation/RUN_ID/MODEL/INSTANCE."""
    run = Path(os.path.abspath(folder)).parent.parent
    return Result(id=task, job=run.name, path=folder, root=run, reward=None, meta=texts(task=task))


def _never_started(file: Path, *, is_job_graded: bool) -> Iterator[Result]:
    """The instances whose container did not start. Each has an empty prediction and no trajectory."""
    for task, prediction in (read_object(file) or {}).items():
        is_empty = at(prediction, "instance_id") == task and not at(prediction, "model_patch")
        if is_empty and not os.path.lexists(file.parent / task / f"{task}{TRAJECTORY_SUFFIX}"):
            yield replace(
                _beside(file, task),
                reward=0.0 if is_job_graded else None,
                meta=texts(task=task, model=at(prediction, "model_name_or_path"), harness="mini-swe-agent"),
                error="an empty patch and no trajectory",
            )
