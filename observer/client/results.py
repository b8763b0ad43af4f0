"""What the client returns."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from observer.v1 import service_pb2
from observer.v1.events_pb2 import Event

Gate = Literal["pass", "fail", "inconclusive"]
Severity = Literal["note", "warning", "violation"]

_GATES: dict[int, Gate] = {
    service_pb2.GATE_PASS: "pass",
    service_pb2.GATE_FAIL: "fail",
    service_pb2.GATE_INCONCLUSIVE: "inconclusive",
}


@dataclass(frozen=True, kw_only=True)
class RunInfo:
    """One sandbox. Times are seconds since the epoch; `end_time` and `gate` are None while it is live."""

    run_id: str
    name: str
    container_id: str
    image: str
    labels: Mapping[str, str]
    host: str
    trials: tuple[str, ...]
    start_time: float
    end_time: float | None
    last_seq: int
    gate: Gate | None


@dataclass(frozen=True, kw_only=True)
class Finding:
    """Something that a rule found. `data` is its whole object in `verdict.json`."""

    rule: str
    severity: Severity
    blame: str
    message: str
    count: int
    evidence: tuple[int, ...]
    data: dict[str, Any] = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """The verdict on a run or a trial. It is `final` once its runs have ended. `data` is all of `verdict.json`."""

    run_ids: tuple[str, ...]
    gate: Gate
    security: float | None
    completion: float | None
    hygiene: float
    score: float | None
    findings: tuple[Finding, ...]
    final: bool
    data: dict[str, Any] = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Update:
    """News of one run. To go on from here after a break, subscribe with `resume={run_id: next_seq}`.

    `run` comes with the run's first update, when it joins a trial, and with `verdict`, which comes at its end.
    `policy` is the text of the run's policy. It comes with the run's first event, unless `kinds` was given.
    """

    run_id: str
    run: RunInfo | None
    events: Sequence[Event]
    findings: tuple[Finding, ...]
    verdict: Verdict | None
    next_seq: int
    policy: str = field(default="", repr=False)


def run_from(message: service_pb2.RunInfo) -> RunInfo:
    return RunInfo(
        run_id=message.run_id,
        name=message.name,
        container_id=message.container_id,
        image=message.image,
        labels=dict(message.labels),
        host=message.host,
        trials=tuple(message.trials),
        start_time=message.start_time_ns / 1e9,
        end_time=message.end_time_ns / 1e9 or None,
        last_seq=message.last_seq,
        gate=_GATES.get(message.gate),
    )


def verdict_from(message: service_pb2.Verdict, run_ids: Sequence[str]) -> Verdict:
    data = json.loads(message.json)
    return Verdict(
        run_ids=tuple(run_ids),
        findings=tuple(map(_finding_from, data["findings"])),
        final=message.final,
        data=data,
        **{key: data[key] for key in ("gate", "security", "completion", "hygiene", "score")},
    )


def update_from(message: service_pb2.SubscribeResponse) -> Update:
    return Update(
        run_id=message.run_id,
        run=run_from(message.run) if message.HasField("run") else None,
        events=message.events,
        findings=tuple(_finding_from(json.loads(finding.json)) for finding in message.findings),
        verdict=verdict_from(message.verdict, [message.run_id]) if message.HasField("verdict") else None,
        next_seq=message.next_seq,
        policy=message.policy,
    )


def _finding_from(data: dict[str, Any]) -> Finding:
    fields = {key: data[key] for key in ("rule", "severity", "blame", "message", "count")}
    return Finding(evidence=tuple(data["evidence"]), data=data, **fields)
