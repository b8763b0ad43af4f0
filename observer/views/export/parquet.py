"""Events as one Parquet table. The fields that queries ask for most are columns, and the rest is JSON."""

import json
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from observer.events import as_json
from observer.review.selection import Selection
from observer.views.event_rows import EventSource, details, event_sources

_ROWS_PER_GROUP = 65_536
_SCHEMA = pa.schema(
    [
        ("run_id", pa.string()),
        ("seq", pa.int64()),
        ("time", pa.timestamp("ns")),
        ("kind", pa.string()),
        *((name, pa.int64()) for name in ("pid", "process", "step")),
        *((name, pa.string()) for name in ("error", "path", "new_path")),
        *((name, pa.bool_()) for name in ("read", "write", "created")),
        ("argv", pa.list_(pa.string())),
        *((name, pa.int64()) for name in ("code", "signal", "port")),
        *((name, pa.string()) for name in ("address", "name", "details")),
        *((name, pa.string()) for name in ("trial", "task", "phase", "actor", "program")),
        ("command_number", pa.int64()),
    ]
)


def write(selection: Selection, file: BinaryIO) -> None:
    rows = _rows(event_sources(selection))
    with pq.ParquetWriter(file, _SCHEMA, compression="zstd") as writer:
        while group := list(islice(rows, _ROWS_PER_GROUP)):
            writer.write_table(pa.Table.from_pylist(group, _SCHEMA))


def _rows(sources: Iterable[EventSource]) -> Iterator[dict[str, Any]]:
    for source in sources:
        for event, labels in source.events():
            row = as_json(event)
            row.update(labels._asdict(), run_id=source.run_id, time=event.time_ns, details=json.dumps(details(row)))
            yield row
