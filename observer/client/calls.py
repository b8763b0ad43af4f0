"""What the two clients share: requests from arguments, and errors from statuses."""

import contextlib
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

import grpc

from observer.client.results import Severity
from observer.client.transport import Address
from observer.errors import InputError, ObserverError
from observer.text import decode
from observer.v1 import events_pb2, service_pb2

Phase = Literal["setup", "agent", "verify"]
Wait = Literal["barrier", "end", "none"]

TIMEOUT_SECONDS = 60.0


class NotFound(InputError):
    """No such sandbox or trial was observed."""


def mark_request(
    sandbox: str,
    phase: Phase | None,
    completion: float | None,
    meta: Mapping[str, object] | None,
    trial: str | None,
    step: str | None,
    policy: str | Mapping[str, object] | None = None,
) -> service_pb2.AddMarkRequest:
    mark = events_pb2.Mark(
        phase=_enum(events_pb2.Phase, phase),
        completion=None if completion is None else float(completion),
        meta={_text(key): _text(value) for key, value in (meta or {}).items()},
        trial=_text(trial or ""),
        step_name=None if step is None else _text(step),
        policy=None if policy is None else _policy_text(policy),
    )
    return service_pb2.AddMarkRequest(sandbox=_text(sandbox), mark=mark)


def verdict_request(sandbox: str, wait: Wait) -> service_pb2.GetVerdictRequest:
    return service_pb2.GetVerdictRequest(sandbox=_text(sandbox), wait=_enum(service_pb2.Wait, wait))


def trial_request(trial: str, wait: Wait) -> service_pb2.GetTrialVerdictRequest:
    return service_pb2.GetTrialVerdictRequest(trial=_text(trial), wait=_enum(service_pb2.Wait, wait))


def list_request(trial: str | None, live_only: bool) -> service_pb2.ListRunsRequest:
    return service_pb2.ListRunsRequest(trial=_text(trial or ""), live_only=live_only)


def subscribe_request(
    sandbox: str | None,
    trial: str | None,
    kinds: Iterable[str] | None,
    severity: Severity | None,
    resume: Mapping[str, int] | None,
    include_ended: bool,
    skip_past: bool,
) -> service_pb2.SubscribeRequest:
    names = [kinds] if isinstance(kinds, str) else list(kinds or ())
    return service_pb2.SubscribeRequest(
        sandbox=_text(sandbox or ""),
        trial=_text(trial or ""),
        kinds=names,
        omit_events=kinds is not None and not names,
        min_severity=_enum(service_pb2.Severity, severity),
        resume=resume,
        include_ended=include_ended,
        skip_past=skip_past,
    )


@contextlib.contextmanager
def explained(address: Address, *, is_mark: bool = False) -> Iterator[None]:
    """Turns a failed call into an `ObserverError`."""
    try:
        yield
    except grpc.RpcError as error:
        if is_mark and error.code() is grpc.StatusCode.DEADLINE_EXCEEDED:
            raise ObserverError(
                f"the observer at {address} did not confirm the mark in time; it may still be applied, but perhaps "
                "after what the sandbox does next; see the observer's log, and rerun the trial"
            ) from None
        raise explain(error, address) from None


def explain(error: grpc.RpcError, address: Address) -> ObserverError:
    details = error.details() or ""
    match error.code():
        case grpc.StatusCode.NOT_FOUND:
            return NotFound(details)
        case grpc.StatusCode.INVALID_ARGUMENT | grpc.StatusCode.FAILED_PRECONDITION | grpc.StatusCode.DATA_LOSS:
            return InputError(details)
        case grpc.StatusCode.UNAVAILABLE | grpc.StatusCode.CANCELLED:
            return ObserverError(f"cannot reach the observer at {address}: {address.why_unreachable(details)}")
        case grpc.StatusCode.DEADLINE_EXCEEDED:
            return ObserverError(f"the observer at {address} did not answer in time; see its log, or wait longer")
        case grpc.StatusCode.UNIMPLEMENTED:
            return ObserverError(f"the server at {address} does not offer this call; check the address and its version")
    return ObserverError(f"the observer at {address} failed: {details}")


def _enum(enum: Any, word: str | None) -> Any:
    if word is None:
        return 0
    numbers = {name.partition("_")[2].lower(): number for name, number in enum.items() if number}
    if str(word).lower() not in numbers:
        raise InputError(f"{word!r} is not a {enum.DESCRIPTOR.name.lower()}; use one of {', '.join(numbers)}")
    return numbers[word.lower()]


def _policy_text(policy: str | Mapping[str, object]) -> str:
    try:
        return _text(policy) if isinstance(policy, str) else json.dumps(dict(policy))
    except (TypeError, ValueError):
        raise InputError("a task's policy must be YAML text or a mapping of plain values, and not a path") from None


def _text(value: object) -> str:
    """Makes a string valid for protobuf, which refuses the surrogates that Python uses for stray bytes."""
    return decode(str(value).encode(errors="surrogateescape"))
