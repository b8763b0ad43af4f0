"""Tells a user how to install one of the package's extras."""

import shlex
import sys
from importlib.metadata import requires
from importlib.util import find_spec


def install_command(extra: str) -> str:
    """A command that adds the extra's libraries to the running interpreter, whose environment need not be active.

    It names the libraries themselves, since the observer may have been installed from a file that is now gone.
    """
    declared = (line.partition(";") for line in requires("sandbox-observer") or ())
    libraries = [library.strip() for library, _, marker in declared if extra in shlex.split(marker)]
    if find_spec("pip"):
        return shlex.join([sys.executable, "-m", "pip", "install", *libraries])
    return shlex.join(["uv", "pip", "install", "--python", sys.executable, *libraries])  # uv's environments lack pip.
