"""The mirror of probes/records.h, which explains each field. A test checks that the two agree."""

from ctypes import Structure
from ctypes import c_char as char
from ctypes import c_int64 as s64
from ctypes import c_uint8 as u8
from ctypes import c_uint16 as u16
from ctypes import c_uint32 as u32
from ctypes import c_uint64 as u64
from enum import IntEnum
from typing import Any

from observer.capture.syscalls import MAX_SYSCALLS

WATCHED_BYTES = 64
CONTAINER_ID_BYTES = 64
MAX_BLOB_BYTES = 4096
TERMINAL_GROUP = 3
ARG_ZERO = 6
ARG_CWD = 7
NO_MOUNT = 0xFFFFFFFF


class Op(IntEnum):
    NONE, OPEN, CHANGE, EXEC, STAT, FLOCK, FCNTL, SYNC, READ, WRITE, CONNECT, BIND, LISTEN, ACCEPT = range(14)
    NEW_FD, CLONE, WAIT, WAITID, KILL, SET_ID, PRIVILEGED, SOCKETCALL, MMAP, IOCTL, CLOSE, SIGACTION = range(14, 26)


class Form(IntEnum):
    PLAIN, ADDRESSED, VECTOR, MESSAGE, MESSAGES, HIDDEN, INDIRECT, MOUNT, FILE_SYSTEM = range(9)


class Command(IntEnum):
    HELLO, ADD, ADOPT, MUTE, CREDIT, SHED, MARK, LOSE, NOTE_LATE, LOOK_INSIDE = range(10)


class Rank(IntEnum):
    MINOR = 1
    MAJOR = 4


class Kind(IntEnum):
    OPEN, REPEAT, CALL, STEP, FORK, TEXT, EXEC, EXIT, COUNTS, CREDENTIALS, SIGNAL, OOM, LEFT_CGROUP = range(13)
    SOCKET, PAYLOAD, STREAM, OUTPUT, DESCRIPTORS, SYSCALL, BLIND, USER, FAILED_OPEN = range(13, 22)
    MOUNT, RING_REQUEST, RING_RESULT, SHELL_INPUT, SHELL_COMPLAINT, REFUSED_FORK, PARTIAL_READ = range(22, 29)


class BlobState(IntEnum):
    WHOLE, CUT, UNKNOWN, ANONYMOUS, VIEW = range(5)


class RingOp(IntEnum):
    WRITEV, WRITE_FIXED, CONNECT, FALLOCATE, OPENAT, WRITE, OPENAT2, FTRUNCATE = 2, 5, 16, 17, 18, 23, 28, 55
    RENAMEAT, UNLINKAT, MKDIRAT, SYMLINKAT, LINKAT = range(35, 40)


class Blindness(IntEnum):
    IO_URING, ABI, SOCKET_FAMILY, FIRST_PROCESS = range(4)


def _fields(**types: Any) -> list[tuple[str, Any]]:
    return list(types.items())


class CallSpec(Structure):
    _fields_ = _fields(op=u8, form=u8, fd=u8, path=u8, new_fd=u8, new_path=u8, flags=u8, traced=u8)


class Settings(Structure):
    _fields_ = _fields(
        parent_cgroup=u64,
        ring_bytes=u64,
        output_bytes=u32,
        find_containers=u32,
        only_container=char * CONTAINER_ID_BYTES,
        calls=CallSpec * (2 * MAX_SYSCALLS),
    )


class KernelSandbox(Structure):
    _fields_ = [
        *_fields(backlog=u64, lost=u64, root=u64, user_namespace=u64, late_before=u64),
        *_fields(processes=u32, steps=u32, alive=u32, marks=u32, changes=u32, pid_level=u32, shed=u32),
        *_fields(muted=u16, is_container=u16, container=char * CONTAINER_ID_BYTES),
        *_fields(root_mount=u64, mount_namespace=u64, hook_parent=u32, holds_engine=u32),
    ]


