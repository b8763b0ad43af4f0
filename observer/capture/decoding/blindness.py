"""What the probes saw happen, but could not follow."""

from observer.capture.decoding.record import Record
from observer.capture.gaps import gap
from observer.capture.records import Blindness, BlindRecord
from observer.v1.events_pb2 import Gap

_FILES = (Gap.EVIDENCE_FILES,)
_NETWORK = (Gap.EVIDENCE_NETWORK, Gap.EVIDENCE_NAMES)
_DATA = (Gap.EVIDENCE_NAMES, Gap.EVIDENCE_ACTIVITY)  # on a descriptor whose open or connect was seen

# By io_uring's opcodes. One that is in neither table is newer than they are, and may hide anything.
_HARMLESS = {
    0,
    3,
    6,
    7,
    8,
    11,
    12,
    14,
    15,
    19,
    20,
    21,
    24,
    25,
    29,
    31,
    32,
    34,
    40,
    43,
    44,
    45,
    50,
    51,
    52,
    53,
    54,
    59,
    62,
    63,
}
_OPERATIONS = {
    opcode: (what, hides)
    for what, hides, opcodes in (
        ("opened a file", _FILES, (18, 28)),
        ("changed a file", _FILES, (17, 35, 36, 37, 38, 39, 41, 42, 55)),
        ("connected or sent", _NETWORK, (9, 16, 26, 47, 48)),
        ("wrote", _FILES + _DATA, (2, 5, 23, 30, 61)),
        ("read", _DATA, (1, 4, 10, 22, 27, 33, 49, 58, 60)),
        ("took connections", (Gap.EVIDENCE_ACTIVITY,), (13, 56, 57)),
    )
    for opcode in opcodes
}


def blind_spot(record: Record) -> None:
    body = record.body(BlindRecord)
    if body.reason == Blindness.ABI:
        record.emit_gap(gap(Gap.REASON_UNKNOWN_ABI, "A process made x32 system calls, which are not translated."))
    elif body.reason == Blindness.SOCKET_FAMILY:
        detail = f"A process used a socket of address family {body.detail}, whose destinations are not read."
        record.emit_gap(gap(Gap.REASON_UNREADABLE, detail, *_NETWORK))
    elif body.detail not in _HARMLESS:
        what, hides = _OPERATIONS.get(body.detail, (f"did operation {body.detail}", ()))
        record.emit_gap(gap(Gap.REASON_IO_URING, f"A process {what} through io_uring, which is not followed.", *hides))
