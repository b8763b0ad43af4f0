"""What the resolver remembers of a folder, so that each further name in that folder takes no walk."""

from ctypes import sizeof
from typing import NamedTuple

from observer.capture.files.tree import Node
from observer.capture.files.walk import MAGIC_LINKS, Resolved, Walk
from observer.capture.records import ViewBlob
from observer.v1.events_pb2 import PATH_SOURCE_JOINED, PATH_SOURCE_RESOLVED

SPECIAL_NAMES = MAGIC_LINKS | {b"", b".", b"..", b"root"}
_IN_A_VIEW = b"@"
_VIEW_END = len(_IN_A_VIEW) + 2 * sizeof(ViewBlob)


class ResolvedFolder(NamedTuple):
    """What the folder part of a name has been resolved to."""

    resolved: Resolved
    entries: dict[bytes, Node]
    special_names: frozenset[bytes]
    """The names that do not lead to an entry of the folder, and so need a walk."""
    is_below_start: bool
    # How the answer to encode.c begins for a path in this folder: the PathSource in one byte, then the folder's path.
    changed_prefix: bytes
    opened_prefix: bytes

    @classmethod
    def at_end_of(cls, walk: Walk, start: bytes) -> "ResolvedFolder":
        path, source, _ = resolved = walk.result(b"")
        prefix, mount_points = path + b"/", walk.mount_points()
        return cls(
            resolved,
            walk.nodes[-1].children,
            SPECIAL_NAMES | mount_points if mount_points else SPECIAL_NAMES,
            prefix.startswith(start + b"/"),
            b"%c%b" % (source, prefix),
            b"%c%b" % (PATH_SOURCE_RESOLVED if source == PATH_SOURCE_JOINED else source, prefix),
        )


def folder_key(view: bytes, start: bytes, folder: bytes) -> bytes:
    """The key of a resolved folder.

    `view` is a ViewBlob or empty, and `start` is the kernel's path of the name's start.

    `folder` is the name up to and including its last slash.
    """
    return (view and _IN_A_VIEW + view.hex().encode()) + start + b"//" + folder


def parts_of_key(key: bytes) -> tuple[bytes, bytes, bytes]:
    """The arguments that `folder_key` was given."""
    view = b""
    if key.startswith(_IN_A_VIEW):
        view, key = bytes.fromhex(key[len(_IN_A_VIEW) : _VIEW_END].decode()), key[_VIEW_END:]
    start, _, folder = key.partition(b"//")
    return view, start, folder
