"""Unix sockets that are never, even for a moment, open to more users than they should be."""

import contextlib
import errno
import os
import secrets
import socket
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path

import structlog

from observer.client.local import RUNTIME_VARIABLE, TEMPORARY_PREFIX, runtime_folders
from observer.client.transport import DEFAULT_SOCKET
from observer.errors import InputError, ObserverError
from observer.store.folder import Descriptor, Folder, Owner

log = structlog.get_logger()

_BACKLOG = 1024
_LOCKED_FILE = "locked"
_LONGEST_PARENT = 64  # A socket's whole path holds at most 107 bytes.


@contextlib.contextmanager
def temporary_folder() -> Iterator[Path]:
    """A private folder, where `tail` and `top` look for sockets."""
    parent = next((path for path in runtime_folders() if path.is_dir() and os.access(path, os.W_OK)), None)
    if parent is None and (named := os.environ.get(RUNTIME_VARIABLE)):
        raise InputError(f"{RUNTIME_VARIABLE} names {named}, which is not a writable folder; create it, or unset it")
    parent = parent or Path(tempfile.gettempdir())
    if len(os.fsencode(parent)) > _LONGEST_PARENT:
        raise InputError(f"{parent} is too long to hold sockets; name a shorter folder in {RUNTIME_VARIABLE}")
    remove_abandoned_folders(parent)
    with (
        tempfile.TemporaryDirectory(prefix=TEMPORARY_PREFIX, dir=parent, ignore_cleanup_errors=True) as path,
        _open_folder(Path(path)) as folder,
    ):
        folder.lock(patience_seconds=1)
        folder.create(_LOCKED_FILE).close()
        yield Path(path)


def remove_abandoned_folders(parent: Path) -> None:
    """Removes the temporary folders of observers that were killed. Such a folder is no longer locked."""
    with contextlib.suppress(OSError), Folder(os.open(parent, os.O_RDONLY | os.O_DIRECTORY), None) as folder:
        for name in folder.names():
            # A folder without the file `locked` is just being made, or belongs to release 1, which takes no lock.
            marker = folder.stat(f"{name}/{_LOCKED_FILE}") if name.startswith(TEMPORARY_PREFIX) else None
            if marker and marker.st_uid == os.geteuid():
                folder.remove_folder(name, DEFAULT_SOCKET.name, "grpc", _LOCKED_FILE)


@contextlib.contextmanager
def listening(
    path: Path | None, owner: Owner | None, group: int | None, usual: Path = DEFAULT_SOCKET
) -> Iterator[tuple[socket.socket, Path]]:
    """Listens at `path`, or in a temporary folder, for this user, `owner` and `group` alone.

    The folder of the `usual` path is the server's own, so its access is set as well.
    """
    with contextlib.ExitStack() as stack:
        own_folder = path in (None, DEFAULT_SOCKET, usual)
        path = path.absolute() if path else stack.enter_context(temporary_folder()) / DEFAULT_SOCKET.name
        listener = stack.enter_context(socket.socket(socket.AF_UNIX))
        access = (owner[0] if owner else os.geteuid(), -1 if group is None else group)
        try:
            folder, made = _open_parent(path)
            stack.enter_context(folder)
            _clear_stale(folder, path)
            inode = _bind(listener, folder, path.name, access)
            stack.callback(_unlink, folder, path.name, inode)
            status = os.fstat(folder.fd)
            if made or (own_folder and os.path.samestat(status, path.parent.lstat())):  # never through a symlink
                os.fchown(folder.fd, *access)
                os.fchmod(folder.fd, 0o700 if group is None else 0o750)
            elif group is not None and not status.st_mode & (stat.S_IXGRP if status.st_gid == group else stat.S_IXOTH):
                log.warning(
                    "the group cannot enter the socket's folder; change its group and mode", folder=str(path.parent)
                )
        except FileExistsError:
            raise _in_use(path) from None
        except OSError as error:
            remedy = "choose another --socket" + (", or a --group that you belong to" if group is not None else "")
            raise InputError(f"cannot listen on {path}: {error.strerror}; {remedy}") from None
        yield listener, path


def _open_parent(path: Path) -> tuple[Folder, bool]:
    """The socket's folder, and whether it had to be made."""
    if os.path.lexists(path.parent):
        return _open_folder(path.parent), False
    with _open_folder(path.parent.parent) as above:
        return above.make_folder(path.parent.name), True


def _open_folder(path: Path) -> Folder:
    # With an owner, `make_folder` checks that nobody swapped the new folder for one of their own.
    return Folder(os.open(path, os.O_RDONLY | os.O_DIRECTORY), (os.geteuid(), os.getegid()))


def _clear_stale(folder: Folder, path: Path) -> None:
    if (status := folder.stat(path.name)) is None:
        return
    if not stat.S_ISSOCK(status.st_mode):
        raise InputError(f"cannot listen on {path}: it exists and is not a socket; choose another --socket")
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        if probe.connect_ex(f"/proc/self/fd/{folder.fd}/{path.name}") != errno.ECONNREFUSED:
            raise _in_use(path)
    _unlink(folder, path.name, status.st_ino)


def _bind(listener: socket.socket, folder: Folder, name: str, access: tuple[int, int]) -> int:
    """Binds the socket in a private folder, then links it into place. The link fails if another socket is there."""
    hidden = f".{secrets.token_hex(8)}"
    with folder.make_folder(hidden) as private:
        try:
            listener.bind(f"/proc/self/fd/{private.fd}/socket")
            listener.listen(_BACKLOG)
            os.chown("socket", *access, dir_fd=private.fd)
            os.chmod("socket", 0o600 if access[1] == -1 else 0o660, dir_fd=private.fd)
            os.link("socket", name, src_dir_fd=private.fd, dst_dir_fd=folder.fd)
            return os.stat("socket", dir_fd=private.fd).st_ino
        finally:
            private.remove("socket")
            os.rmdir(hidden, dir_fd=folder.fd)


def _unlink(folder: Folder, name: str, inode: int) -> None:
    if (status := folder.stat(name)) and status.st_ino == inode:
        folder.remove(name)


def _in_use(path: Path) -> ObserverError:
    return ObserverError(f"cannot listen on {path}: another process does; stop it, or choose another --socket")


def hide(path: Path) -> Descriptor:
    """Removes a socket's name, and returns a descriptor. The socket can then be reached only through /proc/self/fd."""
    handle = Descriptor(os.open(path, os.O_PATH))
    path.unlink()
    return handle
