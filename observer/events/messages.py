"""Small helpers for code that keeps or counts events."""

from typing import TypeVar

from google.protobuf.message import Message

from observer.v1.events_pb2 import Gap

GAP_REASONS = {number: name.removeprefix("REASON_").lower() for name, number in Gap.Reason.items()}
_M = TypeVar("_M", bound=Message)


def detached(message: _M) -> _M:
    """Copies a message so that it is cheap to keep. The original holds its whole batch in memory."""
    copy = type(message)()
    copy.CopyFrom(message)
    return copy
