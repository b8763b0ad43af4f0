"""What each system call means and where its arguments are, so that the probes need no table for each architecture."""

from collections.abc import Collection
from ctypes import Array
from typing import NamedTuple

from observer.capture.records import ARG_CWD, ARG_ZERO, CallSpec, Form, Op
from observer.capture.syscalls import MAX_SYSCALLS, NAMES
from observer.errors import InputError


class Call(NamedTuple):
    """How the probes treat a system call. The numeric fields are the positions of its arguments."""

    op: Op
    meaning: str = ""  # which decoder reads its record
    form: Form = Form.PLAIN
    fd: int = ARG_ZERO
    path: int = ARG_ZERO
    new_fd: int = ARG_ZERO
    new_path: int = ARG_ZERO
    flags: int = ARG_ZERO
    value: int = ARG_ZERO  # the mode, owner, pid or signal
    follows: bool = False  # Whether a symlink at the end of the path is followed, unless the flags say otherwise.


def _change(meaning: str, fd: int = ARG_CWD, path: int = 0, *, follows: bool = False, **positions: int) -> Call:
    return Call(Op.CHANGE, meaning, Form.PLAIN, fd, path, follows=follows, **positions)


def _privileged(path: int = ARG_ZERO, flags: int = ARG_ZERO, fd: int = ARG_CWD, target: int = ARG_ZERO) -> Call:
    fd = ARG_ZERO if (fd, path) == (ARG_CWD, ARG_ZERO) else fd
    return Call(Op.PRIVILEGED, "privileged", fd=fd, path=path, flags=flags, value=target, follows=True)


_SET_IDS = [f"set{kind}{who}id{bits}" for kind in ("", "re", "res") for who in "ug" for bits in ("", "32")]

