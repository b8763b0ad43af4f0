"""What the gates on files have in common."""

import re

_PYTHON_CACHE = re.compile(
    rb"/__pycache__(/[^/]+\.pyc(\.\d+)?)?\Z"
    rb"|/(\.pytest_cache|pytest-cache-files-\w+)(/(README\.md|\.gitignore|CACHEDIR\.TAG|[vd](/[^.]+)?))?\Z"
)


def is_python_cache(path: bytes) -> bool:
    """Python and pytest write these beside any code that they only read."""
    return b"cache" in path and _PYTHON_CACHE.search(path) is not None


def folder_of(path: bytes) -> bytes:
    return path.rpartition(b"/")[0] or b"/"
