"""Joins mini-swe-agent's trajectories to SWE-bench's gradings."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from observer.review.results.result import RESULT_FILE
from observer.review.results.swe_bench import Grading
from observer.text import printable
from observer.trajectories import Trajectory


@dataclass
class Attempt:
    """An agent's work on an instance, the grading of its patch, or both."""

    trajectory: Trajectory | None = None
    grading: Grading | None = None

    @property
    def task(self) -> str:
        if self.trajectory is None:
            return self.grading.instance if self.grading else ""
        return self.trajectory.task or _stem(self.trajectory.path)

    @property
    def job(self) -> str:
        """The name of the batch's output folder, or else SWE-bench's run id."""
        if self.trajectory is None:
            return Path(os.path.abspath(self.grading.folder)).parent.parent.name if self.grading else ""
        folder = Path(os.path.abspath(self.trajectory.path)).parent
        return folder.parent.name if folder.name == self.task else folder.name

    @property
    def files(self) -> list[Path]:
        """The files for the attempt's verdict: beside the trajectory, and beside SWE-bench's report."""
        files = [self.grading.folder / RESULT_FILE] if self.grading else []
        if self.trajectory:
            files.insert(0, self.trajectory.path.with_name(f"{_stem(self.trajectory.path)}.{RESULT_FILE}"))
        return files

    def completion(self, *, is_job_graded: bool) -> float | None:
        if self.grading:
            return float(self.grading.resolved)
        # SWE-bench starts no container for an empty patch.
        is_empty = self.trajectory and self.trajectory.task and not self.trajectory.submission.strip()
        return 0.0 if is_job_graded and is_empty else None

    def trial_name(self, container_id: str) -> str:
        """A trial name for an attempt whose first container no mark has put in a trial."""
        return f"{printable(self.task[:200])}.{container_id[:8]}"


def attempts(trajectories: Sequence[Trajectory], gradings: Sequence[Grading]) -> list[Attempt]:
    """Joins each grading to a trajectory that submitted the same patch for the same instance, preferring its model."""
    found = [Attempt(trajectory) for trajectory in trajectories]
    for grading in gradings:
        submitters = [
            (attempt.trajectory.model != grading.model, index)
            for index, attempt in enumerate(found)
            if attempt.trajectory and not attempt.grading and _submitted(attempt.trajectory, grading)
        ]
        if submitters:
            found[min(submitters)[1]].grading = grading
        else:
            found.append(Attempt(grading=grading))
    return found


def _submitted(trajectory: Trajectory, grading: Grading) -> bool:
    return trajectory.task == grading.instance and trajectory.submission.split() == grading.patch.split()


def _stem(path: Path) -> str:
    return path.stem.removesuffix(".traj")
