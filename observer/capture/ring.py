"""Reads the ring that all probes write to."""

import ctypes
import mmap
from ctypes import c_size_t, c_uint64, c_void_p

from observer.capture import native

_BATCH_BYTES = 256 << 10  # as events, this still fits the CPU's cache
_BATCH_SANDBOXES = 128

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = (c_void_p, c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long)
_libc.munmap.argtypes = (c_void_p, c_size_t)


class _Ring(ctypes.Structure):
    _fields_ = (("consumer", c_void_p), ("producer", c_void_p), ("data", c_void_p), ("size", c_size_t))


class _Span(ctypes.Structure):
    _fields_ = (("sandbox", c_uint64), ("start", c_size_t), ("end", c_size_t))


def _map(fd: int, size: int, protection: int, offset: int) -> int:
    # Python's mmap gives no address for a read-only mapping.
    address: int = _libc.mmap(None, size, protection, mmap.MAP_SHARED, fd, offset)
    if address == -1:
        raise OSError(ctypes.get_errno(), "cannot map the ring")
    return address


class Ring:
    """The ring buffer. Only one thread at a time may drain it."""

    def __init__(self, fd: int, size: int) -> None:
        page = mmap.PAGESIZE
        consumer = _map(fd, page, mmap.PROT_READ | mmap.PROT_WRITE, 0)
        producer = _map(fd, page + 2 * size, mmap.PROT_READ, page)
        self._ring = _Ring(consumer, producer, producer + page, size)
        self._consumed, self._produced = c_uint64.from_address(consumer), c_uint64.from_address(producer)
        self._output = ctypes.create_string_buffer(_BATCH_BYTES)
        self._spans = (_Span * _BATCH_SANDBOXES)()
        self.fd = fd
        """The ring's descriptor. The probes wake a poller only for an urgent record, or when the ring is filling."""

    @property
    def produced(self) -> int:
        return self._produced.value

    @property
    def consumed(self) -> int:
        return self._consumed.value

    def drain(self) -> list[tuple[int, bytes]]:
        """Takes one batch: for each sandbox in it, the id and the records."""
        output = ctypes.addressof(self._output)
        count = native.library().drain_ring(
            ctypes.byref(self._ring), output, _BATCH_BYTES, self._spans, _BATCH_SANDBOXES
        )
        return [(s.sandbox, ctypes.string_at(output + s.start, s.end - s.start)) for s in self._spans[:count]]

    def close(self) -> None:
        _libc.munmap(self._ring.consumer, mmap.PAGESIZE)
        _libc.munmap(self._ring.producer, mmap.PAGESIZE + 2 * self._ring.size)
