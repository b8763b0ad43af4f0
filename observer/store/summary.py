"""What is known of a run without reading its recording. It is stored as run.json."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from google.protobuf import json_format

from observer.recording import DamagedRecording
from observer.v1.events_pb2 import Event
from observer.v1.service_pb2 import RunInfo

Raised = tuple[int, dict[str, Any]]
"""A finding as it first arose, after the sequence number of the batch's last event."""


@dataclass
class Summary:
    info: RunInfo
    findings: list[Raised] = field(default_factory=list)
    has_facts: bool = False
    """Whether its rules kept anything for findings that span runs."""

    def take(self, event: Event) -> None:
        info = self.info
        trial = event.mark.trial or event.run_start.trial
        if trial and trial not in info.trials:
            info.trials.append(trial)
        if event.HasField("run_start"):
            start = event.run_start
            info.name, info.container_id, info.image, info.host = (
                start.name,
                start.container_id,
                start.image,
                start.host,
            )
            info.labels.update(start.labels)
        elif event.HasField("run_end"):
            info.end_time_ns = event.time_ns

    def dump(self, size: int) -> bytes:
        info = json_format.MessageToDict(self.info, preserving_proto_field_name=True)
        stored = {"run": info, "size": size, "findings": self.findings, "has_facts": self.has_facts}
        return json.dumps(stored).encode() + b"\n"

    @classmethod
    def load(cls, data: bytes, name: Path) -> tuple["Summary", int]:
        """The summary, and the size of the recording that it describes."""
        try:
            stored = json.loads(data)
            info = json_format.ParseDict(stored["run"], RunInfo(), ignore_unknown_fields=True)
            findings = [(int(seq), dict(finding)) for seq, finding in stored["findings"]]
            return cls(info, findings, bool(stored.get("has_facts"))), int(stored["size"])
        except (ValueError, KeyError, TypeError, RecursionError, OverflowError, json_format.ParseError):
            raise DamagedRecording(f"{name} is corrupt; delete it and restart the observer to make it again") from None
