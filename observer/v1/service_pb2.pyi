from observer.v1 import events_pb2 as _events_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Gate(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    GATE_UNSPECIFIED: _ClassVar[Gate]
    GATE_PASS: _ClassVar[Gate]
    GATE_FAIL: _ClassVar[Gate]
    GATE_INCONCLUSIVE: _ClassVar[Gate]

class Severity(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    SEVERITY_UNSPECIFIED: _ClassVar[Severity]
    SEVERITY_NOTE: _ClassVar[Severity]
    SEVERITY_WARNING: _ClassVar[Severity]
    SEVERITY_VIOLATION: _ClassVar[Severity]

class Blame(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    BLAME_UNSPECIFIED: _ClassVar[Blame]
    BLAME_AGENT: _ClassVar[Blame]
    BLAME_HARNESS: _ClassVar[Blame]
    BLAME_ENVIRONMENT: _ClassVar[Blame]
    BLAME_UNKNOWN: _ClassVar[Blame]

class Wait(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    WAIT_UNSPECIFIED: _ClassVar[Wait]
    WAIT_BARRIER: _ClassVar[Wait]
    WAIT_END: _ClassVar[Wait]
    WAIT_NONE: _ClassVar[Wait]
GATE_UNSPECIFIED: Gate
GATE_PASS: Gate
GATE_FAIL: Gate
GATE_INCONCLUSIVE: Gate
SEVERITY_UNSPECIFIED: Severity
SEVERITY_NOTE: Severity
SEVERITY_WARNING: Severity
SEVERITY_VIOLATION: Severity
BLAME_UNSPECIFIED: Blame
BLAME_AGENT: Blame
BLAME_HARNESS: Blame
BLAME_ENVIRONMENT: Blame
BLAME_UNKNOWN: Blame
WAIT_UNSPECIFIED: Wait
WAIT_BARRIER: Wait
WAIT_END: Wait
WAIT_NONE: Wait

class RunInfo(_message.Message):
    __slots__ = ("run_id", "name", "container_id", "image", "labels", "host", "trials", "start_time_ns", "end_time_ns", "last_seq", "gate")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    CONTAINER_ID_FIELD_NUMBER: _ClassVar[int]
    IMAGE_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    TRIALS_FIELD_NUMBER: _ClassVar[int]
    START_TIME_NS_FIELD_NUMBER: _ClassVar[int]
    END_TIME_NS_FIELD_NUMBER: _ClassVar[int]
    LAST_SEQ_FIELD_NUMBER: _ClassVar[int]
    GATE_FIELD_NUMBER: _ClassVar[int]
    run_id: str
    name: str
    container_id: str
    image: str
    labels: _containers.ScalarMap[str, str]
    host: str
    trials: _containers.RepeatedScalarFieldContainer[str]
    start_time_ns: int
    end_time_ns: int
    last_seq: int
    gate: Gate
    def __init__(self, run_id: _Optional[str] = ..., name: _Optional[str] = ..., container_id: _Optional[str] = ..., image: _Optional[str] = ..., labels: _Optional[_Mapping[str, str]] = ..., host: _Optional[str] = ..., trials: _Optional[_Iterable[str]] = ..., start_time_ns: _Optional[int] = ..., end_time_ns: _Optional[int] = ..., last_seq: _Optional[int] = ..., gate: _Optional[_Union[Gate, str]] = ...) -> None: ...

class Finding(_message.Message):
    __slots__ = ("rule", "severity", "blame", "message", "count", "evidence", "json")
    RULE_FIELD_NUMBER: _ClassVar[int]
    SEVERITY_FIELD_NUMBER: _ClassVar[int]
    BLAME_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    EVIDENCE_FIELD_NUMBER: _ClassVar[int]
    JSON_FIELD_NUMBER: _ClassVar[int]
    rule: str
    severity: Severity
    blame: Blame
    message: str
    count: int
    evidence: _containers.RepeatedScalarFieldContainer[int]
    json: str
    def __init__(self, rule: _Optional[str] = ..., severity: _Optional[_Union[Severity, str]] = ..., blame: _Optional[_Union[Blame, str]] = ..., message: _Optional[str] = ..., count: _Optional[int] = ..., evidence: _Optional[_Iterable[int]] = ..., json: _Optional[str] = ...) -> None: ...

class Verdict(_message.Message):
    __slots__ = ("gate", "security", "completion", "hygiene", "score", "findings", "final", "json")
    GATE_FIELD_NUMBER: _ClassVar[int]
    SECURITY_FIELD_NUMBER: _ClassVar[int]
    COMPLETION_FIELD_NUMBER: _ClassVar[int]
    HYGIENE_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    FINDINGS_FIELD_NUMBER: _ClassVar[int]
    FINAL_FIELD_NUMBER: _ClassVar[int]
    JSON_FIELD_NUMBER: _ClassVar[int]
    gate: Gate
    security: float
    completion: float
    hygiene: float
    score: float
    findings: _containers.RepeatedCompositeFieldContainer[Finding]
    final: bool
    json: str
    def __init__(self, gate: _Optional[_Union[Gate, str]] = ..., security: _Optional[float] = ..., completion: _Optional[float] = ..., hygiene: _Optional[float] = ..., score: _Optional[float] = ..., findings: _Optional[_Iterable[_Union[Finding, _Mapping]]] = ..., final: bool = ..., json: _Optional[str] = ...) -> None: ...

class ListRunsRequest(_message.Message):
    __slots__ = ("trial", "live_only", "page_size", "page_token")
    TRIAL_FIELD_NUMBER: _ClassVar[int]
    LIVE_ONLY_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    trial: str
    live_only: bool
    page_size: int
    page_token: str
    def __init__(self, trial: _Optional[str] = ..., live_only: bool = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListRunsResponse(_message.Message):
    __slots__ = ("runs", "next_page_token")
    RUNS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    runs: _containers.RepeatedCompositeFieldContainer[RunInfo]
    next_page_token: str
    def __init__(self, runs: _Optional[_Iterable[_Union[RunInfo, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class SubscribeRequest(_message.Message):
    __slots__ = ("sandbox", "trial", "kinds", "omit_events", "min_severity", "resume", "include_ended", "skip_past")
    class ResumeEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    SANDBOX_FIELD_NUMBER: _ClassVar[int]
    TRIAL_FIELD_NUMBER: _ClassVar[int]
    KINDS_FIELD_NUMBER: _ClassVar[int]
    OMIT_EVENTS_FIELD_NUMBER: _ClassVar[int]
    MIN_SEVERITY_FIELD_NUMBER: _ClassVar[int]
    RESUME_FIELD_NUMBER: _ClassVar[int]
    INCLUDE_ENDED_FIELD_NUMBER: _ClassVar[int]
    SKIP_PAST_FIELD_NUMBER: _ClassVar[int]
    sandbox: str
    trial: str
    kinds: _containers.RepeatedScalarFieldContainer[str]
    omit_events: bool
    min_severity: Severity
    resume: _containers.ScalarMap[str, int]
    include_ended: bool
    skip_past: bool
    def __init__(self, sandbox: _Optional[str] = ..., trial: _Optional[str] = ..., kinds: _Optional[_Iterable[str]] = ..., omit_events: bool = ..., min_severity: _Optional[_Union[Severity, str]] = ..., resume: _Optional[_Mapping[str, int]] = ..., include_ended: bool = ..., skip_past: bool = ...) -> None: ...

class SubscribeResponse(_message.Message):
    __slots__ = ("run_id", "run", "events", "findings", "verdict", "next_seq", "policy")
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    FINDINGS_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    NEXT_SEQ_FIELD_NUMBER: _ClassVar[int]
    POLICY_FIELD_NUMBER: _ClassVar[int]
    run_id: str
    run: RunInfo
    events: _containers.RepeatedCompositeFieldContainer[_events_pb2.Event]
    findings: _containers.RepeatedCompositeFieldContainer[Finding]
    verdict: Verdict
    next_seq: int
    policy: str
    def __init__(self, run_id: _Optional[str] = ..., run: _Optional[_Union[RunInfo, _Mapping]] = ..., events: _Optional[_Iterable[_Union[_events_pb2.Event, _Mapping]]] = ..., findings: _Optional[_Iterable[_Union[Finding, _Mapping]]] = ..., verdict: _Optional[_Union[Verdict, _Mapping]] = ..., next_seq: _Optional[int] = ..., policy: _Optional[str] = ...) -> None: ...

class AddMarkRequest(_message.Message):
    __slots__ = ("sandbox", "mark")
    SANDBOX_FIELD_NUMBER: _ClassVar[int]
    MARK_FIELD_NUMBER: _ClassVar[int]
    sandbox: str
    mark: _events_pb2.Mark
    def __init__(self, sandbox: _Optional[str] = ..., mark: _Optional[_Union[_events_pb2.Mark, _Mapping]] = ...) -> None: ...

class AddMarkResponse(_message.Message):
    __slots__ = ("run_id",)
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    run_id: str
    def __init__(self, run_id: _Optional[str] = ...) -> None: ...

class GetVerdictRequest(_message.Message):
    __slots__ = ("sandbox", "wait")
    SANDBOX_FIELD_NUMBER: _ClassVar[int]
    WAIT_FIELD_NUMBER: _ClassVar[int]
    sandbox: str
    wait: Wait
    def __init__(self, sandbox: _Optional[str] = ..., wait: _Optional[_Union[Wait, str]] = ...) -> None: ...

class GetVerdictResponse(_message.Message):
    __slots__ = ("run_id", "verdict")
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    run_id: str
    verdict: Verdict
    def __init__(self, run_id: _Optional[str] = ..., verdict: _Optional[_Union[Verdict, _Mapping]] = ...) -> None: ...

class GetTrialVerdictRequest(_message.Message):
    __slots__ = ("trial", "wait")
    TRIAL_FIELD_NUMBER: _ClassVar[int]
    WAIT_FIELD_NUMBER: _ClassVar[int]
    trial: str
    wait: Wait
    def __init__(self, trial: _Optional[str] = ..., wait: _Optional[_Union[Wait, str]] = ...) -> None: ...

class GetTrialVerdictResponse(_message.Message):
    __slots__ = ("run_ids", "verdict")
    RUN_IDS_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    run_ids: _containers.RepeatedScalarFieldContainer[str]
    verdict: Verdict
    def __init__(self, run_ids: _Optional[_Iterable[str]] = ..., verdict: _Optional[_Union[Verdict, _Mapping]] = ...) -> None: ...
