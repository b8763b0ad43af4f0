"""Reads what other observers, earlier or still running, have put in a folder of runs."""

import contextlib
from pathlib import Path

from observer.errors import ObserverError
from observer.recording import EVENTS_FILE, SUMMARY_FILE, VERDICT_FILE
from observer.recording.format import FILE_HEADER
from observer.store.folder import Folder
from observer.store.index import IndexEntry, RunIndex
from observer.store.progress import RunProgress
from observer.store.runs import StoredRun
from observer.store.summary import RunSummary, shared_places


def stamp_of(root: Folder, run_id: str) -> str:
    """Text that changes whenever one of the run's main files does."""
    files = (root.stat(f"{run_id}/{name}") for name in (SUMMARY_FILE, VERDICT_FILE, EVENTS_FILE))
    return " ".join(f"{status.st_mtime_ns}:{status.st_size}" if status else "-" for status in files)


def has_events(root: Folder, run_id: str) -> bool:
    status = root.stat(f"{run_id}/{EVENTS_FILE}")
    return status is not None and status.st_size > FILE_HEADER.size


def read_summary(root: Folder, path: Path) -> RunSummary | None:
    with contextlib.suppress(OSError, ObserverError), root.open_folder(path.name) as folder:
        summary = RunSummary.load(folder.read(SUMMARY_FILE), path / SUMMARY_FILE)
        summary.info.run_id = path.name  # Someone may have renamed the folder.
        return summary
    return None


def index_run(root: Folder, path: Path, index: RunIndex) -> IndexEntry | None:
    """Brings the index up to date with one run's folder.

    A run whose folder has vanished stays in the index, so that its trial's verdict reports it as missing.
    """
    known, stamp = index.get(path.name), stamp_of(root, path.name)
    if (known and (known.own or known.stamp == stamp)) or (summary := read_summary(root, path)) is None:
        return known
    verdict, events = (root.stat(f"{path.name}/{name}") for name in (VERDICT_FILE, EVENTS_FILE))
    # A loss of power can leave the verdict empty, and a crash can come between a late mark and its verdict.
    saved = bool(summary.info.gate and verdict and verdict.st_size and events and events.st_size <= summary.size)
    entry = IndexEntry(RunProgress(summary.info, summary.size, summary.info.last_seq if saved else 0, saved), stamp)
    if summary.mounts is None and summary.has_facts and saved:
        with contextlib.suppress(ObserverError, StopIteration):
            first_batch = next(StoredRun(root, path, entry.progress, {}).batches())
            summary.mounts = shared_places(first_batch.events[0].run_start)
    index.put(entry, summary.mounts or (), has_facts=summary.has_facts)
    return entry
