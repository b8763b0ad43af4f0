"""Other Pythons and other root file systems, which are fetched once and kept."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support import debian
from tests.support.machine import cached, require_programs, require_root

# The mounts end with the namespace. With pivot_root, unlike chroot, the kernel too takes it for the root.
_ENTER = """set -e; root=$1 shared=$2; shift 2
mount --bind "$root" "$root"
for folder in /dev /sys; do mount --rbind $folder "$root$folder"; done
mount -t proc proc "$root/proc"
mount -t tmpfs tmpfs "$root/tmp"
for folder in $shared; do mkdir -p "$root$folder"; mount --bind "$folder" "$root$folder"; done
cd "$root"; pivot_root . mnt; /mnt/bin/busybox umount -l /mnt; cd "$OLDPWD"
exec env -i HOME=/root LANG=C.UTF-8 PATH=/usr/sbin:/usr/bin:/sbin:/bin DOCKER_HOST=unix:///no-engine "$@"
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def standing_in_for(system):
    """Variables under which every Python looks like another. stand_in/sitecustomize.py says how."""
    return os.environ | {"STAND_IN": system, "PYTHONPATH": str(Path(__file__).with_name("stand_in"))}


def from_conda_forge(package, platform=None):
    require_programs("micromamba")

    def fill(folder):
        options = ["--quiet", "--yes", "--channel=conda-forge", *([f"--platform={platform}"] if platform else [])]
        run("micromamba", "create", *options, "--prefix", folder / "files", package)

    return cached(f"conda-{package}-{platform or 'here'}".replace("=", "-"), fill) / "files"


def ubuntu_22_04():
    """glibc 2.35, Python 3.10 and libbpf 0.5."""
    require_root()
    require_programs("debootstrap", "mmdebstrap")

    def fill(folder):
        with debian.unpacked("trixie", "ubuntu-keyring") as keys:
            options = ["--variant=minbase", "--components=main,universe", "--include=libbpf0,make,python3"]
            keyring = keys / "usr/share/keyrings/ubuntu-archive-keyring.gpg"
            run("debootstrap", *options, f"--keyring={keyring}", "jammy", folder / "root")

    return cached("ubuntu-22.04", fill) / "root"


def wine():
    """A root file system with Debian 13's Wine. That of Debian 12 is too old for the dependencies' wheels."""
    require_root()
    require_programs("mmdebstrap")

    def fill(folder):
        options = ["--quiet", "--variant=apt", "--include=wine,wine64", "--dpkgopt=force-unsafe-io"]
        run("mmdebstrap", *options, "trixie", folder / "root", *os.environ.get("DEBIAN_MIRROR", "").split())

    return cached("wine", fill) / "root"


def inside(root, *shared):
    """A command prefix. Of this machine's folders the command has only `shared`, which holds its working folder."""
    namespaces = ["unshare", "--mount", "--pid", "--fork", "--kill-child"]
    return [*namespaces, "sh", "-c", _ENTER, "sh", root, " ".join(map(str, shared))]


def pip_install(*arguments, python=sys.executable, **options):
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", *arguments, **options)
