"""Writes the rows of a table to a temporary file, for DuckDB to read."""

import json
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import zstandard

from observer.errors import InputError
from observer.events import as_json, error_name
from observer.v1.events_pb2 import Event
from observer.views.event_rows import FIELD_COLUMNS, EventSource, Labels, details

_MAX_REMEMBERED = 20_000
_MAX_REMEMBERED_BYTES = 512
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


class RowFile(NamedTuple):
    """Compressed JSON Lines. A time is in microseconds since the epoch."""

    path: Path
    longest_line: int
    error: InputError | None = None
    """Why it holds only some of its rows."""


def write_rows(path: Path, rows: Iterable[Mapping[str, Any]]) -> RowFile:
    return _write(path, map(_encode, rows))


def write_events(folder: Path, numbered: tuple[int, EventSource]) -> RowFile:
    number, source = numbered
    return _write(folder / f"events-{number}.zst", _event_lines(source))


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


def _event_lines(source: EventSource) -> Iterator[str]:
    """The same files are opened again and again, so a line is put together from pieces that are each encoded once."""
    known: dict[tuple[str | None, bytes], str] = {}
    run_id = _encode(source.run_id)
    for event, labels in source.events():
        kind = event.WhichOneof("kind")
        key = (kind, getattr(event, kind).SerializeToString() if kind else b"")
        if not (fields := known.get(key)):
            fields = _fields(event)
            if len(known) >= _MAX_REMEMBERED:
                known.clear()
            if len(key[1]) <= _MAX_REMEMBERED_BYTES:
                known[key] = fields
        yield (
            f'{{"run_id":{run_id},"seq":{event.seq},"time":{event.time_ns // 1000},'
            f"{_context(labels, event.pid, event.process, event.step, event.error)},{fields}}}"
        )


@lru_cache(maxsize=1024)
def _context(labels: Labels, pid: int, process: int, step: int, error: int) -> str:
    envelope = {"pid": pid, "process": process, "step": step, "error": error and error_name(error)}
    return _encode(labels._asdict() | {key: value for key, value in envelope.items() if value})[1:-1]


def _fields(event: Event) -> str:
    flat = as_json(event)
    return _encode({key: flat[key] for key in ("kind", *FIELD_COLUMNS) if key in flat} | {"details": details(flat)})[
        1:-1
    ]
