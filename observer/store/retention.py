"""Deletes the oldest finished runs. The runs of a trial or a container go together, so no verdict covers only some."""

import time
from collections import defaultdict
from dataclasses import dataclass

import structlog

from observer.recording import VERDICT_FILE
from observer.recording.format import DECISIONS_FILE
from observer.store.layout import RUN_FILES
from observer.store.runs import StoredRun
from observer.store.store import RunStore

log = structlog.get_logger()

# However full the folder is, a harness gets this long to fetch a verdict and add its result.
_GRACE_SECONDS = 60


@dataclass(frozen=True)
class Retention:
    """Limits on a folder of runs. None is no limit."""

    max_bytes: int | None = None
    max_seconds: float | None = None


@dataclass
class _LinkedRuns:
    """Runs that share a trial or a container."""

    run_ids: set[str]
    trials: set[str]
    size: int = 0
    judged_at: float = 0
    """When the last of their verdicts was written."""


def apply_retention(store: RunStore, limits: Retention, *, keep_undelivered: bool = False) -> None:
    """Deletes runs until the limits hold. Live runs count towards the size, but are never deleted."""
    store.refresh()
    groups, now = _groups(store), time.time()
    total = sum(group.size for group in groups)
    for group in sorted(groups, key=lambda group: group.judged_at):
        age = now - group.judged_at
        too_old = limits.max_seconds is not None and age > limits.max_seconds
        too_many = limits.max_bytes is not None and total > limits.max_bytes and age > _GRACE_SECONDS
        if (too_old or too_many) and not _is_needed(store, group, keep_undelivered):
            _delete(store, group)
            total -= group.size


def _groups(store: RunStore) -> list[_LinkedRuns]:
    runs_of, links_of = defaultdict(set), defaultdict(set)
    for kind, pairs in (("trial", store.index.memberships()), ("container", store.index.containers())):
        for name, run_id in pairs:
            runs_of[kind, name].add(run_id)
            links_of[run_id].add((kind, name))
    groups, ungrouped = [], store.index.ids()
    while ungrouped:
        groups.append(group := _LinkedRuns(set(), set()))
        pending = {ungrouped.pop()}
        while pending:
            group.run_ids.add(run_id := pending.pop())
            ungrouped.discard(run_id)
            for kind, name in links_of[run_id]:
                group.trials |= {name} if kind == "trial" else set()
                pending |= runs_of.pop((kind, name), set()) - group.run_ids
            files = {name: status for name in RUN_FILES if (status := store.root.stat(f"{run_id}/{name}"))}
            group.size += sum(status.st_size for status in files.values())
            group.judged_at = max(group.judged_at, files[VERDICT_FILE].st_mtime if VERDICT_FILE in files else 0)
    return groups


def _is_needed(store: RunStore, group: _LinkedRuns, keep_undelivered: bool) -> bool:
    joined = {entry.id for trial in group.trials for entry in store.index.of_trial(trial)} - group.run_ids
    if joined or any(map(store.trials.is_being_revised, group.trials)):
        return True
    runs = [store.get(run_id) for run_id in group.run_ids]
    return not all(isinstance(run, StoredRun) and (not keep_undelivered or run.is_delivered) for run in runs)


def _delete(store: RunStore, group: _LinkedRuns) -> None:
    """Deletes the runs, and their trials' verdicts last.

    After a crash in between, those show which runs are missing.
    """
    kept = False
    for run_id in sorted(group.run_ids):
        if store.root.remove_folder(run_id, *RUN_FILES, DECISIONS_FILE) or not store.root.stat(run_id):
            store.index.forget(run_id)
            log.debug("deleted a run", run=run_id)
        else:
            kept = True
    for trial in () if kept else group.trials:
        store.trials.delete(trial)
