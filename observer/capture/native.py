"""The observer's own C: ring.c, encode.c and numbering.c."""

import ctypes
import functools
from ctypes import byref, c_char_p, c_long, c_size_t, c_uint, c_uint64, c_void_p
from pathlib import Path

from observer.capture.records import Header

LIBRARY = Path(__file__).with_name("libobserver.so")


@functools.cache
def library() -> ctypes.CDLL:
    # Each call is far shorter than the wait to win back Python's global lock would be.
    loaded = ctypes.PyDLL(str(LIBRARY))
    loaded.drain_ring.restype = c_size_t
    loaded.drain_ring.argtypes = (c_void_p, c_void_p, c_size_t, c_void_p, c_size_t)
    loaded.encode_opens.restype = c_long
    loaded.encode_opens.argtypes = (c_char_p, c_size_t, c_uint64, c_void_p, c_void_p, c_void_p)
    loaded.count_events.restype = c_long
    loaded.count_events.argtypes = (c_char_p, c_size_t)
    loaded.number_events.restype = c_size_t
    loaded.number_events.argtypes = (c_char_p, c_size_t, c_uint64, c_uint64, c_void_p, c_void_p)
    loaded.file_type.argtypes = (c_uint, c_uint)
    return loaded


def encode_opens(records: bytes, clock_offset: int) -> tuple[bytes, list[tuple[int, int]]]:
    """A serialized Batch of the opens, and for each record but a successful open: its offset, and the opens so far."""
    wire, wire_size = ctypes.create_string_buffer(len(records)), c_size_t()
    others = (ctypes.c_uint32 * (2 * len(records) // ctypes.sizeof(Header)))()
    count = library().encode_opens(records, len(records), clock_offset, wire, byref(wire_size), others)
    if count < 0:
        raise ValueError("the records' sizes do not add up")
    places = others[: 2 * count]
    return ctypes.string_at(wire, wire_size.value), list(zip(places[::2], places[1::2], strict=True))
