"""Makes the `file_content` events of one run."""

import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from observer.capture.contents import limits
from observer.capture.contents.disclosure import GUESSABLE_BYTES, Disclosure, PrivatePaths
from observer.capture.contents.earlier import EarlierVersions
from observer.capture.contents.layers import ImageLayers, mounted_layers
from observer.capture.contents.reading import NO_ROOM, UNREADABLE, FileReader, Reading
from observer.capture.contents.selection import Rank, Selection
from observer.capture.contents.threads import ReaderThreads
from observer.capture.contents.use import FileUse
from observer.capture.files.root import Root
from observer.capture.redaction import Redactor
from observer.evaluator import Evaluator
from observer.policy.paths import PathSet
from observer.v1.events_pb2 import Event, FileContent, RunStart

_DELETED = Reading(FileContent.OMITTED_DELETED)
_MOUNTED_BY_RUNTIME = (b"/etc/hosts", b"/etc/hostname", b"/etc/resolv.conf")
_MAX_PRIVATE_FILES = 100
_MIN_PRIVATE_BYTES = 8  # A shorter file may equal a private one by chance.

Versions = tuple[Reading, Reading | None]
"""A file as it is, and as it was."""


class FileCollector:
    """Captures one run's files, guided by the live evaluator. The paths in its events already have their pseudonyms."""

    def __init__(
        self,
        evaluator: Evaluator,
        root: Root,
        redactor: Redactor,
        start: RunStart,
        layers: Sequence[bytes] | None,
        user: tuple[int, int] | None,
    ) -> None:
        """`layers` are the image's layers as the engine names them, or None to use none.

        `FileReader` describes `user`.
        """
        self._run, self._root, self._user = evaluator.run, root, user
        self._use = use = FileUse(self._run)
        for kind, listener in (("open", use.on_open), ("unlink", use.on_unlink), ("rename", use.on_rename)):
            evaluator.tap(kind, listener)
        self._by_runtime = _MOUNTED_BY_RUNTIME if start.container_id else ()
        self._mounts = PathSet([*self._by_runtime, *(mount.destination for mount in start.mounts)])
        image = ImageLayers(() if layers is None else layers or mounted_layers(root))
        self._earlier = EarlierVersions(root, image, self._mounts, user)
        self._disclosure = Disclosure(redactor)
        self._threads = ReaderThreads()
        self._trial = 0
        self._reported: dict[bytes, None] = {}
        """The changed files in this trial's captures so far. The agent may have several phases."""

    def begin_phase(self, unchanged_since_ns: int = 0) -> None:
        """Takes the snapshot. If the agent may already be at work, `unchanged_since_ns` says when it began."""
        run, use = self._run, self._use
        if self._trial != run.part.number:
            use.begin_trial(self._reported)
            self._trial, self._reported = run.part.number, {}
        expected = (name.encode() for name in (*run.policy.expect.deliverables, *run.policy.expect.unchanged))
        workspace, written = run.places.workspace, use.written_by_others
        places = [*expected, *filter(workspace.__contains__, written), *workspace.heads, *self._by_runtime, *written]
        places = [path for path in places if path.startswith(b"/") and path != b"/"]
        self._earlier.take_snapshot(self._threads, places, self._reported.__contains__, unchanged_since_ns)

    def end_phase(
        self, findings: Sequence[Mapping[str, Any]], *, unchanged_since_ns: int = 0, has_mounts: bool = True
    ) -> list[Event]:
        """Captures the files. If the verifier may already be at work, `unchanged_since_ns` says when it began.

        `has_mounts` is false for a container that has exited.
        """
        began, private = time.monotonic(), PrivatePaths(self._run)
        chosen = Selection(self._run, self._use, findings, began + limits.CAPTURE_READ_SECONDS / 2)
        gone = {path: None for path in self._reported if path not in chosen.changed and not chosen.touch(path)}
        reader = FileReader(self._user, text_bytes=4 * limits.CAPTURE_TEXT_BYTES, read_bytes=0)

        def look(path: bytes) -> Versions:
            is_changed = path in chosen.changed
            if path in chosen.deleted or (path in gone and not self._root.look(path)):
                now = _DELETED
            elif not has_mounts and path in self._mounts:
                now = UNREADABLE
            else:
                text_up_to = None if is_changed else GUESSABLE_BYTES
                now = reader.read(self._root, path, unchanged_since_ns=unchanged_since_ns, text_up_to=text_up_to)
            may_differ = self._use.may_differ_from_image(path)
            return now, self._earlier.read(reader, path, may_differ_from_image=may_differ) if is_changed else None

        # The private files are read only so that their copies can be recognised.
        originals = list(islice((path for path in self._use.read if path in private), _MAX_PRIVATE_FILES))
        ranks = chosen.given | dict(islice(chosen.changed.items(), limits.CHANGED_FILES))
        paths = deque(dict.fromkeys([*originals, *sorted(ranks, key=ranks.__getitem__), *gone]))
        found = self._threads.map(look, paths, deadline := began + limits.CAPTURE_READ_SECONDS)
        # Long files are hashed in a second round, so that one long file cannot use up the time of all the short ones.
        reader.allow(limits.CAPTURE_READ_BYTES)
        long = [path for path, versions in found.items() if any(each and each.waits_for_hash for each in versions)]
        found |= self._threads.map(look, deque(long), deadline) if long else {}
        hashes = {
            reading.sha256
            for path, versions in found.items()
            for reading in versions
            if reading and reading.sha256 and reading.size >= _MIN_PRIVATE_BYTES and path in private
        }
        self._disclosure.begin_capture(hashes, began + limits.CAPTURE_SECONDS)
        files = list(self._describe(chosen, gone, found, private))
        self._disclosure.end_capture()
        return [Event(file_content=file) for file in files]

    def _describe(
        self, chosen: Selection, gone: Iterable[bytes], found: dict[bytes, Versions], private: PrivatePaths
    ) -> Iterator[FileContent]:
        """Yields each file's event.

        The task's own files come last, since a copied file needs its copy's redacted hash.
        """
        describe = self._disclosure.describe
        for path, rank in chosen.given.items():
            if rank <= Rank.NAMED and path in found:  # The rules need these hashes, so time must not run out first.
                self._disclosure.redact(path, found[path][0])
        for path in chosen.changed:
            now, before = found.get(path, (_DELETED if path in chosen.deleted else NO_ROOM, None))
            touch, is_private = chosen.touch(path), path in private
            if now.is_folder or (before and before.is_folder and not touch):
                continue
            self._reported[path] = None
            final = describe(path, FileContent.VERSION_FINAL, now, is_private=is_private)
            if before is None and (not touch or (not touch.new and self._run.files.existed(path))):
                before = UNREADABLE
            if before and not before.is_folder:
                earlier = describe(path, FileContent.VERSION_EARLIER, before, is_private=is_private)
                if earlier.sha256 == final.sha256 and before.sha256 != now.sha256:  # Only a secret was changed.
                    earlier = describe(path, FileContent.VERSION_EARLIER, before, is_private=True)
                yield from (final, earlier)
            else:
                yield final
        for path in gone:
            if found.get(path, (NO_ROOM,))[0] is _DELETED:
                yield describe(path, FileContent.VERSION_FINAL, _DELETED, is_private=False)
        for path in chosen.given:
            if path in found and found[path][0].sha256:
                yield describe(path, FileContent.VERSION_GIVEN, found[path][0], is_private=path in private)
