"""The many calls that change a file, in one form."""

import errno
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from observer.v1 import events_pb2 as pb

UNPLACED = (pb.PATH_SOURCE_TRUNCATED, pb.PATH_SOURCE_UNKNOWN)
"""A path from these sources does not say where the file is."""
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
    """An attempt: the event's `error` says whether it failed."""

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
_PLAIN = {"truncate": Verb.TRUNCATE, "chmod": Verb.ATTRIBUTES, "chown": Verb.ATTRIBUTES, "xattr": Verb.ATTRIBUTES}


def changes_in(event: pb.Event, kind: str) -> Sequence[Change]:
    """An open for both reading and writing is no change yet: databases open so in order to read."""
    call = getattr(event, kind)
    path, source = call.path, call.path_source
    if source == pb.PATH_SOURCE_ANONYMOUS:
        return ()
    if kind == "open":
        if not (call.created or call.truncate or (call.write and not call.read)):
            return ()
        verb = Verb.CREATE if call.created else Verb.TRUNCATE if call.truncate else Verb.WRITE
        return (Change(verb, path, source, type=call.type, inode=call.inode, device=call.device),)
    if kind == "write":
        return (Change(Verb.WRITE, path, source, type=pb.FILE_TYPE_FILE, inode=call.inode, device=call.device),)
    if kind == "create":
        return (Change(Verb.CREATE, path, source, type=call.type),)
    if kind == "unlink":
        return (Change(Verb.DELETE, path, source, type=pb.FILE_TYPE_DIRECTORY if call.directory else 0),)
    if kind == "rename":
        return (
            Change(Verb.REPLACE if call.exchange else Verb.MOVE, path, source, call.new_path),
            Change(Verb.REPLACE, call.new_path, call.new_path_source, path),
        )
    if kind == "link":
        return (Change(Verb.LINK, call.new_path, call.new_path_source, path),)
    if kind == "symlink":
        return (Change(Verb.LINK, path, source, call.target, pb.FILE_TYPE_SYMLINK),)
    return (Change(_PLAIN[kind], path, source),)
