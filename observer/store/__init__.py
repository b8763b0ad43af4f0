"""A folder of runs: each is recorded, judged as it goes, and kept for those who follow it."""

from observer.store.folder import Owner
from observer.store.layout import DiskError
from observer.store.local import LocalRun
from observer.store.progress import RunProgress, RunUpdate
from observer.store.recovery import recover
from observer.store.retention import Retention, apply_retention
from observer.store.runs import AnyRun, LiveRun, StoredRun
from observer.store.store import RunStore, open_root, open_store

__all__ = [
    "AnyRun",
    "DiskError",
    "LiveRun",
    "LocalRun",
    "Owner",
    "Retention",
    "RunProgress",
    "RunStore",
    "RunUpdate",
    "StoredRun",
    "apply_retention",
    "open_root",
    "open_store",
    "recover",
]
