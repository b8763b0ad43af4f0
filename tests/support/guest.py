"""Runs a command in the checkout under one of Debian's kernels, in QEMU, with pure cgroup v2 and no network.

python -m tests.support.guest 6.1 .venv/bin/observer run -- true
"""

import lzma
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support import debian
from tests.support.machine import CHECKOUT, HOME, cached

KERNELS = {"6.1": "bookworm", "6.12": "trixie"}
PROGRAMS = ("qemu-system-x86_64", "mmdebstrap", "busybox")
_MODULES = ("virtio_pci", "9pnet_virtio", "9p", "overlay")


def _fetch_kernel(suite, folder):
    """Keeps the kernel, and the modules that the guest needs, numbered in the order in which they load."""
    with debian.unpacked(suite, "linux-image-amd64") as root:
        shutil.move(next(root.glob("boot/vmlinuz-*")), folder / "vmlinuz")
        available = {path.name.split(".")[0].replace("-", "_"): path for path in root.glob("**/kernel/**/*.ko*")}
        ordered = {}

        def add(name):
            if path := available.get(name.replace("-", "_")):  # Otherwise it is built in.
                data = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
                for dependency in re.search(rb"\0depends=([^\0]*)", data)[1].decode().split(","):
                    add(dependency)
                ordered.setdefault(name, data)

        for name in _MODULES:
            add(name)
    (folder / "modules").mkdir()
    for number, (name, data) in enumerate(ordered.items()):
        (folder / "modules" / f"{number:02}-{name}.ko").write_bytes(data)


def kernel(version):
    return cached(f"linux-{version}", lambda folder: _fetch_kernel(KERNELS[version], folder))


def _write_initramfs(archive, modules, command):
    root = archive.with_name("root")
    (root / "bin").mkdir(parents=True)
    shutil.copy(shutil.which("busybox"), root / "bin")
    shutil.copy(Path(__file__).with_name("guest_init.sh"), root / "init")
    shutil.copytree(modules, root / "modules")
    settings = {
        "CHECKOUT": CHECKOUT,
        "CACHE": HOME / "cache",
        "HOME": "/root",
        "LANG": "C.UTF-8",
        "PATH": f"{Path(sys.executable).parent}:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
        "OBSERVER_TEST_GUEST": "1",
        "OBSERVER_TEST_HOME": "/run/observer-tests",
    }
    (root / "settings").write_text("".join(f"export {key}={shlex.quote(str(settings[key]))}\n" for key in settings))
    (root / "command").write_text(shlex.join(map(str, command)))
    with archive.open("wb") as output:
        pack = "busybox find . | busybox cpio -o -H newc"
        subprocess.run(pack, shell=True, cwd=root, stdout=output, stderr=subprocess.DEVNULL, check=True)


def run(version, command, **options):
    """Returns a CompletedProcess with the command's status. Its stderr joins its stdout."""
    with tempfile.TemporaryDirectory() as name:
        initramfs, console, status = (Path(name, file) for file in ("initramfs", "console", "status"))
        _write_initramfs(initramfs, kernel(version) / "modules", command)
        # With a thread for each CPU, one can meet a stale int3 while the kernel patches a tracepoint, and panic.
        qemu = f"""qemu-system-x86_64 -accel tcg,thread=single -cpu max,la57=off -smp 2 -m 3G -nodefaults
            -display none -no-reboot -nic none
            -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap
            -serial file:{console} -serial stdio -serial file:{status} -initrd {initramfs}""".split()
        boot = ["-kernel", kernel(version) / "vmlinuz", "-append", "console=ttyS0 quiet panic=-1 mitigations=off"]
        done = subprocess.run([*qemu, *boot], stdin=subprocess.DEVNULL, check=True, **options)
        assert status.read_text().strip(), f"the guest died:\n{console.read_text(errors='replace')[-4000:]}"
        done.returncode = int(status.read_text())
        return done


if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[1] not in KERNELS or os.geteuid():
        sys.exit(f"usage, as root: python -m tests.support.guest {'|'.join(KERNELS)} COMMAND...")
    sys.exit(run(sys.argv[1], sys.argv[2:]).returncode)
