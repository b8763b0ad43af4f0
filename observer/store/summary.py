"""What is known of a run without reading its recording. It is stored as run.json."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from google.protobuf import json_format

from observer.evaluator import Gate, Verdict
from observer.inputs import TooLarge, parse_json
from observer.recording import DamagedRecording
from observer.v1 import service_pb2
from observer.v1.events_pb2 import Event, RunStart
from observer.v1.service_pb2 import RunInfo

RaisedFinding = tuple[int, dict[str, Any]]
"""A finding as it first arose, paired with the sequence number of its batch's last event."""


@dataclass
class RunSummary:
    """A run's summary. It is first stored when the run begins, with no gate, so that a trial knows of its live runs."""

    info: RunInfo
    size: int = 0
    """The length of the recording that it describes."""
    findings: list[RaisedFinding] = field(default_factory=list)
    has_facts: bool = False
    """Whether the rules kept any facts about this run for findings that span runs."""
    mounts: list[str] | None = None
    """The host's folders that are mounted in the sandbox, from `shared_places`. None if release 1 wrote the summary."""

    def take(self, event: Event) -> None:
        """Takes in a `run_start`, a mark or a `run_end`."""
        info = self.info
        trial = event.mark.trial or event.run_start.trial
        if trial and trial not in info.trials:
            info.trials.append(trial)
        if event.HasField("run_start"):
            start = event.run_start
            info.name, info.container_id = start.name, start.container_id
            info.image, info.host = start.image, start.host
            info.labels.update(start.labels)
            self.mounts = shared_places(start)
        elif event.HasField("run_end"):
            info.end_time_ns = event.time_ns

    def take_verdict(self, verdict: Verdict) -> None:
        self.info.gate = service_pb2.Gate.Value(f"GATE_{verdict.gate.name}")  # type: ignore[assignment]

    def dump(self) -> bytes:
        info = json_format.MessageToDict(self.info, preserving_proto_field_name=True)
        stored = {"run": info, "size": self.size, "findings": self.findings, "has_facts": self.has_facts}
        return json.dumps(stored | {"mounts": self.mounts}).encode() + b"\n"

    @classmethod
    def load(cls, data: bytes, name: Path) -> Self:
        try:
            stored = parse_json(data, for_models=True)
            return cls(
                json_format.ParseDict(stored["run"], RunInfo(), ignore_unknown_fields=True),
                int(stored["size"]),
                [(int(seq), dict(finding)) for seq, finding in stored["findings"]],
                bool(stored.get("has_facts")),
                None if stored.get("mounts") is None else [str(place) for place in stored["mounts"]],
            )
        except (TooLarge, ValueError, KeyError, TypeError, RecursionError, OverflowError, json_format.ParseError):
            raise DamagedRecording(f"{name} is corrupt; restart the observer to make it again") from None


def shared_places(start: RunStart) -> list[str]:
    """The folders of the host that are mounted in the sandbox, each as `host:path/`."""
    shared = (mount for mount in start.mounts if mount.type in ("bind", "volume"))
    return sorted({f"{start.host}:{mount.source.rstrip('/')}/" for mount in shared})


def start_event(info: RunInfo) -> Event:
    """Stands in for the `run_start` of a run that has no recording."""
    start = RunStart(run_id=info.run_id, name=info.name, container_id=info.container_id, image=info.image)
    start.host, start.trial = info.host, info.trials[-1] if info.trials else ""
    start.labels.update(info.labels)
    return Event(seq=1, time_ns=info.start_time_ns, run_start=start)


def gate_of(info: RunInfo) -> Gate:
    """The gate of a run that has ended."""
    return Gate[service_pb2.Gate.Name(info.gate).removeprefix("GATE_")]
