"""Verdicts on trials, stored as trials/<trial>/verdict.json."""

import hashlib
import json
import threading
from collections.abc import Sequence
from urllib.parse import quote

from observer.bounded import forget_oldest
from observer.errors import InputError
from observer.evaluator import TrialVerdict, Verdict, judge_trials
from observer.recording import VERDICT_FILE
from observer.recording.search import TRIALS_FOLDER
from observer.store.folder import Folder

_REMEMBERED_RUNS = 64
_MAX_NAME = 200


class Trials:
    """Findings that span runs rest on facts that are not stored, so those of the latest runs are kept."""

    def __init__(self, root: Folder) -> None:
        self._root = root
        self._lock = threading.Lock()
        self._recent: dict[str, Verdict] = {}

    def remember(self, verdict: Verdict) -> None:
        if not verdict.facts:
            return
        with self._lock:
            self._recent[verdict.run_id] = verdict
            forget_oldest(self._recent, _REMEMBERED_RUNS)

    def judge(self, trial: str, verdicts: Sequence[Verdict]) -> TrialVerdict | None:
        with self._lock:
            runs = {verdict.run_id: verdict for verdict in verdicts} | self._recent
        return next((verdict for verdict in judge_trials(runs.values()) if verdict.trial == trial), None)

    def written_at(self, trial: str) -> float:
        status = self._root.stat(f"{TRIALS_FOLDER}/{_name(trial)}/{VERDICT_FILE}")
        return status.st_mtime if status else 0

    def stored_runs(self, trial: str) -> set[str]:
        """The ids of the runs in the trial's stored verdict, if it has one."""
        try:
            with self._root.open_folder(TRIALS_FOLDER) as trials, trials.open_folder(_name(trial)) as folder:
                return set(TrialVerdict.from_json(folder.read(VERDICT_FILE)).runs)
        except (OSError, InputError):
            return set()

    def write(self, verdict: TrialVerdict) -> None:
        with self._root.ensure_folder(TRIALS_FOLDER) as trials, trials.ensure_folder(_name(verdict.trial)) as folder:
            folder.replace(VERDICT_FILE, json.dumps(verdict.to_json(), indent=2).encode() + b"\n")


def _name(trial: str) -> str:
    """One visible path component, and a different one for each trial."""
    name = quote(trial, safe="")
    if name.startswith(".") or name == VERDICT_FILE:  # The latter would match DIR/*/verdict.json.
        name = name.replace(".", "%2E", 1)
    return name if len(name) <= _MAX_NAME else f"{name[:128]}+{hashlib.sha256(trial.encode()).hexdigest()}"
