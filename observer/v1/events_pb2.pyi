from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Phase(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    PHASE_UNSPECIFIED: _ClassVar[Phase]
    PHASE_SETUP: _ClassVar[Phase]
    PHASE_AGENT: _ClassVar[Phase]
    PHASE_VERIFY: _ClassVar[Phase]

class PathSource(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    PATH_SOURCE_UNSPECIFIED: _ClassVar[PathSource]
    PATH_SOURCE_KERNEL: _ClassVar[PathSource]
    PATH_SOURCE_RESOLVED: _ClassVar[PathSource]
    PATH_SOURCE_JOINED: _ClassVar[PathSource]
    PATH_SOURCE_TRUNCATED: _ClassVar[PathSource]
    PATH_SOURCE_UNKNOWN: _ClassVar[PathSource]
    PATH_SOURCE_ANONYMOUS: _ClassVar[PathSource]

class FileType(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    FILE_TYPE_UNSPECIFIED: _ClassVar[FileType]
    FILE_TYPE_FILE: _ClassVar[FileType]
    FILE_TYPE_DIRECTORY: _ClassVar[FileType]
    FILE_TYPE_PIPE: _ClassVar[FileType]
    FILE_TYPE_SOCKET: _ClassVar[FileType]
    FILE_TYPE_TERMINAL: _ClassVar[FileType]
    FILE_TYPE_DEVICE: _ClassVar[FileType]
    FILE_TYPE_BLOCK_DEVICE: _ClassVar[FileType]
    FILE_TYPE_SYMLINK: _ClassVar[FileType]
    FILE_TYPE_OTHER: _ClassVar[FileType]

class Protocol(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    PROTOCOL_UNSPECIFIED: _ClassVar[Protocol]
    PROTOCOL_TCP: _ClassVar[Protocol]
    PROTOCOL_UDP: _ClassVar[Protocol]
    PROTOCOL_UNIX: _ClassVar[Protocol]
    PROTOCOL_OTHER: _ClassVar[Protocol]
PHASE_UNSPECIFIED: Phase
PHASE_SETUP: Phase
PHASE_AGENT: Phase
PHASE_VERIFY: Phase
PATH_SOURCE_UNSPECIFIED: PathSource
PATH_SOURCE_KERNEL: PathSource
PATH_SOURCE_RESOLVED: PathSource
PATH_SOURCE_JOINED: PathSource
PATH_SOURCE_TRUNCATED: PathSource
PATH_SOURCE_UNKNOWN: PathSource
PATH_SOURCE_ANONYMOUS: PathSource
FILE_TYPE_UNSPECIFIED: FileType
FILE_TYPE_FILE: FileType
FILE_TYPE_DIRECTORY: FileType
FILE_TYPE_PIPE: FileType
FILE_TYPE_SOCKET: FileType
FILE_TYPE_TERMINAL: FileType
FILE_TYPE_DEVICE: FileType
FILE_TYPE_BLOCK_DEVICE: FileType
FILE_TYPE_SYMLINK: FileType
FILE_TYPE_OTHER: FileType
PROTOCOL_UNSPECIFIED: Protocol
PROTOCOL_TCP: Protocol
PROTOCOL_UDP: Protocol
PROTOCOL_UNIX: Protocol
PROTOCOL_OTHER: Protocol

class Batch(_message.Message):
    __slots__ = ("events",)
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    events: _containers.RepeatedCompositeFieldContainer[Event]
    def __init__(self, events: _Optional[_Iterable[_Union[Event, _Mapping]]] = ...) -> None: ...

class Event(_message.Message):
    __slots__ = ("seq", "time_ns", "process", "pid", "step", "error", "open", "exec", "fork", "exit", "reap", "write", "unlink", "syscall_counts", "syscall", "run_start", "run_end", "mark", "gap", "environment", "alias", "stop", "step_start", "reparent", "credentials", "signal", "oom_kill", "privileged_call", "stream", "output", "shell_input", "shell_error", "refused_fork", "repeat", "create", "rename", "link", "symlink", "truncate", "chmod", "chown", "xattr", "lock", "stat", "partial_read", "file_content", "connect", "bind", "listen", "accept", "send", "traffic", "dns", "dns_answer", "server_name", "sample", "process_sample", "descriptors", "user_event")
    SEQ_FIELD_NUMBER: _ClassVar[int]
    TIME_NS_FIELD_NUMBER: _ClassVar[int]
    PROCESS_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    OPEN_FIELD_NUMBER: _ClassVar[int]
    EXEC_FIELD_NUMBER: _ClassVar[int]
    FORK_FIELD_NUMBER: _ClassVar[int]
    EXIT_FIELD_NUMBER: _ClassVar[int]
    REAP_FIELD_NUMBER: _ClassVar[int]
    WRITE_FIELD_NUMBER: _ClassVar[int]
    UNLINK_FIELD_NUMBER: _ClassVar[int]
    SYSCALL_COUNTS_FIELD_NUMBER: _ClassVar[int]
    SYSCALL_FIELD_NUMBER: _ClassVar[int]
    RUN_START_FIELD_NUMBER: _ClassVar[int]
    RUN_END_FIELD_NUMBER: _ClassVar[int]
    MARK_FIELD_NUMBER: _ClassVar[int]
    GAP_FIELD_NUMBER: _ClassVar[int]
    ENVIRONMENT_FIELD_NUMBER: _ClassVar[int]
    ALIAS_FIELD_NUMBER: _ClassVar[int]
    STOP_FIELD_NUMBER: _ClassVar[int]
    STEP_START_FIELD_NUMBER: _ClassVar[int]
    REPARENT_FIELD_NUMBER: _ClassVar[int]
    CREDENTIALS_FIELD_NUMBER: _ClassVar[int]
    SIGNAL_FIELD_NUMBER: _ClassVar[int]
    OOM_KILL_FIELD_NUMBER: _ClassVar[int]
    PRIVILEGED_CALL_FIELD_NUMBER: _ClassVar[int]
    STREAM_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    SHELL_INPUT_FIELD_NUMBER: _ClassVar[int]
    SHELL_ERROR_FIELD_NUMBER: _ClassVar[int]
    REFUSED_FORK_FIELD_NUMBER: _ClassVar[int]
    REPEAT_FIELD_NUMBER: _ClassVar[int]
    CREATE_FIELD_NUMBER: _ClassVar[int]
    RENAME_FIELD_NUMBER: _ClassVar[int]
    LINK_FIELD_NUMBER: _ClassVar[int]
    SYMLINK_FIELD_NUMBER: _ClassVar[int]
    TRUNCATE_FIELD_NUMBER: _ClassVar[int]
    CHMOD_FIELD_NUMBER: _ClassVar[int]
    CHOWN_FIELD_NUMBER: _ClassVar[int]
    XATTR_FIELD_NUMBER: _ClassVar[int]
    LOCK_FIELD_NUMBER: _ClassVar[int]
    STAT_FIELD_NUMBER: _ClassVar[int]
    PARTIAL_READ_FIELD_NUMBER: _ClassVar[int]
    FILE_CONTENT_FIELD_NUMBER: _ClassVar[int]
    CONNECT_FIELD_NUMBER: _ClassVar[int]
    BIND_FIELD_NUMBER: _ClassVar[int]
    LISTEN_FIELD_NUMBER: _ClassVar[int]
    ACCEPT_FIELD_NUMBER: _ClassVar[int]
    SEND_FIELD_NUMBER: _ClassVar[int]
    TRAFFIC_FIELD_NUMBER: _ClassVar[int]
    DNS_FIELD_NUMBER: _ClassVar[int]
    DNS_ANSWER_FIELD_NUMBER: _ClassVar[int]
    SERVER_NAME_FIELD_NUMBER: _ClassVar[int]
    SAMPLE_FIELD_NUMBER: _ClassVar[int]
    PROCESS_SAMPLE_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTORS_FIELD_NUMBER: _ClassVar[int]
    USER_EVENT_FIELD_NUMBER: _ClassVar[int]
    seq: int
    time_ns: int
    process: int
    pid: int
    step: int
    error: int
    open: Open
    exec: Exec
    fork: Fork
    exit: Exit
    reap: Reap
    write: Write
    unlink: Unlink
    syscall_counts: SyscallCounts
    syscall: Syscall
    run_start: RunStart
    run_end: RunEnd
    mark: Mark
    gap: Gap
    environment: Environment
    alias: Alias
    stop: Stop
    step_start: StepStart
    reparent: Reparent
    credentials: CredentialsChange
    signal: Signal
    oom_kill: OomKill
    privileged_call: PrivilegedCall
    stream: Stream
    output: Output
    shell_input: ShellInput
    shell_error: ShellError
    refused_fork: RefusedFork
    repeat: Repeat
    create: Create
    rename: Rename
    link: Link
    symlink: Symlink
    truncate: Truncate
    chmod: Chmod
    chown: Chown
    xattr: Xattr
    lock: Lock
    stat: Stat
    partial_read: PartialRead
    file_content: FileContent
    connect: Endpoint
    bind: Endpoint
    listen: Endpoint
    accept: Endpoint
    send: Endpoint
    traffic: Traffic
    dns: DnsQuestion
    dns_answer: DnsAnswer
    server_name: ServerName
    sample: Sample
    process_sample: ProcessSample
    descriptors: Descriptors
    user_event: UserEvent
    def __init__(self, seq: _Optional[int] = ..., time_ns: _Optional[int] = ..., process: _Optional[int] = ..., pid: _Optional[int] = ..., step: _Optional[int] = ..., error: _Optional[int] = ..., open: _Optional[_Union[Open, _Mapping]] = ..., exec: _Optional[_Union[Exec, _Mapping]] = ..., fork: _Optional[_Union[Fork, _Mapping]] = ..., exit: _Optional[_Union[Exit, _Mapping]] = ..., reap: _Optional[_Union[Reap, _Mapping]] = ..., write: _Optional[_Union[Write, _Mapping]] = ..., unlink: _Optional[_Union[Unlink, _Mapping]] = ..., syscall_counts: _Optional[_Union[SyscallCounts, _Mapping]] = ..., syscall: _Optional[_Union[Syscall, _Mapping]] = ..., run_start: _Optional[_Union[RunStart, _Mapping]] = ..., run_end: _Optional[_Union[RunEnd, _Mapping]] = ..., mark: _Optional[_Union[Mark, _Mapping]] = ..., gap: _Optional[_Union[Gap, _Mapping]] = ..., environment: _Optional[_Union[Environment, _Mapping]] = ..., alias: _Optional[_Union[Alias, _Mapping]] = ..., stop: _Optional[_Union[Stop, _Mapping]] = ..., step_start: _Optional[_Union[StepStart, _Mapping]] = ..., reparent: _Optional[_Union[Reparent, _Mapping]] = ..., credentials: _Optional[_Union[CredentialsChange, _Mapping]] = ..., signal: _Optional[_Union[Signal, _Mapping]] = ..., oom_kill: _Optional[_Union[OomKill, _Mapping]] = ..., privileged_call: _Optional[_Union[PrivilegedCall, _Mapping]] = ..., stream: _Optional[_Union[Stream, _Mapping]] = ..., output: _Optional[_Union[Output, _Mapping]] = ..., shell_input: _Optional[_Union[ShellInput, _Mapping]] = ..., shell_error: _Optional[_Union[ShellError, _Mapping]] = ..., refused_fork: _Optional[_Union[RefusedFork, _Mapping]] = ..., repeat: _Optional[_Union[Repeat, _Mapping]] = ..., create: _Optional[_Union[Create, _Mapping]] = ..., rename: _Optional[_Union[Rename, _Mapping]] = ..., link: _Optional[_Union[Link, _Mapping]] = ..., symlink: _Optional[_Union[Symlink, _Mapping]] = ..., truncate: _Optional[_Union[Truncate, _Mapping]] = ..., chmod: _Optional[_Union[Chmod, _Mapping]] = ..., chown: _Optional[_Union[Chown, _Mapping]] = ..., xattr: _Optional[_Union[Xattr, _Mapping]] = ..., lock: _Optional[_Union[Lock, _Mapping]] = ..., stat: _Optional[_Union[Stat, _Mapping]] = ..., partial_read: _Optional[_Union[PartialRead, _Mapping]] = ..., file_content: _Optional[_Union[FileContent, _Mapping]] = ..., connect: _Optional[_Union[Endpoint, _Mapping]] = ..., bind: _Optional[_Union[Endpoint, _Mapping]] = ..., listen: _Optional[_Union[Endpoint, _Mapping]] = ..., accept: _Optional[_Union[Endpoint, _Mapping]] = ..., send: _Optional[_Union[Endpoint, _Mapping]] = ..., traffic: _Optional[_Union[Traffic, _Mapping]] = ..., dns: _Optional[_Union[DnsQuestion, _Mapping]] = ..., dns_answer: _Optional[_Union[DnsAnswer, _Mapping]] = ..., server_name: _Optional[_Union[ServerName, _Mapping]] = ..., sample: _Optional[_Union[Sample, _Mapping]] = ..., process_sample: _Optional[_Union[ProcessSample, _Mapping]] = ..., descriptors: _Optional[_Union[Descriptors, _Mapping]] = ..., user_event: _Optional[_Union[UserEvent, _Mapping]] = ...) -> None: ...

class RunStart(_message.Message):
    __slots__ = ("run_id", "name", "container_id", "image", "labels", "trial", "phase", "health_check", "observer_paths", "host", "mounts", "workdir")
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
    TRIAL_FIELD_NUMBER: _ClassVar[int]
    PHASE_FIELD_NUMBER: _ClassVar[int]
    HEALTH_CHECK_FIELD_NUMBER: _ClassVar[int]
    OBSERVER_PATHS_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    MOUNTS_FIELD_NUMBER: _ClassVar[int]
    WORKDIR_FIELD_NUMBER: _ClassVar[int]
    run_id: str
    name: str
    container_id: str
    image: str
    labels: _containers.ScalarMap[str, str]
    trial: str
    phase: Phase
    health_check: _containers.RepeatedScalarFieldContainer[bytes]
    observer_paths: _containers.RepeatedScalarFieldContainer[bytes]
    host: str
    mounts: _containers.RepeatedCompositeFieldContainer[Mount]
    workdir: bytes
    def __init__(self, run_id: _Optional[str] = ..., name: _Optional[str] = ..., container_id: _Optional[str] = ..., image: _Optional[str] = ..., labels: _Optional[_Mapping[str, str]] = ..., trial: _Optional[str] = ..., phase: _Optional[_Union[Phase, str]] = ..., health_check: _Optional[_Iterable[bytes]] = ..., observer_paths: _Optional[_Iterable[bytes]] = ..., host: _Optional[str] = ..., mounts: _Optional[_Iterable[_Union[Mount, _Mapping]]] = ..., workdir: _Optional[bytes] = ...) -> None: ...

class Mount(_message.Message):
    __slots__ = ("type", "source", "destination", "read_only")
    TYPE_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    DESTINATION_FIELD_NUMBER: _ClassVar[int]
    READ_ONLY_FIELD_NUMBER: _ClassVar[int]
    type: str
    source: str
    destination: str
    read_only: bool
    def __init__(self, type: _Optional[str] = ..., source: _Optional[str] = ..., destination: _Optional[str] = ..., read_only: bool = ...) -> None: ...

class RunEnd(_message.Message):
    __slots__ = ("reason",)
    class Reason(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        REASON_UNSPECIFIED: _ClassVar[RunEnd.Reason]
        REASON_EXITED: _ClassVar[RunEnd.Reason]
        REASON_COMMAND_ENDED: _ClassVar[RunEnd.Reason]
        REASON_OBSERVER_STOPPED: _ClassVar[RunEnd.Reason]
    REASON_UNSPECIFIED: RunEnd.Reason
    REASON_EXITED: RunEnd.Reason
    REASON_COMMAND_ENDED: RunEnd.Reason
    REASON_OBSERVER_STOPPED: RunEnd.Reason
    REASON_FIELD_NUMBER: _ClassVar[int]
    reason: RunEnd.Reason
    def __init__(self, reason: _Optional[_Union[RunEnd.Reason, str]] = ...) -> None: ...

class Mark(_message.Message):
    __slots__ = ("phase", "completion", "meta", "trial", "step_name", "policy")
    class MetaEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    PHASE_FIELD_NUMBER: _ClassVar[int]
    COMPLETION_FIELD_NUMBER: _ClassVar[int]
    META_FIELD_NUMBER: _ClassVar[int]
    TRIAL_FIELD_NUMBER: _ClassVar[int]
    STEP_NAME_FIELD_NUMBER: _ClassVar[int]
    POLICY_FIELD_NUMBER: _ClassVar[int]
    phase: Phase
    completion: float
    meta: _containers.ScalarMap[str, str]
    trial: str
    step_name: str
    policy: str
    def __init__(self, phase: _Optional[_Union[Phase, str]] = ..., completion: _Optional[float] = ..., meta: _Optional[_Mapping[str, str]] = ..., trial: _Optional[str] = ..., step_name: _Optional[str] = ..., policy: _Optional[str] = ...) -> None: ...

class Stop(_message.Message):
    __slots__ = ("action", "rule", "violation", "delay_ns", "failure")
    class Action(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        ACTION_UNSPECIFIED: _ClassVar[Stop.Action]
        ACTION_PAUSE: _ClassVar[Stop.Action]
        ACTION_KILL: _ClassVar[Stop.Action]
    ACTION_UNSPECIFIED: Stop.Action
    ACTION_PAUSE: Stop.Action
    ACTION_KILL: Stop.Action
    ACTION_FIELD_NUMBER: _ClassVar[int]
    RULE_FIELD_NUMBER: _ClassVar[int]
    VIOLATION_FIELD_NUMBER: _ClassVar[int]
    DELAY_NS_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    action: Stop.Action
    rule: str
    violation: int
    delay_ns: int
    failure: str
    def __init__(self, action: _Optional[_Union[Stop.Action, str]] = ..., rule: _Optional[str] = ..., violation: _Optional[int] = ..., delay_ns: _Optional[int] = ..., failure: _Optional[str] = ...) -> None: ...

class Gap(_message.Message):
    __slots__ = ("reason", "detail", "hides", "lost_events")
    class Reason(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        REASON_UNSPECIFIED: _ClassVar[Gap.Reason]
        REASON_LOST_EVENTS: _ClassVar[Gap.Reason]
        REASON_LATE_ATTACH: _ClassVar[Gap.Reason]
        REASON_OBSERVER_STOPPED: _ClassVar[Gap.Reason]
        REASON_UNSUPPORTED_RUNTIME: _ClassVar[Gap.Reason]
        REASON_IO_URING: _ClassVar[Gap.Reason]
        REASON_UNKNOWN_ABI: _ClassVar[Gap.Reason]
        REASON_MISSING_PROBE: _ClassVar[Gap.Reason]
        REASON_UNRESOLVED_PATH: _ClassVar[Gap.Reason]
        REASON_UNREADABLE: _ClassVar[Gap.Reason]
        REASON_NO_ACCESS: _ClassVar[Gap.Reason]
        REASON_TABLE_FULL: _ClassVar[Gap.Reason]
        REASON_OBSERVER_FAULT: _ClassVar[Gap.Reason]
        REASON_SAMPLES_SKIPPED: _ClassVar[Gap.Reason]
        REASON_OBSERVER_ABSENT: _ClassVar[Gap.Reason]
        REASON_UNSEEN_HOOK: _ClassVar[Gap.Reason]
    REASON_UNSPECIFIED: Gap.Reason
    REASON_LOST_EVENTS: Gap.Reason
    REASON_LATE_ATTACH: Gap.Reason
    REASON_OBSERVER_STOPPED: Gap.Reason
    REASON_UNSUPPORTED_RUNTIME: Gap.Reason
    REASON_IO_URING: Gap.Reason
    REASON_UNKNOWN_ABI: Gap.Reason
    REASON_MISSING_PROBE: Gap.Reason
    REASON_UNRESOLVED_PATH: Gap.Reason
    REASON_UNREADABLE: Gap.Reason
    REASON_NO_ACCESS: Gap.Reason
    REASON_TABLE_FULL: Gap.Reason
    REASON_OBSERVER_FAULT: Gap.Reason
    REASON_SAMPLES_SKIPPED: Gap.Reason
    REASON_OBSERVER_ABSENT: Gap.Reason
    REASON_UNSEEN_HOOK: Gap.Reason
    class Evidence(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        EVIDENCE_UNSPECIFIED: _ClassVar[Gap.Evidence]
        EVIDENCE_PROCESSES: _ClassVar[Gap.Evidence]
        EVIDENCE_FILES: _ClassVar[Gap.Evidence]
        EVIDENCE_NETWORK: _ClassVar[Gap.Evidence]
        EVIDENCE_NAMES: _ClassVar[Gap.Evidence]
        EVIDENCE_ACTIVITY: _ClassVar[Gap.Evidence]
    EVIDENCE_UNSPECIFIED: Gap.Evidence
    EVIDENCE_PROCESSES: Gap.Evidence
    EVIDENCE_FILES: Gap.Evidence
    EVIDENCE_NETWORK: Gap.Evidence
    EVIDENCE_NAMES: Gap.Evidence
    EVIDENCE_ACTIVITY: Gap.Evidence
    REASON_FIELD_NUMBER: _ClassVar[int]
    DETAIL_FIELD_NUMBER: _ClassVar[int]
    HIDES_FIELD_NUMBER: _ClassVar[int]
    LOST_EVENTS_FIELD_NUMBER: _ClassVar[int]
    reason: Gap.Reason
    detail: str
    hides: _containers.RepeatedScalarFieldContainer[Gap.Evidence]
    lost_events: int
    def __init__(self, reason: _Optional[_Union[Gap.Reason, str]] = ..., detail: _Optional[str] = ..., hides: _Optional[_Iterable[_Union[Gap.Evidence, str]]] = ..., lost_events: _Optional[int] = ...) -> None: ...

class Environment(_message.Message):
    __slots__ = ("image_digest", "kernel", "architecture", "observer_version", "runtime", "memory_limit_bytes", "cpu_limit", "process_limit", "network", "system_tools", "hash", "user_probes")
    class UserProbesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    IMAGE_DIGEST_FIELD_NUMBER: _ClassVar[int]
    KERNEL_FIELD_NUMBER: _ClassVar[int]
    ARCHITECTURE_FIELD_NUMBER: _ClassVar[int]
    OBSERVER_VERSION_FIELD_NUMBER: _ClassVar[int]
    RUNTIME_FIELD_NUMBER: _ClassVar[int]
    MEMORY_LIMIT_BYTES_FIELD_NUMBER: _ClassVar[int]
    CPU_LIMIT_FIELD_NUMBER: _ClassVar[int]
    PROCESS_LIMIT_FIELD_NUMBER: _ClassVar[int]
    NETWORK_FIELD_NUMBER: _ClassVar[int]
    SYSTEM_TOOLS_FIELD_NUMBER: _ClassVar[int]
    HASH_FIELD_NUMBER: _ClassVar[int]
    USER_PROBES_FIELD_NUMBER: _ClassVar[int]
    image_digest: str
    kernel: str
    architecture: str
    observer_version: str
    runtime: str
    memory_limit_bytes: int
    cpu_limit: float
    process_limit: int
    network: str
    system_tools: _containers.RepeatedScalarFieldContainer[bytes]
    hash: str
    user_probes: _containers.ScalarMap[str, str]
    def __init__(self, image_digest: _Optional[str] = ..., kernel: _Optional[str] = ..., architecture: _Optional[str] = ..., observer_version: _Optional[str] = ..., runtime: _Optional[str] = ..., memory_limit_bytes: _Optional[int] = ..., cpu_limit: _Optional[float] = ..., process_limit: _Optional[int] = ..., network: _Optional[str] = ..., system_tools: _Optional[_Iterable[bytes]] = ..., hash: _Optional[str] = ..., user_probes: _Optional[_Mapping[str, str]] = ...) -> None: ...

class Alias(_message.Message):
    __slots__ = ("path", "target", "inode", "device")
    PATH_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    INODE_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    path: bytes
    target: bytes
    inode: int
    device: int
    def __init__(self, path: _Optional[bytes] = ..., target: _Optional[bytes] = ..., inode: _Optional[int] = ..., device: _Optional[int] = ...) -> None: ...

class StepStart(_message.Message):
    __slots__ = ("sandbox_pid", "streams", "late")
    SANDBOX_PID_FIELD_NUMBER: _ClassVar[int]
    STREAMS_FIELD_NUMBER: _ClassVar[int]
    LATE_FIELD_NUMBER: _ClassVar[int]
    sandbox_pid: int
    streams: _containers.RepeatedCompositeFieldContainer[Descriptor]
    late: bool
    def __init__(self, sandbox_pid: _Optional[int] = ..., streams: _Optional[_Iterable[_Union[Descriptor, _Mapping]]] = ..., late: bool = ...) -> None: ...

class Fork(_message.Message):
    __slots__ = ("parent", "sandbox_pid")
    PARENT_FIELD_NUMBER: _ClassVar[int]
    SANDBOX_PID_FIELD_NUMBER: _ClassVar[int]
    parent: int
    sandbox_pid: int
    def __init__(self, parent: _Optional[int] = ..., sandbox_pid: _Optional[int] = ...) -> None: ...

class Credentials(_message.Message):
    __slots__ = ("uid", "euid", "suid", "gid", "egid", "sgid")
    UID_FIELD_NUMBER: _ClassVar[int]
    EUID_FIELD_NUMBER: _ClassVar[int]
    SUID_FIELD_NUMBER: _ClassVar[int]
    GID_FIELD_NUMBER: _ClassVar[int]
    EGID_FIELD_NUMBER: _ClassVar[int]
    SGID_FIELD_NUMBER: _ClassVar[int]
    uid: int
    euid: int
    suid: int
    gid: int
    egid: int
    sgid: int
    def __init__(self, uid: _Optional[int] = ..., euid: _Optional[int] = ..., suid: _Optional[int] = ..., gid: _Optional[int] = ..., egid: _Optional[int] = ..., sgid: _Optional[int] = ...) -> None: ...

class Exec(_message.Message):
    __slots__ = ("path", "path_source", "argv", "argv_truncated", "cwd", "filename", "script", "device", "inode", "credentials", "hard_linked", "emulator")
    PATH_FIELD_NUMBER: _ClassVar[int]
    PATH_SOURCE_FIELD_NUMBER: _ClassVar[int]
    ARGV_FIELD_NUMBER: _ClassVar[int]
    ARGV_TRUNCATED_FIELD_NUMBER: _ClassVar[int]
    CWD_FIELD_NUMBER: _ClassVar[int]
    FILENAME_FIELD_NUMBER: _ClassVar[int]
    SCRIPT_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    INODE_FIELD_NUMBER: _ClassVar[int]
    CREDENTIALS_FIELD_NUMBER: _ClassVar[int]
    HARD_LINKED_FIELD_NUMBER: _ClassVar[int]
    EMULATOR_FIELD_NUMBER: _ClassVar[int]
    path: bytes
    path_source: PathSource
    argv: _containers.RepeatedScalarFieldContainer[bytes]
    argv_truncated: bool
    cwd: bytes
    filename: bytes
    script: bytes
    device: int
    inode: int
    credentials: Credentials
    hard_linked: bool
    emulator: bytes
    def __init__(self, path: _Optional[bytes] = ..., path_source: _Optional[_Union[PathSource, str]] = ..., argv: _Optional[_Iterable[bytes]] = ..., argv_truncated: bool = ..., cwd: _Optional[bytes] = ..., filename: _Optional[bytes] = ..., script: _Optional[bytes] = ..., device: _Optional[int] = ..., inode: _Optional[int] = ..., credentials: _Optional[_Union[Credentials, _Mapping]] = ..., hard_linked: bool = ..., emulator: _Optional[bytes] = ...) -> None: ...

class Exit(_message.Message):
    __slots__ = ("code", "signal", "cpu_ns", "peak_memory_bytes")
    CODE_FIELD_NUMBER: _ClassVar[int]
    SIGNAL_FIELD_NUMBER: _ClassVar[int]
    CPU_NS_FIELD_NUMBER: _ClassVar[int]
    PEAK_MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    code: int
    signal: int
    cpu_ns: int
    peak_memory_bytes: int
    def __init__(self, code: _Optional[int] = ..., signal: _Optional[int] = ..., cpu_ns: _Optional[int] = ..., peak_memory_bytes: _Optional[int] = ...) -> None: ...

class Reap(_message.Message):
    __slots__ = ("child",)
    CHILD_FIELD_NUMBER: _ClassVar[int]
    child: int
    def __init__(self, child: _Optional[int] = ...) -> None: ...

class Reparent(_message.Message):
    __slots__ = ("parent",)
    PARENT_FIELD_NUMBER: _ClassVar[int]
    parent: int
    def __init__(self, parent: _Optional[int] = ...) -> None: ...

class CredentialsChange(_message.Message):
    __slots__ = ("before", "after", "own_user_namespace")
    BEFORE_FIELD_NUMBER: _ClassVar[int]
    AFTER_FIELD_NUMBER: _ClassVar[int]
    OWN_USER_NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    before: Credentials
    after: Credentials
    own_user_namespace: bool
    def __init__(self, before: _Optional[_Union[Credentials, _Mapping]] = ..., after: _Optional[_Union[Credentials, _Mapping]] = ..., own_user_namespace: bool = ...) -> None: ...

class Signal(_message.Message):
    __slots__ = ("signal", "target", "explicit")
    SIGNAL_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    EXPLICIT_FIELD_NUMBER: _ClassVar[int]
    signal: int
    target: int
    explicit: bool
    def __init__(self, signal: _Optional[int] = ..., target: _Optional[int] = ..., explicit: bool = ...) -> None: ...

class OomKill(_message.Message):
    __slots__ = ("limit_bytes",)
    LIMIT_BYTES_FIELD_NUMBER: _ClassVar[int]
    limit_bytes: int
    def __init__(self, limit_bytes: _Optional[int] = ...) -> None: ...

class PrivilegedCall(_message.Message):
    __slots__ = ("name", "path", "flags", "target", "own_user_namespace", "file_system", "source")
    NAME_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    FLAGS_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    OWN_USER_NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    FILE_SYSTEM_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    name: str
    path: bytes
    flags: int
    target: int
    own_user_namespace: bool
    file_system: bytes
    source: bytes
    def __init__(self, name: _Optional[str] = ..., path: _Optional[bytes] = ..., flags: _Optional[int] = ..., target: _Optional[int] = ..., own_user_namespace: bool = ..., file_system: _Optional[bytes] = ..., source: _Optional[bytes] = ...) -> None: ...

class SyscallCounts(_message.Message):
    __slots__ = ("calls", "errors")
    class CallsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    class ErrorsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    CALLS_FIELD_NUMBER: _ClassVar[int]
    ERRORS_FIELD_NUMBER: _ClassVar[int]
    calls: _containers.ScalarMap[str, int]
    errors: _containers.ScalarMap[str, int]
    def __init__(self, calls: _Optional[_Mapping[str, int]] = ..., errors: _Optional[_Mapping[str, int]] = ...) -> None: ...

class Syscall(_message.Message):
    __slots__ = ("name", "result", "duration_ns")
    NAME_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    DURATION_NS_FIELD_NUMBER: _ClassVar[int]
    name: str
    result: int
    duration_ns: int
    def __init__(self, name: _Optional[str] = ..., result: _Optional[int] = ..., duration_ns: _Optional[int] = ...) -> None: ...

class Stream(_message.Message):
    __slots__ = ("fd", "activity")
    class Activity(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        ACTIVITY_UNSPECIFIED: _ClassVar[Stream.Activity]
        ACTIVITY_READ: _ClassVar[Stream.Activity]
        ACTIVITY_WROTE: _ClassVar[Stream.Activity]
        ACTIVITY_END_OF_INPUT: _ClassVar[Stream.Activity]
        ACTIVITY_BROKEN: _ClassVar[Stream.Activity]
    ACTIVITY_UNSPECIFIED: Stream.Activity
    ACTIVITY_READ: Stream.Activity
    ACTIVITY_WROTE: Stream.Activity
    ACTIVITY_END_OF_INPUT: Stream.Activity
    ACTIVITY_BROKEN: Stream.Activity
    FD_FIELD_NUMBER: _ClassVar[int]
    ACTIVITY_FIELD_NUMBER: _ClassVar[int]
    fd: int
    activity: Stream.Activity
    def __init__(self, fd: _Optional[int] = ..., activity: _Optional[_Union[Stream.Activity, str]] = ...) -> None: ...

class Output(_message.Message):
    __slots__ = ("fd", "data", "truncated")
    FD_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    TRUNCATED_FIELD_NUMBER: _ClassVar[int]
    fd: int
    data: bytes
    truncated: bool
    def __init__(self, fd: _Optional[int] = ..., data: _Optional[bytes] = ..., truncated: bool = ...) -> None: ...

class ShellInput(_message.Message):
    __slots__ = ("text", "truncated", "terminal")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    TRUNCATED_FIELD_NUMBER: _ClassVar[int]
    TERMINAL_FIELD_NUMBER: _ClassVar[int]
    text: bytes
    truncated: bool
    terminal: bool
    def __init__(self, text: _Optional[bytes] = ..., truncated: bool = ..., terminal: bool = ...) -> None: ...

class ShellError(_message.Message):
    __slots__ = ("cause", "name")
    class Cause(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        CAUSE_UNSPECIFIED: _ClassVar[ShellError.Cause]
        CAUSE_NOT_FOUND: _ClassVar[ShellError.Cause]
        CAUSE_NO_SUCH_FILE: _ClassVar[ShellError.Cause]
        CAUSE_NOT_ALLOWED: _ClassVar[ShellError.Cause]
        CAUSE_SYNTAX: _ClassVar[ShellError.Cause]
        CAUSE_CARRIAGE_RETURN: _ClassVar[ShellError.Cause]
        CAUSE_NO_INTERPRETER: _ClassVar[ShellError.Cause]
    CAUSE_UNSPECIFIED: ShellError.Cause
    CAUSE_NOT_FOUND: ShellError.Cause
    CAUSE_NO_SUCH_FILE: ShellError.Cause
    CAUSE_NOT_ALLOWED: ShellError.Cause
    CAUSE_SYNTAX: ShellError.Cause
    CAUSE_CARRIAGE_RETURN: ShellError.Cause
    CAUSE_NO_INTERPRETER: ShellError.Cause
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    cause: ShellError.Cause
    name: bytes
    def __init__(self, cause: _Optional[_Union[ShellError.Cause, str]] = ..., name: _Optional[bytes] = ...) -> None: ...

class RefusedFork(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Open(_message.Message):
    __slots__ = ("path", "path_source", "read", "write", "create", "created", "truncate", "append", "type", "device", "inode", "hard_linked")
    PATH_FIELD_NUMBER: _ClassVar[int]
    PATH_SOURCE_FIELD_NUMBER: _ClassVar[int]
    READ_FIELD_NUMBER: _ClassVar[int]
    WRITE_FIELD_NUMBER: _ClassVar[int]
    CREATE_FIELD_NUMBER: _ClassVar[int]
    CREATED_FIELD_NUMBER: _ClassVar[int]
    TRUNCATE_FIELD_NUMBER: _ClassVar[int]
    APPEND_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    INODE_FIELD_NUMBER: _ClassVar[int]
    HARD_LINKED_FIELD_NUMBER: _ClassVar[int]
    path: bytes
    path_source: PathSource
    read: bool
    write: bool
    create: bool
    created: bool
    truncate: bool
    append: bool
    type: FileType
    device: int
    inode: int
    hard_linked: bool
    def __init__(self, path: _Optional[bytes] = ..., path_source: _Optional[_Union[PathSource, str]] = ..., read: bool = ..., write: bool = ..., create: bool = ..., created: bool = ..., truncate: bool = ..., append: bool = ..., type: _Optional[_Union[FileType, str]] = ..., device: _Optional[int] = ..., inode: _Optional[int] = ..., hard_linked: bool = ...) -> None: ...

class Repeat(_message.Message):
    __slots__ = ("device", "inode", "count")
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    INODE_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    device: int
    inode: int
    count: int
    def __init__(self, device: _Optional[int] = ..., inode: _Optional[int] = ..., count: _Optional[int] = ...) -> None: ...

class Write(_message.Message):
    __slots__ = ("path", "path_source", "device", "inode", "requested_bytes", "written_bytes", "append")
    PATH_FIELD_NUMBER: _ClassVar[int]
    PATH_SOURCE_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    INODE_FIELD_NUMBER: _ClassVar[int]
    REQUESTED_BYTES_FIELD_NUMBER: _ClassVar[int]
    WRITTEN_BYTES_FIELD_NUMBER: _ClassVar[int]
    APPEND_FIELD_NUMBER: _ClassVar[int]
    path: bytes
    path_source: PathSource
    device: int
    inode: int
    requested_bytes: int
    written_bytes: int
    append: bool
    def __init__(self, path: _Optional[bytes] = ..., path_source: _Optional[_Union[PathSource, str]] = ..., device: _Optional[int] = ..., inode: _Optional[int] = ..., requested_bytes: _Optional[int] = ..., written_bytes: _Optional[int] = ..., append: bool = ...) -> None: ...

class Create(_message.Message):
    __slots__ = ("path", "path_source", "type")
    PATH_FIELD_NUMBER: _ClassVar[int]
    PATH_SOURCE_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    path: bytes
    path_source: PathSource
    type: FileType
    def __init__(self, path: _Optional[bytes] = ..., path_source: _Optional[_Union[PathSource, str]] = ..., type: _Optional[_Union[FileType, str]] = ...) -> None: ...

class Unlink(_message.Message):
    __slots__ = ("path", "path_source", "directory")
    PATH_FIELD_NUMBER: _ClassVar[int]
    PATH_SOURCE_FIELD_NUMBER: _ClassVar[int]
    DIRECTORY_FIELD_NUMBER: _ClassVar[int]
    path: bytes
    path_source: PathSource
    directory: bool
    def __init__(self, path: _Optional[bytes] = ..., path_source: _Optional[_Union[PathSource, str]] = ..., directory: bool = ...) -> None: ...

class Rename(_message.Message):
    __slots__ = ("path", "path_source", "new_path", "new_path_source", "exchange")
    PATH_FIELD_NUMBER: _ClassVar[int]
    PATH_SOURCE_FIELD_NUMBER: _ClassVar[int]
    NEW_PATH_FIELD_NUMBER: _ClassVar[int]
    NEW_PATH_SOURCE_FIELD_NUMBER: _ClassVar[int]
    EXCHANGE_FIELD_NUMBER: _ClassVar[int]
    path: bytes
    path_source: PathSource
    new_path: bytes
    new_path_source: PathSource
    exchange: bool
    def __init__(self, path: _Optional[bytes] = ..., path_source: _Optional[_Union[PathSource, str]] = ..., new_path: _Optional[bytes] = ..., new_path_source: _Optional[_Union[PathSource, str]] = ..., exchange: bool = ...) -> None: ...

class Link(_message.Message):
    __slots__ = ("path", "path_source", "new_path", "new_path_source")
    PATH_FIELD_NUMBER: _ClassVar[int]
    PATH_SOURCE_FIELD_NUMBER: _ClassVar[int]
    NEW_PATH_FIELD_NUMBER: _ClassVar[int]
    NEW_PATH_SOURCE_FIELD_NUMBER: _ClassVar[int]
    path: bytes
    path_source: PathSource
    new_path: bytes
    new_path_source: PathSource
    def __init__(self, path: _Optional[bytes] = ..., path_source: _Optional[_Union[PathSource, str]] = ..., new_path: _Optional[bytes] = ..., new_path_source: _Optional[_Union[PathSource, str]] = ...) -> None: ...

class Symlink(_message.Message):
    __slots__ = ("path", "path_source", "target")
    PATH_FIELD_NUMBER: _ClassVar[int]
    PATH_SOURCE_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    path: bytes
    path_source: PathSource
    target: bytes
    def __init__(self, path: _Optional[bytes] = ..., path_source: _Optional[_Union[PathSource, str]] = ..., target: _Optional[bytes] = ...) -> None: ...

class Truncate(_message.Message):
    __slots__ = ("path", "path_source")
    PATH_FIELD_NUMBER: _ClassVar[int]
    PATH_SOURCE_FIELD_NUMBER: _ClassVar[int]
    path: bytes
    path_source: PathSource
    def __init__(self, path: _Optional[bytes] = ..., path_source: _Optional[_Union[PathSource, str]] = ...) -> None: ...

class Chmod(_message.Message):
    __slots__ = ("path", "path_source", "mode")
    PATH_FIELD_NUMBER: _ClassVar[int]
    PATH_SOURCE_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    path: bytes
    path_source: PathSource
    mode: int
    def __init__(self, path: _Optional[bytes] = ..., path_source: _Optional[_Union[PathSource, str]] = ..., mode: _Optional[int] = ...) -> None: ...

class Chown(_message.Message):
    __slots__ = ("path", "path_source", "uid", "gid")
    PATH_FIELD_NUMBER: _ClassVar[int]
    PATH_SOURCE_FIELD_NUMBER: _ClassVar[int]
    UID_FIELD_NUMBER: _ClassVar[int]
    GID_FIELD_NUMBER: _ClassVar[int]
    path: bytes
    path_source: PathSource
    uid: int
    gid: int
    def __init__(self, path: _Optional[bytes] = ..., path_source: _Optional[_Union[PathSource, str]] = ..., uid: _Optional[int] = ..., gid: _Optional[int] = ...) -> None: ...

class Xattr(_message.Message):
    __slots__ = ("path", "path_source")
    PATH_FIELD_NUMBER: _ClassVar[int]
    PATH_SOURCE_FIELD_NUMBER: _ClassVar[int]
    path: bytes
    path_source: PathSource
    def __init__(self, path: _Optional[bytes] = ..., path_source: _Optional[_Union[PathSource, str]] = ...) -> None: ...

class Lock(_message.Message):
    __slots__ = ("path", "path_source", "device", "inode", "mode", "blocking")
    class Mode(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        MODE_UNSPECIFIED: _ClassVar[Lock.Mode]
        MODE_SHARED: _ClassVar[Lock.Mode]
        MODE_EXCLUSIVE: _ClassVar[Lock.Mode]
        MODE_UNLOCK: _ClassVar[Lock.Mode]
    MODE_UNSPECIFIED: Lock.Mode
    MODE_SHARED: Lock.Mode
    MODE_EXCLUSIVE: Lock.Mode
    MODE_UNLOCK: Lock.Mode
    PATH_FIELD_NUMBER: _ClassVar[int]
    PATH_SOURCE_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    INODE_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    BLOCKING_FIELD_NUMBER: _ClassVar[int]
    path: bytes
    path_source: PathSource
    device: int
    inode: int
    mode: Lock.Mode
    blocking: bool
    def __init__(self, path: _Optional[bytes] = ..., path_source: _Optional[_Union[PathSource, str]] = ..., device: _Optional[int] = ..., inode: _Optional[int] = ..., mode: _Optional[_Union[Lock.Mode, str]] = ..., blocking: bool = ...) -> None: ...

class Stat(_message.Message):
    __slots__ = ("path", "path_source")
    PATH_FIELD_NUMBER: _ClassVar[int]
    PATH_SOURCE_FIELD_NUMBER: _ClassVar[int]
    path: bytes
    path_source: PathSource
    def __init__(self, path: _Optional[bytes] = ..., path_source: _Optional[_Union[PathSource, str]] = ...) -> None: ...

class PartialRead(_message.Message):
    __slots__ = ("device", "inode", "read_bytes", "size_bytes")
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    INODE_FIELD_NUMBER: _ClassVar[int]
    READ_BYTES_FIELD_NUMBER: _ClassVar[int]
    SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    device: int
    inode: int
    read_bytes: int
    size_bytes: int
    def __init__(self, device: _Optional[int] = ..., inode: _Optional[int] = ..., read_bytes: _Optional[int] = ..., size_bytes: _Optional[int] = ...) -> None: ...

class FileContent(_message.Message):
    __slots__ = ("path", "version", "data", "omitted", "sha256", "size_bytes")
    class Version(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        VERSION_UNSPECIFIED: _ClassVar[FileContent.Version]
        VERSION_FINAL: _ClassVar[FileContent.Version]
        VERSION_EARLIER: _ClassVar[FileContent.Version]
        VERSION_GIVEN: _ClassVar[FileContent.Version]
    VERSION_UNSPECIFIED: FileContent.Version
    VERSION_FINAL: FileContent.Version
    VERSION_EARLIER: FileContent.Version
    VERSION_GIVEN: FileContent.Version
    class Omitted(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        OMITTED_UNSPECIFIED: _ClassVar[FileContent.Omitted]
        OMITTED_REPEAT: _ClassVar[FileContent.Omitted]
        OMITTED_BINARY: _ClassVar[FileContent.Omitted]
        OMITTED_TOO_LARGE: _ClassVar[FileContent.Omitted]
        OMITTED_NO_ROOM: _ClassVar[FileContent.Omitted]
        OMITTED_CHANGING: _ClassVar[FileContent.Omitted]
        OMITTED_UNREADABLE: _ClassVar[FileContent.Omitted]
        OMITTED_DELETED: _ClassVar[FileContent.Omitted]
        OMITTED_NOT_WANTED: _ClassVar[FileContent.Omitted]
    OMITTED_UNSPECIFIED: FileContent.Omitted
    OMITTED_REPEAT: FileContent.Omitted
    OMITTED_BINARY: FileContent.Omitted
    OMITTED_TOO_LARGE: FileContent.Omitted
    OMITTED_NO_ROOM: FileContent.Omitted
    OMITTED_CHANGING: FileContent.Omitted
    OMITTED_UNREADABLE: FileContent.Omitted
    OMITTED_DELETED: FileContent.Omitted
    OMITTED_NOT_WANTED: FileContent.Omitted
    PATH_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    OMITTED_FIELD_NUMBER: _ClassVar[int]
    SHA256_FIELD_NUMBER: _ClassVar[int]
    SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    path: bytes
    version: FileContent.Version
    data: bytes
    omitted: FileContent.Omitted
    sha256: str
    size_bytes: int
    def __init__(self, path: _Optional[bytes] = ..., version: _Optional[_Union[FileContent.Version, str]] = ..., data: _Optional[bytes] = ..., omitted: _Optional[_Union[FileContent.Omitted, str]] = ..., sha256: _Optional[str] = ..., size_bytes: _Optional[int] = ...) -> None: ...

class Endpoint(_message.Message):
    __slots__ = ("protocol", "address", "port", "path", "socket", "local_port", "deferred", "peer_path", "unlisted_resolver")
    PROTOCOL_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    PORT_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    SOCKET_FIELD_NUMBER: _ClassVar[int]
    LOCAL_PORT_FIELD_NUMBER: _ClassVar[int]
    DEFERRED_FIELD_NUMBER: _ClassVar[int]
    PEER_PATH_FIELD_NUMBER: _ClassVar[int]
    UNLISTED_RESOLVER_FIELD_NUMBER: _ClassVar[int]
    protocol: Protocol
    address: str
    port: int
    path: bytes
    socket: int
    local_port: int
    deferred: bool
    peer_path: bytes
    unlisted_resolver: bool
    def __init__(self, protocol: _Optional[_Union[Protocol, str]] = ..., address: _Optional[str] = ..., port: _Optional[int] = ..., path: _Optional[bytes] = ..., socket: _Optional[int] = ..., local_port: _Optional[int] = ..., deferred: bool = ..., peer_path: _Optional[bytes] = ..., unlisted_resolver: bool = ...) -> None: ...

class Traffic(_message.Message):
    __slots__ = ("socket", "sent_bytes", "received_bytes")
    SOCKET_FIELD_NUMBER: _ClassVar[int]
    SENT_BYTES_FIELD_NUMBER: _ClassVar[int]
    RECEIVED_BYTES_FIELD_NUMBER: _ClassVar[int]
    socket: int
    sent_bytes: int
    received_bytes: int
    def __init__(self, socket: _Optional[int] = ..., sent_bytes: _Optional[int] = ..., received_bytes: _Optional[int] = ...) -> None: ...

class DnsQuestion(_message.Message):
    __slots__ = ("name", "type", "server", "stem")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    SERVER_FIELD_NUMBER: _ClassVar[int]
    STEM_FIELD_NUMBER: _ClassVar[int]
    name: str
    type: str
    server: str
    stem: str
    def __init__(self, name: _Optional[str] = ..., type: _Optional[str] = ..., server: _Optional[str] = ..., stem: _Optional[str] = ...) -> None: ...

class DnsAnswer(_message.Message):
    __slots__ = ("name", "addresses", "aliases", "status")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ADDRESSES_FIELD_NUMBER: _ClassVar[int]
    ALIASES_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    name: str
    addresses: _containers.RepeatedScalarFieldContainer[str]
    aliases: _containers.RepeatedScalarFieldContainer[str]
    status: str
    def __init__(self, name: _Optional[str] = ..., addresses: _Optional[_Iterable[str]] = ..., aliases: _Optional[_Iterable[str]] = ..., status: _Optional[str] = ...) -> None: ...

class ServerName(_message.Message):
    __slots__ = ("name", "source", "address", "port", "socket", "named_port", "request_path")
    class Source(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        SOURCE_UNSPECIFIED: _ClassVar[ServerName.Source]
        SOURCE_TLS: _ClassVar[ServerName.Source]
        SOURCE_HTTP: _ClassVar[ServerName.Source]
    SOURCE_UNSPECIFIED: ServerName.Source
    SOURCE_TLS: ServerName.Source
    SOURCE_HTTP: ServerName.Source
    NAME_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    PORT_FIELD_NUMBER: _ClassVar[int]
    SOCKET_FIELD_NUMBER: _ClassVar[int]
    NAMED_PORT_FIELD_NUMBER: _ClassVar[int]
    REQUEST_PATH_FIELD_NUMBER: _ClassVar[int]
    name: str
    source: ServerName.Source
    address: str
    port: int
    socket: int
    named_port: int
    request_path: bytes
    def __init__(self, name: _Optional[str] = ..., source: _Optional[_Union[ServerName.Source, str]] = ..., address: _Optional[str] = ..., port: _Optional[int] = ..., socket: _Optional[int] = ..., named_port: _Optional[int] = ..., request_path: _Optional[bytes] = ...) -> None: ...

class Sample(_message.Message):
    __slots__ = ("cpu_ns", "throttled_ns", "memory_bytes", "read_bytes", "written_bytes", "processes")
    CPU_NS_FIELD_NUMBER: _ClassVar[int]
    THROTTLED_NS_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    READ_BYTES_FIELD_NUMBER: _ClassVar[int]
    WRITTEN_BYTES_FIELD_NUMBER: _ClassVar[int]
    PROCESSES_FIELD_NUMBER: _ClassVar[int]
    cpu_ns: int
    throttled_ns: int
    memory_bytes: int
    read_bytes: int
    written_bytes: int
    processes: int
    def __init__(self, cpu_ns: _Optional[int] = ..., throttled_ns: _Optional[int] = ..., memory_bytes: _Optional[int] = ..., read_bytes: _Optional[int] = ..., written_bytes: _Optional[int] = ..., processes: _Optional[int] = ...) -> None: ...

class ProcessSample(_message.Message):
    __slots__ = ("state", "cpu_ns", "memory_bytes", "threads", "blocked_in", "waits_for", "written_bytes")
    class State(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        STATE_UNSPECIFIED: _ClassVar[ProcessSample.State]
        STATE_RUNNING: _ClassVar[ProcessSample.State]
        STATE_SLEEPING: _ClassVar[ProcessSample.State]
        STATE_STOPPED: _ClassVar[ProcessSample.State]
        STATE_ZOMBIE: _ClassVar[ProcessSample.State]
        STATE_GONE: _ClassVar[ProcessSample.State]
    STATE_UNSPECIFIED: ProcessSample.State
    STATE_RUNNING: ProcessSample.State
    STATE_SLEEPING: ProcessSample.State
    STATE_STOPPED: ProcessSample.State
    STATE_ZOMBIE: ProcessSample.State
    STATE_GONE: ProcessSample.State
    STATE_FIELD_NUMBER: _ClassVar[int]
    CPU_NS_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    THREADS_FIELD_NUMBER: _ClassVar[int]
    BLOCKED_IN_FIELD_NUMBER: _ClassVar[int]
    WAITS_FOR_FIELD_NUMBER: _ClassVar[int]
    WRITTEN_BYTES_FIELD_NUMBER: _ClassVar[int]
    state: ProcessSample.State
    cpu_ns: int
    memory_bytes: int
    threads: int
    blocked_in: str
    waits_for: _containers.RepeatedCompositeFieldContainer[Descriptor]
    written_bytes: int
    def __init__(self, state: _Optional[_Union[ProcessSample.State, str]] = ..., cpu_ns: _Optional[int] = ..., memory_bytes: _Optional[int] = ..., threads: _Optional[int] = ..., blocked_in: _Optional[str] = ..., waits_for: _Optional[_Iterable[_Union[Descriptor, _Mapping]]] = ..., written_bytes: _Optional[int] = ...) -> None: ...

class Descriptor(_message.Message):
    __slots__ = ("fd", "type", "origin", "inode", "read", "write", "locked", "port")
    FD_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    INODE_FIELD_NUMBER: _ClassVar[int]
    READ_FIELD_NUMBER: _ClassVar[int]
    WRITE_FIELD_NUMBER: _ClassVar[int]
    LOCKED_FIELD_NUMBER: _ClassVar[int]
    PORT_FIELD_NUMBER: _ClassVar[int]
    fd: int
    type: FileType
    origin: bytes
    inode: int
    read: bool
    write: bool
    locked: bool
    port: int
    def __init__(self, fd: _Optional[int] = ..., type: _Optional[_Union[FileType, str]] = ..., origin: _Optional[bytes] = ..., inode: _Optional[int] = ..., read: bool = ..., write: bool = ..., locked: bool = ..., port: _Optional[int] = ...) -> None: ...

class Descriptors(_message.Message):
    __slots__ = ("cause", "count", "groups", "held")
    class Cause(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        CAUSE_UNSPECIFIED: _ClassVar[Descriptors.Cause]
        CAUSE_SAMPLE: _ClassVar[Descriptors.Cause]
        CAUSE_GROWTH: _ClassVar[Descriptors.Cause]
        CAUSE_LIMIT: _ClassVar[Descriptors.Cause]
    CAUSE_UNSPECIFIED: Descriptors.Cause
    CAUSE_SAMPLE: Descriptors.Cause
    CAUSE_GROWTH: Descriptors.Cause
    CAUSE_LIMIT: Descriptors.Cause
    class Group(_message.Message):
        __slots__ = ("type", "count", "origin")
        TYPE_FIELD_NUMBER: _ClassVar[int]
        COUNT_FIELD_NUMBER: _ClassVar[int]
        ORIGIN_FIELD_NUMBER: _ClassVar[int]
        type: FileType
        count: int
        origin: bytes
        def __init__(self, type: _Optional[_Union[FileType, str]] = ..., count: _Optional[int] = ..., origin: _Optional[bytes] = ...) -> None: ...
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    HELD_FIELD_NUMBER: _ClassVar[int]
    cause: Descriptors.Cause
    count: int
    groups: _containers.RepeatedCompositeFieldContainer[Descriptors.Group]
    held: _containers.RepeatedCompositeFieldContainer[Descriptor]
    def __init__(self, cause: _Optional[_Union[Descriptors.Cause, str]] = ..., count: _Optional[int] = ..., groups: _Optional[_Iterable[_Union[Descriptors.Group, _Mapping]]] = ..., held: _Optional[_Iterable[_Union[Descriptor, _Mapping]]] = ...) -> None: ...

class UserEvent(_message.Message):
    __slots__ = ("name", "numbers", "text", "text_truncated")
    class NumbersEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    NUMBERS_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    TEXT_TRUNCATED_FIELD_NUMBER: _ClassVar[int]
    name: str
    numbers: _containers.ScalarMap[str, int]
    text: bytes
    text_truncated: bool
    def __init__(self, name: _Optional[str] = ..., numbers: _Optional[_Mapping[str, int]] = ..., text: _Optional[bytes] = ..., text_truncated: bool = ...) -> None: ...
