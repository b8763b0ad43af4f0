"""Runs a command in the checkout under one of Debian's kernels, in QEMU, with pure cgroup v2 and no network.

python -m tests.support.guest 6.1 observer run -- true
python -m tests.support.guest --systemd debian-13 docker info
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from importlib.metadata import distribution
from pathlib import Path

from tests.support.guest_systems import SITE_PACKAGES, SYSTEMS
from tests.support.machine import CHECKOUT, HOME

PROGRAMS = ("qemu-system-x86_64", "mmdebstrap", "busybox")
# The machine, and its kind of serial port.
_QEMU = {
    "amd64": ("qemu-system-x86_64 -cpu Nehalem", "isa-serial"),
    # As in Graviton 2 and Ampere Altra. It also runs 32-bit programs.
    "arm64": ("qemu-system-aarch64 -machine virt,gic-version=3 -cpu neoverse-n1", "pci-serial"),
}
_SERVICE = """
[Unit]
Wants=multi-user.target
After=multi-user.target
[Service]
ExecStart=/guest/busybox sh /guest/main
"""


def _write(root, path, text, mode=0o644):
    file = root / str(path).lstrip("/")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    file.chmod(mode)


def _install_checkout(root, architecture):
    """Gives the Python on a guest's disk what `pip install --editable` would."""
    package = distribution("sandbox-observer")
    _write(root, f"{SITE_PACKAGES}/checkout.pth", f"{CHECKOUT}\n")
    for name in ("METADATA", "entry_points.txt"):
        _write(root, f"{SITE_PACKAGES}/sandbox_observer-{package.version}.dist-info/{name}", package.read_text(name))
    for name, module in {"observer": "observer.cli", "pytest": "pytest"}.items():
        _write(root, f"usr/bin/{name}", f"#!/usr/bin/python3\nimport {module}\nexit({module}.main())\n", 0o755)
    if architecture == "arm64":
        out = root / CHECKOUT.relative_to("/") / "observer/capture"
        command = [sys.executable, CHECKOUT / "tools/compile.py", "--arch=arm64", "--out", out]
        subprocess.run(command, env=os.environ | {"CC": "aarch64-linux-gnu-gcc"}, check=True)


def _write_initramfs(archive, system, command, systemd, more_files):
    root = archive.with_name("root")
    (root / "bin").mkdir(parents=True)
    own_busybox = system.files() / "busybox"
    shutil.copy(own_busybox if system.make_disk else shutil.which("busybox"), root / "bin")
    shutil.copy(Path(__file__).with_name("guest_init.sh"), root / "init")
    shutil.copytree(system.files() / "modules", root / "modules")
    settings = {
        "CHECKOUT": CHECKOUT,
        "CACHE": HOME / "cache",
        "HOME": "/root",
        "LANG": "C.UTF-8",
        "PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
        "OBSERVER_TEST_GUEST": system.name,
        "OBSERVER_TEST_HOME": "/run/observer-tests",
        # pytest would compile every plugin that it finds, which takes a minute here.
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTEST_PLUGINS": "pytest_timeout",
    }
    files = root / "files"  # These are copied over the guest's root.
    if system.make_disk:
        _install_checkout(files, system.architecture)
    else:
        settings["PATH"] = f"{Path(sys.executable).parent}:{settings['PATH']}"
    for path, text in more_files.items():
        _write(files, path, text)
    if systemd:
        _write(files, "etc/systemd/system/guest.service", _SERVICE)
        for manager in ("system", "user"):  # Under emulation a service can take minutes to start.
            _write(files, f"etc/systemd/{manager}.conf.d/guest.conf", "[Manager]\nDefaultTimeoutStartSec=600\n")
    _write(files, "guest/settings", "".join(f"export {key}={shlex.quote(str(settings[key]))}\n" for key in settings))
    _write(files, "guest/command", shlex.join(map(str, command)))
    with archive.open("wb") as output:
        pack = "busybox find . | busybox cpio -o -H newc"
        subprocess.run(pack, shell=True, cwd=root, stdout=output, stderr=subprocess.DEVNULL, check=True)


class Guest(subprocess.Popen):
    """QEMU's process. Its stdout is the command's, joined with its stderr."""

    def __init__(self, folder, name, command, *, systemd=False, files=None, tap=None, under=(), **options):
        system = SYSTEMS[name]
        self._console, self._status = folder / "console", folder / "status"
        _write_initramfs(folder / "initramfs", system, command, systemd, files or {})
        machine, port = _QEMU[system.architecture]
        # With a thread for each CPU, one can meet a stale int3 while the kernel patches a tracepoint, and panic.
        qemu = f"""{machine} -accel tcg,thread=single -smp 2 -m 3G -nodefaults -display none -no-reboot
            -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap
            -chardev file,id=console,path={self._console} -device {port},chardev=console
            -chardev stdio,id=output -device {port},chardev=output
            -chardev file,id=status,path={self._status} -device {port},chardev=status
            -kernel {system.files()}/vmlinuz -initrd {folder}/initramfs""".split()
        qemu += ["-nic", f"tap,ifname={tap},script=no,downscript=no,model=virtio-net-pci" if tap else "none"]
        if system.make_disk:
            qemu += ["-drive", f"file={system.files()}/disk,format=raw,if=virtio,snapshot=on"]
        qemu += ["-append", "console=ttyS0 quiet panic=-1 mitigations=off init_on_alloc=0"]
        super().__init__([*under, *qemu], stdin=subprocess.DEVNULL, **options)

    def command_status(self):
        assert self.wait() == 0, "QEMU failed"
        status = self._status.read_text().strip()
        assert status, f"the guest died:\n{self._console.read_text(errors='replace')[-4000:]}"
        return int(status)


@contextmanager
def started(name, command, **options):
    """A Guest, which is killed at the end of the block.

    `systemd` boots the disk's systemd before the command. `files` maps paths in the guest to their text. `tap` names
    the device at the other end of the guest's only link, and `under` is a command prefix that enters that device's
    network namespace. Other options go to Popen.
    """
    with tempfile.TemporaryDirectory() as folder, Guest(Path(folder), name, command, **options) as guest:
        try:
            yield guest
        finally:
            guest.kill()


def run(name, command, **options):
    """Returns a CompletedProcess with the command's status."""
    with started(name, command, **options) as guest:
        output, _ = guest.communicate()
        return subprocess.CompletedProcess(command, guest.command_status(), output)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.support.guest", description=__doc__.splitlines()[0])
    parser.add_argument("--systemd", action="store_true", help="boot systemd first, which debian-13 has")
    parser.add_argument("system", choices=SYSTEMS)
    parser.add_argument("command", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    if os.geteuid() or not arguments.command:
        parser.error("run it as root, with a command")
    sys.exit(run(arguments.system, arguments.command, systemd=arguments.systemd).returncode)


if __name__ == "__main__":
    main()
