"""Puts each new run on the disk at once, for the time until its worker has made the run's folder.

A worker that is starting or stalled can take many seconds to do that. If the observer died meanwhile, nothing on the
disk would show that the run's trial lacks it.
"""

import contextlib
import secrets
from concurrent.futures import ThreadPoolExecutor

from observer.recording import SUMMARY_FILE
from observer.store.folder import Folder
from observer.store.layout import is_run_id
from observer.store.summary import RunSummary
from observer.v1.service_pb2 import RunInfo

_PREFIX = ".begun-"


class Announcements:
    """A folder that holds the first `run.json` of each such run, under the run's id. A separate thread writes it.

    The folder exists only while it holds something. Its lock tells other observers that this observer is alive.
    """

    def __init__(self, root: Folder) -> None:
        self._root = root
        self._name = f"{_PREFIX}{secrets.token_hex(8)}"
        self._folder: Folder | None = None
        self._run_ids: set[str] = set()
        self._writer = ThreadPoolExecutor(1, "announcements")

    def add(self, info: RunInfo) -> None:
        self._run_ids.add(info.run_id)
        self._writer.submit(self._write, info.run_id, RunSummary(info, mounts=[]).dump())

    def withdraw(self, run_id: str) -> None:
        if run_id in self._run_ids:
            self._run_ids.discard(run_id)
            self._writer.submit(self._remove, run_id)

    def flush(self) -> None:
        self._writer.submit(lambda: None).result()

    def _write(self, run_id: str, summary: bytes) -> None:
        with contextlib.suppress(OSError):  # The worker deals with a full disk.
            if self._folder is None:
                self._folder = self._root.make_folder(self._name)
                self._folder.lock()
            self._folder.replace({run_id: summary})

    def _remove(self, run_id: str) -> None:
        with contextlib.suppress(OSError):
            if folder := self._folder:
                folder.remove(run_id)
                if not folder.names():
                    self._folder = None
                    folder.close()
                    self._root.remove_folder(self._name)


def restore_announced_runs(root: Folder) -> None:
    """Makes the missing folder and `run.json` of each run that a dead observer had announced."""
    for name in (name for name in root.names() if name.startswith(_PREFIX)):
        # If the announcing observer is alive, or the disk is full, the announcement stays for a later start.
        with contextlib.suppress(OSError):
            with root.open_folder(name) as announced:
                announced.lock()
                names = announced.names()
                for run_id in filter(is_run_id, names):
                    if not root.stat(f"{run_id}/{SUMMARY_FILE}"):
                        with root.ensure_folder(run_id) as folder:
                            folder.replace({SUMMARY_FILE: announced.read(run_id)})
            root.remove_folder(name, *names)
