"""Finds out what a sleeping process waits for."""

import re
import select
import struct
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from observer.capture.sampling.descriptors import describe
from observer.capture.sampling.procfs import ProcFolder
from observer.capture.syscalls import native_name
from observer.v1 import events_pb2 as pb

MOST_WAITS = 16
_MOST_THREADS = 16
_MOST_POLLED = 1024

_READS = {"read", "readv", "pread64", "preadv", "preadv2", "recvfrom", "recvmsg", "recvmmsg", "accept", "accept4"}
_READS |= {"splice", "tee"}
_WRITES = {"write", "writev", "pwrite64", "pwritev", "pwritev2", "sendto", "sendmsg", "sendmmsg", "connect"}
_LOCKS = {"flock", "fcntl"}  # fcntl() sleeps only for a lock
_POLL_ENTRY = struct.Struct("=ihh")
_EPOLL_ENTRY = re.compile(rb"^tfd:\s*(\d+) events:\s*([0-9a-f]+)", re.MULTILINE)


class _Call(NamedTuple):
    name: str
    arguments: list[int]


def read_wait(folder: ProcFolder, threads: int) -> tuple[str, list[pb.Descriptor]]:
    """The call's name and its descriptors, whose `read` and `write` say what is awaited."""
    call = _call(folder, "syscall")
    if call and call.name == "futex" and threads > 1:
        call = _call_of_a_worker(folder) or call
    if not call:
        return "", []
    descriptors = []
    with suppress(OSError):  # it woke meanwhile, and the next round will tell
        for fd, events in islice(_awaited(folder, call), MOST_WAITS):
            descriptor = describe(folder, fd)
            descriptor.read, descriptor.write = bool(events & select.POLLIN), bool(events & select.POLLOUT)
            descriptors.append(descriptor)
    return call.name, descriptors


def _call(folder: ProcFolder, name: str) -> _Call | None:
    try:
        fields = folder.read(name).split()
    except OSError:
        return None
    # There are nine fields: the number, six arguments, the stack pointer and the program counter. A stack below 4 GiB
    # shows a 32-bit program, whose numbers mean other calls.
    if len(fields) != 9 or not int(fields[7], 16) >> 32:
        return None
    return _Call(native_name(int(fields[0])), [int(field, 16) for field in fields[1:7]])


def _call_of_a_worker(folder: ProcFolder) -> _Call | None:
    """Another thread's blocking call.

    Runtimes such as Go's park the main thread while another thread makes the call.
    """
    calls = (_call(folder, f"task/{thread}/syscall") for thread in folder.numbers("task", _MOST_THREADS))
    return next((call for call in calls if call and (call.name == "read" or call.name in _LOCKS)), None)


def _awaited(folder: ProcFolder, call: _Call) -> Iterator[tuple[int, int]]:
    """Yields descriptors with poll()'s bits for what is awaited of them."""
    first, second, third = call.arguments[:3]
    number = first & 0xFFFFFFFF  # an int argument leaves the register's top half undefined
    if call.name in _READS:
        yield number, select.POLLIN
    elif call.name in _WRITES:
        yield number, select.POLLOUT
    elif call.name in _LOCKS:
        yield number, 0
    elif call.name in ("poll", "ppoll"):
        entries = folder.memory(first, min(second & 0xFFFFFFFF, _MOST_POLLED) * _POLL_ENTRY.size)
        whole = len(entries) - len(entries) % _POLL_ENTRY.size
        yield from ((fd, events) for fd, events, _ in _POLL_ENTRY.iter_unpack(entries[:whole]) if fd >= 0)
    elif call.name in ("select", "pselect6"):
        count = min(number, _MOST_POLLED)
        for address, events in ((second, select.POLLIN), (third, select.POLLOUT)):
            bits = int.from_bytes(folder.memory(address, (count + 7) // 8), "little") if address else 0
            yield from ((fd, events) for fd in range(count) if bits >> fd & 1)
    elif call.name.startswith("epoll_"):
        watched = _EPOLL_ENTRY.findall(folder.read(f"fdinfo/{number}", 1 << 13))
        yield from sorted((int(fd), int(events, 16)) for fd, events in watched)
