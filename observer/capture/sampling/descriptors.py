"""Reads a process's descriptor table."""

import os
import re
from collections import Counter, defaultdict
from contextlib import suppress

from observer.capture.sampling.ports import Ports
from observer.capture.sampling.procfs import ProcFolder
from observer.v1 import events_pb2 as pb

MOST_COUNTED = 1 << 16
MOST_EXAMINED = 1024
MOST_HELD = 64

_TYPES = (
    (re.compile(rb"pipe:"), pb.FILE_TYPE_PIPE),
    (re.compile(rb"socket:"), pb.FILE_TYPE_SOCKET),
    (re.compile(rb"/dev/(pts/|ptmx$|tty|console$)"), pb.FILE_TYPE_TERMINAL),
    (re.compile(rb"/dev/(?!shm/|mqueue/|hugepages/)"), pb.FILE_TYPE_DEVICE),
    (re.compile(rb"/"), pb.FILE_TYPE_FILE),
)
_FLAGS = re.compile(rb"^flags:\s*(\d+)", re.MULTILINE)
_INODE = re.compile(rb"^ino:\s*(\d+)", re.MULTILINE)
_LOCK = re.compile(rb"^lock:\s*\d+: (FLOCK|POSIX|OFDLCK)", re.MULTILINE)


def describe(folder: ProcFolder, fd: int) -> pb.Descriptor:
    """Describes a descriptor. The type comes from the name and the flags, so a named pipe is taken for a file."""
    origin = folder.link(f"fd/{fd}")
    kind = next((kind for name, kind in _TYPES if name.match(origin)), pb.FILE_TYPE_OTHER)
    if kind == pb.FILE_TYPE_SOCKET:
        return pb.Descriptor(fd=fd, type=kind, origin=origin, inode=int(origin[8:-1]), read=True, write=True)
    info = folder.read(f"fdinfo/{fd}", 512)
    flags = int(found[1], 8) if (found := _FLAGS.search(info)) else os.O_PATH
    usable = not flags & os.O_PATH
    return pb.Descriptor(
        fd=fd,
        type=pb.FILE_TYPE_DIRECTORY if flags & os.O_DIRECTORY else kind,
        origin=origin,
        inode=int(found[1]) if (found := _INODE.search(info)) else 0,
        read=usable and flags & os.O_ACCMODE != os.O_WRONLY,
        write=usable and flags & os.O_ACCMODE != os.O_RDONLY,
        locked=bool(_LOCK.search(info)),
    )


def read_table(folder: ProcFolder, ports: Ports) -> pb.Descriptors:
    """Summarizes a process's descriptors. In a very large table, only the lowest and the highest are examined."""
    fds = folder.numbers("fd", MOST_COUNTED)
    half = MOST_EXAMINED // 2
    origins: defaultdict[pb.FileType, Counter[bytes]] = defaultdict(Counter)
    held = []
    for fd in fds[:half] + fds[half:][-half:]:
        with suppress(FileNotFoundError):  # closed since the listing
            descriptor = describe(folder, fd)
            if descriptor.type == pb.FILE_TYPE_SOCKET:
                descriptor.port = ports.of(folder, descriptor.inode)
            origins[descriptor.type][descriptor.origin] += 1
            if _essential(descriptor) or descriptor.type in (pb.FILE_TYPE_PIPE, pb.FILE_TYPE_TERMINAL):
                held.append(descriptor)
    groups = [
        pb.Descriptors.Group(type=kind, count=names.total(), origin=_commonest(names))
        for kind, names in origins.items()
    ]
    return pb.Descriptors(
        cause=pb.Descriptors.CAUSE_SAMPLE,
        count=len(fds),
        groups=sorted(groups, key=lambda group: -group.count),
        held=sorted(held, key=lambda descriptor: not _essential(descriptor))[:MOST_HELD],
    )


def _essential(descriptor: pb.Descriptor) -> bool:
    return descriptor.fd <= 2 or descriptor.locked or bool(descriptor.port)


def _commonest(origins: Counter[bytes]) -> bytes:
    """Among equals the highest descriptor wins, as it is likely the newest."""
    return max(reversed(origins), key=origins.__getitem__)
