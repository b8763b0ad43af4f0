"""A script that becomes the user's command: `launcher.py PLAN COMMAND...`.

It is a program of its own because a process that runs gRPC must not run Python between fork and exec. It imports
little, and all of that before it joins the sandbox.
"""

import ctypes
import errno
import json
import os
import resource
import signal
import sys
import warnings  # noqa: F401  (execvpe imports it, by when the user may be unable to read it)

_CLONE_NEWNS = 0x20000
_MS_RDONLY, _MS_REC, _MS_SLAVE = 0x1, 0x4000, 0x80000
_LOST_PATH = 'check its name and PATH (sudo resets that: use `sudo -E env PATH="$PATH" observer`, or a whole path)'


def _hide(folder: str) -> None:
    """Covers the folder with an empty, read-only one, for this process and its descendants alone."""
    libc = ctypes.CDLL(None, use_errno=True)
    if (
        libc.unshare(_CLONE_NEWNS)
        or libc.mount(None, b"/", None, ctypes.c_ulong(_MS_REC | _MS_SLAVE), None)
        or libc.mount(b"observer", os.fsencode(folder), b"tmpfs", ctypes.c_ulong(_MS_RDONLY), b"mode=555")
    ):
        raise OSError(ctypes.get_errno(), f"{os.strerror(ctypes.get_errno())}, while hiding {folder}")


def _environment() -> dict[bytes, bytes]:
    # /proc has the environment as it was given, before Python added a locale.
    with open("/proc/self/environ", "rb") as file:
        variables = [variable.partition(b"=") for variable in file.read().split(b"\0")]
    return {name: value for name, _, value in variables if name}


def main() -> int:
    plan, command, environment = json.loads(sys.argv[1]), sys.argv[2:], _environment()
    try:
        resource.setrlimit(resource.RLIMIT_NOFILE, plan["open_files"])
        if plan["hide"]:
            _hide(plan["hide"])
        if plan["cgroup"]:
            with open(os.path.join(plan["cgroup"], "cgroup.procs"), "wb", buffering=0) as members:
                members.write(b"0")
        if plan["user"]:
            uid, gid, groups = plan["user"]
            os.setgroups(groups)
            os.setresgid(gid, gid, gid)
            os.setresuid(uid, uid, uid)
    except OSError as error:
        print(f"observer: cannot prepare the sandbox: {error.strerror}; run `observer doctor`", file=sys.stderr)
        return 125
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    try:
        os.execvpe(command[0], command, environment)
    except (OSError, ValueError) as error:
        missing = not isinstance(error, OSError) or error.errno == errno.ENOENT
        advice = _LOST_PATH if missing else "check that it is an executable file"
        if missing and "/" in command[0] and os.path.isfile(command[0]):
            advice = "check the interpreter in its #! line, and that its lines do not end in CRLF"
        cause = getattr(error, "strerror", "the name is empty")
        print(f"observer: cannot run {command[0]!r}: {cause}; {advice}", file=sys.stderr)
        return 127 if missing else 126  # as a shell does


if __name__ == "__main__":
    sys.exit(main())
