"""What the probes saw happen, but could not follow."""

import stat

from observer.capture.decoding.record import RingRecord
from observer.capture.gaps import gap
from observer.capture.records import Blindness, BlindRecord
from observer.v1.events_pb2 import Gap

_FILES = (Gap.EVIDENCE_FILES,)
_NETWORK = (Gap.EVIDENCE_NETWORK, Gap.EVIDENCE_NAMES)
_DATA = (Gap.EVIDENCE_NAMES, Gap.EVIDENCE_ACTIVITY)  # on a descriptor whose open or connect was seen

# The kernel's `enum io_uring_op`, in order.
_OPCODES = """
    nop readv writev fsync read_fixed write_fixed poll_add poll_remove sync_file_range sendmsg recvmsg timeout
    timeout_remove accept async_cancel link_timeout connect fallocate openat close files_update statx read write fadvise
    madvise send recv openat2 epoll_ctl splice provide_buffers remove_buffers tee shutdown renameat unlinkat mkdirat
    symlinkat linkat msg_ring fsetxattr setxattr fgetxattr getxattr socket uring_cmd send_zc sendmsg_zc read_multishot
    waitid futex_wait futex_wake futex_waitv fixed_fd_install ftruncate bind listen recv_zc epoll_wait readv_fixed
    writev_fixed pipe nop128 uring_cmd128
""".split()  # noqa: SIM905
# What each operation hides when the probes could not follow it. The other known operations are harmless. An empty tuple
# means that it may hide anything, as may an opcode that is newer than the list.
_OPERATIONS = {
    _OPCODES.index(name): (what, hides)
    for what, hides, names in (
        ("opened a file", _FILES, "openat openat2"),
        ("changed a file", _FILES, "fallocate ftruncate renameat unlinkat mkdirat symlinkat linkat fsetxattr setxattr"),
        ("connected or sent", _NETWORK, "connect send sendmsg send_zc sendmsg_zc"),
        ("wrote", _FILES + _DATA, "write writev write_fixed writev_fixed splice"),
        ("read", _DATA, "read readv read_fixed readv_fixed read_multishot recv recvmsg recv_zc tee"),
        ("took connections", (Gap.EVIDENCE_ACTIVITY,), "accept bind listen"),
        ("gave a driver a command", (), "uring_cmd uring_cmd128"),
    )
    for name in names.split()
}


def blind_spot(record: RingRecord) -> None:
    body = record.body(BlindRecord)
    if body.reason == Blindness.ABI:
        record.emit_gap(gap(Gap.REASON_UNKNOWN_ABI, "A process made x32 system calls, which are not translated."))
    elif body.reason == Blindness.FIRST_PROCESS:
        detail = "The container's first process was taken for the runtime's own, and was not seen to start a program."
        record.emit_gap(gap(Gap.REASON_UNSUPPORTED_RUNTIME, detail))
    elif body.reason == Blindness.SOCKET_FAMILY:
        detail = f"A process used a socket of address family {body.detail}, whose destinations are not read."
        record.emit_gap(gap(Gap.REASON_UNREADABLE, detail, *_NETWORK))
    else:
        _ring_operation(record, body.detail & 0xFF, stat.S_IFMT(body.detail & 0xFFFF))


def _ring_operation(record: RingRecord, opcode: int, file_type: int) -> None:
    """`file_type` is that of the operation's descriptor, or 0 if the ring keeps the file in its own table."""
    if opcode < len(_OPCODES) and opcode not in _OPERATIONS:
        return
    what, hides = _OPERATIONS.get(opcode, (f"did operation {opcode}", ()))
    if what == "read" and file_type == stat.S_IFREG:  # reads of files are not recorded anyway
        return
    if what in ("read", "wrote") and file_type in (stat.S_IFIFO, stat.S_IFCHR):
        hides = (Gap.EVIDENCE_ACTIVITY,)
    detail = f"A process {what} through io_uring, in a way that is not followed."
    record.emit_gap(gap(Gap.REASON_IO_URING, detail, *hides))
