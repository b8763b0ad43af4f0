"""Events as JSON Lines."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from observer.evaluator import Verdict
from observer.events import as_json
from observer.recording import Recording


def write(runs: Mapping[Path, Verdict], file: BinaryIO) -> None:
    for run_dir, verdict in runs.items():
        file.writelines(_lines(verdict.run_id, map(as_json, Recording(run_dir).events())))


def _lines(run_id: str, events: Iterable[dict[str, Any]]) -> Iterator[bytes]:
    return (json.dumps({"run_id": run_id, **event}).encode() + b"\n" for event in events)
