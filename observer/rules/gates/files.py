"""What the gates on files have in common."""

import errno
import re

from observer.text import printable

REFUSED = (errno.EACCES, errno.EPERM, errno.EROFS)
MAX_SHOWN = 300

_PYTHON_CACHE = re.compile(
    rb"/__pycache__(/[^/]+\.pyc(\.\d+)?)?\Z"
    rb"|/(\.pytest_cache|pytest-cache-files-\w+)(/(README\.md|\.gitignore|CACHEDIR\.TAG|[vd](/[^.]+)?))?\Z"
)


def is_python_cache(path: bytes) -> bool:
    """Python and pytest write these beside any code that they only read."""
    return b"cache" in path and _PYTHON_CACHE.search(path) is not None


def folder_of(path: bytes) -> bytes:
    return path.rpartition(b"/")[0] or b"/"


def shown(path: bytes, by_name: bytes = b"") -> str:
    """A path for a message, with the other name by which it was reached."""
    if len(path) > MAX_SHOWN:
        path = path[: MAX_SHOWN // 2] + b"..." + path[-MAX_SHOWN // 2 :]
    elif by_name not in (b"", path):
        return f"{printable(path)} (as {shown(by_name)})"
    return printable(path)