_GROUPS = {
    "open": Call(Op.OPEN, fd=ARG_CWD, path=0, flags=1),
    "creat": Call(Op.OPEN, fd=ARG_CWD, path=0),
    "openat": Call(Op.OPEN, fd=0, path=1, flags=2),
    "openat2": Call(Op.OPEN, form=Form.INDIRECT, fd=0, path=1, flags=2),
    "open_by_handle_at": Call(Op.OPEN, fd=0, flags=2),
    "execve": Call(Op.EXEC, "exec", fd=ARG_CWD, path=0, follows=True),
    "execveat": Call(Op.EXEC, "exec", fd=0, path=1, follows=True),
    "stat lstat stat64 lstat64 access": Call(Op.STAT, "stat", fd=ARG_CWD, path=0),
    "newfstatat fstatat64 statx faccessat faccessat2": Call(Op.STAT, "stat", fd=0, path=1),
    "mkdir": _change("mkdir"),
    "mkdirat": _change("mkdir", 0, 1),
    "mknod": _change("mknod", value=1),
    "mknodat": _change("mknod", 0, 1, value=2),
    "unlink": _change("unlink"),
    "unlinkat": _change("unlink", 0, 1, flags=2),
    "rmdir": _change("rmdir"),
    "rename": _change("rename", new_fd=ARG_CWD, new_path=1),
    "renameat": _change("rename", 0, 1, new_fd=2, new_path=3),
    "renameat2": _change("rename", 0, 1, new_fd=2, new_path=3, flags=4),
    "link": _change("link", new_fd=ARG_CWD, new_path=1),
    "linkat": _change("link", 0, 1, new_fd=2, new_path=3, flags=4),
    "symlink": _change("symlink", path=1, new_fd=ARG_CWD, new_path=0),
    "symlinkat": _change("symlink", 1, 2, new_fd=ARG_CWD, new_path=0),
    "truncate truncate64": _change("truncate", follows=True),
    "ftruncate ftruncate64 fallocate": _change("truncate", 0, ARG_ZERO),
    "chmod": _change("chmod", value=1, follows=True),
    "fchmod": _change("chmod", 0, ARG_ZERO, value=1),
    "fchmodat": _change("chmod", 0, 1, value=2, follows=True),
    "fchmodat2": _change("chmod", 0, 1, value=2, flags=3, follows=True),
    "chown chown32": _change("chown", value=1, follows=True),
    "lchown lchown32": _change("chown", value=1),
    "fchown fchown32": _change("chown", 0, ARG_ZERO, value=1),
    "fchownat": _change("chown", 0, 1, value=2, flags=4, follows=True),
    "setxattr removexattr": _change("xattr", follows=True),
    "lsetxattr lremovexattr": _change("xattr"),
    "fsetxattr fremovexattr": _change("xattr", 0, ARG_ZERO),
    "setxattrat removexattrat": _change("xattr", 0, 1, flags=2, follows=True),
    "flock": Call(Op.FLOCK, "flock", fd=0),
    "fcntl fcntl64": Call(Op.FCNTL, "fcntl", fd=0),
    "fsync fdatasync": Call(Op.SYNC, "write", fd=0),
    "mmap mmap2": Call(Op.MMAP, "write", fd=4),
    "ioctl": Call(Op.IOCTL, "write", fd=0),
    "read recv recvfrom": Call(Op.READ, fd=0),
    "readv": Call(Op.READ, form=Form.VECTOR, fd=0),
    "recvmsg": Call(Op.READ, form=Form.MESSAGE, fd=0),
    "recvmmsg recvmmsg_time64": Call(Op.READ, form=Form.MESSAGES, fd=0),
    "write pwrite64 send": Call(Op.WRITE, "write", fd=0),
    "writev pwritev pwritev2": Call(Op.WRITE, "write", Form.VECTOR, fd=0),
    "sendto": Call(Op.WRITE, "write", Form.ADDRESSED, fd=0),
    "sendmsg": Call(Op.WRITE, "write", Form.MESSAGE, fd=0),
    "sendmmsg": Call(Op.WRITE, "write", Form.MESSAGES, fd=0),
    "sendfile sendfile64": Call(Op.WRITE, "write", Form.HIDDEN, fd=0),
    "splice copy_file_range": Call(Op.WRITE, "write", Form.HIDDEN, fd=2),
    "connect": Call(Op.CONNECT),
    "bind": Call(Op.BIND),
    "listen": Call(Op.LISTEN),
    "accept accept4": Call(Op.ACCEPT),
    "socketcall": Call(Op.SOCKETCALL),
    "socket socketpair pipe pipe2 dup eventfd eventfd2 epoll_create epoll_create1 inotify_init inotify_init1 "
    "timerfd_create signalfd signalfd4 memfd_create pidfd_open io_uring_setup userfaultfd": Call(Op.NEW_FD),
    "close": Call(Op.CLOSE),
    "rt_sigaction": Call(Op.SIGACTION),
    "fork vfork": Call(Op.CLONE),
    "clone": Call(Op.CLONE, "privileged", flags=0),
    "clone3": Call(Op.CLONE, "privileged", Form.INDIRECT, flags=0),
    "wait4 waitpid": Call(Op.WAIT, "wait"),
    "waitid": Call(Op.WAITID, "wait"),
    "kill tkill rt_sigqueueinfo": Call(Op.KILL, "kill", flags=1, value=0),
    "tgkill rt_tgsigqueueinfo": Call(Op.KILL, "kill", flags=2, value=0),
    "pidfd_send_signal": Call(Op.KILL, "kill", flags=1),
    " ".join(_SET_IDS): Call(Op.SET_ID),
    "mount": _privileged(path=1, flags=3)._replace(form=Form.MOUNT),
    "fsopen": _privileged()._replace(form=Form.FILE_SYSTEM),
    "umount umount2 pivot_root chroot swapon swapoff": _privileged(path=0),
    "move_mount": _privileged(fd=2, path=3),
    "open_tree open_tree_attr fspick mount_setattr": _privileged(fd=0, path=1, flags=2),
    "finit_module kexec_file_load": _privileged(fd=0),
    "setns": _privileged(flags=1),
    "unshare bpf": _privileged(flags=0),
    "ptrace": _privileged(flags=0, target=1),
    "process_vm_readv process_vm_writev": _privileged(target=0),
    "fsmount init_module delete_module kexec_load reboot iopl ioperm pidfd_getfd": _privileged(),
}

CALLS = {name: call for names, call in _GROUPS.items() for name in names.split()}
CALLS_BY_ID = {call_id: CALLS[name] for call_id, name in NAMES.items() if name in CALLS}


def parse_syscalls(text: str) -> frozenset[str]:
    """The names that `--syscalls` lists."""
    known = frozenset(NAMES.values())
    names = frozenset(text.lower().replace(",", " ").split())
    if unknown := sorted(names - known - {"all"}):
        raise InputError(f"--syscalls: this machine has no system call named {unknown[0]!r}; see `man 2 syscalls`")
    return known if "all" in names else names


def call_specs(traced: Collection[str]) -> Array[CallSpec]:
    specs = (CallSpec * (2 * MAX_SYSCALLS))()
    for call_id, name in NAMES.items():
        call = CALLS.get(name, Call(Op.NONE))
        positions = (call.fd, call.path, call.new_fd, call.new_path, call.flags)
        specs[call_id] = CallSpec(call.op, call.form, *positions, name in traced)
    return specs
