"""The many calls that change a file, in one form."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from observer.linux import errno
from observer.v1 import events_pb2 as pb

UNPLACED = (pb.PATH_SOURCE_TRUNCATED, pb.PATH_SOURCE_UNKNOWN)
"""A path from one of these sources is "unplaced": it is cut short or unknown, so it does not say where the file is."""
REFUSED = (errno.EACCES, errno.EPERM, errno.EROFS)


class Verb(StrEnum):
    CREATE = "create"
    WRITE = "write to"
    TRUNCATE = "truncate"
    DELETE = "delete"
    MOVE = "move"
    """The old name in a rename."""
    REPLACE = "move something to"
    """The new name in a rename."""
    LINK = "make a link at"
    ATTRIBUTES = "change the permissions of"

    @property
    def past(self) -> str:
        first, space, rest = self.partition(" ")
        return {"write": "wrote", "make": "made"}.get(first, first + "d") + space + rest


@dataclass(slots=True)
class Change:
    """One attempt to change a file. The event's `error` says whether it failed."""

    verb: Verb
    path: bytes
    source: int
    """A `PathSource`."""
    other: bytes = b""
    """The other name in a rename or a hard link, or what a symlink holds."""
    type: int = pb.FILE_TYPE_UNSPECIFIED
    inode: int = 0
    device: int = 0

    @property
    def placed(self) -> bool:
        return self.source not in UNPLACED


KINDS = ("open", "write", "create", "unlink", "rename", "link", "symlink", "truncate", "chmod", "chown", "xattr")
# In Python 3.11, to look a member up in its enum takes several times as long as to read a constant.
CREATE, WRITE, TRUNCATE, DELETE = Verb.CREATE, Verb.WRITE, Verb.TRUNCATE, Verb.DELETE
MOVE, REPLACE, LINK, ATTRIBUTES = Verb.MOVE, Verb.REPLACE, Verb.LINK, Verb.ATTRIBUTES
_PLAIN = {"truncate": TRUNCATE, "chmod": ATTRIBUTES, "chown": ATTRIBUTES, "xattr": ATTRIBUTES}


def changes_in(kind: str, call: Any) -> Sequence[Change]:
    """The changes that a call attempts. `call` is the event's message of that kind.

    An open for both reading and writing is not yet a change, because databases open files in that way just to read
    them.
    """
    path, source = call.path, call.path_source
    if source == pb.PATH_SOURCE_ANONYMOUS:
        return ()
    if kind == "open":
        verb = (
            CREATE if call.created else TRUNCATE if call.truncate else WRITE if call.write and not call.read else None
        )
        return (Change(verb, path, source, b"", call.type, call.inode, call.device),) if verb else ()
    if kind == "unlink":
        return (Change(DELETE, path, source, b"", pb.FILE_TYPE_DIRECTORY if call.directory else 0),)
    if kind == "write":
        return (Change(WRITE, path, source, b"", pb.FILE_TYPE_FILE, call.inode, call.device),)
    if kind == "create":
        return (Change(CREATE, path, source, b"", call.type),)
    if kind == "rename":
        return (
            Change(REPLACE if call.exchange else MOVE, path, source, call.new_path),
            Change(REPLACE, call.new_path, call.new_path_source, path),
        )
    if kind == "link":
        return (Change(LINK, call.new_path, call.new_path_source, path),)
    if kind == "symlink":
        return (Change(LINK, path, source, call.target, pb.FILE_TYPE_SYMLINK),)
    return (Change(_PLAIN[kind], path, source),)
