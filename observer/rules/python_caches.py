"""Recognises the files that Python and pytest write beside any code that they load."""

import re

from observer.rules import Change, Process, Verb

_PYTHON_CACHE = re.compile(
    rb"/__pycache__(/[^/]+\.pyc(\.\d+)?)?\Z"
    rb"|/(\.pytest_cache|pytest-cache-files-\w+)(/(README\.md|\.gitignore|CACHEDIR\.TAG|[vd](/[^.]+)?))?\Z"
)
_BYTECODE = re.compile(rb"/__pycache__/([^/.]+)\.[^/]+\.pyc(\.\d+)?\Z")


def is_python_cache(path: bytes) -> bool:
    """Whether the path is one of the caches that Python and pytest write beside code that they only read."""
    return b"cache" in path and _PYTHON_CACHE.search(path) is not None


def keeps_python_cache(change: Change, process: Process) -> bool:
    """Whether the change is ordinary upkeep of such a cache.

    Any program may remove one, but only Python may fill it.
    """
    return is_python_cache(change.path) and (process.program.is_python or change.verb in (Verb.DELETE, Verb.ATTRIBUTES))


def source_of(path: bytes) -> bytes:
    """The source file that a file in `__pycache__` stands for. Any other path comes back as it is."""
    return _BYTECODE.sub(rb"/\1.py", path) if b"/__pycache__/" in path else path
