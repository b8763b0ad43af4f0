"""What the writer and the reader agree on."""

import struct
import zlib

from observer.errors import InputError

EVENTS_FILE = "events.rec"
POLICY_FILE = "policy.yaml"
VERDICT_FILE = "verdict.json"
SUMMARY_FILE = "run.json"
DECISIONS_FILE = "decisions.jsonl"

MAGIC = b"\x89OBSREC\n"
VERSION = 1

# The magic, the version, and the SHA-256 of the policy file.
FILE_HEADER = struct.Struct("<8sI32s")
# The body's length, with STARTS_FRAME, and a checksum of that word and the body.
RECORD_HEADER = struct.Struct("<II")
STARTS_FRAME = 1 << 31
# The body of a record that starts a zstd frame begins with its first event's sequence number.
FIRST_SEQ = struct.Struct("<Q")

# Below gRPC's default limit of 4 MiB, so that any client can take any batch.
MAX_BATCH_BYTES = 3 << 20
MAX_BODY_BYTES = 4 << 20
MAX_POLICY_BYTES = 16 << 20
WINDOW_LOG = 19


class DamagedRecording(InputError):
    """The recording cannot be read past some point. The events before that point are intact."""


class CutRecording(DamagedRecording):
    """The recording ends in the middle of a batch."""


def checksum(word: int, body: bytes) -> int:
    return zlib.crc32(body, zlib.crc32(word.to_bytes(4, "little")))
