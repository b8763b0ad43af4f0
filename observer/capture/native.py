"""The observer's own C: ring.c, encode.c, hints.c and numbering.c."""

import ctypes
import functools
from ctypes import c_char_p, c_long, c_size_t, c_uint64, c_void_p
from pathlib import Path

LIBRARY = Path(__file__).with_name("libobserver.so")


@functools.cache
def library() -> ctypes.CDLL:
    # Each call is far shorter than the wait to win back Python's global lock would be.
    loaded = ctypes.PyDLL(str(LIBRARY))
    loaded.drain_ring.restype = c_size_t
    loaded.drain_ring.argtypes = (c_void_p, c_void_p, c_size_t, c_void_p, c_size_t)
    loaded.find_questions.argtypes = (c_char_p, c_size_t, c_char_p, c_void_p, c_void_p, c_void_p)
    loaded.encode_events.restype = c_size_t
    loaded.encode_events.argtypes = (c_char_p, c_size_t, c_char_p, c_uint64, c_char_p, c_void_p, c_void_p)
    loaded.find_hint.restype = c_size_t
    loaded.find_hint.argtypes = (c_char_p, c_size_t, c_size_t, c_char_p)
    loaded.count_events.restype = c_long
    loaded.count_events.argtypes = (c_char_p, c_size_t)
    loaded.number_events.restype = c_size_t
    loaded.number_events.argtypes = (c_char_p, c_size_t, c_uint64, c_uint64, c_void_p, c_void_p)
    return loaded


def address(buffer: bytearray) -> int:
    """The address of an output buffer. create_string_buffer() would make a new type for each size, which is slow."""
    return ctypes.addressof(ctypes.c_char.from_buffer(buffer)) if buffer else 0
