"""Proves that the probes fire before any sandbox is entrusted to them. Only the OOM probe cannot be provoked."""

import subprocess
import sys
from pathlib import Path

from observer.capture.probes import Probes
from observer.capture.records import Command, Header, Kind, Op, SocketRecord
from observer.errors import ObserverError
from observer.sandboxes import cgroups

_SCRIPT = Path(__file__).with_name("canary_script.py")
_PROOFS = {
    Kind.EXEC: "exec",
    Kind.FORK: "fork",
    Kind.EXIT: "exit",
    Kind.OPEN: "syscall",
    Kind.SIGNAL: "signal",
    Kind.LEFT_CGROUP: "cgroup",
    Kind.SOCKET: "connect",
    Kind.BLIND: "io_uring",
}


def prove(probes: Probes, parent: Path | None) -> list[tuple[int, bytes]]:
    """Call before the pump starts. Returns what other sandboxes put in the ring meanwhile."""
    with cgroups.temporary(parent) as cgroup:
        key = cgroups.id_of(cgroup)
        probes.command(Command.ADD, key)
        script = [sys.executable, "-I", "-S", str(_SCRIPT), str(cgroups.own() / "cgroup.procs")]
        joining = ["/bin/sh", "-c", 'echo 0 > "$0" && exec "$@"', str(cgroup / "cgroup.procs")]
        done = subprocess.run([*joining, *script], stdin=subprocess.DEVNULL, capture_output=True, env={}, check=False)
        probes.forget(key)
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise ObserverError(f"cannot test the probes: their canary failed ({cause}); run `observer doctor`")
    drained, end = [], probes.ring.produced
    while probes.ring.consumed < end:
        drained += probes.ring.drain()
    proved = _proved(b"".join(records for sandbox, records in drained if sandbox == key))
    if silent := sorted(set(_PROOFS.values()) - proved - set(done.stdout.decode().split())):
        raise ObserverError(
            f"cannot trust the probes: those for {', '.join(silent)} did not fire; "
            "use a kernel that docs/supported.md lists, and report this one"
        )
    return [(sandbox, records) for sandbox, records in drained if sandbox != key]


def _proved(records: bytes) -> set[str]:
    proved, offset = set(), 0
    while offset < len(records):
        header = Header.from_buffer_copy(records, offset)
        if header.kind in _PROOFS and (header.kind != Kind.SOCKET or _is_dial(header, records[offset:])):
            proved.add(_PROOFS[header.kind])
        offset += header.size
    return proved


def _is_dial(header: Header, record: bytes) -> bool:
    """A connect that does not block has an outcome only through the TCP probe."""
    return not header.error and SocketRecord.from_buffer_copy(record, len(bytes(header))).op in (Op.CONNECT, Op.NONE)
