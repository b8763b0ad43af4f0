"""Events as one Parquet table. The fields that queries ask for most are columns, and the rest is JSON."""

import json
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from observer.evaluator import Verdict
from observer.events import as_json
from observer.recording import Recording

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
    ]
)
_COLUMNS = frozenset(_SCHEMA.names)


def write(runs: Mapping[Path, Verdict], file: BinaryIO) -> None:
    rows = _rows(runs)
    with pq.ParquetWriter(file, _SCHEMA, compression="zstd") as writer:
        while group := list(islice(rows, _ROWS_PER_GROUP)):
            writer.write_table(pa.Table.from_pylist(group, _SCHEMA))


def _rows(runs: Mapping[Path, Verdict]) -> Iterator[dict[str, Any]]:
    for run_dir, verdict in runs.items():
        for event in Recording(run_dir).events():
            row = as_json(event)
            details = json.dumps({key: value for key, value in row.items() if key not in _COLUMNS})
            row.update(run_id=verdict.run_id, time=event.time_ns, details=details)
            yield row
