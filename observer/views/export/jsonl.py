"""Events as JSON Lines."""

import json
from typing import BinaryIO

from observer.events import as_json
from observer.review.selection import Selection
from observer.views.event_rows import event_sources


def write(selection: Selection, file: BinaryIO) -> None:
    for source in event_sources(selection):
        for event, labels in source.events():
            line = {"run_id": source.run_id, **as_json(event)}
            # A mark and a run's start may state a trial and a phase of their own.
            line.update((key, line.get(key) or value) for key, value in zip(labels._fields, labels, strict=True))
            file.write(json.dumps(line).encode() + b"\n")
