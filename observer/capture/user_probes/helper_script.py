"""Compiles one probe, attaches it when told, and holds it until standard input closes. The system's Python runs this.

Each request and each reply is a line of JSON. A failure ends the process, with its cause on standard error.
"""

from __future__ import annotations

import ctypes
import json
import os
import signal
import sys
import tempfile
from typing import Any

_TRACEFS = b"/sys/kernel/debug/tracing"
_CLONE_NEWNS, _MS_REC, _MS_PRIVATE = 0x20000, 0x4000, 0x40000


def _provide_tracefs() -> None:
    """Mounts tracefs for this process alone, if it can. Only TRACEPOINT_PROBE needs it, to read its layout."""
    libc = ctypes.CDLL(None)
    if os.path.isdir(_TRACEFS + b"/events") or libc.unshare(_CLONE_NEWNS):
        return
    if libc.mount(None, b"/", None, _MS_REC | _MS_PRIVATE, None):
        return
    if not libc.mount(b"tmpfs", os.path.dirname(_TRACEFS), b"tmpfs", 0, None):
        os.mkdir(_TRACEFS)
        libc.mount(b"tracefs", _TRACEFS, b"tracefs", 0, None)


def _compile(text: str, flags: list[str]) -> Any:
    from bcc import BPF  # type: ignore[import-not-found]

    class Unattached(BPF):  # type: ignore[misc]
        def _trace_autoload(self) -> None:
            pass

        def attach(self) -> None:
            super()._trace_autoload()

    # BCC unpacks a kernel's built-in headers there, and would trust what anyone had left in /tmp.
    with tempfile.TemporaryDirectory() as os.environ["TMPDIR"]:
        return Unattached(text=text.encode(), cflags=flags)


def _attach(module: Any) -> list[int]:
    """Returns the programs' descriptors."""
    from bcc.libbcc import lib  # type: ignore[import-not-found]

    names = [lib.bpf_function_name(module.module, index) for index in range(lib.bpf_num_functions(module.module))]
    module.attach()
    for name in names:
        if name not in module.funcs:
            sys.exit(f"{name.decode()}() names no hook: define it with TRACEPOINT_PROBE or the like, or make it static")
    return [program.fd for program in module.funcs.values()]


def main() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # BCC prints to both
    request = json.loads(sys.stdin.readline())
    _provide_tracefs()
    module = _compile(request["text"], request["flags"])
    print("[]", file=replies, flush=True)
    if sys.stdin.readline():
        print(json.dumps(_attach(module)), file=replies, flush=True)
        sys.stdin.read()


if __name__ == "__main__":
    sys.excepthook = lambda _, error, __: print(error, file=sys.stderr)
    main()
