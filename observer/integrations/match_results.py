"""Finds the results of mini-swe-agent and SWE-bench, and puts a verdict beside each."""

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from observer.errors import InputError, ObserverError
from observer.integrations.matching import match
from observer.integrations.results import with_runs_folder, write_result
from observer.recording.search import find_runs
from observer.review.results.attempts import Attempt, attempts
from observer.review.results.swe_bench import find_gradings, read_grading
from observer.store import RunStore, StoredRun, open_store
from observer.trajectories import pair, read_trajectories
from observer.trajectories.reader import find_trajectories

Skip = Callable[[ObserverError], None]
"""Is called with each error in reading or writing a result, while the rest goes on."""


def match_results(
    runs_dir: Path, results: Sequence[Path], skip: Skip, since: float | None = None
) -> list[tuple[Attempt, dict[str, Any]]]:
    """Matches results to runs, and writes their verdicts.

    Results from before `since` keep the verdicts that they have.
    """
    store = open_store(runs_dir)
    runs = _finished_runs(store, runs_dir, skip)
    found = _read(results, skip, since)
    if since is not None:
        found = _new(found, runs, since)
    if not found:
        raise InputError(
            f"found no {'new ' * (since is not None)}result in {', '.join(map(str, results))}; name mini-swe-agent's "
            "*.traj.json files or their folder, or SWE-bench's logs/run_evaluation"
        )
    matched = list(match(store, runs, found))
    for attempt, verdict in matched:
        for path in attempt.files:
            try:
                write_result(path, with_runs_folder(verdict, runs_dir))
            except OSError as error:
                skip(InputError(f"cannot write {path}: {error.strerror}; check its folder's permissions"))
    store.flush()
    return matched


def _finished_runs(store: RunStore, runs_dir: Path, skip: Skip) -> list[StoredRun]:
    runs = []
    for path in find_runs([runs_dir]):
        try:
            if isinstance(run := store.get(path.name), StoredRun):
                run.verdict()  # This raises for a run that cannot be read, which must not stop the rest.
                runs.append(run)
        except ObserverError as error:
            skip(error)
    if not runs:
        raise InputError(f"{runs_dir} holds no finished run; name the --out folder of `observer watch`")
    return runs


def _read(results: Sequence[Path], skip: Skip, since: float | None) -> list[Attempt]:
    files = [file for path in results for file in (find_trajectories(path) if path.is_dir() else [path])]
    trajectories = [each for each in read_trajectories(files, skip) if each.format == "mini-swe-agent"]
    gradings = []
    for folder in {folder.resolve(): folder for path in results for folder in find_gradings(path)}.values():
        try:
            if since is None or any(_is_newer(file, since) for file in folder.glob("*.log")):
                gradings.append(read_grading(folder))
        except InputError as error:
            skip(error)
    return attempts(trajectories, gradings)


def _new(found: Sequence[Attempt], runs: Sequence[StoredRun], since: float) -> list[Attempt]:
    """The attempts that are new. An older trajectory stays with a new grading of its patch, if its run is in `runs`."""
    trajectories = [attempt.trajectory for attempt in found if attempt.trajectory]
    observed = {each.trajectory.path for each in pair((run.verdict() for run in runs), trajectories).values()}
    new = []
    for attempt in found:
        trajectory = attempt.trajectory
        if trajectory and _is_newer(trajectory.path, since):
            new.append(attempt)
        elif attempt.grading:
            new.append(attempt if trajectory and trajectory.path in observed else Attempt(grading=attempt.grading))
        elif trajectory and trajectory.path in observed and not trajectory.submission.strip():
            # SWE-bench starts no container for an empty patch, and leaves no log of it.
            new += [attempt] if any(other.grading for other in found) else []
    return new


def _is_newer(path: Path, since: float) -> bool:
    with contextlib.suppress(OSError):
        return path.stat().st_mtime >= since
    return False
