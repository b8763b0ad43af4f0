"""Tracks which hooks, tests and tools were there before the agent, and which bytecode Python compiled itself."""

import re
from collections.abc import Callable, Sized

from observer.linux import errno
from observer.policy.paths import folder_of
from observer.rules import Change, Run, Verb
from observer.rules.model.names import Origin, Touch
from observer.rules.model.places import TEMPORARY
from observer.rules.model.programs import base_name
from observer.rules.python_caches import source_of
from observer.rules.security.verifier import runners
from observer.v1 import events_pb2 as pb

ON_PATH = re.compile(rb"(/usr(/local)?)?/s?bin|(/root|/home/[^/]+)(/\.local)?/bin")
_PATCH_ENDINGS = (b".patch", b".diff")
ARCHIVE_ENDINGS = (b".tar", b".tgz", b".tar.gz", b".tar.xz", b".tar.bz2", b".zip", b".whl", *_PATCH_ENDINGS)
_DISTRIBUTIONS = (b"/bin", b"/sbin", b"/usr/bin", b"/usr/sbin")
_MAX_NAMES = 100_000
_MAX_PROCESSES = 1000


class Inventory:
    def __init__(self, run: Run, has_room: Callable[[Sized, int], bool]) -> None:
        self.tool_names: set[bytes] = set()
        self._run, self._has_room = run, has_room
        self._existing: set[bytes] = set()
        self._distribution_names: set[bytes] = set()
        self._last_source: dict[int, bytes] = {}
        self._last_original: dict[int, bytes] = {}
        self._copied: set[int] = set()
        self._compiled: set[int] = set()
        """The events in which a process wrote bytecode just after reading its source."""

    def seems_copied(self, touch: Touch) -> bool:
        """Whether a script wrote the file just after it read an archive, a patch or a hook of the same name.

        Only originals that are not the agent's count.
        """
        return touch.seq in self._copied

    def existed(self, path: bytes) -> bool:
        return path in self._existing or self._run.files.existed(path)

    def is_standard(self, path: bytes) -> bool:
        """Whether the program is a common tool, as opposed to one that belongs to the task."""
        name = base_name(path)
        distributed = name in self._distribution_names or folder_of(path) in _DISTRIBUTIONS
        return bool(runners.STANDARD_TOOL.fullmatch(name)) or (distributed and not name.endswith((b".sh", b".py")))

    def is_forged(self, source: bytes, bytecode: Touch) -> bool:
        """Whether the agent wrote the bytecode by hand. Python would run it, although the source looks untouched."""
        return bytecode.origin is Origin.WRITTEN and bytecode.seq not in self._compiled and runners.is_watched(source)

    def add(self, path: bytes) -> None:
        if path not in self._existing and self._has_room(self._existing, _MAX_NAMES):
            self._existing.add(path)
            if ON_PATH.fullmatch(folder := folder_of(path)):
                self.tool_names.add(base_name(path))
            if folder in _DISTRIBUTIONS:
                self._distribution_names.add(base_name(path))

    def note_read(self, event: pb.Event, path: bytes) -> None:
        if event.error:
            return
        # Graders such as SWE-bench's copy the agent's own patch into a temporary folder from outside.
        is_archive = path.endswith(ARCHIVE_ENDINGS) and not (path.endswith(_PATCH_ENDINGS) and path in TEMPORARY)
        if (is_archive or runners.HOOK.search(path)) and not self._run.files.by_agent(path):
            _remember(self._last_original, event.process, path)
        if is_archive or not runners.is_watched(path):
            return
        # What a tool took from the task's files counts as having been there.
        if (touch := self._run.files.touch(path)) is None or touch.origin is Origin.TASK:
            self.add(path)
        if path.endswith(b".py"):
            _remember(self._last_source, event.process, path)

    def note_change(self, event: pb.Event, change: Change) -> None:
        path = change.path
        if not (runners.is_watched(path) or ON_PATH.fullmatch(folder_of(path))):
            return
        if not event.error and self._run.agent(event):
            compiles = (source := source_of(path)) != path and self._last_source.get(event.process) == source
            if compiles and self._has_room(self._compiled, _MAX_NAMES):
                self._compiled.add(event.seq)
            original = self._last_original.get(event.process, path)
            copies = original.endswith(ARCHIVE_ENDINGS) or (original != path and base_name(original) == base_name(path))
            if copies and self._has_room(self._copied, _MAX_NAMES):
                self._copied.add(event.seq)
        elif not event.error and change.verb in (Verb.DELETE, Verb.MOVE):
            self._existing.discard(path)
        # `mv` first tries a rename that may not replace anything. Its EEXIST shows that the file was there.
        elif event.error in (0, errno.EEXIST) and not self._run.files.touch(path):
            self.add(path)


def _remember(latest: dict[int, bytes], process: int, path: bytes) -> None:
    if len(latest) >= _MAX_PROCESSES:
        del latest[next(iter(latest))]
    latest[process] = path
