"""The demo's container image, made of this machine's own shell and tools so that it needs no registry."""

import hashlib
import io
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

from observer.errors import ObserverError
from observer.sandboxes.docker.engine import ENGINE_ERRORS, connect

REPOSITORY = "sandbox-observer/demo"
TOOLS = ("awk", "cat", "cp", "ln", "mkdir", "rm", "sed", "sh", "sleep", "sort", "tr", "uniq")


def _programs() -> dict[str, str]:
    """Maps the path of each tool and library in the image to its path on this machine."""
    files: dict[str, str] = {}
    for tool in TOOLS:
        if not (path := shutil.which(tool)):
            raise ObserverError(f"cannot build the demo's image: {tool} is not on PATH; install it")
        needs = subprocess.run(["ldd", path], capture_output=True, text=True, check=False).stdout
        files |= {f"/bin/{tool}": path} | {library: library for library in re.findall(r"(/\S+) \(0x", needs)}
    return files


def _archive(task: Path) -> bytes:
    def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid = member.gid = member.mtime = 0
        member.uname = member.gname = ""
        return member

    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", dereference=True) as archive:
        for name, source in [(".", str(task)), *sorted(_programs().items())]:
            archive.add(source, name, filter=anonymous)
    return buffer.getvalue()


def find_or_build(task: Path) -> str:
    """Returns the name of an image that has the task's folders at its root."""
    archive = _archive(task)
    tag = hashlib.sha256(archive).hexdigest()[:12]
    try:
        with connect() as engine:
            if not engine.images(f"{REPOSITORY}:{tag}"):
                engine.import_image_from_data(archive, REPOSITORY, tag, changes=["WORKDIR /workspace"])
    except ENGINE_ERRORS as error:
        raise ObserverError(f"cannot build the demo's image: {error}; see the engine's log") from None
    return f"{REPOSITORY}:{tag}"
