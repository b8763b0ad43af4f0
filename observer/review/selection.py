"""What `audit`, `report`, `compare`, `export` and `query` work on: the trials of a review, and their runs."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from observer.errors import InputError
from observer.evaluator import Verdict
from observer.policy import Policy
from observer.recording import EVENTS_FILE
from observer.recording.membership import lost_runs
from observer.recording.search import TRIALS_FOLDER, runs_in
from observer.review.decisions import Decisions, read_decisions
from observer.review.filters import Filters
from observer.review.folder import Judging
from observer.review.joining import Folders
from observer.review.reader import in_its_folder, no_trial, read_trials, review_of
from observer.review.results.search import KINDS, Found, search
from observer.review.review import Review
from observer.review.trial import Run, Trial


@dataclass(frozen=True)
class Selection:
    review: Review
    runs: Sequence[Run]
    is_whole: bool
    """Whether the user named runs and gave no filter.

    `runs` then has all of them, even services and replaced attempts.
    """
    policy: Policy | None
    errors: Sequence[str]
    """Why a part of the input could not be read or found."""
    warnings: Sequence[str]

    def recorded(self) -> dict[Path, Verdict]:
        """The verdicts on `runs` by folder, for a command that needs their recordings."""
        if any(run.path is None for run in self.runs):
            raise InputError("a file of verdicts holds no events; name the folder of runs instead")
        return {run.path: run.verdict for run in self.runs if run.path}

    def exactly(self, count: int) -> dict[Path, Verdict]:
        """The recorded runs, if there are exactly `count` and nothing else is selected.

        Otherwise the result is empty.
        """
        is_all = not self.errors and all(trial.runs for trial in self.review.trials)
        return self.recorded() if len(self.runs) == count and is_all and all(run.path for run in self.runs) else {}

    def trials_of(self, run: Run) -> dict[int, Trial]:
        """The chosen trial that each part of the run counts for."""
        return self._owners.get(_identity(run), {})

    def decisions_on(self, run: Run) -> Decisions:
        if run.path:
            return read_decisions(run.path, run.verdict)
        history = dict.fromkeys(each for trial in self.trials_of(run).values() for each in trial.decisions.history)
        names = [part.trial for part in run.verdict.parts]
        return Decisions(list(history), names if len(names) > 1 else ())

    @cached_property
    def _owners(self) -> dict[tuple[str, str], dict[int, Trial]]:
        owners: dict[tuple[str, str], dict[int, Trial]] = defaultdict(dict)
        for trial in self.review.trials:
            for run in trial.runs:
                owners[_identity(run)].update(dict.fromkeys(trial.parts_of(run), trial))
        return {key: dict(sorted(parts.items())) for key, parts in owners.items()}


def read_selection(paths: Sequence[Path], judging: Judging, filters: Filters) -> Selection:
    """Reads what the paths hold. A path or a run that cannot be read becomes an error message, and the rest goes on."""
    found = search([path for path in paths if os.path.exists(path)] or paths)
    found.errors += [f"{path} does not exist; name {KINDS}" for path in paths if not os.path.exists(path)]
    trials, folders = read_trials(found, judging)
    review = review_of(trials, found, filters)
    names_runs = not found.verdict_files and (not found.results or names_only_runs(paths))
    if is_whole := names_runs and not filters:
        run_dirs = _named_runs(paths, found)
    else:
        run_dirs = [trial.folder / run_id for trial in review.trials if trial.folder for run_id in trial.verdict.runs]
    runs, unreadable = _read_runs(run_dirs, folders)
    found.errors += [*(lost_runs(found.folders) if is_whole else ()), *unreadable]
    runs += {_identity(run): run for trial in review.trials for run in trial.runs if not run.path}.values()
    if not runs and (not trials or (is_whole and found.errors)):
        raise no_trial(paths, found)
    warnings = [*found.warnings, *["no trial fits the filters"] * (bool(filters) and not review.trials)]
    return Selection(review, runs, is_whole, judging.policy, found.errors, warnings)


def names_only_runs(paths: Iterable[Path]) -> bool:
    """Whether each path that exists is a run or has runs directly in it, whatever else it holds."""
    return all(
        path.name in (EVENTS_FILE, TRIALS_FOLDER) or os.path.lexists(path / EVENTS_FILE) or runs_in(path)
        for path in paths
        if os.path.exists(path)
    )


def _named_runs(paths: Sequence[Path], found: Found) -> list[Path]:
    """The runs' folders, in the order of the paths that name them."""
    places = {path: place for place, path in reversed(list(enumerate(paths)))}
    inside = {folder: runs_in(folder) for folder in found.folders}
    named = sorted([*found.folders, *found.runs], key=lambda path: places.get(path, len(paths)))
    return [run_dir for path in named for run_dir in (inside[path] if path in inside else [in_its_folder(path)])]


def _read_runs(run_dirs: Iterable[Path], folders: Folders) -> tuple[list[Run], list[str]]:
    """Returns each readable run once, and the reasons why the others cannot be read."""
    runs, unreadable = [], []
    for run_dir in {os.path.realpath(run_dir): run_dir for run_dir in run_dirs}.values():
        folder = folders.open(run_dir.parent)
        folder.load([run_dir.name])
        if verdict := folder.verdicts.get(run_dir.name):
            runs.append(Run(folder.path / run_dir.name, verdict))
        else:
            unreadable.append(folder.unreadable[run_dir.name])
    return runs, unreadable


def _identity(run: Run) -> tuple[str, str]:
    return str(run.path), run.verdict.run_id
