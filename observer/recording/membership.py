"""Tells which runs belong to a trial without reading their recordings, which may be missing or cut short."""

import functools
import hashlib
import operator
import os
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

from observer.inputs import TooLarge, parse_json, read_limited
from observer.recording.format import SUMMARY_FILE, VERDICT_FILE
from observer.recording.search import TRIALS_FOLDER

UNSAVED_PREFIX = ".unsaved-"
# A passing verdict that no longer covers all of its trial's runs is renamed to this. Renaming works on a full disk, and
# keeps the verdict's list of runs.
OUTDATED_FILE = "outdated.json"
_MAX_FILE_BYTES = 60 << 20
_MAX_NAME = 200


def unsaved_note(trial: str, run_id: str = "") -> str:
    """The name of an empty file that says that a run is in a trial. Unlike `run.json`, it fits on a full disk."""
    return f"{UNSAVED_PREFIX}{hashlib.sha256(trial.encode()).hexdigest()[:32]}-{run_id}"


def unsaved_runs(names: Iterable[str], trial: str) -> set[str]:
    """The ids of the trial's runs that have such a note among these names of files."""
    prefix = unsaved_note(trial)
    return {name.removeprefix(prefix) for name in names if name.startswith(prefix)}


def trial_folder_name(trial: str) -> str:
    """The name of a trial's folder: a single path component, not hidden, and different for each trial."""
    name = quote(trial, safe="")
    if name.startswith(".") or name == VERDICT_FILE:  # A folder named verdict.json would match DIR/*/verdict.json.
        name = name.replace(".", "%2E", 1)
    return name if len(name) <= _MAX_NAME else f"{name[:128]}+{hashlib.sha256(trial.encode()).hexdigest()}"


def summarized_trials(run_dir: Path) -> list[str]:
    """The trials that a run's `run.json` names."""
    return _names_in(run_dir / SUMMARY_FILE, "run", "trials")


def trial_verdict_file(folder: Path, trial: str) -> Path:
    return _verdict_in(folder / TRIALS_FOLDER / trial_folder_name(trial))


def listed_runs(folder: Path, trial: str) -> list[str]:
    """The runs that a trial's stored verdict names."""
    return _names_in(trial_verdict_file(folder, trial), "runs")


def stored_trials(folder: Path, known: Iterable[str] = ()) -> list[str]:
    """The trials that have a verdict in a folder of runs. For a name in `known`, the verdict need not be read."""
    by_folder = {trial_folder_name(name): name for name in known}
    paths = sorted(folder.glob(f"{TRIALS_FOLDER}/*"))
    names = (by_folder.get(path.name) or _value_in(_verdict_in(path), "trial") for path in paths)
    return [name for name in names if isinstance(name, str)]


def lost_runs(paths: Iterable[Path]) -> list[str]:
    """An error message for each run that is known to belong in one of these folders, but is not there."""
    messages = {}
    for folder in filter(os.path.isdir, paths):
        for note in sorted(folder.glob(f"{UNSAVED_PREFIX}*")):
            run_id = note.name.removeprefix(UNSAVED_PREFIX).partition("-")[2]
            remedy = f"free some space; if its observer has stopped, rerun its trial and delete {note}"
            messages[folder / run_id] = f"the run {run_id} was never stored, since the disk was full; {remedy}"
        for stored in sorted(folder.glob(f"{TRIALS_FOLDER}/*")):
            for run_id in _names_in(_verdict_in(stored), "runs"):
                remedy = f"restore it, or delete {stored} to forget the trial"
                messages.setdefault(folder / run_id, f"the run {folder / run_id} of a trial is missing; {remedy}")
    return [message for run_dir, message in messages.items() if not os.path.lexists(run_dir)]


def _verdict_in(trial_dir: Path) -> Path:
    return trial_dir / (VERDICT_FILE if os.path.lexists(trial_dir / VERDICT_FILE) else OUTDATED_FILE)


def _names_in(path: Path, *keys: str) -> list[str]:
    names = _value_in(path, *keys)
    return [str(name) for name in names] if isinstance(names, list) else []


def _value_in(path: Path, *keys: str) -> object:
    """Follows `keys` into a JSON file. Returns None if the file cannot be read."""
    try:
        if not path.is_file():
            return None
        return functools.reduce(
            operator.getitem, keys, parse_json(read_limited(path, _MAX_FILE_BYTES), for_models=True)
        )
    except (OSError, TooLarge, ValueError, LookupError, TypeError, RecursionError):
        return None
