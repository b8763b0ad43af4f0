"""Makes this Python look like another to the package's own modules, in every process that has this on PYTHONPATH.

STAND_IN names which: `old-libc` for the builds of conda-forge and uv, `darwin`, or `win32`. Libraries see no change.
"""

import builtins
import errno
import os
import re
import signal
import types

# What conda-forge's 3.12.15 lacks beside Debian's 3.11. uv's builds are reported to lack AF_VSOCK and the first two.
OLD_LIBC = {
    "os": r"pidfd_open|memfd_create|copy_file_range|P_PIDFD|MFD_\w+|RWF_\w+",
    "signal": "pidfd_send_signal",
    "socket": "AF_VSOCK|AF_BLUETOOTH|IPPROTO_MPTCP|IPV6_DONTFRAG|SO_INCOMING_CPU|TCP_NOTSENT_LOWAT",
    "select": "EPOLLEXCLUSIVE",
    "mmap": "MADV_FREE",
    "fcntl": r"F_\w*SEAL\w*",
}
DARWIN = {
    "os": rf"{OLD_LIBC['os']}|O_PATH|O_TMPFILE|O_NOATIME|eventfd\w*|EFD_\w+|sched_\w+affinity|\w+xattr|setres\w+|pipe2",
    "signal": "pidfd_send_signal|sigwaitinfo|sigtimedwait|SIGRT\\w+|SIGPWR",
    "socket": r"SO_PEERCRED|SO_PASSCRED|AF_VSOCK|AF_NETLINK",
    "select": r"epoll|EPOLL\w+",
    "time": "CLOCK_BOOTTIME",
}
WIN32 = {
    "os": rf"{DARWIN['os']}|O_(NOFOLLOW|NONBLOCK|DIRECTORY|CLOEXEC)|[gs]ete?[ug]id|pread|pwrite|f?chown|fchmod|fork"
    r"|killpg|sysconf|major|minor|f?statvfs|WIF\w+",
    "signal": r"SIG(?!INT|TERM|ABRT|FPE|ILL|SEGV|_)\w+|pthread_\w+|sig(wait|pending)\w*",
    "socket": rf"{DARWIN['socket']}|AF_UNIX|MSG_NOSIGNAL|MSG_DONTWAIT",
    "select": rf"{DARWIN['select']}|poll|POLL\w+",
    "time": r"clock_\w+|CLOCK_\w+",
}
LACKING = {"old-libc": OLD_LIBC, "darwin": DARWIN, "win32": WIN32}
UNIX_MODULES = ("fcntl", "grp", "pty", "pwd", "resource", "termios", "tty")


class View:
    """A module with some names hidden and others changed."""

    def __init__(self, module, hidden, changed):
        vars(self).update(changed, _module=module, _hidden=hidden)

    def __getattr__(self, name):
        if re.fullmatch(self._hidden, name):
            raise AttributeError(f"module {self._module.__name__!r} has no attribute {name!r} here")
        return getattr(self._module, name)

    def __setattr__(self, name, value):
        setattr(self._module, name, value)


def changes(system):
    """Of the numbers that a recording can hold, these are the ones that macOS gives another value."""
    if system == "old-libc":
        return {}
    errors = {"EAGAIN": 35, "EINPROGRESS": 36, "EALREADY": 37, "EADDRINUSE": 48, "ECONNREFUSED": 61, "EDQUOT": 69}
    linux_numbers = {number: getattr(errno, name) for name, number in errors.items()}
    strerror = {"strerror": lambda number: os.strerror(linux_numbers.get(number, number))}
    return {
        "sys": {"platform": system},
        "platform": {"system": lambda: {"darwin": "Darwin", "win32": "Windows"}[system]},
        "os": strerror | ({"O_BINARY": 0} if system == "win32" else {}),
        "errno": errors | {"errorcode": errno.errorcode | {number: name for name, number in errors.items()}},
        "signal": {"SIGBUS": signal.SIGUSR1, "SIGCHLD": signal.SIGTSTP} if system == "darwin" else {},
    }


def stand_in_for(system):
    real_import, hidden, changed = builtins.__import__, LACKING[system], changes(system)

    def importing(name, globals=None, locals=None, fromlist=(), level=0):
        if str((globals or {}).get("__name__")).partition(".")[0] != "observer":
            return real_import(name, globals, locals, fromlist, level)
        if system == "win32" and name in UNIX_MODULES:
            raise ModuleNotFoundError(f"No module named {name!r} here")
        if system == "win32" and name == "msvcrt":
            return types.SimpleNamespace(LK_LOCK=1, locking=lambda fd, mode, size: None)
        module = real_import(name, globals, locals, fromlist, level)
        if module.__name__ in hidden or module.__name__ in changed:
            return View(module, hidden.get(module.__name__, ""), changed.get(module.__name__, {}))
        return module

    builtins.__import__ = importing


if "STAND_IN" in os.environ:
    stand_in_for(os.environ["STAND_IN"])
