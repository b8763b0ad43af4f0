"""The calls into encode.c, which writes the commonest events and asks Python about the rest."""

import functools
from array import array
from ctypes import Structure, c_char, c_size_t, c_uint8, c_uint16, sizeof
from enum import IntEnum

from observer.capture import native
from observer.capture.calls import CALLS_BY_ID
from observer.capture.records import Header
from observer.capture.syscalls import MAX_SYSCALLS, native_name
from observer.v1.events_pb2 import SyscallCounts


class Need(IntEnum):
    """What encode.c must be told about a record: its events, or the real paths of its names."""

    DECODING, ABSENT_PATH, REFUSED_PATH, UNLINKED_PATH, REMOVED_FOLDER, MADE_FOLDER = range(6)
    LINKED_PATHS, RENAMED_PATHS = 6, 7


_CALL_IDS, _CALL_NAME_BYTES = 2 * MAX_SYSCALLS, 32
_MEANINGS = {
    meaning: number for number, meaning in enumerate(("write", "unlink", "rmdir", "mkdir", "link", "rename"), 1)
}


class _CallTable(Structure):
    _fields_ = (
        ("meanings", c_uint8 * _CALL_IDS),
        ("flags", c_uint8 * _CALL_IDS),
        ("ranks", c_uint16 * _CALL_IDS),
        ("names", c_char * _CALL_NAME_BYTES * _CALL_IDS),
    )


@functools.cache
def call_table() -> bytes:
    table, names = _CallTable(), [native_name(call) for call in range(_CALL_IDS)]
    for call_id, call in CALLS_BY_ID.items():
        table.meanings[call_id], table.flags[call_id] = _MEANINGS.get(call.meaning, 0), call.flags
    # The order of a map's keys is the protobuf library's own choice, so the library is asked for it.
    wire = SyscallCounts(calls=dict.fromkeys(names, 1)).SerializeToString(deterministic=True)
    ranks: dict[str, int] = {}
    while wire:  # each entry is a tag, its size, a tag, the key's size, the key, and the value
        table.names[len(ranks)].value = name = wire[4 : 4 + wire[3]]
        ranks[name.decode()], wire = len(ranks), wire[2 + wire[1] :]
    table.ranks[:] = [ranks[name] for name in names]
    return bytes(table)


class Encoding:
    """The encoding of one batch of records. Raises ValueError if their sizes do not add up."""

    def __init__(self, records: bytes) -> None:
        self._records = records
        places = array("I", [0]) * (2 * len(records) // sizeof(Header))
        names, found = bytearray(len(records)), (c_size_t * 3)()
        if not native.library().find_questions(
            records, len(records), call_table(), places.buffer_info()[0], native.address(names), found
        ):
            raise ValueError("the records' sizes do not add up")
        self._count, names_size, self._wire_size = found
        self.names = iter(bytes(memoryview(names)[:names_size]).split(b"\0"))
        numbers = iter(places[: 2 * self._count])
        self.questions = zip(numbers, numbers, self.names, self.names, strict=False)
        """For each question: a Need, the record's offset, and the folder key and last part of the record's first name.
        """

    def finish(self, answers: list[bytes], clock_offset: int) -> bytes:
        """Returns the serialized Batch.

        Each answer comes from `Shortcuts`, or is a zero byte and then serialized events.
        """
        assert len(answers) == self._count
        records, joined, sizes = self._records, b"".join(answers), array("I", map(len, answers))
        wire = bytearray(self._wire_size + len(joined))
        size = native.library().encode_events(
            records, len(records), call_table(), clock_offset, joined, sizes.buffer_info()[0], native.address(wire)
        )
        return bytes(memoryview(wire)[:size])