class Overflows(Structure):
    _fields_ = _fields(traffic=u64)


class Identity(Structure):
    _fields_ = _fields(sandbox=u64, process=u32, pid=u32, step=u32, pad=u32)


class TrafficKey(Structure):
    _fields_ = _fields(sandbox=u64, socket=u64)


class Traffic(Structure):
    _fields_ = _fields(first_user=Identity, sent=u64, received=u64)


class FileId(Structure):
    _fields_ = _fields(inode=u64, device=u32, rdev=u32, links=u32, flags=u32, fmode=u32, mode=u32)


class Tally(Structure):
    _fields_ = _fields(
        calls=u32 * MAX_SYSCALLS, errors=u32 * MAX_SYSCALLS, repeated=FileId, repeats=u64, first_call=u32, pad=u32
    )


class Header(Structure):
    _fields_ = _fields(sandbox=u64, time=u64, size=u32, process=u32, pid=u32, step=u32, kind=u16, call=u16, error=u32)


class Blob(Structure):
    _fields_ = _fields(size=u32, state=u16, skip=u16)


class ViewBlob(Structure):
    _fields_ = _fields(view=u64, mount=u32, pad=u32)


class MountRecord(Structure):
    _fields_ = _fields(view=u64, id=u32, parent=u32)


class OpenRecord(Structure):
    _fields_ = _fields(file=FileId)


class RepeatRecord(Structure):
    _fields_ = _fields(file=FileId, count=u64)


class PartialReadRecord(Structure):
    _fields_ = _fields(inode=u64, device=u64, bytes=u64, size=u64)


class CallRecord(Structure):
    _fields_ = _fields(file=FileId, args=u64 * 6, result=s64, detail=u64, own_user_namespace=u32, streams=u32)


class StepRecord(Structure):
    _fields_ = _fields(streams=FileId * 3, start=u64, sandbox_pid=u32, late=u32)


class ForkRecord(Structure):
    _fields_ = _fields(start=u64, sandbox_pid=u32, parent=u32)


class TextRecord(Structure):
    _fields_ = _fields(is_environment=u32, offset=u32)


class Ids(Structure):
    _fields_ = _fields(uid=u32, euid=u32, suid=u32, gid=u32, egid=u32, sgid=u32)


class ExecRecord(Structure):
    _fields_ = _fields(file=FileId, ids=Ids, argv_bytes=u32, is_script=u32, added_arguments=u32, pad=u32)


class ExitRecord(Structure):
    _fields_ = _fields(cpu=u64, peak_pages=u64, status=u32, heir=u32)


class Count(Structure):
    _fields_ = _fields(call=u32, calls=u32, errors=u32)


class CredentialsRecord(Structure):
    _fields_ = _fields(before=Ids, after=Ids, own_user_namespace=u32, pad=u32)


class SignalRecord(Structure):
    _fields_ = _fields(signal=u32, target=u32, is_explicit=u32, pad=u32)


class KernelAddress(Structure):
    _fields_ = _fields(ip=u8 * 16, port=u16, is_set=u16)


class SocketRecord(Structure):
    _fields_ = _fields(inode=u64, local=KernelAddress, remote=KernelAddress, family=u16, type=u16, protocol=u16, op=u16)


class StreamRecord(Structure):
    _fields_ = _fields(fd=u32, activity=u32, bytes=u64)


class InputRecord(Structure):
    _fields_ = _fields(is_terminal=u32, bytes=u32)


class DescriptorsRecord(Structure):
    _fields_ = _fields(groups=u32 * 16)


class SyscallRecord(Structure):
    _fields_ = _fields(result=s64, duration=u64)


class BlindRecord(Structure):
    _fields_ = _fields(reason=u32, detail=u32)


class UserNumber(Structure):
    _fields_ = _fields(name=char * 16, value=s64)


class UserRecord(Structure):
    _fields_ = _fields(name=char * 32, numbers=UserNumber * 4, text=char * 192)
