"""Facts about a sandbox's tree that rules will need, turned into events while the tree is there."""

import stat
from collections.abc import Iterable, Iterator
from itertools import islice

from observer.capture.files.resolver import Resolver, predates
from observer.capture.files.root import Root
from observer.v1.events_pb2 import PATH_SOURCE_UNKNOWN, Alias

_BIN_FOLDERS = (b"/bin", b"/sbin", b"/usr/bin", b"/usr/sbin", b"/usr/local/bin", b"/usr/local/sbin")
_MAX_ENTRIES = 20_000


def system_tools(root: Root, at: int) -> list[bytes]:
    """What the bin folders held at `at`, on the boot clock. A folder that is a symlink is left to its target."""
    entries = islice((entry for folder in _BIN_FOLDERS for entry in root.list(folder)), _MAX_ENTRIES)
    return sorted(path for path, status in entries if predates(status.st_ctime_ns, at))


def symlink_aliases(resolver: Resolver, paths: Iterable[bytes], at: int) -> Iterator[Alias]:
    for path in paths:
        resolved = resolver.resolve(b"", path, at, follow=True)
        if resolved.path != path and resolved.source != PATH_SOURCE_UNKNOWN:
            yield Alias(path=path, target=resolved.path)


def hard_link_aliases(root: Root, paths: Iterable[bytes]) -> Iterator[Alias]:
    pending = [(path, entry.status) for path in paths if (entry := root.look(path))]
    devices: dict[int, int] = {}
    for path, status in pending:
        if stat.S_ISDIR(status.st_mode):
            pending += islice(root.list(path), max(0, _MAX_ENTRIES - len(pending)))
        elif stat.S_ISREG(status.st_mode) and status.st_nlink > 1:
            if status.st_dev not in devices:
                devices[status.st_dev] = root.device(path)
            yield Alias(path=path, inode=status.st_ino, device=devices[status.st_dev])
