"""Converts verdicts and findings to protobuf messages, and errors to gRPC statuses."""

import contextlib
import json
from collections.abc import AsyncIterator
from typing import Any

import grpc

from observer.errors import InputError, ObserverError
from observer.evaluator import TrialVerdict, Verdict
from observer.recording import DamagedRecording
from observer.store import DiskError
from observer.v1 import service_pb2

Context = grpc.aio.ServicerContext[Any, Any]

# A status travels in the headers, which clients limit to 8 KiB.
_MAX_DETAILS = 600


class Refusal(ObserverError):
    """A call cannot be served, for a reason that has a status of its own."""

    def __init__(self, code: grpc.StatusCode, message: str) -> None:
        super().__init__(message)
        self.code = code


@contextlib.asynccontextmanager
async def statuses(context: Context) -> AsyncIterator[None]:
    try:
        yield
    except ObserverError as error:
        await context.abort(_code(error), str(error)[:_MAX_DETAILS])


def _code(error: ObserverError) -> grpc.StatusCode:
    match error:
        case Refusal():
            return error.code
        case DamagedRecording():
            return grpc.StatusCode.DATA_LOSS
        case DiskError():
            return grpc.StatusCode.RESOURCE_EXHAUSTED
        case InputError():
            return grpc.StatusCode.INVALID_ARGUMENT
    return grpc.StatusCode.INTERNAL


def finding_message(finding: dict[str, Any]) -> service_pb2.Finding:
    return service_pb2.Finding(
        severity=f"SEVERITY_{finding['severity'].upper()}",
        blame=f"BLAME_{finding['blame'].upper()}",
        json=json.dumps(finding),
        **{key: finding[key] for key in ("rule", "message", "count", "evidence")},
    )


def verdict_message(verdict: Verdict | TrialVerdict, *, final: bool) -> service_pb2.Verdict:
    data = verdict.to_json()
    return service_pb2.Verdict(
        gate=f"GATE_{verdict.gate.name}",
        findings=map(finding_message, data["findings"]),
        final=final,
        json=json.dumps(data),
        **{key: data[key] for key in ("security", "completion", "hygiene", "score")},
    )
