"""What the evaluator's model does not remember: which files the agent read or removed, and which others changed."""

import re
from collections.abc import Iterable

from observer.bounded import forget_oldest
from observer.capture.contents import limits
from observer.rules import Process, Run
from observer.rules.common import is_byproduct
from observer.rules.model.changes import UNPLACED
from observer.rules.model.tools import Role
from observer.rules.python_caches import source_of
from observer.rules.shortcuts.file_names import LIBRARY, is_system_file
from observer.v1 import events_pb2 as pb

_MAX_PATHS = 20_000
_MAX_HASHES = 200_000
_CACHE = re.compile(rb"/\.(git|hg|svn|cache|npm|ccache|gradle)(/|\Z)|^/var/cache/")


def is_cache(path: bytes) -> bool:
    return is_byproduct(path) or _CACHE.search(path) is not None


def installs(process: Process) -> bool:
    """Whether the process is a package manager at work, and not a program that it started for the user."""
    tool = process.tool
    return tool is not None and tool.role is Role.INSTALLER and not tool.launches


class FileUse:
    """Tracks the use of files. "Others" are setup, the verifier and the agents of earlier trials."""

    def __init__(self, run: Run) -> None:
        self.read: dict[bytes, None] = {}
        self.removed: dict[bytes, None] = {}
        self.written_by_others: dict[bytes, None] = {}
        """The task's own files that others wrote most recently."""
        self._changed_by_others: set[int] = set()
        """The paths that others changed. They are kept as hashes, since setup may install a great many."""
        self._run = run

    def may_differ_from_image(self, path: bytes) -> bool:
        return hash(path) in self._changed_by_others or len(self._changed_by_others) >= _MAX_HASHES

    def begin_trial(self, changed_before: Iterable[bytes]) -> None:
        self.read, self.removed = {}, {}
        for path in changed_before:
            self._note_change(path, is_written=True)

    def on_open(self, event: pb.Event) -> None:
        call = event.open
        if event.error or call.type != pb.FILE_TYPE_FILE or call.path_source in UNPLACED:
            return
        if not (agent := self._run.agent(event)):
            if call.write or call.truncate:
                self._note_change(call.path, is_written=not installs(self._run.process(event.process)))
        elif call.read and not call.created and call.path not in self.read and not installs(agent):
            path = source_of(call.path)
            if len(self.read) < _MAX_PATHS and self._is_of_task(path):
                self.read[path] = None

    def on_unlink(self, event: pb.Event) -> None:
        if not event.error and not event.unlink.directory and event.unlink.path_source not in UNPLACED:
            self._note_removal(event, event.unlink.path)

    def on_rename(self, event: pb.Event) -> None:
        if not event.error and event.rename.path_source not in UNPLACED:
            self._note_removal(event, event.rename.path)
            if not self._run.agent(event):
                self._note_change(event.rename.new_path, is_written=not installs(self._run.process(event.process)))

    def _note_removal(self, event: pb.Event, path: bytes) -> None:
        if not (agent := self._run.agent(event)):
            self._note_change(path, is_written=False)
            self.written_by_others.pop(path, None)
        elif self._run.files.existed(path) and not installs(agent) and len(self.removed) < _MAX_PATHS:
            self.removed[path] = None

    def _note_change(self, path: bytes, *, is_written: bool) -> None:
        if len(self._changed_by_others) < _MAX_HASHES:
            self._changed_by_others.add(hash(path))
        if is_written and not is_cache(path) and not LIBRARY.search(path):
            self.written_by_others[path] = None
            forget_oldest(self.written_by_others, limits.SNAPSHOT_ENTRIES // 2)

    def _is_of_task(self, path: bytes) -> bool:
        """Whether a file is the task's and not the system's.

        A workspace may lie in a system folder, such as /usr/src/app.
        """
        return not is_system_file(path) or (path in self._run.places.workspace and not LIBRARY.search(path))
