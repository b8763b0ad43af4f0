"""Takes files from Debian's packages without installing them on this machine, so that no service starts."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.machine import HOME


@contextmanager
def _bootstrapped(suite, packages, *options):
    with tempfile.TemporaryDirectory(dir=HOME) as root:
        command = ["mmdebstrap", "--quiet", *options, f"--include={','.join(packages)}", suite, root]
        subprocess.run([*command, *os.environ.get("DEBIAN_MIRROR", "").split()], check=True)
        yield Path(root)


def unpacked(suite, *packages, architecture=None):
    """A temporary folder with the files of these packages and of all that they depend on. None of them is run."""
    return _bootstrapped(suite, packages, "--variant=extract", *([f"--arch={architecture}"] if architecture else []))


def installed(suite, *packages):
    """A temporary folder with a whole system, in which these packages are installed."""
    skipped = [f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in ("doc", "info", "locale", "man")]
    return _bootstrapped(suite, packages, "--variant=apt", "--dpkgopt=force-unsafe-io", *skipped)
