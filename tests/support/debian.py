"""Takes files from Debian's packages without installing them, so that no service starts. Works on Ubuntu too."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.machine import HOME


@contextmanager
def unpacked(suite, *packages):
    """A temporary folder with the files of these packages and of all that they depend on."""
    with tempfile.TemporaryDirectory(dir=HOME) as root:
        command = ["mmdebstrap", "--quiet", "--variant=extract", f"--include={','.join(packages)}", suite, root]
        subprocess.run([*command, *os.environ.get("DEBIAN_MIRROR", "").split()], check=True)
        yield Path(root)
