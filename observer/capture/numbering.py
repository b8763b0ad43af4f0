"""Numbers the events of a serialized Batch, so that the pipeline never has to serialize one."""

import ctypes

from observer.capture import native
from observer.recording import WireBatch

_MAX_GROWTH = 21  # an event can gain a `seq`, a time, and one more byte of length


def number(wire: bytes, first_seq: int, not_before_ns: int = 0) -> WireBatch:
    """Returns the Batch with consecutive `seq`s.

    Time never decreases in a run, but two processors can put their records in the ring out of order. So a time is
    raised to that of the event before, and the first to `not_before_ns`. If `wire` is a deterministic serialization,
    so is the result. Raises ValueError if `wire` is not a Batch, or is already numbered.
    """
    library = native.library()
    count = library.count_events(wire, len(wire))
    if count < 0:
        raise ValueError("cannot number the events: these bytes are not a Batch of unnumbered events")
    output, times = bytearray(len(wire) + count * _MAX_GROWTH), (ctypes.c_uint64 * 2)()
    size = library.number_events(wire, len(wire), first_seq, not_before_ns, native.address(output), times)
    return WireBatch(bytes(memoryview(output)[:size]), first_seq, first_seq + count - 1, times[0], times[1])
