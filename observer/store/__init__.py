"""A folder of runs: each is recorded, judged as it goes, and kept for those who follow it."""

from observer.store.folder import Owner
from observer.store.retention import Retention
from observer.store.run import Change, Run
from observer.store.store import RunStore, open_store

__all__ = ["Change", "Owner", "Retention", "Run", "RunStore", "open_store"]
