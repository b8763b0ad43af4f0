"""Made-up ring records: a seeded stream of calls on a few names, which keep running into one another."""

import errno
import os
import random
import stat
from ctypes import sizeof

from observer.capture.calls import CALLS_BY_ID
from observer.capture.records import (
    NO_MOUNT,
    Blob,
    BlobState,
    CallRecord,
    Count,
    FileId,
    Header,
    Kind,
    MountRecord,
    ViewBlob,
)

_MEANINGS = ("write", "unlink", "rmdir", "mkdir", "link", "rename", "symlink", "chmod")
_CALLS = [[number for number, call in CALLS_BY_ID.items() if call.meaning == meaning] for meaning in _MEANINGS]
_PARTS = [b"a", b"a", b"b", b"b", b"link", b"dev", b"..", b".", b"proc", b"root", b"\xff" * 130]
_FLAGS = [os.O_WRONLY, os.O_RDWR, os.O_CREAT, os.O_TRUNC, os.O_APPEND, os.O_PATH, os.O_TMPFILE, os.O_NOFOLLOW]
_TMPFS = b"/private:7"
_TYPES = [stat.S_IFREG, stat.S_IFDIR, stat.S_IFCHR, stat.S_IFBLK, stat.S_IFIFO, stat.S_IFSOCK, stat.S_IFLNK, 0]


def record(kind, body, **header):
    return bytes(Header(size=sizeof(Header) + len(body), kind=kind, **{"process": 1} | header)) + body


def blob(data, state=BlobState.WHOLE, skip=0):
    return bytes(Blob(len(data), state, skip)) + data


def two_views():
    """The records that describe view 1, whose root is the sandbox's, and view 2, whose root is a tmpfs of its own."""
    tmpfs = blob(_TMPFS, BlobState.ANONYMOUS)
    mounts = [
        (1, 2, 1, blob(b"/a/b") + blob(b"/b")),
        (1, 3, 1, tmpfs + blob(b"/a/a")),
        (1, 1, NO_MOUNT, blob(b"")),
        (2, 2, 1, blob(b"/a") + blob(_TMPFS + b"/a", BlobState.ANONYMOUS)),
        (2, 3, 2, blob(b"/c") + blob(b"/a/b/a")),
        (2, 1, NO_MOUNT, tmpfs),
    ]
    return [record(Kind.MOUNT, bytes(MountRecord(*ids)) + paths) for *ids, paths in mounts]


class RecordMaker(random.Random):
    errors_of_opens = (errno.ENOENT, errno.EACCES)
    share_in_views = 0.3

    def record(self):
        kind = self.choice([Kind.OPEN, Kind.FAILED_OPEN, Kind.FAILED_OPEN, Kind.COUNTS, *[Kind.CALL] * 8])
        header = {"time": self.getrandbits(62), "pid": self.choice([0, *[70_000] * 9]), "step": self._number(32)}
        if kind == Kind.OPEN:
            return record(kind, bytes(self._file()) + self._path(), **header)
        if kind == Kind.FAILED_OPEN:
            error = self.choice(self.errors_of_opens)
            return record(kind, bytes(self._file()) + self._name(), error=error, **header)
        if kind == Kind.COUNTS:
            counts = [
                Count(self.randrange(1030), self._number(32), self._number(32)) for _ in range(self.randrange(40))
            ]
            return record(kind, blob(b"".join(map(bytes, counts))), **header)
        flags = [self.choice([0, 0, 0, 1, 2, 0x200, 0x400]) for _ in range(6)]
        body = CallRecord(self._file(), tuple(flags), self._number(63) - 5, self._number(64))
        call, error = self.choice(self.choice(_CALLS)), self.choice([0] * 9 + [errno.EPERM])
        blobs = self._path() if CALLS_BY_ID[call].meaning == "write" else self._name() + self._name()
        return record(kind, bytes(body) + blobs, call=call, error=error, **header)

    def _number(self, bits):
        return self.getrandbits(self.choice([0, 7, 8, bits]))

    def _file(self):
        flags = sum(set(self.sample(_FLAGS, self.randrange(4))))
        rdev, mode = self.choice([1, 4, 136, 143, 144]) << 20, self.choice(_TYPES)
        return FileId(self._number(64), self._number(32), rdev, self.randrange(3), flags, self._number(32), mode)

    def _state(self):
        return self.choice([BlobState.WHOLE] * 40 + [BlobState.CUT, BlobState.UNKNOWN, BlobState.ANONYMOUS])

    def _path(self):
        return blob(self.choice([b"", b"/a", b"/a/b", b"/c"]), self._state())

    def _start(self):
        if self.random() >= self.share_in_views:
            return self._path()
        view = ViewBlob(self.choice([1, 1, 2, 2, 3]), self.choice([1, 1, 1, 2, 3, NO_MOUNT, 9]))
        return blob(bytes(view), BlobState.VIEW) + self.choice([self._path(), blob(_TMPFS, BlobState.ANONYMOUS)])

    def _name(self):
        given = b"/".join(self.choices(_PARTS, k=self.choice([0, 1, 1, 1, 2, 2, 2, 3])))
        return self._start() + blob(self.choice([b"", b"", b"/"]) + given + b"/" * (self.random() < 0.1), self._state())
