"""What a guest boots: a kernel, the modules that it needs to reach its root, and perhaps a disk."""

import hashlib
import lzma
import re
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Callable
from dataclasses import dataclass

from tests.support import debian, engine
from tests.support.machine import CHECKOUT, HOME, cached

USER = "worker"  # An ordinary account on the Debian 13 disk.
SITE_PACKAGES = "usr/lib/python3/dist-packages"
_SHARING_MODULES = ("virtio_pci", "9pnet_virtio", "9p", "overlay")
_DISK_MODULES = (*_SHARING_MODULES, "virtio_blk", "crc32c_generic", "ext4")
_REQUIREMENTS = [
    *tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["dependencies"],
    *("hypothesis", "pytest", "pytest-timeout"),
]


@dataclass(frozen=True)
class System:
    name: str
    suite: str
    architecture: str = "amd64"
    make_disk: Callable | None = None
    """Without a disk of its own, a guest's root is this machine's."""
    packages: str = ""

    def files(self):
        """A folder with `vmlinuz`, `modules` and perhaps `disk` and `busybox`. New packages make a new disk."""
        if not self.make_disk:
            return cached(f"linux-{self.name}", self._fetch_kernel)
        recipe = hashlib.sha256(repr([self.packages.split(), _REQUIREMENTS]).encode()).hexdigest()[:12]
        return cached(f"{self.name}-{recipe}", lambda folder: self.make_disk(self, folder))

    def _fetch_kernel(self, folder):
        with debian.unpacked(self.suite, "linux-image-amd64") as root:
            _keep_kernel(root, folder, _SHARING_MODULES)


def _keep_kernel(root, folder, modules):
    """Keeps the kernel, and these modules with all that they need, numbered in the order in which they load."""
    shutil.move(next(root.glob("boot/vmlinuz-*")), folder / "vmlinuz")
    available = {path.name.split(".")[0].replace("-", "_"): path for path in root.glob("**/kernel/**/*.ko*")}
    ordered = {}

    def add(name):
        if path := available.get(name.replace("-", "_")):  # Otherwise it is built in.
            data = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
            for dependency in re.search(rb"\0depends=([^\0]*)", data)[1].decode().split(","):
                add(dependency)
            ordered.setdefault(name, data)

    for name in modules:
        add(name)
    (folder / "modules").mkdir()
    for number, (name, data) in enumerate(ordered.items()):
        (folder / "modules" / f"{number:02}-{name}.ko").write_bytes(data)


def _unpack_wheels(root, machine):
    """For the root's own Python, which need not be able to run here."""
    version = (root / "usr/bin/python3").readlink().name.removeprefix("python")
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, 37))]
    wanted = ["--only-binary=:all:", f"--python-version={version}", *(f"--platform={tag}_{machine}" for tag in tags)]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--root-user-action=ignore"]
    subprocess.run([*pip, *wanted, "--target", root / SITE_PACKAGES, *_REQUIREMENTS], check=True)


def _write_disk(root, folder):
    shutil.copy(root / "bin/busybox", folder)  # for the initramfs
    root.chmod(0o755)
    (root / "etc/hostname").write_text("guest\n")
    (root / "etc/hosts").write_text("127.0.0.1 localhost guest\n::1 localhost\n")
    (root / "etc/resolv.conf").write_text("")
    mke2fs = ["mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", root, folder / "disk", "4G"]
    subprocess.run(mke2fs, stdout=subprocess.DEVNULL, check=True)


def _install_disk(system, folder):
    """Debian as its installer leaves it, so that systemd, Docker and Podman have their packages' own settings."""
    with debian.installed(system.suite, *system.packages.split()) as root:
        _keep_kernel(root, folder, _DISK_MODULES)
        _unpack_wheels(root, "x86_64")
        subprocess.run(["chroot", root, "useradd", "--create-home", "--uid=1000", USER], check=True)
        subprocess.run(["chroot", root, "/usr/bin/python3", "-m", "compileall", "-qq", f"/{SITE_PACKAGES}"])
        _write_disk(root, folder)


def _unpack_disk(system, folder):
    """No arm64 program can run here, so the packages are only unpacked, and this does what their scripts would."""
    with debian.unpacked(system.suite, *system.packages.split(), architecture=system.architecture) as root:
        _keep_kernel(root, folder, _DISK_MODULES)
        _unpack_wheels(root, "aarch64")
        for name in ("bin", "lib", "sbin"):
            if not (root / name).is_symlink():
                subprocess.run(["cp", "--archive", "--link", "--force", root / name, root / "usr"], check=True)
                shutil.rmtree(root / name)
                (root / name).symlink_to(f"usr/{name}")
        for name in ("group", "passwd"):
            shutil.copy(root / f"usr/share/base-passwd/{name}.master", root / "etc" / name)
        for link, target in {"bin/awk": "mawk", "bin/cc": "gcc", "sbin/iptables": "iptables-nft"}.items():
            (root / "usr" / link).symlink_to(target)
        shutil.rmtree(root / "var/run")
        (root / "var/run").symlink_to("/run")
        programs = root / (HOME / "cache/docker").relative_to("/")
        programs.mkdir(parents=True)
        engine.fetch_programs(programs, system.architecture)
        # Bytecode is the same on every architecture. This saves minutes if the two Pythons have one version.
        subprocess.run([sys.executable, "-m", "compileall", "-qq", "-s", root, "-p/", *root.glob("usr/lib/python3*")])
        _write_disk(root, folder)


SYSTEMS = {
    system.name: system
    for system in (
        System("6.1", "bookworm"),
        System("6.12", "trixie"),
        System(
            "debian-13",
            "trixie",
            make_disk=_install_disk,
            packages="""
                linux-image-amd64 tiny-initramfs systemd dbus dbus-user-session libpam-systemd sudo procps iproute2
                python3 libbpf1 busybox-static docker.io docker-cli rootlesskit slirp4netns uidmap
                podman crun catatonit nftables passt
            """,
        ),
        System(
            "arm64",
            "bookworm",
            "arm64",
            make_disk=_unpack_disk,
            packages="""
                linux-image-arm64 base-files base-passwd bash dash coreutils diffutils findutils grep sed mawk tar gzip
                util-linux mount libc-bin procps iproute2 iptables netbase busybox-static python3 libbpf1
                gcc libc6-dev make git curl strace runc mmdebstrap
            """,
        ),
    )
}
