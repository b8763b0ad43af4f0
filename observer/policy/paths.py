"""Path patterns. A pattern covers what it names and all below that, so /tests covers /tests/a but not /tests_old."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

from observer.secrets.names import hide_in_name

_WILDCARD = re.compile(rb"[*?\[]")


def check_path(text: str) -> str:
    """Checks a pattern, and returns it without doubled or final slashes."""
    if not text.startswith(("/", "**/")):
        raise ValueError(f"{text!r} is not absolute; give the path as the sandbox sees it, or begin with **/")
    if ".." in text.split("/") or "\0" in text:
        raise ValueError(f"{text!r} holds '..' or a NUL; write the path that it leads to")
    if re.search(r"[\s,;](\*\*)?/", text, re.ASCII):
        raise ValueError(f"{text!r} looks like several paths; list each apart, or write ? for a name's last character")
    return posixpath.normpath(re.sub("/+", "/", text))


def pattern_for(path: bytes) -> str:
    """A pattern that matches a path which a sandbox chose.

    Wildcards and bytes that are not UTF-8 become `?`, so that a hostile name cannot widen a policy much. A space, comma
    or semicolon before a slash becomes `?` too, since `check_path` would refuse it.
    """
    return re.sub(r"[*\[\udc80-\udcff]|[\s,;](?=/)", "?", path.decode(errors="surrogateescape"), flags=re.ASCII)


def is_below(path: bytes, folder: bytes) -> bool:
    """Whether `path` is `folder` or lies in it."""
    return path.startswith(folder) and (folder == b"/" or path[len(folder) : len(folder) + 1] in (b"", b"/"))


def folder_of(path: bytes) -> bytes:
    return path.rpartition(b"/")[0] or b"/"


def literal_heads(patterns: Iterable[str]) -> tuple[bytes, ...]:
    """The places below which the patterns can match, other than the root."""
    return tuple(sorted({literal_head(pattern.encode()) for pattern in patterns} - {b"/"}))


def literal_head(pattern: bytes) -> bytes:
    """The components before the first wildcard."""
    wildcard = _WILDCARD.search(pattern)
    return pattern[: wildcard.start()].rpartition(b"/")[0] or b"/" if wildcard else pattern


class PathSet:
    """`*`, `?` and `[...]` match within one component, and `**` matches any number of components."""

    def __init__(self, patterns: Iterable[str | bytes] = ()) -> None:
        self.patterns = [pattern.encode() if isinstance(pattern, str) else pattern for pattern in patterns]
        # A recording hides a file name that looks like a secret, unless its own policy named it. Match the pseudonym
        # too, so that the run can be audited under this policy.
        self.patterns += [hidden for pattern in self.patterns if (hidden := hide_in_name(pattern)) != pattern]
        self.heads = tuple(literal_head(pattern) for pattern in self.patterns)
        """Every covered path starts with one of these."""
        self.folders = tuple(pattern.rstrip(b"/") + b"/" for pattern in self.patterns)
        """Every path that starts with one of these is covered."""
        self._exact = frozenset(self.patterns)
        self.above = frozenset(folder for head in self.heads for folder in with_ancestors(head))
        """Each pattern's literal start, and all the folders above it."""
        self._globs = [_components(pattern) for pattern in self.patterns if _WILDCARD.search(pattern)]

    def __bool__(self) -> bool:
        return bool(self.patterns)

    def __contains__(self, path: bytes) -> bool:
        if not path.startswith(self.heads):
            return False
        # Each pattern is also tried as plain text, since `[id]` is a common name for a folder.
        if path in self._exact or path.startswith(self.folders):
            return True
        return any(len(glob) in _progress(glob, path) for glob in self._globs)

    def lies_below(self, folder: bytes) -> bool:
        """Whether the literal start of some pattern is in `folder`."""
        return folder in self.above

    def may_lie_below(self, folder: bytes) -> bool:
        """Whether some covered path could be in `folder`."""
        return folder in self.above or (bool(self._globs) and any(_progress(glob, folder) for glob in self._globs))


def with_ancestors(path: bytes) -> Iterator[bytes]:
    while path:
        yield path
        path = path.rpartition(b"/")[0]
    yield b"/"


def _components(path: bytes) -> list[bytes]:
    return [name for name in path.split(b"/") if name]


def _progress(glob: list[bytes], path: bytes) -> set[int]:
    """Each number of the glob's components that the path can match.

    It tracks all of them at once, because a hostile path could make backtracking take exponential time.
    """

    def skipping_stars(places: set[int]) -> set[int]:
        for place, part in enumerate(glob):
            if part == b"**" and place in places:
                places.add(place + 1)
        return places

    places = skipping_stars({0})
    for name in _components(path):
        if not places or len(glob) in places:
            break
        matched = (place for place in places if fnmatchcase(name, glob[place]))
        places = skipping_stars({place + (glob[place] != b"**") for place in matched})
    return places
