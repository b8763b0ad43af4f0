"""Writes the rows of a table to a temporary file, for DuckDB to read."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import zstandard

from observer.errors import InputError
from observer.events import as_json, error_name
from observer.events.flat import layout
from observer.v1.events_pb2 import Event
from observer.views.event_rows import FIELD_COLUMNS, EventSource, Labels, details

_BOOLEANS = ("false", "true")
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


class RowFile(NamedTuple):
    """Compressed JSON Lines. A time is in microseconds since the epoch."""

    path: Path
    longest_line: int
    error: InputError | None = None
    """The error that cut the file short, if any."""


def write_rows(path: Path, rows: Iterable[Mapping[str, Any]]) -> RowFile:
    return _write(path, map(_encode, rows))


def write_events(folder: Path, with_details: bool, numbered: tuple[int, EventSource]) -> RowFile:
    number, source = numbered
    return _write(folder / f"events-{number}.zst", _event_lines(source, with_details))


def _write(path: Path, lines: Iterator[str]) -> RowFile:
    longest, error = 0, None
    with zstandard.open(path, "wb", zstandard.ZstdCompressor(level=1)) as file:
        try:
            for line in lines:
                data = line.encode(errors="replace") + b"\n"  # A harness's JSON can hold half of a surrogate pair.
                longest = max(longest, len(data))
                file.write(data)
        except InputError as damage:
            error = damage
    return RowFile(path, longest, error)


def _event_lines(source: EventSource, with_details: bool) -> Iterator[str]:
    """Yields each event as JSON. There are millions, so lines are joined from pieces that are mostly encoded once."""
    run_id = _encode(source.run_id)
    for event, labels in source.events():
        kind = event.WhichOneof("kind")
        context = _context(labels, kind, event.pid, event.process, event.step, event.error)
        line = f'{{"run_id":{run_id},"seq":{event.seq},"time":{event.time_ns // 1000},{context}'
        message = getattr(event, kind) if kind else event
        for name, optional, convert in _columns_of(kind):
            if not optional or message.HasField(name):
                value = convert(getattr(message, name)) if convert else getattr(message, name)
                line += f',"{name}":{_BOOLEANS[value] if type(value) is bool else _encode(value)}'
        yield f'{line},"details":{_encode(details(as_json(event)))}}}' if with_details else line + "}"


@cache
def _columns_of(kind: str | None) -> list[tuple[str, bool, Callable[[Any], Any] | None]]:
    fields = layout(Event.DESCRIPTOR.fields_by_name[kind].message_type) if kind else ()
    return [field for field in fields if field[0] in FIELD_COLUMNS]


@lru_cache(maxsize=1024)
def _context(labels: Labels, kind: str | None, pid: int, process: int, step: int, error: int) -> str:
    envelope = {"kind": kind or "unknown", "pid": pid, "process": process, "step": step}
    envelope["error"] = error and error_name(error)
    return _encode(labels._asdict() | {key: value for key, value in envelope.items() if value})[1:-1]
