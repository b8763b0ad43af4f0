"""qemu-user as a handler of binfmt_misc, in a user namespace of the test's own, so that the machine has none."""

import os
import platform
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support import debian
from tests.support.machine import cached

# By machine: the other architecture, as Debian and qemu name it, and the low byte of its number in an ELF header.
_FOREIGN = {"x86_64": ("arm64", "aarch64", 0xB7), "aarch64": ("amd64", "x86_64", 0x3E)}


def _fetch(folder):
    architecture, name, _ = _FOREIGN[platform.machine()]
    with debian.unpacked("bookworm", "qemu-user-static") as root:
        shutil.move(root / f"usr/bin/qemu-{name}-static", folder / "qemu-user")
    with debian.unpacked("bookworm", "busybox-static", architecture=architecture) as root:
        shutil.move(root / "bin/busybox", folder)
    shutil.copy(folder / "qemu-user", folder / "emulator")  # Nothing may rest on its name.


def files():
    """A folder with `qemu-user`, its copy `emulator`, and a `busybox` that needs them."""
    return cached(f"emulators-{platform.machine()}", _fetch)


def registration(emulator, flags):
    machine = _FOREIGN[platform.machine()][2]
    return rf":foreign:M:16:\x02\x00\x{machine:02x}\x00:\xfe\xff\xff\xff:{emulator}:{flags}"


def require_private_handlers():
    if subprocess.run(["unshare", "-Urm", "mount", "-t", "binfmt_misc", "none", "/mnt"], check=False).returncode:
        pytest.xfail("a user namespace has handlers of its own only since Linux 6.7")


@contextmanager
def handler(emulator, flags):
    """Yields the option with which `docker run` joins a user namespace that has this handler."""
    require_private_handlers()
    command = ["unshare", "--user", "--mount", "sh", "-c", "echo; read line"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with tempfile.TemporaryDirectory() as folder, subprocess.Popen(command, **pipes) as holder:
        holder.stdout.readline()
        namespace, inside = f"/proc/{holder.pid}/ns/user", Path(f"/proc/{holder.pid}/root{folder}")
        assert os.readlink(namespace) != os.readlink("/proc/self/ns/user")
        for ids in ("uid_map", "gid_map"):
            Path(f"/proc/{holder.pid}/{ids}").write_text(f"0 0 {2**32 - 1}")
        enter = ["nsenter", f"--target={holder.pid}", "--user", "--mount"]
        subprocess.run([*enter, "mount", "-t", "binfmt_misc", "none", folder], check=True)
        assert sorted(os.listdir(inside)) == ["register", "status"]
        (inside / "register").write_text(registration(emulator, flags))
        yield f"--env=OCI_USER_NAMESPACE={namespace}"
