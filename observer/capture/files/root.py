"""The only way in which the observer looks at a sandbox's files. A hostile file system can make any look hang."""

import ctypes
import os
import re
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import NamedTuple

_OPENAT2 = 437
_RESOLVE_NO_MAGICLINKS, _RESOLVE_NO_SYMLINKS, _RESOLVE_IN_ROOT = 0x02, 0x04, 0x10
_IN_DELETE_SELF = 0x400

_libc = ctypes.CDLL(None, use_errno=True)
_syscall = _libc.syscall
_syscall.argtypes = (ctypes.c_long, ctypes.c_int, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_size_t)


class FileEntry(NamedTuple):
    status: os.stat_result
    target: bytes | None  # of a symlink


class Root:
    def __init__(self) -> None:
        self._fd: int | None = None

    @property
    def is_open(self) -> bool:
        return self._fd is not None

    def open(self, pid: int) -> None:
        """Takes the root from a step's first process, unless that has died or one was taken before."""
        self.open_path(f"/proc/{pid}/root")

    def open_path(self, path: str) -> None:
        if self._fd is None:
            with suppress(OSError):
                self._fd = os.open(path, os.O_PATH | os.O_DIRECTORY)

    @property
    def shared_path(self) -> str:
        """How another process of the observer can open this root while it is open here. Empty if it is not."""
        return "" if self._fd is None else f"/proc/{os.getpid()}/fd/{self._fd}"

    @contextmanager
    def _handle(self, path: bytes, flags: int = os.O_NOFOLLOW, resolve: int = 0) -> Iterator[int]:
        resolve |= _RESOLVE_IN_ROOT | _RESOLVE_NO_MAGICLINKS
        how = (ctypes.c_uint64 * 3)(os.O_PATH | os.O_CLOEXEC | flags, 0, resolve)
        fd = _syscall(_OPENAT2, -1 if self._fd is None else self._fd, path, how, ctypes.sizeof(how))
        if fd < 0:
            raise OSError(ctypes.get_errno(), "openat2")
        try:
            yield fd
        finally:
            os.close(fd)

    def exactly(self, path: bytes) -> AbstractContextManager[int]:
        """An O_PATH descriptor for the file at exactly this path. A symlink on the way to it raises OSError."""
        return self._handle(path, resolve=_RESOLVE_NO_SYMLINKS)

    def look(self, path: bytes) -> FileEntry | None:
        """What is at `path` now, with a final symlink left unfollowed."""
        try:
            with self._handle(path) as fd:
                status = os.fstat(fd)
                return FileEntry(status, os.readlink(b"", dir_fd=fd) if stat.S_ISLNK(status.st_mode) else None)
        except OSError:
            return None

    def read(self, path: bytes, limit: int) -> bytes | None:
        """The start of a regular file. Nothing else is opened, since opening a device or a pipe can have effects."""
        with suppress(OSError), self._handle(path, 0) as handle:
            if stat.S_ISREG(os.fstat(handle).st_mode):
                with open(os.open(f"/proc/self/fd/{handle}", os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
                    return file.read(limit)
        return None

    def device(self, path: bytes) -> int:
        """The device number that the probes give for a file, or 0 if it cannot be learned.

        On overlayfs and Btrfs, stat() makes up other numbers. The description of an inotify watch has the real one.
        """
        with suppress(OSError), self._handle(path) as fd:
            if (watcher := _libc.inotify_init1(os.O_CLOEXEC)) < 0:
                return 0
            with open(watcher, "rb"), open(f"/proc/self/fdinfo/{watcher}", "rb") as description:
                _libc.inotify_add_watch(watcher, b"/proc/self/fd/%d" % fd, _IN_DELETE_SELF)
                if found := re.search(rb" sdev:(\w+)", description.read()):
                    return int(found[1], 16)
        return 0

    def list(self, folder: bytes) -> Iterator[tuple[bytes, os.stat_result]]:
        """The path and status of each entry in a folder. It yields nothing if the path is not a folder."""
        with suppress(OSError), self._handle(folder) as handle:
            fd = os.open(".", os.O_RDONLY | os.O_DIRECTORY, dir_fd=handle)
            try:
                with os.scandir(fd) as entries:
                    for entry in entries:
                        with suppress(OSError):
                            yield os.path.join(folder, os.fsencode(entry.name)), entry.stat(follow_symlinks=False)
            finally:
                os.close(fd)

    def close(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None
