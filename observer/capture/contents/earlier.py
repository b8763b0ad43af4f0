"""Files as they were when the agent's phase began. They stay in memory, and are recorded only if they then change."""

import os
import stat
import time
from collections import deque
from collections.abc import Callable, Iterable
from itertools import islice

from observer.capture.contents import limits
from observer.capture.contents.layers import ImageLayers
from observer.capture.contents.reading import FOLDER, FileReader, Reading
from observer.capture.contents.threads import ReaderThreads
from observer.capture.contents.use import is_cache
from observer.capture.files.root import Root
from observer.policy.paths import PathSet
from observer.rules.shortcuts.file_names import LIBRARY


class EarlierVersions:
    def __init__(self, root: Root, layers: ImageLayers, mounts: PathSet, user: tuple[int, int] | None) -> None:
        """`mounts` are the places where something else covers the image."""
        self._root, self._layers, self._mounts, self._user = root, layers, mounts, user
        self._snapshot: dict[bytes, Reading] = {}

    def take_snapshot(
        self, threads: ReaderThreads, places: Iterable[bytes], keep: Callable[[bytes], bool], unchanged_since_ns: int
    ) -> None:
        """Reads the files at and below `places` that differ from the image's.

        Paths to `keep` keep their older snapshot.
        """
        reader = FileReader(self._user, text_bytes=limits.SNAPSHOT_BYTES, read_bytes=4 * limits.SNAPSHOT_BYTES)
        seen = dict.fromkeys(islice(places, limits.SNAPSHOT_ENTRIES))
        pending = deque(seen)

        def look(path: bytes) -> Reading | None:
            if not (entry := self._root.look(path)):
                return None
            if not stat.S_ISDIR(entry.status.st_mode):
                is_too_late = 0 < unchanged_since_ns < entry.status.st_ctime_ns
                if is_too_late or self._is_as_in_image(path, entry.status):
                    return None
                return reader.read(self._root, path, unchanged_since_ns=unchanged_since_ns)
            for inner, _ in islice(self._root.list(path), max(0, limits.SNAPSHOT_ENTRIES - len(seen))):
                if inner not in seen and not is_cache(inner) and not LIBRARY.search(inner + b"/"):
                    seen[inner] = None
                    pending.appendleft(inner)  # Each place is finished before the next.
            return FOLDER

        found = threads.map(look, pending, time.monotonic() + limits.SNAPSHOT_SECONDS)
        older = self._snapshot
        self._snapshot = {path: reading for path, reading in found.items() if reading and not keep(path)}
        self._snapshot |= {path: reading for path, reading in older.items() if keep(path)}

    def read(self, reader: FileReader, path: bytes, *, may_differ_from_image: bool) -> Reading | None:
        """A file's earlier version, or None if no file is known to have been there."""
        if path in self._snapshot:
            return self._snapshot[path]
        return None if path in self._mounts or may_differ_from_image else self._layers.read(reader, path)

    def _is_as_in_image(self, path: bytes, status: os.stat_result) -> bool:
        found = None if path in self._mounts else self._layers.find(path)
        return found is not None and (found[1].st_size, found[1].st_ctime_ns) == (status.st_size, status.st_ctime_ns)
