"""The headers of the guests' kernels, merged into one tree for BCC_KERNEL_SOURCE. A guest cannot fetch them itself.

python -m tests.support.headers 6.1
"""

import platform
import shutil
import sys

from tests.support import debian
from tests.support.guest_systems import SYSTEMS
from tests.support.machine import IN_GUEST, cached


def _fetch(version, folder):
    with debian.unpacked(SYSTEMS[version].suite, "linux-headers-amd64") as root:
        for half in root.glob("usr/src/linux-headers-*"):
            for part in ("arch", "include"):
                shutil.copytree(half / part, folder / part, ignore_dangling_symlinks=True, dirs_exist_ok=True)


def of(version):
    return cached(f"headers-{version}", lambda folder: _fetch(version, folder))


def nearest():
    """In a guest, its own. Elsewhere they serve only a probe that reads no kernel struct."""
    return of(".".join(platform.release().split(".")[:2]) if IN_GUEST else "6.1")


if __name__ == "__main__":
    of(sys.argv[1])
