"""A script that triggers each probe. It prints the name of each action that this machine does not allow."""

import _socket
import ctypes
import mmap
import os
import sys

_SIGCONT = 18
_IO_URING_SETUP, _IO_URING_ENTER = 425, 426
_SQ_TAIL_OFFSET, _SQ_ARRAY_OFFSET = 11, 16  # in io_uring_params, as 32-bit words


def connect() -> None:
    server, client = _socket.socket(), _socket.socket()
    server.bind(("127.0.0.1", 0))
    server.listen()
    client.setblocking(False)
    try:  # noqa: SIM105  (importing contextlib would slow every start)
        client.connect(server.getsockname())
    except BlockingIOError:
        pass


def io_uring() -> None:
    """Submits one entry of all zeroes, which is a no-op."""
    syscall, parameters = ctypes.CDLL(None).syscall, (ctypes.c_uint32 * 30)()
    ring = syscall(_IO_URING_SETUP, 1, parameters)
    if ring < 0:
        raise OSError
    mmap.mmap(ring, parameters[_SQ_ARRAY_OFFSET] + 4)[parameters[_SQ_TAIL_OFFSET]] = 1
    if syscall(_IO_URING_ENTER, ring, 1, 0, 0, None, ctypes.c_size_t(0)) != 1:
        raise OSError


def main() -> None:
    if not (child := os.fork()):
        os._exit(0)
    os.waitpid(child, 0)
    os.kill(os.getpid(), _SIGCONT)
    for action in (connect, io_uring):
        try:
            action()
        except OSError:
            print(action.__name__)
    with open(sys.argv[1], "wb", buffering=0) as members:
        members.write(b"0")


if __name__ == "__main__":
    main()
