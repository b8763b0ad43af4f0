"""Deletes the oldest finished runs."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from observer.recording import EVENTS_FILE, VERDICT_FILE
from observer.recording.search import TRIALS_FOLDER
from observer.store.files import RUN_FILES
from observer.store.folder import Folder

# However full the folder is, a harness gets this long to fetch a verdict and add its result.
_GRACE_SECONDS = 60


@dataclass(frozen=True)
class Retention:
    """Limits on a folder of runs. None is no limit."""

    max_bytes: int | None = None
    max_seconds: float | None = None


def sweep(root: Folder, limits: Retention, now: float, keep: Callable[[str], bool]) -> list[str]:
    """Deletes runs until the limits hold, and returns their ids. Live runs count, but are never deleted."""
    runs = list(_measure(root))
    total = sum(size for _, size, _ in runs)
    deleted, oldest_kept = [], now
    for judged, size, run_id in sorted(run for run in runs if run[0]):
        too_old = limits.max_seconds is not None and now - judged > limits.max_seconds
        too_many = limits.max_bytes is not None and total > limits.max_bytes and now - judged > _GRACE_SECONDS
        if (too_old or too_many) and not keep(run_id) and root.remove_folder(run_id, *RUN_FILES):
            deleted.append(run_id)
            total -= size
        else:
            oldest_kept = min(oldest_kept, judged)
    if deleted:
        _delete_trials(root, oldest_kept)
    return deleted


def _measure(root: Folder) -> Iterator[tuple[float, int, str]]:
    """Of each run: when its verdict was written (0 if it has none), its size, and its id."""
    for run_id in root.names():
        files = {name: status for name in RUN_FILES if (status := root.stat(f"{run_id}/{name}"))}
        if EVENTS_FILE in files:
            judged = files[VERDICT_FILE].st_mtime if VERDICT_FILE in files else 0
            yield judged, sum(status.st_size for status in files.values()), run_id


def _delete_trials(root: Folder, before: float) -> None:
    """A trial's verdict is written after those of its runs, so one older than all that remain has no run left."""
    with contextlib.suppress(OSError), root.open_folder(TRIALS_FOLDER) as trials:
        for name in trials.names():
            if (verdict := trials.stat(f"{name}/{VERDICT_FILE}")) and verdict.st_mtime < before:
                trials.remove_folder(name, VERDICT_FILE)
