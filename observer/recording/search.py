"""Finds the runs that a command's arguments name."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from observer.recording.format import EVENTS_FILE, SUMMARY_FILE, VERDICT_FILE

TRIALS_FOLDER = "trials"
_RUN_ID = re.compile(r"[0-9]{8}-[0-9]{6}-.+-[0-9a-f]{6}")


def find_runs(paths: Sequence[Path]) -> list[Path]:
    """Lists each run once. A folder of runs stands for all the runs in it.

    A path that is not a run stays in the list, so that opening it gives the user an error.
    """
    runs: dict[str, Path] = {}
    for path in paths:
        if path.name == TRIALS_FOLDER and len(paths) > 1 and not _is_run(path):
            continue
        for run in ([] if _is_run(path) else runs_in(path)) or [path]:
            runs.setdefault(os.path.realpath(run), run)
    return list(runs.values()) or list(paths)


def runs_in(folder: Path) -> list[Path]:
    return [child for child in _folders_in(folder) if child.name != TRIALS_FOLDER and _was_run(child)]


def _is_run(path: Path) -> bool:
    return os.path.lexists(path / EVENTS_FILE)


def _was_run(path: Path) -> bool:
    """Whether the folder belongs to a run. A run that has lost its recording, or had no room for it, still counts."""
    files = (EVENTS_FILE, VERDICT_FILE, SUMMARY_FILE)
    return bool(_RUN_ID.fullmatch(path.name)) or any(os.path.lexists(path / name) for name in files)


def _folders_in(path: Path) -> list[Path]:
    try:
        with os.scandir(path) as entries:
            return [path / name for name in sorted(entry.name for entry in entries if os.path.isdir(entry))]
    except OSError:
        return []
