"""Lends this package, without its dependencies, to a harness that is installed in another environment.

A temporary folder on the harness's PYTHONPATH holds a link to the package, and the entry points by which harnesses
find its plugins. Nothing is installed, and the only name that the folder provides is `observer`.
"""

import contextlib
import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

import observer
from observer.errors import ObserverError
from observer.integrations.bridge import PYTHON_VARIABLE

_PACKAGE = Path(observer.__file__).parent
_IGNORES_PYTHONPATH = re.compile(rb"#!(\S*/python[\d.]*) -E\s*")
# As in pyproject.toml. Where the package is installed too, Python lists the entry points of only one copy.
_METADATA = f"Metadata-Version: 2.1\nName: sandbox-observer\nVersion: {observer.__version__}\n"
_ENTRY_POINTS = """\
[harbor.plugins]
observer = observer.integrations.harbor:ObserverPlugin

[inspect_ai]
observer = observer.integrations.inspect_ai
"""


def lend(folder: Path) -> dict[str, str]:
    """Fills the folder, and returns the variables for the harness. Call it with the rights of the harness's user."""
    for path, access in ((sys.executable, os.X_OK), (os.__file__, os.R_OK), (__file__, os.R_OK)):
        if not os.access(path, access, effective_ids=True):
            raise ObserverError(
                f"the harness runs as you, and you may not use {path}; install the observer where you can read it"
            )
    (folder / "observer").symlink_to(_PACKAGE)
    distribution = folder / f"sandbox_observer-{observer.__version__}.dist-info"
    distribution.mkdir()
    (distribution / "METADATA").write_text(_METADATA)
    (distribution / "entry_points.txt").write_text(_ENTRY_POINTS)
    return {"PYTHONPATH": appended(os.environ.get("PYTHONPATH", ""), folder), PYTHON_VARIABLE: sys.executable}


def honouring_pythonpath(argv: Sequence[str], search_path: str) -> list[str] | None:
    """The same command without the `-E` that pipx puts in a script's first line. None if it has no such line."""
    script = shutil.which(argv[0], path=search_path)
    with contextlib.suppress(OSError), open(script or "", "rb") as file:
        if isolated := _IGNORES_PYTHONPATH.fullmatch(file.readline(4096)):
            return [os.fsdecode(isolated[1]), file.name, *argv[1:]]
    return None


def appended(search_path: str, *folders: Path) -> str:
    """Appends folders to a search path. It avoids an empty entry, which would stand for the working folder."""
    return os.pathsep.join(filter(None, [search_path, *map(str, folders)]))
