"""Files in a folder whose owner may be hostile, reached only through descriptors.

The owner of the output folder can rename or replace anything in it. So no symlink is followed, every file is
made with O_EXCL, and a file is opened again only if it belongs to whoever the folder belongs to.
"""

import contextlib
import errno
import fcntl
import os
import secrets
import stat
import time
import weakref
from collections.abc import Mapping
from typing import Self

Owner = tuple[int, int]

_MAX_READ_BYTES = 60 << 20


class Descriptor:
    """A file descriptor that closes when its last user drops it, so that any number of readers can share it."""

    def __init__(self, fd: int) -> None:
        self.fd = fd
        self.close = weakref.finalize(self, os.close, fd)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Folder(Descriptor):
    """An open folder. What is made in it ends up with `owner`, or with this process's user if that is None."""

    def __init__(self, fd: int, owner: Owner | None) -> None:
        super().__init__(fd)
        self.owner = owner

    def names(self) -> list[str]:
        # A listing moves the descriptor's offset, which threads would share.
        with Descriptor(os.open(".", os.O_RDONLY | os.O_DIRECTORY, dir_fd=self.fd)) as own:
            return os.listdir(own.fd)

    def stat(self, name: str) -> os.stat_result | None:
        try:
            return os.stat(name, dir_fd=self.fd, follow_symlinks=False)
        except OSError:
            return None

    def open_folder(self, name: str) -> "Folder":
        folder = Folder(os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=self.fd), self.owner)
        if self.owner and os.fstat(folder.fd).st_uid not in (os.geteuid(), self.owner[0]):
            raise _foreign(name)
        return folder

    def make_folder(self, name: str) -> "Folder":
        """A new folder that only this process's user can enter, until `hand_over`."""
        os.mkdir(name, 0o700, dir_fd=self.fd)
        folder = self.open_folder(name)
        if folder.names() or (self.owner and not folder._is_ours()):
            raise _foreign(name)
        return folder

    def ensure_folder(self, name: str) -> "Folder":
        with contextlib.suppress(FileExistsError), self.make_folder(name) as folder:
            folder.open_up(os.fstat(self.fd).st_mode)
            folder.hand_over()
        return self.open_folder(name)

    def lock(self, patience_seconds: float = 0) -> None:
        """Locks the folder until it is closed. Raises BlockingIOError if another holder keeps the lock too long."""
        deadline = time.monotonic() + patience_seconds
        while True:
            try:
                return fcntl.flock(self.fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise
                time.sleep(0.01)

    def open_up(self, like_mode: int) -> None:
        """Lets the group and others enter the folder, as far as `like_mode` lets them read."""
        readers = like_mode & 0o044
        with contextlib.suppress(PermissionError):  # Some file systems have no modes.
            os.fchmod(self.fd, 0o700 | readers | readers >> 2)

    def create(self, name: str) -> Descriptor:
        return Descriptor(os.open(name, os.O_RDWR | os.O_CREAT | os.O_EXCL | os.O_NOFOLLOW, 0o644, dir_fd=self.fd))

    def open(self, name: str, *, writing: bool = False) -> Descriptor:
        flags = (os.O_RDWR if writing else os.O_RDONLY) | os.O_NOFOLLOW | os.O_NONBLOCK
        file = Descriptor(os.open(name, flags, dir_fd=self.fd))
        status = os.fstat(file.fd)
        owners = (os.fstat(self.fd).st_uid, self.owner and self.owner[0])
        if not stat.S_ISREG(status.st_mode) or status.st_uid not in owners or (writing and status.st_nlink > 1):
            raise _foreign(name)
        return file

    def read(self, name: str) -> bytes:
        with self.open(name) as file:
            size = os.fstat(file.fd).st_size
            if size > _MAX_READ_BYTES:
                raise OSError(errno.EFBIG, f"{name} is too large")
            return os.pread(file.fd, size, 0)

    def write(self, name: str, data: bytes) -> None:
        with self.create(name) as file, open(file.fd, "wb", closefd=False) as stream:
            stream.write(data)
            if self.owner and os.fstat(self.fd).st_uid == self.owner[0] != os.fstat(file.fd).st_uid:
                os.fchown(file.fd, *self.owner)

    def replace(self, files: Mapping[str, bytes]) -> None:
        """Replaces files so that readers never see part of one. If the disk lacks room for any, none is replaced."""
        temporaries = {name: f".{name}.{secrets.token_hex(4)}" for name in files}
        try:
            for name, data in files.items():
                self.write(temporaries[name], data)
            for name in files:
                self.rename(temporaries[name], name)
        except OSError:
            self.remove(*temporaries.values())
            raise

    def rename(self, name: str, new_name: str) -> None:
        os.rename(name, new_name, src_dir_fd=self.fd, dst_dir_fd=self.fd)

    def remove(self, *names: str) -> None:
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(name, dir_fd=self.fd)

    def remove_folder(self, name: str, *files: str) -> bool:
        """Removes these files from a folder that is not locked, and then the folder if that empties it."""
        try:
            with self.open_folder(name) as folder:
                folder.lock()
                folder.remove(*files)
        except OSError:
            return False
        with contextlib.suppress(OSError):
            os.rmdir(name, dir_fd=self.fd)
        return True

    def hand_over(self, *names: str) -> None:
        """Gives these files to the owner, and then the folder, so that none can be swapped on the way."""
        if self.owner is None or os.fstat(self.fd).st_uid != os.geteuid():
            return
        for name in names:
            with contextlib.suppress(FileNotFoundError), self.open(name) as file:
                os.fchown(file.fd, *self.owner)
        os.fchown(self.fd, *self.owner)

    def _is_ours(self) -> bool:
        uid = os.fstat(self.fd).st_uid
        if uid == os.geteuid():
            return True
        # A share from a virtual machine's host may show one owner for everything, whoever made it.
        with self.create(".probe") as probe:
            self.remove(".probe")
            return os.fstat(probe.fd).st_uid == uid


def _foreign(name: str) -> OSError:
    return OSError(errno.EPERM, f"{name} is not what the observer put there")
