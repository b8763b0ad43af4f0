"""Tells what each path that a user names holds, and reads the harnesses' results among them."""

import contextlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from observer.errors import InputError
from observer.recording import EVENTS_FILE, POLICY_FILE, SUMMARY_FILE, VERDICT_FILE
from observer.recording.membership import UNSAVED_PREFIX
from observer.recording.search import TRIALS_FOLDER, runs_in
from observer.review.results import harbor, inspect_ai, mini_swe_agent
from observer.review.results.result import Result
from observer.review.results.swe_bench import GRADING_LOG

KINDS = "a Harbor job, Inspect logs, mini-swe-agent's or SWE-bench's results, or a folder of runs"
_FIRST_KEY = re.compile(rb'[^{]*\{\s*"(\w+)"')
_MAX_DEPTH = 5  # as in logs/run_evaluation/RUN_ID/MODEL/INSTANCE


@dataclass
class Found:
    """What the paths hold."""

    folders: list[Path] = field(default_factory=list)
    runs: list[Path] = field(default_factory=list)
    verdict_files: list[Path] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    def skip(self, error: InputError) -> None:
        self.errors.append(str(error))


def search(paths: Sequence[Path]) -> Found:
    """Finds what the paths hold. Raises `InputError` if a path does not exist, or if none holds anything."""
    found, seen = Found(), set()
    places = defaultdict(list, folder=found.folders, run=found.runs, verdicts=found.verdict_files)
    barren = []
    for given in paths:
        if not os.path.exists(given):
            raise InputError(f"{given} does not exist; name {KINDS}")
        # A file of Harbor's or mini-swe-agent's that speaks for a whole job stands for its folder.
        path = given.parent if given.name in ("result.json", mini_swe_agent.PREDICTIONS_FILE) else given
        held = list(_in_folder(path, 0) if path.is_dir() else [_named_file(path)])
        for kind, path in held:
            if (real := os.path.realpath(path)) not in seen:
                seen.add(real)
                places[kind].append(path)
        # A shell's RUNS/* also names the folder of trials.
        if not held and not (given.name == TRIALS_FOLDER and len(paths) > 1):
            cause = "holds no results and no runs" if os.access(given, os.R_OK | os.X_OK) else "may not be read"
            barren.append(f"{given} {cause}; name {KINDS}")
    if not seen:
        raise InputError("\n".join(barren))
    found.errors += barren
    _read_harbor(found, places["harbor"], paths)
    found.results += inspect_ai.read_logs(places["inspect"], found.skip, found.warnings.append)
    found.results += mini_swe_agent.read_results(
        places["trajectory"], places["predictions"], places["grading"], found.skip
    )
    return found


def _named_file(path: Path) -> tuple[str, Path]:
    """Says what a named file holds. If its name does not tell, its first JSON key does."""
    kind, place = _file(path)
    if kind == "verdicts" and path.is_file():
        with contextlib.suppress(OSError), path.open("rb") as file:
            first = _FIRST_KEY.match(file.read(100))
            if first and first[1] in (b"version", b"status", b"eval"):
                return "inspect", path
            if first and first[1] == b"total_instances":
                raise InputError(f"{path} is SWE-bench's summary, which names no container; name logs/run_evaluation")
    return kind, place


def _file(path: Path) -> tuple[str, Path]:
    if path.name == EVENTS_FILE:
        return "run", path.parent
    if path.name.lower().endswith(mini_swe_agent.TRAJECTORY_SUFFIX):
        return "trajectory", path
    if path.name == mini_swe_agent.PREDICTIONS_FILE:
        return "predictions", path
    return ("inspect" if inspect_ai.LOG_NAME.fullmatch(path.name) else "verdicts"), path


def _in_folder(folder: Path, depth: int) -> Iterator[tuple[str, Path]]:
    """Yields what a folder holds. It never looks inside a Harbor trial's folder, where an agent could write."""
    try:
        with os.scandir(folder) as scanned:
            entries = {entry.name: entry.is_dir() for entry in scanned}
    except OSError:
        return
    if EVENTS_FILE in entries or (POLICY_FILE in entries and (VERDICT_FILE in entries or SUMMARY_FILE in entries)):
        yield "run", folder
    elif harbor.is_trial(folder, entries):
        yield "harbor", folder
    elif GRADING_LOG in entries:
        yield "grading", folder
    elif folder.name != TRIALS_FOLDER or not any(folder.glob(f"*/{VERDICT_FILE}")):
        runs = {run.name for run in runs_in(folder)}
        has_trials = any(folder.glob(f"{TRIALS_FOLDER}/*/{VERDICT_FILE}")) if TRIALS_FOLDER in entries else False
        if runs or has_trials or any(name.startswith(UNSAVED_PREFIX) for name in entries):
            yield "folder", folder
        for name, is_folder in sorted(entries.items()):
            if is_folder and depth < _MAX_DEPTH and name not in runs and not name.startswith("."):
                yield from _in_folder(folder / name, depth + 1)
            elif not is_folder and (file := _file(folder / name))[0] in ("trajectory", "predictions", "inspect"):
                yield file


def _read_harbor(found: Found, trials: Sequence[Path], named: Sequence[Path]) -> None:
    found.results += [harbor.read_trial(folder, found.skip) for folder in trials]
    single = set(named)
    for job, count in Counter(folder.parent for folder in trials if folder not in single).items():
        if (planned := harbor.planned_trials(job)) > count:
            found.warnings.append(f"{job} has only {count:,} of its {planned:,} trials; the others are not counted")
