"""The small phrases that sentences of both kinds use."""

from collections.abc import Callable, Iterable

from observer.text import printable
from observer.v1 import events_pb2 as pb
from observer.views.describe import word_for

MAX_SENTENCE = 8000
Namer = Callable[[int], str]
"""Gives the name of the process with this number."""


def shown_path(path: bytes) -> str:
    return printable(path) or "a file whose name could not be read"


def listed(parts: Iterable[str]) -> str:
    *others, last = list(parts) or [""]
    return f"{', '.join(others)} and {last}" if others else last


def type_name(file_type: int) -> str:
    words = {pb.FILE_TYPE_DIRECTORY: "folder", pb.FILE_TYPE_OTHER: "other descriptor"}
    return words.get(file_type) or word_for(pb.FileType, file_type) or "file"  # type: ignore[call-overload]
